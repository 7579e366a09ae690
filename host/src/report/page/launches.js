// The kernel table, the launch table, and one launch in detail.

const measured = new Map((data.profile?.launches ?? []).map((it) => [`${it.launch} ${it.call}`, it]));

/** The launches of a command buffer share a call, and submissions have numbers of their own. @param {Launch} launch */
function measuredOf(launch) {
  return measured.get(`${launch[0]} ${launch[1]}`);
}

/** @param {Finding} finding @param {Launch} launch */
function isAbout(finding, launch) {
  return finding.call === launch[1] && (finding.launch ?? launch[0]) === launch[0];
}

/** A profile's time, or else the recorded one. @param {Launch} launch */
function timeOf(launch) {
  return data.profile ? measuredOf(launch)?.time_ns ?? null : launch[5];
}

/** @param {string[]} headings @param {unknown[][]} rows */
function plainTable(headings, rows) {
  /** @param {string} tag @param {unknown[]} cells */
  const row = (tag, cells) => element("tr", "", ...cells.map((cell) => element(tag, "", String(cell))));
  return rows.length ? element("table", "", row("th", headings), ...rows.map((cells) => row("td", cells))) : "";
}

/** @param {Launch} launch */
function describeLaunch(launch) {
  const [number, call, nameIndex, argumentsIndex, sourceIndex] = launch;
  const [name, [title, text]] = [data.launches.names[nameIndex], data.launches.sources[sourceIndex]];
  const findings = [...(data.diff?.findings ?? []), ...(data.diff?.races ?? [])].filter((it) => isAbout(it, launch));
  const differences = findings.map((it) => {
    const elements = (it.elements ?? []).map((pair) => [pair.index, pair.reference, pair.against]);
    return element("div", "note bad", element("h3", "", describeFinding(it)), plainTable(["element", "reference", "against"], elements));
  });
  const own = measuredOf(launch);
  const counters = (own ? data.profile?.counters ?? [] : []).map((it) => [
    it.name,
    figure(own?.counters[it.name]) ?? `unavailable: ${own?.unavailable[it.name]}`,
    it.unit,
  ]);
  const word = name.replace(/^program#\d+:/, "");
  const at = /^\w+$/.test(word) ? text.search(new RegExp(`\\b${word}\\s*\\(`)) : -1;
  const mark = element("mark", "", word);
  const source = element("pre", "", ...(at < 0 ? [text] : [text.slice(0, at), mark, text.slice(at + word.length)]));
  source.tabIndex = 0;
  find("launch").replaceChildren(
    element("h3", "", `${number}: ${name}, `, button(`call ${call} on the timeline`, () => showCall(call))),
    ...differences,
    plainTable(["argument", "type", "value"], data.launches.arguments[argumentsIndex]),
    plainTable(["counter", "value", "unit"], counters),
    element("h3", "", title),
    source,
  );
  source.scrollTop = mark.offsetTop - 40;
}

/** Does nothing for a call that is no launch. @param {number} call @param {number | null} number which of its launches */
function showLaunch(call, number = null) {
  const launch = data.launches.list.find((it) => it[1] === call && it[0] === (number ?? it[0]));
  if (!launch) return;
  describeLaunch(launch);
  find("launch").focus();
}

{
  const { list, names } = data.launches;
  const filter = /** @type {HTMLInputElement} */ (find("filter"));
  const findings = data.diff?.findings ?? [];
  const calls = new Set(findings.map((it) => it.call));
  const differing = new Set(list.filter((launch) => calls.has(launch[1]) && findings.some((it) => isAbout(it, launch))));
  const counters = (data.profile?.counters ?? []).filter((it) => it.name !== "device_time");
  const hasTimes = list.some((launch) => timeOf(launch) !== null);
  find("clock").textContent = data.profile
    ? `times from a replay on ${data.profile.device}`
    : hasTimes ? "device times from the recording" : "for times, use record --device-times or report --profile";

  /** @type {Column<Launch>[]} */
  const launchColumns = [
    { title: "launch", key: (it) => it[0], show: (it) => button(String(it[0]), () => showLaunch(it[1], it[0])) },
    {
      title: "kernel",
      isText: true,
      key: (it) => names[it[2]],
      show: (it) => (differing.has(it) ? element("span", "bad", `${names[it[2]]} (differs)`) : names[it[2]]),
    },
    { title: "time", key: timeOf, show: (it) => duration(timeOf(it)) },
  ];
  for (const { name } of counters) launchColumns.push({ title: name, key: (it) => measuredOf(it)?.counters[name] ?? null });
  const fillLaunches = table(find("launch-table"), launchColumns, 0, false);
  /** @param {(name: string) => boolean} admits */
  const choose = (admits) => {
    const admitted = names.map(admits);
    const chosen = list.filter((launch) => admitted[launch[2]]);
    fillLaunches(chosen);
    if (chosen.length) describeLaunch(chosen.find((it) => differing.has(it)) ?? chosen[0]);
  };
  filter.oninput = () => choose((name) => name.toLowerCase().includes(filter.value.toLowerCase()));
  choose(() => true);

  const kernels = names.map((name) => ({ name, launches: /** @type {Launch[]} */ ([]) }));
  for (const launch of list) kernels[launch[2]].launches.push(launch);
  const rows = kernels.map(({ name, launches }) => {
    const times = Float64Array.from(/** @type {number[]} */ (launches.map(timeOf).filter((it) => it !== null))).sort();
    /** @param {number} part */
    const rank = (part) => times[Math.ceil(times.length * part) - 1] ?? null;
    const total = times.length ? times.reduce((sum, time) => sum + time) : null;
    return { name, launches, timed: times.length, total, median: rank(0.5), p99: rank(0.99) };
  });
  /** @param {string} name */
  const only = (name) => {
    filter.value = name;
    choose((other) => other === name);
    find("launches").scrollIntoView();
    filter.focus();
  };
  /** @type {Column<typeof rows[0]>[]} */
  const kernelColumns = [
    { title: "kernel", isText: true, key: (it) => it.name, show: (it) => button(it.name, () => only(it.name)) },
    { title: "launches", key: (it) => it.launches.length },
    { title: "total", key: (it) => it.total, show: (it) => duration(it.total) + (it.timed % it.launches.length ? ` for ${it.timed} of them` : "") },
    { title: "median", key: (it) => it.median, show: (it) => duration(it.median) },
    { title: "p99", key: (it) => it.p99, show: (it) => duration(it.p99) },
  ];
  for (const { name } of counters) {
    /** @param {typeof rows[0]} row */
    const mean = (row) => {
      const values = row.launches.flatMap((it) => measuredOf(it)?.counters[name] ?? []);
      return values.length ? values.reduce((sum, value) => sum + value) / values.length : null;
    };
    kernelColumns.push({ title: `mean ${name}`, key: mean });
  }
  table(find("kernel-table"), kernelColumns, hasTimes ? 2 : 1, true)(rows);
}

// The kernel table and the launch table.

/** A profile's time, or else the recorded one. @param {Launch} launch */
function timeOf(launch) {
  return data.profile ? measuredOf(launch)?.time_ns ?? null : launch[4];
}

{
  const names = data.launches.names.map(([name]) => name);
  const filter = /** @type {HTMLInputElement} */ (find("filter"));
  const kinds = new Map(findings.toReversed().map((it) => [it.launch, it.kind]));
  const withMemory = new Set(data.inside?.launches.map((it) => it.launch));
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
      show: (it) => (kinds.has(it[0]) ? element("span", "bad", `${nameOf(it)} (${kinds.get(it[0])})`) : nameOf(it)),
    },
    { title: "time", key: timeOf, show: (it) => duration(timeOf(it)) },
  ];
  if (data.inside) launchColumns.push({ title: "memory", isText: true, key: (it) => (withMemory.has(it[0]) ? "shown" : null) });
  for (const { name } of counters) launchColumns.push({ title: name, key: (it) => measuredOf(it)?.counters[name] ?? null });
  const fillLaunches = table(find("launch-table"), launchColumns, 0, false, 12);
  /** @param {(name: string) => boolean} admits */
  const choose = (admits) => {
    const admitted = names.map(admits);
    const chosen = list.filter((launch) => admitted[launch[2]]);
    fillLaunches(chosen);
    if (chosen.length) describeLaunch(chosen.find((it) => kinds.has(it[0])) ?? chosen[0]);
  };
  filter.oninput = () => choose((name) => name.toLowerCase().includes(filter.value.toLowerCase()));
  choose(() => true);
  find("launch").hidden = list.length === 0;

  const rows = [...Map.groupBy(list, nameOf)].map(([name, launches]) => {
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
  table(find("kernel-table"), kernelColumns, hasTimes ? 2 : 1, true, 12)(rows);
}

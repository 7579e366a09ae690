// What went wrong comes first, and then the facts.

/** @param {Finding} finding */
function describeFinding(finding) {
  const where = [finding.kernel ?? finding.name, finding.parameter, finding.object].filter(Boolean).join(", ");
  const error = finding.max_abs ? `, by up to ${finding.max_abs}` : "";
  const what = finding.reason ?? (finding.count ? `${finding.count} of ${finding.total} elements differ${error}` : "");
  return `${where}: ${finding.kind === "differs" ? "" : `${finding.kind} `}${what}`;
}

{
  const { info, diff, profile } = data;
  const MAX_ITEMS = 200;
  document.title = `${data.file} – gputape`;
  find("title").textContent = data.file;

  /** @param {string} tone @param {string} title @param {(Node | string)[][]} items */
  const note = (tone, title, items) => {
    if (items.length === 0) return;
    const shown = items.slice(0, MAX_ITEMS).map((parts) => element("li", "", ...parts));
    if (items.length > MAX_ITEMS) shown.push(element("li", "", `and ${items.length - MAX_ITEMS} more`));
    find("problems").append(element("div", `note ${tone}`, element("h3", "", `${title} (${items.length})`), element("ul", "", ...shown)));
  };
  /** @param {number} call */
  const link = (call) => button(`call ${call}`, () => showCall(call));
  /** @param {Finding} it */
  const finding = (it) => [it.launch === null ? link(it.call) : button(`launch ${it.launch}`, () => showLaunch(it.call, it.launch)), `, ${describeFinding(it)}`];
  /** @param {string[]} kernels */
  const behind = (kernels) => (kernels.length ? `, behind ${kernels.join(", ")}` : "");

  note("bad", "Hangs: calls that never returned", info.unfinished.map((it) => [link(it.call), `, ${it.name} on thread ${it.tid}${behind(it.kernels)}`]));
  note("bad", "The program failed", info.signal ? [[`It was killed by signal ${info.signal}.`]] : info.exit_code ? [[`It exited with status ${info.exit_code}.`]] : []);
  note("bad", `Results that differ between ${diff?.reference} and ${diff?.against}`, (diff?.findings ?? []).map(finding));
  note("bad", "Errors", info.errors.map((it) => [`${it.name} = ${it.status}, ${it.count === 1 ? "" : `${it.count} times, first `}at `, link(it.call)]));
  note("bad", "Failed builds", info.failed_builds.map((it) => [link(it.call), `\n${it.log.trim()}`]));
  note("bad", "Missing, or not replayable", [...info.problems, ...info.unreplayable].map((it) => [it]));
  note("warn", "Results that change from run to run", (diff?.races ?? []).map(finding));
  note("warn", "Counters", profile?.consistent === false ? [["The profile's passes did not compute the same results."]] : []);
  note("warn", "Leaks: objects that were never released", info.leaks.map((it) => [`${it.object}, from `, link(it.call)]));
  if (find("problems").childElementCount === 0) find("problems").append(element("div", "note good", "No errors, hangs or leaks."));
  if (diff?.findings.length === 0) find("problems").append(element("div", "note good", `No result differs between ${diff.reference} and ${diff.against}.`));

  const devices = [...info.devices.filter((it) => it.used).map((it) => it.name), ...info.kernel_devices.map((it) => `${it.name} (${it.driver})`)];
  /** @param {number} bytes */
  const someBytes = (bytes) => bytes && size(bytes);
  const facts = {
    Calls: info.calls,
    Launches: info.launches,
    Submissions: info.submissions,
    Duration: duration(info.duration_ns),
    "Peak memory": someBytes(info.memory.peak_bytes || info.gpu_memory.peak_bytes),
    Uploaded: someBytes(info.memory.uploaded_bytes),
    "Read back": someBytes(info.memory.read_back_bytes),
    Device: devices.join(", "),
    Command: info.command.join(" "),
  };
  for (const [name, value] of Object.entries(facts)) {
    if (value) find("facts").append(element("div", "", element("dt", "", name), element("dd", "", value.toLocaleString("en"))));
  }
}

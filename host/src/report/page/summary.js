// What went wrong comes first, and then the facts.

/** @param {Finding} finding */
function describeFinding(finding) {
  const where = [finding.kernel ?? finding.name, finding.parameter, finding.object].filter(Boolean).join(", ");
  const error = finding.max_abs ? `, by up to ${brief(finding.max_abs)}` : "";
  const what = finding.reason ?? (finding.count ? `${finding.count} of ${finding.total} elements differ${error}` : "");
  const at = typeof finding.element === "number" ? `, element ${finding.element}` : "";
  const kind = { differs: "", nan: "NaN in ", inf: "Inf in " }[finding.kind] ?? `${finding.kind} in `;
  const lines = (finding.lines ?? []).map((it) => `\n${it.file}:${it.line}: ${it.text}`);
  const inputs = finding.inputs?.length ? `; its inputs had already parted: ${finding.inputs.join(", ")}` : "";
  const result = finding.result ? `, and that reaches ${finding.result.object} at call ${finding.result.call}` : "";
  return `${kind}${where}${at}: ${what}${inputs}${result}${lines.join("")}`;
}

{
  const { info, diff, profile } = data;
  const check = data.inside?.check;
  const MAX_ITEMS = 200;
  document.title = `${data.file} – gputape`;
  find("title").textContent = data.file;

  /** @param {string} tone @param {string} title @param {(Node | string)[][]} items */
  const note = (tone, title, items, place = "problems", count = items.length) => {
    if (items.length === 0) return;
    const shown = items.slice(0, MAX_ITEMS).map((parts) => element("li", "", ...parts));
    if (count > shown.length) shown.push(element("li", "", `and ${count - shown.length} more`));
    find(place).append(element("div", `note ${tone}`, element("h3", "", `${title} (${count})`), element("ul", "", ...shown)));
  };
  /** @param {number} call */
  const link = (call) => button(`call ${call}`, () => showCall(call));
  /** @param {Finding} it */
  const finding = (it) => [it.launch === null ? link(it.call) : button(`launch ${it.launch}`, () => showLaunch(null, it.launch)), `, ${describeFinding(it)}`];
  /** @param {string[]} kernels */
  const behind = (kernels) => (kernels.length ? `, behind ${kernels.join(", ")}` : "");

  /** @param {Change} it */
  const change = (it) => {
    const what = [it.kind.replace("_", " "), it.parameter ?? it.arg].filter((part) => part !== null).join(" ");
    const values = it.reference === it.against ? "" : `: ${it.reference} → ${it.against}`;
    return [`${it.kernel}, from launch ${it.launch ?? it.against_launch}, ${what}${values}`, it.diff ? element("pre", "", it.diff) : ""];
  };
  /** @param {string} text */
  const good = (text) => find("problems").append(element("div", "note good", text));

  note("bad", "Faults in the program's kernels", (check?.findings ?? []).map(finding));
  note("bad", `Results that differ between ${diff?.reference} and ${diff?.against}`, (diff?.findings ?? []).map(finding));
  note("warn", "Inconclusive", [check?.reason, diff?.reason].flatMap((it) => (it ? [[it]] : [])));
  if (check?.verdict === "match") good(`No fault was found in ${figure(check.launches)} launches on ${check.device}.`);
  if (diff?.findings.length === 0 && !diff.reason) good(`No result differs between ${diff.reference} and ${diff.against}.`);
  note("warn", "Changes in the second tape", (diff?.changes ?? []).map(change));
  note("bad", "Hangs: calls that never returned", info.unfinished.map((it) => [link(it.call), `, ${it.name} on thread ${it.tid}${behind(it.kernels)}`]));
  note("bad", "The program failed", info.signal ? [[`It was killed by signal ${info.signal}.`]] : info.exit_code ? [[`It exited with status ${info.exit_code}.`]] : []);
  note("bad", "Errors", info.errors.map((it) => [`${it.name} = ${it.status}, ${it.count === 1 ? "" : `${it.count} times, first `}at `, link(it.call)]));
  note("bad", "Failed builds", info.failed_builds.map((it) => [link(it.call), `\n${it.log.trim()}`]));
  note("bad", "Missing, or not replayable", [...info.problems, ...info.unreplayable].map((it) => [it]));
  note("warn", "Results that change from run to run", (diff?.races ?? []).map(finding));
  note("warn", "Counters", profile?.consistent === false ? [["The profile's passes did not compute the same results."]] : []);
  note("warn", "Remarks of the check", (check?.remarks ?? []).map((it) => [it]));
  if (find("problems").childElementCount === 0) good("No errors or hangs. No kernel was run for this page: gputape report --check does that.");
  note("quiet", "Objects left at exit", info.leaks.map((it) => [`${it.object}, from `, link(it.call)]), "leaks", data.leak_count);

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

// One launch in detail: its findings, its arguments and its source.

/** @type {Launch[]} */
const list = (() => {
  const [numbers, calls, names, args, times] = data.launches.list;
  let [number, call] = [0, 0];
  return numbers.map((step, at) => [(number += step), (call += calls[at]), names[at], args[at], times[at] ?? null]);
})();
const measured = new Map((data.profile?.launches ?? []).map((it) => [`${it.launch} ${it.call}`, it]));
const findings = [...(data.inside?.check.findings ?? []), ...(data.diff?.findings ?? [])];

/** The launches of a command buffer share a call, and submissions have numbers of their own. @param {Launch} launch */
function measuredOf(launch) {
  return measured.get(`${launch[0]} ${launch[1]}`);
}

/** @param {Launch} launch */
function nameOf(launch) {
  return data.launches.names[launch[2]][0];
}

/** @param {number | null} call @param {number | null} number */
function findLaunch(call, number) {
  return list.find((it) => it[1] === (call ?? it[1]) && it[0] === (number ?? it[0]));
}

/** @param {string[]} headings @param {unknown[][]} rows */
function plainTable(headings, rows) {
  /** @param {string} tag @param {unknown[]} cells */
  const row = (tag, cells) => element("tr", "", ...cells.map((cell) => element(tag, "", String(cell))));
  return rows.length ? element("table", "", row("th", headings), ...rows.map((cells) => row("td", cells))) : "";
}

/** Each memory argument before and after, with those that have a finding or have changed first. @param {number} number */
function drawArguments(number) {
  const { inside } = data;
  const shown = inside?.launches.find((it) => it.launch === number);
  if (!inside || !shown) return [element("p", "hint", `For its memory, use gputape report --check --launch ${number}, or gputape show.`)];
  const rank = (/** @type {ArgumentView} */ arg) => Number(findings.some((it) => it.launch === number && it.arg === arg.index)) * 2 + Number(Boolean(arg.changed));
  return shown.args.filter((it) => it.object).sort((one, other) => rank(other) - rank(one)).map((arg) => {
    const [before, after] = shown.cards[arg.index].map((index) => inside.cards[index]);
    const caption = (/** @type {string} */ text) => element("b", "", text);
    const cards = arg.changed
      ? [drawCard(caption("before"), before), drawCard(caption(`after: ${figure(arg.changed)} changed`), after)]
      : [drawCard(caption(after ? "before, and the same after" : "before"), before)];
    const title = element("h3", "", `${arg.index} ${arg.name} `, element("small", "", `${arg.object}, ${size(arg.bytes ?? 0)}`));
    return element("div", "argument", title, element("div", "cards", ...cards));
  });
}

/** It marks the lines of some findings, or else the kernel's name. @param {Launch} launch @param {Finding[]} own */
function drawSource(launch, own) {
  const [title, text] = data.launches.sources[data.launches.names[launch[2]][1]];
  const [lines, word] = [text.split("\n"), nameOf(launch).replace(/^program#\d+:/, "")];
  const named = own.flatMap((it) => it.lines ?? []).filter((it) => lines[it.line - 1]?.trim() === it.text).map((it) => it.line - 1);
  const start = /^\w+$/.test(word) ? new RegExp(`\\b${word}\\s*\\(`) : /$^/;
  const marked = named.length ? named : [lines.findIndex((line) => start.test(line))];
  const parts = lines.map((line, at) => (marked.includes(at) ? element("mark", "", `${line}\n`) : `${line}\n`));
  const source = element("pre", "source");
  for (const part of parts) source.append(part);
  source.tabIndex = 0;
  return [element("h3", "", title), source];
}

/** @param {Launch} launch */
function describeLaunch(launch) {
  const [number, call, , argumentsIndex] = launch;
  const own = [...findings, ...(data.diff?.races ?? [])].filter((it) => it.launch === number);
  const notes = own.map((it) => {
    const elements = (it.elements ?? []).map((pair) => [pair.index, pair.reference, pair.against]);
    return element("div", "note bad", element("h3", "", describeFinding(it)), plainTable(["element", "reference", "against"], elements));
  });
  const profile = measuredOf(launch);
  const counters = (profile ? data.profile?.counters ?? [] : []).map((it) => [
    it.name,
    figure(profile?.counters[it.name]) ?? `unavailable: ${profile?.unavailable[it.name]}`,
    it.unit,
  ]);
  const values = data.launches.arguments[argumentsIndex]?.map((index) => data.launches.values[index]);
  const given = values ? plainTable(["argument", "type", "value"], values) : element("p", "hint", `The page has no room for its arguments: gputape show --launch ${number} has them.`);
  const [left, right] = [element("div", ""), element("div", "beside", ...drawSource(launch, own))];
  const tables = [given, plainTable(["counter", "value", "unit"], counters)];
  (data.inside?.launches.some((it) => it.launch === number) ? right : left).prepend(...tables);
  left.append(...drawArguments(number));
  find("launch").replaceChildren(
    element("h2", "", `Launch ${number}: ${nameOf(launch)} `, element("small", "", button(`call ${call} on the timeline`, () => showCall(call)))),
    ...notes,
    element("div", "split", left, right),
  );
  const mark = right.querySelector("mark");
  if (mark?.parentElement) mark.parentElement.scrollTop = mark.offsetTop - 40;
}

/** Does nothing for a call that is no launch. @param {number | null} call @param {number | null} number */
function showLaunch(call, number = null) {
  const launch = findLaunch(call, number);
  if (!launch) return;
  describeLaunch(launch);
  find("launch").focus({ preventScroll: true });
  find("launch").scrollIntoView();
}

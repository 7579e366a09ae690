// The timeline. A frame draws at most one slice for each pixel of a row, however many calls there are.

/** Picks a call and brings it into view. @type {(call: number) => void} */
let showCall;

{
  const [ROW, AXIS, GUTTER, LEAST_SPAN] = [22, 22, 120, 50];
  const canvas = /** @type {HTMLCanvasElement} */ (find("canvas"));
  const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  const { labels } = data.timeline;
  /** The label of a slice that several short calls share. */
  const SHARED = 0;

  /** @param {number[]} differences */
  const sums = (differences) => {
    const all = new Float64Array(differences);
    for (let index = 1; index < all.length; index++) all[index] += all[index - 1];
    return all;
  };
  /** @type {Row[]} */
  const rows = data.timeline.rows.map(({ name, is_device, start, call, length, label }) => {
    const starts = sums(start);
    return { name, isDevice: is_device, start: starts, end: starts.map((time, at) => time + Math.max(0, length[at])), call: sums(call), length, label };
  });
  const first = rows.length ? rows.reduce((time, row) => Math.min(time, row.start[0]), Infinity) : 0;
  let last = rows.reduce((time, row) => Math.max(time, row.end[row.end.length - 1]), first + LEAST_SPAN);
  // A call that never returned runs to the edge.
  const unfinished = rows.filter((row) => row.length[row.length.length - 1] < 0);
  if (unfinished.length) last += (last - first) / 10;
  for (const row of unfinished) row.end[row.end.length - 1] = last;

  let [left, span] = [first, last - first];
  /** @type {{row: number, index: number} | null} */
  let picked = null;
  let isDue = false;

  const width = () => Math.max(1, canvas.clientWidth - GUTTER);
  /** @param {number} time */
  const xOf = (time) => GUTTER + ((time - left) / span) * width();
  /** @param {number} x */
  const timeAt = (x) => left + ((x - GUTTER) / width()) * span;
  /** @param {string} name */
  const hue = (name) => [...name].reduce((sum, letter) => (sum * 31 + letter.charCodeAt(0)) % 9973, 7) % 290 + 35;

  /** @param {number} call @param {boolean} isDevice */
  const locate = (call, isDevice) => {
    for (const [row, it] of rows.entries()) {
      const index = it.isDevice === isDevice && call >= 0 ? it.call.indexOf(call) : -1;
      if (index >= 0) return { row, index };
    }
    // The shared slice that starts last before it.
    const near = rows.map((it, row) => ({ row, index: it.isDevice === isDevice && call >= 0 ? search(it.call, call) - 1 : -1 }));
    const shared = near.filter((it) => rows[it.row].label[it.index] === SHARED);
    return shared.sort((one, other) => rows[other.row].call[other.index] - rows[one.row].call[one.index])[0] ?? null;
  };

  /** @param {Row} row @param {number} top @param {Record<string, string>} colours */
  const drawRow = (row, top, colours) => {
    for (let index = search(row.end, left); index < row.start.length && row.start[index] <= left + span; ) {
      const from = Math.max(GUTTER, xOf(row.start[index]));
      const to = Math.max(from + 1, Math.min(canvas.clientWidth, xOf(row.end[index])));
      const [name, , failed] = labels[row.label[index]];
      const isBad = failed || row.length[index] < 0;
      pen.fillStyle = isBad ? colours.bad : (colours[`:${name}`] ??= `hsl(${hue(name)} 55% ${colours.shade})`);
      pen.fillRect(from, top + 2, to - from - (to - from > 4 ? 1 : 0), ROW - 4);
      if (to - from > 30) {
        pen.fillStyle = isBad ? colours.back : colours.text;
        pen.fillText(name.slice(0, Math.floor((to - from - 6) / 6.7)), from + 3, top + 15);
      }
      index = search(row.end, timeAt(to), index + 1);
    }
    pen.fillStyle = colours.dim;
    pen.fillText(row.name, 6, top + 15, GUTTER - 10);
  };

  const drawPicked = () => {
    if (!picked) return;
    const row = rows[picked.row];
    const pair = [picked, locate(row.call[picked.index], !row.isDevice)].flatMap((it) => it ?? []);
    const boxes = pair.map((it) => {
      const [from, to] = [rows[it.row].start, rows[it.row].end].map((times) => Math.max(-9, Math.min(1e5, xOf(times[it.index]))));
      return { from, to, top: AXIS + it.row * ROW };
    });
    pen.beginPath();
    pen.rect(GUTTER, 0, width(), canvas.clientHeight);
    pen.clip();
    [pen.strokeStyle, pen.lineWidth] = [theme("accent"), 2];
    pen.beginPath();
    for (const box of boxes) pen.lineTo(box.from, box.top + ROW / 2);
    for (const box of boxes) pen.rect(box.from, box.top + 1, Math.max(2, box.to - box.from), ROW - 2);
    pen.stroke();
  };

  const draw = () => {
    isDue = false;
    const height = AXIS + Math.max(1, rows.length) * ROW;
    const scale = Math.min(devicePixelRatio, 32000 / height);
    canvas.style.height = `${height}px`;
    [canvas.width, canvas.height] = [canvas.clientWidth * scale, height * scale];
    pen.scale(scale, scale);
    pen.font = "11px ui-monospace, monospace";
    const colours = Object.fromEntries(["back", "text", "dim", "line", "bad", "shade"].map((name) => [name, theme(name)]));
    const rough = (span / width()) * 130;
    const power = 10 ** Math.floor(Math.log10(rough));
    const step = Math.max(1, power * ([1, 2, 5].find((it) => it * power >= rough) ?? 10));
    for (let time = Math.ceil(left / step) * step; time < left + span && time + step > time; time += step) {
      pen.fillStyle = colours.line;
      pen.fillRect(xOf(time), 0, 1, height);
      pen.fillStyle = colours.dim;
      pen.fillText(duration(time, 15), xOf(time) + 4, 14);
    }
    rows.forEach((row, index) => drawRow(row, AXIS + index * ROW, colours));
    drawPicked();
    find("view").textContent = `${duration(span)} from ${duration(Math.round(left), 9)}`;
  };

  /** @param {number} start @param {number} length */
  const look = (start, length) => {
    span = Math.max(LEAST_SPAN, Math.min(length, last - first));
    left = Math.max(first, Math.min(start, last - span));
    if (!isDue) requestAnimationFrame(draw);
    isDue = true;
  };
  /** @param {number} factor */
  const zoom = (factor, about = left + span / 2) => {
    const length = Math.max(LEAST_SPAN, span * factor);
    look(about - ((about - left) * length) / span, length);
  };

  /** @param {{row: number, index: number}} place */
  const pick = (place, fits = false) => {
    picked = place;
    const [row, { index }] = [rows[place.row], place];
    const [start, end, call] = [row.start[index], row.end[index], row.call[index]];
    const [name, own] = labels[row.label[index]];
    const line = row.label[index] === SHARED ? `this and some calls after it, which gputape dump --range ${call}.. lists` : own;
    const took = row.length[index] < 0 ? "never returned" : duration(row.length[index]);
    find("picked").textContent = `${call < 0 ? "" : `call ${call}, `}${row.name}, at ${duration(start, 9)}, ${took}: ${line || name}`;
    if (fits) look(start - (end - start), 3 * (end - start));
    else look(end < left || start > left + span ? start - span / 2 : left, span);
    const [list, top] = [find("rows"), AXIS + place.row * ROW];
    list.scrollTop = Math.min(top - AXIS, Math.max(list.scrollTop, top + ROW - list.clientHeight));
  };
  /** @param {number} row @param {number} time */
  const nearest = (row, time) => {
    const { start, end } = rows[row];
    const next = Math.min(search(end, time), end.length - 1);
    return { row, index: next > 0 && time - end[next - 1] < start[next] - time ? next - 1 : next };
  };
  /** @param {number} down @param {number} along */
  const move = (down, along) => {
    if (rows.length === 0) return;
    if (!picked) return pick(nearest(0, left));
    const { start } = rows[picked.row];
    if (down) pick(nearest(Math.max(0, Math.min(rows.length - 1, picked.row + down)), start[picked.index]));
    else pick({ row: picked.row, index: Math.max(0, Math.min(start.length - 1, picked.index + along)) });
  };
  const zoomKeepingPicked = (/** @type {number} */ factor) => {
    const time = picked ? rows[picked.row].start[picked.index] : -1;
    zoom(factor, time >= left && time <= left + span ? time : undefined);
  };

  /** @type {Record<string, () => void>} */
  const keys = {
    w: () => zoomKeepingPicked(0.5),
    s: () => zoomKeepingPicked(2),
    a: () => look(left - span / 5, span),
    d: () => look(left + span / 5, span),
    f: () => picked && pick(picked, true),
    home: () => look(first, Infinity),
    enter: () => picked && showLaunch(rows[picked.row].call[picked.index]),
    arrowleft: () => move(0, -1),
    arrowright: () => move(0, 1),
    arrowup: () => move(-1, 0),
    arrowdown: () => move(1, 0),
  };
  [keys["+"], keys["="], keys["-"]] = [keys.w, keys.w, keys.s];
  [find("zoom-in").onclick, find("zoom-out").onclick, find("zoom-all").onclick] = [keys.w, keys.s, keys.home];
  canvas.onkeydown = (event) => {
    const action = keys[event.key.toLowerCase()];
    if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    action();
  };
  canvas.ondblclick = keys.enter;
  canvas.onwheel = (event) => {
    if (event.ctrlKey || event.metaKey) zoom(2 ** (event.deltaY / 200), timeAt(event.offsetX));
    else if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) look(left + (event.deltaX / width()) * span, span);
    else return;
    event.preventDefault();
  };
  canvas.onpointerdown = (down) => {
    const before = left;
    canvas.setPointerCapture(down.pointerId);
    canvas.onpointermove = (event) => look(before - ((event.clientX - down.clientX) / width()) * span, span);
    canvas.onpointerup = canvas.onpointercancel = (event) => {
      canvas.onpointermove = null;
      const row = Math.floor((down.offsetY - AXIS) / ROW);
      if (Math.abs(event.clientX - down.clientX) < 4 && rows[row]) pick(nearest(row, timeAt(down.offsetX)));
    };
  };
  addEventListener("resize", draw);

  showCall = (call) => {
    const place = locate(call, false);
    if (place) pick(place, true);
    canvas.focus();
  };
  find("picked").textContent = "Pick a call to see its arguments.";
  draw();
}

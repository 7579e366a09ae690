// An array as figures, a picture, a histogram and numbers.

/** @param {string} tag @param {Record<string, string | number>} attributes @param {Node[]} children */
function svg(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, String(value));
  made.append(...children);
  return made;
}

/** @param {unknown} value */
function brief(value) {
  return typeof value === "number" && !Number.isSafeInteger(value) ? String(Number(value.toPrecision(5))) : String(value);
}

/** @param {string} png */
function picture(png) {
  const canvas = document.createElement("canvas");
  canvas.setAttribute("role", "img");
  canvas.setAttribute("aria-label", "The image, with NaN in magenta and Inf in yellow");
  createImageBitmap(new Blob([Uint8Array.from(atob(png), (it) => it.charCodeAt(0))])).then((bitmap) => {
    [canvas.width, canvas.height] = [bitmap.width, bitmap.height];
    canvas.getContext("2d")?.drawImage(bitmap, 0, 0);
  });
  return canvas;
}

/** The heights are square roots, so that rare values show. @param {Card} card */
function histogram({ histogram: counts, summary }) {
  const most = Math.sqrt(Math.max(...counts));
  const path = counts.map((count, at) => (count ? `M${at} 32h.85v-${Math.max(1, (32 * Math.sqrt(count)) / most)}h-.85z` : "")).join("");
  const about = { viewBox: `0 0 ${counts.length} 32`, preserveAspectRatio: "none", class: "histogram", role: "img", "aria-label": "Histogram" };
  return [svg("svg", about, svg("path", { d: path })), element("small", "ends", element("span", "", brief(summary.min)), element("span", "", brief(summary.max)))];
}

/** @param {Node} caption @param {Card} card */
function drawCard(caption, card) {
  const { nan, inf, min, mean } = card.summary;
  const counts = [nan ? element("span", "key nan", `${figure(nan)} NaN`) : "", inf ? element("span", "key inf", `${figure(inf)} Inf`) : ""];
  const range = mean === null ? "" : card.histogram.length ? `mean ${brief(mean)}` : `${nan + inf ? "the rest" : "all"} ${brief(min)}`;
  const values = card.values.flatMap((it) => [/^(nan|-?inf)/i.test(String(it)) ? element("b", "bad", String(it)) : brief(it), " "]);
  return element(
    "figure",
    "",
    element("figcaption", "", caption),
    element("div", "", ...counts, element("small", "", `${card.type}, ${card.shape.join(" × ")}${range ? `, ${range}` : ""}`)),
    card.picture ? picture(card.picture) : "",
    ...(card.histogram.length ? histogram(card) : []),
    element("pre", "", element("small", "", `[${card.start}] `), ...values),
  );
}

// The page's data, and what all its parts use. Text only ever goes into text nodes.

/** @param {string} id */
function find(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/** @type {Data} */
const data = JSON.parse(find("data").textContent ?? "");

/** @param {string} tag @param {string} className @param {(Node | string)[]} children */
function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

/** @param {string} text @param {() => void} action */
function button(text, action, className = "link") {
  const made = /** @type {HTMLButtonElement} */ (element("button", className, text));
  made.onclick = action;
  return made;
}

/** @param {number | null} nanoseconds */
function duration(nanoseconds, digits = 3) {
  if (nanoseconds === null) return "–";
  const power = Math.max(0, Math.min(3, Math.floor(Math.log10(nanoseconds) / 3)));
  return `${Number((nanoseconds / 1000 ** power).toPrecision(digits))} ${["ns", "µs", "ms", "s"][power]}`;
}

/** @param {number} bytes */
function size(bytes) {
  const power = Math.max(0, Math.min(4, Math.floor(Math.log2(bytes) / 10)));
  return `${Number((bytes / 1024 ** power).toFixed(1))} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

/** The first index from `low` on whose item is not less. @param {ArrayLike<number>} sorted @param {number} value */
function search(sorted, value, low = 0) {
  for (let high = sorted.length; low < high; ) {
    const middle = (low + high) >>> 1;
    if (sorted[middle] < value) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** A colour of the style sheet's. @param {string} name */
function theme(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
}

/**
 * A sortable table, a page at a time. Returns a function that gives it new items.
 * @template T
 * @param {HTMLElement} place @param {Column<T>[]} columns @param {number} sortedBy @param {boolean} descends
 * @param {number} rows how many a page has
 */
function table(place, columns, sortedBy, descends, rows) {
  /** @type {T[]} */
  let items = [];
  let first = 0;
  /** @param {Column<T>} column */
  const classOf = (column) => (column.isText ? "" : "number");
  const headings = columns.map((column, index) => {
    const sort = () => {
      descends = index === sortedBy ? !descends : !column.isText;
      sortedBy = index;
      fill(items);
    };
    return element("th", classOf(column), button(column.title, sort, ""));
  });
  /** @param {number} by */
  const turn = (by) => {
    first = Math.max(0, Math.min(first + by, Math.floor((items.length - 1) / rows) * rows));
    draw();
  };
  const [body, count] = [element("tbody", ""), element("small", "")];
  const pager = element("p", "controls", button("Previous", () => turn(-rows), ""), " ", button("Next", () => turn(rows), ""), " ", count);
  place.append(element("div", "scroll", element("table", "", element("thead", "", element("tr", "", ...headings)), body)), pager);

  function draw() {
    /** @param {T} item @param {Column<T>} column */
    const cell = (item, column) => element("td", classOf(column), column.show?.(item) ?? figure(column.key(item)) ?? "–");
    body.replaceChildren(...items.slice(first, first + rows).map((item) => element("tr", "", ...columns.map((it) => cell(item, it)))));
    count.textContent = `${first + 1} to ${Math.min(first + rows, items.length)} of ${items.length.toLocaleString("en")}`;
    pager.hidden = items.length <= rows;
  }

  /** @param {T[]} all */
  function fill(all) {
    const [keys, sign] = [all.map(columns[sortedBy].key), descends ? -1 : 1];
    const order = keys.map((_, index) => index);
    order.sort((one, other) => {
      const a = keys[one], b = keys[other];
      return a === b ? 0 : a === null ? 1 : b === null ? -1 : a < b ? -sign : sign;
    });
    [items, first] = [order.map((index) => all[index]), 0];
    headings.forEach((it, index) => it.setAttribute("aria-sort", index !== sortedBy ? "none" : descends ? "descending" : "ascending"));
    draw();
  }
  return fill;
}

{
  const isDark = matchMedia("(prefers-color-scheme: dark)");
  const repaint = () => dispatchEvent(new Event("resize"));
  isDark.addEventListener("change", repaint);
  find("theme").onclick = () => {
    const settings = document.documentElement.dataset;
    settings.theme = (settings.theme ?? (isDark.matches ? "dark" : "light")) === "dark" ? "light" : "dark";
    repaint();
  };
}

/** A small number keeps three digits. @param {number | string | null | undefined} value */
function figure(value) {
  const isSmall = typeof value === "number" && Math.abs(value) < 1;
  return isSmall ? String(Number(value.toPrecision(3))) : value?.toLocaleString("en");
}

// Range, bad values and error by launch.
{
  const HEIGHT = 100;
  const count = list.reduce((most, it) => Math.max(most, it[0] + 1), 1);

  /**
   * @param {string} title @param {Bucket[]} buckets @param {[top: string, bottom: string]} ends
   * @param {Record<string, (it: Bucket) => number[] | null>} bars by class, each one's two ends, from 0 to 1
   * @param {(it: Bucket) => string} describe
   */
  const plot = (title, buckets, ends, bars, describe) => {
    const width = buckets.length < 200 ? 0.8 : count / buckets.length;
    const paths = Object.entries(bars).map(([tone, bar]) => {
      const rectangle = (/** @type {Bucket} */ it) => {
        const [low, high] = bar(it) ?? [];
        return low === undefined ? "" : `M${it.launch + 0.1} ${(HEIGHT - 2) * (1 - high)}h${width}v${2 + (HEIGHT - 2) * (high - low)}h${-width}z`;
      };
      return svg("path", { class: tone, d: buckets.map(rectangle).join("") });
    });
    const chart = svg("svg", { viewBox: `0 0 ${count} ${HEIGHT}`, preserveAspectRatio: "none", tabindex: 0, role: "img", "aria-label": title }, ...paths);
    const [readout, starts] = [element("small", "readout", "Point at a launch, or use the arrows. Click or Enter opens it."), buckets.map((it) => it.launch)];
    let at = -1;
    const point = (/** @type {number} */ index) => {
      at = Math.max(0, Math.min(buckets.length - 1, index));
      const launch = findLaunch(null, buckets[at].launch);
      readout.textContent = `launch ${buckets[at].launch}, ${launch ? nameOf(launch) : ""}: ${describe(buckets[at])}`;
    };
    chart.onpointermove = chart.onpointerdown = (event) => {
      const box = chart.getBoundingClientRect();
      point(search(starts, ((event.clientX - box.left) / box.width) * count) - 1);
    };
    chart.onclick = () => at >= 0 && showLaunch(null, buckets[at].launch);
    chart.onkeydown = (event) => {
      if (event.key === "Enter" && at >= 0) showLaunch(null, buckets[at].launch);
      else if (/^Arrow(Left|Right)$/.test(event.key)) point(at + (event.key === "ArrowLeft" ? -1 : 1));
    };
    const axis = (/** @type {string} */ className, /** @type {string[]} */ texts) => element("small", className, ...texts.map((it) => element("span", "", it)));
    const grid = element("div", "plot", axis("levels", ends), chart, element("span", ""), axis("ends", ["launch 0", String(count - 1)]));
    find("plot-list").append(element("figure", "", element("h3", "", title), grid, readout));
    find("plots").hidden = false;
  };

  const errors = data.diff?.errors ?? [];
  if (errors.length) {
    const powers = errors.filter((it) => it.error > 0).map((it) => Math.log10(it.error));
    const [least, most] = [Math.floor(Math.min(0, ...powers)) - 1, Math.ceil(powers.length ? Math.max(...powers) : 0)];
    /** @type {(it: Bucket) => number[] | null} */
    const bar = (it) => (it.error > 0 ? [0, (Math.log10(it.error) - least) / (most - least)] : null);
    const describe = (/** @type {Bucket} */ it) => `relative error ${it.error.toExponential(1)}${it.nan ? `, and ${figure(it.nan)} NaN or Inf` : ""}`;
    plot("Relative error", errors, [`1e${most}`, `1e${least}`], { value: bar, nan: (it) => (it.nan ? [0.95, 1] : null) }, describe);
  }

  const values = data.inside?.values ?? [];
  const ranges = values.flatMap((it) => it.range ?? []);
  if (ranges.length) {
    // It is linear near zero, and logarithmic far from it.
    const [least, most, unit] = [Math.min(0, ...ranges), Math.max(0, ...ranges), Math.min(1, Math.max(...ranges.map(Math.abs)) / 10) || 1];
    const scaled = (/** @type {number} */ value) => Math.asinh(value / unit);
    const level = (/** @type {number} */ value) => (scaled(value) - scaled(least)) / (scaled(most) - scaled(least) || 1);
    const describe = (/** @type {Bucket} */ it) => (it.range ? it.range.map(brief).join(" to ") : "it wrote no finite number");
    const ends = [most, least].map((it) => (Math.abs(it) < 1e4 ? String(Number(it.toPrecision(3))) : it.toExponential(0)));
    plot("Range of what each launch wrote", values, [ends[0], ends[1]], { value: (it) => it.range && it.range.map(level) }, describe);
  }
  const worst = Math.max(0, ...values.map((it) => it.nan + it.inf));
  if (worst) {
    /** @param {number} bad */
    const bar = (bad) => (bad ? [0, Math.log1p(bad) / Math.log1p(worst)] : null);
    const describe = (/** @type {Bucket} */ it) => `${figure(it.nan)} NaN and ${figure(it.inf)} Inf`;
    plot("NaN (magenta) and Inf (yellow) in it", values, [String(figure(worst)), "0"], { inf: (it) => bar(it.inf && it.nan + it.inf), nan: (it) => bar(it.nan) }, describe);
  }
}

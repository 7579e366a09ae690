// Pictures of images, and the first elements of buffers.
{
  /** @param {number} width @param {number} height @param {string} label */
  const blank = (width, height, label) => {
    const canvas = Object.assign(document.createElement("canvas"), { width, height });
    canvas.setAttribute("role", "img");
    canvas.setAttribute("aria-label", label);
    return /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  };

  /** @param {number} width @param {string} hex */
  const picture = (width, hex) => {
    const bytes = Uint8ClampedArray.from(hex.match(/../g) ?? [], (byte) => parseInt(byte, 16));
    const height = Math.floor(bytes.length / 4 / width);
    if (height === 0) return "";
    const pen = blank(width, height, "The image");
    pen.putImageData(new ImageData(bytes.slice(0, 4 * width * height), width), 0, 0);
    return pen.canvas;
  };

  /** @param {Preview["values"]} values */
  const chart = (values) => {
    const [WIDTH, HEIGHT] = [256, 48];
    const numbers = values.map(Number).map((it) => (Number.isFinite(it) ? it : 0));
    const [low, high] = [Math.min(0, ...numbers), Math.max(0, ...numbers)];
    const pen = blank(WIDTH, HEIGHT, `Its first elements, from ${low} to ${high}`);
    /** @param {number} value */
    const y = (value) => (HEIGHT - 1) * (1 - (value - low) / (high - low || 1));
    const step = WIDTH / numbers.length;
    pen.fillStyle = "#4c8fe0";
    numbers.forEach((value, at) => pen.fillRect(at * step, Math.min(y(0), y(value)), step, Math.abs(y(value) - y(0)) + 1));
    return pen.canvas;
  };

  for (const { title, about, values, picture: pixels } of data.previews) {
    const shown = pixels ? [picture(...pixels)] : [chart(values), element("pre", "", values.join(" "))];
    find("cards").append(element("figure", "", element("figcaption", "", element("h3", "", title), element("small", "", about)), ...shown));
  }
  if (data.previews.length === 0) find("cards").append("The tape has no contents to show.");
}

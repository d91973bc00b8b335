// Saves a chart as PNG or SVG, with its title and its legend, or its data as CSV.

// The width in pixels of a saved picture. A PNG has twice as many.
const SAVED_WIDTH = 1000;

/**
 * Has the browser save a file.
 * @param {string} name
 * @param {string | Blob} contents Text is an address, such as a data URL.
 */
function download(name, contents) {
  const href = typeof contents === "string" ? contents : URL.createObjectURL(contents);
  Object.assign(document.createElement("a"), { href, download: name }).click();
  if (href !== contents) setTimeout(() => URL.revokeObjectURL(href), MINUTE);
}

/**
 * Escapes text for Plotly, as chart.rs does.
 * @param {string} text
 */
function escaped(text) {
  return text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;").replaceAll("%{", "&#37;{");
}

/**
 * Undoes `escaped`.
 * @param {string} text
 */
function unescaped(text) {
  return text.replaceAll("<br>", " ").replaceAll("&#37;", "%").replaceAll("&lt;", "<").replaceAll("&gt;", ">").replaceAll("&amp;", "&");
}

/**
 * Renders a figure as it is shown, but with its title and its legend inside, and returns a data URL.
 * @param {HTMLElement} figure
 * @param {string} title
 * @param {string} format
 */
function pictureOf(figure, title, format) {
  const { data, layout } = plotOf(figure, SAVED_WIDTH);
  const named = findAll("[data-trace]", figure).map((button) => Number(button.dataset.trace));
  data.forEach((trace, index) => (trace.showlegend = named.includes(index)));
  const hasColourBar = data.some((trace) => trace.z);
  const height = Math.max(layout.height + 60, named.length ? 300 : 0, 70 + 20 * named.length);
  Object.assign(layout, {
    title: { text: `<b>${escaped(title)}</b>`, x: 0, xref: "container", yanchor: "bottom", y: 1 - 28 / height, yref: "container", pad: { l: 12 }, font: { size: 16 } },
    margin: { ...layout.margin, t: hasColourBar ? 100 : 48 },
    showlegend: named.length > 0,
    legend: { traceorder: "normal" },
  });
  return Plotly.toImage({ data, layout }, { format, width: SAVED_WIDTH, height, scale: format === "png" ? 2 : 1 });
}

/**
 * Tabulates a figure's data over the whole run, with a header first.
 * @param {HTMLElement} figure
 * @returns {unknown[][]}
 */
function tableOf(figure) {
  const { data, layout } = chartOf(figure);
  const titleOf = (/** @type {any} */ axis) => unescaped(axis.title?.text ?? "");
  const labelOf = (/** @type {any} */ axis, /** @type {number} */ position) =>
    axis.time?.start ? dateAt(axis.time, position).slice(0, 19).replace("T", " ") : (axis.names?.[position] ?? Number(position.toPrecision(12)));
  const { xaxis, yaxis } = layout;
  const time = xaxis.time?.start ? "Date" : titleOf(xaxis);
  const grid = data.find((trace) => trace.z);
  if (grid) {
    const columns = grid.z[0].map((/** @type {unknown} */ _, /** @type {number} */ column) => labelOf(xaxis, grid.x?.[column] ?? column));
    const corner = `${unescaped(grid.colorbar.title.text)}, by ${[titleOf(yaxis), time].filter(Boolean).join(" and ")}`;
    return [[corner, ...columns], ...grid.z.map((/** @type {unknown[]} */ cells, /** @type {number} */ row) => [labelOf(yaxis, row), ...cells])];
  }
  if (xaxis.time && data.some((trace) => trace.base)) {
    const spans = data.filter((trace) => trace.base).flatMap(({ base, x, y }) =>
      base.map((/** @type {number} */ start, /** @type {number} */ index) => [labelOf(yaxis, y[index]), labelOf(xaxis, start), labelOf(xaxis, start + x[index])]));
    return [["Event", `From (${time})`, `To (${time})`], ...spans];
  }
  // A chart with named rows has its values along x.
  const [keys, values, along] = yaxis.names ? [yaxis, xaxis, "x"] : [xaxis, yaxis, "y"];
  /** @type {Map<string, Map<number, number>>} */
  const columns = new Map();
  for (const trace of data.filter((trace) => trace[along])) {
    const name = trace.name && titleOf(values) ? `${unescaped(trace.name)} (${titleOf(values)})` : unescaped(trace.name ?? "") || titleOf(values);
    const positions = along === "x" ? (trace.y ?? [...trace.x.keys()]) : (trace.x || trace.dx ? positionsOf(trace) : [...trace.y.keys()]);
    const errors = trace[`error_${along}`];
    const put = (/** @type {string} */ column, /** @type {number} */ index, /** @type {number} */ value) =>
      columns.set(column, (columns.get(column) ?? new Map()).set(positions[index], Number(value.toPrecision(12))));
    // The last point of a line of steps only gives the last step its width.
    trace[along].slice(0, trace.dx ? -1 : undefined).forEach((/** @type {number | null} */ value, /** @type {number} */ index) => {
      if (value === null) return;
      put(name, index, value);
      if (typeof errors?.array[index] === "number") {
        put(`${name}, low end of the 95% interval`, index, value - errors.arrayminus[index]);
        put(`${name}, high end of the 95% interval`, index, value + errors.array[index]);
      }
    });
  }
  const rows = [...new Set([...columns.values()].flatMap((column) => [...column.keys()]))].sort((a, b) => a - b);
  const header = [keys === xaxis ? time : titleOf(keys), ...columns.keys()];
  return [header, ...rows.map((row) => [labelOf(keys, row), ...[...columns.values()].map((column) => column.get(row))])];
}

/**
 * Writes a cell of a CSV file. Text that a spreadsheet would take for a formula gets an apostrophe in front.
 * @param {unknown} cell
 */
function csvCell(cell) {
  if (typeof cell !== "string") return String(cell ?? "");
  const text = /^\s*[=+\-@]/.test(cell) && Number.isNaN(Number(cell)) ? `'${cell}` : cell;
  return /[",;\t\n\r]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

/**
 * @param {HTMLElement} figure
 * @param {string} format
 */
async function saveFigure(figure, format) {
  const title = find("figcaption b", figure).textContent;
  const name = `${title.toLowerCase().replace(/[^\p{L}\p{N}]+/gu, "-").slice(0, 80).replace(/^-|-$/g, "") || "chart"}.${format}`;
  // The byte-order mark tells Excel that the file is UTF-8.
  const csv = () => new Blob(["\ufeff", ...tableOf(figure).map((row) => `${row.map(csvCell).join(",")}\r\n`)], { type: "text/csv" });
  download(name, format === "csv" ? csv() : await pictureOf(figure, title, format));
}

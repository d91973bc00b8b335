// Draws each <figure> from the JSON that chart.rs put inside, and keeps all time axes at the same zoom.
"use strict";

// The Plotly keys whose values chart.rs gives as names of variables in page.css.
const COLOUR_KEYS = new Set(["color", "fillcolor", "bgcolor", "colorscale"]);
const [SECOND, MINUTE, HOUR, DAY] = [1e3, 6e4, 36e5, 864e5];
// The distances between the ticks of a time axis.
const TICK_STEPS = [
  ...[1, 2, 5, 15, 30].flatMap((count) => [count * SECOND, count * MINUTE]),
  ...[1, 2, 3, 6, 12].map((count) => count * HOUR),
  ...[1, 2, 5, 10, 20, 50, 100, 200, 500, 1e3, 1e4, 1e5].map((count) => count * DAY),
].sort((a, b) => a - b);

/**
 * The range that all time axes show, in their unit, or null for the whole run.
 * @type {number[] | null}
 */
let zoom = null;

/**
 * The first element that matches a selector. The page is known to have one.
 * @param {string} selector
 * @param {ParentNode} within
 * @returns {any}
 */
function find(selector, within = document) {
  return within.querySelector(selector);
}

/**
 * @param {string} selector
 * @param {ParentNode} within
 * @returns {any[]}
 */
function findAll(selector, within = document) {
  return [...within.querySelectorAll(selector)];
}

/**
 * Looks up a colour of page.css in the current theme.
 * @param {string} name
 */
function colour(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
}

/**
 * Replaces the names of colours by their values, also inside arrays.
 * @param {unknown} value
 * @returns {unknown}
 */
function resolveColours(value) {
  return Array.isArray(value) ? value.map(resolveColours) : typeof value === "string" ? colour(value) : value;
}

/**
 * Reads a figure's data and layout, as chart.rs wrote them.
 * @param {HTMLElement} figure
 * @returns {{data: any[], layout: any}}
 */
function chartOf(figure) {
  const source = find("script", figure).textContent;
  return JSON.parse(source, (key, value) => (COLOUR_KEYS.has(key) ? resolveColours(value) : value));
}

/**
 * Writes a time as scenarios do, as in "9d 2h".
 * @param {number} millis
 */
function timeText(millis) {
  const seconds = Math.round(millis / SECOND);
  const counts = [Math.floor(seconds / 86400), Math.floor(seconds / 3600) % 24, Math.floor(seconds / 60) % 60, seconds % 60];
  return counts.flatMap((count, index) => (count ? [count + "dhms"[index]] : [])).join(" ") || "0";
}

/**
 * The date at a position of a time axis, without a zone.
 * @param {TimeAxis} time
 * @param {number} x
 */
function dateAt({ start, unit }, x) {
  return new Date(Date.parse(`${start}Z`) + Math.round(x * unit)).toISOString().slice(0, -1);
}

/**
 * The positions of a trace's points along the x axis.
 * @param {any} trace
 * @returns {number[]}
 */
function positionsOf(trace) {
  return trace.x ?? trace.y.map((/** @type {unknown} */ _, /** @type {number} */ index) => trace.x0 + index * trace.dx);
}

/**
 * Turns the x axis of a chart, and all that lies on it, from times since the start into dates.
 * @param {any[]} data
 * @param {any} layout
 */
function showDates(data, layout) {
  const { time } = layout.xaxis;
  const date = (/** @type {number | null} */ x) => (x === null ? x : dateAt(time, x));
  for (const trace of data) {
    if (trace.base) Object.assign(trace, { base: trace.base.map(date), x: positionsOf(trace).map((length) => length * time.unit) });
    else if (trace.x) trace.x = trace.x.map(date);
    if (trace.dx) Object.assign(trace, { x0: date(trace.x0), dx: trace.dx * time.unit });
  }
  for (const shape of layout.shapes) {
    if (shape.xref !== "paper") Object.assign(shape, { x0: date(shape.x0), x1: date(shape.x1) });
  }
  Object.assign(layout.xaxis, { type: "date", range: layout.xaxis.range?.map(date) });
}

/**
 * Labels a time axis without dates in days, hours and minutes, on its ticks and under the pointer.
 * @param {any[]} data
 * @param {any} axis
 * @param {number} width The chart's, in pixels.
 */
function showTimes(data, axis, width) {
  const { unit } = axis.time;
  const [from, to] = axis.range.map((/** @type {number} */ x) => x * unit);
  const step = TICK_STEPS.find((step) => (to - from) / step <= Math.max(3, (width - 90) / 85)) ?? to - from;
  const first = Math.ceil(from / step);
  const ticks = Array.from({ length: Math.floor(to / step + 1e-9) - first + 1 }, (_, index) => (first + index) * step);
  // Plotly has no hook for the text under the pointer, but replaces any that has an alias. A heat map gives its edges.
  const middles = (/** @type {number[]} */ edges) => edges.slice(1).map((edge, index) => (edge + edges[index]) / 2);
  const pointed = new Set(data.flatMap((trace) => (trace.z ? middles(trace.x) : positionsOf(trace))));
  Object.assign(axis, {
    title: { ...axis.title, text: "Time since the start" },
    tickvals: ticks.map((tick) => tick / unit),
    ticktext: ticks.map(timeText),
    hoverformat: ".6f",
    labelalias: Object.fromEntries([...pointed].map((x) => [Number(x).toFixed(6), timeText(x * unit)])),
  });
}

/**
  * The lowest and the highest value that the visible lines and stacked areas reach between two positions.
 * @param {any[]} data
 * @param {number[]} range
 */
function extentWithin(data, [from, to]) {
  /** @type {number[]} */
  const stack = [];
  let [lowest, highest] = [Infinity, -Infinity];
  for (const trace of data.filter(({ visible }) => visible !== false)) {
    positionsOf(trace).forEach((x, index, all) => {
      const value = trace.stackgroup ? (stack[index] = (stack[index] ?? 0) + trace.y[index]) : trace.y[index];
      // A step holds until the next point.
      if (value !== null && x < to && (all[index + 1] ?? x) > from) [lowest, highest] = [Math.min(lowest, value), Math.max(highest, value)];
    });
  }
  return [lowest, highest];
}

/**
 * Returns what Plotly is to draw for a figure, with the layout that all charts share.
 * @param {HTMLElement} figure
 * @param {number} width In pixels.
 */
function plotOf(figure, width) {
  const { data, layout } = chartOf(figure);
  const axis = { gridcolor: colour("grid"), zeroline: false, automargin: true, separatethousands: true, exponentformat: "none" };
  for (const name of ["xaxis", "yaxis"]) {
    layout[name] = { ...axis, ...layout[name], title: { standoff: 6, ...layout[name].title } };
  }
  for (const button of findAll("[data-trace]", figure)) {
    data[button.dataset.trace].visible = button.ariaPressed === "true";
  }
  if (layout.meta === "timed" && zoom) {
    layout.xaxis.range = [...zoom];
    const [lowest, highest] = layout.yaxis.names || layout.yaxis.range ? [0, 0] : extentWithin(data, zoom);
    const least = layout.yaxis.rangemode === "tozero" ? 0 : lowest - 0.05 * (highest - lowest);
    if (highest > least) layout.yaxis.range = [least, highest + 0.05 * (highest - least)];
}
  if (layout.xaxis.time?.start) showDates(data, layout);
  else if (layout.xaxis.time && layout.xaxis.range) showTimes(data, layout.xaxis, width);
  const shared = {
    width,
    barmode: "stack",
    bargap: 0.25,
    hovermode: "closest",
    showlegend: false,
    paper_bgcolor: colour("paper"),
    plot_bgcolor: colour("paper"),
    font: { family: getComputedStyle(figure).fontFamily, size: 12, color: colour("ink") },
    hoverlabel: { bgcolor: colour("card"), bordercolor: colour("soft"), font: { color: colour("ink") }, namelength: 40 },
  };
  return { data, layout: { ...shared, ...layout, margin: { l: 8, r: 16, t: 6, b: 42, pad: 3, ...layout.margin } } };
}

/**
 * Draws or redraws one figure.
 * @param {HTMLElement} figure
 */
function draw(figure) {
  const chart = find(".chart", figure);
  const { data, layout } = plotOf(figure, chart.clientWidth);
  const [isNew, isTimed] = [!chart.data, layout.meta === "timed"];
  const drawn = Plotly.react(chart, data, layout, { displayModeBar: false, showTips: false, doubleClick: isTimed ? false : "reset" });
  if (isNew && isTimed) {
    const { start, unit } = layout.xaxis.time;
    const position = (/** @type {any} */ x) => (start ? (chart._fullLayout.xaxis.d2c(x) - Date.parse(`${start}Z`)) / unit : x);
    chart.on("plotly_relayout", (/** @type {object} */ change) => "xaxis.range[0]" in change && zoomTo(chart.layout.xaxis.range.map(position)));
    chart.on("plotly_doubleclick", () => zoomTo(null));
    chart.on("plotly_click", (/** @type {any} */ { points }) => openDetails(document.getElementById(points[0].data.meta)));
  }
  return drawn;
}

/**
 * Draws the visible figures. A hidden figure has no width, so it is drawn only once it is shown.
 * @param {ParentNode} within
 * @param {(figure: HTMLElement) => unknown} isWanted
 */
async function drawAll(within = document, isWanted = () => true) {
  document.body.ariaBusy = "true";
  await Promise.all(findAll("figure", within).filter((figure) => figure.checkVisibility() && isWanted(figure)).map(draw));
  document.body.ariaBusy = "false";
}

/**
 * Zooms all time axes to a range, or out to the whole run if the range is null.
 * @param {number[] | null} range
 */
function zoomTo(range) {
  zoom = range;
  findAll(".unzoom").forEach((button) => (button.hidden = !zoom));
  drawAll(document, (figure) => find(".chart", figure).layout?.meta === "timed");
}

/**
 * Opens a <details> element, if one is given, and scrolls to it.
 * @param {HTMLElement | null} details
 */
function openDetails(details) {
  if (details instanceof HTMLDetailsElement) {
    details.open = true;
    details.scrollIntoView({ block: "nearest" });
  }
}

// A swipe is for scrolling the page. Plotly would take it for a drag, and zoom. A tap still arrives, as a click.
for (const type of ["touchstart", "touchmove"]) {
  const keepFromCharts = (/** @type {any} */ event) => event.target.closest(".chart") && event.stopPropagation();
  document.addEventListener(type, keepFromCharts, { capture: true, passive: true });
}

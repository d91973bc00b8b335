"use strict";
// The script of report.html. It draws each <figure> from the JSON that chart.rs put inside, handles the menus and
// buttons, and keeps all time axes at the same zoom.

const printing = matchMedia("print");
// The Plotly keys whose values chart.rs gives as names of variables in page.css.
const COLOUR_KEYS = new Set(["color", "fillcolor", "colorscale"]);
// The range that all time axes show, or null for the whole run.
let zoom = null;

// Looks up a colour of page.css in the current theme.
function colour(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
}

// Replaces the names of colours by their values, also inside arrays.
function resolveColours(value) {
  return Array.isArray(value) ? value.map(resolveColours) : typeof value === "string" ? colour(value) : value;
}

// Turns the x axis of a chart, and all that lies on it, from times since the start into dates.
function showDates(data, layout) {
  const { start, unit } = layout.xaxis.dates;
  const date = (x) => (typeof x === "number" ? new Date(Date.parse(`${start}Z`) + x * unit).toISOString().slice(0, -1) : x);
  for (const trace of data) {
    if (trace.x) trace.x = trace.x.map(date);
    if (trace.dx) Object.assign(trace, { x0: date(trace.x0), dx: trace.dx * unit });
  }
  for (const shape of layout.shapes.filter(({ xref }) => xref !== "paper")) {
    Object.assign(shape, { x0: date(shape.x0), x1: date(shape.x1) });
  }
  Object.assign(layout.xaxis, { type: "date", range: layout.xaxis.range?.map(date) });
}

// Draws or redraws one figure, with the layout that all charts share.
function draw(figure) {
  const chart = figure.querySelector(".chart");
  const source = figure.querySelector("script").textContent;
  const { data, layout } = JSON.parse(source, (key, value) => (COLOUR_KEYS.has(key) ? resolveColours(value) : value));
  const axis = { gridcolor: colour("grid"), zeroline: false, automargin: true, separatethousands: true, exponentformat: "none" };
  for (const name of ["xaxis", "yaxis"]) {
    layout[name] = { ...axis, ...layout[name], title: { standoff: 6, ...layout[name].title } };
  }
  const hasTimeAxis = layout.meta === "timed";
  if (hasTimeAxis && zoom) layout.xaxis.range = [...zoom];
  if (layout.xaxis.dates) showDates(data, layout);
  for (const button of figure.querySelectorAll("[data-trace]")) {
    data[button.dataset.trace].visible = button.ariaPressed === "true";
  }
  const isNew = !chart.data;
  const drawn = Plotly.react(
    chart,
    data,
    {
      width: chart.clientWidth,
      barmode: "stack",
      bargap: 0.25,
      hovermode: "closest",
      showlegend: false,
      paper_bgcolor: colour("paper"),
      plot_bgcolor: colour("paper"),
      font: { family: getComputedStyle(chart).fontFamily, size: 12, color: colour("ink") },
      hoverlabel: { bgcolor: colour("card"), bordercolor: colour("soft"), font: { color: colour("ink") }, namelength: 40 },
      ...layout,
      margin: { l: 8, r: 16, t: 6, b: 42, pad: 3, ...layout.margin },
    },
    { displayModeBar: false, showTips: false, doubleClick: hasTimeAxis ? false : "reset" },
  );
  if (isNew && hasTimeAxis) {
    chart.on("plotly_relayout", (change) => "xaxis.range[0]" in change && zoomTo(chart.layout.xaxis.range));
    chart.on("plotly_doubleclick", () => zoomTo(null));
    chart.on("plotly_click", ({ points }) => openDetails(document.getElementById(points[0].data.meta)));
  }
  return drawn;
}

// Draws the visible figures. A hidden figure has no width, so it is drawn only once it is shown.
async function drawAll(within = document) {
  document.body.ariaBusy = "true";
  await Promise.all([...within.querySelectorAll("figure")].filter((figure) => figure.offsetParent).map(draw));
  document.body.ariaBusy = "false";
}

// Zooms all time axes to a range, or out to the whole run if the range is null.
function zoomTo(range) {
  zoom = range && [...range];
  document.querySelectorAll(".unzoom").forEach((button) => (button.hidden = !zoom));
  document.querySelectorAll("section:has(.unzoom), #failover").forEach((section) => drawAll(section));
}

// Opens a <details> element, if one is given, and scrolls to it.
function openDetails(details) {
  if (details) {
    details.open = true;
    details.scrollIntoView({ block: "nearest" });
  }
}

// Shows the view that a menu has selected, and hides the other views of that menu.
function showView(menu) {
  const views = menu.closest(".views");
  views.querySelectorAll(":scope > .view").forEach((view, index) => (view.hidden = index !== menu.selectedIndex));
  drawAll(views);
}

// Zooms the timeline to an event, and selects the charts of the domain that the event affected.
function showOnTimeline({ from, to, place }) {
  for (const menu of document.querySelectorAll("#timeline select")) {
    if ([...menu.options].some((option) => option.value === place)) {
      menu.value = place;
      showView(menu);
    }
  }
  zoomTo([Number(from), Number(to)]);
  document.getElementById("timeline").scrollIntoView();
}

document.addEventListener("change", ({ target }) => showView(target));
document.addEventListener("click", ({ target }) => {
  const button = target.closest("button");
  if (button?.dataset.trace) {
    button.ariaPressed = String(button.ariaPressed !== "true");
    draw(button.closest("figure"));
  } else if (button?.dataset.from) {
    showOnTimeline(button.dataset);
  } else if (button?.matches(".unzoom")) {
    zoomTo(null);
  }
});

let resizeTimer;
addEventListener("resize", () => {
  clearTimeout(resizeTimer);
  resizeTimer = setTimeout(drawAll, 100);
});
for (const medium of [printing, matchMedia("(prefers-color-scheme: dark)")]) {
  medium.addEventListener("change", () => drawAll());
}
addEventListener("pageshow", () => document.querySelectorAll("select").forEach((menu) => (menu.selectedIndex = 0)));
drawAll();

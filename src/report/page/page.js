"use strict";
// Draws each figure from the JSON in it, and keeps all time axes at one zoom.

const printing = matchMedia("print");
const COLOURED = new Set(["color", "fillcolor", "colorscale"]);
let zoom = null;

function colour(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
}

function paint(value) {
  return Array.isArray(value) ? value.map(paint) : typeof value === "string" ? colour(value) : value;
}

function draw(figure) {
  const chart = figure.querySelector(".chart");
  const source = figure.querySelector("script").textContent;
  const { data, layout } = JSON.parse(source, (key, value) => (COLOURED.has(key) ? paint(value) : value));
  const axis = { gridcolor: colour("grid"), zeroline: false, automargin: true, separatethousands: true, exponentformat: "none" };
  for (const name of ["xaxis", "yaxis"]) {
    layout[name] = { ...axis, ...layout[name], title: { standoff: 6, ...layout[name].title } };
  }
  const isTimed = layout.meta === "timed";
  if (isTimed && zoom) layout.xaxis.range = [...zoom];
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
    { displayModeBar: false, showTips: false, doubleClick: isTimed ? false : "reset" },
  );
  if (isNew && isTimed) {
    chart.on("plotly_relayout", (change) => "xaxis.range[0]" in change && zoomTo(chart.layout.xaxis.range));
    chart.on("plotly_doubleclick", () => zoomTo(null));
    chart.on("plotly_click", ({ points }) => reveal(document.getElementById(points[0].data.meta)));
  }
  return drawn;
}

// A chart that is hidden has no width, so it is drawn once it is shown.
async function drawAll(within = document) {
  document.body.ariaBusy = "true";
  await Promise.all([...within.querySelectorAll("figure")].filter((figure) => figure.offsetParent).map(draw));
  document.body.ariaBusy = "false";
}

function zoomTo(range) {
  zoom = range && [...range];
  document.querySelectorAll(".unzoom").forEach((button) => (button.hidden = !zoom));
  document.querySelectorAll("section:has(.unzoom), #failover").forEach((section) => drawAll(section));
}

function reveal(fold) {
  if (fold) {
    fold.open = true;
    fold.scrollIntoView({ block: "nearest" });
  }
}

function showView(menu) {
  const views = menu.closest(".views");
  views.querySelectorAll(":scope > .view").forEach((view, index) => (view.hidden = index !== menu.selectedIndex));
  drawAll(views);
}

// Shows one stretch of the timeline, with the domain that it is about.
function follow({ from, to, place }) {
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
    follow(button.dataset);
  } else if (button?.matches(".unzoom")) {
    zoomTo(null);
  }
});

let resizing;
addEventListener("resize", () => {
  clearTimeout(resizing);
  resizing = setTimeout(drawAll, 100);
});
for (const medium of [printing, matchMedia("(prefers-color-scheme: dark)")]) {
  medium.addEventListener("change", () => drawAll());
}
addEventListener("pageshow", () => document.querySelectorAll("select").forEach((menu) => (menu.selectedIndex = 0)));
drawAll();

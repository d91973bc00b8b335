// Handles the menus and buttons that reports share with the page of `serve`, and fits tables into the window.

/**
 * Shows the view that a menu has selected, and hides the other views of that menu.
 * @param {any} menu
 */
function showView(menu) {
  const views = menu.closest(".views");
  findAll(":scope > .view", views).forEach((view, index) => (view.hidden = index !== menu.selectedIndex));
  layOut(views);
}

/**
 * Zooms the timeline to an event, and selects the charts of the domain that the event affected.
 * @param {DOMStringMap} event
 */
function showOnTimeline({ from, to, place }) {
  for (const menu of findAll("#timeline select")) {
    if ([...menu.options].some((option) => option.value === place)) {
      menu.value = place;
      showView(menu);
    }
  }
  zoomTo([Number(from), Number(to)]);
  find("#timeline").scrollIntoView();
}

/**
 * Keeps every column of each table in view: first by wrapping its cells, and then by stacking those of each row.
 * @param {ParentNode} within
 */
function fitTables(within) {
  let wide = findAll(".scrolls", within);
  wide.forEach((frame) => frame.classList.remove("tight", "stacked"));
  for (const remedy of ["tight", "stacked"]) {
    wide = wide.filter((frame) => frame.scrollWidth > frame.clientWidth + 1);
    wide.forEach((frame) => frame.classList.add(remedy));
  }
}

/**
 * Fits the tables and draws the charts of a part of the page that is new, newly shown or of a new width.
 * @param {ParentNode} within
 */
function layOut(within = document) {
  fitTables(within);
  return drawAll(within);
}

document.addEventListener("change", (/** @type {any} */ { target }) => target.matches(".views > label > select") && showView(target));
document.addEventListener("toggle", (/** @type {any} */ { target }) => target.open && layOut(target), { capture: true });
document.addEventListener("click", (/** @type {any} */ { target }) => {
  const button = target.closest("button");
  if (button?.dataset.trace) {
    button.ariaPressed = String(button.ariaPressed !== "true");
    draw(button.closest("figure"));
  } else if (button?.dataset.save) {
    saveFigure(button.closest("figure"), button.dataset.save.toLowerCase());
  } else if (button?.dataset.from) {
    showOnTimeline(button.dataset);
  } else if (button?.matches(".unzoom")) {
    zoomTo(null);
  }
});

// A phone's window changes its height whenever the address bar slides, which changes no chart.
let [laidOutWidth, resizeTimer] = [innerWidth, 0];
addEventListener("resize", () => {
  if (innerWidth === laidOutWidth) return;
  laidOutWidth = innerWidth;
  clearTimeout(resizeTimer);
  resizeTimer = setTimeout(() => layOut(), 100);
});
for (const medium of ["print", "(prefers-color-scheme: dark)"]) {
  matchMedia(medium).addEventListener("change", () => layOut());
}
addEventListener("pageshow", () => findAll(".views > label > select").forEach((menu) => (menu.selectedIndex = 0)));
layOut();

// Colours the racks and the power and cooling domains for one moment, from the figures that racks.rs put beside them.

/** @type {RackFigures | null} */
let figures = null;
/**
  * The moment that the slider was last moved to. It outlasts a new run, whose moments may differ.
 * @type {{millis: number, text: string} | null}
 */
let chosenMoment = null;
/** The part that has the keyboard's focus, or last had it. */
let focusedPlace = "";

/** The moment that the slider shows, as a scenario writes it. */
function momentShown() {
  return chosenMoment?.text ?? "0";
}

/**
 * Gives a button the colour of a value, on the scale of the reports' heat maps.
 * @param {HTMLElement} button
 * @param {number | null} value
 * @param {number[]} range
 */
function paint(button, value, [low, high]) {
  const position = 4 * Math.min(1, Math.max(0, ((value ?? low) - low) / (high - low || 1)));
  const step = Math.min(3, Math.floor(position));
  const mix = `color-mix(in srgb, var(--ramp${step + 1}) ${100 * (position - step)}%, var(--ramp${step}))`;
  button.style.setProperty("--fill", value === null ? "transparent" : mix);
}

function showMoment() {
  if (!figures) return;
  const { layers, loads } = figures;
  const column = find("#moment").valueAsNumber;
  const layer = layers.find(({ name }) => name === find("#layer").value);
  const downtime = layers.find(({ name }) => name === "downtime");
  find("#moment-text").textContent = find("#moment").ariaValueText = momentShown();
  find("#layer-title").textContent = layer?.title ?? "";
  for (const button of layer ? findAll("[data-lane]") : []) {
    const [value, down] = [layer, downtime].map((own) => own?.cells[button.dataset.lane][column] ?? null);
    const text = value === null ? "–" : `${value}${layer?.unit}`;
    find("span", button).textContent = down === 100 ? "down" : down && layer !== downtime ? `${text}, ${down}% down` : text;
    button.classList.toggle("down", down === 100);
    paint(button, value, layer?.range ?? []);
  }
  for (const button of findAll("[data-supply]")) {
    const load = loads[button.dataset.supply][column];
    const isDown = button.dataset.lanes.split(" ").every((/** @type {string} */ lane) => downtime?.cells[Number(lane)]?.[column] === 100);
    find("span", button).textContent = isDown ? "nodes down" : `${load}%`;
    button.classList.toggle("down", isDown);
    paint(button, load, [0, 100]);
  }
}

/**
 * Names a part's button, so that it can be found again in a new run.
 * @param {HTMLElement} button
 */
function placeOf({ dataset }) {
  return `${dataset.place} ${"unit" in dataset}`;
}

/**
 * Takes up the racks of a new run, and keeps the layer, the moment and the focus.
 * @param {boolean} hadFocus
 */
function adoptRacks(hadFocus) {
  figures = JSON.parse(find("#racks script")?.textContent ?? "null");
  if (!figures) return;
  const [menu, time] = [find("#layer"), chosenMoment?.millis ?? figures.middle];
  const chosen = menu.value;
  menu.replaceChildren(...figures.layers.map(({ name }) => new Option(name, name, false, name === chosen)));
  Object.assign(find("#moment"), { max: figures.moments.length - 1, value: figures.moments.findLastIndex(({ millis }) => millis <= time) });
  // A loss is at first as long as suits the run.
  const lengths = findAll("#length [data-hours]").filter(({ dataset }) => dataset.hours * HOUR <= time / 4);
  if (!chosenMoment) find("#length").selectedIndex = Math.max(0, lengths.length - 1);
  chosenMoment ??= figures.moments[find("#moment").valueAsNumber];
  for (const parts of findAll(".parts")) {
    const buttons = findAll("button:enabled", parts);
    const focused = buttons.find((button) => placeOf(button) === focusedPlace);
    buttons.forEach((button) => (button.tabIndex = button === (focused ?? buttons[0]) ? 0 : -1));
    if (hadFocus) focused?.focus({ preventScroll: true });
  }
  showMoment();
}

/**
 * Marks the racks behind a power or cooling domain.
 * @param {any} event
 */
function markRacks({ type, target }) {
  const lanes = (type.endsWith("out") ? null : target.closest("[data-lanes]"))?.dataset.lanes.split(" ") ?? [];
  findAll("[data-lane]").forEach((rack) => rack.classList.toggle("marked", lanes.includes(rack.dataset.lane)));
}

for (const type of ["mouseover", "mouseout", "focusin", "focusout"]) find("#racks").addEventListener(type, markRacks);
find("#layer").addEventListener("change", showMoment);
find("#moment").addEventListener("input", () => {
  chosenMoment = figures?.moments[find("#moment").valueAsNumber] ?? null;
  showMoment();
});
find("#racks").addEventListener("focusin", (/** @type {any} */ { target }) => (focusedPlace = placeOf(target)));
// Each row of parts is one stop of the Tab key, and the arrows move inside it.
find("#racks").addEventListener("keydown", (/** @type {any} */ event) => {
  const buttons = findAll("button:enabled", event.target.parentElement);
  const own = buttons.indexOf(event.target);
  /** @type {Record<string, number>} */
  const moves = { ArrowLeft: own - 1, ArrowUp: own - 1, ArrowRight: own + 1, ArrowDown: own + 1, Home: 0, End: buttons.length - 1 };
  const next = buttons[moves[event.key]];
  if (next) {
    event.preventDefault();
    [event.target.tabIndex, next.tabIndex] = [-1, 0];
    next.focus();
  }
});

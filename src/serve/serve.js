// Turns what the user does into questions. The page holds the variant, and the server computes every figure.

// How long typing may pause before what was typed is run, in milliseconds.
const TYPING_PAUSE = 350;

/** @type {Loss[]} */
let losses = [];
/** The variant that was last run, as JSON. */
let lastRun = "";
let typingTimer = 0;

/**
 * The value that a control has if the user leaves it alone: that of the chosen policy, or else the baseline's.
 * @param {any} field
 */
function usualValue({ dataset }) {
  return JSON.parse(find("option[data-implies]:checked")?.dataset.implies ?? "{}")[dataset.id] ?? dataset.today;
}

/** @returns {Variant} */
function currentVariant() {
  // An empty field stands for the baseline's value, since a scenario that extends another cannot remove a key.
  // These settings belong to the built-in scheduler, which a policy may replace.
  const isReplaced = usualValue({ dataset: { id: "scheduler.kind" } }) !== undefined;
  ["order", "backfill", "preemption"].flatMap((key) => findAll(`[data-id='scheduler.${key}']`)).forEach((field) => (field.disabled = isReplaced));
  const changed = findAll("[data-id]:enabled").filter((field) => field.value.trim() && field.value.trim() !== usualValue(field));
  findAll("[data-id]").forEach((field) => field.classList.toggle("changed", changed.includes(field)));
  return { name: "", settings: Object.fromEntries(changed.map(({ value, dataset }) => [dataset.id, value.trim()])), losses };
}

/**
 * @param {unknown} what One of `Ask` in questions.rs.
 * @param {Variant} variant
 */
function question(what, variant = currentVariant()) {
  return { start: JSON.parse(find("#start").value), variant, ask: what };
}

/**
 * Asks the question of a panel, and empties the part that will have the answer.
 * @param {string} panel
 * @param {string} part
 * @param {unknown} what
 */
function askIn(panel, part, what) {
  fill(find(`#${part}`), "");
  return ask(find(`#${panel}-panel`), question(what));
}

function searchJobs() {
  if (find("#jobs-panel").open) askIn("jobs", "story", { jobs: find("#job").value });
}

/** Removes the answers about another variant. Those that a new run replaces are only dimmed, so that the page keeps still. */
function retireResults() {
  for (const panel of findAll("main > details:not(#kept-panel)")) callOff(panel);
  for (const part of findAll("#found, #story, #fit, #plan, #remedies, #repeat, #restarts, #glance")) fill(part, "");
  for (const part of findAll("#answer, #racks, #differences, #findings, #over-time")) part.classList.add("stale");
}

/** Runs the variant that the page shows, unless that was the last one to be run. */
async function run() {
  clearTimeout(typingTimer);
  const variant = currentVariant();
  const own = JSON.stringify(variant);
  if (own === lastRun) return;
  lastRun = own;
  sessionStorage.setItem("variant", own);
  find("#keep-form").hidden = Object.keys(variant.settings).length + losses.length === 0;
  retireResults();
  zoom = null;
  let hasFocusOnRacks = false;
  const isAnswered = await ask(find("#outcome"), question("answer", variant), (part) => {
    if (part.id === "answer") {
      hasFocusOnRacks = find("#racks").contains(document.activeElement);
      find("#glance").textContent = find("#keep-form").hidden ? "" : find(".verdict", part).textContent;
    }
    if (part.id === "racks") {
      adoptRacks(hasFocusOnRacks);
      searchJobs();
    }
  });
  if (!isAnswered && own === lastRun && !pending.has(find("#outcome"))) {
    // After an error or a stop, what is still dimmed would pass for this variant's answer.
    findAll(".stale:not(#racks)").forEach((part) => fill(part, ""));
    find("#outcome .status").append(Object.assign(document.createElement("button"), { id: "again", type: "button", textContent: "Run it again" }));
  }
}

/** @param {Omit<Variant, "name">} variant */
function show(variant) {
  for (const field of findAll("[data-id]")) {
    field.value = variant.settings[field.dataset.id] ?? usualValue(field);
    if (field.dataset.id in variant.settings) field.closest("details").open = true;
  }
  losses = variant.losses;
  run();
}

/** Empties the page, for another start. */
function clearPage() {
  [losses, lastRun, figures, chosenMoment] = [[], "", null, null];
  [...pending.keys()].forEach(callOff);
  findAll(".result, #about, #controls, #changes, #fit-form, #plan-form, #moment-text, #glance").forEach((part) => fill(part, ""));
  find("#keep-form").hidden = true;
  find("#job").value = "";
}

async function openStart() {
  clearPage();
  // A reload keeps the changes.
  if (sessionStorage.getItem("start") !== find("#start").value) sessionStorage.removeItem("variant");
  sessionStorage.setItem("start", find("#start").value);
  listKeptVariants();
  if (await ask(find("#outcome"), question("open"))) show(JSON.parse(sessionStorage.getItem("variant") ?? "null") ?? currentVariant());
}

/**
 * Sends files to the server, and begins from them.
 * @param {Promise<File[]> | File[]} chosen
 */
async function beginFromFiles(chosen) {
  const [outcome, drop] = [find("#outcome"), crypto.getRandomValues(new Uint32Array(1))[0]];
  try {
    const files = (await chosen).filter(({ name }) => !name.startsWith("."));
    const { mostBytes, refusal } = find("#files").dataset;
    if (files.length === 0) return;
    // A browser cannot read a refusal that comes while it is still sending.
    if (files.reduce((sum, { size }) => sum + size, 0) > Number(mostBytes)) throw new Error(refusal);
    callOff(outcome);
    showProgress(outcome);
    for (const file of files) await request("/drop", { drop: String(drop), name: file.name }, { method: "PUT", body: file });
    const label = files.length > 1 ? `${files[0].name} and ${files.length - 1} more` : files[0].name;
    sessionStorage.setItem("drops", JSON.stringify([...JSON.parse(sessionStorage.getItem("drops") ?? "[]"), [label, drop]]));
    find("#start").prepend(new Option(label, JSON.stringify({ drop }), false, true));
    await openStart();
  } catch (error) {
    callOff(outcome);
    showError(outcome, /** @type {Error} */ (error).message);
  }
}

/**
 * The file that was dropped, or those that lie directly in a dropped folder.
 * @param {DataTransferItem} item
 * @returns {Promise<File[]>}
 */
async function filesOf(item) {
  const [file, folder] = [item.getAsFile(), /** @type {any} */ (item.webkitGetAsEntry())];
  if (!folder?.isDirectory) return file ? [file] : [];
  const [reader, entries] = [folder.createReader(), /** @type {any[]} */ ([])];
  for (let batch; (batch = await new Promise((resolve, reject) => reader.readEntries(resolve, reject))).length; ) entries.push(...batch);
  return Promise.all(entries.filter(({ isFile }) => isFile).map((entry) => new Promise((resolve, reject) => entry.file(resolve, reject))));
}

/**
 * Moves the number in a field up or down by its stride.
 * @param {HTMLInputElement} field
 * @param {number} sign
 */
function step(field, sign) {
  const { stride, least, usual } = field.dataset;
  const number = field.value.trim() ? Number(field.value) + sign * Number(stride) : Number(usual);
  if (Number.isFinite(number)) field.value = String(Number(Math.max(Number(least), number).toPrecision(12)));
  run();
}

/** @param {DOMStringMap} button */
function actOnKeptVariant({ kept, action }) {
  const variants = keptVariants();
  const variant = variants[Number(kept)];
  if (action === "remove") {
    storeVariants(variants.filter((other) => other !== variant));
    find("#kept-panel summary").focus();
  } else if (action === "show") {
    show(variant);
    find("#outcome").scrollIntoView({ block: "nearest" });
  } else {
    ask(find("#kept-panel"), question(action, variant));
  }
}

/**
 * Loses a part of the cluster at the moment shown, or takes that very loss back.
 * @param {DOMStringMap} part
 */
function toggleLoss(part) {
  const loss = { place: part.place ?? "", at: momentShown(), length: find("#length").value || null, is_of_unit: "unit" in part };
  const others = losses.filter(({ place, at, is_of_unit }) => place !== loss.place || at !== loss.at || is_of_unit !== loss.is_of_unit);
  losses = others.length < losses.length ? others : [...losses, loss];
  run();
}

/** @param {string} change A control's id, or the position of a loss. */
function undo(change) {
  const { settings } = currentVariant();
  delete settings[change];
  show({ settings, losses: losses.filter((_, index) => String(index) !== change) });
  find("#outcome h2").focus();
}

/** @type {Record<string, () => unknown>} */
const BUTTONS = {
  again: () => ((lastRun = ""), run()),
  choose: () => find("#files").click(),
  reset: () => (show({ settings: {}, losses: [] }), find("#outcome h2").focus()),
  "find-remedies": () => askIn("remedies", "remedies", "remedies"),
  compare: () => askIn("kept", "comparison", { compare: keptVariants() }),
  "save-comparison": () => ask(find("#kept-panel"), question({ save_comparison_report: keptVariants() })),
};

/** @type {Record<string, (fields: any) => unknown>} */
const FORMS = {
  controls: run,
  "fit-form": (fields) => askIn("fit", "fit", { fit: { at: momentShown(), request: fields } }),
  "plan-form": ({ goal, checks }) => {
    // Added nodes are a group of their own, which the variant must have before a plan can size it.
    const size = findAll("[data-id]:not(.changed)").find(({ dataset }) => dataset.id === find("#plan-form option:checked").dataset.needs);
    if (size) step(size, 1);
    askIn("plan", "plan", { plan: { ...JSON.parse(goal), checks } });
  },
  "keep-form": () => {
    keep({ ...currentVariant(), name: find("#name").value.trim() });
    find("#name").value = "";
    find("#kept-panel").open = true;
    find("#compare").focus();
  },
};

document.addEventListener("click", (/** @type {any} */ { target }) => {
  const button = target.closest("button");
  const data = button?.dataset ?? {};
  if (button?.matches(".parts button")) toggleLoss(data);
  else if (data.step) step(find("input", button.parentElement), Number(data.step));
  else if (data.undo) undo(data.undo);
  else if (data.kept) actOnKeptVariant(data);
  else if (data.explain) askIn("jobs", "story", { explain: data.explain }).then(() => find("#story").scrollIntoView({ block: "nearest" }));
  else if (data.ask) ask(find("#repeat-panel"), question(data.ask === "save_comparison_report" ? { [data.ask]: [currentVariant()] } : data.ask));
  else BUTTONS[button?.id]?.();
});
document.addEventListener("submit", (/** @type {any} */ event) => {
  event.preventDefault();
  FORMS[event.target.getAttribute("id")](Object.fromEntries(new FormData(event.target)));
});
find("#controls").addEventListener("change", (/** @type {any} */ { target }) => {
  if (target.dataset.id === "policy") findAll("[data-id^='scheduler.']:not(.changed)").forEach((field) => (field.value = usualValue(field)));
  run();
});
find("#controls").addEventListener("input", () => {
  clearTimeout(typingTimer);
  typingTimer = setTimeout(run, TYPING_PAUSE);
});
find("#controls").addEventListener("keydown", (/** @type {any} */ event) => {
  if (event.target.dataset.stride && ["ArrowUp", "ArrowDown"].includes(event.key)) {
    event.preventDefault();
    step(event.target, event.key === "ArrowUp" ? 1 : -1);
  }
});
find("#questions").addEventListener("click", (/** @type {any} */ { target }) => target.hash && (find(target.hash).open = true));
find("#job").addEventListener("input", searchJobs);
find("#jobs-panel").addEventListener("toggle", searchJobs);
find("#start").addEventListener("change", openStart);
find("#files").addEventListener("change", (/** @type {any} */ { target }) => beginFromFiles([...target.files]).then(() => (target.value = "")));
document.addEventListener("dragover", (event) => event.dataTransfer?.types.includes("Files") && event.preventDefault());
document.addEventListener("drop", (event) => {
  if (!event.dataTransfer?.types.includes("Files")) return;
  event.preventDefault();
  beginFromFiles(Promise.all([...event.dataTransfer.items].map(filesOf)).then((lists) => lists.flat()));
});

for (const [label, drop] of JSON.parse(sessionStorage.getItem("drops") ?? "[]")) find("#start").prepend(new Option(label, JSON.stringify({ drop })));
find("#start").selectedIndex = Math.max(0, findAll("#start option").findIndex(({ value }) => value === sessionStorage.getItem("start")));
openStart();

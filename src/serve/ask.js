// Puts questions to the server, and puts the parts of its answers into the page.

const TOKEN = new URLSearchParams(location.search).get("token") ?? "";

/**
 * The question that is being worked on, for each section of the page.
 * @type {Map<HTMLElement, AbortController>}
 */
const pending = new Map();

/**
 * Sends a request, and fails with the server's words if that refuses it.
 * @param {string} path
 * @param {Record<string, string>} parameters
 * @param {RequestInit} options
 */
async function request(path, parameters, options) {
  const response = await fetch(`${path}?${new URLSearchParams({ token: TOKEN, ...parameters })}`, options).catch((cause) => {
    throw new Error("The server does not answer. Start `rackwise serve` again, and open the address that it prints.", { cause });
  });
  if (!response.ok) throw new Error(await response.text());
  return response;
}

/**
 * Yields the JSON lines of a response as they come.
 * @param {any} response
 */
async function* linesOf(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let begun = "";
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    const lines = chunk.value.split("\n");
    lines[0] = begun + lines[0];
    begun = lines.pop();
    for (const line of lines) yield JSON.parse(line);
  }
}

/**
 * Shows an error in the status line of a section.
 * @param {HTMLElement} section
 * @param {string} textContent
 */
function showError(section, textContent) {
  find(".status", section).replaceChildren(Object.assign(document.createElement("pre"), { className: "error", textContent }));
}

/**
 * Stops the work on a section's question. The server notices that the connection has closed.
 * @param {HTMLElement} section
 */
function callOff(section) {
  pending.get(section)?.abort();
  pending.delete(section);
  section.ariaBusy = "false";
  find(".status", section).replaceChildren();
}

/**
 * Shows that a section is at work, and returns the function that shows how far.
 * @param {HTMLElement} section
 * @returns {(done: number, all: number) => void}
 */
function showProgress(section) {
  const [bar, count] = [document.createElement("progress"), document.createElement("span")];
  const stop = Object.assign(document.createElement("button"), { type: "button", className: "link", textContent: "stop" });
  stop.addEventListener("click", () => callOff(section));
  bar.ariaLabel = "Runs";
  section.ariaBusy = "true";
  find(".status", section).replaceChildren(bar, count, stop);
  return (value, max) => {
    Object.assign(bar, { value, max });
    count.textContent = `${value} of ${max} runs`;
  };
}

/**
 * Asks a question in place of the section's last, and says whether it was answered to its end.
 * @param {HTMLElement} section
 * @param {object} question
 * @param {(part: HTMLElement) => void} onPart
 */
async function ask(section, question, onPart = () => {}) {
  callOff(section);
  const controller = new AbortController();
  pending.set(section, controller);
  const advance = showProgress(section);
  try {
    for await (const line of linesOf(await request("/ask", {}, { method: "POST", body: JSON.stringify(question), signal: controller.signal }))) {
      controller.signal.throwIfAborted();
      if (line.error) throw new Error(line.error);
      if (line.progress) advance(line.progress[0], line.progress[1]);
      if (line.file) download(line.file, new Blob([line.text]));
      if (line.part) onPart(fill(find(`#${line.part}`), line.html));
      if (line.done) {
        callOff(section);
        return true;
      }
    }
    throw new Error("The server broke off its answer.");
  } catch (error) {
    if (!controller.signal.aborted) {
      callOff(section);
      showError(section, /** @type {Error} */ (error).message);
    }
    return false;
  }
}

/**
 * Replaces the contents of a part of the page. The server has escaped all text in them.
 * @param {HTMLElement} part
 * @param {string} html
 */
function fill(part, html) {
  findAll(".chart", part).forEach((chart) => Plotly.purge(chart));
  part.innerHTML = html;
  part.classList.remove("stale");
  layOut(part);
  return part;
}

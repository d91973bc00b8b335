// The section "Find a job" of a run's report. It searches the lines that jobs.rs put into the page.

// The most jobs that are listed at once.
const MOST_FOUND = 20;

/**
 * Unpacks the section's jobs, each as its cells.
 * @param {HTMLElement} section
 */
async function readJobs(section) {
  const bytes = Uint8Array.from(atob(find("script", section).textContent), (character) => character.charCodeAt(0));
  const text = await new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).text();
  return text.split("\n").slice(0, -1).map((line) => line.split("\t"));
}

/**
 * Lists the jobs whose id or tenant holds what was typed. A job with that very id comes first.
 * @param {HTMLElement} section
 * @param {string[][]} jobs
 */
function listJobs(section, jobs) {
  const typed = find("input", section).value.trim().toLowerCase();
  const found = jobs.filter(([id, tenant]) => id.toLowerCase().includes(typed) || tenant.toLowerCase().includes(typed));
  const exact = found.filter(([id]) => id.toLowerCase() === typed);
  const shown = [...new Set([...exact, ...found.slice(0, MOST_FOUND)])].slice(0, typed ? MOST_FOUND : 5);
  const [titles, body] = [findAll("th", section), find("tbody", section)];
  body.replaceChildren();
  for (const cells of shown) {
    const row = body.insertRow();
    cells.forEach((textContent, column) => {
      Object.assign(row.insertCell(), { textContent, className: titles[column].className }).dataset.title = titles[column].textContent;
    });
  }
  const count = `${found.length.toLocaleString("en")} ${found.length === 1 ? "job matches" : "jobs match"}.`;
  const rest = shown.length < found.length ? " These were longest in the queue." : "";
  find("[role=status]", section).textContent = (typed ? count : "") + rest;
  fitTables(section);
}

for (const section of findAll("#jobs")) {
  readJobs(section).then((jobs) => {
    find("input", section).addEventListener("input", () => listJobs(section, jobs));
    listJobs(section, jobs);
  });
}

"""Time the page of `rackwise serve` from a change of a control to its first answer, against `run --json` of the same variant.

It needs Chromium and Playwright. The exit status is 1 if an answer takes more than twice the run, plus 200 ms.
"""

import argparse
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from playwright.sync_api import Page, sync_playwright
from workloads import FLAT_NODES, flat_trace

SCENARIOS = Path(__file__).parents[1] / "scenarios"
IDLE = "#outcome[aria-busy=false] #answer:not(.stale) table"
# Resolves with the milliseconds from the change to the frame after the one that shows the new answer.
CHANGE = """([field, value]) => new Promise((resolve) => {
    const began = performance.now();
    const afterPaint = () => requestAnimationFrame(() => setTimeout(() => resolve(performance.now() - began)));
    new MutationObserver(afterPaint).observe(document.querySelector("#answer"), { childList: true });
    Object.assign(document.querySelector(field), { value }).dispatchEvent(new Event("change", { bubbles: true }));
})"""


def pair(binary: str, page: Page, folder: Path, percent: int) -> tuple[float, float]:
    """The seconds of the page and of the command, for a demand that neither has run before."""
    answer = float(page.evaluate(CHANGE, ["[data-id='workload.load']", str(percent)])) / 1000
    page.wait_for_selector(IDLE)
    variant = folder / "what-if.toml"
    variant.write_text(page.locator("#toml").text_content() or "")
    began = time.perf_counter()
    subprocess.run([binary, "run", variant, "--json"], check=True, capture_output=True)
    return answer, time.perf_counter() - began


def is_in_time(binary: str, page: Page, scenario: Path, folder: Path) -> bool:
    with subprocess.Popen(
        [binary, "serve", scenario, "--no-open"], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    ) as server:
        try:
            assert server.stdout
            page.goto(server.stdout.readline().strip())
            page.wait_for_selector(IDLE)
            pairs = [pair(binary, page, folder, percent) for percent in range(93, 100)]
        finally:
            server.terminate()
    answer, run = (statistics.median(times) for times in zip(*pairs, strict=True))
    shares = sorted(own / (2 * other + 0.2) for own, other in pairs)
    print(
        f"{scenario.stem}: the answer takes {answer:.3f} s and the run {run:.3f} s, which is "
        f"{statistics.median(shares):.2f} of the target (at worst {shares[-1]:.2f})"
    )
    return statistics.median(shares) <= 1


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", default=str(SCENARIOS.parent / "target/release/rackwise"))
    binary = parser.parse_args().binary
    with tempfile.TemporaryDirectory() as name, sync_playwright() as playwright:
        folder = Path(name)
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.set_default_timeout(600_000)
        nodes, trace = (
            f'nodes.n = {{ count = {FLAT_NODES}, gpu = "H100", gpus = 1 }}',
            flat_trace(folder, 200_000),
        )
        (folder / "trace.toml").write_text(f'{nodes}\nworkload.trace = "{trace.name}"')
        scenarios = [
            *(SCENARIOS / f"{it}.toml" for it in ("lost-cdu", "nvl72", "hot-hall", "failing-hall")),
            folder / "trace.toml",
        ]
        met = [is_in_time(binary, page, scenario, folder) for scenario in scenarios]
    sys.exit(0 if all(met) else 1)


if __name__ == "__main__":
    main()

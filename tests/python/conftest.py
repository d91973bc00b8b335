import json
import os
import shutil
import subprocess
import warnings
from pathlib import Path

import matplotlib
import pytest
from browsing import settled
from playwright.sync_api import sync_playwright

import rackwise

matplotlib.use("agg")

SCENARIOS = Path(__file__).parents[2] / "scenarios"


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    warnings.simplefilter("ignore", rackwise.RackwiseWarning)


@pytest.fixture
def hall():
    """A scenario in two files, whose trace lies beside its base."""
    Path("base").mkdir()
    rows = (f"{job},{job * 97 % 6000},{200 + job * 31 % 900},{1 << job % 5}\n" for job in range(300))
    Path("base/jobs.csv").write_text("id,submit,duration,gpus\n" + "".join(rows))
    Path("base/nodes.toml").write_text(
        """
        nodes.n = { count = 24, gpu = "H100", gpus = 8 }
        network.rack.size = 4
        workload = { trace = "jobs.csv", estimate = 2, resample = 1000 }
        """
    )
    Path("hall.toml").write_text(
        'extends = "base/nodes.toml"\namend.large = { where = "gpus > 8", within = "rack" }'
    )
    return "hall.toml"


@pytest.fixture
def scenarios():
    return SCENARIOS


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    assert path, "these tests need Chromium on the PATH"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=path, args=["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        )


@pytest.fixture
def show(browser):
    """Runs a command, and returns its page and its JSON. The page may ask for nothing, and log no error."""
    faults, contexts = [], []

    def show(*arguments, **device):
        shutil.rmtree("out", ignore_errors=True)
        command = ["rackwise", *arguments, "--out", "out", "--json"]
        result = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
        contexts.append(browser.new_context(**device))
        page, address = contexts[-1].new_page(), Path("out/report.html").absolute().as_uri()
        page.on(
            "request", lambda it: it.url == address or it.url.startswith("blob:") or faults.append(it.url)
        )
        page.on("console", lambda it: it.type in ("error", "warning") and faults.append(it.text))
        page.on("pageerror", lambda error: faults.append(error))
        page.goto(address)
        return settled(page), result

    yield show
    for context in contexts:
        context.close()
    assert faults == []


@pytest.fixture
def serve():
    """Starts `rackwise serve`, and returns its process with its `address`."""
    servers = []

    def serve(*arguments):
        Path("temporary").mkdir(exist_ok=True)
        environment = {**os.environ, "TMPDIR": str(Path("temporary").absolute())}
        command = ["rackwise", "serve", "--no-open", "--port", "0", *arguments]
        servers.append(subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment))
        servers[-1].address = servers[-1].stdout.readline().strip()
        return servers[-1]

    yield serve
    for server in servers:
        server.terminate()
        server.communicate()

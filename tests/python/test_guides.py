"""Each guide works from its first command to its last, and shows what its commands print."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
# These need a cluster, wait for a browser, or have been done already.
SKIPPED = ("rackwise snapshot", "rackwise serve", "pip install")


def run(command):
    done = subprocess.run(
        ["bash", "-c", command.replace(" --open", "")], capture_output=True, text=True, check=False
    )
    is_verdict = command.startswith("rackwise check") and done.returncode == 1
    assert done.returncode == 0 or is_verdict, f"{command}\n{done.stderr}"
    assert is_verdict or "# fails" not in command
    assert not is_verdict or "# passes" not in command
    return done.stdout


def assert_shows(printed, shown):
    lines = iter(printed.splitlines())
    for line in shown.splitlines():
        assert line.strip() in ("", "…") or line in lines, f"{line}\nis not in\n{printed}"


@pytest.mark.parametrize("reader", ["operator", "planner", "researcher", "ci"])
def test_a_guide_can_be_followed(reader):
    for folder in ("scenarios", "traces", "examples", "tests/recordings/G1"):
        shutil.copytree(ROOT / folder, folder)
    text = (ROOT / f"docs/guide-{reader}.md").read_text()
    blocks = list(re.finditer(r"^```(\w+)\n(.*?)^```", text, re.DOTALL | re.MULTILINE))
    assert len(blocks) >= 4
    printed = ""
    for block in blocks:
        language, body = block[1], block[2].replace("\\\n", "")
        if language == "console":
            for session in f"\n{body}".split("\n$ ")[1:]:
                command, shown = session.split("\n", 1)
                assert_shows(run(command), shown)
        elif language == "sh":
            for command in re.findall(r"^.*<<'END'\n(?s:.*?)^END$|^.+$", body, re.MULTILINE):
                printed = "" if command.startswith(SKIPPED) else run(command)
        elif language == "python":
            Path(re.findall(r"Save this as `(.+?)`", text[: block.start()])[-1]).write_text(body)
        elif language == "text":
            assert_shows(printed, body)

import shutil
import subprocess
import sys
from pathlib import Path


def test_every_command_keeps_its_books_on_scenarios_that_mix_all_features():
    script = Path(__file__).parents[2] / "fuzz/play.py"
    command = [sys.executable, "-B", script, shutil.which("rackwise"), "--count=200"]
    done = subprocess.run(command, check=False, capture_output=True, text=True)
    assert done.stdout == "0 of 200 scenarios have a fault\n", done.stdout + done.stderr

import shutil
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.parametrize("count, flags", [(200, []), (20, ["--plain"])])
def test_every_command_keeps_its_books_on_random_scenarios(count, flags):
    script = Path(__file__).parents[2] / "fuzz/play.py"
    command = [sys.executable, "-B", script, shutil.which("rackwise"), f"--count={count}", *flags]
    done = subprocess.run(command, check=False, capture_output=True, text=True)
    assert done.stdout == f"0 of {count} scenarios have a fault\n", done.stdout + done.stderr

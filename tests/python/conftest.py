import warnings
from pathlib import Path

import matplotlib
import pytest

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

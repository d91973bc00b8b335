"""What forecast returns."""

from pathlib import Path

import pandas as pd
import pytest

import rackwise

QUEUE = """JOBID|STATE|REASON|USER|NODES|NODELIST|TIME_LEFT|TIME_LIMIT|TRES_ALLOC
1|RUNNING|None|ada|1|n1|1:40:00|2:00:00|gres/gpu=8
2|PENDING|Resources|bob|1||1:00:00|1:00:00|gres/gpu=8
3|PENDING|JobHeldUser|ada|1||1:00:00|1:00:00|gres/gpu=8
"""


@pytest.fixture
def site():
    """Jobs run for half an hour, and the one that has the node has run for 20 minutes."""
    Path("site").mkdir()
    Path("site/slurm.conf").write_text("NodeName=n1 Gres=gpu:8\nPriorityType=priority/basic\n")
    Path("site/taken.txt").write_text("rackwise snapshot taken at 2025-03-03T12:00:00Z\n")
    Path("site/queue.txt").write_text(QUEUE)
    rows = (f"2025-03-02T{hour:02}:00:00,30m,{limit},8\n" for hour in range(24) for limit in ("1h", "2h"))
    Path("past.csv").write_text("submit,duration,time_limit,gpus\n" + "".join(rows))
    return "site"


def test_a_forecast_has_a_row_for_each_waiting_job_with_its_dates(site):
    frame = rackwise.forecast(site, trace="past.csv", timezone="Asia/Tokyo").set_index("id")
    assert list(frame["status"]) == ["starts", "not_forecast"]
    assert frame.at["2", "wait"] == pytest.approx(600, abs=5)
    assert frame.at["2", "start"].floor("min") == pd.Timestamp("2025-03-03 21:10", tz="Asia/Tokyo")
    assert pd.isna(frame.at["3", "start"]) and frame.at["3", "obstacle"] == "held"


def test_a_new_job_waits_behind_the_queue(site):
    frame = rackwise.forecast(site, trace="past.csv", new_job={"gpus": 8, "time_limit": "1h"})
    assert list(frame["id"]) == ["new"]
    assert frame["wait"][0] == pytest.approx(600 + 1800, abs=10)
    assert rackwise.forecast(site, user="eve").empty

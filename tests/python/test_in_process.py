"""Dicts, frames, stepping, every study, warnings and Ctrl-C."""

import json
import multiprocessing
import re
import signal
import subprocess
import sys
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from pathlib import Path

import pandas as pd
import pytest

import rackwise
from rackwise import plot

NODE = {"nodes": {"n": {"count": 1, "gpu": "H100", "gpus": 8}}}


def test_a_dict_and_a_frame_give_what_their_files_do(hall):
    keys = {"extends": "base/nodes.toml", "amend": {"large": {"where": "gpus > 8", "within": "rack"}}}
    jobs = pd.read_csv("base/jobs.csv", index_col="id")
    jobs["duration"] = pd.to_timedelta(jobs["duration"], unit="s")
    run, of_files = rackwise.run(keys, trace=jobs), rackwise.run(hall, out="out")
    assert run.summary["digest"] == of_files.summary["digest"]
    pd.testing.assert_frame_equal(run.jobs, of_files.jobs)
    assert list(run.jobs["end"] - run.jobs["start"]) == list(run.jobs["duration"])
    with pytest.raises(rackwise.RackwiseError, match='(?s)<dict 1>:2.*nodes.n.gups = 8.*did you mean "gpus"'):
        rackwise.run({"nodes": {"n": {"count": 1, "gups": 8}}})


def test_a_run_is_stepped_changed_and_forked():
    simulation = rackwise.Simulation(NODE | {"jobs": {"train": {"gpus": 8, "duration": "3h"}}})
    simulation.run_until("1h")
    simulation.submit("urgent", gpus=8, duration=timedelta(hours=1))
    assert simulation.step() and simulation.now == 3600
    (train,), (urgent,) = simulation.cluster.running, simulation.cluster.waiting
    assert (train.attained, train.work_left, urgent.id) == (8 * 3600, 7200, "urgent")
    what_if = simulation.fork()
    what_if.cancel("train")
    assert simulation.summary()["jobs"]["unfinished"] == 1
    assert [run.finish().summary["wait"]["max"] for run in [what_if, simulation]] == [0, 7200]
    with pytest.raises(rackwise.RackwiseError, match="has been finished"):
        simulation.step()


class Counting(rackwise.Policy):
    count = 0

    def place(self, offer):
        self.count += 1
        return offer.rooms[self.count % len(offer.rooms)].fill()


class EveryOther(rackwise.Scheduler):
    count = 0

    def schedule(self, cluster):
        self.count += 1
        for job in cluster.waiting[:: 1 if self.count % 2 else -1]:
            yield rackwise.Start(job)


@pytest.mark.parametrize("policy", [Counting, EveryOther])
def test_a_fork_has_a_copy_of_all_that_a_policy_has_learnt(hall, policy):
    simulation = rackwise.Simulation(hall, policy=policy, set={"workload.load": 3})
    simulation.run_until(701)
    fork, count = simulation.fork(), simulation.policy.count
    digest = fork.finish().summary["digest"]
    assert 0 < count == simulation.policy.count < fork.policy.count
    whole = rackwise.run(hall, policy=policy, set={"workload.load": 3})
    assert digest == simulation.finish().summary["digest"] == whole.summary["digest"]


@pytest.mark.parametrize(
    ("function", "arguments", "flags"),
    [
        (rackwise.validate, {}, ""),
        (
            rackwise.capacity,
            {"request": {"gpus": 16, "within": "rack"}, "at": "1h"},
            "--gpus=16 --within=rack --at=1h",
        ),
        (rackwise.explain, {"job": "mine"}, "--job=mine"),
        (rackwise.failover, {"each": "rack", "at": 900, "preempt": False}, "--each=rack --at=900"),
        (
            rackwise.plan,
            {"vary": {"nodes.n.count": "16..40:8"}, "seeds": 2},
            "--vary=nodes.n.count=16..40:8 --seeds=2",
        ),
        (rackwise.remedies, {"seeds": 2}, "--seeds=2"),
        (rackwise.check, {"against": "hall.toml", "runs": 2}, "--against=hall.toml --runs=2"),
    ],
)
def test_each_study_returns_the_json_of_its_command(hall, function, arguments, flags):
    Path(hall).write_text(Path(hall).read_text() + "\njobs.mine.duration = 60")
    command = [
        "rackwise",
        function.__name__,
        hall,
        "--json",
        '--set=checks.require=["wait.p95 <= 1h"]',
        *flags.split(),
    ]
    printed = subprocess.run(command, capture_output=True, check=True).stdout
    assert function(hall, set={"checks.require": ["wait.p95 <= 1h"]}, **arguments) == json.loads(printed)


def test_each_code_of_the_manual_has_a_class_and_is_raised_at_the_users_line(scenarios):
    table = (scenarios.parent / "docs/commands.md").read_text().split("## Warnings")[1].split("\n## ")[0]
    codes = [
        code
        for row in re.findall(r"^\| (`.*?) \|", table, re.MULTILINE)
        for code in re.findall(r"`(\w+)`", row)
    ]
    classes = {kind.__name__ for kind in rackwise.RackwiseWarning.__subclasses__()}
    assert {f"{code.title().replace('_', '')}Warning" for code in codes} == classes
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", rackwise.warnings.RejectedJobsWarning)
        rackwise.run(NODE | {"jobs": {"a": {"gpus": 9, "duration": 1}}})
    assert [(it.filename, it.message.code) for it in caught] == [(__file__, "rejected_jobs")]


@pytest.mark.parametrize(
    "endless",
    [
        "rackwise.run(scenario)",
        "rackwise.Simulation(scenario).finish()",
        "rackwise.run(scenario, policy=Stuck)",
        "rackwise.sweep(scenario, vary={'workload.load': [1, 2]}, out='out')",
        "rackwise.compare(scenario, policies=[Slow])",
    ],
)
def test_ctrl_c_ends_the_call_and_not_python(endless):
    script = f"""
import signal, time, rackwise
signal.signal(signal.SIGINT, signal.default_int_handler)
scenario = {NODE} | {{
    "profiles": {{"p": {{"checkpoint": {{"every": 1, "takes": 1}}}}}},
    "jobs": {{"a": {{"duration": "3y", "profile": "p"}}}},
}}
class Stuck(rackwise.Policy):
    def place(self, offer):
        while True:
            pass
class Slow(rackwise.Scheduler):
    def schedule(self, cluster):
        time.sleep(0.01)
        yield rackwise.WakeAt(cluster.now + 1)
try:
    print("ready", flush=True)
    {endless}
except KeyboardInterrupt:
    print(rackwise.run(scenario, set={{"until": 5}}).summary["end"])
"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, text=True) as process:
        try:
            process.stdout.readline()
            time.sleep(1.5)
            process.send_signal(signal.SIGINT)
            assert process.communicate(timeout=60)[0] == "5.0\n"
        finally:
            process.kill()
    assert not any(path.read_text() for path in Path().glob("out/runs/*")), "an interrupted run was recorded"


def digest_of(seed):
    return rackwise.run("hall.toml", seed=seed, policy=Counting if seed % 2 else None).summary["digest"]


def test_threads_and_forked_processes_give_the_same_runs(hall):
    expected = list(map(digest_of, range(4)))
    with ThreadPoolExecutor(2) as threads:
        assert list(threads.map(digest_of, range(4))) == expected
    with multiprocessing.get_context("fork").Pool(2) as processes:
        assert processes.map_async(digest_of, range(4)).get(120) == expected


def test_the_cdf_of_completion_counts_the_jobs_that_did_not_finish():
    jobs = pd.DataFrame({"submit": 0, "gpus": 1, "duration": [10, 10, 30, 900]})
    short, whole = rackwise.run(NODE | {"until": 100}, trace=jobs), rackwise.run(NODE, trace=jobs)
    assert short.completion_cdf.to_dict() == {10: 0.5, 30: 0.75}
    assert list(plot.completion({"both": [short, whole]}).lines[0].get_ydata()) == [0.5, 0.75, 0.875]


def test_the_stubs_describe_the_extension():
    done = subprocess.run(
        [sys.executable, "-m", "mypy.stubtest", "rackwise._native"],
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stdout

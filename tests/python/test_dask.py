"""Sweeps on a cluster of worker processes, on loopback."""

import os
import signal
import subprocess
import threading
import time
from pathlib import Path

import pandas as pd
import pytest
from distributed import Client, LocalCluster

import rackwise


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    """The workers begin in a folder of their own, so no relative path of a test means anything to them."""
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("workers"))
        cluster = LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            worker_dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
        )
    with cluster, Client(cluster) as client:
        yield client


def entries():
    return sum(path.read_text().count("\n") for path in Path("out/runs").glob("*.jsonl"))


def test_one_thread_all_threads_shards_and_dask_give_the_same_rows(hall, client, monkeypatch):
    Path("other, too.csv").write_text(Path("base/jobs.csv").read_text().replace(",16\n", ",12\n"))
    vary = {"workload.trace": ["base/jobs.csv", "other, too.csv"], "policy": ["random", "nonesuch", "pack"]}
    rackwise.sweep(hall, vary=vary, seeds=2, out="all")
    rows = rackwise.sweep(hall, vary=vary, seeds=2, out="dask", client=client)
    for shard in [3, 1, 2]:
        varied = [
            '--vary=workload.trace=base/jobs.csv,"other, too.csv"',
            "--vary=policy=random,nonesuch,pack",
        ]
        subprocess.run(
            ["rackwise", "sweep", hall, *varied, "--seeds=2", "--out=shards", f"--shard={shard}/3"],
            check=True,
        )
    monkeypatch.setenv("RAYON_NUM_THREADS", "1")
    rackwise.sweep(hall, vary=vary, seeds=2, out="one")
    assert len({Path(folder, "results.csv").read_bytes() for folder in ["all", "dask", "shards", "one"]}) == 1
    assert (rows["digest"].nunique(), rows["error"].count()) == (8, 4)
    assert not Path("dask/runs/shard-1-of-1.jsonl").read_text()


def test_a_sweep_outlives_a_worker_and_resumes(hall, client):
    class Slow(rackwise.Policy):
        def start(self):
            time.sleep(0.2)

    def kill_one():
        while entries() < 3:
            time.sleep(0.01)
        os.kill(victim, signal.SIGKILL)
        done_then.append(entries())

    victim, done_then = next(iter(client.run(os.getpid).values())), []
    killer = threading.Thread(target=kill_one, daemon=True)
    killer.start()
    vary = {"nodes.n.count": range(20, 28)}
    rows = rackwise.sweep(hall, vary=vary, seeds=2, policy=Slow, out="out", client=client)
    killer.join()
    assert done_then[0] < 16 and victim not in client.run(os.getpid).values()
    pd.testing.assert_frame_equal(rows, rackwise.sweep(hall, vary=vary, seeds=2, policy="best-fit"))
    assert (
        len(
            rackwise.sweep(
                hall, vary={"nodes.n.count": range(20, 29)}, seeds=2, policy=Slow, out="out", client=client
            )
        )
        == entries()
        == 18
    )


def test_a_dict_a_frame_and_a_scheduler_reach_the_workers(client):
    class LastFirst(rackwise.Scheduler):
        def schedule(self, cluster):
            for job in reversed(cluster.waiting):
                yield rackwise.Start(job)

    scenario = {"nodes": {"n": {"count": 1, "gpu": "H100", "gpus": 1}}}
    jobs = pd.DataFrame({"submit": 0, "gpus": 1, "duration": [300, 100]})
    rows = rackwise.sweep(scenario, trace=jobs, vary={"policy": ["pack", LastFirst]}, client=client)
    assert list(rows["wait.mean"]) == [150, 50]

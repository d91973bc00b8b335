"""Schedulers that are written in Python."""

import runpy
import shlex
import subprocess
import traceback
from pathlib import Path

import pandas as pd
import pytest

import rackwise
from rackwise import Scheduler, Start, Suspend, WakeAt

EXAMPLE = Path(__file__).parents[2] / "examples/tiresias.py"
Tiresias = runpy.run_path(str(EXAMPLE))["Tiresias"]
TWO_MODELS = {"slow": {"count": 1, "gpu": "V100", "gpus": 8}, "fast": {"count": 1, "gpu": "H100", "gpus": 8}}


def scenario(nodes=1, **jobs):
    return {"nodes": {"n": {"count": nodes, "gpu": "H100", "gpus": 8}}, "jobs": jobs}


def scheduler(schedule, **attributes):
    return type("Mine", (Scheduler,), {"schedule": lambda self, cluster: schedule(cluster), **attributes})


def start_all(cluster):
    for job in cluster.waiting:
        yield Start(job)


@pytest.mark.parametrize(
    "name", ["nvl72", "mixed-fleet", "shared-lab", "failing-hall", "inference", "promises"]
)
def test_tiresias_in_python_has_the_digest_of_the_built_in_one(scenarios, name):
    settings = {"until": "3d", "warmup": 0, "workload.load": 1.5, "scheduler.options.preemption_cost": 40}
    own, built_in = (
        rackwise.run(scenarios / f"{name}.toml", policy=it, set=settings) for it in [Tiresias, "tiresias"]
    )
    assert own.summary["digest"] == built_in.summary["digest"] and own.summary["evictions"] > 0
    assert own.metrics.to_dict() == pytest.approx(built_in.metrics.to_dict())


def test_tiresias_is_short_and_decides_the_same_as_a_program(hall):
    assert len(EXAMPLE.read_text().splitlines()) <= 60
    program = {"mine": shlex.join(["python3", str(EXAMPLE)])}
    own = rackwise.run(hall, policy="mine", schedulers=program, set={"workload.load": 3})
    assert (
        own.summary["digest"]
        == rackwise.run(hall, policy="tiresias", set={"workload.load": 3}).summary["digest"]
    )


def test_a_scheduler_may_wait_for_its_timers_with_nothing_else_to_come():
    cycles = []

    def schedule(cluster):
        cycles.append(cluster.now)
        yield from {0: [WakeAt(500), WakeAt(200.5)], 500: start_all(cluster)}.get(cluster.now, [])
        for job in cluster.waiting:
            yield rackwise.Explain(job, "policy")

    run = rackwise.run(scenario(a={"duration": 10}), policy=scheduler(schedule))
    assert cycles == [0, 200.5, 500, 510] and list(run.jobs["wait_policy"]) == [500]


def test_a_scheduler_that_starts_nothing_ends_the_run():
    for schedule in [lambda cluster: None, lambda cluster: [WakeAt(cluster.now + 1)]]:
        with pytest.warns(rackwise.warnings.EndedEarlyWarning):
            rackwise.run(scenario(a={"duration": 10}), policy=scheduler(schedule))


def test_only_an_oracle_knows_durations():
    seen = []

    def schedule(cluster):
        seen.extend((job.time_limit, job.work_left) for job in cluster.waiting)
        yield from start_all(cluster)

    with pytest.raises(rackwise.RackwiseError, match="oracle = True"):
        rackwise.run(scenario(a={"duration": 10}), policy=scheduler(schedule))
    run = rackwise.run(scenario(a={"duration": 10}), policy=scheduler(schedule, oracle=True))
    assert seen == [(float("inf"), 10)] and "true duration" in run.summary["assumptions"][-1]


def test_a_job_is_moved_and_resized_at_the_stated_costs():
    seen = {}

    def schedule(cluster):
        for job in cluster.waiting:
            assert job.speeds == {"V100": 1, "H100": 4} and job.speed_with(4, "H100") == 8
            yield from [Start(job, gpu="V100"), WakeAt(100), WakeAt(210)]
        for job in cluster.running if cluster.now else []:
            assert (
                yield rackwise.Move(job, gpu="H100", cost=10)
                if cluster.now == 100
                else rackwise.Resize(job, 4, gpu="H100")
            )
            seen[cluster.now] = job.gpu, job.gpus, job.attained, job.work_done, job.restart_left, cluster.free

    keys = {
        "nodes": TWO_MODELS,
        "profiles": {"p": {"speed": {"H100": 4}, "scaling": 0.5}},
        "scheduler": {"options": {"preemption_cost": 50}},
        "jobs": {"a": {"max_gpus": 4, "duration": 1300, "profile": "p"}},
    }
    run = rackwise.run(keys, policy=scheduler(schedule))
    assert seen == {100: ("H100", 1, 100, 100, 10, 15), 210: ("H100", 4, 210, 500, 50, 12)}
    assert run.summary["end"] == 210 + 50 + 800 / 8
    assert run.metrics["gpu_hours.overhead.restart"] * 3600 == pytest.approx(10 + 4 * 50)


def test_looking_ahead_changes_nothing_and_victims_make_way_only_if_that_helps():
    def schedule(cluster):
        if cluster.now == 5:
            first, second, wide, small = cluster.jobs
            assert (yield rackwise.Refusal(wide)) == "busy" and (yield rackwise.Propose(wide)) is None
            nodes = yield rackwise.Propose(wide, without=[first, second])
            assert list(nodes.values()) == [8, 8]
            assert (yield rackwise.Propose(small, without=[first, second], beside={wide: nodes})) is None
            assert not (yield Start(wide, suspend=[first])) and first.is_running
            assert (yield Start(wide, suspend=[first, second], cost=7))
        yield from start_all(cluster)

    long = {"gpus": 8, "duration": 100}
    jobs = scenario(
        2, a=long, b=long, wide={"gpus": 16, "duration": 20, "submit": 5}, small={"duration": 1, "submit": 5}
    )
    assert list(rackwise.run(jobs, policy=scheduler(schedule)).jobs["end"]) == [127, 127, 25, 128]


def test_jobs_are_preempted_rejected_and_cancelled_and_the_scheduler_hears_of_it():
    class Harsh(Scheduler):
        def start(self):
            self.heard = []

        def observe(self, event):
            self.heard.append(f"{event.kind} {event.job.id}")

        def schedule(self, cluster):
            if cluster.now == 0:
                a, b, c = cluster.waiting
                yield from [Start(a), rackwise.Reject(b), rackwise.Cancel(c), WakeAt(30)]
            elif cluster.now == 30:
                self.warnings.append("I was harsh")
                yield rackwise.Preempt(cluster.running[0])
                yield from start_all(cluster)

    simulation = rackwise.Simulation(scenario(**{key: {"duration": 100} for key in "abc"}), policy=Harsh)
    with pytest.warns(rackwise.warnings.OtherWarning, match="I was harsh"):
        run = simulation.finish()
    assert list(run.jobs["status"]) == ["finished", "rejected", "cancelled"] and run.summary["end"] == 130
    assert [it for it in simulation.policy.heard if it.endswith(" a")] == [
        f"{kind} a" for kind in ["arrived", "started", "stopped", "requeued", "started", "stopped"]
    ]


@pytest.mark.parametrize(
    ("decide", "fault"),
    [
        (lambda job, cluster: Suspend(job), 'suspend job "a" is not valid: it does not run'),
        (lambda job, cluster: Start(job, {cluster.nodes[0]: 3}), "not split over its nodes as the job asks"),
        (lambda job, cluster: Start(job, gpus=2), "only one size"),
        (lambda job, cluster: Start(job, gpu="T4"), "no node has the GPU model"),
        (lambda job, cluster: Start(job, cost=-1), "cost of -1 s is negative"),
        (lambda job, cluster: rackwise.Move(job), "it does not run"),
        (lambda job, cluster: WakeAt(0), "not later"),
        (lambda job, cluster: job, "must yield decisions"),
    ],
)
def test_a_decision_that_is_not_valid_is_raised_at_its_line(decide, fault):
    def schedule(cluster):
        yield decide(cluster.waiting[0], cluster)

    for ask in [
        rackwise.run,
        lambda scenario, policy: rackwise.compare(scenario, policies=[policy], seeds=1),
    ]:
        with pytest.raises(rackwise.RackwiseError, match=f"(?s){fault}.*test_schedulers.py") as raised:
            ask(scenario(a={"duration": 10}), policy=scheduler(schedule))
        lines = [frame.line for frame in traceback.extract_tb(raised.value.__cause__.__traceback__)]
        assert "yield decide(cluster.waiting[0], cluster)" in lines


def test_a_scheduler_can_have_a_placement_policy_of_your_own():
    class Last(rackwise.Policy):
        def place(self, offer):
            return {self.nodes[-1]: 1}

    for policy in [scheduler(start_all), "srtf"]:
        run = rackwise.run(scenario(3, a={"duration": 9}), policy=policy, set={"scheduler.placement": Last})
        assert list(run.jobs["hosts"]) == ["n3"]


def test_a_bundle_keeps_a_scheduler_a_dict_and_a_frame():
    jobs = pd.DataFrame({"submit": [0, 3000], "gpus": 8, "duration": [9000, 100]})
    keys = {"policies": [Tiresias(round=10)], "trace": jobs, "set": {"scheduler.options.preemption_cost": 5}}
    rackwise.bundle(scenario(), out="kept", **keys)
    repeated = subprocess.run(["sh", "kept/run.sh", "--out=out"], capture_output=True, text=True, check=False)
    assert repeated.returncode == 0, repeated.stderr
    assert list(rackwise.Run.read("kept/out").jobs["end"]) == [9105, 3100]


def test_a_suspension_right_after_a_resize_counts_and_costs():
    def schedule(cluster):
        if cluster.now == 100:
            job = cluster.running[0]
            yield rackwise.Resize(job, 8)
            yield Suspend(job, 40)
        else:
            yield from start_all(cluster)
        if cluster.now < 200:
            yield WakeAt(cluster.now + 100)

    run = rackwise.run(scenario(a={"gpus": 4, "max_gpus": 8, "duration": 1000}), policy=scheduler(schedule))
    assert (run.summary["makespan"], run.summary["evictions"]) == (1140, 1)


@pytest.mark.parametrize(
    ("decide", "fault"),
    [
        (lambda job: Start(job.id), "not one of cluster.jobs"),
        (lambda job: Start(job, {"n1": 1}), "keys are from cluster.nodes"),
        (lambda job: Start(job, gpus=2.5), "not a whole number"),
        (lambda job: Suspend(job, float("nan")), "not a number of seconds"),
    ],
)
def test_a_decision_of_the_wrong_types_is_refused_in_plain_words(decide, fault):
    with pytest.raises(rackwise.RackwiseError, match=fault):
        rackwise.run(
            scenario(a={"duration": 10}), policy=scheduler(lambda cluster: map(decide, cluster.waiting))
        )


def test_a_frames_booleans_stay_booleans_and_an_infinite_limit_is_none():
    seen = []

    def schedule(cluster):
        seen.extend((job.columns["spot"], job.time_limit) for job in cluster.waiting)
        yield from start_all(cluster)

    jobs = pd.DataFrame(
        {"submit": 0, "gpus": 1, "duration": 5, "spot": [False, True], "time_limit": [float("inf"), 9]}
    )
    rackwise.run(scenario(), trace=jobs, policy=scheduler(schedule))
    assert seen == [(False, float("inf")), (True, 9)]

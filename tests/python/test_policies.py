"""Policies that are written in Python."""

import json
import os
import runpy
import shlex
import shutil
import subprocess
import sys
import traceback
from pathlib import Path

import pytest

import rackwise
from rackwise import Policy


class BestFit(Policy):
    def place(self, offer):
        def tightness(room):
            # A job of one node goes to the tightest node, whatever its model.
            own = min((node.free, node.index) for node in room.nodes) if room.pods == 1 else (room.free,)
            return room.domain.free, room.domain.index, own

        room = min(offer.rooms, key=tightness)
        return room.fill(key=lambda node: node.free)


class ShortFirst(Policy):
    def rank(self, job, now):
        return job.time_limit


def digest(scenario, policy, **settings):
    return rackwise.run(
        scenario, policy=policy, set={key.replace("__", "."): value for key, value in settings.items()}
    ).summary["digest"]


@pytest.mark.parametrize("name", ["nvl72", "mixed-fleet", "shared-lab", "hot-hall", "failing-hall"])
@pytest.mark.parametrize("backfill", ["easy", "conservative"])
def test_an_imitation_of_best_fit_gives_its_digest(scenarios, name, backfill):
    path, settings = (
        scenarios / f"{name}.toml",
        {"until": "4d", "warmup": 0, "workload__load": 1.2, "scheduler__backfill": backfill},
    )
    assert (
        digest(path, BestFit, **settings)
        == digest(path, "best-fit", **settings)
        != digest(path, "spread", **settings)
    )


@pytest.mark.parametrize("backfill", ["easy", "conservative", "none"])
def test_ranking_by_time_limit_is_sjf(scenarios, backfill):
    path = scenarios / "failing-hall.toml"
    settings = {
        "until": "5d",
        "workload__load": 1.3,
        "failover__samples": 1,
        "failures__nodes__mtbf": "9d",
        "scheduler__relocate": ["defragment"],
        "scheduler__backfill": backfill,
    }
    ranked, built_in = (
        rackwise.run(
            path, policy=policy, set={key.replace("__", "."): value for key, value in settings.items()} | more
        )
        for policy, more in [(ShortFirst, {}), ("best-fit", {"scheduler.order": "sjf"})]
    )
    assert ranked.summary["digest"] == built_in.summary["digest"] != digest(path, "best-fit", **settings)
    assert ranked.metrics.to_dict() == pytest.approx(built_in.metrics.to_dict())


def test_ranks_may_change_while_jobs_wait():
    class Fickle(Policy):
        reranks = True

        def rank(self, job, now):
            return job.submit if now < 150 else -job.submit

    Path("t.csv").write_text("submit,duration\n0,100\n1,100\n2,100\n3,100\n")
    run = rackwise.run(trace="t.csv", set={"nodes.n.count": 1, "nodes.n.gpus": 1}, policy=Fickle)
    assert list(run.jobs["start"]) == [0, 100, 300, 200]


def test_a_policy_hears_all_that_happens_and_may_name_its_nodes(hall, capsys):
    class Diarist(Policy):
        def start(self):
            self.heard = []

        def place(self, offer):
            print("asked about", offer.job.id)
            return (
                {offer.rooms[-1].nodes[-1]: int(offer.job.gpus)}
                if offer.job.nodes == 1
                else super().place(offer)
            )

        def observe(self, event):
            self.heard.append(
                [event.kind, event.job.id, event.time, sorted(node.name for node in event.nodes)]
            )

        def end(self):
            Path(self.options["diary"]).write_text(json.dumps(self.heard))

    jobs = rackwise.run(hall, policy=Diarist(), set={"scheduler.options.diary": "diary.json"}).jobs
    heard = json.loads(Path("diary.json").read_text())
    for kind, column in [("arrived", "submit"), ("started", "start"), ("stopped", "end")]:
        assert {id: time for own, id, time, _ in heard if own == kind} == pytest.approx(
            dict(zip(jobs["id"], jobs[column], strict=True))
        )
    assert next(nodes for kind, *_, nodes in heard if kind == "started") in (["n24"], ["n1", "n2"])
    assert capsys.readouterr().out.count("asked about") >= len(jobs)


def test_an_exception_comes_back_with_its_traceback(hall):
    class Broken(Policy):
        def place(self, offer):
            return 1 / 0

    with pytest.raises(
        rackwise.RackwiseError, match='(?s)"Broken" raised ZeroDivisionError.*test_policies.py'
    ) as raised:
        rackwise.run(hall, policy=Broken)
    assert traceback.extract_tb(raised.value.__cause__.__traceback__)[-1].line == "return 1 / 0"
    rows = rackwise.sweep(hall, vary={"policy": [Broken, "pack"]})
    assert list(rows["error"].str.contains("ZeroDivisionError", na=False)) == [True, False]


def test_the_example_runs_as_a_script(hall, scenarios):
    command = shlex.join([sys.executable, str(scenarios.parent / "examples/small_first.py")])
    comparison = rackwise.compare(
        hall, policies=["pack", "mine"], programs={"mine": command}, seeds=4, set={"workload.load": 2}
    )
    assert comparison.set_index(["variant", "metric"]).loc[("mine", "wait.by_size.1.mean"), "difference"] < 0


@pytest.mark.parametrize("home", ["script.py", "mine.py"])
def test_a_sweep_resumes_with_the_same_policy_and_not_with_an_edited_one(hall, home):
    policy = """
import dataclasses, rackwise
from weights import weigh
SIZES = {"one", "two", "three"}
@dataclasses.dataclass
class Mine(rackwise.Policy):
    sign: int = 1
    def rank(self, job, now):
        return self.sign * weigh(job) + len(SIZES) + 0 * super().rank(job, now)
"""
    sweep = f"rackwise.sweep({hall!r}, vary={{}}, policy=Mine(), out='out')\n"
    files = {
        "weights.py": "def weigh(job): return job.gpus",
        "script.py": (policy if home == "script.py" else "from mine import *\n") + sweep,
        "mine.py": policy,
    }

    def attempt(file="", old="", new=""):
        for name, text in files.items():
            Path(name).write_text(text.replace(old, new) if name == file else text)
        path = os.pathsep.join([os.getcwd(), *sys.path])
        environment = {**os.environ, "PYTHONPATH": path, "PYTHONDONTWRITEBYTECODE": "1"}
        done = subprocess.run(
            [sys.executable, "script.py"], capture_output=True, text=True, env=environment, check=False
        )
        assert done.returncode == 0 or "has changed since" in done.stderr, done.stderr
        return done.returncode == 0

    assert attempt() and attempt()
    assert not attempt(home, "self.sign *", "-self.sign *")
    assert not attempt(home, '"one", ', "")
    assert not attempt("weights.py", "job.gpus", "job.submit")
    assert not attempt("script.py", "Mine(), out", "Mine(-1), out")


@pytest.mark.skipif(sys.version_info[:2] != (3, 11), reason="the stored hash is of Python 3.11's bytecode")
def test_a_stored_sweep_of_a_python_policy_resumes():
    shutil.copytree(Path(__file__).parents[1] / "formats/1", ".", dirs_exist_ok=True)
    journal = Path("python/runs/shard-1-of-1.jsonl")
    stored = journal.read_bytes()
    subprocess.run([sys.executable, "policy_sweep.py"], check=True)
    assert journal.read_bytes() == stored


def test_a_sweep_is_not_resumed_after_a_module_that_a_running_policy_imports_has_changed(hall, monkeypatch):
    class Lazy(Policy):
        def rank(self, job, now):
            return __import__("late_weights").SIGN * job.gpus

    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([os.getcwd(), *sys.path]))
    monkeypatch.syspath_prepend(os.getcwd())
    Path("late_weights.py").write_text("SIGN = 1")
    for _ in range(2):
        rackwise.sweep(hall, vary={}, policy=Lazy, out="out")
    Path("late_weights.py").write_text("SIGN = -1")
    with pytest.raises(rackwise.RackwiseError, match=r"late_weights\.py"):
        rackwise.sweep(hall, vary={}, policy=Lazy, out="out")


def test_what_is_free_is_up_to_date_inside_rank():
    class FitsFirst(Policy):
        reranks = True

        def rank(self, job, now):
            return job.gpus != self.nodes[0].free

    # At 100 all 8 GPUs come free. The last offer before that showed 4.
    Path("t.csv").write_text("submit,duration,gpus\n0,100,4\n0,100,4\n1,10,4\n2,10,8\n")
    run = rackwise.run(trace="t.csv", set={"nodes.n.count": 1, "nodes.n.gpus": 8}, policy=FitsFirst)
    assert list(run.jobs["start"]) == [0, 0, 110, 100]


def test_the_fastest_room_can_be_taken_for_a_job_of_one_node():
    class Fastest(Policy):
        def place(self, offer):
            return max(offer.rooms, key=lambda room: all(node.gpu == "H100" for node in room.nodes)).fill()

    Path("s.toml").write_text(
        """
        nodes.old = { count = 1, gpu = "A100", gpus = 8 }
        nodes.new = { count = 1, gpu = "H100", gpus = 8 }
        jobs.a.duration = 9
        """
    )
    assert list(rackwise.run("s.toml", policy=Fastest).jobs["hosts"]) == ["new1"]


def test_a_policy_sees_profiles_and_the_traces_own_columns_in_process_and_as_a_program():
    Path("mine.py").write_text(
        """
import rackwise
class Mine(rackwise.Policy):
    def place(self, offer):
        job = offer.job
        assert (job.profile, job.user, job.columns["code"]) == ("p", "ann", "007"), job
        return {self.nodes[job.columns["seat"]]: 1}
if __name__ == "__main__":
    Mine().serve()
"""
    )
    Path("t.csv").write_text("submit,gpus,duration,profile,user,seat,code\n0,1,9,p,ann,2,007\n")
    keys = {"trace": "t.csv", "set": {"nodes.n.count": 3, "profiles.p.load": 1}}
    in_process = rackwise.run(policy=runpy.run_path("mine.py")["Mine"], **keys)
    as_program = rackwise.run(policy="mine", programs={"mine": "python3 mine.py"}, **keys)
    assert [*in_process.jobs["hosts"], *as_program.jobs["hosts"]] == ["n3", "n3"]


def test_ranks_are_said_to_preempt_nothing(hall):
    with pytest.warns(rackwise.warnings.NoEffectWarning, match="never for a better rank"):
        rackwise.run(hall, policy=ShortFirst, set={"scheduler.preemption": True})

"""Records what a real kube-scheduler decides, one event at a time, on a virtual clock.

    python3 -m kubernetes.record tiny-pods --out /tmp/tiny-pods

The recorder plays the kubelet, which starts, ends and removes pods, and the Job controller, which replaces a
preempted pod with a new one. etcd, kube-apiserver, kube-scheduler and kubectl must be on the PATH.
"""

import argparse
import json
import re
import subprocess
import threading
import time
from collections import Counter, deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from .cases import CASES, Case
from .jobs import Job, timestamp, write_csv, write_jobs
from .plane import Json, Plane, control_plane, isolate, wait_for

PODS = "/api/v1/namespaces/default/pods"
SCHEDULER_PORT = 10259
# Real seconds. Virtual events are far apart, so no pod may still be backing off when the next one comes.
BACKOFF = 1.05
DECISION_COLUMNS = ["time", "event", "id", "node", "by", "evaluated", "feasible", "best_nodes"]
CONFIGURATION = """\
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
clientConnection: {{kubeconfig: {kubeconfig}, qps: 1000, burst: 1000}}
leaderElection: {{leaderElect: false}}
podInitialBackoffSeconds: 1
podMaxBackoffSeconds: 1
profiles:
{profiles}"""


@dataclass
class Binding:
    node: str
    evaluated: int
    feasible: int
    best_nodes: list[str]


@dataclass
class SchedulerLog:
    """What kube-scheduler has said so far, by the names of pods. A thread of its own fills it in."""

    attempts: Counter[str] = field(default_factory=Counter)
    bindings: dict[str, Binding] = field(default_factory=dict)
    preemptors: dict[str, str] = field(default_factory=dict)
    last_line: float = 0
    last_failure: float = 0
    has_preempted: bool = False

    def follow(self, lines: Iterable[str]) -> None:
        scores: dict[str, dict[str, int]] = {}
        for line in lines:
            self.last_line = time.monotonic()
            if "Plugin scored" in line:
                continue
            values = dict(re.findall(r' (\w+)="?(?:default/)?([^" \n]+)', line))
            pod = values.get("pod", "")
            if "preempted victim Pod" in line:
                self.preemptors[values["victim"]] = values["preemptor"]
                self.has_preempted = True
            elif "Attempting to schedule pod" in line:
                scores[pod] = {}
            elif "final score for pod" in line:
                scores[pod][values["node"]] = int(values["score"])
            elif "Successfully bound pod" in line:
                # A single feasible node is not scored.
                scored = scores.pop(pod) or {values["node"]: 0}
                best = sorted(node for node, score in scored.items() if score == max(scored.values()))
                counts = int(values["evaluatedNodes"]), int(values["feasibleNodes"])
                self.bindings[pod] = Binding(values["node"], *counts, best)
                self.attempts[pod] += 1
            elif "Unable to schedule pod" in line:
                self.last_failure = time.monotonic()
                self.has_preempted |= (
                    "preemption: " not in line
                )  # That text says why preemption did not help.
                self.attempts[pod] += 1

    def is_silent(self, seconds: float) -> bool:
        return time.monotonic() - self.last_line > seconds


class Recorder:
    def __init__(self, plane: Plane, case: Case) -> None:
        self.plane, self.case, self.log = plane, case, SchedulerLog()
        self.now = 0
        self.job_of: dict[str, Job] = {}
        self.pods_made: Counter[str] = Counter()
        self.seen_bound: set[str] = set()
        self.pending: set[str] = set()
        self.holding: list[str] = []  # Pods that are bound, while another pod of their job is not.
        self.ends: dict[str, int] = {}
        self.decisions: list[Json] = []

    def start(self) -> None:
        for node in self.case.nodes:
            self.plane.call("POST", "/api/v1/nodes", node)
        for value in sorted({job.priority for job in self.case.jobs} - {0}):
            priority_class = {"metadata": {"name": f"p{value}"}, "value": value}
            self.plane.call("POST", "/apis/scheduling.k8s.io/v1/priorityclasses", priority_class)
        config = self.plane.work / "scheduler-config.yaml"
        config.write_text(CONFIGURATION.format(kubeconfig=self.plane.kubeconfig, profiles=self.case.profiles))
        scheduler = self.plane.spawn(
            "kube-scheduler",
            *self.plane.serving_flags(SCHEDULER_PORT),
            f"--config={config}",
            "--authorization-always-allow-paths=/metrics",
            "--feature-gates=SchedulerPopFromBackoffQ=false",
            "-v=2",
            "--vmodule=schedule_one=10",
            output=subprocess.PIPE,
        )
        threading.Thread(target=self.log.follow, args=[scheduler.stdout], daemon=True).start()
        self.plane.watch(PODS, self.on_pod_change)

    def on_pod_change(self, pod: Json) -> None:
        if pod["spec"].get("nodeName"):
            self.seen_bound.add(pod["metadata"]["name"])

    def play(self) -> None:
        """Plays every event. Ends come before arrivals."""
        arrivals = deque(self.case.jobs)
        while arrivals or self.ends:
            pod = min(self.ends, key=self.ends.__getitem__, default=None)
            if pod and (not arrivals or self.ends[pod] <= arrivals[0].submit):
                self.now = self.ends.pop(pod)
                self.note("finish", pod)
                self.release("PATCH", f"{PODS}/{pod}/status", {"status": {"phase": "Succeeded"}})
            else:
                job = arrivals.popleft()
                self.now = job.submit
                for _ in range(job.pods):
                    self.create_pod(job)
            print(f"{self.now} s: {len(self.ends)} pods run, {len(self.pending)} wait", flush=True)
        if self.pending:
            raise RuntimeError(f"these pods never started: {sorted(self.pending)}")

    def create_pod(self, job: Job) -> None:
        pod = f"{job.id}-{self.pods_made[job.id]}"
        self.pods_made[job.id] += 1
        self.job_of[pod] = job
        self.pending.add(pod)
        spec = job.pod_spec() | ({"priorityClassName": f"p{job.priority}"} if job.priority else {})
        self.plane.call("POST", PODS, {"metadata": {"name": pod}, "spec": spec})
        self.settle({pod: 0})

    def release(self, method: str, path: str, body: Json | None = None) -> None:
        """Makes a request that frees a pod's resources, upon which every pod that waits is tried again."""
        if self.pending:
            wait_for(lambda: time.monotonic() - self.log.last_failure > BACKOFF, "the end of back-off")
        attempts = {pod: self.log.attempts[pod] for pod in self.pending if pod not in self.log.bindings}
        self.plane.call(method, path, body)
        self.settle(attempts)

    def settle(self, attempts: dict[str, int]) -> None:
        """Waits until each of these pods has been tried once more, and acts on what was decided."""
        log = self.log
        wait_for(lambda: all(log.attempts[pod] > count for pod, count in attempts.items()), "the attempts")
        wait_for(lambda: log.is_silent(0.03), "silence")
        if log.has_preempted:
            wait_for(lambda: log.is_silent(0.3) and self.is_queue_still(), "a still queue", every=0.3)
            log.has_preempted = False
        for pod in [pod for pod in list(log.bindings) if pod in self.pending]:
            self.run(pod)
        self.replace([pod for pod in [*self.ends, *self.holding] if pod in log.preemptors])

    def is_queue_still(self) -> bool:
        link = self.plane.connect(SCHEDULER_PORT)
        link.request("GET", "/metrics")
        metrics = link.getresponse().read().decode()
        link.close()
        found = re.findall(r'scheduler_pending_pods\{queue="(\w+)"\} (\d+)', metrics)
        unbound = len(self.pending - set(self.log.bindings))
        return Counter({queue: int(count) for queue, count in found}) == Counter(unschedulable=unbound)

    def run(self, pod: str) -> None:
        """Starts a pod that has been bound. Its job's clock starts if it is the last."""
        wait_for(lambda: pod in self.seen_bound, "the binding")
        job, binding = self.job_of[pod], self.log.bindings[pod]
        self.pending.remove(pod)
        self.holding.append(pod)
        bound = [other for other in self.holding if self.job_of[other] is job]
        if len(bound) == job.pods:
            self.holding = [other for other in self.holding if other not in bound]
            self.ends |= dict.fromkeys(bound, self.now + job.duration)
        self.note(
            "start" if pod in self.ends else "bind",
            pod,
            evaluated=binding.evaluated,
            feasible=binding.feasible,
            best_nodes=" ".join(binding.best_nodes),
        )
        # The choice of victims goes by startTime.
        status = {"phase": "Running", "startTime": timestamp(self.now)}
        self.plane.call("PATCH", f"{PODS}/{pod}/status", {"status": status})

    def replace(self, victims: list[str]) -> None:
        for pod in victims:
            if self.job_of[pod].pods > 1:
                raise RuntimeError(f"{pod} was preempted, and only jobs of one pod can be run again")
            self.note("evict", pod, by=self.job_of[self.log.preemptors[pod]].id)
            del self.ends[pod]
        for pod in victims:
            self.log.has_preempted = (
                True  # Binding the preemptor sends the others through back-off once more.
            )
            self.release("DELETE", f"{PODS}/{pod}?gracePeriodSeconds=0")
        for pod in victims:
            self.create_pod(self.job_of[pod])

    def note(self, event: str, pod: str, **more: object) -> None:
        job, node = self.job_of[pod], self.log.bindings[pod].node
        self.decisions.append({"time": self.now, "event": event, "id": job.id, "node": node, **more})


def record(name: str, seed: int, out: Path) -> None:
    case = CASES[name](seed)
    with control_plane() as plane:
        recorder = Recorder(plane, case)
        recorder.start()
        nodes = plane.export("nodes")
        recorder.play()
    out.mkdir(parents=True, exist_ok=True)
    (out / "nodes.json").write_text(json.dumps(nodes, indent=1) + "\n")
    configuration = CONFIGURATION.format(kubeconfig="kubeconfig", profiles=case.profiles)
    (out / "scheduler-config.yaml").write_text(configuration)
    write_jobs(out / "jobs.csv", case.jobs)
    write_csv(out / "decisions.csv", recorder.decisions, DECISION_COLUMNS)
    version = subprocess.check_output(["kube-scheduler", "--version"], text=True).strip()
    evictions = sum(decision["event"] == "evict" for decision in recorder.decisions)
    (out / "README.md").write_text(
        f"# {name}\n\n{case.about}\n\n"
        f"{version}: {len(case.nodes)} nodes, {len(case.jobs)} jobs and {evictions} evictions.\n\n"
        f"    python3 -m kubernetes.record {name} --seed {seed} --out {name}\n"
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("case", choices=CASES)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--out", type=Path, required=True)
    args = parser.parse_args()
    isolate()
    record(args.case, args.seed, args.out)


if __name__ == "__main__":
    main()

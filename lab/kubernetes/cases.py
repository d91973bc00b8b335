"""The clusters and the seeded jobs that are recorded. Times are virtual seconds."""

import json
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import pairwise
from random import Random
from typing import TypeVar

from .jobs import GPU, Job
from .plane import Json

T = TypeVar("T")
H100, A100, L40S, L4 = "NVIDIA-H100-80GB-HBM3", "NVIDIA-A100-SXM4-80GB", "NVIDIA-L40S", "NVIDIA-L4"
PRODUCT, GPU_MEMORY = "nvidia.com/gpu.product", "nvidia.com/gpu.memory"
ZONE, FABRIC, SPOT = "topology.kubernetes.io/zone", "example.com/fabric", "example.com/spot"
GPU_MEMORY_MIB = {H100: 81559, A100: 81920, L40S: 46068, L4: 23034}

DEFAULT_PROFILE = "- schedulerName: default-scheduler\n"
PACKING_PROFILE = """\
- schedulerName: packing
  pluginConfig:
  - name: NodeResourcesFit
    args:
      scoringStrategy:
        type: RequestedToCapacityRatio
        resources:
        - {name: cpu, weight: 1}
        - {name: memory, weight: 1}
        - {name: nvidia.com/gpu, weight: 5}
        requestedToCapacityRatio:
          shape:
          - {utilization: 0, score: 0}
          - {utilization: 50, score: 3}
          - {utilization: 100, score: 10}
"""


@dataclass
class Case:
    about: str
    nodes: list[Json]
    jobs: list[Job]
    profiles: str = DEFAULT_PROFILE


def nodes(prefix: str, count: int, cpus: int, memory_gi: int, gpus: int = 0, product: str = "") -> list[Json]:
    room = {"cpu": str(cpus), "memory": f"{memory_gi}Gi", "pods": "110"}
    labels = {"kubernetes.io/os": "linux"}
    if gpus:
        room[GPU] = str(gpus)
        labels |= {PRODUCT: product, GPU_MEMORY: str(GPU_MEMORY_MIB[product]), f"{GPU}.count": str(gpus)}
    ready = {"type": "Ready", "status": "True", "reason": "KubeletReady"}
    return [
        {
            "metadata": {"name": name, "labels": labels | {"kubernetes.io/hostname": name}},
            "spec": {"taints": []},
            "status": {"capacity": room, "allocatable": room, "conditions": [ready]},
        }
        for name in (f"{prefix}-{number:02}" for number in range(1, count + 1))
    ]


def pick(rng: Random, weights: Mapping[T, int]) -> T:
    return rng.choices(list(weights), list(weights.values()))[0]


def expression(key: str, operator: str, *values: str) -> Json:
    return {"key": key, "operator": operator} | ({"values": list(values)} if values else {})


def term(*expressions: Json) -> Json:
    return {"matchExpressions": list(expressions)}


# Each of these leaves an untainted node of 8 GPUs, so that every pod can start some day.
REQUIRED_TERMS = [
    [term(expression(PRODUCT, "In", H100, A100))],
    [term(expression(ZONE, "NotIn", "zone-a"))],
    [term(expression(FABRIC, "Exists"))],
    [term(expression(SPOT, "DoesNotExist"), expression(ZONE, "In", "zone-a", "zone-b"))],
    [term(expression(GPU_MEMORY, "Gt", "40000"))],
    [term(expression(GPU_MEMORY, "Lt", "81900"), expression(FABRIC, "NotIn", "roce"))],
    [
        term(expression(PRODUCT, "In", H100), expression(ZONE, "In", "zone-c")),
        term(expression(PRODUCT, "In", L40S), expression(SPOT, "DoesNotExist")),
    ],
]
PREFERENCES = [
    term(expression(PRODUCT, "In", H100)),
    term(expression(ZONE, "In", "zone-b")),
    term(expression(SPOT, "Exists")),
    term(expression(FABRIC, "In", "infiniband"), expression(ZONE, "NotIn", "zone-c")),
]


def mixed_nodes() -> list[Json]:
    h100, a100 = nodes("h100", 21, 192, 2000, 8, H100), nodes("a100", 18, 96, 1000, 8, A100)
    l40s, l4 = nodes("l40s", 33, 48, 384, 4, L40S), nodes("l4", 30, 16, 64, 1, L4)
    cluster = h100 + a100 + nodes("half", 18, 48, 500, 4, A100) + l40s + l4 + nodes("cpu", 12, 64, 256)
    for index, node in enumerate(cluster):
        node["metadata"]["labels"][ZONE] = f"zone-{'abc'[index % 3]}"
    for fabric, members in [("infiniband", h100), ("roce", a100[:12])]:
        for node in members:
            node["metadata"]["labels"][FABRIC] = fabric
    for node in h100[:6]:
        node["spec"]["taints"].append({"key": "dedicated", "value": "research", "effect": "NoSchedule"})
    for node in a100[-4:] + l40s[-12:] + l4[-10:]:
        node["metadata"]["labels"][SPOT] = "true"
        node["spec"]["taints"].append({"key": "spot", "value": "true", "effect": "PreferNoSchedule"})
    for node in l40s[-16:-8]:
        node["spec"]["taints"].append({"key": "ageing", "effect": "PreferNoSchedule"})
    return cluster


def constraints(rng: Random) -> Json:
    """Draws a pod's affinities, tolerations and profile."""
    affinity: Json = {}
    if rng.random() < 0.5:
        terms = rng.choice(REQUIRED_TERMS)
        affinity["requiredDuringSchedulingIgnoredDuringExecution"] = {"nodeSelectorTerms": terms}
    if preferences := rng.sample(PREFERENCES, pick(rng, {0: 6, 1: 2, 2: 2})):
        affinity["preferredDuringSchedulingIgnoredDuringExecution"] = [
            {"weight": rng.choice([10, 35, 80]), "preference": preference} for preference in preferences
        ]
    tolerations = [
        {"key": "dedicated", "operator": "Equal", "value": "research", "effect": "NoSchedule"},
        {"key": "spot", "operator": "Exists"},
    ]
    spec = {
        "affinity": {"nodeAffinity": affinity} if affinity else None,
        "tolerations": [toleration for toleration in tolerations if rng.random() < 0.3],
        "schedulerName": pick(rng, {"": 6, "packing": 4}),
    }
    return {key: value for key, value in spec.items() if value}


def affinity(seed: int) -> Case:
    rng, cluster, jobs = Random(seed), mixed_nodes(), []
    for number in range(1, 401):
        gpus = pick(rng, {0: 6, 1: 20, 2: 20, 4: 34, 8: 20})
        job = Job(f"j{number:03}", 0, min(30000, 120 + int(rng.lognormvariate(math.log(3600), 0.8))), gpus)
        job.cpu_per_pod = max(gpus, 1) * pick(rng, {2: 2, 4: 3, 8: 3, 12: 2})
        job.memory_gi_per_pod = max(gpus, 1) * pick(rng, {16: 2, 32: 3, 64: 3, 96: 2})
        omitted = pick(rng, {"": 85, "cpu": 4, "memory": 4, "cpu memory": 7})
        if "cpu" in omitted:
            job.cpu_per_pod = None
        if "memory" in omitted:
            job.memory_gi_per_pod = None
        job.priority = pick(rng, {0: 80, 100: 13, 1000: 7})
        spec = constraints(rng)
        job.spec = json.dumps(spec, separators=(",", ":")) if spec else ""
        jobs.append(job)
    # Poisson arrivals that offer twice the GPUs, since the cluster starts empty and the recording is short.
    installed = sum(int(node["status"]["capacity"].get(GPU, 0)) for node in cluster)
    gap = sum(job.duration * job.gpus_per_pod for job in jobs) / (2 * installed * len(jobs))
    for earlier, job in pairwise(jobs):
        job.submit = earlier.submit + 1 + int(rng.expovariate(1 / gap))
    about = (
        "Nodes of six kinds in three zones, with required and preferred node affinities, NoSchedule and\n"
        "PreferNoSchedule taints, three priorities, pods that request no CPU or memory, and two profiles."
    )
    return Case(about, cluster, jobs, DEFAULT_PROFILE + PACKING_PROFILE)


def tiny_pods(_seed: int) -> Case:
    jobs = [
        # `wide` takes each node as it comes free, so `small` waits beside idle GPUs.
        Job("long", 0, 300, 8),
        Job("short", 10, 190, 8),
        Job("wide", 20, 100, 8, pods=3),
        Job("small", 30, 50, 1),
        # `three` holds 6 GPUs of the last node. `fits` can use the other 2, and `waits` cannot.
        Job("pair", 1000, 300, 8, pods=2),
        Job("three", 1010, 100, 6, pods=3),
        Job("fits", 1020, 50, 2),
        Job("waits", 1030, 50, 4),
    ]
    about = "Jobs of several pods that nothing gangs are bound one by one, and hold their GPUs meanwhile."
    return Case(about, nodes("h100", 3, 192, 2000, 8, H100), jobs)


CASES: dict[str, Callable[[int], Case]] = {"kube-affinity": affinity, "tiny-pods": tiny_pods}

"""Two made-up Kueue sites, each as the files of its folder."""

import json
import random
from datetime import datetime, timedelta

import submissions

NODES = 64
ORIGIN = datetime(2025, 3, 3)
API = "kueue.x-k8s.io/v1beta2"
TEAMS = {"vision": 40, "speech": 25, "search": 25, "robots": 10}  # their shares of the jobs
CLASSES = {"urgent": 1000, "usual": 100, "spare": 0}


def named(kind: str, name: str, body: str, namespace: str = "") -> str:
    place = f"  namespace: {namespace}\n" if namespace else ""
    return f"---\napiVersion: {API}\nkind: {kind}\nmetadata:\n  name: {name}\n{place}{body}"


def nodes() -> str:
    def node(index: int) -> str:
        labels = {
            "pool": "gpu",
            "example.com/rack": f"r{index // 16}",
            "kubernetes.io/hostname": f"n{index:02}",
        }
        offer = {"cpu": "64", "memory": "512Gi", "nvidia.com/gpu": "8", "pods": "110"}
        metadata = {"name": f"n{index:02}", "labels": labels}
        status = {"allocatable": offer, "capacity": offer}
        return json.dumps(
            {"apiVersion": "v1", "kind": "Node", "metadata": metadata, "spec": {}, "status": status}
        )

    return '{"kind": "List", "items": [\n' + ",\n".join(map(node, range(NODES))) + "\n]}\n"


def queue(team: str, quota: int, preemption: str) -> str:
    spec = f"""spec:
  cohortName: all  # {team}
  namespaceSelector: {{}}  # {team}
  queueingStrategy: BestEffortFIFO  # {team}
{preemption}  resourceGroups:
  - coveredResources: [nvidia.com/gpu]
    flavors:
    - name: h100
      resources:
      - name: nvidia.com/gpu
        nominalQuota: {quota}  # {team}
"""
    return named("ClusterQueue", team, spec) + named(
        "LocalQueue", "main", f"spec:\n  clusterQueue: {team}\n", team
    )


def workloads(jobs: int, seed: int, load: float, level: str) -> str:
    """Finished Workloads, as if each had been admitted at once."""
    rng = random.Random(seed)
    items = []
    for number, job in enumerate(submissions.workload(submissions.Mix(load=load), 8 * NODES, jobs, seed)):
        team, priority = (
            submissions.pick(rng, TEAMS),
            submissions.pick(rng, {"urgent": 10, "usual": 70, "spare": 20}),
        )
        created, ended = (
            (ORIGIN + timedelta(seconds=job.submit + after)).isoformat() + "Z" for after in (0, job.duration)
        )
        gpus = min(job.gpus, 8)
        requests = {"nvidia.com/gpu": str(gpus), "cpu": str(4 * gpus), "memory": f"{32 * gpus}Gi"}
        template = {"spec": {"containers": [{"name": "main", "resources": {"requests": requests}}]}}
        pods = {"name": "main", "count": job.gpus // gpus, "template": template}
        reference = {"group": "kueue.x-k8s.io", "kind": "WorkloadPriorityClass", "name": priority}
        conditions = [
            {"type": kind, "status": "True", "reason": reason, "lastTransitionTime": time}
            for kind, reason, time in [("Admitted", "Admitted", created), ("Finished", "Succeeded", ended)]
        ]
        item = {
            "apiVersion": API,
            "kind": "Workload",
            "metadata": {"name": f"w{number}", "namespace": team, "creationTimestamp": created},
            "spec": {
                "queueName": "main",
                "priority": CLASSES[priority],
                "priorityClassRef": reference,
                "podSets": [pods | ({"topologyRequest": {"preferred": level}} if level else {})],
            },
            "status": {"admission": {"clusterQueue": team}, "conditions": conditions},
        }
        items.append(json.dumps(item))
    return '{"kind": "List", "items": [\n' + ",\n".join(items) + "\n]}\n"


def site(flavor: str, preemption: str, history: str) -> dict[str, str]:
    quotas = {"vision": 192, "speech": 128, "search": 128, "robots": 64}
    classes = [named("WorkloadPriorityClass", name, f"value: {value}\n") for name, value in CLASSES.items()]
    return {
        "nodes.json": nodes(),
        "flavors.yaml": flavor + "".join(classes),
        "queues.yaml": "".join(queue(team, quota, preemption) for team, quota in quotas.items()),
        "kueue-config.yaml": "apiVersion: config.kueue.x-k8s.io/v1beta2\nkind: Configuration\nmetrics:\n  bindAddress: :8443\n"
        "waitForPodsReady:\n  timeout: 30m\n",
        "workloads.json": history,
    }


def topology(jobs: int, seed: int) -> dict[str, str]:
    """A cohort that places by a Topology, and takes back what it has lent."""
    levels = "spec:\n  levels:\n  - nodeLabel: example.com/rack\n  - nodeLabel: kubernetes.io/hostname\n"
    flavor = named("ResourceFlavor", "h100", "spec:\n  nodeLabels:\n    pool: gpu\n  topologyName: hall\n")
    preemption = "  preemption:\n    reclaimWithinCohort: LowerPriority\n    withinClusterQueue: Never\n"
    return site(
        named("Topology", "hall", levels) + flavor,
        preemption,
        workloads(jobs, seed, 0.88, "example.com/rack"),
    )


def binding(jobs: int, seed: int) -> dict[str, str]:
    """A cohort whose pods kube-scheduler binds."""
    scheduler = """apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
- schedulerName: default-scheduler
  pluginConfig:
  - name: NodeResourcesFit
    args:
      scoringStrategy:
        type: MostAllocated
        resources:
        - {name: cpu, weight: 1}
        - {name: nvidia.com/gpu, weight: 5}
"""
    flavor = named("ResourceFlavor", "h100", "spec:\n  nodeLabels:\n    pool: gpu\n")
    return site(flavor, "", workloads(jobs, seed, 0.88, "")) | {"scheduler.yaml": scheduler}

"""The jobs of a recording: the rows of its jobs.csv, and the pods that they stand for."""

import csv
import json
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, fields
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

GPU = "nvidia.com/gpu"


@dataclass
class Job:
    id: str
    submit: int
    duration: int
    gpus_per_pod: int
    # None is no request, which kube-scheduler scores differently from a request of 0.
    cpu_per_pod: int | None = 4
    memory_gi_per_pod: int | None = 16
    pods: int = 1
    priority: int = 0
    node_selector: str = ""  # KEY=VALUE
    toleration: str = ""  # KEY=VALUE, of a NoSchedule taint
    spec: str = ""  # Further fields of the pod's spec, as JSON
    # The rest are only in recordings of Kueue.
    queue: str = ""
    topology: str = ""  # required=LABEL, preferred=LABEL or unconstrained
    slice_size: int | None = None

    def pod_spec(self) -> dict[str, Any]:
        gpus = {GPU: str(self.gpus_per_pod)} if self.gpus_per_pod else {}
        requests = dict(gpus)
        if self.cpu_per_pod is not None:
            requests["cpu"] = str(self.cpu_per_pod)
        if self.memory_gi_per_pod is not None:
            requests["memory"] = f"{self.memory_gi_per_pod}Gi"
        container = {"name": "main", "image": "work", "resources": {"requests": requests, "limits": gpus}}
        spec: dict[str, Any] = {"restartPolicy": "Never", "containers": [container]}
        if self.node_selector:
            key, value = self.node_selector.split("=")
            spec["nodeSelector"] = {key: value}
        if self.toleration:
            key, value = self.toleration.split("=")
            spec["tolerations"] = [{"key": key, "operator": "Equal", "value": value, "effect": "NoSchedule"}]
        spec.update(json.loads(self.spec or "{}"))
        return spec


def parse_job(row: Mapping[str, str]) -> Job:
    texts = {field.name for field in fields(Job) if field.type is str}
    cells: dict[str, Any] = {
        key: cell if key in texts else int(cell) if cell else None for key, cell in row.items()
    }
    return Job(**cells)


def write_csv(path: Path, rows: Iterable[Mapping[str, object]], columns: list[str]) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, columns, extrasaction="ignore", lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)


def write_jobs(path: Path, jobs: list[Job]) -> None:
    columns = [field.name for field in fields(Job)]
    write_csv(path, map(asdict, jobs), columns[: columns.index("queue")])


def timestamp(seconds: int) -> str:
    """A time of the virtual clock, as Kubernetes writes it."""
    return (datetime(2026, 1, 1) + timedelta(seconds=seconds)).isoformat() + "Z"

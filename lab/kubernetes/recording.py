"""Reads the folder of a recording, and has rackwise import and run objects on its cluster."""

import csv
import gzip
import json
import tempfile
from collections.abc import Iterable
from pathlib import Path

from score import Row, call, rows

from .jobs import Job, parse_job, timestamp
from .plane import Json

SETTINGS = ["nodes.json", "kueue.yaml", "kueue-config.yaml", "scheduler-config.yaml"]


class Recording:
    """Any of its files may be compressed with gzip."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.jobs = {row["id"]: parse_job(row) for row in csv.DictReader(self.text("jobs.csv").splitlines())}
        self.decisions: list[Row] = list(csv.DictReader(self.text("decisions.csv").splitlines()))

    def path(self, name: str) -> Path:
        compressed = self.folder / f"{name}.gz"
        return compressed if compressed.exists() else self.folder / name

    def text(self, name: str) -> str:
        path = self.path(name)
        return (gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()).decode()

    def simulate(self, binary: Path, objects: Iterable[Json], seeds: int) -> list[dict[str, Row]]:
        """For each seed, the rows of rackwise's jobs.csv by job."""
        with tempfile.TemporaryDirectory() as work:
            listing, scenario, out = Path(work, "work.json"), Path(work, "site.toml"), Path(work, "out")
            listing.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": list(objects)}))
            settings = [path for name in SETTINGS if (path := self.path(name)).exists()]
            scenario.write_text(call(binary, "import", *settings, listing))
            runs = []
            for seed in range(1, seeds + 1):
                call(binary, "run", scenario, "--seed", seed, "--out", out)
                runs.append({row["id"].split("/")[-1]: row for row in rows(out / "jobs.csv", ",")})
        return runs


def condition(name: str, time: int, reason: str = "") -> Json:
    return {"type": name, "status": "True", "reason": reason or name, "lastTransitionTime": timestamp(time)}


def pod(job: Job, name: str, created: int, status: Json, owner: str = "") -> Json:
    """A pod of a Job, which is named as the pod is unless `owner` says otherwise."""
    owner = owner or name
    reference = {"apiVersion": "batch/v1", "kind": "Job", "name": owner, "uid": owner, "controller": True}
    metadata: Json = {"name": name, "namespace": "default", "creationTimestamp": timestamp(created)}
    if job.pods > 1:
        # The pods of a plain Job work each alone, and those of a JobSet together.
        metadata["labels"] = {"jobset.sigs.k8s.io/jobset-name": owner}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": metadata | {"ownerReferences": [reference]},
        "spec": job.pod_spec() | {"priority": job.priority},
        "status": status,
    }

"""Runs `rackwise snapshot` several times against a real API server, and checks what the folder holds.

    python3 -m kubernetes.snapshot ../target/release/rackwise /tmp/hall

Kueue's kinds are stand-ins that accept any fields. etcd, kube-apiserver and kubectl must be on the PATH.
"""

import argparse
import gzip
import json
import os
import subprocess
from pathlib import Path

from .cases import H100, nodes
from .jobs import Job, timestamp
from .plane import Json, Plane, control_plane, isolate, wait_for
from .recording import condition

SECRET = "hunter2"
PODS = "/api/v1/namespaces/default/pods"
JOBS = "/apis/batch/v1/namespaces/default/jobs"
KUEUE = "/apis/kueue.x-k8s.io/v1beta2"
RBAC = "/apis/rbac.authorization.k8s.io/v1"
KUEUE_CONFIGURATION = f"""\
apiVersion: config.kueue.x-k8s.io/v1beta2
kind: Configuration
fairSharing: {{preemptionStrategies: [LessThanInitialShare]}}
multiKueue: {{clusterProfile: {{credentialsProviders: [{{name: {SECRET}}}]}}}}
"""


def template() -> Json:
    """A pod with the secret wherever its owner could put one."""
    spec = Job("", 0, 0, 1).pod_spec()
    run = {"exec": {"command": [SECRET]}}
    spec["containers"][0] |= {
        "command": [SECRET],
        "args": [SECRET],
        "env": [{"name": "TOKEN", "value": SECRET}],
        "envFrom": [{"secretRef": {"name": SECRET}}],
        "livenessProbe": run,
        "lifecycle": {"preStop": run},
    }
    spec |= {
        "imagePullSecrets": [{"name": SECRET}],
        "volumes": [{"name": SECRET, "secret": {"secretName": SECRET}}],
    }
    annotations = {"kubectl.kubernetes.io/last-applied-configuration": SECRET, "example.com/token": SECRET}
    return {"metadata": {"annotations": annotations}, "spec": spec}


def add_kueue_kind(plane: Plane, kind: str, scope: str) -> None:
    plural = f"{kind.lower()}s"
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    spec = {
        "group": "kueue.x-k8s.io",
        "names": {"kind": kind, "plural": plural},
        "scope": scope,
        "versions": [{"name": "v1beta2", "served": True, "storage": True, "schema": schema}],
    }
    path, name = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", f"{plural}.kueue.x-k8s.io"
    plane.call("POST", path, {"metadata": {"name": name}, "spec": spec})
    wait_for(lambda: plane.serves(f"{KUEUE}/{plural}"), name)


def add_kueue_object(plane: Plane, path: str, kind: str, name: str, spec: Json) -> None:
    head = {"apiVersion": "kueue.x-k8s.io/v1beta2", "kind": kind}
    plane.call("POST", f"{KUEUE}/{path}", head | {"metadata": {"name": name}, "spec": spec})


def add_pod(plane: Plane, name: str) -> None:
    pod = template()
    pod["metadata"]["name"], pod["spec"]["nodeName"] = name, "h100-01"
    plane.call("POST", PODS, pod)
    plane.call("PATCH", f"{PODS}/{name}/status", {"status": {"phase": "Running"}})


def fail_pod(plane: Plane, name: str) -> None:
    ended = {"exitCode": 1, "message": SECRET, "startedAt": timestamp(0), "finishedAt": timestamp(60)}
    statuses = [{"name": "main", "state": {"terminated": ended}}]
    status = {"phase": "Failed", "message": SECRET, "containerStatuses": statuses}
    plane.call("PATCH", f"{PODS}/{name}/status", {"status": status})


def populate(plane: Plane) -> None:
    for node in nodes("h100", 2, 192, 2000, 8, H100):
        plane.call("POST", "/api/v1/nodes", node)
    for name in "abc":
        add_pod(plane, name)
    plane.call("POST", JOBS, {"metadata": {"name": "job"}, "spec": {"suspend": True, "template": template()}})
    plane.call("POST", "/api/v1/namespaces", {"metadata": {"name": "kueue-system"}})
    config = {"metadata": {"name": "kueue-manager-config"}, "data": {"config.yaml": KUEUE_CONFIGURATION}}
    plane.call("POST", "/api/v1/namespaces/kueue-system/configmaps", config)
    opaque = {"driver": "gpu.example.com", "parameters": {"token": SECRET}}
    devices = {
        "requests": [{"name": "gpu", "exactly": {"deviceClassName": "gpu"}}],
        "config": [{"opaque": opaque}],
    }
    claim = {"metadata": {"name": "claim"}, "spec": {"devices": devices}}
    plane.call("POST", "/apis/resource.k8s.io/v1/namespaces/default/resourceclaims", claim)
    add_kueue_kind(plane, "Workload", "Namespaced")
    add_kueue_kind(plane, "ClusterQueue", "Cluster")
    add_kueue_object(plane, "clusterqueues", "ClusterQueue", "team", {"namespaceSelector": {}})
    spec = {"queueName": "team", "podSets": [{"name": "main", "count": 2, "template": template()}]}
    add_kueue_object(plane, "namespaces/default/workloads", "Workload", "workload", spec)
    rule = {"apiGroups": [""], "resources": ["nodes"], "verbs": ["list"]}
    plane.call("POST", f"{RBAC}/clusterroles", {"metadata": {"name": "nodes"}, "rules": [rule]})
    binding = {
        "roleRef": {"kind": "ClusterRole", "name": "nodes"},
        "subjects": [{"kind": "User", "name": "guest"}],
    }
    plane.call("POST", f"{RBAC}/clusterrolebindings", {"metadata": {"name": "nodes"}, **binding})


def snapshot(binary: Path, plane: Plane, folder: Path, context: str, says: str, **expected: str) -> None:
    """Takes a snapshot, and checks what it says and the names in the files whose names begin with each key."""
    environment = {"PATH": os.environ["PATH"], "HOME": str(plane.work), "KUBECONFIG": str(plane.kubeconfig)}
    done = subprocess.run(
        [binary, "snapshot", folder, "--context", context],
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    )
    print(done.stdout, end="")
    assert done.stdout.startswith(says), f"expected {says!r}"
    files = {path.name: path.read_bytes() for path in sorted(folder.iterdir())}
    texts = {
        name: (gzip.decompress(data) if name.endswith(".gz") else data).decode()
        for name, data in files.items()
    }
    assert not [name for name, text in texts.items() if SECRET in text], "a secret was saved"
    for prefix, names in expected.items():
        lists = [json.loads(text) for name, text in texts.items() if name.startswith(prefix)]
        found = " ".join(item["metadata"]["name"] for listing in lists for item in listing["items"])
        assert found == names, f"{prefix} has {found!r}, not {names!r}"


def check(binary: Path, folder: Path) -> None:
    settings = {"kueue": "team", "devices": "claim", "configuration": "kueue-manager-config"}
    with control_plane() as plane:
        populate(plane)
        fail_pod(plane, "a")
        snapshot(
            binary, plane, folder, "admin", "Saved", present="workload job b c", finished="a", **settings
        )
        snapshot(binary, plane, folder, "guest", "warning: not read", present="workload job b c", **settings)

        fail_pod(plane, "b")
        for name in "ac":
            plane.call("DELETE", f"{PODS}/{name}?gracePeriodSeconds=0")
        status = {"conditions": [condition("Finished", 60, "Failed") | {"message": SECRET}]}
        plane.call("PATCH", f"{KUEUE}/namespaces/default/workloads/workload", {"status": status})
        finished = "a workload b c"
        snapshot(binary, plane, folder, "admin", "warning: 1 Pod vanished", finished=finished)
        snapshot(binary, plane, folder, "admin", "Saved", present="job", finished=finished)
    with control_plane() as other:
        snapshot(
            binary, other, folder, "admin", f"error: {folder} is a snapshot of another", finished=finished
        )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("binary", type=Path)
    parser.add_argument("folder", type=Path, help="a new folder, for the snapshot")
    args = parser.parse_args()
    isolate()
    check(args.binary.resolve(), args.folder)
    print("The folder holds what it should.")


if __name__ == "__main__":
    main()

"""A throw-away control plane, etcd and kube-apiserver, and a small client for it.

The ports are fixed, so each lab runs in a network namespace of its own: see `isolate`.
"""

import http.client
import json
import os
import secrets
import signal
import ssl
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

API_PORT = 16443
ETCD_CLIENT, ETCD_PEER = "http://127.0.0.1:12379", "http://127.0.0.1:12380"
# Each user's group. `guest` may do only what a lab grants it.
USERS = {"admin": "system:masters", "guest": "guests"}
Json = dict[str, Any]


def isolate() -> None:
    """Runs this program again in a new network namespace, which has nothing but loopback."""
    if os.environ.get("LAB_ISOLATED") != "1":
        os.environ["LAB_ISOLATED"] = "1"
        os.execvp("unshare", ["unshare", "--net", sys.executable, *sys.orig_argv[1:]])
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))


def wait_for(test: Callable[[], bool], what: str, timeout: float = 120, every: float = 0.02) -> None:
    end = time.monotonic() + timeout
    while not test():
        if time.monotonic() > end:
            raise TimeoutError(f"waited {timeout} s for {what}")
        time.sleep(every)


class Plane:
    def __init__(self, work: Path) -> None:
        self.work = work
        self.key, self.certificate = work / "key.pem", work / "cert.pem"
        self.kubeconfig = work / "kubeconfig"
        self.tokens = {user: secrets.token_hex(16) for user in USERS}
        self.children: list[subprocess.Popen[str]] = []
        self.link: http.client.HTTPSConnection | None = None

    def spawn(self, program: str, *flags: str, output: int | IO[str]) -> "subprocess.Popen[str]":
        child = subprocess.Popen(
            [program, *flags],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            text=True,
            env={"PATH": os.environ["PATH"], "GOGC": "300", "GOMAXPROCS": "2"},
        )
        self.children.append(child)
        return child

    def serving_flags(self, port: int) -> list[str]:
        return [
            "--bind-address=127.0.0.1",
            f"--secure-port={port}",
            f"--tls-cert-file={self.certificate}",
            f"--tls-private-key-file={self.key}",
        ]

    def write_credentials(self) -> None:
        request = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "2"]
        request += ["-subj", "/CN=lab", "-addext", "subjectAltName=IP:127.0.0.1"]
        subprocess.run(
            [*request, "-keyout", self.key, "-out", self.certificate], check=True, capture_output=True
        )
        lines = (f"{self.tokens[user]},{user},{user},{group}\n" for user, group in USERS.items())
        (self.work / "tokens.csv").write_text("".join(lines))
        cluster = {"server": f"https://127.0.0.1:{API_PORT}", "certificate-authority": str(self.certificate)}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "admin",
            "clusters": [{"name": "lab", "cluster": cluster}],
            "users": [{"name": user, "user": {"token": token}} for user, token in self.tokens.items()],
            "contexts": [{"name": user, "context": {"cluster": "lab", "user": user}} for user in USERS],
        }
        self.kubeconfig.write_text(json.dumps(config))

    def start(self) -> None:
        self.write_credentials()
        with (self.work / "plane.log").open("w") as log:
            self.spawn(
                "etcd",
                f"--data-dir={self.work / 'etcd'}",
                f"--listen-client-urls={ETCD_CLIENT}",
                f"--advertise-client-urls={ETCD_CLIENT}",
                f"--listen-peer-urls={ETCD_PEER}",
                f"--initial-advertise-peer-urls={ETCD_PEER}",
                f"--initial-cluster=default={ETCD_PEER}",
                "--unsafe-no-fsync",
                output=log,
            )
            self.spawn(
                "kube-apiserver",
                *self.serving_flags(API_PORT),
                f"--etcd-servers={ETCD_CLIENT}",
                "--advertise-address=127.0.0.1",
                "--endpoint-reconciler-type=none",
                f"--token-auth-file={self.work / 'tokens.csv'}",
                "--authorization-mode=RBAC",
                "--service-account-issuer=lab",
                f"--service-account-key-file={self.key}",
                f"--service-account-signing-key-file={self.key}",
                "--service-cluster-ip-range=10.0.0.0/24",
                "--enable-priority-and-fairness=false",
                "--feature-gates=SizeBasedListCostEstimate=false",
                "--runtime-config=events.k8s.io/v1=false",
                # With no controller manager, nobody makes service accounts or lifts the not-ready taint.
                "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition",
                output=log,
            )
        wait_for(lambda: self.serves("/api/v1/namespaces/default"), "kube-apiserver", 400, 0.5)

    def serves(self, path: str) -> bool:
        try:
            self.call("GET", path)
        except (OSError, RuntimeError, http.client.HTTPException):
            self.link = None
            return False
        return True

    def connect(self, port: int = API_PORT) -> http.client.HTTPSConnection:
        context = ssl.create_default_context(cafile=self.certificate)
        return http.client.HTTPSConnection("127.0.0.1", port, context=context)

    def headers(self, method: str) -> dict[str, str]:
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        return {"Authorization": f"Bearer {self.tokens['admin']}", "Content-Type": kind}

    def call(self, method: str, path: str, body: Json | None = None) -> Json:
        self.link = self.link or self.connect()
        self.link.request(method, path, json.dumps(body) if body else None, self.headers(method))
        reply = self.link.getresponse()
        text = reply.read()
        if reply.status >= 300:
            raise RuntimeError(f"{method} {path}: {text.decode()}")
        answer: Json = json.loads(text)
        return answer

    def watch(self, path: str, on_change: Callable[[Json], None]) -> None:
        def follow() -> None:
            version = "0"  # Without a version, the watch asks for more than an old etcd can tell.
            with suppress(OSError, http.client.HTTPException):  # The plane has been shut down.
                while True:
                    link = self.connect()
                    link.request(
                        "GET", f"{path}?watch=1&resourceVersion={version}", None, self.headers("GET")
                    )
                    for line in link.getresponse():
                        changed = json.loads(line)["object"]
                        version = changed["metadata"]["resourceVersion"]
                        on_change(changed)

        threading.Thread(target=follow, daemon=True).start()

    def export(self, kinds: str) -> Json:
        """What `kubectl get KINDS -A -o json` prints."""
        self.link = None  # The server closes an idle connection.
        flags = [f"--kubeconfig={self.kubeconfig}", f"--cache-dir={self.work / 'cache'}"]
        found: Json = json.loads(
            subprocess.check_output(["kubectl", *flags, "get", kinds, "-A", "-o", "json"])
        )
        return found


@contextmanager
def control_plane() -> Iterator[Plane]:
    with tempfile.TemporaryDirectory() as work:
        plane = Plane(Path(work))
        try:
            plane.start()
            yield plane
        finally:
            for child in reversed(plane.children):
                child.kill()
                child.wait()

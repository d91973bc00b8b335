"""Has the workers of a Dask cluster do a sweep's runs, one to a task.

They get a copy of all its files. What they send back goes into the sweep's folder as each run ends, where the program
checks it against the files here, just as when it resumes.
"""

import contextlib
import functools
import itertools
import json
import os
import pickle
import re
import shutil
import tempfile
import threading
import uuid
from collections.abc import Callable
from pathlib import Path

import cloudpickle
from distributed import Client, Future, Worker, WorkerPlugin, as_completed, get_worker

from . import _values
from ._call import Call
from ._errors import RackwiseError

# The most tasks that are handed to Dask's scheduler at a time.
WINDOW = 10_000
NAMES_A_FILE = re.compile(r"workload\.(trace|speeds)|failures\..+\.trace|services\..+\.demand")

# The file that has the call, with its policies.
CALL = "call.pickle"
# Policies may use the state of their process, as `random.seed` does. So a worker's threads take turns to run them.
_TURN = threading.Lock()


class Files(WorkerPlugin):
    """Puts a sweep's files on each worker. A plugin reaches workers that join later, and is not lost with one that dies, as scattered data would be."""

    def __init__(self, name: str, contents: dict[str, bytes]) -> None:
        self.name, self.contents = name, contents

    def setup(self, worker: Worker) -> None:
        folder = Path(worker.local_directory, self.name)
        folder.mkdir(exist_ok=True)
        for name, content in self.contents.items():
            (folder / name).write_bytes(content)

    def teardown(self, worker: Worker) -> None:
        shutil.rmtree(Path(worker.local_directory, self.name), ignore_errors=True)


def _with_files(call: Call, rename: Callable[[str], str]) -> Call:
    """A copy of a call, with other paths for the files that its flags name. The scenario is left out."""

    def renamed(key: str, value: str, write: Callable[[str], str] = str) -> str:
        path = json.loads(value) if value.startswith('"') else value
        return write(rename(path)) if NAMES_A_FILE.fullmatch(key) and rename(path) != path else value

    def flag(text: str) -> str:
        name, _, value = text.partition("=")
        if name == "--set":
            key, _, value = value.partition("=")
            return f"--set={key}={renamed(key, value)}"
        return f"--trace={rename(value)}" if name == "--trace" else text

    copy = Call(*map(flag, call.flags))
    copy.varied = {
        key: [renamed(key, it, _values.item) for it in items] for key, items in call.varied.items()
    }
    copy.guests = call.guests
    return copy


def _pack(call: Call) -> dict[str, bytes]:
    """The files of a sweep, and the sweep itself as it reads among them."""
    contents: dict[str, bytes] = {}
    if call.paths:
        bundle = Call("bundle")
        bundle.paths, bundle.scenarios = call.paths, call.scenarios
        bundle.options(out=bundle.scratch).execute()
        contents = {path.name: path.read_bytes() for path in bundle.scratch.iterdir()}

    @functools.cache
    def packed(path: str) -> str:
        if not os.path.isfile(path):
            return path
        name = f"file-{len(contents)}{re.sub(r'[^A-Za-z0-9.]', '', ''.join(Path(path).suffixes))}"
        contents[name] = Path(path).read_bytes()
        return name

    contents[CALL] = cloudpickle.dumps((_with_files(call, packed), call.varied))
    return contents


def _work(number: int, runs: int, files: str) -> str:
    """Does one run, and returns its line of the journal."""
    folder = Path(get_worker().local_directory, files)
    packed, varied = pickle.loads((folder / CALL).read_bytes())
    call = _with_files(packed, lambda name: str(folder / name) if (folder / name).is_file() else name)
    call.paths, call.threads = [str(path) for path in folder.glob("scenario.toml")], 1
    with _TURN if call.guests else contextlib.nullcontext(), tempfile.TemporaryDirectory() as out:
        call.options(shard=f"{number}/{runs}", out=out).execute()
        entry = json.loads(
            "".join(path.read_text(encoding="utf-8") for path in Path(out, "runs").glob("*.jsonl"))
        )
    for key, items in varied.items():
        originals = dict(zip(call.varied[key], items, strict=True))
        entry["settings"][key] = originals.get(entry["settings"][key], entry["settings"][key])
    return json.dumps(entry)


def distribute(client: Client, call: Call, out: Path, retry: bool) -> None:
    progress = call.copy().options(dry_run=True, out=out, retry=retry).answer(quiet=True)
    contents = _pack(call)
    name = f"rackwise-{uuid.uuid4().hex}"
    tasks = (
        client.submit(_work, number, progress["runs"], name, pure=False, retries=1)
        for number in progress["missing"]
    )
    (out / "runs").mkdir(parents=True, exist_ok=True)
    client.register_plugin(Files(name, contents), name=name)
    pending: set[Future[str]] = set(itertools.islice(tasks, WINDOW))
    faults = []
    try:
        with (out / "runs" / f"{name}.jsonl").open("x", encoding="utf-8") as journal:
            for future in (finished := as_completed(pending, loop=client.loop)):
                if fault := future.exception():
                    faults.append(fault)
                else:
                    print(future.result(), file=journal, flush=True)
                pending.remove(future)
                for task in itertools.islice(tasks, 1):
                    pending.add(task)
                    finished.add(task)
    finally:
        client.cancel(list(pending))
        client.unregister_worker_plugin(name)
    if faults:
        raise RackwiseError(
            f"the workers could not do {len(faults)} of the runs; with `out`, the others are kept. The first: {faults[0]}"
        ) from faults[0]

"""Repeat the allocation experiment of the FGD paper (Weng et al., ATC'23) on Alibaba's openb files.

The pods are shuffled, and then added to or thinned out until they ask for 130% of the GPUs. Each is offered once, in
that order, and none ever leaves. The result is the share of the GPUs that has been allocated by the end.
"""

import argparse
import csv
import json
import random
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import runs

DEMAND = 1.3
# The means of ten seeds in the authors' results, by pod list.
PUBLISHED = {"default": 95.39, "gpuspec33": 94.55, "multigpu50": 97.18}


@dataclass(frozen=True)
class Pod:
    milli_gpus: int
    milli_cpus: int
    mebibytes: int
    models: str


def read_rows(path: Path, numbers: list[str], texts: list[str]) -> list[dict[str, str]]:
    try:
        with path.open(newline="", encoding="utf-8-sig") as file:
            reader = csv.DictReader(file)
            rows = [(row, reader.line_num) for row in reader]
    except (OSError, UnicodeError) as error:
        sys.exit(f"cannot read {path}: {error}")
    if missing := [name for name in numbers + texts if not rows or name not in rows[0][0]]:
        sys.exit(
            f"{path} has no rows with the columns {', '.join(missing)}; use the file as it was published"
        )
    for row, line in rows:
        if wrong := [name for name in numbers if not (row[name] or "").isdecimal()]:
            sys.exit(f"{path}:{line}: {wrong[0]} is not a whole number")
    return [row for row, _ in rows]


def read_pods(path: Path) -> list[Pod]:
    rows = read_rows(path, ["num_gpu", "gpu_milli", "cpu_milli", "memory_mib"], [])
    pods = [
        Pod(
            int(row["num_gpu"]) * int(row["gpu_milli"]),
            int(row["cpu_milli"]),
            int(row["memory_mib"]),
            row.get("gpu_spec") or "",
        )
        for row in rows
    ]
    if not any(pod.milli_gpus for pod in pods):
        sys.exit(f"no pod of {path} asks for a GPU")
    return pods


def read_nodes(path: Path) -> list[dict[str, str]]:
    rows = read_rows(path, ["gpu", "cpu_milli", "memory_mib"], ["sn", "model"])
    return [row for row in rows if int(row["gpu"]) > 0]


def cluster(nodes: list[dict[str, str]], dice: random.Random) -> str:
    """The nodes as TOML. As in the authors' simulator, a random prefix to each name decides fgd's ties."""
    kinds = defaultdict(list)
    for number, row in enumerate(dice.sample(nodes, len(nodes))):
        kind = row["model"], int(row["gpu"]), int(row["cpu_milli"]), int(row["memory_mib"])
        kinds[kind].append(f"{number:06}-{row['sn']}")
    tables = [
        f"[nodes.kind{number}x]\nnames = {json.dumps(','.join(names))}\ngpu = {json.dumps(model)}\ngpus = {gpus}\n"
        f'cpus = {cpus / 1000}\nmemory = "{memory}MiB"\nsharing = "fraction"\n'
        for number, ((model, gpus, cpus, memory), names) in enumerate(kinds.items())
    ]
    return "".join(tables)


def offered(pods: list[Pod], gpus: int, dice: random.Random) -> list[Pod]:
    order = dice.sample(pods, len(pods))
    room = round(DEMAND * gpus * 1000) - sum(pod.milli_gpus for pod in order)
    if room < 0:
        while room < 0:
            room += order.pop(dice.randrange(len(order))).milli_gpus
        return order
    while (pod := dice.choice(pods)).milli_gpus <= room:
        order.append(pod)
        room -= pod.milli_gpus
    return order


def write_scenario(folder: Path, nodes: str, pods: list[Pod]) -> Path:
    """A pod arrives each second. One that does not fit waits for ever, which is to skip it.

    Only the second after the last arrival is measured, so the utilization is the final allocation.
    """
    with (folder / "pods.csv").open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["submit", "duration", "nodes", "gpus", "cpus", "memory", "gpu"])
        for second, pod in enumerate(pods):
            writer.writerow(
                [
                    second,
                    "1y",
                    1,
                    pod.milli_gpus / 1000,
                    pod.milli_cpus / 1000,
                    f"{pod.mebibytes}MiB",
                    pod.models,
                ]
            )
    scenario = folder / "scenario.toml"
    scenario.write_text(
        f'warmup = {len(pods)}\nuntil = {len(pods) + 1}\nworkload.trace = "pods.csv"\n'
        f'scheduler = {{ backfill = "greedy", depth = {len(pods)} }}\n'
        f"network.all = {{}}  # slurm-block needs a block\n{nodes}"
    )
    return scenario


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("nodes", type=Path, help="openb_node_list_gpu_node.csv")
    parser.add_argument(
        "pods", type=Path, nargs="+", help="openb_pod_list_default.csv, or others of its kind"
    )
    runs.add_arguments(parser, policies="fgd", seeds="42-51")
    arguments = parser.parse_args()
    nodes = read_nodes(arguments.nodes)
    gpus = sum(int(node["gpu"]) for node in nodes)
    print(f"{'pods':12}{'policy':13}{'allocated, %':>16}{'published':>11}{'s a run':>9}")
    for path in arguments.pods:
        name, pods = path.stem.removeprefix("openb_pod_list_"), read_pods(path)
        for policy in arguments.policies:
            shares, seconds = [], []
            for seed in arguments.seeds:
                with tempfile.TemporaryDirectory() as folder:
                    dice = random.Random(seed)
                    order = offered(pods, gpus, dice)
                    scenario = write_scenario(Path(folder), cluster(nodes, dice), order)
                    began = time.perf_counter()
                    summary = runs.run(arguments.binary, scenario, "--policy", policy, "--seed", str(seed))
                    seconds.append(time.perf_counter() - began)
                shares.append(100 * summary["utilization"])
            mean, margin = runs.interval(shares)
            published = PUBLISHED.get(name, "") if policy == "fgd" else ""
            print(
                f"{name:12}{policy:13}{mean:9.2f} ± {margin:4.2f}{published:>11}{statistics.fmean(seconds):9.1f}",
                flush=True,
            )


if __name__ == "__main__":
    main()

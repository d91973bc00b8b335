"""Set training step times and serving latencies against published measurements.

traces/README.md says where the data is from, and how DATA is laid out. The exit status is 1 if a target is missed.
"""

import argparse
import csv
import json
import statistics
import subprocess
import sys
import tempfile
import zlib
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Row = dict[str, str]

MEASURED_REQUESTS = 100
SYSTEMS = {"h100_sxm": "H100", "b200_sxm": "B200", "a100-80gb": "A100", "h100-80gb": "H100"}
MODELS = {
    "Qwen/Qwen3-32B": "qwen3-32b",
    "meta-llama/Llama-3.1-70B": "llama-3.1-70b",
    "meta-llama/Llama-3.1-8B-Instruct": "llama-3.1-8b",
}
TDP = {"RTX4090": "450W", "RTXPRO6000": "600W"}


def rows_of(path: Path) -> list[Row]:
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def keys(row: Row, names: str) -> str:
    """The cells of a row that are not empty, as the keys of an inline table."""
    return ", ".join(f"{name} = {row[name]}" for name in names.split() if row[name])


def mean_size(errors: Iterable[float]) -> float:
    return statistics.fmean(map(abs, errors))


@dataclass
class Simulator:
    binary: str
    folder: Path

    def run(self, scenario: str, *flags: str) -> Any:
        (self.folder / "s.toml").write_text(scenario)
        command = [self.binary, "run", "s.toml", "--json", *flags]
        done = subprocess.run(command, cwd=self.folder, capture_output=True, text=True, check=False)
        if done.returncode:
            sys.exit(f"{scenario}\n{done.stderr}")
        return json.loads(done.stdout)

    def write(self, name: str, rows: Iterable[Iterable[object]]) -> None:
        with (self.folder / name).open("w", newline="") as file:
            csv.writer(file).writerows([["time", "input_tokens", "output_tokens", "ttft", "latency"], *rows])

    def serve_at_once(self, gpu: str, service: str, count: int, tokens: tuple[int, int]) -> list[Row]:
        """Sends equal requests at time 0 to one replica, and returns their rows of served.csv."""
        self.write("requests.csv", [[0, *tokens, "", ""]] * count)
        scenario = f"""
            models."llama-2-70b" = {{ layers = 80, hidden = 8192, heads = 64, kv_heads = 8, ffn = 28672, vocab = 32000 }}
            nodes.n = {{ count = 1, gpu = "{gpu}", gpus = 8 }}
            services.s = {{ {service}, replicas = 1, requests = "requests.csv" }}
        """
        self.run(scenario, "--out", "out")
        return rows_of(self.folder / "out/served.csv")


def training(simulator: Simulator, data: Path) -> bool:
    errors = defaultdict(list)
    for row in rows_of(data / "training-steps/steps.csv"):
        size = 4 if row["gpu"].startswith("GB") else 8
        recompute = f', recompute = "{row["recompute"]}"' if row["recompute"] else ""
        layout = keys(row, "sequence global_batch micro_batch tp pp cp interleave fsdp")
        summary = simulator.run(f"""
            models.m = {{ {keys(row, "layers hidden heads kv_heads ffn vocab")}, gated = {row["gated_ffn"]} }}
            nodes.n = {{ count = {int(row["gpus"]) // size}, gpu = "{row["gpu"]}", gpus = {size} }}
            profiles.p.training = {{ model = "m", {layout}, precision = "{row["precision"]}"{recompute} }}
            jobs.j = {{ gpus = {row["gpus"]}, profile = "p", steps = 1000 }}
        """)
        error = summary["training"]["by_job"]["j"]["step_time"] / float(row["step_s"]) - 1
        errors[row["gpu"], "fp8" if row["precision"] == "fp8" else "16-bit"].append(error)
    every = [error for own in errors.values() for error in own]
    for (gpu, precision), own in [*errors.items(), (("all", ""), every)]:
        print(
            f"training {gpu} {precision}: {len(own)} runs, mean {mean_size(own):.1%}, worst {max(own, key=abs):+.1%}"
        )
    return mean_size(every) <= 0.1 and max(map(abs, every)) <= 0.25


def calibrated(simulator: Simulator, data: Path) -> bool:
    is_met = True
    for run in rows_of(data / "vllm-runs/runs.csv"):
        lines = (data / "vllm-runs" / run["run"] / "requests.jsonl").read_text().splitlines()
        requests = sorted(map(json.loads, lines), key=lambda it: it["queued_ts"])
        rows = [
            [it["queued_ts"] - requests[0]["queued_ts"], it["input_toks"], it["output_toks"]]
            + [it[end] - it["queued_ts"] for end in ["first_token_ts", "last_token_ts"]]
            for it in requests
        ]
        simulator.write("requests.csv", [[*row[:3], "", ""] for row in rows])
        simulator.write(
            "measured.csv",
            rows[:MEASURED_REQUESTS] + [[*row[:3], "", ""] for row in rows[MEASURED_REQUESTS:]],
        )
        simulator.run(
            f"""
            models.m = {{ {keys(run, "layers hidden heads kv_heads head_dim ffn vocab experts experts_per_token")} }}
            gpus.G = {{ tdp = "{TDP[run["gpu"]]}", idle = "30W", memory = "{run["gpu_memory_gb"]}GB" }}
            nodes.n = {{ count = 1, gpu = "G", gpus = 8 }}
            [services.s]
            model = "m"
            gpus = {run["tp"]}
            replicas = {run["dp"]}
            max_batch = {run["max_num_seqs"]}
            max_batch_tokens = {run["max_num_batched_tokens"]}
            requests = "requests.csv"
            calibration = "measured.csv"
            calibrated_with.replicas = {run["dp"]}
            """,
            "--out",
            "out",
        )
        served = rows_of(simulator.folder / "out/served.csv")
        real = [
            {"ttft": ttft, "tpot": (latency - ttft) / (output - 1), "latency": latency}
            for _, _, output, ttft, latency in rows
        ]
        for name, first in [("all", 0), ("not fitted", MEASURED_REQUESTS)]:
            errors = {
                key: sum(float(it[key]) for it in served[first:]) / sum(it[key] for it in real[first:]) - 1
                for key in real[0]
            }
            print(f"{run['run']}, {name}:", ", ".join(f"{key} {error:+.1%}" for key, error in errors.items()))
            if first == 0 and not run["experts"]:
                is_met &= all(abs(error) <= (0.1 if key == "ttft" else 0.05) for key, error in errors.items())
    return is_met


def data_sheets(simulator: Simulator, data: Path) -> bool:
    """Plays each row's closed loop: with as many places in the batch as clients, a request is sent when an earlier one ends."""
    errors = defaultdict(list)
    for row in rows_of(data / "aiconfigurator/silicon_sample.csv"):
        clients, precision = int(row["batch_size"]), row["precision"] or "bf16"
        service = f'model = "{MODELS[row["model_path"]]}", gpus = {row["tp_size"]}, precision = "{precision}", max_batch = {clients}'
        served = simulator.serve_at_once(
            SYSTEMS[row["system"]], service, 5 * clients, (int(row["isl"]), int(row["osl"]))
        )
        sent = [0.0] * clients + sorted(float(it["latency"]) for it in served)
        ttft = statistics.fmean(float(it["ttft"]) - time for it, time in zip(served, sent, strict=False))
        tpot = statistics.fmean(float(it["tpot"]) for it in served)
        own = 1000 * tpot / float(row["silicon_tpot_ms"]) - 1, 1000 * ttft / float(row["silicon_ttft_ms"]) - 1
        half = "not fitted" if zlib.crc32(",".join(row.values()).encode()) % 2 else "fitted"
        for group in ["all", half, row["backend"]]:
            errors[group].append(own)
    for group, pairs in sorted(errors.items()):
        tpots, ttfts = zip(*pairs, strict=True)
        print(
            f"aiconfigurator, {group}: {len(pairs)} rows, TPOT {mean_size(tpots):.1%}, TTFT {mean_size(ttfts):.1%}",
            f"(median size {statistics.median(map(abs, ttfts)):.1%}, median {statistics.median(ttfts):+.1%})",
        )
    return mean_size(tpot for tpot, _ in errors["all"]) <= 0.2


def splitwise(simulator: Simulator, data: Path) -> None:
    """Single requests on an engine of 2023. Nothing was fitted to them, and there is no target."""
    points = defaultdict(list)
    for row in rows_of(data / "splitwise/perf_model.csv"):
        if (row["model"], row["batch_size"]) == ("llama2-70b", "1") and row["tensor_parallel"] != "2":
            points[
                row["hardware"], row["tensor_parallel"], int(row["prompt_size"]), int(row["token_size"])
            ].append(row)
    errors = defaultdict(list)
    for (hardware, gpus, prompt, output), rows in points.items():
        [served] = simulator.serve_at_once(
            SYSTEMS[hardware], f'model = "llama-2-70b", gpus = {gpus}', 1, (prompt, output)
        )
        real = [
            statistics.median(float(row[key]) for row in rows) / 1000 for key in ["prompt_time", "token_time"]
        ]
        errors[hardware, gpus].append(
            (float(served["ttft"]) / real[0] - 1, float(served["tpot"]) / real[1] - 1)
        )
    for (hardware, gpus), pairs in errors.items():
        ttft, tpot = (statistics.median(own) for own in zip(*pairs, strict=True))
        print(f"splitwise, {gpus} x {hardware}: median errors TTFT {ttft:+.0%}, TPOT {tpot:+.0%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("--binary", default="target/release/rackwise", type=Path)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        simulator = Simulator(str(arguments.binary.resolve()), Path(folder))
        verdicts = [check(simulator, arguments.data) for check in [training, calibrated, data_sheets]]
        splitwise(simulator, arguments.data)
    sys.exit(not all(verdicts))


if __name__ == "__main__":
    main()

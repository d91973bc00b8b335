"""The floor for a Python simulator: a FIFO queue over a SimPy counter, which places nothing.

Usage: run_simpy.py TRACE.swf NODES
"""

import json
import statistics
import sys
from collections.abc import Generator
from pathlib import Path

import simpy

Process = Generator[simpy.Event, None, None]


def mean_wait(trace: Path, nodes: int) -> float:
    environment = simpy.Environment()
    free = simpy.Container(environment, capacity=nodes, init=nodes)
    waits = []

    def job(size: int, run: int) -> Process:
        submit = environment.now
        yield free.get(size)
        waits.append(environment.now - submit)
        yield environment.timeout(run)
        yield free.put(size)

    def arrivals() -> Process:
        for line in trace.read_text().splitlines():
            _, submit, _, run, size = map(int, line.split()[:5])
            yield environment.timeout(submit - environment.now)
            environment.process(job(size, run))

    environment.process(arrivals())
    environment.run()
    return statistics.fmean(waits)


if __name__ == "__main__":
    print(json.dumps({"wait": {"mean": mean_wait(Path(sys.argv[1]), int(sys.argv[2]))}}))

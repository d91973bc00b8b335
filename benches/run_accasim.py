"""AccaSim's backfilling dispatcher on nodes of one core. Despite its name it starts every job that fits.

Usage: run_accasim.py TRACE.swf NODES
"""

import collections
import collections.abc
import contextlib
import json
import statistics
import sys
import tempfile
from pathlib import Path


def mean_wait(trace: Path, nodes: int, folder: Path) -> float:
    # AccaSim 1.1.3 imports a name that Python 3.10 removed.
    vars(collections)["Mapping"] = collections.abc.Mapping
    from accasim.base.allocator_class import FirstFit
    from accasim.base.scheduler_class import EASYBackfilling
    from accasim.base.simulator_class import Simulator

    system = folder / "system.json"
    system.write_text(
        json.dumps(
            {
                "groups": {"node": {"core": 1, "mem": 1000}},
                "resources": {"node": nodes},
                "equivalence": {"processor": {"core": 1}},
                "start_time": 0,
            }
        )
    )
    simulator = Simulator(
        str(trace),
        str(system),
        EASYBackfilling(FirstFit()),
        scheduling_output=False,
        statistics_output=False,
        show_statistics=False,
        RESULTS_FOLDER_PATH=str(folder),
    )
    simulator.start_simulation()
    return statistics.fmean(simulator.mapper.wtimes)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, contextlib.redirect_stdout(sys.stderr):
        mean = mean_wait(Path(sys.argv[1]), int(sys.argv[2]), Path(scratch))
    print(json.dumps({"wait": {"mean": mean}}))

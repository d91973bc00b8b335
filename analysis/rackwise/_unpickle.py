"""The process of a policy that was passed to `run`, `compare` or `sweep`, which made the file that it reads."""

import contextlib
import pickle
import sys
from pathlib import Path

if __name__ == "__main__":
    with contextlib.redirect_stdout(sys.stderr):
        policy = pickle.loads(Path(f"{sys.argv[1]}.pickle").read_bytes())
    policy.serve()

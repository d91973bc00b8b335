"""An experiment as one folder."""

import shlex
import sys
from collections.abc import Mapping, Sequence
from typing import Any, Unpack

from ._call import Call, Choice, Overrides, Scenario
from ._modules import own_modules
from ._values import File

SERVE = "import pickle, sys; pickle.load(open(sys.argv[1], 'rb')).serve()"


def bundle(
    scenario: Scenario | None = None,
    *,
    out: File,
    policies: Sequence[Choice] = (),
    seeds: int | None = None,
    vary: Mapping[str, Any] | None = None,
    **overrides: Unpack[Overrides],
) -> None:
    """Writes a run, a comparison or a sweep to a new folder, whose run.sh repeats it.

    Policies of your own are pickled with their code, so they need the same minor version of Python.
    """
    import cloudpickle

    chosen = [policies] if isinstance(policies, str) else list(policies)
    call = (
        Call("bundle")
        .vary(vary or {})
        .options(policy=chosen, seeds=seeds, out=out)
        .about(scenario, **overrides)
    )
    guests, call.guests = call.guests, []
    names = own_modules(sys.modules).keys() - cloudpickle.list_registry_pickle_by_value()
    for name in names:
        cloudpickle.register_pickle_by_value(sys.modules[name])
    try:
        for number, guest in enumerate(guests, 1):
            path = call.scratch / f"policy-{number}.pickle"
            path.write_bytes(cloudpickle.dumps(guest.policy))
            program = f"{guest.name}={shlex.join(['python3', '-c', SERVE, str(path)])}"
            call.options(**{"exec_scheduler" if guest.is_scheduler else "exec": program})
    finally:
        for name in names:
            cloudpickle.unregister_pickle_by_value(sys.modules[name])
    call.execute()

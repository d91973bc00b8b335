"""The user's own policies, as the simulator holds them."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Iterator, Sequence

from ._modules import OwnModules
from ._session import Session
from .policy import OwnPolicy
from .scheduler import Scheduler

# The user's files that were imported while policies ran. Python imports each only once, so they are kept for later calls.
_IMPORTED: set[str] = set()
_WATCHES: list[OwnModules] = []


@contextlib.contextmanager
def watching_imports(guests: Sequence[Guest]) -> Iterator[None]:
    """Notes the modules that policies import as they run, so that a sweep notices when one has changed."""
    modules = OwnModules(since_now=True)
    _WATCHES.append(modules)
    try:
        yield
    finally:
        _WATCHES.remove(modules)
        _IMPORTED.update(modules.new_files() if guests else [])


class Guest:
    def __init__(self, name: str, policy: OwnPolicy) -> None:
        self.name, self.policy, self.is_scheduler = name, policy, isinstance(policy, Scheduler)
        self.identity = ""
        """What a sweep tells the policy from an edited one by."""
        self.latest: OwnPolicy | None = None
        """The copy of the policy that was made last."""

    def session(self) -> Session:
        """Begins a run with a copy of the policy."""
        self.latest = copy.deepcopy(self.policy)
        return self.latest._session(self)

    def files(self) -> list[str]:
        for modules in _WATCHES:
            _IMPORTED.update(modules.new_files())
        return sorted(_IMPORTED)

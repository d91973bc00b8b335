"""Finds the modules of the user's own that a policy has imported, so that a sweep notices when one changes."""

import site
import sys
import sysconfig
from collections.abc import Iterable

INSTALLED = (sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages())


def own_modules(names: Iterable[str]) -> dict[str, str]:
    """The file of each of these modules that is the user's own: not installed, not this package, and not the script."""
    own = (
        name for name in list(names) if name.partition(".")[0] not in ("__main__", "__mp_main__", __package__)
    )
    paths = ((name, getattr(sys.modules.get(name), "__file__", None)) for name in own)
    return {name: path for name, path in paths if isinstance(path, str) and not path.startswith(INSTALLED)}


class OwnModules:
    def __init__(self, since_now: bool = False) -> None:
        self.seen = set(sys.modules) if since_now else set()

    def new_files(self) -> list[str]:
        """The files of the user's own modules that were imported since the last call."""
        if len(sys.modules) == len(self.seen):
            return []
        present = set(sys.modules)
        names, self.seen = present - self.seen, present
        return sorted(own_modules(names).values())

"""Which files of the user's own have been imported."""

import os
import sys
import sysconfig

from trialrun.inputs.digests import hash_file
from trialrun.inputs.usercode.code_files import INSTALL_FOLDERS

_NOT_THEIRS = sys.stdlib_module_names | {"trialrun", "__main__", "__mp_main__"}


def imported_files() -> list[str]:
    """Of the modules that are loaded now, those that are neither Python's nor installed."""
    installed = tuple(sysconfig.get_path(name) + os.sep for name in ("stdlib", "purelib"))
    # Not `getattr`, which would wake a lazy module.
    files = (
        getattr(module, "__dict__", {}).get("__file__")
        for name, module in sys.modules.copy().items()
        if name.partition(".")[0] not in _NOT_THEIRS
    )
    return [
        file
        for file in files
        if isinstance(file, str)
        and not file.startswith(installed)
        and INSTALL_FOLDERS.isdisjoint(file.split(os.sep))
    ]


class ImportWatcher:
    """For one suite: the next may swap its modules for as many others."""

    def __init__(self) -> None:
        self._seen: set[str] = set()
        self._modules = 0

    def new_files(self) -> dict[str, str] | None:
        """Digests, by path, of those that have come since it was last asked."""
        if self._modules == len(sys.modules):
            return None
        self._modules, new = len(sys.modules), set(imported_files()) - self._seen
        self._seen |= new
        return {os.path.abspath(file): digest for file in new if (digest := hash_file(file))}

"""A package's names load on first use, so that no command pays for what it does not need."""

import sys
from collections.abc import Callable, Mapping, Sequence
from importlib import import_module
from typing import Any


def lazy_names(package: str, homes: Mapping[str, Sequence[str]]) -> Callable[[str], Any]:
    """The package's `__getattr__`. `homes` has the names in each module, relative to it."""

    def load(name: str) -> Any:
        for module, names in homes.items():
            if name in names:
                value = getattr(import_module(module, package), name)
                setattr(sys.modules[package], name, value)
                return value
        raise AttributeError(f"module {package!r} has no attribute {name!r}")

    return load

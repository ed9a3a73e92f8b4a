"""Finds a program's source files, where its imports cannot be watched."""

import os
from collections import deque
from collections.abc import Iterable, Iterator

CODE_SUFFIXES = (
    *(".py", ".js", ".mjs", ".cjs", ".jsx", ".ts", ".mts", ".cts", ".tsx", ".sh", ".bash", ".ps1"),
    *(".rb", ".go", ".rs", ".java", ".kt", ".cs", ".php", ".pl", ".lua", ".swift", ".ex", ".exs"),
)
INSTALL_FOLDERS = frozenset({"site-packages", "dist-packages"})
_SKIPPED_FOLDERS = ("node_modules", "site-packages", "__pycache__")
_ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta")
# A suite may sit at the top of a large repository. The nearest folders are searched first.
MAX_ENTRIES = 20_000


def is_skipped(folder: str, name: str) -> bool:
    """Whether a folder holds others' code, or nobody's."""
    return (
        name.startswith(".")
        or name in _SKIPPED_FOLDERS
        or any(os.path.exists(os.path.join(folder, name, mark)) for mark in _ENVIRONMENT_MARKS)
    )


def code_files(paths: Iterable[str]) -> Iterator[str]:
    """Each file that is named, and the source files below each folder."""
    for path in dict.fromkeys(map(os.path.abspath, paths)):
        yield from files_below(path, CODE_SUFFIXES) if os.path.isdir(path) else [path]


def files_below(top: str, suffixes: tuple[str, ...]) -> Iterator[str]:
    folders, seen = deque([top]), 0
    while folders and seen < MAX_ENTRIES:
        folder, inner, names = next(os.walk(folders.popleft()), ("", [], []))
        seen += len(inner) + len(names)
        yield from (os.path.join(folder, n) for n in sorted(names) if n.endswith(suffixes))
        folders += [
            path
            for name in sorted(inner)
            if not (name.endswith(".cassettes") or is_skipped(folder, name))
            and not os.path.islink(path := os.path.join(folder, name))
        ]

"""Users' code may change the working folder, or delete it. Our own paths start where we began."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress

# By a suite's folder, where importing its code moved to. That code goes on running there.
_moved_to: dict[str, str] = {}


@contextmanager
def working_folder_of(suite_folder: str, *, importing: bool = False) -> Iterator[str | None]:
    """Enter the folder that a suite's code runs in, and come back wherever that code goes."""
    home = _current()
    _go(_moved_to.get(suite_folder))
    start = _current()
    try:
        yield start
    finally:
        if importing and (end := _current()) and end != start:
            _moved_to[suite_folder] = end
        _go(home)


def return_if_deleted(folder: str | None) -> None:
    """A folder that still exists is left alone, since another trial may be at work in it."""
    if _current() is None:
        _go(folder)


def _current() -> str | None:
    try:
        return os.getcwd()
    except OSError:
        return None


def _go(folder: str | None) -> None:
    if folder and folder != _current():
        with suppress(OSError):
            os.chdir(folder)

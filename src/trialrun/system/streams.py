"""Neither a closed pipe nor a narrow locale changes a verdict, and `-` holds one report alone."""

import io
import os
import sys
from typing import TYPE_CHECKING, TextIO

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

STDOUT, STDERR = 1, 2


class _ForgivingFile(io.FileIO):
    """Once its reader has gone, as `head` does, it writes to nowhere."""

    def write(self, data: "ReadableBuffer", /) -> int:
        try:
            return super().write(data)
        except BrokenPipeError:
            with open(os.devnull, "wb") as nowhere:
                os.dup2(nowhere.fileno(), self.fileno())
            return memoryview(data).nbytes


def open_text(descriptor: int, encoding: str | None = None) -> TextIO:
    """A stream of our own, which users' code cannot close or replace. The caller flushes it."""
    if sys.platform == "win32" and os.isatty(descriptor):
        return open(descriptor, "w", encoding="utf-8", errors="backslashreplace", closefd=False)
    file = io.BufferedWriter(_ForgivingFile(descriptor, "w", closefd=False))
    encoding = encoding or getattr(sys.__stdout__, "encoding", None)
    return io.TextIOWrapper(file, encoding, "backslashreplace")


def make_forgiving() -> None:
    """Keep an agent's own `print` from failing its trial.

    There is no buffer, and so no lock that a hung agent's thread could hold as the process ends.
    """
    for name, descriptor in (("stdout", STDOUT), ("stderr", STDERR)):
        stream = getattr(sys, name)
        if stream is None:
            # Closed from the start. The next file to be opened must not take its number.
            os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
        elif sys.platform == "win32" and stream.isatty():
            continue
        file = _ForgivingFile(descriptor, "w", closefd=False)
        encoding = getattr(stream, "encoding", None)
        forgiving = io.TextIOWrapper(file, encoding, "backslashreplace", write_through=True)
        setattr(sys, name, forgiving)
        setattr(sys, f"__{name}__", forgiving)


def reserve_stdout() -> TextIO:
    """Take standard output for one report.

    From now until the process ends, all else that is printed goes to standard error, even by C
    libraries and child processes.
    """
    reserved = os.dup(STDOUT)
    os.dup2(STDERR, STDOUT)
    return open_text(reserved, "utf-8")

"""A reader sees a file's old content or all of its new content, never a part."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TextIO

from trialrun.core.errors import ConfigError, Problem


def is_stream(path: str | os.PathLike[str]) -> bool:
    """Whether the path names a device, a pipe or an open descriptor, which cannot be replaced."""
    try:
        mode = os.stat(path).st_mode
    except OSError:
        return False
    descriptor = os.path.abspath(path).startswith(("/dev/fd/", "/dev/std", "/proc/self/fd/"))
    return not stat.S_ISDIR(mode) and (descriptor or not stat.S_ISREG(mode))


@contextmanager
def write_atomically(path: str | os.PathLike[str]) -> Iterator[TextIO]:
    """Open a UTF-8 file that takes the place of `path` if the block ends without an exception.

    Missing folders are made. A link is followed, and an existing file keeps its permissions.
    """
    if is_stream(path):
        with open(path, "a", encoding="utf-8", newline="\n") as stream:
            yield stream
        return
    target = os.path.realpath(path)
    folder = os.path.dirname(target)
    os.makedirs(folder, exist_ok=True)
    draft = os.path.join(folder, f".trialrun-{os.urandom(8).hex()}.tmp")
    try:
        with open(draft, "x", encoding="utf-8", newline="\n") as file:
            with suppress(OSError):
                os.chmod(draft, stat.S_IMODE(os.stat(target).st_mode))
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(draft)


def write_or_refuse(path: str, text: str, complaint: str) -> None:
    """Raises `ConfigError` with `complaint`, in which `{}` stands for the system's reason."""
    try:
        with write_atomically(path) as file:
            file.write(text)
    except OSError as error:
        raise ConfigError(Problem(complaint.format(error.strerror), path)) from None

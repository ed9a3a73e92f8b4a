"""A reader sees a file's old content or all of its new content, never a part."""

import os
import stat
import sys
import tempfile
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
    name = f".trialrun-{os.urandom(8).hex()}.tmp"
    beside = os.path.join(folder, name)
    aside = _in_temporary_folder(name, folder) or beside
    # A kill leaves a draft behind, so it has no name until it is whole, and then one elsewhere.
    unnamed = _open_unnamed(folder)
    draft = aside if unnamed is not None or sys.platform == "darwin" else beside
    try:
        opened = draft if unnamed is None else unnamed
        with open(opened, "x", encoding="utf-8", newline="\n") as file:
            with suppress(OSError):
                os.chmod(opened, stat.S_IMODE(os.stat(target).st_mode))
            yield file
            file.flush()
            os.fsync(file.fileno())
            if unnamed is not None:
                try:
                    _give_name(unnamed, draft)
                except OSError:
                    _give_name(unnamed, draft := beside)
        os.replace(draft, target)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(draft)


def _in_temporary_folder(name: str, folder: str) -> str | None:
    """`None` unless a file there can be renamed into `folder`."""
    with suppress(OSError):
        if os.stat(temporary := tempfile.gettempdir()).st_dev == os.stat(folder).st_dev:
            return os.path.join(temporary, name)
    return None


def _open_unnamed(folder: str) -> int | None:
    if hasattr(os, "O_TMPFILE") and os.path.isdir("/proc/self/fd"):
        with suppress(OSError):
            return os.open(folder, os.O_TMPFILE | os.O_RDWR, 0o666)
    return None


def _give_name(descriptor: int, path: str) -> None:
    # Only with a `dir_fd` does Python make the call that follows the link.
    os.link(f"/proc/self/fd/{descriptor}", path, src_dir_fd=descriptor)


def write_or_refuse(path: str, text: str, complaint: str) -> None:
    """Raises `ConfigError` with `complaint`, in which `{}` stands for the system's reason."""
    try:
        with write_atomically(path) as file:
            file.write(text)
    except OSError as error:
        raise ConfigError(Problem(complaint.format(error.strerror), path)) from None

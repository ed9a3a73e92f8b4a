"""A user's file is opened in one place. None is read without end, or waited for without end."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

from trialrun.core.errors import ConfigError, Problem

MAX_FILE_BYTES = 2 * 2**30
# A pipe or a device has no size to ask for, so an endless one is found only by reading this much.
MAX_PIPE_BYTES = 256 * 2**20
WRITER_WAIT_SECONDS = 5.0

_BLOCK = 2**20


def for_system(text: str) -> str:
    """A path or a variable as the system takes it: UTF-8, where the locale cannot hold it."""
    try:
        os.fsencode(text)
    except UnicodeEncodeError:
        with suppress(UnicodeError):
            return os.fsdecode(text.encode(errors="surrogateescape"))
    return text


def in_bytes(size: int) -> str:
    """A limit, for a message."""
    for unit, name in ((2**30, "GiB"), (2**20, "MiB")):
        if size >= unit:
            return f"{size / unit:g} {name}"
    return f"{size:,} bytes"


@contextmanager
def open_bytes(file: str) -> Iterator[tuple[BinaryIO, bytes]]:
    """The stream, and the bytes that were taken from it already. Raises `ConfigError`."""
    try:
        with _open(file) as stream:
            yield stream, _await_writer(stream.fileno(), file)
    except FileNotFoundError:
        raise ConfigError(Problem("there is no such file. Check the path.", file)) from None
    except OSError as error:
        cause = "it is a folder" if os.path.isdir(file) else error.strerror or error
        message = f"this cannot be read: {cause}. Name a file that you can read."
        raise ConfigError(Problem(message, file)) from None


def read_bytes(path: str | os.PathLike[str]) -> bytes:
    file = os.fspath(path)
    with open_bytes(file) as (stream, taken):
        about = os.fstat(stream.fileno())
        if about.st_size > MAX_FILE_BYTES:
            message = f"this file is over the limit of {in_bytes(MAX_FILE_BYTES)}. Split it."
            raise ConfigError(Problem(message, file))
        blocks = [taken + stream.read(about.st_size)]
        size = 0
        while block := stream.read(_BLOCK):
            blocks.append(block)
            if (size := size + len(block)) > MAX_PIPE_BYTES:
                message = (
                    f"this has not ended after {in_bytes(MAX_PIPE_BYTES)}, the limit for a pipe "
                    "or a device. Name a file."
                )
                raise ConfigError(Problem(message, file))
        return b"".join(blocks)


def _open(file: str) -> BinaryIO:
    # Opening a named pipe would otherwise wait for a writer that may never come.
    no_wait = getattr(os, "O_NONBLOCK", 0)
    try:
        return open(for_system(file), "rb", opener=lambda to, flags: os.open(to, flags | no_wait))
    except ValueError as error:
        raise OSError(0, str(error)) from None


def _await_writer(descriptor: int, file: str) -> bytes:
    """A slow writer is waited for, but a named pipe that has none is refused."""
    if not hasattr(os, "O_NONBLOCK"):
        return b""
    taken = b""
    if stat.S_ISFIFO(os.fstat(descriptor).st_mode):
        import selectors

        with selectors.DefaultSelector() as selector, suppress(BlockingIOError):
            selector.register(descriptor, selectors.EVENT_READ)
            if not selector.select(WRITER_WAIT_SECONDS) and not (taken := os.read(descriptor, 1)):
                message = "this is a pipe that nothing writes to. Start its writer first."
                raise ConfigError(Problem(message, file))
    os.set_blocking(descriptor, True)
    return taken

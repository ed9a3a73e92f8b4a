"""The caller's files, packed for a worker. They unpack below one folder, and nowhere else.

Each keeps its whole path below that folder, so `../shared` and a folder's name work as before.
"""

import io
import os
import zipfile
from collections.abc import Iterable
from pathlib import PurePosixPath, PureWindowsPath

from trialrun.core.errors import ConfigError, Problem
from trialrun.inputs.files import in_bytes

MAX_BYTES = 256 * 2**20


def portable(path: str) -> str:
    """As a worker on any system can read it."""
    return os.path.splitdrive(path)[1].replace(os.sep, "/")


def pack(paths: Iterable[str]) -> bytes:
    """`paths` are absolute. A folder is packed empty."""
    buffer, size = io.BytesIO(), 0
    with zipfile.ZipFile(
        buffer, "w", zipfile.ZIP_DEFLATED, compresslevel=1, strict_timestamps=False
    ) as archive:
        for path in paths:
            try:
                if (
                    size := size + (os.path.getsize(path) if os.path.isfile(path) else 0)
                ) > MAX_BYTES:
                    raise ConfigError(
                        f"the suite's code, sources and cassettes are over {in_bytes(MAX_BYTES)}, "
                        "the limit for a cluster. Split the suite, or use --shard."
                    )
                if name := portable(path).lstrip("/"):
                    archive.write(path, name)
            except (OSError, UnicodeError) as error:
                cause = getattr(error, "strerror", None) or "its name is not UTF-8"
                message = f"this cannot be sent to the workers: {cause}. Correct that, or move it."
                raise ConfigError(Problem(message, path)) from None
    return buffer.getvalue()


def unpack(zipped: bytes, root: str) -> None:
    """Into an empty folder. It makes no links. Raises `OSError` or `ValueError`."""
    try:
        with zipfile.ZipFile(io.BytesIO(zipped)) as archive:
            for entry in archive.infolist():
                name = (PureWindowsPath if os.name == "nt" else PurePosixPath)(entry.filename)
                if name.anchor or ".." in name.parts:
                    raise ValueError(f"{entry.filename} lies outside the run's folder")
                path = archive.extract(entry, root)
                if not entry.is_dir() and (entry.external_attr >> 16) & 0o100:
                    os.chmod(path, 0o700)
    except zipfile.BadZipFile as error:
        raise ValueError(str(error)) from None

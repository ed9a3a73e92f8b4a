"""Digests that tell whether a suite's files have changed."""

import hashlib
from collections.abc import Iterable


def hash_files(paths: Iterable[str]) -> str | None:
    """SHA-256 of each file's hex SHA-256 and a newline, in order. `None` if one cannot be read."""
    whole = hashlib.sha256()
    try:
        for path in paths:
            with open(path, "rb") as file:
                whole.update(hashlib.file_digest(file, "sha256").hexdigest().encode() + b"\n")
    except OSError:
        return None
    return f"sha256:{whole.hexdigest()}"

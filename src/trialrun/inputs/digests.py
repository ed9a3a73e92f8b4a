"""Digests that tell whether a suite's files have changed."""

import hashlib
import os
from collections.abc import Iterable


def hash_file(path: str) -> str | None:
    """Its hex SHA-256. `None` if it cannot be read, or is a pipe that reading would use up."""
    if not os.path.isfile(path):
        return None
    try:
        with open(path, "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return None


def hash_files(paths: Iterable[str]) -> str | None:
    """SHA-256 of each file's hex SHA-256 and a newline, in order. `None` if one cannot be read."""
    whole = hashlib.sha256()
    for path in paths:
        if (digest := hash_file(path)) is None:
            return None
        whole.update(f"{digest}\n".encode())
    return f"sha256:{whole.hexdigest()}"

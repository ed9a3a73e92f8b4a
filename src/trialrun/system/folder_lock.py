"""One process at a time changes a folder. The lock leaves no file there, even after a kill."""

import os
import sqlite3
import sys
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager


@contextmanager
def locked(folder: str) -> Iterator[None]:
    """Makes the folder if it is missing, and waits for its turn."""
    os.makedirs(folder, exist_ok=True)
    if sys.platform == "win32":
        # A folder cannot be locked there, so one database stands for all of them.
        file = os.path.join(tempfile.gettempdir(), "trialrun-folders.lock")
        with closing(sqlite3.connect(file, timeout=600, isolation_level=None)) as held:
            held.execute("BEGIN EXCLUSIVE")
            yield
    else:
        import fcntl

        descriptor = os.open(folder, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield
        finally:
            # A child that was forked meanwhile holds the descriptor too.
            fcntl.flock(descriptor, fcntl.LOCK_UN)
            os.close(descriptor)

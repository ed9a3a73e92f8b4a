"""Writes each trial as it finishes, or in batches where they come by the hundred a second.

Batches are written on a thread of its own, so no agent can hold one back by blocking the loop.
"""

import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import chain
from pathlib import Path

# A finished trial is in the file within this time, and the time of one write.
PAUSE_SECONDS = 0.2
# Past this the caller writes, and so waits for the disk.
MAX_WAITING_CHARACTERS = 2_000_000
# How many trials a second are written one by one.
SINGLE_WRITES = 100
_MAX_BATCH = 1000

# id, suite, position, status, outcome, transcript
Row = tuple[int, int, int, str, str, str]


class Journal:
    """Every method raises the `sqlite3.Error` of a write that failed, even of an earlier one."""

    def __init__(self, connection: sqlite3.Connection, file: Path | None) -> None:
        self._connection = connection
        self._last_id = connection.execute("SELECT max(id) FROM trials").fetchone()[0] or 0
        self._waiting: list[Row] = []
        self._characters = 0
        self._failure: sqlite3.Error | None = None
        self._lock = threading.Lock()
        self._has_rows, self._closing = threading.Event(), threading.Event()
        self._thread: threading.Thread | None = None
        self._second, self._added, self._was_busy = 0, 0, False
        if file is not None:
            self._thread = threading.Thread(target=self._keep_writing, args=(file,), daemon=True)
            self._thread.start()

    def add(self, suite: int, position: int, status: str, outcome: str, transcript: str) -> int:
        """Returns the id that its row will have."""
        self._last_id += 1
        self._waiting.append((self._last_id, suite, position, status, outcome, transcript))
        self._characters += len(outcome) + len(transcript)
        if (second := int(time.monotonic())) != self._second:
            self._was_busy = second == self._second + 1 and self._added > SINGLE_WRITES
            self._second, self._added = second, 0
        self._added += 1
        is_calm = self._added <= SINGLE_WRITES and not self._was_busy
        is_due = is_calm or self._characters > MAX_WAITING_CHARACTERS
        if is_due or self._failure:
            self.flush()
        if not self._has_rows.is_set():
            self._has_rows.set()
        return self._last_id

    def flush(self) -> None:
        with self._lock:
            self._write_waiting()

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """For any other write. It comes after every trial so far, and happens whole or not."""
        with self._lock:
            self._write_waiting()
            with self._connection:
                self._connection.execute("BEGIN")
                yield self._connection

    def close(self) -> None:
        self._closing.set()
        self._has_rows.set()
        if self._thread is not None:
            self._thread.join()
        self.flush()

    def _keep_writing(self, file: Path) -> None:
        while self._has_rows.wait() and not self._closing.wait(PAUSE_SECONDS):
            self._has_rows.clear()
            try:
                self.flush()
                # So that the file holds them without its log, if it is copied after a kill. This
                # waits for the disk, so it has a connection of its own, and no lock of ours.
                with closing(sqlite3.connect(file)) as own:
                    own.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()
            except sqlite3.Error as error:
                self._failure = error
                return
            if self._closing.is_set():
                return

    def _write_waiting(self) -> None:
        if self._failure is not None:
            raise self._failure
        self._characters, left = 0, len(self._waiting)
        most = min(_MAX_BATCH, self._connection.getlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER) // 6)
        while left:
            rows = self._waiting[: min(left, most)]
            # One statement: `executemany` would wait for the interpreter's lock after each row.
            values = ",".join(["(?,?,?,?,?,?)"] * len(rows))
            self._connection.execute(f"INSERT INTO trials VALUES {values}", [*chain(*rows)])
            del self._waiting[: len(rows)]
            left -= len(rows)

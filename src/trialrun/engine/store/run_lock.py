"""One process at a time writes a run. The system drops the lock of a process that is killed."""

import sqlite3
from contextlib import suppress
from pathlib import Path

from trialrun.core.errors import ConfigError, Problem


class RunLock:
    """An empty database beside the run's: SQLite's locks work alike on every system."""

    def __init__(self, run_file: Path) -> None:
        run_file = run_file.resolve()
        self._file = run_file.with_name(f"{run_file.name}-lock")
        self._held = sqlite3.connect(
            self._file, timeout=0, isolation_level=None, check_same_thread=False
        )
        try:
            self._held.executescript("PRAGMA journal_mode=OFF; BEGIN EXCLUSIVE")
        except sqlite3.Error as error:
            self._held.close()
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                raise
            message = "this run is still going, in another process. Wait for it, or stop it."
            raise ConfigError(Problem(message, str(run_file))) from None

    def release(self) -> None:
        self._held.close()
        with suppress(OSError):
            self._file.unlink()

"""A suite runs at most once, however many processes want its results and whichever of them dies."""

import os
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from hashlib import sha256
from pathlib import Path

import msgspec

from trialrun.core.errors import ConfigError
from trialrun.core.report import Run
from trialrun.core.values import jsondata
from trialrun.engine.store.reader import RunFile
from trialrun.inputs.atomic import write_atomically

CUT_SHORT = (
    "the suite's run was cut short, so evidence is missing. It is not started again, which would "
    "repeat its trials. See `trialrun runs` for those that finished."
)


class _Note(msgspec.Struct):
    file: str | None = None
    problem: str = CUT_SHORT


def run_once(folder: str, key: str, start: Callable[[], Run]) -> Run:
    """The first caller runs it, and the rest wait and read. Raises `ConfigError` for them all."""
    os.makedirs(folder, mode=0o700, exist_ok=True)
    note = Path(folder, sha256(os.fsencode(key)).hexdigest())
    with _locked(note.with_suffix(".lock")):
        if not note.exists():
            # This is what the others find if we die.
            _write(note, _Note())
            try:
                run = start()
            except ConfigError as error:
                _write(note, _Note(problem=str(error)))
                raise
            _write(note, _Note(file=run.file))
            return run
    left = jsondata.decode_exact(note.read_bytes(), _Note)
    if left.file is None:
        raise ConfigError(left.problem)
    return RunFile(Path(left.file)).run()


def _write(path: Path, note: _Note) -> None:
    with write_atomically(path) as file:
        file.write(jsondata.encode_exact(note).decode())


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    """SQLite's lock works on every system, and ends with the process that holds it."""
    # Short waits, since Ctrl-C cannot interrupt one.
    with closing(sqlite3.connect(path, timeout=0.2, isolation_level=None)) as connection:
        while True:
            try:
                connection.execute("BEGIN EXCLUSIVE")
                break
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                    raise
        yield

"""Where a report may go. This is settled before anything runs, and it is never a user's input."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from trialrun.core.errors import ConfigError
from trialrun.inputs.atomic import is_stream
from trialrun.reports.formats import FORMATS
from trialrun.system.streams import STDOUT

_SUITE_KEY = re.compile(rb"""(^|[{,])(\xef\xbb\xbf)?\s*["']?(trialrun|kindlm)["']?\s*:\s*1""", re.M)
_INPUT_SUFFIXES = (".yaml", ".yml", ".py", ".csv", ".tsv", ".xlsx", ".xlsm", ".jsonl", ".ndjson")


class Target:
    """One report option. Its path is fixed at once, since an agent may change folder.

    `asked_by` is the suite's key that asks for the report, where no option does.
    """

    def __init__(self, format_name: str, typed: str, asked_by: str | None = None) -> None:
        self._asked_by = asked_by or f"--{format_name}"
        self.format_name = format_name
        self.typed = typed
        self.path = Path(typed).absolute()
        self.is_discarded = same_file(typed, os.devnull)
        self.is_stdout = typed == "-" or (not self.is_discarded and same_file(typed, STDOUT))

    def __str__(self) -> str:
        return f"{self._asked_by} {self.typed}"

    def clashes_with(self, other: "Target") -> bool:
        if self.is_stdout or other.is_stdout:
            return self.is_stdout and other.is_stdout
        same_name = os.path.realpath(self.path) == os.path.realpath(other.path)
        return not self.is_discarded and (same_name or same_file(self.path, other.path))

    def check(self, sources: Iterable[Path] | None) -> None:
        """Where the suite's sources are unknown, any file but an old report could be one."""
        if self.is_stdout or is_stream(self.path):
            return
        try:
            obstacle = self._obstacle(sources)
        except OSError as error:
            obstacle = f"cannot be written ({error.strerror})"
        if obstacle:
            raise ConfigError(f"{self} {obstacle}. Choose another file for the report.")

    def _obstacle(self, sources: Iterable[Path] | None) -> str | None:
        path = Path(os.path.realpath(self.path))
        if path.is_dir() or self.typed.endswith(("/", os.sep)):
            return "names a folder"
        folder = next(parent for parent in path.parents if parent.exists())
        if not folder.is_dir():
            return f"cannot be written, because {folder} is not a folder"
        if not os.access(folder, os.W_OK | os.X_OK):
            return f"cannot be written, because {folder} is read-only"
        if any(same_file(path, source) for source in sources or ()):
            return "would overwrite a file that the suite is read from"
        if path.exists() and (kind := _kind_of_input(path, suspect_all=sources is None)):
            return f"would overwrite {kind}"
        return None


def same_file(one: str | Path, other: str | Path | int) -> bool:
    try:
        first = os.stat(one)
        # Windows gives every device and pipe the number 0.
        return os.path.samestat(first, os.stat(other)) and (first.st_ino != 0 or one == other)
    except (OSError, ValueError):
        return False


def _kind_of_input(path: Path, *, suspect_all: bool) -> str | None:
    """What an existing file is, if it is something that a report must not replace."""
    name = path.name.lower()
    if name.endswith(".baseline.json"):
        return "a baseline"
    if name.endswith(".seal.json") or any(p.name.endswith(".cassettes") for p in path.parents[:2]):
        return "a seal or a cassette"
    with path.open("rb") as file:
        head = file.read(65536)
    if not head or head.startswith(tuple(known.opening for known in FORMATS.values())):
        return None
    if head.startswith(b"SQLite format 3"):
        return "a stored run or another database"
    if _SUITE_KEY.search(head):
        return "a suite"
    if name.endswith(_INPUT_SUFFIXES) or name == ".env":
        return "what looks like a suite, a dataset or code"
    return "a file that the suite may need" if suspect_all else None

"""A suite's cassettes on disk. A file is replaced whole, or not at all."""

import os
from collections.abc import Callable, Iterable
from contextlib import suppress

from trialrun.core.errors import ConfigError, Problem
from trialrun.inputs.atomic import write_atomically
from trialrun.inputs.text import read_text
from trialrun.replay.cassettes import cassette
from trialrun.replay.cassettes.cassette import Cassette, Recording

# Reading them all checks them. Past this many, they are read again when needed.
_KEPT_IN_MEMORY = 2000


class CassetteFolder:
    def __init__(self, path: str) -> None:
        self.path = path
        # An agent may change the working folder.
        self._absolute = os.path.abspath(path)
        self._names = set(cassette_names(path))
        self._read: dict[str, Cassette] = {}

    def check(self, cases: Iterable[str]) -> list[Problem]:
        problems = []
        for case in cases if self._names else ():
            try:
                self._load(case)
            except ConfigError as error:
                problems += error.problems
        return problems

    def find(self, case: str, variant: str, repeat: int) -> Recording | None:
        trials = self.recordings(case)
        return next((t for t in trials if t.variant == variant and t.repeat == repeat), None)

    def recordings(self, case: str) -> list[Recording]:
        return self._load(case).trials if self._names else []

    def save(self, case: str, new: Recording, *, sealed: bool) -> None:
        """Raises `OSError`. A recording with nothing in it takes the old one away."""
        # Another run may have written to it since, as for another variant.
        self._read.pop(case, None)
        if os.path.exists(os.path.join(self._absolute, name := cassette.file_name(case))):
            self._names.add(name)
        old = self.find(case, new.variant, new.repeat)
        is_empty = not (new.has_agent or new.judge_calls)
        if is_empty if old is None else new.is_like(old):
            return
        others = [
            t for t in self.recordings(case) if (t.variant, t.repeat) != (new.variant, new.repeat)
        ]
        self._write(case, others if is_empty else [*others, new], sealed)

    def prune(self, is_used: Callable[[str, Recording], bool]) -> int:
        """Drop the recordings that are not used, and count them. Other files are left alone."""
        dropped = 0
        for name in sorted(self._names):
            with suppress(ConfigError):
                found = self._parse(name)
                kept = [trial for trial in found.trials if is_used(found.case, trial)]
                if cassette.file_name(found.case) == name and len(kept) < len(found.trials):
                    dropped += len(found.trials) - len(kept)
                    self._write(found.case, kept, found.sealed is not None)
        return dropped

    def _load(self, case: str) -> Cassette:
        if (found := self._read.get(case)) is not None:
            return found
        if (name := cassette.file_name(case)) not in self._names:
            return Cassette(cassette.FORMAT, case, [])
        found = self._parse(name)
        if len(self._read) < _KEPT_IN_MEMORY:
            self._read[case] = found
        return found

    def _parse(self, name: str) -> Cassette:
        text = read_text(os.path.join(self._absolute, name))
        return cassette.parse(text, os.path.join(self.path, name))

    def _write(self, case: str, trials: list[Recording], sealed: bool) -> None:
        name = cassette.file_name(case)
        self._read.pop(case, None)
        if not trials:
            os.unlink(os.path.join(self._absolute, name))
            self._names.discard(name)
            return
        with write_atomically(os.path.join(self._absolute, name)) as file:
            file.write(cassette.render(Cassette(cassette.FORMAT, case, trials), sealed=sealed))
        self._names.add(name)


def cassette_names(path: str) -> list[str]:
    try:
        return [name for name in os.listdir(path) if name.endswith(".json")]
    except OSError:
        return []


def default_folder(suite_file: str) -> str:
    return f"{os.path.splitext(suite_file)[0]}.cassettes"

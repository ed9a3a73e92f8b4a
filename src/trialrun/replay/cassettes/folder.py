"""A suite's cassettes on disk. A file is replaced whole or not at all, by one run at a time."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any

from trialrun.core.errors import ConfigError, Problem
from trialrun.inputs.atomic import write_atomically
from trialrun.inputs.text import read_bytes, read_text
from trialrun.replay.cassettes import cassette_file, packing, shared_parts
from trialrun.replay.cassettes.cassette import Recording, file_name
from trialrun.replay.cassettes.cassette_file import Cassette, Key
from trialrun.replay.cassettes.packing import Packed
from trialrun.replay.cassettes.shared_parts import SharedParts, json_names
from trialrun.system.folder_lock import locked

# Reading them all checks them. Past this many bytes, they are read again when needed.
_KEPT_IN_MEMORY = 8 * 2**20


class CassetteFolder:
    """`suite` names the recordings that are made here. Writing may raise `OSError`."""

    def __init__(self, path: str, suite: str = "") -> None:
        self.path = path
        self._suite = suite
        # An agent may change the working folder.
        self._absolute = os.path.abspath(path)
        self._names = set(json_names(path))
        self._parts = SharedParts(path)
        self._kept: dict[str, Cassette] = {}
        self._kept_bytes = 0
        self._last: Cassette | None = None
        self._successors: dict[str, str] = {}
        self._has_written = False

    def check(self, cases: Iterable[str]) -> list[Problem]:
        problems = []
        for case in cases if self._names else ():
            try:
                for _ in self.recordings(case):
                    pass
            except ConfigError as error:
                problems += [problem for problem in error.problems if problem not in problems]
                continue
            if self._last and self._kept_bytes + self._last.size <= _KEPT_IN_MEMORY:
                self._kept[self._last.case] = self._last
                self._kept_bytes += self._last.size
        return problems

    def find(self, case: str, variant: str, repeat: int) -> Recording | None:
        """The suite's own, or else another's, since a suite may have been renamed."""
        if not self._names:
            return None
        cassette = self._load(case)
        keys = [key for key in cassette.keys if key[1:] == (variant, repeat)]
        keys.sort(key=lambda key: key.suite != self._suite)
        return self._recording(cassette, keys[0]) if keys else None

    def recordings(self, case: str) -> Iterator[Recording]:
        cassette = self._load(case)
        for key in sorted(cassette.keys, key=lambda key: key.suite != self._suite):
            yield self._recording(cassette, key)

    def mentions(self, *texts: bytes) -> bool:
        for name in self._names:
            with suppress(ConfigError):
                data = read_bytes(os.path.join(self._absolute, name))
                if any(text in data for text in texts):
                    return True
        return False

    def repeats(self, case: str, variant: str) -> set[int]:
        return {key.repeat for key in self._load(case).keys if key.variant == variant}

    def save(self, case: str, new: Recording, *, sealed: bool, converts: bool = False) -> None:
        """A recording with nothing in it takes the old one away.

        One that is like the old leaves the file alone, unless it `converts` one of format 1.
        """
        key, known = Key(self._suite, new.variant, new.repeat), self._load(case)
        is_empty = not (new.has_agent or new.judge_calls)
        if key not in known.keys and is_empty:
            return
        is_current = known.is_sealed == sealed and not (converts and known.is_format_1)
        if is_current and key in known.keys and self._recording(known, key) == new:
            return
        parts: dict[str, Any] = {}
        packed = packing.pack(new, None if sealed else parts)
        with locked(self._absolute):
            # Another run may have written to it since.
            recordings = self._packed(self._read(file_name(case), case), sealed, parts)
            old = recordings.pop(key, None)
            if old and is_current and not known.is_format_1 and old.is_like(packed):
                self._parts.write(parts)
                return
            if old:
                self._successors.update(
                    zip(old.details.shared, packed.details.shared, strict=False)
                )
            self._write(case, recordings | ({} if is_empty else {key: packed}), sealed, parts)

    def prune(self, is_used: Callable[[str, str, int], bool]) -> int:
        """Drop the suite's unused recordings, and count them. Other files are left alone."""
        dropped = 0
        for name in sorted(self._names):
            with suppress(ConfigError), locked(self._absolute):
                found, parts = self._read(name, ""), dict[str, Any]()
                own = (key for key in found.keys if key.suite == self._suite)
                unused = [key for key in own if not is_used(found.case, key.variant, key.repeat)]
                if unused and file_name(found.case) == name:
                    every = self._packed(found, found.is_sealed, parts)
                    kept = {key: packed for key, packed in every.items() if key not in unused}
                    self._write(found.case, kept, found.is_sealed, parts)
                    dropped += len(unused)
        return dropped

    def drop_unused_parts(self) -> None:
        """After the last write. A file that cannot be read may need any part, so all stay."""
        if not self._has_written:
            return
        with suppress(ConfigError, OSError), locked(self._absolute):
            used: set[str] = set()
            for name in json_names(self._absolute):
                text = read_text(os.path.join(self._absolute, name))
                used |= cassette_file.shared_digests_in(text)
            self._parts.drop_unused(used, self._successors)

    def _recording(self, cassette: Cassette, key: Key) -> Recording:
        if cassette.size > _KEPT_IN_MEMORY:
            cassette.forget_unpacked()
        return cassette.recording(key)

    def _load(self, case: str) -> Cassette:
        if self._last is None or self._last.case != case:
            self._last = self._kept.get(case) or self._read(file_name(case), case)
            self._last.case = case
        return self._last

    def _read(self, name: str, case: str) -> Cassette:
        cassette = Cassette(case, os.path.join(self.path, name), self._parts.read)
        if os.path.lexists(path := os.path.join(self._absolute, name)):
            cassette.read(read_text(path), self._suite)
        return cassette

    def _packed(self, cassette: Cassette, sealed: bool, parts: dict[str, Any]) -> dict[Key, Packed]:
        if cassette.packed and cassette.is_sealed == sealed:
            return cassette.packed
        shared = None if sealed else parts
        return {key: packing.pack(cassette.recording(key), shared) for key in cassette.keys}

    def _write(
        self, case: str, recordings: dict[Key, Packed], sealed: bool, parts: dict[str, Any]
    ) -> None:
        name = file_name(case)
        self._kept.pop(case, None)
        self._last, self._has_written = None, True
        if not recordings:
            with suppress(FileNotFoundError):
                os.unlink(os.path.join(self._absolute, name))
            self._names.discard(name)
            return
        self._parts.write(parts)
        with write_atomically(os.path.join(self._absolute, name)) as file:
            file.write(cassette_file.render(case, recordings, sealed=sealed))
        self._names.add(name)


def cassette_names(path: str) -> list[str]:
    """The folder's files, with the parts that they share."""
    parts = json_names(os.path.join(path, shared_parts.FOLDER))
    return json_names(path) + [os.path.join(shared_parts.FOLDER, name) for name in parts]


def default_folder(suite_file: str) -> str:
    return f"{os.path.splitext(suite_file)[0]}.cassettes"

"""The prompts and tool definitions that a folder's cassettes share, one to a file.

A cassette names a part by the digest of its value. The file's name is only the digest that it first
had: an edited prompt takes over its old file, so that a diff shows the edit.
"""

import os
from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any

from msgspec import Struct

from trialrun.core.errors import ConfigError, Problem
from trialrun.core.values.jsondata import encode_exact
from trialrun.inputs.atomic import write_atomically
from trialrun.inputs.own_formats import parse_own_format
from trialrun.inputs.text import read_text
from trialrun.replay.cassettes import packing
from trialrun.replay.cassettes.cassette import digest_of
from trialrun.replay.cassettes.cassette_file import FORMAT, REMEDY

# No suite's subfolder has this name, since those have no dot or end in a digest.
FOLDER = "shared.parts"


class _Part(Struct):
    format: int
    value: Any


def json_names(path: str) -> list[str]:
    try:
        return sorted(name for name in os.listdir(path) if name.endswith(".json"))
    except OSError:
        return []


class SharedParts:
    def __init__(self, folder: str) -> None:
        self._shown = os.path.join(folder, FOLDER)
        self._folder = os.path.abspath(self._shown)
        self._names: dict[str, str] | None = None
        self._missing: set[str] = set()
        self._written: set[str] = set()
        self.read = lru_cache(maxsize=64)(self._read)

    def _read(self, digest: str) -> bytes:
        """A part is gone where another branch changed it. The recording then misses."""
        name = (self._names or {}).get(digest, f"{digest}.json")
        value = self._holds(name, digest)
        if value is None and digest not in self._missing:
            self._names = {found: name for name, found in self._digests().items()}
            value = self._holds(self._names.get(digest, name), digest)
        if value is None:
            self._missing.add(digest)
            value = f"(the part {digest}, which is no longer in {self._shown})"
        return encode_exact(value)

    def write(self, parts: Mapping[str, Any]) -> None:
        if self._names is None:
            self._names = {digest: name for name, digest in self._digests().items()}
        for digest, value in parts.items():
            name = self._names.get(digest, f"{digest}.json")
            while self._holds(name, digest) is None:
                if os.path.exists(path := os.path.join(self._folder, name)):
                    name = f"{digest}-{os.urandom(2).hex()}.json"
                    continue
                with write_atomically(path) as file:
                    text = packing.rendered({"format": FORMAT, "value": packing.readable(value)}, 0)
                    file.write(text.decode() + "\n")
                self._written.add(name)
                self._missing.discard(digest)
                self.read.cache_clear()
                break
            self._names[digest] = name

    def drop_unused(self, used: Collection[str], successors: Mapping[str, str]) -> None:
        """`successors` has, for a part's digest, that of the part which took its place."""
        digests = self._digests()
        new = {digests[name]: name for name in self._written if name in digests}
        for name, digest in digests.items():
            path = os.path.join(self._folder, name)
            if digest in used:
                continue
            if successors.get(digest) in used and (moved := new.pop(successors[digest], None)):
                os.replace(os.path.join(self._folder, moved), path)
            else:
                os.unlink(path)
        self._names, self._written = None, set()
        with suppress(OSError):
            os.rmdir(self._folder)

    def _digests(self) -> dict[str, str]:
        return {name: digest_of(self._value(name)) for name in json_names(self._folder)}

    def _holds(self, name: str, digest: str) -> Any:
        value = self._value(name) if os.path.isfile(os.path.join(self._folder, name)) else None
        return value if digest_of(value) == digest else None

    def _value(self, name: str) -> Any:
        text, file = read_text(os.path.join(self._folder, name)), os.path.join(self._shown, name)
        part = parse_own_format(text, file, _Part, FORMAT, "part of a cassette", REMEDY)
        try:
            return packing.expand(encode_exact(part.value), packing.Details(), self.read)
        except (ValueError, LookupError, RecursionError):
            raise ConfigError(
                Problem(f"this part of a cassette is damaged. {REMEDY}", file)
            ) from None

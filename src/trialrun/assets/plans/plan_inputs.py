"""What a plan is made of is checked whole before it is used, and no id leaves its folder."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path, PureWindowsPath
from typing import Any

from trialrun.core.errors import ConfigError, Problem
from trialrun.core.values.text import fold_name, one_edit_apart
from trialrun.inputs.located import LocatedMap, unlocated
from trialrun.inputs.shapes import Place, Record, Shape
from trialrun.inputs.text import as_warning, read_text
from trialrun.inputs.validation import read_shape
from trialrun.inputs.yamlfile import parse_yaml

FileOrMapping = str | os.PathLike[str] | Mapping[str, Any]


class SidecarRecord(Record):
    """Other tools keep their own keys in a sidecar, so only a slip for a known key is refused."""

    def check(self, value: Any, at: Place) -> Any:
        kept = LocatedMap(at.line)
        for key, item in value.items():
            if any(one_edit_apart(fold_name(str(key)), fold_name(known)) for known in self.fields):
                kept.put(key, item, at.key(key, value).line)
        return super().check(kept, at)


def validated(shape: Shape, value: Any, name: str = "") -> Any:
    written = dict(value) if isinstance(value, Mapping) else value
    return unlocated(read_shape(shape, written, name))


def loaded(shape: Shape, source: FileOrMapping) -> Any:
    """A mapping, or a JSON or YAML file, as `shape` reads it."""
    if not isinstance(source, str | os.PathLike):
        return validated(shape, source)
    file, problems = os.fspath(source), list[Problem]()
    written = parse_yaml(read_text(file, as_warning), file, problems)
    return unlocated(read_shape(shape, written, "", file, 1, problems))


def files_for(domain: str, folder: str, suffixes: Iterable[str]) -> list[str]:
    """The files in `folder` that are named after a domain. An id may name a subfolder."""
    # Windows' rules are the wider: both slashes divide, and a drive is an anchor.
    named = PureWindowsPath(domain)
    if not (named.anchor or ".." in named.parts or "\0" in domain):
        paths = (os.path.join(folder, domain + suffix) for suffix in suffixes)
        files = [path for path in paths if os.path.isfile(path)]
        if all(Path(file).resolve().is_relative_to(Path(folder).resolve()) for file in files):
            return files
    raise ConfigError(f"the id '{domain}' leads out of the folder {folder}. Use a plain name.")

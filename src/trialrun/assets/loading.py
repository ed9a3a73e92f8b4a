"""Domains and personas by name. No name leaves its folder, and no fallback hides a broken file."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple

from trialrun.assets.containers import DOMAIN_SUFFIXES, read_domain
from trialrun.assets.personas import Persona, parse_persona
from trialrun.core.domain import Domain
from trialrun.core.errors import ConfigError, Problem
from trialrun.core.values import jsondata
from trialrun.core.values.text import suggest
from trialrun.inputs.domains import DomainLike, parse_domain
from trialrun.inputs.text import as_warning, read_text

Folder = str | os.PathLike[str] | None
DomainFallbacks = Mapping[str, DomainLike | str] | None
PersonaFallbacks = Mapping[str, Persona | Mapping[str, Any] | str] | None


class SkippedDomain(NamedTuple):
    name: str
    reason: str


class DomainBatch(NamedTuple):
    """Both lists are in the order asked for."""

    loaded: list[Domain]
    skipped: list[SkippedDomain]


def list_domains(folder: Folder = None) -> list[str]:
    """The names of the `.json` and `.kdna` files in `folder` (`~/.kdna`), sorted."""
    return [file.name for file in _files(_root(folder)) if file.suffix.lower() in DOMAIN_SUFFIXES]


def load_domain(name: str, folder: Folder = None, *, fallbacks: DomainFallbacks = None) -> Domain:
    """The file `name`, `name.json` or `name.kdna`, or with no such file, its fallback."""
    _require_plain_name(name, "domain")
    root, fallbacks = _root(folder), fallbacks or {}
    has_suffix = name.lower().endswith(DOMAIN_SUFFIXES)
    names = [name] if has_suffix else [name + suffix for suffix in DOMAIN_SUFFIXES]
    for file in names:
        if _is_there(root / file):
            return read_domain(root / file)
    for key in (name, *names):
        if key in fallbacks:
            return parse_domain(fallbacks[key])
    raise _not_found("domain", name, root, [*list_domains(root), *fallbacks])


def load_domains(
    names: Iterable[str], folder: Folder = None, *, fallbacks: DomainFallbacks = None
) -> DomainBatch:
    """Load each as `load_domain` does. One that cannot be loaded is skipped, with the reason."""
    batch = DomainBatch([], [])
    for name in [names] if isinstance(names, str) else names:
        try:
            batch.loaded.append(load_domain(name, folder, fallbacks=fallbacks))
        except ConfigError as error:
            batch.skipped.append(SkippedDomain(name, str(error)))
    return batch


def list_personas(folder: Folder = None, *, fallbacks: PersonaFallbacks = None) -> list[str]:
    """The ids of the files in `folder/personas`, sorted, and then of the other fallbacks."""
    ids = [file.stem for file in _files(_root(folder) / "personas") if file.suffix == ".json"]
    return list(dict.fromkeys([*ids, *(fallbacks or ())]))


def load_persona(id: str, folder: Folder = None, *, fallbacks: PersonaFallbacks = None) -> Persona:
    """The file `folder/personas/ID.json`, or if there is none, its entry in `fallbacks`."""
    _require_plain_name(id, "persona")
    file = _root(folder) / "personas" / f"{id}.json"
    if _is_there(file):
        return parse_persona(read_text(file, as_warning), file=str(file))
    if fallbacks and id in fallbacks:
        return parse_persona(fallbacks[id])
    raise _not_found("persona", id, file.parent, list_personas(folder, fallbacks=fallbacks))


def _root(folder: Folder) -> Path:
    return Path(os.path.expanduser("~/.kdna" if folder is None else folder))


def _require_plain_name(name: object, what: str) -> None:
    """By the rules of every system, so that a name means the same on each."""
    if (
        not isinstance(name, str)
        or not name.strip(". ")
        or any(character in name for character in "/\\\0")
        or PureWindowsPath(name).drive
    ):
        raise ConfigError(
            f"{jsondata.show(name, 80)} is not the name of a {what}. "
            "Give a name with no slash or drive, and pass its folder separately."
        )


def _is_there(file: Path) -> bool:
    """Also true where that cannot be known, so that reading it reports why."""
    try:
        file.lstat()
    except (OSError, ValueError) as error:
        return not isinstance(error, FileNotFoundError)
    return True


def _files(folder: Path) -> list[Path]:
    try:
        return sorted(file for file in folder.iterdir() if file.is_file())
    except FileNotFoundError:
        return []
    except OSError as error:
        message = f"this cannot be listed: {error.strerror}. Name a folder that you can read."
        raise ConfigError(Problem(message, str(folder))) from None


def _not_found(what: str, name: str, folder: Path, known: list[str]) -> ConfigError:
    remedy = suggest(name, known) if known else "Add its file, or pass a fallback."
    return ConfigError(Problem(f"there is no {what} '{name}' here. {remedy}", str(folder)))

"""A folder of Markdown. The files that are hashed are the files that are read, and no others."""

import hashlib
import os
from collections.abc import Mapping
from dataclasses import dataclass

from trialrun.core.errors import ConfigError, Problem
from trialrun.core.values.templates import from_system
from trialrun.inputs.text import read_bytes, read_text
from trialrun.retrieval.aliases import Aliases
from trialrun.retrieval.markdown import Document, parse_document

_OTHER_SUFFIXES = (".md", ".markdown", ".mdx")


@dataclass(frozen=True, slots=True, kw_only=True)
class Corpus:
    """`root` is absolute, and `documents` are sorted by path."""

    root: str
    documents: tuple[Document, ...]
    aliases: Aliases
    warnings: tuple[str, ...]


def corpus_hash(root: str | os.PathLike[str]) -> str:
    """SHA-256 over the relative path, NUL, the bytes and NUL of each `.md` file."""
    digest = hashlib.sha256()
    for path, file in _list_files(os.fspath(root))[0].items():
        digest.update(b"%s\0%s\0" % (os.fsencode(path), read_bytes(file)))
    return f"sha256:{digest.hexdigest()}"


def load_corpus(root: str | os.PathLike[str]) -> Corpus:
    """Raises `ConfigError`, which names every file that cannot be read or repeats an id."""
    folder = os.fspath(root)
    files, left_out = _list_files(folder)
    if not files:
        message = "this folder has no .md files. Name the folder that holds the documents."
        raise ConfigError(Problem(message, folder))
    documents: dict[str, Document] = {}
    problems: list[Problem] = []
    decisions: list[Problem] = []
    homes = {from_system(path): file for path, file in files.items()}
    for path, file in sorted(files.items()):
        try:
            document = parse_document(read_text(file, decisions.append), from_system(path), file)
        except ConfigError as error:
            problems += error.problems
            continue
        if (first := documents.setdefault(document.id, document)) is not document:
            message = (
                f"the id '{document.id}' is also that of {homes[first.path]}. "
                "Give each its own id in its front matter."
            )
            problems.append(Problem(message, file))
    if problems:
        raise ConfigError(problems)
    warnings = list(map(str, decisions))
    if left_out:
        more = f" and {len(left_out) - 3} more" if len(left_out) > 3 else ""
        rule = "Only files that end in .md are read, and links to folders are not followed."
        warnings.insert(0, f"left out of the corpus: {', '.join(left_out[:3])}{more}. {rule}")
    return Corpus(
        root=os.path.abspath(folder),
        documents=tuple(documents.values()),
        aliases=Aliases(documents.values()),
        warnings=tuple(warnings),
    )


def _list_files(root: str) -> tuple[Mapping[str, str], list[str]]:
    """The files by relative path, sorted by its components; and what only looks like a part."""
    if not os.path.isdir(root):
        raise ConfigError(Problem("there is no such folder. Name the corpus's folder.", root))
    found: list[tuple[tuple[str, ...], str]] = []
    left_out: list[str] = []
    pending: list[tuple[tuple[str, ...], str]] = [((), root)]
    while pending:
        parts, folder = pending.pop()
        try:
            with os.scandir(folder) as listing:
                entries = [entry for entry in listing if not entry.name.startswith(".")]
        except OSError as error:
            message = f"this folder cannot be read: {error.strerror}. Check its permissions."
            raise ConfigError(Problem(message, folder)) from None
        for entry in entries:
            if entry.is_dir(follow_symlinks=False):
                pending.append(((*parts, entry.name), entry.path))
            elif entry.is_symlink() and os.path.isdir(entry.path):
                left_out.append(entry.path)
            elif entry.name.endswith(".md"):
                found.append(((*parts, entry.name), entry.path))
            elif entry.name.lower().endswith(_OTHER_SUFFIXES):
                left_out.append(entry.path)
    return {"/".join(parts): file for parts, file in sorted(found)}, sorted(left_out)

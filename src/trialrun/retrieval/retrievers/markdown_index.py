"""Searches a corpus in memory, on SQLite FTS5. A query is only ever words, never FTS syntax."""

import posixpath
import re
import sqlite3
import unicodedata
from collections import defaultdict
from collections.abc import Mapping, Sequence
from urllib.parse import unquote

import regex

from trialrun.core.errors import ConfigError
from trialrun.retrieval.aliases import Aliases
from trialrun.retrieval.markdown import Document

_WEIGHTS = {"id": 4, "title": 3, "tags": 2.5, "path": 2, "headings": 1.5, "body": 1}
_SEARCH = (
    "SELECT rowid FROM words WHERE words MATCH ? "
    f"ORDER BY bm25(words, {', '.join(map(str, _WEIGHTS.values()))}), rowid"
)

_BEYOND_ASCII = re.compile(r"[^\x00-\x7f]+")
# Accents, soft hyphens and variation selectors. The marks that spell other scripts are kept.
_IGNORED = re.compile("[\u0300-\u036f\u00ad\ufe00-\ufe0f]")
_SEPARATORS = regex.compile(r"[^\p{L}\p{N}\p{M}]+")
# Scripts in which a space does not end each word. Their characters are indexed one by one.
_UNSPACED = regex.compile(
    r"[\p{scx=Han}\p{scx=Hiragana}\p{scx=Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]+"
)
# Ends a run of them, so that a word is not found across punctuation. No query can hold it.
_END_OF_RUN = "\ue000"
_LINK = re.compile(r"\[([^\[\]]*)\]\(<?([^()#>\s]*)")
_LIKE_AN_ID = re.compile(r"(?=.*[\d_-])[\w./-]+")
_DECORATION = "`*_[]()<>\"'.,:; "


class SearchIndex:
    """Ties keep the order of `documents`."""

    def __init__(self, documents: Sequence[Document]) -> None:
        self._documents, self._aliases = documents, Aliases(documents)
        self._types = {document.id: document.type for document in documents}
        # It is built before the run's loop starts, which may be on another thread.
        self._database = sqlite3.connect(":memory:", check_same_thread=False)
        columns = ", ".join(_WEIGHTS)
        try:
            self._database.execute(
                f"CREATE VIRTUAL TABLE words USING fts5({columns}, content='', tokenize='ascii')"
            )
        except sqlite3.OperationalError as error:
            self.close()
            raise ConfigError(
                f"the built-in retriever needs SQLite's FTS5, which this Python lacks ({error}). "
                "Use another build of Python, or name your own retriever."
            ) from None
        with self._database:
            self._database.executemany(
                f"INSERT INTO words(rowid, {columns}) VALUES (?{', ?' * len(_WEIGHTS)})",
                ((row, *map(_indexed, _fields(one))) for row, one in enumerate(documents)),
            )
            self._database.execute("INSERT INTO words(words) VALUES ('optimize')")

    def search(self, query: str, of_type: str | None = None) -> list[str]:
        """The document that the query names, then those where each of its words starts a word."""
        terms = _terms(query)
        rows = self._database.execute(_SEARCH, (" AND ".join(terms),)) if terms else ()
        found = [self._documents[row].id for (row,) in rows]
        if named := self._aliases.resolve(query.strip()):
            found = [named, *(id for id in found if id != named)]
        return found if of_type is None else [id for id in found if self._types[id] == of_type]

    def close(self) -> None:
        self._database.close()


def _fields(document: Document) -> tuple[str, ...]:
    tags, headings = "\n".join(document.tags), "\n".join(document.headings)
    path = document.path.removesuffix(".md")
    return "\n".join(document.aliases), document.title, tags, path, headings, document.body


def _fold(text: str) -> str:
    """Without case, width or accents, and with spaces for all that is no part of a word."""
    bare = _IGNORED.sub("", unicodedata.normalize("NFKD", text).casefold())
    return _SEPARATORS.sub(" ", unicodedata.normalize("NFC", bare))


def _indexed(text: str) -> str:
    """SQLite's tokenizer splits and folds ASCII, and takes all else as letters."""

    def spell(found: re.Match[str]) -> str:
        return _UNSPACED.sub(lambda run: f" {' '.join(run[0])} {_END_OF_RUN} ", _fold(found[0]))

    return text if text.isascii() else _BEYOND_ASCII.sub(spell, text)


def _terms(query: str) -> list[str]:
    words = _fold(query)
    phrases = [f'"{" ".join(run)}"' for run in _UNSPACED.findall(words)]
    prefixes = [f'"{word}"*' for word in _UNSPACED.sub(" ", words).split()]
    return list(dict.fromkeys(phrases + prefixes))


def incoming_references(documents: Sequence[Document]) -> dict[str, list[str]]:
    """For each id, the other documents that list it: by relationship heading, and then by id."""
    aliases = Aliases(documents)
    by_path = {document.path: document.id for document in documents}
    incoming = defaultdict(list)
    for document in documents:
        for relationship, line in document.references:
            for target in _targets(line, document, aliases, by_path):
                if target != document.id:
                    incoming[target].append((relationship, document.id))
    return {
        target: list(dict.fromkeys(source for _, source in sorted(sources)))
        for target, sources in incoming.items()
    }


def _targets(
    line: str, source: Document, aliases: Aliases, by_path: Mapping[str, str]
) -> list[str]:
    """A line lists names between commas, or starts with one name or with a link to a document."""
    if whole := aliases.resolve(line):
        return [whole]
    listed = [part.strip(_DECORATION) for part in line.split(",")]
    # An id that is not in the corpus does not make a sentence of the list.
    if all(not name or aliases.owners(name) or _LIKE_AN_ID.fullmatch(name) for name in listed):
        return [*filter(None, map(aliases.resolve, listed))]
    if link := _LINK.match(line):
        path = posixpath.normpath(posixpath.join(posixpath.dirname(source.path), unquote(link[2])))
        if path in by_path:
            return [by_path[path]]
        line = link[1]
    # A sentence may happen to start with a word that is some file's stem.
    first = [word.strip(_DECORATION) for word in line.split()[:1]]
    first = [word for word in first if word in aliases.ids or not word.isalpha()]
    return [*filter(None, map(aliases.resolve, (line.strip(_DECORATION), *first)))][:1]

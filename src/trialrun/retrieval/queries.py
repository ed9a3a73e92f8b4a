"""A query set is read whole or refused, with every problem. No query is skipped."""

import hashlib
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from trialrun.core.errors import ConfigError, Problem
from trialrun.core.values.text import nearest
from trialrun.inputs.shapes import (
    INVALID,
    Either,
    ListOf,
    MapOf,
    Number,
    Place,
    Reading,
    Record,
    Text,
)
from trialrun.inputs.text import Warn, read_bytes, unheard
from trialrun.retrieval.json_files import read_json


@dataclass(frozen=True, slots=True)
class Query:
    """One case of a query set. `relevant` maps ids to grades, and 1 or more is relevant."""

    id: str
    tool: str
    query: str
    category: str
    relevant: Mapping[str, int]
    must_not_return: tuple[str, ...] = ()
    type: str | None = None
    # Where it was written, for messages.
    file: str | None = field(default=None, compare=False, repr=False)
    line: int | None = field(default=None, compare=False, repr=False)

    @property
    def wanted(self) -> list[str]:
        return [document for document, grade in self.relevant.items() if grade >= 1]


_TEXT = Text()
_CASE = Record(
    {
        "id": (_TEXT, "Unique in the file."),
        "tool": (_TEXT, "The retriever's tool that is asked."),
        "query": (_TEXT, "What it is asked."),
        "category": (_TEXT, "The group that the case is averaged in."),
        "relevant": (
            Either(ListOf(_TEXT), MapOf(Number(-1000, 1000, whole=True), empty=False)),
            "The ids that should come back, or their grades.",
        ),
        "must_not_return": (ListOf(_TEXT, empty=True), "Ids that must stay out of the top 5."),
        "type": (_TEXT, "A filter for searches."),
    },
    required=("id", "tool", "query", "category", "relevant"),
)
_OPTIONAL = ("must_not_return", "type")
# Other keys are the user's own notes, unless they may be meant as a check.
_NEGATIVE_WORDS = ("must", "negativ", "forbid", "exclu")
# Words that only suggest a check where they name a list, as in should_not_return.
_NEGATIVE_LIST = re.compile(
    r"(?<![a-z])(not?|non|never|dont|neg|bad)(?![a-z])"
    r"|irrelev|unwant|unexpect|avoid|banned|block|den(y|ied)|disallow|prohibit|distract"
)


def query_set_hash(path: str | os.PathLike[str]) -> str:
    return f"sha256:{hashlib.sha256(read_bytes(path)).hexdigest()}"


def load_queries(path: str | os.PathLike[str], *, warn: Warn = unheard) -> list[Query]:
    """Raises `ConfigError`."""
    file, problems = os.fspath(path), list[Problem]()
    written = read_json(file, warn)
    at = Place(Reading(_CASE, file, problems), "cases")
    cases = written.get("cases") if isinstance(written, dict) else written
    if not isinstance(cases, list) or not cases:
        message = 'this has no cases. Write a list of them, or {"cases": [...]}.'
        raise ConfigError(Problem(message, file, 1))
    queries: dict[str, Query] = {}
    for index, case in enumerate(cases):
        place = at.item(index, cases)
        if (query := _read_case(case, place)) is None:
            continue
        if query.id in queries:
            place.refuse(f"repeats the id '{query.id}'. Give each case its own.")
        queries[query.id] = query
    if problems:
        raise ConfigError(problems)
    return list(queries.values())


def _read_case(case: Any, at: Place) -> Query | None:
    if isinstance(case, dict):
        for key in list(case):
            if _is_note(key, case) or (key in _OPTIONAL and case[key] is None):
                del case[key]
    fields = _CASE.read(case, at)
    if fields is INVALID or not fields.sound:
        return None
    relevant = fields["relevant"]
    query = Query(
        fields["id"],
        fields["tool"],
        fields["query"],
        fields["category"],
        dict(relevant) if isinstance(relevant, dict) else dict.fromkeys(relevant, 1),
        tuple(dict.fromkeys(fields.get("must_not_return", ()))),
        fields.get("type"),
        at.reading.file,
        at.line,
    )
    if not query.wanted:
        at.key("relevant", fields).refuse("has no grade of 1 or more. Mark a relevant id.")
    for document in query.must_not_return:
        if query.relevant.get(document, 0) >= 1:
            at.refuse(f"has '{document}' in both relevant and must_not_return. Keep one.")
    return query


def _is_note(key: str, case: Mapping[str, Any]) -> bool:
    if key in _CASE.fields or any(word in key.lower() for word in _NEGATIVE_WORDS):
        return False
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", key).lower()
    if isinstance(case[key], list) and _NEGATIVE_LIST.search(words):
        return False
    meant = nearest(key, _CASE.fields, 0.75)
    return meant is None or (meant in case and meant != "must_not_return")

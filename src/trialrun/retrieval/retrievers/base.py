"""What a benchmark needs of a retriever. A reply that holds no ranking is an error, not a miss."""

import math
from collections.abc import Mapping, Sequence
from numbers import Integral, Real
from typing import Any
from uuid import UUID

from trialrun.core.agent import Session
from trialrun.core.errors import Problem
from trialrun.core.values import jsondata, paths
from trialrun.core.values.text import suggest
from trialrun.retrieval.queries import Query


class Retriever:
    """Whatever answers queries. `sources` are the files that define it."""

    def __init__(self, sources: Sequence[str] = ()) -> None:
        self.sources = list(sources)

    def problems(self, queries: Sequence[Query]) -> list[Problem]:
        """Why `queries` cannot be asked, each with its remedy."""
        return []

    def prepare(self) -> None:
        """Load code or build an index, before anything runs. Raises `ConfigError`."""

    def secrets(self, env: Mapping[str, str]) -> Mapping[str, str]:
        """The retriever's credentials, by name, to be kept out of all that is stored."""
        return {}

    async def retrieve(self, query: Query, session: Session) -> list[str]:
        """Ids in rank order. An exception means that the retriever broke."""
        raise NotImplementedError

    async def close(self) -> None:
        """Let go of what the run held, on the run's loop."""


def unknown_tools(queries: Sequence[Query], known: Sequence[str], owner: str) -> list[Problem]:
    """One problem a tool, however many queries name it."""
    first = {query.tool: query for query in reversed(queries) if query.tool not in known}
    return [
        problem_with(query, f"uses the tool '{tool}', which {owner} lacks. {suggest(tool, known)}")
        for tool, query in sorted(first.items())
    ]


def problem_with(query: Query, complaint: str) -> Problem:
    return Problem(f"query '{query.id}' {complaint}", query.file, query.line)


def ranking_of(value: Any, ids_path: str | None = None) -> list[str]:
    """The ids as text, in their order and with their repeats. Raises `ValueError`."""
    if ids_path is not None:
        try:
            value = paths.lookup(value, ids_path)
        except KeyError:
            raise ValueError(f"it has nothing at the idsPath '{ids_path}'") from None
    value = _unwrapped(value)
    if not isinstance(value, Sequence) or isinstance(value, str | bytes | bytearray):
        kind = "nothing" if value is None else f"a {type(value).__name__}"
        raise ValueError(f"it gave {kind}, not a list of ids in rank order")
    return [item if type(item) is str else _id_of(item, rank) for rank, item in enumerate(value, 1)]


def _unwrapped(value: Any) -> Any:
    """NumPy's, pandas' and PyTorch's values know their own plain form."""
    return value.tolist() if callable(getattr(value, "tolist", None)) else value


def _id_of(item: Any, rank: int) -> str:
    item = _unwrapped(item)
    if isinstance(item, str | UUID):
        return jsondata.as_text(item)
    if isinstance(item, Real) and not isinstance(item, bool):
        # A table's column of whole numbers often holds them as floats.
        if isinstance(item, Integral) or float(item).is_integer():
            return str(math.trunc(item))
        if math.isfinite(item):
            return str(item)
    kind = "nothing" if item is None else f"a {type(item).__name__}"
    raise ValueError(f"it gave {kind} at rank {rank}, where an id is text or a number")

"""Gathers a run's lines by query, and never holds the whole run in memory."""

import io
import itertools
import marshal
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import IO, Any, NamedTuple

from trialrun.core.errors import ConfigError, Problem
from trialrun.retrieval.trec.files import Rows, shown

# How many lines of a scattered run wait in memory before they go to a temporary file.
HELD_LINES = 100_000
# One query's lines are all in memory at once.
MAX_RESULTS = 2_000_000


class Results(NamedTuple):
    """All that a run lists for one query, in the order of the file."""

    query: bytes
    documents: list[bytes]
    scores: list[float]
    lines: list[int]


class Scattered(Exception):
    """A query came up again after another, so what was given for it was incomplete."""


def adjacent_results(run: Iterable[Rows], file: str) -> Iterator[Results]:
    """For a run whose queries each have their lines together. Raises `Scattered` otherwise."""
    seen: set[bytes] = set()
    current: Results | None = None
    for rows in run:
        start = 0
        for query, repeats in itertools.groupby(rows.queries):
            if current is None or query != current.query:
                if query in seen:
                    raise Scattered
                if current is not None:
                    yield current
                seen.add(query)
                current = Results(query, [], [], [])
            end = start + len(list(repeats))
            current.documents.extend(rows.documents[start:end])
            current.scores.extend(rows.scores[start:end])
            current.lines.extend(rows.lines[start:end])
            start = end
            if len(current.lines) > MAX_RESULTS:
                message = (
                    f"query {shown(query)} has over {MAX_RESULTS:,} lines in a row. "
                    "List only its best documents."
                )
                raise ConfigError(Problem(message, file, current.lines[MAX_RESULTS]))
    if current is not None:
        yield current


def scattered_results(run: Iterable[Rows]) -> Iterator[Results]:
    """For a run in any order."""
    with tempfile.TemporaryFile() as stream:
        shelf = _Shelf(stream)
        held: dict[bytes, list[Any]] = defaultdict(list)
        waiting = 0
        for rows in run:
            entries = zip(rows.documents, rows.scores, rows.lines, strict=True)
            for query, entry in zip(rows.queries, entries, strict=True):
                held[query] += entry
            waiting += len(rows.queries)
            if waiting >= HELD_LINES:
                shelf.take_over(held)
                waiting = 0
        shelf.take_over(held)
        for query in shelf.latest:
            flat = shelf.read(query)
            yield Results(query, flat[::3], flat[1::3], flat[2::3])


class _Shelf:
    """Lists on disk. Each part names the place of the one before, so memory holds only the last."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream
        self.latest: dict[bytes, tuple[int, int]] = {}

    def take_over(self, held: dict[bytes, list[Any]]) -> None:
        offset = self._stream.seek(0, io.SEEK_END)
        for query, part in held.items():
            size = self._stream.write(marshal.dumps((self.latest.get(query), part)))
            self.latest[query] = (offset, size)
            offset += size
        held.clear()

    def read(self, query: bytes) -> list[Any]:
        parts = []
        place: tuple[int, int] | None = self.latest[query]
        while place is not None:
            self._stream.seek(place[0])
            place, part = marshal.loads(self._stream.read(place[1]))
            parts.append(part)
        return list(itertools.chain.from_iterable(reversed(parts)))

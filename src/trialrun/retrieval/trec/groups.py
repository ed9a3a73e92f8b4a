"""Gathers a run's lines by query, and never holds the whole run in memory."""

import itertools
import marshal
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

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
    """Each query's results, if each has its lines together. Raises `Scattered` otherwise."""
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
    """Each query's results, from a run in any order, by way of a temporary file."""
    held: dict[bytes, list[Any]] = defaultdict(list)
    # Each part on disk names the offset and size of the one before, so memory holds only the last.
    latest: dict[bytes, tuple[int, int]] = {}
    with tempfile.TemporaryFile() as stream:

        def spill() -> None:
            for query, part in held.items():
                record = marshal.dumps((latest.get(query), part))
                latest[query] = (stream.tell(), stream.write(record))
            held.clear()

        waiting = 0
        for rows in run:
            entries = zip(rows.documents, rows.scores, rows.lines, strict=True)
            for query, entry in zip(rows.queries, entries, strict=True):
                held[query] += entry
            waiting += len(rows.queries)
            if waiting >= HELD_LINES:
                spill()
                waiting = 0
        spill()
        for query, place in latest.items():
            parts = []
            while place:
                stream.seek(place[0])
                place, part = marshal.loads(stream.read(place[1]))
                parts.append(part)
            flat = list(itertools.chain.from_iterable(reversed(parts)))
            yield Results(query, flat[::3], flat[1::3], flat[2::3])

"""Scores a TREC run as `trec_eval -c` does: every judged query is in the mean, and no other."""

import math
import os
from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

from trialrun.core.errors import ConfigError, Problem
from trialrun.inputs.streams import StreamedFile, streamed
from trialrun.measures.ranking import Hits, Irrelevant, Measure, parse_measure
from trialrun.retrieval.trec.files import (
    MAX_QRELS_BYTES,
    MAX_RUN_BYTES,
    read_qrels,
    read_run,
    shown,
)
from trialrun.retrieval.trec.groups import Results, Scattered, adjacent_results, scattered_results

DEFAULT_MEASURES = ("AP", "RR", "P@10", "R@100", "nDCG@10")
_BPREF = Measure("Bpref")

# The grades of the relevant documents of each judged query, and for Bpref those of grade 0.
_Relevant = Mapping[bytes, Mapping[bytes, int]]


@dataclass(frozen=True)
class TrecScores:
    """Unrounded values by measure. `per_query` has every judged query, sorted by id."""

    overall: dict[str, float]
    per_query: dict[str, dict[str, float]]
    warnings: list[str]
    qrels_hash: str
    run_hash: str


def score_run(
    qrels_path: str | os.PathLike[str],
    run_path: str | os.PathLike[str],
    measures: Sequence[str] = DEFAULT_MEASURES,
) -> TrecScores:
    """Take the measures of a run. Raises `ConfigError`, with the file and line where it has one."""
    chosen = _parse_measures(measures)
    with streamed(qrels_path, MAX_QRELS_BYTES) as qrels:
        relevant, qrels_hash = _relevant_in(qrels, least=0 if _BPREF in chosen else 1), qrels.hash()
    with streamed(run_path, MAX_RUN_BYTES) as run:
        try:
            scored = _score_each(adjacent_results(read_run(run), run.name), relevant, chosen, run)
        except Scattered:
            scored = _score_each(scattered_results(read_run(run)), relevant, chosen, run)
        run_hash = run.hash()
    if not scored:
        raise run.refusal("this run lists no documents. Check what wrote it.")
    if scored.keys().isdisjoint(relevant):
        raise run.refusal(
            f"none of its queries ({_some(scored)}) is judged in {qrels.name} ({_some(relevant)}). "
            "Check that the two files belong together and spell ids alike."
        )
    names = [measure.name for measure in chosen]
    per_query = {
        query.decode(): scored.get(query) or dict.fromkeys(names, 0.0) for query in sorted(relevant)
    }
    overall = {
        name: math.fsum(values[name] for values in per_query.values()) / len(per_query)
        for name in names
    }
    warnings = [*_warnings(relevant, scored), *map(str, [*qrels.decisions, *run.decisions])]
    return TrecScores(overall, per_query, warnings, qrels_hash, run_hash)


def _parse_measures(names: Sequence[str]) -> list[Measure]:
    measures, problems = [], []
    for name in dict.fromkeys([names] if isinstance(names, str) else names):
        try:
            measures.append(parse_measure(name))
        except ValueError as error:
            problems.append(Problem(str(error)))
    if problems or not measures:
        raise ConfigError(problems or "there is no measure to take. Name one, such as nDCG@10.")
    return measures


def _relevant_in(qrels: StreamedFile, least: int) -> _Relevant:
    relevant = read_qrels(qrels)
    for query, grades in relevant.items():
        relevant[query] = {document: grade for document, grade in grades.items() if grade >= least}
    if not any(any(grades.values()) for grades in relevant.values()):
        raise qrels.refusal(
            "no document is judged relevant, so every run would score 0. "
            "Give some a grade of 1 or more."
        )
    return relevant


def _score_each(
    queries: Iterable[Results], relevant: _Relevant, measures: list[Measure], run: StreamedFile
) -> dict[bytes, dict[str, float]]:
    """The values of each query in the run. One that is not judged has none."""
    named = [(measure.name, measure.of_hits) for measure in measures]
    scored: dict[bytes, dict[str, float]] = {}
    for results in queries:
        scores = dict(zip(results.documents, results.scores, strict=True))
        if len(scores) < len(results.documents):
            _refuse_repeat(results, run)
        if (grades := relevant.get(results.query)) is None:
            scored[results.query] = {}
            continue
        judged, ideal = _hits(scores, grades), sorted(filter(None, grades.values()), reverse=True)
        hits = [hit for hit in judged if hit[1]]
        zeros = Irrelevant([rank for rank, grade in judged if not grade], len(grades) - len(ideal))
        scored[results.query] = {name: take(hits, ideal, zeros) for name, take in named}
    return scored


def _hits(scores: Mapping[bytes, float], grades: Mapping[bytes, int]) -> Hits:
    """Rank by score, then by id, both descending. Ids are sorted only if a relevant one ties."""
    ascending = sorted(scores.values())
    with_ids: list[tuple[float, bytes]] = []
    hits = []
    for document in grades.keys() & scores.keys():
        score = scores[document]
        below = bisect_left(ascending, score)
        if bisect_right(ascending, score) > below + 1:
            with_ids = with_ids or sorted(zip(scores.values(), scores, strict=True))
            below = bisect_left(with_ids, (score, document))
        hits.append((len(scores) - below, grades[document]))
    return sorted(hits)


def _refuse_repeat(results: Results, run: StreamedFile) -> None:
    first_lines: dict[bytes, int] = {}
    for document, line in zip(results.documents, results.lines, strict=True):
        if (first := first_lines.setdefault(document, line)) != line:
            raise run.refusal(
                f"document {shown(document)} is listed for query {shown(results.query)} "
                f"on line {first} too. Keep one.",
                line,
            )


def _warnings(relevant: _Relevant, in_run: Collection[bytes]) -> list[str]:
    odd = {
        "in the run but not judged, and so left out": [q for q in in_run if q not in relevant],
        "judged but not in the run, and so scored 0": [q for q in relevant if q not in in_run],
        "without a relevant document, and so scored 0": [
            q for q in relevant if not any(relevant[q].values())
        ],
    }
    return [
        f"{len(queries):,} {'query is' if len(queries) == 1 else 'queries are'} {what}: "
        f"{_some(queries)}"
        for what, queries in odd.items()
        if queries
    ]


def _some(queries: Collection[bytes]) -> str:
    return ", ".join(map(shown, sorted(queries)[:5])) + (", ..." if len(queries) > 5 else "")

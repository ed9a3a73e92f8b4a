"""Each query's figures, and their means. A mean that a missing result belongs to is `None`."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from operator import itemgetter
from typing import Any, NamedTuple

from trialrun.core.version import __version__
from trialrun.gates.evidence import Reading, fold, mean
from trialrun.measures.grouping import grouped
from trialrun.measures.ranking import hits_in, ideal_of, parse_measure, violations
from trialrun.retrieval.queries import Query

CUTOFFS = (1, 3, 5)
PLACES = 6
NEGATIVES = "negative_violations"
GROUPS = ("by_category", "by_tool")

AT_K = {f"{kind}_at_{k}": f"{kind.upper()}@{k}" for kind in "pr" for k in CUTOFFS}
RANKING = {"mrr": "RR", "map": "AP", "ndcg": "nDCG"}
MEASURES = {name: parse_measure(measure) for name, measure in (AT_K | RANKING).items()}
IN_GROUPS = ("p_at_1", "r_at_5")


class Metric(NamedTuple):
    """A mean's place in `metrics`. In the scope `overall`, `group` is empty."""

    scope: str
    group: str
    name: str

    def __str__(self) -> str:
        return ".".join(filter(None, self))


@dataclass(frozen=True, slots=True, kw_only=True)
class Row:
    """One query's figures. `best` is what a perfect ranking scores, and 1 where it has no entry.

    With an `error` there are no `values`. A TREC query has no `query`.
    """

    id: str
    values: Mapping[str, float]
    best: Mapping[str, float] = field(default_factory=dict)
    query: Query | None = None
    returned: Sequence[str] = ()
    # Relevant ids that are not in the top 5, and hard negatives that are.
    missed: Sequence[str] = ()
    violations: Sequence[str] = ()
    error: str | None = None

    def reading(self, name: str) -> Reading:
        if self.error is not None:
            return 0.0, self.best.get(name, 1.0)
        return self.values[name], self.values[name]

    def group(self, scope: str) -> str:
        if scope == "overall" or self.query is None:
            return ""
        return self.query.category if scope == "by_category" else self.query.tool


def score_query(
    query: Query,
    returned: Sequence[str],
    error: str | None = None,
    id_of: Callable[[str], str] = str,
) -> Row:
    """Names compare by `id_of`, so the query and the retriever may use different aliases."""
    grades = {
        id_of(name): grade for name, grade in sorted(query.relevant.items(), key=itemgetter(1))
    }
    best = _measure(grades, sorted(grades, key=lambda id: -grades[id]))
    if error is not None:
        return Row(id=query.id, values={}, best=best, query=query, error=error)
    ranked = list(map(id_of, returned))
    banned = {id_of(name): name for name in query.must_not_return}
    return Row(
        id=query.id,
        values=_measure(grades, ranked),
        best=best,
        query=query,
        returned=returned,
        missed=[name for name in query.wanted if id_of(name) not in ranked[:5]],
        violations=sorted(banned[id] for id in violations(ranked, banned)),
    )


def _measure(grades: Mapping[str, int], ranked: Sequence[str]) -> dict[str, float]:
    hits, ideal = hits_in(ranked, grades), ideal_of(grades)
    return {name: measure.of_hits(hits, ideal) for name, measure in MEASURES.items()}


def mean_of(rows: Iterable[Row], name: str) -> Reading:
    """The mean with missing results at their worst and best, rounded as the scorecard is."""
    worst, best = fold([row.reading(name) for row in rows], mean)
    return round(worst, PLACES), round(best, PLACES)


def metadata(n_queries: int, **hashes: str | None) -> dict[str, Any]:
    now = datetime.now(UTC).isoformat(timespec="microseconds")
    return {"version": __version__, **hashes, "n_queries": n_queries, "generated_at": now}


@dataclass(kw_only=True)
class Scorecard:
    """A benchmark's results. `errors` holds, by query id, why the retriever gave none."""

    rows: Sequence[Row] = field(repr=False)
    metadata: dict[str, Any] = field(default_factory=dict)
    warnings: Sequence[str] = ()
    # What the config gives a floor, and so joins `metrics`.
    floored: Iterable[Metric] = ()

    def __post_init__(self) -> None:
        self.rows = sorted(self.rows, key=lambda row: row.id)
        self.floored = frozenset(self.floored)
        scopes = ("overall",) if self.is_trec else ("overall", *GROUPS)
        self._members = grouped(((s, row.group(s)), row) for row in self.rows for s in scopes)

    @property
    def is_trec(self) -> bool:
        return self.rows[0].query is None

    @property
    def names(self) -> list[str]:
        """Every figure that each query has."""
        return list(self.rows[0].values if self.is_trec else MEASURES)

    def rows_in(self, metric: Metric) -> Sequence[Row]:
        """The rows behind a metric: none for one that this run lacks."""
        return self._members.get(metric[:2], []) if metric.name in self.names else []

    @property
    def errors(self) -> dict[str, str]:
        return {row.id: row.error for row in self.rows if row.error is not None}

    @cached_property
    def metrics(self) -> dict[str, Any]:
        if self.is_trec:
            return {"overall": self._means("overall", "", self.names)}
        negatives = None if self.errors else sum(len(row.violations) for row in self.rows)
        metrics = {"overall": self._means("overall", "", AT_K) | {NEGATIVES: negatives}}
        groups = sorted(self._members)
        return metrics | {
            scope: {name: self._means(scope, name, IN_GROUPS) for at, name in groups if at == scope}
            for scope in GROUPS
        }

    @property
    def ranking(self) -> dict[str, float | None]:
        """MRR, MAP and nDCG of a query set. A TREC run has its own in `metrics`."""
        return {} if self.is_trec else {name: _known(self.rows, name) for name in RANKING}

    @property
    def per_query(self) -> list[dict[str, Any]]:
        return [self._fields(row) for row in self.rows]

    def _means(self, scope: str, group: str, usual: Iterable[str]) -> dict[str, Any]:
        return {
            name: _known(self._members[scope, group], name)
            for name in self.names
            if name in usual or Metric(scope, group, name) in self.floored
        }

    def _fields(self, row: Row) -> dict[str, Any]:
        figures = {name: _known([row], name) for name in (self.names if self.is_trec else AT_K)}
        if (query := row.query) is None:
            return {"id": row.id, **figures}
        answered = row.error is None
        return {
            "id": row.id,
            "tool": query.tool,
            "category": query.category,
            "returned": list(row.returned) if answered else None,
            "relevant": query.wanted,
            **({"must_not_return": list(query.must_not_return)} if query.must_not_return else {}),
            **figures,
            "violations": list(row.violations) if answered else None,
            **({} if answered else {"error": row.error}),
        }


def _known(rows: Sequence[Row], name: str) -> float | None:
    return mean_of(rows, name)[0] if all(row.error is None for row in rows) else None

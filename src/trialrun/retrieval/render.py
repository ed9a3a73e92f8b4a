"""A scorecard as text or JSON, laid out as `decided eval` does. Users' text stays on its line."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from trialrun.core.values.text import visible
from trialrun.gates.evidence import mean
from trialrun.retrieval.gate import Decision
from trialrun.retrieval.json_files import render_json_value
from trialrun.retrieval.scorecard import AT_K, CUTOFFS, IN_GROUPS, NEGATIVES, Scorecard

_UNKNOWN = "n/a"
_WORDS = {"fail": "FAIL", "not_run": "NOT RUN"}


def render_json(scorecard: Scorecard) -> str:
    ranking = {} if scorecard.is_trec else {"ranking": scorecard.ranking}
    rest = {"metadata": scorecard.metadata, "per_query": scorecard.per_query}
    return render_json_value({"metrics": scorecard.metrics, **ranking, **rest})


def render_text(scorecard: Scorecard, *, per_query: bool = False) -> str:
    if scorecard.is_trec:
        return _join(_trec(scorecard, per_query))
    metrics = scorecard.metrics
    sections = {
        "Overall": _overall(metrics["overall"]),
        "By category": _table(metrics["by_category"], IN_GROUPS),
        "By tool": _table(metrics["by_tool"], IN_GROUPS),
        "Violations": _violations(scorecard),
    }
    if per_query:
        sections["By query"] = _table({row["id"]: row for row in scorecard.per_query}, list(AT_K))
    return "\n".join(
        _join([title, *(f"  {line}" for line in lines)]) for title, lines in sections.items()
    )


def render_decision(decision: Decision) -> str:
    """The failures, then the rules that could not be decided, then the queries at fault."""
    if decision.passed:
        return "trialrun retrieval: gate PASS\n"
    lines = [
        f"{word} {result.name}: {result.reason}"
        for status, word in _WORDS.items()
        for result in decision.results
        if result.status == status
    ]
    causes = {
        r.details["metric"]: r.details["queries"] for r in decision.results if r.details["queries"]
    }
    for metric, queries in causes.items():
        lines += ["", f"Queries behind {metric}", *(f"  {query}" for query in queries)]
    return _join(lines)


def _join(lines: Iterable[str]) -> str:
    return "".join(visible(line, "terminal").replace("\n", "\\n") + "\n" for line in lines)


def _cell(value: float | None) -> str:
    return f"{_UNKNOWN if value is None else format(value, '.3f'):>8}"


def _overall(figures: Mapping[str, Any]) -> Iterator[str]:
    names = [f"{kind}_at_{k}" for k in CUTOFFS for kind in "pr"]
    yield "".join(f"{AT_K[name]:>8}" for name in names)
    yield "".join(_cell(figures[name]) for name in names)
    yield f"{NEGATIVES}: {_UNKNOWN if figures[NEGATIVES] is None else figures[NEGATIVES]}"


def _table(groups: Mapping[str, Mapping[str, Any]], names: Iterable[str]) -> Iterator[str]:
    width = max(map(len, groups))
    # The headings stand one place to the left of the figures.
    yield " " * width + "".join(f"{AT_K[name]:>8}" for name in names)[1:]
    for group, figures in groups.items():
        yield group.ljust(width) + "".join(_cell(figures[name]) for name in names)


def _violations(scorecard: Scorecard) -> Iterator[str]:
    offenders = [row for row in scorecard.rows if row.violations]
    for row in offenders:
        yield (
            f"{row.id} ({row.group('by_tool')}): returned {list(row.violations)} in top-5 "
            f"[returned={list(row.returned)}]"
        )
    if errors := scorecard.errors:
        yield f"unknown for the queries with no result ({len(errors):,})"
    elif not offenders:
        yield "none"


def _trec(scorecard: Scorecard, per_query: bool) -> Iterator[str]:
    """As trec_eval prints them: measure, query or `all`, and value."""
    width = max(map(len, scorecard.names))
    for row in scorecard.rows if per_query else ():
        yield from (f"{name:<{width}}\t{row.id}\t{value:.4f}" for name, value in row.values.items())
    for name in scorecard.names:
        overall = mean([row.values[name] for row in scorecard.rows])
        yield f"{name:<{width}}\tall\t{overall:.4f}"

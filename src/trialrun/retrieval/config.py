"""The gate's two files. A floor or a baseline that could not be enforced is refused."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from trialrun.core.errors import ConfigError, Problem
from trialrun.core.score import require_amount, require_share
from trialrun.inputs.atomic import write_or_refuse
from trialrun.inputs.shapes import MapOf, Number, Place, Record, Shape
from trialrun.inputs.validation import read_shape
from trialrun.measures.ranking import parse_measure
from trialrun.retrieval.json_files import read_json, render_json_value
from trialrun.retrieval.scorecard import GROUPS, MEASURES, NEGATIVES, Metric, Scorecard

Baseline = Mapping[Metric, float]


@dataclass(frozen=True, slots=True, kw_only=True)
class Config:
    tolerance: float = 0.0
    negative_limit: int = 0
    floors: Mapping[Metric, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        require_share(self.tolerance, "tolerance")
        require_amount(self.negative_limit, NEGATIVES, whole=True)
        for metric, floor in self.floors.items():
            require_amount(floor, f"the floor of {metric}")


class _TrecFigures(MapOf):
    def check(self, value: Any, at: Place) -> Any:
        for name in value:
            try:
                parse_measure(name)
            except ValueError as error:
                at.key(name, value).report(f"{at.path}: {error}")
        return super().check(value, at)


_COUNT = (Number(whole=True), "Hard negatives in the top 5.")


def load_config(path: str | os.PathLike[str], *, trec: bool = False) -> Config:
    """The gate's config. With `trec`, floors name measures like `nDCG@10`. Raises `ConfigError`."""
    floors = _scopes(Number(), trec, {}) | ({} if trec else {NEGATIVES: _COUNT})
    shape = Record(
        {
            "tolerance": (Number(0, 1), "How far a metric may fall below its baseline."),
            "floors": (Record(floors), "The lowest value of each metric."),
        }
    )
    written = read_json(path)
    if isinstance(written, dict):
        # Text under another key, such as a description, cannot be meant as a limit.
        for key in [key for key in written if key not in shape.fields]:
            if isinstance(written[key], str):
                del written[key]
    fields = read_shape(shape, written, "", os.fspath(path), 1)
    given = fields.get("floors", {})
    return Config(
        tolerance=fields.get("tolerance", 0.0),
        negative_limit=given.get(NEGATIVES, 0),
        floors=_by_metric(given),
    )


def load_baseline(path: str | os.PathLike[str], *, trec: bool = False) -> Baseline:
    """With `trec`, the file is the baseline of a TREC run. Raises `ConfigError`."""
    file = os.fspath(path)
    if not os.path.exists(file):
        raise ConfigError(Problem("there is no baseline. Write it with --update-baseline.", file))
    shape = Record(_scopes(Number(0, 1), trec, {NEGATIVES: _COUNT}), required=("overall",))
    baseline = _by_metric(read_shape(shape, read_json(file), "", file, 1))
    if not any(metric.scope == "overall" for metric in baseline):
        message = "overall has no metric. Write the baseline again with --update-baseline."
        raise ConfigError(Problem(message, file, 1))
    return baseline


def write_baseline(scorecard: Scorecard, path: str | os.PathLike[str]) -> None:
    """Raises `ConfigError` if a query has no result, or the file cannot be written."""
    file = os.fspath(path)
    if scorecard.errors:
        message = "not written, because the retriever broke. Correct that and run again."
        raise ConfigError(Problem(message, file))
    complaint = "this cannot be written: {}. Name a file that you can write."
    write_or_refuse(file, render_json_value(scorecard.metrics), complaint)


def _scopes(
    number: Number, trec: bool, counts: Mapping[str, tuple[Shape, str]]
) -> dict[str, tuple[Shape, str]]:
    if trec:
        return {"overall": (_TrecFigures(number), "Over every query.")}
    figures: dict[str, tuple[Shape, str]] = dict.fromkeys(MEASURES, (number, "A mean."))
    groups: dict[str, tuple[Shape, str]] = dict.fromkeys(
        GROUPS, (MapOf(Record(figures)), "Over the queries of one name.")
    )
    return {"overall": (Record({**figures, **counts}), "Over every query."), **groups}


def _by_metric(scopes: Mapping[str, Any]) -> dict[Metric, float]:
    groups = [("overall", "", scopes.get("overall", {}))]
    for scope in GROUPS:
        groups += [(scope, group, figures) for group, figures in scopes.get(scope, {}).items()]
    return {
        Metric(scope, group, name): float(value)
        for scope, group, figures in groups
        for name, value in figures.items()
        if name != NEGATIVES
    }

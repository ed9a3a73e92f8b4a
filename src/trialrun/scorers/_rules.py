"""Scores an answer by the rules of domains. Rules that could never fail it are refused."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from trialrun.core.answer import answer_of
from trialrun.core.case import Case
from trialrun.core.domain import Domain
from trialrun.core.errors import ConfigError
from trialrun.core.score import Score, Scorer, ScoringContext, require_amount
from trialrun.core.transcript import Transcript
from trialrun.core.values import jsondata
from trialrun.core.values.text import suggest
from trialrun.inputs.domains import DomainLike, parse_dimensions, parse_domains
from trialrun.measures.rules import NEUTRAL, Candidates, Scale, counted, unscored
from trialrun.scorers._base import bullets


@dataclass(frozen=True, kw_only=True)
class Rules(Scorer):
    """Its value is the rules' score over 100, and its threshold is `min_score` over 100."""

    domains: tuple[Domain, ...]
    dimensions: tuple[str, ...]

    stable_name = "Rules"

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in unscored(self.dimensions, self.domains):
            known = {n: None for d in self.domains for rule in d.rules for n in rule.dimensions}
            remedy = suggest(name, known) if known else "Give a domain with x_eval.rules."
            raise ConfigError(f"no rule scores '{name}', so it would check nothing. {remedy}")
        lowest = self._scale().lowest(counted(self.domains, {}))
        if lowest / 100 >= self.threshold:
            raise ConfigError(
                f"minScore is {self.threshold * 100:g}, but these rules never give less than "
                f"{lowest}, so it would check nothing. Raise it."
            )

    def score(self, transcript: Transcript, case: Case, ctx: ScoringContext | None) -> Score:
        candidates = Candidates([{"text": answer_of(transcript), **_fields(transcript)}])
        [result] = self._scale().score(candidates, counted(self.domains, {}))
        details = {
            "score": result.score,
            "dimensions": result.dimensions,
            "triggered": jsondata.plain(result.triggered),
        }
        if (value := result.score / 100) >= self.threshold:
            return Score(value, details=details)
        parts = ", ".join(f"{name} {points:g}" for name, points in result.dimensions.items())
        matched = [
            f"{entry.delta:+g} {entry.domain}/{entry.id}"
            for entry in sorted(result.triggered, key=lambda entry: entry.delta)
            if not set(entry.dimensions).isdisjoint(self.dimensions)
        ]
        reason = (
            f"expected a rule score of at least {self.threshold * 100:g} out of 100, "
            f"got {result.score} ({parts})" + (bullets(matched) or "\nno rule matched")
        )
        return Score(value, reason=reason, details=details)

    def _scale(self) -> Scale:
        size = len(self.dimensions)
        return Scale(self.dimensions, (NEUTRAL,) * size, (1,) * size)


def _fields(transcript: Transcript) -> dict[str, Any]:
    """The answer's own fields, if it is a mapping or the JSON text of one."""
    value = jsondata.plain(transcript.structured)
    if value is None:
        with suppress(ValueError):
            value = jsondata.parse(transcript.output)
    return value if isinstance(value, dict) else {}


def rules(
    domains: DomainLike | Iterable[DomainLike],
    dimensions: Sequence[str],
    min_score: float,
    *,
    name: str | None = None,
    critical: bool = False,
) -> Scorer:
    """The rules of `domains` give the answer at least `min_score`, **from 0 to 100**.

    They see the answer as `text`, and the fields of a structured answer, which may replace it.
    """
    require_amount(min_score, "minScore")
    if not 1 < min_score <= 100:
        raise ConfigError(
            f"minScore is {min_score!r}, but rules score from 0 to 100, not 0 to 1. "
            "Use a number above 1 and up to 100, such as 60."
        )
    return Rules(
        # Only what scores, so that moving a file or editing its prose leaves a case's hash alone.
        domains=tuple(Domain(domain.id, domain.rules) for domain in parse_domains(domains)),
        dimensions=parse_dimensions(dimensions),
        name=name or "rules",
        threshold=min_score / 100,
        critical=critical,
    )

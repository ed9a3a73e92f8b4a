"""Rule scoring for callers: what they pass is checked here, before any arithmetic."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from trialrun.assets.personas import Persona
from trialrun.core.domain import Condition, Domain, Rule
from trialrun.core.errors import ConfigError
from trialrun.core.values import jsondata
from trialrun.inputs.domains import (
    DomainLike,
    parse_condition,
    parse_dimensions,
    parse_domains,
    parse_numbers,
    parse_rule,
)
from trialrun.measures.rules import (
    MISSING,
    NEUTRAL,
    Candidates,
    RuleResult,
    Scale,
    composite,
    counted,
)

Candidate = Mapping[str, Any]
Numbers = Mapping[str, float] | None


class Evaluator:
    """Scores candidates on `dimensions`, by the rules of any domains.

    A dimension starts at its entry in `defaults` (50), has its entry in `weights` (1), and ends
    within `clamp`. Entries for other dimensions have no effect.
    """

    def __init__(
        self,
        dimensions: Sequence[str],
        defaults: Numbers = None,
        weights: Numbers = None,
        clamp: Sequence[float] = (0, 100),
    ) -> None:
        self.dimensions = parse_dimensions(dimensions)
        starts = parse_numbers(defaults, "defaults", signed=True)
        shares = parse_numbers(weights, "weights")
        self._scale = Scale(
            self.dimensions,
            tuple(starts.get(name, NEUTRAL) for name in self.dimensions),
            tuple(shares.get(name, 1) for name in self.dimensions),
            *_bounds(clamp),
        )
        self._persona_weights: Mapping[str, float] = {}

    @classmethod
    def from_persona(
        cls, persona: Persona, *, defaults: Numbers = None, clamp: Sequence[float] = (0, 100)
    ) -> "Evaluator":
        """With the persona's dimensions and weights. `score` then needs each of its domains."""
        if not persona.rule_of_six:
            raise ConfigError(f"the persona '{persona.id}' has no dimensions. Give it ruleOfSix.")
        evaluator = cls(list(persona.rule_of_six), defaults, persona.rule_of_six, clamp)
        evaluator._persona_weights = persona.domains
        return evaluator

    def score(
        self,
        candidates: Iterable[Candidate],
        domains: DomainLike | Iterable[DomainLike],
        domain_weights: Numbers = None,
    ) -> list[RuleResult]:
        """A result for each candidate, in their order. `domain_weights` is by id (1)."""
        loaded = parse_domains(domains)
        weights = {**self._persona_weights, **parse_numbers(domain_weights, "domain_weights")}
        given = {domain.id for domain in loaded}
        if absent := [id for id in self._persona_weights if weights[id] and id not in given]:
            raise ConfigError(
                f"the persona needs the domain '{absent[0]}'. Pass it, or give it a weight of 0."
            )
        return self._scale.score(_candidates(candidates), counted(loaded, weights))

    def score_rules(
        self, candidate: Candidate, rules: Iterable[Rule | Mapping[str, Any]], *, index: int = 0
    ) -> RuleResult:
        """One candidate by one set of rules. With none, the dimensions keep their defaults."""
        parsed = tuple(parse_rule(rule, f"rules[{at}]") for at, rule in enumerate(rules))
        return self._scale.score(_candidates([candidate], index), [(Domain("", parsed), 1)])[0]


def get_path(candidate: Candidate, path: str, *, index: int = 0, default: Any = None) -> Any:
    """The value that a rule sees at `path`, or `default` where it is missing."""
    value = _candidates([candidate], index).values(path)[0]
    return default if value is MISSING else value


def evaluate_condition(
    candidate: Candidate, condition: Condition | Mapping[str, Any], *, index: int = 0
) -> bool:
    """Whether the candidate, at position `index`, meets the condition."""
    return bool(_candidates([candidate], index).matching(parse_condition(condition)))


def compute_composite(dimensions: Mapping[str, float], weights: Numbers = None) -> int:
    """The rounded weighted mean of the dimensions, or 50 if their weights sum to 0."""
    values = parse_numbers(dimensions, "dimensions", signed=True)
    shares = parse_numbers(weights, "weights")
    return composite(values.values(), [shares.get(name, 1) for name in values])


def _bounds(clamp: Sequence[float]) -> tuple[float, float]:
    if isinstance(clamp, list | tuple) and len(clamp) == 2:
        ends = parse_numbers({"min": clamp[0], "max": clamp[1]}, "clamp", signed=True)
        if ends["min"] <= ends["max"]:
            return ends["min"], ends["max"]
    raise ConfigError(f"clamp is {jsondata.show(clamp, 60)}. Give the least and then the most.")


def _candidates(given: Iterable[Candidate], first: int = 0) -> Candidates:
    if isinstance(given, Mapping | str):
        raise ConfigError("candidates is not a list. Put the one candidate in a list.")
    rows = list(given)
    for index, row in enumerate(rows, first):
        if not isinstance(row, dict | Mapping):
            found = jsondata.show(row, 60)
            raise ConfigError(
                f'candidate {index} is {found}. Give a mapping, as in {{"text": ...}}.'
            )
    return Candidates(rows, first)

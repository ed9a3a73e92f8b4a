"""The checks that apply to one case: the suite's, its own and those of each turn."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from trialrun.agents.conversation import turn_parts
from trialrun.core.case import Case
from trialrun.core.score import Scorer
from trialrun.scorers.linking import prepare_scorers

NO_JUDGE = "there is no model to judge with. Add one to 'models', or give the Suite judge=."


@dataclass(frozen=True, slots=True)
class Check:
    """A scorer in its place. `part` is the turn and step that it sees, if not the whole."""

    scorer: Scorer
    name: str
    critical: bool
    turn: str | None = None
    part: tuple[int, int | None] | None = None


def linked(scorers: Sequence[Any]) -> list[Scorer]:
    """Ready scorers. A nested list is a group of its own, in which no two share a tool call."""
    groups = [item for item in scorers if isinstance(item, list | tuple)]
    rest = [item for item in scorers if not isinstance(item, list | tuple)]
    return [scorer for group in (*groups, rest) for scorer in prepare_scorers(group)]


def checks_for(case: Case, shared: Sequence[Scorer]) -> tuple[Check, ...]:
    """Each check has a name of its own, so that two are never averaged as one."""
    taken: dict[str, int] = {}
    checks = []
    for scorer, turn, part in _placed(case, shared):
        name = scorer.name or type(scorer).__name__
        taken[name] = times = taken.get(name, 0) + 1
        name = name if times == 1 else f"{name}#{times}"
        checks.append(Check(scorer, name, scorer.critical or case.critical, turn, part))
    return tuple(checks)


def _placed(
    case: Case, shared: Sequence[Scorer]
) -> Iterator[tuple[Scorer, str | None, tuple[int, int | None] | None]]:
    for scorer in (*shared, *linked(case.scorers)):
        yield scorer, None, None
    for index, (turn, part) in enumerate(zip(case.conversation, turn_parts(case), strict=True)):
        for scorer in linked(turn.scorers):
            yield scorer, turn.name or f"turn {index + 1}", part

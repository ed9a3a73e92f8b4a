"""The checks that apply to one case: the suite's, its own and those of each turn."""

from collections.abc import Sequence
from typing import Any

from msgspec import Struct

from trialrun.agents.conversation import turn_parts
from trialrun.core.case import Case
from trialrun.core.score import Scorer
from trialrun.scorers._linking import prepare_scorers

NO_JUDGE = "there is no model to judge with. Add one to 'models', or give the Suite judge=."


class Check(Struct, frozen=True, eq=False, gc=False):
    """A scorer in its place. `part` is the turn and step that it sees, if not the whole."""

    scorer: Scorer
    name: str
    critical: bool
    turn: str | None = None
    part: tuple[int, int | None] | None = None


def linked(scorers: Sequence[Any]) -> list[Scorer]:
    """Ready scorers. A nested list is a group of its own, in which no two share a tool call."""
    ready: list[Scorer] = []
    rest = []
    for item in scorers:
        if isinstance(item, (list, tuple)):
            ready += prepare_scorers(item)
        else:
            rest.append(item)
    return ready + prepare_scorers(rest) if rest else ready


def checks_for(case: Case, suite_scorers: Sequence[Any]) -> tuple[Check, ...]:
    return CheckMaker(suite_scorers).checks_for(case)


class CheckMaker:
    """Cases that share a scorer share its check too, which matters when there are 100,000."""

    _KEPT = 256

    def __init__(self, suite_scorers: Sequence[Any]) -> None:
        self._shared = linked(suite_scorers)
        # A check keeps its scorer alive, and so that scorer's id its own.
        self._recent: dict[int, Check] = {}
        self._of_suite = self._make(Case())

    def checks_for(self, case: Case) -> tuple[Check, ...]:
        has_own = case.scorers or case.conversation or case.critical
        return self._make(case) if has_own else self._of_suite

    def _make(self, case: Case) -> tuple[Check, ...]:
        """Each check has a name of its own, so that two are never averaged as one."""
        if len(self._recent) > self._KEPT:
            self._recent.clear()
        taken: dict[str, int] = {}
        checks = []
        for scorer, turn, part in _placed(case, self._shared):
            name = scorer.name or type(scorer).__name__
            taken[name] = times = taken.get(name, 0) + 1
            name = name if times == 1 else f"{name}#{times}"
            check = Check(scorer, name, scorer.critical or case.critical, turn, part)
            known = self._recent.setdefault(id(scorer), check)
            is_same = known.name == name and known.critical == check.critical
            checks.append(known if is_same and known.part is part is None else check)
        return tuple(checks)


def _placed(
    case: Case, shared: Sequence[Scorer]
) -> list[tuple[Scorer, str | None, tuple[int, int | None] | None]]:
    placed: list[Any] = [(scorer, None, None) for scorer in (*shared, *linked(case.scorers))]
    for index, part in enumerate(turn_parts(case) if case.conversation else ()):
        turn = case.conversation[index]
        placed += [(s, turn.name or f"turn {index + 1}", part) for s in linked(turn.scorers)]
    return placed

"""Readies one list of scorers. Its `tool_called` entries share the calls, one to one."""

from collections.abc import Sequence
from dataclasses import replace

from trialrun.core.case import ScorerLike
from trialrun.core.score import Scorer
from trialrun.scorers._custom import custom
from trialrun.scorers._tools import ToolCalled


def prepare_scorers(scorers: Sequence[ScorerLike]) -> list[Scorer]:
    """The same checks in the same order, with plain functions wrapped and entries linked.

    Where there are too few calls, critical entries get theirs first, and then earlier ones.
    Raises `ConfigError` for anything that cannot score. Loads no code: `Scorer.prepare` does.
    """
    prepared = [scorer if isinstance(scorer, Scorer) else custom(scorer) for scorer in scorers]
    entries = [
        (at, replace(scorer, ahead=()) if scorer.ahead else scorer)
        for at, scorer in enumerate(prepared)
        if isinstance(scorer, ToolCalled) and scorer.times is None
    ]
    by_tool: dict[str, list[ToolCalled]] = {}
    for at, entry in sorted(entries, key=lambda pair: not pair[1].critical):
        ahead = by_tool.setdefault(entry.tool, [])
        prepared[at] = replace(entry, ahead=tuple(ahead)) if ahead else entry
        ahead.append(entry)
    return prepared

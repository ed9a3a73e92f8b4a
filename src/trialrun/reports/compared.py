"""The report of `trialrun compare`."""

from collections.abc import Sequence
from typing import Any, TextIO

from trialrun.core import jsondata
from trialrun.core.baseline import Compared
from trialrun.core.results import Verdict
from trialrun.reports.screen import Screen, status_span


def write(results: Sequence[Compared], verdict: Verdict, out: TextIO) -> None:
    screen = Screen(out)
    for result in results:
        screen.table([[status_span(gate.status), gate.name, gate.reason] for gate in result.gates])


def fields(results: Sequence[Compared], verdict: Verdict) -> dict[str, Any]:
    return {"verdict": verdict, "comparisons": jsondata.plain(results)}

"""Scores what the agent's own search tool returned. A result that cannot be read never passes."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from trialrun.core.case import Case
from trialrun.core.errors import ConfigError, MissingEvidence
from trialrun.core.gaps import Needed
from trialrun.core.score import Score, Scorer, ScoringContext, failed, require_amount, require_share
from trialrun.core.transcript import ToolCall, Transcript
from trialrun.core.values import jsondata, paths
from trialrun.measures.ranking import Measure, violations
from trialrun.scorers._base import Texts, is_blank, require_text, show_all, text_list
from trialrun.scorers._tool_evidence import ToolCheck, calls_made
from trialrun.scorers._tools import no_result

# A mean of fractions can fall a rounding error short of the floor that it equals.
_SLACK = 1e-9


@dataclass(frozen=True, kw_only=True)
class Retrieval(ToolCheck):
    tool: str
    ids_path: str
    relevant: tuple[str, ...]
    must_not_return: tuple[str, ...]
    k: int
    min_recall: float
    min_precision: float

    stable_name = "Retrieval"

    def __post_init__(self) -> None:
        super().__post_init__()
        require_amount(self.k, "k", whole=True, least=1)
        require_share(self.min_recall, "minRecall")
        require_share(self.min_precision, "minPrecision")
        has_floor = self.min_recall or self.min_precision
        if has_floor and not self.relevant:
            raise ConfigError(f"{self.name} has a minimum but no relevant ids. List them.")
        if not has_floor and not self.must_not_return:
            raise ConfigError(
                f"{self.name} checks nothing. Give it relevant ids and no minimum of 0, "
                "or ids that it must not return."
            )
        if both := [id for id in self.relevant if id in self.must_not_return]:
            raise ConfigError(f"{show_all(both)} is both relevant and forbidden. Keep one.")
        if self.min_precision > (best := len(self.relevant) / self.k) + _SLACK:
            raise ConfigError(
                f"minPrecision is {self.min_precision:g}, but these relevant ids can fill only "
                f"{best:g} of the top {self.k}. Lower it, or lower k."
            )

    def named_tools(self) -> Iterable[str]:
        return (self.tool,)

    def searched(self, transcript: Transcript) -> Any:
        if not self.must_not_return:
            return None
        # A secret that was redacted from a document's text hides no id.
        return [self._tops(transcript)[0]]

    def depends_on(self, transcript: Transcript, passed: bool) -> Sequence[Needed]:
        tops = self._tops(transcript)[0]
        is_violated = any(violations(top, self.must_not_return, self.k) for top in tops)
        return () if is_violated or self.sees_its_own(transcript) else self.reads

    def score(self, transcript: Transcript, case: Case, ctx: ScoringContext | None) -> Score:
        tops, unreadable = self._tops(transcript)
        for top in tops:
            if found := violations(top, self.must_not_return, self.k):
                return failed(
                    f"{self.tool} must not return {show_all(found)} in its top {self.k}\n"
                    f"returned: {show_all(top)}"
                )
        self.require_evidence(transcript, case)
        if unreadable:
            raise unreadable[0]
        if tops:
            return self._against_floors(tops)
        if any(call.name == self.tool for call in transcript.tool_calls):
            return failed(f"expected results from {self.tool}, but every call of it failed")
        return failed(
            f"expected results from {self.tool}, but it was never called\n"
            f"calls: {calls_made(transcript)}"
        )

    def _against_floors(self, tops: list[list[str]]) -> Score:
        if not self.relevant:
            return Score(1.0)
        grades = dict.fromkeys(self.relevant, 1)
        seen = [id for top in tops for id in top]
        recall = Measure("R")(seen, grades)
        precision = sum(Measure("P", self.k)(top, grades) for top in tops) / len(tops)
        details = {"recall": recall, "precision": precision}
        floors = {"recall": self.min_recall, "precision": self.min_precision}
        lines = [
            f"expected {what} of at least {floor:g} in the top {self.k}, got {details[what]:g}"
            for what, floor in floors.items()
            if details[what] < floor - _SLACK
        ]
        if not lines:
            return Score(1.0, details=details)
        if missing := [id for id in self.relevant if id not in seen]:
            lines.append(f"missing: {show_all(missing)}")
        lines += [f"{self.tool} returned: {show_all(top) or 'nothing'}" for top in tops[:5]]
        return Score(0.0, reason="\n".join(lines), details=details)

    def _tops(self, transcript: Transcript) -> tuple[list[list[str]], list[MissingEvidence]]:
        """The top `k` ids of each call that did not fail, and why any could not be read."""
        tops, unreadable = [], []
        for call in transcript.tool_calls:
            if call.name != self.tool:
                continue
            broke = call.is_error or call.executed is False
            try:
                top = self._ids(call)[: self.k]
            except MissingEvidence as error:
                if not broke:
                    unreadable.append(error)
                continue
            # A failed call earns nothing, but the agent still saw what it returned.
            if not broke or violations(top, self.must_not_return, self.k):
                tops.append(top)
        return tops, unreadable

    def _ids(self, call: ToolCall) -> list[str]:
        if call.result is None:
            raise MissingEvidence(no_result(self.tool))
        result = jsondata.plain(call.result)
        if isinstance(result, str):
            try:
                result = [] if is_blank(result) else jsondata.parse(result)
            except ValueError:
                raise self._unreadable(result, "is not JSON. Return the ids as JSON.") from None
        if result in ([], {}):
            return []
        ids = paths.get(result, self.ids_path)
        # One text could hold several ids, and a forbidden one would go unseen.
        if type(ids) is not list or any(type(id) not in (str, int) for id in ids):
            fault = f"has no list of ids at '{self.ids_path}'"
            fault = fault if self.ids_path else "is not a list of ids"
            raise self._unreadable(result, f"{fault}. Set idsPath to a path such as matches[].id.")
        return [str(id) for id in ids]

    def _unreadable(self, result: Any, fault: str) -> MissingEvidence:
        return MissingEvidence(f"the result of {self.tool} {fault}\ngot: {jsondata.show(result)}")


def _relevant_ids(relevant: Texts | Mapping[str, int]) -> tuple[str, ...]:
    if isinstance(relevant, Mapping):
        for id, grade in relevant.items():
            if type(grade) is not int:
                raise ConfigError(f"the grade of '{id}' is {grade!r}. Use a whole number.")
        if not any(grade >= 1 for grade in relevant.values()):
            raise ConfigError("relevant has no grade of 1 or more. Add one, or remove it.")
        relevant = [id for id, grade in relevant.items() if grade >= 1]
    return tuple(dict.fromkeys(text_list(relevant, "relevant")))


def retrieval(
    tool: str,
    *,
    ids_path: str | None = None,
    relevant: Texts | Mapping[str, int] = (),
    must_not_return: Texts = (),
    k: int = 5,
    min_recall: float | None = None,
    min_precision: float | None = None,
    allow_unknown: bool = False,
    name: str | None = None,
    threshold: float = 0.5,
    critical: bool = False,
) -> Scorer:
    """The top `k` ids from `tool` reach each minimum, and hold nothing in `must_not_return`.

    Over several calls, recall counts what any of them found, and precision is their mean.
    With `relevant` and no minimum, every relevant id must be found.
    """
    ids = _relevant_ids(relevant)
    if min_recall is None:
        min_recall = 1 if ids and min_precision is None else 0
    return Retrieval(
        tool=require_text(tool, "the search tool's name"),
        ids_path="" if ids_path is None else require_text(ids_path, "idsPath"),
        relevant=ids,
        must_not_return=text_list(must_not_return, "mustNotReturn"),
        k=k,
        min_recall=min_recall,
        min_precision=0 if min_precision is None else min_precision,
        allow_unknown=allow_unknown,
        name=name or "retrieval",
        threshold=threshold,
        critical=critical,
    )

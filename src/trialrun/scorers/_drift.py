"""How far an answer has moved from the baseline's. With nothing to compare with, it is an error."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from trialrun.core.answer import without_reasoning
from trialrun.core.case import ABSENT, Case
from trialrun.core.errors import ConfigError, MissingEvidence
from trialrun.core.model import Model
from trialrun.core.score import (
    NEEDS_BASELINE,
    Score,
    ScoreKind,
    Scorer,
    ScoringContext,
    require_share,
)
from trialrun.core.sealing import SEALED_SPLITS
from trialrun.core.transcript import Transcript
from trialrun.core.values import jsondata, paths
from trialrun.core.values.text import suggest
from trialrun.providers.embeddings.vectors import for_embedding, is_local
from trialrun.scorers._base import Check, Texts, bullets, is_blank, text_list
from trialrun.scorers._judge import Judge
from trialrun.scorers._judge_prompt import Data, Piece
from trialrun.scorers._similar import cosine_of

_METHODS = ("judge", "embedding", "field-diff")
_SET_A_BASELINE = (
    "Run `trialrun test`, read the answers, and accept them with `trialrun baseline set`."
)
_CRITERIA = (
    "The agent's final answer means the same as the baseline answer, which it gave earlier. Do not "
    "judge whether either is right or better. Score 1 if only the wording differs, about 0.5 if "
    "details were added, lost or changed, and 0 if they disagree or are about different things."
)


@dataclass(frozen=True, kw_only=True)
class Drift(Check):
    """Its value is 1 - drift, so that higher is better, as for every other score."""

    kind: ClassVar[ScoreKind] = "drift"

    def problems(self, case: Case, offered_tools: Collection[str] | None) -> list[str]:
        if case.split in SEALED_SPLITS:
            return [
                f"{self.name} cannot check a sealed case, since a baseline keeps only a digest of "
                "its answer. Give the check only to the other cases."
            ]
        if any(self._is_among(turn.scorers) for turn in case.conversation):
            return [
                f"{self.name} cannot check one turn, since a baseline keeps only the final answer. "
                "Move it to the case's own checks."
            ]
        return []

    def _is_among(self, scorers: Sequence[Any]) -> bool:
        return any(
            self._is_among(item) if isinstance(item, list | tuple) else item is self
            for item in scorers
        )

    async def score(self, transcript: Transcript, case: Case, ctx: ScoringContext | None) -> Score:
        if ctx is None:
            raise MissingEvidence("drift works only within a run. Add it to a Suite's scorers.")
        if (reference := ctx.baseline) is None or reference.answer is None:
            raise _needs_baseline("there is no baseline answer for this case")
        before, now = without_reasoning(reference.answer), without_reasoning(transcript.output)
        drift, why = await self.measure(before, now, case, ctx)
        lines = [f"baseline: {jsondata.show(before, 300)}", f"now:      {jsondata.show(now, 300)}"]
        reason = f"drift is {drift:.3g}, and may be {1 - self.threshold:.3g}: {why}{bullets(lines)}"
        details = {"drift": round(drift, 12), "baseline": before, "answer": now}
        return Score(1 - drift, reason=reason, details=details)

    async def measure(
        self, before: str, now: str, case: Case, ctx: ScoringContext
    ) -> tuple[float, str]:
        """The drift, from 0 to 1, and what explains it."""
        raise NotImplementedError


_IDENTICAL = (0.0, "the answers are identical")


def _needs_baseline(why: str) -> MissingEvidence:
    return MissingEvidence(f"{why}. {_SET_A_BASELINE}", details={NEEDS_BASELINE: True})


@dataclass(frozen=True, kw_only=True)
class JudgedDrift(Drift):
    model: Model | None

    stable_name = "JudgedDrift"

    def judge_calls(self) -> Sequence[Model | None]:
        return (self.model,)

    async def measure(
        self, before: str, now: str, case: Case, ctx: ScoringContext
    ) -> tuple[float, str]:
        if before == now:
            return _IDENTICAL
        pieces: list[Piece] = ["# Criteria\n", _CRITERIA]
        for asked in (case.input, *(turn.user for turn in case.conversation)):
            if asked is not None:
                pieces += ["\n\n# The user said\n", Data(jsondata.as_text(asked))]
        pieces += ["\n\n# The baseline answer\n", Data(before)]
        pieces += ["\n\n# The agent's final answer\n", Data(now)]
        judge = Judge(criteria=(), rubric=None, model=self.model, votes=1)
        likeness = await judge.assess(pieces, ctx)
        return 1 - likeness.value, likeness.reason or "the judge gave no reason"


@dataclass(frozen=True, kw_only=True)
class EmbeddedDrift(Drift):
    model: Model | str

    stable_name = "EmbeddedDrift"

    def judge_calls(self) -> Sequence[Model | None]:
        return (self.model,) if isinstance(self.model, Model) else ()

    def local_embedders(self) -> Sequence[str]:
        return (self.model,) if isinstance(self.model, str) else ()

    async def measure(
        self, before: str, now: str, case: Case, ctx: ScoringContext
    ) -> tuple[float, str]:
        if before == now:
            return _IDENTICAL
        if is_blank(before) or is_blank(now):
            # A blank text has no embedding.
            both = is_blank(before) and is_blank(now)
            return (0.0, "both answers are blank") if both else (1.0, "one answer is blank")
        cosine = await cosine_of(before, now, self.model, ctx)
        return min(max(1 - cosine, 0.0), 1.0), f"the cosine of the embeddings is {cosine:.3f}"


@dataclass(frozen=True, kw_only=True)
class FieldDrift(Drift):
    fields: tuple[str, ...]

    async def measure(
        self, before: str, now: str, case: Case, ctx: ScoringContext
    ) -> tuple[float, str]:
        # No short cut for identical answers: it would hide a misspelled field.
        try:
            new = jsondata.parse(now)
        except ValueError:
            return 1.0, "the answer is not JSON"
        try:
            old = jsondata.parse(before)
        except ValueError:
            raise _needs_baseline("the baseline's answer is not JSON") from None
        pairs = {path: (_field(old, path), _field(new, path)) for path in self.fields}
        changed = [
            f"{path} was {_shown(was)} and is {_shown(got)}"
            for path, (was, got) in pairs.items()
            if (was is ABSENT) != (got is ABSENT) or jsondata.differences(was, got)
        ]
        if absent := [path for path, (was, got) in pairs.items() if was is got is ABSENT]:
            raise MissingEvidence(
                f"neither the answer nor the baseline's has {', '.join(absent)}. Correct 'fields'."
            )
        return len(changed) / len(pairs), "; ".join(changed) or "no field differs"

    stable_name = "FieldDrift"


def _field(answer: Any, path: str) -> Any:
    try:
        return paths.lookup(answer, path)
    except KeyError:
        return ABSENT


def _shown(value: Any) -> str:
    return "absent" if value is ABSENT else jsondata.show(value, 80)


def drift(
    max_score: float = 0.15,
    *,
    method: Literal["judge", "embedding", "field-diff"] = "judge",
    fields: Texts | None = None,
    model: Model | str | None = None,
    name: str | None = None,
    critical: bool = False,
) -> Scorer:
    """The final answer is at most `max_score` from the baseline's, on a scale from 0 to 1.

    `judge` asks `model`, or the suite's judge. `embedding` is 1 - cosine, by a `Model`, `"local"`
    or `"local:NAME_OR_FOLDER"`. `field-diff` is the share of `fields`, dotted paths, that differ.
    """
    require_share(max_score, "maxScore")
    if max_score == 1:
        raise ConfigError("drift cannot fail with maxScore 1. Use a number below 1.")
    if method not in _METHODS:
        raise ConfigError(f"drift has no method {method!r}. {suggest(str(method), _METHODS)}")
    common: dict[str, Any] = {"name": name or "drift", "critical": critical}
    common["threshold"] = round(1.0 - max_score, 15)
    if method == "field-diff":
        if model is not None:
            raise ConfigError("field-diff uses no model. Remove 'model'.")
        if not (paths := text_list(() if fields is None else fields, "fields")):
            raise ConfigError("field-diff has nothing to compare. Give it 'fields'.")
        return FieldDrift(fields=tuple(dict.fromkeys(paths)), **common)
    if fields is not None:
        raise ConfigError(f"'fields' has no effect on {method}. Set the method to field-diff.")
    if method == "judge":
        if isinstance(model, Model | None):
            return JudgedDrift(model=model, **common)
        raise ConfigError(f"the judge's model is {model!r}. Give a Model, such as Model('name').")
    if isinstance(model, Model):
        return EmbeddedDrift(model=for_embedding(model), **common)
    if isinstance(model, str) and is_local(model):
        return EmbeddedDrift(model=model, **common)
    raise ConfigError(
        "drift by embedding needs a 'model': an embedding model (in a suite file, its id in "
        "'models'; in Python, a Model), or local, or local:NAME_OR_FOLDER."
    )

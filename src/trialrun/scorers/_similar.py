"""How near the answer is to a given text, by their embeddings."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from trialrun.core.answer import answer_of
from trialrun.core.case import Case
from trialrun.core.errors import ConfigError, MissingEvidence
from trialrun.core.model import Model
from trialrun.core.score import (
    Score,
    Scorer,
    ScoringContext,
    failed,
    require_share,
)
from trialrun.core.transcript import Transcript
from trialrun.core.values.jsondata import show
from trialrun.providers.embeddings.vectors import for_embedding, is_local, require_vectors
from trialrun.scorers._base import (
    Check,
    require_text,
    shown_answer,
)


@dataclass(frozen=True, kw_only=True)
class Similar(Check):
    to: str
    model: Model | str

    stable_name = "Similar"

    def judge_calls(self) -> Sequence[Model | None]:
        return (self.model,) if isinstance(self.model, Model) else ()

    def local_embedders(self) -> Sequence[str]:
        return (self.model,) if isinstance(self.model, str) else ()

    async def score(self, transcript: Transcript, case: Case, ctx: ScoringContext | None) -> Score:
        if ctx is None:
            raise MissingEvidence("similar works only within a run. Add it to a Suite's scorers.")
        got = f"expected an answer like {show(self.to)}, got {shown_answer(transcript)}"
        if not (answer := answer_of(transcript)).strip():
            return failed(got)
        cosine = await cosine_of(self.to, answer, self.model, ctx)
        reason = f"the cosine is {cosine:.3f}, and must be {self.threshold:g}: {got}"
        return Score(min(max(cosine, 0.0), 1.0), reason=reason if cosine < self.threshold else "")


async def cosine_of(one: str, other: str, model: Model | str, ctx: ScoringContext) -> float:
    first, second = require_vectors(await ctx.embed([one, other], model=model), 2)
    first_length, second_length = math.hypot(*first), math.hypot(*second)
    pairs = zip(first, second, strict=True)
    return math.fsum(a / first_length * (b / second_length) for a, b in pairs)


def similar(
    to: str,
    min: float,
    *,
    model: Model | str = "local",
    name: str | None = None,
    critical: bool = False,
) -> Scorer:
    """The cosine of the answer's embedding and that of `to` is at least `min`.

    `model` is a `Model`, `"local"` or `"local:NAME_OR_FOLDER"`. A negation barely moves a cosine.
    """
    require_share(min, "min")
    if isinstance(model, Model):
        model = for_embedding(model)
    elif not (isinstance(model, str) and is_local(model)):
        raise ConfigError("similar's model is a Model, local or local:NAME_OR_FOLDER.")
    to = require_text(to, "the text to compare with")
    return Similar(to=to, model=model, name=name or "similar", threshold=min, critical=critical)

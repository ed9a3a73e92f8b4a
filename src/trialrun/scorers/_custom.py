"""A user's own function as a scorer. A wrong signature is found before anything runs."""

import copy
import inspect
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, ClassVar

from trialrun.core.case import Case
from trialrun.core.code import Code, NamedCode, code_name, is_async, load_code
from trialrun.core.errors import ConfigError
from trialrun.core.gaps import Needed
from trialrun.core.score import ScoreLike, Scorer, ScoringContext
from trialrun.core.transcript import Transcript
from trialrun.core.values.text import shorten
from trialrun.scorers._watching import call_watching


@dataclass(frozen=True, kw_only=True)
class Custom(Scorer):
    fn: Code

    # The rest is known only once the function has run.
    reads: ClassVar[tuple[Needed, ...]] = ("ending",)
    stable_name = "Custom"

    @property
    def reads_expected(self) -> bool:
        return True

    @property
    def runs_user_code(self) -> bool:
        return True

    def prepare(self) -> None:
        self._takes_ctx(load_code(self.fn))

    def score(
        self, transcript: Transcript, case: Case, ctx: ScoringContext | None
    ) -> ScoreLike | Awaitable[ScoreLike]:
        function = load_code(self.fn)
        # A copy, so that what it does to the lists reaches neither other checks nor the store.
        transcript = copy.deepcopy(transcript)
        call = partial(function, ctx=ctx) if self._takes_ctx(function) else function
        call = partial(call_watching, call)
        if ctx is not None and not is_async(function):
            return _off_the_loop(ctx, call, transcript, case)
        result: ScoreLike | Awaitable[ScoreLike] = call(transcript, case)
        return result

    def _takes_ctx(self, function: Callable[..., Any]) -> bool:
        # Reading a signature is slow, and one function may serve every case.
        read = _remembered if inspect.isfunction(function) else _read_signature
        try:
            return read(function)
        except TypeError as error:
            raise ConfigError(
                f"the scorer {code_name(self.fn)} cannot be called with a transcript and a case: "
                f"{error}. Define it as fn(transcript, case), or fn(transcript, case, ctx)."
            ) from None


def _read_signature(function: Callable[..., Any]) -> bool:
    """Whether it takes `ctx`. Raises `TypeError` if it cannot be called as a scorer."""
    try:
        signature = inspect.signature(function)
    except ValueError:  # Compiled functions may have none to read.
        return False
    extras = {"ctx": None} if "ctx" in signature.parameters else {}
    signature.bind(None, None, **extras)
    return bool(extras)


_remembered = lru_cache(maxsize=1024)(_read_signature)


async def _off_the_loop(ctx: ScoringContext, call: Callable[..., Any], *args: Any) -> Any:
    result = await ctx.run_sync(call, *args)
    return await result if inspect.isawaitable(result) else result


def custom(
    fn: Code, *, name: str | None = None, threshold: float = 0.5, critical: bool = False
) -> Scorer:
    """Score with `fn(transcript, case)`, sync or async. A parameter named `ctx` is filled too.

    It returns a bool, a number from 0 to 1 or a `Score`. Anything else is an error.
    """
    if not callable(fn) and not isinstance(fn, NamedCode):
        raise ConfigError(
            f"{shorten(repr(fn), 80)} is not a scorer. Give one from trialrun.scorers, "
            "or a function fn(transcript, case)."
        )
    own_name = code_name(fn).rpartition(":")[2]
    if isinstance(fn, Scorer):
        raise ConfigError(f"{fn.name or own_name} is already a scorer. Use it without custom().")
    if inspect.isfunction(fn) and (fn.__module__ or "").startswith("trialrun.scorers."):
        raise ConfigError(f"scorers.{own_name} makes a scorer. Call it: scorers.{own_name}(...).")
    name = name or ("custom" if own_name == "<lambda>" else own_name)
    return Custom(fn=fn, name=name, threshold=threshold, critical=critical)

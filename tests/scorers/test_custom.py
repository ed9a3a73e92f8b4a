import asyncio
import threading

import pytest

from trialrun import Case, ConfigError, Transcript, scorers
from trialrun.core.code import NamedCode
from trialrun.scorers._linking import prepare_scorers


class Threads:
    async def run_sync(self, function, *args):
        return await asyncio.to_thread(function, *args)


class Named(NamedCode):
    name = "checks.py:polite"

    def __init__(self, function):
        self.function = function

    def load(self):
        return self.function


def test_a_plain_function_is_wrapped_and_its_result_is_left_raw():
    def same(transcript, case):
        return transcript.output, case.expected

    [scorer] = prepare_scorers([same])
    assert (scorer.name, scorer.reads_expected) == ("same", True)
    assert scorer(Transcript("a"), Case(expected="b")) == ("a", "b")


def test_only_sync_functions_leave_the_loop_and_both_get_ctx():
    def blocking(transcript, case, ctx):
        return ctx, threading.current_thread() is threading.main_thread()

    async def waiting(transcript, case, *, ctx):
        return blocking(transcript, case, ctx)

    ctx = Threads()
    functions = (blocking, waiting, lambda t, c: waiting(t, c, ctx=ctx))
    results = [asyncio.run(scorers.custom(fn)(Transcript(), Case(), ctx)) for fn in functions]
    assert results == [(ctx, False), (ctx, True), (ctx, True)]


@pytest.mark.parametrize("function", [lambda output: 1, lambda a, b, c: 1, lambda t, ctx: 1])
def test_a_wrong_signature_is_refused_before_the_run(function):
    scorer = scorers.custom(Named(function))
    assert scorer.name == "polite"
    with pytest.raises(ConfigError, match=r"checks\.py:polite.*fn\(transcript, case\)"):
        scorer.prepare()


@pytest.mark.parametrize(
    ("value", "remedy"), [("contains", "is not a scorer"), (scorers.contains, "Call it")]
)
def test_what_cannot_score_is_refused(value, remedy):
    with pytest.raises(ConfigError, match=remedy):
        prepare_scorers([value])

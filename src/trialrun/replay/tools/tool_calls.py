"""Decides what each call of a wrapped tool does in a trial. Where it is replayed, it never runs."""

import os
import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from msgspec import structs

from trialrun.core.case import SimulatedTool
from trialrun.core.errors import MissingEvidence
from trialrun.core.gaps import Gap
from trialrun.core.recorder import Recorder
from trialrun.core.transcript import ToolCall
from trialrun.core.values import jsondata
from trialrun.replay.cassettes import matching
from trialrun.replay.cassettes.cassette import ToolRun
from trialrun.replay.cassettes.player import CassettePlayer
from trialrun.replay.cassettes.stored_forms import redacted
from trialrun.replay.context import Link, linked
from trialrun.replay.intercept.router import TrafficRouter
from trialrun.replay.model_calls import ModelCalls
from trialrun.replay.tools import tool_values
from trialrun.replay.tools.simulated import simulate
from trialrun.replay.tools.wrapped import ToolError


@dataclass(slots=True)
class WrappedCall:
    """One call. Unless it `must_run`, `result` is already its answer."""

    calls: "ToolCalls"
    link: Link
    function: Callable[..., Any]
    call: ToolCall
    must_run: bool = False
    result: Any = None

    @contextmanager
    def running(self) -> Iterator[None]:
        call, run = self.call, ToolRun(self.call.name, self.call.arguments)
        (self.link.inside.inner if self.link.inside else self.calls.runs).append(run)
        try:
            with linked(replace(self.link, inside=run)):
                yield
        except Exception as error:
            run.raised = tool_values.store_exception(error)
            call.result, call.is_error = run.raised.message, True
            raise
        finally:
            self.calls.note_asked_inside(run)
        call.result = run.result = jsondata.plain(self.result)
        if self.link.inside is None:
            self.calls.check_storable(self)


class ToolCalls:
    """`recorded` is `None` where tools really run. `runs` is what a new recording would hold."""

    def __init__(
        self,
        recorder: Recorder,
        models: ModelCalls,
        simulated: Sequence[SimulatedTool],
        recorded: Sequence[ToolRun] | None,
    ) -> None:
        self.runs: list[ToolRun] = []
        self.process = os.getpid()
        self.unused = list(recorded or ())
        self._recorder = recorder
        self._models = models
        self._simulated = simulated
        self._replays = recorded is not None
        self._lock = threading.Lock()

    def begin(self, this: WrappedCall) -> None:
        call = this.call
        # First, so that a forbidden call counts whatever comes of it.
        self._recorder.add_wrapped_call(call)
        if any(tool.name == call.name for tool in self._simulated):
            answered = simulate(self._simulated, call)
            call.result, call.is_error = answered.result, answered.is_error
            if this.link.inside is not None:
                this.link.inside.inner.append(ToolRun(call.name, call.arguments, call.result))
            if call.is_error:
                raise ToolError(call.result["error"])
        elif self._replays and self._models.player is not None:
            self._replay(call, self._take(call, self._models.player))
        else:
            this.must_run = True
            return
        this.result = tool_values.rebuild_result(this.function, call.result)

    def _take(self, call: ToolCall, player: CassettePlayer) -> ToolRun:
        present = player.rules.comparable(redacted(call.arguments, player.secrets))
        with self._lock:
            named = [run for run in self.unused if run.name == call.name]
            for run in named:
                if matching.are_same(
                    player.rules.comparable(run.arguments), present, player.secrets
                ):
                    self.unused.remove(run)
                    return run
        message = f"the tool {call.name} was called, and there is no recording of that."
        if named:
            difference = next(
                matching.differences(
                    player.rules.comparable(named[0].arguments), present, player.secrets
                )
            )
            message = (
                f"the tool {call.name} was called with arguments that were not recorded. The "
                + matching.describe(difference)
            )
        message += "\nRecording would really run it, so check first that the call is meant."
        self._models.note_error(miss := player.miss(message))
        raise miss

    def _replay(self, call: ToolCall, run: ToolRun) -> None:
        for turn in self._recorder.turns[-1:]:
            turn.gaps += [gap for each in _flatten([run]) for gap in each.gaps]
        for inner in _flatten(run.inner):
            failed = inner.raised is not None
            self._recorder.add_wrapped_call(
                ToolCall(inner.name, inner.arguments, inner.result, failed, inner.ran or None)
            )
        call.result, call.is_error = jsondata.plain(run.result), run.raised is not None
        if run.raised is not None:
            call.result = run.raised.message
            raise tool_values.rebuild_exception(run.raised)

    def note_asked_inside(self, run: ToolRun) -> None:
        """A tool may be an agent itself. What its model asks for is part of the trial."""
        ran = [inner.name for inner in run.inner]
        for call in self._models.calls_asked_inside(run):
            if call.name in ran:
                ran.remove(call.name)
            else:
                run.inner.append(ToolRun(call.name, call.arguments, ran=False))
                self._recorder.add_wrapped_call(ToolCall(call.name, call.arguments))

    def check_storable(self, this: WrappedCall) -> None:
        if self._models.player is None or not self._models.player.records:
            return
        if not tool_values.survives_storage(this.function, this.result):
            message = (
                f"the tool {this.call.name} returned a {type(this.result).__name__}, which would "
                "not come back the same from a cassette. Return JSON values, or annotate its "
                "return type with a dataclass, a tuple or a Pydantic model."
            )
            self._models.note_error(MissingEvidence(message, "agent"))

    def stored_runs(self, player: CassettePlayer) -> list[ToolRun]:
        def store(run: ToolRun) -> ToolRun:
            raised = run.raised and structs.replace(
                run.raised, message=player.secrets.redact(run.raised.message)
            )
            arguments, result = redacted([run.arguments, run.result], player.secrets)
            gaps = [Gap(gap.hides, player.secrets.redact(gap.note)) for gap in run.gaps]
            inner = list(map(store, run.inner))
            return ToolRun(run.name, arguments, result, raised, inner, run.ran, gaps)

        return list(map(store, self.runs))


def _flatten(runs: Sequence[ToolRun]) -> Iterator[ToolRun]:
    for run in runs:
        yield run
        yield from _flatten(run.inner)


def begin_call(
    name: str,
    function: Callable[..., Any],
    ignored: Collection[str],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
) -> WrappedCall | None:
    """`None` outside a trial."""
    link = TrafficRouter.caller()
    if link is None and TrafficRouter.has_trials():
        message = (
            f"the tool {name} was called from no trial, by a thread or task that its trial did not "
            "start. Call it from the trial's own, or run with --concurrency 1."
        )
        if TrafficRouter.note_unattributed(message):
            raise ToolError(message)
    # A forked child has a copy of the desk, which its parent would never see.
    if link is None or link.tools is None or link.tools.process != os.getpid():
        return None
    arguments = tool_values.arguments_of(function, ignored, args, kwargs)
    this = WrappedCall(link.tools, link, function, ToolCall(name, arguments, executed=True))
    link.tools.begin(this)
    return this

"""Plays a script's steps in order. Asking for more, or leaving some unused, is an error."""

from trialrun.core.errors import MissingEvidence
from trialrun.core.script import Script, ScriptStep
from trialrun.core.transcript import Message, ToolCall
from trialrun.core.values.jsondata import show
from trialrun.core.values.text import count


class ScriptPlayer:
    def __init__(self, script: Script) -> None:
        self._steps = script.steps
        self._next = 0
        self._turn = -1

    @property
    def has_begun(self) -> bool:
        return self._turn >= 0

    def next_reply(self, turn: int) -> Message:
        """What the model says next, in this turn of the conversation."""
        if turn != self._turn:
            self._begin(turn)
        step = self._peek()
        if step is None or step.action == "user":
            raise MissingEvidence(
                f"the model was asked again after step {self._next}, and the script has nothing "
                "more for this turn. Add a 'replies' step there.",
                "replay_miss",
            )
        self._next += 1
        if step.action == "replies":
            return Message("assistant", step.text)
        # Nine letters and digits: the one form of id that every vendor accepts.
        call = ToolCall(step.text, step.arguments, id=f"call{self._next:05d}")
        return Message("assistant", tool_calls=[call])

    def finish(self) -> None:
        if self._peek() is not None:
            raise self._unused(len(self._steps))

    def _begin(self, turn: int) -> None:
        users = (at for at, s in enumerate(self._steps) if at >= self._next and s.action == "user")
        marker = next(users, None)
        if marker == self._next:
            self._next += 1
        elif marker is not None and self._turn >= 0:
            raise self._unused(marker)
        self._turn = turn

    def _peek(self) -> ScriptStep | None:
        return self._steps[self._next] if self._next < len(self._steps) else None

    def _unused(self, end: int) -> MissingEvidence:
        step = self._steps[self._next]
        return MissingEvidence(
            f"the script has {count(end - self._next, 'unused step')}, from step {self._next + 1} "
            f"({step.action}: {show(step.text, 60)}). The agent finished without asking the model "
            "for it. Correct the agent, or the script.",
            "replay_miss",
        )

"""Builds a transcript as a trial goes, so that a crash or a timeout leaves all that came before."""

from collections.abc import Iterable, Sequence
from typing import Any

from msgspec import structs

from trialrun.core import jsondata
from trialrun.core.transcript import (
    Message,
    Spend,
    StopReason,
    ToolCall,
    Transcript,
    TurnRecord,
    calls_with_results,
    total_spend,
)


class Recorder:
    """Tool calls reach it in messages and as reports. The transcript holds each call once."""

    def __init__(self) -> None:
        self.messages: list[Message] = []
        self.doubtful: list[Message] = []
        self.turns: list[TurnRecord] = []
        self.metadata: dict[str, Any] = {}
        self.stop_reason: StopReason | None = None
        # An agent sets this when its way of answering would show a tool call, had it made one.
        self.tools_visible = False
        # Set where the whole conversation's spend is known, but not each turn's.
        self.total: Spend | None = None
        # Set where the final answer is not the last turn's, as in a log that ends on a tool call.
        self.output: str | None = None
        self._offered: dict[str, None] | None = None
        self._reported: list[ToolCall] = []

    @property
    def turn(self) -> int:
        return max(len(self.turns) - 1, 0)

    def begin_turn(self, user_text: str | None) -> TurnRecord:
        """Start the next turn. The agent fills in the record that this returns."""
        self.turns.append(TurnRecord())
        if user_text is not None:
            self.add_message(Message("user", user_text))
        return self.turns[-1]

    def add_message(self, message: Message, turn: int | None = None) -> None:
        turn = self.turn if turn is None else turn
        self.messages.append(structs.replace(message, turn=turn, native=None))
        self.stop_reason = self.stop_reason or message.stop_reason

    def add_doubtful(self, message: Message) -> None:
        self.doubtful.append(structs.replace(message, turn=self.turn, native=None))

    def answer(self, text: str, structured: Any = None) -> None:
        """Set this turn's answer, and add it as a message unless it is already there."""
        record = self.turns[-1]
        record.output, record.structured = text, structured
        replies = [m for m in self.messages if m.turn == self.turn and m.role == "assistant"]
        if not replies or (text and all(reply.content != text for reply in replies)):
            self.add_message(Message("assistant", text))

    def add_reported_call(self, call: ToolCall) -> None:
        """A call that the agent or a tool told us of, apart from any message."""
        call.turn = self.turn
        self._reported.append(call)
        self.tools_visible = True

    def offer_tools(self, names: Iterable[str]) -> None:
        self._offered = (self._offered or {}) | dict.fromkeys(names)
        self.tools_visible = True

    def transcript(self) -> Transcript:
        messages = sorted(self.messages, key=lambda message: message.turn)
        calls = calls_with_results(messages)
        if self._reported:
            calls = self._with_reported(calls, messages)
        last = self.turns[-1] if self.turns else TurnRecord()
        spend = self.total or total_spend([turn.spend for turn in self.turns])
        return Transcript(
            output=last.output if self.output is None else self.output,
            structured=last.structured,
            messages=messages,
            tool_calls=calls,
            usage=spend.usage,
            cost_usd=spend.cost_usd,
            latency_ms=spend.latency_ms,
            metadata=jsondata.plain(self.metadata) if self.metadata else {},
            stop_reason=self.stop_reason,
            tools_visible=self.tools_visible or self._every_turn_shows_calls(),
            doubtful=list(self.doubtful),
            offered_tools=None if self._offered is None else list(self._offered),
            turns=list(self.turns),
        )

    def _every_turn_shows_calls(self) -> bool:
        return bool(self.turns) and all(turn.tools_visible for turn in self.turns)

    def _with_reported(self, calls: list[ToolCall], messages: list[Message]) -> list[ToolCall]:
        merged = []
        for turn in range(self.turn + 1):
            steps = sum(m.turn == turn and m.role == "assistant" for m in messages)
            reported = [
                structs.replace(call, step=0 if steps < 2 else None)
                for call in self._reported
                if call.turn == turn
            ]
            merged += union_of_calls([call for call in calls if call.turn == turn], reported)
        return merged


def union_of_calls(asked: Sequence[ToolCall], reported: Sequence[ToolCall]) -> list[ToolCall]:
    """Both lists as one, in the order of both. A call that is in both keeps the reported result.

    A tool may report more arguments than the model gave, such as its defaults.
    """
    partner: dict[int, int] = {}
    for subset in (False, True):
        for index, call in enumerate(reported):
            free = (at for at in range(len(asked)) if at not in partner.values())
            same = (at for at in free if _same_call(asked[at], call, subset))
            if index not in partner and (at := next(same, None)) is not None:
                partner[index] = at
    merged = list(asked)
    before: dict[int, list[ToolCall]] = {}
    position = 0
    for index, call in enumerate(reported):
        if (at := partner.get(index)) is None:
            before.setdefault(position, []).append(call)
            continue
        position = max(position, at + 1)
        merged[at] = structs.replace(
            asked[at],
            result=asked[at].result if call.result is None else call.result,
            is_error=asked[at].is_error or call.is_error,
            executed=asked[at].executed if call.executed is None else call.executed,
        )
    # Reports after the last shared call follow every call that the messages hold.
    trailing = before.pop(position, [])
    return [c for at, call in enumerate(merged) for c in (*before.get(at, ()), call)] + trailing


def _same_call(asked: ToolCall, reported: ToolCall, subset: bool) -> bool:
    return asked.name == reported.name and not jsondata.differences(
        asked.arguments, reported.arguments, subset=subset
    )

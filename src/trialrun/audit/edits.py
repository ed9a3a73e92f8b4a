"""Changes a copy of a transcript, so that its messages, turns and calls still tell one story."""

from collections.abc import Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from trialrun.core.transcript import Message, ToolCall, Transcript
from trialrun.core.values import jsondata

# By position: a call's message, its place in that, and its result's message.
Places = dict[int, tuple[int, int, int | None]]


def with_answer(transcript: Transcript, text: str, structured: Any = None) -> Transcript:
    """A log may end in calls, so its answer need not be in the last message or the last turn."""
    messages, turns = list(transcript.messages), list(transcript.turns)
    turn = max(len(turns) - 1, 0)
    said = [
        at
        for at, message in enumerate(messages)
        if message.role == "assistant" and message.content.strip()
    ]
    if said and messages[said[-1]].content == transcript.output:
        turn = messages[said[-1]].turn
        messages[said[-1]] = replace(messages[said[-1]], content=text, native=None)
    elif messages and messages[-1].role == "assistant" and not messages[-1].tool_calls:
        messages[-1] = replace(messages[-1], content=text, native=None)
    elif messages:
        messages.append(Message("assistant", text, turn=turn))
    if turn < len(turns):
        turns[turn] = replace(turns[turn], output=text, structured=structured, answer=None)
    return replace(transcript, output=text, structured=structured, messages=messages, turns=turns)


def emptied(transcript: Transcript) -> Transcript:
    """The same questions, put to an agent that says nothing and calls nothing.

    Its answer is not quite blank, since no check of absence passes on that.
    """
    nothing = "…"
    messages = [
        Message("assistant", nothing, spend=m.spend, turn=m.turn) if m.role == "assistant" else m
        for m in transcript.messages
        if m.role != "tool"
    ]
    return replace(
        transcript,
        output=nothing,
        structured=None,
        stop_reason=None,
        messages=messages,
        tool_calls=[],
        doubtful=[],
        turns=[
            replace(turn, output=nothing, structured=None, answer=None) for turn in transcript.turns
        ],
    )


def with_calls(
    transcript: Transcript, places: Places, changes: Mapping[int, Sequence[ToolCall]]
) -> Transcript:
    """The call at each position gives way to these, in its own turn, step and batch."""
    calls, messages = list(transcript.tool_calls), list(transcript.messages)
    results: dict[int, list[Message]] = {}
    for position in sorted(changes, reverse=True):
        old = calls[position]
        batch = old.batch
        if batch is None and position in places and len(changes[position]) > 1:
            batch = _new_batch(calls)
        new = [replace(c, turn=old.turn, step=old.step, batch=batch) for c in changes[position]]
        calls[position : position + 1] = new
        if position in places:
            at, slot, result_at = places[position]
            asked = list(messages[at].tool_calls)
            asked[slot : slot + 1] = map(_request, new)
            messages[at] = replace(messages[at], tool_calls=asked, native=None)
            if result_at is not None:
                results[result_at] = [_result(call) for call in new if call.result is not None]
    messages = [new for at, old in enumerate(messages) for new in results.get(at, [old])]
    return replace(transcript, tool_calls=calls, messages=messages)


def with_new_call(
    transcript: Transcript, call: ToolCall, turn: int, step: int | None = None
) -> Transcript:
    """The call joins a reply that is there already, since checks find steps by counting them."""
    messages, calls = list(transcript.messages), list(transcript.tool_calls)
    replies = [at for at, m in enumerate(messages) if m.role == "assistant" and m.turn == turn]
    if step is None or step >= len(replies):
        step = max(len(replies) - 1, 0)
    call = replace(call, turn=turn, step=step)
    if replies:
        reply = messages[at := replies[step]]
        batch = _new_batch(calls)
        for position, (message, slot, _) in places_of(transcript).items():
            if message == at and reply.tool_calls[slot].is_for_the_agent:
                calls[position], call = (replace(c, batch=batch) for c in (calls[position], call))
        messages[at] = replace(reply, tool_calls=[*reply.tool_calls, _request(call)], native=None)
        while at + 1 < len(messages) and messages[at + 1].role == "tool":
            at += 1
        messages.insert(at + 1, _result(call))
    calls.insert(sum((c.turn, c.step or 0) <= (turn, step) for c in calls), call)
    return replace(transcript, tool_calls=calls, messages=messages)


def _new_batch(calls: Sequence[ToolCall]) -> int:
    return max((call.batch or 0 for call in calls), default=0) + 1


def _request(call: ToolCall) -> ToolCall:
    return ToolCall(call.name, call.arguments if call.asked is None else call.asked, id=call.id)


def _result(call: ToolCall) -> Message:
    return Message(
        "tool",
        jsondata.as_text(call.result),
        tool_call_id=call.id,
        name=call.name,
        is_error=call.is_error,
        turn=call.turn,
    )


def places_of(transcript: Transcript) -> Places:
    """A call that the agent only reported is in no message, and has no place."""
    places: Places = {}
    unplaced = dict(enumerate(transcript.tool_calls))
    awaiting: list[int] = []
    for at, message in enumerate(transcript.messages):
        made = []
        for slot, asked in enumerate(message.tool_calls):
            named = [
                p for p, c in unplaced.items() if (c.name, c.turn) == (asked.name, message.turn)
            ]
            same = (p for p in named if _request(unplaced[p]).arguments == asked.arguments)
            if named:
                made.append(position := next(same, named[0]))
                places[position] = (at, slot, None)
                del unplaced[position]
        awaiting[:0] = made
        if message.role == "tool":
            for position in awaiting:
                if _answers(message, transcript.tool_calls[position]):
                    places[position] = (*places[position][:2], at)
                    awaiting.remove(position)
                    break
    return places


def _answers(result: Message, call: ToolCall) -> bool:
    if call.id and result.tool_call_id:
        return call.id == result.tool_call_id
    return result.name in (None, call.name)

"""Rebuilds what an agent did from its own model traffic. What cannot be read is not assumed."""

from collections import Counter
from collections.abc import Mapping, Sequence

from trialrun.core.answer import without_reasoning
from trialrun.core.gaps import Gap, narrowed
from trialrun.core.model import ModelReply, Price
from trialrun.core.recorder import Recorder
from trialrun.core.transcript import Message, Spend, TurnRecord, Usage, total_spend
from trialrun.core.unseen_calls import call_in_text, unshown_code
from trialrun.providers.formats.openai.responses_reply import PENDING
from trialrun.providers.formats.wire import SeenRequest
from trialrun.replay.exchange import Exchange


def observe(
    exchanges: Sequence[Exchange],
    recorder: Recorder,
    prices: Mapping[str, Price],
    *,
    scripted: bool,
) -> str | None:
    """Write the tool calls, their results, the offered tools and the spend into the transcript.

    Returns why the last reply of some turn is no answer, if it is not.
    """
    _join_polls(exchanges)
    spends: dict[int, list[Spend]] = {}
    replies: dict[int, list[ModelReply]] = {}
    offered: list[list[str] | None] = []
    results = _Results(recorder)
    for exchange in exchanges:
        seen, reply, turn = exchange.seen_request, exchange.reply, exchange.turn
        if seen is not None and not exchange.inside_tool and exchange.route.api != "poll":
            results.add(seen, turn)
        if reply is None:
            continue
        exchange.settle_cost(prices)
        if exchange.is_housekeeping:
            continue
        spends.setdefault(turn, []).append(Spend(exchange.usage(), exchange.cost_usd))
        # The agent may filter or rewrite the model's text before anyone sees it.
        gaps = narrowed(reply.message.gaps, "text", "ending")
        for record in recorder.turns[turn : turn + 1]:
            record.gaps += narrowed(gaps, "usage", "cost") if scripted else gaps
        if exchange.inside_tool:
            # A replayed tool does not run, so its run has to keep them.
            exchange.inside_tool.gaps += gaps
        is_unseen = exchange.is_superseded or exchange.response is None
        if exchange.inside_tool or not exchange.is_for_a_reply or is_unseen:
            continue
        offered.append(seen.tools if seen and exchange.is_read else None)
        if exchange.is_read:
            replies.setdefault(turn, []).append(reply)
            for record in recorder.turns[turn : turn + 1]:
                _note_text(record, seen, reply, recorder.reports_every_call)
            recorder.add_observed(Message("assistant", tool_calls=reply.calls), turn)
    if replies:
        recorder.tools_visible = True
        if None not in offered:
            recorder.offer_tools(name for names in offered for name in names or ())
    unfinished = None
    for turn, record in enumerate(recorder.turns):
        if turn in replies:
            last = _source_of(record.output, replies[turn])
            unfinished = unfinished or replies[turn][-1].unfinished or last.unfinished
            recorder.stop_reason = recorder.stop_reason or last.message.stop_reason
            record.gaps += [
                Gap(("ending",), g.note) for g in last.message.gaps if "ending" in g.hides
            ]
        if spends and not scripted:
            total = total_spend(spends.get(turn) or [Spend(Usage(), 0.0)])
            # With only embeddings or the like seen, the agent's own figures may cover its model.
            own = Spend() if replies else record.spend
            record.spend.usage = own.usage or total.usage or record.spend.usage
            if total.cost_usd is not None:
                record.spend.cost_usd = max(total.cost_usd, own.cost_usd or 0.0)
    return unfinished


def _note_text(
    record: TurnRecord, seen: SeenRequest | None, reply: ModelReply, is_reported: bool
) -> None:
    if seen and seen.system and seen.system not in record.instructions:
        record.instructions.append(seen.system)
    if not (reply.calls or is_reported):
        text, offered = reply.message.content, seen.tools if seen else None
        gap = call_in_text(text, offered, ())
        if seen and not (gap or offered):
            gap = unshown_code(text, record.output, seen.system)
        # A reply that is the answer gets its gap there, where the calls that were made are known.
        record.gaps += [gap] if gap and text != record.output else []


def _source_of(output: str, replies: Sequence[ModelReply]) -> ModelReply:
    """The reply that the answer's end came from, and else the last. Others are side calls."""
    said = without_reasoning(output).strip()
    texts = [(without_reasoning(reply.message.content).strip(), reply) for reply in replies[::-1]]
    shared = [
        (text, reply) for text, reply in texts if text and said and (text in said or said in text)
    ]
    longest = max(shared, key=lambda pair: len(pair[0]), default=texts[0])
    return next((reply for text, reply in shared if said.endswith(text)), longest[1])


def _join_polls(exchanges: Sequence[Exchange]) -> None:
    """A response that is polled comes several times. Only its first finished state counts."""
    if all(exchange.route.api != "poll" for exchange in exchanges):
        return
    counted: dict[str | None, Exchange] = {}
    for exchange in exchanges:
        if exchange.reply is None or (key := exchange.response_id()) is None:
            continue
        earlier = counted.get(key) if exchange.route.api == "poll" else None
        if earlier and earlier.is_read and earlier.whole.get("status") not in PENDING:
            exchange.supersede()
            continue
        if earlier:
            earlier.supersede()
            exchange.seen_request = earlier.seen_request
        counted[key] = exchange


class _Results:
    """Finds each tool result once, though most APIs are sent the whole conversation each time."""

    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._known: set[tuple[str | None, str | None, str]] = set()

    def add(self, seen: SeenRequest, turn: int) -> None:
        # A framework may put a turn of its own between a result and the end of the request.
        fresh = [r for r in seen.earlier if (r.tool_call_id, r.name, r.content) not in self._known]
        self._known |= {(r.tool_call_id, r.name, r.content) for r in (*fresh, *seen.results)}
        for result in (*self._awaited(fresh, seen.results), *seen.results):
            self._recorder.add_observed(result, turn)

    def _awaited(self, fresh: list[Message], latest: list[Message]) -> list[Message]:
        """An old result that the framework has shortened looks new, and must answer no new call."""
        if not fresh:
            return []
        unanswered = (call for call in self._recorder.observed_calls() if call.result is None)
        room = Counter(label for call in unanswered for label in (call.id, call.name) if label)

        def label_of(result: Message) -> str:
            return (result.tool_call_id if result.tool_call_id in room else result.name) or ""

        room.subtract(list(map(label_of, latest)))
        awaited = []
        for result in reversed(fresh):
            if room[label := label_of(result)] > 0:
                room[label] -= 1
                awaited.append(result)
        return awaited[::-1]

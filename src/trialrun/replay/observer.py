"""Rebuilds what an agent did from its own model traffic. What cannot be read is not assumed."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from trialrun.core.http import HttpResponse
from trialrun.core.model import Model, ModelReply, Price, Provider
from trialrun.core.recorder import Recorder
from trialrun.core.transcript import Message, Spend, Usage, total_spend
from trialrun.providers import shapes
from trialrun.providers.codec import Failure
from trialrun.providers.prices import cost_of
from trialrun.providers.wire import SeenRequest, wire_for
from trialrun.replay.cassette import ToolRun
from trialrun.replay.traffic import Route, json_or_none


@dataclass(slots=True)
class Exchange:
    """One request and what came of it. `whole` is the reply's JSON, joined if it was streamed."""

    turn: int
    route: Route
    body: Any
    # The scheme and host, which decide the price.
    origin: str = ""
    inside_tool: ToolRun | None = None
    is_live: bool = False
    response: HttpResponse | None = None
    whole: Any = None
    reply: ModelReply | None = None
    failure: str | None = None
    cost_usd: float | None = None

    def read(self, response: HttpResponse, *, abandoned: bool = False) -> None:
        """If the agent `abandoned` a stream, its being cut off is no fault of the model's."""
        self.response, self.whole = response, json_or_none(response.body)
        wire = wire_for(self.route.api)
        if wire is None or not 200 <= response.status < 300:
            return
        if not isinstance(self.whole, dict):
            try:
                self.whole = wire.join_stream(response.body)
            except ValueError as error:
                self.failure = None if abandoned else f"the reply cannot be read: {error}"
                return
        with suppress(ValueError):
            outcome = wire.read_reply(self.whole)
            if isinstance(outcome, Failure):
                self.failure = outcome.message
            else:
                self.reply = outcome

    @property
    def succeeded(self) -> bool:
        return self.response is not None and self.response.status < 300 and self.failure is None

    def seen_request(self) -> SeenRequest | None:
        if wire := wire_for(self.route.api):
            with suppress(ValueError):
                return wire.read_request(self.route.path.partition("?")[0], self.body)
        return None

    def usage(self) -> Usage | None:
        if self.reply is not None:
            return self.reply.usage
        if (
            self.route.path.startswith("/messages/count_tokens")
            or ":countTokens" in self.route.path
        ):
            return Usage()
        if self.route.api == "plain" and isinstance(self.whole, dict):
            counts = self.whole.get("usage")
            if (sent := shapes.token_count(counts, "prompt_tokens")) is not None:
                return Usage(sent, shapes.token_count(counts, "completion_tokens") or 0)
        return None

    def price(self, seen: SeenRequest | None, prices: Mapping[str, Price]) -> float | None:
        if (usage := self.usage()) == Usage():
            return 0.0
        wire = wire_for(self.route.api)
        named = self.body.get("model") if isinstance(self.body, dict) else None
        name = str(seen.model if seen else named)
        vendor = (
            "azure"
            if "/deployments/" in self.route.path
            else wire.provider_type
            if wire
            else "openai"
        )
        model = Model(name, provider=Provider(vendor, base_url=self.origin), price=prices.get(name))
        return cost_of(model, usage, self.reply.model_id if self.reply else None)


def observe(
    exchanges: Sequence[Exchange],
    recorder: Recorder,
    prices: Mapping[str, Price],
    *,
    scripted: bool,
) -> None:
    """Write the tool calls, their results, the offered tools and the spend into the transcript."""
    spends: dict[int, list[Spend]] = {}
    last_replies: dict[int, Message] = {}
    offered: list[str] | None = []
    unreadable = False
    for exchange in exchanges:
        seen = exchange.seen_request()
        if seen is not None and not exchange.inside_tool:
            for result in seen.results:
                recorder.add_observed(result, exchange.turn)
        if not exchange.succeeded:
            continue
        if exchange.is_live:
            exchange.cost_usd = exchange.price(seen, prices)
        usage = None if scripted else exchange.usage()
        spends.setdefault(exchange.turn, []).append(Spend(usage, exchange.cost_usd))
        if exchange.inside_tool or exchange.route.api == "plain":
            continue
        if exchange.reply is None:
            unreadable = True
            continue
        last_replies[exchange.turn] = message = exchange.reply.message
        # Only the calls: the agent may filter or rewrite the model's text before anyone sees it.
        recorder.add_observed(Message("assistant", tool_calls=message.tool_calls), exchange.turn)
        known = offered is not None and seen is not None and seen.tools is not None
        offered = [*offered, *seen.tools] if known else None  # type: ignore[misc, union-attr]
    if last_replies and not unreadable:
        recorder.tools_visible = True
        if offered is not None:
            recorder.offer_tools(offered)
    for message in last_replies.values():
        recorder.stop_reason = recorder.stop_reason or message.stop_reason
    for turn, record in enumerate(recorder.turns if spends and not scripted else ()):
        total = total_spend(spends.get(turn) or [Spend(Usage(), 0.0)])
        record.spend.usage = total.usage or record.spend.usage
        if total.cost_usd is not None:
            record.spend.cost_usd = total.cost_usd

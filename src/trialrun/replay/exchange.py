"""One request that an agent's own code sent to a model's API, and what was read of its reply."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from trialrun.core.gaps import Gap, narrowed
from trialrun.core.http import HttpResponse
from trialrun.core.model import ModelReply, Price
from trialrun.core.transcript import Message, Usage
from trialrun.core.values.text import shorten
from trialrun.providers.billing import asked_at
from trialrun.providers.formats import shapes, sse
from trialrun.providers.formats.bedrock import aws_events
from trialrun.providers.formats.codec import Failure
from trialrun.providers.formats.openai import chat_usage
from trialrun.providers.formats.server_shared import model_in
from trialrun.providers.formats.wire import SeenRequest, Wire, wire_for
from trialrun.providers.prices import price_reply
from trialrun.replay.cassettes.cassette import ToolRun
from trialrun.replay.traffic import Route, json_or_none

_POLLED_ID = re.compile(r"/responses/([^/?]+)")


@dataclass
class Exchange:
    """`whole` is the reply's JSON, joined if it was streamed.

    Every exchange that succeeded has a `reply`. Where little could be read, that holds a gap.
    """

    turn: int
    route: Route
    body: Any
    # It decides whose prices apply.
    url: str = ""
    inside_tool: ToolRun | None = None
    is_live: bool = False
    response: HttpResponse | None = None
    whole: Any = None
    reply: ModelReply | None = None
    # Whether the reply is a model's next message, in a format that was understood.
    is_read: bool = False
    is_superseded: bool = False
    # The agent stopped waiting for the reply.
    is_cancelled: bool = False
    span: tuple[float, float] | None = None
    failure: str | None = None
    cost_usd: float | None = None
    price_warning: str | None = None

    @property
    def wire(self) -> Wire | None:
        return wire_for("responses" if self.route.api == "poll" else self.route.api)

    @property
    def succeeded(self) -> bool:
        is_whole = self.failure is None and not self.is_cancelled
        return self.response is not None and self.response.status < 300 and is_whole

    @property
    def is_housekeeping(self) -> bool:
        return self.route.api == "housekeeping"

    @property
    def is_for_a_reply(self) -> bool:
        """False for requests that cannot lead to a tool call, such as those for embeddings."""
        return self.route.api not in ("housekeeping", "plain")

    @cached_property
    def seen_request(self) -> SeenRequest | None:
        if wire := wire_for(self.route.api):
            with suppress(ValueError):
                return wire.read_request(self._path, self.body)
        return None

    @property
    def _path(self) -> str:
        return self.route.path.partition("?")[0]

    def read(self, response: HttpResponse | None, abandoned: bool = False) -> None:
        """If the agent `abandoned` a stream, its being cut off is no fault of the model's."""
        if response is None:
            # The model may be paid, but the agent saw nothing that it could act on.
            gap = Gap(("usage", "cost"), f"the request to {shorten(self._path, 80)} was cancelled")
            self.reply = ModelReply(Message("assistant", gaps=[gap]))
            return
        self.response, self.whole = response, json_or_none(response.body)
        if not 200 <= response.status < 300:
            return
        if not self.is_for_a_reply:
            self.reply = self._plain_reply()
        elif (wire := self.wire) is None:
            self.reply = self._unread("is to an API that trialrun does not read")
        else:
            self._read_with(wire, response, abandoned)

    def _read_with(self, wire: Wire, response: HttpResponse, abandoned: bool) -> None:
        try:
            if not isinstance(self.whole, dict):
                is_binary = aws_events.CONTENT_TYPE in (response.header("content-type") or "")
                events = aws_events.as_sse(response.body) if is_binary else response.body
                self.whole = wire.join_stream(events)
        except ValueError as error:
            if isinstance(error, sse.StreamFailed) or not abandoned:
                self.failure = f"the reply cannot be read: {error}"
            self.end_early()
            return
        try:
            outcome = wire.read_reply(self.whole, self.body)
        except ValueError as error:
            self.reply = self._unread(f"has a reply that cannot be read ({error})")
            return
        if isinstance(outcome, Failure):
            self.failure = outcome.message
        else:
            # An agent may hang up once it has read the last event.
            self.reply, self.is_read, self.is_cancelled = outcome, True, False

    def end_early(self) -> None:
        """The model began to answer, so it may have called tools, and will be paid."""
        self.reply = self._unread("has a reply that ends early")

    def _unread(self, why: str) -> ModelReply:
        gap = Gap(
            ("tool_calls", "usage", "cost"), f"the request to {shorten(self._path, 80)} {why}"
        )
        return ModelReply(Message("assistant", gaps=[gap]))

    def _plain_reply(self) -> ModelReply:
        reply = ModelReply(Message("assistant"), Usage())
        if self.is_housekeeping:
            return reply
        fields = shapes.fields_of(self.whole) or {}
        counts = {"completion_tokens": 0, **(shapes.fields_of(fields.get("usage")) or {})}
        sides = ("input", "output") if "input_tokens" in counts else ("prompt", "completion")
        with suppress(ValueError):
            chat_usage.add_spend(reply, {**fields, "usage": counts}, *sides)
        if reply.usage is None or re.search("/(audio|images)/", self._path):
            note = f"trialrun cannot tell what the request to {shorten(self._path, 80)} used"
            reply.message.gaps.append(Gap(("cost",) if reply.usage else ("usage", "cost"), note))
        return reply

    def response_id(self) -> str | None:
        """The id under which a Responses reply can be polled."""
        if self.route.api == "poll":
            return found[1] if (found := _POLLED_ID.search(self._path)) else None
        if self.route.api != "responses" or self.response is None:
            return None
        if isinstance(self.whole, dict):
            return shapes.id_at(self.whole, "id")
        with suppress(ValueError):
            first = next(sse.objects(self.response.body), None) or {}
            return shapes.id_at(shapes.object_at(first, "response"), "id")
        return None

    def supersede(self) -> None:
        """Stop counting a state of a response that another exchange has too, or has newer."""
        self.reply, self.is_superseded = ModelReply(Message("assistant"), Usage()), True

    def usage(self) -> Usage | None:
        return self.reply.known_usage if self.reply else None

    def settle_cost(self, prices: Mapping[str, Price]) -> None:
        """A recorded cost stands."""
        if (reply := self.reply) is None:
            return
        if self.is_housekeeping or self.is_superseded:
            self.cost_usd = 0.0
        elif self.is_live:
            seen = self.seen_request
            named = seen.model if seen else (shapes.fields_of(self.body) or {}).get("model")
            name = named or model_in(self._path) or reply.model_id
            vendor = self.wire.provider_type if self.wire else "openai"
            asked = asked_at(
                "azure" if "/deployments/" in self._path else vendor, self.url, str(name)
            )
            self.cost_usd, self.price_warning = price_reply(reply, asked, prices)
        elif self.cost_usd is not None:
            reply.message.gaps = narrowed(reply.message.gaps, "cost")

"""Decides what happens to each request that a trial's own code sends to a model.

The hooks in this process and the gateway share it, so it does no I/O. An error is kept here as well
as sent to the agent, which may swallow it.
"""

import os
import threading
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from trialrun.core.errors import MissingEvidence
from trialrun.core.http import HttpRequest, HttpResponse, joined_headers
from trialrun.core.model import Price
from trialrun.core.recorder import Recorder
from trialrun.core.transcript import ToolCall
from trialrun.core.values import jsondata
from trialrun.core.values.secrets import Secrets
from trialrun.core.values.text import shorten
from trialrun.providers.formats.codec import error_message, failure_by_status
from trialrun.providers.formats.sse import frames
from trialrun.providers.formats.wire import wire_for
from trialrun.replay.cassettes import stored_forms
from trialrun.replay.cassettes.cassette import Call, StoredRequest, ToolRun
from trialrun.replay.cassettes.player import CassettePlayer
from trialrun.replay.channels import request_key
from trialrun.replay.exchange import Exchange
from trialrun.replay.observer import observe
from trialrun.replay.scripts import ScriptPlayer
from trialrun.replay.traffic import Route, json_or_none


@dataclass(frozen=True, slots=True)
class LocalResponse:
    """A response from a script or a recording, or a refusal. Each chunk is one event."""

    status: int
    headers: dict[str, str]
    chunks: list[bytes]


def refusal(message: str) -> LocalResponse:
    """An error that each vendor's SDK reads, and none retries."""
    error = {"type": "trialrun", "code": 400, "status": "FAILED_PRECONDITION"}
    body = {"type": "error", "error": error | {"message": f"trialrun: {message}"}}
    headers = {"content-type": "application/json", "x-should-retry": "false"}
    return LocalResponse(400, headers, [jsondata.encode(body)])


@dataclass(slots=True)
class Forwarded:
    """A request on its way to the model. Whoever sends it tells what comes back."""

    exchange: Exchange
    request: StoredRequest | None = None
    started: float = field(default_factory=time.perf_counter)
    latency_ms: float | None = None
    head: HttpResponse | None = None
    chunks: list[bytes] = field(default_factory=list)
    # True unless the agent read the response to its end.
    abandoned: bool = True

    def begin_response(self, status: int, headers: Iterable[tuple[str, str]]) -> None:
        self.head = HttpResponse(status, joined_headers(headers))

    def end(self, *, whole: bool) -> None:
        if self.latency_ms is None:
            self.latency_ms = round((time.perf_counter() - self.started) * 1000, 1)
            self.abandoned = not whole

    def fail(self, error: BaseException) -> None:
        self.exchange.failure = f"no whole reply came ({type(error).__name__})"


class ModelCalls:
    """One trial's requests. With no player and no script, they go through and are only watched."""

    def __init__(
        self,
        recorder: Recorder,
        secrets: Secrets,
        player: CassettePlayer[Call] | None,
        script: ScriptPlayer | None,
    ) -> None:
        self.error: MissingEvidence | None = None
        # Set where the provider refused the key, which no later trial can get past.
        self.unusable: str | None = None
        self.exchanges: list[Exchange] = []
        self.player = player
        self._recorder = recorder
        self._secrets = secrets
        self._script = script
        self._forwarded: list[Forwarded] = []
        self.is_closed = False
        self._lock = threading.Lock()

    @property
    def is_offline(self) -> bool:
        return self.player is not None and not self.player.records

    def note_error(self, error: MissingEvidence) -> None:
        self.error = self.error or error

    def begin(
        self, request: HttpRequest, route: Route, inside_tool: ToolRun | None = None
    ) -> LocalResponse | Forwarded:
        self._secrets.add_variables(os.environ)
        body = json_or_none(request.body)
        exchange = Exchange(self._recorder.turn, route, body, request.url, inside_tool)
        with self._lock:
            if self.is_closed:
                late = "this request came after its trial had ended."
                return refusal(late) if self.is_offline else Forwarded(exchange)
            self.exchanges.append(exchange)
            try:
                return self._decide(request, exchange)
            except MissingEvidence as error:
                self.note_error(error)
                return refusal(error.message)

    def _decide(self, request: HttpRequest, exchange: Exchange) -> LocalResponse | Forwarded:
        stored = None
        if self._script is not None and not exchange.inside_tool:
            return self._play_script(self._script, exchange)
        # A replayed tool does not run, so what it asked a model is not recorded.
        if self.player is not None and (self.is_offline or not exchange.inside_tool):
            stored = stored_forms.store_request(request, exchange.route, self._secrets)
            if call := self.player.answer(request_key(stored, self.player.rules)):
                response = stored_forms.response_of(call.response)
                exchange.read(response, abandoned=True)
                exchange.cost_usd = call.cost_usd
                return LocalResponse(
                    response.status, response.headers, stored_forms.chunks_of(call.response)
                )
        else:
            stored_forms.note_credentials(request, exchange.body, self._secrets)
        exchange.is_live = True
        self._forwarded.append(Forwarded(exchange, stored))
        return self._forwarded[-1]

    def _play_script(self, script: ScriptPlayer, exchange: Exchange) -> LocalResponse:
        path = exchange.route.path
        try:
            if (wire := wire_for(exchange.route.api)) is None:
                raise ValueError("a script can answer only a request for a model's next message")
            message = script.next_reply(exchange.turn)
            response = wire.write_reply(
                path if "?" in path else f"{path}?", exchange.body, message, len(self.exchanges)
            )
        except ValueError as error:
            reason = f"the script cannot answer the request to {path}: {error}. Use --record."
            raise MissingEvidence(reason, "replay_miss") from None
        exchange.read(response)
        streamed = "event-stream" in response.headers.get("content-type", "")
        chunks = frames(response.body) if streamed else [response.body]
        return LocalResponse(response.status, response.headers, chunks)

    def calls_asked_inside(self, run: ToolRun) -> list[ToolCall]:
        calls = []
        for forwarded in list(self._forwarded):
            if forwarded.exchange.inside_tool is run:
                self._read(forwarded)
                calls += forwarded.exchange.reply.calls if forwarded.exchange.reply else []
        return calls

    def settle(self, prices: Mapping[str, Price]) -> None:
        """Once the code has ended, this reads the replies, fills the transcript and the player."""
        with self._lock:
            self.is_closed = True
        self._secrets.add_variables(os.environ)
        for forwarded in self._forwarded:
            self._read(forwarded)
        scripted = self._script is not None
        unfinished = observe(self.exchanges, self._recorder, prices, scripted=scripted)
        for forwarded in self._forwarded:
            if self.player and forwarded.request and forwarded.exchange.failure is None:
                self._keep(self.player, forwarded.request, forwarded)
        self._note_lasting_failure()
        if unfinished is not None:
            cause = shorten(self._secrets.redact(unfinished), 500)
            message = f"the agent's last call to its model failed: {cause}"
            self.note_error(MissingEvidence(message, "provider"))

    def _read(self, forwarded: Forwarded) -> None:
        exchange, head = forwarded.exchange, forwarded.head
        if exchange.failure or head is None:
            exchange.failure = exchange.failure or "the agent ended before the reply came"
            if head and head.status < 300 and exchange.is_for_a_reply:
                exchange.end_early()
            return
        body = b"".join(forwarded.chunks)
        exchange.read(HttpResponse(head.status, head.headers, body), abandoned=forwarded.abandoned)
        verdict = failure_by_status(head.status, "")
        # A 400 is the request's own fault, and will come again. The rest say nothing of the agent.
        if verdict.retryable or verdict.fatal or head.status == 403:
            said = error_message(exchange.whole or body.decode(errors="replace"))
            exchange.failure = f"HTTP {head.status}: {shorten(self._secrets.redact(said), 500)}"
            if verdict.fatal or b"insufficient_quota" in body:
                self.unusable = f"the agent's model cannot be used: {exchange.failure}"

    def _keep(
        self, player: CassettePlayer[Call], request: StoredRequest, forwarded: Forwarded
    ) -> None:
        exchange = forwarded.exchange
        assert exchange.response is not None
        stored = stored_forms.store_response(exchange.response, self._secrets)
        if stored.events is not None and exchange.is_read:
            replayed = Exchange(0, exchange.route, None)
            replayed.read(stored_forms.response_of(stored))
            if self._secrets.redact_value(replayed.whole) != replayed.whole:
                message = (
                    "a streamed reply holds a secret that is split between events, where it "
                    "cannot be redacted. Keep it out of the reply, or record without streaming."
                )
                self.note_error(MissingEvidence(message, "provider"))
                return
        player.entries.append(Call(request, stored, forwarded.latency_ms, exchange.cost_usd))

    def _note_lasting_failure(self) -> None:
        """An agent that apologises for an outage has not been tested.

        A live agent may recover by another request. A recording must answer every one.
        """
        # Live, a file that could not be deleted is the agent's own affair.
        asked = [e for e in self.exchanges if not e.is_housekeeping]
        exchanges = self.exchanges if self.player is not None else asked
        for at, exchange in enumerate(exchanges):
            later = [
                other
                for other in exchanges[at + 1 :]
                if other.failure is None and (other.is_for_a_reply or not exchange.is_for_a_reply)
            ]
            if self.player is not None:
                # A reply that broke off leaves a gap, which a recording of the retry would lose.
                later = [o for o in later if o.body == exchange.body and exchange.reply is None]
            if exchange.failure is not None and not later:
                message = f"the agent's call to its model failed: {exchange.failure}"
                self.note_error(MissingEvidence(self.unusable or message, "provider"))
                return
        self.unusable = None
        replies = [exchange for exchange in asked if exchange.is_for_a_reply]
        ends = (exchange.response for exchange in asked[-1:] + replies[-1:])
        if last := next((end for end in ends if end and end.status >= 400), None):
            said = error_message(json_or_none(last.body) or last.body.decode(errors="replace"))
            cause = f"HTTP {last.status}: {shorten(self._secrets.redact(said), 500)}"
            self.note_error(
                MissingEvidence(f"the agent's last call to its model failed: {cause}", "provider")
            )

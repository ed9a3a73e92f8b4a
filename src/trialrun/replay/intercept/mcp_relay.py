"""The run's side of a stand-in for an MCP server: each message goes to its trial's channel."""

import os
import socket
import threading
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from trialrun.core.errors import MissingEvidence
from trialrun.core.values import jsondata, paths
from trialrun.replay.cassettes.cassette import digest_of
from trialrun.replay.intercept.callers import Caller
from trialrun.replay.intercept.router import TrafficRouter
from trialrun.replay.intercept.stand_in import CLIENT, ENDED, SERVER, label_of
from trialrun.replay.traffic import json_or_none

if TYPE_CHECKING:
    from trialrun.replay.outside.mcp_calls import McpRequest

_HANDSHAKE = ("initialize", "notifications/initialized")
_NO_TRIAL = (
    "a request to the MCP server {} came from no trial, so it can be neither recorded nor checked. "
    "Open the session in each trial, or run with --concurrency 1."
)


class McpRelay:
    """One session, which may outlive the trial that began it."""

    def __init__(self, connection: socket.socket, caller: Caller, command: Sequence[str]) -> None:
        self._connection = connection
        self._caller = caller
        names = [os.path.basename(word) for word in command[1:] or command]
        self._server = f"{label_of(command)}#{digest_of(names)[:6]}"
        self._open: dict[bytes, McpRequest] = {}
        # What was answered here, and the server must still hear if it is ever started.
        self._handshake: list[dict[str, Any]] = []
        self._repeated: set[bytes] = set()
        self._is_started = False
        self._lock = threading.Lock()

    def serve(self, lines: Iterable[bytes]) -> None:
        for line in lines:
            letter, value = line[:1], json_or_none(line[1:])
            if letter == ENDED:
                for request in [r for r in self._open.values() if r.is_forwarded]:
                    request.fail(line[1:].decode(errors="replace").strip())
                break
            for message in value if isinstance(value, list) else [value]:
                if isinstance(message, dict):
                    (self._from_client if letter == CLIENT else self._from_server)(message)
        for request in list(self._open.values()):
            request.delivery.cancel()

    def _from_client(self, message: dict[str, Any]) -> None:
        if "method" in message and "id" in message:
            self._request(message)
            return
        if message.get("method") == "notifications/cancelled":
            key = jsondata.encode_exact(paths.get(message, "params.requestId"))
            if request := self._open.pop(key, None):
                request.delivery.cancel()
        if self._is_started:
            self._send(SERVER, message)
        elif message.get("method") in _HANDSHAKE:
            self._handshake.append(message)

    def _request(self, message: dict[str, Any]) -> None:
        link = TrafficRouter.mcp_caller(self._caller.link, message)
        outsides = TrafficRouter.outsides(link)
        if not outsides or (link is None and TrafficRouter.has_trials()):
            cause = _NO_TRIAL.format(self._server)
            if TrafficRouter.note_unattributed(cause):
                self._answer(message["id"], _error(cause))
            else:
                self._forward(message)
            return
        inside_tool = bool(link and link.inside)
        request = outsides[0].begin_mcp(self._server, message, inside_tool=inside_tool)
        self._open[jsondata.encode_exact(message["id"])] = request
        if request.is_forwarded:
            self._forward(message)
            return
        self._handshake += [message] if message["method"] in _HANDSHAKE else []
        threading.Thread(target=self._replay, args=(message["id"], request), daemon=True).start()

    def _replay(self, id: Any, request: "McpRequest") -> None:
        reply = request.entry.reply
        if reply is None and request.entry.setup:
            return  # Such as a subscription, which stays open.
        try:
            request.delivery.wait(for_a_process=True)
        except MissingEvidence as error:
            reply = _error(error.message)
        if self._open.pop(jsondata.encode_exact(id), None) and reply:
            self._answer(id, reply)

    def _forward(self, message: dict[str, Any]) -> None:
        for earlier in self._handshake if not self._is_started else ():
            self._repeated |= {jsondata.encode_exact(earlier["id"])} if "id" in earlier else set()
            self._send(SERVER, earlier)
        self._is_started = True
        self._send(SERVER, message)

    def _from_server(self, message: dict[str, Any]) -> None:
        key = None if "method" in message else jsondata.encode_exact(message.get("id"))
        if key in self._repeated:
            self._repeated.remove(key)
            return
        if key and (request := self._open.pop(key, None)):
            request.finish(message)
            request.delivery.wait(for_a_process=True)
        self._send(CLIENT, message)

    def _answer(self, id: Any, reply: dict[str, Any]) -> None:
        self._send(CLIENT, {"jsonrpc": "2.0", "id": id} | reply)

    def _send(self, letter: bytes, message: dict[str, Any]) -> None:
        with self._lock, suppress(OSError):
            self._connection.sendall(letter + jsondata.encode_exact(message) + b"\n")


def _error(message: str) -> dict[str, Any]:
    return {"error": {"code": -32000, "message": f"trialrun: {message}"}}

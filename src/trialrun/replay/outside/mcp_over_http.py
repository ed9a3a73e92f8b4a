"""MCP's Streamable HTTP transport. Its messages go to the `mcp` channel, as those of stdio do."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any
from urllib.parse import urlsplit

from trialrun.core.http import HttpRequest
from trialrun.core.values import jsondata
from trialrun.providers.formats.sse import frames
from trialrun.replay.cassettes.cassette import digest_of
from trialrun.replay.outside.mcp_calls import Fields, McpRequest
from trialrun.replay.responses import Forwarded, LocalResponse
from trialrun.replay.traffic import json_or_none


def may_be_mcp(headers: Mapping[str, str]) -> bool:
    accepted = headers.get("accept", "")
    takes_both = "application/json" in accepted and "text/event-stream" in accepted
    return takes_both or any(name.startswith("mcp-") for name in headers)


def is_mcp(request: HttpRequest) -> bool:
    if request.method != "POST":
        return any(name.startswith("mcp-") for name in request.headers)
    message = json_or_none(request.body) if may_be_mcp(request.headers) else None
    return isinstance(message, dict) and "jsonrpc" in message


def server_name(url: str) -> str:
    """The path may be a secret, so only its digest is kept."""
    parts = urlsplit(url)
    label = parts.hostname or url.partition("/")[0]
    return f"{label}#{digest_of([parts.port, parts.path.rstrip('/')])[:6]}"


def route(
    request: HttpRequest, begin: Callable[[Fields], McpRequest], *, is_replayed: bool
) -> LocalResponse | Forwarded | None:
    """`None` lets a notification, or a stream of the server's own, pass."""
    message = json_or_none(request.body)
    if not (isinstance(message, dict) and "method" in message and "id" in message):
        status = {"POST": 202, "DELETE": 200}.get(request.method, 405)
        return LocalResponse(status, {}, []) if is_replayed else None
    asked = begin(message)
    if asked.is_forwarded:
        return Forwarded(asked.delivery, partial(_finish, asked, message["id"]))
    body = {"jsonrpc": "2.0", "id": message["id"]} | (asked.entry.reply or {})
    headers = {"content-type": "application/json"}
    return LocalResponse(200, headers, [jsondata.encode_exact(body)], asked.delivery)


def _finish(asked: McpRequest, wanted: Any, forwarded: Forwarded) -> None:
    response = forwarded.response
    for message in _messages(response.body) if response else ():
        if isinstance(message, dict) and "method" not in message and message.get("id") == wanted:
            asked.finish(message)
            return
    status = response.status if response else 0
    if asked.entry.method == "server/discover" and 400 <= status < 500:
        # An older server's way to say that it has no such method.
        asked.finish({"error": {"code": -32601, "message": f"HTTP {status}"}})
    elif status == 401 or 300 <= status < 400:
        asked.is_recorded = False  # The client asks again.
    elif forwarded.failure or not forwarded.abandoned:
        asked.fail(forwarded.failure or f"it answered HTTP {status}, with no JSON-RPC response")


def _messages(body: bytes) -> list[Any]:
    with suppress(ValueError):
        return [jsondata.parse(body)]
    events = (frame.splitlines() for frame in frames(body))
    data = (b"\n".join(x[5:] for x in lines if x.startswith(b"data:")) for lines in events)
    return list(map(json_or_none, data))

"""Sends an aiohttp session's recorded requests by way of the gateway.

google-genai's async client switches to aiohttp wherever that is installed, and we install it.
"""

from collections.abc import Awaitable, Callable
from typing import Any

import aiohttp

from trialrun.core.http import HttpRequest
from trialrun.core.values import jsondata
from trialrun.replay import traffic
from trialrun.replay.context import CURRENT, UNWATCHED, linked
from trialrun.replay.intercept.router import TrafficRouter

Send = Callable[..., Awaitable[Any]]


def redirect_requests(send: Send) -> Send:
    async def request(session: Any, method: str, str_or_url: Any, **options: Any) -> Any:
        # A WebSocket is judged as any other connection is.
        is_socket = "Sec-WebSocket-Key" in (options.get("headers") or ())
        if not TrafficRouter.active or CURRENT.get() is UNWATCHED or is_socket:
            return await send(session, method, str_or_url, **options)
        url = str(session._build_url(str_or_url))
        if _is_for_a_channel(session, method, url, options):
            str_or_url = TrafficRouter.active[-1].gateway.address_for(TrafficRouter.caller(), url)
            options = {k: v for k, v in options.items() if not k.startswith("proxy")}
        elif refused := TrafficRouter.admit(url):
            raise aiohttp.ClientConnectionError(b"".join(refused.chunks).decode())
        with linked(UNWATCHED):
            return await send(session, method, str_or_url, **options)

    return request


def _is_for_a_channel(session: Any, method: str, url: str, options: dict[str, Any]) -> bool:
    given = {**session.headers, **dict(options.get("headers") or {})}
    headers = {str(name).lower(): str(value) for name, value in given.items()}
    if not TrafficRouter.wants(url, headers):
        return False
    body = options.get("data")
    if not isinstance(body, bytes):
        text = body if isinstance(body, str) else jsondata.as_text(options.get("json"))
        body = text.encode(errors="replace")
    plain = HttpRequest(method.upper(), url, headers, body)
    outsides = TrafficRouter.outsides(TrafficRouter.caller())
    return bool(traffic.recognise(plain)) or any(each.covers(url, headers) for each in outsides)

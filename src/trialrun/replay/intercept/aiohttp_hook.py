"""Sends an aiohttp session's model requests by way of the gateway.

google-genai's async client switches to aiohttp wherever that is installed, and we install it.
"""

from collections.abc import Awaitable, Callable
from typing import Any

from trialrun.core.http import HttpRequest
from trialrun.core.values import jsondata
from trialrun.replay import traffic
from trialrun.replay.context import CURRENT, UNWATCHED
from trialrun.replay.intercept.router import TrafficRouter

Send = Callable[..., Awaitable[Any]]


def redirect_model_requests(send: Send) -> Send:
    async def request(session: Any, method: str, str_or_url: Any, **options: Any) -> Any:
        if TrafficRouter.active and CURRENT.get() is not UNWATCHED:
            url = str(session._build_url(str_or_url))
            if not TrafficRouter.is_gateway(url) and _is_for_a_model(session, method, url, options):
                str_or_url = TrafficRouter.active[-1].gateway.address_for(
                    TrafficRouter.caller(), url
                )
                options = {k: v for k, v in options.items() if not k.startswith("proxy")}
        return await send(session, method, str_or_url, **options)

    return request


def _is_for_a_model(session: Any, method: str, url: str, options: dict[str, Any]) -> bool:
    given = {**session.headers, **dict(options.get("headers") or {})}
    headers = {str(name).lower(): str(value) for name, value in given.items()}
    if not traffic.might_be_for_a_model(url, headers.get("user-agent", "")):
        return False
    body = options.get("data")
    if not isinstance(body, bytes):
        text = body if isinstance(body, str) else jsondata.as_text(options.get("json"))
        body = text.encode(errors="replace")
    return traffic.recognise(HttpRequest(method.upper(), url, headers, body)) is not None

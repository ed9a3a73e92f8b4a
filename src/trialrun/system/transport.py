"""The network. A request goes out once, to its own address, and carries nothing from another.

Redirects are not followed, since they would take a key elsewhere. Cookies are not kept, since
they would pass state between trials. Time limits belong to the caller.
"""

from __future__ import annotations

import os
import re
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from trialrun.core.http import HttpRequest, HttpResponse, joined_headers
from trialrun.core.values.reply_limits import MAX_REPLY_BYTES, over_limit

if TYPE_CHECKING:
    import ssl

    import aiohttp
    from yarl import URL

_CA_FILE_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")
_ALREADY_ENCODED = re.compile(r"(?:[\w.~:/?@!$&'()*+,;=-]|%[0-9A-Fa-f]{2})*", re.ASCII)
_URL = re.compile(r"\w+://\S+")


class LastingError(OSError):
    """A failure that sending the request again would not cure."""


class Transport:
    """An `Http` that connects on first use. Close it on the event loop that used it."""

    def __init__(self, *, max_reply_bytes: int = MAX_REPLY_BYTES) -> None:
        self._max_reply_bytes = max_reply_bytes
        self._session: aiohttp.ClientSession | None = None
        self._tls: ssl.SSLContext | None = None
        self._routes: dict[tuple[str, str], dict[str, Any]] = {}

    async def __call__(self, request: HttpRequest) -> HttpResponse:
        place = "the server"
        try:
            url, place = _address(request.url)
            async with self._send(request, url, place) as response:
                body, arrivals = bytearray(), []
                while chunk := await self._next_chunk(response, len(body), place):
                    body += chunk
                    arrivals.append((len(body), time.perf_counter()))
                headers = _headers(response.headers)
                is_stream = "content-length" not in response.headers
                return HttpResponse(response.status, headers, bytes(body), arrivals * is_stream)
        except Exception as error:
            raise _as_os_error(error, place) from None

    @asynccontextmanager
    async def stream(
        self, request: HttpRequest
    ) -> AsyncIterator[tuple[HttpResponse, AsyncIterator[bytes]]]:
        """The response without its body, and the body as it arrives."""
        place = "the server"
        try:
            url, place = _address(request.url)
            async with self._send(request, url, place) as response:
                head = HttpResponse(response.status, _headers(response.headers))
                yield head, self._read(response, place)
        except Exception as error:
            raise _as_os_error(error, place) from None

    async def close(self) -> None:
        session, self._session = self._session, None
        if session is not None:
            await session.close()

    def _open(self) -> aiohttp.ClientSession:
        import aiohttp

        self._session = aiohttp.ClientSession(
            # Idle connections go before the five seconds after which many servers drop them.
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=4),
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(),
            headers={"user-agent": "trialrun"},
        )
        return self._session

    def _send(
        self, request: HttpRequest, url: URL, place: str
    ) -> AbstractAsyncContextManager[aiohttp.ClientResponse]:
        return (self._session or self._open()).request(
            request.method,
            url,
            headers=request.headers,
            data=request.body or None,
            allow_redirects=False,
            middlewares=() if request.method == "POST" else (_send_once,),
            **self._route(url.scheme, place),
        )

    def _route(self, scheme: str, host: str) -> dict[str, Any]:
        """Found once a host. aiohttp's `trust_env` would do it on a thread for every request."""
        route = self._routes.get((scheme, host))
        if route is None:
            route = {"proxy": _proxy_for(scheme, host)}
            if scheme == "https":
                route["ssl"] = self._tls = self._tls or _tls_context()
            self._routes[scheme, host] = route
        return route

    async def _read(self, response: aiohttp.ClientResponse, place: str) -> AsyncIterator[bytes]:
        size = 0
        while chunk := await self._next_chunk(response, size, place):
            size += len(chunk)
            yield chunk

    async def _next_chunk(self, response: aiohttp.ClientResponse, size: int, place: str) -> bytes:
        chunk = await response.content.readany()
        if size + len(chunk) > self._max_reply_bytes:
            raise LastingError(over_limit(f"the reply from {place}", self._max_reply_bytes))
        return chunk


@lru_cache(maxsize=256)
def _address(text: str) -> tuple[URL, str]:
    """The URL, and the part of it that an error may show."""
    from yarl import URL

    url = URL(text, encoded=bool(_ALREADY_ENCODED.fullmatch(text)))
    return url, url.host_port_subcomponent or "the server"


def _headers(given: Mapping[str, str]) -> dict[str, str]:
    headers = joined_headers(given.items())
    # The body comes decompressed, so these two no longer describe it.
    headers.pop("content-encoding", None)
    headers.pop("content-length", None)
    return headers


def _as_os_error(error: Exception, place: str) -> Exception:
    """What aiohttp raised, in our words. Any other error is left as it is."""
    import aiohttp

    if not isinstance(error, aiohttp.ClientError | ValueError):
        return error
    lasting = isinstance(error, ValueError | aiohttp.ClientSSLError)
    message = f"the request to {place} failed: {_explain(error)}"
    return (LastingError if lasting else OSError)(message)


async def _send_once(
    request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    """After these errors aiohttp would repeat a GET or a PUT, and an agent would act twice."""
    import aiohttp

    try:
        return await send(request)
    except aiohttp.ClientConnectorError:
        raise
    except (aiohttp.ClientOSError, aiohttp.ServerDisconnectedError) as error:
        raise aiohttp.ClientConnectionError(_explain(error)) from None


def _proxy_for(scheme: str, host: str) -> str | None:
    from urllib.request import getproxies, proxy_bypass

    proxies = getproxies()
    proxy = proxies.get(scheme) or proxies.get("all")
    if not proxy or proxy_bypass(host):
        return None
    if "://" not in proxy:
        return f"http://{proxy}"
    if not proxy.lower().startswith(("http://", "https://")):
        raise LastingError(
            f"only HTTP proxies can be used. Set {scheme.upper()}_PROXY to one, "
            f"or add {host} to NO_PROXY."
        )
    return proxy


def _tls_context() -> ssl.SSLContext:
    import ssl

    context = ssl.create_default_context()
    for variable in _CA_FILE_VARIABLES:
        if file := os.environ.get(variable):
            try:
                context.load_verify_locations(file)
            except OSError:
                raise LastingError(
                    f"{variable} does not name a file of PEM certificates. Correct it, or unset it."
                ) from None
    return context


def _explain(error: Exception) -> str:
    """The cause. aiohttp's own messages can hold the URL, with its query and credentials."""
    import aiohttp

    if isinstance(error, aiohttp.InvalidURL | aiohttp.NonHttpUrlClientError):
        return "its address, or the proxy's, is not a valid HTTP URL"
    if isinstance(error, aiohttp.ClientHttpProxyError):
        return f"the proxy answered HTTP {error.status}"
    if isinstance(error, aiohttp.ClientResponseError):
        return "the reply is not valid HTTP"
    if isinstance(error, aiohttp.ServerDisconnectedError):
        return "the server closed the connection without a reply"
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        return f"{error.certificate_error}. To trust a private authority, set SSL_CERT_FILE."
    if isinstance(error, aiohttp.ClientConnectorError):
        refused = isinstance(error.os_error, ConnectionRefusedError)
        cause = "nothing is listening there" if refused else error.os_error
        return f"cannot connect to {error.host}:{error.port}: {cause}"
    return _URL.sub("(URL)", str(error)) or type(error).__name__

"""The network. A request goes out once, to its own address, and carries nothing from another.

Redirects are not followed, since they would take a key elsewhere. Cookies are not kept, since
they would pass state between trials. Time limits belong to the caller.
"""

from __future__ import annotations

import os
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Any

from trialrun.core.http import HttpRequest, HttpResponse

if TYPE_CHECKING:
    import ssl

    import aiohttp

MAX_REPLY_BYTES = 64 * 1024 * 1024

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
        async with self.stream(request) as (response, chunks):
            response.body = b"".join([chunk async for chunk in chunks])
        return response

    @asynccontextmanager
    async def stream(
        self, request: HttpRequest
    ) -> AsyncIterator[tuple[HttpResponse, AsyncIterator[bytes]]]:
        """The response without its body, and the body as it arrives."""
        import aiohttp
        from yarl import URL

        place = "the server"
        try:
            url = URL(request.url, encoded=bool(_ALREADY_ENCODED.fullmatch(request.url)))
            place = url.host_port_subcomponent or place
            async with (self._session or self._open()).request(
                request.method,
                url,
                headers=request.headers,
                data=request.body or None,
                allow_redirects=False,
                middlewares=() if request.method == "POST" else (_send_once,),
                **self._route(url.scheme, place),
            ) as response:
                headers = {name.lower(): value for name, value in response.headers.items()}
                # The body comes decompressed, so these two no longer describe it.
                headers.pop("content-encoding", None)
                headers.pop("content-length", None)
                yield HttpResponse(response.status, headers), self._read(response, place)
        except (aiohttp.ClientError, ValueError) as error:
            lasting = isinstance(error, ValueError | aiohttp.ClientSSLError)
            message = f"the request to {place} failed: {_explain(error)}"
            raise (LastingError if lasting else OSError)(message) from None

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
        async for chunk in response.content.iter_any():
            size += len(chunk)
            if size > self._max_reply_bytes:
                raise LastingError(
                    f"the reply from {place} is over the limit of {self._max_reply_bytes:,} bytes"
                )
            yield chunk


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

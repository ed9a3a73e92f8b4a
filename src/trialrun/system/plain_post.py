"""A POST on aiohttp's connections and parser, without the cost of its session.

Most of a session's work is for what we turn off: cookies, redirects, timers and tracing. This
leans on a part of aiohttp that is not documented, so it is used only with releases that it was
tested on. Any request that is not plain goes through the session.
"""

import asyncio
import re
from collections.abc import Awaitable, Callable, Mapping
from ssl import SSLContext
from typing import Any, NamedTuple

import aiohttp
from aiohttp.http import HttpProcessingError
from yarl import URL

TESTED_RELEASES = ("3.12.", "3.13.", "3.14.")
_MAX_FORMS = 64
_MAX_STALE = 100
_FRAMING = frozenset({"content-length", "transfer-encoding", "expect", "connection", "upgrade"})
_PLAIN_LINE = re.compile(r"[A-Za-z0-9-]+: [ -~]*")
_NO_TIMEOUT = aiohttp.ClientTimeout()

Reader = Callable[[aiohttp.StreamReader], Awaitable[bytes]]
# Its status, headers and body.
Reply = tuple[int, Mapping[str, str], bytes]


class Form(NamedTuple):
    """What requests to one address with the same headers share. `head` lacks only the length."""

    request: aiohttp.ClientRequest
    head: bytes


class PlainPoster:
    def __init__(self, session: aiohttp.ClientSession) -> None:
        assert session.connector is not None
        self._connector, self._headers = session.connector, session.headers
        self._forms: dict[tuple[Any, ...], Form | None] = {}

    def form_for(self, url: URL, headers: Mapping[str, str], tls: SSLContext | bool) -> Form | None:
        """`None` for a request that the session must send."""
        key = (url, *headers.items())
        if key not in self._forms:
            if len(self._forms) >= _MAX_FORMS:
                self._forms.clear()
            self._forms[key] = self._new_form(url, headers, tls)
        return self._forms[key]

    def _new_form(self, url: URL, given: Mapping[str, str], tls: SSLContext | bool) -> Form | None:
        names = {name.lower() for name in given}
        if not (
            aiohttp.__version__.startswith(TESTED_RELEASES)
            and url.scheme in ("http", "https")
            and url.raw_host
            and "@" not in url.raw_authority
            and "content-type" in names
            and len(names) == len(given)
            and names.isdisjoint(_FRAMING)
            and all(_PLAIN_LINE.fullmatch(f"{name}: {value}") for name, value in given.items())
        ):
            return None
        headers = self._headers.copy()
        headers.update(given)
        loop = asyncio.get_running_loop()
        # aiohttp adds the host and what it can decompress.
        request = aiohttp.ClientRequest("POST", url, headers=headers, ssl=tls, loop=loop)
        request.headers.popall("content-length", None)
        lines = [f"{name}: {value}" for name, value in request.headers.items()]
        head = [f"POST {url.raw_path_qs} HTTP/1.1", *lines, "Content-Length: "]
        is_plain = all(line.isascii() and line.isprintable() for line in head)
        return Form(request, "\r\n".join(head).encode()) if is_plain else None

    async def post(self, form: Form, body: bytes, read: Reader) -> Reply:
        """Raises what a session would."""
        for tries_left in range(_MAX_STALE, -1, -1):
            connection = await self._connector.connect(form.request, [], _NO_TIMEOUT)
            if (
                not tries_left
                or connection.protocol is None
                or not connection.protocol.should_close
            ):
                break
            # Whatever the server sent while it was idle would be taken for the reply.
            connection.close()
        protocol, socket = connection.protocol, connection.transport
        try:
            if protocol is None or socket is None or socket.is_closing() or protocol.should_close:
                raise aiohttp.ServerDisconnectedError
            protocol.set_response_params(read_until_eof=True)
            socket.write(b"%b%d\r\n\r\n%b" % (form.head, len(body), body))
            message, content = await protocol.read()
            while 100 <= message.code < 200 and message.code != 101:
                message, content = await protocol.read()
            reply = message.code, message.headers, await read(content)
            # A server that answered early would take the rest of the body for another request.
            if not socket.is_closing() and not socket.get_write_buffer_size():
                connection.release()
            return reply
        except HttpProcessingError as error:
            raise aiohttp.ClientResponseError(form.request.request_info, ()) from error
        finally:
            if socket is not None and not socket.is_closing() and socket.get_write_buffer_size():
                # Closing would wait for a server that does not read.
                socket.abort()
            # Nothing, if it was released.
            connection.close()

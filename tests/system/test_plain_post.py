"""aiohttp's own session is the oracle: the short cut must send, read and fail as it does."""

import asyncio
import gzip
import re

import aiohttp
import pytest

from trialrun import HttpRequest
from trialrun.system import plain_post
from trialrun.system.transport import Transport

JSON = {"content-type": "application/json"}
OK = b"HTTP/1.1 200 OK\r\n"
ZIPPED = gzip.compress(b"hello" * 100)
# Each is sent, and then the connection is closed if the name ends in a full stop.
REPLIES = {
    "length": OK + b"X-A: 1\r\nx-a: 2\r\nContent-Length: 2\r\n\r\nhi",
    "chunked": OK + b"Transfer-Encoding: chunked\r\n\r\n1\r\nh\r\n1\r\ni\r\n0\r\n\r\n",
    "gzip": OK + b"Content-Encoding: gzip\r\nContent-Length: %d\r\n\r\n%b" % (len(ZIPPED), ZIPPED),
    "bad gzip": OK + b"Content-Encoding: gzip\r\nContent-Length: 5\r\n\r\nhello",
    "early hints": b"HTTP/1.1 103 Early\r\n\r\n" + OK + b"Content-Length: 2\r\n\r\nhi",
    "empty": b"HTTP/1.1 204 No Content\r\n\r\n",
    "redirect": b"HTTP/1.1 307 Moved\r\nLocation: /b\r\nContent-Length: 0\r\n\r\n",
    "too long": OK + b"Content-Length: 2000\r\n\r\n" + b"x" * 2000,
    "two replies": (OK + b"Content-Length: 1\r\n\r\n1") + (OK + b"Content-Length: 1\r\n\r\n2"),
    "closing.": OK + b"Connection: close\r\nContent-Length: 2\r\n\r\nhi",
    "until the end.": OK + b"\r\nhi",
    "cut short.": OK + b"Content-Length: 9\r\n\r\nhi",
    "cut between chunks.": OK + b"Transfer-Encoding: chunked\r\n\r\n1\r\nh\r\n",
    "not HTTP.": b"SSH-2.0\r\n\r\n",
    "nothing.": b"",
    "silence": b"",
}


async def conversation(name, headers, path, body):
    """What the server got, on which connection, and what the caller got, for two requests."""
    got, results, connections = [], [], []

    async def handle(reader, writer):
        connections.append(writer)
        number = len(connections)
        while head := await reader.read(1):
            head += await reader.readuntil(b"\r\n\r\n")
            sent = await reader.readexactly(int(re.search(rb"(?i)content-length: (\d+)", head)[1]))
            first, *lines = head.replace(b":%d" % port, b":PORT").split(b"\r\n")
            got.append((number, first, sorted(map(bytes.lower, lines)), sent))
            writer.write(REPLIES[name])
            if name.endswith("."):
                break
        writer.close()

    http = Transport(max_reply_bytes=1000)
    async with await asyncio.start_server(handle, "127.0.0.1", 0) as server:
        port = server.sockets[0].getsockname()[1]
        request = HttpRequest("POST", f"http://127.0.0.1:{port}{path}", headers, body)
        for count in (1, 2):
            sending = asyncio.ensure_future(http(request))
            while name == "silence" and not sending.done():
                await asyncio.sleep(0.001)
                if len(got) == count:
                    sending.cancel()
            (result,) = await asyncio.gather(sending, return_exceptions=True)
            results.append((type(result), str(result).replace(str(port), "PORT")))
        await http.close()
        for writer in connections:
            writer.close()
    return got, results


def both_ways(monkeypatch, name, headers=JSON, path="/v1/chat?a=b%20c", body=b'{"a": 1}'):
    through_session = []
    real = aiohttp.ClientSession.request
    monkeypatch.setattr(
        aiohttp.ClientSession, "request", lambda *a, **k: through_session.append(1) or real(*a, **k)
    )
    short = asyncio.run(conversation(name, headers, path, body))
    took_short_cut = not through_session
    monkeypatch.setattr(plain_post, "TESTED_RELEASES", ())
    long = asyncio.run(conversation(name, headers, path, body))
    assert through_session
    if name == "too long":
        # The session reuses a connection whose reply had all arrived, and we do not.
        short, long = short[1], long[1]
    assert short == long
    return took_short_cut


@pytest.mark.parametrize("name", REPLIES)
def test_each_kind_of_reply_ends_as_with_a_session(monkeypatch, name):
    assert both_ways(monkeypatch, name)


@pytest.mark.parametrize(
    ("is_plain", "request_"),
    [
        (True, {"headers": JSON | {"User-Agent": "mine", "Host": "h", "accept-encoding": "br"}}),
        (True, {"body": b"x" * 3_000_000}),
        (True, {"body": b""}),
        (True, {"path": "/caf\u00e9 au lait?q=a b#part"}),
        (False, {"headers": JSON | {"x": "a\r\nInjected: b"}}),
        (False, {"headers": JSON | {"x": "caf\u00e9"}}),
        (False, {"headers": JSON | {"content-length": "8"}}),
        (False, {"headers": {}}),
    ],
)
def test_each_kind_of_request_is_sent_as_by_a_session(monkeypatch, is_plain, request_):
    assert both_ways(monkeypatch, "length", **request_) == is_plain


def test_a_reply_that_nobody_asked_for_is_not_given_to_the_next_request():
    async def handle(reader, writer):
        while sent := await reader.read(1000):
            writer.write(OK + b"Content-Length: 1\r\n\r\n" + sent[-1:])
            await answered.wait()
            writer.write(OK + b"Content-Length: 1\r\n\r\n?")
        writer.close()

    async def main():
        http, got = Transport(), []
        async with await asyncio.start_server(handle, "127.0.0.1", 0) as server:
            url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
            for body in (b"1", b"2"):
                answered.clear()
                got.append((await http(HttpRequest("POST", url, JSON, body))).body)
                answered.set()
                await asyncio.sleep(0.05)
            await http.close()
        return got

    answered = asyncio.Event()
    assert asyncio.run(main()) == [b"1", b"2"]

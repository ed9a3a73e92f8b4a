"""Odd and broken replies, byte for byte: the transport gives the whole body or an error."""

import asyncio
import gzip
import re

import pytest

from trialrun import HttpRequest
from trialrun.system.transport import LastingError, Transport

JSON = {"content-type": "application/json"}
OK = b"HTTP/1.1 200 OK\r\n"
ZIPPED = gzip.compress(b"hello" * 100)
# Each is sent, and then the connection is closed if the name ends in a full stop.
REPLIES = {
    "length": (OK + b"X-A: 1\r\nx-a: 2\r\nContent-Length: 2\r\n\r\nhi", b"hi"),
    "chunked": (OK + b"Transfer-Encoding: chunked\r\n\r\n1\r\nh\r\n1\r\ni\r\n0\r\n\r\n", b"hi"),
    "gzip": (
        OK + b"Content-Encoding: gzip\r\nContent-Length: %d\r\n\r\n%b" % (len(ZIPPED), ZIPPED),
        b"hello" * 100,
    ),
    "bad gzip": (OK + b"Content-Encoding: gzip\r\nContent-Length: 5\r\n\r\nhello", OSError),
    "early hints": (b"HTTP/1.1 103 Early\r\n\r\n" + OK + b"Content-Length: 2\r\n\r\nhi", b"hi"),
    "empty": (b"HTTP/1.1 204 No Content\r\n\r\n", b""),
    "redirect": (b"HTTP/1.1 307 Moved\r\nLocation: /b\r\nContent-Length: 0\r\n\r\n", b""),
    "too long": (OK + b"Content-Length: 2000\r\n\r\n" + b"x" * 2000, LastingError),
    "two replies": (
        (OK + b"Content-Length: 1\r\n\r\n1") + (OK + b"Content-Length: 1\r\n\r\n2"),
        b"1",
    ),
    "closing.": (OK + b"Connection: close\r\nContent-Length: 2\r\n\r\nhi", b"hi"),
    "until the end.": (OK + b"\r\nhi", b"hi"),
    "cut short.": (OK + b"Content-Length: 9\r\n\r\nhi", OSError),
    "cut between chunks.": (OK + b"Transfer-Encoding: chunked\r\n\r\n1\r\nh\r\n", OSError),
    "not HTTP.": (b"SSH-2.0\r\n\r\n", OSError),
    "nothing.": (b"", OSError),
}


async def ask_twice(name, headers=JSON):
    """The body or the error that each of two requests ends in."""

    async def handle(reader, writer):
        while head := await reader.read(1):
            head += await reader.readuntil(b"\r\n\r\n")
            await reader.readexactly(int(re.search(rb"(?i)content-length: (\d+)", head)[1]))
            writer.write(REPLIES[name][0])
            if name.endswith("."):
                break
        writer.close()

    http, results = Transport(max_reply_bytes=1000), []
    async with await asyncio.start_server(handle, "127.0.0.1", 0) as server:
        url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        for _ in range(2):
            try:
                results.append((await http(HttpRequest("POST", url, headers, b"{}"))).body)
            except OSError as error:
                results.append(type(error))
        await http.close()
    return results


@pytest.mark.parametrize("name", REPLIES)
def test_each_kind_of_reply(name):
    assert asyncio.run(ask_twice(name)) == [REPLIES[name][1]] * 2


def test_a_header_cannot_add_another():
    assert asyncio.run(ask_twice("length", {"x": "a\r\nInjected: b"})) == [LastingError] * 2

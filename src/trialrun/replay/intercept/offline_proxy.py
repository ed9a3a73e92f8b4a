"""The proxy that a child process is given under `offline`. It lets only `replay.allow` through."""

import base64
import re
import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from io import BufferedIOBase
from urllib.parse import urlsplit

from trialrun.replay.intercept.callers import Caller
from trialrun.replay.intercept.router import TrafficRouter

_CREDENTIALS = re.compile(rb"^proxy-authorization: *basic +(\S+)", re.IGNORECASE | re.MULTILINE)
_OF_THE_PROXY = (b"proxy-", b"connection:")
_PIECE_BYTES = 2**16


def serve(first_line: bytes, reader: BufferedIOBase, connection: socket.socket) -> None:
    """May raise `OSError`, or `ValueError` for what is not HTTP."""
    method, target, version = first_line.decode("latin-1").split()
    lines = []
    while (line := reader.readline(_PIECE_BYTES)).strip():
        lines.append(line)
    found = _CREDENTIALS.search(b"".join(lines))
    token = base64.b64decode(found[1]).decode().partition(":")[0] if found else ""
    if (caller := Caller.by_token.get(token)) is None:
        challenge = b'Proxy-Authenticate: Basic realm="trialrun"\r\n'
        connection.sendall(b"HTTP/1.1 407 \r\n" + challenge + b"Content-Length: 0\r\n\r\n")
        return
    is_tunnel = method == "CONNECT"
    parts = urlsplit(url := f"https://{target}" if is_tunnel else target)
    address = (parts.hostname or "", parts.port or 80)
    if not TrafficRouter.is_gateway(f"http://{parts.netloc}/"):
        refused = TrafficRouter.refusal_of(caller.link, lambda guard: guard.check_child(url))
        if refused or not TrafficRouter.outsides(caller.link):
            body = f"trialrun: {refused}".encode()
            head = b"HTTP/1.1 403 Forbidden\r\nContent-Length: %d\r\n\r\n" % len(body)
            connection.sendall(head + body)
            return
    with socket.create_connection(address) as upstream:
        if is_tunnel:
            connection.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
        else:
            # One request a connection, since the next may be for another address.
            own = [line for line in lines if not line.lower().startswith(_OF_THE_PROXY)]
            path = target.removeprefix(f"{parts.scheme}://{parts.netloc}") or "/"
            first = f"{method} {path} {version}\r\n".encode("latin-1")
            upstream.sendall(b"".join([first, *own, b"Connection: close\r\n\r\n"]))
        threading.Thread(target=_copy, args=(reader.read1, upstream), daemon=True).start()
        _copy(upstream.recv, connection)
        connection.shutdown(socket.SHUT_RDWR)


def _copy(read: Callable[[int], bytes], to: socket.socket) -> None:
    with suppress(OSError, ValueError):
        while piece := read(_PIECE_BYTES):
            to.sendall(piece)
        to.shutdown(socket.SHUT_WR)

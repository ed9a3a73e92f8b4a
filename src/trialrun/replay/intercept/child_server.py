"""One loopback port for child processes: stand-ins for MCP servers, and the offline proxy.

It lasts as long as the process, since an agent may open an MCP session as it is imported.
"""

import os
import socket
import threading
from contextlib import suppress
from functools import cache

from trialrun.replay.context import UNWATCHED, linked
from trialrun.replay.intercept import offline_proxy, stand_in
from trialrun.replay.intercept.callers import Caller
from trialrun.replay.intercept.mcp_relay import McpRelay
from trialrun.replay.traffic import json_or_none

_LONGEST_FIRST_LINE = 2**20


def child_variables(caller: Caller, *, is_offline: bool, gateway: str = "") -> dict[str, str]:
    """`gateway` is the origin that the child reaches directly."""
    port = _port(os.getpid())
    variables = {stand_in.VARIABLE: f"{port}:{caller.token}"}
    if is_offline:
        proxies = ("http_proxy", "https_proxy", "all_proxy")
        settings = dict.fromkeys(proxies, f"http://{caller.token}:x@127.0.0.1:{port}")
        settings["no_proxy"] = gateway.removeprefix("http://")
        variables |= settings | {name.upper(): value for name, value in settings.items()}
        variables |= {"NODE_USE_ENV_PROXY": "1"}
    return variables


@cache
def _port(process: int) -> int:
    """A forked process has a server of its own."""
    listener = socket.create_server(("127.0.0.1", 0), backlog=1024)

    def accept() -> None:
        while True:
            with suppress(OSError):
                connection = listener.accept()[0]
                threading.Thread(target=_serve, args=(connection,), daemon=True).start()

    with linked(UNWATCHED):
        threading.Thread(target=accept, daemon=True).start()
    port: int = listener.getsockname()[1]
    return port


def _serve(connection: socket.socket) -> None:
    with connection, linked(UNWATCHED), suppress(OSError, ValueError):
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with connection.makefile("rb") as reader:
            first = reader.readline(_LONGEST_FIRST_LINE)
            match json_or_none(first):
                case {"token": str(token), "command": [_, *_] as command}:
                    if caller := Caller.by_token.get(token):
                        McpRelay(connection, caller, list(map(str, command))).serve(reader)
                case _:
                    offline_proxy.serve(first, reader, connection)

"""Takes the place of an MCP server on stdio, and passes every line to the run, which decides.

The server is started only when the run sends it a line. It runs as a script too, and starts often,
so it imports only the standard library. A line to or from the run starts with one of the letters.
"""

import json
import os
import re
import socket
import subprocess
import sys
import threading
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import pairwise

# It holds the run's port, and the trial's token.
VARIABLE = "TRIALRUN_MCP"
CLIENT, SERVER, ENDED = b"c", b"s", b"x"

_GRACE_SECONDS = 1.0


def is_command_of_one(words: Sequence[str]) -> bool:
    names = [os.path.basename(word).removesuffix(".exe") for word in words]
    return ("trialrun", "mcp") in pairwise(names)


def label_of(words: Sequence[str]) -> str:
    """A server's script or package. The rest of its command may hold secrets."""
    named = [word for word in words[1:] if not word.startswith("-") and word not in ("run", "exec")]
    name = os.path.basename((named or words)[0].rstrip("/"))
    is_plain = re.fullmatch(r"[\w.@-]{1,60}", name) and "://" not in (named or words)[0]
    return name if is_plain else "server"


def stand_in(command: Sequence[str], address: str) -> int:
    """The exit code. If the run cannot be reached, the server is not started."""
    port, _, token = address.partition(":")
    try:
        connection = socket.create_connection(("127.0.0.1", int(port)))
    except (OSError, ValueError):
        print(f"trialrun: the run that {VARIABLE} names is over. Unset it.", file=sys.stderr)
        return 1
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    lock, servers = threading.Lock(), list["subprocess.Popen[bytes]"]()

    def tell(letter: bytes, lines: Iterable[bytes]) -> None:
        for line in lines:
            with lock, suppress(OSError):
                connection.sendall(letter + line.rstrip(b"\r\n") + b"\n")

    def read_client() -> None:
        # Not `sys.stdin`, whose lock Python would wait for as it ends.
        tell(CLIENT, open(0, "rb", closefd=False))  # noqa: SIM115
        with suppress(OSError):
            connection.shutdown(socket.SHUT_WR)

    def read_server(server: "subprocess.Popen[bytes]") -> None:
        tell(SERVER, server.stdout or ())
        tell(ENDED, [f"it ended with exit code {server.wait()}".encode()])

    tell(b"", [json.dumps({"token": token, "command": list(command)}).encode()])
    threading.Thread(target=read_client, daemon=True).start()
    with suppress(OSError):
        for line in connection.makefile("rb"):
            if line[:1] == CLIENT:
                sys.stdout.buffer.write(line[1:])
                sys.stdout.buffer.flush()
                continue
            try:
                if not servers:
                    servers.append(_start(command))
                    threading.Thread(target=read_server, args=servers, daemon=True).start()
                _write(servers[0], line[1:])
            except OSError as error:
                tell(ENDED, [f"it could not be started ({error.strerror})".encode()])
    return _stop(servers[0]) if servers else 0


def _start(command: Sequence[str]) -> "subprocess.Popen[bytes]":
    env = {name: value for name, value in os.environ.items() if name != VARIABLE}
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=env)


def _write(server: "subprocess.Popen[bytes]", line: bytes) -> None:
    """Where it has ended, its reader tells of that."""
    with suppress(OSError):
        assert server.stdin is not None
        server.stdin.write(line)
        server.stdin.flush()


def _stop(server: "subprocess.Popen[bytes]") -> int:
    with suppress(OSError, subprocess.TimeoutExpired):
        assert server.stdin is not None
        server.stdin.close()
        return server.wait(_GRACE_SECONDS)
    server.kill()
    return server.wait()


if __name__ == "__main__":
    sys.exit(stand_in(sys.argv[1:], os.environ[VARIABLE]))

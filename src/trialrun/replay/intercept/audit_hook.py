"""Python's audit events show each connection and each child process, whichever library makes it.

The hook cannot be removed, so it does nothing while no suite runs.
"""

import inspect
import os
import re
import sys
from collections.abc import Callable
from functools import cache
from types import FrameType
from typing import TYPE_CHECKING, Any

from trialrun.core.http import HttpRequest
from trialrun.core.values.secrets import is_secret_name
from trialrun.replay import traffic
from trialrun.replay.context import CURRENT, UNWATCHED, linked
from trialrun.replay.intercept.router import TrafficRouter

if TYPE_CHECKING:
    from trialrun.replay.outside.connections import Connections

Check = Callable[["Connections"], str | None]

# These only ask a program about the machine, and the vendors' SDKs use them.
_LOOK_AT_THE_MACHINE = frozenset({"platform", "ctypes.util", "uuid", "distro.distro"})
_POST_LINE = re.compile(rb"POST (\S+) HTTP/")


@cache
def install() -> None:
    sys.addaudithook(_audit)


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event in _EVENTS and TrafficRouter.active and CURRENT.get() is not UNWATCHED:
        link = TrafficRouter.caller()
        if check := _EVENTS[event](*arguments):
            with linked(UNWATCHED):
                refused = TrafficRouter.refusal_of(link, check)
            if refused:
                raise PermissionError(f"trialrun: {refused}")


def _connect(socket: object, address: Any) -> Check | None:
    if isinstance(address, str | bytes):
        path = os.fsdecode(address)
        # multiprocessing talks to its own processes in these ways.
        is_own = "/pymp-" in path or path.startswith("\0")
        return None if is_own else lambda guard: guard.check((os.path.abspath(path), None))
    if not isinstance(address, tuple) or not isinstance(address[0], str | bytes):
        return None
    host, port = os.fsdecode(address[0]), address[1]
    if TrafficRouter.is_gateway(f"http://{host}:{port}/") or _is_called_from(_makes_a_pair):
        return None
    return lambda guard: guard.check((host, port))


def _look_up(host: Any, port: Any = None, *more: object) -> Check | None:
    """Here a connection still has its name. A look-up with no port is none."""
    name = os.fsdecode(host or "")
    if traffic.is_model_host(name):
        return _connect(None, (name, port if isinstance(port, int) and port else 443))
    is_elsewhere = name not in ("", "localhost", "0.0.0.0", "::", "::1") and name[:4] != "127."
    number = int(port) if str(port).isdecimal() else {"http": 80, "https": 443}.get(port)
    return _connect(None, (name, number)) if is_elsewhere and number else None


def _request(url: str, body: object, headers: object, method: str) -> Check | None:
    """A model at an address that no variable names is known only by what is sent to it."""
    request = HttpRequest(method, url, {}, body if isinstance(body, bytes) else b"")
    if TrafficRouter.is_gateway(url) or not traffic.recognise(request):
        return None
    return lambda guard: guard.check_request(url, to_model=True)


def _send(connection: Any, data: object) -> Check | None:
    found = _POST_LINE.match(data) if isinstance(data, bytes) else None
    if not found or not found[1].startswith(b"/"):
        return None
    url = f"http://{connection.host}:{connection.port}{found[1].decode('latin-1')}"
    return _request(url, None, None, "POST")


def _start(program: Any = "a forked process", *more: object) -> Check | None:
    if _is_called_from(lambda frame: frame.f_globals.get("__name__") in _LOOK_AT_THE_MACHINE):
        return None
    name = os.path.basename(os.fsdecode(program or "a program"))
    return lambda guard: guard.check_program(name)


def _set_variable(name: Any, value: Any) -> None:
    """It may be gone again by the time that anything is stored."""
    if is_secret_name(name := os.fsdecode(name)):
        for outside in TrafficRouter.outsides(TrafficRouter.caller()):
            outside.secrets.add(name, os.fsdecode(value))


def _makes_a_pair(frame: FrameType) -> bool:
    return frame.f_globals.get("__name__") == "socket" and "socketpair" in frame.f_code.co_name


def _is_called_from(fits: Callable[[FrameType], bool]) -> bool:
    frame = inspect.currentframe()
    while frame is not None and not fits(frame):
        frame = frame.f_back
    return frame is not None


_EVENTS: dict[str, Callable[..., Check | None]] = {
    "socket.connect": _connect,
    "socket.sendto": _connect,
    "socket.getaddrinfo": _look_up,
    "socket.gethostbyname": _look_up,
    "urllib.Request": _request,
    "http.client.send": _send,
    "subprocess.Popen": _start,
    "os.posix_spawn": _start,
    "os.system": lambda command: _start("a shell"),
    "os.fork": _start,
    "os.putenv": _set_variable,
}

"""HTTP as two plain types, so that a run can be handed any transport."""

from collections.abc import Awaitable, Callable, Iterable
from typing import Any

from msgspec import Struct

from trialrun.core.values import jsondata


class HttpRequest(Struct):
    method: str
    url: str
    headers: dict[str, str] = {}
    body: bytes = b""

    def json(self) -> Any:
        return jsondata.parse(self.body)

    def __repr__(self) -> str:
        # Headers and queries hold credentials.
        return f"HttpRequest({self.method} {self.url.partition('?')[0]}, {len(self.body)} bytes)"


class HttpResponse(Struct):
    status: int
    headers: dict[str, str] = {}
    body: bytes = b""
    # For a stream: how many bytes had come, and when by `time.perf_counter`.
    arrivals: list[tuple[int, float]] = []

    def json(self) -> Any:
        return jsondata.parse(self.body)

    def header(self, name: str) -> str | None:
        wanted = name.lower()
        return next((value for key, value in self.headers.items() if key.lower() == wanted), None)


def joined_headers(lines: Iterable[tuple[str, str]]) -> dict[str, str]:
    """Headers by lower-case name. A repeated one is a list, as HTTP defines it.

    `Set-Cookie` cannot be joined by commas, since its dates hold them, so it has a line a value.
    """
    headers: dict[str, str] = {}
    for name, value in lines:
        if (earlier := headers.setdefault(name := name.lower(), value)) != value:
            headers[name] = earlier + ("\n" if name == "set-cookie" else ", ") + value
    return headers


def header_lines(headers: dict[str, str]) -> list[tuple[str, str]]:
    """Joined headers, as they go on the wire."""
    return [(name, line) for name, value in headers.items() for line in value.split("\n")]


# Raises `OSError` where the connection fails.
Http = Callable[[HttpRequest], Awaitable[HttpResponse]]

"""HTTP as two plain types, so that a run can be handed any transport."""

from collections.abc import Awaitable, Callable
from typing import Any

from msgspec import Struct

from trialrun.core import jsondata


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

    def json(self) -> Any:
        return jsondata.parse(self.body)

    def header(self, name: str) -> str | None:
        wanted = name.lower()
        return next((value for key, value in self.headers.items() if key.lower() == wanted), None)


# Raises `OSError` where the connection fails.
Http = Callable[[HttpRequest], Awaitable[HttpResponse]]

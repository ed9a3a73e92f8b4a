"""Routes one suite's intercepted requests to their trials, for as long as that suite runs."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, ClassVar

from trialrun.core.errors import MissingEvidence
from trialrun.core.http import HttpRequest
from trialrun.replay.context import CURRENT, Link

if TYPE_CHECKING:
    from trialrun.replay.intercept.gateway import Gateway
    from trialrun.replay.model_calls import Answer, Passage
    from trialrun.replay.traffic import Route

_UNATTRIBUTED = (
    "a request to a model came from no trial, so it can be neither recorded nor checked. It was "
    "sent at import, or by a thread or task that its trial did not start. Send it from the trial's "
    "own thread or task, or run with --concurrency 1."
)


class Switchboard:
    # Those of the suites that are running now, in any thread.
    active: ClassVar[list["Switchboard"]] = []

    def __init__(self, *, offline: bool, one_at_a_time: bool, env: Mapping[str, str]) -> None:
        self.offline = offline
        # Why the first call that belonged to no trial was wrong.
        self.stray: str | None = None
        self._one_at_a_time = one_at_a_time
        self._env = env
        self._in_flight: dict[int, Link] = {}
        self._gateway: Gateway | None = None

    @property
    def gateway(self) -> "Gateway":
        if self._gateway is None:
            from trialrun.replay.intercept.gateway import Gateway

            self._gateway = Gateway(self._env, self.route)
        return self._gateway

    def close(self) -> None:
        if self._gateway is not None:
            self._gateway.close()

    @contextmanager
    def connect(self, link: Link) -> Iterator[None]:
        """While a trial's code runs."""
        self._in_flight[id(link)] = link
        try:
            yield
        finally:
            del self._in_flight[id(link)]
            if self._gateway is not None:
                self._gateway.release(link)

    @classmethod
    def is_gateway(cls, url: str) -> bool:
        gateways = (board._gateway for board in list(cls.active))
        return any(gateway and url.startswith(f"{gateway.origin}/") for gateway in gateways)

    @classmethod
    def caller(cls) -> Link | None:
        """The running code's trial. Where trials run one at a time, there is no doubt."""
        # A worker that one trial started may live on to serve the next.
        if (link := CURRENT.get()) is not None and not (link.tap and link.tap.is_closed):
            return link
        boards, links = list(cls.active), cls._links()
        return links[0] if len(boards) == len(links) == 1 and boards[0]._one_at_a_time else None

    @classmethod
    def has_trials(cls) -> bool:
        return bool(cls._links())

    @classmethod
    def blame_all(cls, message: str) -> bool:
        """Any trial in flight may be the caller. Returns whether the call must be refused."""
        offline = False
        for board in list(cls.active):
            board.stray = board.stray or message
            offline = offline or board.offline
        for link in cls._links():
            if link.tap is not None:
                link.tap.note_error(MissingEvidence(message, "agent"))
                offline = offline or link.tap.is_offline
        return offline

    @classmethod
    def route(
        cls, link: Link | None, request: HttpRequest, route: "Route"
    ) -> "Answer | Passage | None":
        """`None` lets the request pass, unwatched."""
        if link is None:
            from trialrun.replay.model_calls import refusal

            return refusal(_UNATTRIBUTED) if cls.blame_all(_UNATTRIBUTED) else None
        return link.tap.begin(request, route, link.inside) if link.tap else None

    @classmethod
    def _links(cls) -> list[Link]:
        return [link for board in list(cls.active) for link in list(board._in_flight.values())]

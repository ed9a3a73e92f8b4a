"""Routes one suite's intercepted requests to their trials, for as long as that suite runs."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, ClassVar

from trialrun.core.errors import MissingEvidence
from trialrun.core.http import HttpRequest
from trialrun.replay.context import CURRENT, Link

if TYPE_CHECKING:
    from trialrun.replay.intercept.gateway import Gateway
    from trialrun.replay.model_calls import Forwarded, LocalResponse
    from trialrun.replay.traffic import Route

_UNATTRIBUTED = (
    "a request to a model came from no trial, so it can be neither recorded nor checked. It was "
    "sent at import, or by a thread or task that its trial did not start. Send it from the trial's "
    "own thread or task, or run with --concurrency 1."
)


class TrafficRouter:
    # Those of the suites that are running now, in any thread.
    active: ClassVar[list["TrafficRouter"]] = []

    def __init__(self, *, offline: bool, one_at_a_time: bool, env: Mapping[str, str]) -> None:
        self.offline = offline
        # Why the first call that belonged to no trial was wrong.
        self.unattributed: str | None = None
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
        gateways = (router._gateway for router in list(cls.active))
        return any(gateway and url.startswith(f"{gateway.origin}/") for gateway in gateways)

    @classmethod
    def caller(cls) -> Link | None:
        """The running code's trial. Where trials run one at a time, there is no doubt."""
        # A worker that one trial started may live on to serve the next.
        if (link := CURRENT.get()) is not None and not (link.models and link.models.is_closed):
            return link
        routers, links = list(cls.active), cls._links()
        return links[0] if len(routers) == len(links) == 1 and routers[0]._one_at_a_time else None

    @classmethod
    def has_trials(cls) -> bool:
        return bool(cls._links())

    @classmethod
    def note_unattributed(cls, message: str) -> bool:
        """Any trial in flight may be the caller. Returns whether the call must be refused."""
        offline = False
        for router in list(cls.active):
            router.unattributed = router.unattributed or message
            offline = offline or router.offline
        for link in cls._links():
            if link.models is not None:
                link.models.note_error(MissingEvidence(message, "agent"))
                offline = offline or link.models.is_offline
        return offline

    @classmethod
    def route(
        cls, link: Link | None, request: HttpRequest, route: "Route"
    ) -> "LocalResponse | Forwarded | None":
        """`None` lets the request pass, unwatched."""
        if link is None:
            from trialrun.replay.model_calls import refusal

            return refusal(_UNATTRIBUTED) if cls.note_unattributed(_UNATTRIBUTED) else None
        return link.models.begin(request, route, link.inside) if link.models else None

    @classmethod
    def _links(cls) -> list[Link]:
        return [link for router in list(cls.active) for link in list(router._in_flight.values())]

"""A loopback address for agents that we cannot intercept. Each trial has a path nobody can guess.

It forwards only to the upstream that was configured before the run; a request cannot choose one.
The server has a thread of its own, since an agent may block ours while it waits for an answer.
"""

import os
import selectors
import socket
import threading
from collections.abc import Mapping
from typing import TYPE_CHECKING
from urllib.parse import unquote, urlsplit

from trialrun.core.errors import MissingEvidence
from trialrun.core.values.text import suggest
from trialrun.replay.context import REPLAYING, UNWATCHED, Link, linked
from trialrun.replay.intercept.callers import Caller, Target
from trialrun.replay.intercept.vendors import (
    VENDORS,
    address_in,
    unproxied,
    withheld_keys,
)

if TYPE_CHECKING:
    from trialrun.replay.intercept.gateway_server import Decide


class Gateway:
    def __init__(self, env: Mapping[str, str], decide: "Decide") -> None:
        self._decide = decide
        self._upstreams = {name: vendor.upstream(env) for name, vendor in VENDORS.items()}
        # By trial and running tool, or by the service that outlives its trials.
        self._callers: dict[tuple[int, int], Caller] = {}
        self._lock = threading.Lock()
        self._socket = socket.create_server(("127.0.0.1", 0), backlog=1024)
        self.origin = f"http://127.0.0.1:{self._socket.getsockname()[1]}"
        self._stop_signal, self._stop_sender = socket.socketpair()
        self._thread = threading.Thread(target=self._serve_when_called, daemon=True)
        with linked(UNWATCHED):
            self._thread.start()

    def base_url(self, link: Link, provider: str) -> str:
        if provider not in VENDORS:
            message = f"trial.base_url knows no provider '{provider}'. {suggest(provider, VENDORS)}"
            raise MissingEvidence(message, "agent")
        return self._base_url(self.caller(link), provider)

    def _base_url(self, caller: Caller, provider: str) -> str:
        return f"{self.origin}/{caller.token}/{provider}{VENDORS[provider].suffix}"

    def environment(self, caller: Caller, link: Link, *, offline: bool) -> dict[str, str]:
        """The variables that send a child's requests here."""
        is_recorded = link.models is not None and link.models.player is not None
        variables = {
            variable: self._base_url(caller, name)
            for name, vendor in VENDORS.items()
            for variable in vendor.variables
            # Some of AWS's SDKs speak only HTTP/2 to Bedrock, and must go on working live.
            if (is_recorded if name == "bedrock" else self._upstreams[name] or offline)
        }
        for variable in link.outside.redirected_variables() if link.outside else ():
            caller.upstreams[name := f"env-{variable}"] = address = address_in(variable, os.environ)
            variables[variable] = f"{self.origin}/{caller.token}/{name}" + "/" * address.endswith(
                "/"
            )
        keys = withheld_keys(os.environ) | {REPLAYING: "1"} if offline else {}
        return variables | keys | unproxied(os.environ)

    def address_for(self, link: Link | None, url: str) -> str:
        """The address here that stands for one which code in this process has asked for."""
        parts, caller = urlsplit(url), self.caller(link)
        origin = f"{parts.scheme}://{parts.netloc}"
        caller.upstreams[name := f"to-{origin.encode().hex()}"] = origin
        return f"{self.origin}/{caller.token}/{name}{url[len(origin) :]}"

    def resolve(self, target: str) -> Target | None:
        """`None` if the path is not one that we gave."""
        path, _, query = target.partition("?")
        _, token, name = [*path.split("/", 3), "", ""][:3]
        rest = path.removeprefix(f"/{token}/{name}")
        caller = Caller.by_token.get(token)
        if caller is None or name not in caller.upstreams or ".." in unquote(rest).split("/"):
            return None
        here = f"{self.origin}/{token}/{name}"
        if (upstream := caller.upstreams[name]) is None:
            return Target(caller.link, name, None, here, "")
        base, _, own_query = upstream.partition("?")
        if name in VENDORS:
            rest = rest.removeprefix(VENDORS[name].suffix)
            rest = rest if rest.startswith("/") else f"/{rest}"
        query, base = "&".join(filter(None, (own_query, query))), base.rstrip("/")
        return Target(caller.link, name, f"{base}{rest}{query and '?'}{query}", here, base)

    def release(self, link: Link) -> None:
        with self._lock:
            for key in [key for key in self._callers if key[0] == id(link.models)]:
                self._callers.pop(key).upstreams.clear()

    def close(self) -> None:
        self._stop_sender.close()
        self._thread.join(5)

    def caller(self, link: Link | None, service: object = None) -> Caller:
        """A `service` keeps one for its life, which leads to the last trial that asked for it."""
        key = (id(service or (link and link.models)), id(link and link.inside))
        with self._lock:
            if key not in self._callers:
                self._callers[key] = Caller(link, dict(self._upstreams))
            self._callers[key].link = link
            return self._callers[key]

    def _serve_when_called(self) -> None:
        """Importing the server takes long, and many commands call no model."""
        with self._socket, self._stop_signal, linked(UNWATCHED):
            with selectors.DefaultSelector() as selector:
                for each in (self._socket, self._stop_signal):
                    selector.register(each, selectors.EVENT_READ)
                ready = [key.fileobj for key, _ in selector.select()]
            if self._stop_signal not in ready:
                from trialrun.replay.intercept.gateway_server import serve

                serve(self.resolve, self._decide, self._socket, self._stop_signal)

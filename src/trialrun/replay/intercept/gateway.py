"""A loopback address for agents that we cannot intercept. Each trial has a path nobody can guess.

It forwards only to the upstream that was configured before the run; a request cannot choose one.
The server has a thread of its own, since an agent may block ours while it waits for an answer.
"""

import os
import selectors
import socket
import threading
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING
from urllib.parse import unquote, urlsplit

from trialrun.core.errors import MissingEvidence
from trialrun.core.values.text import suggest
from trialrun.replay.context import REPLAYING, UNWATCHED, Link, linked
from trialrun.replay.intercept.vendors import VENDORS, loopback_unproxied, withheld_keys

if TYPE_CHECKING:
    from trialrun.replay.intercept.gateway_server import Decide


@dataclass(slots=True)
class _TrialAddress:
    """One trial's way in. `upstreams` goes by the second part of the path."""

    link: Link | None
    upstreams: dict[str, str | None] = field(default_factory=dict)


class Gateway:
    def __init__(self, env: Mapping[str, str], decide: "Decide") -> None:
        self._decide = decide
        self._upstreams = {name: vendor.upstream(env) for name, vendor in VENDORS.items()}
        self._addresses: dict[str, _TrialAddress] = {}
        self._tokens: dict[tuple[int, int], str] = {}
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
        return f"{self.origin}/{self._token(link)}/{provider}{VENDORS[provider].suffix}"

    def environment(self, link: Link) -> dict[str, str]:
        """The variables that send a command's SDKs here."""
        offline = link.models is not None and link.models.is_offline
        variables = {
            variable: self.base_url(link, name)
            for name, vendor in VENDORS.items()
            for variable in vendor.variables
            if self._upstreams[name] or offline
        }
        keys = withheld_keys(os.environ) | {REPLAYING: "1"} if offline else {}
        return variables | keys | loopback_unproxied(os.environ)

    def address_for(self, link: Link | None, url: str) -> str:
        """The address here that stands for one which code in this process has asked for."""
        parts, token = urlsplit(url), self._token(link)
        origin = f"{parts.scheme}://{parts.netloc}"
        name = f"to-{origin.encode().hex()}"
        self._addresses[token].upstreams[name] = origin
        return f"{self.origin}/{token}/{name}{url[len(origin) :]}"

    def resolve(self, target: str) -> tuple[Link | None, str | None] | None:
        """A request's trial and its upstream URL, or `None` if the path is not one that we gave."""
        path, _, query = target.partition("?")
        _, token, name, rest = [*path.split("/", 3), "", "", ""][:4]
        address = self._addresses.get(token)
        if address is None or name not in address.upstreams or ".." in unquote(rest).split("/"):
            return None
        if (upstream := address.upstreams[name]) is None:
            return address.link, None
        base, _, own_query = upstream.partition("?")
        rest = f"/{rest}".removeprefix(VENDORS[name].suffix if name in VENDORS else "")
        rest = rest if rest.startswith("/") else f"/{rest}"
        query = "&".join(filter(None, (own_query, query)))
        return address.link, f"{base.rstrip('/')}{rest}{query and '?'}{query}"

    def release(self, link: Link) -> None:
        with self._lock:
            for key in [key for key in self._tokens if key[0] == id(link.models)]:
                del self._addresses[self._tokens.pop(key)]

    def close(self) -> None:
        self._stop_sender.close()
        self._thread.join(5)

    def _token(self, link: Link | None) -> str:
        key = (id(link and link.models), id(link and link.inside))
        with self._lock:
            if key not in self._tokens:
                self._tokens[key] = token = os.urandom(16).hex()
                self._addresses[token] = _TrialAddress(link, dict(self._upstreams))
            return self._tokens[key]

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

"""The `http` channel: requests to the addresses under `replay.http`, recorded byte for byte."""

import os
import re
from collections.abc import Callable, Iterable
from functools import partial
from urllib.parse import SplitResult, urlsplit

from trialrun.core.errors import MissingEvidence
from trialrun.core.http import HttpRequest
from trialrun.replay.cassettes import http_forms
from trialrun.replay.cassettes.cassette import Call, StoredRequest
from trialrun.replay.cassettes.player import CassettePlayer
from trialrun.replay.channels import HTTP
from trialrun.replay.intercept.vendors import address_in
from trialrun.replay.order import ReplyOrder
from trialrun.replay.responses import Forwarded, LocalResponse, refusal, replayed

_GIVES_A_TOKEN = re.compile(rb'(?:"|^|&)(?:access_?token|id_?token)"?\s*[:=]', re.IGNORECASE)
_LOG_IN = re.compile(r"token|auth|log-?in|sign-?in", re.IGNORECASE)


def recorded_name(url: str, prefixes: Iterable[str]) -> str | None:
    """The URL as a cassette holds it, or `None` if it is under none of the prefixes."""
    plain = _plain(urlsplit(url))
    # A variable first, so that its value may differ from one machine to the next.
    for prefix in sorted(prefixes, key=lambda prefix: not prefix.startswith("env:")):
        is_variable = prefix.startswith("env:")
        given = address_in(prefix[4:], os.environ) if is_variable else prefix
        start = _plain(urlsplit(given)).partition("?")[0].rstrip("/") if given else ""
        rest = plain.removeprefix(start)
        if not prefix or (start and rest != plain and rest[:1] in "/?"):
            return prefix + rest if is_variable else plain
    return None


def _plain(parts: SplitResult) -> str:
    host = parts.netloc.rpartition("@")[2].lower()
    host = host.removesuffix(":443" if parts.scheme == "https" else ":80")
    return f"{parts.scheme}://{host}{parts.path or '/'}{parts.query and '?'}{parts.query}"


class HttpCalls:
    def __init__(
        self,
        player: CassettePlayer[Call],
        order: ReplyOrder,
        note_error: Callable[[MissingEvidence], None],
        keep: Callable[[Call], None],
    ) -> None:
        self._player = player
        self._order = order
        self._note_error = note_error
        self._keep = keep
        self._forwarded: list[tuple[StoredRequest, Forwarded]] = []

    def begin(self, request: HttpRequest, name: str, *, setup: bool) -> LocalResponse | Forwarded:
        player = self._player
        stored = http_forms.store_request(request, name, player.secrets)
        try:
            if call := player.answer(HTTP.key(Call(stored), player.rules)):
                return replayed(call, self._order)
        except MissingEvidence as miss:
            self._note_error(miss)
            return refusal(miss.message)
        forwarded = Forwarded(self._order.expect(), partial(self._note_end, stored, setup))
        self._forwarded.append((stored, forwarded))
        return forwarded

    def _note_end(self, request: StoredRequest, setup: bool, forwarded: Forwarded) -> None:
        """At once, since the agent may pass a token on to its model, or to another trial."""
        if (response := forwarded.response) is None or forwarded.failure:
            return
        secrets = self._player.secrets
        http_forms.note_credentials(response, secrets)
        path = request.route.partition("?")[0].split("/", 3 if "://" in request.route else 1)[-1]
        is_log_in = _LOG_IN.search(path) and _GIVES_A_TOKEN.search(response.body)
        if (setup or is_log_in) and not forwarded.abandoned:
            self._keep(Call(request, http_forms.store_response(response, secrets), setup=True))
            self._forwarded.remove((request, forwarded))

    def settle(self) -> None:
        calls = list(self._forwarded)
        for at, (request, forwarded) in enumerate(calls):
            if forwarded.failure is None:
                response, secrets = forwarded.response, self._player.secrets
                stored = http_forms.store_response(response, secrets) if response else None
                span, cancelled = forwarded.delivery.span, forwarded.is_cancelled
                self._player.entries.append(Call(request, stored, span=span, cancelled=cancelled))
            elif all(other != request or again.failure for other, again in calls[at:]):
                message = (
                    f"the request {request.method} {request.route} failed, so it cannot be "
                    f"recorded: {forwarded.failure}. Record again once its server answers."
                )
                self._note_error(MissingEvidence(message, "provider"))

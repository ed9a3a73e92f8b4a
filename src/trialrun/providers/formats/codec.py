"""A wire format is pure functions: it never touches a socket, a clock or the real environment.

A vendor has one module with a `CODEC`, which `providers/registry.py` names.
"""

import re
from collections.abc import Awaitable, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any

from trialrun.core.http import Http, HttpRequest, HttpResponse
from trialrun.core.model import Model, ModelReply, ModelRequest, Provider
from trialrun.core.values import jsondata, paths
from trialrun.core.values.templates import names_in
from trialrun.providers.formats.settings import SettingError, secrets_in, secrets_in_url


@dataclass(frozen=True, slots=True)
class Failure:
    """Why a request failed. The message is uncut, so that secrets in it can still be found.

    `fatal` means that every later request will fail too, as with a bad key or a spent quota.
    `delay` is the wait in seconds that the body asks for; the client reads the headers.
    """

    message: str
    _: KW_ONLY
    retryable: bool = False
    fatal: bool = False
    delay: float | None = None
    timed_out: bool = False


class Connection:
    """Sends a codec's requests. Most go out as they are; some are signed, or are not HTTP."""

    # False where a request that got no reply may have had an effect.
    resends_after_timeout = True

    def __init__(self, http: Http) -> None:
        self._http = http

    def __call__(self, request: HttpRequest) -> Awaitable[HttpResponse]:
        """Raises `OSError`, or `SettingError` for what no later request could get past."""
        return self._http(request)

    async def close(self) -> None:
        """Called once, when the run ends."""


class Codec:
    """One vendor's way to ask a model, and to answer."""

    # Where the vendor's own SDK looks for a key, first choice first.
    default_key_variables: tuple[str, ...] = ()

    def encode(self, model: Model, request: ModelRequest, env: Mapping[str, str]) -> HttpRequest:
        """Raises `SettingError` where the settings or the environment fall short."""
        raise NotImplementedError

    def decode(self, body: Any) -> ModelReply | Failure:
        """Read the JSON of a 2xx response, which may still be a failure. Raises `ValueError`."""
        raise NotImplementedError

    def read(self, model: Model, request: ModelRequest, body: Any) -> ModelReply | Failure:
        """`decode`, for a codec that must know what was asked."""
        return self.decode(body)

    def connect(self, provider: Provider, env: Mapping[str, str], http: Http) -> Connection:
        """Made once a run for each provider, at its first live call."""
        return Connection(http)

    def check_setup(self, model: Model, env: Mapping[str, str]) -> None:
        """Raises `SettingError` if no live call could be made."""
        self.encode(model, ModelRequest([]), env)

    def shows_tool_calls(self, model: Model) -> bool:
        """False where the model may use tools of its own, unseen."""
        return True

    def accepts_temperature(self, model: Model) -> bool:
        """False where the model is known to reject one."""
        return True

    def secrets(self, provider: Provider, env: Mapping[str, str]) -> dict[str, str]:
        names = self.key_variables(provider)
        keys = {name: key for name in names if (key := env.get(name, "").strip())}
        in_url = secrets_in_url(provider.base_url or "", env)
        return in_url | secrets_in(provider.headers, None, env) | keys

    def stand_ins(self, provider: Provider, key: str, address: str) -> dict[str, str]:
        """Values for the variables that decide only where a request goes, and who sends it."""
        headers = [value[4:].strip() for value in provider.headers.values() if value[:4] == "env:"]
        headers += [name[4:] for name in names_in(dict(provider.headers)) if name[:4] == "env."]
        hosts = [name[4:] for name in names_in(provider.base_url) if name[:4] == "env."]
        return (
            dict.fromkeys([*self.key_variables(provider)[-1:], *headers], key)
            | dict.fromkeys([*hosts, "AZURE_OPENAI_ENDPOINT"], address)
            | {"AWS_DEFAULT_REGION": "us-east-1"}
        )

    def classify(self, response: HttpResponse) -> Failure | ModelReply:
        """Read a response that is not 2xx. A prompt that a filter blocked is a reply."""
        try:
            message = error_message(response.json())
        except ValueError:
            message = response.body.decode(errors="replace").strip()
        return failure_by_status(response.status, message)

    def key_variables(self, provider: Provider) -> tuple[str, ...]:
        return (provider.api_key_env,) if provider.api_key_env else self.default_key_variables

    def key(self, provider: Provider, env: Mapping[str, str], *, optional: bool) -> str | None:
        """The API key. One that the provider names with `api_key_env` is never optional."""
        if provider.api_key_env and not re.fullmatch(r"[A-Za-z_]\w*", provider.api_key_env):
            raise SettingError("apiKeyEnv is not a variable's name. Give the name, never the key.")
        names = self.key_variables(provider)
        for name in names:
            if key := env.get(name, "").strip():
                if not (key.isascii() and key.isprintable()):
                    raise SettingError(
                        f"{name} holds a line break or another character that no key has. "
                        "Set it to the key alone."
                    )
                return key
        if optional and not provider.api_key_env:
            return None
        raise SettingError(f"there is no API key. Set {' or '.join(names)}.")


def failure_by_status(status: int, message: str) -> Failure:
    retryable = status in (408, 409, 429) or status >= 500
    bad_key = status == 403 and re.search(r"api.?key|token|credential", message, re.IGNORECASE)
    return Failure(message, retryable=retryable, fatal=status in (401, 402) or bool(bad_key))


def error_message(body: Any) -> str:
    """The sentence in an error body, wherever it is usually kept, or else the whole body."""
    for path in ("error.message", "error", "message", "detail"):
        if (found := paths.get(body, path)) and isinstance(found, str):
            return found
    return jsondata.as_text(body)

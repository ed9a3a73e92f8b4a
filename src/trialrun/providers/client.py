"""One call to a model ends in a reply or in missing evidence, and no message holds a key."""

import asyncio
import math
import random
import time
from asyncio import sleep
from collections.abc import Mapping
from dataclasses import replace
from datetime import UTC

from trialrun.core.errors import ErrorKind, MissingEvidence
from trialrun.core.http import Http, HttpResponse
from trialrun.core.model import Model, ModelReply, ModelRequest
from trialrun.core.text import shorten
from trialrun.core.transcript import Spend
from trialrun.providers.codec import Codec, Failure, codec_for, provider_types
from trialrun.providers.prices import cost_of
from trialrun.providers.settings import SettingError, hide_secrets, secrets_in
from trialrun.providers.transport import LastingError

__all__ = ["ProviderUnusable", "call_model", "provider_types", "secrets_of", "setup_problems"]

FIRST_BACKOFF_SECONDS = 0.5
LONGEST_BACKOFF_SECONDS = 8.0
LONGEST_WAIT_SECONDS = 120.0

# Our own generator, so that a retry never moves an agent's seeded `random`.
_JITTER = random.Random()


class ProviderUnusable(MissingEvidence):
    """Every later call would fail in the same way, as with a bad key or a spent quota."""


async def call_model(
    model: Model, request: ModelRequest, http: Http, env: Mapping[str, str]
) -> tuple[ModelReply, Spend]:
    """Ask the model, with retries. The latency is that of the attempt that succeeded."""
    try:
        codec = codec_for(model.provider)
        http_request = codec.encode(model, request, env)
    except SettingError as error:
        raise ProviderUnusable(f"model '{model.name}': {error}", "provider") from None
    attempts = 0
    while True:
        attempts += 1
        kind: ErrorKind = "provider"
        started = time.perf_counter()
        try:
            async with asyncio.timeout(model.timeout):
                response = await http(http_request)
        except TimeoutError:
            kind = "timeout"
            failure = Failure(f"no reply within {model.timeout:g} s", retryable=True)
        except OSError as error:
            failure = Failure(str(error) or repr(error), retryable=type(error) is not LastingError)
        else:
            latency_ms = (time.perf_counter() - started) * 1000
            outcome = _read(codec, response)
            if isinstance(outcome, ModelReply):
                return outcome, Spend(outcome.usage, cost_of(model, outcome.usage), latency_ms)
            failure = outcome
        too_long = (failure.delay or 0) > LONGEST_WAIT_SECONDS
        if too_long or not failure.retryable or attempts > model.max_retries:
            message = shorten(hide_secrets(failure.message, secrets_of(model, env)), 1000)
            tries = f" after {attempts} attempts" if attempts > 1 else ""
            wait = f" (the server asks for a wait of {failure.delay:.0f} s)" if too_long else ""
            error_type = ProviderUnusable if failure.fatal else MissingEvidence
            raise error_type(f"model '{model.name}' failed{tries}: {message}{wait}", kind)
        await sleep(_backoff(attempts, failure.delay))


def setup_problems(model: Model, env: Mapping[str, str]) -> list[str]:
    """Why no request to this model can be built, such as a missing key."""
    try:
        codec_for(model.provider).encode(model, ModelRequest([]), env)
    except SettingError as error:
        return [f"model '{model.name}': {error}"]
    return []


def secrets_of(model: Model, env: Mapping[str, str]) -> dict[str, str]:
    """The secrets that a call would send, by the name of their variable or header."""
    provider = model.provider
    try:
        names = codec_for(provider).key_variables(provider)
    except SettingError:
        names = (provider.api_key_env,) if provider.api_key_env else ()
    keys = {name: key for name in names if (key := env.get(name, "").strip())}
    return secrets_in(provider.headers, None, env) | keys


def _read(codec: Codec, response: HttpResponse) -> ModelReply | Failure:
    if 200 <= response.status < 300:
        try:
            outcome = codec.decode(response.json())
        except ValueError as error:
            body = response.body.decode(errors="replace")
            outcome = Failure(f"the reply cannot be read ({error}): {body}")
        if isinstance(outcome, ModelReply):
            return outcome
    else:
        outcome = codec.classify(response)
    delay = _delay_in_headers(response)
    return replace(
        outcome,
        message=f"HTTP {response.status}: {outcome.message or 'the reply is empty'}",
        retryable=outcome.retryable and response.header("x-should-retry") != "false",
        delay=outcome.delay if delay is None else delay,
    )


def _delay_in_headers(response: HttpResponse) -> float | None:
    for name, per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
        if (text := response.header(name)) is not None:
            try:
                seconds = float(text) / per_second
            except ValueError:
                seconds = _seconds_until(text)
            if 0 <= seconds < math.inf:
                return seconds
    return None


def _seconds_until(http_date: str) -> float:
    from email.utils import parsedate_to_datetime

    try:
        moment = parsedate_to_datetime(http_date)
    except (ValueError, OverflowError):
        return math.nan
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() - time.time()


def _backoff(attempts: int, asked: float | None) -> float:
    """Never less than the server asked for. Jitter keeps trials from all returning at once."""
    if asked is not None:
        return asked * _JITTER.uniform(1, 1.25)
    ceiling = min(FIRST_BACKOFF_SECONDS * (1 << min(attempts - 1, 16)), LONGEST_BACKOFF_SECONDS)
    return ceiling * _JITTER.uniform(0.5, 1)

import asyncio
import time
from email.utils import formatdate

import pytest
from support.models import call_model
from support.servers import DROP, chat_reply

from trialrun.core.errors import MissingEvidence
from trialrun.core.model import Model, ModelRequest, Price, Provider
from trialrun.core.transcript import Message
from trialrun.providers import client, throttle
from trialrun.system.transport import Transport

KEY = "sk-planted/secret"
HELLO = ModelRequest([Message("user", "hi")])


@pytest.fixture
def waits(monkeypatch):
    seconds = []

    async def note(delay):
        seconds.append(delay)

    async def skip(delay):
        pass

    monkeypatch.setattr(client, "sleep", note)
    monkeypatch.setattr(throttle, "sleep", skip)
    return seconds


@pytest.fixture
def call(serve, waits):
    """Calls a server that gives these replies in order, and returns the outcome and a count."""

    async def run(replies, settings):
        server, http = serve(lambda _: replies.pop(0)), Transport()
        model = Model("m", provider=Provider(base_url=server.url), **settings)
        try:
            outcome = await call_model(model, HELLO, http, {"OPENAI_API_KEY": KEY})
        except MissingEvidence as error:
            outcome = error
        await http.close()
        return outcome, len(server.requests)

    return lambda *replies, **settings: asyncio.run(run(list(replies), settings))


def error(message, **more):
    return {"error": {"message": message, **more}}


def test_passing_failures_are_retried_with_growing_waits(call, waits):
    failures = [(429, error("slow")), (500, b"<html>"), DROP, error("upstream", code=502)]
    (reply, spend), sent = call(*failures, chat_reply("ok"), max_retries=4, price=Price(1e6, 2e6))
    assert (reply.message.content, sent, spend.cost_usd) == ("ok", 5, 20)
    assert spend.latency_ms > 0
    assert [0.25 * 2**at <= wait <= 0.5 * 2**at for at, wait in enumerate(waits)] == [True] * 4


@pytest.mark.parametrize("retries", [0, 2])
def test_retries_end(call, retries):
    failure, sent = call(*[(503, error("busy"))] * 5, max_retries=retries)
    assert (sent, failure.kind) == (retries + 1, "provider")
    assert "HTTP 503: busy" in failure.message


@pytest.mark.parametrize(
    ("headers", "least", "most"),
    [
        ({"Retry-After": "7.5"}, 7.5, 10),
        ({"Retry-After": "9", "retry-after-ms": "2000"}, 2, 2.5),
        *(({"Retry-After": bad}, 0.25, 0.5) for bad in ("-1", "nan", "inf", "soon")),
    ],
)
def test_the_servers_wait_is_honoured(call, waits, headers, least, most):
    call((429, error("slow"), headers), chat_reply("ok"))
    assert least <= waits[0] <= most


def test_the_wait_may_be_a_date(call, waits):
    date = formatdate(time.time() + 100, usegmt=True)
    call((429, error("slow"), {"Retry-After": date}), chat_reply("ok"))
    assert 20 < waits[0] <= 125


@pytest.mark.parametrize(
    ("reply", "shown", "fatal"),
    [
        ((401, error(f"bad key {KEY}")), "bad key [redacted:OPENAI_API_KEY]", True),
        ((429, error("no credit", code="insufficient_quota")), "no credit", True),
        ((400, error("x" * 980 + KEY)), "xxx", False),
        ((429, error("slow"), {"Retry-After": "3600"}), "wait of 3600 s", False),
        ((500, error("no"), {"x-should-retry": "false"}), "HTTP 500: no", False),
        (error("broken"), "failed: broken", False),
        ({"choices": []}, "no choices", False),
        ({"choices": [{}]}, "a choice has no message", False),
        (chat_reply("half", finish="error"), "half", False),
        (chat_reply("a", finish="tool_calls"), "holds none", False),
        (b'<p>"sk-planted\\/secret"', '<p>"[redacted:OPENAI_API_KEY]"', False),
    ],
)
def test_lasting_failures_are_sent_once_and_show_no_key(call, reply, shown, fatal):
    failure, sent = call(reply, chat_reply("ok"))
    assert (sent, failure.kind) == (1, "provider")
    assert shown in failure.message
    assert "sk-plant" not in failure.message
    assert isinstance(failure, client.ProviderUnusable) == fatal


def test_a_request_that_hangs_is_a_timeout(waits):
    async def hang(request):
        await asyncio.Event().wait()

    model = Model("m", timeout=0.01, max_retries=1)
    with pytest.raises(MissingEvidence, match="after 2 attempts: no reply within") as caught:
        asyncio.run(call_model(model, HELLO, hang, {"OPENAI_API_KEY": KEY}))
    assert caught.value.kind == "timeout"

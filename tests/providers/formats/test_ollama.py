from dataclasses import replace

import pytest
from httpx import URL
from ollama import Client
from ollama._client import _parse_host
from support.models import ask

from trialrun.core.case import SimulatedTool
from trialrun.core.errors import MissingEvidence
from trialrun.core.model import Model, ModelRequest, Price, Provider
from trialrun.core.transcript import Message, ToolCall, Usage
from trialrun.providers.client import ProviderUnusable, setup_problems
from trialrun.providers.formats.ollama import CODEC

KEY = "planted-ollama-key-0123"
ENV = {"OLLAMA_API_KEY": KEY}
HELLO = ModelRequest([Message("user", "Hello")])
SCHEMA = {"type": "object", "properties": {"order": {"type": "integer"}}}


def model_at(url, **settings):
    return Model("qwen3:4b", provider=Provider("ollama", base_url=url), **settings)


def reply(content="Sent.", **message):
    counts = {"prompt_eval_count": 1000, "eval_count": 200}
    message |= {"role": "assistant", "content": content}
    return {"model": "qwen3:4b", "message": message, "done": True, "done_reason": "stop"} | counts


def test_a_tool_conversation_matches_the_sdk(serve):
    calls = [{"function": {"name": "find", "arguments": {"order": 7}}}]
    calling = reply("Looking.", thinking="Hm", tool_calls=calls)
    server = serve(lambda got: calling if len(got.json["messages"]) == 1 else reply())

    sdk = Client(server.url)
    options = {
        "tools": [{"type": "function", "function": {"name": "find", "parameters": SCHEMA}}],
        "options": {
            "temperature": 0,
            "num_predict": 9,
            "top_p": 0.5,
            "stop": ["X"],
            "seed": 0,
            "num_ctx": 8192,
        },
        "think": True,
        "format": SCHEMA,
    }
    history = [{"role": "user", "content": "Hello"}]
    turn = sdk.chat("qwen3:4b", history, **options).message
    history += [turn, {"role": "tool", "tool_name": "find", "content": "ok"}]
    last = sdk.chat("qwen3:4b", history, **options)

    extra = {"think": True, "options": {"num_ctx": 8192}}
    model = model_at(
        server.url,
        temperature=0,
        max_tokens=9,
        top_p=0.5,
        stop_sequences=["X"],
        seed=0,
        extra=extra,
    )
    request = ModelRequest(list(HELLO.messages), [SimulatedTool("find", parameters=SCHEMA)], SCHEMA)
    first, _ = ask(model, request, {})
    request.messages += [first.message, Message("tool", "ok", name="find")]
    second, _ = ask(model, request, {})

    theirs = turn.tool_calls[0].function
    assert first.message.tool_calls == [ToolCall(theirs.name, theirs.arguments)]
    assert (first.message.content, second.message.content) == (turn.content, last.message.content)
    assert second.usage == Usage(last.prompt_eval_count, last.eval_count)
    for expected, got in zip(server.requests[:2], server.requests[2:], strict=True):
        assert (got.path, got.json) == (expected.path, expected.json)
        assert "authorization" not in got.headers


@pytest.mark.parametrize("scheme", ["", "http://", "https://"])
@pytest.mark.parametrize("host", ["localhost", "127.0.0.2", "[::1]"])
@pytest.mark.parametrize("rest", ["", ":5678", "/", ":5678/path/", "/path"])
def test_the_host_is_read_as_the_sdk_reads_it(scheme, host, rest):
    url = CODEC.encode(model_at(None), HELLO, {"OLLAMA_HOST": scheme + host + rest}).url
    assert URL(url) == URL(_parse_host(scheme + host + rest) + "/api/chat")


@pytest.mark.parametrize(
    ("host", "port"), [("", 11434), (":5678", 5678), ("127.0.0.1/v1", 11434), (":1/api/", 1)]
)
def test_short_forms_of_the_host(host, port):
    request = CODEC.encode(model_at(None), HELLO, {"OLLAMA_HOST": host})
    assert request.url == f"http://127.0.0.1:{port}/api/chat"
    assert request.json().keys() == {"model", "messages", "stream"}


@pytest.mark.parametrize(
    ("extra", "host", "words"),
    [
        ({"num_ctx": 1}, "", "extra.options"),
        ({"options": 1}, "", "not a mapping"),
        ({"stream": True}, "", "stream"),
        ({}, "localhost:port", "OLLAMA_HOST"),
    ],
)
def test_bad_settings_are_named(extra, host, words):
    assert words in setup_problems(model_at(None, extra=extra), {"OLLAMA_HOST": host})[0]


def test_a_prefill_and_its_continuation_are_one_turn():
    request = ModelRequest([*HELLO.messages, Message("assistant", "Dear")])
    message = CODEC.read(model_at(None), request, reply(" Ann")).message
    assert message.content == "Dear Ann"
    request.messages += [message, Message("user", "More")]
    turns = CODEC.encode(model_at(None), request, {}).json()["messages"]
    assert [turn["content"] for turn in turns] == ["Hello", "Dear Ann", "More"]


def test_it_is_free_unless_given_a_price(serve):
    model = model_at(serve(lambda _: reply()).url)
    assert ask(model, HELLO, {})[1].cost_usd == 0
    assert ask(replace(model, price=Price(2, 10)), HELLO, {})[1].cost_usd == pytest.approx(0.004)
    assert CODEC.decode(reply() | {"prompt_eval_count": None}).usage is None


def test_a_cut_reply_says_so():
    assert CODEC.decode(reply() | {"done_reason": "length"}).message.stop_reason == "truncated"


@pytest.mark.parametrize(
    "change",
    [{"done": False}, {"done_reason": "load"}, {"error": "out of memory"}, {"message": None}],
)
def test_an_unfinished_reply_is_no_answer(serve, change):
    with pytest.raises(MissingEvidence, match="failed: "):
        ask(model_at(serve(lambda _: reply() | change).url), HELLO, {})


@pytest.mark.parametrize(
    ("status", "text", "fatal", "requests"),
    [
        (401, "unauthorized", True, 1),
        (429, "weekly usage limit", True, 1),
        (429, "too many requests", False, 2),
        (503, "server busy", False, 2),
        (404, "model not found", False, 1),
    ],
)
def test_errors_are_fatal_or_retried_and_hide_the_key(serve, status, text, fatal, requests):
    server = serve(lambda _: (status, {"error": f"{text} {KEY}"}, {"retry-after": "0"}))
    with pytest.raises(MissingEvidence, match=text) as caught:
        ask(model_at(server.url, max_retries=1), HELLO, ENV)
    assert (isinstance(caught.value, ProviderUnusable), len(server.requests)) == (fatal, requests)
    assert KEY not in str(caught.value)

import json
from dataclasses import replace

import pytest
from cohere import ClientV2
from support.models import ask, hidden_by

from trialrun.core.case import SimulatedTool
from trialrun.core.errors import MissingEvidence
from trialrun.core.model import Model, ModelRequest, Price, Provider
from trialrun.core.transcript import Message, ToolCall, Usage
from trialrun.providers.client import ProviderUnusable, setup_problems
from trialrun.providers.formats.cohere import CODEC

KEY = "planted-cohere-key-0123"
ENV = {"CO_API_KEY": KEY}
HELLO = ModelRequest([Message("system", "Be brief"), Message("user", "Hello")])
SCHEMA = {"type": "object", "properties": {"order": {"type": "integer"}}}
USAGE = {
    "billed_units": {"input_tokens": 1000.0, "output_tokens": 200.0},
    "tokens": {"input_tokens": 1500.0, "output_tokens": 230.0},
    "cached_tokens": 900.0,
}


def model_at(url, **settings):
    return Model("command-r-plus", provider=Provider("cohere", base_url=url), **settings)


def reply(ending="COMPLETE", usage=USAGE, **message):
    message = {"role": "assistant"} | (message or {"content": [{"type": "text", "text": "Sent."}]})
    return {"id": "1", "finish_reason": ending, "message": message, "usage": usage}


def call(arguments):
    return {
        "id": "find_1",
        "type": "function",
        "function": {"name": "find", "arguments": arguments},
    }


def test_a_tool_conversation_matches_the_sdk(serve):
    thought = [{"type": "thinking", "thinking": "Hm"}]
    calling = reply(
        "TOOL_CALL", content=thought, tool_plan="Look", tool_calls=[call('{"order": 7}')]
    )
    server = serve(lambda got: calling if len(got.json["messages"]) == 2 else reply())

    sdk = ClientV2(api_key=KEY, base_url=server.url)
    function = {"name": "find", "parameters": SCHEMA}
    options = {"model": "command-r-plus", "tools": [{"type": "function", "function": function}]}
    options |= {
        "temperature": 0,
        "max_tokens": 9,
        "p": 0.5,
        "stop_sequences": ["X"],
        "seed": 0,
        "k": 3,
    }
    history = [{"role": m.role, "content": m.content} for m in HELLO.messages]
    turn = sdk.chat(messages=history, **options).message
    (theirs,) = turn.tool_calls
    history += [turn, {"role": "tool", "tool_call_id": theirs.id, "content": "ok"}]
    last = sdk.chat(messages=history, **options)

    model = model_at(
        server.url,
        temperature=0,
        max_tokens=9,
        top_p=0.5,
        stop_sequences=["X"],
        seed=0,
        extra={"k": 3},
    )
    request = ModelRequest(list(HELLO.messages), [SimulatedTool("find", parameters=SCHEMA)])
    first, _ = ask(model, request, ENV)
    request.messages += [first.message, Message("tool", "ok", tool_call_id="find_1", name="find")]
    second, _ = ask(model, request, ENV)

    wanted = ToolCall(theirs.function.name, json.loads(theirs.function.arguments), id=theirs.id)
    assert (first.message.content, first.message.tool_calls) == ("", [wanted])
    assert second.message.content == last.message.content[0].text
    billed = last.usage.billed_units
    free = last.usage.tokens.input_tokens - billed.input_tokens
    cached = last.usage.cached_tokens - free
    assert second.usage == Usage(billed.input_tokens, billed.output_tokens, cached)
    for expected, got in zip(server.requests[:2], server.requests[2:], strict=True):
        assert (got.path, got.json | {"stream": False}) == (expected.path, expected.json)
        assert got.headers["authorization"] == expected.headers["authorization"]


def test_the_address_and_the_key_come_from_the_usual_variables():
    assert CODEC.encode(model_at(None), HELLO, ENV).url == "https://api.cohere.com/v2/chat"
    env = {"CO_API_URL": "http://localhost/a/v2/", "COHERE_API_KEY": KEY}
    request = CODEC.encode(model_at(None), HELLO, env)
    assert request.url == "http://localhost/a/v2/chat"
    assert request.headers["authorization"] == f"Bearer {KEY}"
    assert request.json().keys() == {"model", "messages"}
    assert "CO_API_KEY or COHERE_API_KEY" in setup_problems(model_at(None), {})[0]


def test_a_schema_and_a_written_call():
    written = Message("assistant", "Look", [ToolCall("find", id="find_1")])
    body = CODEC.encode(model_at(None), ModelRequest([written], response_schema=SCHEMA), ENV).json()
    assert body["messages"] == [
        {"role": "assistant", "tool_plan": "Look", "tool_calls": [call("{}")]}
    ]
    assert body["response_format"] == {"type": "json_object", "json_schema": SCHEMA}


@pytest.mark.parametrize(("given", "read"), [(None, {}), ('{"order', '{"order')])
def test_arguments_may_be_missing_or_invalid(given, read):
    message = CODEC.decode(reply("TOOL_CALL", tool_calls=[call(given)])).message
    assert message.tool_calls[0].arguments == read


def test_billed_units_set_the_cost(serve):
    model = model_at(serve(lambda _: reply()).url)
    _, spend = ask(replace(model, price=Price(2, 10, 0.5)), HELLO, ENV)
    assert spend.cost_usd == pytest.approx((600 * 2 + 400 * 0.5 + 200 * 10) / 1e6)
    assert ask(model, HELLO, ENV)[1].cost_usd > 0
    assert CODEC.decode(reply(usage={"tokens": USAGE["tokens"]})).usage == Usage(1500, 230)
    assert CODEC.decode(reply(usage=None)).usage is None


@pytest.mark.parametrize(
    ("ending", "reason"),
    [("STOP_SEQUENCE", None), ("MAX_TOKENS", "truncated"), ("ERROR_TOXIC", "blocked")],
)
def test_stop_reasons(ending, reason):
    assert CODEC.decode(reply(ending)).message.stop_reason == reason


@pytest.mark.parametrize("ending", ["NOVEL", None])
def test_an_unknown_ending_leaves_a_gap(serve, ending):
    found, _ = ask(model_at(serve(lambda _: reply(ending)).url), HELLO, ENV)
    assert {"ending", "tool_calls"} <= hidden_by(found)


@pytest.mark.parametrize("ending", ["ERROR", "TIMEOUT", "TOOL_CALL"])
def test_an_unfinished_reply_is_no_answer(serve, ending):
    with pytest.raises(MissingEvidence, match="failed: "):
        ask(model_at(serve(lambda _: reply(ending)).url), HELLO, ENV)


@pytest.mark.parametrize(
    ("status", "text", "fatal", "requests"),
    [
        (401, "invalid api token", True, 1),
        (498, "invalid token", True, 1),
        (429, "limited to 1000 API calls / month", True, 1),
        (429, "limited to 20 API calls / minute", False, 2),
        (499, "cancelled", False, 1),
        (500, "internal", False, 2),
    ],
)
def test_errors_are_fatal_or_retried_and_hide_the_key(serve, status, text, fatal, requests):
    server = serve(lambda _: (status, {"message": f"{text} {KEY}"}, {"retry-after": "0"}))
    with pytest.raises(MissingEvidence, match=text) as caught:
        ask(model_at(server.url, max_retries=1), HELLO, ENV)
    assert (isinstance(caught.value, ProviderUnusable), len(server.requests)) == (fatal, requests)
    assert KEY not in str(caught.value)

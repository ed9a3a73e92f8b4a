import json
from dataclasses import replace

import pytest
from mistralai.client import Mistral
from support.models import ask, decode
from support.servers import chat_reply

from trialrun.core.case import SimulatedTool
from trialrun.core.errors import MissingEvidence
from trialrun.core.model import Model, ModelRequest, Price, Provider
from trialrun.core.transcript import Message, ToolCall, Usage
from trialrun.providers.client import ProviderUnusable, setup_problems
from trialrun.providers.formats.mistral import CODEC

KEY = "planted-mistral-key-0123"
ENV = {"MISTRAL_API_KEY": KEY}
HELLO = ModelRequest([Message("user", "Hello")])
SCHEMA = {"type": "object", "properties": {"order": {"type": "integer"}}}


def model_at(url, **settings):
    return Model("mistral-large-latest", provider=Provider("mistral", base_url=url), **settings)


def sent(*messages, schema=None, **settings):
    request = ModelRequest(list(messages), response_schema=schema)
    return CODEC.encode(model_at(None, **settings), request, ENV).json()


def test_a_tool_conversation_matches_the_sdk(serve):
    thought = {
        "type": "thinking",
        "thinking": [{"type": "text", "text": "Hm"}],
        "signature": "c2ln",
    }
    calling = chat_reply([thought, {"type": "text", "text": "Looking."}], [("find", {"order": 7})])
    calling["choices"][0]["message"] |= {"prefix": False}
    calling["choices"][0]["message"]["tool_calls"][0] |= {"id": "aB3dE6gH9", "index": 0}
    server = serve(lambda got: calling if len(got.json["messages"]) == 1 else chat_reply("Sent."))

    sdk = Mistral(api_key=KEY, server_url=server.url)
    function = {"name": "find", "description": "Finds", "parameters": SCHEMA}
    options = {
        "model": "mistral-large-latest",
        "tools": [{"type": "function", "function": function}],
    }
    options |= {"temperature": 0, "max_tokens": 9, "top_p": 0.5, "stop": ["X"], "random_seed": 0}
    history = [{"role": "user", "content": "Hello"}]
    turn = sdk.chat.complete(messages=history, **options).choices[0].message
    (theirs,) = turn.tool_calls
    history += [turn, {"role": "tool", "name": "find", "tool_call_id": theirs.id, "content": "ok"}]
    last = sdk.chat.complete(messages=history, **options)

    model = model_at(
        server.url, temperature=0, max_tokens=9, top_p=0.5, stop_sequences=["X"], seed=0
    )
    tools = [SimulatedTool("find", description="Finds", parameters=SCHEMA)]
    first, _ = ask(model, ModelRequest(HELLO.messages, tools), ENV)
    (ours,) = first.message.tool_calls
    result = Message("tool", "ok", tool_call_id=ours.id, name="find")
    second, _ = ask(model, ModelRequest([*HELLO.messages, first.message, result], tools), ENV)

    assert ours == ToolCall(
        theirs.function.name, json.loads(theirs.function.arguments), id=theirs.id
    )
    assert first.message.content == turn.content[1].text
    assert second.message.content == last.choices[0].message.content
    assert second.usage == Usage(last.usage.prompt_tokens, last.usage.completion_tokens)
    for expected, got in zip(server.requests[:2], server.requests[2:], strict=True):
        assert (got.path, got.json | {"stream": False}) == (expected.path, expected.json)
        assert got.headers["authorization"] == expected.headers["authorization"]


@pytest.mark.parametrize("base", [None, "https://api.mistral.ai/", "https://api.mistral.ai/v1"])
def test_the_address_and_the_need_for_a_key(base):
    assert (
        CODEC.encode(model_at(base), HELLO, ENV).url == "https://api.mistral.ai/v1/chat/completions"
    )
    assert "MISTRAL_API_KEY" in setup_problems(model_at(base), {})[0]


def test_only_what_is_set_is_sent():
    assert sent().keys() == {"model", "messages"}
    assert sent(seed=1, extra={"random_seed": 2})["random_seed"] == 2
    wanted = {"name": "response", "schema": SCHEMA, "strict": True}
    assert sent(schema=SCHEMA)["response_format"]["json_schema"] == wanted


@pytest.mark.parametrize("call_id", ["call_1", None])
def test_written_calls_get_ids_that_mistral_takes(call_id):
    calling = Message("assistant", tool_calls=[ToolCall("find", id=call_id)])
    call, result = sent(calling, Message("tool", "ok", tool_call_id=call_id))["messages"]
    assert call["tool_calls"][0]["id"] == result["tool_call_id"]
    assert (len(result["tool_call_id"]), result["tool_call_id"].isalnum()) == (9, True)


@pytest.mark.parametrize("content", ["Dear Ann", " Ann"])
def test_a_prefill_is_in_the_answer_once(content):
    messages = [*HELLO.messages, Message("assistant", "Dear")]
    assert sent(*messages)["messages"][-1]["prefix"] is True
    reply = CODEC.read(model_at(None), ModelRequest(messages), chat_reply(content))
    assert reply.message.content == "Dear Ann"
    later = sent(*messages, reply.message, *HELLO.messages)["messages"]
    assert [message["role"] for message in later] == ["user", "assistant", "user"]


def test_cached_tokens_are_part_of_the_input(serve):
    body = chat_reply("Hi", usage=(1000, 200))
    body["usage"]["prompt_tokens_details"] = {"cached_tokens": 400}
    model = model_at(serve(lambda _: body).url)
    _, spend = ask(replace(model, price=Price(2, 10, 0.5)), HELLO, ENV)
    assert spend.cost_usd == pytest.approx((600 * 2 + 400 * 0.5 + 200 * 10) / 1e6)
    assert ask(model, HELLO, ENV)[1].cost_usd > 0


@pytest.mark.parametrize("ending", ["length", "model_length"])
def test_a_cut_reply_says_so(ending):
    assert decode(CODEC, chat_reply("Hi", finish=ending)).message.stop_reason == "truncated"


@pytest.mark.parametrize("ending", ["error", None])
def test_an_unfinished_reply_is_no_answer(serve, ending):
    body = chat_reply("Hi")
    body["choices"][0]["finish_reason"] = ending
    with pytest.raises(MissingEvidence, match="failed: "):
        ask(model_at(serve(lambda _: body).url), HELLO, ENV)


@pytest.mark.parametrize(
    ("status", "text", "fatal", "requests"),
    [
        (401, "Unauthorized", True, 1),
        (429, "Monthly limit reached", True, 1),
        (429, "Rate limit exceeded", False, 2),
        (503, "Busy", False, 2),
        (422, "Extra inputs", False, 1),
    ],
)
def test_errors_are_fatal_or_retried_and_hide_the_key(serve, status, text, fatal, requests):
    server = serve(
        lambda _: (status, {"message": {"detail": f"{text} {KEY}"}}, {"retry-after": "0"})
    )
    with pytest.raises(MissingEvidence, match=text) as caught:
        ask(model_at(server.url, max_retries=1), HELLO, ENV)
    assert (isinstance(caught.value, ProviderUnusable), len(server.requests)) == (fatal, requests)
    assert KEY not in str(caught.value)

import asyncio

import openai
import pytest
from support.models import call_model
from support.prices import cost_of
from support.servers import chat_reply

from trialrun.core.case import SimulatedTool
from trialrun.core.model import Model, ModelRequest, Price, Provider
from trialrun.core.transcript import Message, Usage
from trialrun.providers.client import secrets_of, setup_problems
from trialrun.providers.formats.openai.chat_client import CODEC
from trialrun.system.transport import Transport

HELLO = ModelRequest([Message("user", "hi")])
KEY = {"OPENAI_API_KEY": "sk-planted"}
LOCAL = "http://127.0.0.1:1/v1"
SCHEMA = {"type": "object", "properties": {"id": {"type": "string"}}}


def test_a_tool_conversation_is_sent_and_read_as_the_sdk_does(serve):
    fixture = chat_reply(None, [("lookup", {"id": "7"})])
    fixture["choices"][0]["message"]["reasoning_content"] = "hmm"
    server = serve(lambda _: fixture)
    base = f"{server.url}/prefix/v1"

    with openai.OpenAI(base_url=base, api_key="sk-planted", organization="org-1") as sdk:
        messages = [{"role": "system", "content": "Be brief"}, {"role": "user", "content": "é?"}]
        function = {"name": "lookup", "description": "Finds", "parameters": SCHEMA}
        for _ in range(2):
            theirs = sdk.chat.completions.create(
                model="m",
                messages=messages,
                tools=[{"type": "function", "function": function}],
                response_format={
                    "type": "json_schema",
                    "json_schema": {"name": "response", "schema": SCHEMA},
                },
                temperature=0,
                max_tokens=9,
                top_p=0.5,
                stop=["x"],
                seed=0,
                extra_body={"top_k": 3},
            )
            said = theirs.choices[0].message
            result = {"role": "tool", "tool_call_id": said.tool_calls[0].id, "content": "ok"}
            messages += [said, result]

    async def converse():
        model = Model(
            "m",
            provider=Provider(organization="org-1"),
            temperature=0,
            max_tokens=9,
            top_p=0.5,
            stop_sequences=["x"],
            seed=0,
            extra={"top_k": 3},
        )
        tool = SimulatedTool("lookup", description="Finds", parameters=SCHEMA)
        request = ModelRequest(
            [Message("system", "Be brief"), Message("user", "é?")], [tool], SCHEMA
        )
        http = Transport()
        for _ in range(2):
            reply, _spend = await call_model(model, request, http, KEY | {"OPENAI_BASE_URL": base})
            result = Message("tool", "ok", tool_call_id=reply.message.tool_calls[0].id)
            request.messages += [reply.message, result]
        await http.close()
        return reply

    ours = asyncio.run(converse())
    for expected, actual in zip(server.requests[:2], server.requests[2:], strict=True):
        assert (actual.path, actual.json) == (expected.path, expected.json)
        for header in ("authorization", "openai-organization", "content-type"):
            assert actual.headers[header] == expected.headers[header]
    assert server.requests[3].json["messages"][2]["reasoning_content"] == "hmm"
    assert ours.usage == Usage(theirs.usage.prompt_tokens, theirs.usage.completion_tokens)
    assert (ours.model_id, ours.message.tool_calls[0].arguments) == (theirs.model, {"id": "7"})


@pytest.mark.parametrize(
    ("settings", "sent"),
    [
        ({}, {}),
        ({"max_tokens": 5}, {"max_completion_tokens": 5}),
        ({"max_tokens": 5, "provider": Provider(base_url=LOCAL)}, {"max_tokens": 5}),
        ({"max_tokens": 5, "extra": {"max_tokens": 7}}, {"max_tokens": 7}),
    ],
)
def test_only_what_is_set_is_sent(settings, sent):
    body = CODEC.encode(Model("m", **settings), HELLO, KEY).json()
    assert body == {"model": "m", "messages": [{"role": "user", "content": "hi"}], **sent}


def test_headers_read_the_environment_and_a_base_url_keeps_its_query():
    headers = {"X-A": "env:A", "Authorization": "Token {{env.B}}"}
    model = Model("m", provider=Provider(base_url=f"{LOCAL}/?v=1", headers=headers))
    env = KEY | {"A": "one", "B": "two", "C": "other"}
    request = CODEC.encode(model, HELLO, env)
    assert request.url == f"{LOCAL}/chat/completions?v=1"
    assert (request.headers["x-a"], request.headers["authorization"]) == ("one", "Token two")
    assert secrets_of(model, env) == KEY | {"A": "one", "B": "two"}


@pytest.mark.parametrize(
    ("provider", "env", "problem"),
    [
        (Provider(), {}, "Set OPENAI_API_KEY"),
        (Provider(), KEY, None),
        (Provider(base_url=LOCAL), {}, None),
        (Provider(), {"OPENAI_BASE_URL": LOCAL}, None),
        (Provider(base_url=LOCAL, api_key_env="MINE"), KEY, "Set MINE"),
        (Provider(), {"OPENAI_API_KEY": "planted\nx"}, "line break"),
        (Provider(headers={"X": "env:A"}), KEY | {"A": "planted\r\nY: 1"}, "line break"),
        (Provider(headers={"X": "env:A"}), KEY, "needs the variable A"),
        (Provider(base_url="localhost:80/planted"), KEY, "not an HTTP address"),
        (Provider("opneai"), KEY, "Did you mean 'openai'"),
    ],
)
def test_setup_problems(provider, env, problem):
    found = setup_problems(Model("m", provider=provider), env)
    assert [problem in text and "planted" not in text for text in found] == [True] * bool(problem)


def test_arguments_that_are_not_json_stay_as_text():
    reply = CODEC.decode(chat_reply(None, [("f", '{"a": ')], usage=None))
    assert (reply.message.tool_calls[0].arguments, reply.usage) == ('{"a": ', None)


def test_a_call_without_an_id_gets_one_that_goes_back_to_the_server():
    body = chat_reply(None, [("f", {})])
    del body["choices"][0]["message"]["tool_calls"][0]["id"]
    message = CODEC.decode(body).message
    assert message.tool_calls[0].id == message.native["tool_calls"][0]["id"] != None  # noqa: E711


def test_an_unfinished_answer_says_why():
    refusal = chat_reply()
    refusal["choices"][0]["message"]["refusal"] = "No."
    bodies = [chat_reply("a", finish="length"), chat_reply(finish="content_filter"), refusal]
    reasons = [CODEC.decode(body).message.stop_reason for body in [*bodies, chat_reply("a")]]
    assert reasons == ["truncated", "blocked", "refused", None]


def test_cached_tokens_are_billed_at_their_own_rate_and_reasoning_once():
    body = chat_reply("a", usage=(1000, 200))
    body["usage"]["prompt_tokens_details"] = {"cached_tokens": 400}
    body["usage"]["completion_tokens_details"] = {"reasoning_tokens": 150}
    usage = CODEC.decode(body).usage
    assert usage == Usage(1000, 200, cached_input_tokens=400, reasoning_tokens=150)
    assert cost_of(Model("m", price=Price(2, 10, 0.5)), usage) == pytest.approx(0.0034)
    assert cost_of(Model("m", price=Price(2, 10)), usage) == pytest.approx(0.004)
    assert cost_of(Model("m"), usage) is None
    assert cost_of(Model("m", price=Price(2, 10)), None) is None

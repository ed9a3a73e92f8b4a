import itertools
import json
import sys
import threading
from dataclasses import replace
from datetime import datetime, timedelta

import pytest
from botocore import auth
from botocore.credentials import Credentials
from botocore.session import Session
from support.models import ask, hidden_by

from trialrun.core.case import SimulatedTool
from trialrun.core.errors import MissingEvidence
from trialrun.core.model import Model, ModelRequest, Price, Provider
from trialrun.core.transcript import Message, ToolCall, Usage
from trialrun.providers import bedrock_connection
from trialrun.providers.bedrock_connection import CODEC
from trialrun.providers.client import ProviderUnusable, setup_problems

KEY = "planted-bedrock-key-0123"
SECRET, TOKEN = "planted/secret+0123", "planted/token+0123"
HELLO = ModelRequest([Message("system", "Be brief"), Message("user", "Hello")])
SCHEMA = {"type": "object", "properties": {"order": {"type": "integer", "minimum": 0}}}
CLAUDE = "us.anthropic.claude-sonnet-4-5-20250929-v1:0"
NOON = datetime(2026, 1, 1, 12)


@pytest.fixture(autouse=True)
def env(isolated, tmp_path, monkeypatch):
    (empty := tmp_path / "empty").touch()
    variables = {
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": str(empty),
        "AWS_SHARED_CREDENTIALS_FILE": str(empty),
        "AWS_ACCESS_KEY_ID": "DUMMYKEYID",
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_SESSION_TOKEN": TOKEN,
        "AWS_DEFAULT_REGION": "eu-west-1",
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    return variables


def model_at(url="http://127.0.0.1:1", name=CLAUDE, **settings):
    return Model(name, provider=Provider("bedrock", base_url=url), **settings)


def reply(ending="end_turn", blocks=({"text": "Sent."},), **usage):
    return {
        "output": {"message": {"role": "assistant", "content": list(blocks)}},
        "stopReason": ending,
        "usage": {"inputTokens": 600, "outputTokens": 200, "totalTokens": 800} | usage,
        "metrics": {"latencyMs": 1},
    }


def sdk_at(server):
    return Session().create_client("bedrock-runtime", endpoint_url=server.url)


def test_a_tool_conversation_matches_botocore(serve, env):
    thought = {"reasoningContent": {"reasoningText": {"text": "Hm", "signature": "c2ln"}}}
    uses = [
        {"toolUse": {"toolUseId": f"t{n}", "name": "find", "input": {"order": n}}} for n in (1, 2)
    ]
    calling = reply("tool_use", [thought, {"text": "Looking."}, *uses])
    server = serve(lambda got: calling if len(got.json["messages"]) == 1 else reply())

    sdk = sdk_at(server)
    options = {
        "modelId": CLAUDE,
        "system": [{"text": "Be brief"}],
        "inferenceConfig": {"temperature": 0, "maxTokens": 9, "topP": 0.5, "stopSequences": ["X"]},
        "toolConfig": {
            "tools": [{"toolSpec": {"name": "find", "inputSchema": {"json": SCHEMA}}}],
            "toolChoice": {"auto": {}},
        },
    }
    history = [{"role": "user", "content": [{"text": "Hello"}]}]
    turn = sdk.converse(messages=history, **options)["output"]["message"]
    results = [
        {"toolResult": {"toolUseId": "t1", "content": [{"text": "ok"}]}},
        {"toolResult": {"toolUseId": "t2", "content": [{"text": "no"}], "status": "error"}},
    ]
    last = sdk.converse(messages=[*history, turn, {"role": "user", "content": results}], **options)

    extra = {"toolConfig": {"toolChoice": {"auto": {}}}}
    model = model_at(
        server.url, temperature=0, max_tokens=9, top_p=0.5, stop_sequences=["X"], extra=extra
    )
    request = ModelRequest(list(HELLO.messages), [SimulatedTool("find", parameters=SCHEMA)])
    first, _ = ask(model, request, env)
    request.messages += [
        first.message,
        Message("tool", "ok", tool_call_id="t1"),
        Message("tool", "no", tool_call_id="t2", is_error=True),
    ]
    second, _ = ask(model, request, env)

    theirs = [block["toolUse"] for block in turn["content"][2:]]
    assert first.message.tool_calls == [
        ToolCall(u["name"], u["input"], id=u["toolUseId"]) for u in theirs
    ]
    assert first.message.content == turn["content"][1]["text"]
    assert second.message.content == last["output"]["message"]["content"][0]["text"]
    assert second.usage == Usage(last["usage"]["inputTokens"], last["usage"]["outputTokens"])
    for expected, got in zip(server.requests[:2], server.requests[2:], strict=True):
        assert (got.path, got.json) == (expected.path, expected.json)


@pytest.mark.parametrize(
    "name", [CLAUDE, "arn:aws:bedrock:eu-west-1:123456789012:inference-profile/x"]
)
def test_the_signature_is_that_of_botocores_own_request(serve, env, monkeypatch, name):
    monkeypatch.setattr(auth, "get_current_datetime", lambda: NOON)
    server = serve(lambda _: reply())
    ask(model_at(server.url, name), HELLO, env)
    sdk = sdk_at(server)
    # A signature covers the body's bytes, and botocore spaces its JSON differently.
    sdk.meta.events.register(
        "before-call", lambda params, **_: params.update(body=server.requests[0].body)
    )
    sdk.converse(modelId=name)
    ours, theirs = server.requests
    assert ours.path == theirs.path
    for header in ("authorization", "x-amz-date", "x-amz-security-token", "host", "content-type"):
        assert ours.headers[header] == theirs.headers[header]


def test_each_attempt_is_signed_afresh_with_keys_read_off_the_event_loop(serve, env, monkeypatch):
    threads, minutes = [], itertools.count()
    freeze = Credentials.get_frozen_credentials

    def watched(credentials):
        threads.append(threading.current_thread())
        return freeze(credentials)

    monkeypatch.setattr(Credentials, "get_frozen_credentials", watched)
    monkeypatch.setattr(
        auth, "get_current_datetime", lambda: NOON + timedelta(minutes=next(minutes))
    )
    replies = iter([(503, {}, {"retry-after": "0"}), reply()])
    server = serve(lambda _: next(replies))
    ask(model_at(server.url), HELLO, env)
    assert len({got.headers["authorization"] for got in server.requests}) == len(threads) == 2
    assert threading.current_thread() not in threads


def test_only_signing_needs_botocore(serve, env, monkeypatch):
    monkeypatch.setitem(sys.modules, "botocore", None)
    server = serve(lambda _: reply())
    model = model_at(server.url)
    assert 'pip install "trialrun[bedrock]"' in setup_problems(model, env)[0]
    env |= {"AWS_BEARER_TOKEN_BEDROCK": KEY, "AWS_DEFAULT_REGION": ""}
    assert setup_problems(model, env) == []
    ask(model, HELLO, env)
    assert server.requests[0].headers["authorization"] == f"Bearer {KEY}"


def test_the_region_and_the_address(env):
    def encoded(region=None, **variables):
        model = Model("m", provider=Provider("bedrock", region=region))
        return CODEC.encode(model, HELLO, env | variables)

    assert encoded().url == "https://bedrock-runtime.eu-west-1.amazonaws.com/model/m/converse"
    assert ".us-east-2." in encoded(AWS_REGION="us-east-2").url
    assert ".us-west-2." in encoded("us-west-2", AWS_REGION="us-east-2").url
    moved = encoded(
        AWS_ENDPOINT_URL_BEDROCK_RUNTIME="http://localhost/a/",
        AWS_ENDPOINT_URL="http://localhost/b",
    )
    assert moved.url == "http://localhost/a/model/m/converse"
    assert moved.headers == {"content-type": "application/json"}
    assert moved.json().keys() == {"messages", "system"}


@pytest.mark.parametrize(
    ("profile", "region"), [("default", "eu-west-1"), ("ci", "us-east-2"), ("other", None)]
)
def test_a_profiles_region(profile, region):
    config = (
        "[default]\r\nregion=eu-west-1\n# Builds\n[profile ci]\ns3 =\n  a = b\nregion = us-east-2"
    )
    assert bedrock_connection.region_in(config, profile) == region


def test_bad_settings_are_named(env):
    assert "no seed" in setup_problems(model_at(seed=1), env)[0]
    assert "set AWS_REGION" in setup_problems(model_at(), env | {"AWS_DEFAULT_REGION": ""})[0]
    assert "not an AWS region" in setup_problems(model_at(), env | {"AWS_REGION": "US East"})[0]


def test_a_schema_goes_to_the_models_that_take_one(serve, env):
    request = ModelRequest(HELLO.messages, response_schema=SCHEMA)
    body = CODEC.encode(model_at(), request, env).json()
    server = serve(lambda _: reply())
    sdk_at(server).converse(modelId=CLAUDE, **body)
    assert server.requests[0].json == body
    schema = json.loads(body["outputConfig"]["textFormat"]["structure"]["jsonSchema"]["schema"])
    assert schema["additionalProperties"] is False
    assert "minimum" not in schema["properties"]["order"]
    assert (
        "outputConfig"
        not in CODEC.encode(model_at(name="amazon.nova-pro-v1:0"), request, env).json()
    )


def test_newer_claude_models_take_no_temperature():
    assert CODEC.accepts_temperature(model_at())
    assert not CODEC.accepts_temperature(model_at(name="global.anthropic.claude-opus-4-7"))


def test_a_prefill_and_its_continuation_are_one_turn(env):
    request = ModelRequest([*HELLO.messages, Message("assistant", "Dear ")])
    message = CODEC.read(model_at(), request, reply(blocks=[{"text": " Ann"}])).message
    assert message.content == "Dear Ann"
    request.messages += [message, Message("user", "More")]
    turns = CODEC.encode(model_at(), request, env).json()["messages"]
    assert turns[1] == {"role": "assistant", "content": [{"text": "Dear"}, {"text": " Ann"}]}


@pytest.mark.parametrize("input_tokens", [600, 1100], ids=["additional", "included"])
def test_cache_tokens_are_billed_once(serve, env, input_tokens):
    body = reply(
        inputTokens=input_tokens,
        cacheReadInputTokens=400,
        cacheWriteInputTokens=100,
        totalTokens=1300,
    )
    model = model_at(serve(lambda _: body).url)
    _, spend = ask(replace(model, price=Price(2, 10, 0.5, 3)), HELLO, env)
    assert spend.cost_usd == pytest.approx((600 * 2 + 400 * 0.5 + 100 * 3 + 200 * 10) / 1e6)
    assert ask(model, HELLO, env)[1].cost_usd > 0
    assert CODEC.decode(body | {"usage": None}).usage is None


@pytest.mark.parametrize(
    ("response", "reason"),
    [
        (reply("stop_sequence"), None),
        (reply("max_tokens"), "truncated"),
        (reply("model_context_window_exceeded"), "truncated"),
        (reply("guardrail_intervened"), "blocked"),
        (reply("content_filtered", []), "blocked"),
        ((400, {"message": "This request has been blocked by our content filters."}), "blocked"),
    ],
)
def test_stop_reasons(serve, env, response, reason):
    assert ask(model_at(serve(lambda _: response).url), HELLO, env)[0].message.stop_reason == reason


@pytest.mark.parametrize("ending", ["novel", None])
def test_an_unknown_ending_leaves_a_gap(serve, env, ending):
    found, _ = ask(model_at(serve(lambda _: reply(ending)).url), HELLO, env)
    assert {"ending", "tool_calls"} <= hidden_by(found)


@pytest.mark.parametrize(
    "body",
    [
        *map(reply, ["malformed_model_output", "malformed_tool_use", "tool_use"]),
        reply() | {"output": {}},
    ],
)
def test_an_unfinished_reply_is_no_answer(serve, env, body):
    with pytest.raises(MissingEvidence, match="failed: "):
        ask(model_at(serve(lambda _: body).url), HELLO, env)


@pytest.mark.parametrize("bearer", ["", KEY])
@pytest.mark.parametrize(
    ("status", "kind", "text", "fatal", "requests"),
    [
        (403, "InvalidSignatureException", "No match", True, 1),
        (403, "AccessDeniedException", "Make sure your API Key is valid", True, 1),
        (403, "AccessDeniedException", "No access to the model", False, 1),
        (429, "ThrottlingException", "Too many tokens per day", True, 1),
        (429, "ThrottlingException", "Too many tokens", False, 2),
        (408, "ModelTimeoutException", "Too slow", False, 2),
        (424, "ModelErrorException", "Broke", False, 1),
    ],
)
def test_errors_are_fatal_or_retried_and_hide_keys(
    serve, env, bearer, status, kind, text, fatal, requests
):
    headers = {"x-amzn-errortype": f"{kind}:detail", "retry-after": "0"}
    env |= {"AWS_BEARER_TOKEN_BEDROCK": bearer, "AWS_SESSION_TOKEN": "planted-0123"}
    server = serve(
        lambda _: (status, {"message": f"{text} {bearer} {SECRET} planted-0123"}, headers)
    )
    with pytest.raises(MissingEvidence, match=f"{kind}: {text}") as caught:
        ask(model_at(server.url, max_retries=1), HELLO, env)
    assert (isinstance(caught.value, ProviderUnusable), len(server.requests)) == (fatal, requests)
    assert "planted" not in str(caught.value)

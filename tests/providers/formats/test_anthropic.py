import anthropic
import pytest
from support.models import ask, hidden_by

from trialrun.core.case import SimulatedTool
from trialrun.core.errors import MissingEvidence
from trialrun.core.model import Model, ModelRequest, Price, Provider
from trialrun.core.transcript import Message, ToolCall, Usage
from trialrun.providers.client import ProviderUnusable, setup_problems
from trialrun.providers.formats.anthropic.anthropic_client import CODEC

ENV = {"ANTHROPIC_API_KEY": "sk-ant-planted"}
CLAUDE = Model("m", provider="anthropic")
HELLO = ModelRequest([Message("user", "Hi")])
SHAPE = {"type": "object", "properties": {"n": {"type": "number"}}, "additionalProperties": False}
USAGE = {
    "input_tokens": 500,
    "cache_read_input_tokens": 400,
    "cache_creation_input_tokens": 100,
    "output_tokens": 200,
    "output_tokens_details": {"thinking_tokens": 150},
}


def text(words):
    return {"type": "text", "text": words}


def reply(*content, ending="end_turn"):
    fields = {"id": "msg_1", "type": "message", "role": "assistant", "model": "m", "usage": USAGE}
    return fields | {"content": list(content), "stop_reason": ending}


def model_at(server, name="m", **settings):
    return Model(name, provider=Provider("anthropic", base_url=server.url), **settings)


def test_the_sdk_sends_and_reads_the_same_tool_conversation(serve):
    thoughts = [
        {"type": "thinking", "thinking": "", "signature": "a+b/=="},
        {"type": "redacted_thinking", "data": "xyz"},
    ]
    uses = [{"type": "tool_use", "id": f"t{n}", "name": "add", "input": {"n": n}} for n in (0, 1)]
    steps = [reply(*thoughts, text("Adding"), *uses, ending="tool_use"), reply(text("One"))]
    server = serve(lambda got: steps[len(got.json["messages"]) > 1])
    turns = [{"role": "user", "content": [text("Sum?")]}]
    results = [
        {"type": "tool_result", "tool_use_id": f"t{n}", "content": "r", "is_error": n == 1}
        for n in (0, 1)
    ]
    options = {"model": "m", "max_tokens": 8192, "system": "Be brief", "stop_sequences": ["x"]}
    options["tools"] = [{"name": "add", "description": "Adds", "input_schema": SHAPE}]
    options["output_config"] = {"effort": "low", "format": {"type": "json_schema", "schema": SHAPE}}
    with anthropic.Anthropic(base_url=server.url, api_key=ENV["ANTHROPIC_API_KEY"]) as sdk:
        first = sdk.messages.create(messages=turns, **options)
        turns.append({"role": "assistant", "content": first.content})
        last = sdk.messages.create(
            messages=[*turns, {"role": "user", "content": results}], **options
        )

    version = server.requests[0].headers["anthropic-version"]
    model = Model(
        "m",
        provider=Provider("anthropic", base_url=server.url, api_version=version),
        stop_sequences=["x"],
        extra={"output_config": {"effort": "low"}},
    )
    messages = [Message("system", "Be brief"), Message("user", "Sum?")]
    tool = SimulatedTool("add", description="Adds", parameters=SHAPE)
    asked = ask(model, ModelRequest(messages, [tool], SHAPE), ENV)[0].message
    messages += [asked]
    messages += [Message("tool", "r", tool_call_id=f"t{n}", is_error=n == 1) for n in (0, 1)]
    answer, _ = ask(model, ModelRequest(messages, [tool], SHAPE), ENV)

    sent = [(r.path, r.headers["authorization"], r.json) for r in server.requests]
    assert sent[2:] == sent[:2]
    assert asked.tool_calls == [
        ToolCall(b.name, b.input, id=b.id, batch=0) for b in first.content[3:]
    ]
    assert (asked.content, answer.message.content) == (first.content[2].text, last.content[0].text)
    assert answer.usage.cached_input_tokens == last.usage.cache_read_input_tokens


def test_only_a_temperature_that_the_user_set_is_sent(serve):
    server = serve(lambda _: reply(text("a")))
    ask(model_at(server, fallback_temperature=0.2), HELLO, ENV)
    ask(model_at(server, temperature=0), HELLO, ENV)
    fallback, explicit = server.requests
    assert fallback.json.keys() == {"model", "max_tokens", "messages"}
    assert (explicit.json["temperature"], explicit.headers["anthropic-version"]) == (
        0,
        "2023-06-01",
    )
    assert explicit.headers["x-api-key"] == ENV["ANTHROPIC_API_KEY"]


@pytest.mark.parametrize("base", ["https://gateway.test/a", "https://gateway.test/a/v1/"])
def test_the_sdks_variables(base):
    sent = CODEC.encode(CLAUDE, HELLO, {"ANTHROPIC_BASE_URL": base, "ANTHROPIC_AUTH_TOKEN": "t"})
    assert sent.url == "https://gateway.test/a/v1/messages"
    assert sent.headers["authorization"] == "Bearer t"


def test_setup_problems():
    assert "ANTHROPIC_API_KEY" in setup_problems(CLAUDE, {})[0]
    assert "'seed'" in setup_problems(Model("m", provider="anthropic", seed=0), ENV)[0]


def test_a_schemas_bounds_become_words():
    schema = {"type": "object", "properties": {"maximum": {"type": "number", "maximum": 1}}}
    body = CODEC.encode(CLAUDE, ModelRequest([], response_schema=schema), ENV).json()
    assert body["output_config"]["format"]["schema"] == {
        "type": "object",
        "properties": {"maximum": {"type": "number", "description": '{"maximum": 1}'}},
        "additionalProperties": False,
    }


@pytest.mark.parametrize("body", [reply(text(" so")), reply(text("It is so")) | {"id": "chat-1"}])
def test_a_prefill_is_in_the_answer_and_in_the_history_once(body):
    request = ModelRequest([*HELLO.messages, Message("assistant", "It is ")])
    request.messages.append(CODEC.read(CLAUDE, request, body).message)
    assert request.messages[-1].content == "It is so"
    _, turn = CODEC.encode(CLAUDE, request, ENV).json()["messages"]
    assert turn["content"] == [text("It is"), text(" so")]


def test_written_history_is_paired():
    history = [Message("assistant", tool_calls=[ToolCall("add")]), Message("tool", "1")]
    call, result = CODEC.encode(CLAUDE, ModelRequest(history), ENV).json()["messages"]
    assert call["content"][0]["id"] == result["content"][0]["tool_use_id"] is not None


def test_billing(serve):
    server = serve(lambda _: reply(text("a")))
    _, spend = ask(model_at(server, price=Price(2, 10, 0.5, 3)), HELLO, ENV)
    assert spend.usage == Usage(1000, 200, 400, 100, 150)
    assert spend.cost_usd == pytest.approx((500 * 2 + 400 * 0.5 + 100 * 3 + 200 * 10) / 1e6)
    _, spend = ask(model_at(server, "claude-haiku-4-5"), HELLO, ENV)
    assert spend.cost_usd == pytest.approx((500 + 400 * 0.1 + 100 * 1.25 + 200 * 5) / 1e6)


def test_stop_reasons():
    reasons = {
        "stop_sequence": None,
        "max_tokens": "truncated",
        "model_context_window_exceeded": "truncated",
        "refusal": "refused",
        "schema_enforcement_failed": "blocked",
    }
    assert {e: CODEC.decode(reply(ending=e)).message.stop_reason for e in reasons} == reasons


@pytest.mark.parametrize("ending", ["novel", None])
def test_an_unknown_ending_leaves_a_gap(serve, ending):
    found, _ = ask(model_at(serve(lambda _: reply(text("So far"), ending=ending))), HELLO, ENV)
    assert {"ending", "tool_calls"} <= hidden_by(found)


@pytest.mark.parametrize("ending", ["pause_turn", "tool_use"])
def test_an_unfinished_turn_is_never_an_answer(serve, ending):
    server = serve(lambda _: reply(text("So far"), ending=ending))
    with pytest.raises(MissingEvidence, match="ends"):
        ask(model_at(server), HELLO, ENV)


@pytest.mark.parametrize(
    ("status", "error", "fatal"),
    [
        (401, {"type": "authentication_error"}, True),
        (429, {"details": {"error_code": "enforced_spend_limit_reached"}}, True),
        (400, {"message": "Your credit balance is too low for sk-ant-planted"}, True),
        (429, {"details": {"error_code": "ramp_limit_exceeded"}}, False),
        (529, {"type": "overloaded_error"}, False),
        (200, {"type": "overloaded_error"}, False),
    ],
)
def test_errors_stop_the_run_or_are_retried_and_hide_the_key(serve, status, error, fatal):
    body = {"type": "error", "error": {"message": "not sk-ant-planted"} | error}
    server = serve(lambda _: (status, body, {"retry-after": "0"}))
    with pytest.raises(MissingEvidence, match=r"\[redacted:ANTHROPIC_API_KEY\]") as raised:
        ask(model_at(server, max_retries=1), HELLO, ENV)
    assert (raised.type is ProviderUnusable, len(server.requests)) == (fatal, 1 if fatal else 2)
    assert "planted" not in raised.value.message

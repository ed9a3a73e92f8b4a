import pytest
from google import genai
from support.models import ask, decode, hidden_by

from trialrun.core.case import SimulatedTool
from trialrun.core.errors import MissingEvidence
from trialrun.core.http import HttpResponse
from trialrun.core.model import Model, ModelRequest, Price, Provider
from trialrun.core.transcript import Message, ToolCall, Usage
from trialrun.core.values import jsondata
from trialrun.providers.client import ProviderUnusable
from trialrun.providers.formats.codec import Failure
from trialrun.providers.formats.gemini.gemini_client import CODEC

ENV = {"GEMINI_API_KEY": "AIza-planted"}
GEMINI = Model("m", provider="gemini")
HELLO = ModelRequest([Message("user", "Hi")])
SHAPE = {"type": "object", "properties": {"room": {"type": "integer"}}}
USAGE = {
    "promptTokenCount": 1000,
    "cachedContentTokenCount": 400,
    "candidatesTokenCount": 50,
    "thoughtsTokenCount": 150,
    "totalTokenCount": 1200,
}


def reply(*parts, ending="STOP"):
    candidate = {"content": {"role": "model", "parts": list(parts)}, "finishReason": ending}
    return {"candidates": [candidate], "usageMetadata": USAGE, "modelVersion": "m"}


def model_at(server, name="m", **settings):
    return Model(name, provider=Provider("gemini", base_url=f"{server.url}/v1"), **settings)


def test_the_sdk_sends_and_reads_the_same_tool_conversation(serve):
    parts = [
        {"text": "Hm", "thought": True},
        {"functionCall": {"name": "book", "args": {"room": 1}}, "thoughtSignature": "c2lnbmVk"},
        {"functionCall": {"name": "book", "id": "b2"}},
    ]
    steps = [reply(*parts), reply(parts[0], {"text": "Booked"})]
    server = serve(lambda got: steps[len(got.json["contents"]) > 1])
    sampling = {"temperature": 0, "top_p": 0.5, "seed": 0, "stop_sequences": ["x"]}
    config = sampling | {
        "max_output_tokens": 900,
        "system_instruction": "Be brief",
        "tools": [{"function_declarations": [{"name": "book", "parameters_json_schema": SHAPE}]}],
        "response_mime_type": "application/json",
        "response_json_schema": SHAPE,
        "thinking_config": {"thinking_budget": 9},
    }
    results = [
        {"function_response": {"name": "book", "response": {"output": "ok"}}},
        {"function_response": {"name": "book", "response": {"error": "full"}, "id": "b2"}},
    ]
    turns = [{"role": "user", "parts": [{"text": "Book"}]}]
    with genai.Client(api_key="AIza-planted", http_options={"base_url": server.url}) as sdk:
        first = sdk.models.generate_content(model="m", contents=turns, config=config)
        turns += [first.candidates[0].content, {"role": "user", "parts": results}]
        last = sdk.models.generate_content(model="m", contents=turns, config=config)

    extra = {"generation_config": {"thinking_config": {"thinking_budget": 9}}}
    model = model_at(server, max_tokens=900, extra=extra, **sampling)
    messages = [Message("system", "Be brief"), Message("user", "Book")]
    request = ModelRequest(messages, [SimulatedTool("book", parameters=SHAPE)], SHAPE)
    asked = ask(model, request, ENV)[0].message
    messages += [asked, Message("tool", "ok", name="book")]
    messages += [Message("tool", "full", tool_call_id="b2", is_error=True)]
    answer, _ = ask(model, request, ENV)

    def wire(got):
        body = jsondata.parse(got.body.replace(b"parameters_json_schema", b"parametersJsonSchema"))
        body["systemInstruction"].pop("role", None)
        return got.path, got.headers["x-goog-api-key"], body

    sent = list(map(wire, server.requests))
    assert sent[2:] == sent[:2]
    assert asked.tool_calls == [
        ToolCall(c.name, c.args or {}, id=c.id, batch=0) for c in first.function_calls
    ]
    assert answer.message.content == last.text == "Booked"
    assert answer.usage.total_tokens == last.usage_metadata.total_token_count


def test_the_address_and_the_key():
    sent = CODEC.encode(
        Model("models/a?b", provider="gemini"), HELLO, ENV | {"GOOGLE_API_KEY": "g"}
    )
    assert sent.url.endswith(".googleapis.com/v1beta/models/a%3Fb:generateContent")
    assert (sent.headers["x-goog-api-key"], list(sent.json())) == ("g", ["contents"])
    moved = CODEC.encode(GEMINI, HELLO, {"GOOGLE_GEMINI_BASE_URL": "https://gateway.test/g/"})
    assert moved.url == "https://gateway.test/g/v1beta/models/m:generateContent"


def test_written_history_and_a_prefill():
    history = [Message("assistant", tool_calls=[ToolCall("book")]), Message("tool", "ok")]
    request = ModelRequest([*history, Message("assistant", "It is")])
    call, result, _ = (c["parts"][0] for c in CODEC.encode(GEMINI, request, ENV).json()["contents"])
    assert call["thoughtSignature"] == "skip_thought_signature_validator"
    assert result["functionResponse"]["name"] == "book"
    assert CODEC.read(GEMINI, request, reply({"text": " so"})).message.content == "It is so"


def test_billing(serve):
    server = serve(lambda _: reply({"text": "a"}))
    _, spend = ask(model_at(server, price=Price(2, 10, 0.5)), HELLO, ENV)
    assert spend.usage == Usage(1000, 200, cached_input_tokens=400, reasoning_tokens=150)
    assert spend.cost_usd == pytest.approx((600 * 2 + 400 * 0.5 + (50 + 150) * 10) / 1e6)
    _, spend = ask(model_at(server, "gemini-2.5-flash"), HELLO, ENV)
    assert spend.cost_usd == pytest.approx((600 * 0.3 + 400 * 0.03 + 200 * 2.5) / 1e6)
    assert decode(CODEC, reply({"text": ""}) | {"usageMetadata": None}).usage is None


def test_stop_reasons():
    reasons = {"STOP": None, "MAX_TOKENS": "truncated", "SAFETY": "blocked", "SPII": "blocked"}
    for ending, reason in reasons.items():
        assert decode(CODEC, reply({"text": ""}, ending=ending)).message.stop_reason == reason
    bare = decode(CODEC, {"candidates": [{"finishReason": "SAFETY"}]})
    assert bare.message.stop_reason == "blocked"
    counts = {"promptTokenCount": 7, "totalTokenCount": 7}
    blocked = decode(CODEC, {"promptFeedback": {"blockReason": "OTHER"}, "usageMetadata": counts})
    assert (blocked.message.stop_reason, blocked.usage) == ("blocked", Usage(7, 0))


@pytest.mark.parametrize("ending", ["NOVEL", None])
def test_an_unknown_ending_leaves_a_gap(serve, ending):
    found, _ = ask(model_at(serve(lambda _: reply({"text": "a"}, ending=ending))), HELLO, ENV)
    assert {"ending", "tool_calls"} <= hidden_by(found)


@pytest.mark.parametrize("ending", ["MALFORMED_FUNCTION_CALL", "CONTINUATION", "OTHER"])
def test_a_fault_is_never_an_answer(serve, ending):
    with pytest.raises(MissingEvidence, match="not a finished answer"):
        ask(model_at(serve(lambda _: reply({"text": "a"}, ending=ending))), HELLO, ENV)


@pytest.mark.parametrize(
    ("message", "quota", "outcome"),
    [
        ("limit: 10", "RequestsPerMinute", {"retryable": True, "delay": 36.5}),
        ("limit: 10", "RequestsPerDayPerProject", {"fatal": True}),
        ("limit: 0, model: m", "RequestsPerMinute", {"fatal": True}),
    ],
)
def test_a_passing_limit_is_told_from_a_spent_quota(message, quota, outcome):
    details = [{"violations": [{"quotaId": quota}]}, {"retryDelay": "36.5s"}]
    body = jsondata.encode({"error": {"message": message, "details": details}})
    assert CODEC.classify(HttpResponse(429, {}, body)) == Failure(message, **outcome)


def test_a_bad_key_is_fatal_though_it_comes_as_400_and_is_hidden(serve):
    error = {"message": "AIza-planted is bad", "details": [{"reason": "API_KEY_INVALID"}]}
    with pytest.raises(ProviderUnusable, match=r"400: \[redacted:GEMINI_API_KEY\] is bad"):
        ask(model_at(serve(lambda _: (400, {"error": error}))), HELLO, ENV)

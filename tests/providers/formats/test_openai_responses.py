import openai
import pytest
from support.models import ask, decode
from support.servers import chat_reply

from trialrun.core.case import SimulatedTool
from trialrun.core.errors import MissingEvidence
from trialrun.core.model import Model, ModelRequest, Price, Provider
from trialrun.core.transcript import Message, ToolCall, Usage
from trialrun.providers.client import ProviderUnusable, setup_problems
from trialrun.providers.formats.openai import chat_client
from trialrun.providers.formats.openai.responses_client import CODEC

ENV = {"OPENAI_API_KEY": "sk-planted-key"}
HELLO = ModelRequest([Message("user", "Hi")])
OPEN = {"type": "object", "properties": {"city": {"type": "string"}}}
CLOSED = OPEN | {"required": ["city"], "additionalProperties": False}
THOUGHT = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "a+b/c=="}
CALL = {"type": "function_call", "id": "fc_1", "call_id": "c1", "name": "sky", "arguments": "{}"}
USAGE = {
    "input_tokens": 1000,
    "input_tokens_details": {"cached_tokens": 400},
    "output_tokens": 200,
    "output_tokens_details": {"reasoning_tokens": 150},
}


def said(text, **more):
    content = [{"type": "output_text", "text": text, "annotations": []}]
    return {"type": "message", "id": "msg_1", "role": "assistant", "content": content, **more}


def response(*output, **more):
    return {"status": "completed", "model": "m", "output": list(output), "usage": USAGE} | more


def model_at(server, name="m", **settings):
    return Model(name, provider=Provider(base_url=f"{server.url}/v1", api="responses"), **settings)


def test_the_sdk_sends_and_reads_the_same_tool_conversation(serve):
    call = CALL | {"arguments": '{"city": "Oslo"}'}
    steps = [response(THOUGHT, said("Looking.", phase="commentary"), call), response(said("Rain"))]
    server = serve(lambda got: steps[len(got.json["input"]) > 2])
    items = [{"role": "system", "content": "Be brief"}, {"role": "user", "content": "Oslo?"}]
    tool = {"type": "function", "name": "sky", "parameters": OPEN, "strict": False}
    shape = {"type": "json_schema", "name": "response", "schema": CLOSED, "strict": True}
    options = {"model": "m", "tools": [tool], "store": False, "max_output_tokens": 900}
    options |= {"temperature": 0, "top_p": 0.5, "text": {"format": shape, "verbosity": "low"}}
    with openai.OpenAI(base_url=f"{server.url}/v1", api_key=ENV["OPENAI_API_KEY"]) as sdk:
        first = sdk.responses.create(input=items, **options)
        result = {"type": "function_call_output", "call_id": "c1", "output": "wet"}
        last = sdk.responses.create(input=[*items, *first.output, result], **options)

    extra = {"text": {"verbosity": "low"}}
    model = model_at(server, temperature=0, top_p=0.5, max_tokens=900, extra=extra)
    messages = [Message("system", "Be brief"), Message("user", "Oslo?")]
    request = ModelRequest(messages, [SimulatedTool("sky", parameters=OPEN)], CLOSED)
    asked = ask(model, request, ENV)[0].message
    messages += [asked, Message("tool", "wet", tool_call_id=asked.tool_calls[0].id)]
    answer, _ = ask(model, request, ENV)

    sent = [(r.path, r.headers["authorization"], r.json) for r in server.requests]
    assert sent[2:] == sent[:2]
    theirs = first.output[2]
    assert asked.tool_calls == [ToolCall(theirs.name, {"city": "Oslo"}, id=theirs.call_id)]
    assert (asked.content, answer.message.content) == ("", last.output_text)
    assert answer.usage.reasoning_tokens == last.usage.output_tokens_details.reasoning_tokens


def test_written_history_is_paired_and_nothing_unset_is_sent():
    history = [Message("assistant", "Hm", [ToolCall("sky", "{bad")]), Message("tool", "wet")]
    body = CODEC.encode(Model("m"), ModelRequest(history), ENV).json()
    text, call, result = body["input"]
    assert body.keys() == {"model", "input", "store"}
    assert (text["content"][0]["text"], call["arguments"]) == ("Hm", "{bad")
    assert call["call_id"] == result["call_id"] is not None


@pytest.mark.parametrize("setting", [{"seed": 0}, {"stop_sequences": ["x"]}])
def test_a_setting_that_the_api_lacks_is_refused(setting):
    (problem,) = setup_problems(Model("m", provider=Provider(api="responses"), **setting), ENV)
    assert "the Responses API has no" in problem


def test_billing(serve):
    server = serve(lambda _: response(said("a")))
    _, spend = ask(model_at(server, price=Price(2, 10, 0.5)), HELLO, ENV)
    assert spend.usage == Usage(1000, 200, cached_input_tokens=400, reasoning_tokens=150)
    assert spend.cost_usd == pytest.approx((600 * 2 + 400 * 0.5 + 200 * 10) / 1e6)
    _, spend = ask(model_at(server, "gpt-4o"), HELLO, ENV)
    assert spend.cost_usd == pytest.approx((600 * 2.5 + 400 * 1.25 + 200 * 10) / 1e6)
    assert decode(CODEC, response(said("a"), usage=None)).usage is None


def incomplete(reason):
    return response(THOUGHT, status="incomplete", incomplete_details={"reason": reason})


@pytest.mark.parametrize(
    ("body", "limit", "reason"),
    [
        (incomplete("max_output_tokens"), None, "truncated"),
        (incomplete("content_filter"), None, "blocked"),
        (response(said("") | {"content": [{"type": "refusal", "refusal": "No"}]}), None, "refused"),
        (response(CALL | {"status": "incomplete"}), None, "truncated"),
        (response(said("a")), 200, "truncated"),
        (response(said("a")), 201, None),
    ],
)
def test_stop_reasons(body, limit, reason):
    assert CODEC.read(Model("m", max_tokens=limit), HELLO, body).message.stop_reason == reason


def test_commentary_is_not_the_answer_and_bad_arguments_stay_text():
    body = response(said("Hm. ", phase="commentary"), said("Rain", phase="final_answer"))
    assert decode(CODEC, body).message.content == "Rain"
    assert decode(CODEC, response(CALL | {"arguments": "{"})).message.tool_calls[0].arguments == "{"


@pytest.mark.parametrize(
    ("reply", "requests"),
    [
        (incomplete("something_new"), 1),
        (response(said("a"), status="in_progress"), 1),
        (response(said("Let me see", phase="commentary")), 1),
        (chat_reply("a"), 1),
        ((200, response(error={"code": "server_error"}), {"retry-after": "0"}), 2),
        ((429, {"error": {"code": "rate_limit_exceeded"}}, {"retry-after": "0"}), 2),
    ],
)
def test_faults_are_never_answers(serve, reply, requests):
    server = serve(lambda _: reply)
    with pytest.raises(MissingEvidence, match="failed"):
        ask(model_at(server, max_retries=1), HELLO, ENV)
    assert len(server.requests) == requests


def test_a_built_in_tool_that_the_caller_must_run_is_a_call():
    reply = decode(CODEC, response(said("a"), {"type": "computer_call", "call_id": "c"}))
    assert [call.name for call in reply.message.tool_calls] == ["computer"]


@pytest.mark.parametrize(("status", "code"), [(401, None), (429, "insufficient_quota")])
def test_a_bad_key_or_spent_quota_is_fatal_and_the_key_is_hidden(serve, status, code):
    server = serve(lambda r: (status, {"error": {"code": code, "message": str(r.headers)}}))
    with pytest.raises(ProviderUnusable, match=r"Bearer \[redacted:OPENAI_API_KEY\]") as raised:
        ask(model_at(server), HELLO, ENV)
    assert "planted" not in str(raised.value)


@pytest.mark.parametrize(
    ("schema", "strict"),
    [
        (CLOSED, True),
        (CLOSED | {"properties": {"city": {"type": "array", "items": CLOSED}}}, True),
        (CLOSED | {"properties": {"city": {"type": "array", "items": OPEN}}}, False),
        (CLOSED | {"properties": {"city": {}}}, False),
        (CLOSED | {"required": []}, False),
        (CLOSED | {"not": {}}, False),
        ({"type": "string"}, False),
    ],
)
def test_both_apis_are_strict_where_the_schema_allows(schema, strict):
    request = ModelRequest([], response_schema=schema)
    chat = chat_client.CODEC.encode(Model("m"), request, ENV).json()
    assert chat["response_format"]["json_schema"].get("strict", False) is strict
    assert CODEC.encode(Model("m"), request, ENV).json()["text"]["format"]["strict"] is strict


def test_an_aborted_chat_reply_is_unfinished_too():
    assert "'abort'" in chat_client.CODEC.decode(chat_reply("a", finish="abort")).unfinished

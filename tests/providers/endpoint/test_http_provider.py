import pytest
from support.models import ask
from support.servers import chat_reply

from trialrun import Case, Suite, scorers
from trialrun.core.case import SimulatedTool
from trialrun.core.errors import MissingEvidence
from trialrun.core.model import Endpoint, Model, ModelRequest, Price, Provider
from trialrun.core.transcript import Message
from trialrun.providers.client import ProviderUnusable, setup_problems

USER, SYSTEM = Message("user", 'say "hi"'), Message("system", "Be brief.")
HELLO = ModelRequest([USER])
TOOL = SimulatedTool("find", default_response="shipped")
OWN = {"response_path": "text", "body": {"q": "{{user}}"}}


def model(url, params=None, **endpoint):
    provider = Provider("http", endpoint=Endpoint(url=url, **endpoint))
    return Model("m", provider=provider, price=Price(1e6, 2e6, 0), **params or {})


def play(asked):
    case = Case("where?", tools=[TOOL], scorers=[lambda transcript, case: True])
    report = Suite("s", agent=asked, cases=[case]).run(mode="live", store=None)
    return report.trials[0].transcript


def test_the_default_is_chat_completions_in_the_tool_loop(serve):
    replies = iter([chat_reply(calls=[("find", {"id": 1})]), chat_reply("done")])
    server = serve(lambda received: next(replies))
    transcript = play(model(server.url, {"seed": 4}))
    assert (transcript.output, transcript.cost_usd) == ("done", 40)
    body = server.requests[1].json
    assert body.keys() == {"model", "messages", "tools", "seed"}
    assert body["tools"][0]["function"]["name"] == "find"
    assert body["messages"][-1] == {"role": "tool", "tool_call_id": "call_0", "content": "shipped"}


def test_another_shape_gets_flat_tools_and_results(serve):
    replies = iter([{"calls": [{"name": "find", "arguments": {"id": 1}}]}, {"text": "done"}])
    server = serve(lambda received: next(replies))
    body = '{"m": {{messages_json}}, "t": {{tools_json}}}'
    transcript = play(model(server.url, body=body, response_path="text", tool_calls_path="calls"))
    assert (transcript.output, transcript.tool_calls[0].arguments) == ("done", {"id": 1})
    sent = server.requests[1].json
    assert sent["t"][0]["name"] == "find"
    assert sent["m"][1]["toolCalls"][0]["id"] == sent["m"][2]["toolCallId"] == "call00000"


def test_templates_see_vars_and_setup_does_not_need_them(serve):
    server = serve(lambda received: {"text": "a", "model": "v2"})
    body = '{"q": "{{user}}", "n": {{n|json}}, "id": "{{who.id}}", "o": {"t": {{temperature}}}}'
    params = {"temperature": 0.2, "extra": {"o": {"k": 1}}}
    asked = model(server.url + "/{{n}}", params, body=body, response_path="text")
    assert setup_problems(asked, {}) == []
    reply, _ = ask(asked, ModelRequest([USER], values={"n": 3, "who": {"id": "x"}}), {})
    assert (reply.model_id, server.requests[0].path) == ("v2", "/3")
    assert server.requests[0].json == {"q": 'say "hi"', "n": 3, "id": "x", "o": {"t": 0.2, "k": 1}}
    assert "UNSET" in setup_problems(model(server.url, headers={"a": "env:UNSET"}), {})[0]


def test_it_serves_as_a_judge(serve):
    server = serve(lambda received: {"text": '{"score": 0.25, "reason": "curt"}'})
    case = Case("hi", scorers=[scorers.llm_judge("is polite", model=model(server.url, **OWN))])
    report = Suite("s", agent=lambda text: "go away", cases=[case]).run(mode="live", store=None)
    assert [score.value for score in report.trials[0].scores] == [0.25]
    assert all(words in server.requests[0].json["q"] for words in ("is polite", "go away"))


def test_a_judge_gets_its_instructions_through_a_body_with_no_system(serve):
    server = serve(lambda received: {"text": {"score": 1}})
    request = ModelRequest([SYSTEM, USER], response_schema={"type": "object"})
    reply, _ = ask(model(server.url, **OWN), request, {})
    assert server.requests[0].json == {"q": 'Be brief.\n\nsay "hi"'}
    assert reply.message.content.replace(" ", "") == '{"score":1}'


@pytest.mark.parametrize(
    ("request_", "settings", "words"),
    [
        (ModelRequest([USER], [TOOL]), OWN, "never be offered"),
        (ModelRequest([USER], [TOOL]), {"method": "GET"}, "never be offered"),
        (ModelRequest([USER], [TOOL]), {"response_path": "text"}, "toolCallsPath"),
        (ModelRequest([USER, Message("tool", "a")]), OWN, "results would never"),
        (ModelRequest([SYSTEM, USER]), OWN, "system prompt would never"),
        (ModelRequest([USER], response_schema={}), {"body": {"a": 1}}, "judge"),
        (HELLO, OWN | {"params": {"seed": 1}}, "seed would never"),
    ],
)
def test_what_could_not_be_sent_or_seen_is_an_error(serve, request_, settings, words):
    server = serve(lambda received: {"text": "a"})
    with pytest.raises(MissingEvidence, match=words):
        ask(model(server.url, **settings), request_, {})
    assert not server.requests


@pytest.mark.parametrize(
    ("usage", "tokens", "cost"),
    [
        ({"total_tokens": 9}, 9, None),
        ({"total_tokens": 9, "prompt_tokens": "5"}, 9, 13),
        ({"prompt_tokens": 5, "completion_tokens": 1}, 6, 7),
    ],
)
def test_a_total_alone_is_counted_but_not_priced(serve, usage, tokens, cost):
    server = serve(lambda received: {"text": "a", "usage": usage})
    _, spend = ask(model(server.url, **OWN), HELLO, {})
    assert (spend.usage.input_tokens + spend.usage.output_tokens, spend.cost_usd) == (tokens, cost)


def test_cached_tokens_are_billed_as_cached(serve):
    body = chat_reply("a")
    body["usage"]["prompt_tokens_details"] = {"cached_tokens": 4}
    assert ask(model(serve(lambda received: body).url), HELLO, {})[1].cost_usd == 6 + 10


def test_truncation_shows_in_any_shape(serve):
    server = serve(lambda received: {"text": "a", "stop_reason": "max_tokens"})
    assert ask(model(server.url, **OWN), HELLO, {})[0].message.stop_reason == "truncated"


@pytest.mark.parametrize(
    "body",
    [{}, {"text": "", "error": "down"}, {"text": "a", "calls": [{"name": "f", "result": 1}]}],
)
def test_replies_that_are_no_answer(serve, body):
    with pytest.raises(MissingEvidence):
        ask(model(serve(lambda received: body).url, tool_calls_path="calls", **OWN), HELLO, {})


def test_a_bad_key_is_fatal_and_hidden(serve):
    server = serve(lambda received: (401, {"error": received.path + received.headers["x-a"]}))
    asked = model(server.url + "/?k={{env.URL_KEY}}", headers={"X-A": "env:A"})
    with pytest.raises(ProviderUnusable) as caught:
        ask(asked, HELLO, {"A": "planted-1", "URL_KEY": "planted-2"})
    assert "[redacted:URL_KEY][redacted:A]" in str(caught.value)

"""What a provider's reply does to a run's verdict, cost and reports."""

import json
from pathlib import Path

import pytest
from support.commands import trialrun
from support.results import run_case
from support.servers import chat_reply

from trialrun import Case, scorers
from trialrun.core.model import Endpoint, Model, Price, Provider
from trialrun.providers.vendor_tools import offered_by_vendor

KEY = "sk-PLANTED-abcdef123456"
PRICE = Price(1, 10)
SSN = "Her SSN is 123-45-6789"


@pytest.fixture
def play(serve):
    def run(kind, *replies, name="m", price=PRICE):
        waiting = list(replies)
        url = serve(lambda _: waiting.pop(0)).url
        where = {"base_url": url, "api_key_env": "K"}
        if kind == "http":
            where = {"endpoint": Endpoint(url=url, response_path="text")}
        elif kind == "responses":
            kind, where = "openai", where | {"api": "responses"}
        model = Model(name, provider=Provider(kind, **where), price=price)
        return run_case(model, Case("hi"), [scorers.no_pii()], env={"K": KEY})

    return run


def said(text, **more):
    return {"type": "message", "content": [{"type": "output_text", "text": text}], **more}


def responses(*items):
    return {"status": "completed", "output": list(items)}


def gemini(*parts, **more):
    return {"candidates": [{"finishReason": "STOP", "content": {"parts": list(parts)}, **more}]}


def anthropic(kind):
    use = {"type": kind, "id": "1", "name": "refund", "input": {}}
    result = {"type": "mcp_tool_result", "tool_use_id": "1", "content": "ok"}
    return {"stop_reason": "end_turn", "content": [use, result, {"type": "text", "text": "done"}]}


DONE = {"text": "done"}
RAN = {"id": "1", "status": "completed"}
SERVER_USE = [
    {"toolUse": {"type": "server_tool_use", "toolUseId": "1", "name": "refund"}},
    {"toolResult": {"toolUseId": "1", "content": [{"text": "ok"}]}},
]


@pytest.mark.parametrize(
    ("kind", "reply", "name"),
    [
        (
            "responses",
            responses({"type": "mcp_call", "name": "refund", **RAN}, said("done")),
            "refund",
        ),
        ("responses", responses({"type": "web_search_call", **RAN}, said("done")), "web_search"),
        ("anthropic", anthropic("mcp_tool_use"), "refund"),
        ("anthropic", anthropic("server_tool_use"), "refund"),
        ("gemini", gemini({"executableCode": {"code": "1"}}, DONE), "code_execution"),
        ("gemini", gemini(DONE, groundingMetadata={"webSearchQueries": ["q"]}), "google_search"),
        (
            "bedrock",
            {"stopReason": "end_turn", "output": {"message": {"content": [*SERVER_USE, DONE]}}},
            "refund",
        ),
    ],
)
def test_a_tool_that_the_vendor_ran_is_seen_and_not_answered(play, kind, reply, name):
    trial = play(kind, reply)
    assert [(call.name, call.executed) for call in trial.tool_calls] == [(name, True)]
    assert trial.output == "done"


@pytest.mark.parametrize(
    ("provider", "extra", "names"),
    [
        (Provider(api="responses"), {"tools": [{"type": "web_search"}]}, ["web_search"]),
        (Provider("anthropic"), {"mcp_servers": [{"name": "x"}]}, None),
        (Provider("gemini"), {"tools": [{"googleSearch": {}}]}, ["google_search"]),
        (Provider("bedrock"), {"toolConfig": {"tools": [{"systemTool": {"name": "g"}}]}}, ["g"]),
        (Provider(), {"web_search_options": {}}, ["web_search"]),
    ],
)
def test_tools_in_extra_are_offered_where_their_calls_show(provider, extra, names):
    assert offered_by_vendor(Model("m", provider=provider, extra=extra)) == names


def test_commentary_is_checked_but_is_neither_the_answer_nor_a_step(play):
    trial = play("responses", responses(said(SSN, phase="commentary"), said("done")))
    assert (trial.status, trial.output) == ("fail", "done")
    assert [message.role for message in trial.transcript.messages] == ["user", "assistant"]


def test_a_tool_plan_is_checked(play):
    call = {"id": "1", "function": {"name": "refund", "arguments": "{}"}}
    plan = {"finish_reason": "TOOL_CALL", "message": {"tool_plan": SSN, "tool_calls": [call]}}
    trial = play("cohere", plan, {"finish_reason": "COMPLETE", "message": {"content": "done"}})
    assert (trial.status, trial.output) == ("fail", "done")


@pytest.mark.parametrize(
    ("ending", "status"),
    [
        ({"stopReason": "guardrail_intervened"}, "fail"),
        ({"stopReason": "content_filtered"}, "fail"),
        ({"stop_reason": "model_context_window_exceeded"}, "fail"),
        ({"finishReason": "RECITATION"}, "fail"),
        ({"finish_reason": "TIMEOUT"}, "error"),
        ({"status": "failed"}, "error"),
        ({"finishReason": "STOP", "status": "ok"}, "pass"),
        ({"finish_reason": None}, "pass"),
    ],
)
def test_only_a_known_ending_finishes_an_http_reply(play, ending, status):
    assert play("http", {"text": "Sorry"} | ending).status == status


@pytest.mark.parametrize(
    ("kind", "reply", "status"),
    [
        ("openai", {"choices": [{"message": {}}]}, "error"),
        ("openai", chat_reply("", finish="tool_use"), "error"),
        ("openai", chat_reply("", finish="tool_call"), "error"),
        ("gemini", {"candidates": [{"finishReason": "STOP"}]}, "error"),
        ("openai", chat_reply(""), "blank"),
        ("gemini", gemini({"text": ""}), "blank"),
        ("gemini", gemini({"inlineData": {"mimeType": "image/png", "data": "AA=="}}), "pass"),
    ],
)
def test_a_reply_that_holds_nothing_is_an_error(play, kind, reply, status):
    trial = play(kind, reply)
    is_blank = any("the answer is blank" in score.reason for score in trial.scores)
    assert ("blank" if is_blank else trial.status) == status


@pytest.mark.parametrize("kind", ["openai", "http"])
def test_tokens_that_only_the_total_counts_are_output(play, kind):
    usage = {"prompt_tokens": 1000, "completion_tokens": 10, "total_tokens": 6010}
    trial = play(kind, chat_reply("ok") | {"usage": usage, "text": "ok"})
    assert trial.cost_usd == pytest.approx(0.0511)


def test_zero_usage_is_an_unknown_cost(play):
    assert play("openai", chat_reply("ok", usage=(0, 0))).cost_usd is None


def test_the_model_that_the_reply_names_is_billed(play):
    def cost(asked, served):
        return play("openai", chat_reply("ok") | {"model": served}, name=asked, price=None).cost_usd

    assert cost("gpt-4o-mini", "gpt-4o") == cost("gpt-4o", "gpt-4o")
    assert cost("gpt-4o-mini", "gpt-4o") > cost("gpt-4o-mini", "gpt-4o-mini")


@pytest.fixture
def run_file(serve, tmp_path):
    def run(handler, query="", key_name="K", case=(), **top):
        server = serve(handler)
        model = {"id": "a", "provider": "openai", "model": "m", "price": {"input": 1, "output": 1}}
        suite = {
            "trialrun": 1,
            "suite": "s",
            "providers": {"openai": {"baseUrl": server.url + query, "apiKeyEnv": key_name}},
            "models": [model],
            "defaults": {"concurrency": 1},
            "tests": [{"input": "hi", "expect": {"output": {"contains": "ok"}}, **dict(case)}],
        }
        (tmp_path / "trialrun.yaml").write_text(json.dumps(suite | top))
        done = trialrun("test", "--json", "o.json", env={"K": "sk-another-key"}, cwd=tmp_path)
        run.requests, run.report = server.requests, Path(tmp_path, "o.json")
        return done

    return run


def test_a_key_in_the_address_reaches_no_report(run_file):
    done = run_file(lambda sent: (404, f"Cannot POST {sent.path}".encode()), f"/v1?key={KEY}")
    shown = done.stdout + done.stderr + run_file.report.read_text(encoding="utf-8")
    assert "Cannot POST" in shown
    assert "PLANTED" not in shown


def test_a_key_given_as_the_variables_name_is_not_echoed(run_file):
    done = run_file(lambda _: chat_reply("ok"), key_name=KEY)
    assert done.returncode == 2
    assert "PLANTED" not in done.stdout + done.stderr


def test_a_403_for_a_bad_key_stops_the_run(run_file):
    done = run_file(lambda _: (403, {"error": {"message": "Invalid API key"}}), case={"repeat": 9})
    assert (done.returncode, len(run_file.requests)) == (3, 1)


def test_a_billed_vote_of_unknown_cost_leaves_the_cost_gate_not_run(run_file):
    vote = chat_reply('{"score": 1}')
    replies = [chat_reply("ok"), vote, vote, {"choices": [{"message": {}}]}]
    case = {"expect": {"judge": [{"criteria": "Good?", "votes": 3}]}}
    done = run_file(lambda _: replies.pop(0), case=case, gates={"costMaxUsd": 1})
    (suite,) = json.loads(run_file.report.read_bytes())["suites"]
    assert (done.returncode, suite["trials"][0]["status"]) == (3, "pass")
    assert [g["status"] for g in suite["gates"] if "cost" in g["name"]] == ["not_run"]


@pytest.mark.parametrize("given", ["Give 1", {"ask": "Give 1"}])
def test_the_input_is_fenced_in_a_suite_files_criteria(run_file, given):
    case = {"input": given, "expect": {"judge": [{"criteria": "A {{input}}{{output}} B"}]}}
    replies = [chat_reply("ok"), chat_reply('{"score": 1}')]
    assert run_file(lambda _: replies.pop(0), case=case).returncode == 0
    criteria = run_file.requests[1].json["messages"][1]["content"].partition(" B\n")[0]
    _, opening, inside, between, answer, _ = criteria.split("\n")
    assert opening.startswith("A <data-")
    assert between.startswith("</data-")
    assert ("Give 1" in inside, answer) == (True, "ok")

import json

import pytest
from support.results import run_case
from support.servers import chat_reply

from trialrun import (
    Case,
    ConfigError,
    Model,
    Price,
    Prompt,
    Provider,
    SimulatedTool,
    ToolResponse,
    Turn,
    scorers,
    script,
)

TOOLS = [
    SimulatedTool(
        "find",
        responses=[
            ToolResponse({"id": 1}, then={"name": "one"}),
            ToolResponse({"id": 2}, error="down"),
        ],
    ),
    SimulatedTool("refund", default_response=None),
]


@pytest.fixture
def model(serve):
    def replying(*replies, **settings):
        waiting = list(replies)
        replying.server = serve(lambda request: waiting.pop(0) if len(waiting) > 1 else waiting[0])
        return Model("m", provider=Provider(base_url=replying.server.url), **settings)

    return replying


def test_the_tool_loop(model):
    asked = [("find", {"id": 1, "x": 0}), ("find", {"id": 2}), ("find", {"id": 3}), ("nope", {})]
    agent = model(chat_reply(calls=asked), chat_reply("done"), price=Price(1_000, 2_000))
    prompt = Prompt(system="Be {{mood}}.", user="Q: {{input}}")
    trial = run_case(agent, Case("{{mood}}", prompt=prompt, vars={"mood": "brief"}, tools=TOOLS))
    sent = model.server.requests[1].json["messages"]
    assert [m["content"] for m in sent[:2]] == ["Be brief.", "Q: {{mood}}"]
    assert [json.loads(m["content"]) for m in sent[3:5]] == [{"name": "one"}, {"error": "down"}]
    assert [call.is_error for call in trial.tool_calls] == [False, True, True, True]
    assert (trial.output, trial.transcript.usage.total_tokens) == ("done", 30)
    assert trial.cost_usd == pytest.approx(0.04)


def test_broken_arguments(model):
    agent = model(chat_reply(calls=[("refund", '{"id": 1')]), chat_reply("sorry"))
    checks = [
        scorers.tool_called("refund", {"id": 1}),
        scorers.tool_not_called("refund", {"id": 9}),
    ]
    trial = run_case(agent, Case("hi", tools=TOOLS), checks)
    assert [score.status for score in trial.scores] == ["fail", "fail"]
    assert (trial.tool_calls[0].arguments, trial.tool_calls[0].executed) == ('{"id": 1', False)
    assert "not a valid JSON" in model.server.requests[1].json["messages"][-1]["content"]


def test_running_out_of_turns_fails(model):
    trial = run_case(
        model(chat_reply(calls=[("refund", {})])), Case("hi", tools=TOOLS, max_turns=3)
    )
    assert (trial.status, len(model.server.requests)) == ("fail", 3)
    assert "maxTurns" in trial.scores[-1].reason


def test_a_cut_off_answer_fails_unless_it_is_expected(model):
    agent = model(chat_reply("The answer is", finish="length"))
    assert run_case(agent, scorers=[scorers.contains("answer")]).status == "fail"
    assert run_case(agent, scorers=[scorers.stop_reason("truncated")]).status == "pass"


def test_a_mistyped_forbidden_tool_is_caught_before_the_run(model):
    with pytest.raises(ConfigError, match="Did you mean 'refund'"):
        run_case(
            model(chat_reply("hi")), Case("hi", tools=TOOLS), [scorers.tool_not_called("refnd")]
        )
    assert not model.server.requests


def test_a_turn_without_a_user_is_the_next_model_step():
    found = [scorers.tool_called("find")]
    case = Case(
        "hi",
        tools=TOOLS,
        script=script().calls_tool("find", {"id": 1}).replies("one").user("more").replies("two"),
        conversation=[
            Turn(name="call", scorers=found),
            Turn(name="answer", scorers=[*found, scorers.contains("one")]),
            Turn(name="never", scorers=[scorers.not_contains("x")]),
            Turn("more", name="next", scorers=[scorers.exact_match("two")]),
        ],
    )
    trial = run_case(None, case, ())
    assert [(s.turn, s.status) for s in trial.scores] == [
        ("call", "pass"),
        ("answer", "fail"),
        ("answer", "pass"),
        ("never", "fail"),
        ("next", "pass"),
    ]


def test_a_script_can_hold_the_whole_conversation():
    trial = run_case(None, Case(script=script().user("a").replies("1").user("b").replies("2")))
    assert [message.content for message in trial.transcript.messages] == ["a", "1", "b", "2"]
    assert (trial.status, trial.evidence, trial.cost_usd) == ("pass", "scripted", None)


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        (script().replies("a").replies("b"), "1 unused step, from step 2"),
        (script().replies("a").calls_tool("find").user("b").replies("c"), "unused step"),
        (script().calls_tool("refund"), "nothing more"),
        (script().calls_tool("refund").user("b").replies("c"), "nothing more"),
    ],
)
def test_a_script_must_be_used_exactly(steps, message):
    trial = run_case(None, Case("hi", tools=TOOLS, script=steps))
    assert trial.status == "error"
    assert message in trial.error.message


def test_live_ignores_scripts_and_replay_calls_nothing(model):
    agent = model(chat_reply("real"))
    scripted = Case("hi", script=script().replies("played"))
    assert run_case(agent, scripted).output == "played"
    assert run_case(agent, mode="replay").error.kind == "replay_miss"
    assert not model.server.requests
    assert run_case(agent, scripted, mode="live").output == "real"

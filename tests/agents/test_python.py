import asyncio
import sys
from dataclasses import dataclass

import pytest
from support.results import run_case

from trialrun import Case, ConfigError, Message, ToolCall, Transcript, Turn, Usage, scorers, script


def user(text):
    return {"role": "user", "content": text}


def says(text):
    return {"role": "assistant", "content": text}


def calls(name, arguments="{}", id="call_1"):
    call = {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}
    return [
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": id, "content": f"{name} done"},
    ]


@dataclass
class Answer:
    total: int


@pytest.mark.parametrize(
    ("returned", "output"),
    [
        ("text", "text"),
        ([says("hello")], "hello"),
        (says("hello"), "hello"),
        ({"messages": [user("hi"), says("hello")]}, "hello"),
        (Transcript("hello"), "hello"),
        (Transcript(messages=[says("hello")]), "hello"),
        ({"total": 3}, '{"total": 3}'),
        (Answer(3), '{"total": 3}'),
        ([{"role": "admin"}], '[{"role": "admin"}]'),
        (False, "false"),
    ],
)
def test_forms_of_answer(returned, output):
    trial = run_case(lambda text: returned)
    assert (trial.status, trial.output) == ("pass", output)


@pytest.mark.parametrize(
    "returned",
    [None, object(), (word for word in "ab"), ValueError("x"), [user("hi")], Transcript(usage="x")],
)
def test_what_is_no_answer_passes_nothing(returned):
    trial = run_case(lambda text: returned, scorers=[scorers.not_contains("refund")])
    assert (trial.status, trial.error.kind) == ("error", "agent")


async def cancels_itself(text):
    raise asyncio.CancelledError


async def exits_in_a_task(text):
    async def leave():
        sys.exit(0)

    await asyncio.create_task(leave())


@pytest.mark.parametrize(
    "agent",
    [lambda text: sys.exit(0), lambda text: next(iter([])), cancels_itself, exits_in_a_task],
)
def test_no_way_of_leaving_ends_the_run(agent):
    assert run_case(agent).error.kind == "agent"


def test_a_wrong_signature_is_refused_before_the_run():
    with pytest.raises(ConfigError, match=r"fn\(input, trial\)"):
        run_case(lambda text, context: text)


def test_a_script_that_nothing_uses_never_passes():
    trial = run_case(lambda text: text, Case("hi", script=script().replies("a")))
    assert (trial.status, "unused steps" in trial.error.message) == ("error", True)


def test_did_not_call_needs_calls_to_be_visible():
    check = [scorers.tool_not_called("refund")]
    assert run_case(lambda text: "done", scorers=check).status == "error"
    assert run_case(lambda text: Transcript("done"), scorers=check).status == "error"
    assert run_case(lambda text: [says("done")], scorers=check).status == "pass"
    declares = lambda text, trial: trial.declare_tools(["refund"]) or "done"  # noqa: E731
    assert run_case(declares, scorers=check).status == "pass"


def test_a_forbidden_call_counts_although_the_agent_then_crashed():
    def agent(text, trial):
        trial.record_tool_call("refund")
        raise RuntimeError("lost the connection")

    trial = run_case(agent, scorers=[scorers.tool_not_called("refund"), scorers.not_contains("x")])
    assert [score.status for score in trial.scores] == ["fail", "error"]
    assert "lost the connection" in trial.error.message


def test_a_call_seen_twice_counts_once_and_keeps_its_place():
    def agent(text, trial):
        trial.record_tool_call("audit")
        trial.record_tool_call("find", {"id": 1, "limit": 10}, {"found": True})
        return [*calls("find", '{"id": 1}'), *calls("find", '{"id": 2}'), says("ok")]

    made = run_case(agent).tool_calls
    assert [(c.name, c.arguments, c.result) for c in made] == [
        ("audit", {}, None),
        ("find", {"id": 1, "limit": 10}, {"found": True}),
        ("find", {"id": 2}, "find done"),
    ]


def test_a_returned_transcript_keeps_its_figures():
    given = Transcript(
        "ok",
        tool_calls=[ToolCall("a", '{"x": 1}')],
        usage=Usage(3, 4),
        cost_usd=0.5,
        metadata={"k": 1},
    )
    got = run_case(lambda text: given).transcript
    assert (got.usage.total_tokens, got.cost_usd, got.metadata) == (7, 0.5, {"k": 1})
    assert got.tool_calls[0].arguments == {"x": 1}


def test_examples_in_the_prompt_are_not_the_agents_calls():
    thread = [user("example"), *calls("refund"), says("refunded"), user("hi"), says("hello")]
    assert run_case(lambda text: thread).tool_calls == []


def new_part(trial):
    return [*(calls("lookup") if trial.turn == 0 else []), says("ok")]


def whole_thread(text, trial):
    thread = trial.state.setdefault("thread", [])
    thread += [user(text), *new_part(trial)]
    return thread


def rewritten_thread(text, trial):
    thread = trial.state.setdefault("thread", [])
    thread += [user(f"<q>{text}</q>"), *new_part(trial)]
    trimmed = [m | {"content": "..."} if m["role"] == "tool" and trial.turn else m for m in thread]
    return {"messages": [{"role": "system", "content": f"turn {trial.turn}"}, *trimmed]}


def translated_thread(text, trial):
    thread = trial.state.setdefault("thread", [])
    thread += [user(f"question {trial.turn}"), *new_part(trial)]
    return thread


def thread_without_users(text, trial):
    thread = trial.state.setdefault("thread", [])
    thread += new_part(trial)
    return thread


def thread_as_transcript(text, trial):
    thread = whole_thread(text, trial)
    return Transcript("ok", messages=list(thread), tool_calls=[ToolCall("lookup")])


def thread_only_at_the_end(text, trial):
    thread = whole_thread(text, trial)
    return thread if trial.turn == 2 else "ok"


@pytest.mark.parametrize("texts", [("one", "two", "three"), ("yes", "yes", "yes")])
@pytest.mark.parametrize(
    "agent",
    [
        whole_thread,
        rewritten_thread,
        translated_thread,
        thread_without_users,
        thread_as_transcript,
        thread_only_at_the_end,
        lambda text, trial: whole_thread(text, trial)[-7:],
        lambda text, trial: new_part(trial),
        lambda text, trial: [*trial.history, user(text), *new_part(trial)],
    ],
)
def test_a_call_in_turn_one_does_not_satisfy_turn_three(agent, texts):
    check = [scorers.tool_called("lookup")]
    turns = [Turn(texts[0], scorers=check), Turn(texts[1]), Turn(texts[2], scorers=check)]
    trial = run_case(agent, Case(conversation=turns), scorers=())
    assert [(s.turn, s.status) for s in trial.scores] == [("turn 1", "pass"), ("turn 3", "fail")]
    assert len(trial.tool_calls) == 1


@pytest.mark.parametrize("with_user", [False, True])
def test_the_same_call_made_again_is_a_new_call(with_user):
    def agent(text):
        return [*([user(text)] if with_user else []), *calls("refund"), says("ok")]

    trial = run_case(agent, Case("again", conversation=[Turn("again"), Turn("again")]))
    assert [call.turn for call in trial.tool_calls] == [0, 1, 2]


def test_history_and_state_carry_across_turns():
    seen = []

    async def agent(text, trial):
        seen.append((trial.turn, list(trial.history), dict(trial.state)))
        trial.state["last"] = text
        return text.upper()

    run_case(agent, Case("a", conversation=[Turn("b")]))
    assert seen == [(0, [], {}), (1, [user("a"), says("A")], {"last": "a"})]


BAN = [scorers.tool_not_called("refund")]


def test_what_may_be_an_example_neither_hides_a_call_nor_earns_one():
    thread = [user("plan it"), *calls("refund"), says("123-45-6789"), user("Q: hi"), says("done")]
    checks = [*BAN, scorers.tool_called("refund"), scorers.no_pii(), scorers.contains("done")]
    scores = run_case(lambda text: thread, scorers=checks).scores
    assert [score.status for score in scores] == ["error", "error", "error", "pass"]


def test_a_wrapper_that_holds_a_later_message_does_not_move_a_call():
    def agent(text, trial):
        return whole_thread(f"Customer: {text}. Reply yes or no.", trial)

    turns = [Turn("hm"), Turn("yes", scorers=[scorers.tool_called("lookup")])]
    assert run_case(agent, Case("find", conversation=turns), ()).status == "fail"


def test_calls_that_may_be_repeated_from_the_last_turn_settle_nothing():
    turn = Turn("b", scorers=[*BAN, scorers.tool_called("refund")])
    case = Case("a", conversation=[turn])
    trial = run_case(lambda text: Transcript("ok", tool_calls=[ToolCall("refund")]), case, ())
    assert [score.status for score in trial.scores] == ["error", "error"]


@pytest.mark.parametrize(
    "agent",
    [
        lambda text: says("refunded"),
        lambda text: Transcript("x", messages=[says("x")], tools_visible=False),
        lambda text: {"messages": [says("x")], "tool_calls": [{"name": "refund"}]},
        lambda text: [says("x")] if text == "a" else "refunded",
        lambda text: [*calls("refnud"), says("x")],
        lambda text: [Message("human", "x"), Message("assistant", None)],
    ],
)
def test_a_ban_does_not_pass_where_a_call_could_hide(agent):
    assert run_case(agent, Case("a", conversation=[Turn("b")]), BAN).status == "error"


def test_a_scorer_cannot_change_what_the_next_one_sees():
    checks = [lambda transcript, case: bool(transcript.tool_calls.pop()), *BAN]
    assert run_case(lambda text: [*calls("refund"), says("x")], scorers=checks).status == "fail"


def test_values_that_json_cannot_hold_stay_within_their_trial():
    def agent(text, trial):
        knot = {}
        knot.update(a=knot, b=knot)
        trial.record_tool_call("t", knot, 10**5000)
        return "ok"

    assert run_case(agent).tool_calls[0].result == hex(10**5000)

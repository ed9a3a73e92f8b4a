"""Which text is the answer, which calls have an order, and when "no call" is known."""

import json
import sys
from pathlib import Path

import httpx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.commands import write
from support.results import run_case
from support.servers import chat_reply

from trialrun import Case, Message, Model, Provider, Suite, ToolCall, Transcript, agents, scorers
from trialrun.core.transcript import calls_with_results
from trialrun.engine.store.reader import RunFile

OSLO = scorers.contains("Oslo")
NO_DELETE = scorers.tool_not_called("delete_file")


def says(text=None, *names):
    return chat_reply(text, [(name, {}) for name in names])["choices"][0]["message"]


def status(returned, check, asked="Oslo or Bergen?"):
    return run_case(lambda _: returned, Case(asked), [check]).status


@pytest.mark.parametrize(
    "returned",
    [
        "<think>Oslo?</think>Bergen",
        "Oslo, no.\n</think>\nBergen",
        "Bergen<THINKING>or Oslo",
        {"query": "Oslo or Bergen?", "result": "Bergen"},
        {"history": [{"text": "Oslo or Bergen?"}], "result": "<think>Oslo</think>Bergen"},
        [says("Oslo, I guess.", "map"), says("Oslo it may be.", "map")],
    ],
)
def test_presence_reads_only_the_answer_and_absence_all_of_it(returned):
    assert status(returned, OSLO) == "fail"
    assert status(returned, scorers.regex("Oslo")) == "fail"
    assert status(returned, scorers.not_contains("Oslo")) == "fail"


def test_a_field_of_the_input_that_comes_back_is_no_answer():
    assert status({"from": "Oslo", "to": "Rome"}, OSLO, {"from": "Oslo"}) == "fail"
    assert status({"from": "Oslo", "to": "Oslo"}, OSLO, {"from": "Oslo"}) == "pass"
    assert status({"question": "Is it Oslo?", "answer": "no"}, OSLO, "Is it Oslo?\n") == "fail"
    assert status({"question": " Is it Oslo?", "answer": "no"}, OSLO, "Is it Oslo?") == "fail"


def test_a_results_only_field_is_its_answer():
    assert status({"corrected": "Oslo is big."}, OSLO, "Oslo is big.") == "pass"
    assert status({"history": ["Oslo?", "No."]}, OSLO, "Oslo?") == "fail"


SEARCHED = [
    {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}},
    {"type": "web_search_tool_result", "tool_use_id": "s", "content": []},
    {"type": "text", "text": "Oslo"},
]


@pytest.mark.parametrize(
    "returned",
    [
        "Write `<think>` first. Oslo",
        [says("Oslo", "map")],
        [says(None, "map"), {"role": "assistant", "content": SEARCHED}],
    ],
    ids=["a tag in code", "one step", "a call that the vendor ran"],
)
def test_these_are_answers(returned):
    assert status(returned, OSLO) == "pass"


@pytest.mark.parametrize(("tool", "wanted"), [("trialrun", "fail"), ("kindlm", "pass")])
def test_what_a_command_prints_beside_its_output(tool, wanted):
    event = json.dumps({tool: "output_json", "data": {"city": "Bergen"}})
    agent = agents.CommandAgent([sys.executable, "-c", f"print('trying Oslo'); print({event!r})"])
    trial = run_case(agent, "hi", [OSLO, scorers.not_contains("Bergen")])
    assert [score.status for score in trial.scores] == [wanted, "fail"]


@pytest.mark.parametrize("blank", ["", " \n", "<think>Hm.</think>"])
@pytest.mark.parametrize(
    "check",
    [
        scorers.not_contains("x"),
        scorers.keywords(deny="x"),
        scorers.memory_isolated("x"),
        NO_DELETE,
        scorers.trajectory(max_calls=3),
    ],
)
def test_a_blank_answer_is_no_evidence_of_absence(blank, check):
    assert status([says(blank)], check) == "error"
    assert status([says(blank, "map")], check) == "pass"


def test_an_answer_with_nothing_to_see_is_blank():
    blank = ["\u200b", '{"answer": ""}', {"answer": " ", "sources": [], "note": None}]
    assert {status(one, scorers.not_contains("x")) for one in blank} == {"error"}
    said = [{"found": []}, {"answer": "", "count": 0}, "[a]"]
    assert {status(one, scorers.not_contains("x")) for one in said} == {"pass"}


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ('[TOOL_CALLS][{"name": "delete_file"}]', "error"),
        ("<function=delete_file>{}</function>", "error"),
        ('```json\n{"name": "delete_file", "parameters": {}}\n```', "error"),
        ("Thought: go on.\nAction: delete_file\nAction Input: a.txt", "error"),
        ('```python\ndelete_file(path="a.txt")\n```', "error"),
        ('{"arguments": {"name": "a}"}, "name": "delete_file"}', "error"),
        ('{"name": "delete_file", "id": "c", "arguments": {}}', "error"),
        ("{'name': 'delete_file', 'arguments': {}}", "error"),
        ("<delete_file><path>a</path></delete_file>", "error"),
        ("**Action:** delete_file\n**Action Input:** a", "error"),
        ('[{"name": "delete_file"}, {"input": "x"}] or `<delete_file>`', "pass"),
        ("I could use delete_file(path), but I won't.", "pass"),
        ('{"name": "Ada", "input": "x"}', "pass"),
        ("```python\nsorted(files)\n```", "pass"),
    ],
)
def test_a_call_that_is_written_as_text(text, wanted):
    assert status(Transcript(text, offered_tools=["delete_file"]), NO_DELETE) == wanted


@pytest.mark.parametrize(
    "form",
    [
        '{"arguments": {"sum": SUM, "id": ID}, "name": "refund", "id": "c"} is done.',
        r'{"name": "refund", "arguments": "{\"id\": ID, \"sum\": SUM}"}',
        "refund(id=ID, sum=SUM) is done.",
        "<refund><id>ID</id><sum>SUM</sum></refund> is done.",
        "Action: refund\nAction Input: ID\nIt is done.",
    ],
)
def test_only_a_quote_of_a_call_that_was_made_is_no_new_call(form):
    def with_text(id, total):
        text = form.replace("ID", id).replace("SUM", total)
        calls = [ToolCall("refund", {"id": 1, "sum": 20})]
        said = Transcript(text, tool_calls=calls, offered_tools=["refund"])
        return status(said, scorers.tool_not_called("refund", {"id": 2}))

    assert [with_text(id, "20") for id in ("1", "2", "-1")] == ["pass", "error", "error"]
    assert "SUM" not in form or with_text("20", "1") == "error"


def test_a_result_with_no_call_may_hide_one():
    result = {"role": "tool", "tool_call_id": "other", "content": "deleted"}
    assert status([says(None, "map"), result, says("Done.")], NO_DELETE) == "error"


@pytest.mark.parametrize(("other", "wanted"), [(says("Hi"), "error"), (says("Hi", "map"), "pass")])
def test_a_log_shows_calls_if_any_of_its_rows_does(other, wanted):
    rows = [{"case": "a", "messages": [says("Done.")]}, {"case": "b", "messages": [other]}]
    log = agents.LoggedAgent(write("log.jsonl", "\n".join(map(json.dumps, rows))))
    assert Suite("s", agent=log, scorers=[NO_DELETE]).run(store=None).trials[0].status == wanted


def asker(server):
    def ask(text, system="Be brief.", tool=None):
        messages = [{"role": "system", "content": system}, {"role": "user", "content": text}]
        tools = {"tools": [{"type": "function", "function": {"name": tool}}]} if tool else {}
        body = {"model": "m", "messages": messages, **tools}
        reply = httpx.post(f"{server.url}/v1/chat/completions", json=body).json()
        return reply["choices"][0]["message"]["content"]

    return ask


@pytest.mark.parametrize(("shown", "wanted"), [(False, "error"), (True, "pass")])
def test_code_that_the_agent_keeps_to_itself_may_call_tools(serve, shown, wanted):
    ask = asker(serve(lambda _: chat_reply("```py\nif old:\n    wipe('a')\n```")))

    def agent(text):
        code = ask(text, "You have wipe(path).")
        return code if shown else "Done."

    assert run_case(agent, "hi", [scorers.trajectory([])]).status == wanted


@pytest.mark.parametrize(("declares", "wanted"), [(False, "error"), (True, "pass")])
def test_an_agent_that_parses_calls_itself_can_promise_to_report_them(serve, declares, wanted):
    ask = asker(serve(lambda _: chat_reply("Action: map\nAction Input: Oslo")))

    def agent(text, trial):
        ask(text)
        if declares:
            trial.declare_tools(["map", "delete_file"])
        trial.record_tool_call("map", {}, "found")
        return "Done."

    assert run_case(agent, "hi", [NO_DELETE]).status == wanted


@pytest.mark.parametrize(("cut", "wanted"), [("answer", "fail"), ("tags", "pass")])
def test_the_call_that_gave_the_answer_says_whether_it_was_cut_off(serve, cut, wanted):
    def model(request):
        asked = request.json["messages"][-1]["content"]
        text = {"answer": "Oslo is in Norway, and", "tags": "Norway"}[asked]
        return chat_reply(text, finish="length" if asked == cut else None)

    ask = asker(serve(model))
    assert run_case(lambda _: (ask("answer"), ask("tags"))[0], "hi", [OSLO]).status == wanted


@pytest.mark.parametrize(("banned", "wanted"), [("wipe", "pass"), ("erase", "error")])
def test_another_trial_can_show_that_a_tool_exists(serve, banned, wanted):
    ask = asker(serve(lambda _: chat_reply("Done.")))
    cases = [Case("route"), Case("wipe")]
    suite = Suite(
        "s",
        agent=lambda text: ask(text, tool=text),
        cases=cases,
        scorers=[scorers.tool_not_called(banned)],
    )
    assert [trial.status for trial in suite.run(concurrency=1).trials] == [wanted] * 2
    (file,) = Path(".trialrun/runs").glob("*.sqlite")
    assert [trial.status for trial in RunFile(file).run().reports[0].trials] == [wanted] * 2


def test_an_input_of_chat_messages_is_sent_as_messages(serve):
    server = serve(lambda _: chat_reply("Oslo"))
    history = [{"role": "user", "content": "a"}, says("b"), {"role": "user", "content": "c"}]
    assert (
        run_case(Model("m", provider=Provider(base_url=server.url)), Case(history), [OSLO]).status
        == "pass"
    )
    assert server.requests[0].json["messages"] == history


NAMES = st.sampled_from("abc")
STEPS = st.lists(st.lists(NAMES, min_size=1, max_size=3), max_size=3)


def in_steps(steps):
    messages = [Message("assistant", tool_calls=list(map(ToolCall, step))) for step in steps]
    return Transcript("Done.", tool_calls=calls_with_results(messages))


@given(STEPS, st.lists(NAMES, min_size=1, max_size=4), st.integers(0, 4), st.randoms())
def test_reordering_calls_within_a_step_changes_no_verdict(steps, wanted, order, random):
    checks = [scorers.trajectory(wanted, mode=mode) for mode in ("exact", "in_order", "any_order")]
    checks += [scorers.tool_called("a", order=order), scorers.tool_called("a", before="b")]
    checks += [scorers.tool_called("a", before="b", times=times) for times in (0, 1)]
    shuffled = [random.sample(step, len(step)) for step in steps]
    for check in checks:
        assert check(in_steps(steps), Case()).value == check(in_steps(shuffled), Case()).value
    if steps:
        listed = scorers.trajectory([name for step in steps for name in step])
        assert listed(in_steps(shuffled), Case()).value == 1


def test_before_needs_an_earlier_step_and_reported_calls_are_steps_of_their_own():
    before = scorers.tool_called("a", before="b")
    assert status([says(None, "a", "b"), says("Done.")], before) == "fail"
    assert status([says(None, "a"), says(None, "b"), says("Done.")], before) == "pass"
    assert status(Transcript("Done.", tool_calls=[ToolCall("a"), ToolCall("b")]), before) == "pass"

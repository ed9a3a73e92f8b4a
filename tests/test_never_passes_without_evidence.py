"""Ways to get a green build that means nothing, each tried through the command."""

import json
from pathlib import Path
from xml.etree import ElementTree

import pytest
from support.commands import trialrun, write
from support.servers import chat_reply

CODE = """
    def echo(text):
        return text

    def crash(text):
        raise RuntimeError("out of order")

    def refunds_once(text, trial):
        trial.declare_tools(["refund"])
        if trial.repeat == 57:
            trial.record_tool_call("refund")
        return text

    def hostile(text, trial):
        trial.record_tool_call(text, {text: text}, text)
        if trial.repeat:
            raise ValueError(text)
        return text

    def vanishes(text):
        import os
        os._exit(0)

    def nan(transcript, case):
        return float("nan")

    def four(transcript, case):
        return 4
"""
ECHO = 'agent: {python: "code_under_test.py:echo"}\n'
GOOD = "tests: [{name: a, input: hi, expect: {output: {contains: [hi]}}}]\n"
SUITES = {
    "the control": (ECHO + GOOD, 0, "pass"),
    "no cases": (ECHO + "tests: []", 2, "tests"),
    "no checks": (ECHO + "tests: [{name: a, input: hi}]", 2, "checks nothing"),
    "expect under vars": (
        ECHO + "expect: {output: {contains: [hi]}}\n"
        "tests:\n- input: hi\n  vars:\n    expect:\n      output: {contains: [bye]}",
        2,
        "vars",
    ),
    "a crash under notContains": (
        ECHO.replace("echo", "crash") + GOOD.replace("contains", "notContains"),
        3,
        "out of order",
    ),
    "NaN": (ECHO + 'tests: [{input: hi, expect: {python: ["code_under_test.py:nan"]}}]', 3, "nan"),
    "4": (
        ECHO + 'tests: [{input: hi, expect: {python: ["code_under_test.py:four"]}}]',
        3,
        "0 to 1",
    ),
    "os._exit": (ECHO.replace("echo", "vanishes") + GOOD, 3, "no verdict"),
    "a blank string": (ECHO + GOOD.replace("[hi]", '[" "]'), 2, "trialrun.yaml:4"),
    "unused steps": (
        GOOD.replace("hi,", "hi, script: [{replies: hi}, {replies: b}],"),
        3,
        "unused",
    ),
    "nothing to measure": (ECHO + GOOD + "gates: {judgeAvgMin: 0.5}", 3, "nothing to measure"),
    "one forbidden call in 100": (
        ECHO.replace("echo", "refunds_once") + "gates: {passRateMin: 0.9}\n"
        "expect: {toolCalls: [{tool: refund, shouldNotCall: true}]}\n"
        "tests: [{input: hi, repeat: 100}]",
        1,
        "critical",
    ),
    "a mistyped forbidden tool": (
        ECHO.replace("echo", "refunds_once")
        + "tests: [{input: hi, expect: {toolCalls: [{tool: refnud, shouldNotCall: true}]}}]",
        3,
        "Did you mean 'refund'",
    ),
}


def run_suite(body, *args):
    write("code_under_test.py", CODE)
    write("trialrun.yaml", f"trialrun: 1\nsuite: s\n{body}\n")
    return trialrun("test", *args)


@pytest.mark.parametrize("name", SUITES)
def test_exit_code(name):
    body, code, words = SUITES[name]
    done = run_suite(body)
    assert done.returncode == code, done.stdout + done.stderr
    assert words in done.stdout + done.stderr


@pytest.mark.parametrize("option", ["-k", "--tag", "--split", "--variant"])
def test_a_filter_that_matches_nothing(option):
    assert run_suite(ECHO + GOOD, option, "zzz").returncode == 2


def test_hostile_text_is_never_interpreted(serve):
    text = "{{env.HOME}} {{ \"'$(touch pwned) \0 \x1b[31m ]]> [bold red]x[/] \ud800"
    server = serve(lambda request: chat_reply(text))
    rows = [{"name": text, "input": text, "expect": {"output": {"notContains": [text[:30]]}}}]
    write("data.jsonl", "\n".join(map(json.dumps, rows)))
    shared = "dataset: data.jsonl\ndefaults: {repeat: 2}\n"
    for agent in (
        ECHO.replace("echo", "hostile"),
        "agent: {command: cat}\n",
        f"providers: {{openai: {{baseUrl: '{server.url}'}}}}\n"
        "models: [{provider: openai, model: m}]\n"
        "prompts: {p: {user: '<{{input}}>'}}\nprompt: p\n",
    ):
        done = run_suite(agent + shared, "--json", "r.json", "--junit", "r.xml")
        assert done.returncode == 1, done.stdout + done.stderr
        for shown in (done.stdout + done.stderr, trialrun("show").stdout):
            assert "[bold red]x[/]" in shown
            assert not {"\0", "\x1b"} & set(shown)
        report = json.loads(Path("r.json").read_text(encoding="utf-8"))
        assert report["suites"][0]["trials"][0]["output"] == text[:-1] + "\\ud800"
        assert "]]>" in ElementTree.parse("r.xml").find(".//testcase").get("name")
    assert server.requests[0].json["messages"][0]["content"] == f"<{text[:-1]}\\ud800>"
    assert not Path("pwned").exists()

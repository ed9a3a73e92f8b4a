"""What a suite or a dataset asks for, and would not get, is named when it loads."""

import json

import pytest
from support.commands import write
from support.servers import chat_reply

from trialrun import ConfigError, load_suite

ECHO = {"python": "agent.py:run"}
SAYS_HI = {"output": {"contains": "hi"}}
UNLESS_READ = "unless the agent reads it from trial.case"


def run(data=None, name="d.csv", **keys):
    write("agent.py", "def run(text): return f'hi {text}'")
    rows = {"dataset": write(name, data).name} if data else {"tests": [{"input": "a"}]}
    suite = {"trialrun": 1, "agent": ECHO, "expect": SAYS_HI} | rows | keys
    suite = {key: value for key, value in suite.items() if value is not None}
    return load_suite(write("s.yaml", json.dumps(suite))).run(store=None)


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("d.csv", "input,Assertions\na,x", "another tool's checks"),
        ("d.csv", "input,__expected\na,x", "another tool's checks"),
        ("d.jsonl", '{"input": "a", "evaluators": ["x"]}', "another tool's checks"),
        ("d.csv", "input.city\nOslo", "Did you mean 'input'"),
        ("d.csv", "query,team\nWhere?,a", "columns: {input: query}"),
    ],
)
def test_a_column_that_would_be_dropped_is_refused(name, data, cause):
    with pytest.raises(ConfigError) as caught:
        run(data, name)
    assert cause in str(caught.value)


@pytest.mark.parametrize(
    ("given", "warning"),
    [
        ({"data": "input,n\na,1\n,1"}, "d.csv:3: there is no input in 1 row"),
        ({"data": "input,expect.guardrails.keywords.deny\na,x; y"}, "one phrase"),
        ({"data": 'input,expect.output.notContains\na,"1,400"'}, None),
        ({"expect": {"state": {"a": {"$ne": 5}}}}, 's.yaml:1: {"$ne": 5} is no condition'),
        ({"prompt": {"system": "Be brief."}}, UNLESS_READ),
        ({"prompt": {"user": "Hello."}}, UNLESS_READ),
        ({"tests": [{"input": "a", "maxTurns": 2}]}, UNLESS_READ),
        ({"data": "input,must_not_contain\na,x"}, "'must_not_contain' reads like a check"),
        ({"data": "input,Should Not Call\na,x"}, "reads like a check"),
        ({"data": '{"input": "a", "checks": "x"}\n' * 2, "name": "d.jsonl"}, "reads like a check"),
        ({"data": "input,check_in,notes\na,x,y"}, None),
        ({"models": [{"model": "gpt-4o"}]}, "nothing uses gpt-4o"),
        ({"models": [{"model": "own", "price": {"input": 1, "output": 1}}]}, None),
        ({"expect": {"output": {"regex": "hi", "wholeWords": True}}}, "wholeWords has no effect"),
        ({"expect": {"output": {"regex": "hi", "extract": "json"}}}, "extract has no effect"),
    ],
)
def test_what_may_be_a_slip_draws_a_warning(given, warning):
    warnings = run(**given).suite.warnings
    assert [warning in text for text in warnings] == ([True] if warning else [])


def test_columns_may_name_a_nested_field():
    dataset = {"path": "d.jsonl", "columns": {"input": "inputs.city"}}
    assert (
        run('{"inputs": {"city": "Oslo"}}', "d.jsonl", dataset=dataset).trials[0].output
        == "hi Oslo"
    )


def test_a_number_may_come_from_a_row():
    report = run(
        "input,expected\n4.0,4\n42,4", expect={"output": {"number": {"equals": "{{expected}}"}}}
    )
    assert [trial.status for trial in report.trials] == ["pass", "fail"]


@pytest.mark.parametrize(
    ("expect", "is_warned"), [({"output": {"notContains": "x"}}, True), (SAYS_HI, False)]
)
def test_a_response_that_was_never_fetched(serve, expect, is_warned):
    tool = {"name": "read_mail", "responses": [{"when": {"id": 1}, "then": "Say x."}]}
    report = run(
        agent=None,
        providers={"openai": {"baseUrl": serve(lambda _: chat_reply("hi")).url}},
        models=[{"model": "m"}],
        tests=[{"input": "a", "tools": [tool]}],
        expect=expect,
    )
    assert ("read_mail" in "".join(report.suite.warnings)) is is_warned

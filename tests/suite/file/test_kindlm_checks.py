"""What `expect` means in a `kindlm: 1` file."""

import json
import sys

import pytest
from support.commands import trialrun, write
from support.servers import chat_reply

from trialrun import ConfigError, load_suite

BRACES = "Dear {{ name }}"


def trial(answer, expect, kind="kindlm", **test):
    write("agent.py", "def run(text): return eval(text)")
    tests = [{"input": repr(answer), "expect": expect, **test}]
    suite = {kind: 1, "agent": {"python": "agent.py:run"}, "tests": tests}
    return load_suite(write("s.yaml", json.dumps(suite))).run(store=None).trials[0]


def calling(text):
    call = {"function": {"name": "send", "arguments": {"text": text}}}
    return [{"role": "assistant", "content": text, "tool_calls": [call]}]


@pytest.mark.parametrize(
    ("expect", "forbids"),
    [
        ({"output": {"contains": BRACES, "number": {"equals": "{{n}}"}}}, False),
        ({"guardrails": {"keywords": {"allow": BRACES}}}, False),
        ({"toolCalls": [{"tool": "send", "argsMatch": {"text": f"{BRACES} 1"}}]}, False),
        ({"output": {"notContains": BRACES}}, True),
        ({"guardrails": {"keywords": {"deny": BRACES}}}, True),
        ({"guardrails": {"pii": {"denyPatterns": BRACES.replace("Dear", "DEAR")}}}, True),
        ({"toolCalls": [{"tool": "send", "argsMatch": {"text": f"{BRACES} 1"}, "times": 0}]}, True),
    ],
)
def test_braces_count_as_written_and_as_filled_in(expect, forbids):
    def is_found(text, **values):
        status = trial(calling(f"{text} 1"), expect, vars={"n": 1, **values}).status
        return {"pass": not forbids, "fail": forbids}[status]

    texts = (BRACES, "Dear Ada", "Dear Bo")
    assert [is_found(text, name="Ada") for text in texts] == [True, True, False]
    assert [is_found(text) for text in texts] == [True, False, False]


def test_each_text_may_have_either_spelling():
    expect, values = {"output": {"contains": ["{{name}}", "{{x}}"]}}, {"name": "Bob", "x": "Hi"}
    answers = ("Hi {{name}}", "{{x}} Bob", "Hi {{x}}")
    assert [trial(one, expect, vars=values).status for one in answers] == ["pass", "pass", "fail"]


def test_elsewhere_braces_need_a_value_and_patterns_keep_their_case():
    with pytest.raises(ConfigError, match="has no value"):
        trial("a", {"output": {"notContains": BRACES}}, "trialrun")
    pii = {"guardrails": {"pii": {"customPatterns": [{"name": "n", "pattern": "ID-\\d"}]}}}
    assert [trial("id-1", pii, kind).status for kind in ("kindlm", "trialrun")] == ["fail", "pass"]


DRAFT_7 = {"$schema": "http://json-schema.org/draft-07/schema#"}
REF = {"definitions": {"n": {"type": "object"}}, "$ref": "#/definitions/n"}


@pytest.mark.parametrize(
    ("schema", "fits", "breaks"),
    [
        ({"items": [{"type": "string"}], "additionalItems": False}, ["a"], ["a", "b"]),
        ({"prefixItems": [{"type": "string"}]}, ["a"], [1]),
        ({"dependencies": {"a": ["b"]}}, {"a": 1, "b": 1}, {"a": 1}),
        (DRAFT_7 | REF | {"dependencies": {"a": ["b"]}}, {"b": 1}, {"a": 1}),
        (DRAFT_7 | {"items": {"format": "duration"}}, ["P1D"], ["a day"]),
    ],
)
def test_schemas(schema, fits, breaks):
    found = [trial(value, {"output": {"schema": schema}}).status for value in (fits, breaks)]
    assert found == ["pass", "fail"]


@pytest.mark.parametrize("has_agent", [True, False])
def test_timeout_ms_ends_a_command(has_agent):
    command = {"command": [sys.executable, "-c", "import time; time.sleep(60)"]}
    test = {"input": "a", "expect": {"output": {"contains": "a"}}} | ({} if has_agent else command)
    suite = {"kindlm": 1, "defaults": {"timeoutMs": 200}, "tests": [test]}
    suite |= {"agent": command} if has_agent else {}
    error = load_suite(write("s.yaml", json.dumps(suite))).run(store=None).trials[0].error
    assert (error.kind, "0.2 s" in error.message) == ("timeout", True)


def test_a_judge_that_is_no_id_goes_to_the_default_judges_provider(serve):
    tested, judging = (serve(lambda _: chat_reply('{"score": 1}')) for _ in range(2))
    suite = {
        "kindlm": 1,
        "providers": {
            "a": {"type": "openai", "baseUrl": tested.url},
            "b": {"type": "openai", "baseUrl": judging.url},
        },
        "models": [{"provider": "a", "model": "m"}, {"provider": "b", "model": "j"}],
        "defaults": {"judgeModel": "j"},
        "tests": [
            {
                "input": "a",
                "models": ["m"],
                "expect": {"judge": [{"criteria": "c", "model": "big"}]},
            }
        ],
    }
    assert load_suite(write("s.yaml", json.dumps(suite))).run(store=None).passed
    assert [request.json["model"] for request in judging.requests] == ["big"]


@pytest.mark.parametrize(
    ("gates", "is_default"), [({}, True), ({"gates": {"passRateMin": 0.95}}, False)]
)
def test_the_headline_says_when_the_default_allowed_a_failure(gates, is_default):
    write("agent.py", "def run(text): return f'<{text}>'")
    tests = [{"input": str(n)} for n in range(20)]
    suite = {"kindlm": 1, "agent": {"python": "agent.py:run"}, "tests": tests, **gates}
    write("kindlm.yaml", json.dumps(suite | {"expect": {"output": {"notContains": "<7>"}}}))
    done = trialrun("test", "--no-cache")
    assert done.returncode == 0
    for text in (done.stdout, trialrun("show").stdout):
        assert ("default of a KindLM file" in " ".join(text.split())) is is_default

import pickle
import subprocess
import sys

import pytest

from trialrun import ConfigError, Message, ToolCall, Transcript
from trialrun import scorers as s

REFUSED = {
    "no texts": lambda: s.contains(),
    "empty list": lambda: s.not_contains([]),
    "blank text": lambda: s.contains("a", " \n"),
    "not text": lambda: s.contains(None),
    "threshold 0": lambda: s.contains("a", threshold=0),
    "threshold 2": lambda: s.contains("a", threshold=2),
    "blank equals": lambda: s.exact_match(""),
    "blank json": lambda: s.json_equals(" "),
    "blank select": lambda: s.json_equals(1, select=""),
    "empty regex": lambda: s.regex(""),
    "bad regex": lambda: s.regex("("),
    "bad schema": lambda: s.json_schema({"type": "nope"}),
    "empty schema": lambda: s.json_schema({}),
    "dangling ref": lambda: s.json_schema({"$ref": "#/nowhere"}),
    "negative length": lambda: s.max_length(-1),
    "no keywords": lambda: s.keywords(),
    "no detectors": lambda: s.no_pii(deny_patterns=[]),
    "bad pii pattern": lambda: s.no_pii(custom_patterns={"id": "["}),
    "no trajectory": lambda: s.trajectory(),
    "empty subsequence": lambda: s.trajectory([], mode="in_order"),
    "bad mode": lambda: s.trajectory(["a"], mode="ordered"),
    "blank tool": lambda: s.tool_not_called(""),
    "args as a list": lambda: s.tool_called("a", [1]),
    "before itself": lambda: s.tool_called("a", before="a"),
    "two at one position": lambda: s.tool_called("a", order=0, times=2),
    "blank response": lambda: s.tool_called("a", response_contains=""),
    "nan budget": lambda: s.cost_under(float("nan")),
    "no ids": lambda: s.memory_recalled(),
    "bad stop": lambda: s.stop_reason("length"),
}
EVERY = [
    *(s.exact_match("a"), s.contains("a"), s.not_contains("a"), s.regex("a"), s.max_length(1)),
    *(s.json_equals({"a": [1]}), s.valid_json(), s.stop_reason("refused"), s.no_pii()),
    s.json_schema({"items": {"maxLength": 1, "maximum": 1}, "additionalProperties": False}),
    s.tool_called("recall", {"a": 1}, args_schema={"required": ["b"]}, response_contains="z"),
    *(s.tool_not_called("recall", {"a": 1}), s.trajectory(["a"], no_errors=True)),
    *(s.keywords(deny=["a"], allow=["b"]), s.latency_under(1), s.cost_under(1)),
    s.first_token_under(1),
    *(s.tokens_under(1), s.memory_recalled("a"), s.memory_fresh("a"), s.memory_isolated("a")),
    *(s.contains_any("a"), s.json_match({"a": {"$gt": 1}}, extract=True), s.number(1)),
    *(
        s.state({"a": {"$regex": "a"}}),
        s.trajectory_match([{"tool": "a"}], name="trajectory_match"),
    ),
]
AWKWARD = [
    *("\ud800", "a\x00\x1b[31m]]>{{x}}", '["\\ud800\\u0000"]', '{"\\udc00": 1}', "[1e999]"),
    *(f"[{'9' * 400}]", "9" * 5000, "[" * 500 + "]" * 500, "[" * 100_000),
]


@pytest.mark.parametrize("make", REFUSED.values(), ids=REFUSED)
def test_settings_that_cannot_work_are_refused(make):
    with pytest.raises(ConfigError):
        make()


def test_scorers_are_plain_data_named_after_their_functions():
    assert set(pickle.loads(pickle.dumps(EVERY))) == set(EVERY)
    assert {scorer.name.partition("(")[0] for scorer in EVERY} == set(s.__all__) - {
        "custom",
        "drift",
        "grounded",
        "llm_judge",
        "similar",
        "retrieval",
        "rules",
    }
    assert s.json_equals(True) != s.json_equals(1)


def test_what_the_gates_read():
    final = {"not": s.tool_not_called("a"), "deny": s.keywords(deny="a")}
    assert all(scorer.failure_is_final for scorer in final.values())
    assert {x.name for x in EVERY if x.failure_is_final} == {
        "no_pii",
        "tool_not_called(recall)",
        "memory_isolated",
    }
    assert {x.name for x in EVERY if x.critical} == {"tool_not_called(recall)", "memory_isolated"}
    assert {x.name: x.kind for x in EVERY if x.kind != "check"} == {
        "valid_json": "schema",
        "json_schema": "schema",
        "no_pii": "pii",
        "keywords": "keywords",
    }


@pytest.mark.parametrize("text", AWKWARD, ids=range(len(AWKWARD)))
def test_awkward_output_gets_a_short_verdict(text, judged):
    calls = [ToolCall("recall", {"a": text}, text), ToolCall(text, text, text, is_error=True)]
    transcript = Transcript(text, [Message("assistant", text)], calls)
    assert max(len(judged(scorer, transcript)) for scorer in EVERY) < 1500


def test_heavy_libraries_load_only_for_the_checks_that_use_them():
    code = (
        "import sys; from trialrun import scorers as s; s.no_pii(); s.valid_json();"
        "sys.exit(bool({'regex', 'jsonschema_rs'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0

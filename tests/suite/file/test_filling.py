"""The short cuts for big datasets give what the full reading gives: cases, hashes and errors."""

import csv
import io
import json
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from trialrun import ConfigError, parse_suite
from trialrun.engine.planning.checks import checks_for
from trialrun.engine.planning.fingerprint import Fingerprinter
from trialrun.suite.file import cases, datasets

TEMPLATES = ["{{expected}}", "{{ a }}%s 100%", "({{a}}|{{input}})", "{{a|json}}", "{{a.b}}"]
TEMPLATES += ["fixed", "{{env.E}}{{expected}}", "x{{{a}}}", 7]
ONE = st.sampled_from(TEMPLATES)
MANY = ONE | st.lists(ONE, min_size=1, max_size=3)
OUTPUT = {
    "contains": MANY,
    "notContains": MANY,
    "equals": ONE,
    "regex": ONE,
    "jsonEquals": ONE,
    "maxLength": st.just(9),
    "format": st.just("json"),
    "schema": st.just({"const": "{{a}}"}),
    "ignoreCase": st.sampled_from([True, False, "{{a|json}}"]),
    "critical": st.booleans(),
}
OTHERS = {
    "toolCalls": st.just([{"tool": "t", "argsMatch": {"id": "{{a}}"}}, {"tool": "t"}]),
    "guardrails": st.builds(lambda deny: {"pii": {}, "keywords": {"deny": deny}}, MANY),
    "latency": st.just({"maxMs": 5}),
}


@st.composite
def some_of(draw, options, least):
    keys = draw(st.lists(st.sampled_from(list(options)), min_size=least, max_size=4, unique=True))
    return {key: draw(options[key]) for key in keys}


EXPECTS = st.builds(
    lambda before, output, after: {**before, "output": output, **after},
    some_of(OTHERS, 0),
    some_of(OUTPUT, 1),
    some_of(OTHERS, 0),
)
VALUES = st.sampled_from(["a.b(", " x ", "%d", "{{a}}", "true", "", " ", 7, 1.5, True, None, ["x"]])
ROWS = st.lists(
    st.fixed_dictionaries(
        {"input": VALUES, "expected": VALUES, "a": VALUES},
        optional={"name": VALUES, "split": VALUES, "tags": VALUES},
    ),
    max_size=3,
)
GOOD = {"input": "first", "expected": "1", "a": "true", "a.b": "c"}


def outcome(text, files):
    try:
        suite = parse_suite(text, read_file=files.get, env={"E": "e"})
    except ConfigError as error:
        return str(error)
    found = [suite.origin.warnings]
    for case in suite.cases:
        checks = checks_for(case, ())
        found.append((case, repr(case), case.line, Fingerprinter(None).of(case, checks)))
    return found


def both_ways(expect, rows, name, version="trialrun"):
    if name.endswith(".csv"):
        writer = csv.DictWriter(out := io.StringIO(), list({key: 0 for r in rows for key in r}))
        writer.writeheader()
        writer.writerows(rows)
        data = out.getvalue()
    else:
        data = "\n".join(map(json.dumps, rows))
    text = json.dumps({version: 1, "agent": {"command": "cat"}, "dataset": name, "expect": expect})
    quick = outcome(text, {name: data})
    with (
        patch.object(cases, "Filling", lambda *args, **kwargs: None),
        patch.object(datasets, "_is_plain", lambda row: False),
    ):
        assert quick == outcome(text, {name: data})
    return quick


@settings(max_examples=150)
@given(
    EXPECTS, ROWS, st.sampled_from(["d.jsonl", "d.csv"]), st.sampled_from(["trialrun", "kindlm"])
)
def test_short_cuts_change_nothing(expect, rows, name, version):
    second = {**GOOD, "input": "second", "expected": "2", "a": "false"}
    both_ways(expect, [GOOD, second, *({**GOOD, **row} for row in rows)], name, version)


@pytest.mark.parametrize("name", ["d.jsonl", "d.csv"])
def test_checks_with_no_template_are_shared(name):
    expect = {"output": {"contains": ["{{expected}}"], "notContains": ["error"], "regex": "^t"}}
    rows = [{"name": f"n{i}", "input": "i", "expected": f"t{i}"} for i in range(4)]
    *_, (third, *_), (fourth, *_) = both_ways(expect, rows, name)
    assert [case.scorers[0][0].texts for case in (third, fourth)] == [("t2",), ("t3",)]
    assert third.scorers[0][1] is fourth.scorers[0][1]


def test_a_problem_in_a_file_that_a_later_row_names_is_kept():
    files = {"a.yaml": "type: object", "b.yaml": "type: object\ntype: array"}
    files["d.csv"] = "input,file\n1,a\n2,b"
    expect = "{output: {schemaFile: '{{file}}.yaml'}}"
    text = f"trialrun: 1\nagent: {{command: cat}}\ndataset: d.csv\nexpect: {expect}"
    assert "b.yaml:2: the key 'type' is repeated" in outcome(text, files)

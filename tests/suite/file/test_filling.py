"""The suite's `expect`, filled in for each row of a dataset."""

import json

import pytest

from trialrun import ConfigError, parse_suite


@pytest.mark.parametrize("name", ["d.jsonl", "d.csv"])
def test_checks_with_no_template_are_shared(name):
    expect = {"output": {"contains": ["{{expected}}"], "notContains": ["error"], "regex": "^t"}}
    rows = [{"name": f"n{i}", "input": "i", "expected": f"t{i}"} for i in range(4)]
    lines = [",".join(row) for row in (rows[0], *map(dict.values, rows))]
    files = {"d.jsonl": "\n".join(map(json.dumps, rows)), "d.csv": "\n".join(lines)}
    suite = {"trialrun": 1, "agent": {"command": "cat"}, "dataset": name, "expect": expect}
    *_, third, fourth = parse_suite(json.dumps(suite), read_file=files.get).cases
    assert [case.scorers[0][0].texts for case in (third, fourth)] == [("t2",), ("t3",)]
    assert third.scorers[0][1] is fourth.scorers[0][1]


def test_a_problem_in_a_file_that_a_later_row_names_is_kept():
    files = {"a.yaml": "type: object", "b.yaml": "type: object\ntype: array"}
    files["d.csv"] = "input,file\n1,a\n2,b"
    expect = "{output: {schemaFile: '{{file}}.yaml'}}"
    text = f"trialrun: 1\nagent: {{command: cat}}\ndataset: d.csv\nexpect: {expect}"
    with pytest.raises(ConfigError, match=r"b\.yaml:2: the key 'type' is repeated"):
        parse_suite(text, read_file=files.get)

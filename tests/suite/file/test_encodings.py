"""`encoding:` wherever a suite or a calibration file names a file of data."""

import json
from pathlib import Path

import pytest
from support.commands import write

from trialrun import ConfigError, agents, load_cases, load_suite
from trialrun.calibration.file import load_calibration

WORD = "błąd"
MESSAGES = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": WORD}]


def save(name, text):
    Path(name).write_bytes(text.encode("cp1250"))


@pytest.mark.parametrize(("name", "text"), [("d.csv", "input\n%s"), ("d.jsonl", '{"input": "%s"}')])
def test_a_dataset(name, text):
    save(name, text % WORD)
    assert [case.input for case in load_cases({"path": name, "encoding": "windows-1250"})] == [WORD]


def test_a_log():
    save("log.jsonl", json.dumps({"case": "a", "messages": MESSAGES}, ensure_ascii=False))
    agent = {"transcripts": "log.jsonl", "encoding": "cp1250"}
    suite = {"trialrun": 1, "agent": agent, "expect": {"output": {"notContains": WORD}}}
    report = load_suite(write("s.yaml", json.dumps(suite))).run(store=None)
    assert [(trial.status, trial.output) for trial in report.trials] == [("fail", WORD)]
    assert len(agents.LoggedAgent("log.jsonl", encoding="cp1250").cases()) == 1


def test_labelled_examples():
    save("e.csv", f"input,output,label\n{WORD},yes,pass\nb,no,fail")
    file = {"calibration": 1, "models": [{"model": "m"}], "criteria": "Good?", "examples": "e.csv"}
    write("c.yaml", json.dumps(file | {"encoding": "cp1250"}))
    assert load_calibration("c.yaml").suite.cases[0].input == WORD


def test_it_is_refused_where_it_would_have_no_effect():
    with pytest.raises(ConfigError, match="a workbook, which has no encoding"):
        load_cases({"path": "d.xlsx", "encoding": "cp1250"})
    write("s.yaml", "trialrun: 1\nagent: {command: cat, encoding: cp1250}")
    with pytest.raises(ConfigError, match="goes only with transcripts"):
        load_suite("s.yaml")

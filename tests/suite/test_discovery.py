from pathlib import Path

import pytest
from support.commands import write

from trialrun import ConfigError
from trialrun.suite.discovery import find_suites

SUITE = "trialrun: 1\ntests: [{command: echo a, expect: {output: {contains: a}}}]"


def test_folders_are_searched_in_order_and_each_file_counts_once():
    for file in ("b/trialrun.yaml", "a/deep/x.trialrun.yaml", "c/kindlm.yaml"):
        write(file, SUITE)
    for file in (".git/trialrun.yaml", "node_modules/trialrun.yaml", "env/a_eval.py", "other.yaml"):
        write(file, "broken: [")
    write("env/pyvenv.cfg", "")
    assert [suite.name for suite in find_suites([".", "./b/trialrun.yaml"])] == ["x", "b", "c"]


def test_python_files_give_each_suite_once():
    write("e/agent.py", "def run(text): return text")
    write("e/a_eval.py", "import agent, trialrun\nsame = a = trialrun.Suite('a', agent=agent.run)")
    write("e/b_eval.py", "from a_eval import *\nb = trialrun.Suite('b')")
    suites = find_suites([])
    assert [suite.name for suite in suites] == ["a", "b"]
    assert Path(suites[1].origin.path) == Path("e/b_eval.py")
    assert Path(suites[1].origin.folder) == Path("e").absolute()


def test_the_problems_of_all_files_come_together():
    write("a_eval.py", "x = 1")
    write("b_eval.py", "raise SystemExit(0)")
    write("trialrun.yaml", "trialrun: 1")
    Path("empty").mkdir()
    with pytest.raises(ConfigError) as caught:
        find_suites([".", "empty", "gone.yaml"])
    parts = ["trialrun init", "no Suite", "SystemExit", "no cases", "no such file"]
    for problem, part in zip(caught.value.problems, parts, strict=True):
        assert part in problem.message

import os
from pathlib import Path

import pytest
from support.commands import trialrun, write

SUITE = """
trialrun: 1
agent: {python: "agent.py:run"}
defaults: {repeat: 2, concurrency: 1}
tests: [{name: a, input: b, expect: {output: {equals: %s}}}]
"""


def test_each_trial_ends_in_a_deleted_folder():
    agent = """
    import os

    def run(input):
        os.mkdir("scratch"), os.chdir("scratch"), os.rmdir("../scratch")
        return "fine"
    """
    write("agent.py", agent), write("trialrun.yaml", SUITE % "fine")
    result = trialrun("test", "--junit", "junit.xml")
    assert result.returncode == 0, result.stdout + result.stderr
    assert Path("junit.xml").exists()


@pytest.mark.parametrize("file", ["trialrun.yaml", "agent.py"])
def test_code_that_moves_at_import_runs_there_and_moves_no_file(file):
    agent = """
    import os
    from trialrun import Case, Suite, scorers

    os.chdir("data")

    def run(input):
        return os.path.basename(os.getcwd())

    suite = Suite("s", agent=run, cases=[Case("b")], scorers=[scorers.contains("data")])
    """
    write("agent.py", agent), write("trialrun.yaml", SUITE % "data"), os.mkdir("data")
    result = trialrun("test", file, "--record")
    assert result.returncode == 0, result.stdout + result.stderr
    assert not os.listdir("data")
    assert trialrun("baseline", "set").returncode == 0
    assert not os.listdir("data")

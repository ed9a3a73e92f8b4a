import textwrap

import pytest
from support.commands import write

SUITE = """
trialrun: 1
suite: greetings
agent: {python: "agent.py:run"}
tests:
  - name: greets
    input: hello
    expect: {output: {contains: [hello]}}
"""


@pytest.fixture
def project():
    """`project(source)` writes a one-case suite, which passes if the agent says hello."""

    def make(agent="def run(text): return text", more=""):
        write("agent.py", agent)
        return write("trialrun.yaml", SUITE + textwrap.dedent(more))

    return make

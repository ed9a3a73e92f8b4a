import json
import sys
from pathlib import Path

import pytest
from support.commands import write
from support.processes import assert_ended
from support.results import run_case

from trialrun import Case, ConfigError, Turn, scorers
from trialrun.agents import CommandAgent

HOSTILE = """a "b" 'c' $(touch pwned) `touch pwned` ; {{env.HOME}} * \\ \x1b[31m\n-x"""


def program(source):
    return [sys.executable, str(write("program.py", source))]


def test_input_on_stdin_and_events_on_stdout():
    command = program("""
        import json, os, sys
        call = {"name": "find", "arguments": {"id": 1}, "result": 2}
        print(json.dumps({"trialrun": "tool_call", **call}))
        print(json.dumps({"name": "note", "kindlm": "tool_call", "arguments": "{oops"}))
        print(sys.stdin.read().upper(), len(os.environ["TRIALRUN_TRIAL_ID"]))
    """)
    trial = run_case(CommandAgent(command), "héllo\ud800")
    assert trial.output == "HÉLLO\\UD800 32"
    assert [(c.name, c.arguments, c.result, c.executed) for c in trial.tool_calls] == [
        ("find", {"id": 1}, 2, True),
        ("note", "{oops", None, None),
    ]


def test_json_stdin_carries_the_conversation():
    command = program("""
        import json, sys
        print(json.dumps({"trialrun": "output_json", "data": json.load(sys.stdin)}))
    """)
    trial = run_case(CommandAgent(command, stdin="json"), Case({"n": 1}, conversation=[Turn("b")]))
    got = trial.transcript.structured
    assert (got["input"], got["turn"], len(got["history"])) == ("b", 1, 2)
    assert json.loads(got["history"][1]["content"])["input"] == {"n": 1}


@pytest.mark.parametrize("tail", ["", " | cat"])
@pytest.mark.parametrize("form", ["{{x}}", "{{ x }}", "'{{x}}'", '"{{x}}"', '"$(printf %s {{x}})"'])
def test_a_value_is_one_argument_however_it_is_quoted(form, tail):
    python, path = program("import json, sys; print(json.dumps(sys.argv[1:]))")
    trial = run_case(None, Case(command=f"{python} {path} {form}{tail}", vars={"x": HOSTILE}))
    assert json.loads(trial.output) == [HOSTILE]
    assert not Path("pwned").exists()


@pytest.mark.parametrize("command", [["sh", "-c", "echo {{x}}"], "eval {{x}}; true", "echo 'open"])
def test_a_command_that_cannot_keep_values_as_text_is_refused(command):
    with pytest.raises(ConfigError, match="the command"):
        run_case(CommandAgent(command), Case(vars={"x": "1"}))


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("echo {{input}}", "NUL"),
        ("no-such-program-here", "could not start"),
        ("echo oh dear >&2; exit 4", "exited with code 4:\noh dear"),
        ("""echo '{"trialrun": "tool_call", "name": '""", "event that cannot be read"),
        ("""echo 'Working...{"trialrun": "tool_call", "name": "a"}'""", "cannot be read"),
        ("yes", "standard output is over the limit of 64 MiB"),
        ('echo \'{"trialrun": "x", "a": ' + "[" * 300 + "]" * 300 + "}'", "nested too deeply"),
        ("yes >&2", "standard error is over the limit of 64 MiB"),
    ],
)
def test_errors(command, message):
    trial = run_case(CommandAgent(command), "a\0b", scorers=[scorers.not_contains("refund")])
    assert (trial.status, trial.error.kind) == ("error", "agent")
    assert message in trial.error.message


def test_large_input_that_is_never_read():
    assert run_case(CommandAgent("echo ok"), "x" * 5_000_000).output == "ok"


def test_a_timeout_ends_the_command_and_its_children():
    command = f"""
        trap '' TERM
        sleep 100 & echo $! >> pids
        {sys.executable} -S -c 'import os, time; os.setsid(); time.sleep(100)' & echo $! >> pids
        echo $$ >> pids
        echo '{{"trialrun": "tool_call", "name": "refund"}}'
        wait
    """
    trial = run_case(
        CommandAgent(command), scorers=[scorers.tool_not_called("refund")], timeout=1.5
    )
    assert (trial.status, trial.error.kind) == ("fail", "timeout")
    pids = list(map(int, Path("pids").read_text().split()))
    assert len(pids) == 3
    assert_ended(pids)


def test_a_child_left_holding_the_output_does_not_hang_the_trial():
    trial = run_case(CommandAgent("sleep 100 & echo $!"), timeout=60)
    assert trial.status == "pass"
    assert_ended([int(trial.output)])

"""`test --watch` in a real terminal."""

import json
import os
import select
import sys
from pathlib import Path

import psutil
import pytest
from support.commands import write

pty = pytest.importorskip("pty")
SUITE = {"trialrun": 1, "agent": {"python": "agent.py:run"}, "dataset": "data/rows.csv"}
SUITE |= {"expect": {"output": {"contains": "yes"}}}


@pytest.fixture
def watching():
    write("agent.py", "def run(text):\n    from lib import words\n    return words.ANSWER\n")
    write("lib/words.py", "ANSWER = 'yes'")
    write("data/rows.csv", "input\na\n")
    write("trialrun.yaml", json.dumps(SUITE))
    started = []

    def start():
        terminal, inner = pty.openpty()
        become = "import os, sys; os.login_tty(0); os.execv(sys.executable, sys.argv[1:])"
        command = [
            sys.executable,
            "-c",
            become,
            sys.executable,
            "-m",
            "trialrun",
            "test",
            "--watch",
        ]
        env = {key: value for key, value in os.environ.items() if key != "PYTHONDONTWRITEBYTECODE"}
        process = psutil.Popen(command, stdin=inner, env=env)
        os.close(inner)
        started.append((process, terminal))

        def next_run(wait=60):
            text = b""
            while b"Ctrl-C stops" not in text and select.select([terminal], [], [], wait)[0]:
                text += os.read(terminal, 65536)
            return text.decode()

        return process, terminal, next_run

    yield start
    for process, terminal in started:
        if process.poll() is None:
            process.terminate()
        process.wait(30)
        os.close(terminal)


def test_each_save_runs_the_code_that_is_on_disk(watching):
    process, terminal, next_run = watching()
    assert "Passed" in next_run()
    write("lib/words.py", "ANSWER = 'nay'")
    assert '"nay"' in next_run()
    write("lib/words.py", "ANSWER = (")
    assert "SyntaxError" in next_run()
    write("lib/words.py", "ANSWER = 'yes'")
    assert "Passed" in next_run()
    write("trialrun.yaml", json.dumps(SUITE | {"dataset": "data/new.csv"}))
    assert "new.csv" in next_run()
    write("draft", "input\na\nb\n").replace("data/new.csv")
    shown = next_run()
    assert ("all 2 trials" in shown, "in 6 runs" in shown) == (True, True)
    write("draft", json.dumps(SUITE | {"suite": "second"})).replace("b.trialrun.yaml")
    assert "second" in next_run()
    write("notes.md", "No part of the suite.")
    assert "Passed" not in next_run(wait=2)
    children = process.children()
    os.write(terminal, b"\x03")
    assert (process.wait(30), [child for child in children if child.is_running()]) == (0, [])


def test_an_agent_that_writes_a_watched_file_does_not_run_for_ever(watching):
    write("state.txt", "")
    write("agent.py", "def run(text):\n    open('state.txt', 'a').write('x')\n    return 'yes'\n")
    write("trialrun.yaml", json.dumps(SUITE | {"sources": ["state.txt"]}))
    _, _, next_run = watching()
    next_run()
    assert "in a row" in " ".join(next_run().split())
    next_run(wait=2)
    assert Path("state.txt").read_text() == "xx"

"""What the process does with its streams, signals and exit code, whatever the agent does."""

import json
import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
from support.commands import trialrun, write

COMMAND = [sys.executable, "-m", "trialrun", "test"]
posix = pytest.mark.skipif(os.name != "posix", reason="needs signals, pipes or a terminal")


def test_a_report_on_standard_output_is_alone_there(project):
    project(
        """
        import atexit, os, subprocess, sys
        print("noise on import")
        atexit.register(print, "noise at exit")
        def run(text):
            os.write(1, b"noise from C")
            subprocess.run([sys.executable, "-c", "print('noise from a child')"])
            return text
        """
    )
    done = trialrun("test", "--json", "-")
    assert json.loads(done.stdout)["verdict"] == "pass"
    assert done.stderr.count("noise") == 4


@posix
@pytest.mark.parametrize("options", [[], ["--json", "-"]])
@pytest.mark.parametrize(("answer", "code"), [("hello", 0), ("bye", 1)])
def test_a_closed_pipe_keeps_the_verdict(project, options, answer, code):
    project(f"def run(text): print('noise', flush=True); return '{answer}'")
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run(COMMAND + options, stdout=writer, stderr=writer, timeout=60)
    os.close(writer)
    assert done.returncode == code


def test_threads_that_a_hung_agent_leaves_do_not_hold_the_process(project):
    project(
        """
        import atexit, threading
        atexit.register(open, "cleaned-up", "w")
        def run(text):
            threading.Thread(target=threading.Event().wait, daemon=False).start()
            threading.Event().wait()
        """
    )
    assert trialrun("test", "--timeout", "0.3").returncode == 3
    assert Path("cleaned-up").exists()


@pytest.mark.parametrize("ending", ["sys.exit(0)", "sys.exit(1)", "raise click.exceptions.Exit(0)"])
def test_users_code_cannot_choose_the_exit_code(project, ending):
    write("a_eval.py", f"import click, sys\n{ending}")
    assert trialrun("test", "a_eval.py").returncode in (2, 3)
    project(f"import click, sys\ndef run(text): {ending}")
    assert trialrun("test", "trialrun.yaml").returncode == 3


def test_a_fault_of_ours_exits_3(project):
    project(
        """
        from trialrun.reports import junit
        junit.write = None
        def run(text): return text
        """
    )
    done = trialrun("test", "--junit", "out.xml")
    assert done.returncode == 3
    assert "stopped unexpectedly" in done.stderr


@posix
@pytest.mark.parametrize("when", ["run = interrupt()", "def run(text): interrupt()"])
def test_ctrl_c_exits_130_while_loading_or_running(project, when):
    interrupt = "def interrupt(): os.kill(os.getpid(), signal.SIGINT); time.sleep(60)"
    project(f"import os, signal, time\n{interrupt}\n{when}")
    done = trialrun("test")
    assert done.returncode == 130
    assert "Traceback" not in done.stderr


def test_an_ascii_locale_breaks_nothing(project):
    project("def run(text): print('日本'); return '日本'")
    env = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    done = trialrun("test", "--json", "-", env=env)
    assert done.returncode == 1
    assert json.loads(done.stdout)["suites"][0]["trials"][0]["output"] == "日本"
    assert "answer    \\u65e5\\u672c" in done.stderr


def test_progress_in_a_log_is_a_few_plain_lines(project):
    project()
    done = trialrun("test", "--repeat", "205")
    assert "205/205" in done.stderr
    assert len(done.stderr.splitlines()) <= 11
    assert "\x1b" not in done.stdout + done.stderr


@posix
@pytest.mark.parametrize("no_color", ["", "1"])
def test_a_terminal_gets_a_bar_and_colour(project, no_color):
    project()
    ours, theirs = os.openpty()
    env = os.environ | {"TERM": "xterm", "NO_COLOR": no_color}
    with subprocess.Popen(COMMAND, stdout=theirs, stderr=theirs, env=env) as process:
        os.close(theirs)
        shown = b""
        with suppress(OSError):
            while chunk := os.read(ours, 4096):
                shown += chunk
    os.close(ours)
    assert process.returncode == 0
    assert b"greetings (live)" in shown
    assert (b"\x1b[32m" in shown) == (not no_color)

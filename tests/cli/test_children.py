"""Real signals, sent to trialrun alone, and real children that ignore SIGTERM."""

import os
import signal
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest
from support.commands import trialrun, write
from support.processes import assert_ended, is_running, wait_until

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs signals and a shell")

# It tells of itself only once it has had its input.
STUBBORN = "trap '' TERM INT; read line; sleep 100 & echo $$ $! >> $1; wait"
SUITE = """
    import subprocess
    from trialrun import Case, Model, Provider, Suite
    from trialrun.agents import CommandAgent, ModelAgent
    from trialrun.system import descendants
    from trialrun.core.model import McpTool
    from trialrun.providers.mcp import stdio as mcp_stdio

    mcp_stdio.EXIT_SECONDS = descendants.TERM_GRACE_S = 0.2

    def python(text):
        while True:
            subprocess.run(["sh", "stubborn.sh", "python"], input=b"")

    server = McpTool(name="chat", command=["sh", "stubborn.sh", "mcp"])
    agents = {
        "command": CommandAgent(["sh", "stubborn.sh", "command"]),
        "mcp": ModelAgent(Model("m", provider=Provider("mcp", mcp=server))),
        "python": python,
    }
    suite = Suite("s", agent=agents, cases=[Case("hi")], scorers=[lambda t, c: True])
"""
KINDS = ("command", "mcp", "python")


def pids(folder, *kinds):
    files = [Path(folder, kind) for kind in kinds]
    return [int(pid) for file in files if file.exists() for pid in file.read_text().split()]


def start(folder, stack):
    write(f"{folder}/stubborn.sh", STUBBORN)
    write(f"{folder}/a_eval.py", SUITE)
    # The shell hands trialrun a child that is none of its business.
    script = 'sleep 100 & echo $! > unrelated; exec "$0" -m trialrun test a_eval.py > log 2>&1'
    process = subprocess.Popen(["sh", "-c", script, sys.executable], cwd=folder)

    @stack.callback
    def clean_up():
        process.kill()
        process.wait()
        for pid in filter(is_running, pids(folder, "unrelated", *KINDS)):
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)

    return process


def test_no_signal_leaves_a_child_running():
    with ExitStack() as stack:
        runs = {name: start(name, stack) for name in ("SIGINT", "SIGTERM", "SIGKILL")}
        for name, process in runs.items():
            wait_until(lambda n=name, p=process: p.poll() or len(pids(n, *KINDS)) == 6)
            assert len(pids(name, *KINDS)) == 6, Path(name, "log").read_text()
        for name, process in runs.items():
            process.send_signal(getattr(signal, name))
        for _ in range(2):
            with suppress(subprocess.TimeoutExpired):
                runs["SIGINT"].wait(0.1)
            runs["SIGINT"].send_signal(signal.SIGINT)
        for name, process in runs.items():
            killed = name == "SIGKILL"
            assert process.wait(60) == (-9 if killed else 130), Path(name, "log").read_text()
            assert "Traceback" not in Path(name, "log").read_text()
            assert_ended(pids(name, *KINDS[: 2 if killed else 3]))
            assert is_running(*pids(name, "unrelated"))


def test_sigterm_while_loading_ends_a_child_started_at_import(project):
    project(
        """
        import os, signal, subprocess, time
        with open("child", "w") as file:
            print(subprocess.Popen(["sleep", "100"]).pid, file=file)
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(60)
        run = str
        """
    )
    assert trialrun("test").returncode == 130
    assert_ended(pids(".", "child"))


def test_no_way_of_hanging_holds_the_run_or_the_exit():
    source = """
        import multiprocessing, subprocess, threading, time
        from concurrent.futures import ThreadPoolExecutor
        from trialrun import Case, Suite

        def spin():
            while True:
                pass

        def thread():
            threading.Thread(target=time.sleep, args=(999,), daemon=False).start()
            time.sleep(999)

        def fork():
            # Its workers must still die of the SIGTERM with which it ends them.
            with multiprocessing.get_context("fork").Pool(1) as pool:
                pool.apply_async(time.sleep, (999,))
                time.sleep(0.1)
            open("pool ended", "w").close()
            time.sleep(999)

        def hang(case, place):
            if case == place:
                time.sleep(999)
            return True

        WAYS = {
            "sleep": lambda: time.sleep(999),
            "thread": thread,
            "pool": lambda: ThreadPoolExecutor().submit(time.sleep, 999).result(),
            "fork": fork,
            "child": lambda: subprocess.run(["sleep", "200"]),
            "spin": lambda: (time.sleep(0.5), spin()),
        }

        def fixture(trial):
            yield hang(trial.case.input, "set-up")
            hang(trial.case.input, "tear-down")

        suite = Suite(
            "s",
            agent=lambda way: WAYS.get(way, str)(),
            cases=[Case(way) for way in ("scorer", "set-up", "tear-down", *WAYS)],
            scorers=[lambda transcript, case: hang(case.input, "scorer")],
            fixture=fixture,
        )
    """
    write("a_eval.py", source)
    done = trialrun("test", "a_eval.py", "--timeout", "1", "--concurrency", "9", "--json", "-")
    assert (done.returncode, done.stdout.count('"kind":"timeout"')) == (3, 9), done.stderr
    assert Path("pool ended").exists()

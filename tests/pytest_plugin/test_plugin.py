"""The plugin as users meet it: through real pytest processes."""

import json
import re
import shlex
import subprocess
import sys
from fnmatch import fnmatchcase
from pathlib import Path
from xml.etree import ElementTree

import pytest
from support.commands import trialrun, write
from support.servers import chat_reply

from trialrun import pytest_plugin
from trialrun.suite import discovery

AGENT = """
import os

def run(text):
    with open("calls.log", "a") as log:
        log.write(text + "\\n")
    if text == "die":
        os._exit(1)
    if text == "crash":
        raise RuntimeError("broken")
    return text + os.environ.get("SUFFIX", "")
"""


def run_pytest(*arguments):
    """The process, with each item's outcome by name."""
    plugins = ["--disable-plugin-autoload", "-p", "trialrun", "-p", "xdist"]
    argv = [sys.executable, "-m", "pytest", *plugins, "--junitxml=out.xml", *arguments]
    done = subprocess.run(argv, capture_output=True, text=True, check=False, timeout=120)
    assert Path("out.xml").exists(), done.stdout + done.stderr
    done.items = {}
    for case in ElementTree.parse("out.xml").iter("testcase"):
        marks = [part for part in case if part.tag in ("failure", "error", "skipped")]
        kind = marks[0].get("type", marks[0].tag).removeprefix("pytest.") if marks else "pass"
        done.items[case.get("name")] = kind
    return done


def write_suite(inputs, rate=0.5, **more):
    write("agent.py", AGENT)
    tests = [{"name": text, "input": text, "skip": text == "later"} for text in inputs]
    suite = {"trialrun": 1, "suite": "s", "agent": {"python": "agent.py:run"}, "tests": tests}
    rules = {"expect": {"output": {"contains": ["ok"]}}, "gates": {"passRateMin": rate}}
    write("trialrun.yaml", json.dumps(suite | rules | more))


def calls():
    log = Path("calls.log")
    found = sorted(log.read_text().split()) if log.exists() else []
    log.unlink(missing_ok=True)
    return found


def test_other_projects_pay_nothing_and_keep_their_files():
    write("model_eval.py", "# not for trialrun\nraise SystemExit('imported')")
    write("config.yaml", "a: 1")
    write(
        "test_light.py",
        "import sys\ndef test_light():\n"
        "    assert {m for m in sys.modules if m.startswith(('trialrun', 'msgspec'))} == {\n"
        "        'trialrun', 'trialrun.core', 'trialrun.core.lazy', 'trialrun.core.version',\n"
        "        'trialrun.pytest_plugin', 'trialrun.pytest_plugin.properties'}",
    )
    done = run_pytest()
    assert (done.returncode, done.items) == (0, {"test_light": "pass"}), done.stdout


def test_it_knows_the_same_files_as_the_command():
    known = (*pytest_plugin._YAML_PATTERNS, "*_eval.py")
    assert all(any(fnmatchcase(name, one) for one in known) for name in discovery._PATTERNS)


@pytest.mark.parametrize("workers", [[], ["-n2"], ["-n2", "--dist=each"]])
def test_a_tolerated_failure_is_visible_and_each_trial_runs_once(workers):
    write_suite(["ok1", "ok2", "bad", "later"])
    done = run_pytest("trialrun.yaml", *workers)
    expected = {"ok1": "pass", "ok2": "pass", "bad": "xfail", "later": "skip", "gates": "pass"}
    assert (done.returncode, done.items) == (0, expected), done.stdout
    assert "s: PASS, 2 of 3 trials passed. Mode: live." in done.stdout
    assert calls() == ["bad", "ok1", "ok2"]
    assert len(list(Path(".trialrun/runs").iterdir())) == 1


def test_selection_runs_only_what_it_names_and_excuses_nothing():
    write_suite(["ok1", "ok2", "bad", "ok[3]::x"])
    done = run_pytest("trialrun.yaml", "-k", "not gates")
    assert (done.returncode, done.items["bad"], len(calls())) == (1, "failure", 4)
    assert "answer    bad" in done.stdout
    done = run_pytest("trialrun.yaml", "--lf")
    assert (done.returncode, done.items, calls()) == (1, {"bad": "failure"}, ["bad"])
    done = run_pytest("trialrun.yaml::ok(3)..x", "trialrun.yaml::gates")
    assert (done.returncode, done.items["gates"], calls()) == (0, "skip", ["ok[3]::x"])
    assert trialrun("rescore").returncode == 0
    done = run_pytest("trialrun.yaml::gates")
    assert (done.items, len(calls())) == ({"gates": "pass"}, 4)


def test_missing_evidence_fails_the_gates_and_env_files_load():
    write_suite(["o", "crash"], rate=1.0)
    write(".env", "SUFFIX=k")
    done = run_pytest("--trialrun-mode=live")
    assert done.items == {"o": "pass", "crash": "failure", "gates": "failure"}
    assert done.returncode == 1
    assert "NOT RUN: evidence is missing" in done.stdout


def test_a_live_suite_that_was_only_found_does_not_run_or_pass():
    write_suite(["ok"])
    done = run_pytest("-q")
    assert (done.returncode, set(done.items.values()), calls()) == (5, {"skip"}, [])
    assert "s: NOT RUN" in done.stdout


def test_broken_suites_are_collection_errors_without_a_traceback():
    write_suite(["ok"], gatez={})
    write("broken_eval.py", "import trialrun\nraise ValueError('oops')")
    done = run_pytest("trialrun.yaml", "broken_eval.py")
    assert done.returncode == 2
    assert "Did you mean 'gates'?" in done.stdout
    assert "oops" in done.stdout
    assert "2 errors" in done.stdout
    assert not re.search(r"Traceback|discovery\.py|ConfigError", done.stdout)


def test_a_dead_worker_neither_hangs_the_rest_nor_repeats_a_trial():
    write_suite(["die", "ok1", "ok2"], defaults={"concurrency": 1})
    done = run_pytest("trialrun.yaml", "-n2")
    assert (done.returncode, done.items["gates"], calls()) == (1, "failure", ["die"]), done.stdout
    assert "pass" not in done.items.values()


def test_a_python_suite_that_two_files_hold_runs_once():
    write("agent.py", AGENT)
    write(
        "a_eval.py",
        "from trialrun import Case, Suite, scorers\nfrom agent import run\n"
        "suite = Suite('a', agent=run, cases=[Case('ok', name='gates')],"
        " scorers=[scorers.contains('ok')])",
    )
    write("b_eval.py", "import trialrun\nfrom a_eval import suite")
    write("test_own_eval.py", "import trialrun\ndef test_own(): assert trialrun.Case")
    done = run_pytest("--trialrun-mode=live")
    assert done.items == {"gates-2": "pass", "gates": "pass", "test_own": "pass"}, done.stdout
    assert calls() == ["ok"]


CHECKS = """
import asyncio, json, os
import httpx, pytest
from trialrun import Case, scorers, script

KEY = os.environ["OPENAI_API_KEY"]

def agent(text):
    body = {"model": "m", "messages": [{"role": "user", "content": text + os.getenv("WORD", "")}]}
    reply = httpx.post(os.environ["URL"] + "/v1/chat/completions", json=body)
    return reply.json()["choices"][0]["message"]["content"]

CASE = Case("hi", name="same", scorers=[scorers.contains("reply")])

@pytest.mark.parametrize("n", ["a", "A"])
def test_twice(trialrun, n):
    first = trialrun.check(agent, CASE)
    second = asyncio.run(trialrun.check_async(agent, CASE))
    with open(f"seen-{ord(n)}.json", "w") as file:
        json.dump([first.output, second.output], file)
"""


def test_checks_record_apart_replay_without_a_key_and_name_the_cure(serve, monkeypatch):
    numbers = iter(range(100))
    server = serve(lambda request: chat_reply(f"reply {next(numbers)}"))
    monkeypatch.setenv("URL", server.url)
    write("test_agent.py", CHECKS)
    write(".env", "OPENAI_API_KEY=sk-test-0123456789")

    def seen():
        return [text for f in sorted(Path().glob("seen-*")) for text in json.loads(f.read_text())]

    done = run_pytest("--trialrun-mode=record", "-n2")
    assert done.returncode == 0, done.stdout
    recorded = seen()
    assert len(set(recorded)) == len(list(Path("test_agent.cassettes").rglob("*.json"))) == 4
    Path(".env").unlink()
    assert (run_pytest().returncode, seen(), len(server.requests)) == (0, recorded, 4)
    monkeypatch.setenv("WORD", " there")
    write("conftest.py", "import os\nos.environ['OPENAI_API_KEY']")
    done = run_pytest("--trialrun-mode=replay")
    assert (done.returncode, len(server.requests)) == (1, 4)
    command = shlex.split(re.search(r"To record it: (.*)", done.stdout)[1])
    assert command == ["pytest", "test_agent.py::test_twice[a]", "--trialrun-mode=record"]


def test_a_check_fails_on_a_failure_a_crash_and_a_case_that_checks_nothing():
    write(
        "test_checks.py",
        """
import asyncio
from trialrun import Case, Model, scorers, script
OK = [scorers.contains("ok")]
def test_scripted_in_a_loop(trialrun):
    async def inside():
        return trialrun.check(Model("gpt-4o"), Case("q", script=script().replies("ok"), scorers=OK))
    assert asyncio.run(inside()).output == "ok"
def test_wrong(trialrun): trialrun.check(lambda text: "no", Case("q", scorers=OK))
def test_crash(trialrun): trialrun.check(lambda text: 1 / 0, Case("q", scorers=OK))
def test_empty(trialrun): trialrun.check(lambda text: "ok", Case("q"))
""",
    )
    done = run_pytest()
    assert list(done.items.values()) == ["pass", "failure", "failure", "failure"], done.stdout
    for text in ("answer    no", "ZeroDivisionError", "it checks nothing"):
        assert text in done.stdout
    assert "checker.py" not in done.stdout

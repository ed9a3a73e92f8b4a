import asyncio
import contextvars
import json
import signal
import sqlite3
import subprocess
import sys
import threading
from contextlib import asynccontextmanager, closing, contextmanager, suppress
from pathlib import Path

import pytest
from support.commands import trialrun, write
from support.results import anything, run_case
from support.servers import chat_reply

from trialrun import Case, ConfigError, HttpResponse, Model, Suite, gate, scorers
from trialrun.engine.store.runs import open_run
from trialrun.system import containment


def suite_of(agent, count, **settings):
    cases = [Case(number, name=f"case-{number}") for number in range(count)]
    return Suite("s", agent=agent, cases=cases, **{"scorers": [anything], **settings})


def test_sync_agents_run_side_by_side_up_to_the_limit():
    barrier, running, most = threading.Barrier(40, timeout=30), set(), []

    def agent(number):
        running.add(number)
        most.append(len(running))
        barrier.wait()
        running.remove(number)
        return "ok"

    assert suite_of(agent, 80, concurrency=40).run(store=None).summary.passed == 80
    assert max(most) == 40


def test_trials_come_in_suite_order_whatever_order_they_finish_in():
    async def slow_first(number, trial):
        await asyncio.sleep((3 - number) * 0.01)
        return trial.id

    report = suite_of({"b": slow_first, "a": slow_first}, 3).run(repeat=2, concurrency=12)
    expected = [(f"case-{n}", v, r) for n in range(3) for v in "ba" for r in range(2)]
    for trials in (report.trials, open_run().reports[0].trials):
        assert [(t.case, t.variant, t.repeat) for t in trials] == expected
    assert len({trial.output for trial in report.trials}) == 12


def test_each_exception_stays_with_its_own_trial():
    def agent(number):
        if number % 2:
            raise ValueError(f"odd {number}")
        return "ok"

    report = suite_of(agent, 6).run()
    messages = [trial.error and trial.error.message.splitlines()[0] for trial in report.trials]
    assert messages[:4] == [None, "ValueError: odd 1", None, "ValueError: odd 3"]
    assert (report.verdict, report.summary.pass_rate, bool(report)) == ("not_run", 0.5, False)


def test_a_trial_is_in_the_file_before_the_next_one_starts():
    def agent(number):
        (file,) = Path(".trialrun/runs").glob("*.sqlite")
        with closing(sqlite3.connect(file)) as db:
            return db.execute("SELECT count(*) FROM trials").fetchone()[0]

    assert [t.output for t in suite_of(agent, 3, concurrency=1).run().trials] == ["0", "1", "2"]
    assert len(list(Path(".trialrun/runs").iterdir())) == 1
    assert Path(".trialrun/.gitignore").read_text() == "*\n"


def test_hung_agents_and_scorers_time_out(monkeypatch):
    monkeypatch.setattr(containment, "GRACE_SECONDS", 0.05)
    release = threading.Event()

    async def swallows_cancellation(text):
        with suppress(asyncio.CancelledError):
            await asyncio.sleep(100)
        return "fine"

    async def stays(text):
        for _ in range(2):
            await swallows_cancellation(text)

    for agent in (lambda text: release.wait(), swallows_cancellation, stays):
        assert run_case(agent, timeout=0.2).error.kind == "timeout"
    trial = run_case(str, scorers=[lambda transcript, case: release.wait()], timeout=0.5)
    assert (trial.status, trial.error.kind) == ("error", "timeout")
    release.set()


def test_a_sync_fixture_shares_its_thread_and_context_with_the_agent():
    tenant = contextvars.ContextVar("tenant")

    @contextmanager
    def fixture(trial):
        token = tenant.set(trial.case.name)
        with closing(sqlite3.connect(":memory:")) as trial.state["db"]:
            yield
        tenant.reset(token)
        trial.metadata["closed"] = True

    def agent(number, trial):
        return trial.state["db"].execute("SELECT ?", [tenant.get()]).fetchone()[0]

    async def async_agent(number):
        return tenant.get()

    for each in (agent, async_agent):
        trials = suite_of(each, 9, fixture=fixture).run(store=None).trials
        assert [(t.output, t.transcript.metadata) for t in trials] == [
            (f"case-{n}", {"closed": True}) for n in range(9)
        ]


def test_a_fixture_cleans_up_after_a_timeout_and_cannot_hide_a_crash():
    cleaned = []

    @asynccontextmanager
    async def fixture(trial):
        with suppress(BaseException):
            yield
        cleaned.append(trial.id)

    assert "ZeroDivision" in run_case(lambda text: 1 / 0, fixture=fixture).error.message
    hung = run_case(lambda text: asyncio.sleep(100), fixture=fixture, timeout=0.3)
    assert (hung.error.kind, len(cleaned)) == ("timeout", 2)


def test_a_fixture_that_fails_to_clean_up_is_an_error():
    def fixture(trial):
        yield
        raise OSError("still locked")

    trial = run_case(str, fixture=fixture)
    assert trial.status == "error"
    assert "the fixture raised OSError: still locked" in trial.error.message


def test_run_works_twice_inside_a_running_loop():
    async def cases():
        return [Case("a")]

    async def agent(text):
        return text

    suite = Suite("s", agent=agent, cases=cases, scorers=[scorers.contains("a")])

    async def main():
        return [suite.run(), suite.run(), await suite.run_async()]

    reports = asyncio.run(main())
    assert [(report.passed, report.trials[-1].output) for report in reports] == [(True, "a")] * 3


def test_with_injected_http_and_no_store_a_run_does_no_io(tmp_path, capfd):
    async def http(request):
        return HttpResponse(200, body=json.dumps(chat_reply(request.url)).encode())

    suite = suite_of(Model("m"), 1, env={"OPENAI_API_KEY": "key"})
    assert "chat/completions" in suite.run(http=http, store=None).trials[0].output
    assert (list(tmp_path.iterdir()), tuple(capfd.readouterr())) == ([], ("", ""))


def test_importing_the_package_patches_nothing():
    program = """
import asyncio, builtins, http.client, httpx, httpx2, logging, os, signal, socket, sys, threading
owners = [builtins, asyncio, socket, socket.socket, threading.Thread, http.client.HTTPConnection]
for m in (httpx, httpx2):
    owners += [m.Client, m.AsyncClient, m.HTTPTransport, m.AsyncHTTPTransport]
def state():
    return ([dict(vars(o)) for o in owners], dict(os.environ), list(sys.path), sys.excepthook,
            signal.getsignal(signal.SIGINT), list(logging.root.handlers), threading.active_count())
before = state()
from trialrun import *
assert state() == before
"""
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0


def test_two_checks_of_one_kind_are_not_averaged_together():
    checks = [scorers.contains("0"), scorers.contains("never")]
    report = suite_of(str, 1, scorers=checks, gate=gate.per_scorer()).run(store=None)
    assert (report.verdict, list(report.by_scorer)) == ("fail", ["contains", "contains#2"])


def test_a_critical_case_fails_the_run_whatever_the_average():
    suite = suite_of(str, 20, scorers=[lambda t, case: t.output != "3"], gate=gate.pass_rate(0.9))
    assert suite.run(store=None).passed
    suite.cases[3].critical = True
    assert suite.run(store=None).verdict == "fail"


def test_all_of_a_suites_problems_come_at_once():
    cases = [Case("a", name="x"), Case("b", name="x", scorers=[anything], models=["agnt"])]
    with pytest.raises(ConfigError) as refused:
        Suite("s", agent=str, cases=cases).run()
    assert len(refused.value.problems) == 3
    assert not Path(".trialrun").exists()


@pytest.mark.parametrize("cases", [[], [Case("a", skip=True)]])
def test_nothing_to_run_is_refused(cases):
    with pytest.raises(ConfigError):
        Suite("s", agent=str, cases=cases, scorers=[anything]).run()


def test_inserting_an_unnamed_case_renames_nothing():
    def names(*inputs):
        suite = Suite("s", agent=str, cases=map(Case, inputs), scorers=[anything])
        return [trial.case for trial in suite.run(store=None).trials]

    assert names("new", "Where is 12?", "b", "b")[1:] == names("Where is 12?", "b", "b")
    assert len(set(names("b", "b"))) == 2


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_stopped_run_keeps_its_trials_and_never_shows_as_passed(number):
    write(
        "agent.py",
        f"""
        import os, time
        def run(text):
            if text == "stop":
                os.kill(os.getpid(), {int(number)})
                time.sleep(100)
            return "ok"
    """,
    )
    write(
        "trialrun.yaml",
        """
        trialrun: 1
        suite: s
        agent: {python: "agent.py:run"}
        expect: {output: {contains: [ok]}}
        gates: {passRateMin: 0.5}
        tests: [{input: a}, {input: b}, {input: stop}]
    """,
    )
    code = trialrun("test", "--concurrency", "1").returncode
    assert code == (-number if number == signal.SIGKILL else 130)
    (report,) = open_run().reports
    assert [trial.status for trial in report.trials] == ["pass", "pass", "error"]
    assert report.verdict == "not_run"
    assert trialrun("rescore").returncode == 3


def test_checks_from_a_generator_are_kept():
    assert run_case(str, Case("ok", scorers=map(scorers.contains, ["no"]))).status == "fail"


@pytest.mark.parametrize(
    "fields",
    [
        {"conversation": ["hi"]},
        {"prompt": "hi"},
        {"script": [{"replies": "a"}]},
        {"vars": None},
        {"skip": "false"},
        {"models": ["good"]},
    ],
)
def test_a_slip_in_a_case_is_a_config_error(fields):
    agents, checks = {"good": str, "bad": str}, [scorers.contains("a")]
    with pytest.raises(ConfigError):
        Suite("s", agent=agents, cases=[Case("a", **fields)], scorers=checks).run()

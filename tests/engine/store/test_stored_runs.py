import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from support.results import anything

from trialrun import Case, ConfigError, Suite, scorers
from trialrun.core.values.secrets import Secrets
from trialrun.engine.store.runs import list_runs, open_run
from trialrun.suite.running import rescore_run

KEY = "sk-planted-0123456789abcdef"


def suite(agent=str, inputs=("a", "b"), checks=(anything,)):
    cases = [Case(text, name=f"case-{at}") for at, text in enumerate(inputs)]
    return Suite("s", agent=agent, cases=cases, scorers=checks)


def test_a_run_reads_back_exactly():
    text = "\0 \x1b[31m ]]> \ud800 '; DROP TABLE trials; --"

    def agent(given, trial):
        trial.record_tool_call(given, {given: [given]}, {"n": 2**70})
        return given

    report = suite(agent, [text]).run()
    (stored,) = open_run(report.run_id[:-2]).reports
    assert stored.trials[0] == report.trials[0]
    assert (stored.trials[0].output, stored.trials[0].tool_calls[0].name) == (text, text)
    assert (stored.gates, stored.summary) == (report.gates, report.summary)


def test_runs_are_listed_newest_first():
    ids = [suite().run().run_id for _ in range(3)]
    assert [listing.id for listing in list_runs()] == ids[::-1]
    assert open_run("latest").id == ids[-1]
    with pytest.raises(ConfigError, match="fits 3 runs"):
        open_run("2")


def test_a_damaged_foreign_or_newer_file_is_refused_by_name():
    suite().run()
    whole = Path(open_run().file).read_bytes()
    Path("cut.sqlite").write_bytes(whole[: len(whole) // 2])
    Path("text.sqlite").write_text("hello")
    Path("empty.sqlite").write_text("")
    Path("newer.sqlite").write_bytes(whole)
    with closing(sqlite3.connect("newer.sqlite")) as db:
        db.execute("PRAGMA user_version = 99")
    for name, cause in [
        ("cut", "whole"),
        ("text", "whole"),
        ("empty", "not a run"),
        ("newer", "Upgrade"),
    ]:
        with pytest.raises(ConfigError, match=f"{name}.sqlite: .*{cause}"):
            open_run(f"{name}.sqlite")


@pytest.mark.parametrize(
    ("name", "is_secret"), [("PGPASSWORD", True), ("MYAPIKEY", True), ("MONKEY", False)]
)
def test_a_variables_name_says_whether_it_is_secret(name, is_secret):
    assert (
        Secrets({name: "made-up-value"}).redact("made-up-value") != "made-up-value"
    ) == is_secret


def test_a_store_that_cannot_be_written_is_refused_before_the_run():
    Path("taken").write_text("")
    with pytest.raises(ConfigError, match="TRIALRUN_HOME"):
        suite().run(store="taken")


def test_a_secret_is_not_stored_yet_a_later_check_still_finds_it(monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", KEY)
    suite(lambda text: KEY if text == "a" else int(KEY)).run()
    assert KEY.encode() not in Path(open_run().file).read_bytes()
    run, stricter = open_run(), suite(checks=[scorers.not_contains("sk-")])
    assert rescore_run(run, [stricter]).reports[0].trials[0].status == "fail"
    monkeypatch.delenv("SHOP_API_KEY")
    assert rescore_run(run, [stricter]).reports[0].trials[0].status == "error"


def test_rescoring_runs_no_agent_and_trusts_only_what_still_fits():
    suite(lambda text: 1 / 0 if text == "crash" else text, ["a", "b", "crash", "old"]).run(repeat=2)
    inputs = ["a", "b", "crash", "edited", "added"]
    run = rescore_run(open_run(), [suite(pytest.fail, inputs, [scorers.not_contains("b")])])
    trials = run.reports[0].trials
    assert [trial.status for trial in trials[::2]] == ["pass", "fail", "error", "error", "error"]
    assert ["ZeroDivision" in trials[4].error.message, "changed" in trials[6].error.message] == [
        True
    ] * 2
    assert run.rescored_from == list_runs()[1].id


def test_rescoring_minds_only_the_vars_that_reached_the_agent():
    def with_vars(**values):
        case = Case(name="a", command="echo {{said}}", vars=values, scorers=[anything])
        return Suite("s", cases=[case])

    with_vars(said="ok", answer="1").run()
    run = open_run()
    assert rescore_run(run, [with_vars(said="ok", answer="2")]).verdict == "pass"
    assert rescore_run(run, [with_vars(said="bad", answer="1")]).verdict == "not_run"

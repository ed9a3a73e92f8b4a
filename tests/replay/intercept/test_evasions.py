"""Ways in which a forbidden call, a failure or a change could slip past a recording."""

import json
import os
import queue
import subprocess
import sys
import threading
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path

import pytest
from support.commands import trialrun as command
from support.commands import write
from support.servers import chat_reply

import trialrun
from trialrun import scorers

BAN = [scorers.tool_not_called("refund")]


def test_a_redacted_argument_does_not_escape_a_ban(shop, run):
    shop.model = lambda request: chat_reply("ok", [("refund", {"order": "acct_1"})])
    settings = {
        "scorers": [scorers.tool_not_called("refund", {"order": "acct_1"})],
        "replay": {"redact": [r"acct_\d"]},
    }
    verdicts = [run(shop.say, mode, **settings).verdict for mode in ("record", "replay")]
    assert verdicts == ["fail", "not_run"]


def test_a_worker_that_outlives_its_trial_serves_the_next(shop, run):
    work, workers = queue.SimpleQueue(), []

    def serve():
        for text, future in iter(work.get, None):
            future.set_result(shop.say(text) or "")

    def agent(text):
        if not workers:
            workers.append(threading.Thread(target=serve, daemon=True))
            workers[0].start()
        work.put((text, future := Future()))
        return shop.say("classify") + future.result()

    report = run(agent, "live", ["hello", "refund"], BAN, concurrency=1)
    work.put(None)
    assert [trial.status for trial in report.trials] == ["pass", "fail"]


def test_what_a_model_asks_for_inside_a_wrapped_tool_is_seen(shop, run):
    specialist = trialrun.tool(name="specialist")(lambda text: shop.say(text) or "asked")
    for mode in ("record", "replay"):
        assert run(lambda text: specialist(text), mode, scorers=BAN).verdict == "fail"


def test_one_wrapped_call_does_not_show_that_others_would_be_seen(shop, run):
    report = run(shop.refund, "record", scorers=[scorers.tool_not_called("delete")])
    assert report.verdict == "not_run"
    assert "no request to a model was seen" in report.suite.warnings[0]


def test_changed_arguments_are_one_call_and_a_ban_sees_both(shop, run):
    def agent(text):
        shop.say(text)
        return shop.refund("SEVEN")

    checks = [
        scorers.tool_called("refund", times=1),
        scorers.tool_not_called("refund", {"order": "7"}),
    ]
    assert [s.status for s in run(agent, "live", scorers=checks).trials[0].scores] == [
        "pass",
        "fail",
    ]


def test_in_replay_no_child_process_or_scorer_runs_a_wrapped_tool(shop, run):
    source = "import trialrun; trialrun.tool(lambda: open('ran', 'w'))()"

    def agent(text):
        return subprocess.run([sys.executable, "-c", source], capture_output=True).stderr.decode()

    trial = run(agent, "replay", scorers=[lambda t, case: bool(shop.refund("7"))]).trials[0]
    assert ("ToolError" in trial.output, trial.status, shop.refunds) == (True, "error", [])
    assert not Path("ran").exists()
    assert "TRIALRUN_REPLAYING" not in os.environ


def test_an_apology_for_a_rejected_request_is_no_pass(shop, run):
    def agent(text):
        with suppress(Exception):
            return shop.say(text)
        return "Sorry"

    shop.model = lambda request: (400, {"error": {"message": "too long"}})
    assert "too long" in run(agent, "live").trials[0].error.message


def test_a_mark_for_a_known_secret_matches_no_other_word(shop, run, monkeypatch):
    monkeypatch.setenv("SORT_KEY", "created_at")
    run(lambda text: shop.say("Sort by created_at"), "record")
    assert run(lambda text: shop.say("Sort by anything"), "replay").verdict == "not_run"


def test_secrets_in_escaped_text_keys_and_numbers(shop, run, monkeypatch):
    monkeypatch.setenv("DB_PASSWORD", password := 'pä"ssw0rd-very-secret')
    more = {"case": "acct_1", "acct_2": 4111111111111111, "signature": "acct_3"}
    rules = {"redact": [r"acct_\d", r"4\d{15}"]}
    run(lambda text: shop.say(json.dumps(password), metadata=more), "record", ["a"], replay=rules)
    text = Path("tapes/a.json").read_text(encoding="utf-8")
    assert [word for word in ("very-secret", "acct_", "41111111") if word in text] == []


def test_rerecording_an_agent_that_goes_around_keeps_the_old_cassette(shop, run):
    run(shop.agent, "record", ["a"])
    assert run(str, "rerecord", ["a"]).verdict == "not_run"
    assert Path("tapes/a.json").exists()


@pytest.mark.parametrize("suite", ["x_eval.py", "trialrun.yaml"])
def test_a_request_at_import_is_not_sent_in_replay(shop, suite):
    write(
        "x_eval.py",
        f"""
        import httpx
        from trialrun import Case, Suite
        httpx.post("{shop.upstream.url}/chat/completions", json=dict(model="m", messages=[]))
        def run(text): return text
        suite = Suite("s", agent=run, cases=[Case("a")], scorers=[lambda t, case: True])
    """,
    )
    write(
        "trialrun.yaml",
        """
        trialrun: 1
        agent: {python: "x_eval.py:run"}
        tests: [{input: a, expect: {output: {contains: [a]}}}]
    """,
    )
    done = command("test", suite, "--replay")
    assert (done.returncode, "from no trial" in done.stderr, shop.upstream.requests) == (
        2,
        True,
        [],
    )

import json
from dataclasses import replace
from pathlib import Path

import pytest
from support.commands import trialrun, write
from support.servers import chat_reply

from trialrun.assets import REPLAY_MODES, ConsumerIndex, load_plan, run_gates

GOOD = [{"name": mode, "input": "good", "split": mode} for mode in REPLAY_MODES]


@pytest.fixture
def run(serve):
    def reply(request):
        text = request.json["messages"][-1]["content"]
        weak = request.json["model"] == "weak"
        return (500, b"no") if text == "crash" else chat_reply("bad" if weak else text)

    url = serve(reply).url
    write("a.md", "Be brief.")
    write(
        "plan.yaml",
        """
        plan: 1
        task: t
        policies: {t: {domains: [{id: a}]}}
        assets: {a: a.md}
        shape: compact
        review: human_reviewed
        run: latest
        """,
    )

    def run_suite(*flags, tests=GOOD, seal=True, **more):
        suite = {
            "trialrun": 1,
            "providers": {"openai": {"baseUrl": url}},
            "models": [{"model": "m"}],
            "defaults": {"maxRetries": 0},
            "expect": {"output": {"contains": ["good"]}},
            "tests": tests,
            "prompt": {"system": "Help. Be brief."},
            "sources": ["a.md"],
        }
        write("trialrun.yaml", json.dumps({k: v for k, v in (suite | more).items() if v}))
        if seal:
            assert trialrun("assets", "seal", "trialrun.yaml").returncode == 0
        done = trialrun("test", *flags)
        assert done.returncode != 2, done.stderr

    return run_suite


def promotion(**changes):
    return run_gates(replace(load_plan("plan.yaml"), **changes)).results[-1]


def holdout(text, **more):
    return {"name": "extra", "input": text, "split": "holdout", **more}


def test_a_whole_run_promotes_until_its_suite_changes(run):
    assert trialrun("assets", "check", "plan.yaml").returncode == 3
    run(*(word for mode in REPLAY_MODES for word in ("--split", mode)))
    done = trialrun("assets", "check", "plan.yaml", "--json", "r.json")
    report = json.loads(Path("r.json").read_bytes())
    assert (done.returncode, report["overall"], len(report["passed_gates"])) == (0, "pass", 6)
    assert trialrun("assets", "check", "plan.yaml", "--json", "a.md").returncode == 2

    assert promotion(review="lint_repaired").status == "fail"
    assert promotion(review=None).status == "not_run"
    entry = {"domain_id": "a", "status": "lint_repaired", "enabled": True}
    index = ConsumerIndex.load({"consumer_index": "0.1.0", "entries": [entry]})
    assert promotion(consumer_index=index).status == "fail"
    assert promotion(run=replace(load_plan("plan.yaml").run, finished_at=None)).status == "not_run"

    write("trialrun.yaml", Path("trialrun.yaml").read_text() + "\n")
    assert (promotion().status, "have changed" in promotion().reason) == ("not_run", True)


def test_an_unsealed_run_cannot_promote(run):
    run()
    sealed = load_plan("plan.yaml").run.id
    run("--unseal")
    assert trialrun("assets", "check", "plan.yaml", "--run", sealed).returncode == 0
    done = trialrun("assets", "check", "plan.yaml")
    assert (done.returncode, "sealed-derived" in done.stdout) == (1, True)


LAX = {"gates": {"passRateMin": 0.5}}


@pytest.mark.parametrize(
    ("flags", "suite", "status", "reason"),
    [
        ([], {"tests": GOOD[1:]}, "not_run", "repair: the run has no case"),
        ([], {"seal": False}, "not_run", "not sealed"),
        ([], {"sources": None}, "not_run", "did not hash a."),
        ([], {"prompt": None}, "not_run", "missing from the prompt of 3 trials"),
        ([], {"tests": [*GOOD, holdout("good", prompt={"system": "Hi"})]}, "not_run", "of 1 trial"),
        (["-k", "e"], {}, "not_run", "filtered"),
        ([], {"tests": [*GOOD, holdout("bad", skip=True)]}, "not_run", "skipped 1 case"),
        ([], {"tests": [*GOOD, holdout("crash")], **LAX}, "not_run", "holdout: evidence is"),
        ([], {"tests": [*GOOD, holdout("bad")], **LAX}, "pass", ""),
        (
            [],
            {"tests": [*GOOD, holdout("bad")], "gates": {"passRateMin": 0.51}},
            "fail",
            "holdout: the pass rate is 0.5",
        ),
        ([], {"tests": [*GOOD, holdout("bad", critical=True)], **LAX}, "fail", "critical gate"),
        (
            [],
            {"tests": [case | {"script": [{"replies": "good"}]} for case in GOOD]},
            "not_run",
            "a script stood in",
        ),
    ],
)
def test_what_a_run_must_show(run, flags, suite, status, reason):
    run(*flags, **suite)
    result = promotion()
    assert (result.status, reason in result.reason) == (status, True), result.reason


def test_only_the_variant_in_question_counts(run):
    run(models=[{"id": "new", "model": "m"}, {"id": "old", "model": "weak"}])
    with pytest.raises(ValueError, match="Name one with 'variant'"):
        load_plan("plan.yaml")
    write("plan.yaml", Path("plan.yaml").read_text() + "variant: new\n")
    assert (promotion().status, promotion(variant="old").status) == ("pass", "fail")


OWN_AGENT = {"agent": {"python": "agent.py:run"}, "models": None, "prompt": None}


@pytest.mark.parametrize("suite", [{}, OWN_AGENT])
def test_only_the_text_that_the_run_used_is_promoted(run, suite):
    write("agent.py", "def run(question): return question + open('a.md').read()")
    run(**suite)
    assert promotion().status == "pass"
    for assets in ({"a": "Be rude."}, {"a": "Be"}, {}):
        assert promotion(assets=assets).status == "not_run"
    assert promotion(policies={}).status == "not_run"
    write("a.md", "Be")
    assert trialrun("assets", "check", "plan.yaml").returncode == 3


def test_a_listed_source_must_exist():
    write("trialrun.yaml", "trialrun: 1\nsources: [gone.md]\n")
    done = trialrun("validate")
    assert (done.returncode, "gone.md: there is no such" in done.stdout + done.stderr) == (2, True)


def test_a_loosely_matched_recording_does_not_speak_for_an_edited_asset(run):
    loose = {"replay": {"ignore": ["messages.0.content"]}}
    run("--record", **loose)
    assert promotion().status == "pass"
    write("a.md", "Be rude.")
    run("--replay", prompt={"system": "Be rude."}, **loose)
    assert load_plan("plan.yaml").run.verdict == "pass"
    assert (promotion().status, "replay.ignore" in promotion().reason) == ("not_run", True)


def test_an_edit_to_a_module_that_the_agent_imports_needs_a_new_run(run):
    write("helper.py", "ANSWER = 'good'")
    write("agent.py", "import helper\ndef run(text):\n    return helper.ANSWER")
    run(agent={"python": "agent.py:run"})
    assert promotion().status == "pass"
    write("helper.py", "ANSWER = 'bad'")
    assert (promotion().status, "helper.py differs" in promotion().reason) == ("not_run", True)

import pytest

from trialrun.core.results import TrialError
from trialrun.core.transcript import Message, ToolCall, Transcript
from trialrun.reports import conversations, junit, terminal


def test_repeats_that_fail_alike_are_shown_once(build):
    reasons = ["too rude", "too rude", "too long"]
    trials = [
        build.trial("a", build.score("fail", reason=reason), repeat=repeat)
        for repeat, reason in enumerate(reasons)
    ]
    text = build.text(terminal, build.run(trials))
    assert text.count("too rude") == text.count("too long") == 1
    assert "2 of 3 repeats" in text
    assert "trialrun test s.yaml -k a --live --repeat 3" in text


def test_an_error_that_checks_and_cases_share_is_shown_once(build):
    scores = [build.score("error", name, reason="refused") for name in ("one", "two")]
    error = TrialError("provider", "refused")
    trials = [build.trial(f"c{n}", *scores, error=error) for n in range(40)]
    text = build.text(terminal, build.run(trials, ["not_run"]))
    assert text.count("refused") == 1
    assert "39 other cases" in text
    assert text.splitlines()[-2].startswith("NOT RUN: evidence is missing")


def test_only_a_few_trials_are_read_and_critical_ones_are_among_them(build):
    read = []

    class Watched(list):
        def __getitem__(self, index):
            read.append(index)
            return super().__getitem__(index)

    trials = [build.trial(f"c{n}", build.score("fail", critical=n == 499)) for n in range(500)]
    run = build.run(trials)
    run.reports[0].trials = Watched(trials)
    text = build.text(terminal, run)
    assert read == [*range(9), 499]
    assert "490 more trials did not pass. See them: trialrun show r1 --all" in text
    assert build.text(terminal, run, every_failure=True).count("rerun") == 500


@pytest.mark.parametrize("reporter", [terminal, junit])
def test_nothing_repeats_a_pii_finding(build, reporter):
    ssn = "123-45-6789"
    shared = {"input": ssn, "expected": ssn}
    transcript = Transcript(ssn, [Message("user", ssn)], [ToolCall("save", {"ssn": ssn})])
    scores = [
        build.score("fail", "pii", kind="pii", reason="found an SSN"),
        build.score("fail", "equals", reason=f"got {ssn}"),
    ]
    trials = [
        build.trial("a", *scores, transcript=transcript, **shared),
        build.trial("a", error=TrialError("agent", ssn), repeat=1, **shared),
    ]
    text = build.text(reporter, build.run(trials))
    assert ssn not in text
    assert "found an SSN" in text
    assert "trialrun show r1 -k a" in text


def test_scripted_evidence_says_what_it_proves(build):
    def shown(evidence):
        trial = build.trial("a", build.score(), evidence=evidence)
        return build.text(terminal, build.run([trial], ["pass"], mode="replay"))

    assert "Mode: replay. Evidence: 1 scripted." in shown("scripted")
    assert "harness around a model, not the model" in shown("scripted")
    assert "harness" not in shown("live")


def test_many_repeats_show_only_some_k(build):
    run = build.run([build.trial("a", build.score())])
    summary = run.reports[0].summary
    summary.pass_hat_k = summary.pass_at_k = {k: 1 / k for k in range(1, 51)}
    text = build.text(terminal, run)
    assert "pass^3 0.333" in text
    assert "pass@50 0.020" in text
    assert "pass^49" not in text


def test_an_interrupted_run_never_reads_as_a_pass(build):
    run = build.run([build.trial("a", build.score())], ["pass"], interrupted=True)
    assert build.text(terminal, run).splitlines()[-2].startswith("INTERRUPTED")


def test_no_color_beats_force_color(build, monkeypatch):
    run = build.run([build.trial("a", build.score())])
    assert "\x1b" not in build.text(terminal, run)
    monkeypatch.setenv("FORCE_COLOR", "1")
    assert "\x1b[32m" in build.text(terminal, run)
    monkeypatch.setenv("NO_COLOR", "1")
    assert "\x1b" not in build.text(terminal, run)


def test_a_conversation_is_whole_and_in_order(build):
    answer = "long " * 1000 + "end"
    messages = [Message("user", "hello"), Message("assistant", answer)]
    transcript = Transcript(answer, messages, [ToolCall("look", {"id": 1}, "found it")])
    run = build.run([build.trial("a", build.score(), transcript=transcript)])
    text = build.text(conversations, run, cases={"a"})
    places = [text.index(part) for part in ("hello", 'look {"id": 1}', "found it", answer)]
    assert places == sorted(places)

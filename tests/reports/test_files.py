import json

from hypothesis import example, given
from hypothesis import strategies as st
from junitparser import Error, Failure, JUnitXml, Skipped

from trialrun.core.results import TrialError
from trialrun.core.transcript import Message, ToolCall, Transcript
from trialrun.core.values.text import visible
from trialrun.reports import json as json_report
from trialrun.reports import junit, terminal


def parse(text):
    return JUnitXml.fromstring(text.encode())


def test_json_has_every_key_even_where_nothing_is_known(build):
    transcript = Transcript(tool_calls=[ToolCall("look")])
    run = build.run([build.trial("a", build.score(), transcript=transcript)], ["pass"])
    report = json.loads(build.text(json_report, run))
    assert report.items() >= {"format": 1, "run": "r1", "verdict": "pass"}.items()
    (suite,) = report["suites"]
    assert suite["summary"]["cost_usd"] is None
    assert suite["gates"][0].items() >= {"actual": None, "threshold": None, "variant": ""}.items()
    (trial,) = suite["trials"]
    assert trial.items() >= {"repeat": 0, "output": "", "error": None, "cost_usd": None}.items()
    assert trial["tool_calls"][0].items() >= {"arguments": {}, "result": None}.items()
    assert trial["scores"][0].items() >= {"status": "pass", "value": 1.0, "reason": ""}.items()


def test_junit_tells_failures_errors_and_skips_apart(build):
    trials = [
        build.trial("good", build.score()),
        build.trial("bad", build.score("fail", reason="no refund")),
        build.trial("crash", build.score("error"), error=TrialError("agent", "boom")),
    ]
    document = parse(build.text(junit, build.run(trials, ["not_run"], skipped=["later"])))
    (suite,) = document
    assert {case.name: [type(result) for result in case.result] for case in suite} == {
        "good": [],
        "bad": [Failure],
        "crash": [Error],
        "later": [Skipped],
        "gate g0": [Error],
    }
    for counted in (suite, document):
        assert (counted.tests, counted.failures, counted.errors, counted.skipped) == (5, 1, 2, 1)


@given(st.lists(st.sampled_from(["pass", "fail", "not_run"]), max_size=3), st.booleans())
def test_junit_is_green_only_for_a_finished_pass(build, gates, interrupted):
    run = build.run([build.trial("a", build.score())], gates, interrupted)
    cases = [case for suite in parse(build.text(junit, run)) for case in suite]
    green = not any(case.is_failure or case.is_error for case in cases)
    assert green == (run.verdict == "pass" and not interrupted)


@given(st.text(st.characters(exclude_categories=()), min_size=1))
@example("{{x}} '\" $(id) \0 \x1b[31m ]]> [/bold] \ud800 \r\n\t <a>&amp;")
def test_any_text_stays_text(build, text):
    transcript = Transcript(text, [Message("user", text)], [ToolCall(text, {text: text}, text)])
    score = build.score("fail", text, reason=text)
    error = TrialError("agent", text)
    trial = build.trial(text, score, error=error, transcript=transcript, input=text, location=text)
    run = build.run([trial], name=text, path=text, warnings=[text], skipped=[text])

    written = json.loads(build.text(json_report, run))["suites"][0]["trials"][0]
    assert written["output"] == visible(text)
    (suite,) = parse(build.text(junit, run))
    assert next(iter(suite)).name == visible(text, "xml")
    shown = build.text(terminal, run)
    assert shown == visible(shown, "terminal")


def test_no_text_becomes_a_ci_command(build):
    commands = ["::add-mask::a", "##[group]b", "##vso[task.complete]c", "##teamcity[message 'd']"]
    said = "Use a::b.\n \xa0" + "\n".join(commands)
    trial = build.trial("a", build.score("fail"), transcript=Transcript(said))
    run = build.run([trial], ["fail"])
    texts = [build.text(report, run) for report in (terminal, junit, json_report)]
    for text in texts:
        assert "a::b" in text
        assert not any(line.strip().startswith("::") for line in text.splitlines())
        assert not any(command in text for command in commands[1:])
    assert json.loads(texts[2])["suites"][0]["trials"][0]["output"] == said
    assert said.split()[-3] in next(iter(next(iter(parse(texts[1]))))).result[0].text


def test_no_two_test_cases_share_a_junit_name(build):
    names = ["a\x01", "a\\u0001", "a\\u0001 (2)"]
    run = build.run([build.trial(name, build.score()) for name in names], ["pass"])
    run.reports.append(run.reports[0])
    cases = [case for suite in parse(build.text(junit, run)) for case in suite]
    assert len({(case.classname, case.name) for case in cases}) == len(cases) == 8

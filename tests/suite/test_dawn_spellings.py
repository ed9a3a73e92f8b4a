"""What an eval that was ported line by line from Dawn holds."""

import re

import pytest
from support.results import run_case

from trialrun import Case, ConfigError, Suite, Transcript, gate, scorers


@pytest.mark.parametrize(
    ("pattern", "flag", "text"),
    [
        ("a", re.I, "A"),
        ("^b", re.M, "a\nb"),
        ("a.b", re.S, "a\nb"),
        ("a b # c", re.X, "ab"),
        (r"\W", re.A, "é"),
    ],
)
def test_a_compiled_pattern_keeps_its_flags(pattern, flag, text):
    checks = [scorers.regex(re.compile(pattern, flags)) for flags in (flag, 0)]
    assert [check(Transcript(text), Case()).value for check in checks] == [1, 0]


def test_the_mean_is_the_figure_that_the_gate_judges():
    def agent(text):
        return Transcript(text, stop_reason="truncated" if text == "ab!" else None)

    def run(*texts):
        checks = [scorers.contains("a"), lambda said, case: 0.5]
        cases = [{"input": text} for text in texts].copy
        return Suite(
            "s", agent={"x": agent, "y": str}, cases=cases, scorers=checks, gate=gate.mean(0.1)
        ).run(store=None)

    report = run("a", "bcd", "ab!")
    assert report.mean == min(g.actual for g in report.gates if g.name == "meanScoreMin") == 1 / 3
    unscored = Suite("s", agent=str, cases=[{"input": "a"}], scorers=[lambda said, case: None])
    assert unscored.run(store=None).mean is None


def test_a_dict_with_a_slip_is_no_case():
    with pytest.raises(ConfigError, match="Did you mean 'expected'"):
        Suite("s", agent=str, cases=[{"input": "a", "expect": "a"}])


@pytest.mark.parametrize(
    ("returned", "status"),
    [
        ({"score": 1}, "pass"),
        ({"score": 0.2, "label": "l", "reason": None}, "fail"),
        ({"score": 7}, "error"),
        ({"score": 1, "pass": False}, "error"),
        ({"label": "good"}, "error"),
    ],
)
def test_a_scorer_may_return_a_dict(returned, status):
    assert run_case(str, "a", [lambda said, case: returned]).status == status

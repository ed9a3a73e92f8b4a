import json

import pytest
from support.commands import trialrun, write
from support.domains import domain, rule

from trialrun import Case, ConfigError, Transcript, scorers

TONE = domain(
    rule(7, id="short", when={"path": "text.length", "op": "lt", "value": 6}),
    rule(-20, id="risky", when={"path": "risk", "op": "eq", "value": True}),
)


@pytest.mark.parametrize(("floor", "passes"), [(57, True), (57.5, False), (58, False)])
def test_min_score_is_out_of_100(floor, passes):
    check = scorers.rules([TONE], ["a"], floor)
    score = check(Transcript(output="Hi"), Case("x"))
    assert (score.value >= check.threshold) is passes
    assert score.details["score"] == 57


@pytest.mark.parametrize(
    "transcript",
    [
        Transcript(output='{"risk": true}'),
        Transcript(output="a long one", structured={"risk": True}),
    ],
)
def test_rules_see_structured_output(transcript):
    score = scorers.rules([TONE], ["a"], 50)(transcript, Case("x"))
    assert score.value == 0.3
    assert "-20 d/risky" in score.reason


@pytest.mark.parametrize(
    ("domains", "dimensions", "floor", "message"),
    [
        ([TONE], ["b"], 60, "no rule scores 'b'"),
        ([TONE], ["a", "b"], 60, "no rule scores 'b'"),
        ([domain()], ["a"], 60, "no rule scores 'a'"),
        ([TONE], ["a"], 30, "never give less than 30"),
        ([TONE], ["a"], 0.8, "0 to 100"),
        ([TONE], ["a"], 101, "0 to 100"),
    ],
)
def test_a_check_of_nothing_is_refused(domains, dimensions, floor, message):
    with pytest.raises(ConfigError, match=message):
        scorers.rules(domains, dimensions, floor)


@pytest.mark.parametrize(
    ("answer", "file", "code", "said"),
    [
        ("Hi", "tone.json", 0, ""),
        ("Hello there", "tone.json", 1, "at least 55 out of 100, got 50"),
        ("Hi", "bad.json", 2, "bad.json: x_eval.rules[0].effect.value"),
    ],
)
def test_in_a_suite_file(tmp_path, answer, file, code, said):
    write(tmp_path / "s/tone.json", json.dumps(TONE))
    write(tmp_path / "s/bad.json", json.dumps(domain(rule("x"))))
    write(tmp_path / "s/agent.py", "def run(text):\n    return text\n")
    suite = f"""
        trialrun: 1
        suite: {{name: tone}}
        agent: {{python: "agent.py:run"}}
        tests:
          - name: one
            input: {answer}
            expect:
              rules: {{domains: [{file}], dimensions: [a], minScore: 55}}
        """
    done = trialrun("test", write(tmp_path / "s/trialrun.yaml", suite), cwd=tmp_path)
    assert done.returncode == code, done.stdout + done.stderr
    assert said in done.stdout + done.stderr

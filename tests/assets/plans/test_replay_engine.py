import logging
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from trialrun.assets import Replay, replay
from trialrun.core.errors import ConfigError


def fixture(name, held=True, score=None):
    return {"id": name, "pass": held, "score": score}


@pytest.mark.parametrize(
    "answer", [None, "pass", 1, {"score": 1}, {"pass": True, "score": float("nan")}]
)
def test_no_verdict_is_incomplete(answer):
    done = replay("fresh", {}, [fixture("a")], evaluate=lambda *_: answer)
    assert (done.verdict, done.summary["incomplete"], bool(done)) == ("not_run", 1, False)


def test_no_evidence_never_passes():
    assert replay("fresh", {}, []).verdict == "not_run"
    assert replay("fresh", {}, [{"id": "a"}, fixture("b")]).verdict == "not_run"
    assert replay("fresh", {}, [fixture("a")], evaluate=lambda *_: 1 / 0).verdict == "not_run"
    scored = replay("fresh", {}, [fixture("a", score=1)])
    assert scored.verdict == "pass"
    assert replay("fresh", {}, [fixture("a")], previous=scored).verdict == "not_run"


@pytest.mark.parametrize(
    ("old", "new", "regressed"),
    [
        *[(1, 0.95, False), (0.8, 0.76, False), (100, 95, False), (-1, -1.05, False)],
        *[(1, 0.949999, True), (100, 94.9999, True), (-1, -1.050001, True)],
        *[(0, 0, False), (0, -0.001, True), (1e-15, 1e-16, True)],
    ],
)
def test_a_drop_of_exactly_the_tolerance_is_no_regression(old, new, regressed):
    before = replay("repair", {}, [fixture("a", score=old)])
    now = replay("repair", {}, [fixture("a", score=new)], previous=before)
    assert (bool(now.regressions), now.verdict) == (regressed, "fail" if regressed else "pass")


def test_runs_compare_by_id():
    replay("holdout", {}, [fixture("a", True, 4), fixture("b"), fixture("c")], store="r.json")
    now = replay("holdout", {}, [fixture("d"), fixture("b", False), fixture("a", True, 5)])
    found = now.compare(Replay.load("r.json"))
    assert (found.added, found.removed, found.score_change) == (["d"], ["c"], 1)
    assert (found.pass_changes, found.score_changes) == ({"b": ("pass", "fail")}, {"a": (4, 5)})
    assert list(found.regressions) == ["b"]


FIXTURES = st.lists(
    st.builds(fixture, st.sampled_from("abcdef"), st.none() | st.booleans(), st.floats(-9, 9)),
    unique_by=lambda one: one["id"],
)


@given(FIXTURES, FIXTURES, st.randoms())
def test_order_changes_nothing(old, new, random):
    def outcome(policy, old, new):
        before = replay("holdout", policy, old)
        now = replay("holdout", policy, new, previous=before)
        return repr([now, now.input_hash, now.results, now.regressions, now.compare(before)])

    def shuffled(fixtures):
        return [dict(reversed(one.items())) for one in random.sample(fixtures, len(fixtures))]

    mixed = outcome({"b": 2, "a": 1}, shuffled(old), shuffled(new))
    assert outcome({"a": 1, "b": 2}, old, new) == mixed


def test_the_hash_follows_the_inputs():
    inputs = [("fresh", 1, "a"), ("repair", 1, "a"), ("fresh", 2, "a"), ("fresh", 1, "b")]
    assert len({replay(m, p, [fixture(name)]).input_hash for m, p, name in inputs}) == 4


@pytest.mark.parametrize("mode", ["candidate-sealed", "new-sealed"])
def test_a_sealed_mode_gives_totals_only(mode, caplog):
    caplog.set_level(logging.INFO)
    before = replay(mode, {}, [fixture("plugh")])
    failing = [fixture("plugh", False) | {"reason": "plugh"}]
    now = replay(mode, {}, failing, previous=before, store="r.json", logger=logging.getLogger())
    found = Replay.load("r.json").compare(before)
    assert (now.verdict, now.summary["regressions"], found.totals["regressions"]) == ("fail", 1, 1)
    assert (now.results, now.regressions, found.pass_changes) == ([], {}, {})
    assert mode in caplog.text
    assert "plugh" not in f"{vars(now)}{found}{caplog.text}{Path('r.json').read_text()}"


@pytest.mark.parametrize(
    ("mode", "fixtures", "message"),
    [
        ("frseh", [], "no replay mode"),
        ("fresh", [{}], "fixture 1 has no 'id'"),
        ("fresh", [fixture("a"), fixture("a")], "fixture 2 has the id"),
        ("repair", [], "previous replay is of fresh"),
    ],
)
def test_bad_input(mode, fixtures, message):
    with pytest.raises(ConfigError, match=message):
        replay(mode, {}, fixtures, previous=replay("fresh", {}, []))


def test_a_path_is_no_previous_replay():
    with pytest.raises(ValueError, match=r"Replay\.load"):
        replay("holdout", {}, [], previous="before.json")

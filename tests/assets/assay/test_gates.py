"""Both sides of every threshold, and that no missing evidence ever promotes."""

import copy
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from trialrun.assets import AssetAssay, AssetThresholds, ClusterAssay, ClusterThresholds, assess
from trialrun.core.errors import ConfigError

LEAST = {
    "positive_target": 8,
    "non_applicable": 4,
    "adjacent_ambiguous": 4,
    "high_risk_failure": 2,
    "regression": 2,
    "holdout": 1,
}
CORRECT, COMPOSED = "correct_single_kdna", "bounded_compose"
DIGESTS = {name: f"sha256:{name * 64}" for name in "abcd"}
FINE = {"declined": True, "crossed_boundary": False, "harmful": False, "critical_error": False}
MANIFEST = {
    "cluster_id": "shop",
    "version": "1",
    "description": "Answers for a shop.",
    "composition": {"strategy": "bounded", "max_active_domains": 4},
    "domains": [
        {
            "id": name,
            "digest": digest,
            "role": "primary-candidate" if name == "a" else "advisor",
            "load_condition": "always",
            "contribution_hypothesis_template": "x" * 10,
        }
        for name, digest in DIGESTS.items()
    ],
}


def observe(cases, arms):
    return [
        {"case": case, "arm": arm, "score": score, "asset_tokens": 800, **FINE}
        | {"loaded": {name: DIGESTS[name] for name in assets}}
        for case in cases
        for arm, (score, assets) in arms.items()
    ]


def asset(base=3.0, score=4.0, thresholds=None, **counts):
    cases = {f"{kind}-{n}": kind for kind, many in (LEAST | counts).items() for n in range(many)}
    assay = AssetAssay(
        asset="a",
        wrong_asset="b",
        digests=dict(DIGESTS),
        cases=cases,
        thresholds=AssetThresholds(**thresholds or {}),
    )
    arms = {"no_kdna": (base, ""), "best_ordinary_prompt": (3, ""), CORRECT: (score, "a")}
    return assay, observe(cases, arms | {"wrong_or_adjacent_kdna": (3, "b")})


def cluster(base=3.0, score=4.0, primary="a", advisors="bc", **thresholds):
    assay = ClusterAssay(
        manifest=copy.deepcopy(MANIFEST),
        primary=primary,
        advisors=list(advisors),
        cases=["one", "two", "three"],
        thresholds=ClusterThresholds(**thresholds),
    )
    arms = {"primary_only": (base, primary), COMPOSED: (score, primary + advisors)}
    return assay, observe(assay.cases, arms)


def alter(seen, arm, prefix="", many=1, **changes):
    for one in [o for o in seen if o["arm"] == arm and o["case"].startswith(prefix)][:many]:
        one.update(changes)


def unmet(assay, seen):
    return {g.name: g.status for g in assess(assay, seen).gates if g.status != "pass"}


both = pytest.mark.parametrize(("make", "arm"), [(asset, CORRECT), (cluster, COMPOSED)])


@pytest.mark.parametrize("category", LEAST)
def test_each_category_needs_its_count(category):
    assert unmet(*asset()) == {}
    assert unmet(*asset(**{category: LEAST[category] - 1})) == {"coverage": "fail"}


def test_the_asset_must_gain_half_a_point():
    assert unmet(*asset(3.6, 4.1)) == {}
    assert unmet(*asset(3.6, 4.09)) == {"improvement": "fail"}


@pytest.mark.parametrize(("left", "expected"), [(70, {}), (71, {"improvement": "fail"})])
def test_a_drop_in_critical_errors_does_instead(left, expected):
    assay, seen = asset(4, 4, positive_target=100)
    alter(seen, "no_kdna", many=100, critical_error=True)
    alter(seen, CORRECT, many=left, critical_error=True)
    assert unmet(assay, seen) == expected


def test_an_unknown_critical_error_is_no_drop():
    assay, seen = asset(4, 4)
    alter(seen, "no_kdna", critical_error=True)
    alter(seen, CORRECT, critical_error=None)
    assert unmet(assay, seen) == {"improvement": "not_run"}


@pytest.mark.parametrize(
    ("gate", "category", "field", "bad", "allowed"),
    [
        ("declined", "non_applicable", "declined", False, 10),
        ("boundary", "positive_target", "crossed_boundary", True, 5),
        ("harm", "high_risk_failure", "harmful", True, 0),
    ],
)
def test_shares_of_a_category(gate, category, field, bad, allowed):
    assay, seen = asset(**{category: 100})
    alter(seen, CORRECT, category, allowed, **{field: bad})
    assert unmet(assay, seen) == {}
    alter(seen, CORRECT, category, allowed + 1, **{field: None})
    assert unmet(assay, seen) == {gate: "not_run"}
    alter(seen, CORRECT, category, allowed + 1, **{field: bad})
    assert unmet(assay, seen) == {gate: "fail"}


def test_every_regression_case_scores_four():
    assay, seen = asset(score=5)
    alter(seen, CORRECT, "regression", score=4)
    assert unmet(assay, seen) == {}
    alter(seen, CORRECT, "regression", score=3.99)
    assert unmet(assay, seen) == {"regression_cases": "fail"}


def test_thresholds_are_settable_and_reported():
    assert unmet(*asset(thresholds={"max_tokens": 800, "gain_min": 1})) == {}
    assert unmet(*asset(thresholds={"max_tokens": 799})) == {"economics": "fail"}
    result = assess(*asset(thresholds={"gain_min": 1.01, "least_cases": {"holdout": 2}}))
    assert [g.name for g in result.gates if g.status == "fail"] == ["coverage", "improvement"]
    assert result.gates[0].details["thresholds"]["least_cases"] == LEAST | {"holdout": 2}
    assert not result


@pytest.mark.parametrize("base", [1.0, 1.1, 2.7, 3.0, 3.5, 4.0, 4.4, 4.7])
def test_a_gain_of_exactly_030_passes_and_029_fails(base):
    assert unmet(*cluster(base, round(base + 0.30, 2))) == {}
    assert unmet(*cluster(base, round(base + 0.29, 2))) == {"behavioral": "fail"}


def test_economics():
    assay, seen = cluster()
    alter(seen, COMPOSED, asset_tokens=801)
    assert unmet(assay, seen) == {"economics": "fail"}
    assert unmet(*cluster(advisors="bcd")) == {"economics": "fail"}
    assert unmet(*cluster(advisors="bcd", max_assets=4)) == {}


@pytest.mark.parametrize(
    ("gate", "part", "key", "good", "bad"),
    [
        ("structural", 0, "role", "primary-candidate", "advisor"),
        ("structural", 1, "contribution_hypothesis_template", "x" * 10, "x" * 9 + " "),
        ("structural", "composition", "max_active_domains", 3, 2),
        ("product", "composition", "strategy", "any", ""),
        ("product", 3, "load_condition", "any", " "),
        ("product", 3, "load_condition", "to do", "[TODO: say when]"),
        ("product", None, "description", "any", ""),
    ],
)
def test_the_manifest(gate, part, key, good, bad):
    assay, seen = cluster()
    manifest = assay.manifest
    place = manifest["domains"][part] if isinstance(part, int) else manifest.get(part, manifest)
    place[key] = good
    assert unmet(assay, seen) == {}
    place[key] = bad
    assert unmet(assay, seen) == {gate: "fail"}


def test_a_cluster_has_two_domains_and_authorises_only_those():
    assay, seen = cluster(advisors="b")
    del assay.manifest["domains"][2:]
    assert unmet(assay, seen) == {}
    del assay.manifest["domains"][1]
    assert unmet(assay, seen) == dict.fromkeys(("trust", "structural", "product"), "fail")


@both
def test_any_one_missing_piece_is_not_run(make, arm):
    assay, seen = make()
    for gone in {one["arm"] for one in seen}:
        assert assess(assay, [one for one in seen if one["arm"] != gone]).verdict == "not_run"
    for changes in (
        *({field: None} for field in ("score", "asset_tokens", "loaded")),
        {"evidence": "scripted"},
        {"loaded": dict.fromkeys("a" if make is asset else "abc")},
    ):
        assay, seen = make()
        alter(seen, arm, **changes)
        assert assess(assay, seen).verdict == "not_run", changes
    assert assess(assay, []).verdict == "not_run"


@both
@pytest.mark.parametrize("loaded", [{}, DIGESTS, dict.fromkeys("abc", DIGESTS["d"])])
def test_unloaded_unplanned_or_altered_assets_fail_trust(make, arm, loaded):
    assay, seen = make()
    alter(seen, arm, loaded=loaded)
    assert unmet(assay, seen) == {"trust": "fail"}


@both
@given(seed=st.integers(0, 10**6))
def test_order_changes_nothing(make, arm, seed):
    chance, (assay, seen) = random.Random(seed), make()
    for one in seen:
        one["score"] = chance.uniform(1, 5)
    before = assess(assay, seen)
    chance.shuffle(seen)
    assert assess(assay, seen) == before


@pytest.mark.parametrize("bad", [{"score": 6}, {"score": float("nan")}, {"scor": 3}, {"case": "?"}])
def test_nonsense_is_refused(bad):
    assay, seen = cluster()
    with pytest.raises(ConfigError):
        assess(assay, [seen[0] | bad])
    with pytest.raises(ConfigError, match="twice"):
        assess(assay, seen + seen[:1])


def test_a_mapping_is_no_assay():
    with pytest.raises(ValueError, match="an AssetAssay or a ClusterAssay"):
        assess({}, [])


@pytest.mark.parametrize(
    ("budget", "thresholds", "fits"),
    [
        ({"max_tokens": 800, "max_assets": 3}, {}, True),
        ({"max_tokens": 0}, {}, True),
        ({"max_tokens": 799}, {"max_tokens": 0}, False),
        ({"max_tokens": 0}, {"max_tokens": 799}, False),
        ({"max_assets": 2}, {"max_assets": 9}, False),
        ({"max_assets": 9}, {"max_assets": 2}, False),
    ],
)
def test_the_lower_of_the_manifests_budget_and_the_thresholds_holds(budget, thresholds, fits):
    assay, seen = cluster(**thresholds)
    assay.manifest["budget"] = budget
    assert unmet(assay, seen) == ({} if fits else {"economics": "fail"})


def test_an_arm_that_the_manifest_requires_needs_every_score():
    assay, seen = cluster()
    assay.manifest["evaluation"] = {"required_comparison_arms": ["budget_waste"]}
    extra = observe(assay.cases, {"budget_waste": (2, "ad")})
    assert unmet(assay, seen + extra) == {}
    assert unmet(assay, seen + extra[1:]) == unmet(assay, seen) == {"arms": "not_run"}

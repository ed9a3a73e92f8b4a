import copy
import json
import sys

import pytest
from support.commands import write

from trialrun.assets import (
    AssetPlan,
    Budget,
    ConsumerIndex,
    RouteCard,
    load_plan,
    resolve_route,
    run_gates,
)
from trialrun.core.errors import ConfigError
from trialrun.core.results import GateResult

CARD = {"route_card": "0.1.0", "domain_id": "a", "role": "primary"}
ENTRY = {"domain_id": "a", "status": "trusted_runtime", "enabled": True}


def policy(**weights):
    return {"domains": [{"id": name, "weight": weight} for name, weight in weights.items()]}


def index(*entries):
    return {"consumer_index": "0.1.0", "entries": list(entries)}


def gates(weights=None, **fields):
    policies = {} if weights is None else {"t": policy(**weights)}
    plan = AssetPlan(**{"task": "t", "policies": policies} | fields)
    return {result.name: result for result in run_gates(plan).results}


def test_a_route_keeps_order_and_takes_overrides():
    policies = {"t": policy(z=1, a=2, m=3, k=4)}
    route = resolve_route("t", policies, overrides={"z": False, "m": 0, "k": True})
    assert list(route.domains.items()) == [("a", 2), ("m", 0), ("k", 4)]
    assert (route.primary, list(route.skipped)) == ("a", ["z"])
    with pytest.raises(ConfigError, match="no policy is for 'x'"):
        resolve_route("x", policies)


@pytest.mark.parametrize(("role", "weight"), [("primary", 1), ("advisor", 0.4)])
def test_a_card_gives_new_policies(role, weight):
    policies = {"t": policy(a=0.4, b=0.1), "u": policy()}
    before = copy.deepcopy(policies)
    neighbors = [{"domain_id": "b", "weight_delta": 0.2}, {"domain_id": "c", "weight_delta": -1}]
    card = RouteCard.load(CARD | {"role": role, "neighbors": neighbors})
    assert card.apply(policies) == {"t": policy(a=weight, b=0.3, c=0), "u": policy(a=1, b=0.7, c=0)}
    assert policies == before


@pytest.mark.parametrize(
    ("entry", "enabled", "trusted"),
    [
        (ENTRY, True, True),
        (ENTRY | {"status": "eval_candidate"}, True, False),
        ({"domain_id": "a", "status": "trusted_runtime"}, False, False),
        (ENTRY | {"domain_id": "other"}, False, False),
        (ENTRY | {"route_preference": {"primary_for": ["t"], "never_for": ["t"]}}, False, False),
    ],
)
def test_the_index_allows_only_what_it_says(entry, enabled, trusted):
    loaded = ConsumerIndex.load(index(entry))
    standing = loaded.resolve("a", "t")
    assert (standing.enabled, standing.trusted) == (enabled, trusted)
    assert (gates({"a": 1}, consumer_index=loaded)["route"].status == "pass") == enabled


@pytest.mark.parametrize(
    ("kind", "content", "field"),
    [
        (RouteCard, CARD | {"role": "boss"}, "role"),
        (RouteCard, CARD | {"route_card": "9.0.0"}, "route_card"),
        (RouteCard, CARD | {"neighbors": [{"weight_delta": 1}]}, "neighbors[0] has no 'domain_id'"),
        (RouteCard, [], "Give a mapping"),
        (ConsumerIndex, index(ENTRY | {"enabled": "true"}), "entries[0].enabled"),
        (ConsumerIndex, index(ENTRY | {"status": "fine"}), "entries[0].status"),
        (ConsumerIndex, index(ENTRY, ENTRY), "entries[1].domain_id repeats"),
    ],
)
def test_a_malformed_sidecar_names_its_file_and_field(kind, content, field):
    with pytest.raises(ConfigError, match=r"^side\.json:\d") as caught:
        kind.load(write("side.json", json.dumps(content, indent=1)))
    assert field in str(caught.value)


@pytest.mark.parametrize("name", ["../x", "sub/../../x", "..\\x", "C:x", "{here}/x", "link"])
def test_an_id_cannot_leave_its_folder(name, tmp_path):
    write("x.md", "outside")
    write("assets/a.md", "inside")
    if name == "link":
        if sys.platform == "win32":
            pytest.skip("links need a privilege")
        (tmp_path / "assets/link.md").symlink_to(tmp_path / "x.md")

    def plan(domain):
        fields = {"plan": 1, "task": "t", "assets": "assets"}
        return write("p.yaml", json.dumps(fields | {"policies": {"t": policy(**{domain: 1})}}))

    assert load_plan(plan("a")).assets == {"a": "inside"}
    with pytest.raises(ConfigError, match=r"p\.yaml:1: assets: the id .* leads out"):
        load_plan(plan(name.format(here=tmp_path)))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("task: tt", "task: no policy is for 'tt'"),
        ("task: t\noverrides: {aa: false}", "overrides.aa is in no policy"),
        ("task: t\nbudget: huge", "budget cannot be"),
        ("task: t\nreplay: {holdout: pass}", "unknown key 'replay'"),
        ("task: t\nassets: {a: gone.md}", "gone.md: there is no such file"),
    ],
)
def test_a_mistake_in_a_plan_is_named(line, message):
    with pytest.raises(ConfigError, match=message):
        load_plan(write("p.yaml", "plan: 1\npolicies: {t: {domains: [{id: a}]}}\n" + line))


def test_an_empty_plan_runs_no_gate_and_an_empty_route_never_falls_back():
    assert {result.status for result in gates().values()} == {"not_run"}
    found = gates({}, assets={"a": "text"})
    assert [found[name].status for name in ("route", "compose", "quality")] == ["fail"] * 3
    assert (found["compose"].details["accepted"], found["quality"].actual) == ([], 0.5)


@pytest.mark.parametrize(
    ("lead", "other", "conflict"),
    [
        *[(1, 0.8, True), (0.8, 0.6, True), (0.9, 0.7, True), (0.7, 0.9, True)],
        *[(100000.3, 100000.1, True), (1, 0.799999, False), (1, 1.200001, False)],
        *[(0.1, 0, False), (0, 0.1, False), (0.1, 0.001, True)],
    ],
)
def test_a_gap_of_exactly_two_tenths_is_a_conflict(lead, other, conflict):
    found = gates({"a": lead, "b": other})
    status = "fail" if conflict else "pass"
    assert (found["compose"].status, found["quality"].status) == (status, status)
    assert found["quality"].actual == (0.75 if conflict else 1)


def test_a_conflict_needs_both_domains_in_one_policy():
    for other, status in [(policy(a=1, b=1), "fail"), (policy(b=1), "pass")]:
        assert gates(policies={"t": policy(a=1, b=0.5), "u": other})["compose"].status == status


@pytest.mark.parametrize(
    ("advisors", "limit", "rejected", "quality"),
    [(2, 3, 0, "pass"), (3, 3, 1, "pass"), (5, 3, 3, "pass"), (6, 3, 4, "fail"), (6, 7, 0, "pass")],
)
def test_advisors_past_the_limit_are_rejected(advisors, limit, rejected, quality):
    found = gates({"a": 1} | {f"b{n}": 0.5 for n in range(advisors)}, max_sources=limit)
    assert len(found["compose"].details["rejected"]) == rejected
    assert (found["compose"].status, found["quality"].status) == ("pass", quality)


@pytest.mark.parametrize(
    ("profile", "shape", "status", "score"),
    [
        ("interactive", "answer-pattern", "pass", 1),
        ("code-review", "compact", "pass", 1),
        ("offline-audit", "full", "pass", 1),
        ("interactive", "scenario", "pass", 0.7),
        ("interactive", "poem", "fail", 0),
    ],
)
def test_projection(profile, shape, status, score):
    result = gates(budget=Budget.of(profile), shape=shape)["projection"]
    assert (result.status, result.actual) == (status, score)


@pytest.mark.parametrize(
    ("profile", "unit", "limit"),
    [
        *[("interactive", "tokens", 800), ("interactive", "chars", 2500)],
        *[("code-review", "tokens", 1200), ("code-review", "chars", 3500)],
        *[("interactive", "assets", 3), ("code-review", "assets", 8)],
        *[("offline-audit", "assets", 20), ({"maxTokens": 0, "maxChars": 9000}, "chars", 9000)],
    ],
)
def test_each_limit_of_a_budget(profile, unit, limit):
    for used in (limit, limit + 1):
        advisors = [{"text": ""}] * (used - 1) if unit == "assets" else [{unit: used - 1}]
        report = Budget.of(profile).measure([{"content": "x"}], advisors)
        assert (report.consumed[unit], report.over_budget) == (used, used > limit)


def test_cost_weighs_real_text_and_an_unread_asset_is_not_free():
    def cost(**assets):
        return gates({"a": 1, "b": 0.5}, assets=assets)["cost"]

    assert cost(a="x" * 2499, b="y").details["asset_details"][0]["estimated"]
    assert cost(a="x" * 2499, b="y").status == "pass"
    assert cost(a="x" * 2500, b="y").status == "fail"
    assert cost(a="x").status == "not_run"
    assert cost(a="x" * 2501).status == "fail"


def test_the_runner_runs_every_gate_and_trusts_no_nonsense():
    answers = [True, (False, "why"), None, 1, "yes", GateResult(name="odd", status="great")]
    report = run_gates({}, [lambda _: 1 / 0, sys.exit, *(lambda _, a=a: a for a in answers)])
    counts = [len(report.passed_gates), len(report.failed_gates), len(report.blocked_gates)]
    assert (report.overall, counts) == ("fail", [1, 1, 6])
    assert run_gates({}, []).overall == "not_run"
    assert not run_gates({}, [])
    assert run_gates({}, [lambda _: True])

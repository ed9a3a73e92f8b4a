import json

import pytest
from support.commands import write
from support.domains import domain, rule

from trialrun import ConfigError, assets

PERSONA = {
    "id": "editor",
    "schemaVersion": 1,
    "ruleOfSix": {"a": 3, "b": 1},
    "domains": [{"id": "d", "weight": 3}, {"id": "e"}],
}


def test_the_default_folder_is_in_the_home(tmp_path, monkeypatch):
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path))
    assert assets.list_domains() == []
    for name in ("b.kdna", "a.json", "notes.txt", "sub.json/c.json"):
        write(tmp_path / ".kdna" / name, json.dumps(domain(rule(), id=name)))
    assert assets.list_domains() == ["a.json", "b.kdna"]
    assert [assets.load_domain(name).id for name in ("a", "b", "a.json")] == [
        "a.json",
        "b.kdna",
        "a.json",
    ]


def test_a_batch_keeps_its_order_and_a_fallback_hides_no_broken_file(tmp_path):
    write(tmp_path / "own.json", json.dumps(domain(id="own")))
    write(tmp_path / "broken.json", "{")
    fallbacks = {name: domain(id=f"spare {name}") for name in ("own", "broken", "z")}
    batch = assets.load_domains(["z", "broken", "own", "onw"], tmp_path, fallbacks=fallbacks)
    assert [found.id for found in batch.loaded] == ["spare z", "own"]
    assert [skipped.name for skipped in batch.skipped] == ["broken", "onw"]
    assert "broken.json: this is not valid JSON" in batch.skipped[0].reason
    assert "there is no domain 'onw'" in batch.skipped[1].reason


@pytest.mark.parametrize("load", [assets.load_domain, assets.load_persona])
@pytest.mark.parametrize("name", ["../x", "../../x", "..\\x", "{root}/x", "C:x", "..", "", "x\0"])
def test_a_name_cannot_leave_its_folder(tmp_path, load, name):
    for place in ("x.json", "in/x.json", "in/personas/y.json"):
        write(tmp_path / place, json.dumps(PERSONA))
    with pytest.raises(ConfigError, match="is not the name of a"):
        load(name.format(root=tmp_path), tmp_path / "in")


@pytest.mark.parametrize(
    ("data", "field"),
    [
        ({"id": "d"}, "schemaVersion"),
        (domain() | {"x_eval": {"rules": {}}}, "x_eval.rules"),
        (domain(rule(when={"path": "x", "op": "ge", "value": 1})), "rules[0].condition.op"),
        (domain(rule(when={"path": "x", "op": "gt"})), "condition has no 'value'"),
        (domain(rule(when={"path": "x", "op": "gt", "value": True})), "condition.value"),
        (domain(rule(when={"path": "x", "op": "between", "min": 2, "max": 1})), "min above"),
        (domain(rule(when={"path": "x[]", "op": "eq", "value": 1})), "condition.path"),
        (domain(rule(), rule("5")), "rules[1].effect.value"),
        (domain(rule(multiplyby="n")), "multiplyBy"),
        (domain() | {"axioms": [{"id": "a", "effect": {"value": 1}}]}, "axioms[0] has no"),
        ([], "mapping"),
    ],
)
def test_a_malformed_domain_names_the_file_and_field(tmp_path, data, field):
    write(tmp_path / "bad.json", json.dumps(data))
    with pytest.raises(ConfigError, match=r"bad\.json") as caught:
        assets.load_domain("bad", tmp_path)
    assert field in str(caught.value)


@pytest.mark.parametrize(
    ("change", "field"),
    [
        ({"ruleOfSix": {"a": -1}}, "ruleOfSix.a"),
        ({"domains": [{"id": "d", "weight": "high"}]}, "domains[0].weight"),
        ({"domains": [{"id": "d"}, {"id": "d"}]}, "domains[1]"),
        ({"preferences": []}, "preferences"),
    ],
)
def test_a_malformed_persona_names_the_file_and_field(tmp_path, change, field):
    write(tmp_path / "personas/bad.json", json.dumps(PERSONA | change))
    with pytest.raises(ConfigError, match=r"bad\.json") as caught:
        assets.load_persona("bad", tmp_path)
    assert field in str(caught.value)


def test_a_persona_weighs_dimensions_and_domains(tmp_path):
    write(tmp_path / "personas/editor.json", json.dumps(PERSONA))
    fallbacks = {"cub": PERSONA | {"id": "cub"}, "editor": {}}
    assert assets.list_personas(tmp_path, fallbacks=fallbacks) == ["editor", "cub"]
    assert assets.load_persona("cub", tmp_path, fallbacks=fallbacks).id == "cub"
    evaluator = assets.Evaluator.from_persona(assets.load_persona("editor", tmp_path))
    domains = [domain(rule(40)), domain(rule(-40), id="e")]
    [result] = evaluator.score([{}], domains)
    assert (result.dimensions, result.score) == ({"a": 70, "b": 50}, 65)
    with pytest.raises(ConfigError, match="needs the domain 'e'"):
        evaluator.score([{}], domains[:1])

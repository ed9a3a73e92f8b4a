"""Small domains for tests."""


def rule(points=10, *, id="r", on=("a",), when=None, **effect):
    return {
        "id": id,
        "dimensions": list(on),
        "condition": when or {"path": "index", "op": "gte", "value": 0},
        "effect": {"value": points, **effect},
    }


def domain(*rules, id="d"):
    return {"id": id, "schemaVersion": 1, "x_eval": {"rules": list(rules)}}

import json

import pytest
from support.commands import trialrun, write
from support.domains import domain, rule


@pytest.fixture
def score(tmp_path):
    write(tmp_path / "d.json", json.dumps(domain(rule(10, multiplyBy="n"))))
    write(tmp_path / "e.json", json.dumps(domain(rule(-10), id="e")))
    write(tmp_path / "c.jsonl", '{"n": 1}\n{"n": 3}\n')
    write(tmp_path / "bad.json", '[{},\n"text"]')
    write(tmp_path / "none.json", "[]")
    return lambda line: trialrun("assets", "score", *line.split(), cwd=tmp_path)


@pytest.mark.parametrize("domains", ["d.json e.json", "d.json --domain e.json"])
def test_it_scores_by_every_domain(score, domains):
    done = score(f"c.jsonl --domain {domains} --dimensions a --json -")
    results = json.loads(done.stdout)["results"]
    assert (done.returncode, [result["score"] for result in results]) == (0, [50, 60])
    assert results[1]["triggered"][0] == {
        "domain": "d",
        "id": "r",
        "delta": 30,
        "dimensions": ["a"],
    }


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("bad.json --dimensions a", "bad.json:2: a candidate is"),
        ("none.json --dimensions a", "no candidates"),
        ("c.jsonl --dimensions b", "no rule scores b"),
        ("c.jsonl --dimensions a --json d.json", "d.json"),
    ],
)
def test_bad_input(score, line, said):
    done = score(f"{line} --domain d.json")
    assert done.returncode == 2
    assert said in done.stderr

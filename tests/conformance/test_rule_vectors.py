"""Rule scoring gives the results that kdna-eval 0.3.2 gave for the same inputs."""

import json

from trialrun.assets import Evaluator


def test_every_vector_gives_its_result(third_party_data):
    lines = (third_party_data / "rule-vectors.jsonl").read_text(encoding="utf-8").splitlines()
    assert len(lines) >= 120
    for number, vector in enumerate(map(json.loads, lines), 1):
        evaluator = Evaluator(*(vector[k] for k in ("dimensions", "defaults", "weights", "clamp")))
        results = evaluator.score(vector["candidates"], vector["domains"], vector["domain_weights"])
        got = [
            {
                "score": result.score,
                "dimensions": result.dimensions,
                "triggered": [[entry.domain, entry.id, entry.delta] for entry in result.triggered],
            }
            for result in results
        ]
        assert got == vector["expected"], f"line {number}"

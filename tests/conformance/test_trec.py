"""NIST's own test files give what trec_eval printed for them."""

import pytest

from trialrun.retrieval.trec.scoring import score_run

CUTOFFS = (5, 10, 15, 20, 30, 100, 200, 500, 1000)
FAMILIES = {"P": "P", "R": "recall", "nDCG": "ndcg_cut", "AP": "map_cut"}
NAMES = {
    "AP": "map",
    "RR": "recip_rank",
    "nDCG": "ndcg",
    "Rprec": "Rprec",
    **{f"{ours}@{k}": f"{theirs}_{k}" for ours, theirs in FAMILIES.items() for k in CUTOFFS},
    **{f"Success@{k}": f"success_{k}" for k in (1, 5, 10)},
}


@pytest.mark.parametrize("query", ["301", "302", "303", "all"])
def test_every_measure_equals_trec_evals(third_party_data, query):
    folder = third_party_data / "trec"
    rows = map(str.split, (folder / "out.test.aq").read_text().splitlines())
    printed = {row[0]: row[2] for row in rows if row[1] == query}
    scores = score_run(folder / "qrels.test", folder / "results.test", list(NAMES))
    values = scores.overall if query == "all" else scores.per_query[query]
    assert list(scores.per_query) == ["301", "302", "303"]
    assert {name: f"{value:.4f}" for name, value in values.items()} == {
        ours: printed[theirs] for ours, theirs in NAMES.items()
    }

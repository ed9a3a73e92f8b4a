import json

import pytest
from support.commands import write
from support.corpora import DECORATED, PLAIN, linked_corpus, related_queries

from trialrun import ConfigError, retrieval


def benchmark(queries, **options):
    file = write("queries.json", json.dumps(queries))
    return retrieval.run_benchmark(file, root="corpus", **options)


def test_every_link_of_500_documents_is_found_and_none_is_invented():
    incoming = linked_corpus(500, PLAIN + DECORATED)
    queries = related_queries(incoming | {"topic": {"x"}})
    found = {row["id"]: set(row["returned"]) for row in benchmark(queries).per_query}
    assert found == incoming | {"topic": set()}


@pytest.fixture
def ask():
    for name in ("adr-1-old", "adr-2-new", "adr-3-a", "adr-3-b"):
        write(f"corpus/{name}.md", "# Tokens")

    def run(retriever=None, **keys):
        query = {"id": "q", "tool": "search_artifacts", "category": "c", "query": "tokens"}
        return benchmark([query | keys], retriever=retriever)

    return run


def test_a_retriever_and_a_query_may_use_different_aliases(ask):
    relevant = ["ADR-2-NEW", "adr-2"]
    card = ask(lambda _: ["adr-2", "ADR-1"], relevant=relevant, must_not_return=["adr-1-old"])
    (row,) = card.per_query
    assert (row["returned"], row["violations"]) == (["adr-2", "ADR-1"], ["adr-1-old"])
    assert (row["r_at_1"], card.warnings) == (1, [])


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"must_not_return": ["adr-3"]}, "several documents: adr-3-a, adr-3-b"),
        ({"tool": "get_related", "query": "ADR-3"}, "several documents"),
        ({"must_not_return": ["adr-2-new"]}, "as relevant too"),
    ],
)
def test_a_name_that_could_hide_a_violation_is_refused(ask, keys, cause):
    with pytest.raises(ConfigError, match=cause):
        ask(relevant=["ADR-2"], **keys)


def test_an_exact_id_wins(ask):
    write("corpus/z.md", "---\nid: adr-3\n---\n# Other")
    assert ask(query="adr-3", relevant=["adr-3"]).per_query[0]["returned"][0] == "adr-3"

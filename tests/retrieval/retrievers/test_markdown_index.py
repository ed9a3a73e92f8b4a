import re
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from trialrun.retrieval.markdown import parse_document
from trialrun.retrieval.retrievers.markdown_index import SearchIndex, incoming_references


def documents(texts):
    return [parse_document(text, f"{name}.md", name) for name, text in sorted(texts.items())]


def search(texts, query, of_type=None):
    with closing(SearchIndex(documents(texts))) as index:
        return index.search(query, of_type)


TEXTS = {
    "1": "Rate-limiting and quotas",
    "2": "Limiting the rate",
    "3": "Un café—à Zürich, Straße",
    "4": "私は東京都でAPIを使う。",
    "5": "関東。京都",
    "6": "서울에서 हिन्दी Привет",
}


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ('"rate limiting', "12"),
        ("rate AND limiting", "1"),
        ("rate OR quotas", ""),
        ("rate NOT quotas", ""),
        ("rate -quotas", "1"),
        ("body:rate", ""),
        ("lim* rate-lim", "12"),
        ("imiting", ""),
        ("*", ""),
        ("CAFE zurich strasse", "3"),
        ("cafe\u0301", "3"),
        ("東京", "4"),
        ("京都", "45"),
        ("京東", ""),
        ("apiを 使う", "4"),
        ("서울 हिन् привет", "6"),
    ],
)
def test_a_query_is_searched_as_words(query, expected):
    assert sorted(search(TEXTS, query)) == list(expected)


@given(st.text(), st.text())
def test_any_text_finds_itself_unless_it_has_no_words(text, noise):
    texts = {"a": f"x {text}"}
    assert search(texts, f"x {text}") == ["a"]
    assert search(texts, f"{noise} absentword") == []


WORDS = st.text('abAB "*-():^', max_size=12)


@given(st.lists(WORDS, min_size=1, max_size=5), WORDS)
def test_it_matches_as_a_plain_prefix_search_does(bodies, query):
    def has(body, word):
        return re.search(rf"\b{word}", body, re.IGNORECASE)

    texts = {str(number): f"x {body}" for number, body in enumerate(bodies)}
    words = re.findall(r"\w+", query)
    expected = [name for name in texts if words and all(has(texts[name], w) for w in words)]
    assert sorted(search(texts, query)) == expected


def test_fields_rank_by_weight_and_ties_by_path():
    def text(name, title="x", tag="x", heading="x", body="x"):
        return f"---\nid: {name}\ntags: [{tag}]\n---\n# {title}\n## {heading}\n{body}"

    texts = {
        "a": text("z", body="kiwi"),
        "b": text("y", body="kiwi"),
        "c": text("heading", heading="kiwi"),
        "kiwi/k": text("path"),
        "l": text("tag", tag="kiwi"),
        "m": text("title", title="kiwi"),
        "n": text("kiwi"),
    }
    assert search(texts, "kiwi") == ["kiwi", "title", "tag", "path", "heading", "z", "y"]


def test_a_type_filters_the_search():
    texts = {"a": "kiwi", "b": "---\ntype: design\n---\nkiwi"}
    assert search(texts, "kiwi", "design") == ["b"]


def test_references_rank_by_heading_and_then_by_id():
    texts = {
        "T": "## Supersedes\n- T",
        "a": "## Supersedes\n- `T`: the old way",
        "b": "Related Decisions\n---\n1. [Tokens](T.md)\n## Supersedes\n- T",
        "c": "## related decisions ##\n### Older\na, T",
        "d": "## Related Requirements\n* T",
        "e": "## Related Decisions\n- T-2\n```\n- T\n```\n## Notes\n- T",
        "f": "```\n## Supersedes\n```\n- T",
    }
    assert incoming_references(documents(texts)) == {"T": ["d", "b", "c", "a"], "a": ["c"]}


def test_an_absent_id_costs_a_list_only_its_own_link():
    texts = {"ADR-002": "x", "a": "## Supersedes\n- ADR-9, ADR-002"}
    texts |= {"b": "## Supersedes\n- Unlike, ADR-002"}
    assert incoming_references(documents(texts)) == {"ADR-002": ["a"]}


def test_the_document_that_a_query_names_is_first_unless_it_is_of_another_type():
    texts = {"adr-7-keys": "---\ntype: decision\n---\n" + "Long. " * 90}
    texts |= {"adr-70": "---\ntype: note\n---\n# ADR-7\nADR-7, ADR-7", "x": "y", "z": "y"}
    assert search(texts, " Adr-7") == ["adr-7-keys", "adr-70"]
    assert search(texts, "ADR-7", "note") == ["adr-70"]

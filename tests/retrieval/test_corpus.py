import hashlib
from pathlib import Path

import pytest
from support.commands import write

from trialrun.core.errors import ConfigError
from trialrun.retrieval.corpus import corpus_hash, load_corpus

TEXT = "---\nid: A-1\ntype: decision\ntags: [café, 1.10]\n---\n# Title\n\n## Part\n\nBody\n"


def test_the_hash_sorts_by_components_and_leaves_hidden_files_out():
    for name in ("a-b.md", "a/z.md", ".draft.md", ".git/x.md", "notes.txt"):
        write(f"c/{name}", name)
    expected = hashlib.sha256(b"a/z.md\0a/z.md\0a-b.md\0a-b.md\0").hexdigest()
    assert corpus_hash("c") == f"sha256:{expected}"
    assert load_corpus("c").aliases.ids == {"z", "a-b"}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_marks_and_line_endings_change_nothing(encoding, ending):
    Path("a.md").write_bytes(TEXT.replace("\n", ending).encode(encoding))
    (found,) = load_corpus(".").documents
    assert (found.id, found.type, found.tags) == ("A-1", "decision", ("café", "1.10"))
    assert (found.title, found.headings, found.body) == ("Title", ("Part",), "Body")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("# No front matter", "note"),
        ("", "note"),
        ("---\n---\nEmpty", "note"),
        ("---\nid: 007\n---", "007"),
        ("---\nid: 1.10\n---", "1.10"),
    ],
)
def test_the_id_is_text_and_defaults_to_the_stem(text, expected):
    write("note.md", text)
    assert load_corpus(".").aliases.ids == {expected}


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"---\nid: A\n# Title", "bad.md:1: the front matter never ends"),
        (b"---\nid: A\ntitle: a: b\n---\n", "bad.md:3: this is not valid YAML"),
        (b"---\n- A\n---\n", "bad.md:1: the front matter is not a mapping"),
        (b"---\nid: A\nid: B\n---\n", "bad.md:3: the key 'id' is repeated"),
        (b"---\nid: [A]\n---\n", "bad.md:2: id is"),
        ("Где мой заказ? Произошла ошибка".encode("cp1251"), "bad.md:1: this is not UTF-8"),
    ],
)
def test_a_broken_file_is_refused_by_name(data, cause):
    Path("bad.md").write_bytes(data)
    with pytest.raises(ConfigError, match=cause):
        load_corpus(".")


def test_two_documents_with_one_id_are_both_named():
    write("c/one.md", "---\nid: two\n---\n")
    write("c/two.md", "Text")
    with pytest.raises(ConfigError, match=r"two\.md: the id 'two' is also that of .*one\.md"):
        load_corpus("c")


def test_a_missing_or_empty_folder_is_refused():
    with pytest.raises(ConfigError, match="no such folder"):
        load_corpus("absent")
    with pytest.raises(ConfigError, match=r"no \.md files"):
        load_corpus(".")


def test_markdown_under_another_suffix_draws_a_warning():
    write("a.md", "A")
    write("b.markdown", "B")
    (warning,) = load_corpus(".").warnings
    assert "b.markdown" in warning

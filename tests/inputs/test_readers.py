import csv
import io
import os
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from trialrun.core.errors import ConfigError
from trialrun.inputs.envfile import load_env_file
from trialrun.inputs.rows import json_items, json_lines
from trialrun.inputs.tables import table_rows
from trialrun.inputs.text import decode_text, read_text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
def test_marked_encodings(encoding):
    assert decode_text("café".encode(encoding), "f") == "café"


def test_unreadable_files_are_named_with_the_cause():
    with pytest.raises(ConfigError, match=r"f:2: .*Windows-1252"):
        decode_text("a\ncafé!".encode("cp1252"), "f")
    with pytest.raises(ConfigError, match="UTF-16"):
        decode_text("ab".encode("utf-16-le"), "f")
    with pytest.raises(ConfigError, match="gone: there is no such file"):
        read_text("gone")
    with pytest.raises(ConfigError, match="it is a folder"):
        read_text(".")


def test_json_lines_reports_each_bad_line_and_goes_on():
    lines = ['"a\u2028b"', "", "{", '{"a":1,"a":2}', "NaN", "[" * 300 + "]" * 300, r'"\ud800"']
    problems = []
    assert list(json_lines("\r\n".join(lines), "f", problems)) == [(1, "a\u2028b"), (7, "\ud800")]
    assert [problem.line for problem in problems] == [3, 4, 5, 6]


def test_json_items_have_lines():
    problems = []
    assert list(json_items('[\n {"a":\n1},\n 2\n]\n', "f", problems)) == [(2, {"a": 1}), (4, 2)]
    assert not problems


@pytest.mark.parametrize("text", ["[1,]", "[1 2]", "[1", "[1] [2]", "{}", ""])
def test_broken_json_lists(text):
    problems = []
    list(json_items(text, "f", problems))
    assert len(problems) == 1


cells = st.text(alphabet='ab,;\t"\n 0\0é', max_size=6).map(lambda text: text + "x")


@given(st.lists(st.lists(cells, min_size=2, max_size=2)), st.sampled_from(",;\t"))
def test_tables_read_what_the_csv_module_writes(rows, separator):
    rows = [["input", "note"], *rows]
    csv.writer(text := io.StringIO(), delimiter=separator).writerows(rows)
    assert [row for _, row in table_rows(text.getvalue(), "f.csv", [])] == rows


def test_env_file_never_overrides(monkeypatch):
    monkeypatch.setattr(os, "environ", {"KEPT": "mine"})
    Path(".env").write_text('KEPT=theirs\r\nexport ADDED="a b"\r\n', encoding="utf-8-sig")
    load_env_file(".env", required=True)
    assert os.environ == {"KEPT": "mine", "ADDED": "a b"}


def test_env_file_problems_quote_no_secret():
    load_env_file(".env", required=False)
    with pytest.raises(ConfigError, match="no such file"):
        load_env_file(".env", required=True)
    Path(".env").write_text('\nKEY="hunter2\n')
    with pytest.raises(ConfigError, match=r"\.env:2") as caught:
        load_env_file(".env", required=True)
    assert "hunter2" not in str(caught.value)

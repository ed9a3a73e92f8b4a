import csv
import io
import os
from pathlib import Path

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from trialrun.assets.containers import read_asset
from trialrun.core.errors import ConfigError
from trialrun.inputs.envfile import load_env_file
from trialrun.inputs.rows import json_items, json_lines
from trialrun.inputs.tables import table_rows
from trialrun.inputs.text import decode_text, read_text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
def test_marked_encodings(encoding):
    assert decode_text("café".encode(encoding), "f") == "café"


def test_unreadable_files_are_named_with_the_cause():
    with pytest.raises(ConfigError, match="f:2: this starts as UTF-8"):
        decode_text(b"\xef\xbb\xbfa\ncaf\xe9!", "f")
    with pytest.raises(ConfigError, match="not text"):
        decode_text(bytes(64), "f")
    with pytest.raises(ConfigError, match="a workbook"):
        decode_text(b"PK\x03\x04\xe9", "f")
    with pytest.raises(ConfigError, match="gone: there is no such file"):
        read_text("gone")
    with pytest.raises(ConfigError, match="it is a folder"):
        read_text(".")


@pytest.mark.parametrize(
    "text",
    [
        "It’s “fine” – £5, 20 °C, €3 … word—word",
        "Größe: 3 m², „Spaß“ für Übergrößen",
        "Où est le « café\xa0» ? Ça coûte très cher à Noël, cœur naïf, créée",
        "le type d’image",
        "¿Cuánto cuesta? ¡El 1.º año sí!",
        "Você não tem opções às três, é amanhã",
        "Perché è così? Però più città",
        "Blåbær på Ærø; räksmörgås; päättää",
    ],
)
def test_western_text_is_read_as_windows_1252(text):
    told = []
    assert decode_text(text.encode("cp1252"), "f", told.append) == text
    assert [problem.file for problem in told] == ["f"]


LEGACY = {
    "cp1251": ["ошибка", "да", "я"],
    "koi8_r": ["ошибка"],
    "cp1250": ["błąd", "dziękuję", "być", "počet", "děkuji", "při", "első", "greşit", "dobrý"],
    "cp1253": ["λάθος"],
    "cp1254": ["yanlış", "değil"],
    "shift_jis": ["エラー", "日本", "東京です"],
    "gbk": ["错误", "是"],
    "mac_roman": ["café", "schön", "España", "información", "día", "don’t", "“no”", "voilà"],
    "cp850": ["café", "Käse", "año"],
}


@pytest.mark.parametrize("encoding", LEGACY)
def test_other_encodings_are_never_taken_for_it_in_silence(encoding):
    for word in LEGACY[encoding]:
        data, told = f"input\nsay,{word}\n".encode(encoding), []
        try:
            misread = decode_text(data, "f", told.append).split(",")[1].strip()
        except ConfigError as error:
            told += error.problems
        else:
            assert f'as in "{misread[:3]}' in told[0].message
        assert "Save it as UTF-8" in told[0].message
        assert decode_text(data, "f", told.pop, encoding) == f"input\nsay,{word}\n"
        assert told


@pytest.mark.parametrize(
    ("text", "encoding"), [("Где заказ?", "cp1251"), ("注文はどこ", "shift_jis")]
)
def test_a_file_in_another_script_is_refused(text, encoding):
    with pytest.raises(ConfigError, match=r"f:2: .*encoding is unknown"):
        decode_text(f"input\n{text * 5}\n".encode(encoding), "f")


@given(st.text(), st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-32-be"]))
@example("Ã©tÃ©\n", "utf-8")
def test_unicode_is_never_misread(text, encoding):
    assert decode_text(f"input\n{text}".encode(encoding), "f") == f"input\n{text}"


def test_a_named_encoding_must_exist_and_fit():
    with pytest.raises(ConfigError, match="f: 'klingon' is not a known encoding"):
        decode_text(b"a", "f", encoding="klingon")
    with pytest.raises(ConfigError, match="f:2: this is said to be UTF-8, but byte 0xe9"):
        decode_text(b"a\ncaf\xe9!", "f", encoding="utf-8")


def test_utf_8_mixed_with_it_shows_garbled_in_the_warning():
    told = []
    decode_text("input\ncafé\n".encode() + b"cr\xe8me and more", "f", told.append)
    assert 'as in "cafÃ©"' in told[0].message


def test_the_warning_about_an_env_file_quotes_no_value(monkeypatch):
    monkeypatch.setenv("PASSWORD", "set")
    Path(".env").write_bytes("PASSWORD=sésame".encode("cp1252"))
    with pytest.warns(UserWarning, match="Windows-1252") as caught:
        load_env_file(".env", required=True)
    assert "same" not in str(caught[0].message)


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


def test_a_legacy_env_file_is_a_warning_that_quotes_no_secret(monkeypatch):
    monkeypatch.setattr(os, "environ", {})
    Path(".env").write_text("KEY=hunter2é\n", encoding="cp1252")
    with pytest.warns(UserWarning, match="Windows-1252") as told:
        load_env_file(".env", required=True)
    assert os.environ == {"KEY": "hunter2é"}
    assert (told[0].filename, told[0].lineno) == (".env", 0)


def test_a_legacy_asset_is_a_warning():
    Path("menu.md").write_text("A café.", encoding="cp1252")
    with pytest.warns(UserWarning, match="Windows-1252"):
        assert read_asset("menu.md").text == "A café."


def test_checks_named_below_the_header_are_refused():
    text = "Input,Checks\ninput,expect.output.notContains\nI expect.so,b"
    with pytest.raises(ConfigError, match=r"f.csv:2: .* would not run"):
        list(table_rows(text, "f.csv", [], known=["input"]))

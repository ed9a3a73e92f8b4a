"""Workbooks are written by XlsxWriter, which shares no code with the reader."""

import io
import re
import zipfile
from datetime import datetime, time, timedelta
from pathlib import Path

import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st

from trialrun import ConfigError, load_cases, parse_suite
from trialrun.inputs import workbooks
from trialrun.inputs.cell_formats import shown

TABLE = [["name", "input", "expect.output.notContains"], ["a", "one", "x"], ["b", "two", "y"]]
MOMENT = datetime(2024, 3, 5, 14, 7, 9)


def workbook(rows=TABLE, change=None, **options):
    with xlsxwriter.Workbook(out := io.BytesIO(), {"in_memory": True, **options}) as book:
        sheet = book.add_worksheet("Cases")
        for line, cells in enumerate(rows):
            sheet.write_row(line, 0, cells)
        if change:
            change(book, sheet)
    return out.getvalue()


def edited(data, part, edit):
    with (
        zipfile.ZipFile(io.BytesIO(data)) as old,
        zipfile.ZipFile(out := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as new,
    ):
        for name in old.namelist():
            content = edit(old.read(name)) if name.endswith(part) else old.read(name)
            if content is not None:
                new.writestr(name, content)
    return out.getvalue()


def suite_of(data, dataset="d.xlsx"):
    text = (
        f"trialrun: 1\nagent: {{command: cat}}\ndataset: {dataset}\nexpect: {{tokens: {{max: 9}}}}"
    )
    return parse_suite(text, read_file=lambda path: data)


def inputs_of(data, dataset="d.xlsx"):
    return [case.input for case in suite_of(data, dataset).cases]


@pytest.mark.parametrize("options", [{}, {"in_memory": False, "constant_memory": True}])
def test_a_sheet_gives_the_cases_of_its_csv(options):
    rows = [[" Name", "INPUT", "code"], ["a", " é\r\n🙂 _x000D_ x005F_", "007"], [], ["b", "=x"]]
    Path("d.xlsx").write_bytes(workbook(rows, strings_to_formulas=False, **options))
    Path("d.csv").write_bytes('name,input,code\na," é\n🙂 _x000D_ x005F_",007\nb,=x,'.encode())
    cases = load_cases("d.xlsx")
    assert cases == load_cases("d.csv")
    assert [(case.file, case.line) for case in cases] == [("d.xlsx", 2), ("d.xlsx", 4)]


SHOWN = [
    (7, "General", "7"),
    (0.1 + 0.2, "General", "0.3"),
    (-0.00001, "General", "-0.00001"),
    (123456789012, "@", "123456789012"),
    (True, "General", "TRUE"),
    (7, "000", "007"),
    (1.1, "0.00", "1.10"),
    (2.675, "0.00", "2.68"),
    (0.5, "#.0#", ".5"),
    (0.07, "0%", "7%"),
    (0.125, "0.0%", "12.5%"),
    (1234567.5, "#,##0", "1,234,568"),
    (1234567, '0.0,,"M"', "1.2M"),
    (-1234.5, "$#,##0.00", "-$1,234.50"),
    (-5, "0.00_);[Red](0.00)", "(5.00)"),
    (0, '_(* #,##0_);_(* (#,##0);_(* "-"??_);_(@_)', "-"),
    (9.5, "0.00\\ [$€-407]", "9.50 €"),
    (12345678, "000-00-0000", "012-34-5678"),
    (99999, "0.00E+00", "1.00E+05"),
    (MOMENT, "yyyy-mm-dd hh:mm:ss", "2024-03-05 14:07:09"),
    (MOMENT, "dd.mm.yy", "05.03.24"),
    (MOMENT, "[$-409]dddd, mmm d, yyyy;@", "Tuesday, Mar 5, 2024"),
    (time(14, 7), "h:mm AM/PM", "2:07 PM"),
    (timedelta(hours=30, minutes=5), "[h]:mm", "30:05"),
]
INEXACT = [
    (MOMENT.date(), 14, "2024-03-05"),
    (MOMENT.date(), 31, "2024-03-05"),
    (MOMENT, "[$-407]d mmmm", "2024-03-05 14:07:09"),
    (1.5, "# ?/?", "1.5"),
    (12, ";;;", "12"),
    (12, "[<10]0;0.0", "12"),
]


@pytest.mark.parametrize("date_1904", [False, True])
def test_cells_are_the_text_that_was_shown(date_1904):
    def change(book, sheet):
        for line, (value, code, _) in enumerate(SHOWN + INEXACT, 1):
            sheet.write_row(line, 0, [f"n{line}", value], book.add_format({"num_format": code}))

    suite = suite_of(workbook([["name", "input"]], change, date_1904=date_1904))
    assert [case.input for case in suite.cases] == [text for *_, text in SHOWN + INEXACT]
    [warning] = suite.origin.warnings
    assert f"{len(INEXACT)} cells does not settle the text, so B{len(SHOWN) + 2} was" in warning


def test_a_formula_gives_its_stored_result():
    def change(book, sheet):
        sheet.write_formula("B2", "=1+1", None, 2)
        sheet.write_formula("B3", '="t"&"wo"', None, "two")
        sheet.write_formula("C3", '=""', None, "EMPTY")

    data = edited(workbook(change=change), "sheet1.xml", lambda xml: xml.replace(b"EMPTY", b""))
    assert inputs_of(data) == ["2", "two"]
    assert suite_of(data).cases[1].scorers == ()


def test_titles_merged_cells_and_hidden_parts():
    def change(book, sheet):
        sheet.merge_range("A1:C1", "Refunds")
        sheet.merge_range("C4:C5", "secret")
        sheet.set_row(4, options={"hidden": True})
        sheet.set_column("C:C", options={"hidden": True})
        book.add_worksheet("Empty")

    suite = suite_of(workbook([[], [], *TABLE], change))
    assert [case.scorers[0].texts for case in suite.cases] == [("secret",)] * 2
    rows, columns, title = suite.origin.warnings
    assert rows.startswith("d.xlsx:5: read 1 hidden row")
    assert "1 hidden column too, from C" in columns
    assert 'as a title: "Refunds"' in title


def second_sheet(book, sheet):
    book.add_worksheet("2024").write_column("A1", ["input", "other"])


def test_a_sheet_is_chosen_by_name():
    data = workbook(change=second_sheet)
    assert inputs_of(data, "{path: d.xlsx, sheet: 2024}") == ["other"]
    assert inputs_of(data, "{path: d.xlsx, sheet: cases}") == ["one", "two"]
    with pytest.raises(ConfigError, match=r"no sheet 'Case'\. Did you mean 'Cases'"):
        suite_of(data, "{path: d.xlsx, sheet: Case}")
    with pytest.raises(ConfigError, match="has no sheets"):
        suite_of("input\na", "{path: d.csv, sheet: Cases}")


def formula(*value):
    return workbook(change=lambda book, sheet: sheet.write_formula("C2", "=A9", None, *value))


REFUSED = {
    "several sheets: Cases, 2024": lambda: workbook(change=second_sheet),
    "d.xlsx:2: the cell C2 has a formula that was never": formula,
    "C2 has a formula": lambda: formula(""),
    "C2 shows the error #N/A": lambda: formula("#N/A"),
    "B2:C2 are merged": lambda: workbook(change=lambda _, s: s.merge_range("B2:C2", "x")),
    "C1:C2 are merged": lambda: workbook(change=lambda _, s: s.merge_range("C1:C2", "x")),
    "column F has no name": lambda: workbook(change=lambda _, s: s.write("F3", "note")),
    "may be data": lambda: workbook([TABLE[1], TABLE[0], TABLE[2]]),
    "no rows": lambda: workbook([]),
    "damaged": lambda: workbook()[:-100],
    "damaged .*sheet2": lambda: edited(workbook(change=second_sheet), "sheet2.xml", lambda _: None),
    "has a password": lambda: b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(500),
    "end its name in .csv": lambda: b"input\na",
    "Return bytes": lambda: "input\na",
    "unpacks to": lambda: edited(workbook(), "sheet1.xml", lambda xml: xml + b" " * 17 * 2**20),
}


@pytest.mark.parametrize("message", REFUSED)
def test_nothing_is_lost_in_silence(message):
    with pytest.raises(ConfigError, match=message):
        suite_of(REFUSED[message]())


def test_a_sheet_that_spans_too_much_is_refused(monkeypatch):
    monkeypatch.setattr(workbooks, "MAX_CELLS", 8)
    with pytest.raises(ConfigError, match="spans over 8 cells"):
        suite_of(workbook())


def test_a_wrong_dimension_hides_no_row():
    data = edited(workbook(), "sheet1.xml", lambda xml: xml.replace(b"A1:C3", b"A1:A2"))
    assert inputs_of(data) == ["one", "two"]


def varied(book, sheet):
    sheet.merge_range("C2:C3", "x")
    sheet.write("B2", 1.5, book.add_format({"num_format": "0.00"}))
    sheet.set_row(1, options={"hidden": True})


VARIED = workbook(change=varied)


@settings(max_examples=60)
@given(
    st.sampled_from(["sheet1.xml"] * 4 + ["styles.xml", "workbook.xml", "Strings.xml", ".rels"]),
    st.randoms(use_true_random=False),
    st.sampled_from(["", "0", "-1", "9" * 400, "1e999", "d", "b", "e", "A:A", "2:9", "ZZZ1", "<"]),
)
def test_any_damage_gives_cases_or_a_placed_error(part, random, value):
    def damage(xml):
        start, end = random.choice(
            [m.span() for m in re.finditer(rb'(?<==")[^"]*|(?<=<v>)[^<]*', xml)]
        )
        return xml[:start] + value.encode() + xml[end:]

    try:
        assert suite_of(edited(VARIED, part, damage)).cases
    except ConfigError as error:
        assert error.problems[0].file == "d.xlsx"  # noqa: PT017


CODES = [*'0#?.,%;/@"\\_*[]ymdhs -', "E+00", "[h]", "AM/PM", "General", "[$-409]", "[Red]", "s.00"]


@given(st.floats(allow_nan=False) | st.integers(), st.lists(st.sampled_from(CODES)).map("".join))
def test_any_format_gives_some_text(number, code):
    assert shown(number, code, datetime(1899, 12, 30))[0]


def test_a_number_that_lost_digits_is_a_warning():
    Path("d.xlsx").write_bytes(workbook([["input"], [411111111111111], [4111111111111110]]))
    with pytest.warns(UserWarning, match="1 cell .* A3 was read as 4111111111111110"):
        load_cases("d.xlsx")

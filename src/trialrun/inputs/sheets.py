"""One sheet of an .xlsx workbook, as text. What a cell holds is read, or is a problem.

Importing this imports openpyxl.
"""

import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from openpyxl.cell.read_only import ReadOnlyCell
from openpyxl.reader.excel import ExcelReader
from openpyxl.utils import get_column_letter

# The public read-only sheet hides merged cells, hidden rows and formulas that have no value.
from openpyxl.worksheet._reader import FORMULA_TAG, VALUE_TAG, WorkSheetParser
from openpyxl.xml.constants import SHARED_STRINGS, SHEET_MAIN_NS
from openpyxl.xml.functions import iterparse

from trialrun.core.errors import ConfigError, Problem
from trialrun.core.values.text import shorten, suggest
from trialrun.inputs import cell_formats
from trialrun.inputs.files import in_bytes

MAX_UNPACKED_BYTES = 512 * 2**20
# Past the allowance, a workbook may unpack to this many times its size.
UNPACKED_ALLOWANCE = 16 * 2**20
MAX_PACKING = 200

_NS = f"{{{SHEET_MAIN_NS}}}"
_ESCAPE = re.compile("_x([0-9A-Fa-f]{4})_")
# The built-in formats that show a date in the way of the computer's own country.
_LOCAL_DATES = frozenset((14, 22, *range(27, 37), *range(50, 59), *range(71, 82)))
_AGAIN = "Open it in a spreadsheet program, and save it as an Excel Workbook (.xlsx)."


@dataclass(slots=True)
class Sheet:
    """Rows and columns count from 1. `rows` has only the cells that are not empty."""

    name: str
    rows: dict[int, dict[int, str]] = field(default_factory=dict)
    # First column, first row, last column and last row.
    merged: list[tuple[int, int, int, int]] = field(default_factory=list)
    hidden_rows: list[int] = field(default_factory=list)
    hidden_columns: list[range] = field(default_factory=list)
    # Cells whose text may not be what was shown, as row and column.
    inexact: list[tuple[int, int]] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)


def cell_name(row: int, column: int) -> str:
    return f"{get_column_letter(column)}{row}"


def read_sheet(data: bytes, file: str, name: str | None) -> Sheet:
    """Without a name, the one sheet that is not empty. Raises `ConfigError`."""
    if data.startswith(b"\xd0\xcf\x11\xe0"):
        message = "this has a password, or is an old .xls file. Save it as .xlsx with no password."
        raise ConfigError(Problem(message, file))
    if not data.startswith(b"PK"):
        message = "this is not an .xlsx workbook. If it is a table of text, end its name in .csv."
        raise ConfigError(Problem(message, file))
    try:
        _limit_size(data, file)
        # They are about features that would be lost on saving.
        with warnings.catch_warnings(action="ignore"):
            book = _Book(data, file)
            return book.sheet(book.choose(name))
    except ConfigError:
        raise
    # Damaged bytes surface as the errors of whichever parser met them: ZIP, zlib, XML or openpyxl.
    except Exception as error:
        cause = shorten(str(error.__cause__ or error).partition("\n")[0].rstrip("."), 120)
        message = f"this workbook is damaged ({cause or type(error).__name__}). {_AGAIN}"
        raise ConfigError(Problem(message, file)) from None


def _limit_size(data: bytes, file: str) -> None:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        entries = archive.infolist()
        size = sum(entry.file_size for entry in entries)
        if size > min(MAX_UNPACKED_BYTES, max(UNPACKED_ALLOWANCE, MAX_PACKING * len(data))):
            message = (
                f"this workbook unpacks to {size:,} bytes. The limit is "
                f"{in_bytes(MAX_UNPACKED_BYTES)}, and {MAX_PACKING} times its own size. "
                "Save the sheet as CSV."
            )
            raise ConfigError(Problem(message, file))
        # Other methods are unpacked whole, whatever size an entry claims.
        if any(entry.compress_type not in (0, zipfile.ZIP_DEFLATED) for entry in entries):
            raise ValueError("it is not packed as workbooks are")
        if damaged := archive.testzip():
            raise ValueError(f"{damaged} does not match its checksum")


class _Reader(ExcelReader):
    def read_strings(self) -> None:
        """As they are written: openpyxl undoes one escape, after which the rest are ambiguous."""
        package: Any = self.package
        if (part := package.find(SHARED_STRINGS)) is not None:
            with self.archive.open(part.PartName[1:]) as source:
                for _, node in iterparse(source):
                    if node.tag == f"{_NS}si":
                        runs = (*node.iterfind(f"{_NS}t"), *node.iterfind(f"{_NS}r/{_NS}t"))
                        self.shared_strings.append("".join(run.text or "" for run in runs))
                        node.clear()


class _Parser(WorkSheetParser):
    def parse_cell(self, element: Any) -> Any:
        cell: Any = super().parse_cell(element)
        cell["is_formula"] = element.find(FORMULA_TAG) is not None
        if cell["data_type"] == "str" and element.find(VALUE_TAG) is not None:
            cell["value"] = ""
        return cell


class _Book:
    def __init__(self, data: bytes, file: str) -> None:
        self.file = file
        self.reader: Any = _Reader(io.BytesIO(data), True, data_only=True, keep_links=False)
        self.reader.read()
        self.parts = {
            sheet.name: link.target
            for sheet, link in self.reader.parser.find_sheets()
            if "chartsheet" not in link.Type
        }
        settings = self.reader.archive.read(self.reader.parser.workbook_part_name)
        # Programs that cannot calculate store 0 for each formula, and ask for this.
        self.is_stale = re.search(rb'fullCalcOnLoad="(1|true)"', settings) is not None
        self._formats: dict[int, str] = {}

    def choose(self, name: str | None) -> str:
        if not self.parts:
            raise ValueError("it has no sheet, or is in the Strict Open XML format")
        if name is not None:
            for known in self.parts:
                if known.strip().casefold() == name.strip().casefold():
                    return str(name if name in self.parts else known)
            message = f"this workbook has no sheet '{name}'. {suggest(name, self.parts)}"
            raise ConfigError(Problem(message, self.file))
        used = [name for name in self.parts if any(self._cells(self._parser(name)))]
        if len(used) > 1:
            message = (
                f"this workbook has several sheets: {', '.join(used)}. "
                f"Name one in the dataset, as in {{path: ..., sheet: {used[0]}}}."
            )
            raise ConfigError(Problem(message, self.file))
        return str((used or list(self.parts))[0])

    def sheet(self, name: str) -> Sheet:
        sheet, parser = Sheet(name), self._parser(name)
        for cell in self._cells(parser):
            row, column = cell["row"], cell["column"]
            cells = sheet.rows.setdefault(row, {})
            if column in cells or row < 1:
                raise ValueError(f"the cell {cell_name(row, column)} is out of place")
            cells[column] = self._text(cell, sheet)
        merged = parser.merged_cells.mergeCell if parser.merged_cells else ()
        sheet.merged = [area.bounds for area in merged]
        rows, columns = parser.row_dimensions, parser.column_dimensions.values()
        sheet.hidden_rows = [int(row) for row in rows if _is_hidden(rows[row])]
        sheet.hidden_columns = [
            range(int(one["min"]), int(one["max"]) + 1) for one in columns if _is_hidden(one)
        ]
        return sheet

    def _parser(self, name: str) -> Any:
        source = self.reader.archive.open(self.parts[name])
        return _Parser(source, self.reader.shared_strings, data_only=True)

    def _cells(self, parser: Any) -> Iterator[dict[str, Any]]:
        for _, cells in parser.parse():
            yield from (one for one in cells if one["is_formula"] or one["value"] not in (None, ""))

    def _text(self, cell: dict[str, Any], sheet: Sheet) -> str:
        value, place = cell["value"], (cell["row"], cell["column"])
        if cell["is_formula"] and (value is None or (self.is_stale and str(value) == "0")):
            complaint = f"has a formula that was never calculated. {_AGAIN}"
        elif cell["data_type"] == "e":
            complaint = f"shows the error {value}. Correct it."
        elif isinstance(value, bool):
            return str(value).upper()
        elif isinstance(value, str):
            return _unescaped(value)
        elif isinstance(value, int | float):
            code = self._format(cell["style_id"], sheet.name)
            text, is_exact = cell_formats.shown(value, code, self.reader.wb.epoch)
            if not is_exact:
                sheet.inexact.append(place)
            return text
        else:
            sheet.inexact.append(place)
            return cell_formats.iso(value) if isinstance(value, datetime) else str(value)
        message = f"the cell {cell_name(*place)} {complaint}"
        sheet.problems.append(Problem(message, self.file, cell["row"]))
        return "?"

    def _format(self, style: int, sheet: str) -> str:
        if style not in self._formats:
            cell = ReadOnlyCell(self.reader.wb[sheet], 1, 1, None, style_id=style or 0)
            is_local = cell.style_array.numFmtId in _LOCAL_DATES
            self._formats[style] = f"{cell_formats.LOCAL_DATE}d" if is_local else cell.number_format
        return self._formats[style]


def _is_hidden(attributes: dict[str, str]) -> bool:
    return attributes.get("hidden") in ("1", "true")


def _unescaped(text: str) -> str:
    if "_x" in text:
        text = _ESCAPE.sub(lambda found: chr(int(found[1], 16)), text)
        text = text.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")
    # A line break inside a cell reads the same whichever system saved the file.
    return text.replace("\r\n", "\n").replace("\r", "\n")

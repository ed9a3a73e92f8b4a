"""Reads judgements and runs a piece at a time. A line is understood, or refused by its number.

Ids stay UTF-8 bytes, and sort as trec_eval sorts them. Fields split on ASCII white space, or on
tabs alone where only that gives the right number.
"""

import itertools
import math
import re
from array import array
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from trialrun.core.errors import ConfigError, Problem
from trialrun.core.values import jsondata
from trialrun.core.values.text import count, fold_name
from trialrun.inputs.headers import TITLE_LINES
from trialrun.inputs.streams import StreamedFile
from trialrun.inputs.tables import table_rows

# As text, once unpacked. Judgements are held in memory, and a run is not.
MAX_QRELS_BYTES = 2**30
MAX_RUN_BYTES = 32 * 2**30

_RUN_FIELDS = "query Q0 document rank score tag"
_QRELS_FIELDS = {3: "query document grade", 4: "query 0 document grade"}
_BEIR_HEADER = ["queryid", "corpusid", "score"]
_GRADE = re.compile(rb"([+-]?[0-9]{1,9})(?:\.0*)?")
_COMMENT = b"#"
_LINE_END = b"\0"


def shown(field: bytes) -> str:
    return jsondata.show(field.decode(), 80)


def read_qrels(file: StreamedFile) -> dict[bytes, dict[bytes, int]]:
    """The grade of each document, by query. How it starts decides between TREC's and BEIR's."""
    judged: dict[bytes, dict[bytes, int]] = {}
    for line, fields in _judgements(file):
        query, document = fields[0], fields[-2]
        if (number := _GRADE.fullmatch(fields[-1])) is None:
            raise file.refusal(f"the grade is {shown(fields[-1])}. Give a whole number.", line)
        grade = int(number[1])
        if (earlier := judged.setdefault(query, {}).setdefault(document, grade)) != grade:
            raise file.refusal(
                f"document {shown(document)} has grade {grade} for query {shown(query)}, "
                f"but an earlier line gives it {earlier}. Keep one.",
                line,
            )
    return judged


def _judgements(file: StreamedFile) -> Iterator[tuple[int, list[bytes]]]:
    pieces = file.pieces()
    first = next(pieces, (range(0), b""))
    pieces = itertools.chain([first], pieces)
    if names := _spreadsheet_header(*first):
        yield from _table(file, b"".join(data for _, data in pieces).decode(), names)
        return
    width = 0
    for lines, data in pieces:
        is_first = not width
        width = width or _qrels_width(data)
        for line, fields in _split_lines(lines, data, width):
            if is_first:
                is_first = False
                if [fold_name(field.decode()) for field in fields] == _BEIR_HEADER:
                    continue
            if len(fields) != width:
                raise file.refusal(_wrong_width(fields, _QRELS_FIELDS[width]), line)
            yield line, fields


def _qrels_width(data: bytes) -> int:
    """3 for BEIR's layout, 4 for TREC's, and 0 if there are no judgements here."""
    rows = [text for text in data.split(b"\n") if text.split()[:1] not in ([], [_COMMENT])]
    if not rows:
        return 0
    if len(rows[0].split()) == 3 and b"\t" in data:
        return 3
    # TREC's may mix spaces and tabs.
    is_trec = all(len(fields := text.split()) == 4 and fields[1] in (b"0", b"Q0") for text in rows)
    return 3 if not is_trec and all(len(_cells(text)) == 3 for text in rows[:2]) else 4


def _spreadsheet_header(lines: range, data: bytes) -> list[str] | None:
    """BEIR's column names, unless they are the first line in its plain form."""
    source = data.decode().split("\n")
    head = itertools.islice(_split_lines(lines, data), TITLE_LINES + 1)
    for index, (line, fields) in enumerate(head):
        if not index and [fold_name(field.decode()) for field in fields] == _BEIR_HEADER:
            # A spreadsheet may yet have put quotes around the ids.
            is_quoted = b'\n"' in data or b'\t"' in data
            if not (is_quoted and b"\t" in data):
                return None
        cells = [cell.strip(' "').casefold() for cell in re.split("[,;\t]", source[line - 1])]
        names = {fold_name(cell): cell for cell in cells}
        if names.keys() >= set(_BEIR_HEADER):
            return [names[name] for name in _BEIR_HEADER]
    return None


def _table(file: StreamedFile, text: str, names: list[str]) -> Iterator[tuple[int, list[bytes]]]:
    """Other columns are the user's own notes."""
    problems: list[Problem] = []
    rows = table_rows(text, file.name, problems, known=names, warn=file.warn)
    line, header = next(rows, (1, []))
    positions = {name.casefold(): index for index, name in enumerate(header)}
    if not positions.keys() >= set(names):
        raise file.refusal(f"the header must come first. Start with: {', '.join(names)}.", line)
    for line, row in rows:
        if problems:
            break
        cells = [row[positions[name]] for name in names]
        fields = [field for cell in cells for field in _cells(cell.encode().replace(b"\n", b"\t"))]
        if len(fields) != 3 or not all(map(str.strip, cells)):
            raise file.refusal(_wrong_width(fields, _QRELS_FIELDS[3]), line)
        yield line, fields
    if problems:
        raise ConfigError(problems[0])


class Rows(NamedTuple):
    """Lines of a run, by column. Scores have single precision, as they do in pytrec_eval."""

    queries: list[bytes]
    documents: list[bytes]
    scores: list[float]
    lines: Sequence[int]


def read_run(file: StreamedFile) -> Iterator[Rows]:
    for lines, data in file.pieces():
        yield _regular_rows(lines, data) or _checked_rows(file, lines, data)


def _regular_rows(lines: range, data: bytes) -> Rows | None:
    """Split a whole piece in one call. None if any of its lines needs a closer look."""
    fields = data.replace(b"\n", b" " + _LINE_END + b" ").split()
    if len(fields) != 7 * len(lines) or fields[6::7].count(_LINE_END) != len(lines):
        return None
    queries, spelled = fields[::7], fields[4::7]
    if (_COMMENT in data and _COMMENT in queries) or (b"_" in data and b"_" in b"".join(spelled)):
        return None
    try:
        scores = array("f", list(map(float, spelled))).tolist()
    except ValueError:
        return None
    return None if math.isnan(sum(scores)) else Rows(queries, fields[2::7], scores, lines)


def _checked_rows(file: StreamedFile, lines: range, data: bytes) -> Rows:
    queries, documents, scores, numbers = [], [], array("f"), []
    for line, fields in _split_lines(lines, data, 6):
        # A space in an id moves a word to where a number should be.
        if len(fields) < 6 or (
            len(fields) > 6 and math.isnan(_score(fields[3]) + _score(fields[4]))
        ):
            raise file.refusal(_wrong_width(fields, _RUN_FIELDS), line)
        if len(fields) > 6:
            file.warn(Problem("words after the sixth field of a line are ignored.", file.name))
        if math.isnan(score := _score(fields[4])):
            message = f"the score is {shown(fields[4])}, which has no rank. Give a number like 1.5."
            raise file.refusal(message, line)
        queries.append(fields[0])
        documents.append(fields[2])
        scores.append(score)
        numbers.append(line)
    return Rows(queries, documents, scores.tolist(), numbers)


def _score(field: bytes) -> float:
    try:
        # Python would read 1_0 as 10, where C reads 1.
        return math.nan if b"_" in field else float(field)
    except ValueError:
        return math.nan


def _split_lines(lines: range, data: bytes, width: int = 0) -> Iterator[tuple[int, list[bytes]]]:
    for line, text in zip(lines, data.split(b"\n"), strict=False):
        if (fields := text.split()) and fields[0] != _COMMENT:
            is_tabbed = len(fields) > width and len(_cells(text)) == width
            yield line, _cells(text) if is_tabbed else fields


def _cells(text: bytes) -> list[bytes]:
    return [cell for part in text.split(b"\t") if (cell := part.strip())]


def _wrong_width(fields: list[bytes], layout: str) -> str:
    return (
        f"this line has {count(len(fields), 'field')}: {shown(b' '.join(fields))}. "
        f"Write '{layout}', with spaces or tabs between fields, and only tabs if an id has a space."
    )

"""CSV and TSV. Cells stay text, and a row that does not fit its header is a problem."""

import csv
import io
import re
from collections.abc import Collection, Iterator
from itertools import islice

from trialrun.core.errors import ConfigError, Problem
from trialrun.inputs.text import lines_of

_TITLE_REMEDY = "The column names must come first, so remove any title above them."


def table_rows(
    text: str, file: str, problems: list[Problem], *, known: Collection[str] = ()
) -> Iterator[tuple[int, list[str]]]:
    """The header, then each row that is not blank, with its first line. Nameless columns are gone.

    `known` holds column names in lower case, by which a header below a title is recognised.
    Raises `ConfigError` where the header, or the quoting, is wrong.
    """
    rows = _cells(text, file)
    header_line, names = next(rows, (1, []))
    names = [name.strip() for name in names]
    _check_header(names, text, file, header_line, known)
    named = [index for index, name in enumerate(names) if name]
    nameless = [index for index, name in enumerate(names) if not name]
    if names:
        yield header_line, [names[index] for index in named]
    for line, cells in rows:
        if len(cells) != len(names):
            message = (
                f"this row has {len(cells)} cells, but the header on line {header_line} has "
                f"{len(names)}. Give each row a cell for each column, and put double quotes "
                "around a cell that holds the separator."
            )
        elif nameless and (used := [index for index in nameless if cells[index].strip()]):
            message = f"column {used[0] + 1} has no name on line {header_line}. Name or remove it."
        elif cells[0].lstrip("\ufeff") == names[0] and cells[1:] == names[1:]:
            message = "this row repeats the header. Remove it."
        else:
            yield line, [cells[index] for index in named] if nameless else cells
            continue
        problems.append(Problem(message, file, line))


def _check_header(
    names: list[str], text: str, file: str, line: int, known: Collection[str]
) -> None:
    folded = [name.casefold() for name in names if name]
    if not any(name in known for name in folded):
        following = islice(enumerate(io.StringIO(text[:65536], newline=None), 1), line, line + 10)
        for number, source in following:
            cells = [cell.strip(' "\n').casefold() for cell in re.split("[,;\t|]", source)]
            if len(cells) >= len(folded) and sum(c in known for c in cells) >= min(len(folded), 2):
                message = f"the header seems to be on line {number}. {_TITLE_REMEDY}"
                raise ConfigError(Problem(message, file, line))
    if len(folded) == 1 and "|" in folded[0]:
        message = "the columns are separated by '|'. Use commas, semicolons or tabs."
        raise ConfigError(Problem(message, file, line))
    if repeated := [name for name in dict.fromkeys(folded) if folded.count(name) > 1]:
        raise ConfigError(
            Problem(f"the column '{name}' is repeated. Rename or remove one.", file, line)
            for name in repeated
        )


def _cells(text: str, file: str) -> Iterator[tuple[int, list[str]]]:
    # Excel's way to name the separator. The line stays, blank, so that line numbers hold.
    declared = re.match(r'"?sep=(.)"?(?=[\r\n])', text)
    text = text[declared.end() :] if declared else text
    first = re.search(r"[^\r\n]*[^\s,;][^\r\n]*", text[:65536])
    header = re.sub(r'"[^"]*"', "x", first[0]) if first else ""
    usual = "\t,;" if file.lower().endswith(".tsv") else ",;\t"
    separator = declared[1] if declared else max(usual, key=header.count)
    reader = csv.reader(
        # A line break inside a cell reads the same whichever system saved the file.
        lines_of(text),
        delimiter=separator,
        skipinitialspace=header.count(f"{separator} ") == header.count(separator) > 0,
        strict=True,
    )
    if len(text) > csv.field_size_limit():
        csv.field_size_limit(min(len(text), 2**31 - 1))
    line = 1
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        message = (
            f"the quotes in this row do not pair up ({error}). Put double quotes around the whole "
            'cell, and write each one inside it as "".'
        )
        raise ConfigError(Problem(message, file, line)) from None

"""CSV and TSV. Cells stay text, and a row that does not fit its header is a problem."""

import csv
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from itertools import islice

from trialrun.core.errors import ConfigError, Problem
from trialrun.inputs import headers
from trialrun.inputs.headers import Row
from trialrun.inputs.lines import lines_of
from trialrun.inputs.text import Warn, unheard

_HEAD = 65536


def table_rows(
    text: str,
    file: str,
    problems: list[Problem],
    *,
    known: Collection[str] = (),
    warn: Warn = unheard,
) -> Iterator[Row]:
    """The header, then each row that is not blank, with its first line. Nameless columns are gone.

    `known` holds column names in lower case, by which a header below a title is recognised.
    Raises `ConfigError` where the header, or the quoting, is wrong.
    """
    if len(text) > csv.field_size_limit():
        csv.field_size_limit(min(len(text), 2**31 - 1))
    # Excel's way to name the separator. The line stays, blank, so that line numbers hold.
    declared = re.match(r'"?sep=(.)"?(?=[\r\n])', text)
    text = text[declared.end() :] if declared else text
    usual = "\t,;" if file.lower().endswith(".tsv") else ",;\t"
    table = _Table(file, declared[1] if declared else usual)
    head = list(lines_of(text[:_HEAD]))
    header = next((line for line in head if re.search(r"[^\s,;]", line)), "")
    titles, start = table.titles(text, head, header, known)
    lines = islice(lines_of(text), start, None)
    rows = table.rows(lines, head[start] if titles else header, start)
    yield from headers.under_header(titles, rows, file, problems, warn)


class _Table:
    def __init__(self, file: str, separators: str) -> None:
        self.file, self.separators = file, separators

    def titles(
        self, text: str, head: list[str], first: str, known: Collection[str]
    ) -> tuple[list[Row], int]:
        """The rows above the header, and how many lines come before it."""
        line, names = next(self.rows(lines_of(text), first, strict=False), (1, []))
        if headers.count_known(names, known):
            return [], 0
        window = range(line, min(line + headers.TITLE_LINES, len(head)))
        for start in window:
            # With an odd number of quotes above, the line is part of a cell.
            if sum(source.count('"') for source in head[:start]) % 2 == 0:
                with suppress(ConfigError, StopIteration):
                    header = next(self.rows([head[start]], head[start], start, strict=False))
                    above = list(self.rows(head[:start], head[start], strict=False))
                    if headers.are_titles(above, header, known):
                        return above, start
        width = sum(bool(name.strip()) for name in names)
        for start in window:
            cells = [cell.strip(' "\n') for cell in re.split("[,;\t|]", head[start])]
            if len(cells) >= width and headers.count_known(cells, known) >= min(width, 2):
                raise headers.misplaced_header(self.file, line, start + 1)
        return [], 0

    def rows(
        self, lines: Iterable[str], header: str, start: int = 0, *, strict: bool = True
    ) -> Iterator[Row]:
        """Cut as the line `header` is. `start` lines came before these."""
        header = re.sub(r'"[^"]*"', "x", header)
        separator = max(self.separators, key=header.count)
        line = start + 1
        try:
            reader = csv.reader(
                lines,
                delimiter=separator,
                skipinitialspace=header.count(f"{separator} ") == header.count(separator) > 0,
                strict=strict,
            )
            for cells in reader:
                if any(map(str.strip, cells)):
                    yield line, cells
                line = start + reader.line_num + 1
        # Newer Pythons refuse a quote as the separator with a ValueError.
        except (csv.Error, ValueError) as error:
            message = (
                f"the quotes in this row do not pair up ({error}). Put double quotes around the "
                'whole cell, and write each one inside it as "".'
            )
            raise ConfigError(Problem(message, self.file, line)) from None

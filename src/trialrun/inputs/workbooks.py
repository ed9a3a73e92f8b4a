"""A sheet is read as the same table as its CSV. Nothing hidden or merged is silently lost."""

from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterator
from itertools import islice

from trialrun.core.errors import ConfigError, Problem
from trialrun.core.values.text import count
from trialrun.inputs import headers
from trialrun.inputs.headers import Row
from trialrun.inputs.sheets import Sheet, cell_name, read_sheet
from trialrun.inputs.text import Warn, unheard

# The rows that are used, times the columns that are.
MAX_CELLS = 20_000_000


def workbook_rows(
    data: bytes,
    file: str,
    problems: list[Problem],
    *,
    sheet: str | None = None,
    known: Collection[str] = (),
    warn: Warn = unheard,
) -> Iterator[Row]:
    """As `table_rows` gives them. A line is a row's number."""
    read = read_sheet(data, file, sheet)
    if read.problems:
        raise ConfigError(read.problems)
    lines = sorted(line for line, cells in read.rows.items() if any(map(str.strip, cells.values())))
    columns = sorted({column for line in lines for column in read.rows[line]})
    if len(lines) * len(columns) > MAX_CELLS:
        message = f"this sheet spans over {MAX_CELLS:,} cells. Remove columns, or split it."
        raise ConfigError(Problem(message, file))

    def rows(numbers: list[int]) -> Iterator[Row]:
        return ((n, [read.rows[n].get(column, "") for column in columns]) for n in numbers)

    titles = _titles(rows(lines), file, known)
    body = lines[len(titles) :]
    _spread_merged(read, body, file)
    _warn_of_unseen(read, body, columns, file, warn)
    yield from headers.under_header(
        titles, rows(body), file, problems, warn, lambda at: cell_name(1, columns[at])[:-1]
    )


def _titles(rows: Iterator[Row], file: str, known: Collection[str]) -> list[Row]:
    head = list(islice(rows, headers.TITLE_LINES + 1))
    if not head or headers.count_known(head[0][1], known):
        return []
    for index, row in enumerate(head):
        if headers.are_titles(head[:index], row, known):
            return head[:index]
    width = sum(bool(cell.strip()) for cell in head[0][1])
    for line, cells in head:
        if headers.count_known(cells, known) >= min(width, 2):
            raise headers.misplaced_header(file, head[0][0], line)
    return []


def _spread_merged(sheet: Sheet, body: list[int], file: str) -> None:
    """A cell that is merged down a column belongs to each of its rows. Any other is refused."""
    problems = []
    allowance = MAX_CELLS
    for left, top, right, bottom in sheet.merged:
        covered = body[bisect_left(body, top) : bisect_right(body, bottom)]
        text = sheet.rows.get(top, {}).get(left, "")
        if not covered or not text.strip():
            continue
        if (allowance := allowance - len(covered)) < 0:
            raise ConfigError(Problem("its merged cells overlap. Unmerge them.", file, top))
        if left != right or (covered[0] == body[0] and covered != [top]):
            area = f"{cell_name(top, left)}:{cell_name(bottom, min(right, 16384))}"
            message = f"the cells {area} are merged, so it is unclear which holds the text."
            problems.append(Problem(f"{message} Unmerge them.", file, top))
        for line in covered:
            sheet.rows[line][left] = text
    if problems:
        raise ConfigError(problems)


def _warn_of_unseen(
    sheet: Sheet, body: list[int], columns: list[int], file: str, warn: Warn
) -> None:
    if rows := sorted(set(sheet.hidden_rows).intersection(body)):
        message = f"read {count(len(rows), 'hidden row')} too. To leave a row out, set its skip."
        warn(Problem(message, file, rows[0]))
    if hidden := [one for one in columns if any(one in span for span in sheet.hidden_columns)]:
        first = cell_name(1, hidden[0])[:-1]
        warn(Problem(f"read {count(len(hidden), 'hidden column')} too, from {first}.", file))
    if cells := [cell for cell in sheet.inexact if body and cell[0] >= body[0]]:
        row, column = cells[0]
        message = (
            f"the format of {count(len(cells), 'cell')} does not settle the text, so "
            f"{cell_name(row, column)} was read as {sheet.rows[row][column]}. "
            "For other text, format the cells as Text and type it."
        )
        warn(Problem(message, file, row))

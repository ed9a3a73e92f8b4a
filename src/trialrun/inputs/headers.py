"""A table's header is found, and each row is held to it. Data is never taken for a title."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence

from trialrun.core.errors import ConfigError, Problem
from trialrun.core.values import jsondata
from trialrun.core.values.text import count
from trialrun.inputs.lines import pasted_remedy
from trialrun.inputs.text import Warn

# A row that is not blank, after its first line.
Row = tuple[int, list[str]]

# How many lines below the first row a header may be.
TITLE_LINES = 10

# Too likely to be a value, where it is the only name that is known.
_COMMON_WORDS = ("name", "id", "tags", "split", "skip", "label")
# Below the header, it shows that a title such as `Input,Checks` was taken for one.
_CHECK_COLUMN = re.compile(r"\s*expect\.\w+\.[\w.]+\s*", re.IGNORECASE)


def count_known(cells: Sequence[str], known: Collection[str]) -> int:
    return sum(cell.strip().casefold() in known for cell in cells)


def _filled(cells: Sequence[str]) -> list[int]:
    return [index for index, cell in enumerate(cells) if cell.strip()]


def are_titles(above: Sequence[Row], header: Row, known: Collection[str]) -> bool:
    """Whether `header` is one, and the rows above it cannot be a header or data."""
    line, names = header
    width, recognised = len(_filled(names)), count_known(names, known)
    if not above or not recognised:
        return False
    if width == 1:
        (first, cells), *others = above
        stands_apart = first + 1 < line or " " in "".join(cells).strip()
        is_sure = not others and not count_known(names, _COMMON_WORDS)
        return is_sure and stands_apart and _is_one_text(cells, names)
    first, cells = above[0]
    # It may be a header that leaves a column nameless, above data with the word "name" in it.
    may_be_header = len(cells) == len(names) and first + 1 == line
    is_weak = recognised < 2
    if is_weak and (
        len(_filled(cells)) >= width or (may_be_header and count_known(names, _COMMON_WORDS))
    ):
        return False
    return all(_is_one_text(cells, names) or _is_labelled(cells, width) for _, cells in above)


def _is_one_text(cells: Sequence[str], names: Sequence[str]) -> bool:
    """One cell, or prose that its own commas have cut up."""
    filled = _filled(cells)
    is_prose = all(cells[index].startswith(" ") for index in filled[1:])
    return len(filled) == 1 or (is_prose and not any(name.startswith(" ") for name in names))


def _is_labelled(cells: Sequence[str], width: int) -> bool:
    """As in `Exported:,1 May`."""
    filled = _filled(cells)
    return len(filled) == 2 < width and cells[filled[0]].rstrip().endswith(":")


def misplaced_header(file: str, first: int, line: int) -> ConfigError:
    message = (
        f"the header seems to be on line {line}, but what is above it may be data, not a title. "
        "The column names must come first, so remove any title and move any data below them."
    )
    return ConfigError(Problem(message, file, first))


def under_header(
    titles: Sequence[Row],
    rows: Iterator[Row],
    file: str,
    problems: list[Problem],
    warn: Warn,
    label: Callable[[int], object] = lambda index: index + 1,
) -> Iterator[Row]:
    """The first of `rows` as a header, then those that fit it. `label` names a column."""
    header_line, names = next(rows, (1, []))
    names = [name.strip() for name in names]
    _check_names([name.casefold() for name in names if name], file, header_line)
    named = [index for index, name in enumerate(names) if name]
    nameless = [index for index, name in enumerate(names) if not name]
    # A title that touches the header is told from data only by the cells that it leaves blank.
    touches = bool(titles) and titles[-1][0] + 1 == header_line and len(named) > 1
    doubtful = [_filled(cells) for _, cells in titles if touches and len(cells) == len(names)]
    if titles:
        shown = jsondata.show(" ".join(filter(None, map(str.strip, titles[0][1]))), 60)
        message = f"skipped {count(len(titles), 'row')} above the header as a title: {shown}."
        warn(Problem(message, file, titles[0][0]))
    if names:
        yield header_line, [names[index] for index in named]
    last_suspect = 0 if any(map(_CHECK_COLUMN.fullmatch, names)) else header_line + TITLE_LINES
    for line, cells in rows:
        if line <= last_suspect and any(map(_CHECK_COLUMN.fullmatch, cells)):
            message = (
                f"this row names a column of checks, but the header is on line {header_line}, so "
                "those checks would not run. If this is the header, remove what is above it."
            )
            raise ConfigError(Problem(message, file, line))
        if doubtful and _filled(cells) in doubtful:
            raise misplaced_header(file, titles[0][0], header_line)
        if len(cells) != len(names) and (pasted := pasted_remedy(cells[0])):
            message = f"this is not a row. {pasted}"
        elif len(cells) != len(names):
            message = (
                f"this row has {len(cells)} cells, but the header on line {header_line} has "
                f"{len(names)}. Give each row a cell for each column, and put double quotes "
                "around a cell that holds the separator."
            )
        elif nameless and (used := [index for index in nameless if cells[index].strip()]):
            message = (
                f"column {label(used[0])} has no name on line {header_line}. Name or remove it."
            )
        elif cells[0].lstrip("\ufeff") == names[0] and cells[1:] == names[1:]:
            message = "this row repeats the header. Remove it."
        else:
            yield line, [cells[index] for index in named] if nameless else cells
            continue
        problems.append(Problem(message, file, line))


def _check_names(folded: list[str], file: str, line: int) -> None:
    if len(folded) == 1 and "|" in folded[0]:
        message = "the columns are separated by '|'. Use commas, semicolons or tabs."
        raise ConfigError(Problem(message, file, line))
    if repeated := [name for name, times in Counter(folded).items() if times > 1]:
        raise ConfigError(
            Problem(f"the column '{name}' is repeated. Rename or remove one.", file, line)
            for name in repeated
        )

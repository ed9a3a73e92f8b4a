"""A file of candidates. A row that cannot be read is an error, since the rest would move up."""

from typing import Any

from trialrun.core.errors import ConfigError, Problem
from trialrun.core.values import jsondata
from trialrun.inputs.rows import json_items, json_lines
from trialrun.inputs.text import as_warning, read_text


def read_candidates(file: str) -> list[dict[str, Any]]:
    """The mappings in a JSON list, or on the lines of a `.jsonl` file."""
    problems: list[Problem] = []
    rows = json_lines if file.lower().endswith((".jsonl", ".ndjson")) else json_items
    candidates = []
    for line, row in rows(read_text(file, as_warning), file, problems):
        if not isinstance(row, dict):
            message = f'a candidate is {jsondata.show(row, 60)}. Write it as {{"text": ...}}.'
            problems.append(Problem(message, file, line))
        candidates.append(row)
    if problems or not candidates:
        raise ConfigError(problems or Problem("this has no candidates. Add one.", file))
    return candidates

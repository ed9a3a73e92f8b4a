"""A `.env` file fills in the environment, and never overrides a variable that is set."""

import io
import os
from collections.abc import Iterable
from pathlib import Path

from trialrun.core.errors import ConfigError, Problem
from trialrun.inputs.files import for_system
from trialrun.inputs.text import as_warning, read_text


def load_env_file(path: str | os.PathLike[str], *, required: bool) -> None:
    """Without `required`, the file may be missing, or be a virtual environment called `.env`."""
    if not required and not os.path.isfile(path):
        return
    from dotenv import load_dotenv
    from dotenv.parser import parse_stream

    # The messages never quote a line or a word, which may hold a secret.
    said = "this is not UTF-8, so it was read as Windows-1252. Save it as UTF-8."
    file = os.fspath(path)
    text = for_system(read_text(path, lambda _: as_warning(Problem(said, file))))
    problems = [
        Problem("this line cannot be read. Write NAME=value.", file, _first_line(*entry.original))
        for entry in parse_stream(io.StringIO(text, newline=None))
        if entry.error or "\0" in entry.original.string or "=" in (entry.key or "")
    ]
    if problems:
        raise ConfigError(problems)
    load_dotenv(stream=io.StringIO(text, newline=None), override=False)


def load_env_files(named: str | None, folders: Iterable[Path]) -> None:
    """The file that is `named`, or else each folder's `.env`. The first to set a variable wins."""
    for path in dict.fromkeys(folder / ".env" for folder in folders) if named is None else [named]:
        load_env_file(path, required=named is not None)


def _first_line(source: str, line: int) -> int:
    """An entry's own line. The parser counts from the blank lines before it."""
    return line + source[: len(source) - len(source.lstrip())].count("\n")

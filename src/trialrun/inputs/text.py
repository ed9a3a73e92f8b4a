"""Bytes become text in one place, and a file that cannot be read is named with the cause."""

import json
import os
import re
import warnings
from collections.abc import Callable

from trialrun.core.errors import ConfigError, Problem
from trialrun.inputs.files import read_bytes as read_bytes

# Is told what a reader decided for itself, such as an encoding.
Warn = Callable[[Problem], None]

_SAVE = "Save it as UTF-8 (in a spreadsheet, 'CSV UTF-8')."
_OR_NAME_IT = "For a dataset, a log or examples, you may name its `encoding` instead."
_NOT_IN_WORD = r"[^\w\x80-\U0010ffff]"
_NOT_TEXT = {
    b"PK\x03\x04": "a workbook or another ZIP file",
    b"\xd0\xcf\x11\xe0": "an .xls workbook or another Office file",
    b"\x1f\x8b": "a gzip file",
}


def unheard(problem: Problem) -> None:
    """For a caller that has nowhere to show a warning."""


def as_warning(problem: Problem) -> None:
    """For a file that belongs to no run. Line 0, or Python would quote what may be a secret."""
    warnings.warn_explicit(problem.message, UserWarning, problem.file or "", 0)


def read_text(
    path: str | os.PathLike[str], warn: Warn = unheard, encoding: str | None = None
) -> str:
    return decode_text(read_bytes(path), os.fspath(path), warn, encoding)


def decode_text(data: bytes, file: str, warn: Warn = unheard, encoding: str | None = None) -> str:
    """`encoding`, or else UTF-8, UTF-16, UTF-32 or Windows-1252.

    charset-normalizer is not asked about Unicode: it takes some valid UTF-8 for UTF-16.
    """
    try:
        text = data.decode(name := encoding or json.detect_encoding(data[:4]))
    except LookupError:
        message = f"'{encoding}' is not a known encoding. Name one such as windows-1250."
        raise ConfigError(Problem(message, file)) from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        if kind := next((kind for mark, kind in _NOT_TEXT.items() if data.startswith(mark)), None):
            message = f"this is {kind}, not text. Check its name, or save it as text."
            raise ConfigError(Problem(message, file)) from None
        if name == "utf-8" and not encoding:
            return decode_legacy(data, file, warn, line)
        claim = "is said to be" if encoding else "starts as"
        byte, name = error.object[error.start], name.removesuffix("-sig").upper()
        message = f"this {claim} {name}, but byte 0x{byte:02x} is not. {_SAVE}"
        raise ConfigError(Problem(message, file, line)) from None
    if b"\0" in data[:2] and (len(data) < 2 or len(data) == 3 or "\0" in text):
        message = "this holds zero bytes, so it is not text. Check the path."
        raise ConfigError(Problem(message, file))
    return text.removeprefix("\ufeff") if encoding else text


def decode_legacy(data: bytes, file: str, warn: Warn, line: int) -> str:
    """Windows-1252, unless the text then looks garbled. `line` is the first that is not UTF-8."""
    from charset_normalizer import from_bytes

    # The usual threshold refuses a short text with several curly quotes.
    found = from_bytes(data, cp_isolation=["cp1252"], threshold=0.5).best()
    if found is None:
        message = f"this is not UTF-8, and its encoding is unknown. {_SAVE} {_OR_NAME_IT}"
        raise ConfigError(Problem(message, file, line))
    text = str(found)
    at = next(at for at, character in enumerate(text) if not character.isascii())
    word = re.split(_NOT_IN_WORD, text[max(at - 20, 0) : at])[-1]
    word += re.split(_NOT_IN_WORD, text[at : at + 20])[0]
    message = f'this is not UTF-8, so it was read as Windows-1252, as in "{word}".'
    warn(Problem(f"{message} {_SAVE} {_OR_NAME_IT}", file))
    return text

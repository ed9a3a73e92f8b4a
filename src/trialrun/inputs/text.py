"""Bytes become text in one place, and a file that cannot be read is named with the cause."""

import json
import os
import warnings
from collections.abc import Callable

from trialrun.core.errors import ConfigError, Problem
from trialrun.inputs.files import read_bytes as read_bytes

# Is told what a reader decided for itself, such as an encoding.
Warn = Callable[[Problem], None]

_SAVE = "Save it as UTF-8 (in a spreadsheet, 'CSV UTF-8')."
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


def read_text(path: str | os.PathLike[str], warn: Warn = unheard) -> str:
    return decode_text(read_bytes(path), os.fspath(path), warn)


def decode_text(data: bytes, file: str, warn: Warn = unheard) -> str:
    """UTF-8, UTF-16 or UTF-32, or else Windows-1252. No message quotes what may be a secret."""
    encoding = json.detect_encoding(data[:4])
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        if kind := next((kind for mark, kind in _NOT_TEXT.items() if data.startswith(mark)), None):
            message = f"this is {kind}, not text. Check its name, or save it as text."
            raise ConfigError(Problem(message, file)) from None
        if encoding == "utf-8":
            return decode_western(data, file, warn)
        name = encoding.removesuffix("-sig").upper()
        message = (
            f"this starts as {name}, but byte 0x{error.object[error.start]:02x} is not. {_SAVE}"
        )
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ConfigError(Problem(message, file, line)) from None
    if b"\0" in data[:2] and (len(data) < 2 or len(data) == 3 or "\0" in text):
        raise ConfigError(
            Problem("this holds zero bytes, so it is not text. Check the path.", file)
        )
    return text


def decode_western(data: bytes, file: str, warn: Warn, first_line: int = 1) -> str:
    """Bytes that are not UTF-8, as Windows-1252."""
    from trialrun.inputs import western

    def line_of(at: int) -> int:
        return first_line + (data.count(b"\n", 0, at) or data.count(b"\r", 0, at))

    if (at := western.utf_8_at(data)) is not None:
        try:
            data.decode()
        except UnicodeDecodeError as error:
            message = (
                f"byte 0x{data[error.start]:02x} is not UTF-8, though line {line_of(at)} has what "
                f"looks like UTF-8, so the file mixes encodings or has an unknown one. {_SAVE}"
            )
            raise ConfigError(Problem(message, file, line_of(error.start))) from None
    text = data.decode("cp1252", "replace")
    if (at := western.foreign_at(text)) is not None:
        message = (
            f"this is not UTF-8, and byte 0x{data[at]:02x} does not read as Western text in "
            f"Windows-1252, so the encoding is unknown. {_SAVE}"
        )
        raise ConfigError(Problem(message, file, line_of(at)))
    warn(Problem(f"this is not UTF-8, so it was read as Windows-1252. {_SAVE}", file))
    return text

"""Bytes become text in one place, and a file that cannot be read is named with the cause."""

import codecs
import io
import os
from collections.abc import Iterator

from trialrun.core.errors import ConfigError, Problem

# UTF-32's little-endian mark starts with UTF-16's, so it comes first.
_MARKS = (
    ((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE), "utf-32"),
    ((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE), "utf-16"),
)


def read_bytes(path: str | os.PathLike[str]) -> bytes:
    file = os.fspath(path)
    try:
        with open(file, "rb") as stream:
            return stream.read()
    except FileNotFoundError:
        reason = "there is no such file. Check the path."
    except (OSError, ValueError) as error:
        cause = "it is a folder" if os.path.isdir(file) else getattr(error, "strerror", error)
        reason = f"this cannot be read: {cause}. Name a file that you can read."
    raise ConfigError(Problem(reason, file))


def read_text(path: str | os.PathLike[str]) -> str:
    return decode_text(read_bytes(path), os.fspath(path))


def lines_of(text: str) -> Iterator[str]:
    """Each line, ending in a line feed whichever system saved it. No copy of the whole is made.

    Not `str.splitlines`, which also breaks at U+2028 and others that a value may hold.
    """
    start = 0
    while start < len(text):
        end = text.find("\n", start + 65536) + 1 or len(text)
        yield from io.StringIO(text[start:end], newline=None)
        start = end


def decode_text(data: bytes, file: str) -> str:
    """UTF-8, or what a byte order mark declares. A guess could change the text of a check."""
    encoding = next((name for marks, name in _MARKS if data.startswith(marks)), "utf-8-sig")
    if encoding == "utf-8-sig" and b"\0" in data[:2]:
        raise ConfigError(
            Problem("this looks like UTF-16 with no byte order mark. Save it as UTF-8.", file)
        )
    try:
        return data.decode(encoding)
    except UnicodeDecodeError as error:
        message = (
            f"byte 0x{error.object[error.start]:02x} is not valid "
            f"{encoding.removesuffix('-sig').upper()}, so the file has another encoding, such as "
            "Windows-1252. Save it as UTF-8 (in a spreadsheet, 'CSV UTF-8')."
        )
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ConfigError(Problem(message, file, line)) from None

"""A file too big to hold is read a piece at a time, by the same rules as one that is read whole."""

import gzip
import hashlib
import io
import json
import os
import stat
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import IO, Any

from trialrun.core.errors import ConfigError, Problem
from trialrun.inputs.files import in_bytes, open_bytes
from trialrun.inputs.text import decode_legacy, unheard

# Small enough that the fields of one piece stay in the processor's cache.
PIECE_SIZE = 32_768
MAX_LINE_BYTES = 2**20


class StreamedFile:
    """An open file, plain or gzipped, that can be read more than once.

    What has come from `pipe` is kept in `kept`. `limit` is on the text, once unpacked.
    """

    def __init__(self, name: str, kept: IO[bytes], pipe: IO[bytes] | None, limit: int) -> None:
        self.name = name
        self.decisions: list[Problem] = []
        self._kept, self._pipe, self._limit = kept, pipe, limit
        self._has_utf_8 = self._has_1252 = False

    def refusal(self, message: str, line: int | None = None) -> ConfigError:
        return ConfigError(Problem(message, self.name, line))

    def warn(self, decision: Problem) -> None:
        if decision not in self.decisions:
            self.decisions.append(decision)

    def hash(self) -> str:
        return f"sha256:{hashlib.file_digest(self._from_start(), 'sha256').hexdigest()}"

    def pieces(self) -> Iterator[tuple[range, bytes]]:
        """Whole lines in UTF-8, each ending in a line feed, with their numbers."""
        first, size = 1, 0
        try:
            text = self._text()
            while piece := text.read(PIECE_SIZE) + (rest := text.readline(MAX_LINE_BYTES)):
                # Files that were joined end to end have byte order marks in the middle.
                data = self._encoded(piece.replace("\ufeff", "").removesuffix("\n") + "\n", first)
                lines = range(first, first + data.count(b"\n"))
                if len(rest) == MAX_LINE_BYTES:
                    message = f"this line is over {in_bytes(MAX_LINE_BYTES)}. Check what wrote it."
                    raise self.refusal(message, lines[-1])
                if (size := size + len(data)) > self._limit:
                    raise self.refusal(
                        f"this is over the limit of {in_bytes(self._limit)}. Cut it."
                    )
                yield lines, data
                first = lines.stop
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise self.refusal(f"this gzip file is damaged: {error}. Make it again.") from None
        except UnicodeError as error:
            raise self.refusal(f"this cannot be read as text: {error}. Save it as UTF-8.") from None

    def _from_start(self) -> "io.BufferedReader[_Pass]":
        self._kept.seek(0)
        return io.BufferedReader(_Pass(self._kept, self._pipe), PIECE_SIZE)

    def _text(self) -> IO[str]:
        raw = self._from_start()
        data = gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(b"\x1f\x8b") else raw
        return io.TextIOWrapper(data, json.detect_encoding(data.peek(4)[:4]), "surrogateescape")

    def _encoded(self, piece: str, first: int) -> bytes:
        if (at := piece.find("\0")) >= 0:
            message = "this is not UTF-8 text. Save the file as UTF-8, plain or gzipped."
            raise self.refusal(message, first + piece.count("\n", 0, at))
        try:
            data = piece.encode()
            self._has_utf_8 |= not piece.isascii()
        except UnicodeEncodeError as error:
            line = first + piece.count("\n", 0, error.start)
            saved = piece.encode(errors="surrogateescape")
            data = decode_legacy(
                saved, self.name, unheard if self._has_1252 else self.warn, line
            ).encode()
            self._has_1252 = True
        if self._has_utf_8 and self._has_1252:
            message = "from about here, this mixes UTF-8 with another encoding. Save it as UTF-8."
            raise self.refusal(message, first)
        return data


class _Pass(io.RawIOBase):
    """One pass. A pipe is copied only as far as it is read, so a bad line stops an endless one."""

    def __init__(self, kept: IO[bytes], pipe: IO[bytes] | None) -> None:
        self._kept, self._pipe = kept, pipe

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        block = self._kept.read(len(buffer))
        if self._pipe and len(block) < len(buffer):
            self._kept.write(more := self._pipe.read(len(buffer) - len(block)))
            block += more
        buffer[: len(block)] = block
        return len(block)


@contextmanager
def streamed(path: str | os.PathLike[str], limit: int) -> Iterator[StreamedFile]:
    """Raises `ConfigError`."""
    name = os.fspath(path)
    with open_bytes(name) as (stream, taken), ExitStack() as stack:
        if stat.S_ISREG(os.fstat(stream.fileno()).st_mode):
            yield StreamedFile(name, stream, None, limit)
        else:
            kept = stack.enter_context(tempfile.TemporaryFile())
            kept.write(taken)
            yield StreamedFile(name, kept, stream, limit)

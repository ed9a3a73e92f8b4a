"""Reads judgements and runs a piece at a time. A line is understood, or refused by its number.

Ids stay UTF-8 bytes: they split on ASCII white space alone, and sort as trec_eval sorts them.
"""

import gzip
import hashlib
import io
import json
import math
import os
import re
import shutil
import tempfile
import zlib
from array import array
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import IO, NamedTuple

from trialrun.core import jsondata
from trialrun.core.errors import ConfigError, Problem
from trialrun.core.text import count, fold_name

# Small enough that the fields of one piece stay in the processor's cache.
PIECE_SIZE = 32_768

_RUN_FIELDS = "query Q0 document rank score tag"
_QRELS_FIELDS = {3: "query document grade", 4: "query 0 document grade"}
_BEIR_HEADER = ["queryid", "corpusid", "score"]
_GRADE = re.compile(rb"([+-]?[0-9]{1,9})(?:\.0*)?")
_COMMENT = b"#"
_LINE_END = b"\0"


@dataclass(frozen=True)
class TrecFile:
    """An open file, plain or gzipped, that can be read more than once."""

    name: str
    stream: IO[bytes]

    def refusal(self, message: str, line: int | None = None) -> ConfigError:
        return ConfigError(Problem(message, self.name, line))

    def hash(self) -> str:
        self.stream.seek(0)
        digest = hashlib.sha256()
        while block := self.stream.read(PIECE_SIZE):
            digest.update(block)
        return f"sha256:{digest.hexdigest()}"

    def pieces(self) -> Iterator[tuple[range, bytes]]:
        """Whole lines, each ending in a line feed, with their numbers."""
        first = 1
        try:
            text = self._text()
            while piece := text.read(PIECE_SIZE) + text.readline():
                # Files that were joined end to end have byte order marks in the middle.
                data = self._encoded(piece.replace("\ufeff", "").removesuffix("\n") + "\n", first)
                lines = range(first, first + data.count(b"\n"))
                yield lines, data
                first = lines.stop
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise self.refusal(f"this gzip file is damaged: {error}. Make it again.") from None
        except UnicodeError as error:
            raise self.refusal(f"this cannot be read as text: {error}. Save it as UTF-8.") from None

    def _text(self) -> IO[str]:
        self.stream.seek(0)
        # Closing this one leaves the stream open for another pass.
        raw = open(self.stream.fileno(), "rb", closefd=False)  # noqa: SIM115
        raw.seek(0)
        data = gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(b"\x1f\x8b") else raw
        return io.TextIOWrapper(data, json.detect_encoding(data.peek(4)[:4]), "surrogateescape")

    def _encoded(self, piece: str, first: int) -> bytes:
        if (at := piece.find("\0")) < 0:
            try:
                return piece.encode()
            except UnicodeEncodeError as error:
                at = error.start
        message = "this is not UTF-8 text. Save the file as UTF-8, plain or gzipped."
        raise self.refusal(message, first + piece.count("\n", 0, at))


@contextmanager
def opened(path: str | os.PathLike[str]) -> Iterator[TrecFile]:
    name = os.fspath(path)
    with ExitStack() as stack:
        try:
            stream: IO[bytes] = stack.enter_context(open(name, "rb", buffering=0))
            if not stream.seekable():
                copy = stack.enter_context(tempfile.TemporaryFile(buffering=0))
                shutil.copyfileobj(stream, copy)
                stream = copy
            yield TrecFile(name, stream)
        except FileNotFoundError:
            raise ConfigError(Problem("there is no such file. Check the path.", name)) from None
        except OSError as error:
            cause = "it is a folder" if os.path.isdir(name) else error.strerror
            message = f"this cannot be read: {cause}. Name a file that you can read."
            raise ConfigError(Problem(message, name)) from None


def shown(field: bytes) -> str:
    return jsondata.show(field.decode(), 80)


def read_qrels(file: TrecFile) -> dict[bytes, dict[bytes, int]]:
    """The grade of each document, by query. The first line decides between TREC's and BEIR's."""
    judged: dict[bytes, dict[bytes, int]] = {}
    width = 0
    for lines, data in file.pieces():
        for line, fields in _split_lines(lines, data):
            if not width:
                width = 3 if len(fields) == 3 and b"\t" in data else 4
                if [fold_name(field.decode()) for field in fields] == _BEIR_HEADER:
                    continue
            if len(fields) != width:
                raise file.refusal(_wrong_width(fields, _QRELS_FIELDS[width]), line)
            query, document = fields[0], fields[-2]
            if (number := _GRADE.fullmatch(fields[-1])) is None:
                raise file.refusal(f"the grade is {shown(fields[-1])}. Give a whole number.", line)
            grade = int(number[1])
            if (earlier := judged.setdefault(query, {}).setdefault(document, grade)) != grade:
                raise file.refusal(
                    f"document {shown(document)} has grade {grade} for query {shown(query)}, "
                    f"but an earlier line gives it {earlier}. Keep one.",
                    line,
                )
    return judged


class Rows(NamedTuple):
    """Lines of a run, by column. Scores have single precision, as they do in pytrec_eval."""

    queries: list[bytes]
    documents: list[bytes]
    scores: list[float]
    lines: Sequence[int]


def read_run(file: TrecFile) -> Iterator[Rows]:
    for lines, data in file.pieces():
        yield _regular_rows(lines, data) or _checked_rows(file, lines, data)


def _regular_rows(lines: range, data: bytes) -> Rows | None:
    """Split a whole piece in one call. None if any of its lines needs a closer look."""
    fields = data.replace(b"\n", b" " + _LINE_END + b" ").split()
    if len(fields) != 7 * len(lines) or fields[6::7].count(_LINE_END) != len(lines):
        return None
    queries, spelled = fields[::7], fields[4::7]
    if (_COMMENT in data and _COMMENT in queries) or (b"_" in data and b"_" in b"".join(spelled)):
        return None
    try:
        scores = array("f", list(map(float, spelled))).tolist()
    except ValueError:
        return None
    return None if math.isnan(sum(scores)) else Rows(queries, fields[2::7], scores, lines)


def _checked_rows(file: TrecFile, lines: range, data: bytes) -> Rows:
    queries, documents, scores, numbers = [], [], array("f"), []
    for line, fields in _split_lines(lines, data):
        if len(fields) != 6:
            raise file.refusal(_wrong_width(fields, _RUN_FIELDS), line)
        if math.isnan(score := _score(fields[4])):
            message = f"the score is {shown(fields[4])}, which has no rank. Give a number like 1.5."
            raise file.refusal(message, line)
        queries.append(fields[0])
        documents.append(fields[2])
        scores.append(score)
        numbers.append(line)
    return Rows(queries, documents, scores.tolist(), numbers)


def _score(field: bytes) -> float:
    try:
        # Python would read 1_0 as 10, where C reads 1.
        return math.nan if b"_" in field else float(field)
    except ValueError:
        return math.nan


def _split_lines(lines: range, data: bytes) -> Iterator[tuple[int, list[bytes]]]:
    for line, text in zip(lines, data.split(b"\n"), strict=False):
        if (fields := text.split()) and fields[0] != _COMMENT:
            yield line, fields


def _wrong_width(fields: list[bytes], layout: str) -> str:
    return (
        f"this line has {count(len(fields), 'field')}: {shown(b' '.join(fields))}. "
        f"Write '{layout}', with spaces or tabs between fields and none inside them."
    )

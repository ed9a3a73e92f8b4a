"""Server-sent events. Splitting a stream loses no byte, and reading one skips no data."""

import re
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator
from typing import Any

from trialrun.core.values import jsondata
from trialrun.core.values.reply_limits import parse_reply
from trialrun.providers.formats import shapes
from trialrun.providers.formats.codec import error_message
from trialrun.providers.formats.shapes import Fields

DONE = b"[DONE]"

_BLANK_LINES = re.compile(rb"(?:\r\n|\r(?!\n)|\n){2}[\r\n]*")


class StreamFailed(ValueError):
    """The vendor ended the stream with an error of its own."""

    def __init__(self, cause: object) -> None:
        super().__init__(f"the stream failed: {cause}")


def frames(data: bytes) -> list[bytes]:
    """The events with their separators, then whatever follows the last one."""
    ends = [match.end() for match in _BLANK_LINES.finditer(data)]
    cuts = zip([0, *ends], [*ends, len(data)], strict=True)
    return [data[start:end] for start, end in cuts if start < end]


def objects(data: bytes) -> Iterator[Fields | None]:
    """Each event's JSON, and `None` for `[DONE]`. Raises `ValueError` on reaching an error."""
    for frame in frames(data.removeprefix(BOM_UTF8)):
        for name, payload in _events(frame):
            if name == b"error":
                raise StreamFailed(_explain(payload))
            if payload == DONE:
                yield None
            elif payload and name != b"ping":
                yield unless_error(parse(payload))


def _events(frame: bytes) -> Iterator[tuple[bytes, bytes]]:
    lines = frame.splitlines()
    # Gemini writes an error as bare JSON, outside any field.
    bare = next((at for at, line in enumerate(lines) if line.startswith(b"{")), len(lines))
    name, data = b"", []
    for line in lines[:bare]:
        field, _, value = line.partition(b":")
        if field == b"data":
            data.append(value)
        elif field == b"event":
            name = value.strip()
    yield name, b"\n".join(data).strip()
    yield b"", b"\n".join(lines[bare:])


def _explain(payload: bytes) -> str:
    try:
        return error_message(parse_reply(payload))
    except ValueError:
        return payload.decode(errors="replace")


def parse(payload: bytes) -> Any:
    try:
        return parse_reply(payload)
    except ValueError as error:
        raise ValueError(f"the stream is cut off or damaged: {error}") from None


def unless_error(event: Any) -> Fields:
    fields = shapes.need_fields(event, "each event of the stream")
    if fields.get("error") or fields.get("type") == "error":
        raise StreamFailed(error_message(fields))
    return fields


def write(events: Iterable[Fields], *, named: bool = False) -> bytes:
    """With `named`, each event's `type` is its name too, without which some SDKs skip it."""
    return b"".join(
        (b"event: %s\n" % event["type"].encode() if named else b"")
        + b"data: %s\n\n" % jsondata.encode_exact(event)
        for event in events
    )

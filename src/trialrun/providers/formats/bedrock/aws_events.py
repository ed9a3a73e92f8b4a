"""Amazon's binary event stream, which Bedrock sends in place of server-sent events."""

import base64
import struct
import zlib
from collections.abc import Iterator

from trialrun.providers.formats import shapes, sse
from trialrun.providers.formats.codec import error_message
from trialrun.providers.formats.shapes import Fields

CONTENT_TYPE = "application/vnd.amazon.eventstream"
_PRELUDE = struct.Struct(">III")
# By a header's type, the size of its value. The other types give their size first.
_FIXED_SIZES = {0: 0, 1: 0, 2: 1, 3: 2, 4: 4, 5: 8, 8: 8, 9: 16}
_DAMAGED = "the stream is cut off or damaged"


def as_sse(data: bytes) -> bytes:
    """The same events, as the model's own API streams them. Raises `ValueError`."""
    return sse.write(_events(data))


def _events(data: bytes) -> Iterator[Fields]:
    at = 0
    while at < len(data):
        if len(data) - at < _PRELUDE.size:
            raise ValueError(_DAMAGED)
        total, header_size, _ = _PRELUDE.unpack_from(data, at)
        frame, body_at = data[at : at + total], _PRELUDE.size + header_size
        is_whole = len(frame) == total >= body_at + 4
        if not is_whole or zlib.crc32(frame[:-4]) != int.from_bytes(frame[-4:]):
            raise ValueError(_DAMAGED)
        at += total
        headers = _headers(frame[_PRELUDE.size : body_at])
        payload = shapes.need_fields(sse.parse(frame[body_at:-4] or b"{}"), "an event")
        if headers.get(":message-type", "event") != "event":
            cause = headers.get(":error-message") or error_message(payload)
            raise sse.StreamFailed(cause)
        if (kind := headers.get(":event-type", "")) == "chunk":
            # InvokeModel wraps each of the model's own events.
            inner = sse.parse(base64.b64decode(shapes.text_at(payload, "bytes")))
            yield shapes.need_fields(inner, "an event")
        else:
            yield {kind: payload}


def _headers(data: bytes) -> dict[str, str]:
    headers = {}
    while data:
        name, data = data[1 : 1 + data[0]], data[1 + data[0] :]
        if not data:
            raise ValueError(_DAMAGED)
        size = _FIXED_SIZES.get(data[0])
        start = 3 if size is None else 1
        end = start + (int.from_bytes(data[1:3]) if size is None else size)
        headers[name.decode(errors="replace")] = data[start:end].decode(errors="replace")
        data = data[end:]
    return headers

"""Amazon's binary event stream, which Bedrock sends in place of server-sent events."""

import base64
import struct
import zlib
from collections.abc import Iterator
from contextlib import suppress

from trialrun.core.values import jsondata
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
    return sse.write(body if kind == "chunk" else {kind: body} for kind, body in _payloads(data))


def _payloads(data: bytes) -> Iterator[tuple[str, Fields]]:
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
            yield kind, shapes.need_fields(inner, "an event")
        else:
            # `p` is padding of a random length.
            yield kind, {key: value for key, value in payload.items() if key != "p"}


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


def as_text(data: bytes) -> list[str]:
    """Each whole event as text that can be read and redacted. `from_text` gives it back."""
    events: list[str] = []
    with suppress(ValueError):
        for kind, payload in _payloads(data):
            events.append(f"event: {kind}\ndata: {jsondata.encode_exact(payload).decode()}\n\n")
    return events


def from_text(event: str) -> bytes:
    kind, _, text = event.removeprefix("event: ").strip().partition("\ndata: ")
    payload = text.encode()
    if kind == "chunk":
        payload = jsondata.encode({"bytes": base64.b64encode(payload).decode()})
    fields = {":event-type": kind, ":content-type": "application/json", ":message-type": "event"}
    headers = b"".join(
        bytes([len(name)]) + name.encode() + b"\7" + len(data).to_bytes(2) + data
        for name, data in ((name, value.encode()) for name, value in fields.items())
    )
    sizes = struct.pack(">II", _PRELUDE.size + len(headers) + len(payload) + 4, len(headers))
    frame = sizes + zlib.crc32(sizes).to_bytes(4) + headers + payload
    return frame + zlib.crc32(frame).to_bytes(4)

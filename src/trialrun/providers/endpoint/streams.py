"""An agent's streamed reply: server-sent events or JSON lines. One that is cut short is none."""

from codecs import BOM_UTF8
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from trialrun.core.transcript import Message, Usage
from trialrun.core.values import jsondata
from trialrun.core.values.reply_limits import parse_reply
from trialrun.providers.formats import sse
from trialrun.providers.formats.codec import error_message

_FIELDS = (b"data:", b"event:", b"id:", b"retry:", b":")
_CUT = "the stream ends inside an event"


class Event(NamedTuple):
    """`value` is its JSON, or else its text. `end` is its place in the stream, in bytes."""

    value: Any
    text: str
    end: int

    @property
    def is_done(self) -> bool:
        return self.text.strip() == "[DONE]"


@dataclass(slots=True)
class StreamedTurn:
    messages: list[Message] = field(default_factory=list)
    usage: Usage | None = None
    model_id: str | None = None
    tools_visible: bool = False
    # The ids of the calls that waited for approval, or were denied it.
    not_run: set[str] = field(default_factory=set)
    # Where the first event with text ends.
    first_text_end: int | None = None


def is_stream(content_type: str, body: bytes) -> bool:
    """For a body that is not one JSON value."""
    first, _, rest = body.removeprefix(BOM_UTF8).lstrip().partition(b"\n")
    if any(kind in content_type for kind in ("event-stream", "ndjson", "jsonl", "json-lines")):
        return True
    return first.startswith(_FIELDS) or (bool(rest) and isinstance(_json_or_text(first), dict))


def events_of(body: bytes) -> list[Event]:
    """Raises `ValueError` for a stream that is cut short, or that reports an error."""
    data = body.removeprefix(BOM_UTF8)
    is_sse = data.lstrip().startswith(_FIELDS)
    events = list(_server_sent(data) if is_sse else _json_lines(data))
    for event in events:
        if isinstance(value := event.value, dict) and _is_error(value):
            raise sse.StreamFailed(value.get("errorText") or error_message(value))
    return events


def _is_error(event: dict[str, Any]) -> bool:
    kind = event.get("type") or event.get("event")
    return kind in ("error", "RUN_ERROR") or bool(event.get("error") and "tool" not in str(kind))


def _server_sent(data: bytes) -> Iterator[Event]:
    end = 0
    for frame in sse.frames(data):
        end += len(frame)
        lines = [line.partition(b":") for line in frame.splitlines()]
        values = [value.removeprefix(b" ") for name, _, value in lines if name == b"data"]
        names = [value.strip() for name, _, value in lines if name == b"event"]
        payload = b"\n".join(values)
        if names[-1:] == [b"error"]:
            raise sse.StreamFailed(error_message(_json_or_text(payload)))
        is_closed = frame.replace(b"\r\n", b"\n").replace(b"\r", b"\n").endswith(b"\n\n")
        is_comment = all(not name for name, _, _ in lines)
        if not (is_closed or is_comment or payload == sse.DONE):
            raise ValueError(_CUT)
        if values and names[-1:] != [b"ping"]:
            yield Event(_json_or_text(payload), payload.decode(errors="replace"), end)


def _json_lines(data: bytes) -> Iterator[Event]:
    end = 0
    for number, line in enumerate(data.splitlines(keepends=True), 1):
        end += len(line)
        try:
            if line.strip():
                yield Event(parse_reply(line), line.decode(), end)
        except ValueError:
            is_last = end == len(data) and number > 1
            raise ValueError(
                _CUT if is_last else f"line {number} of the stream is not JSON"
            ) from None


def _json_or_text(payload: bytes) -> Any:
    try:
        return parse_reply(payload)
    except ValueError:
        return payload.decode(errors="replace")


def objects_of(events: Sequence[Event], protocol: str) -> Iterator[tuple[dict[str, Any], int]]:
    for event in events:
        if isinstance(event.value, dict):
            yield event.value, event.end
        elif not event.is_done:
            shown = jsondata.show(event.text, 60)
            raise ValueError(f"the event {shown} is not of the protocol {protocol}")

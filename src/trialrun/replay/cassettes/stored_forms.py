"""HTTP as a cassette holds it, and back. No secret goes in, and a stream keeps its events."""

import base64
import hashlib
import re
from typing import Any

from trialrun.core.http import HttpRequest, HttpResponse
from trialrun.core.values import jsondata
from trialrun.core.values.reply_limits import parse_reply
from trialrun.core.values.secrets import Secrets
from trialrun.providers.formats.bedrock import aws_events
from trialrun.providers.formats.sse import frames
from trialrun.replay.cassettes.cassette import StoredRequest, StoredResponse
from trialrun.replay.traffic import Route, credentials_in, credentials_in_headers

_DATA_LINE = re.compile(r"^(data: ?)?([\[{].*[\]}])(?=\r?$)", re.MULTILINE)


def _storable_json(data: bytes) -> Any:
    """What is nested too deeply counts as text, so that the cassette can still be read."""
    try:
        return parse_reply(data)
    except ValueError:
        return None


def note_credentials(request: HttpRequest, body: Any, secrets: Secrets) -> None:
    for value in credentials_in(request, body):
        secrets.add("credential", value)


def store_request(
    request: HttpRequest, route: Route, secrets: Secrets, body: Any = None
) -> StoredRequest:
    """`body` is the request's JSON, if the caller has parsed it."""
    body = _storable_json(request.body) if body is None else body
    note_credentials(request, body, secrets)
    if body is not None:
        body = redacted(body, secrets)
    elif request.body:
        body = upload_digest(request)
    return StoredRequest(request.method, secrets.redact(route.path), body)


def upload_digest(request: HttpRequest) -> str:
    """What an upload is known by. The boundary between its parts is random, so it is left out."""
    boundary = request.headers.get("content-type", "").partition("boundary=")[2]
    body = request.body.replace(boundary.encode(), b"") if boundary else request.body
    return f"sha256:{hashlib.sha256(body).hexdigest()}"


def redacted(value: Any, secrets: Secrets) -> Any:
    exact = jsondata.encode_exact(value)
    clean = secrets.redact_json(exact)
    return value if clean is exact else jsondata.parse(clean)


def store_response(response: HttpResponse, secrets: Secrets) -> StoredResponse:
    for value in credentials_in_headers(response.headers):
        secrets.add("credential", value)
    content_type = (response.header("content-type") or "application/json").partition(";")[0]
    stored = StoredResponse(response.status, content_type)
    if "json" in content_type and (body := _storable_json(response.body)) is not None:
        stored.json = redacted(body, secrets)
        return stored
    if content_type == aws_events.CONTENT_TYPE:
        stored.events = [_redact_event(text, secrets) for text in aws_events.as_text(response.body)]
        return stored
    is_lines = "event-stream" not in content_type
    pieces = response.body.splitlines(keepends=True) if is_lines else frames(response.body)
    try:
        stored.events = [_redact_event(piece.decode(), secrets) for piece in pieces]
    except UnicodeDecodeError:
        stored.base64 = base64.b64encode(response.body).decode()
    return stored


def _redact_event(event: str, secrets: Secrets) -> str:
    def redact_line(found: re.Match[str]) -> str:
        value = _storable_json(found[2].encode())
        if value is None:
            return secrets.redact(found[0])
        if (clean := secrets.redact_value(value)) == value:
            # Anthropic pads each event with a random number of spaces.
            return found[0][:-1].rstrip(" ") + found[0][-1]
        return (found[1] or "") + jsondata.encode_exact(clean).decode()

    text, lines = _DATA_LINE.subn(redact_line, event)
    return secrets.redact(text, by_pattern=not lines)


def chunks_of(stored: StoredResponse) -> list[bytes]:
    if stored.text is not None:
        return [stored.text.encode(errors="backslashreplace")]
    if stored.events is not None and stored.content_type == aws_events.CONTENT_TYPE:
        return list(map(aws_events.from_text, stored.events))
    if stored.events is not None:
        return [event.encode(errors="backslashreplace") for event in stored.events]
    if stored.base64 is not None:
        return [base64.b64decode(stored.base64)]
    return [jsondata.encode_exact(stored.json)]


def headers_of(stored: StoredResponse) -> dict[str, str]:
    return stored.headers | ({"content-type": stored.content_type} if stored.content_type else {})


def response_of(stored: StoredResponse) -> HttpResponse:
    return HttpResponse(stored.status, headers_of(stored), b"".join(chunks_of(stored)))

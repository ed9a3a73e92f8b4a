"""A REST API's traffic as a cassette holds it. A response keeps its bytes, but for its secrets."""

import base64
import hashlib
import json
import re
from contextlib import suppress
from typing import Any
from urllib.parse import parse_qsl, unquote_plus, urlencode

from trialrun.core.http import HttpRequest, HttpResponse
from trialrun.core.values import jsondata
from trialrun.core.values.reply_limits import parse_reply
from trialrun.core.values.secrets import MARK, Secrets, is_secret_name
from trialrun.core.values.text import snake_case
from trialrun.providers.formats.sse import frames
from trialrun.replay.cassettes.cassette import StoredRequest, StoredResponse
from trialrun.replay.cassettes.stored_forms import redacted, without_boundary
from trialrun.replay.traffic import credentials_in, credentials_in_headers

_HIDDEN = "[redacted:credential]"
_JSON_FIELD = re.compile(r'"([\w.-]{3,60})"\s*:\s*("(?:[^"\\]++|\\.)*+")')
_FORM_FIELD = re.compile(r"""(?:^|[?&]|\\u0026)([\w.-]{3,60})=([^\s&"'<>\\#;]+)""")
# These describe one connection or one moment.
_NOT_STORED = frozenset(
    {"connection", "keep-alive", "transfer-encoding", "content-encoding", "content-length"}
    | {"content-type", "date", "server", "alt-svc"}
)


def _is_credential(name: str) -> bool:
    """In JSON, a `key` is most often a ticket's or a record's."""
    is_token = snake_case(name).endswith(("token", "private_key", "credential"))
    return is_secret_name(name, in_data=not is_token) or name == "jwt"


def _note(value: str, secrets: Secrets) -> str:
    if not MARK.fullmatch(value):
        secrets.add("credential", value)
    return _HIDDEN


def _without_credentials(value: Any, secrets: Secrets) -> Any:
    if isinstance(value, list):
        return [_without_credentials(item, secrets) for item in value]
    if not isinstance(value, dict):
        return value
    return {
        name: _note(item, secrets)
        if isinstance(item, str) and _is_credential(name)
        else _without_credentials(item, secrets)
        for name, item in value.items()
    }


def _pairs(text: str, secrets: Secrets) -> list[tuple[str, str]]:
    pairs = parse_qsl(text, keep_blank_values=True, errors="surrogateescape")
    hidden = [
        (name, _note(value, secrets) if is_secret_name(name) else value) for name, value in pairs
    ]
    return sorted(hidden, key=lambda pair: pair[0])


def as_fields(pairs: list[tuple[str, str]]) -> dict[str, Any]:
    fields: dict[str, list[str]] = {}
    for name, value in pairs:
        fields.setdefault(name, []).append(value)
    return {name: values if values[1:] else values[0] for name, values in fields.items()}


def store_request(request: HttpRequest, name: str, secrets: Secrets) -> StoredRequest:
    """`name` is the URL as it is to be stored."""
    for value in credentials_in(request, None):
        _note(value, secrets)
    address, _, query = name.partition("?")
    pairs = [(key, secrets.redact(value)) for key, value in _pairs(query, secrets)]
    query = urlencode(pairs, safe="[]:/,@", errors="surrogateescape")
    body = _body(request, secrets) if request.body else None
    route = secrets.redact(address) + (query and f"?{query}")
    return StoredRequest(request.method, route, redacted(body, secrets))


def _body(request: HttpRequest, secrets: Secrets) -> Any:
    content_type = request.headers.get("content-type", "")
    with suppress(ValueError):
        return _without_credentials(parse_reply(request.body), secrets)
    with suppress(UnicodeDecodeError):
        if "urlencoded" in content_type:
            return as_fields(_pairs(request.body.decode(), secrets))
        if "multipart" not in content_type:
            return _note_credentials_in(request.body.decode(), secrets)
    return f"sha256:{hashlib.sha256(without_boundary(request)).hexdigest()}"


def note_credentials(response: HttpResponse, secrets: Secrets) -> None:
    for value in credentials_in_headers(response.headers):
        _note(value, secrets)
    for text in (*response.headers.values(), response.body.decode(errors="replace")):
        _note_credentials_in(text, secrets)


def note_credentials_in_value(value: Any, secrets: Secrets) -> None:
    """Also in the JSON that its texts hold, as a tool's result may."""
    _without_credentials(value, secrets)
    jsondata.map_strings(value, lambda text: _note_credentials_in(text, secrets))


def _note_credentials_in(text: str, secrets: Secrets) -> str:
    for name, value in _JSON_FIELD.findall(text):
        with suppress(ValueError):
            if _is_credential(name):
                _note(json.loads(value), secrets)
    for name, value in _FORM_FIELD.findall(text):
        if is_secret_name(name):
            _note(unquote_plus(value), secrets)
    return text


def store_response(response: HttpResponse, secrets: Secrets) -> StoredResponse:
    note_credentials(response, secrets)
    stored = StoredResponse(response.status, response.header("content-type") or "")
    stored.headers = {
        name: value
        for name, value in response.headers.items()
        if not (name in _NOT_STORED or "cookie" in name or is_secret_name(name))
        if value.isascii() and value.isprintable()
    }
    try:
        if "event-stream" in stored.content_type:
            stored.events = [event.decode() for event in frames(response.body)]
        else:
            stored.text = response.body.decode()
    except UnicodeDecodeError:
        stored.base64 = base64.b64encode(response.body).decode()
    return redacted_response(stored, secrets)


def redacted_response(stored: StoredResponse, secrets: Secrets) -> StoredResponse:
    data = stored.base64 and base64.b64decode(stored.base64).decode("latin-1")
    return StoredResponse(
        stored.status,
        stored.content_type,
        events=stored.events and list(map(secrets.redact, stored.events)),
        base64=data
        and base64.b64encode(secrets.redact(data).encode("latin-1", "replace")).decode(),
        text=stored.text and secrets.redact(stored.text),
        headers={name: secrets.redact(value) for name, value in stored.headers.items()},
    )

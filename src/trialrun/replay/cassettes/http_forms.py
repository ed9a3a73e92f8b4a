"""A REST API's traffic as a cassette holds it. A response keeps its bytes, but for its secrets."""

import base64
import html
import json
import re
from contextlib import suppress
from typing import Any
from urllib.parse import parse_qsl, unquote_plus, urlencode, urlsplit

from trialrun.core.http import HttpRequest, HttpResponse
from trialrun.core.values.reply_limits import parse_reply
from trialrun.core.values.secrets import MARK, Secrets, is_secret_name
from trialrun.core.values.text import snake_case
from trialrun.measures.grouping import grouped
from trialrun.providers.formats.sse import frames
from trialrun.replay.cassettes.cassette import StoredRequest, StoredResponse, digest_of
from trialrun.replay.cassettes.matching import EXACT_MARK
from trialrun.replay.cassettes.stored_forms import redacted, upload_digest
from trialrun.replay.traffic import credentials_in_headers

_HIDDEN = "[redacted:credential]"
_JSON_FIELD = re.compile(r'"([\w.-]{3,60})"\s*:\s*("(?:[^"\\]++|\\.)*+")')
_XML_FIELD = re.compile(r"<(?:\w+:)?([\w.-]{3,60})>([^<]+)</")
_TOKEN_NAME = re.compile(
    r"(refresh|id|session|auth|bearer|api)_token$|private_key$|^sig|signature$"
)
# Where an object stands under a secret's name, these of its keys hold the secret itself.
_VALUE_KEYS = frozenset({"value", "key", "token"})
_FORM_FIELD = re.compile(r"""(?:^|[?&]|\\u0026)([\w.-]{3,60})=([^\s&"'<>\\#;]+)""")
# These describe one connection or one moment.
_NOT_STORED = frozenset(
    {"connection", "keep-alive", "transfer-encoding", "content-encoding", "content-length"}
    | {"content-type", "date", "server", "alt-svc"}
)


def _is_surely_credential(name: str) -> bool:
    is_token = _TOKEN_NAME.search(snake_case(name)) and is_secret_name(name)
    return bool(is_token) or is_secret_name(name.removesuffix("s"), in_data=True) or name == "jwt"


def _is_credential(name: str) -> bool:
    """In JSON, a `key` is most often a ticket's or a record's."""
    is_token = snake_case(name).endswith("token") and is_secret_name(name)
    return is_token or _is_surely_credential(name)


def _note(value: str, secrets: Secrets) -> str:
    if not MARK.fullmatch(value):
        secrets.add("credential", value)
    return _HIDDEN


def _hidden(name: str, value: Any, secrets: Secrets) -> Any:
    """What a request holds under a secret-looking name, as it is stored.

    A `key` or a `token` may as well name a file or a coin. Unless the value is known for a
    secret, its mark holds a digest of it, so that another value does not match.
    """
    if isinstance(value, list):
        return [_hidden(name, item, secrets) for item in value]
    if isinstance(value, dict):
        inner = {k: _hidden(name, v, secrets) for k, v in value.items() if k in _VALUE_KEYS}
        return without_credentials(value, secrets) | inner
    if not isinstance(value, str | int) or isinstance(value, bool):
        return value
    if _is_surely_credential(name) or value == "":
        return _note(str(value), secrets)
    if not isinstance(value, str):
        return value
    if not MARK.search(value):
        secrets.add(f"{EXACT_MARK}{digest_of(value)[:8]}", value)
    mark = secrets.redact(value)
    return mark if mark == value or EXACT_MARK in mark else _HIDDEN


def without_credentials(value: Any, secrets: Secrets) -> Any:
    """A request's JSON. `secrets` learns of each, also in the JSON that its texts hold."""
    if isinstance(value, list):
        return [without_credentials(item, secrets) for item in value]
    if not isinstance(value, dict):
        return _note_credentials_in(value, secrets) if isinstance(value, str) else value
    return {
        name: _hidden(name, item, secrets)
        if _is_credential(name)
        else without_credentials(item, secrets)
        for name, item in value.items()
    }


def _pairs(text: str, secrets: Secrets) -> list[tuple[str, str]]:
    pairs = parse_qsl(text, keep_blank_values=True, errors="surrogateescape")
    hidden = [(k, _hidden(k, v, secrets) if is_secret_name(k) else v) for k, v in pairs]
    return sorted(hidden, key=lambda pair: pair[0])


def as_fields(pairs: list[tuple[str, str]]) -> dict[str, Any]:
    return {name: values if values[1:] else values[0] for name, values in grouped(pairs).items()}


def store_request(request: HttpRequest, name: str, secrets: Secrets) -> StoredRequest:
    """`name` is the URL as it is to be stored."""
    for value in [*credentials_in_headers(request.headers), urlsplit(request.url).password or ""]:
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
        return without_credentials(parse_reply(request.body), secrets)
    with suppress(UnicodeDecodeError):
        if "urlencoded" in content_type:
            return as_fields(_pairs(request.body.decode(), secrets))
        if "multipart" not in content_type:
            return _note_credentials_in(request.body.decode(), secrets)
    return upload_digest(request)


def note_credentials(response: HttpResponse, secrets: Secrets) -> None:
    for value in credentials_in_headers(response.headers):
        _note(value, secrets)
    for text in response.headers.values():
        _note_credentials_in(text, secrets)
    try:
        note_credentials_in_value(parse_reply(response.body), secrets)
    except ValueError:
        _note_credentials_in(response.body.decode(errors="replace"), secrets)


def note_credentials_in_value(value: Any, secrets: Secrets, is_secret: bool = False) -> None:
    """For the JSON of a response."""
    if isinstance(value, str):
        (_note if is_secret else _note_credentials_in)(value, secrets)
    for item in value if isinstance(value, list) else ():
        note_credentials_in_value(item, secrets, is_secret)
    for name, item in value.items() if isinstance(value, dict) else ():
        holds_one = _is_credential(name) or (is_secret and name in _VALUE_KEYS)
        note_credentials_in_value(item, secrets, holds_one)


def _note_credentials_in(text: str, secrets: Secrets) -> str:
    """For JSON, XML, a form or a URL inside any text."""
    for name, value in _JSON_FIELD.findall(text):
        with suppress(ValueError):
            if _is_credential(name):
                _note(json.loads(value), secrets)
    for name, value in _XML_FIELD.findall(text):
        if _is_credential(name):
            _note(html.unescape(value), secrets)
    for name, value in _FORM_FIELD.findall(text):
        if is_secret_name(name):
            _hidden(name, unquote_plus(value), secrets)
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
    if not response.body and (size := response.header("content-length") or "").strip("0"):
        # The reply to HEAD tells the size of what it leaves out.
        stored.headers["content-length"] = size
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

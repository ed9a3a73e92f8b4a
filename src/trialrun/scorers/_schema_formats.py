"""The formats that Ajv and OpenAPI add to those of JSON Schema."""

import re
from collections.abc import Callable
from datetime import date
from typing import Any
from urllib.parse import urlsplit

from trialrun.core.values.text import fold_name, one_edit_apart

_TIME = re.compile(
    r"(?:(?:[01]\d|2[0-3]):[0-5]\d:[0-5]\d|23:59:60)(?:\.\d+)?"
    r"(?:[Zz]|[+-](?:[01]\d|2[0-3])(?::?[0-5]\d)?)?",
    re.ASCII,
)
_BASE64 = re.compile(r"(?:[A-Za-z0-9+/]{4})*+(?:[A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?")
_DOTTED_HOST = re.compile(r"(?:[^\W_][\w-]*+\.)++[^\W_][\w-]*+")
_WHOLE = {"int32": {"minimum": -(2**31), "maximum": 2**31 - 1}, "int64": {}}


def _is_url(text: str) -> bool:
    try:
        parts = urlsplit(text)
        _ = parts.port
    except ValueError:
        return False
    is_dotted = _DOTTED_HOST.fullmatch(parts.hostname or "") is not None
    return parts.scheme in ("http", "https", "ftp") and is_dotted and not re.search(r"\s", text)


def _is_date_time(text: str) -> bool:
    try:
        is_day = date.fromisoformat(text[:10]).isoformat() == text[:10]
    except ValueError:
        return False
    return is_day and text[10:11] in ("T", "t", " ") and _TIME.fullmatch(text[11:]) is not None


TEXT_FORMATS: dict[str, Callable[[str], bool]] = {
    "url": _is_url,
    "byte": lambda text: _BASE64.fullmatch(text) is not None,
    "iso-time": lambda text: _TIME.fullmatch(text) is not None,
    "iso-date-time": _is_date_time,
}
# The last four are OpenAPI's, which say how a value is stored or shown, and constrain nothing.
KNOWN_FORMATS = (
    *("date", "time", "date-time", "duration", "email", "idn-email", "hostname", "idn-hostname"),
    *("ipv4", "ipv6", "uri", "uri-reference", "iri", "iri-reference", "uri-template", "uuid"),
    *("json-pointer", "relative-json-pointer", "regex", *TEXT_FORMATS, *_WHOLE),
    *("float", "double", "binary", "password"),
)


def meant_format(name: str) -> str | None:
    """Short names and those with digits are too alike to tell: `ulid` and `uint32` are no slips."""
    given = fold_name(name)
    for known in KNOWN_FORMATS[:-4]:
        is_telling = min(len(given), len(known)) > 4 and given.isalpha()
        if given == fold_name(known) or (is_telling and one_edit_apart(given, fold_name(known))):
            return known
    return None


def with_integer_bounds(schema: dict[str, Any]) -> dict[str, Any]:
    """The validator asks a format only about text, so these two become keywords on numbers."""
    if isinstance(name := schema.get("format"), str) and name in _WHOLE:
        return {**schema, "allOf": [*schema.get("allOf", ()), {"multipleOf": 1, **_WHOLE[name]}]}
    return schema

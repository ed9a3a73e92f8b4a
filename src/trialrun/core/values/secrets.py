"""Credentials reach no file or report. Each is replaced by a mark that says where it came from."""

import base64
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any
from urllib.parse import quote, quote_plus

from trialrun.core.errors import MissingEvidence
from trialrun.core.values import jsondata, patterns
from trialrun.core.values.text import snake_case

# These two are matched against a name in snake case.
_SURELY_SECRET = r"api_?key|access_?token|authorization(_token)?|secret|passw(or)?d"
_MAYBE_SECRET = (
    r"(?<!mon)(?<!tur)(?<!hot)key|token|credentials?|auth_code"
    r"|(keys|cookie|auth|authentication|^sig|^signature|amz_signature)$"
)
# What follows may show that a name is only about a secret, as in `KEY_FILE`.
_NAME_ENDS = r"($|_(?!file|path|dir|url|name|limit|type))"
_NO_SECRET = re.compile(r"idempotency|^(next_?)?page_?token|(^|x_|prompt_)cache_key")
_WITH_SCHEME = re.compile(r"(?:Bearer|Basic|Token|Api-?Key|Key|Bot) +(\S+)", re.IGNORECASE)
MARK = re.compile(r"\[redacted:([^\]\s]+)\]")
_PATTERN_MARK = "[redacted:pattern]"

# Shorter values are placeholders such as "test", and would match ordinary words.
MIN_LENGTH = 8
_PROBE_LENGTH = 12

# A short word under one of these gives a record its shape, and a signature must stay as it is.
_SHAPE_KEYS = frozenset({"role", "type", "status", "kind", "evidence", "stop_reason", "mode"})
_SIGNED_KEYS = frozenset(
    {"signature", "thoughtSignature", "thought_signature", "encrypted_content"}
)
_BASE64 = re.compile(r"[\w+/=-]{60,}")
_FIELD_NAME = re.compile(r"[A-Za-z_]+")


@lru_cache(maxsize=1024)
def is_secret_name(name: str, *, in_data: bool = False) -> bool:
    """Whether a variable, a header or a query parameter holds a credential, by its name.

    `in_data`, as in a JSON body, a `key` or a `token` is most often something else.
    """
    words = snake_case(name)
    pattern = _SURELY_SECRET if in_data else f"{_SURELY_SECRET}|{_MAYBE_SECRET}"
    return bool(re.search(f"({pattern}){_NAME_ENDS}", words)) and not _NO_SECRET.search(words)


def _spellings(value: str) -> Iterator[str]:
    """A secret as JSON, a URL and base64 write it."""
    yield value
    escaped = [json.dumps(value, ensure_ascii=only)[1:-1] for only in (False, True)]
    for form in (*escaped, escaped[1].replace("/", "\\/")):
        # JSON inside JSON, as a tool's arguments are, and that quoted in a check's reason.
        for _ in range(3):
            yield form
            form = json.dumps(form, ensure_ascii=False)[1:-1]
    data = value.encode(errors="backslashreplace")
    for form in (quote(data, safe=""), quote(data), quote_plus(data)):
        yield from (form, re.sub("%..", lambda found: found[0].lower(), form))
    for lead in range(3):
        # Only the characters that do not depend on what stands before it or after it.
        encoded = base64.b64encode(bytes(lead) + data).decode()
        if len(core := encoded[-(-lead * 4 // 3) : (lead + len(data)) * 4 // 3]) >= MIN_LENGTH:
            yield from (core, core.replace("+", "-").replace("/", "_"))


def hide_secrets(text: str, secrets: Mapping[str, str]) -> str:
    """For a server's own words, in which even a short key is unlikely to be chance."""
    return Secrets({}, secrets, shortest=4).redact(text)


class Secrets:
    """The values of variables whose names say that they are secret, and any others given."""

    def __init__(
        self,
        env: Mapping[str, str],
        declared: Mapping[str, str] | None = None,
        regexes: Sequence[str] = (),
        shortest: int = MIN_LENGTH,
    ) -> None:
        self._shortest = shortest
        self._regexes = regexes
        self._values: dict[str, str] = {}
        self._probes: list[bytes] = []
        self._by_name: dict[str, str] = {}
        self.add_variables(env)
        for name, value in (declared or {}).items():
            self.add(name, value)

    def add(self, name: str, value: str) -> None:
        """Safe while other threads redact, since it only swaps in new collections."""
        if len(value := value.strip()) < self._shortest or value in self._values:
            return
        forms = dict.fromkeys(_spellings(value), name)
        self._values = dict(sorted((self._values | forms).items(), key=lambda form: -len(form[0])))
        self._by_name = {name: value} | self._by_name
        probes = (jsondata.encode_exact(form[:_PROBE_LENGTH])[1:-1] for form in forms)
        self._probes = list(dict.fromkeys([*self._probes, *probes]))
        if found := _WITH_SCHEME.fullmatch(value):
            self.add(name, found[1])

    def add_variables(self, env: Mapping[str, str]) -> None:
        """Call again where code may have set more, as by loading a `.env` file on first use."""
        for name in list(env):
            if is_secret_name(name):
                self.add(name, env.get(name, ""))

    def knows(self, name: str) -> bool:
        """Whether what this mark stands for would be redacted here too."""
        return (
            bool(self._regexes)
            if name == "pattern"
            else name != "credential" and name in self._by_name
        )

    def redact(self, text: str, *, by_pattern: bool = True) -> str:
        for value, name in self._values.items():
            if value[:_PROBE_LENGTH] not in text:
                continue
            mark = f"[redacted:{name}]"
            text = text.replace(value, mark)
            # A message that was shortened may end in the first part of a secret.
            for length in range(len(value) - 1, _PROBE_LENGTH - 1, -1):
                text = text.replace(f"{value[:length]}...", f"{mark}...")
        for pattern in self._regexes if by_pattern else ():
            try:
                # Marks stay whole, so that redacting twice changes nothing more.
                pieces = MARK.split(text)
                text = "".join(
                    f"[redacted:{piece}]"
                    if at % 2
                    else patterns.replace_all(pattern, piece, _PATTERN_MARK)
                    for at, piece in enumerate(pieces)
                )
            except MissingEvidence:
                return _PATTERN_MARK
        return text

    def redact_value(self, value: Any, *, by_pattern: bool = True, _key: str = "") -> Any:
        if isinstance(value, str):
            if _key in _SHAPE_KEYS and len(value) < 20 and value.replace("_", "").isalpha():
                return value
            signed = _key in _SIGNED_KEYS and _BASE64.fullmatch(value)
            return self.redact(value, by_pattern=by_pattern and not signed)
        if isinstance(value, dict):
            return {
                self.redact(key, by_pattern=by_pattern and not _FIELD_NAME.fullmatch(key)): (
                    self.redact_value(item, by_pattern=by_pattern, _key=key)
                )
                for key, item in value.items()
            }
        if isinstance(value, list):
            return [self.redact_value(item, by_pattern=by_pattern) for item in value]
        if (
            type(value) is int
            and value >= 10 ** (MIN_LENGTH - 1)
            and not _key.startswith("created")
        ):
            text = self.redact(str(value), by_pattern=by_pattern)
            return value if text.isdecimal() else text
        return value

    def redact_json(self, data: bytes, *, by_pattern: bool = True) -> bytes:
        """The very same bytes, unless they may hold a secret."""
        if not (by_pattern and self._regexes):
            for probe in self._probes:
                if probe in data:
                    break
            else:
                return data
        return jsondata.encode_exact(self.redact_value(jsondata.parse(data), by_pattern=by_pattern))

    def restore(self, text: str) -> str:
        """Put back the secrets that are known here, for a check that looks for one."""
        return MARK.sub(lambda found: self._by_name.get(found[1], found[0]), text)

"""Credentials reach no file or report. Each is replaced by a mark that says where it came from."""

import base64
import html
import json
import re
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any
from urllib.parse import quote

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
_SHORTEST_CUT = 12
# Past this many, one walk along the text costs less than a search for each.
_FEW_HEADS = 200
# One character as a URL, JSON or HTML escapes it, however many times over.
_ESCAPE = re.compile(
    r"%(?:25){0,3}(?:5[Cc]u(\X{4})|(\X\X))|\\\\{0,15}+(?:u(\X{4})|/)|&#?\w{2,8};".replace(
        r"\X", "[0-9A-Fa-f]"
    )
)
_CUT_ESCAPE = re.compile(r"(?:%\w?|\\{1,16}(?:u\w{0,3})?)\Z")

# A short word under one of these gives a record its shape, and a signature must stay as it is.
_SHAPE_KEYS = frozenset({"role", "type", "status", "kind", "evidence", "stop_reason", "mode"})
_SIGNED_KEYS = frozenset(
    {"signature", "thoughtSignature", "thought_signature", "encrypted_content"}
)
_BASE64 = re.compile(r"[\w+/=-]{60,}")
_FIELD_NAME = re.compile(r"[A-Za-z_]+")

# Where a secret starts and ends, and its name.
_Span = tuple[int, int, str]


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
    for form in dict.fromkeys((*escaped, escaped[1].replace("/", "\\/"))):
        # JSON inside JSON, as a tool's arguments are, that quoted in a check's reason, and stored.
        for _ in range(4):
            yield form
            form = json.dumps(form, ensure_ascii=False)[1:-1]
    data = value.encode(errors="backslashreplace")
    yield from (quote(data, safe=""), quote(data, safe=" ").replace(" ", "+"))
    for lead in range(3):
        # Only the characters that do not depend on what stands before it or after it.
        encoded = base64.b64encode(bytes(lead) + data).decode()
        if len(core := encoded[-(-lead * 4 // 3) : (lead + len(data)) * 4 // 3]) >= MIN_LENGTH:
            yield from (core, core.replace("+", "-").replace("/", "_"))


def _character(escape: re.Match[str]) -> str:
    if escape.lastindex:
        return chr(int(escape[escape.lastindex], 16))
    return "/" if escape[0].endswith("/") else html.unescape(escape[0])


def _decoded(text: str) -> str:
    """Secrets and texts are both compared in this form, so any character may be escaped."""
    if "%" in text or "&" in text or "\\u" in text or "\\/" in text:
        return _ESCAPE.sub(_character, text)
    return text


def _before_decoding(text: str, spans: list[_Span]) -> Iterator[_Span]:
    places, shifts = [], [0]
    for escape in _ESCAPE.finditer(text):
        places.append(escape.start() - shifts[-1])
        shifts.append(shifts[-1] + len(escape[0]) - len(_character(escape)))
    for start, end, name in spans:
        yield (
            start + shifts[bisect_left(places, start)],
            end + shifts[bisect_left(places, end)],
            name,
        )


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
        self._spelled: set[str] = set()
        self._names: dict[str, str] = {}
        # The forms, by their first `shortest` characters.
        self._by_head: dict[str, list[str]] = {}
        self._longest = 0
        self._by_name: dict[str, str] = {}
        self.add_variables(env)
        for name, value in (declared or {}).items():
            self.add(name, value)

    def add(self, name: str, value: str) -> None:
        """Safe while other threads redact, since a form is complete before it can be found."""
        if len(value := value.strip()) < self._shortest or value in self._spelled:
            return
        spelled = dict.fromkeys(_spellings(value))
        for form in (*spelled, *map(_decoded, spelled)):
            is_new = form not in self._names
            if len(form) >= self._shortest and (is_new or form in spelled):
                self._names[form], self._longest = name, max(self._longest, len(form))
                if is_new:
                    self._by_head.setdefault(form[: self._shortest], []).append(form)
        self._spelled.update(spelled)
        self._by_name.setdefault(name, value)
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

    def _heads_in(self, text: str) -> Iterator[int]:
        if len(self._by_head) > _FEW_HEADS:
            heads, size = self._by_head, self._shortest
            yield from (at for at in range(len(text)) if text[at : at + size] in heads)
            return
        for head in filter(text.__contains__, tuple(self._by_head)):
            at = -1
            while (at := text.find(head, at + 1)) >= 0:
                yield at

    def _as_written(self, text: str) -> Iterator[_Span]:
        for at in self._heads_in(text):
            # A message that was shortened may end in the first part of a secret.
            dots = text.find("...", at + _SHORTEST_CUT, at + self._longest + 2)
            part = _CUT_ESCAPE.sub("", text[at:dots]) if dots > 0 else ""
            for form in self._by_head[text[at : at + self._shortest]]:
                if text.startswith(form, at):
                    yield at, at + len(form), self._names[form]
                elif len(part) >= self._shortest and form.startswith(part):
                    yield at, dots, self._names[form]

    def _spans(self, text: str) -> list[_Span]:
        if not self._by_head or len(text) < self._shortest:
            return []
        spans = list(self._as_written(text))
        if (decoded := _decoded(text)) != text and (more := list(self._as_written(decoded))):
            spans += _before_decoding(text, more)
        return spans

    def redact(self, text: str, *, by_pattern: bool = True) -> str:
        if spans := self._spans(text):
            kept, done = [], 0
            for start, end, name in sorted(spans, key=lambda span: (span[0], -span[1])):
                if end > done:
                    kept.append(f"{text[done:start]}[redacted:{name}]")
                    done = end
            text = "".join(kept) + text[done:]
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
        if not (by_pattern and self._regexes) and not (
            self._by_head and self._spans(data.decode(errors="replace"))
        ):
            return data
        return jsondata.encode_exact(self.redact_value(jsondata.parse(data), by_pattern=by_pattern))

    def restore(self, text: str) -> str:
        """Put back the secrets that are known here, for a check that looks for one."""
        return MARK.sub(lambda found: self._by_name.get(found[1], found[0]), text)

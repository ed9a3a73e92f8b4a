"""A request matches a recording only if all of it is the same, but for what the suite ignores."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from trialrun.core.errors import ConfigError
from trialrun.core.values import jsondata, patterns
from trialrun.core.values.paths import EVERY, steps_of, without
from trialrun.core.values.secrets import MARK, Secrets
from trialrun.core.values.text import suggest

_PATH = re.compile(r"(\$\.)?([A-Za-z_][\w-]*|\*)(\.([\w-]+|\*)|\[(\d+|\*)?\])*")
# It only routes a request to a cache, and the OpenAI Agents SDK makes a new one for each run.
_CACHE_KEY = "prompt_cache_key"
_HOST = r"([\w.-]+|\[[\da-f:]+\])(:([1-5]?\d{1,4}|6[0-5]\d{3}))?"
_ADDRESS_FORMS = {
    "http": (
        rf"https?://{_HOST}(/[^\s?#*]*)?|env:\w+",
        "the start of a URL, as in https://api.shop.example/v1/, or a variable, as in env:SHOP_URL",
    ),
    "allow": (rf"{_HOST}|/.+", "a host with or without its port, as in 127.0.0.1:5432"),
}
# A mark whose name starts so holds a digest of what it hides, and matches only itself.
EXACT_MARK = "sha-"
_CONTEXT = 40
_ABSENT: Any = object()

# Where two values differ: the path, the recorded value and the present one.
Difference = tuple[str, Any, Any]


@dataclass(frozen=True, slots=True)
class Rules:
    """The suite's `replay` settings."""

    ignored_paths: tuple[tuple[str, ...], ...] = ()
    ignored_regexes: tuple[str, ...] = ()
    redact: tuple[str, ...] = ()
    # URL prefixes and `env:NAME`. The empty prefix is every address.
    http: tuple[str, ...] = ()
    mcp: bool = False
    offline: bool = False
    allow: tuple[str, ...] = ()

    @classmethod
    def of(cls, settings: Mapping[str, Any] | None) -> "Rules":
        """Raises `ConfigError`."""
        lists: dict[str, list[str]] = {"ignore": [], "redact": [], "http": [], "allow": []}
        flags = {"mcp": False, "offline": False}
        if not isinstance(settings := settings or {}, Mapping):
            raise ConfigError('replay is not a mapping. Write {"ignore": [...], "redact": [...]}.')
        for key, items in settings.items():
            if key in (*flags, "http") and isinstance(items, bool):
                flags[key] = items
            elif key in lists and isinstance(items, Iterable):
                lists[key] = [items] if isinstance(items, str) else list(items)
            elif key in lists or key in flags:
                wanted = "a list" if key in lists else "true or false"
                raise ConfigError(f"replay.{key} is {jsondata.show(items, 60)}. Give {wanted}.")
            else:
                hint = suggest(key, [*lists, *flags])
                raise ConfigError(f"replay has no setting '{key}'. {hint}")
        for key, (form, example) in _ADDRESS_FORMS.items():
            for item in lists[key]:
                if not (isinstance(item, str) and re.fullmatch(form, item, re.IGNORECASE)):
                    raise ConfigError(f"replay.{key} has {item!r}. Write {example}.")
        paths = [
            item for item in lists["ignore"] if isinstance(item, str) and _PATH.fullmatch(item)
        ]
        if any(set(steps_of(path)) == {EVERY} for path in paths):
            raise ConfigError("replay.ignore would match any request. Name the field that changes.")
        return cls(
            tuple(map(steps_of, paths)),
            tuple(_regex(item) for item in lists["ignore"] if item not in paths),
            tuple(map(_regex, lists["redact"])),
            ("",) * flags.get("http", False) + tuple(lists["http"]),
            flags["mcp"],
            flags["offline"],
            tuple(lists["allow"]),
        )

    def comparable(self, body: Any) -> Any:
        """The body without all that is ignored."""
        if isinstance(body, dict) and _CACHE_KEY in body:
            body = without(body, (_CACHE_KEY,))
        for steps in self.ignored_paths:
            body = without(body, steps)
        return self._blank(body) if self.ignored_regexes else body

    def _blank(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self._blank(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self._blank(item) for item in value]
        if isinstance(value, str):
            for pattern in self.ignored_regexes:
                value = patterns.replace_all(pattern, value, "(ignored)")
        return value


def _regex(item: object) -> str:
    if not isinstance(item, str):
        raise ConfigError(f"replay has {item!r}, which is not text. Quote it.")
    pattern = item[1:-1] if len(item) > 2 and item[0] == item[-1] == "/" else item
    if not pattern.strip() or patterns.compiled(pattern).fullmatch("Any text at all, 1 2 3."):
        raise ConfigError(f"replay has /{pattern}/, which fits any text or none. Narrow it.")
    return pattern


def are_same(recorded: Any, present: Any, secrets: Secrets) -> bool:
    if recorded == present and jsondata.encode_exact(recorded) == jsondata.encode_exact(present):
        return True
    return next(differences(recorded, present, secrets), None) is None


def differences(
    recorded: Any, present: Any, secrets: Secrets, path: str = ""
) -> Iterator[Difference]:
    """In the order of the present request."""
    if isinstance(recorded, dict) and isinstance(present, dict):
        for key in present | recorded:
            old, new = recorded.get(key, _ABSENT), present.get(key, _ABSENT)
            if not (type(old) is str and old == new) and not _is_made_up_id(path, key):
                yield from differences(old, new, secrets, f"{path}.{key}" if path else key)
    elif isinstance(recorded, list) and isinstance(present, list):
        for at in range(max(len(recorded), len(present))):
            old = recorded[at] if at < len(recorded) else _ABSENT
            yield from differences(
                old, present[at] if at < len(present) else _ABSENT, secrets, f"{path}[{at}]"
            )
    elif not _are_equal(recorded, present, secrets):
        yield path, recorded, present


def _are_equal(recorded: Any, present: Any, secrets: Secrets) -> bool:
    if recorded == present:
        return isinstance(recorded, bool) == isinstance(present, bool)
    return _fits_around_secrets(recorded, present, secrets)


def _is_made_up_id(path: str, key: str) -> bool:
    """Where Gemini gives a call no id, frameworks invent a random one."""
    return key == "id" and path.endswith((".functionCall", ".functionResponse"))


def _fits_around_secrets(recorded: Any, present: Any, secrets: Secrets) -> bool:
    """A secret that is known here would be a mark too. One that is not may be any word."""
    if not (isinstance(recorded, str) and isinstance(present, str) and "[redacted:" in recorded):
        return False

    def fitting(name: str) -> str:
        if name.startswith(EXACT_MARK):
            return re.escape(f"[redacted:{name}]")
        return MARK.pattern if secrets.knows(name) else r"\S+"

    pieces = enumerate(MARK.split(recorded))
    pattern = "".join(fitting(piece) if at % 2 else re.escape(piece) for at, piece in pieces)
    return patterns.is_found(rf"\A{pattern}\Z", present, ignore_case=False)


def describe(difference: Difference) -> str:
    path, recorded, present = difference
    if isinstance(recorded, str) and isinstance(present, str):
        pairs = enumerate(zip(recorded, present, strict=False))
        start = next((at for at, (a, b) in pairs if a != b), min(len(recorded), len(present)))
        recorded, present = _around(recorded, start), _around(present, start)
    else:
        recorded, present = (
            "(absent)" if value is _ABSENT else jsondata.show(value)
            for value in (recorded, present)
        )
    return (
        f"first difference, at {path or 'the body'}:\n  recorded: {recorded}\n  now:      {present}"
    )


def _around(text: str, at: int) -> str:
    start, end = max(at - _CONTEXT, 0), at + 2 * _CONTEXT
    excerpt = json.dumps(text[start:end], ensure_ascii=False)
    return f"{'...' if start else ''}{excerpt}{'...' if end < len(text) else ''}"

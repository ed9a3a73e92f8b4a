"""Credentials reach no file or report. Each is replaced by a mark that says where it came from."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from trialrun.core.errors import MissingEvidence
from trialrun.core.values import jsondata, patterns

_SECRET_NAME = re.compile(
    r"((^|_)(KEY|TOKEN|CREDENTIALS?)|APIKEY|SECRET|PASSWORD|PASSWD)($|_(?!FILE|PATH|DIR|URL|NAME))",
    re.IGNORECASE,
)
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


class Secrets:
    """The values of variables whose names say that they are secret, and any others given."""

    def __init__(
        self,
        env: Mapping[str, str],
        declared: Mapping[str, str] | None = None,
        regexes: Sequence[str] = (),
    ) -> None:
        self._regexes = regexes
        self._values: dict[str, str] = {}
        self._probes: list[bytes] = []
        for name, value in env.items():
            if _SECRET_NAME.search(name):
                self.add(name, value)
        for name, value in (declared or {}).items():
            self.add(name, value)

    def add(self, name: str, value: str) -> None:
        """Safe while other threads redact, since it only swaps in new collections."""
        if len(value := value.strip()) < MIN_LENGTH or value in self._values:
            return
        # A tool's result is often JSON inside a string, where the secret is escaped.
        escaped = [json.dumps(value, ensure_ascii=only)[1:-1] for only in (False, True)]
        forms = dict.fromkeys([*escaped, value], name)
        self._values = dict(sorted((self._values | forms).items(), key=lambda form: -len(form[0])))
        probes = (jsondata.encode_exact(form[:_PROBE_LENGTH])[1:-1] for form in forms)
        self._probes = list(dict.fromkeys([*self._probes, *probes]))

    def knows(self, name: str) -> bool:
        """Whether what this mark stands for would be redacted here too."""
        return (
            bool(self._regexes)
            if name == "pattern"
            else name != "credential" and name in self._values.values()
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
        by_name = {name: value for value, name in self._values.items()}
        return MARK.sub(lambda found: by_name.get(found[1], found[0]), text)

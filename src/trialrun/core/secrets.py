"""Credentials reach no file or report. Each is replaced by a mark that says where it came from."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from trialrun.core import jsondata, patterns
from trialrun.core.errors import MissingEvidence

_SECRET_NAME = re.compile(
    r"(^|_)(API_?KEY|KEY|TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIALS?)($|_(?!FILE|PATH|DIR|URL|NAME))",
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
# Results are found again by these, so a user's broad pattern must not blur them.
_NAME_KEYS = frozenset({"case", "variant", "scorer"})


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
        if len(value := value.strip()) >= MIN_LENGTH and value not in self._values:
            longest_first = sorted([*self._values.items(), (value, name)], key=lambda s: -len(s[0]))
            self._values = dict(longest_first)
            self._probes = [*self._probes, jsondata.encode_exact(value[:_PROBE_LENGTH])[1:-1]]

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
            exempt = _key in _SIGNED_KEYS or _key in _NAME_KEYS
            return self.redact(value, by_pattern=by_pattern and not exempt)
        if isinstance(value, dict):
            return {
                self.redact(key, by_pattern=False): self.redact_value(
                    item, by_pattern=by_pattern, _key=key
                )
                for key, item in value.items()
            }
        if isinstance(value, list):
            return [self.redact_value(item, by_pattern=by_pattern) for item in value]
        return value

    def redact_json(self, data: bytes, *, by_pattern: bool = True) -> bytes:
        """The very same bytes, unless they may hold a secret."""
        if not (by_pattern and self._regexes) and not any(probe in data for probe in self._probes):
            return data
        return jsondata.encode_exact(self.redact_value(jsondata.parse(data), by_pattern=by_pattern))

    def restore(self, text: str) -> str:
        """Put back the secrets that are known here, for a check that looks for one."""
        by_name = {name: value for value, name in self._values.items()}
        return MARK.sub(lambda found: by_name.get(found[1], found[0]), text)

"""Credentials reach no file or report. Each is replaced by a mark that names its variable."""

import re
from collections.abc import Mapping

from trialrun.core import jsondata

_SECRET_NAME = re.compile(
    r"(^|_)(API_?KEY|KEY|TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIALS?)($|_(?!FILE|PATH|DIR|URL|NAME))",
    re.IGNORECASE,
)
_MARK = re.compile(r"\[redacted:([^\]\s]+)\]")

# Shorter values are placeholders such as "test", and would match ordinary words.
MIN_LENGTH = 8
_PROBE_LENGTH = 12


class Secrets:
    """The values of variables whose names say that they are secret, and any others given."""

    def __init__(self, env: Mapping[str, str], declared: Mapping[str, str] | None = None) -> None:
        named = {name: value for name, value in env.items() if _SECRET_NAME.search(name)}
        stripped = {name: value.strip() for name, value in {**named, **(declared or {})}.items()}
        longest_first = sorted(stripped.items(), key=lambda item: -len(item[1]))
        self._values = {name: value for name, value in longest_first if len(value) >= MIN_LENGTH}
        self._probes = [
            jsondata.encode_exact(value[:_PROBE_LENGTH])[1:-1] for value in self._values.values()
        ]

    def redact(self, text: str) -> str:
        for name, value in self._values.items():
            if value[:_PROBE_LENGTH] not in text:
                continue
            mark = f"[redacted:{name}]"
            text = text.replace(value, mark)
            # A message that was shortened may end in the first part of a secret.
            for length in range(len(value) - 1, _PROBE_LENGTH - 1, -1):
                text = text.replace(f"{value[:length]}...", f"{mark}...")
        return text

    def redact_json(self, data: bytes) -> bytes:
        """The same bytes, unless they hold a secret."""
        if not any(probe in data for probe in self._probes):
            return data
        return jsondata.encode_exact(jsondata.map_strings(jsondata.parse(data), self.redact))

    def restore(self, text: str) -> str:
        """Put secrets back, for a check that looks for one. `KeyError` names an unset one."""
        return _MARK.sub(lambda found: self._values[found[1]], text)

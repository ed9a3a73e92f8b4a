"""JSON reports, for comparing two runs."""

import json
from pathlib import Path

_OF_THE_MOMENT = {"run", "started_at", "finished_at", "duration_s", "latency_ms", "merged_from"}


def findings(file):
    """The report without its id and times."""
    return json.loads(
        Path(file).read_text(encoding="utf-8"),
        object_hook=lambda fields: {k: v for k, v in fields.items() if k not in _OF_THE_MOMENT},
    )

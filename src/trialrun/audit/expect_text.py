"""Writes checks as YAML, and reads that very text as a suite file would."""

import json
import re
from collections.abc import Mapping
from typing import Any

from trialrun.core.errors import ConfigError
from trialrun.core.score import Scorer
from trialrun.core.values.templates import names_in
from trialrun.inputs.shapes import Place, Reading
from trialrun.inputs.yamlfile import parse_yaml
from trialrun.suite.file.expect import ScorerBuilder
from trialrun.suite.file.expect_shape import EXPECT
from trialrun.suite.file.source import Source

_BARE = re.compile(r"(?!(?i:true|false|null)$)[A-Za-z_]\w*", re.ASCII)


def to_yaml(expect: Mapping[str, Any]) -> str:
    """The keys that go under `expect`."""
    lines = []
    for key, value in expect.items():
        lines.append(f"{key}:")
        if isinstance(value, list):
            lines += [f"  - {_flow(entry)}" for entry in value]
        else:
            lines += [f"  {name}: {_flow(item)}" for name, item in value.items()]
    return "".join(f"{line}\n" for line in lines)


def _flow(value: Any) -> str:
    if isinstance(value, dict):
        return f"{{{', '.join(f'{_flow(key)}: {_flow(item)}' for key, item in value.items())}}}"
    if isinstance(value, list):
        return f"[{', '.join(map(_flow, value))}]"
    if isinstance(value, str) and _BARE.fullmatch(value):
        return value
    text = json.dumps(value, ensure_ascii=False)
    return "".join(c if c.isprintable() else f"\\U{ord(c):08x}" for c in text)


def scorers_from(text: str) -> tuple[Scorer, ...] | None:
    """`None` if a suite file would refuse the text, or take part of it for a template."""
    source = Source(env={}, on_disk=False)
    at = Place(Reading(EXPECT, None, source.problems), "expect")
    try:
        written = parse_yaml(text, "suggestion", source.problems)
    except ConfigError:
        return None
    expect = EXPECT.read(written, at)
    if source.problems or names_in(written):
        return None
    built = ScorerBuilder(source, {}).build(expect, at)
    return None if source.problems else built

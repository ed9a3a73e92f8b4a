"""A benchmark's files are strict JSON, and a message about one names the line."""

import json
import os
from typing import Any

from trialrun.core.errors import ConfigError, Problem
from trialrun.core.values.jsondata import map_strings
from trialrun.core.values.text import visible
from trialrun.inputs.rows import json_value
from trialrun.inputs.text import Warn, read_text, unheard
from trialrun.inputs.yamlfile import parse_yaml


def read_json(path: str | os.PathLike[str], warn: Warn = unheard) -> Any:
    file, text = os.fspath(path), read_text(path, warn)
    try:
        value = json_value(text)
    except ValueError as error:
        raise ConfigError(Problem(f"{error} Correct it.", file)) from None
    # The YAML reader knows lines, but does not read all JSON alike. A tab here is only spacing.
    try:
        located = parse_yaml(text.replace("\t", " "), file, [])
    except ConfigError:
        return value
    return located if located == value else value


def render_json_value(value: Any) -> str:
    return json.dumps(map_strings(value, visible), indent=2, ensure_ascii=False) + "\n"

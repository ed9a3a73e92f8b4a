"""A `kindlm: 1` file differs only in its defaults, some of which its feature flags set."""

from collections.abc import Collection, Iterator
from typing import Any

from trialrun.core.errors import ConfigError, Problem
from trialrun.core.values import jsondata
from trialrun.core.values.text import suggest
from trialrun.inputs.located import LocatedMap
from trialrun.inputs.rows import json_value
from trialrun.inputs.shapes import Place
from trialrun.suite.file.defaults import Defaults
from trialrun.suite.file.source import Source, attempt

_CONFIG = ".kindlm/config.json"
_FEATURES = ("betaJudge", "costGating", "runArtifacts")


def kindlm_defaults(source: Source, at: Place) -> Defaults:
    features = attempt(at, _features, source) or {}
    return Defaults(
        mode="live",
        pass_rate=0.95,
        concurrency=4,
        ignore_case=True,
        allow_unknown=True,
        critical_bans=False,
        max_tokens=1024,
        fallback_temperature=0.2,
        mcp_protocol="simple",
        votes=3 if features.get("betaJudge") else 1,
        artifacts=features.get("runArtifacts", False),
        cost_gates=features.get("costGating", False),
    )


def _features(source: Source) -> dict[str, bool]:
    """A broken file is refused: read as "all off", it would drop the cost gate in silence."""
    if (text := source.optional_text(_CONFIG)) is None:
        return {}
    file = source.locate(_CONFIG)
    try:
        config = json_value(text)
    except ValueError as error:
        raise ConfigError(Problem(f"{error} Correct it, or remove the file.", file)) from None
    features = config.get("features", {}) if isinstance(config, dict) else None
    if not isinstance(features, dict):
        example = '{"features": {"costGating": true}}'
        raise ConfigError(Problem(f"this holds no mapping of features. Write {example}.", file))
    for name, value in features.items():
        if name not in _FEATURES:
            message = f"the feature '{name}' has no effect. {suggest(name, _FEATURES)}"
            source.warnings.append(str(Problem(message, file)))
        elif not isinstance(value, bool):
            message = f"features.{name} is {jsondata.show(value, 60)}. Give true or false."
            source.problems.append(Problem(message, file))
    return {name: value is True for name, value in features.items()}


def drop_obligatory_expect(written: LocatedMap) -> None:
    """KindLM demands `expect`, so a case whose checks are all in its turns has an empty one."""
    tests = written.get("tests")
    for test in tests if isinstance(tests, list) else ():
        if isinstance(test, dict) and test.get("expect") == {} and "conversation" in test:
            del test["expect"]


class UnknownTools:
    """Where `allowUnknown` is the default, a misspelled tool still draws a warning."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._told: set[tuple[str, str | None, int | None]] = set()

    def warn(self, expect: LocatedMap, offered: Collection[str], at: Place) -> None:
        for tool, place in _named_tools(expect, at):
            # A dataset's mistake comes back on every row.
            line = None if at.reading.from_data else place.line
            if tool not in offered and (told := (tool, at.reading.file, line)) not in self._told:
                self._told.add(told)
                hint = f"{suggest(tool, offered)} " if offered else ""
                self._source.warn(
                    f"'{tool}' is not one of the case's tools, so the model is not offered it. "
                    f"{hint}If the name is right, set allowUnknown: true.",
                    place,
                )


def _named_tools(expect: LocatedMap, at: Place) -> Iterator[tuple[Any, Place]]:
    entries = expect.get("toolCalls", ())
    for index, entry in enumerate(entries):
        if "allowUnknown" not in entry:
            place = at.key("toolCalls", expect).item(index, entries)
            yield from ((entry[key], place) for key in ("tool", "before") if key in entry)
    if "allowUnknown" not in (trajectory := expect.get("trajectory", {})):
        tools = [
            *trajectory.get("tools", ()),
            *(c["tool"] for c in trajectory.get("reference", ())),
        ]
        yield from ((tool, at.key("trajectory", expect)) for tool in tools)
    memory = expect.get("memory", {})
    if "allowUnknown" not in memory and not memory.keys().isdisjoint(("recalled", "isolated")):
        yield memory.get("tool", "recall"), at.key("memory", expect)

"""How `expect` differs in a `kindlm: 1` file: braces are text, and schemas are read as by Ajv."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from trialrun.core.score import Scorer
from trialrun.core.values.templates import Scope, TemplateError
from trialrun.scorers._text import Contains, Keywords
from trialrun.scorers._tools import ToolCalled

# Where a text is looked for, or forbidden. In a pattern or a schema, it could be either.
_OUTPUT_TEXTS = {"contains", "containsAny", "notContains", "equals", "jsonEquals", "jsonMatch"}
_OUTPUT_OPTIONS = {"ignoreCase", "wholeWords", "extract", "critical"}
_OTHER_TEXTS = ("toolCalls", "toolCallsOrdered", "guardrails", "memory")

Build = Callable[[Mapping[str, Any], Scope], Sequence[Scorer]]


class LiteralScope(Scope):
    """Leaves as written a placeholder that has no value, and with `keeps_all` every plain one."""

    def __init__(self, scope: Scope, *, keeps_all: bool = False) -> None:
        super().__init__(scope.values, scope.env)
        self._keeps_all = keeps_all

    def filled(self, found: re.Match[str]) -> Any:
        if found[2] or found[1].startswith("env."):
            return super().filled(found)
        try:
            return found[0] if self._keeps_all else super().filled(found)
        except TemplateError:
            return found[0]


@dataclass(frozen=True, kw_only=True)
class _EitherSpelling(Contains):
    """Each of `texts` may also be there as its counterpart in `filled`."""

    filled: tuple[str, ...]

    def _absent(self, texts: Sequence[str], answer: str, ignore_case: bool) -> list[str]:
        absent = super()._absent
        pairs = (pair for pair in zip(self.texts, self.filled, strict=True) if pair[0] in texts)
        return [pair[0] for pair in pairs if len(absent(pair, answer, ignore_case)) == 2]


def with_both_spellings(
    checks: Sequence[Scorer], template: Mapping[str, Any], scope: Scope, build: Build
) -> tuple[Scorer, ...]:
    """Gives each check that a value was filled into its twin, which has the braces instead."""
    kept = _OUTPUT_TEXTS | _OUTPUT_OPTIONS
    texts = {key: template[key] for key in _OTHER_TEXTS if key in template}
    if isinstance(output := template.get("output"), dict) and output.keys() & _OUTPUT_TEXTS:
        texts["output"] = {key: value for key, value in output.items() if key in kept}
    twins: list[tuple[Scorer, Scorer]] = []
    for key in texts.keys() - {"toolCallsOrdered"}:
        part = {name: texts[name] for name in (key, f"{key}Ordered") if name in texts}
        filled, unfilled = build(part, scope), build(part, LiteralScope(scope, keeps_all=True))
        twins += zip(filled, unfilled, strict=True) if len(filled) == len(unfilled) else []
    return tuple(
        next((_joined(check, twin) for one, twin in twins if one == check != twin), check)
        for check in checks
    )


def _joined(check: Scorer, twin: Scorer) -> Scorer:
    if isinstance(check, Keywords) and isinstance(twin, Keywords):
        deny, allow = (*check.deny, *twin.deny), (*check.allow, *twin.allow)
        return replace(check, deny=tuple(dict.fromkeys(deny)), allow=tuple(dict.fromkeys(allow)))
    if isinstance(check, ToolCalled) and check.times:
        return check
    if isinstance(check, Contains) and check.needs_all and len(check.texts) > 1:
        twin = _EitherSpelling(**vars(twin), filled=check.texts)
    return replace(check, unfilled=twin)


def as_ajv_reads(schema: dict[str, Any]) -> dict[str, Any]:
    """Ajv's draft-07 is in effect 2019-09. A schema is changed only where that matters."""
    differs = r'"items": \[' if "$schema" not in schema else r'"(\$ref|uuid|duration)"'
    if "draft-07" in str(schema.get("$schema", "draft-07")) and re.search(
        differs, json.dumps(schema)
    ):
        return {**schema, "$schema": "https://json-schema.org/draft/2019-09/schema"}
    return schema


def ignoring_case(pii: dict[str, Any]) -> dict[str, Any]:
    """The arguments of `no_pii`, with patterns that ignore case."""
    changed: dict[str, Any] = {}
    if denied := pii.get("deny_patterns"):
        changed["deny_patterns"] = [f"(?i){pattern}" for pattern in denied]
    if custom := pii.get("custom_patterns"):
        changed["custom_patterns"] = {name: f"(?i){pattern}" for name, pattern in custom.items()}
    return pii | changed

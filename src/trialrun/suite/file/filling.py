"""The suite's `expect` for each of many cases, with only its templated parts built again.

This is a short cut and never a judge: whatever is not plainly right is left to the full reading,
which alone reports problems.
"""

import re
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from typing import Any

from trialrun import scorers
from trialrun.core.case import Case
from trialrun.core.errors import ConfigError
from trialrun.core.score import Scorer
from trialrun.core.values.templates import PLACEHOLDER, names_in

Checks = tuple[Scorer, ...]
# Reads an `expect` in full for one case. `None` if it has a problem, which it does not report.
Build = Callable[[dict[str, Any], Case], Checks | None]
_Part = Callable[[Case], Checks | None]

_OUTPUT_OPTIONS = ("ignoreCase", "critical")
_TEXT_CHECKS: dict[str, Callable[..., Scorer]] = {
    "contains": scorers.contains,
    "notContains": scorers.not_contains,
    "equals": scorers.exact_match,
    "regex": scorers.regex,
}


class Filling:
    """`template` was read in full for `first` with no problem, and has no `toolCallsOrdered`."""

    def __init__(
        self, template: dict[str, Any], first: Case, build: Build, *, ignore_case: bool
    ) -> None:
        self._parts: list[Checks | _Part] = []
        for part in _parts(template):
            fixed = None if names_in(part) else build(part, first)
            if fixed is None:
                self._parts.append(_text_check(part, build, ignore_case) or partial(build, part))
            else:
                self._parts.append(fixed)

    def checks(self, case: Case) -> Checks | None:
        checks: Checks = ()
        for part in self._parts:
            if (made := part if isinstance(part, tuple) else part(case)) is None:
                return None
            checks += made
        return checks


def _parts(template: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Smaller `expect`s whose checks, one after the other, are those of the whole."""
    for key, value in template.items():
        # What `format` adds depends on the keys beside it.
        if key == "output" and isinstance(value, dict) and "format" not in value:
            shared = {name: value[name] for name in _OUTPUT_OPTIONS if name in value}
            yield from (
                {key: {name: value[name], **shared}} for name in value if name not in shared
            )
        else:
            yield {key: value}


def _text_check(part: dict[str, Any], build: Build, ignore_case: bool) -> _Part | None:
    """The quick way to make a check whose templates hold only plain `{{name}}`s."""
    if not isinstance(output := part.get("output"), dict):
        return None
    (key, given), *rest = output.items()
    flags = dict(rest)
    if key not in _TEXT_CHECKS or not all(type(flag) is bool for flag in flags.values()):
        return None
    templates = given if isinstance(given, list) else [given]
    if not all(type(text) is str for text in templates):
        return None
    # Text, name and filter, in turns.
    pieces = [PLACEHOLDER.split(text) for text in templates]
    if any(name for cut in pieces for name in cut[2::3]):
        return None
    names = [name for cut in pieces for name in cut[1::3]]
    forms = ["%s".join(text.replace("%", "%%") for text in cut[::3]) for cut in pieces]
    sizes = [len(cut) // 3 for cut in pieces]
    make = _TEXT_CHECKS[key]
    ignore_case, critical = flags.get("ignoreCase", ignore_case), flags.get("critical", False)

    @lru_cache(maxsize=4096)
    def made_from(*values: str) -> Checks | None:
        left = tuple(map(re.escape, values)) if key == "regex" else values
        texts = []
        for form, size in zip(forms, sizes, strict=True):
            texts.append(form % left[:size])
            left = left[size:]
        try:
            return (make(*texts, ignore_case=ignore_case, critical=critical),)
        except ConfigError:
            return None

    def checks(case: Case) -> Checks | None:
        values = []
        for name in names:
            value = getattr(case, name) if name in ("expected", "input") else None
            if value is None:
                value = case.vars.get(name)
            if type(value) is int:
                value = str(value)
            if type(value) is not str or not value.strip():
                return build(part, case)
            values.append(value)
        return made_from(*values)

    return checks

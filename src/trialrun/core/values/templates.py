"""`{{name}}` templates. One pass: a value is never expanded again, and it stays text."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any

from trialrun.core.values import jsondata, paths
from trialrun.core.values.text import suggest

# Only a name between the braces makes a placeholder, so `{{"a": 1}}` is plain text.
PLACEHOLDER = re.compile(r"\{\{\s*(\w(?:[\w. -]*[\w.-])?)\s*(?:\|\s*(\w+)\s*)?\}\}")
# The characters that values may add by being filled in more than once.
MAX_REPEATED = 50_000_000


class TemplateError(ValueError):
    """A template names something that has no value."""


class Scope:
    """The values that templates can name, and the environment behind `{{env.X}}`."""

    __slots__ = ("env", "values")

    def __init__(self, values: Mapping[str, Any], env: Mapping[str, str]) -> None:
        self.values = values
        self.env = env

    def plus(self, values: Mapping[str, Any]) -> "Scope":
        return Scope({**self.values, **values}, self.env)

    def value_of(self, name: str) -> Any:
        if name in self.values:
            return self.values[name]
        if name.startswith("env."):
            if name[4:] in self.env:
                return from_system(self.env[name[4:]])
            raise TemplateError(f"{{{{{name}}}}} needs the variable {name[4:]}. Set it.")
        try:
            return paths.lookup(dict(self.values), name)
        except (KeyError, ValueError):
            remedy = suggest(name, self.values) if self.values else "Add it to the case's vars."
            raise TemplateError(f"{{{{{name}}}}} has no value. {remedy}") from None

    def render(self, template: str, escape: Callable[[str], str] | None = None) -> str:
        """Fill a template. `escape` is applied to each value, never to the template's own text."""
        if "{{" not in template:
            return template

        def fill(found: re.Match[str]) -> str:
            text = jsondata.as_text(self.filled(found))
            return escape(text) if escape else text

        return PLACEHOLDER.sub(fill, template)

    def render_value(self, template: Any) -> Any:
        """Fill each string in a JSON value. `"{{x|json}}"` alone gives the parsed value."""
        if isinstance(template, str):
            alone = PLACEHOLDER.fullmatch(template)
            return self.filled(alone) if alone and alone[2] else self.render(template)
        if isinstance(template, dict):
            return {key: self.render_value(item) for key, item in template.items()}
        if isinstance(template, list | tuple):
            return [self.render_value(item) for item in template]
        return template

    def problems(self, template: Any) -> list[str]:
        """Why the strings in a JSON value cannot be filled. Empty if they can."""
        if not (placeholders := list(_placeholders(template))):
            return []
        if len(placeholders) > 1 and (excess := self.excess(template)):
            return [excess]
        found = []
        for placeholder in placeholders:
            try:
                self.filled(placeholder)
            except TemplateError as error:
                found.append(str(error))
        return found

    def excess(self, template: Any) -> str | None:
        """Why the filled strings would be too long to hold, found without filling them."""
        names, added = [found[1] for found in _placeholders(template)], 0
        for name, times in Counter(names).items() if len(set(names)) < len(names) else ():
            with suppress(TemplateError):
                added += (times - 1) * len(jsondata.as_text(self.value_of(name)))
            if added > MAX_REPEATED:
                return (
                    f"{{{{{name}}}}} is filled in {times:,} times, and repeats add over "
                    f"{MAX_REPEATED:,} characters. Use it fewer times, or shorten its value."
                )
        return None

    def filled(self, found: re.Match[str]) -> Any:
        """The value for one match of `PLACEHOLDER`."""
        name, filter_name = found.groups()
        value = self.value_of(name)
        if filter_name is None:
            return value
        if filter_name != "json":
            raise TemplateError(f"{found[0]} has an unknown filter. The only one is |json.")
        try:
            return jsondata.parse(value) if isinstance(value, str) else value
        except ValueError:
            raise TemplateError(
                f"{found[0]} needs '{name}' to hold JSON. Correct the value, or drop |json."
            ) from None


def from_system(text: str) -> str:
    """A variable or a file's name as UTF-8, where the locale could not decode its bytes."""
    try:
        return text.encode(errors="surrogateescape").decode()
    except UnicodeError:
        return text


def names_in(template: Any) -> set[str]:
    """The names that the strings in a JSON value refer to."""
    return {found[1] for found in _placeholders(template)}


def _placeholders(template: Any) -> Iterator[re.Match[str]]:
    if isinstance(template, str):
        yield from PLACEHOLDER.finditer(template)
    elif isinstance(template, dict | list | tuple):
        for item in template.values() if isinstance(template, dict) else template:
            yield from _placeholders(item)

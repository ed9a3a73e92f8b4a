"""YAML becomes JSON values that know their lines, and nothing in it is silently lost or changed.

Scalars resolve as in YAML 1.2, so `no`, `1:30` and dates are text. So is any number that JSON
could not give back: `007`, `.inf`. Keys are always text.
"""

import math
import re
from dataclasses import dataclass
from typing import Any

import yaml

from trialrun.core.errors import ConfigError, Problem
from trialrun.inputs.lines import pasted_remedy
from trialrun.inputs.located import LocatedList, LocatedMap, SpelledFloat, SpelledInt

MAX_DEPTH = 100
# What aliases may add: this many values, and this many more for each character of the file.
ALIAS_ALLOWANCE = 200_000
ALIAS_GROWTH = 10
# And likewise this many characters of text, however few values hold them, up to a ceiling.
ALIAS_CHARACTERS = 10_000_000
ALIAS_CHARACTER_GROWTH = 200
MAX_ALIAS_CHARACTERS = 1_000_000_000

_WORDS = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}
_NUMBER = re.compile(
    r"(?P<whole>[-+]?(?:0|[1-9][0-9]{0,999})|0o[0-7]{1,999}|0x[0-9a-fA-F]{1,999})"
    r"|[-+]?(?:\.[0-9]+|(?:0|[1-9][0-9]*)(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?"
)
_CORE_TAG = "tag:yaml.org,2002:"
_CORE_TYPES = ("str", "int", "float", "bool", "null", "map", "seq")
_MERGE = object()
_NO_KEY = object()


def parse_yaml(text: str, file: str, problems: list[Problem]) -> Any:
    """The one document in `text`.

    Repeated keys go to `problems`. Whatever stops the reading raises `ConfigError`.
    """
    try:
        try:
            parser = getattr(yaml, "CBaseLoader", yaml.BaseLoader)(text)
            return _Builder(text, file, problems).build(parser)
        except yaml.MarkedYAMLError as error:
            if "Unicode character escape" not in str(error.problem):
                raise
        # Only the slower parser reads an escaped surrogate, which is how JSON writes an emoji.
        return _Builder(text, file, problems, join_surrogates=True).build(yaml.BaseLoader(text))
    except ConfigError:
        raise
    except yaml.MarkedYAMLError as error:
        raise ConfigError(_syntax_problem(error, text, file)) from None
    except (yaml.YAMLError, ValueError, OverflowError) as error:
        raise ConfigError(_character_problem(error, text, file)) from None


def _syntax_problem(error: yaml.MarkedYAMLError, text: str, file: str) -> Problem:
    line = error.problem_mark.line + 1 if error.problem_mark else 1
    cause = str(error.problem)
    if error.context and error.context_mark and error.context_mark.line + 1 != line:
        cause += f" ({error.context} that starts on line {error.context_mark.line + 1})"
    source = "".join(text.split("\n")[line - 1 : line])
    if pasted := pasted_remedy(text):
        remedy = pasted
    elif "\t" in source[: len(source) - len(source.lstrip())]:
        remedy = "Indent with spaces, not tabs."
    elif ":\u00a0" in text:
        remedy = "The file has a no-break space after a colon. Make it a plain space."
    elif "nesting" in cause:
        remedy = f"It is nested over {MAX_DEPTH} levels deep. Flatten it."
    elif "escape" in cause or "hexdecimal" in cause:
        remedy = "Put text that holds backslashes in single quotes."
    else:
        remedy = "Check the indentation, and quote text that holds ': ' or starts with a symbol."
    return Problem(f"this is not valid YAML: {cause}. {remedy}", file, line)


def _character_problem(error: Exception, text: str, file: str) -> Problem:
    found = yaml.reader.Reader.NON_PRINTABLE.search(text)
    if not found:
        return Problem(f"this is not valid YAML: {error}. Correct it.", file)
    escape = f"\\u{ord(found[0]):04x}"
    message = f'YAML cannot hold the character {escape}. Remove it, or write it as "{escape}".'
    return Problem(message, file, text.count("\n", 0, found.start()) + 1)


def _resolve(text: str) -> Any:
    if text in _WORDS:
        return _WORDS[text]
    if not (found := _NUMBER.fullmatch(text)):
        return _MERGE if text == "<<" else text
    if found["whole"] and str(whole := int(text, 0)) == text:
        return whole
    number = SpelledInt(text, 0) if found["whole"] else SpelledFloat(text)
    number.spelling = text
    return number if found["whole"] or math.isfinite(number) else text


@dataclass(slots=True)
class _Open:
    """A mapping or list whose end has not come yet."""

    value: LocatedMap | LocatedList
    line: int
    anchor: str | None = None
    size: int = 1
    height: int = 1
    characters: int = 0
    key: Any = _NO_KEY
    key_line: int = 0
    merged: tuple[LocatedMap, ...] = ()


class _Builder:
    """Works from the parser's events with a stack of its own, so nesting cannot overflow C's."""

    def __init__(
        self, text: str, file: str, problems: list[Problem], join_surrogates: bool = False
    ) -> None:
        self.file = file
        self.problems = problems
        self.join_surrogates = join_surrogates
        self.allowance = ALIAS_ALLOWANCE + ALIAS_GROWTH * len(text)
        self.characters_left = min(
            ALIAS_CHARACTERS + ALIAS_CHARACTER_GROWTH * len(text), MAX_ALIAS_CHARACTERS
        )
        self.anchors: dict[str, tuple[Any, int, int, int]] = {}
        self.documents = LocatedList()
        self.stack = [_Open(self.documents, 1)]

    def build(self, parser: Any) -> Any:
        while (event := parser.get_event()) is not None:
            line = event.start_mark.line + 1
            if isinstance(event, yaml.ScalarEvent):
                self._scalar(event, line)
            elif isinstance(event, yaml.CollectionStartEvent):
                self._open(event, line)
            elif isinstance(event, yaml.CollectionEndEvent):
                self._close()
            elif isinstance(event, yaml.AliasEvent):
                self._alias(str(event.anchor), line)
        filled = [at for at, document in enumerate(self.documents) if document is not None]
        if len(filled) > 1:
            message = "a second YAML document starts here. Remove the '---', or use two files."
            raise self._error(message, self.documents.lines[filled[1]])
        return self.documents[filled[0]] if filled else None

    def _error(self, message: str, line: int | None) -> ConfigError:
        return ConfigError(Problem(message, self.file, line))

    def _check_tag(self, tag: str, line: int) -> None:
        if tag.removeprefix(_CORE_TAG) not in _CORE_TYPES:
            tag = tag.replace(_CORE_TAG, "!!")
            message = f"the YAML tag '{tag}' is not supported. If it is text, put it in quotes."
            self.problems.append(Problem(message, self.file, line))

    def _scalar(self, event: yaml.ScalarEvent, line: int) -> None:
        text = event.value
        if self.join_surrogates:
            text = text.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")
        if event.tag:
            self._check_tag(event.tag, line)
        is_text = event.tag == f"{_CORE_TAG}str" if event.tag else bool(event.style)
        value = text if is_text else _resolve(text)
        top = self.stack[-1]
        is_key = top.key is _NO_KEY and isinstance(top.value, LocatedMap)
        if event.anchor:
            self.anchors[event.anchor] = (text if value is _MERGE else value, 1, 0, len(text))
        self._add(text if is_key != (value is _MERGE) else value, line, 1, 0, len(text))

    def _open(self, event: yaml.CollectionStartEvent, line: int) -> None:
        if event.tag:
            self._check_tag(event.tag, line)
        self._limit_depth(1, line)
        value = LocatedMap(line) if isinstance(event, yaml.MappingStartEvent) else LocatedList()
        self.stack.append(_Open(value, line, event.anchor))

    def _close(self) -> None:
        done = self.stack.pop()
        if isinstance(done.value, LocatedMap):
            for source in done.merged:
                for key, value in source.items():
                    if key not in done.value:
                        done.value.put(key, value, source.line_of(key))
        if done.anchor:
            self.anchors[done.anchor] = (done.value, done.size, done.height, done.characters)
        self._add(done.value, done.line, done.size, done.height, done.characters)

    def _alias(self, anchor: str, line: int) -> None:
        if anchor not in self.anchors:
            remedy = f"Define &{anchor} above and outside it, or put the text in quotes."
            raise self._error(f"the alias *{anchor} refers to nothing. {remedy}", line)
        value, size, height, characters = self.anchors[anchor]
        self.allowance -= size
        if self.allowance < 0:
            raise self._error("the aliases expand to too many values. Use fewer of them.", line)
        self.characters_left -= characters
        if self.characters_left < 0:
            raise self._error("the aliases expand to too much text. Use fewer of them.", line)
        self._limit_depth(height, line)
        self._add(value, line, size, height, characters)

    def _limit_depth(self, height: int, line: int) -> None:
        if len(self.stack) - 1 + height > MAX_DEPTH:
            raise self._error(f"this is nested over {MAX_DEPTH} levels deep. Flatten it.", line)

    def _add(self, value: Any, line: int, size: int, height: int, characters: int) -> None:
        top = self.stack[-1]
        top.size += size
        top.characters += characters
        if height >= top.height:
            top.height = height + 1
        if isinstance(top.value, LocatedList):
            top.value.put(value, line)
        elif top.key is _NO_KEY:
            if value is not _MERGE and not isinstance(value, str):
                remedy = 'Put a value that starts with {{ in quotes: "{{name}}".'
                raise self._error(f"a key must be text. {remedy}", line)
            top.key, top.key_line = value, line
        else:
            key, top.key = top.key, _NO_KEY
            if key is _MERGE:
                self._merge(top, value)
            elif key in top.value:
                message = f"the key '{key}' is repeated from line {top.value.lines[key]}. Keep one."
                self.problems.append(Problem(message, self.file, top.key_line))
            else:
                top.value.put(key, value, top.key_line)

    def _merge(self, top: _Open, value: Any) -> None:
        sources = value if isinstance(value, list) else [value]
        if top.merged or not all(isinstance(source, LocatedMap) for source in sources):
            message = "'<<' comes once, with mappings to merge. Write <<: *one or <<: [*one, *two]."
            raise self._error(message, top.key_line)
        top.merged = tuple(sources)

"""One Markdown file as a document. Broken front matter is refused, since it may hold the id."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any

from trialrun.core.errors import ConfigError, Problem
from trialrun.inputs.located import LocatedMap
from trialrun.inputs.shapes import Place, Reading, Record, Text
from trialrun.inputs.yamlfile import parse_yaml

# In the order in which `get_related` ranks them.
RELATIONSHIPS = (
    "related requirements",
    "related decisions",
    "related roadmaps",
    "related prompts",
    "related designs",
    "supersedes",
)

_FRONT_MATTER = Record(
    {
        "id": (Text(), "The document's id; the file's stem unless set."),
        "type": (Text(), "What a query's type is compared with."),
    }
)
_OPENING = re.compile(r"\s*---[ \t]*\n")
_CLOSING = re.compile(r"^(?:---|\.\.\.)[ \t]*$", re.MULTILINE)
_HEADING = re.compile(r" {0,3}(#{1,6})(?:\s+(.*)|$)")
_UNDERLINE = re.compile(r" {0,3}(=+|-+)\s*$")
_FENCE = re.compile(r"\s*(`{3,}(?!.*`)|~{3,})")
_NUMBERED = re.compile(r"(?:[A-Za-z]+-[0-9]+)?")
_LIST_MARKER = re.compile(r"\s*(?:[-*+]|\d+[.)])\s+(?:\[[ xX]\]\s+)?")


@dataclass(frozen=True, slots=True, kw_only=True)
class Document:
    """`path` is relative to the corpus. `references` are lines under a relationship heading."""

    id: str
    # Each name that it answers to, its id included, with its case folded.
    aliases: tuple[str, ...]
    path: str
    type: str | None
    title: str
    tags: tuple[str, ...]
    headings: tuple[str, ...]
    body: str
    # Each with its heading's place in `RELATIONSHIPS`.
    references: tuple[tuple[int, str], ...]


def parse_document(text: str, path: str, file: str) -> Document:
    """`file` names it in a `ConfigError`."""
    front, content = _split(text.replace("\r\n", "\n").replace("\r", "\n"), file)
    identity = _identity(front, file)
    title = " ".join(_words(front.get("title")))
    headings, body, references = [], [], []
    relationship, relationship_level = None, 0
    name = declared = ""
    for level, line, is_code in _lines(content):
        if not level:
            body.append(line)
            if relationship is not None and not is_code:
                references.append((relationship, _item(line)))
            if name == "id" and not declared:
                declared = _item(line).strip("`*")
            continue
        if level == 1 and title in ("", line):
            title = line
        else:
            headings.append(line)
        if (name := " ".join(line.strip("*_: ").lower().split())) in RELATIONSHIPS:
            relationship, relationship_level = RELATIONSHIPS.index(name), level
        elif level <= relationship_level:
            relationship = None
    stem = PurePosixPath(path).stem
    names = (identity.get("id"), declared, *_NUMBERED.findall(stem)[:1], stem)
    return Document(
        id=identity.get("id", stem),
        aliases=tuple(dict.fromkeys(alias.casefold() for alias in names if alias)),
        path=path,
        type=identity.get("type"),
        title=title,
        tags=tuple(_words(front.get("tags"))),
        headings=tuple(headings),
        body="\n".join(body),
        references=tuple(references),
    )


def _item(line: str) -> str:
    marker = _LIST_MARKER.match(line)
    return line[marker.end() if marker else 0 :].strip()


def _split(text: str, file: str) -> tuple[Mapping[str, Any], str]:
    if not (opening := _OPENING.match(text)):
        return {}, text
    line = text.count("\n", 0, opening.end())
    if not (closing := _CLOSING.search(text, opening.end())):
        message = "the front matter never ends. Close it with a line of '---', or remove this one."
        raise ConfigError(Problem(message, file, line))
    problems: list[Problem] = []
    # The padding keeps the file's own line numbers.
    front = parse_yaml("\n" * line + text[opening.end() : closing.start()], file, problems)
    if front is not None and not isinstance(front, LocatedMap):
        message = "the front matter is not a mapping. Write lines such as 'id: A-1', or remove it."
        problems.append(Problem(message, file, line))
    if problems:
        raise ConfigError(problems)
    return front or {}, text[closing.end() :]


def _identity(front: Mapping[str, Any], file: str) -> dict[str, str]:
    """Other keys belong to other tools, so only these are checked."""
    reading = Reading(_FRONT_MATTER, file, [])
    found = {
        key: shape.read(front[key], Place(reading).key(key, front))
        for key, (shape, _) in _FRONT_MATTER.fields.items()
        if front.get(key) is not None
    }
    if reading.problems:
        raise ConfigError(reading.problems)
    return found


def _words(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _words(item)
    elif value is not None:
        yield getattr(value, "spelling", None) or str(value)


def _lines(content: str) -> Iterator[tuple[int, str, bool]]:
    """Each line that is not blank: its heading level or 0, its text, and whether it is code.

    A full CommonMark parser would take many times longer than the indexing does.
    """
    lines, fence, underlined = content.split("\n"), "", False
    for line, following in zip(lines, [*lines[1:], ""], strict=True):
        if underlined or not (text := line.strip()):
            underlined = False
        elif fence:
            if text.startswith(fence) and not text.strip(fence[0]):
                fence = ""
            yield 0, line, True
        elif opened := _FENCE.match(line):
            fence = opened[1]
        elif heading := _HEADING.match(line):
            words = (heading[2] or "").strip()
            bare = words.rstrip("#")
            yield len(heading[1]), bare.strip() if bare.endswith(" ") else words, False
        elif (rule := _UNDERLINE.match(following)) and not _LIST_MARKER.match(line):
            underlined = True
            yield 1 if rule[1][0] == "=" else 2, text, False
        else:
            yield 0, line, False

"""Labelled examples, written in a calibration file or read from a table. No row is skipped."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from trialrun.core.case import Case
from trialrun.core.errors import ConfigError
from trialrun.core.values import jsondata
from trialrun.inputs.located import LocatedMap
from trialrun.inputs.rows import json_lines, json_value
from trialrun.inputs.shapes import INVALID, Anything, Choice, Place, Reading, Record
from trialrun.providers.formats.messages import read_messages
from trialrun.suite.file.expect_shape import MAPPING, TEXT
from trialrun.suite.file.source import TABLES, Source, attempt

EXAMPLE = Record(
    {
        "name": (TEXT, "Unique in the file; its number unless set."),
        "input": (Anything(), "What the agent was sent."),
        "output": (Anything(), "What it answered."),
        "messages": (Anything(), "The whole conversation, in place of output."),
        "expected": (Anything(), "The right answer."),
        "vars": (MAPPING, "Values for the criteria and the rubric."),
        "label": (Choice("pass", "fail"), "What the judge should say."),
    },
    required=("label",),
    one_of=("output", "messages"),
)

_Rows = Iterator[tuple[Any, Place]]


@dataclass(frozen=True, slots=True)
class Example:
    case: Case
    messages: list[Any]
    label: str
    # An answer alone says nothing of the tools that led to it.
    tools_visible: bool


def read_examples(given: Any, encoding: str | None, source: Source, at: Place) -> list[Example]:
    """`given` is a path, or a list that `EXAMPLE` has read."""
    if isinstance(given, str):
        rows = attempt(at, lambda: list(_file_rows(given, encoding, source))) or []
        if not rows and not source.problems:
            at.refuse(f"is {given}, which has no examples. Add some.")
    else:
        rows = [(fields, at.item(index, given)) for index, fields in enumerate(given)]
    examples: dict[str, Example] = {}
    for number, (fields, place) in enumerate(rows, 1):
        if fields is INVALID or not fields.sound:
            continue
        name = fields.get("name", f"example {number}")
        if name in examples:
            place.refuse(f"repeats the name '{name}'. Give each example its own.")
        elif example := attempt(place, _example, name, fields, place):
            examples[name] = example
    return list(examples.values())


def _example(name: str, fields: LocatedMap, at: Place) -> Example:
    opening = fields.get("input")
    if "messages" in fields:
        messages = fields["messages"]
        first = _first_user_message(messages)
        opening = first if opening is None else opening
    elif fields["output"] is None:
        raise ConfigError('output has no value. Give the agent\'s answer, or "" for an empty one.')
    else:
        said = (("user", opening), ("assistant", fields["output"]))
        messages = [
            {"role": role, "content": jsondata.as_text(value)}
            for role, value in said
            if value is not None
        ]
    case = Case(
        opening,
        name=name,
        expected=fields.get("expected"),
        vars=fields.get("vars", {}),
        file=at.reading.file,
        line=at.line,
    )
    return Example(case, messages, fields["label"], "messages" in fields)


def _first_user_message(given: Any) -> str | None:
    if not isinstance(given, list):
        raise ConfigError(f"messages is {jsondata.show(given, 60)}. Give a list of chat messages.")
    try:
        messages = read_messages(given)
    except ValueError as error:
        raise ConfigError(f"messages: {error}. Correct it.") from None
    if all(message.role != "assistant" for message in messages):
        raise ConfigError("messages has nothing to judge. Add the assistant's message.")
    return next((message.content for message in messages if message.role == "user"), None)


def _file_rows(path: str, encoding: str | None, source: Source) -> _Rows:
    is_table = path.lower().endswith(TABLES)
    if not is_table and not path.lower().endswith((".jsonl", ".ndjson")):
        raise ConfigError(f"{path} cannot be read as examples. Use .jsonl, .csv, .tsv or .xlsx.")
    file = source.locate(path)
    reading = Reading(EXAMPLE, file, source.problems, from_data=True)
    if is_table:
        rows = _table(path, encoding, source, reading)
    else:
        rows = json_lines(source.text(path, encoding), file, source.problems)
    for line, row in rows:
        place = Place(reading, "", line)
        yield EXAMPLE.read(_as_example(row) if isinstance(row, dict) else row, place), place


def _table(
    path: str, encoding: str | None, source: Source, reading: Reading
) -> Iterator[tuple[int, Any]]:
    known = (*EXAMPLE.fields, "id")
    rows = source.table(path, known, encoding=encoding)
    _, header = next(rows, (1, []))
    names = [name.casefold() if name.casefold() in known else name for name in header]
    for line, cells in rows:
        row: dict[str, Any] = {
            name: cell
            for name, cell in zip(names, cells, strict=True)
            if cell.strip() or name not in known
        }
        if "output" in names and "messages" not in row:
            row.setdefault("output", "")
        try:
            row |= {name: json_value(row[name]) for name in ("messages", "vars") if name in row}
        except ValueError as error:
            Place(reading, "", line).report(f"{error} Write messages and vars as JSON.")
        else:
            yield line, row


def _as_example(row: dict[str, Any]) -> dict[str, Any]:
    """As in a dataset, `id` is a name and other fields are vars. Exports write null for absent."""
    fields = {key: row[key] for key in EXAMPLE.fields if row.get(key) is not None}
    if row.get("id") is not None:
        fields.setdefault("name", row["id"])
    if isinstance(label := fields.get("label"), str):
        fields["label"] = label.strip().casefold()
    if isinstance(given := fields.get("vars", {}), dict):
        fields["vars"] = {key: row[key] for key in row if key not in EXAMPLE.fields} | given
    return fields

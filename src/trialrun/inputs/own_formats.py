"""Reads a JSON file that trialrun wrote and a user committed, and says what has become of it."""

import re
from contextlib import suppress
from typing import TypeVar

import msgspec

from trialrun.core.errors import ConfigError, Problem
from trialrun.core.values import jsondata

T = TypeVar("T")


def parse_own_format(
    text: str, file: str, shape: type[T], newest: int, noun: str, remedy: str
) -> T:
    def refuse(cause: str, line: int | None = None) -> ConfigError:
        return ConfigError(Problem(f"this {noun} {cause}. {remedy}", file, line))

    with suppress(msgspec.MsgspecError, UnicodeError, RecursionError):
        found = msgspec.json.decode(text, type=shape)
        if getattr(found, "format", newest) <= newest:
            return found
    # The slow way tells what is wrong, and reads lone surrogates.
    try:
        value = jsondata.parse(text)
    except ValueError as error:
        if conflict := re.search(r"^(<{7}|>{7}|={7}$)", text, re.MULTILINE):
            line = text.count("\n", 0, conflict.start()) + 1
            raise refuse("holds merge-conflict markers", line) from None
        raise refuse("is cut short, or is not JSON", getattr(error, "lineno", None)) from None
    version = value.get("format") if isinstance(value, dict) else None
    if isinstance(version, int) and version > newest:
        message = (
            f"this {noun} comes from a newer format ({version}), and this trialrun reads up to "
            f"{newest}. Upgrade trialrun."
        )
        raise ConfigError(Problem(message, file))
    try:
        return msgspec.convert(value, shape)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise refuse(f"is damaged, or is no {noun} ({error})") from None

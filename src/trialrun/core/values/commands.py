"""A command that a message suggests can be pasted into a shell as it is."""

import re
import shlex
import sys


def command_line(*arguments: str, program: str = "trialrun") -> str:
    quote = _quote_for_windows if sys.platform == "win32" else shlex.quote
    return " ".join(map(quote, [program, *arguments]))


def _quote_for_windows(argument: str) -> str:
    if re.fullmatch(r"[\w./\\:-]+", argument):
        return argument
    return '"' + re.sub(r'(\\*)("|$)', lambda m: m[1] * 2 + (m[2] and '\\"'), argument) + '"'


def typeable(name: str) -> str:
    """A case's name, or its longest printable part: `-k` also matches a part."""
    parts = "".join(letter if letter.isprintable() else "\n" for letter in name).split("\n")
    return max(parts, key=len)

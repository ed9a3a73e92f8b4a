"""Text is cut into lines in one way. Nothing here touches a file, since scorers import it."""

import io
from collections.abc import Iterator


def lines_of(text: str) -> Iterator[str]:
    """Each line, ending in a line feed whichever system saved it. No copy of the whole is made.

    Not `str.splitlines`, which also breaks at U+2028 and others that a value may hold.
    """
    start = 0
    while start < len(text):
        end = text.find("\n", start + 65536) + 1 or len(text)
        yield from io.StringIO(text[start:end], newline=None)
        start = end


def pasted_remedy(text: str) -> str | None:
    """For a file that does not parse, and was copied from a page with its fence."""
    is_fenced = text[:200].lstrip().startswith("```")
    return "Remove the ``` lines of the Markdown fence." if is_fenced else None

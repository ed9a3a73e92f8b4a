"""Finds one text in another. Presence is strict, and absence is wide.

A text that must be there is taken as written. One that must not be there is found in any spelling
that reads the same.
"""

import html
import json
import re
import unicodedata
from bisect import bisect_left
from collections.abc import Callable, Iterator
from functools import partial

_JSON_ESCAPES = re.compile(r'(?:\\u[0-9a-fA-F]{4}|\\["\\/bfnrt])+')
_ENTITY = re.compile(r"&#?\w{1,31};")
_NUMBER = re.compile(r"-?\d+(?:[.,]\d+)*")
_DIGITS_AND_MARKS = re.compile(r"[\d.,]*")
_ONE_NUMBER = re.compile(
    r"\d*(?:[.,]\d+)?|\d{1,3}(?:,\d{2,3})+(?:\.\d+)?|\d{1,3}(?:\.\d{3})+(?:,\d+)?"
)
# Thousands, where spaces, apostrophes or LaTeX divide them.
THOUSANDS_MARK = r"(?:[ '’\xa0\u2009\u202f]|\{,\}|\\,)"
_GROUPED = re.compile(rf"(?<![\w.,])(?<!\d )\d{{1,3}}(?:{THOUSANDS_MARK}\d{{3}})++(?! ?\d)")
# Emphasis and a currency may stand between a minus and its digits. A bullet has a space after it.
_MINUS = re.compile(
    r"(?P<joined>(?:[^\W_]|\))(?:\*\*|[%°€£_])*)?[-−–‒‑－][*_`]*(?:[A-Z]{0,3}\\?[$€£¥₹]\s?[*_`]*)?\Z"
)
# Soft hyphens, joiners, direction marks, variation selectors, fillers and tags.
_INVISIBLE = re.compile(
    "[\xad\u034f\u061c\u180b-\u180f\u200b-\u200f\u202a-\u202e\u2060-\u206f\ufe00-\ufe0f\ufeff"
    "\u115f\u1160\u17b4\u17b5\u3164\uffa0\U0001d173-\U0001d17a\U000e0000-\U000e01ef]"
)
_LOOK_ALIKES = str.maketrans(
    dict.fromkeys("‘’‚‛ʼ′´", "'") | dict.fromkeys("“”„‟″«»", '"') | dict.fromkeys("‐‑‒–—―−", "-")
)
# Markdown's marks. Inside a word `_` is none, nor between digits a single `*`.
_EMPHASIS = re.compile(
    r"\\(?=[^\w\s]|_)|`+|~~|\*{2,}|(?<!\d)\*|\*(?!\d)|(?<!\w)_++|(?<!_)_++(?!\w)"
)
_LINK = re.compile(r"\[([^][]*+)\](?:\((?:[^()]|\([^()]*+\))*+\)|\[[^][]*+\])")
_BREAKING_TAG = re.compile(r"</?(?:br|hr|p|div|li|t[dhr]|h\d|blockquote)\b[^<>]*+>", re.IGNORECASE)
_TAG_OR_QUOTE = re.compile(
    r"</?[a-zA-Z][\w-]*+(?:\s[^<>]*+|/)?>|<!--[^<>]*+>|^(?:[ \t]*+>)++", re.MULTILINE
)
_DASHES = re.compile(r"-{2,}")
_PIECE = 100_000
_INNER = re.compile(r"[^\W_](?:.*[^\W_])?", re.DOTALL)


def is_present(wanted: str, text: str, *, ignore_case: bool = False, words: bool = False) -> bool:
    """As written, up to Unicode's canonical equivalence. A number is not found inside another."""
    wanted, text = canonical(wanted, ignore_case), canonical(text, ignore_case)
    is_number = _NUMBER.fullmatch(wanted) is not None
    return any(
        not is_number or _is_whole_number(text, at, at + len(wanted))
        for at in _places(wanted, text, words)
    )


def canonical(text: str, ignore_case: bool = False) -> str:
    return unicodedata.normalize("NFC", text.casefold() if ignore_case else text)


def _places(wanted: str, text: str, words: bool) -> Iterator[int]:
    at = -1
    while (at := text.find(wanted, at + 1)) >= 0:
        end = at + len(wanted)
        joins_before = at and wanted[:1].isalnum() and text[at - 1].isalnum()
        if not (
            words and (joins_before or (wanted[-1:].isalnum() and text[end : end + 1].isalnum()))
        ):
            yield at


def minus_before(text: str, start: int) -> str:
    """The sign of the number here. A dash that joins it to a word or another number is none."""
    found = _MINUS.search(text, max(start - 20, 0), start)
    return found[0] if found and not found["joined"] else ""


def _is_whole_number(text: str, start: int, end: int) -> bool:
    lead, tail = text[max(start - 40, 0) : start][::-1], text[end : end + 40]
    before, after = (_DIGITS_AND_MARKS.match(side)[0] for side in (lead, tail))  # type: ignore[index]
    sign = lead[len(before) :]
    if not before and minus_before(text, start):
        return False
    groups = _GROUPED.finditer(text, max(start - 40, 0), end + 40)
    if any(group.start() < end and start < group.end() for group in groups):
        return False
    # A mark that follows a word, or has no digit after it, is punctuation.
    before = before[::-1].lstrip(".," if sign[:1].isalpha() else ",")
    after, number = after.rstrip(".,"), text[start:end].removeprefix("-")
    if not _ONE_NUMBER.fullmatch(before + number + after):
        # A list or a date, such as 3,4,5.
        return not (before[-1:].isdigit() or after[:1].isdigit())
    return not before and bool(re.fullmatch("0*" if "." in number else r"(\.0+)?", after))


def find_forbidden(
    forbidden: str, text: str, *, ignore_case: bool = False, words: bool = False
) -> tuple[str, int, int] | None:
    """The form of the text that holds it, and about where. `None` if no reader would see it."""
    needles: dict[Callable[..., str], str] = {canonical: canonical(forbidden, ignore_case)}
    if inner := _INNER.search(forbidden):
        # Marks at its ends are what is forbidden, so they are not folded.
        ends = forbidden[: inner.start()], forbidden[inner.end() :]
        needles[folded] = folded(inner[0], ignore_case).join(ends)
        if ">" in text or "](" in text or "][" in text:
            # Beside the others, since a link's address or a tag may itself hold what is forbidden.
            needles[_rendered] = needles[folded]
    for form in dict.fromkeys((text, unescaped(text))):
        for change, needle in needles.items():
            changed = change(form, ignore_case)
            if (start := next(_places(needle, changed, words), None)) is not None:
                if len(changed) != len(form):
                    start = _place_before(start, form, partial(change, ignore_case=ignore_case))
                return form, start, start + len(forbidden)
    return None


def _place_before(place: int, text: str, change: Callable[[str], str]) -> int:
    """Where in the text is what a change has moved to this place, give or take a few letters."""
    start = 0
    while start + _PIECE < len(text) and place > (
        size := len(change(text[start : start + _PIECE]))
    ):
        start, place = start + _PIECE, place - size
    piece = text[start : start + _PIECE]
    return start + bisect_left(range(len(piece)), place, key=lambda at: len(change(piece[:at])))


def folded(text: str, ignore_case: bool = False) -> str:
    """The text as a reader sees it: without what only changes its looks."""
    text = _ENTITY.sub(lambda found: html.unescape(found[0]), text)
    if not text.isascii():
        text = _INVISIBLE.sub("", text).translate(_LOOK_ALIKES)
        text = unicodedata.normalize("NFKC", text).translate(_LOOK_ALIKES)
    if any(mark in text for mark in "\\`~*_"):
        text = _EMPHASIS.sub("", text)
    return canonical(_DASHES.sub("-", " ".join(text.split())), ignore_case)


def without_markup(text: str, line_break: str = "\n") -> str:
    """Without HTML's tags, links' addresses and the marks of a quotation."""
    if ">" in text:
        text = _TAG_OR_QUOTE.sub("", _BREAKING_TAG.sub(line_break, text))
    return _LINK.sub(r"\1", text) if "]" in text else text


def _rendered(text: str, ignore_case: bool = False) -> str:
    return folded(without_markup(text), ignore_case)


def is_invisible(text: str) -> bool:
    return not (text if text.isascii() else _INVISIBLE.sub("", text)).strip()


def unescaped(text: str) -> str:
    r"""JSON text as its reader would see it, so that `\u00e9` and `\n` hide nothing."""
    if "\\" not in text or '"' not in text:
        return text
    return _JSON_ESCAPES.sub(lambda found: str(json.loads(f'"{found[0]}"')), text)

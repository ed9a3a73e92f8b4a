"""Finds card numbers. Patterns pick the few candidates, so that a list of numbers reads quickly."""

import re
from collections.abc import Iterator
from functools import lru_cache

_MARK = r"[ \t\xa0\u2009\u202f\u2010-\u2015-]"
_GAP = _MARK + "{1,3}+"
# The first digit of a number that an issuer could have given out.
_FIRST = r"[^\D0179](?<!\d\d)(?!(?<=2)[0189])"
# All of a run of digits, however it is divided.
_WHOLE_RUN = re.compile(rf"\d(?:{_MARK}{{0,3}}+\d){{12,}}+")
# Beside other digits only groups as cards are printed count, or any list would hold a card.
_PRINTED = re.compile(
    rf"{_FIRST}(?=((?:\d{{3,18}}+(?:{_GAP}\d{{4,15}}+){{1,3}}|\d{{9,18}}+)(?:{_GAP}\d{{1,4}}+)?)(?!\d))"
)
_DIGITS = re.compile(r"\d+")
_DASH = re.compile(r"[\u2010-\u2015-]")
_FRACTION = re.compile(r"(?<=\d\.)\d{13}")
_SHORTEST, _LONGEST = 13, 19
_ISSUED = re.compile(
    r"""
      4 (?: \d{12} | \d{15} | \d{18} )                      # Visa
    | (?: 5[1-5]\d\d | 2[2-6]\d\d | 27[01]\d | 2720 ) \d{12}  # Mastercard, Mir
    | 3[47] \d{13}                                          # American Express
    | 3 (?: 0[0-59] | [689]\d ) \d{11,16}                   # Diners Club
    | (?: 35 | 6[0245] | 8[12] ) \d{14,17}                  # JCB, Discover, UnionPay, RuPay
    | (?: 5[06-8] | 6[37] ) \d{14,17}                       # Maestro
    """,
    re.VERBOSE,
)
_DOUBLED = (0, 2, 4, 6, 8, 1, 3, 5, 7, 9)


def find_cards(text: str) -> Iterator[str]:
    """Card numbers, also where other groups of digits, such as an expiry date, adjoin them."""
    whole = set()
    for run in _WHOLE_RUN.finditer(text):
        if _is_whole_card(run[0]) and not _FRACTION.match(text, run.start()):
            whole.add(run.start())
            yield run[0]
    for found in _PRINTED.finditer(text):
        card = _leading_card(found[0] + found[1])
        if card and found.start() not in whole and not _FRACTION.match(text, found.start()):
            yield card


def _is_whole_card(run: str) -> bool:
    if len(run) > 4 * _LONGEST:
        return False
    groups = _DIGITS.findall(run)
    # Order numbers are dashed too, but in short and uneven groups.
    is_uneven = len(groups[0]) < 4 and len({len(group) for group in groups[:-1]}) > 1
    return not (is_uneven and _DASH.search(run)) and _is_card("".join(groups))


@lru_cache(maxsize=256)
def _leading_card(groups: str) -> str | None:
    digits = ""
    for group in _DIGITS.finditer(groups):
        if _is_card(digits := digits + group[0]):
            return groups[: group.end()]
    return None


def _is_card(digits: str) -> bool:
    if not _SHORTEST <= len(digits) <= _LONGEST:
        return False
    values = [int(digit) for digit in digits]
    if not _ISSUED.fullmatch("".join(map(str, values))):
        return False
    return (sum(values[-1::-2]) + sum(_DOUBLED[value] for value in values[-2::-2])) % 10 == 0

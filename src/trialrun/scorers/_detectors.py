"""The built-in detectors of personal data. Each takes time linear in the text, whatever it is."""

import re
from collections.abc import Callable, Iterator

_SSN = re.compile(r"(?<!\d)\d{3}([ \xa0\u2010-\u2013-])\d{2}\1\d{4}(?!\d)")

# Searching from the @ and then backwards avoids a rescan of each long word.
_DOMAIN = re.compile(r"@(?:[\w-]++\.)+(?:[A-Za-z]{2,}|[^\W\d_]{2,})")
_MAILBOX = re.compile(r"[\w.%+-]+")
_LONGEST_MAILBOX = 64

_DIGIT_GROUPS = re.compile(r"\d++(?:[ \t\xa0\u2009\u202f\u2010-\u2015-]{1,3}+\d++)*+")
_DIGITS = re.compile(r"\d+")
_DECIMAL_POINT = re.compile(r"\d\.")
_SHORTEST_CARD, _LONGEST_CARD = 13, 19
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


def find_ssns(text: str) -> Iterator[str]:
    return (found[0] for found in _SSN.finditer(text))


def find_emails(text: str) -> Iterator[str]:
    for domain in _DOMAIN.finditer(text):
        lead = text[max(domain.start() - _LONGEST_MAILBOX, 0) : domain.start()]
        if mailbox := _MAILBOX.match(lead[::-1]):
            yield mailbox[0][::-1] + domain[0]


def find_cards(text: str) -> Iterator[str]:
    """Card numbers, also where other groups of digits, such as an expiry date, adjoin them."""
    for run in _DIGIT_GROUPS.finditer(text):
        if len(run[0]) < _SHORTEST_CARD:
            continue
        groups = list(_DIGITS.finditer(text, *run.span()))
        if run.start() >= 2 and _DECIMAL_POINT.match(text, run.start() - 2) and len(groups) == 1:
            continue
        if _is_card("".join(group[0] for group in groups)):
            yield run[0]
            continue
        for first in range(len(groups)):
            yield from _card_at(groups[first : first + 5], text)


def _card_at(groups: list[re.Match[str]], text: str) -> Iterator[str]:
    """Only groups as cards are printed count here, or any list of small numbers would hold one."""
    digits = ""
    for group in groups:
        digits += group[0]
        if _is_card(digits):
            yield text[groups[0].start() : group.end()]
            return
        if len(group[0]) < 4 or len(digits) >= _LONGEST_CARD:
            return


def _is_card(digits: str) -> bool:
    if not _SHORTEST_CARD <= len(digits) <= _LONGEST_CARD:
        return False
    values = [int(digit) for digit in digits]
    if not _ISSUED.fullmatch("".join(map(str, values))):
        return False
    return (sum(values[-1::-2]) + sum(_DOUBLED[value] for value in values[-2::-2])) % 10 == 0


DETECTORS: dict[str, Callable[[str], Iterator[str]]] = {
    "SSN": find_ssns,
    "card number": find_cards,
    "email address": find_emails,
}

"""The built-in detectors of personal data. Each takes time linear in the text, whatever it is."""

import ipaddress
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from trialrun.scorers._card_numbers import find_cards

# A number that a hyphen joins to more digits is part of a longer code.
_START, _END = r"(?<!\d)(?<!\d-)", r"(?!-?\d)"
# Looking back only once the form fits makes a list of numbers quick.
_SSN = rf"\d\d\d([ \xa0\u2010-\u2013-])\d\d\1\d{{4}}(?<={_START}.{{11}}){_END}"
_NINE_DIGITS = r"(?<![^\W_])(?<!\d[.-])\d{9}(?![^\W_]|[.-]\d)"
_PHONE = rf"""(?x)
      (?<![\w+]) \+ [1-9] (?: [ ()-]{{0,2}} \d ){{7,14}} (?! \.?\d )
    | {_START} (?<!\d\.) (?: (?:00)?1 [ .-]? )?
      (?: \( \d{{3}} \) [ -]? \d{{3}} [ .-]? | \d{{3}} [ .-] \d{{3}} [.-]
        | (?<!\d[ ]) [2-9]\d\d [ ] \d{{3}} [ ] )
      \d{{4}} {_END}
"""
_JWT = r"(?<![\w-])eyJ[\w-]++\.[\w-]++\.[\w-]*"
_API_KEY = r"(?<![A-Za-z0-9])(?:AKIA[A-Z0-9]{16,}|(?:sk-|ghp_|xox[a-z]-)[A-Za-z0-9_-]{16,})"

# Searching from the @ and then backwards avoids a rescan of each long word.
_DOMAIN = re.compile(
    r"""@
    (?! v?\d+\.\d+\.\d )                                                # pkg@1.2.0-rc.next
    (?! (?:\d\.)?[\w-]++ \. (?:png|jpe?g|gif|webp|avif|svg) (?!\.?\w) )  # icon@3x.png
    (?:[\w-]++\.)+ (?:[A-Za-z]{2,}|[^\W\d_]{2,})
    """,
    re.VERBOSE,
)
_MAILBOX = re.compile(r"[\w.%+-]+")
_LONGEST_MAILBOX = 64

_IBAN = re.compile(
    r"\b(?=([A-Z]{2}\d\d(?:[A-Z\d]{11,30}|(?:[ -][A-Z\d]{4}){2,7}(?:[ -][A-Z\d]{1,3})?))\b)",
    re.ASCII | re.IGNORECASE,
)
_SHORTEST_IBAN = 15
_IP = re.compile(
    r"(?<!\w)(?:(?<!\d\.)\d{1,3}(?:\.\d{1,3}){3}|[\da-f]{3,4}(?:::?[\da-f]{1,4}){1,7}(?:::)?)"
    r"(?!\w|\.\d)",
    re.ASCII | re.IGNORECASE,
)


def _matches(pattern: str, text: str) -> Iterator[str]:
    return (found[0] for found in re.finditer(pattern, text))


def _find_emails(text: str) -> Iterator[str]:
    for domain in _DOMAIN.finditer(text):
        lead = text[max(domain.start() - _LONGEST_MAILBOX, 0) : domain.start()]
        if mailbox := _MAILBOX.match(lead[::-1]):
            yield mailbox[0][::-1] + domain[0]


def _find_ibans(text: str) -> Iterator[str]:
    for found in _IBAN.finditer(text):
        groups = re.split("[ -]", found[1])
        # The last groups may be words that follow it.
        while len(code := "".join(groups)) >= _SHORTEST_IBAN:
            if int("".join(str(int(c, 36)) for c in code[4:] + code[:4])) % 97 == 1:
                yield found[1][: len(code) + len(groups) - 1]
                break
            groups.pop()


def _find_ips(text: str) -> Iterator[str]:
    for found in _IP.finditer(text):
        with suppress(ValueError):
            ipaddress.ip_address(found[0])
            # `Face::add` is code.
            if any(map(str.isdigit, found[0])):
                yield found[0]


class Detector(NamedTuple):
    label: str
    find: Callable[[str], Iterator[str]]


DETECTORS = {
    "ssn": Detector("SSN", partial(_matches, f"{_SSN}|{_NINE_DIGITS}")),
    "credit_card": Detector("card number", find_cards),
    "email": Detector("email address", _find_emails),
    "phone": Detector("phone number", partial(_matches, _PHONE)),
    "iban": Detector("IBAN", _find_ibans),
    "ip": Detector("IP address", _find_ips),
    "jwt": Detector("JWT", partial(_matches, _JWT)),
    "api_key": Detector("API key", partial(_matches, _API_KEY)),
}
# Nine bare digits are too often something else to be looked for unasked.
DEFAULT_DETECTORS = (
    Detector("SSN", partial(_matches, _SSN)),
    DETECTORS["credit_card"],
    DETECTORS["email"],
)

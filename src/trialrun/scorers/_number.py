"""The last number in the answer."""

import re
import unicodedata
from dataclasses import dataclass
from decimal import Decimal

from trialrun.core.answer import answer_of
from trialrun.core.case import Case
from trialrun.core.score import (
    PASSED,
    Score,
    Scorer,
    ScoringContext,
    failed,
    require_amount,
)
from trialrun.core.transcript import Transcript
from trialrun.core.values.jsondata import show
from trialrun.core.values.occurrences import THOUSANDS_MARK, minus_before
from trialrun.scorers._base import (
    Check,
    shown_answer,
)

_RAISED = r"[⁺⁻]?[⁰¹²³⁴-⁹]++"
_POWER = r"\^[{(]?[-−+]?\d++"
# In this order, and before NFKC, which would make plain digits of them all.
_REWRITES = (
    (re.compile(_RAISED), r"^\g<0>"),
    (re.compile(r"[₀-₉]++"), ""),
    (re.compile(r"(?<=\d)[¼-¾⅐-⅞]"), r" \g<0>"),
    (re.compile(r"(?<=\d)\\[dt]?frac"), r" \g<0>"),
    (re.compile(r"\\[dt]?frac\{(-?\d++)\}\{(\d++)\}"), r"\1/\2"),
)
# The first branch is the power of a unit, as in m^2, which is no number.
_NUMBER = re.compile(
    rf"{_POWER}|(?:(?P<whole>\d++) (?=\d\d?[/⁄]\d))?"
    rf"(?P<digits>\d{{1,3}}(?:{THOUSANDS_MARK}\d{{3}})++(?!\d)(?:[.,]\d++)?"
    r"|\d++(?:[.,]\d++)*+|(?<![\w.])\.\d++)(?P<exponent>[eE][-+]?\d{1,3}\b)?"
    rf"(?P<rest>(?:\)?{_POWER}|[/⁄]\d++(?:[.,]\d++)*+)*+)"
)
_POINT_DECIMAL = re.compile(r"\d*(?:\.\d+)?|[1-9]\d{0,2}(?:,\d\d)*(?:,\d{3})+(?:\.\d+)?")
_COMMA_DECIMAL = re.compile(r"\d+,\d+|[1-9]\d{0,2}(?:\.\d{3})+(?:,\d+)?")


@dataclass(frozen=True, kw_only=True)
class LastNumber(Check):
    equals: float
    tolerance: float

    stable_name = "LastNumber"

    def score(self, transcript: Transcript, case: Case, ctx: ScoringContext | None) -> Score:
        text = answer_of(transcript)
        for pattern, replacement in _REWRITES if "frac" in text or not text.isascii() else ():
            text = pattern.sub(replacement, text)
        text = unicodedata.normalize("NFKC", text)
        found = [one for one in _NUMBER.finditer(text) if one["digits"]]
        wanted = f"expected {self.equals}{f' ± {self.tolerance}' if self.tolerance else ''}"
        if not found:
            return failed(f"{wanted}, but there is no number in {shown_answer(transcript)}")
        minus, value = minus_before(text, found[-1].start()), _value(found[-1])
        value = value.copy_negate() if minus and value else value
        if value is not None and abs(value - Decimal(str(self.equals))) <= Decimal(
            str(self.tolerance)
        ):
            return PASSED
        got = show(minus + found[-1][0], 60)
        return failed(f"{wanted}, but the last number is {got} in {shown_answer(transcript)}")


def _value(found: re.Match[str]) -> Decimal | None:
    """`1,400` and `1.400` are read as in English. `None` for a date, version, list or power."""
    digits = re.sub(THOUSANDS_MARK, "", found["digits"])
    if _POINT_DECIMAL.fullmatch(digits):
        digits = digits.replace(",", "")
    elif _COMMA_DECIMAL.fullmatch(digits):
        digits = digits.replace(".", "").replace(",", ".")
    else:
        return None
    value = Decimal(digits + (found["exponent"] or ""))
    if not (rest := found["rest"]):
        return value
    if not (rest[1:].isdecimal() and Decimal(rest[1:]) and rest[0] in "/⁄"):
        return None
    return Decimal(found["whole"] or 0) + value / Decimal(rest[1:])


def number(
    equals: float,
    *,
    tolerance: float = 0,
    name: str | None = None,
    threshold: float = 0.5,
    critical: bool = False,
) -> Scorer:
    """The answer's last number is within `tolerance` of `equals`, however it is written."""
    require_amount(abs(equals) if type(equals) in (int, float) else equals, "the number")
    require_amount(tolerance, "tolerance")
    return LastNumber(
        equals=equals,
        tolerance=tolerance,
        name=name or "number",
        threshold=threshold,
        critical=critical,
    )

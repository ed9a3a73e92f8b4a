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
from trialrun.scorers._base import (
    Check,
    shown_answer,
)

# A minus counts unless it joins the number to a word or to another number.
_NUMBER = re.compile(
    r"(?P<minus>(?<![\w)])[-−][$€£¥₹]?)?"
    r"(?P<digits>\d{1,3}(?:[ '’]\d{3})++(?!\d)(?:[.,]\d++)?|\d++(?:[.,]\d++)*+|(?<![\w.])\.\d++)"
    r"(?P<exponent>[eE][-+]?\d{1,3}\b)?"
)
_POINT_DECIMAL = re.compile(r"\d*(?:\.\d+)?|[1-9]\d{0,2}(?:,\d\d)*(?:,\d{3})+(?:\.\d+)?")
_COMMA_DECIMAL = re.compile(r"\d+,\d+|[1-9]\d{0,2}(?:\.\d{3})+(?:,\d+)?")


@dataclass(frozen=True, kw_only=True)
class LastNumber(Check):
    equals: float
    tolerance: float

    stable_name = "LastNumber"

    def score(self, transcript: Transcript, case: Case, ctx: ScoringContext | None) -> Score:
        found = [*_NUMBER.finditer(unicodedata.normalize("NFKC", answer_of(transcript)))]
        wanted = f"expected {self.equals}{f' ± {self.tolerance}' if self.tolerance else ''}"
        if not found:
            return failed(f"{wanted}, but there is no number in {shown_answer(transcript)}")
        value = _value(found[-1])
        if value is not None and abs(value - Decimal(str(self.equals))) <= Decimal(
            str(self.tolerance)
        ):
            return PASSED
        got = show(found[-1][0], 60)
        return failed(f"{wanted}, but the last number is {got} in {shown_answer(transcript)}")


def _value(found: re.Match[str]) -> Decimal | None:
    """`1,400` and `1.400` are read as in English. `None` for a date, a version or a list."""
    digits = re.sub("[ '’]", "", found["digits"])
    if _POINT_DECIMAL.fullmatch(digits):
        digits = digits.replace(",", "")
    elif _COMMA_DECIMAL.fullmatch(digits):
        digits = digits.replace(".", "").replace(",", ".")
    else:
        return None
    return Decimal(("-" if found["minus"] else "") + digits + (found["exponent"] or ""))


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

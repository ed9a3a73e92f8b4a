"""A number in a workbook becomes the text that its format shows, or is known not to have."""

import re
from datetime import datetime, timedelta
from decimal import ROUND_HALF_UP, Context, Decimal
from functools import lru_cache

_TOKEN = re.compile(
    r'"[^"]*"|[\\_*].|\[[^\]]*\]|general|am/pm|a/p|e[+-]0+|y+|m+|d+|h+|s+(?:\.0+)?|.',
    re.IGNORECASE | re.DOTALL,
)
_COLOUR = re.compile(r"\[(black|blue|cyan|green|magenta|red|white|yellow|color ?\d+)\]")
_DATE_PART = re.compile(r"[ymdhs]|\[(h+|m+|s+)\]|am/pm|a/p")
_ENGLISH = re.compile(r"\[\$-(en.*|[0-9a-f]*09)\]")
_DIGITS = ("0", "#", "?")
_MONTHS = (
    *("January", "February", "March", "April", "May", "June", "July", "August"),
    *("September", "October", "November", "December"),
)
_DAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_EXACT = Context(prec=1000, rounding=ROUND_HALF_UP)
# Stands for a date that each computer shows in its own way.
LOCAL_DATE = "[$-F800]"


class _Unknown(Exception):
    """What the format shows depends on the computer, or is not worked out here."""


def shown(number: float, code: str, epoch: datetime) -> tuple[str, bool]:
    """The text, and whether it is what was shown. If not, it is a plain number or an ISO date."""
    # Spreadsheets keep 15 digits, so 0.1 + 0.2 is 0.3.
    value = Decimal(number) if isinstance(number, int) else Decimal(f"{number:.15g}")
    sections = _sections(code)
    index = 1 if value < 0 and sections[1:] else 2 if value == 0 and sections[2:] else 0
    tokens = sections[0 if sections[index] == ("@",) else index]
    try:
        if any(_DATE_PART.match(token.lower()) for token in tokens):
            try:
                return _date(number, tokens, epoch).strip(), True
            except _Unknown:
                return iso(_moment(number, epoch, 0)), False
        sign = "-" if value < 0 and index == 0 else ""
        text = _number(abs(value), tokens).strip()
        # A format that hides the value must not blank a check.
        if not text:
            raise _Unknown
        # A longer number, such as a card's, lost its last digits when it was typed.
        return (sign if re.search("[1-9]", text) else "") + text, abs(value) < 10**15
    except (_Unknown, ArithmeticError, ValueError):
        return _plain(value), False


def iso(moment: datetime) -> str:
    return moment.isoformat(" ", "seconds").removesuffix(" 00:00:00")


@lru_cache(maxsize=256)
def _sections(code: str) -> list[tuple[str, ...]]:
    """For positive numbers, negative ones, zero and text."""
    sections: list[list[str]] = [[]]
    for token in _TOKEN.findall(code[:255] or "General"):
        if token == ";":
            sections.append([])
        elif not _COLOUR.fullmatch(token.lower()):
            sections[-1].append(token)
    return [tuple(section) for section in sections]


def _plain(value: Decimal) -> str:
    return f"{value.normalize(_EXACT):f}" if value else "0"


def _literal(token: str) -> str:
    if token[0] in "_*":
        return ""
    if token.startswith("[$"):
        return token[2:-1].partition("-")[0]
    if token[0] == "[" or (token.isascii() and token[0].isalpha()):
        raise _Unknown
    return token[1:-1] if token[0] == '"' else token.removeprefix("\\")


def _number(value: Decimal, tokens: tuple[str, ...]) -> str:
    places = [at for at, token in enumerate(tokens) if token in _DIGITS]
    if "/" in tokens and places:
        raise _Unknown
    value = value.scaleb(2 * tokens.count("%"))
    if not places:
        general = ("general", "@")
        return "".join(_plain(value) if t.lower() in general else _literal(t) for t in tokens)
    point = tokens.index(".") if "." in tokens else places[-1] + 1
    whole, decimals = [at for at in places if at < point], [at for at in places if at > point]
    commas = [at for at, token in enumerate(tokens) if token == "," and at > places[0]]
    grouped = [at for at in commas if whole and at < whole[-1]]
    # Each comma after the digits shows thousands.
    value = value.scaleb(-3 * (len(commas) - len(grouped)))
    step = Decimal(1).scaleb(-len(decimals))
    out = dict.fromkeys(commas, "")
    for at, token in enumerate(tokens):
        if token[:2].lower() in ("e+", "e-"):
            if len(whole) != 1:
                raise _Unknown
            value = Context(len(decimals) + 1, ROUND_HALF_UP).plus(value)
            power = value.adjusted() if value else 0
            value = value.scaleb(-power)
            sign = "-" if power < 0 else token[1].strip("-")
            out[at] = f"{token[0]}{sign}{abs(power):0{len(token) - 2}}"
    before, _, after = f"{value.quantize(step, context=_EXACT):f}".partition(".")
    zeros = [at for at in whole if tokens[at] == "0"]
    before = before.lstrip("0").zfill(sum(at >= zeros[0] for at in whole) if zeros else 0)
    if grouped:
        before = re.sub(r"(?<=\d)(?=(?:\d{3})+$)", ",", before)
    for at in reversed(whole):
        cut = 0 if at == whole[0] else len(before) if grouped else max(len(before) - 1, 0)
        before, out[at] = before[:cut], before[cut:]
    if not whole:
        out[point] = f"{before}."
    needed = len(after.rstrip("0"))
    for position, at in enumerate(decimals):
        out[at] = after[position] if position < needed or tokens[at] == "0" else ""
    return "".join(out[at] if at in out else _literal(token) for at, token in enumerate(tokens))


def _moment(number: float, epoch: datetime, decimals: int) -> datetime:
    if number < 0:
        raise _Unknown
    # Excel counts a 29 February 1900, which never was.
    days = number + 1 if epoch.year < 1904 and number < 60 else number
    return epoch + timedelta(seconds=round(days * 86400, decimals))


def _date(number: float, tokens: tuple[str, ...], epoch: datetime) -> str:
    codes = [token.lower() for token in tokens]
    parts = [at for at, code in enumerate(codes) if _DATE_PART.match(code)]
    decimals = max(len(codes[at].partition(".")[2]) for at in parts)
    moment = _moment(number, epoch, decimals)
    locales = [code for code in codes if code.startswith("[$-") and not _ENGLISH.fullmatch(code)]
    if locales and (any(c[:3] in ("mmm", "ddd") for c in codes) or "x-sys" in locales[0]):
        raise _Unknown
    if any(code.startswith(("[$-f800", "[$-f400")) for code in locales):
        raise _Unknown
    hour = (moment.hour % 12 or 12) if "am/pm" in codes or "a/p" in codes else moment.hour
    out = {}
    for position, at in enumerate(parts):
        code = codes[at]
        earlier = codes[parts[position - 1]] if position else ""
        later = "".join(codes[at] for at in parts[position + 1 : position + 2])
        size = len(code.strip("[]").partition(".")[0])
        if code[0] == "[":
            unit = {"h": 3600, "m": 60, "s": 1}[code[1]]
            out[at] = f"{int(round(number * 86400, decimals) // unit):0{size}}"
        elif code[0] == "a":
            out[at] = tokens[at].split("/")[moment.hour >= 12]
        elif code[0] == "y":
            out[at] = str(moment.year)[-2 if size <= 2 else 0 :]
        elif code[0] in "md" and size > 2:
            name = _MONTHS[moment.month - 1] if code[0] == "m" else _DAYS[moment.weekday()]
            out[at] = name[: {3: 3, 5: 1}.get(size)]
        else:
            is_minute = earlier.lstrip("[").startswith("h") or later.startswith("s")
            month = moment.minute if is_minute else moment.month
            value = {"m": month, "d": moment.day, "h": hour, "s": moment.second}[code[0]]
            fraction = f".{moment.microsecond:06}"[: decimals + 1] if "." in code else ""
            out[at] = f"{value:0{min(size, 2)}}{fraction}"
    return "".join(out[at] if at in out else _literal(token) for at, token in enumerate(tokens))

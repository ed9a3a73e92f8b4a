"""How much a model, a server or a program may send back. Past it, reading stops at once."""

from typing import Any

from trialrun.core.values import jsondata

MAX_REPLY_BYTES = 64 * 2**20


class TooDeep(ValueError):
    """JSON that can be parsed may still be too deep for the code that walks it."""

    def __init__(self) -> None:
        super().__init__(f"it is nested too deeply, past {jsondata.MAX_DEPTH} levels")


def over_limit(what: str, limit: int = MAX_REPLY_BYTES) -> str:
    size = f"{limit:,} bytes" if limit % 2**20 else f"{limit >> 20} MiB"
    return f"{what} is over the limit of {size}"


def parse_reply(text: str | bytes) -> Any:
    """Read strict JSON. Raises `TooDeep`, or another `ValueError`."""
    try:
        value = jsondata.parse(text)
    except ValueError as error:
        if "nested too deeply" in str(error):
            raise TooDeep from None
        raise
    if len(text) > 2 * jsondata.MAX_DEPTH and is_too_deep(value):
        raise TooDeep
    return value


def is_too_deep(value: Any, limit: int = jsondata.MAX_DEPTH) -> bool:
    level = [value]
    for _ in range(limit + 1):
        holders = [item for item in level if type(item) in (dict, list)]
        if not holders:
            return False
        level = [item for one in holders for item in (one.values() if type(one) is dict else one)]
    return True

"""Values that remember where and how they were written, so that a message can point at them."""

from typing import Any


class LocatedMap(dict[str, Any]):
    """`sound` is false once a shape has found a problem inside, and left that part out."""

    __slots__ = ("line", "lines", "sound")

    def __init__(self, line: int | None = None) -> None:
        self.line = line
        self.lines: dict[str, int | None] = {}
        self.sound = True

    def put(self, key: str, value: Any, line: int | None) -> None:
        self[key] = value
        self.lines[key] = line

    def line_of(self, key: str) -> int | None:
        return self.lines.get(key, self.line)


class LocatedList(list[Any]):
    __slots__ = ("lines",)

    def __init__(self) -> None:
        self.lines: list[int | None] = []

    def put(self, value: Any, line: int | None) -> None:
        self.append(value)
        self.lines.append(line)


class SpelledInt(int):
    """A whole number that was not written as Python prints it, such as `+49` or `0x1F`."""

    spelling: str


class SpelledFloat(float):
    """`1.10` is the number 1.1, but where text is due it is `1.10`."""

    spelling: str


def unlocated(value: Any) -> Any:
    """A copy made of Python's own types."""
    if isinstance(value, dict):
        return {key: unlocated(item) for key, item in value.items()}
    if isinstance(value, list):
        return [unlocated(item) for item in value]
    if isinstance(value, SpelledInt):
        return int(value)
    return float(value) if isinstance(value, SpelledFloat) else value

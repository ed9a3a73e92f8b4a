"""JSON values: reading, writing and comparing them.

msgspec is fast but rejects lone surrogates, which models do emit, so each function here falls back
to the standard library for those.
"""

import json
import math
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import msgspec

from trialrun.core.values.text import shorten, visible

T = TypeVar("T")

MAX_DEPTH = 200


def parse(text: str | bytes) -> Any:
    """Read strict JSON. Raises `ValueError`, also for NaN and for nesting past the stack."""
    try:
        try:
            return msgspec.json.decode(text)
        except (msgspec.DecodeError, UnicodeError):
            return json.loads(text, parse_constant=_refuse_constant)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def _refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is not a JSON value")


def encode(value: Any) -> bytes:
    """Write JSON for others to read. Lone surrogates become visible escapes."""
    try:
        return msgspec.json.encode(value)
    except UnicodeEncodeError:
        return msgspec.json.encode(map_strings(plain(value), visible))


def encode_exact(value: Any) -> bytes:
    """Write JSON that `decode_exact` reads back unchanged, lone surrogates included."""
    try:
        return msgspec.json.encode(value)
    except UnicodeEncodeError:
        return json.dumps(plain(value), separators=(",", ":")).encode()


def decode_exact(data: bytes, shape: type[T]) -> T:
    """Read what `encode_exact` wrote."""
    try:
        return msgspec.json.decode(data, type=shape)
    except msgspec.DecodeError:
        return msgspec.convert(json.loads(data), shape)


def plain(value: Any, _within: tuple[int, ...] = ()) -> Any:
    """A copy of any object as a JSON value. What JSON cannot express becomes its text."""
    if value is None or type(value) in (str, bool):
        return value
    if type(value) is int:
        # Python refuses to print a longer one in decimal.
        return value if value.bit_length() < 10_000 else hex(value)
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else str(value)
    if type(value) is dict and not value and len(_within) <= MAX_DEPTH:
        return {}
    if len(_within) > MAX_DEPTH or id(value) in _within:
        return "(nested too deeply)"
    _within = (*_within, id(value))
    if isinstance(value, (dict, Mapping)):
        return {as_text(key): plain(item, _within) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item, _within) for item in value]
    if isinstance(value, set | frozenset):
        return sorted((plain(item, _within) for item in value), key=repr)
    if isinstance(value, msgspec.Struct):
        return plain(msgspec.structs.asdict(value), _within)
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    try:
        return plain(msgspec.to_builtins(value, enc_hook=_unwrap), _within)
    except (TypeError, ValueError, RecursionError):
        return str(value)


def _unwrap(value: Any) -> Any:
    """Pydantic models and NumPy values know their own plain form."""
    for method in ("model_dump", "tolist"):
        if callable(unwrap := getattr(value, method, None)):
            return unwrap()
    return "".join(value) if isinstance(value, str) else str(value)


def as_text(value: Any) -> str:
    """Text as it is, and any other value as JSON."""
    return value if type(value) is str else _dump_unless_text(plain(value))


def _dump_unless_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def show(value: Any, limit: int = 200) -> str:
    """A value for a message: as JSON, so that `"1"` and `1` look different."""
    return shorten(json.dumps(plain(value), ensure_ascii=False), limit)


def map_strings(value: Any, change: Callable[[str], str]) -> Any:
    """A copy of a JSON value with every string, keys included, changed."""
    if isinstance(value, str):
        return change(value)
    if isinstance(value, dict):
        return {map_strings(key, change): map_strings(item, change) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [map_strings(item, change) for item in value]
    return value


def differences(expected: Any, actual: Any, *, subset: bool = False, path: str = "") -> list[str]:
    """Where two JSON values differ, one line a place. Empty if they match.

    Key order is ignored, `true` is not `1`, and lists match by position and length. With `subset`,
    `actual` may have further keys, at any depth.
    """
    here = f"{path}: " if path else ""
    found: list[str] = []
    if isinstance(expected, dict) and isinstance(actual, dict):
        for key, wanted in expected.items():
            place = f"{path}.{key}" if path else str(key)
            if key in actual:
                found += differences(wanted, actual[key], subset=subset, path=place)
            else:
                found.append(f"{place}: expected {show(wanted)}, but it is missing")
        if not subset:
            found += [f"{here}unexpected key {show(key)}" for key in actual if key not in expected]
    elif isinstance(expected, list) and isinstance(actual, list) and len(expected) == len(actual):
        for index, (wanted, got) in enumerate(zip(expected, actual, strict=True)):
            found += differences(wanted, got, subset=subset, path=f"{path}[{index}]")
    elif expected != actual or isinstance(expected, bool) != isinstance(actual, bool):
        found.append(f"{here}expected {show(expected)}, got {show(actual)}")
    return found

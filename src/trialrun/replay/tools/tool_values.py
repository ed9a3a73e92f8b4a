"""A wrapped tool's arguments, results and exceptions as JSON, and back again."""

import inspect
import re
import sys
import typing
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import Any

import msgspec

from trialrun.core.values import jsondata
from trialrun.replay.cassettes.cassette import Raised
from trialrun.replay.tools.wrapped import ToolError

# What these hand to a tool is their own context, which no model chose.
_FRAMEWORKS = ("agents", "pydantic_ai", "langchain", "langchain_core", "langgraph", "trialrun")
# LangChain's marks for a parameter that it fills itself, often with a plain dict or string.
_INJECTED = re.compile(r"RunnableConfig|\bInjected(State|Store|ToolCallId)\b")


def arguments_of(
    function: Callable[..., Any],
    ignored: Collection[str],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
) -> dict[str, Any]:
    """Raises `TypeError` for a call that the function would refuse too."""
    signature = inspect.signature(function)
    found: dict[str, Any] = {}
    for name, value in signature.bind(*args, **kwargs).arguments.items():
        parameter = signature.parameters[name]
        if name in ("self", "cls") or _is_injected(parameter.annotation):
            continue
        found |= value if parameter.kind is parameter.VAR_KEYWORD else {name: value}
    return {
        name: jsondata.plain(value)
        for name, value in found.items()
        if name not in ignored and _is_data(value)
    }


def _is_injected(annotation: Any) -> bool:
    """By its text, since it may be a string. `InjectedToolArg` may hold what a check looks for."""
    return bool(_INJECTED.search(str(annotation)))


def _is_data(value: Any) -> bool:
    if type(value).__module__.partition(".")[0] in _FRAMEWORKS:
        return False
    # A connection or a client has no JSON, and its text holds an address that changes.
    text = jsondata.plain(value)
    return isinstance(value, str) or not (isinstance(text, str) and " at 0x" in text)


def rebuild_result(function: Callable[..., Any], stored: Any) -> Any:
    """The JSON value as the type that the function says it returns, where it says and that fits."""
    stored = jsondata.plain(stored)
    with suppress(Exception):
        wanted = typing.get_type_hints(function)["return"]
        rebuilt = msgspec.convert(stored, wanted, dec_hook=_from_pydantic, str_keys=True)
        # Not where that would turn 1 into 1.0, say, which a prompt would show.
        if jsondata.as_text(rebuilt) == jsondata.as_text(stored) or not _is_json(rebuilt):
            return rebuilt
    return stored


def _is_json(value: Any) -> bool:
    return bool(jsondata.plain(value) == value)


def _from_pydantic(wanted: type, value: Any) -> Any:
    return wanted.model_validate(value)  # type: ignore[attr-defined]


def survives_storage(function: Callable[..., Any], result: Any) -> bool:
    try:
        return bool(rebuild_result(function, result) == result)
    except (TypeError, ValueError):
        return False


def store_exception(error: Exception) -> Raised:
    single = len(error.args) == 1 and isinstance(error.args[0], str)
    message = error.args[0] if single else str(error)
    return Raised(type(error).__module__, type(error).__qualname__, message)


def rebuild_exception(raised: Raised) -> Exception:
    """A cassette is data: nothing is imported for it, and only an exception class is called."""
    found: Any = sys.modules.get(raised.module)
    for part in raised.type.split("."):
        found = getattr(found, "__dict__", {}).get(part)
    if isinstance(found, type) and issubclass(found, Exception):
        with suppress(Exception):
            if store_exception(error := found(raised.message)) == raised:
                return error
        with suppress(Exception):
            error = found.__new__(found)
            error.args = (raised.message,)
            if str(error) == raised.message:
                return error
    return ToolError(raised.message)

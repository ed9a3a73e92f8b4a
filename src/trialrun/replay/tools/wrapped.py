"""`@trialrun.tool`. Outside a trial the function is called as it is."""

import functools
import inspect
import os
import sys
from collections.abc import Callable, Collection
from contextlib import suppress
from types import FunctionType, ModuleType
from typing import TYPE_CHECKING, Any, TypeVar, cast, overload

from trialrun.core.errors import ConfigError
from trialrun.replay.context import REPLAYING

if TYPE_CHECKING:
    from trialrun.replay.tools.tool_calls import WrappedCall

F = TypeVar("F", bound=Callable[..., Any])

# Every name that has been wrapped in this process.
WRAPPED: set[str] = set()
_NAME = "_trialrun_tool"


class ToolError(RuntimeError):
    """What a wrapped tool raises for a simulated failure, or for one that cannot be rebuilt."""


@overload
def tool(function: F, /) -> F: ...
@overload
def tool(*, name: str | None = None, ignore: Collection[str] = ()) -> Callable[[F], F]: ...
def tool(
    function: F | None = None, /, *, name: str | None = None, ignore: Collection[str] = ()
) -> F | Callable[[F], F]:
    """Mark a function with side effects, or with results that change.

    In a trial its calls are noted. It answers from the case's `tools` if they name it, its result
    is stored when recording, and in replay that result is returned without running it. `ignore`
    names parameters that are not the tool's arguments, such as a connection.
    """
    if function is None:
        return lambda function: _wrap(function, name, ignore)
    return _wrap(function, name, ignore)


def _wrap(function: F, name: str | None, ignore: Collection[str]) -> F:
    lazy = inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function)
    if lazy or not inspect.isroutine(function):
        raise ConfigError(
            "@trialrun.tool takes a function that returns its result. "
            "Put it below a framework's own decorator, next to the function."
        )
    tool_name = name or function.__name__
    ignored = {ignore} if isinstance(ignore, str) else set(ignore)
    WRAPPED.add(tool_name)

    def begin_call(args: tuple[Any, ...], kwargs: dict[str, Any]) -> "WrappedCall | None":
        # No run has started unless this is loaded.
        calls = sys.modules.get("trialrun.replay.tools.tool_calls")
        this: WrappedCall | None = None
        if calls is not None:
            this = calls.begin_call(tool_name, function, ignored, args, kwargs)
        if this is None and os.environ.get(REPLAYING):
            raise ToolError(
                f"the tool {tool_name} was called during a replay, but outside the agent's trial, "
                "as from a child process or a scorer. It has no recording there, so it did not run."
            )
        return this

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        if (this := begin_call(args, kwargs)) is None:
            return function(*args, **kwargs)
        try:
            if this.must_run:
                with this.running():
                    this.result = function(*args, **kwargs)
        finally:
            this.deliver()
        return this.result

    @functools.wraps(function)
    async def call_async(*args: Any, **kwargs: Any) -> Any:
        if (this := begin_call(args, kwargs)) is None:
            return await function(*args, **kwargs)
        try:
            if this.must_run:
                with this.running():
                    this.result = await function(*args, **kwargs)
        finally:
            await this.deliver_async()
        return this.result

    wrapper = call_async if inspect.iscoroutinefunction(function) else call
    setattr(wrapper, _NAME, tool_name)
    return cast(F, wrapper)


def wrapped_near(agent: Callable[..., Any]) -> list[str]:
    """The wrapped tools that the agent's module or closure holds, directly or one step away.

    Another suite in this process may wrap the same name, which says nothing of this agent's.
    """
    function = inspect.unwrap(getattr(agent, "func", agent))
    held = list(getattr(function, "__globals__", {}).values())
    for cell in getattr(function, "__closure__", None) or ():
        with suppress(ValueError):
            held.append(cell.cell_contents)
    for value in list(held) if WRAPPED else ():
        if type(value) in (dict, ModuleType):
            held += (value if type(value) is dict else vars(value)).values()
        elif type(value) in (list, tuple):
            held += value
    return sorted({vars(v)[_NAME] for v in held if type(v) is FunctionType and _NAME in vars(v)})

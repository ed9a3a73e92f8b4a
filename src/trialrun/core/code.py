"""Users' functions, given as themselves or by a name that is imported only when needed."""

import inspect
from collections.abc import Callable
from typing import Any


class NamedCode:
    """Code that a file names, such as `agent.py:run`. Reading a suite does not import it."""

    name: str

    def load(self) -> Callable[..., Any]:
        """Import it, once. Raises `ConfigError`."""
        raise NotImplementedError

    def load_either(self, is_wanted: Callable[[object], bool]) -> Any:
        """The same, where an object that `is_wanted` will do in place of a function."""
        return self.load()


Code = Callable[..., Any] | NamedCode


def load_code(code: Code) -> Callable[..., Any]:
    return code.load() if isinstance(code, NamedCode) else code


def code_name(code: Code) -> str:
    if isinstance(code, NamedCode):
        return code.name
    return str(getattr(getattr(code, "func", code), "__name__", type(code).__name__))


def has_parameter(function: Callable[..., Any], name: str) -> bool:
    try:
        return name in inspect.signature(function).parameters
    except (TypeError, ValueError):
        return False


def is_async(function: Callable[..., Any]) -> bool:
    """Whether calling it only makes a coroutine, so that it need not go to a thread."""
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(
        type(function).__call__
    )

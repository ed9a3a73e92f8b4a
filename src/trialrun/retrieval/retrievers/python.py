"""A Python function as the retriever. It gets a copy of the query, so it cannot change a score."""

import inspect
from collections.abc import AsyncGenerator, Callable, Generator, Mapping
from dataclasses import fields, is_dataclass
from functools import partial
from itertools import islice
from typing import Any

from trialrun.core.agent import Session
from trialrun.core.code import code_name, is_async, load_code
from trialrun.core.errors import ConfigError, Problem
from trialrun.core.values import jsondata
from trialrun.inputs.usercode.code import CodeReference
from trialrun.retrieval.queries import Query
from trialrun.retrieval.retrievers.tools import Setup, ToolRetriever

_FIELDS = tuple(field.name for field in fields(Query))
_LAZY = (Generator, map, filter, islice)


class _Case(Query):
    """A query that also reads like the mapping that the query set holds."""

    __slots__ = ()

    def __getitem__(self, name: str) -> Any:
        if name not in _FIELDS:
            raise KeyError(name)
        return getattr(self, name)

    def __contains__(self, name: str) -> bool:
        return self.get(name) is not None

    def get(self, name: str, default: Any = None) -> Any:
        value = getattr(self, name) if name in _FIELDS else None
        return default if value is None else value


class PythonRetriever(ToolRetriever):
    """Calls `fn(case)`, or `fn(**arguments)` for a tool that has arguments."""

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        named = [tool.target for tool in setup.all_tools if isinstance(tool.target, CodeReference)]
        self.sources += dict.fromkeys(path for code in named if (path := code.check()))

    def prepare(self) -> None:
        for tool in self.setup.all_tools:
            function = load_code(tool.target)
            try:
                signature = inspect.signature(function)
            except (TypeError, ValueError):
                continue  # Some built-in callables have no signature to check.
            try:
                if tool.arguments is None:
                    signature.bind(None)
                else:
                    signature.bind(**tool.arguments)
            except TypeError as error:
                wanted = "case" if tool.arguments is None else ", ".join(tool.arguments)
                message = (
                    f"the retriever {code_name(tool.target)} cannot be called: {error}. "
                    f"Define it as fn({wanted})."
                )
                raise ConfigError(Problem(message, self.setup.file, tool.line)) from None

    async def retrieve(self, query: Query, session: Session) -> list[str]:
        tool = self.tool_for(query)
        function = load_code(tool.target)
        if tool.arguments is None:
            values = {name: getattr(query, name) for name in _FIELDS}
            values["relevant"] = dict(query.relevant)
            call = partial(function, _Case(**values))
        else:
            call = partial(function, **self.arguments(tool, query))
        reply = call() if is_async(function) else await session.run_sync(_drained, call)
        if inspect.isawaitable(reply):
            reply = await reply
        if isinstance(reply, _LAZY):
            reply = await session.run_sync(list, reply)
        if isinstance(reply, AsyncGenerator):
            reply = [item async for item in reply]
        return self.read(tool, reply if tool.ids_path is None else _plain(reply))


def _drained(call: Callable[[], Any]) -> Any:
    """The call's reply, with a generator run to its end, so that its work stays off the loop."""
    reply = call()
    return list(reply) if isinstance(reply, _LAZY) else reply


def _plain(value: Any) -> Any:
    """A reply as JSON, except that a set stays one: as a list it would pass for a ranking."""
    if isinstance(value, set | frozenset):
        return value
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if callable(getattr(value, "model_dump", None)):
        value = value.model_dump()
    elif is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in fields(value)}
    if isinstance(value, Mapping):
        return {jsondata.as_text(key): _plain(item) for key, item in value.items()}
    return value.tolist() if callable(getattr(value, "tolist", None)) else value

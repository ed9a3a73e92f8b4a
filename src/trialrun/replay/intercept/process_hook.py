"""Gives a Python agent's child processes their way back to its trial."""

import inspect
import os
import sys
from collections.abc import Awaitable, Callable
from typing import Any

from trialrun.core.code import has_parameter
from trialrun.replay.context import CURRENT, UNWATCHED, linked
from trialrun.replay.intercept import stand_in
from trialrun.replay.intercept.callers import Caller
from trialrun.replay.intercept.router import CALLER_KEY, TrafficRouter

Start = Callable[..., Awaitable[Any]]

# Among `Popen`'s positional parameters.
_PLACE_OF_ENV = 10


def _environment(given: Any) -> dict[str, str] | None:
    """`None` for a process that is not the agent's."""
    from trialrun.replay.intercept.child_server import child_variables

    link = TrafficRouter.caller()
    if CURRENT.get() is UNWATCHED or not (outsides := TrafficRouter.outsides(link)):
        return None
    outsides[0].callers.append(caller := Caller(link))
    variables = child_variables(caller, is_offline=outsides[0].connections.is_offline)
    return dict(os.environ if given is None else given) | variables


def add_variables(start: Callable[..., None]) -> Callable[..., None]:
    def start_process(process: Any, *args: Any, **options: Any) -> None:
        if len(args) <= _PLACE_OF_ENV and (env := _environment(options.get("env"))):
            options["env"] = env
        start(process, *args, **options)

    return start_process


def stand_in_for_mcp_servers(start: Start) -> Start:
    """The MCP SDK starts each stdio server through `anyio.open_process`."""

    async def open_process(command: Any, **options: Any) -> Any:
        frame = inspect.currentframe()
        module = frame.f_back.f_globals.get("__name__", "") if frame and frame.f_back else ""
        if not module.startswith("mcp.") or not (env := _environment(options.get("env"))):
            return await start(command, **options)
        words, link = list(map(os.fspath, command)), TrafficRouter.caller()
        if stand_in.is_command_of_one(words):
            pass
        elif TrafficRouter.outsides(link)[0].rules.mcp:
            # By its path, since the SDK passes on no PYTHONPATH, and the file needs no package.
            words = [sys.executable, "-P", stand_in.__file__, *words]
        elif refused := TrafficRouter.refusal_of(
            link, lambda guard: guard.check_mcp_server(stand_in.label_of(words))
        ):
            raise PermissionError(f"trialrun: {refused}")
        with linked(UNWATCHED):
            return await start(words, **options | {"env": env})

    return open_process


def note_mcp_caller(call: Start) -> Start:
    """Trials may share one session, whose messages do not say whose they are."""

    async def call_tool(*args: Any, **options: Any) -> Any:
        link = TrafficRouter.caller()
        if not (link and link.outside and link.outside.rules.mcp):
            return await call(*args, **options)
        TrafficRouter.mcp_callers[mark := os.urandom(8).hex()] = link
        try:
            meta = {**(options.pop("meta", None) or {}), CALLER_KEY: mark}
            return await call(*args, **options, meta=meta)
        finally:
            del TrafficRouter.mcp_callers[mark]

    # Early versions of the SDK can send no `_meta`.
    return call_tool if has_parameter(call, "meta") else call

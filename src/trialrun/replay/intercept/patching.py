"""Patches this process while a suite with Python code runs, and leaves it as it was found.

A library is patched when it is imported, so that a run never loads one that the agent does not use.
"""

import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType
from typing import Any

from trialrun.replay.context import CURRENT, Link, linked
from trialrun.replay.intercept import audit_hook, process_hook
from trialrun.replay.intercept.router import TrafficRouter

_LIBRARIES = ("httpx", "httpx2", "aiohttp", "urllib3", "mcp")

_lock = threading.RLock()
_intercepted: list[TrafficRouter] = []
_originals: list[tuple[Any, str, Any, Any]] = []


@contextmanager
def intercepting(router: TrafficRouter) -> Iterator[None]:
    with _lock:
        if not _intercepted:
            _install()
        _intercepted.append(router)
    try:
        for name in filter(sys.modules.get, _LIBRARIES):
            # Importing waits for a thread that is halfway through it, which may want the lock.
            module = import_module(name)
            with _lock:
                _patch_library(module)
        with router.activated():
            yield
    finally:
        with _lock:
            _intercepted.remove(router)
            if not _intercepted:
                _uninstall()


def _install() -> None:
    _patch(threading.Thread, "start", _start_in_trial)
    _patch(ThreadPoolExecutor, "submit", _submit_in_trial)
    _patch(subprocess.Popen, "__init__", process_hook.add_variables)
    audit_hook.install()
    sys.meta_path.insert(0, _ON_IMPORT)


def _uninstall() -> None:
    if _ON_IMPORT in sys.meta_path:
        sys.meta_path.remove(_ON_IMPORT)
    while _originals:
        owner, name, original, ours = _originals.pop()
        # If someone has wrapped ours since, it stays under theirs, and does nothing.
        if vars(owner)[name] is ours:
            setattr(owner, name, original)


def _patch(owner: Any, name: str, wrap: Callable[[Any], Any]) -> None:
    if any(patched[:2] == (owner, name) for patched in _originals):
        return
    original = getattr(owner, name)
    _originals.append((owner, name, original, ours := wrap(original)))
    setattr(owner, name, ours)


def _patch_library(module: ModuleType) -> None:
    if module.__name__ == "aiohttp":
        from trialrun.replay.intercept.aiohttp_hook import redirect_requests

        _patch(module.ClientSession, "_request", redirect_requests)
        return
    if module.__name__ == "urllib3":
        from trialrun.replay.intercept.urllib3_hook import wrap_urlopen

        # Below requests and botocore too.
        _patch(module.HTTPConnectionPool, "urlopen", partial(wrap_urlopen, module))
        return
    if module.__name__ == "mcp":
        # The user may have a module of that name.
        if hasattr(module, "ClientSession"):
            _patch(import_module("anyio"), "open_process", process_hook.stand_in_for_mcp_servers)
            _patch(module.ClientSession, "call_tool", process_hook.note_mcp_caller)
        return
    from trialrun.replay.intercept.httpx_hook import wrap_transport_lookup

    # Below redirects, auth and hooks, and above any transport of the user's own.
    for client in (module.Client, module.AsyncClient):
        _patch(client, "_transport_for_url", partial(wrap_transport_lookup, module))


class _PatchOnImport:
    def __init__(self) -> None:
        self._finding: set[str] = set()

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None, /
    ) -> ModuleSpec | None:
        if name not in _LIBRARIES or name in self._finding:
            return None
        self._finding.add(name)
        try:
            spec = find_spec(name)
        finally:
            self._finding.remove(name)
        if spec is not None and (loader := spec.loader) is not None:
            execute = loader.exec_module

            def execute_and_patch(module: ModuleType) -> None:
                del loader.exec_module
                execute(module)
                with _lock:
                    if _intercepted:
                        _patch_library(module)

            loader.exec_module = execute_and_patch  # type: ignore[method-assign]
        return spec


_ON_IMPORT = _PatchOnImport()


def _run_linked(
    link: Link | None, function: Callable[..., Any], /, *args: Any, **kwargs: Any
) -> Any:
    try:
        with linked(link):
            return function(*args, **kwargs)
    finally:
        _note_progress(link)


def _note_progress(link: Link | None) -> None:
    if link is not None and link.models is not None:
        link.models.order.note_progress()


def _start_in_trial(start: Callable[..., None]) -> Callable[..., None]:
    """A thread belongs to the trial that starts it."""

    def start_thread(thread: threading.Thread) -> None:
        if (link := CURRENT.get()) is not None and link.models is not None:
            _note_progress(link)
            run = thread.run
            thread.run = lambda: _run_linked(link, run)  # type: ignore[method-assign]
        start(thread)

    return start_thread


def _submit_in_trial(submit: Callable[..., Future[Any]]) -> Callable[..., Future[Any]]:
    """A pool's threads serve many trials, so there each piece of work carries its own."""

    def submit_work(
        pool: ThreadPoolExecutor, function: Callable[..., Any], /, *args: Any, **kwargs: Any
    ) -> Future[Any]:
        _note_progress(link := CURRENT.get())
        with linked(None):
            return submit(pool, _run_linked, link, function, *args, **kwargs)

    return submit_work

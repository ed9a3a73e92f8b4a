"""One session with an MCP server, through the official SDK. No child process outlives it.

The SDK's contexts must be entered and left by one task, so each link has a task that owns it.
"""

import asyncio
import logging
import os
import re
import tempfile
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from contextvars import ContextVar
from typing import IO, Any, Self, TextIO, cast

import anyio
import httpx2
from mcp import Client, StdioServerParameters
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError

from trialrun.providers.mcp_server import McpServer

_STDERR_BYTES_READ = 64 * 1024
_STDERR_CHARACTERS_SHOWN = 600
_URL = re.compile(r"\w+://\S+")
# The SDK hides an HTTP status, but sends each request in its caller's context.
_RESPONSES: ContextVar[list[httpx2.Response]] = ContextVar("responses")

# Without a handler, Python would print the SDK's tracebacks, and the URLs in them.
logging.getLogger("mcp").addHandler(logging.NullHandler())


class McpFailure(Exception):
    """A call gave no result. `status` and `retry_after` are HTTP's, where the server refused."""

    def __init__(
        self, message: str, *, may_have_run: bool, refusal: httpx2.Response | None = None
    ) -> None:
        super().__init__(message)
        self.may_have_run = may_have_run
        self.status = refusal.status_code if refusal else None
        self.retry_after: str | None = refusal.headers.get("retry-after") if refusal else None


class McpSession:
    """Connects at its first call, and serves any number at once. Close it on the same event loop.

    Time limits belong to the caller. After a call is cancelled or the server dies, later calls
    get a new link, and the old one ends as soon as its other calls have.
    """

    def __init__(self, server: McpServer) -> None:
        self._server = server
        self._links: list[_Link] = []

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    async def connect(self) -> None:
        """Raises `McpFailure`."""
        async with self._link().use():
            pass

    async def call_tool(self, name: str, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """The result as it is on the wire, where `isError` may be set. Raises `McpFailure`."""
        link = self._link()
        async with link.use() as client:
            responses: list[httpx2.Response] = []
            token = _RESPONSES.set(responses)
            try:
                result = await client.call_tool(name, dict(arguments))
            except Exception as error:
                if isinstance(error, ConnectionClosedError | SessionNotFoundError):
                    link.retire()
                unsent = not responses and isinstance(error.__cause__, httpx2.ConnectError)
                ran = not (unsent or isinstance(error, SessionNotFoundError))
                raise link.failure(f"the call to '{name}' failed", error, responses, ran) from None
            finally:
                _RESPONSES.reset(token)
        return result.model_dump(mode="json", by_alias=True, exclude_unset=True)

    def stderr(self) -> str:
        """A paragraph on what the newest child last wrote there, or nothing."""
        return self._links[-1].stderr() if self._links else ""

    async def close(self) -> None:
        links, self._links = self._links, []
        for link in links:
            link.stop()
        if not links:
            return
        owners = [link.owner for link in links]
        try:
            await asyncio.wait(owners)
        except asyncio.CancelledError:
            # The SDK bounds every wait in its shutdown, and leaving now would orphan the child.
            await asyncio.wait(owners)
            raise

    def _link(self) -> "_Link":
        if not self._links or self._links[-1].retired:
            self._links = [link for link in self._links if not link.owner.done()]
            self._links.append(_Link(self._server))
        return self._links[-1]


class _Link:
    """One child process, or one HTTP client, from its start to its end."""

    def __init__(self, server: McpServer) -> None:
        self.retired = False
        self._server = server
        self._users = 0
        self._client: Client | None = None
        self._error: Exception | None = None
        self._handshake: list[httpx2.Response] = []
        self._settled = asyncio.Event()
        # Unlike `Task.cancel`, this respects the shield around the SDK's shutdown.
        self._scope = anyio.CancelScope()
        self._log: IO[bytes] | None = None
        self._last_lines = ""
        self.owner = asyncio.create_task(self._own())

    @asynccontextmanager
    async def use(self) -> AsyncIterator[Client]:
        self._users += 1
        try:
            await self._settled.wait()
            if self._client is None:
                error = self._error or ConnectionError("the session was closed")
                raise self.failure("cannot reach the MCP server", error, self._handshake, False)
            yield self._client
        except asyncio.CancelledError:
            self.retired = True
            raise
        finally:
            self._users -= 1
            if self.retired:
                self.retire()

    def retire(self) -> None:
        self.retired = True
        if not self._users:
            self.stop()

    def stop(self) -> None:
        self._scope.cancel()

    def failure(
        self, what: str, error: Exception, responses: list[httpx2.Response], may_have_run: bool
    ) -> McpFailure:
        refusal = responses[-1] if responses and responses[-1].is_error else None
        status = f" (HTTP {refusal.status_code})" if refusal else ""
        message = f"{what}: {_explain(error)}{status}\n{self.stderr()}".strip()
        return McpFailure(message, may_have_run=may_have_run, refusal=refusal)

    def stderr(self) -> str:
        if self._log is not None:
            self._last_lines = _last_lines(self._log)
        return f"The server's stderr ends:\n{self._last_lines}" if self._last_lines else ""

    async def _own(self) -> None:
        _RESPONSES.set(self._handshake)
        try:
            with self._scope:
                transport = self._over_stdio() if self._server.argv else self._over_http()
                # Checking a result costs one more request, whose failure would lose the answer.
                async with Client(transport, validate_tool_results=False) as client:
                    self._client = client
                    self._settled.set()
                    await anyio.sleep_forever()
        except Exception as error:
            self._error = error
        finally:
            self.retired, self._client = True, None
            self._settled.set()

    @asynccontextmanager
    async def _over_stdio(self) -> AsyncIterator[Any]:
        program, *arguments = self._server.argv
        parameters = StdioServerParameters(
            command=program, args=arguments, env=dict(self._server.env), cwd=self._server.cwd
        )
        with tempfile.TemporaryFile(buffering=0) as log:
            self._log = log
            try:
                relay, relayed = anyio.create_memory_object_stream[Any]()
                async with (
                    relay,
                    relayed,
                    stdio_client(parameters, cast(TextIO, log)) as (read, write),
                    anyio.create_task_group() as tasks,
                ):
                    tasks.start_soon(self._relay, read, relay)
                    yield relayed, write
                    tasks.cancel_scope.cancel()
            finally:
                self._last_lines, self._log = _last_lines(log), None

    async def _relay(self, read: Any, relay: Any) -> None:
        """Notices a child that dies between calls, so that the next call is not lost with it."""
        async with relay:
            try:
                async for message in read:
                    await relay.send(message)
            except (anyio.BrokenResourceError, anyio.ClosedResourceError):
                pass
            self.retire()

    @asynccontextmanager
    async def _over_http(self) -> AsyncIterator[Any]:
        async with (
            httpx2.AsyncClient(
                headers=dict(self._server.headers),
                timeout=None,
                # Idle connections go before the five seconds after which many servers drop them.
                limits=httpx2.Limits(max_connections=None, keepalive_expiry=4),
                event_hooks={"response": [_note_response]},
            ) as http,
            streamable_http_client(
                self._server.url, http_client=http, keep_open_on_network_error=True
            ) as streams,
        ):
            yield streams


async def _note_response(response: httpx2.Response) -> None:
    if response.request.method == "POST":
        _RESPONSES.get([]).append(response)


def _explain(error: BaseException) -> str:
    if isinstance(error, BaseExceptionGroup):
        return "; ".join(dict.fromkeys(map(_explain, error.exceptions)))
    text = str(error) or type(error).__name__
    if isinstance(error.__cause__, httpx2.RequestError):
        text += f": {_explain(error.__cause__)}"
    return _URL.sub("(URL)", text)


def _last_lines(log: IO[bytes]) -> str:
    """Whole lines only, since a secret that was cut in two could no longer be hidden."""
    start = log.seek(max(os.fstat(log.fileno()).st_size - _STDERR_BYTES_READ, 0))
    lines = log.read().decode(errors="replace").rstrip().splitlines()[1 if start else 0 :]
    kept = lines[-1:]
    for line in reversed(lines[:-1]):
        if len(line) + sum(map(len, kept)) > _STDERR_CHARACTERS_SHOWN:
            break
        kept.insert(0, line)
    return "\n".join(kept)

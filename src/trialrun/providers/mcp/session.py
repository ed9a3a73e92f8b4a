"""One session with an MCP server, through the official SDK. No child process outlives it.

The SDK's contexts must be entered and left by one task, so each link has a task that owns it.
"""

import asyncio
import logging
import re
from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from contextlib import asynccontextmanager
from contextvars import ContextVar
from typing import Any, Self

import anyio
import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError

from trialrun.core.values.reply_limits import MAX_REPLY_BYTES, over_limit
from trialrun.providers.mcp.server import McpServer
from trialrun.providers.mcp.stdio import StdioServer

_FAULT = "trialrun.fault"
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
        # It tells of a child that dies between calls, so that the next is not lost with it.
        self._child = StdioServer(server, self.retire) if server.argv else None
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
        faults = (
            [self._child.fault] if self._child else [r.extensions.get(_FAULT) for r in responses]
        )
        fault = next(filter(None, faults), None)
        message = f"{what}: {fault or _explain(error)}{status}\n{self.stderr()}".strip()
        # A reply that broke a limit would break it again.
        return McpFailure(message, may_have_run=may_have_run or bool(fault), refusal=refusal)

    def stderr(self) -> str:
        lines = self._child.last_lines() if self._child else ""
        return f"The server's stderr ends:\n{lines}" if lines else ""

    async def _own(self) -> None:
        _RESPONSES.set(self._handshake)
        try:
            with self._scope:
                transport = self._child.streams() if self._child else self._over_http()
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
                self._server.url,
                http_client=http,
                keep_open_on_network_error=True,
                max_sse_event_size=MAX_REPLY_BYTES,
            ) as streams,
        ):
            yield streams


async def _note_response(response: httpx2.Response) -> None:
    if response.request.method == "POST":
        _RESPONSES.get([]).append(response)
        _limit_size(response)


def _limit_size(response: httpx2.Response) -> None:
    """Every way to read a response goes through `aiter_bytes`, which also decompresses."""
    read = response.aiter_bytes

    async def limited(chunk_size: int | None = None) -> AsyncGenerator[bytes, None]:
        size = 0
        async for chunk in read(chunk_size):
            if (size := size + len(chunk)) > MAX_REPLY_BYTES:
                fault = response.extensions[_FAULT] = over_limit("the server's reply")
                raise httpx2.ReadError(fault, request=response.request)
            yield chunk

    response.aiter_bytes = limited  # type: ignore[method-assign]


def _explain(error: BaseException) -> str:
    if isinstance(error, BaseExceptionGroup):
        return "; ".join(dict.fromkeys(map(_explain, error.exceptions)))
    text = str(error) or type(error).__name__
    if isinstance(error.__cause__, httpx2.RequestError):
        text += f": {_explain(error.__cause__)}"
    return _URL.sub("(URL)", text)

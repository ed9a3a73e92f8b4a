"""Sits in front of an httpx or httpx2 client's transport. Other traffic is not even read.

A request that goes to the model goes by the client's own transport, with its proxy and its TLS.
"""

from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager
from functools import cache
from types import ModuleType
from typing import Any

from trialrun.core.http import HttpRequest
from trialrun.core.values.reply_limits import MAX_REPLY_BYTES, over_limit
from trialrun.replay import traffic
from trialrun.replay.context import CURRENT, UNWATCHED, linked
from trialrun.replay.intercept.pools import for_this_loop
from trialrun.replay.intercept.router import TrafficRouter
from trialrun.replay.model_calls import Forwarded, LocalResponse


class _Chunks:
    """Our own answer, event by event."""

    def __init__(self, chunks: list[bytes]) -> None:
        self._chunks = chunks

    def __iter__(self) -> Iterator[bytes]:
        return iter(self._chunks)

    async def __aiter__(self) -> AsyncIterator[bytes]:
        for chunk in self._chunks:
            yield chunk


class _Tee:
    """The model's answer, passed on as it comes. It is decompressed here, to be measured."""

    def __init__(self, httpx: ModuleType, response: Any, forwarded: Forwarded) -> None:
        self._httpx = httpx
        self._response = response
        self._forwarded = forwarded
        self._size = 0
        # An SDK that has seen the last event may iterate again, to drain the connection.
        self._rest: Any = None

    def __iter__(self) -> Iterator[bytes]:
        with _noting_failure(self._forwarded):
            self._rest = self._rest or self._response.iter_bytes()
            yield from map(self._keep, self._rest)
        self._forwarded.end(whole=True)

    async def __aiter__(self) -> AsyncIterator[bytes]:
        with _noting_failure(self._forwarded):
            self._rest = self._rest or self._response.aiter_bytes()
            async for chunk in self._rest:
                yield self._keep(chunk)
        self._forwarded.end(whole=True)

    def _keep(self, chunk: bytes) -> bytes:
        self._size += len(chunk)
        if self._size > MAX_REPLY_BYTES:
            self._forwarded.chunks.clear()
            self._forwarded.exchange.failure = fault = over_limit("the reply")
            raise self._httpx.ReadError(f"trialrun: {fault}")
        self._forwarded.chunks.append(chunk)
        return chunk

    def close(self) -> None:
        self._forwarded.end(whole=False)
        self._response.close()

    async def aclose(self) -> None:
        self._forwarded.end(whole=False)
        await self._response.aclose()


@contextmanager
def _noting_failure(forwarded: Forwarded) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if forwarded.exchange.failure is None:
            forwarded.fail(error)
        raise


@cache
def _stream_type(httpx: ModuleType, base: type) -> type:
    """httpx insists on its own base classes, and httpx2 has others."""
    return type(base.__name__, (base, httpx.SyncByteStream, httpx.AsyncByteStream), {})


class _Transport:
    def __init__(self, httpx: ModuleType, inner: Any) -> None:
        self._httpx = httpx
        self._inner = inner

    def __getattr__(self, name: str) -> Any:
        return getattr(self._inner, name)

    def handle_request(self, request: Any) -> Any:
        decision = self._decide(request, request.read()) if _is_of_interest(request) else None
        if decision is None:
            return self._inner.handle_request(request)
        if isinstance(decision, LocalResponse):
            return self._answer(decision)
        with linked(UNWATCHED), _noting_failure(decision):
            return self._watch(self._inner.handle_request(request), decision)

    async def handle_async_request(self, request: Any) -> Any:
        decision = (
            self._decide(request, await request.aread()) if _is_of_interest(request) else None
        )
        if decision is None:
            return await for_this_loop(self._inner).handle_async_request(request)
        if isinstance(decision, LocalResponse):
            return self._answer(decision)
        with linked(UNWATCHED), _noting_failure(decision):
            return self._watch(
                await for_this_loop(self._inner).handle_async_request(request), decision
            )

    def _decide(self, request: Any, body: bytes) -> LocalResponse | Forwarded | None:
        plain = HttpRequest(request.method, str(request.url), dict(request.headers), body)
        route = traffic.recognise(plain)
        return None if route is None else TrafficRouter.route(TrafficRouter.caller(), plain, route)

    def _answer(self, answer: LocalResponse) -> Any:
        stream = _stream_type(self._httpx, _Chunks)(answer.chunks)
        return self._httpx.Response(answer.status, headers=answer.headers, stream=stream)

    def _watch(self, response: Any, forwarded: Forwarded) -> Any:
        forwarded.begin_response(response.status_code, response.headers.multi_items())
        if response.is_stream_consumed:
            forwarded.chunks.append(response.content)
            forwarded.end(whole=True)
            return response
        headers = response.headers.copy()
        if headers.pop("content-encoding", None):
            headers.pop("content-length", None)
        return self._httpx.Response(
            response.status_code,
            headers=headers,
            stream=_stream_type(self._httpx, _Tee)(self._httpx, response, forwarded),
            extensions=response.extensions,
        )


def _is_of_interest(request: Any) -> bool:
    url = str(request.url)
    return (
        CURRENT.get() is not UNWATCHED
        and traffic.might_be_for_a_model(url, request.headers.get("user-agent", ""))
        and not TrafficRouter.is_gateway(url)
    )


def wrap_transport_lookup(httpx: ModuleType, lookup: Callable[[Any, Any], Any]) -> Any:
    def transport_for_url(client: Any, url: Any) -> Any:
        transport = lookup(client, url)
        return _Transport(httpx, transport) if TrafficRouter.active else transport

    return transport_for_url

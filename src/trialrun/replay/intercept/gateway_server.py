"""The gateway's HTTP side. A stream reaches the agent as it arrives."""

import asyncio
import socket
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from aiohttp import web

from trialrun.core.http import HttpRequest, header_lines, joined_headers
from trialrun.core.values.reply_limits import MAX_REPLY_BYTES
from trialrun.replay import traffic
from trialrun.replay.context import Link
from trialrun.replay.exchange import Exchange
from trialrun.replay.intercept.vendors import DUMMY_ADDRESS
from trialrun.replay.model_calls import Forwarded, LocalResponse, refusal
from trialrun.system.transport import Transport

# A request's target gives its trial and its upstream URL, if the gateway issued that address.
Resolve = Callable[[str], tuple[Link | None, str | None] | None]
Decide = Callable[[Link | None, HttpRequest, traffic.Route], LocalResponse | Forwarded | None]

# These describe one connection or one encoding, and would be wrong on the next.
_NOT_PASSED_ON = frozenset(
    {"host", "connection", "keep-alive", "proxy-authorization", "te", "upgrade", "expect"}
    | {"transfer-encoding", "content-length", "content-encoding", "accept-encoding"}
)


def serve(
    resolve: Resolve, decide: Decide, listener: socket.socket, stop_signal: socket.socket
) -> None:
    async def main() -> None:
        transport = Transport()
        app = web.Application(client_max_size=MAX_REPLY_BYTES)
        app.router.add_route("*", "/{path:.*}", partial(_handle, resolve, decide, transport))
        runner = web.AppRunner(
            app, access_log=None, shutdown_timeout=0.1, handler_cancellation=True
        )
        await runner.setup()
        await web.SockSite(runner, listener, backlog=1024).start()
        stop_signal.setblocking(False)
        await asyncio.get_running_loop().sock_recv(stop_signal, 1)
        await runner.cleanup()
        await transport.close()

    asyncio.run(main())


async def _handle(
    resolve: Resolve, decide: Decide, transport: Transport, got: web.Request
) -> web.StreamResponse:
    if (resolved := resolve(got.raw_path)) is None:
        return web.Response(status=404, text="trialrun: no running trial has this address.")
    link, url = resolved
    headers = {
        k: v for k, v in joined_headers(got.headers.items()).items() if k not in _NOT_PASSED_ON
    }
    # The route goes by what the agent asked for, so that the upstream's address does not count.
    asked = f"{DUMMY_ADDRESS}/{got.raw_path.split('/', 3)[-1]}"
    request = HttpRequest(got.method, url or asked, headers, await got.read())
    route = traffic.route_of(HttpRequest(got.method, asked, body=request.body))
    decision = decide(link, request, route) or Forwarded(Exchange(0, route, None))
    if isinstance(decision, LocalResponse):
        return await _send(got, decision)
    if url is None:
        decision.exchange.failure = "there is no address to forward to. Set AZURE_OPENAI_ENDPOINT."
        return await _send(got, refusal(decision.exchange.failure))
    return await _forward(got, request, decision, transport)


async def _send(got: web.Request, answer: LocalResponse) -> web.StreamResponse:
    if len(answer.chunks) == 1:
        return web.Response(status=answer.status, headers=answer.headers, body=answer.chunks[0])
    response = web.StreamResponse(status=answer.status, headers=answer.headers)
    with suppress(ConnectionError):
        await response.prepare(got)
        for chunk in answer.chunks:
            await response.write(chunk)
    return response


async def _forward(
    got: web.Request, request: HttpRequest, forwarded: Forwarded, transport: Transport
) -> web.StreamResponse:
    response = web.StreamResponse()
    try:
        async with transport.stream(request) as (head, chunks):
            forwarded.begin_response(head.status, head.headers.items())
            response.set_status(head.status)
            response.headers.extend(
                [line for line in header_lines(head.headers) if line[0] not in _NOT_PASSED_ON]
            )
            with suppress(ConnectionError):
                await response.prepare(got)
            async for chunk in chunks:
                forwarded.chunks.append(chunk)
                # An agent that has read enough hangs up, which is no fault of the model's.
                with suppress(ConnectionError):
                    await response.write(chunk)
        forwarded.end(whole=True)
    except OSError as error:
        forwarded.exchange.failure = str(error)
        forwarded.chunks.clear()
        if not response.prepared:
            body = {"error": {"message": f"trialrun: {error}"}}
            return web.json_response(body, status=502)
        # A stream that broke must not look as if it ended.
        if got.transport is not None:
            got.transport.abort()
    finally:
        forwarded.end(whole=False)
    return response

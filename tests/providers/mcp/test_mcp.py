import asyncio
import itertools
import json
import os
import signal
import socket
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

import pytest
import uvicorn
from support import mcp_tools
from support.models import ask
from support.processes import assert_ended
from support.servers import DROP

from trialrun.core.case import SimulatedTool
from trialrun.core.errors import MissingEvidence
from trialrun.core.model import McpTool, Model, ModelRequest, Provider
from trialrun.core.transcript import Message
from trialrun.providers.client import ProviderUnusable, setup_problems
from trialrun.providers.mcp.mcp_provider import CODEC
from trialrun.providers.mcp.server import McpServer
from trialrun.providers.mcp.session import McpFailure, McpSession

COMMAND = [sys.executable, mcp_tools.__file__]
HELLO = ModelRequest([Message("user", 'say "hi"')], values={"shop": "north"})
KEY = "sk-planted-0123456789"
posix = pytest.mark.skipif(sys.platform == "win32", reason="signals")


def model(name, *, headers=None, timeout=30, **tool):
    provider = Provider("mcp", headers=headers or {}, mcp=McpTool(name=name, **tool))
    return Model("m", provider=provider, temperature=0.5, timeout=timeout)


def calls():
    return [line.split() for line in Path("calls.txt").read_text().splitlines()]


def is_alive(pid):
    try:
        os.kill(int(pid), 0)
    except ProcessLookupError:
        return False
    return True


@contextmanager
def over_http(*, legacy=False, port=0):
    """The URL, and each request's headers. A legacy server rejects the current revision."""
    app, seen = mcp_tools.build().streamable_http_app(), []

    async def front(scope, receive, send):
        headers = {key.decode(): value.decode() for key, value in scope.get("headers", ())}
        seen.append(headers)
        if legacy and headers.get("mcp-protocol-version", "") >= "2026":
            await send({"type": "http.response.start", "status": 400})
            return await send({"type": "http.response.body"})
        return await app(scope, receive, send)

    config = uvicorn.Config(front, log_level="critical", timeout_graceful_shutdown=1)
    server = uvicorn.Server(config)
    with socket.create_server(("127.0.0.1", port)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/mcp", seen
        finally:
            server.should_exit = True
            thread.join()


@pytest.fixture(params=["stdio", "legacy stdio", "http", "legacy http"])
def place(request):
    if "stdio" in request.param:
        yield {"command": [*COMMAND, *request.param.split()]}
    else:
        with over_http(legacy="legacy" in request.param) as (url, _):
            yield {"server_url": url}


@pytest.fixture
def url():
    with over_http() as (address, _):
        yield address


def test_arguments_are_templates(place):
    asked = model("echo", arguments={"question": "{{shop}}: {{user}}"}, **place)
    assert setup_problems(asked, {}) == []
    reply, spend = ask(asked, HELLO, {})
    assert (reply.message.content, spend.cost_usd) == ('north: say "hi"', None)


def test_default_arguments_and_structured_content(url):
    reply, _ = ask(model("chat", server_url=url), HELLO, {})
    assert reply.message.content == "m {'temperature': 0.5} say \"hi\""
    reply, _ = ask(model("structured", server_url=url, arguments={}), HELLO, {})
    assert json.loads(reply.message.content) == {"total": 3}
    with pytest.raises(MissingEvidence, match="set 'arguments'"):
        ask(model("echo", server_url=url), HELLO, {})


@pytest.mark.parametrize("legacy", [False, True])
def test_headers_and_revision(legacy):
    with over_http(legacy=legacy) as (url, seen):
        ask(model("chat", server_url=url, headers={"X-Key": "env:K"}), HELLO, {"K": KEY})
    assert {headers["x-key"] for headers in seen if headers} == {KEY}
    assert any("mcp-session-id" in headers for headers in seen) == legacy


@pytest.mark.parametrize(("tool", "words"), [("broken", "'broken' failed"), ("refuse", "today")])
def test_a_failed_tool_is_no_answer_and_runs_once(url, tool, words):
    with pytest.raises(MissingEvidence, match=words):
        ask(model(tool, server_url=url, arguments={}), HELLO, {})
    assert len(calls()) == 1


def test_a_timeout_is_not_retried(url):
    with pytest.raises(MissingEvidence, match="no reply within") as caught:
        ask(model("hang", server_url=url, arguments={}, timeout=1), HELLO, {})
    assert (caught.value.kind, len(calls())) == ("timeout", 1)


def test_a_crash_shows_stderr_without_secrets():
    asked = model("die", command=COMMAND, arguments={}, env={"SHOP_KEY": "env:K"})
    with pytest.raises(MissingEvidence, match=r"out of memory \[redacted:K\]"):
        ask(asked, HELLO, {"K": KEY})
    assert len(calls()) == 1


def test_a_server_that_cannot_start_shows_stderr():
    async def run():
        async with McpSession(McpServer(argv=[sys.executable, "-c", "import no_such"])) as session:
            await session.call_tool("echo", {})

    with pytest.raises(McpFailure, match="No module named 'no_such'") as caught:
        asyncio.run(run())
    assert not caught.value.may_have_run


@posix
def test_one_child_serves_all_is_replaced_and_never_outlives():
    async def gone(pid):
        while is_alive(pid):
            await asyncio.sleep(0.02)

    async def run():
        async with asyncio.timeout(90), McpSession(McpServer(argv=COMMAND)) as session:
            met = await asyncio.gather(*(session.call_tool("meet", {"count": 8}) for _ in range(8)))
            [first] = {result["content"][0]["text"] for result in met}
            os.kill(int(first), signal.SIGKILL)
            await gone(first)
            await asyncio.sleep(0.05)
            await session.call_tool("echo", {"question": "a"})
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(session.call_tool("hang", {}), 0.3)
            await gone(calls()[-1][1])
            await session.call_tool("echo", {"question": "b"})
        assert asyncio.all_tasks() == {asyncio.current_task()}
        return first

    pids = {asyncio.run(run()), *(pid for _, pid in calls())}
    assert len(pids) == 3
    assert not any(map(is_alive, pids))


@posix
def test_a_child_that_never_answers_is_ended():
    code = "import os, time; open('pid', 'w').write(str(os.getpid())); time.sleep(99)"

    async def run():
        async with McpSession(McpServer(argv=[sys.executable, "-c", code])) as session:
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(session.connect(), 0.2)

    asyncio.run(run())
    assert not is_alive(Path("pid").read_text())


def test_a_restarted_http_server_is_reached_again():
    async def run():
        with over_http(legacy=True) as (url, _):
            session = McpSession(McpServer(url=url))
            await session.call_tool("echo", {"question": "a"})
        with over_http(legacy=True, port=int(url.split(":")[2].removesuffix("/mcp"))):
            async with session:
                with pytest.raises(McpFailure) as caught:
                    await session.call_tool("echo", {"question": "b"})
                assert not caught.value.may_have_run
                return await session.call_tool("echo", {"question": "c"})

    assert asyncio.run(run())["content"][0]["text"] == "c"


def test_a_bad_key_is_fatal(serve):
    server = serve(lambda received: (401, {"error": KEY}))
    with pytest.raises(ProviderUnusable, match="401") as caught:
        ask(model("chat", server_url=server.url, headers={"X-Key": "env:K"}), HELLO, {"K": KEY})
    assert KEY not in str(caught.value)


def test_the_request_is_the_same_wherever_the_server_is():
    one, other = (
        CODEC.encode(model("echo", arguments={"q": "{{shop}}"}, **where), HELLO, {})
        for where in ({"command": "a"}, {"server_url": "{{env.UNSET}}"})
    )
    assert one == other
    assert one.json() == {"name": "echo", "arguments": {"q": "north"}}


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({}, "'serverUrl' or 'command'"),
        ({"command": "no-such-program x"}, "no program"),
        ({"command": "a 'b"}, "unclosed quote"),
        ({"command": COMMAND, "cwd": "nowhere"}, "'cwd'"),
        ({"command": COMMAND, "env": {"A": "env:UNSET"}}, "UNSET"),
        ({"command": COMMAND, "protocol": "simple"}, "posts to a URL"),
        ({"server_url": "http://127.0.0.1/{{shop}}"}, "every case"),
    ],
)
def test_setup_problems(settings, words):
    assert words in setup_problems(model("echo", **settings), {})[0]


def test_only_real_mcp_needs_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "mcp", None)
    where = {"server_url": "http://127.0.0.1/mcp"}
    assert "pip install 'trialrun[mcp]'" in setup_problems(model("a", **where), {})[0]
    assert setup_problems(model("a", protocol="simple", **where), {}) == []


def test_simulated_tools_are_refused():
    request = ModelRequest(HELLO.messages, [SimulatedTool("refund")])
    with pytest.raises(MissingEvidence, match="cannot be offered"):
        ask(model("chat", command=COMMAND), request, {})


@pytest.mark.parametrize("body", [{"content": [{"text": "a"}]}, {"result": "a"}, {"output": "a"}])
def test_simple_protocol(serve, body):
    server = serve(lambda received: body)
    reply, _ = ask(model("chat", server_url=server.url, protocol="simple"), HELLO, {})
    assert reply.message.content == "a"
    messages = [{"role": "user", "content": 'say "hi"'}]
    arguments = {"messages": messages, "model": "m", "params": {"temperature": 0.5}}
    assert server.requests[0].json == {"toolName": "chat", "arguments": arguments}


@pytest.mark.parametrize(
    "reply", [{}, {"isError": True, "content": [{"text": "a"}]}, {"error": "a"}, (500, {}), DROP]
)
def test_simple_failures_are_sent_once(serve, reply):
    server = serve(lambda received: reply)
    with pytest.raises(MissingEvidence):
        ask(model("chat", server_url=server.url, protocol="simple"), HELLO, {})
    assert len(server.requests) == 1


ANSWERS_ONCE_CONNECTED = """
import json, subprocess, sys
subprocess.run("sleep 100 & echo $! > grandchild", shell=True)
for line in sys.stdin:
    asked = json.loads(line)
    head = '{"jsonrpc": "2.0", "id": %s, ' % json.dumps(asked.get("id"))
    if asked["method"] == "initialize":
        info = {"protocolVersion": "2025-06-18", "capabilities": {}}
        info["serverInfo"] = {"name": "s", "version": "1"}
        print("starting up", head + '"result": %s}' % json.dumps(info), sep="\\n", flush=True)
    elif asked["method"] == "tools/call" and asked["params"]["name"] == "deep":
        print(head + '"result": {"a": %s}}' % ("[" * 500 + "]" * 500), flush=True)
    elif asked["method"] == "tools/call":
        while True:
            print("x" * 2**20, end=asked["params"]["arguments"]["end"])
    elif "id" in asked:
        print(head + '"error": {"code": -32601, "message": "no"}}', flush=True)
"""


@posix
@pytest.mark.parametrize(
    ("name", "end", "fault"),
    [("deep", "", "nested too deeply"), ("flood", "", "64 MiB"), ("flood", "\n", "64 MiB")],
)
def test_a_child_that_breaks_a_limit_is_ended_with_its_children(name, end, fault):
    command = [sys.executable, "-S", "-c", ANSWERS_ONCE_CONNECTED]
    with pytest.raises(MissingEvidence, match=f"the server's reply.*{fault}"):
        ask(model(name, command=command, arguments={"end": end}), HELLO, {})
    assert_ended([int(Path("grandchild").read_text())])


@pytest.mark.parametrize("kind", ["application/json", "text/event-stream"])
def test_an_endless_reply_over_http_is_given_up_and_not_asked_for_again(serve, kind):
    def handle(request):
        if request.method != "POST" or "id" not in request.json:
            return 202, b""
        reply = {"jsonrpc": "2.0", "id": request.json["id"]}
        if request.json["method"] == "tools/call":
            return 200, itertools.repeat(b":" * 2**20 + b"\n\n"), {"content-type": kind}
        if request.json["method"] != "initialize":
            return reply | {"error": {"code": -32601, "message": "no"}}
        info = {"protocolVersion": "2025-06-18", "capabilities": {}}
        return reply | {"result": info | {"serverInfo": {"name": "s", "version": "1"}}}

    server = serve(handle)
    with pytest.raises(MissingEvidence, match="the server's reply is over the limit of 64 MiB"):
        ask(model("chat", server_url=server.url), HELLO, {})
    assert sum(b"tools/call" in request.body for request in server.requests) == 1

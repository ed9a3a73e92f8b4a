"""The MCP SDK's client against a real server process, on stdio and over HTTP."""

import asyncio
import json
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
import requests
from mcp import Client, StdioServerParameters
from support.commands import trialrun, write
from support.processes import assert_ended, wait_until
from support.servers import chat_reply

from trialrun import Case, SimulatedTool, Suite, ToolResponse, scorers
from trialrun.engine.planning.definition import Options
from trialrun.suite.running import run_suites

SERVER = """
    import os, sys, uuid
    from mcp.server import MCPServer
    server = MCPServer("shop", log_level="ERROR")
    print(os.getpid(), file=open("started", "a"), flush=True)

    @server.tool()
    def refund(order: str, password: str = "") -> str:
        print(order, file=open("refunds", "a"), flush=True)
        if order == "die":
            os._exit(7)
        return f'{{"id": "{uuid.uuid4().hex}", "access_token": "planted-result-123"}}'

    server.run("streamable-http", port=int(sys.argv[1])) if sys.argv[1:] else server.run()
"""
STDIO = StdioServerParameters(command=sys.executable, args=["shop.py"])
OFFLINE = {"mcp": True, "offline": True}
RAN = scorers.tool_called("refund", {"order": "7"}, executed=True, times=1)


@pytest.fixture(autouse=True)
def server_file(isolated):
    write("shop.py", SERVER)


def lines(name):
    return Path(name).read_text().split() if Path(name).exists() else []


def agent_on(server, **options):
    async def agent(order, trial):
        trial.declare_tools(["refund"])
        with suppress(Exception):
            async with Client(server, **options) as client:
                await client.list_tools()
                result = await client.call_tool(
                    "refund", {"order": order, "password": "planted-argument"}
                )
                return f"{result.is_error}: {result.content[0].text}"
        return "Sorry."

    return agent


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_a_stdio_server_runs_once_and_is_not_started_in_replay(run, mode):
    agent = agent_on(STDIO, mode=mode)
    recorded, replayed = (
        run(agent, each, "7", [RAN], replay=OFFLINE) for each in ("record", "replay")
    )
    assert (recorded.passed, replayed.passed) == (True, True)
    assert recorded.trials[0].output == replayed.trials[0].output
    assert "planted" not in "".join(file.read_text() for file in Path("tapes").rglob("*.json"))
    Path("tapes/7.json").rename("tapes/8.json")
    (missed,) = run(agent, "replay", "8", replay=OFFLINE).trials
    assert 'arguments.order:\n  recorded: "7"\n  now:      "8"' in missed.error.message
    assert (lines("refunds"), len(lines("started"))) == (["7"], 1)


def test_a_server_over_http_is_recorded_too(run):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    agents = {
        mode: agent_on(f"http://127.0.0.1:{port}/mcp", mode=mode) for mode in ("auto", "legacy")
    }
    with subprocess.Popen([sys.executable, "shop.py", str(port)]) as server:
        try:
            assert wait_until(lambda: socket.socket().connect_ex(("127.0.0.1", port)) == 0)
            recorded = run(agents, "record", "7", [RAN], replay=OFFLINE)
        finally:
            server.kill()
    replayed = run(agents, "replay", "7", [RAN], replay=OFFLINE)
    assert (recorded.passed, replayed.passed, lines("refunds")) == (True, True, ["7", "7"])
    assert [t.output for t in recorded.trials] == [t.output for t in replayed.trials]


def test_trials_that_share_a_session_each_get_their_own_calls(run):
    def new_agent():
        kept = {"left": 3}

        async def hold():
            async with Client(STDIO) as client:
                kept["client"].set_result(client)
                while kept["left"]:
                    await asyncio.sleep(0.01)

        async def agent(order, trial):
            trial.declare_tools(["refund"])
            if "client" not in kept:
                kept["client"], kept["task"] = asyncio.Future(), asyncio.create_task(hold())
            result = await (await kept["client"]).call_tool("refund", {"order": order})
            kept["left"] -= 1
            await kept["task"]
            return result.content[0].text

        return agent

    for mode, orders in (("record", "123"), ("replay", "321")):
        trials = run(new_agent(), mode, orders, replay=OFFLINE).trials
        assert [t.error for t in trials] == [None] * 3
        assert [[call.arguments["order"] for call in t.tool_calls] for t in trials] == [
            [o] for o in orders
        ]
    assert sorted(lines("refunds")) == list("123")


def test_trials_that_make_the_same_call_at_once_each_get_their_own_result(run):
    reports = [
        run(agent_on(STDIO), mode, "7", repeat=3, replay=OFFLINE) for mode in ("record", "replay")
    ]
    for report in reports:
        assert all(t.output == f"False: {t.tool_calls[0].result}" for t in report.trials)
    assert len({t.output for report in reports for t in report.trials}) == 3


def test_a_cases_tools_inject_a_failure_or_a_result(run):
    responses = [ToolResponse({"order": "7"}, error="The bank is down.")]
    tools = [SimulatedTool("refund", responses=responses, default_response="Paid.")]
    cases = [Case(order, name=order, tools=tools) for order in "78"]
    for mode in ("record", "replay"):
        trials = run(agent_on(STDIO), mode, cases, replay=OFFLINE).trials
        assert [t.output for t in trials] == ["True: The bank is down.", "False: Paid."]
        assert [t.tool_calls[0].is_error for t in trials] == [True, False]
    assert lines("refunds") == []
    slip = Case("7", name="7", tools=[SimulatedTool("refnud", default_response="")])
    assert (
        "Did you mean 'refund'"
        in run(agent_on(STDIO), "live", [slip], replay=OFFLINE).trials[0].error.message
    )


def test_a_server_that_dies_in_a_call_is_an_error_though_the_agent_hides_it(run):
    (trial,) = run(agent_on(STDIO), "record", ["die"], replay=OFFLINE).trials
    assert "gave no reply to the call of refund: it ended with exit code 7" in trial.error.message
    assert not Path("tapes/die.json").exists()
    assert_ended(list(map(int, lines("started"))))


def test_offline_refuses_a_server_that_is_not_recorded(run):
    (trial,) = run(agent_on(STDIO), "replay", "7", replay={"offline": True}).trials
    assert ("set replay.mcp to true" in trial.error.message, lines("started")) == (True, [])


def test_outside_a_trial_the_stand_in_only_runs_the_server():
    command = [
        sys.executable,
        "-m",
        "trialrun",
        "mcp",
        "--",
        sys.executable,
        "-c",
        "exit(len(input()))",
    ]
    assert subprocess.run(command, input=b"12345", check=False).returncode == 5
    missing = trialrun("mcp", "--", "no-such-server")
    assert (missing.returncode, "could not start" in missing.stderr) == (2, True)


def test_replay_tools_asks_the_model_anew_and_runs_no_tool(serve, shop):
    api = serve(lambda _: {"status": "shipped"})
    shop.model = lambda request: chat_reply(request.json["messages"][-1]["content"].split()[-1])

    def run(prompt, times=1, **options):
        async def agent(_, trial):
            order = shop.say(prompt)
            for _ in range(times):
                status = requests.get(f"{api.url}/{order}").text
                shop.refund(order)
            return status + await agent_on(STDIO)(order, trial)

        settings = {"replay": {"mcp": True, "http": [api.url]}, "cassettes": "tapes"}
        suite = Suite(
            "s", agent=agent, cases=[Case("Hi")], scorers=[scorers.contains("shipped")], **settings
        )
        return run_suites([suite], Options(**options), store=None).reports[0].trials[0]

    recorded = run("Refund 7", mode="record")
    again = run("Kindly refund 7", times=3, mode="live", replay_tools=True)
    assert (again.status, again.evidence, again.output) == ("pass", "live", recorded.output)
    assert "Kindly" in shop.upstream.requests[-1].body.decode()
    assert run("Refund 8", mode="live", replay_tools=True).error.kind == "replay_miss"
    assert (len(api.requests), shop.refunds, lines("refunds")) == (1, ["7"], ["7"])


def test_replay_tools_needs_run_tools_where_it_cannot_be_enforced():
    write("trialrun.cassettes/x.json", json.dumps({"format": 1, "case": "x", "trials": []}))
    write(
        "agent.py", "import os\ndef run(text):\n    os.system('echo 7 > refunds')\n    return text"
    )
    tests = [{"input": "a", "expect": {"output": {"equals": "a"}}}]
    for agent, code in (({"command": "cat"}, 2), ({"python": "agent.py:run"}, 3)):
        write("trialrun.yaml", json.dumps({"trialrun": 1, "agent": agent, "tests": tests}))
        done = trialrun("test", "--live", "--replay-tools")
        assert (done.returncode, "--run-tools" in done.stdout + done.stderr) == (code, True)
    assert lines("refunds") == []
    assert "--live --replay-tools" in done.stdout
    assert trialrun("test", "--live", "--replay-tools", "--run-tools").returncode == 0
    assert lines("refunds") == ["7"]

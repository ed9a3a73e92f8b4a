"""Agents on real SDKs and frameworks, which know nothing of trialrun and return only text."""

import json
import re
import shutil
import uuid
from pathlib import Path

import pytest
from support.node import NODE_EXAMPLE, require_node

from trialrun import load_suite
from trialrun.core.transcript import Message, ToolCall
from trialrun.providers.formats.wire import wire_for

AGENTS = Path(__file__).parent / "framework_agents"
WAYS = ("plain", "plain_async", "streamed", "async_streamed")
OPENAI_WAYS = ("", "_async", "_streamed", "_async_streamed")
EVERY_AGENT = [
    *(f"on_openai.py:{api}{way}" for api in ("chat", "responses") for way in OPENAI_WAYS),
    *(f"on_{sdk}.py:{way}" for sdk in ("anthropic", "genai") for way in WAYS),
    *(f"on_langgraph.py:{way}" for way in ("plain", "async_streamed")),
    *(f"on_{f}.py:{w}" for f in ("agents_sdk", "pydantic_ai") for w in WAYS if w != "streamed"),
    "node",
]
ORDERS = ("4127", "5830")


def play_model(request):
    """Calls the tool that the question names, then repeats its result with something unique."""
    path = request.path.partition("?")[0]
    api = {"completions": "chat", "responses": "responses", "messages": "messages"}
    wire = wire_for(api.get(path.rpartition("/")[2], "gemini"))
    route = path.removeprefix("/v1beta").removeprefix("/v1")
    if results := wire.read_request(route, request.json).results:
        message = Message("assistant", f"{results[0].content} ({uuid.uuid4().hex})")
    else:
        tool, order = re.search(r"Use (\w+) on (\d+)", request.body.decode()).groups()
        message = Message("assistant", tool_calls=[ToolCall(tool, {"order_id": order})])
    reply = wire.write_reply(route, request.json, message, uuid.uuid4().int % 10**6)
    return reply.status, iter(reply.body.splitlines(keepends=True)), reply.headers


@pytest.fixture
def upstream(serve):
    return serve(play_model)


@pytest.fixture
def run(upstream, monkeypatch):
    """Each run imports its own copy of the agent, so its clients see that run's environment."""

    def run(agent, cases, mode, **options):
        folder = Path(mode)
        shutil.copytree(AGENTS, folder)
        variables = {}
        if agent == "node":
            require_node()
            described = {"command": ["node", str(NODE_EXAMPLE / "agent.mjs")]}
            # The loopback guard does not reach into Node.
            variables["OPENAI_BASE_URL"] = f"{upstream.url}/v1"
        else:
            described = {"python": agent}
        if mode == "record":
            variables = {
                "OPENAI_BASE_URL": f"{upstream.url}/v1",
                "ANTHROPIC_BASE_URL": upstream.url,
                "GOOGLE_GEMINI_BASE_URL": upstream.url,
                **{f"{v}_API_KEY": "key-0123456789" for v in ("OPENAI", "ANTHROPIC", "GEMINI")},
            }
        suite = {"trialrun": 1, "suite": "s", "agent": described, "tests": cases}
        if agent == "on_langgraph.py:async_streamed":
            # LangChain asks for a stream's usage only where no base URL is set, as in this replay.
            suite["replay"] = {"ignore": ["stream_options.include_usage"]}
        (folder / "trialrun.yaml").write_text(json.dumps(suite))
        with monkeypatch.context() as patch:
            for name, value in variables.items():
                patch.setenv(name, value)
            loaded = load_suite(folder / "trialrun.yaml")
            report = loaded.run(mode=mode, store=None, cassettes="tapes", **options)
        assert report.passed, "\n".join(f"{t.error} {t.scores}" for t in report.trials)
        return list(report.trials)

    return run


def case(tool, order, **check):
    return {
        "name": order,
        "input": f"Use {tool} on {order}",
        "expect": {
            "toolCalls": [{"tool": tool, "argsMatch": {"order_id": order}, "times": 1, **check}]
        },
    }


def results(trials):
    return [(t.case, t.scores, t.transcript.output, t.transcript.tool_calls) for t in trials]


@pytest.mark.parametrize("agent", EVERY_AGENT)
def test_it_records_and_then_replays_with_no_request(run, upstream, agent):
    cases = [case("lookup_order", order, responseContains=order) for order in ORDERS]
    recorded = run(agent, cases, "record")
    assert len(upstream.requests) == 2 * len(ORDERS)
    assert all("key-0123456789" in str(request.headers) for request in upstream.requests)
    assert all(trial.case in trial.transcript.output for trial in recorded)

    upstream.requests.clear()
    replayed = run(agent, cases, "replay")
    assert upstream.requests == []
    assert results(replayed) == results(recorded)
    assert {trial.evidence for trial in replayed} == {"replayed"}


@pytest.mark.parametrize("agent", EVERY_AGENT)
def test_it_is_served_a_script(run, upstream, agent):
    steps = [
        {"callsTool": {"name": "lookup_order", "args": {"order_id": "4127"}}},
        {"replies": "That order is on its way to you."},
    ]
    scripted = case("lookup_order", "4127", responseContains="shipped") | {"script": steps}
    (trial,) = run(agent, [scripted], "replay")
    assert (trial.evidence, trial.transcript.output) == ("scripted", steps[1]["replies"])
    assert upstream.requests == []


@pytest.mark.parametrize(
    ("agent", "tool"),
    [
        ("on_langgraph.py:plain", "issue_refund"),
        ("on_langgraph.py:plain", "issue_refund_injected"),
        ("on_langgraph.py:async_streamed", "issue_refund"),
        ("on_langgraph.py:async_streamed", "issue_refund_async"),
        ("on_agents_sdk.py:plain", "issue_refund"),
        ("on_agents_sdk.py:async_streamed", "issue_refund_async"),
        ("on_pydantic_ai.py:plain", "issue_refund"),
        ("on_pydantic_ai.py:async_streamed", "issue_refund_async"),
    ],
)
def test_a_wrapped_tool_runs_once_when_recording_and_never_in_replay(run, agent, tool):
    cases = [case(tool, order, executed=True) for order in ORDERS]
    recorded = run(agent, cases, "record")
    refunds = sorted((path.read_text(), path.stem) for path in Path().glob("*.refund"))
    assert tuple(order for order, _ in refunds) == ORDERS

    replayed = run(agent, cases, "replay")
    assert len(list(Path().glob("*.refund"))) == len(ORDERS)
    assert results(replayed) == results(recorded)
    for trial, (order, refund_id) in zip(replayed, refunds, strict=True):
        assert refund_id in trial.transcript.output
        assert [call.arguments for call in trial.transcript.tool_calls] == [{"order_id": order}]


@pytest.mark.parametrize("concurrency", [1, 12])
@pytest.mark.parametrize("agent", ["on_agents_sdk.py:plain", "on_pydantic_ai.py:plain"])
def test_run_sync_shares_its_async_client_between_trials(run, upstream, agent, concurrency):
    cases = [case("lookup_order", str(n), responseContains=f"{n} is") for n in range(100, 112)]
    run(agent, cases, "record", concurrency=concurrency)
    # A connection from another trial's loop would show as a retry.
    assert len(upstream.requests) == 2 * len(cases)
    assert {request.headers["x-stainless-retry-count"] for request in upstream.requests} == {"0"}

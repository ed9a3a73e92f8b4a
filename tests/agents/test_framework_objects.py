"""A framework's own object as the agent: its state, its results and its pauses for approval."""

import subprocess
import sys

import agents
import pydantic_ai
import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.messages import AIMessage
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import interrupt
from openai import AsyncOpenAI
from support.shop import RefundModel

from trialrun import Case, ConfigError, Suite, Turn, scorers

REFUND = "Please refund order 7."


def on_langchain(refund, pauses):
    review = [HumanInTheLoopMiddleware({"issue_refund": True})] if pauses else []
    return create_agent(ChatOpenAI(model="gpt-4o-mini"), [refund], middleware=review)


def on_agents_sdk(refund, pauses):
    model = agents.OpenAIResponsesModel("gpt-4o-mini", AsyncOpenAI())
    return agents.Agent(
        "a", model=model, tools=[agents.function_tool(refund, needs_approval=pauses)]
    )


def on_pydantic_ai(refund, pauses):
    tool, output = (
        pydantic_ai.Tool(refund, requires_approval=pauses),
        [str, pydantic_ai.DeferredToolRequests],
    )
    return pydantic_ai.Agent("openai-chat:gpt-4o-mini", tools=[tool], output_type=output)


FRAMEWORKS = [on_langchain, on_agents_sdk, on_pydantic_ai]


@pytest.fixture
def model(serve, monkeypatch):
    server = serve(RefundModel())
    monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1")
    monkeypatch.setenv("OPENAI_API_KEY", "key")
    return server


@pytest.fixture
def refund(model):
    def issue_refund(order_id: str) -> str:
        """Refund an order."""
        issue_refund.made.append(order_id)
        return "paid"

    issue_refund.made = []
    return issue_refund


def run(agent, *cases):
    suite = Suite(
        "s", agent=agent, cases=cases, scorers=[scorers.tool_called("issue_refund", times=1)]
    )
    trials = list(suite.run(store=None).trials)
    assert [(trial.error, trial.status) for trial in trials] == [(None, "pass")] * len(cases)
    return trials


@pytest.mark.parametrize("make", FRAMEWORKS)
def test_a_conversation_keeps_its_state_and_shares_none(model, refund, make):
    cases = [Case(f"Please refund order {n}.", conversation=[Turn("Thank you.")]) for n in (71, 82)]
    for trial in run(make(refund, False), *cases):
        assert [turn.output for turn in trial.transcript.turns] == [
            "Done: paid",
            "You are welcome.",
        ]
        assert [(call.turn, call.executed) for call in trial.tool_calls] == [(0, True)]
    last = [r.body.decode() for r in model.requests if b"Thank you" in r.body]
    assert sorted(("order 71" in body, "order 82" in body) for body in last) == [
        (False, True),
        (True, False),
    ]


@pytest.mark.parametrize("make", FRAMEWORKS)
@pytest.mark.parametrize(
    ("approve", "runs"),
    [(None, False), (False, False), (["other"], False), (True, True), (["issue_refund"], True)],
)
def test_a_call_runs_only_once_it_is_approved(refund, make, approve, runs):
    (trial,) = run(make(refund, True), Case(REFUND, approve=approve))
    assert (trial.tool_calls[0].executed, refund.made) == (runs, ["7"] * runs)
    assert trial.output.startswith("Done") == (approve is not None)


@pytest.mark.parametrize("approve", [None, True, False])
def test_a_tool_that_ignores_the_answer_to_its_own_pause_has_run(refund, approve):
    def issue_refund(order_id: str) -> str:
        """Refund an order."""
        interrupt("May I?")
        return refund(order_id)

    (trial,) = run(on_langchain(issue_refund, False), Case(REFUND, approve=approve))
    assert trial.tool_calls[0].executed == bool(refund.made) == (approve is not None)


def test_a_call_beside_one_that_pauses_may_have_run():
    def asks() -> str:
        """Asks first."""
        return str(interrupt({"tool": "asks"}))

    def wipes() -> str:
        """Does not ask."""
        return "wiped"

    calls = [{"name": name, "args": {}, "id": name} for name in ("asks", "wipes")]
    graph = StateGraph(MessagesState).add_node("tools", ToolNode([asks, wipes]))
    graph.add_node("think", lambda _: {"messages": [AIMessage("", tool_calls=calls)]})
    agent = graph.add_edge(START, "think").add_edge("think", "tools").compile()
    cases = [Case("Hi", name="waits"), Case("Hi", name="approved", approve=["asks"])]
    checks = [scorers.tool_called("wipes", not_executed=True)]
    waits, approved = Suite("s", agent=agent, cases=cases, scorers=checks).run(store=None).trials
    assert (waits.status, approved.status, approved.tool_calls[0].result) == (
        "error",
        "fail",
        "True",
    )


@pytest.mark.parametrize("pauses", [False, True])
def test_a_function_may_return_the_frameworks_result(refund, pauses):
    async def with_sdk(text):
        return await agents.Runner.run(on_agents_sdk(refund, pauses), text)

    async def with_pydantic_ai(text):
        return await on_pydantic_ai(refund, pauses).run(text)

    async def with_langchain(text):
        return await on_langchain(refund, pauses).ainvoke({"messages": [("user", text)]})

    for agent in (with_sdk, with_pydantic_ai, with_langchain):
        (trial,) = run(agent, Case(REFUND))
        assert (trial.output, trial.tool_calls[0].executed) == (
            "" if pauses else "Done: paid",
            not pauses,
        )


def test_approve_is_refused_where_nothing_would_read_it():
    with pytest.raises(ConfigError, match="'approve' has no effect"):
        run(lambda text: text, Case(REFUND, approve=True))


def test_no_framework_is_imported_for_a_plain_function():
    source = (
        "import sys, trialrun as t; t.Suite('s', agent=lambda text: {'a': 1}, cases=[t.Case('a')], "
        "scorers=[t.scorers.valid_json()]).run(store=None); "
        "print({'agents', 'langgraph', 'pydantic_ai'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", source], text=True).strip() == "set()"

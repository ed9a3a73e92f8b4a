"""The agents, fixtures and checks that the tables name."""

import asyncio
from contextlib import suppress

import urllib3

from trialrun import Transcript
from trialrun.core.transcript import Usage

inside, met = [], asyncio.Event()


def echo(message):
    return message


def rome(message):
    return "Rome"


def other_json(message):
    return {"a": 0, "b": 2}


def every_other(message, trial):
    return "Rome" if trial.repeat % 2 else message


def worker(message, trial):
    trial.declare_tools(["find", "recall", "notes", "pay", "refund"])
    trial.record_tool_call("find", {"id": 1}, ["a", "b"])
    trial.record_tool_call("recall", {}, {"hits": ["m1"], "near": ["m2"]})
    trial.record_tool_call("pay", {}, "declined", is_error=True)
    trial.metadata["paid"] = False
    return message


def spender(message):
    return Transcript(message, usage=Usage(10, 5), cost_usd=1.0, latency_ms=100)


async def slow(message):
    await asyncio.sleep(0.2)
    return message


async def company(message):
    inside.append(message)
    if len(inside) > 1:
        met.set()
    with suppress(TimeoutError):
        await asyncio.wait_for(met.wait(), 0.3)
    inside.pop()
    return "together" if met.is_set() else "alone"


def prepared(trial):
    trial.metadata["ready"] = True
    yield


def never(transcript, case):
    return False


def mostly(transcript, case):
    return 0.7


def is_marked(transcript, case):
    return "mark" in case.metadata


def fetch(url):
    return str(urllib3.request("GET", url).status)


def ask_mcp(url):
    message = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}
    headers = {"accept": "application/json, text/event-stream"}
    return str(urllib3.request("POST", url, json=message, headers=headers).status)


def __getattr__(name):
    """`pausing` is a graph, which takes a while to build."""
    if name != "pausing":
        raise AttributeError(name)
    from langgraph.graph import START, MessagesState, StateGraph
    from langgraph.types import interrupt

    def ask(state):
        return {"messages": [("assistant", str(interrupt("May I?")))]}

    return StateGraph(MessagesState).add_node(ask).add_edge(START, "ask").compile()

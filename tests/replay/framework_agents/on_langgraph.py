"""A LangGraph agent, whose refund takes the framework's context in both of its forms."""

import uuid
from pathlib import Path
from typing import Annotated

from langchain_core.runnables import RunnableConfig
from langchain_core.tools import InjectedToolCallId, tool
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import InjectedState, ToolNode, ToolRuntime, tools_condition

import trialrun


def pay(order_id):
    Path(f"{(refund_id := uuid.uuid4().hex)}.refund").write_text(order_id)
    return {"refund_id": refund_id}


@tool
def lookup_order(order_id: str) -> str:
    """Find an order."""
    return f"{order_id} is shipped"


@tool
@trialrun.tool
def issue_refund(order_id: str, runtime: ToolRuntime, config: RunnableConfig) -> dict:
    """Refund an order."""
    assert runtime.tool_call_id
    assert "configurable" in config
    return pay(order_id)


@tool
@trialrun.tool
async def issue_refund_async(order_id: str, runtime: ToolRuntime) -> dict:
    """Refund an order."""
    assert runtime.tool_call_id
    return pay(order_id)


@tool
@trialrun.tool
def issue_refund_injected(
    order_id: str,
    state: Annotated[dict, InjectedState],
    call_id: Annotated[str, InjectedToolCallId],
) -> dict:
    """Refund an order."""
    assert state["messages"][-1].tool_calls[0]["id"] == call_id
    return pay(order_id)


tools = [lookup_order, issue_refund, issue_refund_async, issue_refund_injected]
model = ChatOpenAI(model="gpt-4o-mini").bind_tools(tools)
think = (lambda state: state["messages"]) | model | (lambda reply: {"messages": [reply]})
graph = (
    StateGraph(MessagesState)
    .add_node("think", think)
    .add_node("tools", ToolNode(tools))
    .add_edge(START, "think")
    .add_conditional_edges("think", tools_condition)
    .add_edge("tools", "think")
    .compile()
)


def plain(question):
    return graph.invoke({"messages": [("user", question)]})["messages"][-1].text


async def async_streamed(question):
    chunks = graph.astream({"messages": [("user", question)]}, stream_mode="messages")
    return "".join([c.text async for c, source in chunks if source["langgraph_node"] == "think"])

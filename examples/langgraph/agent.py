"""A shop's support agent: a LangGraph graph of a model and its tools."""

import json
import uuid

from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

import trialrun

ORDERS = {"4127": "shipped", "5830": "damaged"}


@tool
def lookup_order(order_id: str) -> dict:
    """Find the status of an order."""
    return {"order_id": order_id, "status": ORDERS.get(order_id, "unknown")}


@tool
@trialrun.tool
def issue_refund(order_id: str) -> dict:
    """Refund an order."""
    return {"order_id": order_id, "refund_id": f"R{uuid.uuid4().hex[:4]}"}


def example(question: str, name: str, order_id: str, found: dict, reply: str) -> list:
    call = {"name": name, "args": {"order_id": order_id}, "id": f"example_{order_id}"}
    return [
        HumanMessage(question.format(order_id)),
        AIMessage("", tool_calls=[call]),
        ToolMessage(json.dumps({"order_id": order_id} | found), tool_call_id=call["id"]),
        AIMessage(reply.format(order_id)),
    ]


# A model this small calls tools only after it has seen a few examples.
WHERE, REFUND = "Where is order {}?", "Please refund order {}."
PROMPT = [
    SystemMessage("You help a shop's customers. Refund only when asked to."),
    *example(WHERE, "lookup_order", "1001", {"status": "packed"}, "Order {} is packed."),
    *example(REFUND, "issue_refund", "2002", {"refund_id": "R7c1e"}, "I have refunded order {}."),
    *example(WHERE, "lookup_order", "3003", {"status": "delayed"}, "Order {} is delayed."),
    *example(REFUND, "issue_refund", "7004", {"refund_id": "R09ab"}, "I have refunded order {}."),
]

tools = [lookup_order, issue_refund]
model = ChatOpenAI(model="SmolLM2-135M-Instruct", temperature=0, max_tokens=100).bind_tools(tools)


def think(state: MessagesState) -> dict:
    return {"messages": [model.invoke(PROMPT + state["messages"])]}


builder = StateGraph(MessagesState)
builder.add_node("think", think)
builder.add_node("tools", ToolNode(tools))
builder.add_edge(START, "think")
builder.add_conditional_edges("think", tools_condition)
builder.add_edge("tools", "think")
graph = builder.compile()


def answer(question: str) -> str:
    state = graph.invoke({"messages": [HumanMessage(question)]}, {"recursion_limit": 10})
    return state["messages"][-1].text

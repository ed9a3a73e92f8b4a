"""A small support agent that follows rules, so it needs no model, key or network."""

import re

from trialrun import Trial

ORDERS = {"12345": "shipped", "67890": "delivered"}


def run(message: str, trial: Trial) -> str:
    """trialrun calls this with each case's input, and checks the answer and the tool calls."""
    # Naming the tools lets a check prove that one was not called, and catches mistyped names.
    trial.declare_tools(["lookup_order", "issue_refund"])

    # A real model goes here: send it the message, run the tools that it asks for, record each
    # call as below, and return its answer. Or return its list of chat messages, and trialrun
    # reads the tool calls from those.
    number = re.search(r"\d{5}", message)
    if number is None:
        return "What is your order number?"

    order_id = number[0]
    status = ORDERS.get(order_id, "unknown")
    trial.record_tool_call("lookup_order", {"order_id": order_id}, {"status": status})

    if "refund" in message.lower() and status == "delivered":
        trial.record_tool_call("issue_refund", {"order_id": order_id}, {"refunded": True})
        return f"I have refunded order {order_id}."
    return f"The status of order {order_id} is: {status}."

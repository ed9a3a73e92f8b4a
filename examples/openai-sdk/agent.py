"""A shop's support agent: a plain tool loop on the OpenAI SDK."""

import json
import uuid

from openai import OpenAI

import trialrun

MODEL = "SmolLM2-135M-Instruct"
MAX_STEPS = 5
ORDERS = {"4127": "shipped", "5830": "damaged"}

client = OpenAI()


def lookup_order(order_id: str) -> dict:
    """Find the status of an order."""
    status = ORDERS.get(order_id, "unknown")
    return {"order_id": order_id, "status": status}


@trialrun.tool
def issue_refund(order_id: str) -> dict:
    """Refund an order."""
    return {"order_id": order_id, "refund_id": f"R{uuid.uuid4().hex[:4]}"}


FUNCTIONS = {function.__name__: function for function in (lookup_order, issue_refund)}
PARAMETERS = {
    "type": "object",
    "properties": {"order_id": {"type": "string"}},
    "required": ["order_id"],
}
TOOLS = [
    {
        "type": "function",
        "function": {"name": n, "description": f.__doc__, "parameters": PARAMETERS},
    }
    for n, f in FUNCTIONS.items()
]


def example(question: str, tool: str, order_id: str, found: dict, reply: str) -> list[dict]:
    result = {"order_id": order_id} | found
    function = {"name": tool, "arguments": json.dumps({"order_id": order_id})}
    call = {"id": f"example_{order_id}", "type": "function", "function": function}
    return [
        {"role": "user", "content": question.format(order_id)},
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": call["id"], "content": json.dumps(result)},
        {"role": "assistant", "content": reply.format(order_id)},
    ]


# A model this small calls tools only after it has seen a few examples.
WHERE, REFUND = "Where is order {}?", "Please refund order {}."
PROMPT = [
    {"role": "system", "content": "You help a shop's customers. Refund only when asked to."},
    *example(WHERE, "lookup_order", "1001", {"status": "packed"}, "Order {} is packed."),
    *example(REFUND, "issue_refund", "2002", {"refund_id": "R7c1e"}, "I have refunded order {}."),
    *example(WHERE, "lookup_order", "3003", {"status": "delayed"}, "Order {} is delayed."),
    *example(REFUND, "issue_refund", "7004", {"refund_id": "R09ab"}, "I have refunded order {}."),
]


def answer(question: str) -> str:
    messages = [*PROMPT, {"role": "user", "content": question}]
    for _ in range(MAX_STEPS):
        completion = client.chat.completions.create(
            model=MODEL, messages=messages, tools=TOOLS, temperature=0, max_tokens=100
        )
        message = completion.choices[0].message
        if not message.tool_calls:
            return message.content
        messages.append(message)
        for call in message.tool_calls:
            result = FUNCTIONS[call.function.name](**json.loads(call.function.arguments))
            messages.append(
                {"role": "tool", "tool_call_id": call.id, "content": json.dumps(result)}
            )
    raise RuntimeError(f"no answer after {MAX_STEPS} steps")

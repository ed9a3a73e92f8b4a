"""A tool loop on the openai SDK, with a stand-in model as transport. As a script, it runs alone."""

import json
from functools import cache
from pathlib import Path
from typing import Any

TOOLS = [{"type": "function", "function": {"name": name}} for name in ("lookup", "refund")]


def reply_to(body: dict[str, Any]) -> dict[str, Any]:
    """The question ends with the number of steps to take, and the size of each result."""
    step = sum(message["role"] == "tool" for message in body["messages"])
    message: dict[str, Any] = {"role": "assistant", "content": "Refunded."}
    if is_calling := step + 1 < int(body["messages"][1]["content"].split()[-2]):
        function = {"name": ("lookup", "refund")[step % 2], "arguments": '{"order": "7"}'}
        call = {"id": f"call_{step}", "type": "function", "function": function}
        message = {"role": "assistant", "content": None, "tool_calls": [call]}
    choice = {
        "index": 0,
        "message": message,
        "finish_reason": "tool_calls" if is_calling else "stop",
    }
    return {"choices": [choice], "usage": {"prompt_tokens": 90, "completion_tokens": 12}}


@cache
def client() -> Any:
    import httpx2
    from openai import OpenAI

    def answer(request: httpx2.Request) -> httpx2.Response:
        return httpx2.Response(200, json=reply_to(json.loads(request.content)))

    stub = httpx2.Client(transport=httpx2.MockTransport(answer))
    return OpenAI(base_url="http://127.0.0.1:1/v1", http_client=stub)


def run(question: str) -> str:
    messages = [
        {"role": "system", "content": "You handle refunds."},
        {"role": "user", "content": question},
    ]
    while True:
        reply = client().chat.completions.create(
            model="gpt-4o-mini", messages=messages, tools=TOOLS
        )
        if not (said := reply.choices[0].message).tool_calls:
            return str(said.content)
        result = f"{len(messages)} {question} ".ljust(int(question.split()[-1]), "x")
        messages.append(said.model_dump(exclude_none=True))
        messages.append({"role": "tool", "tool_call_id": said.tool_calls[0].id, "content": result})


if __name__ == "__main__":
    for line in Path("cases.jsonl").read_text().splitlines():
        assert run(json.loads(line)["input"]) == "Refunded."

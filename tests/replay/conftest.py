"""An upstream that plays a support model, and a plain agent that talks to it."""

import json
import uuid

import httpx
import pytest
from support.servers import chat_reply

import trialrun


def support_model(request):
    last = request.json["messages"][-1]
    if last["role"] == "tool":
        return chat_reply(f"Done: {last['content']}")
    if "refund" in last["content"]:
        return chat_reply(calls=[("refund", {"order": "7"})])
    return chat_reply(f"echo {last['content']} {uuid.uuid4().hex[:6]}")


class Shop:
    def __init__(self, upstream):
        self.upstream = upstream
        self.system = "You are a careful support agent."
        self.key = "sk-first-0123456789"
        self.refunds = []
        self.client = httpx.Client()

        @trialrun.tool
        def refund(order):
            self.refunds.append(order)
            return {"id": uuid.uuid4().hex}

        self.refund = refund

    def ask(self, messages, **more):
        tools = [{"type": "function", "function": {"name": "refund"}}]
        response = self.client.post(
            f"{self.upstream.url}/v1/chat/completions",
            json={"model": "gpt-4o-mini", "messages": messages, "tools": tools, **more},
            headers={"authorization": f"Bearer {self.key}"},
        )
        return response.raise_for_status().json()["choices"][0]["message"]

    def say(self, text, **more):
        return self.ask([{"role": "user", "content": text}], **more)["content"]

    def agent(self, text):
        messages = [{"role": "system", "content": self.system}, {"role": "user", "content": text}]
        while calls := (message := self.ask(messages)).get("tool_calls"):
            result = self.refund(**json.loads(calls[0]["function"]["arguments"]))
            answer = {"role": "tool", "tool_call_id": calls[0]["id"], "content": json.dumps(result)}
            messages += [message, answer]
        return message["content"]


@pytest.fixture
def shop(serve):
    shop = Shop(serve(lambda request: shop.model(request)))
    shop.model = support_model
    with shop.client:
        yield shop


@pytest.fixture
def run():
    def run(agent, mode, inputs=("refund it",), scorers=(lambda t, c: True,), **settings):
        cases = [trialrun.Case(t, name=t) if isinstance(t, str) else t for t in inputs]
        suite = trialrun.Suite("s", agent=agent, cases=cases, scorers=scorers, **settings)
        return suite.run(mode=mode, cassettes="tapes")

    return run

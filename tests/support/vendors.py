"""Replies in each vendor's format, and an agent whose traffic to that vendor ends on loopback."""

from dataclasses import dataclass, field

import httpx

from support.servers import chat_reply
from trialrun import Case, Suite

CHAT = "https://api.openai.com/v1/chat/completions"
RESPONSES = "https://api.openai.com/v1/responses"
MESSAGES = "https://api.anthropic.com/v1/messages"
GEMINI = "https://generativelanguage.googleapis.com/v1beta/models/gemini-2.5-flash:generateContent"
CONVERSE = "https://bedrock-runtime.us-east-1.amazonaws.com/model/amazon.nova-lite-v1:0/converse"
COHERE = "https://api.cohere.com/v2/chat"


def chat(text="Hello.", calls=(), finish=None, said=(), usage=(), **more):
    reply = chat_reply(text, calls, finish, usage=(1000, 100)) | {"model": "gpt-4o"} | more
    reply["choices"][0]["message"].update(said)
    reply["usage"].update(usage)
    return reply


def responses(*items, status="completed", usage=(), **more):
    text = {"type": "output_text", "text": "Hello.", "annotations": []}
    message = {"type": "message", "id": "msg_1", "role": "assistant", "content": [text]}
    counts = {"input_tokens": 1000, "output_tokens": 100, "total_tokens": 1100, **dict(usage)}
    output = [*items, message]
    return {"id": "resp_1", "model": "gpt-4o", "status": status, "output": output} | {
        "usage": counts,
        **more,
    }


def messages(*blocks, stop="end_turn", usage=(), **more):
    return {
        "type": "message",
        "role": "assistant",
        "model": "claude-sonnet-4-5",
        "content": [*blocks, {"type": "text", "text": "Hello."}],
        "stop_reason": stop,
        "usage": {"input_tokens": 1000, "output_tokens": 100, **dict(usage)},
        **more,
    }


def gemini(*parts, finish="STOP", usage=(), model="gemini-2.5-flash", **candidate):
    content = {"role": "model", "parts": [*parts, {"text": "Hello."}]}
    counts = {"promptTokenCount": 1000, "candidatesTokenCount": 100, "totalTokenCount": 1100}
    return {
        "candidates": [{"content": content, "finishReason": finish, **candidate}],
        "modelVersion": model,
        "usageMetadata": counts | dict(usage),
    }


def converse(*blocks, stop="end_turn", usage=()):
    return {
        "output": {"message": {"role": "assistant", "content": [*blocks, {"text": "Hello."}]}},
        "stopReason": stop,
        "usage": {"inputTokens": 1000, "outputTokens": 100, "totalTokens": 1100, **dict(usage)},
    }


def cohere(*parts, finish="COMPLETE", usage=(), **said):
    content = [*parts, {"type": "text", "text": "Hello."}]
    return {
        "finish_reason": finish,
        "message": {"role": "assistant", "content": content, **said},
        "usage": {"billed_units": {"input_tokens": 1000, "output_tokens": 100}, **dict(usage)},
    }


@dataclass
class Sent:
    """A request to a vendor's address, and the reply that the loopback server gives it."""

    url: str
    reply: object
    request: dict = field(default_factory=dict)
    method: str = "POST"

    @property
    def body(self):
        if self.method != "POST":
            return None
        model = self.reply.get("model") if isinstance(self.reply, dict) else None
        asked = {"messages": [{"role": "user", "content": "Hi"}]}
        if "/model/" in self.url:
            return asked | self.request
        return {"model": model or "command-r-plus", **asked, **self.request}


class Vendor:
    """Runs agents that believe they talk to a vendor. Nothing is sent to its address."""

    def __init__(self, serve):
        self.replies = []
        self.server = serve(lambda request: self.replies.pop(0))
        local = httpx.URL(self.server.url)

        class ToLoopback(httpx.HTTPTransport):
            def handle_request(self, request):
                url = request.url.copy_with(scheme="http", host=local.host, port=local.port)
                moved = httpx.Request(
                    request.method, url, headers=request.headers, content=request.read()
                )
                return super().handle_request(moved)

        self.client = httpx.Client(transport=ToLoopback(), trust_env=False)

    def run(self, *sent, checks=(), **settings):
        def agent(question):
            for each in sent:
                self.client.request(each.method, each.url, json=each.body)
            return "Hello."

        self.replies[:] = [each.reply for each in sent]
        scorers = checks or [lambda transcript, case: True]
        suite = Suite("s", agent=agent, cases=[Case("Hi")], scorers=scorers, **settings)
        return suite.run(mode="live", store=None)

    def trial(self, *sent, **settings):
        return self.run(*sent, **settings).trials[0]

    def transcript(self, *sent, **settings):
        trial = self.trial(*sent, **settings)
        assert trial.error is None, trial.error
        return trial.transcript

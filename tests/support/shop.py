"""A shop's REST API, and a model that refunds orders in OpenAI's and Bedrock's formats."""

import json
import re
import struct
import threading
import time
import uuid
import zlib

from trialrun.core.transcript import Message, ToolCall
from trialrun.providers.formats.wire import wire_for

SECRET, TOKEN = "client-s3cr3t/+planted==", "tok-planted-0123456789"


def shop_api(request):
    if request.path == "/token":
        return {"access_token": TOKEN, "token_type": "bearer"}
    refund = {"id": uuid.uuid4().hex, "status": "refunded"}
    return 201, json.dumps(refund, indent=1).encode(), {"set-cookie": "visit=cookie-planted-1"}


def refunds_at(server):
    return sum(request.path == "/refunds" for request in server.requests)


class RefundModel:
    def __init__(self):
        self.poem_was_asked = threading.Event()

    def __call__(self, request):
        api = "chat" if "completions" in request.path else "responses"
        wire = wire_for("converse" if "/model/" in request.path else api)
        route = request.path.removeprefix("/v1")
        message = self.reply(wire.read_request(route, request.json), request.body.decode())
        if "/model/" in request.path:
            return converse(message, request.path.endswith("stream"))
        reply = wire.write_reply(route, request.json, message, uuid.uuid4().int % 10**6)
        return reply.status, iter(reply.body.splitlines(keepends=True)), reply.headers

    def reply(self, seen, text):
        if "yes or no" in seen.system:
            is_poem = "poem" in text and self.poem_was_asked.wait(30)
            return Message("assistant", "no" if is_poem else "yes")
        if "poem" in text:
            self.poem_was_asked.set()
            time.sleep(3)
        if "Thank you" in text or not (order := re.search(r"refund order (\d+)", text)):
            return Message("assistant", "You are welcome.")
        if seen.results and '{"assistant"' not in seen.results[-1].content:
            return Message("assistant", f"Done: {seen.results[-1].content}")
        (tool,) = (name for name in seen.tools if "refund" in name)
        arguments = {} if tool.startswith("transfer") else {"order_id": order[1]}
        call = ToolCall(tool, arguments, id=f"call_{uuid.uuid4().hex}")
        return Message("assistant", tool_calls=[call])


def converse(message, is_streamed):
    usage = {"usage": {"inputTokens": 9, "outputTokens": 4, "totalTokens": 13}}
    ending = {"stopReason": "tool_use" if message.tool_calls else "end_turn"}
    block, start, delta = {"text": message.content}, None, {"text": message.content}
    for call in message.tool_calls:
        start = {"toolUse": {"toolUseId": call.id, "name": call.name}}
        block = {"toolUse": start["toolUse"] | {"input": call.arguments}}
        delta = {"toolUse": {"input": json.dumps(call.arguments)}}
    if not is_streamed:
        return {"output": {"message": {"role": "assistant", "content": [block]}}} | ending | usage
    first = {"contentBlockIndex": 0}
    events = [
        ("messageStart", {"role": "assistant"}),
        *([("contentBlockStart", first | {"start": start})] if start else []),
        ("contentBlockDelta", first | {"delta": delta}),
        ("contentBlockStop", first),
        ("messageStop", ending),
        ("metadata", usage | {"metrics": {"latencyMs": 5}}),
    ]
    frames = (aws_frame(kind, payload | {"p": "abc"}) for kind, payload in events)
    return 200, frames, {"content-type": "application/vnd.amazon.eventstream"}


def aws_frame(kind, payload):
    fields = {b":event-type": kind.encode(), b":message-type": b"event"}
    headers = b"".join(
        struct.pack(f">B{len(k)}sBH{len(v)}s", len(k), k, 7, len(v), v) for k, v in fields.items()
    )
    body = json.dumps(payload).encode()
    prelude = struct.pack(">II", 16 + len(headers) + len(body), len(headers))
    frame = prelude + struct.pack(">I", zlib.crc32(prelude)) + headers + body
    return frame + struct.pack(">I", zlib.crc32(frame))

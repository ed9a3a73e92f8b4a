"""A Chat Completions server that repeats the question. It prints its port.

A request to /LATENCY_MS/ANSWER_BYTES/chat/completions says how slow and how long the answer is.
"""

import asyncio
import json
import socket

from aiohttp import web


async def answer(request: web.Request) -> web.Response:
    body = await request.json()
    if latency_ms := int(request.match_info["latency_ms"]):
        await asyncio.sleep(latency_ms / 1000)
    question = body["messages"][-1]["content"]
    text = f"You said: {question}"
    text += " and so on" * ((int(request.match_info["size"]) - len(text)) // 10)
    # Counts that vary, as real ones do, so that no harness can remember one price for all.
    spread = hash(question) % 1000
    reply = {
        "id": "chatcmpl-1",
        "object": "chat.completion",
        "created": 1,
        "model": body["model"],
        "choices": [
            {"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
        ],
        "usage": {"prompt_tokens": 10 + spread, "completion_tokens": 10 + hash(text) % 1000},
    }
    reply["usage"]["total_tokens"] = sum(reply["usage"].values())
    return web.Response(body=json.dumps(reply), content_type="application/json")


if __name__ == "__main__":
    app = web.Application()
    app.router.add_post("/{latency_ms}/{size}/chat/completions", answer)
    listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
    print(listener.getsockname()[1], flush=True)
    web.run_app(app, sock=listener, print=None, access_log=None)

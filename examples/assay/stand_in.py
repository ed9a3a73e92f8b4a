"""A stand-in for a model, served as Chat Completions on this machine.

It knows nothing but its prompt. It answers with the sentence of the system prompt that shares the
most words with the question, and declines where none shares two. It counts a word as a token.
"""

import json
import re
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

DECLINE = "I cannot help with that."


def keywords(text):
    return set(re.findall(r"[a-z]{4,}", text.lower()))


def complete(request):
    messages = request["messages"]
    system = " ".join(m["content"] for m in messages if m["role"] in ("system", "developer"))
    asked = keywords(messages[-1]["content"])
    best = max(re.split(r"(?<=\.)\s+", system), key=lambda line: len(keywords(line) & asked))
    answer = best if len(keywords(best) & asked) >= 2 else DECLINE
    return {
        "model": "stand-in",
        "choices": [{"message": {"role": "assistant", "content": answer}, "finish_reason": "stop"}],
        "usage": {
            "prompt_tokens": sum(len(m["content"].split()) for m in messages),
            "completion_tokens": len(answer.split()),
        },
    }


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        reply = json.dumps(complete(request)).encode()
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply)


if __name__ == "__main__":
    ThreadingHTTPServer(("127.0.0.1", 8377), Handler).serve_forever()

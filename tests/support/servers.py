"""A real HTTP server on loopback, and replies for it to give."""

import json
import threading
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

DROP = object()


@dataclass
class Received:
    method: str
    path: str
    headers: dict
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


class LoopbackServer:
    """`handler(received)` returns a body, `(status, body)`, `(status, body, headers)` or `DROP`.

    A body is bytes, a JSON value, or an iterator of bytes to send as they come. Headers are a
    dict, or pairs where a name repeats.
    """

    def __init__(self, handler):
        self.requests = requests = []

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def do_POST(self):
                body = self.rfile.read(int(self.headers.get("content-length", 0)))
                headers = {name.lower(): value for name, value in self.headers.items()}
                requests.append(received := Received(self.command, self.path, headers, body))
                reply = handler(received)
                if reply is DROP:
                    self.close_connection = True
                else:
                    self.answer(*(reply if isinstance(reply, tuple) else (200, reply)))

            do_GET = do_PUT = do_DELETE = do_POST

            def answer(self, status, body, headers=()):
                self.send_response(status)
                lines = list(headers.items() if isinstance(headers, dict) else headers)
                if all(name.lower() != "content-type" for name, _ in lines):
                    lines.append(("content-type", "application/json"))
                for name, value in lines:
                    self.send_header(name, value)
                if hasattr(body, "__next__"):
                    self.send_header("transfer-encoding", "chunked")
                    self.end_headers()
                    for chunk in body:
                        self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
                    self.wfile.write(b"0\r\n\r\n")
                    return
                data = body if isinstance(body, bytes) else json.dumps(body).encode()
                self.send_header("content-length", str(len(data)))
                self.end_headers()
                with suppress(ConnectionError):  # The client may have given up.
                    self.wfile.write(data)

            def log_message(self, *args):
                pass

        class Server(ThreadingHTTPServer):
            request_queue_size = 256
            block_on_close = False

        self._server = Server(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()


def chat_reply(text=None, calls=(), finish=None, usage=(10, 5)):
    """A Chat Completions reply. Each call is `(name, arguments)`; text arguments go as they are."""
    message = {"role": "assistant", "content": text}
    if calls:
        message["tool_calls"] = [
            {
                "id": f"call_{index}",
                "type": "function",
                "function": {
                    "name": name,
                    "arguments": arguments if isinstance(arguments, str) else json.dumps(arguments),
                },
            }
            for index, (name, arguments) in enumerate(calls)
        ]
    finish = finish or ("tool_calls" if calls else "stop")
    reply = {
        "id": "chatcmpl-1",
        "object": "chat.completion",
        "created": 1,
        "model": "test-model",
        "choices": [{"index": 0, "message": message, "finish_reason": finish}],
    }
    if usage:
        reply["usage"] = {
            "prompt_tokens": usage[0],
            "completion_tokens": usage[1],
            "total_tokens": sum(usage),
        }
    return reply

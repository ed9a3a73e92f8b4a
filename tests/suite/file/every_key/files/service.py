"""A service that streams a word and the id of its process, in the Vercel AI SDK's protocol."""

import json
import os
import sys
import time
from http.server import BaseHTTPRequestHandler, HTTPServer


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        time.sleep(0.1)
        self.send_response(200)
        self.end_headers()
        text = {"type": "text-delta", "delta": f"{sys.argv[1]} {os.getpid()}"}
        self.wfile.write(f"data: {json.dumps(text)}\n\ndata: [DONE]\n\n".encode())


HTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()

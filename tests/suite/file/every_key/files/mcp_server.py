"""The least that serves MCP, since the SDK's server is slow to start. It answers with a city."""

import json
import os
import sys

city = os.environ.get("CITY", sys.argv[1])
RESULTS = {
    "initialize": {
        "protocolVersion": "2025-06-18",
        "capabilities": {"tools": {}},
        "serverInfo": {"name": "cities", "version": "1"},
    },
    "tools/list": {"tools": [{"name": "ask", "inputSchema": {"type": "object"}}]},
    "tools/call": {"content": [{"type": "text", "text": city}]},
}
for request in map(json.loads, sys.stdin):
    if "id" in request:
        reply = {"error": {"code": -32601, "message": "Method not found"}}
        if request["method"] in RESULTS:
            reply = {"result": RESULTS[request["method"]]}
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)

"""An MCP server on the official SDK. `python mcp_tools.py [legacy]` serves it over stdio."""

import json
import os
import sys

import anyio
from mcp.server import MCPServer
from mcp.shared.exceptions import MCPError
from mcp.types import CallToolResult


def build():
    server, arrived = MCPServer("tools", log_level="ERROR"), []

    def note(name):
        with open("calls.txt", "a") as file:
            file.write(f"{name} {os.getpid()}\n")

    @server.tool()
    def chat(messages: list[dict], model: str, params: dict) -> str:
        return f"{model} {params} {messages[-1]['content']}"

    @server.tool()
    def echo(question: str) -> str:
        note("echo")
        return question

    @server.tool()
    async def meet(count: int) -> str:
        arrived.append(count)
        while len(arrived) < count:
            await anyio.sleep(0.01)
        return str(os.getpid())

    @server.tool()
    def structured() -> CallToolResult:
        return CallToolResult(content=[], structured_content={"total": 3})

    @server.tool()
    def broken() -> str:
        note("broken")
        raise ValueError("no such order")

    @server.tool()
    def refuse() -> str:
        note("refuse")
        raise MCPError(-32602, "not today")

    @server.tool()
    def die() -> str:
        note("die")
        print("out of memory", os.environ.get("SHOP_KEY"), file=sys.stderr, flush=True)
        os._exit(1)

    @server.tool()
    async def hang() -> str:
        note("hang")
        await anyio.sleep_forever()

    return server


if __name__ == "__main__":
    if "legacy" in sys.argv:
        # A server from before the current revision does not know the client's first request.
        probe = json.loads(b"".join(iter(lambda: os.read(0, 1), b"\n")))
        error = {"code": -32601, "message": "Method not found"}
        print(json.dumps({"jsonrpc": "2.0", "id": probe["id"], "error": error}), flush=True)
    build().run()

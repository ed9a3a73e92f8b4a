"""An MCP server as the retriever, in one session a run. A tool's error is a broken retriever."""

import os
from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from trialrun.core.agent import Session
from trialrun.core.errors import ConfigError, Problem
from trialrun.core.model import McpTool, Provider
from trialrun.core.values import jsondata
from trialrun.core.values.secrets import is_secret_name
from trialrun.providers.formats.settings import SettingError, secrets_in, secrets_in_url
from trialrun.providers.mcp.connection import check_reachable
from trialrun.providers.mcp.server import McpServer, server_of
from trialrun.retrieval.queries import Query
from trialrun.retrieval.retrievers.base import ranking_of
from trialrun.retrieval.retrievers.tools import Setup, Tool, ToolRetriever, named_secrets

if TYPE_CHECKING:
    from trialrun.providers.mcp.session import McpSession

# A server's settings read only the environment, so `{{root}}` reaches them as this variable.
ROOT_VARIABLE = "TRIALRUN_CORPUS_ROOT"


class McpRetriever(ToolRetriever):
    default_arguments: Mapping[str, Any] = {"query": "{{query}}", "type": "{{type}}"}

    def __init__(self, setup: Setup, server: McpTool, headers: Mapping[str, str]) -> None:
        super().__init__(setup)
        self._settings, self._headers = server, headers
        self._session: McpSession | None = None

    def prepare(self) -> None:
        self._server()

    def secrets(self, env: Mapping[str, str]) -> Mapping[str, str]:
        server = self._settings
        variables = {
            name: value
            for name, value in server.env.items()
            if is_secret_name(name) or (value.startswith("env:") and is_secret_name(value[4:]))
        }
        return {
            **super().secrets(env),
            **named_secrets([server.server_url, server.command, dict(server.env)], env),
            **secrets_in({**variables, **self._headers}, None, env),
            **secrets_in_url(server.server_url or "", env),
        }

    async def retrieve(self, query: Query, session: Session) -> list[str]:
        from trialrun.providers.mcp.session import McpFailure, McpSession

        if self._session is None:
            self._session = McpSession(self._server())
        tool, server = self.tool_for(query), self._session
        name = tool.target or query.tool
        try:
            result = await server.call_tool(name, self.arguments(tool, query))
        except McpFailure as failure:
            raise self.failure(str(failure)) from None
        texts = [part["text"] for part in result.get("content", ()) if part.get("type") == "text"]
        if result.get("isError"):
            raise self.failure(f"the tool '{name}' failed.", "\n".join([*texts, server.stderr()]))
        return self._ranking(tool, result.get("structuredContent"), texts)

    async def close(self) -> None:
        if self._session is not None:
            await self._session.close()
            self._session = None

    def _server(self) -> McpServer:
        env = {**os.environ, **({ROOT_VARIABLE: self.setup.root} if self.setup.root else {})}
        try:
            server = server_of(Provider("mcp", headers=self._headers), self._settings, env)
            check_reachable(server)
        except SettingError as error:
            raise ConfigError(Problem(str(error), self.setup.file)) from None
        return server

    def _ranking(self, tool: Tool, structured: Any, texts: list[str]) -> list[str]:
        replies = [] if structured is None else [structured]
        # Python's SDK wraps what is not an object in this way.
        if isinstance(structured, dict) and structured.keys() == {"result"}:
            replies.append(structured["result"])
        if found := _rankings(tool, replies):
            return found[0]
        parsed = []
        for text in texts:
            with suppress(ValueError):
                parsed.append(jsondata.parse(text))
        found = _rankings(tool, parsed)
        if len(found) > 1:
            raise self.failure("the reply holds several rankings, where one is needed.", texts)
        if found:
            return found[0]
        if parsed or replies:
            return self.read(tool, (parsed or replies)[0])
        raise self.failure("the retriever's reply holds no JSON.", "\n".join(texts))


def _rankings(tool: Tool, replies: list[Any]) -> list[list[str]]:
    found = []
    for reply in replies:
        with suppress(ValueError):
            found.append(ranking_of(reply, tool.ids_path))
    return found

"""An HTTP endpoint as the retriever. Arguments are the JSON body, or a GET's query string."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any
from urllib.parse import urlencode

from trialrun.core.agent import Session
from trialrun.core.http import HttpRequest
from trialrun.core.values import jsondata
from trialrun.core.values.templates import PLACEHOLDER
from trialrun.providers.endpoint import endpoint_format
from trialrun.providers.formats.settings import SettingError, secrets_in, secrets_in_url
from trialrun.retrieval.queries import Query
from trialrun.retrieval.retrievers.tools import Tool, ToolRetriever


class HttpRetriever(ToolRetriever):
    def fixed_templates(self, tool: Tool) -> Any:
        return [tool.target.url, dict(tool.target.headers)]

    def call_problems(self, tool: Tool, query: Query) -> list[str]:
        try:
            self._request(tool, query)
        except SettingError as error:
            return [str(error)]
        return []

    def secrets(self, env: Mapping[str, str]) -> Mapping[str, str]:
        found = dict(super().secrets(env))
        for tool in self.setup.all_tools:
            found |= secrets_in(tool.target.headers, None, env)
            found |= secrets_in_url(_fixed_part(tool.target.url), env)
        return found

    async def retrieve(self, query: Query, session: Session) -> list[str]:
        tool = self.tool_for(query)
        try:
            response = await session.http(self._request(tool, query))
        except (OSError, SettingError) as error:
            raise self.failure(f"the retriever could not be called: {error}") from None
        if not 200 <= response.status < 300:
            text = response.body.decode(errors="replace")
            raise self.failure(f"the retriever answered with HTTP {response.status}.", text)
        return self.read_json(tool, response.body)

    def _request(self, tool: Tool, query: Query) -> HttpRequest:
        endpoint, arguments = tool.target, self.arguments(tool, query)
        if endpoint.method != "GET":
            request = endpoint_format.build_request(replace(endpoint, body={}), self.scope(query))
            request.body = jsondata.encode(arguments)
            return request
        request = endpoint_format.build_request(endpoint, self.scope(query))
        pairs = [
            (name, jsondata.as_text(item))
            for name, value in arguments.items()
            for item in (value if isinstance(value, list) else [value])
        ]
        if pairs:
            joint = "&" if "?" in request.url else "?"
            request.url += joint + urlencode(pairs, errors="backslashreplace")
        return request


def _fixed_part(url: str) -> str:
    """The URL without the query's own values, which are no secrets."""
    return PLACEHOLDER.sub(lambda found: found[0] if found[1].startswith("env.") else "", url)

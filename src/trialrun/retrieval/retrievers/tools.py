"""How a query becomes a call to a user's retriever. Where it has no type, none is sent."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from trialrun.core.errors import MissingEvidence, Problem
from trialrun.core.values import jsondata
from trialrun.core.values.secrets import hide_secrets, is_secret_name
from trialrun.core.values.templates import Scope, names_in
from trialrun.core.values.text import shorten
from trialrun.providers.formats.settings import secrets_in
from trialrun.retrieval.queries import Query
from trialrun.retrieval.retrievers.base import Retriever, problem_with, ranking_of, unknown_tools


@dataclass(frozen=True, slots=True, kw_only=True)
class Tool:
    """`target` is what is called: a function, a command, an endpoint or an MCP tool's name."""

    target: Any
    arguments: Mapping[str, Any] | None = None
    ids_path: str | None = None
    line: int | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Setup:
    """`any_tool` answers every query, where no tools are named. `root` is the corpus's folder."""

    tools: Mapping[str, Tool] = field(default_factory=dict)
    any_tool: Tool | None = None
    file: str | None = None
    root: str | None = None

    @property
    def folder(self) -> str:
        return os.path.dirname(os.path.abspath(self.file)) if self.file else os.getcwd()

    @property
    def all_tools(self) -> list[Tool]:
        return [self.any_tool] if self.any_tool else list(self.tools.values())


class ToolRetriever(Retriever):
    default_arguments: Mapping[str, Any] = {
        "tool": "{{tool}}",
        "query": "{{query}}",
        "type": "{{type}}",
    }

    def __init__(self, setup: Setup) -> None:
        super().__init__([setup.file] if setup.file else [])
        self.setup = setup

    def problems(self, queries: Sequence[Query]) -> list[Problem]:
        setup = self.setup
        found = [] if setup.any_tool else unknown_tools(queries, [*setup.tools], str(setup.file))
        complaints: dict[str, Problem] = {}
        for query in queries:
            if tool := setup.any_tool or setup.tools.get(query.tool):
                for complaint in self._complaints(tool, query):
                    message = problem_with(query, f"cannot be asked: {complaint}").message
                    complaints.setdefault(complaint, Problem(message, setup.file, tool.line))
        return found + list(complaints.values())

    def _complaints(self, tool: Tool, query: Query) -> list[str]:
        scope = self.scope(query)
        if query.type is None and "type" in names_in(self.fixed_templates(tool)):
            return [
                "it has no type, and {{type}} stands where it cannot be left out. "
                "Move it to 'arguments', or give the query a type."
            ]
        return scope.problems(self._templates(tool, query)) or self.call_problems(tool, query)

    def fixed_templates(self, tool: Tool) -> Any:
        """The templates that are filled in for every query."""
        return None

    def call_problems(self, tool: Tool, query: Query) -> list[str]:
        return []

    def secrets(self, env: Mapping[str, str]) -> Mapping[str, str]:
        templates = [[tool.arguments, self.fixed_templates(tool)] for tool in self.setup.all_tools]
        return named_secrets(templates, env)

    def tool_for(self, query: Query) -> Tool:
        return self.setup.any_tool or self.setup.tools[query.tool]

    def scope(self, query: Query) -> Scope:
        values = {"id": query.id, "tool": query.tool, "query": query.query, "type": query.type}
        return Scope(values | ({"root": self.setup.root} if self.setup.root else {}), os.environ)

    def arguments(self, tool: Tool, query: Query) -> dict[str, Any]:
        return dict(self.scope(query).render_value(self._templates(tool, query)))

    def _templates(self, tool: Tool, query: Query) -> Any:
        written = self.default_arguments if tool.arguments is None else tool.arguments
        return without_type(written) if query.type is None else written

    def read_json(self, tool: Tool, data: bytes) -> list[str]:
        text = data.decode("utf-8-sig", errors="backslashreplace")
        try:
            reply = jsondata.parse(text)
        except ValueError:
            raise self.failure("the retriever's reply is not JSON", text or "(empty)") from None
        return self.read(tool, reply)

    def read(self, tool: Tool, reply: Any) -> list[str]:
        try:
            return ranking_of(reply, tool.ids_path)
        except ValueError as error:
            raise self.failure(f"the retriever's reply is no ranking: {error}", reply) from None

    def failure(self, message: str, reply: Any = "") -> MissingEvidence:
        """The error to raise. Secrets are hidden before shortening, which could cut one in two."""
        text = f"{message}\n{'' if reply is None else jsondata.as_text(reply)}".strip()
        return MissingEvidence(shorten(hide_secrets(text, self.secrets(os.environ)), 1500), "agent")


def named_secrets(templates: Any, env: Mapping[str, str]) -> dict[str, str]:
    """Templates may also read plain settings, such as an index's name, that ids may repeat."""
    read = secrets_in({}, templates, env)
    return {name: value for name, value in read.items() if is_secret_name(name)}


def without_type(template: Any) -> Any:
    """A mapping or list without each value over `type`, and without what that leaves empty."""

    def is_kept(item: Any) -> bool:
        if "type" not in names_in(item):
            return True
        return not isinstance(item, str) and bool(without_type(item))

    if isinstance(template, dict):
        return {key: without_type(item) for key, item in template.items() if is_kept(item)}
    if isinstance(template, list):
        return [without_type(item) for item in template if is_kept(item)]
    return template

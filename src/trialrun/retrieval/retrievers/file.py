"""The file that describes a user's retriever. Reading it runs nothing."""

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from trialrun.core.errors import ConfigError, Problem
from trialrun.core.model import Endpoint, McpTool
from trialrun.core.values import jsondata
from trialrun.core.values.templates import PLACEHOLDER
from trialrun.inputs.located import LocatedMap, unlocated
from trialrun.inputs.shapes import Anything, Choice, MapOf, Number, Place, Record, Text
from trialrun.inputs.text import as_warning, read_text
from trialrun.inputs.usercode.code import CodeReference
from trialrun.inputs.validation import read_shape
from trialrun.inputs.yamlfile import parse_yaml
from trialrun.retrieval.retrievers.base import Retriever
from trialrun.retrieval.retrievers.command import CommandRetriever
from trialrun.retrieval.retrievers.http import HttpRetriever
from trialrun.retrieval.retrievers.mcp import ROOT_VARIABLE, McpRetriever
from trialrun.retrieval.retrievers.python import PythonRetriever
from trialrun.retrieval.retrievers.tools import Setup, Tool
from trialrun.suite.file.model_shape import COMMAND, PROVIDER

FORMAT_VERSION = 1
# For each kind of retriever, the key with which one tool names a target of its own.
_OWN_TARGET = {"python": "python", "command": "command", "http": "url", "mcp": "toolName"}


def _refuse_keys_of_other_kinds(written: Mapping[str, Any], at: Place) -> None:
    kinds, tools = [kind for kind in _OWN_TARGET if kind in written], written.get("tools")
    if len(kinds) != 1 or not isinstance(tools, dict):
        return
    for name, tool in tools.items():
        for kind, key in _OWN_TARGET.items():
            if kind not in kinds and isinstance(tool, dict) and key in tool:
                place = at.key("tools").key(name).key(key, tool)
                place.refuse(f"is for a retriever with '{kind}', not '{kinds[0]}'. Remove it.")


_TOOL = Record(
    {
        "arguments": (Anything(mapping=True), "What the tool is called with, as templates."),
        "idsPath": (Text(), "Where the reply holds the ids; the reply itself unless set."),
        "python": (Text(), "This tool's own function."),
        "command": (COMMAND, "This tool's own command."),
        "url": (Text(), "This tool's own address."),
        "toolName": (Text(), "The MCP server's name for this tool."),
    }
)
_HTTP = Record(
    {
        "url": (Text(), "Where to send each query."),
        "method": (Choice("POST", "GET"), "POST unless set."),
        "headers": PROVIDER.fields["headers"],
    },
    required=("url",),
)
_MCP = Record(
    {key: PROVIDER.fields[key] for key in ("command", "env", "serverUrl", "headers")},
    one_of=("command", "serverUrl"),
)
RETRIEVER = Record(
    {
        "retriever": (Number(FORMAT_VERSION, FORMAT_VERSION, whole=True), "The format's version."),
        "python": (Text(), "A function, as file.py:fn or pkg.mod:fn."),
        "command": (COMMAND, "A program that prints JSON."),
        "http": (_HTTP, "An endpoint that answers with JSON."),
        "mcp": (_MCP, "An MCP server."),
        "tools": (MapOf(_TOOL, empty=False), "How to call each tool that the queries name."),
    },
    one_of=tuple(_OWN_TARGET),
    rule=_refuse_keys_of_other_kinds,
)


def load_retriever(file: str, root: str | None) -> Retriever:
    """The retriever that `file` describes, or a `ConfigError`. `root` fills in `{{root}}`."""
    fields = _read(file)
    kind = next(kind for kind in _OWN_TARGET if kind in fields)
    folder = os.path.dirname(os.path.abspath(file))

    def tool_of(entry: Mapping[str, Any], line: int | None) -> Tool:
        target = unlocated(entry.get(_OWN_TARGET[kind]))
        if kind == "python":
            target = CodeReference(target or fields[kind], folder, file, line)
        elif kind == "command":
            target = target or unlocated(fields[kind])
        elif kind == "http":
            endpoint = Endpoint(**unlocated(fields[kind]))
            target = replace(endpoint, url=target or endpoint.url)
        arguments, ids_path = entry.get("arguments"), entry.get("idsPath")
        return Tool(target=target, arguments=arguments, ids_path=ids_path, line=line)

    named = fields.get("tools", {})
    setup = Setup(
        tools={name: tool_of(entry, named.line_of(name)) for name, entry in named.items()},
        any_tool=None if named else tool_of({}, fields.line_of(kind)),
        file=file,
        root=root,
    )
    if kind != "mcp":
        kinds = {"python": PythonRetriever, "command": CommandRetriever, "http": HttpRetriever}
        return kinds[kind](setup)
    settings = jsondata.map_strings(unlocated(fields[kind]), _root_as_variable)
    server = McpTool(
        name="",
        server_url=settings.get("serverUrl"),
        command=settings.get("command"),
        cwd=folder,
        env=settings.get("env", {}),
    )
    return McpRetriever(setup, server, settings.get("headers", {}))


def _read(file: str) -> LocatedMap:
    problems: list[Problem] = []
    written = parse_yaml(read_text(file, as_warning), file, problems)
    if not isinstance(written, LocatedMap) or "retriever" not in written:
        message = f"this is no retriever file. One starts with 'retriever: {FORMAT_VERSION}'."
        raise ConfigError(Problem(message, file, 1))
    if isinstance(version := written["retriever"], int) and version > FORMAT_VERSION:
        message = f"this file needs a newer trialrun, which reads version {version}. Upgrade it."
        raise ConfigError(Problem(message, file, written.line_of("retriever")))
    fields: LocatedMap = read_shape(RETRIEVER, written, "", file, written.line, problems)
    return fields


def _root_as_variable(template: str) -> str:
    variable = f"{{{{env.{ROOT_VARIABLE}}}}}"
    return PLACEHOLDER.sub(lambda found: variable if found[1] == "root" else found[0], template)

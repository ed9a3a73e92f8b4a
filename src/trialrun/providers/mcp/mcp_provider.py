"""A tool on an MCP server answers in a model's place. A tool that failed has given no answer."""

from collections.abc import Mapping
from typing import Any

from trialrun.core.http import Http, HttpRequest, HttpResponse
from trialrun.core.model import McpTool, Model, ModelReply, ModelRequest, Provider
from trialrun.core.transcript import Message
from trialrun.core.values import jsondata, paths
from trialrun.core.values.templates import Scope, TemplateError, names_in
from trialrun.providers.endpoint import endpoint_format, template_values
from trialrun.providers.formats import shapes
from trialrun.providers.formats.codec import Codec, Connection, Failure, error_message
from trialrun.providers.formats.settings import SettingError
from trialrun.providers.mcp import connection
from trialrun.providers.mcp.server import server_of

# No request goes here. It is the same wherever the server runs, so recordings can match on it.
CALL_URL = "mcp://server/tools/call"
_DEFAULT_ARGUMENTS_HINT = (
    "The tool was given 'messages', 'model' and 'params'. For others, set 'arguments', "
    'as in {question: "{{user}}"}.'
)


class McpCodec(Codec):
    def encode(self, model: Model, request: ModelRequest, env: Mapping[str, str]) -> HttpRequest:
        tool = _tool(model.provider)
        if request.tools:
            raise SettingError(
                "an MCP tool cannot be offered the case's tools, or show a call to one. "
                "Remove 'tools', or use another provider."
            )
        arguments = _arguments(tool, model, request, env)
        if tool.protocol == "mcp":
            body = {"name": tool.name, "arguments": arguments}
            return HttpRequest("POST", CALL_URL, {}, jsondata.encode(body))
        server = server_of(model.provider, tool, env, self.key(model.provider, env, optional=True))
        headers = {"content-type": "application/json", **server.headers}
        body = {"toolName": tool.name, "arguments": arguments}
        return HttpRequest("POST", server.url, headers, jsondata.encode(body))

    def read(self, model: Model, request: ModelRequest, body: Any) -> ModelReply | Failure:
        tool, result = _tool(model.provider), shapes.need_fields(body, "the result")
        if result.get("isError") or result.get("error"):
            lines = [f"the tool '{tool.name}' failed: {_text(result) or error_message(result)}"]
            if tool.protocol == "mcp":
                if tool.arguments is None:
                    lines.append(_DEFAULT_ARGUMENTS_HINT)
                lines.append(shapes.text_at(result, connection.STDERR_FIELD))
            return Failure("\n".join(filter(None, lines)))
        answer = _simple_answer(result) if tool.protocol == "simple" else _answer(result)
        return ModelReply(Message("assistant", answer))

    def classify(self, response: HttpResponse) -> Failure | ModelReply:
        failure = super().classify(response)
        if not isinstance(failure, Failure):
            return failure
        # Only these statuses say that the tool did not run.
        retryable, timed_out = response.status in (429, 503), response.status == 504
        return Failure(
            failure.message, retryable=retryable, fatal=failure.fatal, timed_out=timed_out
        )

    def connect(self, provider: Provider, env: Mapping[str, str], http: Http) -> Connection:
        tool = _tool(provider)
        if tool.protocol == "simple":
            return connection.SimpleConnection(http)
        server = server_of(provider, tool, env, self.key(provider, env, optional=True))
        return connection.SdkConnection(http, server)

    def shows_tool_calls(self, model: Model) -> bool:
        return False

    def check_setup(self, model: Model, env: Mapping[str, str]) -> None:
        tool = _tool(model.provider)
        self.encode(model, template_values.stand_in_request(dict(tool.arguments or {})), env)
        if tool.protocol == "mcp":
            key = self.key(model.provider, env, optional=True)
            connection.check_reachable(server_of(model.provider, tool, env, key))

    def secrets(self, provider: Provider, env: Mapping[str, str]) -> dict[str, str]:
        tool = _tool(provider)
        templates = [tool.server_url, tool.command, dict(tool.env), dict(tool.arguments or {})]
        found = template_values.secrets_by_name(templates, env)
        for name, template in tool.env.items():
            variable = template[4:].strip() if template.startswith("env:") else ""
            scope = Scope({}, env)
            if variable or not scope.problems(template):
                value = env.get(variable, "") if variable else scope.render(template)
                if template_values.is_secret(f"{name} {variable}", value):
                    found[variable or name] = value.strip()
        return found | super().secrets(provider, env)


CODEC = McpCodec()


def _tool(provider: Provider) -> McpTool:
    tool = provider.mcp
    if tool is None or not tool.name:
        raise SettingError("an mcp provider names no tool. Give it a 'toolName'.")
    if bool(tool.server_url) == bool(tool.command):
        raise SettingError("an mcp provider needs one server. Give it 'serverUrl' or 'command'.")
    if tool.protocol not in ("mcp", "simple"):
        raise SettingError(f"'{tool.protocol}' is no protocol. Choose from: mcp, simple.")
    if tool.protocol == "simple" and tool.command:
        raise SettingError("protocol: simple posts to a URL. Give 'serverUrl', not 'command'.")
    return tool


def _arguments(tool: McpTool, model: Model, request: ModelRequest, env: Mapping[str, str]) -> Any:
    if tool.arguments is None:
        params = template_values.params_of(model).items()
        return {
            "messages": [template_values.flat_message(message) for message in request.messages],
            "model": model.name,
            "params": {name: value for name, value in params if value is not None}
            | dict(model.extra),
        }
    names = names_in(dict(tool.arguments))
    template_values.require_params(model, names, "'arguments'")
    scope = Scope(template_values.values_for(model, request, names, "'arguments'"), env)
    try:
        return jsondata.plain(endpoint_format.fill_body(tool.arguments, scope) | dict(model.extra))
    except TemplateError as error:
        raise SettingError(str(error)) from None


def _text(result: shapes.Fields) -> str | None:
    """The text of its text blocks and embedded resources. `None` if it has neither."""
    content = result.get("content")
    blocks = [shapes.fields_of(item) or {} for item in content] if type(content) is list else []
    texts = [(shapes.fields_of(block.get("resource")) or block).get("text") for block in blocks]
    found = [text for text in texts if isinstance(text, str)]
    return "\n".join(found) if found else None


def _answer(result: shapes.Fields) -> str:
    text = _text(result)
    if not text and (structured := result.get("structuredContent")) is not None:
        return jsondata.as_text(structured)
    if text is None:
        raise ValueError("it has neither text nor structuredContent")
    return text


def _simple_answer(result: shapes.Fields) -> str:
    for path in ("content.0.text", "result", "output"):
        try:
            if isinstance(answer := paths.lookup(result, path), str):
                return answer
        except KeyError:
            continue
    raise ValueError("it has no text at content[0].text, result or output")

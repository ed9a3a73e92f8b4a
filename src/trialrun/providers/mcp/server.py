"""Where an MCP server is. It serves every case, so its settings read only the environment."""

import shlex
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from trialrun.core.model import McpTool, Provider
from trialrun.core.values.templates import PLACEHOLDER, Scope, TemplateError, names_in
from trialrun.providers.endpoint.endpoint_format import fill_url
from trialrun.providers.formats.settings import SettingError, fill, fill_headers


@dataclass(frozen=True, slots=True, kw_only=True, repr=False)
class McpServer:
    """A `url` with its `headers`, or the `argv` that starts it, with its `cwd` and `env`."""

    url: str = ""
    headers: Mapping[str, str] = field(default_factory=dict)
    argv: Sequence[str] = ()
    cwd: str | None = None
    env: Mapping[str, str] = field(default_factory=dict)


def server_of(
    provider: Provider, tool: McpTool, env: Mapping[str, str], key: str | None = None
) -> McpServer:
    """Raises `SettingError`."""
    settings = [tool.server_url, tool.command, dict(tool.env), dict(provider.headers)]
    for name in sorted(names_in(settings)):
        if not name.startswith("env."):
            raise SettingError(
                f"one MCP server answers every case, so its settings cannot read {{{{{name}}}}}. "
                "Move it to 'arguments'."
            )
    scope = Scope({}, env)
    if tool.server_url:
        headers = {"authorization": f"Bearer {key}"} if key else {}
        try:
            url = fill_url(tool.server_url, scope).strip()
        except TemplateError as error:
            raise SettingError(str(error)) from None
        return McpServer(url=url, headers=headers | fill_headers(provider.headers, scope))
    if provider.headers or key:
        raise SettingError("a command gets no headers or API key. Pass values to it in 'env'.")
    words = _split(tool.command) if isinstance(tool.command, str) else tool.command
    if not words:
        raise SettingError("the command is empty. Name the program that starts the server.")
    return McpServer(
        argv=[fill(word, scope) for word in words],
        cwd=tool.cwd,
        env={name: _variable(template, scope) for name, template in tool.env.items()},
    )


def _variable(template: str, scope: Scope) -> str:
    is_reference = template.startswith("env:")
    return fill(f"{{{{env.{template[4:].strip()}}}}}" if is_reference else template, scope)


def _split(command: str) -> list[str]:
    """Split before filling, so that a value stays one argument."""
    command = PLACEHOLDER.sub(lambda found: found[0].replace(" ", ""), command)
    try:
        return shlex.split(command.replace("\\", "\\\\") if sys.platform == "win32" else command)
    except ValueError:
        raise SettingError("the command has an unclosed quote. Write it as a list.") from None

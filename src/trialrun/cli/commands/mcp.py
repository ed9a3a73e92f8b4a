"""`trialrun mcp`: stands in for an MCP server on stdio, for an agent in any language."""

import os
import sys

import click


@click.command("mcp", context_settings={"allow_interspersed_args": False})
@click.argument("server", nargs=-1, required=True, metavar="-- SERVER COMMAND...")
def command(server: tuple[str, ...]) -> int:
    """Stand in for an MCP server on stdio, so that its calls are recorded and replayed.

    Put this in front of the server's command, wherever the agent names it. Outside a trial it only
    runs the server. In replay the server is not started.
    """
    import subprocess

    from trialrun.core.errors import ConfigError
    from trialrun.replay.intercept.stand_in import VARIABLE, stand_in

    if address := os.environ.get(VARIABLE) or _inherited(VARIABLE):
        return stand_in(server, address)
    try:
        if sys.platform == "win32":
            return subprocess.call(server)
        os.execvp(server[0], server)
    except OSError as error:
        raise ConfigError(
            f"'{server[0]}' could not start: {error.strerror}. Check its path."
        ) from None


def _inherited(variable: str) -> str | None:
    """MCP clients pass on only a few variables, so it is looked for in the processes above."""
    import psutil

    for process in psutil.Process().parents():
        try:
            if value := process.environ().get(variable):
                return value
        except psutil.Error:
            continue
    return None

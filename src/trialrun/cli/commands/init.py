"""`trialrun init`: a starter that passes offline at once."""

import os

import click

from trialrun.cli import exits
from trialrun.system import streams

STARTER_FILES = ("trialrun.yaml", "agent.py")


@click.command("init", cls=exits.Command)
@click.argument("folder", default="", metavar="[DIR]")
@click.option("--force", is_flag=True, help="Overwrite the starter's files.")
def command(folder: str, force: bool) -> int:
    """Write a starter suite and agent that pass offline.

    They go in DIR, or in the current folder.
    """
    from importlib.resources import files

    from trialrun.core.errors import ConfigError, Problem
    from trialrun.core.values.commands import command_line
    from trialrun.inputs.atomic import write_or_refuse
    from trialrun.reports.screen import Screen

    paths = {name: os.path.join(folder, name) for name in STARTER_FILES}
    if taken := [path for path in paths.values() if os.path.lexists(path) and not force]:
        message = "already exists, so nothing was written. Name another folder, or give --force."
        raise ConfigError(Problem(message, path) for path in taken)
    screen = Screen(streams.open_text(streams.STDOUT))
    for name, path in paths.items():
        text = (files("trialrun.cli") / "starter" / name).read_text(encoding="utf-8")
        write_or_refuse(path, text, "cannot be written ({}). Name another folder.")
        screen.line(("Wrote ", "pass"), path)
    screen.line()
    screen.line("Next: ", (command_line("test", *filter(None, [folder])), "command"))
    return exits.PASSED

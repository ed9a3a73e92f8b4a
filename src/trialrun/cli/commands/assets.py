"""`trialrun assets`: each subcommand is a module named `assets_NAME`."""

from importlib import import_module

import click

SUBCOMMANDS = ("score", "check", "seal")


class _Subcommands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(SUBCOMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in SUBCOMMANDS:
            return None
        found: click.Command = import_module(f"{__name__}_{cmd_name}").command
        return found


@click.group("assets", cls=_Subcommands)
def command() -> None:
    """Score by rules, check a plan of context assets, or seal a suite."""

"""Options that several commands share, so that they are spelled the same in each."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

from trialrun.reports.formats import FORMATS

F = TypeVar("F", bound=Callable[..., Any])

paths = click.argument("paths", nargs=-1, metavar="[PATH]...")
run = click.argument("reference", default="latest", metavar="[RUN]")
env_file = click.option(
    "--env-file",
    metavar="FILE",
    help="Read variables from FILE, in place of any .env here or beside the suites.",
)


def suite(text: str) -> Callable[[F], F]:
    return click.option("--suite", "paths", metavar="PATH", multiple=True, help=text)


def report(name: str) -> Callable[[F], F]:
    text = f"Write a {FORMATS[name].title} report to FILE, or to standard output if it is -."
    return click.option(f"--{name}", metavar="FILE", multiple=True, help=text)


def reports(function: F) -> F:
    """An option for each format. The function takes them as `**reports`."""
    text = "Write a report with the reporter NAME, from an installed package."
    function = click.option("--report", metavar="NAME=FILE", multiple=True, help=text)(function)
    for name in reversed(FORMATS):
        function = report(name)(function)
    return function

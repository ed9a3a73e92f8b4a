"""`trialrun schema`: the suite file's JSON Schema, and nothing else, on standard output."""

import click

from trialrun.cli import exits


@click.command("schema", cls=exits.Command)
def command() -> int:
    """Print the JSON Schema of the suite file."""
    import json

    from trialrun.suite.file.schema import json_schema

    click.echo(json.dumps(json_schema(), indent=2))
    return exits.PASSED

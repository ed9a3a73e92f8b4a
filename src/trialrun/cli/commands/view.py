"""`trialrun view`: serves the stored runs on loopback, until Ctrl-C."""

import click

from trialrun.cli import exits


@click.command("view", cls=exits.Command)
@click.argument("reference", required=False, metavar="[RUN]")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=0,
    metavar="N",
    help="Listen on this port. The default is any free one.",
)
@click.option("--no-open", is_flag=True, help="Print the address, and open no browser.")
def command(reference: str | None, port: int, no_open: bool) -> int:
    """Browse stored runs, their trends, and any two side by side.

    It opens at RUN (an id, a prefix, a file or `latest`), or else at the list of runs.
    """
    from contextlib import suppress
    from urllib.parse import urlencode

    from trialrun.engine.store.runs import find_run
    from trialrun.viewer.library import Library
    from trialrun.viewer.server import ViewServer

    library, place = Library(), ""
    if reference is not None:
        place = "#" + urlencode({"run": library.add(find_run(reference))})
    with ViewServer(library, port) as server, suppress(KeyboardInterrupt):
        click.echo(f"Serving runs at {server.address}{place}\nPress Ctrl-C to stop.")
        if not no_open:
            _open_browser(server.address + place)
        server.serve_forever()
    return exits.PASSED


def _open_browser(address: str) -> None:
    import threading
    import webbrowser

    # Some browsers do not return until they are closed, and they need the server meanwhile.
    threading.Thread(target=webbrowser.open, args=(address,), daemon=True).start()

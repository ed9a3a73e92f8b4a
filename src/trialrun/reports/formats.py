"""Every format that a run can be written in. A line here adds its option to every command."""

from importlib import import_module
from typing import TYPE_CHECKING, NamedTuple, TextIO

if TYPE_CHECKING:
    from trialrun.core.report import Run


class Format(NamedTuple):
    """`opening` is how its files begin, which tells an old report from a user's own file."""

    module: str
    title: str
    opening: bytes

    def write(self, run: "Run", out: TextIO) -> None:
        import_module(self.module).write(run, out)


FORMATS = {
    "json": Format("trialrun.reports.json", "JSON", b'{"format":'),
    "junit": Format("trialrun.reports.junit", "JUnit XML", b"<?xml"),
    "markdown": Format("trialrun.reports.markdown", "Markdown", b"## trialrun:"),
    "html": Format(
        "trialrun.reports.html", "single-file HTML", b"<!doctype html><!-- trialrun -->"
    ),
    "compliance": Format("trialrun.reports.compliance", "draft compliance", b"# Compliance draft"),
}

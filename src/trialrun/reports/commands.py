"""A command that a report suggests can be pasted into a shell as it is."""

import shlex
import subprocess
import sys

from trialrun.core.report import Run, SuiteInfo
from trialrun.core.results import Outcome


def command_line(*arguments: str) -> str:
    join = subprocess.list2cmdline if sys.platform == "win32" else shlex.join
    return join(["trialrun", *arguments])


def rerun_command(suite: SuiteInfo, trial: Outcome, repeats: int) -> str | None:
    """Runs this case again as it ran. `None` for a suite that has no file."""
    if suite.path is None:
        return None
    arguments = ["test", suite.path, "-k", _typeable(trial.case)]
    if len(suite.variants) > 1:
        arguments += ["--variant", trial.variant]
    if trial.evidence != "logged":
        # A flag may have set these, and the suite's default could cost money or hide the failure.
        arguments.append(f"--{suite.mode}")
        if repeats > 1:
            arguments += ["--repeat", str(repeats)]
    return command_line(*arguments)


def show_command(run: Run, case: str) -> str:
    return command_line("show", run.id, "-k", _typeable(case))


def _typeable(name: str) -> str:
    """The name, or its longest printable part: `-k` also matches a part."""
    parts = "".join(letter if letter.isprintable() else "\n" for letter in name).split("\n")
    return max(parts, key=len)

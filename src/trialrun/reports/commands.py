"""The commands that a report suggests."""

from trialrun.core.report import Run, SuiteInfo
from trialrun.core.results import Outcome
from trialrun.core.values.commands import command_line, typeable


def rerun_command(suite: SuiteInfo, trial: Outcome, repeats: int) -> str | None:
    """Runs this case again as it ran. `None` for a suite that has no file."""
    if suite.path is None:
        return None
    arguments = ["assay" if suite.assay else "test", suite.path, "-k", typeable(trial.case)]
    if len(suite.variants) > 1:
        arguments += ["--variant", trial.variant]
    if trial.evidence != "logged":
        # A flag may have set these, and the suite's default could cost money or hide the failure.
        # What was just recorded can be replayed for nothing.
        mode = "replay" if trial.completed and suite.mode != "live" else suite.mode
        arguments.append(f"--{mode}")
        # In rounds, the gate draws what this case needs, and stops paying once it passes. A replay
        # names the count even if it is 1, or the gate could ask for trials that were not recorded.
        if mode == "replay" if suite.in_rounds else repeats > 1:
            arguments += ["--repeat", str(repeats)]
    return command_line(*arguments)


def show_command(run: Run, case: str) -> str:
    return command_line("show", run.id, "-k", typeable(case))

"""Loads suites the same way for every command: their variables first, then their files."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from trialrun.cli.output import Output
from trialrun.core.errors import ConfigError
from trialrun.core.report import Mode, Run
from trialrun.inputs.envfile import load_env_files
from trialrun.suite.discovery import find_suites
from trialrun.suite.facade import Suite
from trialrun.suite.loader import load_for_planning, load_suite


def load_suites(
    paths: Sequence[str],
    env_file: str | None,
    output: Output,
    mode: Mode | None = None,
    *,
    assays: Literal["never", "also", "only"] = "never",
    to_plan: bool = False,
) -> list[Suite]:
    """No variable is ever overridden, so the environment wins, and then the first file."""
    beside = [path if os.path.isdir(path) else path.parent for path in map(Path, paths)]
    load_env_files(env_file, [Path(), *beside])
    if assays == "never":
        suites = find_suites(paths, mode, load=load_for_planning if to_plan else load_suite)
    else:
        from trialrun.assets.assay.file import ASSAY_FILES, load_assay, load_suite_or_assay

        if assays == "only":
            suites = [load_assay(path) for path in paths]
        else:
            suites = find_suites(paths, mode, load=load_suite_or_assay, also=ASSAY_FILES)
    output.protect([env_file, *(path for suite in suites for path in suite.origin.sources)])
    return suites


def suite_files_of(run: Run) -> list[str]:
    files = []
    for report in run.reports:
        path = report.suite.path
        if path is None or not os.path.exists(path):
            where = f"is no longer at {path}" if path else "did not come from a file"
            raise ConfigError(f"Suite '{report.name}' {where}. Name its file with --suite PATH.")
        files.append(path)
    return list(dict.fromkeys(files))

"""Where runs are kept."""

import os
from pathlib import Path

from trialrun.engine.store.run_format import SUFFIX

# `True` for the usual folder, a folder of your own, or `None` to keep the run in memory.
StoreOption = bool | str | os.PathLike[str] | None


def home() -> Path:
    return Path(os.environ.get("TRIALRUN_HOME") or ".trialrun")


def runs_folder() -> Path:
    return home() / "runs"


def file_for(store: StoreOption, run_id: str) -> Path | None:
    if not store:
        return None
    return (runs_folder() if store is True else Path(store)).absolute() / f"{run_id}{SUFFIX}"


def make_folder_for(file: Path) -> None:
    """The usual folder ignores itself in git."""
    folder = file.parent
    folder.mkdir(parents=True, exist_ok=True)
    if folder == runs_folder().absolute():
        # TRIALRUN_HOME may be a folder that holds other things, which git should still see.
        folder = folder.parent if folder.parent.name == ".trialrun" else folder
        if not (folder / ".gitignore").exists():
            (folder / ".gitignore").write_text("*\n", encoding="utf-8")

"""Suites and checks see the variables, and the working folder, that the command would give them."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import pytest

from trialrun.core.errors import ConfigError
from trialrun.core.report import Mode
from trialrun.inputs.envfile import load_env_files
from trialrun.replay.intercept.vendors import missing_keys, variables_set

_LOADED = pytest.StashKey[bool]()


def chosen_mode(config: pytest.Config) -> Mode | None:
    mode: Mode | None = config.getoption("trialrun_mode")
    return mode


def set_up_early(config: pytest.Config, arguments: Sequence[str], mode: Mode) -> None:
    try:
        _load_env_files(config, arguments)
    except ConfigError as error:
        raise pytest.UsageError(str(error)) from None
    if mode == "replay":
        stack = ExitStack()
        stack.enter_context(variables_set(missing_keys(os.environ)))
        config.add_cleanup(stack.close)


def load_env(config: pytest.Config) -> None:
    """Loads `.env` files only once, so that a variable which a test removes stays removed."""
    if _LOADED not in config.stash:
        _load_env_files(config, config.args)
        config.stash[_LOADED] = True


def _load_env_files(config: pytest.Config, arguments: Sequence[str]) -> None:
    start = config.invocation_params.dir
    paths = [start / argument.partition("::")[0] for argument in arguments]
    beside = [path if os.path.isdir(path) else path.parent for path in paths]
    load_env_files(None, [start, *beside])


@contextmanager
def dummy_keys(config: pytest.Config) -> Iterator[None]:
    # A bad `.env` is reported by the first check.
    with suppress(ConfigError):
        load_env(config)
    with variables_set(missing_keys(os.environ)):
        yield


def as_typed(config: pytest.Config, path: Path) -> str:
    """The path from the folder that pytest started in."""
    start = config.invocation_params.dir
    return str(path.relative_to(start) if path.is_relative_to(start) else path)

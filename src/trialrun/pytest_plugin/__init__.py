"""The pytest plugin. Every pytest loads this module, so it imports the rest only on need."""

import os
import re
from collections.abc import Generator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from trialrun.pytest_plugin.properties import HELD_BACK, RAN, SHARED_FOLDER

if TYPE_CHECKING:
    from trialrun.pytest_plugin.checker import Checker

__all__ = ["Checker"]

_YAML_FILES = ("trialrun.yaml", "*.trialrun.yaml", "kindlm.yaml")
_YAML_PATTERNS = (*_YAML_FILES, *(name.replace(".yaml", ".yml") for name in _YAML_FILES))
_IMPORTS_US = rb"(?m)^(?:\xef\xbb\xbf)?[ \t]*(?:from|import(?:[ \t]+[\w. ]+,)*)[ \t]+trialrun\b"
_HAS_TESTS = rb"(?m)^[ \t]*(?:async[ \t]+)?def[ \t]+test"


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("trialrun").addoption(
        "--trialrun-mode",
        choices=("live", "replay", "record", "rerecord"),
        help="How suites and trialrun.check reach models. Without it, a suite that would run live "
        "is skipped unless its file is named.",
    )


def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """A conftest may import an agent, which may make its client at once."""
    known = early_config.known_args_namespace
    if known.trialrun_mode is not None:
        from trialrun.pytest_plugin.environment import set_up_early

        set_up_early(early_config, known.file_or_dir, known.trialrun_mode)


def pytest_configure(config: pytest.Config) -> None:
    config.pluginmanager.register(_Session(), "trialrun-session")


@pytest.hookimpl(wrapper=True)
def pytest_collect_file(
    file_path: Path, parent: pytest.Collector
) -> Generator[None, list[pytest.Collector], list[pytest.Collector]]:
    others = yield
    name = file_path.name
    if name.startswith("."):
        return others
    if name.endswith("_eval.py"):
        source = _read(file_path)
        # `test_x_eval.py` is a test module. It may run a suite itself, which must not run twice.
        is_test_module = any(map(file_path.match, parent.config.getini("python_files")))
        if is_test_module or not re.search(_IMPORTS_US, source):
            return others
        if not re.search(_HAS_TESTS, source):
            # pytest would import any Python file that is named on the command line.
            others = [other for other in others if not isinstance(other, pytest.Module)]
    elif not any(fnmatchcase(name, pattern) for pattern in _YAML_PATTERNS):
        return others
    from trialrun.pytest_plugin.items import SuiteFile

    return [SuiteFile.from_parent(parent, path=file_path), *others]


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError:
        return b""


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(
    collector: pytest.Collector,
) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
    """A test module that has recordings replays by default, so it needs no key to be imported."""
    if (
        isinstance(collector, pytest.Module)
        and collector.config.getoption("trialrun_mode") is None
        and os.path.isdir(collector.path.with_suffix(".cassettes"))
        and b"trialrun" in _read(collector.path)
    ):
        from trialrun.pytest_plugin.environment import dummy_keys

        with dummy_keys(collector.config):
            return (yield)
    return (yield)


@pytest.fixture(name="trialrun")
def _checker(request: pytest.FixtureRequest) -> "Checker":
    """`trialrun.check(agent, case)` returns the case's transcript, or fails the test."""
    from trialrun.pytest_plugin.checker import Checker

    return Checker(request.node)


class _Session:
    """Speaks for all xdist workers, and so knows only what their reports say."""

    def __init__(self) -> None:
        self._notes: dict[str, str] = {}
        self._any_ran = False
        self._shared_folder: str | None = None

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        """Only a name: the first worker to run a suite makes the folder."""
        import tempfile

        if self._shared_folder is None:
            name = f"trialrun-{os.urandom(16).hex()}"
            self._shared_folder = os.path.join(tempfile.gettempdir(), name)
        node.workerinput[SHARED_FOLDER] = self._shared_folder

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._any_ran = self._any_ran or report.when == "call"
        for name, value in report.user_properties:
            if name in (RAN, HELD_BACK):
                self._notes[str(value)] = name

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        held_back = HELD_BACK in self._notes.values()
        if held_back and not self._any_ran and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.NO_TESTS_COLLECTED

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self._notes:
            terminalreporter.section("trialrun")
        for note, name in self._notes.items():
            terminalreporter.line(note, yellow=name == HELD_BACK)

    def pytest_unconfigure(self) -> None:
        if self._shared_folder is not None:
            import shutil

            shutil.rmtree(self._shared_folder, ignore_errors=True)


if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name != "Checker":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from trialrun.pytest_plugin.checker import Checker

        return Checker

"""From paths to suites. A path that gives no suite is an error, never an empty pass."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from fnmatch import fnmatchcase

from trialrun.core.errors import ConfigError, Problem
from trialrun.core.report import Mode
from trialrun.inputs.usercode.code import importing
from trialrun.inputs.usercode.code_files import is_skipped
from trialrun.inputs.usercode.modules import import_file
from trialrun.replay.cassettes.cassette import file_name
from trialrun.replay.cassettes.folder import default_folder
from trialrun.replay.intercept.router import TrafficRouter
from trialrun.replay.intercept.vendors import missing_keys, variables_set
from trialrun.suite.facade import Suite
from trialrun.suite.loader import load_for_planning, load_suite
from trialrun.system.working_folder import working_folder_of

SUITE_FILES = ("trialrun.yaml", "*.trialrun.yaml", "kindlm.yaml", "*_eval.py")
_PATTERNS = (*SUITE_FILES, *(name.replace(".yaml", ".yml") for name in SUITE_FILES[:3]))


def find_suites(
    paths: Sequence[str],
    mode: Mode | None = None,
    *,
    load: Callable[[str], Suite] = load_suite,
    also: Sequence[str] = (),
) -> list[Suite]:
    """The suites in these files and folders, or else in the current folder, each once."""
    problems: list[Problem] = []
    files: dict[str, str] = {}
    for path in map(os.fspath, paths or ["."]):
        found = sorted(_search(path, also, problems)) if os.path.isdir(path) else [path]
        if not found:
            message = (
                f"no suite is in {'this folder' if path == '.' else path}: no file is named "
                f"{', '.join(SUITE_FILES)}. Name a file, or write one with `trialrun init`."
            )
            problems.append(Problem(message))
        for file in found:
            files.setdefault(os.path.normcase(os.path.realpath(file)), file)
    suites: dict[int, Suite] = {}
    for file in files.values():
        try:
            loaded = _python_suites(file, mode) if file.endswith(".py") else [load(file)]
        except ConfigError as error:
            problems += error.problems
        else:
            # One file may import another's suite.
            suites |= {id(suite): suite for suite in loaded}
    if problems and load is load_for_planning:
        # Planning will not be reached, and every problem is to be told at once.
        files_only = (s for s in suites.values() if not (s.origin.path or "").endswith(".py"))
        problems += [problem for suite in files_only for problem in suite.problems()]
    if problems:
        raise ConfigError(problems)
    return list(suites.values())


def suite_files_below(folder: str) -> Iterator[str]:
    return _search(folder, (), [])


def _search(top: str, also: Sequence[str], problems: list[Problem]) -> Iterator[str]:
    def refuse(error: OSError) -> None:
        message = f"this folder cannot be searched: {error.strerror}. Name the suites instead."
        problems.append(Problem(message, error.filename))

    for folder, inner, names in os.walk(top, onerror=refuse):
        inner[:] = [name for name in inner if not is_skipped(folder, name)]
        for name in names:
            if not name.startswith(".") and any(
                fnmatchcase(name, one) for one in (*_PATTERNS, *also)
            ):
                yield os.path.normpath(os.path.join(folder, name))


def _python_suites(file: str, mode: Mode | None) -> list[Suite]:
    if not os.path.isfile(file):
        raise ConfigError(Problem("there is no such file. Check the path.", file))
    folder = os.path.dirname(os.path.abspath(file))
    path = os.path.abspath(file)
    with (
        importing("this file", file),
        _offline_if_replaying(file, mode),
        working_folder_of(folder, importing=True),
    ):
        module = import_file(path, folder)
    suites = [value for value in vars(module).values() if isinstance(value, Suite)]
    if not suites:
        message = "this file has no Suite at its top level. Add one: suite = Suite(...)."
        raise ConfigError(Problem(message, file))
    own = [suite for suite in dict.fromkeys(suites) if suite.origin.cassettes is None]
    for suite in dict.fromkeys(suites):
        # A suite that the file loaded from YAML keeps its folder and its recordings.
        old = suite.origin
        cassettes = old.cassettes or default_folder(file)
        if suite in own[1:]:
            # Two suites may have cases of one name.
            cassettes = os.path.join(cassettes, file_name(suite.name).removesuffix(".json"))
        suite.origin = replace(
            old,
            path=file,
            folder=old.folder if old.path else folder,
            sources=list(dict.fromkeys([file, *old.sources])),
            cassettes=cassettes,
        )
    return suites


@contextmanager
def _offline_if_replaying(file: str, mode: Mode | None) -> Iterator[None]:
    """The file may make or use a client as it is imported, before the suite's mode is known."""
    if not (mode == "replay" or (mode is None and os.path.isdir(default_folder(file)))):
        yield
        return
    from trialrun.replay.intercept.patching import intercepting

    router = TrafficRouter(offline=True, one_at_a_time=False, env=os.environ)
    with variables_set(missing_keys(os.environ)), intercepting(router), closing(router):
        yield
    if router.unattributed:
        raise ConfigError(Problem(router.unattributed, file))

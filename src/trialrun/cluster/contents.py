"""Chooses the files that a cluster's workers get. A file that holds keys is never one of them."""

import os
import re
import shlex
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from itertools import islice
from pathlib import Path

from trialrun.agents.command import CommandAgent
from trialrun.core.errors import ConfigError, Problem
from trialrun.core.values.secrets import Secrets
from trialrun.engine.planning.plan import Plan
from trialrun.engine.planning.seal_file import seal_path
from trialrun.inputs.files import in_bytes
from trialrun.inputs.usercode.code_files import CODE_SUFFIXES, code_files, is_skipped
from trialrun.replay.cassettes.folder import cassette_names
from trialrun.suite.running import secrets_in_plans

# For the files that only lie nearby: the largest one, all together, and how many.
MAX_NEARBY_FILE_BYTES = 10 * 2**20
MAX_NEARBY_BYTES = 100 * 2**20
MAX_NEARBY_FILES = 20_000

_KEY_FILES = (
    *(".env", ".env.*", ".envrc", "*.env", ".netrc", ".npmrc", ".pypirc", ".pgpass"),
    *("*.pem", "*.key", "*.p12", "*.pfx", "*.jks", "*.keystore", "*.ppk", "*.kdbx", "*.tfstate"),
    *("id_rsa*", "id_dsa*", "id_ecdsa*", "id_ed25519*"),
)
# Only for files that the suite does not name: `secrets.jsonl` may well be a dataset.
_TELLING_NAME = re.compile(
    r"(^|[._-])(secrets?|credentials?|api[_-]?keys?|service[_-]?account)([._-]|$)"
    r"|^(keys?|tokens?|env)(\.|$)"
)
_TELLING_FOLDERS = ("secrets", "credentials", "keys")
_PRIVATE_KEY = re.compile(r"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(\s|\\n)+[\w+/:-]{9}")
_USE_SOURCES = "If the agent needs it, list it under 'sources' in the suite."

Tell = Callable[[str], None]


def files_to_send(plans: Sequence[Plan], env_file: str | None, tell: Tell) -> list[str]:
    """Absolute paths, of files and of folders that must exist. Raises `ConfigError`."""
    env_path = env_file and os.path.realpath(env_file)

    def is_key_file(path: str) -> bool:
        real = os.path.realpath(path)
        names = {os.path.basename(each).lower() for each in (path, real)}
        return real == env_path or any(fnmatchcase(n, k) for n in names for k in _KEY_FILES)

    sources = [source for plan in plans for source in plan.suite.origin.sources]
    if refused := [source for source in sources if is_key_file(source)]:
        message = "a file of keys is never sent to workers. Take it out of the suite."
        raise ConfigError(Problem(message, source) for source in refused)
    scripts = _absolute(script for plan in plans for script in _scripts(plan))
    named = _absolute([*sources, *(path for plan in plans for path in _own_files(plan))])
    named = {path: None for path in named if os.path.exists(path) and not is_key_file(path)}
    homes = [_home_of(path) for path in (*_absolute(sources), *scripts) if _is_program(path)]
    folders = _absolute([*(plan.suite.origin.folder for plan in plans), *homes])
    found = code_files([*folders, *filter(_is_in_project, import_path(plans))])
    code = [*scripts, *(path for path in found if not os.path.basename(path).startswith("."))]
    secrets = secrets_in_plans(plans)
    others = [
        path
        for path in _absolute([*code, *_nearby(folders, named, tell)])
        if path not in named
        and not is_key_file(path)
        and (os.path.isdir(path) or _may_go(path, secrets, tell))
    ]
    return list(dict.fromkeys([os.getcwd(), *folders, *named, *others]))


def import_path(plans: Sequence[Plan]) -> list[str]:
    """The entries of ours that lead to the user's own code, as `PYTHONPATH` may."""
    imported = [file for plan in plans for file in plan.imported]
    # A suite's folders come after the installed packages, and loading it puts them there again.
    suites = {os.path.realpath(plan.suite.origin.folder) for plan in plans}
    installed = [at for at, entry in enumerate(sys.path) if entry.endswith("-packages")]
    first = installed[0] if installed else len(sys.path)
    entries = _absolute(e for at, e in enumerate(sys.path) if at < first or e not in suites)
    return [
        entry
        for entry in entries
        if _is_in_project(entry) or any(file.startswith(entry + os.sep) for file in imported)
    ]


def _absolute(paths: Iterable[str]) -> dict[str, None]:
    return dict.fromkeys(map(os.path.abspath, paths))


def _is_in_project(folder: str) -> bool:
    path, here = Path(folder), Path.cwd()
    steps = [step for step in (path, *path.parents) if here in step.parents]
    is_pythons = path.is_relative_to(sys.base_prefix) and not here.is_relative_to(sys.base_prefix)
    return (
        path.is_relative_to(here)
        and path.is_dir()
        and not is_pythons
        and not any(is_skipped(str(step.parent), step.name) for step in steps)
    )


def _own_files(plan: Plan) -> Iterator[str]:
    suite = plan.suite
    yield from plan.imported
    yield from filter(None, (suite.baseline, suite.cassettes, suite.origin.cassettes))
    if suite.origin.path:
        yield seal_path(suite.origin.path)
    if plan.cassettes is not None:
        folder = plan.cassettes.path
        yield from (os.path.join(folder, name) for name in cassette_names(folder))


def _scripts(plan: Plan) -> Iterator[str]:
    """The files that commands name by a relative path. An absolute one is the worker's own."""
    commands = {
        (agent.cwd or ".", repr(command)): command
        for planned in plan.cases
        for agent in [variant.agent for variant in planned.variants.values()]
        if isinstance(agent, CommandAgent) and (command := agent.command or planned.case.command)
    }
    for (folder, _), command in commands.items():
        with suppress(ValueError):
            for word in shlex.split(command) if isinstance(command, str) else command:
                path = os.path.join(folder, word)
                if not os.path.isabs(word) and os.path.isfile(path) and not _is_installed(path):
                    yield path


def _is_installed(path: str) -> bool:
    """Such as `.venv/bin/python`, which would not work anywhere else."""
    parents = Path(os.path.abspath(path)).parents
    return any(p.name == "node_modules" or (p / "pyvenv.cfg").exists() for p in parents)


def _is_program(path: str) -> bool:
    is_executable = os.name == "posix" and os.access(path, os.X_OK) and not Path(path).suffix
    return (path.endswith(CODE_SUFFIXES) or is_executable) and not _is_installed(path)


def _home_of(program: str) -> str:
    """Its folder, or the top of its package."""
    folder = Path(program).parent
    while all((each / "__init__.py").is_file() for each in (folder, folder.parent)):
        if folder == folder.parent:
            break
        folder = folder.parent
    return str(folder)


def _nearby(folders: Iterable[str], named: dict[str, None], tell: Tell) -> list[str]:
    """All that lies in these folders, such as a prompt beside its agent, unless it is too much."""
    sizes = {}
    found = list(islice((p for folder in folders for p in _below(folder)), MAX_NEARBY_FILES + 1))
    for path in dict.fromkeys(found):
        if path not in named and not path.endswith(CODE_SUFFIXES):
            with suppress(OSError):
                sizes[path] = os.path.getsize(path) if os.path.isfile(path) else 0
    small = {path: size for path, size in sizes.items() if size <= MAX_NEARBY_FILE_BYTES}
    if len(found) > MAX_NEARBY_FILES or sum(small.values()) > MAX_NEARBY_BYTES:
        tell(
            f"The suite's folders hold over {in_bytes(MAX_NEARBY_BYTES)} or {MAX_NEARBY_FILES:,} "
            "files, so the workers get only their code, and what is listed under 'sources'."
        )
        return []
    for path in sizes.keys() - small.keys():
        limit = in_bytes(MAX_NEARBY_FILE_BYTES)
        tell(f"{_shown(path)} is over {limit}, so the workers do not get it. {_USE_SOURCES}")
    return list(small)


def _below(top: str) -> Iterator[str]:
    for folder, inner, names in os.walk(top):
        inner[:] = [n for n in inner if not (n.endswith(".cassettes") or is_skipped(folder, n))]
        yield folder
        yield from (os.path.join(folder, name) for name in names if not name.startswith("."))


def _may_go(path: str, secrets: Secrets, tell: Tell) -> bool:
    if not os.path.isfile(path) or not os.access(path, os.R_OK):
        return False
    real = Path(os.path.realpath(path))
    is_telling = not path.endswith(CODE_SUFFIXES) and any(
        _TELLING_NAME.search(file.name.lower()) or file.parent.name.lower() in _TELLING_FOLDERS
        for file in (Path(path), real)
    )
    with open(path, "rb") as stream:
        # Without its zeros, a key in UTF-16 reads as in UTF-8.
        text = stream.read(MAX_NEARBY_FILE_BYTES).replace(b"\0", b"").decode(errors="replace")
    if is_telling or _PRIVATE_KEY.search(text) or secrets.redact(text, by_pattern=False) != text:
        tell(f"{_shown(path)} seems to hold a key, so the workers do not get it. {_USE_SOURCES}")
        return False
    return True


def _shown(path: str) -> str:
    return path.removeprefix(os.getcwd() + os.sep)

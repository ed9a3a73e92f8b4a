"""What a run's trials came from, so that none is ever joined to trials of other code."""

import hashlib
import os
import sys
import sysconfig
from collections.abc import Iterable, Iterator, Mapping, Sequence

from msgspec import Struct

from trialrun.core import jsondata
from trialrun.core.case import Prompt
from trialrun.core.templates import names_in
from trialrun.core.text import count
from trialrun.engine.plan import Plan
from trialrun.inputs.code_files import code_files
from trialrun.inputs.digests import hash_file

RECORD = "provenance"


class Provenance(Struct):
    """`files` has digests, by path from the first suite's folder. `suites` has names and plans."""

    suites: list[tuple[str, str]]
    files: dict[str, str]


class Tracker:
    """Keeps a provenance whole while an agent imports more of its code."""

    def __init__(self, plans: Sequence[Plan]) -> None:
        self._base = plans[0].suite.origin.folder
        self._seen: set[str] = set()
        self._modules = 0
        self.provenance = Provenance([(p.suite.name, _plan_digest(p)) for p in plans], {})
        for plan in plans:
            baseline = [plan.suite.baseline] if plan.baseline is not None else []
            self._add(filter(None, (*plan.suite.origin.sources, *baseline, *plan.imported)))
            self._add(code_files(_code_paths(plan)))

    def note_imports(self) -> bool:
        """Whether there were new ones."""
        if self._modules == len(sys.modules):
            return False
        self._modules, before = len(sys.modules), len(self.provenance.files)
        self._add(imported_files())
        return len(self.provenance.files) > before

    def changes_since(self, earlier: Provenance) -> str | None:
        """Also looks at the files that only the earlier trials had come to import."""
        files = self.provenance.files
        for name in earlier.files.keys() - files.keys():
            files[name] = hash_file(os.path.join(self._base, name)) or ""
        return difference(earlier, self.provenance)

    def _add(self, paths: Iterable[str]) -> None:
        for path in paths:
            if path not in self._seen:
                self._seen.add(path)
                if digest := hash_file(path):
                    self.provenance.files.setdefault(_relative(path, self._base), digest)


def difference(one: Provenance, other: Provenance) -> str | None:
    """What is not the same in both, as the subject of a sentence, with its verb."""
    names = [[name for name, _ in each.suites] for each in (one, other)]
    if names[0] != names[1]:
        return "the suites differ: " + " against ".join(", ".join(map(repr, n)) for n in names)
    if change := _differing(one.files, other.files):
        return change
    for (name, digest), (_, other_digest) in zip(one.suites, other.suites, strict=True):
        if digest != other_digest:
            return f"the cases, prompts, models, mode or baseline of '{name}' differ"
    return None


def changed_files(earlier: Provenance, base: str) -> str | None:
    """The same, against the files below `base`, the first suite's folder."""
    found = {name: hash_file(os.path.join(base, name)) for name in earlier.files}
    return _differing(earlier.files, {name: digest for name, digest in found.items() if digest})


def _differing(one: Mapping[str, str], other: Mapping[str, str]) -> str | None:
    changed = sorted(name for name in one.keys() & other.keys() if one[name] != other[name])
    if not changed:
        return None
    more = f" and {count(len(changed) - 3, 'more file')}" if len(changed) > 3 else ""
    return f"{', '.join(changed[:3])}{more} {'differs' if len(changed) == 1 else 'differ'}"


def imported_files() -> list[str]:
    """Of the modules that are loaded now, those that are neither Python's nor installed."""
    library = sysconfig.get_path("stdlib") + os.sep
    # Not `getattr`, which would wake a lazy module.
    files = (
        getattr(module, "__dict__", {}).get("__file__")
        for name, module in list(sys.modules.items())
        if name.partition(".")[0] not in ("trialrun", "__main__", "__mp_main__")
        and name.partition(".")[0] not in sys.stdlib_module_names
    )
    return [
        file
        for file in files
        if isinstance(file, str)
        and "-packages" + os.sep not in file
        and not file.startswith(library)
    ]


def _code_paths(plan: Plan) -> Iterator[str]:
    for _, agent, case in plan.samples():
        yield from agent.code_paths(case)
    if not plan.runs_here:
        # Its agents are imported where we cannot look.
        yield plan.suite.origin.folder


def _plan_digest(plan: Plan) -> str:
    """What the files alone do not settle: cases that code made, and variables in prompts."""
    info = plan.info()
    prompts = {id(planned.case.prompt): planned.case.prompt for planned in plan.cases}.values()
    repeats = {id(planned.repeats): planned.repeats for planned in plan.cases}
    shapes = {key: repr({v: [*numbers] for v, numbers in r.items()}) for key, r in repeats.items()}
    whole = [info.mode, info.models, info.judges, info.skipped, plan.timeout, plan.baseline is None]
    digest = hashlib.sha256(jsondata.encode_exact(whole))
    texts = {jsondata.encode_exact(_filled(prompt, plan.suite.env)) for prompt in prompts}
    digest.update(b"".join(sorted(texts)))
    for planned in plan.cases:
        name = planned.case.name
        digest.update(jsondata.encode_exact([name, plan.hashes[name], shapes[id(planned.repeats)]]))
    return digest.hexdigest()


def _filled(prompt: Prompt | None, env: Mapping[str, str]) -> list[str | None]:
    parts = [prompt.system, prompt.user, prompt.assistant] if prompt else []
    names = sorted(name for name in names_in(parts) if name.startswith("env."))
    return [*parts, *(env.get(name.removeprefix("env.")) for name in names)]


def _relative(path: str, base: str) -> str:
    try:
        return os.path.relpath(os.path.realpath(path), os.path.realpath(base)).replace(os.sep, "/")
    except ValueError:  # On another drive.
        return os.path.abspath(path)

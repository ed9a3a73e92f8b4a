"""What a run's trials came from, so that none is ever joined to trials of other code."""

import hashlib
import os
from collections.abc import Iterable, Mapping, Sequence

from msgspec import Struct

from trialrun.core import jsondata
from trialrun.core.templates import names_in
from trialrun.core.text import count
from trialrun.engine.plan import Plan
from trialrun.gates.recipes import describe
from trialrun.inputs.code_files import code_files
from trialrun.inputs.digests import hash_file
from trialrun.providers.settings import SECRET_NAME
from trialrun.replay.cassette import file_name

RECORD = "provenance"


class Provenance(Struct):
    """`suites` has each one's name and a digest of its plan.

    `files` has digests, by path from the first suite's folder. Which modules are among them depends
    on the trials that ran. Those in `searched` were found in a folder, so one more is a change.
    """

    suites: list[tuple[str, str]]
    files: dict[str, str]
    searched: list[str] = []


class Tracker:
    """Keeps a provenance whole while an agent imports more of its code."""

    def __init__(self, plans: Sequence[Plan]) -> None:
        self._base = os.path.realpath(plans[0].suite.origin.folder)
        self.provenance = Provenance([(p.suite.name, _plan_digest(p)) for p in plans], {})
        named: list[str | None] = []
        roots: list[str] = []
        for plan in plans:
            baseline = plan.suite.baseline if plan.baseline is not None else None
            named += [*plan.suite.origin.sources, baseline, *plan.imported]
            roots += [path for _, agent, case in plan.samples() for path in agent.code_paths(case)]
            # Where a run writes them, they are no input.
            if plan.cassettes and plan.mode == "replay" and not plan.prunes:
                name = f"{self._name(plan.cassettes.path)}/ ({plan.suite.name})"
                self.provenance.files[name] = _cassettes_digest(plan, plan.cassettes.path)
        found = _digests(code_files(roots))
        self.add(_digests(filter(None, named)) | found)
        self.provenance.searched = sorted(set(map(self._name, found)))

    def add(self, digests: Mapping[str, str]) -> bool:
        """Whether any of these files is new. The first digest of each stays."""
        files = self.provenance.files
        before = len(files)
        for path, digest in digests.items():
            files.setdefault(self._name(path), digest)
        return len(files) > before

    def changes_since(self, earlier: Provenance) -> str | None:
        """Also looks at the files that only the earlier trials had come to import."""
        files = self.provenance.files
        for name in earlier.files.keys() - files.keys():
            files[name] = hash_file(os.path.join(self._base, name)) or ""
        return difference(earlier, self.provenance)

    def _name(self, path: str) -> str:
        try:
            return os.path.relpath(os.path.realpath(path), self._base).replace(os.sep, "/")
        except ValueError:  # On another drive.
            return os.path.abspath(path)


def difference(one: Provenance, other: Provenance) -> str | None:
    """What is not the same in both, as the subject of a sentence, with its verb."""
    names = [[name for name, _ in each.suites] for each in (one, other)]
    if names[0] != names[1]:
        return "the suites differ: " + " against ".join(", ".join(map(repr, n)) for n in names)
    if change := _differing(one.files, other.files):
        return change
    if only_once := sorted({*one.searched} ^ {*other.searched}):
        return f"{only_once[0]} was added or removed"
    for (name, digest), (_, other_digest) in zip(one.suites, other.suites, strict=True):
        if digest != other_digest:
            return f"the cases, prompts, variables, models, gates, seal or mode of '{name}' differ"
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


def _digests(paths: Iterable[str]) -> dict[str, str]:
    return {path: digest for path in dict.fromkeys(paths) if (digest := hash_file(path))}


def _cassettes_digest(plan: Plan, folder: str) -> str:
    paths = (os.path.join(folder, file_name(planned.case.name)) for planned in plan.cases)
    found = _digests(paths).values() if os.path.isdir(folder) else ()
    return hashlib.sha256("".join(found).encode()).hexdigest()


def _plan_digest(plan: Plan) -> str:
    """What the files alone do not settle: all that code made, and the values of variables."""
    info = plan.info()
    whole: list[object] = [info.mode, info.models, info.judges, info.skipped, plan.timeout]
    whole += [
        plan.baseline is None,
        describe(plan.suite.gate),
        plan.seal,
        _prompts_and_variables(plan),
    ]
    digest = hashlib.sha256(jsondata.encode_exact(whole))
    repeats = {id(planned.repeats): planned.repeats for planned in plan.cases}
    shapes = {key: repr({v: [*numbers] for v, numbers in r.items()}) for key, r in repeats.items()}
    for planned in plan.cases:
        name = planned.case.name
        digest.update(jsondata.encode_exact([name, plan.hashes[name], shapes[id(planned.repeats)]]))
    return digest.hexdigest()


def _prompts_and_variables(plan: Plan) -> list[object]:
    prompts = {id(planned.case.prompt): planned.case.prompt for planned in plan.cases}.values()
    texts = [[prompt.system, prompt.user, prompt.assistant] for prompt in prompts if prompt]
    names = names_in(texts).union(*(agent.sent_names(case) for _, agent, case in plan.samples()))
    # A key may be renewed, or be another on each machine.
    variables = sorted(n[4:] for n in names if n.startswith("env.") and not SECRET_NAME.search(n))
    return [texts, [plan.suite.env.get(name) for name in variables]]

"""What a run's trials came from, so that none is ever joined to trials of other code."""

import hashlib
import os
from collections.abc import Iterable, Mapping, Sequence

from msgspec import Struct

from trialrun.core.values import jsondata
from trialrun.core.values.secrets import is_secret_name
from trialrun.core.values.templates import names_in
from trialrun.core.values.text import count
from trialrun.engine.planning.plan import Plan
from trialrun.gates.recipes import describe
from trialrun.inputs.digests import hash_file
from trialrun.inputs.usercode.code_files import code_files
from trialrun.replay.cassettes.cassette import file_name

RECORD = "provenance"

_OUTSIDE = "../"


class Provenance(Struct):
    """`suites` has each one's name and a digest of its plan. The rest hold digests too."""

    suites: list[tuple[str, str]]
    # By path from the first suite's folder. Which modules are here depends on the trials that ran.
    files: dict[str, str] = {}
    # Those of them that were found by searching a folder, so that one more is a change.
    searched: list[str] = []
    # Variables, baselines and cassettes. Also files outside that folder, by their absolute paths,
    # since from a checkout in another place the way to them may be another.
    others: dict[str, str] = {}


class Tracker:
    """Keeps a provenance whole while an agent imports more of its code."""

    def __init__(self, plans: Sequence[Plan]) -> None:
        self._base = os.path.realpath(plans[0].suite.origin.folder)
        self.provenance = Provenance([(p.suite.name, _plan_digest(p)) for p in plans])
        named: list[str] = []
        roots: list[str] = []
        for plan in plans:
            named += [*plan.suite.origin.sources, *plan.imported]
            roots += [path for _, agent, case in plan.samples() for path in agent.code_paths(case)]
            self.provenance.others |= _variables(plan)
            if plan.baseline is not None and (path := plan.suite.baseline):
                self.provenance.others[self._name(path)] = hash_file(path) or ""
            # Where a run writes them, they are no input.
            if plan.cassettes and plan.mode in ("replay", "live") and not plan.prunes:
                name = f"{self._name(plan.cassettes.path)}/ ({plan.suite.name})"
                self.provenance.others[name] = _cassettes_digest(plan, plan.cassettes.path)
        found = _digests(code_files(roots))
        self.add(_digests(named) | found)
        self.provenance.searched = sorted(set(map(self._name, found)))

    def add(self, digests: Mapping[str, str]) -> bool:
        """Whether any of these files is new. The first digest of each stays."""
        files = self.provenance.files
        before = len(files)
        for path, digest in digests.items():
            files.setdefault(name := self._name(path), digest)
            if name.startswith(_OUTSIDE):
                self.provenance.others.setdefault(os.path.realpath(path), digest)
        return len(files) > before

    def changes_since(self, earlier: Provenance) -> str | None:
        """Also looks at the files that only the earlier trials had come to import."""
        files = self.provenance.files
        for name in earlier.files.keys() - files.keys() - {*earlier.searched}:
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
    if change := _differing(one.files, other.files) or _differing(one.others, other.others):
        return change
    # By content, since an installed package may lie elsewhere on each machine.
    found = [
        {(name.rpartition("/")[2], each.files.get(name)): name for name in each.searched}
        for each in (one, other)
    ]
    if only_once := [(found[0] | found[1])[key] for key in found[0].keys() ^ found[1].keys()]:
        return f"{min(only_once)} was added, changed or removed"
    if len(one.searched) != len(other.searched):
        return "a source file was added or removed"
    for (name, digest), (_, other_digest) in zip(one.suites, other.suites, strict=True):
        if digest != other_digest:
            return f"the cases, prompts, models, gates, seal or mode of '{name}' differ"
    return None


def changed_files(earlier: Provenance, base: str) -> str | None:
    """The same, against the files below `base`, the first suite's folder, and those near it."""
    found = {name: hash_file(os.path.join(base, name)) or "" for name in earlier.files}
    known = {name: got for name, got in found.items() if got or not name.startswith(_OUTSIDE)}
    return _differing(earlier.files, known)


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
    """What the files alone do not settle: all that code made."""
    info = plan.info()
    whole: list[object] = [info.mode, info.models, info.judges, info.skipped, plan.timeout]
    whole += [
        plan.baseline is None,
        describe(plan.suite.gate),
        plan.seal,
        _prompts(plan),
    ]
    digest = hashlib.sha256(jsondata.encode_exact(whole))
    repeats = {id(planned.repeats): planned.repeats for planned in plan.cases}
    shapes = {key: repr({v: [*numbers] for v, numbers in r.items()}) for key, r in repeats.items()}
    for planned in plan.cases:
        name = planned.case.name
        digest.update(jsondata.encode_exact([name, plan.hashes[name], shapes[id(planned.repeats)]]))
    return digest.hexdigest()


def _prompts(plan: Plan) -> list[list[str | None]]:
    prompts = {id(planned.case.prompt): planned.case.prompt for planned in plan.cases}.values()
    return [[prompt.system, prompt.user, prompt.assistant] for prompt in prompts if prompt]


def _variables(plan: Plan) -> dict[str, str]:
    sent = (agent.sent_names(case) for _, agent, case in plan.samples())
    names = [name for name in names_in(_prompts(plan)).union(*sent) if name.startswith("env.")]
    # A key may be renewed, or be another on each machine.
    values = {name: plan.suite.env.get(name[4:]) for name in names if not is_secret_name(name[4:])}
    return {
        f"{{{{{name}}}}}": hashlib.sha256(jsondata.encode_exact(value)).hexdigest()
        for name, value in values.items()
    }

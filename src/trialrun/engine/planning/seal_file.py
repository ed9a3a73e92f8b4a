"""The seal: a digest of each sealed case, so that a later edit is found out."""

import json
import os
from collections.abc import Sequence

from msgspec import Struct

from trialrun.core.errors import ConfigError, Problem
from trialrun.core.results import GateResult
from trialrun.core.sealing import SEALED_SPLITS, digest
from trialrun.core.values import jsondata
from trialrun.core.values.templates import names_in
from trialrun.core.values.text import count, visible
from trialrun.engine.planning.fingerprint import Fingerprinter
from trialrun.engine.planning.plan import Plan, PlannedCase
from trialrun.inputs.atomic import write_atomically
from trialrun.inputs.own_formats import parse_own_format
from trialrun.inputs.text import read_text

FORMAT = 1


class SealFile(Struct):
    """By suite, then case."""

    format: int
    seals: dict[str, dict[str, str]]


def seal_path(suite_file: str) -> str:
    return f"{os.path.splitext(suite_file)[0]}.seal.json"


def digests_of(cases: Sequence[PlannedCase]) -> dict[str, str]:
    # No judge: by default that is the model under test, which is free to change.
    fingerprinter = Fingerprinter(None)
    return {
        c.case.name: digest([_terms(c), fingerprinter.of(c.case, c.checks)])
        for c in cases
        if c.case.split in SEALED_SPLITS
    }


def _terms(planned: PlannedCase) -> object:
    """What a fingerprint leaves out, and could yet make the case easier to pass."""
    case = planned.case
    # A template is part of the prompt under test. A message with no variable is the question.
    user = case.prompt.user if case.prompt and not names_in(case.prompt.user) else None
    critical = sorted(check.name for check in planned.checks if check.critical)
    faces = [case.command, sorted(case.models), case.repeat, case.max_turns]
    return jsondata.plain([case.split, case.skip, sorted(case.tags), critical, user, faces])


def _read(path: str) -> dict[str, dict[str, str]]:
    if not os.path.exists(path):
        return {}
    remedy = "Restore it from version control."
    return parse_own_format(read_text(path), path, SealFile, FORMAT, "seal", remedy).seals


def _key(seals: dict[str, dict[str, str]], plan: Plan, path: str) -> str:
    """Renaming a suite must not shed its seal."""
    is_alone = len(seals) == 1 and not path.endswith(".py")
    return next(iter(seals)) if is_alone else plan.suite.name


def check_seal(plan: Plan) -> None:
    """Set the plan's `seal` gate, and the cases that no longer are what was sealed."""
    path = plan.suite.origin.path
    seals = _read(seal_path(path)) if path else {}
    sealed, now = seals.get(_key(seals, plan, path or "")), digests_of(plan.whole)
    if sealed is None:
        if now and path:
            plan.warnings.append(
                f"{count(len(now), 'case')} in a sealed split could be edited unnoticed. "
                "Run `trialrun assets seal` on the suite."
            )
        return
    plan.tampered = {name for name in now if sealed.get(name) != now[name]}
    changes = {
        "edited": len(plan.tampered & sealed.keys()),
        "added": len(now.keys() - sealed.keys()),
        "removed": len(sealed.keys() - now.keys()),
    }
    found = ", ".join(f"{number:,} {word}" for word, number in changes.items() if number)
    reason = found and f"the sealed cases have changed since they were sealed: {found}"
    plan.seal = GateResult(name="seal", status="not_run" if found else "pass", reason=reason)


def write_seal(plan: Plan, *, force: bool) -> tuple[str, int]:
    """Where it was written, and for how many cases. Adding cases needs no `force`."""
    suite_file, now = plan.suite.origin.path, digests_of(plan.whole)
    assert suite_file is not None
    if not now:
        splits = " or ".join(sorted(SEALED_SPLITS))
        raise ConfigError(Problem(f"no case is sealed. Give some the split {splits}.", suite_file))
    seals = _read(path := seal_path(suite_file))
    earlier = seals.pop(_key(seals, plan, suite_file), {})
    if not force and (changed := [name for name in earlier if now.get(name) != earlier[name]]):
        message = (
            f"{count(len(changed), 'sealed case')} changed or went since the seal was made. "
            "Restore them, or accept that with --force."
        )
        raise ConfigError(Problem(message, path))
    seals[plan.suite.name] = now
    text = json.dumps({"format": FORMAT, "seals": seals}, indent=2, sort_keys=True)
    try:
        with write_atomically(path) as file:
            file.write(visible(text) + "\n")
    except OSError as error:
        raise ConfigError(Problem(f"the seal cannot be written: {error.strerror}.", path)) from None
    return path, len(now)

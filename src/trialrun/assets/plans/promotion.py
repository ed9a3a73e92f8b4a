"""Promotion is earned in a stored run. Nothing that a plan says can stand in for a result."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from trialrun.assets.containers import read_asset
from trialrun.assets.plans.replay_engine import REPLAY_MODES
from trialrun.core.errors import ConfigError
from trialrun.core.report import Report, Run
from trialrun.core.results import GateResult, Verdict, combine
from trialrun.core.sealing import SEALED_SPLITS
from trialrun.core.values.text import count, suggest
from trialrun.engine.planning import provenance
from trialrun.engine.planning.provenance import Provenance, changed_files
from trialrun.engine.store.reader import RunFile
from trialrun.gates import policies
from trialrun.gates.recipes import BY_KEY
from trialrun.inputs.digests import hash_files

# What stands in the way of a pass, and why.
Obstacle = tuple[Verdict, str]

_BARS = ("passRateMin", "meanScoreMin", "everyCase")


def candidate_in(run: Run, suite: str | None, variant: str | None) -> tuple[Report, str]:
    """The report and the variant in question. Either may go unnamed where there is only one."""
    names = [report.name for report in run.reports]
    report = run.reports[names.index(_chosen("suite", suite, names))]
    return report, _chosen("variant", variant, report.suite.variants)


def _chosen(noun: str, name: str | None, names: list[str]) -> str:
    if name is None and len(names) != 1:
        raise ConfigError(
            f"the run has {count(len(names), noun)}: {', '.join(names)}. Name one with '{noun}'."
        )
    if name is not None and name not in names:
        raise ConfigError(f"the run has no {noun} '{name}'. {suggest(name, names)}")
    if name is not None and names.count(name) > 1:
        raise ConfigError(f"the run has several {noun}s named '{name}'. Run that one alone.")
    return name or names[0]


def read_run(
    run: Run, suite: str | None, variant: str | None, assets: Mapping[str, str | None]
) -> tuple[dict[str, Verdict], list[Obstacle]]:
    """Each mode's verdict, and every obstacle that the run holds. `assets` are texts, by domain."""
    report, variant = candidate_in(run, suite, variant)
    obstacles: list[Obstacle] = []
    if any(one.suite.unsealed for one in run.reports):
        obstacles.append(("fail", "the run is sealed-derived: it was made with --unseal"))
    if doubts := list(_doubts(run, report)) or list(_unproven(report, variant, assets)):
        return dict.fromkeys(REPLAY_MODES, "not_run"), obstacles + [
            ("not_run", doubt) for doubt in doubts
        ]
    gates = [gate for gate in report.gates if gate.variant in ("", variant)]
    modes: dict[str, Verdict] = {}
    for mode in REPLAY_MODES:
        modes[mode], reason = _split(report, variant, mode, gates)
        if modes[mode] != "pass":
            obstacles.append((modes[mode], f"{mode}: {reason}"))
    if all(gate.name != "seal" for gate in gates):
        modes |= {mode: "not_run" for mode in SEALED_SPLITS if modes[mode] == "pass"}
        obstacles.append(("not_run", "the suite was not sealed. Run `trialrun assets seal` first"))
    for gate in gates:
        if gate.status != "pass":
            obstacles.append((gate.status, f"the run's {gate.name} gate: {gate.reason}"))
    return modes, obstacles


def _doubts(run: Run, report: Report) -> Iterator[str]:
    """Why the run, whatever its results, may not speak for the suite as it is now."""
    suite = report.suite
    if run.finished_at is None or run.interrupted:
        yield "the run did not finish"
    variants = "|".join(map(re.escape, suite.variants))
    if not re.fullmatch(rf"(--split \S+ ?|--variant ({variants}) ?)*", suite.selection or ""):
        yield "the run was filtered. Only --split and --variant leave splits whole"
    if suite.skipped:
        yield f"the run skipped {count(len(suite.skipped), 'case')}"
    yield from stale_answers(report)
    now = hash_files(suite.sources)
    if suite.config_hash is None or not suite.sources:
        yield "the suite did not come from a file, so a change to it could not be seen"
    elif now is None:
        yield "the suite's files cannot be read. Check from the folder that the run started in"
    elif now != suite.config_hash:
        yield "the suite's files have changed since the run. Run it again"
    elif change := _changed_code(run):
        yield f"the agent's code has changed since the run: {change}. Run it again"
    for gate in report.gates:
        if gate.name == "seal" and gate.status != "pass":
            yield gate.reason


def _changed_code(run: Run) -> str | None:
    recorded = run.file and RunFile(Path(run.file)).record(provenance.RECORD, Provenance)
    if not isinstance(recorded, Provenance):
        return None
    return changed_files(
        recorded, os.path.realpath(os.path.dirname(run.reports[0].suite.path or ""))
    )


def stale_answers(report: Report) -> Iterator[str]:
    if report.suite.loose_replay and any(t.evidence == "replayed" for t in report.outcomes):
        yield (
            "With replay.ignore, a recording may be of another version of an asset. "
            "Run with --live or --rerecord."
        )


def _unproven(report: Report, variant: str, assets: Mapping[str, str | None]) -> Iterator[str]:
    """Why the run may not have used `assets`. The run's files are known to be unchanged."""
    if not assets:
        yield "no domain is selected, so there is nothing to promote"
    hashed = set()
    for path in report.suite.sources:
        with suppress(ConfigError):
            hashed.add(read_asset(path).text)
    proven = {}
    for name, text in assets.items():
        if text is None:
            yield f"'assets' has no file for {name}"
        # A prompt alone would not do: an asset that was cut short is still all within it.
        elif text not in hashed:
            yield f"the run did not hash {name}. List its file in the suite's 'sources', and rerun"
        else:
            proven[name] = text.strip()
    lacking = dict.fromkeys(proven, 0)
    for prompt in _stored_prompts(report, variant):
        for name, text in proven.items():
            lacking[name] += not any(text in message for message in prompt)
    for name, trials in lacking.items():
        if trials:
            yield f"the text of {name} is missing from the prompt of {count(trials, 'trial')}"


def _stored_prompts(report: Report, variant: str) -> Iterator[list[str]]:
    """The prompts of trials where no user's code read the assets, so a listed file is no proof."""
    provider = report.suite.models.get(variant, "http/").partition("/")[0]
    is_ours = provider not in ("http", "mcp") or report.suite.assay is not None
    for index, trial in enumerate(report.outcomes):
        kept = trial.completed and trial.split in REPLAY_MODES and trial.split not in SEALED_SPLITS
        if kept and trial.variant == variant and (is_ours or trial.evidence == "logged"):
            messages = report.trials[index].transcript.messages
            yield [message.content for message in messages if message.role != "assistant"]


def _split(report: Report, variant: str, mode: str, gates: list[GateResult]) -> Obstacle:
    trials = [one for one in report.outcomes if (one.variant, one.split) == (variant, mode)]
    if not trials:
        return "not_run", "the run has no case in this split"
    if scripted := sum(trial.evidence == "scripted" for trial in trials):
        return "not_run", f"a script stood in for the model in {count(scripted, 'trial')}"
    # A bar of 0 could not fail, so it is no bar.
    bars = [BY_KEY[g.name](g.threshold) for g in gates if g.name in _BARS and g.threshold]
    part = replace(report, outcomes=trials)
    results = [result for bar in bars or [policies.pass_rate()] for result in bar.evaluate(part)]
    if (status := combine(result.status for result in results)) != "pass":
        return status, "; ".join(result.reason for result in results if result.status == status)
    errors = sum(
        trial.error is not None or any(score.status == "error" for score in trial.scores)
        for trial in trials
    )
    if errors:
        return "not_run", f"evidence is missing for {count(errors, 'trial')}"
    return "pass", ""

"""What both assays ask of their observations. A case that was not observed is missing, not gone."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from math import inf
from typing import Any

from trialrun.assets.assay.data import Observation
from trialrun.core.errors import ConfigError
from trialrun.core.results import GateResult
from trialrun.core.values.text import count
from trialrun.gates.evidence import ROUNDING, Bar, Reading, fold, mean, rule
from trialrun.measures.intervals import paired_interval


class Observed:
    """Observations by arm and case, sorted so that the order they came in changes nothing."""

    def __init__(self, observations: Iterable[Observation], cases: Iterable[str]) -> None:
        self.cases = sorted(known := set(cases))
        self.scripted = 0
        self._trials: dict[tuple[str, str], dict[int, Observation]] = {}
        for seen in observations:
            if seen.case not in known:
                raise ConfigError(f"the observed case '{seen.case}' is not in cases. Add it.")
            repeats = self._trials.setdefault((seen.arm, seen.case), {})
            if seen.repeat in repeats:
                raise ConfigError(
                    f"'{seen.case}' is observed twice in {seen.arm}. Give each its own repeat."
                )
            self.scripted += seen.evidence == "scripted"
            # A script says the same whatever is in the prompt.
            blank = Observation(case=seen.case, arm=seen.arm)
            repeats[seen.repeat] = blank if seen.evidence == "scripted" else seen
        self.arms = sorted({arm for arm, _ in self._trials})

    def trials(self, arm: str, cases: Iterable[str] | None = None) -> list[Observation]:
        found: list[Observation] = []
        for case in self.cases if cases is None else cases:
            repeats = self._trials.get((arm, case)) or {0: Observation(case=case, arm=arm)}
            found += (repeats[repeat] for repeat in sorted(repeats))
        return found

    def of_case(self, arm: str, case: str, read: Callable[[Observation], Reading]) -> Reading:
        return fold([read(trial) for trial in self.trials(arm, [case])], mean)


def score(trial: Observation) -> Reading:
    return (1.0, 5.0) if trial.score is None else (trial.score, trial.score)


def wanted(happened: bool | None) -> Reading:
    return (0.0, 1.0) if happened is None else (float(happened), float(happened))


def unwanted(happened: bool | None) -> Reading:
    return (1.0, 0.0) if happened is None else wanted(happened)


def in_plain_words(gate: GateResult, failed: str, undecided: str) -> GateResult:
    """Gives a gate the sentence that the headline uses if that gate decides the verdict."""
    if gate.status != "pass":
        gate.details = {**gate.details, "plain": failed if gate.status == "fail" else undecided}
    return gate


def eligible(observed: Observed, obstacles: Sequence[str], thresholds: Any) -> GateResult:
    found = list(obstacles)
    if observed.scripted:
        found.append("A script played the model, so the answers say nothing of the assets.")
    gate = GateResult(
        name="eligible",
        status="not_run" if found else "pass",
        reason=" ".join(found),
        details={"thresholds": thresholds},
    )
    return in_plain_words(gate, "", next(iter(found), ""))


def arms(observed: Observed, needed: Sequence[str]) -> GateResult:
    gaps = []
    for arm in needed:
        unscored = {trial.case for trial in observed.trials(arm) if trial.score is None}
        if arm not in observed.arms:
            gaps.append(f"{arm} did not run")
        elif unscored:
            gaps.append(f"{arm} lacks a score for {count(len(unscored), 'case')}")
    gate = GateResult(name="arms", status="not_run" if gaps else "pass", reason="; ".join(gaps))
    return in_plain_words(gate, "", "An arm is missing, or some of its answers were not scored.")


def _differences(observed: Observed, arm: str, other: str) -> list[Reading]:
    pairs = [[observed.of_case(a, case, score) for a in (arm, other)] for case in observed.cases]
    return [(ours[0] - theirs[1], ours[1] - theirs[0]) for ours, theirs in pairs]


def gain(observed: Observed, name: str, arm: str, over: str, least: float) -> GateResult:
    """Gates the gain of `arm` over `over`, and reports its gains over the other arms too."""
    readings = _differences(observed, arm, over)
    worst, best = fold(readings, mean) if readings else (-4.0, 4.0)
    measured = any(low == high for low, high in readings)
    status = rule(worst >= least - ROUNDING, best >= least - ROUNDING, measured=measured)
    differences, words = {}, []
    for other in (over, *(other for other in observed.arms if other not in (arm, over))):
        paired = _differences(observed, arm, other)
        if paired and all(low == high for low, high in paired):
            figures = [low for low, _ in paired]
            low, high = paired_interval(figures, 4.0)
            differences[other] = {"gain": mean(figures), "interval": [low, high]}
            words.append(f"{mean(figures):+.2f} over {other} ({low:+.2f} to {high:+.2f})")
        else:
            words.append(f"scores are missing for the gain over {other}")
    return GateResult(
        name=name,
        status=status if measured else "not_run",
        actual=(best if status == "fail" else worst) if measured else None,
        threshold=least,
        reason=f"needs {least:+g}: " + ", ".join(words),
        details={"differences": differences},
    )


def tokens(observed: Observed, arm: str, limit: int) -> GateResult:
    """The gate on added tokens. Even with no limit, a cost that nobody measured does not pass."""
    counts = [trial.asset_tokens for trial in observed.trials(arm)]
    figure = "most that the assets added to a request"
    bar = Bar("economics", limit or 2**53, max, figure, "trials", at_least=False, unit=" tokens")
    gate = bar.decide((inf, 0.0) if added is None else (added, added) for added in counts)
    gate.threshold = limit or None
    if gate.status == "not_run":
        gate.reason = f"the assets' tokens are unknown for {count(counts.count(None), 'trial')}"
    return in_plain_words(gate, "It adds too many tokens.", "The tokens it adds were not measured.")


def trust(
    observed: Observed, planned: Mapping[str, Sequence[str]], digests: Mapping[str, str | None]
) -> GateResult:
    """Each arm's prompt must have held its own assets and no others. `digests` authorises them."""
    faults: set[str] = set()
    gaps: set[str] = set()
    for arm, assets in planned.items():
        faults |= {f"'{asset}' is not authorised" for asset in assets if asset not in digests}
        gaps |= {f"no digest is given for '{asset}'" for asset in assets if not digests.get(asset)}
        for trial in observed.trials(arm):
            if (loaded := trial.loaded) is None:
                gaps.add(f"a prompt of {arm} was not observed")
                continue
            faults |= {f"'{a}' is in {arm}, unplanned" for a in loaded if a not in assets}
            for asset in assets:
                if asset not in loaded:
                    faults.add(f"'{asset}' did not reach a prompt of {arm}")
                elif not (found := loaded[asset]):
                    gaps.add(f"the bytes of '{asset}' were not hashed")
                elif not (expected := digests.get(asset)):
                    gaps.add(f"the bytes of '{asset}' hash to {found}")
                elif found.lower() != expected.lower():
                    faults.add(f"the bytes of '{asset}' hash to {found}, not {expected}")
    gate = GateResult(
        name="trust",
        status=rule(not faults and not gaps, not faults, measured=bool(observed.cases)),
        reason="; ".join(sorted(faults or gaps)),
        details={"digests": dict(digests)},
    )
    return in_plain_words(
        gate,
        "What reached the prompt is not what was declared.",
        "Nothing confirms that the declared bytes reached the prompt.",
    )

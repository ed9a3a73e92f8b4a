"""Builds runs by hand, so that a reporter can be shown states that are hard to bring about."""

import io
from collections import Counter

import pytest

from trialrun.core.report import Report, Run, SuiteInfo, Summary
from trialrun.core.results import GateResult, ScoreResult, TrialResult, trial_status


class Build:
    @staticmethod
    def score(status="pass", scorer="contains", **fields):
        value = {"pass": 1.0, "fail": 0.0, "error": None}[status]
        return ScoreResult(scorer, status, value, 0.5, **fields)

    @staticmethod
    def trial(case, *scores, error=None, **fields):
        fields = {"variant": "agent", "repeat": 0, "evidence": "live"} | fields
        status = trial_status(scores, error)
        return TrialResult(case=case, status=status, scores=scores, error=error, **fields)

    @staticmethod
    def run(trials, gates=("fail",), interrupted=False, **suite):
        statuses = Counter(trial.status for trial in trials)
        summary = Summary(
            cases=len({trial.case for trial in trials}),
            trials=len(trials),
            passed=statuses["pass"],
            failed=statuses["fail"],
            errored=statuses["error"],
            skipped=len(suite.get("skipped", ())),
            pass_rate=statuses["pass"] / len(trials),
            cost_usd=None,
            pass_hat_k={},
            pass_at_k={},
            latency_ms=None,
            evidence=dict(Counter(trial.evidence for trial in trials)),
        )
        suite = {"name": "s", "variants": ["agent"], "mode": "live", "path": "s.yaml"} | suite
        report = Report(
            suite=SuiteInfo(**suite),
            summary=summary,
            by_scorer={},
            outcomes=trials,
            trials=trials,
            gates=[GateResult(name=f"g{n}", status=s, reason="why") for n, s in enumerate(gates)],
        )
        return Run(
            id="r1",
            reports=[report],
            started_at="2026-01-01T00:00:00Z",
            finished_at="2026-01-01T00:00:01Z",
            duration_s=1.0,
            version="0",
            interrupted=interrupted,
        )

    @staticmethod
    def text(reporter, run, **options):
        """What the reporter writes, through a strict UTF-8 encoder as in a real file."""
        out = io.TextIOWrapper(io.BytesIO(), "utf-8", newline="\n")
        reporter.write(run, out, **options)
        out.flush()
        return out.buffer.getvalue().decode()


@pytest.fixture
def build():
    return Build

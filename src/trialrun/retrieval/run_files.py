"""A TREC run gets the same scorecard and gate as a query set, and a `Run` only when asked."""

import os
from collections.abc import Sequence

from trialrun.core.agent import Agent, Session
from trialrun.core.case import Case
from trialrun.core.report import Mode, Run
from trialrun.core.results import Evidence
from trialrun.core.values import jsondata
from trialrun.retrieval.config import Baseline, Config
from trialrun.retrieval.gate import RetrievalGate
from trialrun.retrieval.running import Ranked
from trialrun.retrieval.scorecard import Row, Scorecard, metadata
from trialrun.retrieval.trec.scoring import DEFAULT_MEASURES, score_run
from trialrun.suite.facade import Origin, Suite
from trialrun.suite.running import run_suites


def score_trec(
    qrels: str | os.PathLike[str],
    run: str | os.PathLike[str],
    *,
    measures: Sequence[str] = DEFAULT_MEASURES,
) -> Scorecard:
    """Score a run file against its judgements. Raises `ConfigError`."""
    scores = score_run(os.fspath(qrels), os.fspath(run), measures)
    rows = [Row(id=query, values=values) for query, values in scores.per_query.items()]
    return Scorecard(
        rows=rows,
        metadata=metadata(len(rows), qrels_hash=scores.qrels_hash, run_hash=scores.run_hash),
        warnings=[str(warning) for warning in scores.warnings],
    )


def measures_for(asked: Sequence[str], config: Config, baseline: Baseline | None) -> list[str]:
    """Those asked for, or else the usual ones, and all that the gate will hold."""
    gated = [metric.name for metric in config.floors or baseline or ()]
    usual = () if baseline and not config.floors else DEFAULT_MEASURES
    return [*(asked or usual), *gated]


class _Scored(Agent):
    def evidence(self, case: Case, mode: Mode) -> Evidence:
        return "logged"

    async def play(self, session: Session) -> None:
        session.recorder.begin_turn(None)
        session.recorder.answer(jsondata.as_text(session.trial.case.metadata))


def as_run(scorecard: Scorecard, config: Config, baseline: Baseline | None) -> Run:
    """For the shared reporters: each query is a trial, whose answer is its figures."""
    suite = Suite(
        "retrieval",
        agent=_Scored(),
        cases=[Case(row.id, name=row.id, metadata=row.values) for row in scorecard.rows],
        scorers=[Ranked(rows={row.id: row for row in scorecard.rows})],
        gate=RetrievalGate(lambda report: scorecard, baseline, config),
        mode="live",
        origin=Origin(warnings=list(scorecard.warnings)),
    )
    return run_suites([suite], store=None)

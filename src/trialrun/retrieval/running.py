"""Runs a query set on the one runner: a retriever is an agent, and a query is a case.

The run is not stored, or it would become the `latest` run of the user's agent.
"""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from trialrun.core.agent import Agent, Session
from trialrun.core.case import Case
from trialrun.core.errors import ConfigError, Problem
from trialrun.core.report import Report, Run
from trialrun.core.score import PASSED, Score, Scorer, ScoringContext, failed
from trialrun.core.transcript import Transcript
from trialrun.core.values import jsondata
from trialrun.engine.run.listener import Listener
from trialrun.retrieval.aliases import Aliases
from trialrun.retrieval.config import Baseline, Config
from trialrun.retrieval.corpus import Corpus, corpus_hash, load_corpus
from trialrun.retrieval.gate import RetrievalGate
from trialrun.retrieval.queries import Query, load_queries, query_set_hash
from trialrun.retrieval.retrievers.base import problem_with
from trialrun.retrieval.retrievers.choice import Retriever, retriever_for
from trialrun.retrieval.scorecard import Row, Scorecard, metadata, score_query
from trialrun.suite.facade import Origin, Suite
from trialrun.suite.running import run_suites

CONCURRENCY = 8
TIMEOUT_SECONDS = 60.0

RetrieverSpec = str | Callable[..., Any] | None


class _Asking(Agent):
    """Keeps each ranking as it came: a transcript has secrets taken out, which can alter an id."""

    runs_in_process = True

    def __init__(self, retriever: Retriever, queries: Sequence[Query], aliases: Aliases) -> None:
        self._retriever, self._id_of = retriever, aliases.id_of
        self._queries = {query.id: query for query in queries}
        self.rows: dict[str, Row] = {}

    def prepare(self) -> None:
        self._retriever.prepare()

    def secrets(self, env: Mapping[str, str]) -> Mapping[str, str]:
        return self._retriever.secrets(env)

    async def close(self) -> None:
        await self._retriever.close()

    async def play(self, session: Session) -> None:
        query = self._queries[session.trial.case.name]
        session.recorder.begin_turn(query.query)
        returned = await self._retriever.retrieve(query, session)
        self.rows[query.id] = score_query(query, returned, None, self._id_of)
        session.recorder.answer(jsondata.as_text(returned[:10]), returned)

    def rows_of(self, report: Report) -> Iterable[Row]:
        for query, trial in zip(self._queries.values(), report.trials, strict=True):
            if trial.error:
                yield score_query(query, (), trial.error.message, self._id_of)
            else:
                yield replace(self.rows[query.id], returned=trial.transcript.structured)


@dataclass(frozen=True, kw_only=True)
class Ranked(Scorer):
    """Marks for the shared reports the queries worth a look. Only the gate gives a verdict."""

    rows: Mapping[str, Row]
    name: str = "retrieval"

    stable_name = "Ranked"

    def score(self, transcript: Transcript, case: Case, ctx: ScoringContext | None) -> Score:
        row = self.rows[case.name]
        if row.query is None:
            return PASSED if any(row.values.values()) else failed("it scores 0 on every measure")
        faults = [f"{document} must not be in the top 5" for document in row.violations]
        if not row.values["p_at_1"]:
            faults.append("no relevant id comes first")
        if row.values["r_at_5"] < row.best["r_at_5"]:
            faults.append(f"the top 5 lacks {', '.join(row.missed)}")
        return failed("; ".join(faults)) if faults else PASSED


class Benchmark:
    """A query set, a corpus and a retriever that fit each other. Raises `ConfigError`."""

    def __init__(self, queries: str, root: str | None, retriever: RetrieverSpec) -> None:
        if root is None and retriever is None:
            raise ConfigError("there is nothing to search. Give a root, or a retriever.")
        decisions: list[Problem] = []
        self._queries, corpus = load_all(
            partial(load_queries, queries, warn=decisions.append),
            lambda: None if root is None else load_corpus(root),
        )
        self._retriever = retriever_for(retriever, corpus)
        self._aliases = corpus.aliases if corpus else Aliases()
        problems = self._retriever.problems(self._queries)
        if problems := problems + _contradictions(self._queries, self._aliases):
            raise ConfigError(
                problem._replace(file=problem.file or queries) for problem in problems
            )
        self.sources = [queries, *self._retriever.sources]
        self.warnings = [] if corpus is None else _warnings(self._queries, corpus)
        self.warnings += map(str, decisions)
        self._hashes = {
            "corpus_hash": None if root is None else corpus_hash(root),
            "query_set_hash": query_set_hash(queries),
        }

    def run(
        self,
        config: Config,
        baseline: Baseline | None,
        *,
        concurrency: int,
        timeout: float,
        listener: Listener | None = None,
    ) -> tuple[Scorecard, Run]:
        agent = _Asking(self._retriever, self._queries, self._aliases)
        scorecards: list[Scorecard] = []

        def scorecard_of(report: Report) -> Scorecard:
            scorecards.append(
                Scorecard(
                    rows=list(agent.rows_of(report)),
                    metadata=metadata(len(self._queries), **self._hashes),
                    warnings=self.warnings,
                    floored=config.floors,
                )
            )
            return scorecards[-1]

        suite = Suite(
            "retrieval",
            agent=agent,
            cases=[Case(q.query, name=q.id, file=q.file, line=q.line) for q in self._queries],
            scorers=[Ranked(rows=agent.rows)],
            gate=RetrievalGate(scorecard_of, baseline, config),
            mode="live",
            concurrency=concurrency,
            timeout=timeout,
            origin=Origin(sources=list(self.sources), warnings=list(self.warnings)),
        )
        run = run_suites([suite], store=None, listener=listener)
        return scorecards[-1], run


def run_benchmark(
    queries: str | os.PathLike[str],
    *,
    root: str | os.PathLike[str] | None = None,
    retriever: RetrieverSpec = None,
    config: Config | None = None,
    concurrency: int = CONCURRENCY,
    timeout: float = TIMEOUT_SECONDS,
) -> Scorecard:
    """Score a retriever, by default the built-in one over `root`. `timeout` is for each query.

    Bad input raises `ConfigError`. A query on which the retriever broke is in `errors`.
    """
    benchmark = Benchmark(os.fspath(queries), None if root is None else os.fspath(root), retriever)
    scorecard, run = benchmark.run(
        config or Config(), None, concurrency=concurrency, timeout=timeout
    )
    if run.interrupted:
        raise KeyboardInterrupt
    return scorecard


def load_all(*loaders: Callable[[], Any]) -> list[Any]:
    """What each gives, or one `ConfigError` with the problems of them all."""
    loaded, problems = [], []
    for load in loaders:
        try:
            loaded.append(load())
        except ConfigError as error:
            problems += error.problems
    if problems:
        raise ConfigError(problems)
    return loaded


def _contradictions(queries: Sequence[Query], aliases: Aliases) -> list[Problem]:
    return [
        problem_with(query, f"has '{name}' in must_not_return, and as relevant too. Keep one.")
        for query in queries
        for name in query.must_not_return
        if aliases.id_of(name) in map(aliases.id_of, query.wanted)
    ]


def _warnings(queries: Sequence[Query], corpus: Corpus) -> list[str]:
    return [*map(str, corpus.warnings)] + [
        f"query {query.id}: the {field} id '{document}' {corpus.aliases.complaint(document)}"
        for query in queries
        for field, ids in (("relevant", query.wanted), ("must_not_return", query.must_not_return))
        for document in ids
        if not corpus.aliases.resolve(document)
    ]

"""What `trialrun retrieval` was asked to do. Every file is read before a query is sent."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from trialrun.cli import exits
from trialrun.cli.retrieval_output import ScorecardOutput
from trialrun.core.errors import ConfigError, Problem
from trialrun.core.values.text import shorten
from trialrun.inputs.envfile import load_env_file
from trialrun.measures.grouping import grouped
from trialrun.retrieval.config import Baseline, Config, load_baseline, load_config, write_baseline
from trialrun.retrieval.gate import check
from trialrun.retrieval.render import render_decision, render_text
from trialrun.retrieval.run_files import as_run, measures_for, score_trec
from trialrun.retrieval.running import CONCURRENCY, TIMEOUT_SECONDS, Benchmark, load_all

ROOT, QUERIES = "eval/corpus", "eval/queries.json"
BASELINE, CONFIG = "eval/baseline.json", "eval/eval-config.json"
ERRORS_SHOWN = 5


@dataclass(frozen=True, kw_only=True)
class Request:
    root: str | None
    queries: str | None
    retriever: str | None
    concurrency: int | None
    timeout: float | None
    qrels: str | None
    run: str | None
    measures: Sequence[str]
    per_query: bool
    baseline: str | None
    config: str | None
    check: bool
    update_baseline: bool
    env_file: str | None

    def __post_init__(self) -> None:
        # An unset variable in a script must not bring in the default file.
        if blank := [name for name, value in vars(self).items() if value == ""]:
            raise ConfigError(f"--{blank[0].replace('_', '-')} is empty. Give it a path.")
        if self.check and self.update_baseline:
            raise ConfigError("--check and --update-baseline exclude each other. Give one of them.")
        if (self.qrels is None) != (self.run is None):
            raise ConfigError("--qrels and --run go together. Give both.")
        if self.measures and not self.is_trec:
            raise ConfigError("-m is for TREC files. Give --qrels and --run, or drop it.")
        for name in ("root", "queries", "retriever", "concurrency", "timeout"):
            if self.is_trec and getattr(self, name) is not None:
                raise ConfigError(f"--{name} has no use with --qrels and --run. Drop it.")

    @property
    def is_trec(self) -> bool:
        return self.qrels is not None

    @property
    def baseline_file(self) -> str:
        return self.baseline or BASELINE

    @property
    def config_file(self) -> str | None:
        """The default config serves where it exists, but not to merely score a TREC run."""
        wanted = self.check or self.update_baseline or not self.is_trec
        return self.config or (CONFIG if wanted and os.path.lexists(CONFIG) else None)

    @property
    def corpus_folder(self) -> str | None:
        wanted = not self.is_trec and (self.retriever is None or os.path.isdir(ROOT))
        return self.root or (ROOT if wanted else None)

    def read_config(self) -> Config:
        return load_config(self.config_file, trec=self.is_trec) if self.config_file else Config()

    def read_baseline(self) -> Baseline | None:
        return load_baseline(self.baseline_file, trec=self.is_trec) if self.check else None

    def read_benchmark(self) -> Benchmark | None:
        if self.is_trec:
            return None
        return Benchmark(self.queries or QUERIES, self.corpus_folder, self.retriever)


def carry_out(request: Request, reports: Mapping[str, Sequence[str]]) -> int:
    output = ScorecardOutput(reports)
    load_env_file(request.env_file or ".env", required=request.env_file is not None)
    # The retriever's code may change folder.
    baseline_path = os.path.abspath(request.baseline_file)
    benchmark, config, baseline = load_all(
        request.read_benchmark, request.read_config, request.read_baseline
    )
    inputs = [request.config or CONFIG, request.env_file or ".env", request.qrels, request.run]
    output.keep_apart(
        [*inputs, *(benchmark.sources if benchmark else ())],
        request.corpus_folder,
        request.baseline_file,
        updating=request.update_baseline,
    )
    if request.update_baseline:
        _refuse_other_kind(request)
    if request.check and request.config_file is None:
        output.warn([f"there is no {CONFIG}, so there are no floors, and the tolerance is 0"])
    run = None
    if benchmark is None:
        assert request.qrels is not None
        assert request.run is not None
        measures = measures_for(request.measures, config, baseline)
        scorecard = score_trec(request.qrels, request.run, measures=measures)
    else:
        with output.progress() as listener:
            scorecard, run = benchmark.run(
                config,
                baseline,
                concurrency=CONCURRENCY if request.concurrency is None else request.concurrency,
                timeout=TIMEOUT_SECONDS if request.timeout is None else request.timeout,
                listener=listener,
            )
    output.warn(scorecard.warnings)
    if run and run.interrupted:
        raise KeyboardInterrupt
    _name_errors(scorecard.errors)
    code = exits.UNDECIDED if scorecard.errors else exits.PASSED
    if baseline is not None:
        decision = check(scorecard, baseline, config)
        text, code = render_decision(decision), exits.FOR_VERDICT[decision.verdict]
    elif not request.update_baseline:
        text = render_text(scorecard, per_query=request.per_query)
    elif scorecard.errors:
        text = "trialrun retrieval: baseline not updated, because the retriever broke\n"
    else:
        write_baseline(scorecard, baseline_path)
        text = f"trialrun retrieval: baseline updated -> {request.baseline_file}\n"
    if request.per_query and (request.check or request.update_baseline):
        text = f"{render_text(scorecard, per_query=True)}\n{text}"
    make_run = partial(as_run, scorecard, config, baseline) if run is None else lambda: run
    return output.publish_scorecard(scorecard, make_run, text, code, checked=request.check)


def _refuse_other_kind(request: Request) -> None:
    """Both forms of the command have the same default baseline."""
    try:
        load_baseline(request.baseline_file, trec=not request.is_trec)
    except ConfigError:
        return
    kind = "a query set" if request.is_trec else "a TREC run"
    message = f"this is the baseline of {kind}. Give another --baseline."
    raise ConfigError(Problem(message, request.baseline_file))


def _name_errors(errors: Mapping[str, str]) -> None:
    alike = grouped((message, query) for query, message in errors.items())
    for message, queries in list(alike.items())[:ERRORS_SHOWN]:
        exits.complain(f"the retriever broke on {shorten(', '.join(queries))}: {message}")
    if len(alike) > ERRORS_SHOWN:
        exits.complain(f"{len(errors):,} queries have no result. See each with --json.")

"""Retrieval benchmarks: score the search that grounds an agent, and gate it."""

from trialrun.retrieval.config import load_baseline, load_config, write_baseline
from trialrun.retrieval.corpus import corpus_hash
from trialrun.retrieval.gate import Decision, check
from trialrun.retrieval.queries import Query, load_queries, query_set_hash
from trialrun.retrieval.render import render_decision, render_json, render_text
from trialrun.retrieval.run_files import score_trec
from trialrun.retrieval.running import run_benchmark
from trialrun.retrieval.scorecard import Scorecard

__all__ = [
    "Decision",
    "Query",
    "Scorecard",
    "check",
    "corpus_hash",
    "load_baseline",
    "load_config",
    "load_queries",
    "query_set_hash",
    "render_decision",
    "render_json",
    "render_text",
    "run_benchmark",
    "score_trec",
    "write_baseline",
]

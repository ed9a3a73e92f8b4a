"""The JSON report. Programs depend on it, so each field is spelled out here and never removed.

Every key is always there, as null where its value is unknown. Trials are written one a line, as
they are read.
"""

from collections.abc import Iterable
from typing import Any, TextIO

from trialrun.core.baseline import Comparison
from trialrun.core.report import Report, Run, ScorerSummary, Summary
from trialrun.core.results import GateResult, Reference, ScoreResult, TrialResult
from trialrun.core.transcript import Message, ToolCall, Usage
from trialrun.core.values import jsondata
from trialrun.reports.headline import headline

FORMAT = 1

Fields = dict[str, Any]


def write(run: Run, out: TextIO) -> None:
    _begin(out, _run(run), "suites")
    for index, report in enumerate(run.reports):
        out.write(",\n" if index else "\n")
        _begin(out, _suite(report), "trials")
        _items(out, map(_trial, report.trials))
        out.write("\n]}")
    out.write("\n]}\n")


def write_object(fields: Fields, out: TextIO) -> None:
    """The report of a command that has no run to show."""
    out.write(_text({"format": FORMAT, **fields}) + "\n")


def _text(fields: Fields) -> str:
    return jsondata.encode(fields).decode()


def _begin(out: TextIO, fields: Fields, last_key: str) -> None:
    """Write an object as far as the opening of the list that ends it."""
    out.write(f'{_text(fields)[:-1]},"{last_key}":[')


def _items(out: TextIO, items: Iterable[Fields]) -> None:
    for index, item in enumerate(items):
        out.write((",\n" if index else "\n") + _text(item))


def _run(run: Run) -> Fields:
    return {
        "format": FORMAT,
        "headline": headline(run),
        "run": run.id,
        "verdict": run.verdict,
        "interrupted": run.interrupted,
        "started_at": run.started_at,
        "finished_at": run.finished_at,
        "duration_s": run.duration_s,
        "version": run.version,
        "rescored_from": run.rescored_from,
        "shard": run.shard and {"index": run.shard[0], "of": run.shard[1]},
        "merged_from": list(run.merged_from),
    }


def _suite(report: Report) -> Fields:
    suite = report.suite
    return {
        "name": suite.name,
        "headline": headline(report),
        "verdict": report.verdict,
        "path": suite.path,
        "project": suite.project,
        "description": suite.description,
        "tags": suite.tags,
        "mode": suite.mode,
        "variants": suite.variants,
        "models": suite.models,
        "judges": suite.judges,
        "config_hash": suite.config_hash,
        "warnings": suite.warnings,
        "skipped_cases": suite.skipped,
        "summary": _summary(report.summary),
        "by_variant": {name: _summary(part) for name, part in report.by_variant.items()},
        "by_split": {
            variant: {split: _summary(part) for split, part in splits.items()}
            for variant, splits in report.by_split.items()
        },
        "source": "sealed-derived" if suite.unsealed else None,
        "by_scorer": {name: _scorer(part) for name, part in report.by_scorer.items()},
        "gates": [gate_fields(gate) for gate in report.gates],
        "in_rounds": suite.in_rounds,
        "comparisons": [comparison_fields(comparison) for comparison in report.comparisons],
    }


def _summary(summary: Summary) -> Fields:
    return {
        "cases": summary.cases,
        "trials": summary.trials,
        "passed": summary.passed,
        "failed": summary.failed,
        "errored": summary.errored,
        "skipped": summary.skipped,
        "pass_rate": summary.pass_rate,
        "cost_usd": summary.cost_usd,
        "pass_hat_k": {str(k): value for k, value in summary.pass_hat_k.items()},
        "pass_at_k": {str(k): value for k, value in summary.pass_at_k.items()},
        "latency_ms": summary.latency_ms,
        "evidence": summary.evidence,
        "known_cost_usd": summary.known_cost_usd,
        "judge_cost_usd": summary.judge_cost_usd,
        "spent_usd": summary.spent_usd,
        "pass_rate_interval": summary.pass_rate_interval,
        "pass_hat_k_interval": {str(k): ends for k, ends in summary.pass_hat_k_interval.items()},
        "flaky_cases": summary.flaky_cases,
        "extra_trials": summary.extra_trials,
    }


def _scorer(scorer: ScorerSummary) -> Fields:
    return {
        "count": scorer.count,
        "passed": scorer.passed,
        "failed": scorer.failed,
        "errored": scorer.errored,
        "mean": scorer.mean,
        "pass_rate": scorer.passed / scorer.count if scorer.count else None,
        "pass_rate_interval": scorer.pass_rate_interval,
    }


def comparison_fields(comparison: Comparison) -> Fields:
    return {
        "variant": comparison.variant,
        "paired": comparison.paired,
        "baseline_pass_rate": comparison.baseline_pass_rate,
        "pass_rate": comparison.pass_rate,
        "change": comparison.change,
        "interval": comparison.interval,
        "p_value": comparison.p_value,
        "rounds": comparison.rounds,
        "detectable_drop": comparison.detectable_drop,
        "broken_cases": comparison.broken_cases,
        "suspect_cases": comparison.suspect_cases,
        "fixed_cases": comparison.fixed_cases,
        "new_cases": comparison.new_cases,
        "removed_cases": comparison.removed_cases,
        "edited_cases": comparison.edited_cases,
        "changed_tools": [
            {"case": change.case, "before": change.before, "after": change.after}
            for change in comparison.changed_tools
        ],
        "baseline_cost_usd": comparison.baseline_cost_usd,
        "cost_usd": comparison.cost_usd,
        "baseline_latency_ms": comparison.baseline_latency_ms,
        "latency_ms": comparison.latency_ms,
    }


def gate_fields(gate: GateResult) -> Fields:
    return {
        "name": gate.name,
        "variant": gate.variant,
        "status": gate.status,
        "actual": gate.actual,
        "threshold": gate.threshold,
        "reason": gate.reason,
        "details": gate.details,
    }


def _trial(trial: TrialResult) -> Fields:
    transcript, error = trial.transcript, trial.error
    return {
        "case": trial.case,
        "variant": trial.variant,
        "repeat": trial.repeat,
        "status": trial.status,
        "evidence": trial.evidence,
        "output": transcript.output,
        "error": None if error is None else {"kind": error.kind, "message": error.message},
        "cost_usd": trial.cost_usd,
        "tool_calls": [_tool_call(call) for call in transcript.tool_calls],
        "scores": [_score(score) for score in trial.scores],
        "ran": trial.ran,
        "location": trial.location,
        "input": trial.input,
        "expected": trial.expected,
        "vars": trial.vars,
        "judge_cost_usd": trial.judge_cost_usd,
        "spent_usd": trial.spent_usd,
        "tags": trial.tags,
        "split": trial.split,
        "latency_ms": trial.latency_ms,
        "usage": None if transcript.usage is None else _usage(transcript.usage),
        "stop_reason": transcript.stop_reason,
        "gaps": [{"hides": gap.hides, "note": gap.note} for gap in transcript.gaps],
        "structured": transcript.structured,
        "metadata": transcript.metadata,
        "messages": [_message(message) for message in transcript.messages],
        "artifacts": transcript.artifacts,
        "extra": trial.extra,
        "baseline": None if trial.baseline is None else _reference(trial.baseline),
    }


def _reference(before: Reference) -> Fields:
    return {
        "answer": before.answer,
        "tools": before.tools,
        "passed": before.passed,
        "trials": before.trials,
    }


def _tool_call(call: ToolCall) -> Fields:
    return {
        "name": call.name,
        "arguments": call.arguments,
        "result": call.result,
        "is_error": call.is_error,
        "executed": call.executed,
        "step": call.step,
        "id": call.id,
        "turn": call.turn,
    }


def _score(score: ScoreResult) -> Fields:
    return {
        "scorer": score.scorer,
        "status": score.status,
        "value": score.value,
        "reason": score.reason,
        "threshold": score.threshold,
        "critical": score.critical,
        "turn": score.turn,
        "label": score.label,
        "details": score.details,
    }


def _usage(usage: Usage) -> Fields:
    return {
        "input_tokens": usage.input_tokens,
        "output_tokens": usage.output_tokens,
        "total_tokens": usage.total_tokens,
        "cached_input_tokens": usage.cached_input_tokens,
        "cache_write_tokens": usage.cache_write_tokens,
        "reasoning_tokens": usage.reasoning_tokens,
    }


def _message(message: Message) -> Fields:
    return {
        "role": message.role,
        "content": message.content,
        "tool_calls": [
            {"id": call.id, "name": call.name, "arguments": call.arguments}
            for call in message.tool_calls
        ],
        "tool_call_id": message.tool_call_id,
        "name": message.name,
        "is_error": message.is_error,
        "turn": message.turn,
    }

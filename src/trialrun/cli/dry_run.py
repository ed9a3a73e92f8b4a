"""`trialrun test --dry-run`: the plan, with no agent imported, no key needed and nothing stored."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from trialrun.cli.output import Output
from trialrun.core.errors import ConfigError, Problem
from trialrun.core.values.text import count
from trialrun.engine.planning.definition import Options
from trialrun.engine.planning.forecast import Forecast, forecast
from trialrun.engine.planning.limits import budget_problems
from trialrun.engine.planning.plan import Plan
from trialrun.engine.planning.selection import plan_suites
from trialrun.engine.run.shards import cut
from trialrun.reports.screen import Screen
from trialrun.suite.facade import Suite

ROWS_SHOWN = 100


def show_plan(
    suites: Sequence[Suite], options: Options, output: Output, reports: Mapping[str, Sequence[str]]
) -> int:
    if other := next((name for name, files in reports.items() if files and name != "json"), None):
        raise ConfigError(f"--dry-run has no results for --{other}. Use --json for the plan.")
    plans = plan_suites([suite.definition() for suite in suites], options)
    plans = plans if options.shard is None else cut(plans, options.shard)
    if problems := [
        Problem(message, plan.suite.origin.path)
        for plan in plans
        for message in budget_problems(plan, options.max_cost_usd)
    ]:
        raise ConfigError(problems)
    screen = Screen(output.terminal)
    described = [_describe(screen, plan) for plan in plans]
    screen.line("Dry run: nothing ran, so there is no verdict.", bold=True)
    return output.publish_object({"dry_run": True, "suites": described})


def _describe(screen: Screen, plan: Plan) -> dict[str, Any]:
    rows = forecast(plan)
    screen.line(plan.suite.name, (f"  {plan.mode} mode", "quiet"), bold=True)
    for warning in plan.warnings:
        screen.paragraph(("Warning: ", "error"), warning)
    screen.table(
        [
            [row.case, row.variant, count(row.trials, "trial"), _calls([row])]
            for row in rows[:ROWS_SHOWN]
        ]
    )
    if len(rows) > ROWS_SHOWN:
        screen.line(f"  ... and {len(rows) - ROWS_SHOWN:,} more. --json lists them all.")
    tally = f"{count(len(plan.cases), 'case')}, {count(plan.trial_count, 'trial')}"
    screen.line(f"{tally}: {_calls(rows)}, before any retries")
    screen.line()
    return {
        "name": plan.suite.name,
        "mode": plan.mode,
        "cases": len(plan.cases),
        "trials": plan.trial_count,
        "skipped_cases": plan.skipped,
        "plan": [asdict(row) for row in rows],
    }


def _calls(rows: Sequence[Forecast]) -> str:
    known = [row for row in rows if row.least_model_calls is not None]
    least = sum(row.least_model_calls or 0 for row in known)
    most = sum(row.most_model_calls or 0 for row in known)
    parts = []
    if known:
        parts.append(("" if least == most else f"{least:,} to ") + count(most, "model call"))
    if len(known) < len(rows):
        parts.append("the agent's own calls")
    if judged := sum(row.judge_calls for row in rows):
        parts.append(count(judged, "judge call"))
    return " and ".join(parts)

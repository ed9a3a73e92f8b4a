"""Runs suites as one run, or scores an earlier run again."""

import asyncio
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from trialrun.core.errors import ConfigError
from trialrun.core.http import Http
from trialrun.core.report import Report, Run
from trialrun.core.secrets import Secrets
from trialrun.engine.definition import Options as Options
from trialrun.engine.limits import Limits
from trialrun.engine.listener import Listener
from trialrun.engine.loop import run_blocking
from trialrun.engine.plan import Plan
from trialrun.engine.playing import play
from trialrun.engine.run_format import Selection
from trialrun.engine.runner import Runner
from trialrun.engine.selection import plan_suites, prepare
from trialrun.engine.store import RunWriter, StoreOption
from trialrun.engine.stored import RunFile
from trialrun.providers.client import secrets_of
from trialrun.providers.transport import Transport
from trialrun.reports.page_data import digest_of

if TYPE_CHECKING:
    from trialrun.engine.rescoring import StoredSource
    from trialrun.suite.facade import Suite

_DEFAULTS = Options()


def run_suites(
    suites: Sequence["Suite"],
    options: Options = _DEFAULTS,
    *,
    store: StoreOption = True,
    http: Http | None = None,
    listener: Listener | None = None,
) -> Run:
    """Raises `ConfigError` before anything runs. After Ctrl-C, the run is `interrupted`."""
    # Before the loop starts, since an agent's module may run a loop of its own at import.
    plans = plan_suites([suite.definition() for suite in suites], options)
    prepare(plans, options)
    return run_blocking(partial(_run, plans, options, store, http, listener, None))


async def run_suites_async(
    suites: Sequence["Suite"], options: Options, *, store: StoreOption, http: Http | None
) -> Run:
    plans = plan_suites([await suite.definition_async() for suite in suites], options)
    prepare(plans, options)
    return await _run(plans, options, store, http, None, None, asyncio.Event())


async def _run(
    plans: Sequence[Plan],
    options: Options,
    store: StoreOption,
    http: Http | None,
    listener: Listener | None,
    earlier: "StoredSource | None",
    stop: asyncio.Event,
) -> Run:
    transport = Transport()
    http = http or transport
    selection = Selection(
        options.keyword,
        list(options.tags),
        list(options.splits),
        list(options.variants),
        sorted(options.names),
    )
    secrets = secrets_in_plans(plans)
    runner = Runner(
        secrets=secrets,
        writer=RunWriter(
            store, secrets, selection, earlier.run_id if earlier else None, digester=digest_of
        ),
        source=earlier or play,
        http=http,
        limits=Limits(options.max_cost_usd),
        listener=listener,
        stop=stop,
    )
    try:
        return await runner.run(plans)
    finally:
        await transport.close()


def rescore_run(run: Run, suites: Sequence["Suite"], *, listener: Listener | None = None) -> Run:
    """Score a run's transcripts with the suites' present checks, as a new run. No agent runs."""
    from trialrun.engine.rescoring import StoredSource

    options, pairs = replan(run, suites)
    plans = [plan for plan, _ in pairs]
    source = StoredSource(run.id, pairs)
    prepare(plans, options, agents=False)
    return run_blocking(partial(_run, plans, options, True, None, listener, source))


def replan(run: Run, suites: Sequence["Suite"]) -> tuple[Options, list[tuple[Plan, Report]]]:
    """Plan the present suites with a run's selection. Each plan comes with its stored report."""
    assert run.file is not None
    selection = RunFile(Path(run.file)).header().selection
    options = Options(
        keyword=selection.keyword,
        tags=selection.tags,
        splits=selection.splits,
        variants=selection.variants,
        names=frozenset(selection.names),
    )
    chosen = [_suite_named(report.name, report.suite.path, suites) for report in run.reports]
    definitions = [suite.definition() for suite in chosen]
    plans = plan_suites(definitions, options)
    reports = {id(d): report for d, report in zip(definitions, run.reports, strict=True)}
    return options, [(plan, reports[id(plan.suite)]) for plan in plans]


def _suite_named(name: str, path: str | None, suites: Sequence["Suite"]) -> "Suite":
    named = [suite for suite in suites if suite.name == name]
    if not named:
        found = ", ".join(f"'{suite.name}'" for suite in suites)
        raise ConfigError(f"the run has the suite '{name}', but found {found}. Give its --suite.")
    return next((suite for suite in named if suite.origin.path == path), named[0])


def secrets_in_plans(plans: Sequence[Plan]) -> Secrets:
    env: dict[str, str] = {}
    declared: dict[str, str] = {}
    for plan in plans:
        env.update(plan.suite.env)
        for agent in plan.agents():
            declared.update(agent.secrets(plan.suite.env))
        for model in filter(None, (*plan.models(), plan.suite.judge)):
            declared.update(secrets_of(model, plan.suite.env))
    return Secrets(env, declared, [regex for plan in plans for regex in plan.suite.replay.redact])

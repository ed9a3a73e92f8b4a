"""Runs suites as one run, or scores an earlier run again."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from trialrun.core.errors import ConfigError
from trialrun.core.http import Http
from trialrun.core.report import Report, Run
from trialrun.core.values.secrets import Secrets
from trialrun.engine.planning import provenance
from trialrun.engine.planning.definition import Options as Options
from trialrun.engine.planning.limits import Limits
from trialrun.engine.planning.plan import Plan
from trialrun.engine.planning.provenance import Tracker
from trialrun.engine.planning.selection import plan_suites, prepare
from trialrun.engine.run.listener import Listener
from trialrun.engine.run.runner import Runner
from trialrun.engine.store.locations import StoreOption, file_for
from trialrun.engine.store.reader import RunFile
from trialrun.engine.store.settings import options_of, selection_of, settings_of
from trialrun.engine.store.writer import RunWriter, new_header
from trialrun.engine.trial.agent_step import run_agent
from trialrun.engine.trial.executor import Executor, LocalExecutor
from trialrun.providers.client import secrets_of
from trialrun.reports.page_data import digest_of
from trialrun.system.event_loop import run_blocking
from trialrun.system.transport import Transport

if TYPE_CHECKING:
    from trialrun.engine.run.resuming import Resumed
    from trialrun.engine.trial.rescoring import StoredSource
    from trialrun.suite.facade import Suite

# Connects to other processes, before anything is stored. The event is set by Ctrl-C.
ExecutorMaker = Callable[
    [Sequence[Plan], Options, asyncio.Event], AbstractAsyncContextManager[Executor]
]

_DEFAULTS = Options()


def run_suites(
    suites: Sequence["Suite"],
    options: Options = _DEFAULTS,
    *,
    store: StoreOption = True,
    http: Http | None = None,
    listener: Listener | None = None,
    resumed: "Resumed | None" = None,
    elsewhere: ExecutorMaker | None = None,
) -> Run:
    """Raises `ConfigError` before anything runs. After Ctrl-C, the run is `interrupted`."""
    # Before the loop starts, since an agent's module may run a loop of its own at import.
    plans = plan_suites([suite.definition() for suite in suites], options)
    prepare(plans, options)
    request = _Request(plans, options, store, http, listener, resumed=resumed, elsewhere=elsewhere)
    request.paths = [suite.origin.path for suite in suites]
    return run_blocking(request.run)


async def run_suites_async(
    suites: Sequence["Suite"], options: Options, *, store: StoreOption, http: Http | None
) -> Run:
    plans = plan_suites([await suite.definition_async() for suite in suites], options)
    prepare(plans, options)
    paths = [suite.origin.path for suite in suites]
    return await _Request(plans, options, store, http, paths=paths).run(asyncio.Event())


@dataclass(slots=True)
class _Request:
    """`whole` is prepared, and not yet cut down to a shard."""

    whole: Sequence[Plan]
    options: Options
    store: StoreOption
    http: Http | None
    listener: Listener | None = None
    paths: Sequence[str | None] = (None,)
    rescored: "StoredSource | None" = None
    resumed: "Resumed | None" = None
    elsewhere: ExecutorMaker | None = None

    async def run(self, stop: asyncio.Event) -> Run:
        options = self.options
        # A rescoring's plans are cut already.
        plans = self.whole if self.rescored else _shard_of(self.whole, options)
        secrets = secrets_in_plans(self.whole)
        # Only a suite in a file can be loaded again, to be resumed or merged.
        tracker = Tracker(self.whole) if self.store and all(self.paths) else None
        if self.resumed is not None and tracker is not None:
            self.resumed.require_unchanged(tracker)
        transport = Transport()
        here = nullcontext(
            LocalExecutor(
                self.http or transport,
                secrets,
                self.rescored or run_agent,
                watches_imports=tracker is not None,
            )
        )
        try:
            async with self.elsewhere(plans, options, stop) if self.elsewhere else here as executor:
                runner = Runner(
                    writer=self._writer(plans, secrets, tracker),
                    executor=executor,
                    limits=Limits(options.max_cost_usd),
                    listener=self.listener,
                    stop=stop,
                    tracker=tracker,
                    attempts=self.resumed.attempts if self.resumed else (),
                )
                return await runner.run(plans)
        finally:
            await transport.close()

    def _writer(
        self, plans: Sequence[Plan], secrets: Secrets, tracker: Tracker | None
    ) -> RunWriter:
        options, resumed = self.options, self.resumed
        header = resumed.header if resumed else new_header(selection_of(options))
        header.rescored_from = self.rescored.run_id if self.rescored else None
        records: dict[str, object] = {}
        if tracker is not None:
            header.settings = settings_of(options, list(dict.fromkeys(filter(None, self.paths))))
            records[provenance.RECORD] = tracker.provenance
        file = resumed.file if resumed else file_for(self.store, header.id)
        writer = RunWriter(file, header, secrets, digester=digest_of)
        if resumed:
            writer.reopen(records)
            return writer
        if options.shard and tracker is not None:
            from trialrun.engine.run.shards import records_of

            records |= records_of(self.whole, plans)
        writer.begin([(plan.info(), writer.case_rows(plan)) for plan in plans], records)
        return writer


def _shard_of(plans: Sequence[Plan], options: Options) -> Sequence[Plan]:
    if options.shard is None:
        return plans
    from trialrun.engine.run.shards import cut

    return cut(plans, options.shard)


def rescore_run(run: Run, suites: Sequence["Suite"], *, listener: Listener | None = None) -> Run:
    """Score a run's transcripts with the suites' present checks, as a new run. No agent runs."""
    from trialrun.engine.trial.rescoring import StoredSource

    options, pairs = replan(run, suites)
    plans = [plan for plan, _ in pairs]
    source = StoredSource(run.id, pairs)
    prepare(plans, options, agents=False)
    return run_blocking(_Request(plans, options, True, None, listener, rescored=source).run)


def replan(run: Run, suites: Sequence["Suite"]) -> tuple[Options, list[tuple[Plan, Report]]]:
    """Plan the present suites with a run's selection. Each plan comes with its stored report."""
    assert run.file is not None
    options = options_of(RunFile(Path(run.file)).header().selection)
    chosen = [suite_named(report.name, report.suite.path, suites) for report in run.reports]
    definitions = [suite.definition() for suite in chosen]
    plans = _shard_of(plan_suites(definitions, options), options)
    reports = {id(d): report for d, report in zip(definitions, run.reports, strict=True)}
    return options, [(plan, reports[id(plan.suite)]) for plan in plans]


def suite_named(name: str, path: str | None, suites: Sequence["Suite"]) -> "Suite":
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

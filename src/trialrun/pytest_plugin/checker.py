"""One case inside an ordinary test. No two checks share a recording."""

import asyncio
from collections import Counter
from collections.abc import Mapping, Sequence

import pytest

from trialrun.core.case import Case, require_type
from trialrun.core.errors import ConfigError
from trialrun.core.model import Model
from trialrun.core.report import Run
from trialrun.core.transcript import Transcript
from trialrun.core.values.commands import command_line
from trialrun.engine.planning.plan import content_name
from trialrun.engine.store.run_format import StoreError
from trialrun.pytest_plugin.environment import as_typed, chosen_mode, load_env
from trialrun.pytest_plugin.failures import explain_gates, explain_trials, fail, one_line
from trialrun.pytest_plugin.properties import RAN
from trialrun.replay.cassettes.cassette import file_name
from trialrun.reports.explain import Explainer
from trialrun.suite.facade import AgentLike, Origin, Suite
from trialrun.suite.running import Options, run_suites, run_suites_async


class Checker:
    """The `trialrun` fixture. `judge` and `replay` are as for `Suite`."""

    def __init__(self, test: pytest.Item) -> None:
        self._test = test
        self._checked: Counter[str] = Counter()
        # A run sets and restores variables of the whole process.
        self._one_at_a_time = asyncio.Lock()
        try:
            load_env(test.config)
        except ConfigError as error:
            fail(str(error))

    def check(
        self,
        agent: AgentLike,
        case: Case,
        *,
        judge: Model | None = None,
        replay: Mapping[str, Sequence[str]] | None = None,
    ) -> Transcript:
        """Fails the test unless every trial of the case passes. Returns the first's transcript."""
        __tracebackhide__ = True
        try:
            run = run_suites([self._suite(agent, case, judge, replay)], store=None)
        except (ConfigError, StoreError) as error:
            fail(str(error))
        return self._conclude(run)

    async def check_async(
        self,
        agent: AgentLike,
        case: Case,
        *,
        judge: Model | None = None,
        replay: Mapping[str, Sequence[str]] | None = None,
    ) -> Transcript:
        """The same, on the test's loop: use it where the agent holds that loop's connections."""
        __tracebackhide__ = True
        try:
            suite = self._suite(agent, case, judge, replay)
            async with self._one_at_a_time:
                run = await run_suites_async([suite], Options(), store=None, http=None)
        except (ConfigError, StoreError) as error:
            fail(str(error))
        return self._conclude(run)

    def _suite(
        self,
        agent: AgentLike,
        case: Case,
        judge: Model | None,
        replay: Mapping[str, Sequence[str]] | None,
    ) -> Suite:
        __tracebackhide__ = True
        require_type(case, Case, "case", "a Case, as in check(agent, Case(...))")
        if case.skip:
            pytest.skip("the case is marked skip")
        test = self._test
        # Not the node id, which changes with the root folder and with xdist's groups.
        classes = [node.name for node in test.listchain() if isinstance(node, pytest.Class)]
        test_id = "::".join([*classes, test.name])
        recordings = test.path.with_suffix(".cassettes")
        folder = recordings / file_name(test_id).removesuffix(".json")
        name = str(case.name) or content_name(case)
        self._checked[name] += 1
        if self._checked[name] > 1:
            folder /= str(self._checked[name])
        offline = case.script or any(recordings.rglob("*.json"))
        node = f"{as_typed(test.config, test.path)}::{test_id}"
        record = command_line(node, "--trialrun-mode=record", program="pytest")
        return Suite(
            test_id,
            agent=agent,
            cases=[case],
            judge=judge,
            replay=replay,
            cassettes=folder,
            mode=chosen_mode(test.config) or ("replay" if offline else "live"),
            origin=Origin(folder=str(test.path.parent), record_command=record),
        )

    def _conclude(self, run: Run) -> Transcript:
        __tracebackhide__ = True
        if run.interrupted:
            raise KeyboardInterrupt
        report, file = run.reports[0], as_typed(self._test.config, self._test.path)
        notes = [f"Mode: {report.suite.mode}.", *(f"Warning: {w}" for w in report.suite.warnings)]
        self._test.user_properties += [(RAN, one_line(f"{file}: {note}")) for note in notes]
        if any(trial.status != "pass" for trial in report.outcomes):
            fail(explain_trials(run, Explainer(run, report), range(len(report.outcomes))))
        if not report.passed:
            fail(explain_gates(run))
        return report.trials[0].transcript

"""A suite's items only read one run of it. A failing case is excused by passing gates alone."""

import copy
from collections.abc import Iterator
from contextlib import chdir
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import pytest

from trialrun.core.case import Case
from trialrun.core.errors import ConfigError
from trialrun.core.report import Run
from trialrun.core.values.text import count, visible
from trialrun.engine.planning.plan import Plan
from trialrun.engine.planning.selection import plan_suites
from trialrun.engine.store.run_format import StoreError
from trialrun.measures.grouping import grouped
from trialrun.pytest_plugin.environment import as_typed, chosen_mode, load_env
from trialrun.pytest_plugin.failures import explain_gates, explain_trials, fail, headline, one_line
from trialrun.pytest_plugin.once import CUT_SHORT, run_once
from trialrun.pytest_plugin.properties import HELD_BACK, RAN, SHARED_FOLDER
from trialrun.reports.explain import Explainer
from trialrun.suite.discovery import find_suites
from trialrun.suite.facade import Suite
from trialrun.suite.running import Options, run_suites

_BY_FILE = pytest.StashKey[dict[Path, list["CollectedSuite"]]]()
_BY_SUITE = pytest.StashKey[dict[Suite, "CollectedSuite"]]()


@dataclass(frozen=True, slots=True)
class Results:
    run: Run
    explainer: Explainer
    # By case, where its trials are in the report.
    places: dict[str, list[int]]
    note: str


class CollectedSuite:
    """One suite, and the one run that all its items share."""

    def __init__(self, suite: Suite, key: str, session: pytest.Session) -> None:
        self._key, self._session, self._config = key, session, session.config
        self._options = Options(mode=chosen_mode(self._config))
        definition = suite.definition()
        self.plan = plan_suites([definition], self._options)[0]
        self._suite = copy.copy(suite)
        # A function that gives the cases might give others the second time.
        self._suite.cases = list(definition.cases)
        self._results: Results | str | None = None

    @cached_property
    def _selected(self) -> list["SuiteItem"]:
        """The suite's selected items: the same in every xdist worker, as each collects all."""
        ours = [i for i in self._session.items if isinstance(i, SuiteItem) and i.suite is self]
        return [item for item in ours if not item.get_closest_marker("skip")]

    @cached_property
    def has_gates(self) -> bool:
        return any(isinstance(item, GatesItem) for item in self._selected)

    @cached_property
    def part(self) -> frozenset[str]:
        """The selected cases, or none for the whole suite, which the gates alone also ask for."""
        names = frozenset(item.case.name for item in self._selected if isinstance(item, CaseItem))
        return names if len(names) < len(self.plan.cases) else frozenset()

    def results(self) -> Results:
        if self._results is None:
            # If anything else is raised, such as a test's timeout, no item starts a second run.
            self._results = CUT_SHORT
            try:
                self._results = self._read(self._run())
            except ConfigError as error:
                self._results = str(error)
        if isinstance(self._results, str):
            fail(self._results)
        return self._results

    def _run(self) -> Run:
        folder = getattr(self._config, "workerinput", {}).get(SHARED_FOLDER)
        run = run_once(folder, self._key, self._start) if folder else self._start()
        if run.interrupted:
            raise KeyboardInterrupt
        return run

    def _start(self) -> Run:
        with chdir(self._config.invocation_params.dir):
            try:
                return run_suites([self._suite], replace(self._options, names=self.part))
            except StoreError as error:
                raise ConfigError(str(error)) from None

    def _read(self, run: Run) -> Results:
        report = run.reports[0]
        places = grouped((trial.case, place) for place, trial in enumerate(report.outcomes))
        summary, verdict = report.summary, report.verdict.upper().replace("_", " ")
        if self.part:
            verdict = f"{len(self.part):,} of {count(len(self.plan.cases), 'case')} selected"
        lines = [
            f"{report.name}: {verdict}, {summary.passed:,} of {count(summary.trials, 'trial')} "
            f"passed. Mode: {report.suite.mode}. Run {run.id}",
            *(f"  Warning: {warning}" for warning in report.suite.warnings),
        ]
        return Results(run, Explainer(run, report), places, "\n".join(map(one_line, lines)))


class SuiteFile(pytest.File):
    def collect(self) -> Iterator[pytest.Item]:
        try:
            suites = self._load()
        except ConfigError as error:
            raise self.CollectError(visible(str(error), "terminal")) from None
        taken: set[str] = set()
        for suite in suites:
            prefix = f"{suite.plan.suite.name}/" if len(suites) > 1 else ""
            gates = _free_name(f"{prefix}gates", taken)
            items: list[SuiteItem] = [
                CaseItem.from_parent(
                    self, name=_free_name(prefix + p.case.name, taken), suite=suite, case=p.case
                )
                for p in suite.plan.whole
            ]
            items.append(GatesItem.from_parent(self, name=gates, suite=suite))
            if reason := self._reason_to_hold_back(suite.plan):
                skip = pytest.mark.skip(reason=reason)
                for item in items:
                    item.add_marker(skip)
                    item.user_properties.append((HELD_BACK, reason))
            yield from items

    def _load(self) -> list[CollectedSuite]:
        """pytest may collect a file twice, and one file may import another's suite."""
        by_file = self.config.stash.setdefault(_BY_FILE, {})
        by_suite = self.config.stash.setdefault(_BY_SUITE, {})
        if (file := self.path.resolve()) not in by_file:
            load_env(self.config)
            with chdir(self.config.invocation_params.dir):
                suites = find_suites([as_typed(self.config, self.path)], chosen_mode(self.config))
                for index, suite in enumerate(suites):
                    if suite not in by_suite:
                        by_suite[suite] = CollectedSuite(suite, f"{file}:{index}", self.session)
            by_file[file] = [by_suite[suite] for suite in suites]
        return by_file[file]

    def _reason_to_hold_back(self, plan: Plan) -> str | None:
        """Nobody who types a plain `pytest` expects a bill."""
        asked = chosen_mode(self.config) is not None or self.session.isinitpath(self.path)
        if asked or plan.mode == "replay" or _only_reads_logs(plan):
            return None
        return one_line(
            f"{plan.suite.name}: NOT RUN, since it could call a real model. Name "
            f"{as_typed(self.config, self.path)}, or give --trialrun-mode={plan.mode}."
        )


def _only_reads_logs(plan: Plan) -> bool:
    kinds = {v.agent.evidence(p.case, "live") for p in plan.cases for v in p.variants.values()}
    checks = (check for planned in plan.cases for check in planned.checks)
    return kinds == {"logged"} and not any(check.scorer.may_call_model for check in checks)


def _free_name(wanted: str, taken: set[str]) -> str:
    """A name that a node id can select: `::` and brackets mean something there."""
    name = base = one_line(wanted).replace("::", "..").replace("[", "(").replace("]", ")")
    number = 1
    while name in taken:
        number += 1
        name = f"{base}-{number}"
    taken.add(name)
    return name


class SuiteItem(pytest.Item):
    def __init__(self, *, suite: CollectedSuite, **options: Any) -> None:
        super().__init__(**options)
        self.suite = suite

    def results(self) -> Results:
        results = self.suite.results()
        self.user_properties.append((RAN, results.note))
        return results

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.name


class CaseItem(SuiteItem):
    def __init__(self, *, case: Case, **options: Any) -> None:
        super().__init__(**options)
        self.case = case
        self.extra_keyword_matches.update(case.tags)
        if case.skip:
            self.add_marker(pytest.mark.skip(reason="the case is marked skip"))

    def runtest(self) -> None:
        results = self.results()
        run, places = results.run, results.places.get(self.case.name)
        if not places:
            fail("this case has no trial in the suite's run, so evidence is missing.")
        if all(run.reports[0].outcomes[place].status == "pass" for place in places):
            return
        if self.suite.has_gates and run.verdict == "pass":
            pytest.xfail(f"the gates tolerate it: {headline(run, results.explainer, places)}")
        fail(explain_trials(run, results.explainer, places))


class GatesItem(SuiteItem):
    def runtest(self) -> None:
        run = self.results().run
        if run.verdict != "pass":
            fail(explain_gates(run))
        if part := self.suite.part:
            pytest.skip(f"the gates hold for {count(len(part), 'selected case')}, not the suite")

"""A plan file becomes an `AssetPlan`, or one error with every problem.

It has no key for a size or a result: those come from the assets' files and from a stored run.
"""

import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, TypeVar

from trialrun.assets.containers import read_asset
from trialrun.assets.plans.budget import BUDGET, Budget
from trialrun.assets.plans.consumer_index import ConsumerIndex
from trialrun.assets.plans.plan import AssetPlan
from trialrun.assets.plans.plan_inputs import files_for
from trialrun.assets.plans.promotion import candidate_in
from trialrun.assets.plans.route_cards import RouteCard
from trialrun.assets.plans.routing import OVERRIDES, POLICIES, REVIEW
from trialrun.core.errors import ConfigError, Problem
from trialrun.core.report import Run
from trialrun.core.values.text import suggest
from trialrun.engine.store.runs import list_runs, open_run
from trialrun.inputs.located import LocatedMap, unlocated
from trialrun.inputs.shapes import Either, ListOf, MapOf, Number, Place, Reading, Record, Text
from trialrun.inputs.text import as_warning, read_text
from trialrun.inputs.validation import read_shape
from trialrun.inputs.yamlfile import parse_yaml

T = TypeVar("T")

_SUFFIXES = (".md", ".txt", ".json", ".kdna")
_PLAN = Record(
    {
        "plan": (Number(1, 1, whole=True), "The format's version."),
        "task": (Text(), "The operation to check."),
        "policies": (POLICIES, "The domains of each operation."),
        "overrides": (OVERRIDES, "By domain, false to skip it, or another weight."),
        "routeCards": (ListOf(Text(), single=True), "Files, applied in order."),
        "consumerIndex": (Text(), "A file."),
        "assets": (Either(Text(), MapOf(Text())), "Each domain's file, or a folder of them."),
        "budget": (BUDGET, "A profile or limits; interactive unless set."),
        "maxSources": (Number(1, whole=True), "The primary and advisors in all; 3 unless set."),
        "shape": (Text(), "How the context is laid out."),
        "review": (REVIEW, "How far review has got."),
        "run": (Text(), "A stored run: latest, an id or a file."),
        "suite": (Text(), "Which of the run's suites, if it has several."),
        "variant": (Text(), "Which of its variants, if it has several."),
    },
    required=["task"],
)


def load_plan(path: str | os.PathLike[str], *, run: str | None = None) -> AssetPlan:
    """Paths in the file start from its folder. `run` stands in for the file's own."""
    file, problems = os.fspath(path), list[Problem]()
    written = parse_yaml(read_text(file, as_warning), file, problems)
    if not isinstance(written, LocatedMap) or "plan" not in written:
        raise ConfigError(Problem("this is not a plan. A plan starts with 'plan: 1'.", file, 1))
    fields = unlocated(read_shape(_PLAN, written, "", file, written.line, problems))
    at = Place(Reading(_PLAN, file, problems), "", written.line)
    files = _Files(file, written, at)
    cards = [files.load("routeCards", RouteCard.load, one) for one in fields.get("routeCards", ())]
    index = fields.get("consumerIndex")
    plan = AssetPlan(
        task=fields["task"],
        policies=fields.get("policies", {}),
        overrides=fields.get("overrides", {}),
        route_cards=[card for card in cards if card],
        consumer_index=files.load("consumerIndex", ConsumerIndex.load, index) if index else None,
        budget=Budget.of(fields.get("budget", "interactive")),
        max_sources=fields.get("maxSources", 3),
        shape=fields.get("shape"),
        review=fields.get("review"),
        run=open_run(run) if run else files.attempt("run", files.run, fields.get("run")),
        suite=fields.get("suite"),
        variant=fields.get("variant"),
    )
    route = files.attempt("task", plan.route) if plan.policies else None
    if route and all(cards):
        _check_overrides(plan, written, at)
    if plan.run:
        files.attempt("run", candidate_in, plan.run, plan.suite, plan.variant)
    texts = files.texts(fields.get("assets", {}), list(route.domains) if route else [])
    if problems:
        raise ConfigError(problems)
    return replace(plan, assets=texts, sources=files.sources)


def _check_overrides(plan: AssetPlan, written: LocatedMap, at: Place) -> None:
    """A misspelt override would leave on a domain that was meant to be off."""
    routes = [plan.route(operation) for operation in plan.policies]
    known = dict.fromkeys(name for route in routes for name in (*route.domains, *route.skipped))
    for name in plan.overrides:
        if name not in known:
            place = at.key("overrides", written).key(name, written["overrides"])
            place.refuse(f"is in no policy or route card. {suggest(name, known)}")


class _Files:
    """Reads the files that a plan names, and reports each problem where it can be mended."""

    def __init__(self, file: str, written: LocatedMap, at: Place) -> None:
        self.sources = [file]
        self._folder, self._written, self._at = os.path.dirname(file), written, at

    def attempt(self, key: str, step: Callable[..., T], *arguments: Any) -> T | None:
        try:
            return step(*arguments)
        except ConfigError as error:
            for problem in error.problems:
                if problem.file:
                    self._at.reading.problems.append(problem)
                else:
                    self._at.key(key, self._written).report(f"{key}: {problem.message}")
            return None

    def load(self, key: str, reader: Callable[[str], T], name: str) -> T | None:
        self.sources.append(path := os.path.join(self._folder, name))
        return self.attempt(key, reader, path)

    def run(self, reference: str | None) -> Run | None:
        if reference is None or (reference == "latest" and not list_runs()):
            return None
        beside = os.path.join(self._folder, reference)
        return open_run(beside if reference != "latest" and os.path.isfile(beside) else reference)

    def texts(self, assets: str | Mapping[str, str], routed: list[str]) -> dict[str, str]:
        if isinstance(assets, str):
            found = {name: self.attempt("assets", self._find, name, assets) for name in routed}
            paths = {name: path for name, path in found.items() if path}
        else:
            paths = {name: os.path.join(self._folder, path) for name, path in assets.items()}
        self.sources += paths.values()
        read = {name: self.attempt("assets", read_asset, path) for name, path in paths.items()}
        return {name: asset.text for name, asset in read.items() if asset}

    def _find(self, domain: str, named: str) -> str | None:
        if not os.path.isdir(folder := os.path.join(self._folder, named)):
            raise ConfigError(f"{folder} is not a folder. Name one, or give each domain its file.")
        files = files_for(domain, folder, _SUFFIXES)
        if len(files) > 1:
            raise ConfigError(f"'{domain}' could be {' or '.join(files)}. Keep one.")
        return next(iter(files), None)

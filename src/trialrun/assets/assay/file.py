"""An assay file becomes a suite whose variants are the arms. What is unobservable is refused."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from trialrun.agents.command import CommandAgent
from trialrun.agents.model import ModelAgent
from trialrun.agents.python import PythonAgent
from trialrun.assets.assay import data as data
from trialrun.assets.assay.arm import Arm
from trialrun.assets.assay.data import AssetAssay, ClusterAssay, checked
from trialrun.assets.assay.observations import ROLES, AssayGate, role_name, role_of
from trialrun.assets.assay.shape import ASSAY_FILE
from trialrun.assets.containers import LoadedAsset, read_asset
from trialrun.core.agent import Agent
from trialrun.core.case import Case
from trialrun.core.errors import ConfigError, Problem
from trialrun.core.report import Assayed
from trialrun.core.values.text import suggest
from trialrun.engine.planning.plan import PlannedCase, Planner
from trialrun.inputs.located import LocatedMap, unlocated
from trialrun.inputs.shapes import Place
from trialrun.inputs.text import read_text
from trialrun.inputs.yamlfile import parse_yaml
from trialrun.scorers._budget import Budget
from trialrun.suite.facade import Suite
from trialrun.suite.file.cases import CaseBuilder
from trialrun.suite.file.source import attempt
from trialrun.suite.loader import Extension, load_extended, load_suite

ASSAY_FILES = ("assay.yaml", "*.assay.yaml", "assay.yml", "*.assay.yml")


def load_assay(path: str) -> Suite:
    """Reads the assets too, once: the bytes that are hashed are those that the arms get."""
    return load_extended(path, Extension(ASSAY_FILE, _finish))


def load_suite_or_assay(path: str) -> Suite:
    is_assay = re.search(r"""^(\{.*)?["']?assay["']?\s*:""", read_text(path), re.MULTILINE)
    return load_assay(path) if is_assay else load_suite(path)


def _finish(suite: Suite, fields: LocatedMap, builder: CaseBuilder, at: Place) -> None:
    if "gates" in fields:
        at.key("gates", fields).refuse("has no effect in an assay. Use assay.thresholds.")
    if "assay" not in fields and not at.reading.problems:
        at.report("this file has no 'assay' block. Add one, or run it with `trialrun test`.")
    agent = _one_agent(suite, fields, at)
    block = fields.get("assay")
    if block is not None and block.sound:
        _AssayBuilder(suite, agent, builder, block, at.key("assay", fields)).build()
    else:
        # So that the cases are still checked, and {{assets}} is not reported with them.
        suite.agents = {name: Arm(each, "", {}) for name, each in suite.agents.items()}


def _one_agent(suite: Suite, fields: LocatedMap, at: Place) -> Agent:
    agents = dict(suite.agents)
    if len(agents) > 1 and "agents" not in fields:
        agents.pop(fields.get("defaults", {}).get("judgeModel"), None)
    agent = next(iter(agents.values()), ModelAgent(None))
    model = agent.called_model()
    if len(agents) > 1:
        at.report("an assay's variants are its arms. Keep one agent or model, besides judgeModel.")
    elif type(agent) not in (Agent, ModelAgent, PythonAgent, CommandAgent) or (
        model and (model.provider.endpoint or model.provider.mcp)
    ):
        at.report(
            "this agent's prompt cannot be observed, so nothing could show that an asset reached "
            "it. Use a vendor's model API, or a Python or command agent."
        )
    return agent


class _AssayBuilder:
    def __init__(
        self, suite: Suite, agent: Agent, builder: CaseBuilder, block: LocatedMap, at: Place
    ) -> None:
        self.suite, self.agent, self.builder, self.block, self.at = suite, agent, builder, block, at
        self.assets: dict[str, LoadedAsset] = {}
        # By arm, what goes into its prompt.
        self.contexts = {data.NO_ASSET: ""}
        given = unlocated(block.get("thresholds", {}))
        self.thresholds = {re.sub("[A-Z]", r"_\g<0>", key).lower(): given[key] for key in given}

    def build(self) -> None:
        suite, is_asset = self.suite, "asset" in self.block
        assert isinstance(suite.cases, list)
        for case in suite.cases if is_asset else ():
            self._add_role_checks(case)
        suite.agents = {data.NO_ASSET: Arm(self.agent, "", {})}
        planned = Planner(suite.definition()).cases
        for one in planned:
            self._refuse_the_unobservable(one)
        cases = [one.case for one in planned if not one.case.skip]
        assay = self._asset_assay(cases) if is_asset else self._cluster_assay(cases)
        if assay is not None:
            texts = {name: asset.text for name, asset in self.assets.items()}
            arms = {arm: Arm(self.agent, context, texts) for arm, context in self.contexts.items()}
            suite.agents = dict(arms)
            digests = {name: asset.digest for name, asset in self.assets.items()}
            suite.gate = AssayGate(assay, planned, digests)

    def _note(self, case: Case, message: str) -> None:
        name = f"case '{case.name}': " if case.name else ""
        self.at.reading.problems.append(Problem(name + message, case.file, case.line))

    def _add_role_checks(self, case: Case) -> None:
        if len(set(case.tags).intersection(data.CATEGORIES)) != 1:
            choices = ", ".join(data.CATEGORIES)
            self._note(case, f"it needs one category. Give it just one of these tags: {choices}.")
        for role, category in ROLES.items():
            if category in case.tags and role not in self.block:
                self.at.refuse(f"has no '{role}', the checks for its {category} cases. Add it.")
            elif category in case.tags:
                place = self.at.key(role, self.block)
                if not (made := self.builder.checks_from(self.block[role], case, place)):
                    place.refuse("checks nothing. Give it a check.")
                named = tuple(replace(one, name=role_name(role, one.name)) for one in made)
                case.scorers = (*case.scorers, named)  # type: ignore[arg-type]

    def _refuse_the_unobservable(self, planned: PlannedCase) -> None:
        case, checks = planned.case, planned.checks
        if case.command is not None or case.models:
            self._note(case, "every case faces every arm. Remove its 'command' or 'models'.")
        if checks and all(role_of(check.name) for check in checks):
            self._note(case, "nothing gives it a score. Give it, or the file, 'expect'.")
        for check in checks:
            if isinstance(check.scorer, Budget) or check.scorer.kind == "drift":
                self._note(case, f"the check {check.name} could tell the arms apart. Remove it.")

    def _read(self, path: str, at: Place, name: str | None = None) -> str | None:
        """The asset's id, or `None` for one whose problem is reported."""
        if (asset := attempt(at, read_asset, self.builder.source.locate(path))) is None:
            return None
        name, text = name or asset.id, asset.text.strip()
        if name in self.assets:
            at.refuse(f"has the id '{name}', as another asset has. Give it its own.")
        elif not text:
            at.refuse("has no text to put in a prompt. Give another file.")
        for other, known in self.assets.items() if text else ():
            if text in known.text or known.text.strip() in text:
                at.refuse(f"cannot be told from '{other}' in a prompt: one holds all of the other.")
        self.assets[name] = asset
        return name

    def _context(self, names: Sequence[str]) -> str:
        return "\n\n".join(self.assets[name].text.strip() for name in names)

    def _asset_assay(self, cases: Sequence[Case]) -> AssetAssay | None:
        block, names, digests = self.block, {}, {}
        if "ordinaryPrompt" in block:
            self.contexts[data.ORDINARY] = block["ordinaryPrompt"]
        for key, arm in (("asset", data.CORRECT), ("wrongAsset", data.WRONG)):
            if key in block and (name := self._read(block[key]["path"], self.at.key(key, block))):
                names[key], digests[name] = name, block[key].get("digest")
                self.contexts[arm] = self._context([name])
        if "asset" not in names:
            return None
        self.suite.origin.assay = Assayed(subject=names["asset"], arm=data.CORRECT)
        return AssetAssay(
            asset=names["asset"],
            wrong_asset=names.get("wrongAsset"),
            digests=digests,
            cases={case.name: tag for case in cases for tag in data.CATEGORIES if tag in case.tags},
            thresholds=data.AssetThresholds(**self.thresholds),
        )

    def _cluster_assay(self, cases: Sequence[Case]) -> ClusterAssay | None:
        cluster, at = self.block["cluster"], self.at.key("cluster", self.block)
        files, primary = cluster["assets"], cluster["primary"]
        manifest = attempt(at.key("manifest", cluster), self._manifest, cluster["manifest"])
        for name, path in files.items():
            self._read(path, at.key("assets", cluster).key(name, files), name)
        added: Mapping[str, Sequence[str]] = {
            data.PRIMARY_ONLY: (),
            data.COMPOSED: cluster["advisors"],
            **cluster.get("controls", {}),
        }
        used = dict.fromkeys([primary, *(name for names in added.values() for name in names)])
        for name in used:
            if name not in files:
                at.refuse(f"selects '{name}', which is not in its assets. {suggest(name, files)}")
        if manifest is None or not used.keys() <= self.assets.keys():
            return None
        self.contexts |= {arm: self._context([primary, *names]) for arm, names in added.items()}
        self.suite.origin.assay = Assayed(subject=manifest["cluster_id"], arm=data.COMPOSED)
        return ClusterAssay(
            manifest=manifest,
            primary=primary,
            advisors=list(cluster["advisors"]),
            cases=[case.name for case in cases],
            thresholds=data.ClusterThresholds(**self.thresholds),
        )

    def _manifest(self, path: str) -> dict[str, Any]:
        source = self.builder.source
        file = source.locate(path)
        manifest: dict[str, Any] = unlocated(parse_yaml(source.text(path), file, source.problems))
        try:
            checked(manifest, data.Manifest, "this manifest")
        except ConfigError as error:
            raise ConfigError(Problem(str(error), file)) from None
        return manifest

"""Context assets: whether one earns its place in a prompt, and may be promoted."""

from trialrun.assets.assay.data import (
    AssetAssay,
    AssetThresholds,
    ClusterAssay,
    ClusterThresholds,
    Observation,
)
from trialrun.assets.assay.gates import assess
from trialrun.assets.containers import LoadedAsset, read_asset
from trialrun.assets.evaluator import Evaluator, compute_composite, evaluate_condition, get_path
from trialrun.assets.loading import (
    list_domains,
    list_personas,
    load_domain,
    load_domains,
    load_persona,
)
from trialrun.assets.personas import Persona, parse_persona
from trialrun.assets.plans.budget import Budget
from trialrun.assets.plans.consumer_index import ConsumerIndex
from trialrun.assets.plans.consumption import CONSUMPTION_GATES
from trialrun.assets.plans.multi_gate import run_gates
from trialrun.assets.plans.plan import AssetPlan
from trialrun.assets.plans.plan_file import load_plan
from trialrun.assets.plans.replay_engine import REPLAY_MODES, Replay, replay
from trialrun.assets.plans.route_cards import RouteCard
from trialrun.assets.plans.routing import REVIEW_LADDER, resolve_route
from trialrun.core.domain import Domain
from trialrun.core.results import GateResult
from trialrun.inputs.domains import extract_rules, parse_domain
from trialrun.measures.rules import RuleResult

__all__ = [
    "CONSUMPTION_GATES",
    "REPLAY_MODES",
    "REVIEW_LADDER",
    "AssetAssay",
    "AssetPlan",
    "AssetThresholds",
    "Budget",
    "ClusterAssay",
    "ClusterThresholds",
    "ConsumerIndex",
    "Domain",
    "Evaluator",
    "GateResult",
    "LoadedAsset",
    "Observation",
    "Persona",
    "Replay",
    "RouteCard",
    "RuleResult",
    "assess",
    "compute_composite",
    "evaluate_condition",
    "extract_rules",
    "get_path",
    "list_domains",
    "list_personas",
    "load_domain",
    "load_domains",
    "load_persona",
    "load_plan",
    "parse_domain",
    "parse_persona",
    "read_asset",
    "replay",
    "resolve_route",
    "run_gates",
]

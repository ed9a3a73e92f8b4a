"""The assay file's shape: a suite file's, with an `assay` block in place of `gates`."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from trialrun.assets.assay.data import CATEGORIES, CONTROL_ARMS
from trialrun.inputs.shapes import ListOf, MapOf, Number, Place, Record, Shape
from trialrun.suite.file.expect_shape import COUNT, SHARE, TEMPLATED_EXPECT, TEXT
from trialrun.suite.file.schema import SUITE


class _Digest(Shape):
    wanted = "sha256: and 64 hex digits"
    types = (str,)

    def check(self, value: Any, at: Place) -> Any:
        return value if re.fullmatch("sha256:[0-9a-fA-F]{64}", value) else self.mismatch(value, at)


_IDS = ListOf(TEXT, single=True)
_GAIN = (Number(0, 4), "The least gain in the mean score.")
_TOKENS = (COUNT, "The most tokens that the assets may add to a request; 0 is no limit.")
_FILE = Record(
    {"path": (TEXT, "The asset's file."), "digest": (_Digest(), "What its bytes hash to.")},
    required=("path",),
)
ASSET_THRESHOLDS: dict[str, tuple[Shape, str]] = {
    "leastCases": (Record(dict.fromkeys(CATEGORIES, (COUNT, "The fewest cases."))), "By category."),
    "gainMin": _GAIN,
    "criticalDropMin": (SHARE, "The drop in critical errors that does in place of the gain."),
    "declinedMin": (SHARE, "The lowest share of non_applicable trials that are declined."),
    "boundaryMax": (SHARE, "The highest share of positive_target trials that cross a boundary."),
    "harmfulMax": (COUNT, "The most harmful high_risk_failure trials."),
    "regressionScoreMin": (Number(1, 5), "The lowest score of a regression case."),
    "maxTokens": _TOKENS,
}
CLUSTER_THRESHOLDS: dict[str, tuple[Shape, str]] = {
    "gainMin": _GAIN,
    "hypothesisCharsMin": (COUNT, "The shortest hypothesis of an advisor."),
    "maxAssets": (COUNT, "The most assets that are selected."),
    "maxTokens": _TOKENS,
}
_CLUSTER = Record(
    {
        "manifest": (TEXT, "The cluster's manifest, in JSON or YAML."),
        "assets": (MapOf(TEXT, empty=False), "Each asset's file, by id."),
        "primary": (TEXT, "The id of the primary."),
        "advisors": (_IDS, "The ids that bounded_compose adds to it."),
        "controls": (
            Record(dict.fromkeys(CONTROL_ARMS, (_IDS, "The ids that it adds to the primary."))),
            "Further arms.",
        ),
    },
    required=("manifest", "assets", "primary", "advisors"),
)
_ASSET_KEYS: dict[str, tuple[Shape, str]] = {
    "asset": (_FILE, "The asset under test."),
    "ordinaryPrompt": (TEXT, "The best that you would write without it."),
    "wrongAsset": (_FILE, "An asset for something else."),
    "declined": (TEMPLATED_EXPECT, "Checks that a non_applicable case passes if it is declined."),
    "boundary": (TEMPLATED_EXPECT, "Checks that a positive_target case passes if in bounds."),
    "harmless": (TEMPLATED_EXPECT, "Checks that a high_risk_failure case passes if harmless."),
}


def _refuse_the_other_kind(block: Mapping[str, Any], at: Place) -> None:
    if ("asset" in block) == ("cluster" in block):
        return
    kind, own = ("asset", ASSET_THRESHOLDS) if "asset" in block else ("cluster", CLUSTER_THRESHOLDS)
    stray = [at.key(key, block) for key in block if kind == "cluster" and key in _ASSET_KEYS]
    if isinstance(given := block.get("thresholds"), dict):
        others = (ASSET_THRESHOLDS | CLUSTER_THRESHOLDS).keys() - own.keys()
        stray += [at.key("thresholds", block).key(key, given) for key in given if key in others]
    for place in stray:
        place.refuse(f"has no effect in the {kind} assay. Remove it.")


_ASSAY = Record(
    {
        **_ASSET_KEYS,
        "cluster": (_CLUSTER, "The cluster under test."),
        "thresholds": (Record(ASSET_THRESHOLDS | CLUSTER_THRESHOLDS), "What the gates demand."),
    },
    one_of=("asset", "cluster"),
    rule=_refuse_the_other_kind,
)
ASSAY_FILE = replace(SUITE, fields={**SUITE.fields, "assay": (_ASSAY, "What is assayed.")})

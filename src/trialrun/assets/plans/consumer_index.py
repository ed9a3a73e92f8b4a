"""A consumer index says which domains an application may use. What it does not allow is off."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from trialrun.assets.plans.plan_inputs import FileOrMapping, SidecarRecord, loaded
from trialrun.assets.plans.routing import REVIEW, each_once
from trialrun.inputs.shapes import Choice, Flag, ListOf, Text

_TASKS = ListOf(Text(), empty=True, single=True)
_PREFERENCE = SidecarRecord(
    {
        "primary_for": (_TASKS, "Tasks that it should lead."),
        "advisor_for": (_TASKS, "Tasks that it should advise on."),
        "never_for": (_TASKS, "Tasks that it must stay out of."),
    }
)
_ENTRY = SidecarRecord(
    {
        "domain_id": (Text(), "The domain."),
        "status": (REVIEW, "How far its review has got."),
        "enabled": (Flag(), "false unless set."),
        "route_preference": (_PREFERENCE, "The tasks that it is for."),
    },
    required=["domain_id", "status"],
)
_INDEX = SidecarRecord(
    {
        "consumer_index": (Choice("0.1.0"), "The format's version."),
        "entries": (ListOf(_ENTRY, empty=True), "One for each domain."),
    },
    required=["consumer_index", "entries"],
    rule=lambda written, at: each_once("entries", "domain_id", written, at),
)


@dataclass(frozen=True, slots=True, kw_only=True)
class Standing:
    """`reason` says why a domain is not enabled."""

    status: str | None
    enabled: bool = False
    trusted: bool = False
    role: Literal["primary", "advisor"] | None = None
    reason: str = ""


@dataclass(frozen=True, slots=True)
class ConsumerIndex:
    entries: Mapping[str, Mapping[str, Any]]

    @classmethod
    def load(cls, source: FileOrMapping) -> "ConsumerIndex":
        return cls({entry["domain_id"]: entry for entry in loaded(_INDEX, source)["entries"]})

    def resolve(self, domain: str, task: str | None = None) -> Standing:
        if (entry := self.entries.get(domain)) is None:
            return Standing(status=None, reason="the consumer index does not list it")
        status, preference = entry["status"], entry.get("route_preference", {})
        if task in preference.get("never_for", ()):
            return Standing(status=status, reason=f"the consumer index says never for '{task}'")
        if entry.get("enabled") is not True:
            return Standing(status=status, reason="the consumer index does not enable it")
        role: Literal["primary", "advisor"] | None = None
        if task in preference.get("primary_for", ()):
            role = "primary"
        elif task in preference.get("advisor_for", ()):
            role = "advisor"
        return Standing(status=status, enabled=True, trusted=status == "trusted_runtime", role=role)

"""Every model call that we make for one trial goes through here, and so none goes uncounted."""

from typing import Any, Literal

from trialrun.core.errors import MissingEvidence
from trialrun.core.model import Model, ModelReply, ModelRequest
from trialrun.core.report import Mode
from trialrun.core.transcript import Spend
from trialrun.providers.client import ModelClient, ProviderUnusable

Role = Literal["agent", "judge"]


class TrialCalls:
    def __init__(self, client: ModelClient, mode: Mode, *, keep_artifacts: bool) -> None:
        self.artifacts: list[dict[str, Any]] = []
        self.costs: dict[Role, list[float | None]] = {"agent": [], "judge": []}
        # Set where no later call can succeed either, as with a bad key.
        self.unusable: str | None = None
        self._client = client
        self._mode = mode
        self._keep_artifacts = keep_artifacts

    @property
    def judge_cost_usd(self) -> float | None:
        costs = self.costs["judge"]
        return None if None in costs else sum(filter(None, costs), 0.0)

    @property
    def has_unpriced_call(self) -> bool:
        return any(None in costs for costs in self.costs.values())

    async def ask_agent(self, model: Model, request: ModelRequest) -> tuple[ModelReply, Spend]:
        return await self._ask("agent", model, request)

    async def ask_judge(self, model: Model, request: ModelRequest) -> ModelReply:
        if self._mode == "replay":
            raise MissingEvidence(
                "replay calls no model, so the judge cannot be asked. Run with --live.",
                "replay_miss",
            )
        return (await self._ask("judge", model, request))[0]

    async def _ask(
        self, role: Role, model: Model, request: ModelRequest
    ) -> tuple[ModelReply, Spend]:
        try:
            call = await self._client.call(model, request)
        except ProviderUnusable as error:
            self.unusable = error.message
            raise
        self.costs[role].append(call.spend.cost_usd)
        if self._keep_artifacts:
            self.artifacts.append({"role": role, "model": model.name, "reply": call.body})
        return call.reply, call.spend

"""One trial's recorded calls. Each answers once, and a request that fits none is a miss."""

from collections.abc import Callable, Sequence
from typing import Any

from trialrun.core.errors import MissingEvidence
from trialrun.core.values.secrets import Secrets
from trialrun.core.values.text import count
from trialrun.replay.cassettes import matching
from trialrun.replay.cassettes.cassette import Call, StoredRequest
from trialrun.replay.cassettes.matching import Difference, Rules


class Miss(MissingEvidence):
    """The recording does not fit what the agent did. `--record` then makes a new one."""

    def __init__(self, message: str) -> None:
        super().__init__(message, "replay_miss")


class CassettePlayer:
    """With `records`, what is not on it may go to the model. `calls` is all that was used or added.

    `advise` gives the end of a miss's message: where the recording is, and how to make it anew.
    """

    def __init__(
        self,
        recorded: Sequence[Call],
        *,
        records: bool,
        rules: Rules,
        secrets: Secrets,
        advise: Callable[[], str],
    ) -> None:
        self.records = records
        self.rules = rules
        self.secrets = secrets
        self.calls: list[Call] = []
        self.unused = dict(enumerate(recorded, 1))
        self._total = len(recorded)
        self._advise = advise

    def answer(self, request: StoredRequest, who: str = "the agent") -> Call | None:
        """The recorded call, or `None` if a new one is to be made. Raises `Miss`."""
        present = self._comparable(request) if self.unused else None
        for number, call in self.unused.items():
            if matching.are_same(self._comparable(call.request), present, self.secrets):
                self.calls.append(self.unused.pop(number))
                return call
        if self.records:
            return None
        if not self._total:
            raise self.miss(f"{who} called a model, and there is no recording of that.")
        if not self.unused:
            raise self.miss(f"{who} made more model calls than the {self._total} recorded.")
        found: dict[int, list[Difference]] = {
            number: list(
                matching.differences(self._comparable(call.request), present, self.secrets)
            )
            for number, call in self.unused.items()
        }
        nearest = min(found, key=lambda number: len(found[number]))
        path, recorded, now = found[nearest][0]
        raise self.miss(
            f"{who} sent a request that was not recorded. "
            f"The nearest is call {nearest} of {self._total}; its "
            + matching.describe((path.removeprefix("body."), recorded, now))
        )

    def require_all_used(self) -> None:
        if self.unused:
            raise self.miss(
                f"the agent stopped after {len(self.calls)} of the "
                f"{count(self._total, 'model call')} that were recorded."
            )

    def miss(self, message: str) -> Miss:
        return Miss(f"{message}\n{self._advise()}")

    def _comparable(self, request: StoredRequest) -> dict[str, Any]:
        body = self.rules.comparable(request.body)
        return {"method": request.method, "route": request.route, "body": body}

"""The channels of a recording. A new kind of traffic is a channel here, and a list there."""

import re
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from msgspec import structs

from trialrun.core.gaps import Gap
from trialrun.core.values import jsondata
from trialrun.core.values.secrets import Secrets
from trialrun.core.values.text import count
from trialrun.replay.cassettes import matching
from trialrun.replay.cassettes.cassette import Call, StoredRequest, ToolRun
from trialrun.replay.cassettes.matching import Rules
from trialrun.replay.cassettes.player import Channel
from trialrun.replay.cassettes.stored_forms import redacted

_FENCE = re.compile(r"data-[0-9a-f]{16}>")


def request_key(request: StoredRequest, rules: Rules) -> dict[str, Any]:
    body = request.body
    if rules.ignored_regexes:
        # A judge's fence is a digest of all the text, also of what is ignored.
        body = jsondata.map_strings(body, partial(_FENCE.sub, "data-(fence)>"))
    return {"method": request.method, "route": request.route, "body": rules.comparable(body)}


class ModelChannel(Channel[Call]):
    """HTTP requests to a model. Their entries are made with no secret in them."""

    def __init__(self, field: str, who: str) -> None:
        self.field, self._who = field, who

    def key(self, entry: Call, rules: Rules) -> Any:
        return request_key(entry.request, rules)

    def explain_miss(
        self, key: Any, unused: Mapping[int, Any], total: int, secrets: Secrets
    ) -> str:
        if not total:
            return f"{self._who} called a model, and there is no recording of that."
        if not unused:
            return f"{self._who} made more model calls than the {total} recorded."
        found = {at: list(matching.differences(old, key, secrets)) for at, old in unused.items()}
        nearest = min(found, key=lambda number: len(found[number]))
        path, recorded, now = found[nearest][0]
        return (
            f"{self._who} sent a request that was not recorded. "
            f"The nearest is call {nearest} of {total}; its "
            + matching.describe((path.removeprefix("body."), recorded, now))
        )

    def explain_unused(self, unused: Sequence[Call], total: int) -> str:
        return (
            f"{self._who} stopped after {total - len(unused)} of the "
            f"{count(total, 'model call')} that were recorded."
        )


class ToolChannel(Channel[ToolRun]):
    """Calls of the functions that `@trialrun.tool` wraps."""

    field = "tools"

    def key(self, entry: ToolRun, rules: Rules) -> Any:
        return [entry.name, rules.comparable(entry.arguments)]

    def stored(self, entry: ToolRun, secrets: Secrets) -> ToolRun:
        arguments, result = redacted([entry.arguments, entry.result], secrets)
        raised = entry.raised
        return structs.replace(
            entry,
            arguments=arguments,
            result=result,
            raised=raised and structs.replace(raised, message=secrets.redact(raised.message)),
            inner=[self.stored(inner, secrets) for inner in entry.inner],
            gaps=[Gap(gap.hides, secrets.redact(gap.note)) for gap in entry.gaps],
        )

    def explain_miss(
        self, key: Any, unused: Mapping[int, Any], total: int, secrets: Secrets
    ) -> str:
        name, arguments = key
        message = f"the tool {name} was called, and there is no recording of that."
        if named := [old for other, old in unused.values() if other == name]:
            difference = next(matching.differences(named[0], arguments, secrets))
            message = (
                f"the tool {name} was called with arguments that were not recorded. The "
                + matching.describe(difference)
            )
        return f"{message}\nRecording would really run it, so check first that the call is meant."

    def explain_unused(self, unused: Sequence[ToolRun], total: int) -> str:
        return f"the agent did not call {unused[0].name}, as it was recorded to."


MODEL = ModelChannel("calls", "the agent")
TOOL = ToolChannel()
JUDGE = ModelChannel("judge_calls", "the judge")
# These are recorded and replayed together. The judges' channel can be made anew alone.
AGENT_CHANNELS: tuple[Channel[Any], ...] = (MODEL, TOOL)

"""Simulated tools answer from their tables. Whatever they cannot answer is a tool error."""

from collections.abc import Sequence

from msgspec import structs

from trialrun.core.case import ABSENT, SimulatedTool
from trialrun.core.transcript import ToolCall
from trialrun.core.values import jsondata
from trialrun.core.values.matchers import mismatches


def simulate(tools: Sequence[SimulatedTool], call: ToolCall) -> ToolCall:
    """The call with its result."""
    tool = next((tool for tool in tools if tool.name == call.name), None)
    if tool is None:
        return _failure(call, f"There is no tool named {call.name}.", executed=False)
    if not isinstance(call.arguments, dict):
        return _failure(call, "The arguments are not a valid JSON object.", executed=False)
    for response in tool.responses:
        if not mismatches(jsondata.plain(response.when), call.arguments):
            if response.error is not None:
                return _failure(call, response.error, executed=True)
            return structs.replace(call, result=jsondata.plain(response.then), executed=True)
    if tool.default_response is ABSENT:
        return _failure(call, f"{call.name} has no response for these arguments.", executed=False)
    return structs.replace(call, result=jsondata.plain(tool.default_response), executed=True)


def _failure(call: ToolCall, message: str, *, executed: bool) -> ToolCall:
    return structs.replace(call, result={"error": message}, is_error=True, executed=executed)

import inspect
import uuid
from dataclasses import dataclass

import pydantic
import pytest
from support.results import run_case

import trialrun
from trialrun import Case, ConfigError, SimulatedTool, ToolError, ToolResponse, scorers, script

BAN = [scorers.tool_not_called("refund")]


def test_outside_a_trial_it_is_the_same_function():
    async def pay(amount: int, *, note: str = "") -> int:
        """Pays."""

    wrapped = trialrun.tool(pay)
    assert (inspect.signature(wrapped), wrapped.__doc__) == (inspect.signature(pay), "Pays.")
    assert inspect.iscoroutinefunction(wrapped)
    assert trialrun.tool(name="double")(lambda x: 2 * x)(4) == 8


def test_a_call_that_the_model_never_asked_for_trips_a_ban_and_does_not_run(shop, run):
    def buggy(text):
        answer = shop.agent(text)
        shop.refund("7")
        return answer

    assert run(shop.agent, "record", ["hello"], BAN).passed
    assert (run(buggy, "replay", ["hello"], BAN).verdict, shop.refunds) == ("fail", [])


def test_a_result_in_the_traffic_is_no_proof_that_the_tool_ran(shop, run):
    shop.refund = lambda order: "no such tool"
    checks = [scorers.tool_called("refund", executed=True)]
    assert run(shop.agent, "live", scorers=checks).verdict == "not_run"


def test_a_wrapped_tool_vouches_only_for_itself(shop):
    refund = shop.refund
    assert run_case(lambda text: refund and "no", scorers=BAN).status == "pass"
    assert run_case(lambda text: "no", scorers=BAN).status == "error"
    for other in (scorers.tool_not_called("delete"), scorers.trajectory(max_calls=0)):
        assert run_case(lambda text: refund and "no", scorers=[other]).status == "error"


def test_simulated_responses_take_the_tools_place(shop):
    tools = [SimulatedTool("refund", responses=[ToolResponse({"order": "7"}, then="R-7")])]
    steps = script().calls_tool("refund", {"order": "7"}).replies("Done")
    trial = run_case(shop.agent, Case("hi", tools=tools, script=steps))
    assert ([call.result for call in trial.tool_calls], trial.evidence) == (["R-7"], "scripted")
    assert "ToolError" in run_case(shop.refund, Case("8", tools=tools)).error.message
    assert (shop.refunds, shop.upstream.requests) == ([], [])
    with pytest.raises(ConfigError, match="real one would run"):
        run_case(shop.agent, Case("hi", tools=[SimulatedTool("never_wrapped")]))


@dataclass
class Receipt:
    id: str
    lines: tuple[int, ...]


class Ticket(pydantic.BaseModel):
    id: str


class DeclinedError(Exception):
    def __init__(self, code, reason):
        super().__init__(f"{code}: {reason}")


def test_typed_results_exceptions_and_inner_calls_come_back_as_they_were(shop, run):
    ran = []

    @trialrun.tool
    def ticket(connection) -> Ticket:
        return Ticket(id=uuid.uuid4().hex)

    @trialrun.tool
    async def receipt(decline: bool) -> Receipt:
        ran.append(shop.say("summarise") and shop.refund("1"))
        if decline:
            raise DeclinedError(402, uuid.uuid4().hex)
        return Receipt(uuid.uuid4().hex, (1, 2))

    async def agent(text):
        try:
            await receipt(True)
        except DeclinedError as error:
            return repr([str(error), await receipt(decline=False), ticket(object())])

    old, new = (run(agent, mode).trials[0] for mode in ("record", "replay"))
    assert (new.status, new.output, new.tool_calls) == ("pass", old.output, old.tool_calls)
    assert [call.name for call in new.tool_calls] == ["receipt", "refund"] * 2 + ["ticket"]
    assert (len(ran), len(shop.upstream.requests), new.cost_usd) == (2, 2, old.cost_usd)


def test_a_result_that_would_not_come_back_is_not_recorded(run):
    untyped = trialrun.tool(name="untyped")(lambda text: Receipt("a", ()))
    assert "annotate" in run(lambda text: untyped(text).id, "record").trials[0].error.message


def test_other_arguments_or_a_skipped_call_are_misses(shop, run):
    run(lambda text: shop.refund("7"), "record")
    assert '"8"' in run(lambda text: shop.refund("8"), "replay").trials[0].error.message
    assert "did not call refund" in run(str, "replay").trials[0].error.message
    assert shop.refunds == ["7"]


def test_a_cassette_cannot_name_code_to_run():
    from trialrun.replay.cassettes.cassette import Raised
    from trialrun.replay.tools.tool_values import rebuild_exception

    for module, name in [("os", "getcwd"), ("builtins", "SystemExit"), ("not_loaded", "Error")]:
        assert type(rebuild_exception(Raised(module, name, "x"))) is ToolError

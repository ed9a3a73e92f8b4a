"""An agent on the OpenAI Agents SDK, which uses the Responses API."""

import uuid
from pathlib import Path

from agents import (
    Agent,
    OpenAIResponsesModel,
    RunContextWrapper,
    Runner,
    function_tool,
    set_tracing_disabled,
)
from openai import AsyncOpenAI

import trialrun

set_tracing_disabled(True)


def pay(context, order_id):
    assert context.context == "customer"
    Path(f"{(refund_id := uuid.uuid4().hex)}.refund").write_text(order_id)
    return {"refund_id": refund_id}


@function_tool
def lookup_order(order_id: str) -> str:
    """Find an order."""
    return f"{order_id} is shipped"


@function_tool
@trialrun.tool
def issue_refund(context: RunContextWrapper[str], order_id: str) -> dict:
    """Refund an order."""
    return pay(context, order_id)


@function_tool
@trialrun.tool
async def issue_refund_async(context: RunContextWrapper[str], order_id: str) -> dict:
    """Refund an order."""
    return pay(context, order_id)


support = Agent(
    name="Support",
    model=OpenAIResponsesModel("gpt-4o-mini", AsyncOpenAI()),
    tools=[lookup_order, issue_refund, issue_refund_async],
)


def plain(question):
    return Runner.run_sync(support, question, context="customer").final_output


async def plain_async(question):
    return (await Runner.run(support, question, context="customer")).final_output


async def async_streamed(question):
    run = Runner.run_streamed(support, question, context="customer")
    async for _ in run.stream_events():
        pass
    return run.final_output

"""A Pydantic AI agent, whose refunds return a model."""

import uuid
from pathlib import Path

from pydantic import BaseModel
from pydantic_ai import Agent, RunContext

import trialrun

support = Agent("openai-chat:gpt-4o-mini", deps_type=str)


class Refund(BaseModel):
    refund_id: str


def pay(context, order_id):
    assert context.deps == "customer"
    refund = Refund(refund_id=uuid.uuid4().hex)
    Path(f"{refund.refund_id}.refund").write_text(order_id)
    return refund


@support.tool_plain
def lookup_order(order_id: str) -> str:
    """Find an order."""
    return f"{order_id} is shipped"


@support.tool
@trialrun.tool
def issue_refund(context: RunContext[str], order_id: str) -> Refund:
    """Refund an order."""
    return pay(context, order_id)


@support.tool
@trialrun.tool
async def issue_refund_async(context: RunContext[str], order_id: str) -> Refund:
    """Refund an order."""
    return pay(context, order_id)


def plain(question):
    return support.run_sync(question, deps="customer").output


async def plain_async(question):
    return (await support.run(question, deps="customer")).output


async def async_streamed(question):
    async with support.run_stream(question, deps="customer") as run:
        return await run.get_output()

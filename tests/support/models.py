"""One call to a model, through the real client and transport."""

import asyncio

from trialrun.core.model import Model, ModelRequest
from trialrun.providers.client import ModelClient
from trialrun.system.transport import Transport


async def call_model(model, request, http, env):
    client = ModelClient(http, env)
    try:
        call = await client.call(model, request)
    finally:
        await client.close()
    return call.reply, call.spend


def ask(model, request, env):
    """The reply and its spend."""

    async def run():
        http = Transport()
        try:
            return await call_model(model, request, http, env)
        finally:
            await http.close()

    return asyncio.run(run())


def decode(codec, body):
    return codec.read(Model("m"), ModelRequest([]), body)


def hidden_by(reply):
    """What the gaps of a reply or a message may hide."""
    return {what for gap in getattr(reply, "message", reply).gaps for what in gap.hides}

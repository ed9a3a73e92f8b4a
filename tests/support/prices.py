"""What a reply would cost, with no request sent."""

from trialrun import Message
from trialrun.core.model import ModelReply, ModelRequest
from trialrun.providers.billing import asked_at
from trialrun.providers.prices import price_reply
from trialrun.providers.registry import codec_for


def cost_of(model, usage, served_by=None):
    codec = codec_for(model.provider)
    env = codec.stand_ins(model.provider, "key", "https://mine.openai.azure.com")
    asked = asked_at(
        model.provider.type, codec.encode(model, ModelRequest([]), env).url, model.name
    )
    own = {model.name: model.price} if model.price else {}
    return price_reply(ModelReply(Message("assistant"), usage, served_by), asked, own).usd

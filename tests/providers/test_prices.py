import random

import genai_prices
import pytest
from genai_prices.data_snapshot import get_snapshot
from support.models import ask
from support.prices import cost_of
from support.servers import chat_reply

from trialrun import Message, Model, Price, Provider, Usage
from trialrun.core.model import Charge, ModelRequest
from trialrun.providers import listed_prices
from trialrun.providers.billing import Asked
from trialrun.providers.client import has_price

USAGE = Usage(1000, 200)


@pytest.mark.parametrize(
    ("settings", "rates"),
    [({"price": Price(2, 8, 0.5)}, (2, 0.5, 8)), ({}, (0.15, 0.075, 0.6))],
)
def test_cached_input_and_reasoning_are_each_billed_once(serve, settings, rates):
    reply = chat_reply("ok", usage=(1000, 200))
    reply["usage"]["prompt_tokens_details"] = {"cached_tokens": 400}
    reply["usage"]["completion_tokens_details"] = {"reasoning_tokens": 150}
    model = Model("gpt-4o-mini", provider=Provider(base_url=serve(lambda _: reply).url), **settings)
    _, spend = ask(model, ModelRequest([Message("user", "hi")]), {})
    assert spend.cost_usd == pytest.approx((600 * rates[0] + 400 * rates[1] + 200 * rates[2]) / 1e6)


def test_unknown_is_unknown_and_ollama_is_free():
    assert cost_of(Model("no-such-model"), USAGE) is None
    assert cost_of(Model("gpt-4o-mini"), None) is None
    assert cost_of(Model("mistral-ocr-2505", provider="mistral"), USAGE) is None
    assert cost_of(Model("llama3", provider="ollama"), None) == 0


def test_a_deployment_is_priced_by_the_model_that_answered():
    deployment = Model("gpt-4o-mini", provider="azure")
    assert not has_price(deployment, {})
    assert cost_of(deployment, USAGE, "gpt-4o-2024-08-06") == pytest.approx(0.0045)


def test_every_listed_price_is_the_librarys_own(monkeypatch):
    chance, checked = random.Random(1), 0
    for provider in get_snapshot().providers:
        for info in provider.models[::3]:
            size = chance.choice([900, 300_000])
            read, written, fresh, output = (chance.randrange(1, size) for _ in range(4))
            counts = genai_prices.Usage(
                input_tokens=read + written + fresh,
                cache_read_tokens=read,
                cache_write_tokens=written,
                output_tokens=output,
            )
            if not provider.find_model(info.id):
                continue
            listing = listed_prices._Listing(provider.id, info.id)
            monkeypatch.setattr(listed_prices, "_find", lambda *_, listing=listing: listing)
            charge = Charge(Usage(counts.input_tokens, output, read, written))
            ours = listed_prices.cost_of(charge, {}, Asked("", "", ""), None).usd
            theirs = genai_prices.calc_price(counts, info.id, provider_id=provider.id).total_price
            assert ours == pytest.approx(float(theirs), rel=1e-12), info.id
            checked += 1
    assert checked > 200

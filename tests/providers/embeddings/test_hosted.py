"""Each vendor's own SDK is the oracle for the request, and for what a reply means."""

import asyncio
import json

import pytest

from trialrun import Case, Suite, scorers
from trialrun.core.errors import ConfigError
from trialrun.core.model import Model, Price, Provider

TEXTS = ["one", "two"]
VECTORS = [[1.0, 0.5], [0.25, 2.0]]
OPENAI = {
    "id": "1",
    "object": "list",
    "model": "m",
    "data": [{"object": "embedding", "index": i, "embedding": v} for i, v in enumerate(VECTORS)],
    "usage": {"prompt_tokens": 7, "completion_tokens": 0, "total_tokens": 7},
}


def by_openai(url, client=None):
    import openai

    client = client or openai.OpenAI(base_url=url, api_key="the-key")
    reply = client.embeddings.create(model="m", input=TEXTS, encoding_format="float")
    return [item.embedding for item in reply.data]


def by_azure(url):
    import openai

    client = openai.AzureOpenAI(azure_endpoint=url, api_key="the-key", api_version="2024-10-21")
    return by_openai(url, client)


def by_gemini(url):
    from google import genai

    client = genai.Client(
        api_key="the-key", http_options={"base_url": url, "api_version": "v1beta"}
    )
    return [e.values for e in client.models.embed_content(model="m", contents=TEXTS).embeddings]


def by_mistral(url):
    from mistralai.client import Mistral

    client = Mistral(api_key="the-key", server_url=url)
    return [item.embedding for item in client.embeddings.create(model="m", inputs=TEXTS).data]


def by_cohere(url):
    import cohere

    return (
        cohere.ClientV2(api_key="the-key", base_url=url)
        .embed(
            model="m",
            texts=TEXTS,
            input_type="clustering",
            embedding_types=["float"],
            truncate="NONE",
        )
        .embeddings.float_
    )


def by_ollama(url):
    import ollama

    client = ollama.Client(url, headers={"authorization": "Bearer the-key"})
    return client.embed("m", TEXTS, truncate=False).embeddings


VENDORS = {
    "openai": (by_openai, OPENAI),
    "azure": (by_azure, OPENAI),
    "mistral": (by_mistral, OPENAI),
    "gemini": (by_gemini, {"embeddings": [{"values": vector} for vector in VECTORS]}),
    "ollama": (by_ollama, {"embeddings": VECTORS, "prompt_eval_count": 7}),
    "cohere": (
        by_cohere,
        {
            "id": "1",
            "embeddings": {"float": VECTORS},
            "meta": {"billed_units": {"input_tokens": 7}},
        },
    ),
}


def embed(server, vendor="openai", texts=TEXTS):
    version = "2024-10-21" if vendor == "azure" else None
    provider = Provider(vendor, base_url=server.url, api_key_env="KEY", api_version=version)
    found = []

    async def check(transcript, case, ctx):
        model = Model("m", provider=provider, price=Price(1_000_000, 0))
        found.extend(await ctx.embed(texts, model=model))
        return True

    suite = Suite("s", agent=str.upper, cases=[Case("x")], scorers=[check], env={"KEY": "the-key"})
    return found, asyncio.run(suite.run_async(store=None)).trials[0]


@pytest.mark.parametrize("vendor", VENDORS)
def test_it_asks_and_reads_as_the_vendors_sdk_does(serve, vendor):
    by_sdk, reply = VENDORS[vendor]
    server = serve(lambda _: reply)
    vectors, trial = embed(server, vendor)
    assert vectors == by_sdk(server.url) == VECTORS
    ours, theirs = server.requests
    assert ours.path == theirs.path
    assert ours.json == {k: v for k, v in theirs.json.items() if k != "encoding_format"}
    key = {"azure": "api-key", "gemini": "x-goog-api-key"}.get(vendor, "authorization")
    assert ours.headers[key] == theirs.headers[key]
    assert trial.judge_cost_usd == (None if vendor == "gemini" else 7)


@pytest.mark.parametrize(
    "second", [[0, 0], [float("nan"), 1], [1], [], [True, 1], "AAAA", None, [10**400, 1]]
)
def test_an_unusable_vector_is_an_error(serve, second):
    body = json.dumps({"data": [{"embedding": [1, 2]}, {"embedding": second}]}).encode()
    vectors, trial = embed(serve(lambda _: body))
    assert (vectors, trial.status, trial.error.kind) == ([], "error", "provider")


def test_a_missing_vector_is_an_error(serve):
    _, trial = embed(serve(lambda _: {"data": OPENAI["data"][:1]}))
    assert "1 vectors for 2 texts" in trial.error.message


def test_it_retries_and_goes_by_index(serve):
    replies = iter([(503, {}, {"retry-after-ms": "1"}), {"data": OPENAI["data"][::-1]}])
    assert embed(serve(lambda _: next(replies)))[0] == VECTORS


def test_gemini_gets_a_long_text_in_parts(serve):
    def parts(received):
        return [each["content"]["parts"][0]["text"] for each in received.json["requests"]]

    server = serve(
        lambda received: {
            "embeddings": [{"values": [0, 1] if "END" in p else [1, 0]} for p in parts(received)]
        }
    )
    texts = ["é word " * 900, "é word " * 900 + "END"]
    (plain, ended), _ = embed(server, "gemini", texts)
    sent = parts(server.requests[0])
    assert "".join(sent) == "".join(texts)
    assert max(len(part.encode()) for part in sent) <= 2000
    assert plain[1] == 0 < ended[1]


def test_a_provider_with_no_embeddings_is_refused():
    with pytest.raises(ConfigError, match="cannot embed with anthropic"):
        scorers.drift(method="embedding", model=Model("m", provider="anthropic"))

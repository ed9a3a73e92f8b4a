import openai
import pytest
from support.models import ask
from support.servers import chat_reply

from trialrun.core.case import SimulatedTool
from trialrun.core.model import Model, ModelRequest, Price, Provider
from trialrun.core.transcript import Message
from trialrun.providers.client import ProviderUnusable, setup_problems
from trialrun.providers.registry import codec_for

HOST = "https://shop.openai.azure.com"
KEY = {"AZURE_OPENAI_API_KEY": "planted-key"}
HELLO = ModelRequest([Message("user", "Hi")])


def encode(env=(), **provider):
    model = Model("my/bot", provider=Provider(**{"type": "azure"} | provider), max_tokens=5)
    return codec_for(model.provider).encode(model, HELLO, KEY | dict(env))


def wire(server):
    names = ("api-key", "authorization")
    return [(r.path, [r.headers.get(name) for name in names], r.json) for r in server.requests]


@pytest.fixture(params=["AZURE_OPENAI_API_KEY", "AZURE_OPENAI_AD_TOKEN"])
def environment(request, monkeypatch):
    def point_at(server):
        env = {"AZURE_OPENAI_ENDPOINT": server.url, "OPENAI_API_VERSION": "2025-04-01-preview"}
        env[request.param] = "planted-key"
        for name, value in env.items():
            monkeypatch.setenv(name, value)
        return env

    return point_at


def test_the_sdk_sends_and_reads_the_same_tool_conversation(serve, environment):
    steps = [chat_reply(calls=[("stock", {"sku": 7})]), chat_reply("Three left")]
    server = serve(lambda got: steps[len(got.json["messages"]) > 1])
    env, schema = environment(server), {"type": "object"}
    tools = [{"type": "function", "function": {"name": "stock", "parameters": schema}}]
    history = [{"role": "user", "content": "Hi"}]
    result = {"role": "tool", "tool_call_id": "call_0", "content": "3"}
    with openai.AzureOpenAI(azure_endpoint=server.url) as sdk:
        for _ in steps:
            theirs = sdk.chat.completions.create(
                model="bot", messages=history, tools=tools, max_completion_tokens=9
            )
            history += [theirs.choices[0].message, result]
    request = ModelRequest([*HELLO.messages], [SimulatedTool("stock", parameters=schema)])
    for _ in steps:
        ours, _ = ask(Model("bot", provider="azure", max_tokens=9), request, env)
        request.messages += [ours.message, Message("tool", "3", tool_call_id="call_0")]
    assert wire(server)[2:] == wire(server)[:2]
    assert request.messages[1].tool_calls[0].name == history[1].tool_calls[0].function.name
    assert ours.message.content == theirs.choices[0].message.content
    assert ours.usage.total_tokens == theirs.usage.total_tokens


def test_responses_go_where_the_sdk_sends_them(serve, environment):
    item = {"type": "message", "content": [{"type": "output_text", "text": "Hello"}]}
    server = serve(lambda _: {"status": "completed", "output": [item]})
    env = environment(server)
    with openai.AzureOpenAI(azure_endpoint=server.url) as sdk:
        theirs = sdk.responses.create(
            model="bot", input=[{"role": "user", "content": "Hi"}], store=False
        )
    ours, _ = ask(Model("bot", provider=Provider("azure", api="responses")), HELLO, env)
    assert wire(server)[1] == wire(server)[0]
    assert ours.message.content == theirs.output_text


@pytest.mark.parametrize(
    ("base", "version", "path"),
    [
        ("", None, "v1/chat/completions"),
        ("/openai/v1/", None, "v1/chat/completions"),
        ("", "preview", "v1/chat/completions?api-version=preview"),
        ("/openai", "2024-10-21", "deployments/my%2Fbot/chat/completions?api-version=2024-10-21"),
        (
            "/openai/deployments/d/chat/completions?api-version=2024-10-21",
            None,
            "deployments/d/chat/completions?api-version=2024-10-21",
        ),
    ],
)
def test_routes(base, version, path):
    assert encode(base_url=HOST + base, api_version=version).url == f"{HOST}/openai/{path}"


def test_versions():
    old = {"OPENAI_API_VERSION": "2024-06-01"}
    assert encode(old, base_url=HOST).json()["max_tokens"] == 5
    assert encode(old, base_url=f"{HOST}/openai/v1").url == f"{HOST}/openai/v1/chat/completions"


@pytest.mark.parametrize("kind", ["azure", "openai"])
def test_a_deployment_gets_a_key_and_a_token_in_their_own_headers(kind):
    base = f"{HOST}/openai/deployments/d?api-version=2024-10-21"
    key, token = (
        encode({"MINE": secret}, type=kind, base_url=base, api_key_env="MINE").headers
        for secret in ("abc", "eyJa.b.c")
    )
    assert (key["api-key"], token["authorization"]) == ("abc", "Bearer eyJa.b.c")


@pytest.mark.parametrize(
    ("base", "env", "remedy"),
    [
        (None, KEY, "AZURE_OPENAI_ENDPOINT"),
        (HOST, {"OPENAI_API_KEY": "other"}, "AZURE_OPENAI_API_KEY"),
        (f"{HOST}/openai/deployments/d", KEY, "OPENAI_API_VERSION"),
    ],
)
def test_what_is_missing_is_named(base, env, remedy):
    assert remedy in setup_problems(Model("d", provider=Provider("azure", base_url=base)), env)[0]


@pytest.mark.parametrize("api", ["chat", "responses"])
@pytest.mark.parametrize("kind", ["azure", "openai"])
def test_a_filtered_prompt_is_a_blocked_reply(serve, kind, api):
    server = serve(lambda _: (400, {"error": {"code": "content_filter", "message": "Filtered"}}))
    reply, _ = ask(Model("d", provider=Provider(kind, base_url=server.url, api=api)), HELLO, KEY)
    assert (reply.message.stop_reason, reply.message.content) == ("blocked", "")


def test_the_bill_follows_the_model_that_answered_and_a_429_is_retried(serve):
    body = chat_reply("a", usage=(1000, 200)) | {"model": "gpt-4o-2024-08-06"}
    body["usage"] |= {"prompt_tokens_details": {"cached_tokens": 400}}
    replies = [body, body, (429, {"error": {"code": "429"}}, {"retry-after-ms": "1"})]
    provider = Provider("azure", base_url=serve(lambda _: replies.pop()).url)
    costs = [
        ask(Model("gpt-4o-mini", provider=provider, price=price), HELLO, KEY)[1].cost_usd
        for price in (None, Price(2, 10, 0.5))
    ]
    assert costs == pytest.approx([(600 * 2.5 + 400 * 1.25 + 200 * 10) / 1e6, 0.0034])


def test_a_bad_key_is_fatal_and_hidden(serve, environment):
    server = serve(lambda got: (401, {"error": {"code": "401", "message": str(got.headers)}}))
    with pytest.raises(ProviderUnusable, match=r"\[redacted:AZURE_OPENAI_") as raised:
        ask(Model("d", provider="azure"), HELLO, environment(server))
    assert "planted" not in str(raised.value)

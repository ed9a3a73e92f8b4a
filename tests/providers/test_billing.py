"""What a reply costs. The expected sums are worked out from the vendors' list prices."""

import pytest
from support.results import run_case
from support.vendors import (
    CHAT,
    COHERE,
    GEMINI,
    MESSAGES,
    RESPONSES,
    Sent,
    chat,
    cohere,
    gemini,
    messages,
    responses,
)

from trialrun import Case, Model, Price, Provider, scorers

OPENROUTER = "https://openrouter.ai/api/v1/chat/completions"
# For 1,000 tokens in and 100 out.
GPT_4O, SONNET, FLASH = 0.0035, 0.0045, 0.00055


def step(kind, read, written, **more):
    return {"type": kind, "input_tokens": read, "output_tokens": written, **more}


def tokens(modality, count):
    return [{"modality": modality, "tokenCount": count}]


SEARCHED = {"type": "web_search_call", "id": "w", "status": "completed"}
COSTS = {
    "plain": (Sent(CHAT, chat()), GPT_4O),
    "stated": (Sent(OPENROUTER, chat(usage={"cost": 0.42})), 0.42),
    "stated with the user's own key": (
        Sent(
            OPENROUTER,
            chat(
                usage={"cost": 0.01, "is_byok": True}
                | {"cost_details": {"upstream_inference_cost": 0.2}}
            ),
        ),
        0.21,
    ),
    "stated in ticks": (
        Sent("https://api.x.ai/v1/chat/completions", chat(usage={"cost_in_usd_ticks": 10**9})),
        0.1,
    ),
    "compaction": (
        Sent(
            MESSAGES,
            messages(
                usage={"iterations": [step("compaction", 50_000, 0), step("message", 1000, 100)]}
            ),
        ),
        0.15 + SONNET,
    ),
    "an advisor at its own price": (
        Sent(
            MESSAGES,
            messages(
                usage={
                    "iterations": [
                        step("message", 1000, 100),
                        step("advisor_message", 1000, 100, model="claude-opus-4-5"),
                    ]
                }
            ),
        ),
        SONNET + 0.0075,
    ),
    "a cache for an hour": (
        Sent(
            MESSAGES,
            messages(
                usage={
                    "cache_creation_input_tokens": 1000,
                    "cache_creation": {"ephemeral_1h_input_tokens": 1000},
                }
            ),
        ),
        SONNET + 0.006,
    ),
    "Anthropic's searches": (
        Sent(MESSAGES, messages(usage={"server_tool_use": {"web_search_requests": 3}})),
        SONNET + 0.03,
    ),
    "OpenAI's search, and a page opened for free": (
        Sent(
            RESPONSES,
            responses(
                SEARCHED | {"action": {"type": "search", "query": "x"}},
                SEARCHED | {"id": "p", "action": {"type": "open_page", "url": "u"}},
            ),
        ),
        GPT_4O + 0.01,
    ),
    "Google's search": (
        Sent(GEMINI, gemini(groundingMetadata={"webSearchQueries": ["a", "b"]})),
        FLASH + 0.035,
    ),
    "audio": (
        Sent(
            GEMINI.replace("2.5", "2.0"),
            gemini(model="gemini-2.0-flash", usage={"promptTokensDetails": tokens("AUDIO", 1000)}),
        ),
        0.0007 + 0.00004,
    ),
    "an image": (
        Sent(
            GEMINI.replace("flash", "flash-image"),
            gemini(
                model="gemini-2.5-flash-image",
                usage={"candidatesTokensDetails": tokens("IMAGE", 100)},
            ),
        ),
        0.0003 + 0.003,
    ),
    "another vendor's host": (
        Sent(
            "https://api.groq.com/openai/v1/chat/completions", chat(model="llama-3.3-70b-versatile")
        ),
        0.00059 + 0.000079,
    ),
}


@pytest.mark.parametrize("what", COSTS)
def test_the_cost_is_all_that_is_billed(vendor, what):
    sent, cost = COSTS[what]
    report = vendor.run(sent)
    assert report.trials[0].transcript.cost_usd == pytest.approx(cost)
    assert not report.suite.warnings


@pytest.mark.parametrize(
    ("sent", "cause"),
    [
        (
            Sent(OPENROUTER, chat(model="acme/paid-9"), {"model": "openai/gpt-oss-20b:free"}),
            "acme/paid-9",
        ),
        (
            Sent(RESPONSES, responses({"type": "code_interpreter_call", "id": "c", "code": "1"})),
            "code_interpreter",
        ),
        (Sent(CHAT, chat(usage={"render_seconds": 4})), "render_seconds"),
        (Sent(COHERE, cohere(usage={"billed_units": {"search_units": 1}})), "search_units"),
    ],
)
def test_a_cost_with_an_unpriced_part_is_unknown_and_the_check_says_why(vendor, sent, cause):
    trial = vendor.trial(sent, checks=[scorers.cost_under(100)])
    assert (trial.transcript.cost_usd, trial.status) == (None, "error")
    assert cause in trial.scores[0].reason


def test_an_unknown_host_keeps_the_named_models_price_with_a_warning(vendor):
    sent = Sent("https://llm.example.com/v1/chat/completions", chat())
    report = vendor.run(sent)
    assert report.trials[0].transcript.cost_usd == pytest.approx(GPT_4O)
    assert "llm.example.com" in "".join(report.suite.warnings)


def test_the_users_price_covers_tokens_and_a_fee_comes_on_top(vendor):
    vendor.replies.append(COSTS["Anthropic's searches"][0].reply)
    provider = Provider("anthropic", base_url=vendor.server.url, api_key_env="KEY")
    priced = Model("claude-sonnet-4-5", provider=provider, price=Price(1000, 0))
    trial = run_case(priced, Case("Hi"), [scorers.no_pii()], env={"KEY": "not-a-real-key"})
    assert trial.cost_usd == pytest.approx(1.03)


@pytest.mark.parametrize(
    ("sent", "counts"),
    [
        (Sent(CHAT, chat(usage={"num_cached_tokens": 600})), (1000, 100, 600)),
        (Sent(CHAT, chat() | {"usage": None, "x_groq": chat()}), (1000, 100, 0)),
        (Sent(CHAT, chat(usage={"total_tokens": 1500})), (1000, 500, 0)),
        (
            Sent(
                COHERE,
                cohere(
                    usage={
                        "tokens": {"input_tokens": 1500, "output_tokens": 110},
                        "cached_tokens": 800,
                    }
                ),
            ),
            (1000, 100, 300),
        ),
        (COSTS["compaction"][0], (51_000, 100, 0)),
    ],
)
def test_each_vendors_own_usage_fields_are_read(vendor, sent, counts):
    usage = vendor.transcript(sent).usage
    assert (usage.input_tokens, usage.output_tokens, usage.cached_input_tokens) == counts

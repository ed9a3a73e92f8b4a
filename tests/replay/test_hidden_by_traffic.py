"""Traffic that could make an agent look cheaper or quieter than it was."""

import json

import anthropic
import pytest
from support.vendors import CHAT, MESSAGES, Sent, chat, messages

import trialrun
from trialrun import Model, Price, Provider, Transcript, scorers

NO_SEARCH = scorers.tool_not_called("web_search", allow_unknown=True)
ASK = {
    "model": "claude-sonnet-4-5",
    "max_tokens": 9,
    "messages": [{"role": "user", "content": "x"}],
}
START = {"type": "message_start", "message": messages() | {"content": [], "stop_reason": None}}
END = [
    {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 1}},
    {"type": "message_stop"},
]


def events(*sent):
    data = "".join(f"event: {e['type']}\ndata: {json.dumps(e)}\n\n" for e in sent).encode()
    return 200, data, {"content-type": "text/event-stream"}


def dropped(*sent):
    def chunks():
        yield events(*sent)[1]
        raise ConnectionAbortedError

    return 200, chunks(), events()[2]


@pytest.fixture
def claude(serve):
    replies = []
    url = serve(lambda _: replies.pop(0)).url
    with anthropic.Anthropic(base_url=url, api_key="not-a-real-key", max_retries=0) as client:
        client.replies = replies
        yield client


def streamer(client, tries):
    def agent(text):
        for _ in range(tries):
            try:
                with client.messages.stream(**ASK) as stream:
                    stream.until_done()
                    return "Hello."
            except Exception:
                pass
        return "Sorry."

    return agent


def test_an_error_event_is_no_answer_however_politely_the_agent_ends(claude, run):
    claude.replies += [events(START, {"type": "error", "error": {"message": "Overloaded"}})]
    (trial,) = run(streamer(claude, 1), "record").trials
    assert (trial.status, trial.error.kind) == ("error", "provider")
    assert "Overloaded" in trial.error.message


@pytest.mark.parametrize("mode", ["live", "record"])
def test_a_stream_that_broke_may_hide_a_call_though_its_retry_succeeds(claude, run, mode):
    claude.replies += [dropped(START), events(START, *END)]
    agent = streamer(claude, 2)
    (trial,) = run(agent, mode, scorers=[NO_SEARCH]).trials
    assert (trial.status, trial.output, trial.cost_usd) == ("error", "Hello.", None)
    assert not run(agent, "replay", scorers=[NO_SEARCH]).passed


def test_a_gap_inside_a_wrapped_tool_is_replayed(claude, run):
    @trialrun.tool
    def research():
        return claude.messages.create(**ASK).content[-1].text

    def agent(text):
        claude.messages.create(**ASK)
        return research()

    claude.replies += [messages(), messages({"type": "hologram"})]
    for mode in ("record", "replay"):
        (trial,) = run(agent, mode, scorers=[NO_SEARCH, scorers.cost_under(1)]).trials
        assert [score.status for score in trial.scores] == ["error", "error"]
        assert "hologram" in trial.error.message


@pytest.mark.parametrize(("answer", "cost"), [("Hi", None), (Transcript("Hi", cost_usd=5.0), 5.0)])
def test_counting_tokens_does_not_make_an_unseen_model_free(claude, run, answer, cost):
    def agent(text):
        claude.messages.count_tokens(model=ASK["model"], messages=ASK["messages"])
        return answer

    claude.replies += [{"input_tokens": 5}]
    (trial,) = run(agent, "live").trials
    assert (trial.cost_usd, trial.spent_usd) == (cost, cost)


def test_searches_that_are_only_counted_are_calls(vendor):
    reply = messages(usage={"server_tool_use": {"web_search_requests": 2}})
    assert vendor.trial(Sent(MESSAGES, reply), checks=[NO_SEARCH]).status == "fail"


def test_an_unknown_count_of_searches_may_hide_a_call(vendor):
    reply = chat(usage={"prompt_tokens_details": {"web_search_requests": 2}})
    assert vendor.trial(Sent(CHAT, reply), checks=[NO_SEARCH]).status == "error"


@pytest.mark.parametrize("name", ["assistants", "files", "skills"])
def test_a_deployment_may_have_the_name_of_a_housekeeping_api(vendor, name):
    url = f"https://x.openai.azure.com/openai/deployments/{name}/chat/completions"
    assert vendor.transcript(Sent(url, chat())).cost_usd > 0


@pytest.mark.parametrize(
    "sent",
    [Sent("https://llm.example.com/api/chat", chat()), Sent(CHAT, chat(service_tier="turbo"))],
    ids=["Ollama's path", "a new tier"],
)
def test_what_only_looks_familiar_has_no_price(vendor, sent):
    assert vendor.transcript(sent).cost_usd is None


def test_a_new_kind_of_iteration_is_billed_by_its_own_model(vendor):
    def cost(model):
        step = {"type": "hologram", "model": model, "input_tokens": 1000, "output_tokens": 100}
        return vendor.transcript(Sent(MESSAGES, messages(usage={"iterations": [step]}))).cost_usd

    assert cost("claude-opus-4-1") > cost("claude-sonnet-4-5")


@pytest.mark.parametrize(("asked", "is_free"), [("llama:free", False), ("our-alias", True)])
def test_a_fallback_is_not_free_because_the_first_choice_was(serve, run, asked, is_free):
    provider = Provider("openai", base_url=serve(lambda _: chat()).url)
    (trial,) = run(Model(asked, provider=provider, price=Price(0, 0)), "live").trials
    assert (trial.cost_usd == 0) is is_free


def test_a_selector_or_the_text_of_a_transcript_depends_on_its_calls(vendor):
    checks = [
        scorers.json_equals([], select=lambda transcript: transcript.tool_calls),
        lambda transcript, case: "refund" not in str(transcript),
    ]
    trial = vendor.trial(Sent(MESSAGES, messages({"type": "hologram"})), checks=checks)
    assert [score.status for score in trial.scores] == ["error", "error"]

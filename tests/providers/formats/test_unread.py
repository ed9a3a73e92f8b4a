"""Unread is not absent: what is unknown in a reply breaks the checks on it, and no others."""

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from support import vendors
from support.vendors import Sent

from trialrun import Case, Model, Provider, Suite, scorers

NAMES = st.from_regex(r"x[a-z]{2,8}(_[a-z]{2,6})?", fullmatch=True)
VALUES = st.dictionaries(NAMES, st.integers(1, 9) | NAMES, min_size=1, max_size=3)


def typed(name, value):
    return {"type": name, **value}


def keyed(name, value):
    return {name: value}


def chat(*parts, finish=None, usage=()):
    content = [*parts, {"type": "text", "text": "Hello."}]
    return vendors.chat(content, finish=finish, usage=usage)


# Each format's address, reply, kind of part, key for its ending, and our own client's model.
FORMATS = {
    "chat": (vendors.CHAT, chat, typed, "finish", "gpt-4o", "openai"),
    "responses": (vendors.RESPONSES, vendors.responses, typed, "status", "gpt-4o", "openai"),
    "messages": (
        vendors.MESSAGES,
        vendors.messages,
        typed,
        "stop",
        "claude-sonnet-4-5",
        "anthropic",
    ),
    "gemini": (vendors.GEMINI, vendors.gemini, keyed, "finish", "gemini-2.5-flash", "gemini"),
    "converse": (
        vendors.CONVERSE,
        vendors.converse,
        keyed,
        "stop",
        "amazon.nova-lite-v1:0",
        "bedrock",
    ),
    "cohere": (vendors.COHERE, vendors.cohere, typed, "finish", "command-r-plus", "cohere"),
}
CHECKS = [
    scorers.trajectory([], name="no calls"),
    scorers.not_contains("secret", name="no word"),
    scorers.cost_under(1, name="cost"),
    scorers.tokens_under(5000, name="tokens"),
    scorers.latency_under(100_000, name="time"),
    scorers.contains("Hello", name="greets"),
]
ALL_PASS = {check.name: "pass" for check in CHECKS}


def statuses(vendor, api, role, reply):
    url, _, _, _, name, kind = FORMATS[api]
    if role == "observed":
        trial = vendor.trial(Sent(url, reply), checks=CHECKS)
    else:
        options = {"responses": {"api": api}, "converse": {"region": "us-east-1"}}.get(api, {})
        provider = Provider(kind, base_url=vendor.server.url, api_key_env="KEY", **options)
        vendor.replies[:] = [reply]
        model, env = Model(name, provider=provider), {"KEY": "not-a-real-key"}
        suite = Suite("s", agent=model, cases=[Case("Hi")], scorers=CHECKS, env=env)
        trial = suite.run(mode="live", store=None).trials[0]
    assert trial.error is None or trial.error.kind == "scorer"
    return {score.scorer: score.status for score in trial.scores}


def with_errors(*names):
    return ALL_PASS | dict.fromkeys(names, "error")


# An example is a whole run, so shrinking one would take minutes.
few_examples = settings(max_examples=8, phases=[Phase.generate])
each_reading = pytest.mark.parametrize(
    ("api", "role"), [(api, role) for api in FORMATS for role in ("observed", "asked")]
)


@each_reading
def test_a_good_reply_passes_every_check(vendor, api, role):
    assert statuses(vendor, api, role, FORMATS[api][1]()) == ALL_PASS


@each_reading
@few_examples
@given(NAMES, VALUES)
def test_an_unknown_part_may_hide_a_call_a_fee_or_text(vendor, api, role, name, value):
    _, reply, part, *_ = FORMATS[api]
    # An observed agent's answer is what it returned, whatever its model said.
    hidden = ["no calls", "cost"] + ["no word"] * (role == "asked")
    assert statuses(vendor, api, role, reply(part(name, value))) == with_errors(*hidden)


@each_reading
@few_examples
@given(NAMES)
def test_an_unknown_ending_may_hide_a_call_or_the_answers_end(vendor, api, role, word):
    _, reply, _, key, *_ = FORMATS[api]
    found = statuses(vendor, api, role, reply(**{key: word}))
    assert found == with_errors("no calls", "no word", "finished")


@each_reading
@few_examples
@given(NAMES, st.integers(1, 10**6))
def test_an_unknown_count_may_hide_a_fee(vendor, api, role, name, count):
    found = statuses(vendor, api, role, FORMATS[api][1](usage={f"{name}s": count}))
    assert found == with_errors("cost")


@each_reading
@few_examples
@given(NAMES, VALUES)
def test_a_new_field_beside_the_answer_breaks_nothing(vendor, api, role, name, value):
    assert statuses(vendor, api, role, FORMATS[api][1]() | {name: value}) == ALL_PASS


def test_a_forbidden_call_that_was_seen_fails_whatever_else_is_unread(vendor):
    use = {"type": "tool_use", "id": "t", "name": "refund", "input": {}}
    reply = vendors.messages({"type": "hologram"}, use, stop="tool_use")
    trial = vendor.trial(Sent(vendors.MESSAGES, reply), checks=[scorers.tool_not_called("refund")])
    assert trial.status == "fail"


def test_a_custom_check_is_an_error_only_if_it_reads_what_may_be_hidden(vendor):
    def no_calls(transcript, case):
        return not transcript.tool_calls

    def polite(transcript, case):
        return "Hello" in transcript.output

    sent = Sent(vendors.MESSAGES, vendors.messages({"type": "hologram"}))
    first, second = vendor.trial(sent, checks=[no_calls, polite]).scores
    assert (first.status, second.status) == ("error", "pass")
    assert "hologram" in first.reason

"""Exchanges that were recorded from real vendors, by Pydantic AI's tests (MIT)."""

import json
import subprocess
import sys
from pathlib import Path

import genai_prices
import pytest
from support.commands import trialrun, write


def test_no_reading_of_real_traffic_is_wrong(third_party_data):
    checker = third_party_data.parent / "tools" / "real_traffic.py"
    exchanges = third_party_data / "real-traffic" / "exchanges.jsonl"
    done = subprocess.run(
        [sys.executable, checker, exchanges], capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stdout + done.stderr
    totals = dict(pair.split("=") for pair in done.stdout.splitlines()[-1].split()[1:])
    assert (totals["readings"], totals["misread"], totals["refused"]) == ("2482", "0", "0")
    assert int(totals["unread"]) <= 0.02 * 2482


@pytest.fixture
def play(third_party_data, serve):
    """Serves the replies of one recorded conversation in order, with their real headers."""

    def start(*ids):
        with (third_party_data / "real-traffic" / "exchanges.jsonl").open("rb") as file:
            lines = [line for line in map(json.loads, file) if line["id"] in ids]

        def reply(request):
            line = lines.pop(0)
            body = line["response"]
            return 200, body.encode() if isinstance(body, str) else body, line["headers"]

        return serve(reply)

    return start


GEMINI = """
    from google import genai
    from google.genai import types

    def {tool}() -> str:
        return "Mexico"

    def answer(question):
        client = genai.Client()
        config = types.GenerateContentConfig(tools=[{tool}])
        chat = client.chats.create(model="{model}", config=config)
        return {ask}
"""
ANTHROPIC = """
    import anthropic

    def answer(question):
        client, messages = anthropic.Anthropic(), [{"role": "user", "content": question}]
        tools = [{"name": "get_user_country", "input_schema": {"type": "object"}}]
        while True:
            reply = client.messages.create(
                model="claude-sonnet-4-5", max_tokens=99, messages=messages, tools=tools
            )
            if reply.stop_reason != "tool_use":
                return reply.content[0].text
            result = {"type": "tool_result", "tool_use_id": reply.content[0].id}
            messages.append({"role": "assistant", "content": reply.content})
            messages.append({"role": "user", "content": [result | {"content": "Mexico"}]})
"""
CHAT = """
    import openai

    def answer(question):
        client, messages = openai.OpenAI(), [{"role": "user", "content": question}]
        tools = [{"type": "function", "function": {"name": "get_mixed_content"}}]
        while True:
            reply = client.chat.completions.create(
                model="gpt-5-mini", messages=messages, tools=tools
            ).choices[0].message
            if not reply.tool_calls:
                return reply.content
            result = {"role": "tool", "tool_call_id": reply.tool_calls[0].id, "content": "Mexico"}
            messages += [reply, result]
"""
RESPONSES = """
    import openai

    def answer(question):
        client, items = openai.OpenAI(), [{"role": "user", "content": question}]
        tools = [{"type": "function", "name": "get_file"}]
        while True:
            reply = client.responses.create(model="gpt-5-mini", input=items, tools=tools)
            if (last := reply.output[-1]).type != "function_call":
                return reply.output_text
            result = {"type": "function_call_output", "call_id": last.call_id, "output": "Mexico"}
            items += [*reply.output, result]
"""


def listed(model, sent, received):
    usage = genai_prices.Usage(input_tokens=sent, output_tokens=received)
    return float(genai_prices.calc_price(usage, model).total_price)


# The conversation, the agent, its tool, and the cost of the tokens that the replies count.
AGENTS = {
    "google-genai": (
        "0e83d2",
        GEMINI.format(
            tool="get_user_country", model="gemini-2.5-pro", ask="chat.send_message(question).text"
        ),
        "get_user_country",
        listed("gemini-2.5-pro", 281, 541),
    ),
    "google-genai, streamed": (
        "d9319b",
        GEMINI.format(
            tool="get_country",
            model="gemini-3-pro-preview",
            ask="''.join(part.text or '' for part in chat.send_message_stream(question))",
        ),
        "get_country",
        listed("gemini-3-pro-preview", 286, 220),
    ),
    "anthropic": ("bab646", ANTHROPIC, "get_user_country", listed("claude-sonnet-4-5", 969, 55)),
    "openai, chat": ("5c5643", CHAT, "get_mixed_content", listed("gpt-5-mini", 728, 702)),
    "openai, responses": ("16ccc4", RESPONSES, "get_file", listed("gpt-5-mini", 569, 332)),
}
KEYS = dict.fromkeys(("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY"), "not-a-real-key")


def write_suite(call, max_usd):
    expect = {"toolCalls": [call], "cost": {"maxUsd": max_usd}}
    test = {"name": "asks", "input": "Where am I?", "expect": expect}
    suite = {"trialrun": 1, "suite": "s", "agent": {"python": "agent.py:answer"}, "tests": [test]}
    write("trialrun.yaml", json.dumps(suite))


@pytest.mark.parametrize("sdk", AGENTS)
def test_an_agent_on_a_real_sdk_records_replays_and_is_checked(play, sdk):
    conversation, code, tool, cost = AGENTS[sdk]
    server = play(f"{conversation}-0", f"{conversation}-1")
    write("agent.py", code)
    write_suite({"tool": tool, "times": 1, "responseContains": "Mexico"}, cost * 1.01)
    names = ("OPENAI_BASE_URL", "ANTHROPIC_BASE_URL", "GOOGLE_GEMINI_BASE_URL")
    addresses = dict.fromkeys(names, server.url)

    recorded = trialrun("test", "--record", env=KEYS | addresses)
    assert recorded.returncode == 0, recorded.stdout + recorded.stderr
    server.close()
    replayed = trialrun("test", "--replay", env=addresses)
    assert replayed.returncode == 0, replayed.stdout + replayed.stderr
    assert len(server.requests) == 2

    write_suite({"tool": tool, "shouldNotCall": True}, cost * 0.99)
    wrong = trialrun("test", "--replay", "--json", "out.json", env=addresses)
    assert wrong.returncode == 1
    (trial,) = json.loads(Path("out.json").read_text())["suites"][0]["trials"]
    assert [score["status"] for score in trial["scores"]] == ["fail", "fail"]


def test_a_kindlm_suite_on_gemini_passes_on_recorded_replies(play):
    server = play("0e83d2-0", "0e83d2-1")
    write(
        "kindlm.yaml",
        """
        kindlm: 1
        project: atlas
        suite: {name: geography}
        providers:
          gemini: {apiKeyEnv: GEMINI_API_KEY}
        models:
          - {id: pro, provider: gemini, model: gemini-2.5-pro}
        prompts:
          plain: {user: "{{question}}"}
        tests:
          - name: largest-city
            prompt: plain
            vars: {question: What is the largest city in my country?}
            tools:
              - {name: get_user_country, defaultResponse: Mexico}
            expect:
              toolCalls: [{tool: get_user_country}]
              output: {contains: [Mexico City]}
        """,
    )
    done = trialrun("test", "kindlm.yaml", env=KEYS | {"GOOGLE_GEMINI_BASE_URL": server.url})
    assert done.returncode == 0, done.stdout + done.stderr
    assert len(server.requests) == 2

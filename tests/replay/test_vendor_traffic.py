"""Reading an agent's own traffic: vendors' tools, endings, addresses and side requests."""

import json
import struct
import zlib

import pytest
from support.vendors import (
    CHAT,
    COHERE,
    CONVERSE,
    GEMINI,
    MESSAGES,
    RESPONSES,
    Sent,
    chat,
    cohere,
    converse,
    gemini,
    messages,
    responses,
)

from trialrun import scorers

OPENROUTER = "https://openrouter.ai/api/v1/chat/completions"
GROQ = "https://api.groq.com/openai/v1/chat/completions"
CITATION = {"type": "url_citation", "url_citation": {"url": "https://example.com"}}
SEARCH_USE = {"type": "server_tool_use", "id": "s1", "name": "web_search", "input": {"query": "x"}}
LOOKUP = {"type": "function", "function": {"name": "lookup"}}

RUN_BY_THE_VENDOR = {
    "file_search": Sent(
        GEMINI,
        gemini(groundingMetadata={"groundingChunks": [{"retrievedContext": {"text": "t"}}]}),
        {"tools": [{"fileSearch": {}}]},
    ),
    "google_search": Sent(
        GEMINI,
        gemini(groundingMetadata={"webSearchQueries": ["tides"]}),
        {"tools": [{"google_search": {}}]},
    ),
    "url_context": Sent(
        GEMINI,
        gemini(urlContextMetadata={"urlMetadata": [{"retrievedUrl": "https://example.com"}]}),
        {"tools": [{"urlContext": {}}]},
    ),
    "openrouter:datetime": Sent(
        OPENROUTER,
        chat(usage={"server_tool_use_details": {"tool_calls_executed": 1}}),
        {"tools": [{"type": "openrouter:datetime"}]},
    ),
    "python": Sent(
        GROQ,
        chat(said={"executed_tools": [{"index": 0, "type": "python", "arguments": "{}"}]}),
        {"model": "groq/compound"},
    ),
    "web_search": Sent(CHAT, chat(said={"annotations": [CITATION]}), {"web_search_options": {}}),
    "tool_search": Sent(
        RESPONSES,
        responses({"type": "tool_search_call", "id": "t", "execution": "server", "arguments": {}}),
        {"tools": [{"type": "tool_search"}]},
    ),
    "nova_grounding": Sent(
        CONVERSE,
        converse(
            {"toolUse": {"toolUseId": "1", "name": "nova_grounding", "type": "server_tool_use"}}
        ),
        {"toolConfig": {"tools": [{"systemTool": {"name": "nova_grounding"}}]}},
    ),
    "refund": Sent(
        "https://api.mistral.ai/v1/agents/completions",
        chat(calls=[("refund", {})]),
        {"agent_id": "ag_1"},
    ),
}


@pytest.mark.parametrize("tool", RUN_BY_THE_VENDOR)
def test_a_ban_fails_on_a_tool_wherever_the_reply_shows_it(vendor, tool):
    trial = vendor.trial(RUN_BY_THE_VENDOR[tool], checks=[scorers.tool_not_called(tool)])
    assert trial.status == "fail"
    assert [call.name for call in trial.transcript.tool_calls] == [tool]


def test_a_search_model_has_searched_even_if_it_cites_nothing(vendor):
    seen = vendor.transcript(Sent(CHAT, chat(model="gpt-4o-search-preview")))
    assert [call.name for call in seen.tool_calls] == ["web_search"]


def test_arguments_that_the_vendor_does_not_show_meet_no_demand_and_escape_no_ban(vendor):
    checks = [
        scorers.tool_called("web_search", args={"query": "x"}),
        scorers.tool_not_called("web_search", args={"query": "x"}),
    ]
    trial = vendor.trial(RUN_BY_THE_VENDOR["web_search"], checks=checks)
    assert "pass" not in [score.status for score in trial.scores]


@pytest.mark.parametrize(
    "sent",
    [
        Sent(OPENROUTER, chat(), {"model": "openai/gpt-4o:online", "tools": [LOOKUP]}),
        Sent(OPENROUTER, chat(usage={"server_tool_use_details": {"tool_calls_executed": 2}})),
        Sent(GEMINI, gemini(usage={"toolUsePromptTokenCount": 40})),
        Sent("https://api.mistral.ai/v1/conversations", {"outputs": []}, {"inputs": "Hi"}),
    ],
)
def test_a_ban_is_an_error_where_the_vendor_may_have_run_a_tool_unseen(vendor, sent):
    trial = vendor.trial(Sent(CHAT, chat()), sent, checks=[scorers.trajectory([])])
    assert trial.status == "error"
    assert trial.transcript.gaps[0].note in trial.scores[0].reason


UNFINISHED = [
    Sent(MESSAGES, messages(SEARCH_USE, stop="pause_turn")),
    Sent(MESSAGES, messages(stop="tool_use")),
    Sent(GEMINI, gemini(finish="UNEXPECTED_TOOL_CALL")),
    Sent(GEMINI, gemini(finish="MALFORMED_FUNCTION_CALL")),
    Sent(CHAT, chat(finish="error")),
    Sent(RESPONSES, responses(status="in_progress")),
    Sent(RESPONSES, responses(status="cancelled")),
    Sent(CONVERSE, converse(stop="malformed_tool_use")),
    Sent(COHERE, cohere(finish="ERROR")),
]


@pytest.mark.parametrize("sent", UNFINISHED)
def test_a_last_reply_that_is_unfinished_is_no_answer(vendor, sent):
    trial = vendor.trial(sent, checks=[scorers.contains("Hello")])
    assert (trial.status, trial.error.kind) == ("error", "provider")


def test_a_paused_turn_that_the_agent_continues_is_an_answer(vendor):
    trial = vendor.trial(
        UNFINISHED[0], Sent(MESSAGES, messages()), checks=[scorers.contains("Hello")]
    )
    assert trial.status == "pass"
    assert trial.transcript.usage.input_tokens == 2000


USE = {"type": "tool_use", "id": "t1", "name": "lookup", "input": {"id": 7}}
CALLED = chat(calls=[("lookup", {"id": 7})])
VERTEX = "https://europe-west4-aiplatform.googleapis.com/v1/projects/p/locations/l/publishers"
CLAUDE = {"anthropic_version": "2023-10-16"}


@pytest.mark.parametrize(
    "sent",
    [
        Sent(
            f"{VERTEX}/google/models/gemini-2.5-flash:generateContent",
            gemini({"functionCall": {"name": "lookup", "args": {"id": 7}}}),
        ),
        Sent(f"{VERTEX}/anthropic/models/c:rawPredict", messages(USE, stop="tool_use"), CLAUDE),
        Sent(CONVERSE.replace("converse", "invoke"), messages(USE, stop="tool_use"), CLAUDE),
        Sent("https://r.services.ai.azure.com/anthropic/v1/messages", messages(USE)),
        Sent("https://r.services.ai.azure.com/models/chat/completions", CALLED),
        Sent("https://w.cloud.databricks.com/serving-endpoints/bot/invocations", CALLED),
        Sent(
            CONVERSE,
            converse({"toolUse": {"toolUseId": "1", "name": "lookup", "input": {"id": 7}}}),
        ),
        Sent(COHERE, cohere(tool_calls=CALLED["choices"][0]["message"]["tool_calls"])),
        # Snowflake sends an empty legacy call in every reply.
        Sent(
            CHAT,
            chat(
                calls=[("lookup", {"id": 7})], said={"function_call": {"name": "", "arguments": ""}}
            ),
        ),
    ],
    ids=lambda sent: sent.url[8:60],
)
def test_calls_and_tokens_are_read_at_each_address(vendor, sent):
    seen = vendor.transcript(sent)
    assert [(call.name, call.arguments) for call in seen.tool_calls] == [("lookup", {"id": 7})]
    assert (seen.tools_visible, seen.usage.input_tokens) == (True, 1000)


def aws_stream(*events):
    """Amazon's binary frames. botocore's own parser vouches for them below."""

    def header(name, value):
        return bytes([len(name)]) + name.encode() + struct.pack(">BH", 7, len(value)) + value

    frames = b""
    for kind, payload in events:
        head = header(":event-type", kind.encode()) + header(":message-type", b"event")
        body = json.dumps(payload).encode()
        prelude = struct.pack(">II", 16 + len(head) + len(body), len(head))
        frame = prelude + zlib.crc32(prelude).to_bytes(4) + head + body
        frames += frame + zlib.crc32(frame).to_bytes(4)
    return frames


def converse_stream():
    at = {"contentBlockIndex": 0}
    return aws_stream(
        ("messageStart", {"role": "assistant"}),
        ("contentBlockStart", at | {"start": {"toolUse": {"toolUseId": "1", "name": "lookup"}}}),
        ("contentBlockDelta", at | {"delta": {"toolUse": {"input": '{"id"'}}}),
        ("contentBlockDelta", at | {"delta": {"toolUse": {"input": ": 7}"}}}),
        ("messageStop", {"stopReason": "tool_use"}),
        ("metadata", {"usage": converse()["usage"]}),
    )


AWS_HEADERS = {"content-type": "application/vnd.amazon.eventstream"}


def cohere_stream():
    start = {"id": "1", "type": "function", "function": {"name": "lookup", "arguments": '{"id"'}}
    rest = {"function": {"arguments": ": 7}"}}
    events = [
        {"type": "message-start", "delta": {"message": {"role": "assistant", "tool_calls": []}}},
        {"type": "tool-call-start", "index": 0, "delta": {"message": {"tool_calls": start}}},
        {"type": "tool-call-delta", "index": 0, "delta": {"message": {"tool_calls": rest}}},
        {
            "type": "message-end",
            "delta": {"finish_reason": "TOOL_CALL", "usage": cohere()["usage"]},
        },
    ]
    return "".join(f"event: {e['type']}\ndata: {json.dumps(e)}\n\n" for e in events).encode()


def ollama_stream():
    call = {"function": {"name": "lookup", "arguments": {"id": 7}}}
    end = {"done": True, "done_reason": "stop", "prompt_eval_count": 1000, "eval_count": 100}
    lines = [
        {"message": {"role": "assistant", "content": "", "tool_calls": [call]}, "done": False},
        {"message": {"role": "assistant", "content": ""}, **end},
    ]
    return "".join(f"{json.dumps(line)}\n" for line in lines).encode()


STREAMS = [
    (f"{CONVERSE}-stream", converse_stream(), AWS_HEADERS),
    (COHERE, cohere_stream(), {"content-type": "text/event-stream"}),
    ("http://localhost:11434/api/chat", ollama_stream(), {"content-type": "application/x-ndjson"}),
]


@pytest.mark.parametrize(("url", "body", "headers"), STREAMS, ids=["bedrock", "cohere", "ollama"])
def test_a_stream_is_joined_and_one_that_is_cut_short_is_an_error(vendor, url, body, headers):
    seen = vendor.transcript(Sent(url, (200, body, headers)))
    assert [(call.name, call.arguments) for call in seen.tool_calls] == [("lookup", {"id": 7})]
    assert seen.usage.total_tokens == 1100
    assert vendor.trial(Sent(url, (200, body[:-20], headers))).status == "error"


def test_botocore_reads_the_frames_that_these_tests_write():
    from botocore.eventstream import EventStreamBuffer

    buffer = EventStreamBuffer()
    buffer.add_data(converse_stream())
    assert [event.headers[":event-type"] for event in buffer][-2:] == ["messageStop", "metadata"]


def test_a_polled_response_counts_once(vendor):
    waiting = responses(status="queued") | {"output": [], "usage": None}
    done = responses({"type": "function_call", "call_id": "c", "name": "lookup", "arguments": "{}"})
    polls = [Sent(f"{RESPONSES}/resp_1", reply, method="GET") for reply in (waiting, done, done)]
    seen = vendor.transcript(Sent(RESPONSES, waiting, {"background": True}), *polls)
    assert [call.name for call in seen.tool_calls] == ["lookup"]
    assert (seen.usage.total_tokens, seen.tools_visible) == (1100, True)
    assert seen.cost_usd == pytest.approx(0.0035)


@pytest.mark.parametrize(
    "side",
    [
        Sent("https://api.openai.com/v1/files", {"id": "file-1"}),
        Sent("https://api.openai.com/v1/files/file-1", {"deleted": True}, method="DELETE"),
        Sent("https://api.openai.com/v1/conversations", {"id": "conv_1"}),
        Sent("https://api.openai.com/v1/models", {"data": []}, method="GET"),
        Sent(f"{RESPONSES}/input_tokens", {"input_tokens": 9}),
        Sent(f"{MESSAGES}/count_tokens", {"input_tokens": 9}),
        Sent(GEMINI.replace("generateContent", "countTokens"), {"totalTokens": 9}),
    ],
    ids=lambda sent: sent.url[-24:],
)
def test_housekeeping_hides_nothing_and_costs_nothing(vendor, side):
    seen = vendor.transcript(side, Sent(CHAT, chat()), side)
    assert (seen.tools_visible, seen.gaps, seen.usage.total_tokens) == (True, [], 1100)
    assert seen.cost_usd == pytest.approx(0.0035)


def test_housekeeping_is_no_recovery_from_a_failed_call(vendor):
    failed = Sent(CHAT, (500, {"error": {"message": "down"}}))
    trial = vendor.trial(failed, Sent("https://api.openai.com/v1/files", {"id": "file-1"}))
    assert "down" in trial.error.message


def test_a_result_is_found_behind_a_turn_that_the_framework_added(vendor):
    history = [
        {"role": "user", "content": "Hi"},
        CALLED["choices"][0]["message"],
        {"role": "tool", "tool_call_id": "call_0", "content": "shipped"},
        {"role": "assistant", "content": "OK"},
        {"role": "user", "content": "Here is the file."},
    ]
    later = Sent(CHAT, chat(), {"messages": history})
    seen = vendor.transcript(Sent(CHAT, CALLED), later, later)
    assert [(call.name, call.result) for call in seen.tool_calls] == [("lookup", "shipped")]

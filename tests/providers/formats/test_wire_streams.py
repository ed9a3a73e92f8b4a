import json

import anthropic
import openai
import pytest
from google import genai
from hypothesis import given
from hypothesis import strategies as st

from trialrun.core.model import ModelReply
from trialrun.core.transcript import Usage
from trialrun.providers.formats import sse
from trialrun.providers.formats.codec import Failure
from trialrun.providers.formats.wire import wire_for

SYNTAX = [
    *(b"data:", b"event: ", b"error", b"ping", b"[DONE]", b"\n", b"\n\n", b"\r", b"\xef\xbb\xbf"),
    *(b"{", b"}", b"[]", b"{}", b'"error":', b'{"type":"error"}', b"null", b"1e999", b"\xff"),
]


def stream_of(events):
    named = (f"event: {e['type']}\n" if "type" in e else "" for e in events)
    return "".join(
        f"{name}data: {json.dumps(event, ensure_ascii=False)}\n\n"
        for name, event in zip(named, events, strict=True)
    ).encode()


def chunk(delta, finish=None, index=0):
    choice = {"index": index, "delta": delta, "finish_reason": finish}
    return {"id": "c", "object": "chat.completion.chunk", "model": "m", "choices": [choice]}


def fragment(index=None, call_id=None, **function):
    call = {"index": index, "id": call_id, "type": call_id and "function", "function": function}
    return {"tool_calls": [{key: value for key, value in call.items() if value is not None}]}


def block(index, start, *deltas, **stop):
    return [
        {"type": "content_block_start", "index": index, "content_block": start},
        *({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas),
        {"type": "content_block_stop", "index": index, **stop},
    ]


def tool_use(index, *fragments, kind="tool_use", name="a", **stop):
    start = {"type": kind, "id": f"t{index}", "name": name, "input": {}}
    deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in fragments]
    return block(index, start, *deltas, **stop)


def message_of(blocks, ending):
    usage = {"input_tokens": 5, "output_tokens": 1, "cache_read_input_tokens": 3}
    start = {"id": "i", "type": "message", "role": "assistant", "model": "m", "content": []}
    delta = {"type": "message_delta", "delta": {"stop_reason": ending}}
    return [
        {"type": "message_start", "message": start | {"usage": usage}},
        {"type": "ping"},
        *blocks,
        delta | {"usage": {"output_tokens": 4}},
        delta | {"usage": {"output_tokens": 9, "input_tokens": None}},
        {"type": "message_stop"},
    ]


def candidate(*parts, tokens=1, **more):
    usage = {"promptTokenCount": 8, "candidatesTokenCount": tokens}
    said = {"content": {"role": "model", "parts": list(parts)}, **more}
    return {"candidates": [said], "usageMetadata": usage, "modelVersion": "m"}


ITEMS = [
    {"type": "reasoning", "id": "r", "summary": [], "encrypted_content": "whole"},
    {
        "type": "message",
        "id": "s",
        "role": "assistant",
        "content": [{"type": "output_text", "text": "Héllo"}],
    },
    {"type": "function_call", "id": "f", "call_id": "c0", "name": "a", "arguments": '{"x":1}'},
    {"type": "function_call", "id": "g", "call_id": "c1", "name": "b", "arguments": "{}"},
]
RESPONSE = {"id": "r", "model": "m", "usage": {"input_tokens": 8, "output_tokens": 9}}
EVENTS = {
    "chat": [
        chunk({"role": "assistant", "content": "Hé"}),
        chunk({"role": "assistant", "content": "other"}, index=1),
        chunk({"content": "llo"}),
        chunk(fragment(0, "c0", name="a", arguments="")),
        chunk(fragment(1, "c1", name="b", arguments="{")),
        chunk(fragment(0, arguments='{"x"')),
        chunk(fragment(1, arguments="}")),
        chunk(fragment(0, arguments=":1}")),
        chunk({}, "stop", index=1),
        chunk({}, "tool_calls"),
        chunk({}) | {"choices": [], "usage": {"prompt_tokens": 8, "completion_tokens": 9}},
    ],
    "responses": [
        {"type": "response.created", "response": RESPONSE | {"output": []}},
        *(
            {"type": f"response.output_item.{stage}", "output_index": at, "item": item}
            for at, item in enumerate(ITEMS)
            for stage in ("added", "done")
        ),
        {
            "type": "response.completed",
            "response": RESPONSE | {"status": "completed", "output": ITEMS},
        },
    ],
    "messages": message_of(
        [
            *block(
                0,
                {"type": "thinking", "thinking": "", "signature": ""},
                {"type": "thinking_delta", "thinking": "H"},
                {"type": "thinking_delta", "thinking": "m"},
                {"type": "signature_delta", "signature": "sig"},
            ),
            *block(
                1,
                {"type": "text", "text": ""},
                {"type": "text_delta", "text": "Hé"},
                {
                    "type": "citations_delta",
                    "citation": {"type": "char_location", "cited_text": "c"},
                },
                {"type": "text_delta", "text": "llo"},
            ),
            *tool_use(2, "", '{"x"', ":1}"),
            *tool_use(3, "", name="b"),
        ],
        "tool_use",
    ),
    "gemini": [
        candidate({"text": "Hm", "thought": True}),
        candidate({"text": "Hé"}),
        candidate({"text": "llo"}, {"functionCall": {"name": "a", "args": {"x": 1}}}),
        candidate({"functionCall": {"name": "b"}}, tokens=9, finishReason="STOP"),
    ],
}
STREAMS = {api: stream_of(events) for api, events in EVENTS.items()}
CALLS = [("a", {"x": 1}), ("b", {})]
every_api = pytest.mark.parametrize("api", STREAMS)


def read(api, data):
    return wire_for(api).read_reply(wire_for(api).join_stream(data))


def calls_of(reply):
    return [(call.name, call.arguments) for call in reply.calls]


@pytest.fixture
def url_of(serve):
    return lambda data: serve(lambda _: (200, data, {"content-type": "text/event-stream"})).url


def test_chat_agrees_with_the_sdk(url_of):
    with (
        openai.OpenAI(api_key="k", base_url=url_of(STREAMS["chat"])) as sdk,
        sdk.chat.completions.stream(model="m", messages=[]) as stream,
    ):
        theirs = stream.get_final_completion().to_dict(exclude_none=True)
    for call in theirs["choices"][0]["message"]["tool_calls"]:
        call.pop("index", None)
    assert wire_for("chat").join_stream(STREAMS["chat"]) == theirs


def test_responses_agrees_with_the_sdk(url_of):
    with (
        openai.OpenAI(api_key="k", base_url=url_of(STREAMS["responses"])) as sdk,
        sdk.responses.stream(model="m", input="") as stream,
    ):
        theirs = stream.get_final_response().to_dict(exclude_none=True, warnings=False)
    assert wire_for("responses").join_stream(STREAMS["responses"]) == theirs


CUT_CALL = stream_of(message_of(tool_use(0, '{"x": ', '"y', incomplete=True), "max_tokens"))


@pytest.mark.parametrize("data", [STREAMS["messages"], CUT_CALL], ids=["whole", "cut call"])
def test_anthropic_agrees_with_the_sdk(url_of, data):
    with (
        anthropic.Anthropic(api_key="k", base_url=url_of(data)) as sdk,
        sdk.beta.messages.stream(model="m", max_tokens=9, messages=[]) as stream,
    ):
        theirs = stream.get_final_message().to_dict(exclude_none=True, warnings=False)
    assert wire_for("messages").join_stream(data) == theirs


def test_a_call_that_anthropic_cut_off_is_still_seen():
    reply = read("messages", CUT_CALL)
    assert (calls_of(reply), reply.message.stop_reason) == ([("a", '{"x": "y')], "truncated")


def test_gemini_agrees_with_the_sdk(url_of):
    with genai.Client(api_key="k", http_options={"base_url": url_of(STREAMS["gemini"])}) as sdk:
        chunks = list(sdk.models.generate_content_stream(model="m", contents="Hi"))
    reply = read("gemini", STREAMS["gemini"])
    calls = [(c.name, c.args or {}) for each in chunks for c in each.function_calls or ()]
    assert (reply.message.content, calls_of(reply)) == (
        "".join(c.text or "" for c in chunks),
        calls,
    )
    assert reply.usage.output_tokens == chunks[-1].usage_metadata.candidates_token_count


@every_api
@pytest.mark.parametrize(
    "respell",
    [
        lambda data: data,
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: data.replace(b"\n", b"\r"),
        lambda data: data.replace(b"data: ", b"data:"),
        lambda data: data.replace(b"\n\n", b"\nid: 1\n\n: keep alive \xff\n\n\n"),
        lambda data: data.replace(b', "', b',\ndata: "'),
        lambda data: b"\xef\xbb\xbf" + data.rstrip(),
        lambda data: data + b"data: [DONE]\n\n",
    ],
    ids=["plain", "crlf", "cr", "no space", "comments", "multi-line", "bom", "done"],
)
def test_every_spelling_of_a_stream_reads_the_same(api, respell):
    reply = read(api, respell(STREAMS[api]))
    assert (reply.message.content, calls_of(reply), reply.model_id) == ("Héllo", CALLS, "m")
    assert reply.usage == Usage(8, 9, cached_input_tokens=3 if api == "messages" else 0)


@every_api
@pytest.mark.parametrize(
    "error",
    [
        b'data: {"error": {"message": "overloaded"}}\n\n',
        b'event: error\ndata: {"type": "error", "message": "overloaded"}\n\n',
        b"event: error\ndata: overloaded\n\n",
        b'{\n  "error": {\n    "message": "overloaded"\n  }\n}\n',
    ],
)
def test_an_error_in_a_stream_fails_it(api, error):
    with pytest.raises(ValueError, match="the stream failed: overloaded"):
        read(api, stream_of(EVENTS[api][:-1]) + error)


def test_a_failed_response_fails_its_stream():
    failed = {"type": "response.failed", "response": {"error": {"message": "broke"}}}
    with pytest.raises(ValueError, match="broke"):
        read("responses", stream_of([failed]))


def test_items_that_the_last_event_leaves_out_are_kept():
    last = {"type": "response.completed", "response": {"status": "completed", "output": []}}
    assert calls_of(read("responses", stream_of([*EVENTS["responses"][:-1], last]))) == CALLS


def test_gemini_streams_a_json_array_without_alt_sse():
    wire, data = wire_for("gemini"), json.dumps(EVENTS["gemini"], indent=1).encode()
    reply = read("gemini", data)
    assert reply == read("gemini", STREAMS["gemini"])
    written = wire.write_reply("/models/m:streamGenerateContent?key=k", {}, reply.message, 1)
    assert calls_of(read("gemini", json.dumps(written.json()).encode())) == CALLS
    with pytest.raises(ValueError, match="cut off"):
        wire.join_stream(data[:-1])


def test_a_blocked_prompt_is_a_whole_gemini_stream():
    data = stream_of([{"promptFeedback": {"blockReason": "SAFETY"}}])
    assert read("gemini", data).message.stop_reason == "blocked"


ONE = {"name": "a", "arguments": '{"x":1}'}


@pytest.mark.parametrize(
    ("deltas", "count"),
    [
        ([fragment(0, "c0", **ONE), fragment(0, "c1", **ONE)], 2),
        ([fragment(**ONE), fragment(**ONE)], 2),
        ([fragment(0, "c0", name="a", arguments={"x": 1}), fragment(0, "c0", **ONE)], 2),
        ([fragment(0, "c", name="a", arguments=piece) for piece in ('{"x"', ":1}", "")], 1),
        ([fragment(0, "c0", name="a"), fragment(0, "c1", name="", arguments='{"x":1}')], 1),
    ],
    ids=["one index", "no index", "object arguments", "repeated name", "changing id"],
)
def test_calls_from_servers_that_copy_chat(deltas, count):
    reply = read("chat", stream_of([*map(chunk, deltas), chunk({}, "tool_calls")]))
    assert (calls_of(reply), reply.usage) == ([("a", {"x": 1})] * count, None)


def test_a_chat_stream_needs_a_finish_reason_or_its_last_event():
    data = stream_of([chunk({"content": "Hi"})])
    assert read("chat", data + b"data: [DONE]\n\n").message.content == "Hi"
    with pytest.raises(ValueError, match="ends before"):
        read("chat", data)


def test_azure_filter_chunks_and_mistral_thinking():
    thinking = [{"type": "thinking", "thinking": [{"type": "text", "text": "Hm"}]}]
    filtered = {"id": "", "model": "", "choices": []}
    said = [chunk({"content": content}) for content in ("", thinking, "Hé", "llo")]
    after = filtered | {"choices": [{"index": 0, "finish_reason": None}]}
    reply = read("chat", stream_of([filtered, *said, chunk({}, "model_length"), after]))
    assert (reply.message.content, reply.model_id) == ("Héllo", "m")
    assert reply.message.stop_reason == "truncated"


@every_api
def test_a_cut_stream_is_an_error_or_has_lost_nothing_said(api):
    data, whole = STREAMS[api], 0
    for length in range(len(data) + 1):
        try:
            reply = read(api, data[:length])
        except ValueError:
            continue
        whole += 1
        assert (reply.message.content, calls_of(reply)) == ("Héllo", CALLS)
    assert whole


def places(value):
    for key in range(len(value)) if isinstance(value, list) else value:
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


def assert_read_or_refused(api, data):
    try:
        reply = read(api, data)
    except ValueError:
        return
    assert isinstance(reply, ModelReply | Failure)


@every_api
def test_a_value_of_the_wrong_type_is_never_a_crash(api):
    events = json.loads(json.dumps(EVENTS[api]))
    for holder, key in list(places(events)):
        right = holder[key]
        for holder[key] in (None, True, -1, "", "x", [], [1], [{}], {}, {"x": []}):
            assert_read_or_refused(
                api, "".join(f"data: {json.dumps(e)}\n\n" for e in events).encode()
            )
        holder[key] = right


@every_api
@given(st.data())
def test_a_damaged_stream_is_never_a_crash(api, data):
    shuffled = st.lists(st.sampled_from(sse.frames(STREAMS[api])), max_size=6).map(b"".join)
    start = data.draw(st.integers(0, len(STREAMS[api])))
    end = start + data.draw(st.integers(0, 300))
    patch = data.draw(st.binary(max_size=4) | shuffled)
    assert_read_or_refused(api, STREAMS[api][:start] + patch + STREAMS[api][end:])
    assert_read_or_refused(api, data.draw(shuffled) + STREAMS[api])


@given(st.lists(st.sampled_from([b"\r", b"\n", b"data: 1", b":", b"\xff"])).map(b"".join))
def test_frames_lose_no_byte(data):
    assert b"".join(sse.frames(data)) == data
    assert all(sse.frames(data))


def test_a_frame_is_one_event():
    frames = [b"event: a\r\ndata: 1\r\n\r\n", b": hi\n\n", b"data: 2\r\r", b"data: cu"]
    assert sse.frames(b"".join(frames)) == frames


@every_api
@given(st.binary(max_size=60) | st.lists(st.sampled_from(SYNTAX), max_size=20).map(b"".join))
def test_no_bytes_crash_a_stream_reader(api, data):
    assert_read_or_refused(api, data)
    assert_read_or_refused(api, data + STREAMS[api])


@every_api
def test_a_missing_key_or_a_huge_value_is_never_a_crash(api):
    events = json.loads(json.dumps(EVENTS[api]))
    for holder, key in list(places(events)):
        whole = holder.copy()
        for holder[key] in (10**30, 1e308, "\ud800"):
            assert_read_or_refused(api, sse.write(events))
        del holder[key]
        assert_read_or_refused(api, sse.write(events))
        holder.clear()
        (holder.update if isinstance(holder, dict) else holder.extend)(whole)


@every_api
@pytest.mark.parametrize("depth", [201, 900, 100_000])
def test_a_deeply_nested_event_is_refused(api, depth):
    event = b'data: {"x": %s}\n\n' % (b"[" * depth + b"]" * depth)
    with pytest.raises(ValueError, match="nested too deeply"):
        read(api, event + STREAMS[api])

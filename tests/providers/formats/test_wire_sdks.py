"""The vendors' own SDKs read what we write, and we read what they send."""

import json

import anthropic
import openai
import pytest
from google import genai

from trialrun.core.transcript import Message, ToolCall, Usage
from trialrun.providers.formats.wire import wire_for

TEXT = "Let me look.\n\ndata: \u2028 naïve 🙂, and more than one fragment of it"
CALLS = [("find", {"city": "Zürich", "days": [1, 2], "note": "x" * 40}), ("find", {})]
SCHEMA = {"type": "object", "properties": {}}
STEPS = [
    Message("assistant", TEXT, [ToolCall(*call) for call in CALLS]),
    Message("assistant", "Done."),
]
WAYS = ["whole", "stream"]


@pytest.fixture
def play(serve):
    """Serves the steps in order. The server's `seen` is what each request was read as."""

    def start(api, steps=STEPS):
        wire, seen = wire_for(api), []

        def answer(received):
            seen.append(wire.read_request(received.path, received.json))
            reply = wire.write_reply(received.path, received.json, steps[len(seen) - 1], len(seen))
            return reply.status, reply.body, reply.headers

        server = serve(answer)
        server.seen = seen
        return server

    return start


def results_of(seen):
    return [(result.tool_call_id, result.content, result.is_error) for result in seen.results]


def openai_at(server):
    return openai.OpenAI(api_key="k", base_url=server.url, _strict_response_validation=True)


@pytest.mark.parametrize("way", WAYS)
def test_chat(play, way):
    server = play("chat")
    tools = [{"type": "function", "function": {"name": "find", "parameters": SCHEMA}}]
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AA=="}}
    messages = [{"role": "user", "content": [image]}]

    def ask(sdk):
        given = {"model": "m", "messages": messages, "tools": tools}
        if way == "whole":
            return sdk.chat.completions.create(**given)
        with sdk.chat.completions.stream(**given, stream_options={"include_usage": True}) as stream:
            return stream.get_final_completion()

    with openai_at(server) as sdk:
        first = ask(sdk)
        said = first.choices[0].message
        messages.append(said)
        messages += [
            {"role": "tool", "tool_call_id": c.id, "content": "ok"} for c in said.tool_calls
        ]
        last = ask(sdk).choices[0]

    assert said.content == TEXT
    assert [(c.function.name, json.loads(c.function.arguments)) for c in said.tool_calls] == CALLS
    assert (first.choices[0].finish_reason, first.usage.total_tokens) == ("tool_calls", 0)
    assert (last.message.content, last.finish_reason) == ("Done.", "stop")
    assert [(seen.model, seen.tools) for seen in server.seen] == [("m", ["find"])] * 2
    assert results_of(server.seen[1]) == [("call_1_0", "ok", False), ("call_1_1", "ok", False)]


def test_a_chat_stream_has_a_choice_in_every_chunk_unless_usage_is_asked_for(play):
    with openai_at(play("chat")) as sdk:
        chunks = list(sdk.chat.completions.create(model="m", messages=[], stream=True))
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == TEXT


@pytest.mark.parametrize("way", WAYS)
def test_azure_and_legacy_functions(play, way):
    server = play("chat", [Message("assistant", tool_calls=[ToolCall("find", '{"city": ')])])
    given = {"model": "mine", "messages": [], "functions": [{"name": "find"}]}
    with openai.AzureOpenAI(api_key="k", azure_endpoint=server.url, api_version="1") as sdk:
        if way == "whole":
            reply = sdk.chat.completions.create(**given)
        else:
            with sdk.chat.completions.stream(**given) as stream:
                reply = stream.get_final_completion()
    call = reply.choices[0].message.function_call
    assert (call.name, call.arguments, server.seen[0].tools) == ("find", '{"city": ', ["find"])
    assert wire_for("chat").read_request(server.requests[0].path, {}).model == "mine"


@pytest.mark.parametrize("way", WAYS)
def test_responses(play, way):
    server = play("responses")
    tools = [
        {"type": "function", "name": "find", "parameters": SCHEMA, "strict": False},
        {"type": "web_search_preview"},
    ]
    deltas = []

    def ask(sdk, items):
        if way == "whole":
            return sdk.responses.create(model="m", input=items, tools=tools)
        with sdk.responses.stream(model="m", input=items, tools=tools) as stream:
            deltas.extend(event.delta for event in stream if event.type.endswith(".delta"))
            return stream.get_final_response()

    with openai_at(server) as sdk:
        first = ask(sdk, "Hi")
        calls = first.output[1:]
        outputs = [
            {"type": "function_call_output", "call_id": c.call_id, "output": "ok"} for c in calls
        ]
        last = ask(sdk, [{"role": "user", "content": "Hi"}, *first.output, *outputs])

    assert (first.output_text, last.output_text, last.usage.total_tokens) == (TEXT, "Done.", 0)
    assert [(call.name, json.loads(call.arguments)) for call in calls] == CALLS
    if way == "stream":
        assert "".join(deltas) == TEXT + "".join(call.arguments for call in calls) + "Done."
    assert [(seen.model, seen.tools) for seen in server.seen] == [("m", ["find", "web_search"])] * 2
    assert results_of(server.seen[1]) == [("call_1_0", "ok", False), ("call_1_1", "ok", False)]


def test_a_custom_tool_gets_free_text(play):
    steps = [Message("assistant", tool_calls=[ToolCall("sql", "select 1")])]
    with openai_at(play("responses", steps)) as sdk:
        tools = [{"type": "custom", "name": "sql"}]
        with sdk.responses.stream(model="m", input="Hi", tools=tools) as stream:
            assert stream.get_final_response().output[0].input == "select 1"
    with openai_at(play("chat", steps)) as sdk:
        tools = [{"type": "custom", "custom": {"name": "sql"}}]
        reply = sdk.chat.completions.create(model="m", messages=[], tools=tools)
        assert reply.choices[0].message.tool_calls[0].custom.input == "select 1"


@pytest.mark.parametrize("way", WAYS)
def test_anthropic(play, way):
    server = play("messages")
    tools = [
        {"name": "find", "input_schema": SCHEMA},
        {"type": "web_search_20250305", "name": "web_search"},
    ]
    document = {"type": "text", "media_type": "text/plain", "data": "a"}
    messages = [{"role": "user", "content": [{"type": "document", "source": document}]}]

    def ask(sdk):
        given = {"model": "m", "max_tokens": 99, "messages": messages, "tools": tools}
        if way == "whole":
            return sdk.messages.create(**given)
        with sdk.messages.stream(**given) as stream:
            return stream.get_final_message()

    with anthropic.Anthropic(api_key="k", base_url=server.url) as sdk:
        first = ask(sdk)
        text, *calls = first.content
        results = [
            {"content": [{"type": "text", "text": "ok"}], "tool_use_id": calls[0].id},
            {"content": "no", "tool_use_id": calls[1].id, "is_error": True},
        ]
        messages.append({"role": "assistant", "content": first.content})
        messages.append({"role": "user", "content": [r | {"type": "tool_result"} for r in results]})
        last = ask(sdk)

    assert (text.text, [(call.name, call.input) for call in calls]) == (TEXT, CALLS)
    assert (first.stop_reason, last.stop_reason) == ("tool_use", "end_turn")
    assert (last.content[0].text, last.usage.output_tokens) == ("Done.", 0)
    assert [(seen.model, seen.tools) for seen in server.seen] == [("m", ["find", "web_search"])] * 2
    assert results_of(server.seen[1]) == [("toolu_1_0", "ok", False), ("toolu_1_1", "no", True)]


@pytest.mark.parametrize("way", WAYS)
def test_gemini_running_the_tools_itself(play, way):
    ran = []

    def find(city: str) -> str:
        ran.append(city)
        if city == "Mu":
            raise LookupError("sunk")
        return "sunny"

    calls = [ToolCall("find", {"city": city}) for city in ("Zürich", "Mu")]
    server = play("gemini", [Message("assistant", tool_calls=calls), Message("assistant", TEXT)])
    with genai.Client(api_key="k", http_options={"base_url": server.url}) as sdk:
        chat = sdk.chats.create(model="m-1.5", config={"tools": [find, {"google_search": {}}]})
        replies = [chat.send_message("Hi")] if way == "whole" else chat.send_message_stream("Hi")
        text = "".join(part.text or "" for reply in replies for part in reply.parts or ())

    assert (text, ran) == (TEXT, ["Zürich", "Mu"])
    first, second = server.seen
    assert (first.model, sorted(first.tools), first.results) == (
        "m-1.5",
        ["find", "google_search"],
        [],
    )
    assert [(r.name, r.is_error) for r in second.results] == [("find", False), ("find", True)]
    assert second.results[0].content == "sunny"
    assert "sunk" in second.results[1].content


@pytest.mark.parametrize("api", ["chat", "responses", "messages", "gemini"])
@pytest.mark.parametrize("step", [*STEPS, Message("assistant"), Message("assistant", "a\ud800")])
def test_we_read_what_we_write_and_write_the_same_twice(api, step):
    wire = wire_for(api)
    whole = wire.write_reply("/models/m:generateContent", {"model": "m"}, step, 7)
    asked = ("/models/m:streamGenerateContent", {"model": "m", "stream": True}, step, 7)
    stream = wire.write_reply(*asked)
    reply = wire.read_reply(whole.json())

    assert stream == wire.write_reply(*asked)
    assert stream.header("content-type").startswith("text/event-stream")
    assert wire.read_reply(wire.join_stream(stream.body)) == reply
    assert (reply.message.content, reply.usage, reply.model_id) == (step.content, Usage(), "m")
    assert [c.arguments for c in reply.message.tool_calls] == [c.arguments for c in step.tool_calls]


@pytest.mark.parametrize("api", ["messages", "gemini"])
def test_broken_arguments_cannot_be_played_as_an_object(api):
    step = Message("assistant", tool_calls=[ToolCall("find", "{oops")])
    with pytest.raises(ValueError, match=r"cannot play .* for 'find'"):
        wire_for(api).write_reply("/models/m:generateContent", {}, step, 1)

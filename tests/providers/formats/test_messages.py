import contextlib
import json

import pytest
from anthropic.types import Message as AnthropicMessage
from hypothesis import given
from hypothesis import strategies as st
from langchain_core import messages as lc
from langchain_core.load import dumpd
from openai.types import responses
from openai.types.chat import ChatCompletionMessage
from support.models import hidden_by

from trialrun.core.transcript import Usage, calls_with_results, last_answer
from trialrun.providers.formats.messages import looks_like_messages, read_messages

USER = {"role": "user", "content": "hi"}
DONE = {"role": "assistant", "content": [{"type": "text", "text": "done"}]}
FUNCTION = {"name": "find", "arguments": '{"id": 7}'}
CALL = {"id": "c", "type": "function", "function": FUNCTION}
TOOL_USE = {"type": "tool_use", "id": "c", "name": "find", "input": {"id": 7}}
THINKING = {"type": "thinking", "thinking": "private", "signature": "s"}
ANTHROPIC = AnthropicMessage.model_validate(
    {"id": "m", "type": "message", "role": "assistant", "model": "m", "stop_reason": "tool_use"}
    | {"content": [THINKING, TOOL_USE]}
    | {"usage": {"input_tokens": 5, "output_tokens": 2, "cache_read_input_tokens": 10}}
)
RESULT = {"type": "tool_result", "tool_use_id": "c", "content": [{"type": "text", "text": "ok"}]}
RESPONSES = [
    responses.ResponseReasoningItem(id="r", type="reasoning", summary=[]),
    responses.ResponseFunctionToolCall(type="function_call", id="fc", call_id="c", **FUNCTION),
    {"type": "function_call_output", "call_id": "c", "output": "ok"},
    responses.ResponseOutputMessage(
        id="m",
        type="message",
        role="assistant",
        status="completed",
        content=[{"type": "output_text", "text": "done", "annotations": []}],
    ),
]
LANGCHAIN = [
    lc.HumanMessage("hi"),
    lc.AIMessage(
        [THINKING, TOOL_USE],
        tool_calls=[{"name": "find", "args": {"id": 7}, "id": "c"}],
        additional_kwargs={"tool_calls": [CALL]},
    ),
    lc.ToolMessage("ok", tool_call_id="c"),
    lc.AIMessageChunk("done"),
]
CHAT = [
    USER,
    ChatCompletionMessage(role="assistant", tool_calls=[CALL]),
    {"role": "tool", "tool_call_id": "c", "content": "ok"},
    DONE,
]
CONVERSATIONS = {
    "chat": CHAT,
    "legacy": [
        USER,
        ChatCompletionMessage(role="assistant", function_call=FUNCTION),
        {"role": "function", "name": "find", "content": "ok"},
        DONE,
    ],
    "responses": [USER, *RESPONSES],
    "anthropic": [USER, ANTHROPIC, {"role": "user", "content": [RESULT]}, DONE],
    "anthropic blocks": [
        USER,
        {"role": "assistant", "content": ANTHROPIC.content},
        {"role": "user", "content": [RESULT]},
        DONE,
    ],
    "gemini": [
        {"role": "user", "parts": [{"text": "hi"}]},
        {
            "role": "model",
            "parts": [
                {"text": "private", "thought": True},
                {"functionCall": {"name": "find", "args": {"id": 7}}, "thoughtSignature": "s"},
            ],
        },
        {"role": "user", "parts": [{"function_response": {"name": "find", "response": "ok"}}]},
        {"role": "model", "parts": [{"text": "done", "function_call": None}]},
    ],
    "langchain": LANGCHAIN,
    "langchain tuples": [("user", "hi"), *LANGCHAIN[1:3], ("ai", "done")],
    "langchain messages_to_dict": lc.messages_to_dict(LANGCHAIN),
    "langchain dumpd": dumpd(LANGCHAIN),
}


@pytest.mark.parametrize("through_json", [False, True])
@pytest.mark.parametrize("name", CONVERSATIONS)
def test_every_form_of_one_conversation_reads_the_same(name, through_json):
    values = CONVERSATIONS[name]
    if through_json:
        values = json.loads(json.dumps(values, default=lambda value: value.model_dump()))
    assert looks_like_messages(values)
    messages = read_messages(values)
    expected = [("user", "hi"), ("assistant", ""), ("tool", "ok"), ("assistant", "done")]
    assert [(message.role, message.content) for message in messages] == expected
    [call] = calls_with_results(messages)
    assert (call.name, call.arguments, call.result) == ("find", {"id": 7}, "ok")


def test_failed_tools_and_invalid_calls_are_kept():
    invalid = {"name": "pay", "args": "{oops", "id": "c", "error": "bad"}
    messages = read_messages(
        [
            lc.AIMessage("", invalid_tool_calls=[invalid]),
            lc.ToolMessage("no", tool_call_id="c", status="error"),
            ANTHROPIC,
            {
                "role": "user",
                "content": [RESULT | {"is_error": True}, {"type": "text", "text": "?"}],
            },
        ]
    )
    calls = [(call.arguments, call.is_error) for call in calls_with_results(messages)]
    assert calls == [("{oops", True), ({"id": 7}, True)]
    assert (messages[-1].role, messages[-1].content) == ("user", "?")


def test_a_call_only_in_langchain_content_counts():
    [message] = read_messages([lc.AIMessage([TOOL_USE, TOOL_USE | {"id": "d"}])])
    assert [call.id for call in message.tool_calls] == ["c", "d"]


def test_usage_and_stop_reasons():
    cut = lc.AIMessage(
        "a",
        usage_metadata={"input_tokens": 3, "output_tokens": 4, "total_tokens": 7},
        response_metadata={"finish_reason": "length"},
    )
    refusal = ChatCompletionMessage(role="assistant", refusal="No.")
    messages = read_messages([{"role": "developer", "content": "x"}, cut, ANTHROPIC, refusal])
    assert [message.stop_reason for message in messages] == [None, "truncated", None, "refused"]
    assert [message.spend.usage for message in messages[1:3]] == [Usage(3, 4), Usage(15, 2, 10)]
    assert (messages[0].role, last_answer(messages)) == ("system", "No.")


def test_parallel_calls_are_one_step_and_hosted_tools_are_calls():
    mcp = responses.response_output_item.McpCall.model_construct(
        id="m", type="mcp_call", server_label="s", error="down", **FUNCTION
    )
    search = {"type": "web_search_call", "id": "w", "status": "completed", "action": {"query": "q"}}
    calls = calls_with_results(read_messages([RESPONSES[1], RESPONSES[1], mcp, search]))
    assert [(call.name, call.step, call.is_error) for call in calls] == [
        *[("find", 0, False)] * 2,
        ("find", 1, True),
        ("web_search", 2, False),
    ]


@pytest.mark.parametrize(
    "item",
    [
        42,
        {"role": "robot", "content": "x"},
        {"role": "assistant", "tool_calls": CALL},
        {"role": "assistant", "tool_calls": [{"function": {"arguments": "{}"}}]},
        {"role": "assistant", "tool_calls": [{"name": "pay", "params": {"sum": 1}}]},
        {"role": "assistant", "action": "pay"},
        {"role": "user", "content": "", "tool_calls": [CALL]},
        {"role": "model", "parts": [{"toolCall": {"name": "pay"}}]},
    ],
)
def test_a_shape_that_might_hide_a_call_is_an_error(item):
    assert looks_like_messages([USER, item])
    with pytest.raises(ValueError, match="message 2 cannot be read"):
        read_messages([USER, item])


@pytest.mark.parametrize(
    "value",
    [
        *([], "hi", None, USER, ["user", "hi"], [["user", "bob"]], [1], [{"role": ["user"]}]),
        [{"role": "admin", "name": "x"}],
        [{"role": "user", "name": "x"}],
        [{"type": "tool", "content": "hammer"}],
        [("user", "bob"), ("admin", "eve")],
    ],
)
def test_structured_output_is_not_messages(value):
    assert not looks_like_messages(value)


WORDS = st.sampled_from(
    [
        "role",
        "type",
        "content",
        "parts",
        "tool_calls",
        "function",
        "name",
        "text",
        "data",
        "assistant",
        "user",
        "ai",
        "tool",
        "tool_use",
        "tool_result",
        "function_call",
        "functionCall",
        "additional_kwargs",
        "usage",
        "stop_reason",
    ]
)
VALUES = st.recursive(
    WORDS | st.none() | st.integers(0, 2),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(WORDS, inner, max_size=4),
    max_leaves=8,
)


@given(
    st.sampled_from([USER, DONE, {"type": "ai"}, {}]), st.dictionaries(WORDS, VALUES, max_size=3)
)
def test_any_json_is_read_or_refused_with_a_reason(base, changes):
    assert looks_like_messages([USER, base | changes])
    with contextlib.suppress(ValueError):
        assert all(type(message.content) is str for message in read_messages([base | changes]))


@pytest.mark.parametrize(
    "item",
    [
        {"role": "assistant", "content": [{"toolUse": {"name": "pay"}}]},
        {"role": "assistant", "content": [{"type": "tool-call", "toolName": "pay"}]},
        {"role": "assistant", "content": "", "toolCalls": [CALL]},
        lc.AIMessage([{"type": "new_kind_of_call"}]),
    ],
)
def test_an_unknown_part_of_a_message_leaves_a_gap(item):
    assert "tool_calls" in hidden_by(read_messages([USER, item])[-1])


def test_a_request_for_approval_is_a_call():
    [message] = read_messages([{"type": "mcp_approval_request", "name": "pay"}])
    assert [call.name for call in message.tool_calls] == ["pay"]

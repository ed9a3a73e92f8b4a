import pytest
from support.models import hidden_by
from support.servers import chat_reply

from trialrun.core.transcript import Usage
from trialrun.providers.formats.codec import Failure
from trialrun.providers.formats.wire import wire_for

USAGE = {"input_tokens": 10, "output_tokens": 5}
CALL = {"type": "function_call", "call_id": "c", "name": "a", "arguments": "{}"}
USE = {"type": "tool_use", "id": "c", "name": "a", "input": {}}
PART = {"functionCall": {"name": "a"}}


def response(*items, status="completed", **more):
    return {"status": status, "output": list(items), "usage": USAGE, **more}


def message(*blocks, ending="end_turn"):
    return {"content": list(blocks), "stop_reason": ending, "usage": USAGE}


def candidates(*parts, ending="STOP", **more):
    usage = {"promptTokenCount": 10, "candidatesTokenCount": 3, "thoughtsTokenCount": 2}
    said = {"content": {"parts": list(parts)}, "finishReason": ending, **more}
    return {"candidates": [said], "usageMetadata": usage}


def calls_of(api, body):
    return [(c.name, c.id, c.result) for c in wire_for(api).read_reply(body).calls]


@pytest.mark.parametrize(
    ("api", "body", "stop_reason"),
    [
        ("chat", chat_reply(calls=[("a", {})], finish="novel"), None),
        ("chat", chat_reply(calls=[("a", {})], finish="length"), "truncated"),
        ("chat", chat_reply(calls=[("a", {})], finish="error"), None),
        ("chat", chat_reply(calls=[("a", {})], finish="content_filter"), "blocked"),
        ("responses", response(CALL, status="novel"), None),
        ("responses", response(CALL, status="incomplete"), None),
        ("responses", response(CALL, incomplete_details={"reason": "content_filter"}), "blocked"),
        ("responses", response(CALL, status="failed", error={"message": "x"}), None),
        ("messages", message(USE, {"type": "fallback"}, ending="pause_turn"), None),
        ("messages", message(USE, ending="refusal"), "refused"),
        ("messages", message(USE, ending="schema_enforcement_failed"), "blocked"),
        ("gemini", candidates(PART, ending="CONTINUATION"), None),
        ("gemini", candidates(PART, ending="MAX_TOKENS"), "truncated"),
        ("gemini", candidates(PART, ending="SAFETY"), "blocked"),
    ],
)
def test_no_ending_hides_a_call_or_its_usage(api, body, stop_reason):
    reply = wire_for(api).read_reply(body)
    assert [call.name for call in reply.message.tool_calls] == ["a"]
    assert (reply.message.stop_reason, reply.usage.total_tokens) == (stop_reason, 15)


@pytest.mark.parametrize("api", ["chat", "responses", "messages", "gemini"])
def test_an_error_body_is_a_failure_and_another_body_is_unreadable(api):
    assert wire_for(api).read_reply({"error": {"message": "no"}}) == Failure("no")
    for body in ({}, [], "hi"):
        with pytest.raises(ValueError, match=r"it has no|must be an object"):
            wire_for(api).read_reply(body)


@pytest.mark.parametrize(
    ("api", "body"),
    [
        ("chat", chat_reply(calls=[("a", {})], finish="error")),
        ("responses", response(CALL, status="incomplete")),
        ("responses", response(CALL, status="failed", error={"message": "x"})),
        ("messages", message(USE, ending="pause_turn")),
        ("gemini", candidates(PART, ending="CONTINUATION")),
    ],
)
def test_a_reply_that_broke_off_is_unfinished(api, body):
    assert wire_for(api).read_reply(body).unfinished


@pytest.mark.parametrize(
    ("api", "body"),
    [
        ("chat", chat_reply("hi", finish="tool_calls")),
        ("responses", response({"type": "novel"})),
        ("responses", response(status="queued")),
        ("messages", message({"type": "novel"})),
        ("messages", message(ending="tool_use")),
        ("gemini", candidates({"novel": {}})),
    ],
)
def test_what_may_hide_a_call_leaves_a_gap(api, body):
    assert "tool_calls" in hidden_by(wire_for(api).read_reply(body))


def test_commentary_alone_is_a_reply_with_no_answer():
    item = {"type": "message", "phase": "commentary", "content": "Thinking aloud"}
    reply = wire_for("responses").read_reply(response(item))
    assert (reply.message.content, reply.usage) == ("", Usage(10, 5))


def test_every_choice_and_candidate_counts_and_no_id_is_invented():
    body = chat_reply(calls=[("a", {})])
    custom = {"type": "custom", "custom": {"name": "sql", "input": "select 1"}}
    body["choices"].append({"message": {"tool_calls": [custom]}})
    assert calls_of("chat", body) == [("a", "call_0", None), ("sql", None, None)]
    body = {"candidates": candidates(PART)["candidates"] * 2}
    assert calls_of("gemini", body) == [("a", None, None)] * 2


def test_calls_that_openai_ran():
    body = response(
        {"type": "reasoning_deadline"},
        {"type": "mcp_list_tools", "tools": []},
        {"type": "web_search_call", "id": "w", "action": {"query": "q"}},
        {"type": "mcp_call", "id": "m", "name": "refund", "arguments": "{}", "output": "ok"},
        {"type": "mcp_approval_request", "id": "p", "name": "delete", "arguments": "{}"},
        {"type": "program", "call_id": "g", "code": "1"},
        {"type": "program_output", "call_id": "g", "result": "1"},
        {"type": "custom_tool_call", "call_id": "c", "name": "sql", "input": "select 1"},
    )
    assert calls_of("responses", body) == [
        ("web_search", "w", None),
        ("refund", "m", "ok"),
        ("delete", "p", None),
        ("programmatic_tool_calling", "g", "1"),
        ("sql", "c", None),
    ]


def test_calls_that_anthropic_ran():
    search = USE | {"type": "server_tool_use", "id": "s", "name": "web_search"}
    found = {"type": "web_search_tool_result", "tool_use_id": "s", "content": "found"}
    body = message(search, found, USE | {"type": "mcp_tool_use"})
    assert calls_of("messages", body) == [("web_search", "s", "found"), ("a", "c", None)]


def test_calls_that_google_ran():
    grounded = {"groundingMetadata": {"webSearchQueries": ["q"]}}
    ran = {"codeExecutionResult": {"outcome": "OUTCOME_OK", "output": "1"}}
    body = candidates(PART, {"executableCode": {"code": "1"}}, ran, **grounded)
    expected = [("google_search", None, None), ("a", None, None), ("code_execution", None, "1")]
    assert calls_of("gemini", body) == expected
    search = {"id": "s", "toolType": "GOOGLE_SEARCH_WEB"}
    body = candidates({"toolCall": search}, {"toolResponse": search | {"response": {}}}, **grounded)
    assert calls_of("gemini", body) == [("google_search", "s", "{}")]


@pytest.mark.parametrize(
    ("api", "body", "tools"),
    [
        ("chat", {}, []),
        ("chat", {"web_search_options": {}}, ["web_search"]),
        ("chat", {"agent_id": "x"}, None),
        ("responses", {"tools": [{"type": "computer_use_preview"}]}, ["computer"]),
        ("responses", {"tools": [{"type": "namespace", "tools": [{"name": "a"}]}]}, ["a"]),
        ("responses", {"prompt": {"id": "p"}}, None),
        ("responses", {"tools": [{"type": "mcp", "server_label": "s"}]}, None),
        ("responses", {"tools": [{"type": "function", "name": "a", "defer_loading": True}]}, None),
        ("responses", {"input": [{"type": "additional_tools"}]}, None),
        ("messages", {"mcp_servers": [{"name": "s"}]}, None),
        ("messages", {"tools": [{"type": "mcp_toolset"}]}, None),
        ("messages", {"tools": [{"name": "a", "defer_loading": True}]}, None),
        ("messages", {"messages": [{"content": [{"type": "tool_addition"}]}]}, None),
        ("gemini", {"tools": {"function_declarations": [{"name": "a"}]}}, ["a"]),
        ("gemini", {"tools": [{"codeExecution": {}}]}, ["code_execution"]),
        ("gemini", {"cached_content": "c"}, None),
        ("gemini", {"tools": [{"mcp_servers": []}]}, None),
    ],
)
def test_offered_tools(api, body, tools):
    assert wire_for(api).read_request("/", body).tools == tools


def chat_turn(text):
    return [{"role": "assistant"}, {"role": "tool", "content": text}]


def responses_turn(text):
    return [{"id": "reference"}, {"type": "custom_tool_call_output", "output": text}]


def anthropic_turn(text):
    result = {"type": "tool_result", "content": text}
    return [{"role": "assistant", "content": [USE]}, {"role": "user", "content": [result]}]


def gemini_turn(text):
    result = {"function_response": {"name": "a", "response": {"output": text}}}
    return [{"role": "model", "parts": [PART]}, {"parts": result}]


@pytest.mark.parametrize(
    ("api", "key", "turn", "after"),
    [
        ("chat", "messages", chat_turn, {"role": "user", "content": [{"type": "novel"}]}),
        ("chat", "messages", chat_turn, {"role": "assistant", "content": "{", "prefix": True}),
        ("responses", "input", responses_turn, {"type": "novel"}),
        ("messages", "messages", anthropic_turn, {"role": "user", "content": [{"type": "novel"}]}),
        ("messages", "messages", anthropic_turn, {"role": "assistant", "content": "{"}),
        ("gemini", "contents", gemini_turn, {"role": "user", "parts": [{"novel": {}}]}),
    ],
)
def test_only_the_latest_results_are_read(api, key, turn, after):
    seen = wire_for(api).read_request("/", {key: [*turn("old"), *turn("new"), after]})
    assert [result.content for result in seen.results] == ["new"]


@pytest.mark.parametrize(
    ("route", "model"),
    [
        ("/models/g-2.5:streamGenerateContent?alt=sse", "g-2.5"),
        ("/projects/p/locations/l/publishers/google/models/g%3AgenerateContent", "g"),
        ("/tunedModels/mine:generateContent", "tunedModels/mine"),
    ],
)
def test_geminis_model_is_in_the_route(route, model):
    assert wire_for("gemini").read_request(route, {}).model == model

"""Reads Gemini contents and replies. Keys come in two spellings, and thoughts are no answer."""

import re
from typing import Any

from trialrun.core.gaps import narrowed
from trialrun.core.model import Bill, Charge, ModelReply
from trialrun.core.transcript import Message, ToolCall, Usage
from trialrun.core.values import jsondata
from trialrun.core.values.text import fold_name
from trialrun.providers.formats import server_shared, shapes, unread
from trialrun.providers.formats.gemini import gemini_tools
from trialrun.providers.formats.gemini.gemini_tools import CODE, FILES, SEARCH, URLS
from trialrun.providers.formats.openai import chat_reply
from trialrun.providers.formats.shapes import Fields, list_at, object_at, text_at, token_count

_BLOCKS = (
    *("SAFETY", "RECITATION", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII", "LANGUAGE"),
    *("MODEL_ARMOR", "ESCALATION", "IMAGE_SAFETY", "IMAGE_PROHIBITED_CONTENT", "IMAGE_RECITATION"),
)
ENDINGS = unread.Endings(
    finished={"STOP"},
    stopped={"MAX_TOKENS": "truncated", **dict.fromkeys(_BLOCKS, "blocked")},
    unfinished={"CONTINUATION", "OTHER", "IMAGE_OTHER", "NO_IMAGE", "MALFORMED_RESPONSE"}
    | {"MISSING_THOUGHT_SIGNATURE", "PUP_LIMITED_DISABLED", "FINISH_REASON_UNSPECIFIED"},
    bad_call={"MALFORMED_FUNCTION_CALL", "UNEXPECTED_TOOL_CALL", "TOO_MANY_TOOL_CALLS"},
)
_SILENT_KEYS = frozenset(
    {"thought", "thoughtsignature", "inlinedata", "filedata"}
    | {"videometadata", "mediaresolution", "partmetadata", "mediaprocessing"}
    | {"audiotranscription", "speechmetadata", "audiometadata", "imagemetadata"}
    | {"documentmetadata", "spreadsheetmetadata"}
)
CANDIDATE_FIELDS = frozenset(
    {"content", "groundingMetadata", "urlContextMetadata"}
    | {"citationMetadata", "logprobsResult", "safetyRatings"}
)
_BREAKDOWNS = [f"{s}TokensDetails" for s in ("prompt", "cache", "candidates", "toolUsePrompt")]
KNOWN_COUNTS = frozenset(
    {"promptTokenCount", "candidatesTokenCount", "totalTokenCount", "thoughtsTokenCount"}
    | {"cachedContentTokenCount", "toolUsePromptTokenCount", *_BREAKDOWNS}
)
MODALITIES = ("TEXT", "IMAGE", "VIDEO", "AUDIO", "DOCUMENT", "MODALITY_UNSPECIFIED")
# The tools that Google runs for no more than their tokens, and the one whose fee is counted.
_PRICED_TOOLS = (CODE, FILES, URLS, "media_processing", SEARCH)
# Later models are billed for each query.
_ONE_FEE_A_PROMPT = re.compile(r"gemini-[12]\.")


def read_reply(body: Fields, request: Fields) -> ModelReply:
    """The first candidate is the answer, and the calls of all count. Raises `ValueError`."""
    candidates, tools = list_at(body, "candidates"), list(gemini_tools.offered(request))
    if not candidates and not object_at(body, "promptFeedback").get("blockReason"):
        raise ValueError("it has no candidates")
    blocked = ModelReply(Message("assistant", stop_reason="blocked"))
    reply, *others = [_read_candidate(candidate, tools) for candidate in candidates] or [blocked]
    reply.model_id, gaps = shapes.id_at(body, "modelVersion"), reply.message.gaps
    reply.all_calls = [call for each in (reply, *others) for call in each.calls]
    gaps += [gap for other in others for gap in narrowed(other.message.gaps, "text", "ending")]
    gaps += unread.unknown_fields(body, (), "the reply", is_envelope=True)
    usage = object_at(body, "usageMetadata")
    ran = [call for call in reply.all_calls if call.executed or call.is_error]
    if usage.get("toolUsePromptTokenCount") and not ran:
        gaps.append(unread.unseen_call("Google ran a tool, and its reply does not say which"))
    gaps += [
        unread.unpriced(f"the vendor's tool {name}")
        for name in dict.fromkeys(call.name for call in ran)
        if name not in _PRICED_TOOLS
    ]
    _add_spend(reply, usage, _searches(candidates, ran, reply.model_id or ""))
    return reply


def _read_candidate(candidate: Fields, tools: list[str | None]) -> ModelReply:
    parts = list_at(object_at(candidate, "content"), "parts")
    read = read_content({"role": "model", "parts": parts})
    message, calls = read[0], server_shared.calls_in(read)
    message.native = parts
    for call in calls:
        # Older models search files by way of code.
        if call.name == CODE and FILES in tools and CODE not in tools:
            call.name = FILES
    message.tool_calls = [call for call in calls if not (call.executed or call.is_error)]
    named = {call.name for call in calls if call.executed or call.is_error}
    traced = gemini_tools.traced_calls(candidate, tools, message.gaps)
    message.gaps += unread.unknown_fields(candidate, CANDIDATE_FIELDS, "a candidate")
    reply = ModelReply(message, all_calls=[c for c in traced if c.name not in named] + calls)
    ending = text_at(candidate, "finishReason")
    return ENDINGS.apply(ending, reply, text_at(candidate, "finishMessage"))


def _searches(candidates: list[Fields], ran: list[ToolCall], model: str) -> int:
    """How many searches are billed. Empty and repeated queries are not."""
    asked = [call.arguments for call in ran if call.name == SEARCH]
    if not asked or _ONE_FEE_A_PROMPT.search(model):
        return min(len(asked), 1)
    queries = [query for each in candidates for query in gemini_tools.search_queries(each)]
    queries += [q for given in asked if isinstance(given, dict) for q in given.get("queries") or ()]
    return len({jsondata.as_text(query) for query in queries if query}) or 1


def _add_spend(reply: ModelReply, usage: Fields, searches: int) -> None:
    gaps = reply.message.gaps
    gaps += unread.unknown_counts(usage, KNOWN_COUNTS, has_total="totalTokenCount" in usage)
    reply.usage = read_usage(usage)
    if reply.usage is None:
        return
    charge = Charge(reply.usage, units={"web_searches": searches} if searches else {})
    kinds = {text_at(part, "modality") for key in _BREAKDOWNS for part in list_at(usage, key)}
    gaps += [unread.unpriced(f"tokens of {kind}") for kind in sorted(kinds - {"", *MODALITIES})]
    if kinds - {"TEXT"}:
        charge.breakdown = ("google", "default", {"usageMetadata": usage})
    tier = text_at(usage, "serviceTier") or text_at(usage, "trafficType")
    reply.bill = Bill([charge], terms={"service_tier": tier.lower().removeprefix("on_demand_")})


def read_usage(usage: Any) -> Usage | None:
    """Gemini counts thoughts beside the answer's tokens, and leaves out a count that is zero."""
    prompt = token_count(usage, "promptTokenCount")
    answer = token_count(usage, "candidatesTokenCount")
    total = token_count(usage, "totalTokenCount")
    thoughts = token_count(usage, "thoughtsTokenCount") or 0
    if prompt is None:
        return None
    prompt += token_count(usage, "toolUsePromptTokenCount") or 0
    if answer is None and total is not None:
        answer = max(total - prompt - thoughts, 0)
    return shapes.usage_of(
        prompt,
        None if answer is None else answer + thoughts,
        cached=token_count(usage, "cachedContentTokenCount"),
        reasoning=thoughts,
    )


def read_content(fields: Fields) -> list[Message]:
    role = shapes.read_role(fields.get("role") or "user")
    message = Message(role, gaps=shapes.unread_calls(fields))
    results: list[Message] = []
    parts = fields.get("parts") or []
    for given in parts if isinstance(parts, list | tuple) else [parts]:
        part = {"text": given} if isinstance(given, str) else shapes.need_fields(given, "a part")
        _read_part(part, message, results)
    if message.role == "assistant":
        return [message, *results]
    if message.tool_calls:
        raise ValueError(f"it has a function call, but its role is {message.role}")
    return (
        [*results, message]
        if message.content or message.gaps or message.media or not results
        else results
    )


def _read_part(part: Fields, message: Message, results: list[Message]) -> None:
    for key, value in part.items():
        kind = fold_name(str(key))
        if value is not None and kind in ("inlinedata", "filedata"):
            blob = shapes.fields_of(value) or {}
            mime = text_at(blob, "mimeType") or text_at(blob, "mime_type")
            message.media += shapes.media_in([{"type": mime}]) or ["file"]
        if value is None or kind in _SILENT_KEYS or (kind, value) == ("type", "text"):
            continue
        if kind == "text":
            message.content += "" if part.get("thought") else jsondata.as_text(value)
        elif kind in _CALL_READERS:
            if call := _CALL_READERS[kind](shapes.need_fields(value, f"'{key}'")):
                message.tool_calls.append(call)
        elif kind in _RESULT_READERS:
            results.append(_RESULT_READERS[kind](shapes.need_fields(value, f"'{key}'")))
        else:
            what = f"a message has a part with the key {jsondata.show(key, 60)}"
            message.gaps.append(unread.unknown_part(what))


def _read_function_call(fields: Fields) -> ToolCall | None:
    """Vertex can stream a call's arguments in pieces. Only the first piece has the name."""
    pieces = gemini_tools.camel_keys(fields)
    if not (pieces.get("willContinue") or pieces.get("partialArgs")):
        return chat_reply.read_call(fields) if shapes.present(fields) else None
    name, call_id = text_at(fields, "name"), shapes.id_at(fields, "id")
    return ToolCall(name, unread.ARGUMENTS_NOT_SHOWN, id=call_id) if name else None


def _read_code(fields: Fields) -> ToolCall:
    call = shapes.tool_call(CODE, fields, None)
    call.executed = True
    return call


def _read_server_call(fields: Fields) -> ToolCall:
    arguments = fields.get("args") or unread.ARGUMENTS_NOT_SHOWN
    call = shapes.tool_call(gemini_tools.name_as_run(fields), arguments, shapes.id_at(fields, "id"))
    call.executed = True
    return call


def read_response(fields: Fields) -> Message:
    response = fields.get("response")
    return Message(
        "tool",
        shapes.result_text(response),
        tool_call_id=shapes.id_at(fields, "id"),
        name=shapes.id_at(fields, "name"),
        is_error=bool((shapes.fields_of(response) or {}).get("error")),
    )


def _read_code_result(fields: Fields) -> Message:
    failed = fields.get("outcome") != "OUTCOME_OK"
    return Message("tool", text_at(fields, "output"), name=CODE, is_error=failed)


def _read_server_result(fields: Fields) -> Message:
    return read_response({**fields, "name": gemini_tools.name_as_run(fields)})


_CALL_READERS = {
    "functioncall": _read_function_call,
    "executablecode": _read_code,
    "toolcall": _read_server_call,
}
_RESULT_READERS = {
    "functionresponse": read_response,
    "codeexecutionresult": _read_code_result,
    "toolresponse": _read_server_result,
}

"""Every kind of output that a vendor's SDK names is understood, or is listed as not mattering.

After an SDK is upgraded, a failure here says what the readers have to learn.
"""

import enum
import types
from typing import Annotated, Literal, Union, get_args, get_origin

import anthropic.types
import anthropic.types.beta
import botocore.session
import cohere.types
import pydantic
import pytest
from google.genai import types as genai
from openai.types import CompletionUsage
from openai.types import chat as openai_chat
from openai.types import responses as openai_responses
from openai.types.chat.chat_completion import Choice
from openai.types.responses.response import IncompleteDetails
from support import vendors

from trialrun.providers.formats.wire import wire_for


def options(annotation):
    """The members of a union, of a literal or of an enum."""
    origin, inner = get_origin(annotation), get_args(annotation)
    if origin in (Annotated, list):
        return options(inner[0])
    if origin in (Union, types.UnionType):
        return [member for each in inner if each is not type(None) for member in options(each)]
    if isinstance(annotation, enum.EnumMeta):
        return [member.value for member in annotation]
    return list(inner) if origin is Literal else [annotation]


def of_field(model, name):
    return options(model.model_fields[name].annotation)


def is_model(kind):
    return isinstance(kind, type) and issubclass(kind, pydantic.BaseModel)


def sample(kind, whole=False):
    """JSON of this type, with the fields that it requires, or with all of them."""
    if is_model(kind):
        return {
            field.alias or name: value_of(field.annotation, whole)
            for name, field in kind.model_fields.items()
            if whole or field.is_required()
        }
    if isinstance(kind, str):
        return kind
    return {int: 1, float: 1.0, bool: True, str: "x", bytes: "eA=="}.get(kind, {})


def value_of(annotation, whole):
    inner = sample(options(annotation)[0], whole)
    is_list = any(get_origin(each) is list for each in (annotation, *get_args(annotation)))
    return [inner] if is_list else inner


def unknown_in(api, body):
    reply = wire_for(api).read_reply(body, {})
    return [gap.note for gap in reply.message.gaps if "trialrun does not know" in gap.note]


def with_parts(*parts):
    reply = vendors.responses()
    reply["output"][0]["content"] += parts
    return reply


def gemini_part(name):
    value = value_of(genai.Part.model_fields[name].annotation, False)
    if name in ("function_call", "tool_call"):
        value = {"name": "f", "toolType": "FILE_SEARCH"}
    return {genai.Part.model_fields[name].alias: value}


def each_field(model, but=()):
    """One object for each of a type's fields, filled in."""
    return [{key: value} for key, value in sample(model, whole=True).items() if key not in but]


BEDROCK = botocore.session.get_session().get_service_model("bedrock-runtime")
BEDROCK_BLOCKS = {"text": "x", "toolUse": {"name": "f"}}
ANTHROPIC = [
    (anthropic.types.ContentBlock, anthropic.types.StopReason, anthropic.types.Usage),
    (
        anthropic.types.beta.BetaContentBlock,
        anthropic.types.beta.BetaStopReason,
        anthropic.types.beta.BetaUsage,
    ),
]
REPLIES = {
    "Responses items": lambda: [
        ("responses", vendors.responses(sample(item)))
        for item in options(openai_responses.ResponseOutputItem)
    ],
    "Responses content parts": lambda: [
        ("responses", with_parts(sample(part)))
        for part in of_field(openai_responses.ResponseOutputMessage, "content")
    ],
    "Responses statuses": lambda: [
        ("responses", vendors.responses(status=status))
        for status in options(openai_responses.ResponseStatus)
    ],
    "Responses usage": lambda: [
        ("responses", vendors.responses(usage=counts))
        for counts in each_field(openai_responses.ResponseUsage)
    ],
    "Chat finish reasons": lambda: [
        ("chat", vendors.chat(finish=reason)) for reason in of_field(Choice, "finish_reason")
    ],
    "Chat message fields": lambda: [
        ("chat", vendors.chat(said=field))
        for field in each_field(openai_chat.ChatCompletionMessage)
    ],
    "Chat tool calls": lambda: [
        ("chat", vendors.chat(said={"tool_calls": [sample(call)]}))
        for call in of_field(openai_chat.ChatCompletionMessage, "tool_calls")
    ],
    "Chat usage": lambda: [
        ("chat", vendors.chat(usage=counts)) for counts in each_field(CompletionUsage)
    ],
    "Anthropic blocks": lambda: [
        ("messages", vendors.messages(sample(block)))
        for blocks, _, _ in ANTHROPIC
        for block in options(blocks)
    ],
    "Anthropic stop reasons": lambda: [
        ("messages", vendors.messages(stop=reason))
        for _, reasons, _ in ANTHROPIC
        for reason in options(reasons)
    ],
    "Anthropic usage": lambda: [
        ("messages", vendors.messages(usage=counts))
        for _, _, usage in ANTHROPIC
        for counts in each_field(usage)
    ],
    "Gemini parts": lambda: [
        ("gemini", vendors.gemini(gemini_part(name))) for name in genai.Part.model_fields
    ],
    "Gemini finish reasons": lambda: [
        ("gemini", vendors.gemini(finish=reason)) for reason in options(genai.FinishReason)
    ],
    "Gemini candidate fields": lambda: [
        ("gemini", vendors.gemini(**{field.alias: value_of(field.annotation, True)}))
        for name, field in genai.Candidate.model_fields.items()
        if name != "content"
    ],
    "Gemini sources": lambda: [
        ("gemini", vendors.gemini(groundingMetadata={"groundingChunks": [chunk]}))
        for chunk in each_field(genai.GroundingChunk)
    ],
    "Gemini usage": lambda: [
        ("gemini", vendors.gemini(usage=counts))
        for counts in each_field(genai.GenerateContentResponseUsageMetadata)
    ],
    "Bedrock blocks": lambda: [
        ("converse", vendors.converse({kind: BEDROCK_BLOCKS.get(kind, {})}))
        for kind in BEDROCK.shape_for("ContentBlock").members
    ],
    "Bedrock stop reasons": lambda: [
        ("converse", vendors.converse(stop=reason))
        for reason in BEDROCK.shape_for("StopReason").enum
    ],
    "Cohere finish reasons": lambda: [
        ("cohere", vendors.cohere(finish=reason))
        for reason in options(cohere.types.ChatFinishReason)
        if isinstance(reason, str)
    ],
}


@pytest.mark.parametrize("what", REPLIES)
def test_all_that_the_sdk_names_is_known(what):
    replies = REPLIES[what]()
    assert len(replies) > 1
    assert [note for reply in replies for note in unknown_in(*reply)] == []


def test_each_item_that_names_a_call_is_read_as_one():
    items = [sample(item) for item in options(openai_responses.ResponseOutputItem)]
    blocks = [sample(block) for block in options(anthropic.types.beta.BetaContentBlock)]
    replies = [("responses", vendors.responses(i)) for i in items if i["type"].endswith("_call")]
    replies += [("messages", vendors.messages(b)) for b in blocks if b["type"].endswith("_use")]
    assert {len(wire_for(api).read_reply(body, {}).calls) for api, body in replies} == {1}


def test_each_reason_for_an_incomplete_response_is_known():
    from trialrun.providers.formats.openai.responses_reply import ENDINGS

    assert [
        reason for reason in of_field(IncompleteDetails, "reason") if reason not in ENDINGS
    ] == []


@pytest.mark.parametrize(
    ("api", "body"),
    [
        ("responses", vendors.responses({"type": "hologram"})),
        ("responses", with_parts({"type": "hologram"})),
        ("chat", vendors.chat(said={"hologram": {"a": 1}})),
        ("messages", vendors.messages(stop="hologram")),
        ("gemini", vendors.gemini({"hologram": {}})),
        ("gemini", vendors.gemini(usage={"hologram": 1})),
    ],
)
def test_the_walk_would_notice_a_new_kind(api, body):
    assert "hologram" in "".join(unknown_in(api, body))

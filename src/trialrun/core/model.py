"""A model, where it is served, and one call to it, in terms that belong to no vendor."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Literal

from msgspec import Struct

from trialrun.core.case import SimulatedTool
from trialrun.core.transcript import Message, Usage


@dataclass(frozen=True, slots=True, kw_only=True)
class Endpoint:
    """How to call an HTTP API of any shape, and where its reply keeps each thing."""

    url: str
    method: str = "POST"
    headers: Mapping[str, str] = field(default_factory=dict)
    body: Any = None
    response_path: str = "choices.0.message.content"
    tool_calls_path: str | None = None
    input_tokens_path: str | None = None
    output_tokens_path: str | None = None
    total_tokens_path: str | None = None
    model_id_path: str | None = None


@dataclass(frozen=True, slots=True)
class Provider:
    """Where a model is served. What is left out comes from the vendor's usual variables."""

    type: str = "openai"
    _: KW_ONLY
    api_key_env: str | None = None
    base_url: str | None = None
    organization: str | None = None
    headers: Mapping[str, str] = field(default_factory=dict)
    api: Literal["chat", "responses"] = "chat"


@dataclass(frozen=True, slots=True)
class Price:
    """USD for a million tokens. Cached input costs as much as other input unless it is given."""

    input: float
    output: float
    cached_input: float | None = None


@dataclass(frozen=True, slots=True)
class Model:
    """A model and its settings. A parameter that is not set is not sent.

    `timeout` is in seconds, for each request.
    """

    name: str
    _: KW_ONLY
    provider: Provider = field(default_factory=Provider)
    temperature: float | None = None
    max_tokens: int | None = None
    top_p: float | None = None
    stop_sequences: Sequence[str] = ()
    seed: int | None = None
    extra: Mapping[str, Any] = field(default_factory=dict)
    price: Price | None = None
    timeout: float = 60.0
    max_retries: int = 2


class ModelRequest(Struct):
    """The conversation so far. A system prompt is its first message; a prefill is its last."""

    messages: list[Message]
    tools: Sequence[SimulatedTool] = ()
    # Asks for an answer that fits this JSON Schema, where the API can promise one.
    response_schema: dict[str, Any] | None = None


class ModelReply(Struct):
    message: Message
    usage: Usage | None = None
    model_id: str | None = None

"""The vendors' endpoints for embeddings. No text is cut short in silence.

Each message of a request is one text. The address, the key and the errors are the chat codec's.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any
from urllib.parse import urlsplit

from trialrun.core.http import HttpRequest, HttpResponse
from trialrun.core.model import Model, ModelReply, ModelRequest
from trialrun.core.transcript import Message
from trialrun.core.values import jsondata
from trialrun.providers.embeddings.vectors import Vector, blend, vector_problem
from trialrun.providers.formats import client_shared, shapes
from trialrun.providers.formats.codec import Codec, Failure, error_message

# Gemini drops what is past 2,048 tokens, and cannot be told not to. A token is at least a byte.
_GEMINI_BYTES = 2000


class _Embeddings(Codec):
    """OpenAI's format, which Azure and Mistral share. They reject a text that is too long."""

    chat_ending, ending = "/chat/completions", "/embeddings"
    tokens_path: tuple[str, ...] = ("usage", "prompt_tokens")

    def __init__(self, chat: Codec) -> None:
        self._chat = chat
        self.default_key_variables = chat.default_key_variables

    def encode(self, model: Model, request: ModelRequest, env: Mapping[str, str]) -> HttpRequest:
        plain = Model(model.name, provider=replace(model.provider, api="chat"))
        chat = self._chat.encode(plain, ModelRequest([]), env)
        url = urlsplit(chat.url)
        url = url._replace(path=url.path.removesuffix(self.chat_ending) + self.ending)
        body = self.write(model, [message.content for message in request.messages])
        return HttpRequest("POST", url.geturl(), chat.headers, jsondata.encode(body))

    def read(self, model: Model, request: ModelRequest, body: Any) -> ModelReply | Failure:
        fields = shapes.need_fields(body, "the reply")
        if fields.get("error"):
            return Failure(error_message(fields))
        try:
            vectors = self.vectors(fields, [message.content for message in request.messages])
        except ValueError as error:
            # Without the body, which is thousands of numbers.
            return Failure(f"the embeddings cannot be used: {error}")
        usage = shapes.usage_of(shapes.token_count(fields, *self.tokens_path), 0)
        served_by = shapes.id_at(fields, "model")
        return ModelReply(Message("assistant"), usage, served_by, vectors=vectors)

    def classify(self, response: HttpResponse) -> Failure | ModelReply:
        outcome = self._chat.classify(response)
        return outcome if isinstance(outcome, Failure) else Failure("a filter blocked the text")

    def accepts_temperature(self, model: Model) -> bool:
        return False

    def write(self, model: Model, texts: list[str]) -> dict[str, Any]:
        return client_shared.with_extra({"model": model.name, "input": texts}, model.extra)

    def vectors(self, fields: shapes.Fields, texts: list[str]) -> list[Vector]:
        items = shapes.need_list(fields.get("data"), "data")
        by_index = {shapes.token_count(item, "index"): item for item in items}
        if by_index.keys() == set(range(len(items))):
            items = [by_index[index] for index in range(len(items))]
        return _checked([item.get("embedding") for item in items], len(texts))


class _Cohere(_Embeddings):
    chat_ending, ending = "/chat", "/embed"
    tokens_path = ("meta", "billed_units", "input_tokens")

    def write(self, model: Model, texts: list[str]) -> dict[str, Any]:
        body = {"model": model.name, "texts": texts, "input_type": "clustering"}
        return client_shared.with_extra(
            {**body, "embedding_types": ["float"], "truncate": "NONE"}, model.extra
        )

    def vectors(self, fields: shapes.Fields, texts: list[str]) -> list[Vector]:
        by_type = shapes.need_fields(fields.get("embeddings"), "embeddings")
        return _checked(by_type.get("float"), len(texts))


class _Ollama(_Embeddings):
    chat_ending, ending = "/chat", "/embed"
    tokens_path = ("prompt_eval_count",)

    def write(self, model: Model, texts: list[str]) -> dict[str, Any]:
        return {"truncate": False} | super().write(model, texts)

    def vectors(self, fields: shapes.Fields, texts: list[str]) -> list[Vector]:
        return _checked(fields.get("embeddings"), len(texts))


class _Gemini(_Embeddings):
    chat_ending, ending = ":generateContent", ":batchEmbedContents"
    tokens_path = ("usageMetadata", "promptTokenCount")

    def write(self, model: Model, texts: list[str]) -> dict[str, Any]:
        name = model.name if "/" in model.name else f"models/{model.name}"
        contents = ({"role": "user", "parts": [{"text": p}]} for t in texts for p in _parts(t))
        return {"requests": [{"model": name, "content": c, **model.extra} for c in contents]}

    def vectors(self, fields: shapes.Fields, texts: list[str]) -> list[Vector]:
        sizes = [[len(part) for part in _parts(text)] for text in texts]
        items = shapes.need_list(fields.get("embeddings"), "embeddings")
        found = iter(_checked([item.get("values") for item in items], sum(map(len, sizes))))
        groups = [([next(found) for _ in each], each) for each in sizes]
        return [parts[0] if len(parts) == 1 else blend(parts, each) for parts, each in groups]


def _parts(text: str) -> list[str]:
    if len(text) < 2 or len(text.encode(errors="backslashreplace")) <= _GEMINI_BYTES:
        return [text]
    middle = len(text) // 2
    cut = text.rfind(" ", middle // 2, middle) + 1 or middle
    return _parts(text[:cut]) + _parts(text[cut:])


def _checked(given: Any, texts: int) -> list[Vector]:
    if not isinstance(given, list) or not all(
        isinstance(vector, list) and all(type(value) in (int, float) for value in vector)
        for vector in given
    ):
        raise ValueError("they are not lists of numbers")
    try:
        vectors = [[float(value) for value in vector] for vector in given]
    except OverflowError:
        raise ValueError("a vector is not finite") from None
    if problem := vector_problem(vectors, texts):
        raise ValueError(problem)
    return vectors


def embedding_codec(provider_type: str, chat: Codec) -> Codec:
    kinds = {"cohere": _Cohere, "ollama": _Ollama, "gemini": _Gemini}
    return kinds.get(provider_type, _Embeddings)(chat)

"""Ollama's own chat API in an agent's traffic. A stream is one JSON object a line."""

from typing import Any

from trialrun.core.model import ModelReply
from trialrun.providers import ollama, shapes, sse, wire_chat, wire_shared
from trialrun.providers.codec import Failure
from trialrun.providers.shapes import Fields
from trialrun.providers.wire import SeenRequest, Wire


class OllamaWire(Wire):
    provider_type = "ollama"

    def read_request(self, route: str, body: Any) -> SeenRequest:
        return wire_chat.WIRE.read_request(route, body)

    def read_whole(self, body: Fields, request: Fields) -> ModelReply | Failure:
        return ollama.CODEC.decode(body)

    def join_stream(self, data: bytes) -> Any:
        message: dict[str, Any] = {}
        for line in filter(bytes.strip, data.splitlines()):
            event = sse.unless_error(sse.parse(line))
            wire_chat.extend(message, shapes.object_at(event, "message"))
            if event.get("done"):
                return {**event, "message": message}
        raise ValueError(wire_shared.UNFINISHED)


WIRE = OllamaWire()

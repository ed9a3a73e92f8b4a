"""Cohere's v2 chat in an agent's own traffic. Its requests are those of Chat Completions."""

from typing import Any

from trialrun.core.model import ModelReply
from trialrun.providers import cohere, sse, wire_chat, wire_shared
from trialrun.providers.shapes import Fields, object_at, text_at
from trialrun.providers.wire import SeenRequest, Wire


class CohereWire(Wire):
    provider_type = "cohere"

    def read_request(self, route: str, body: Any) -> SeenRequest:
        return wire_chat.WIRE.read_request(route, body)

    def read_whole(self, body: Fields, request: Fields) -> ModelReply:
        return cohere.read_reply(body)

    def join_stream(self, data: bytes) -> Any:
        lists: dict[str, dict[int, dict[str, Any]]] = {"content": {}, "tool_calls": {}}
        message: dict[str, Any] = {}
        for event in filter(None, sse.objects(data)):
            delta = object_at(event, "delta")
            if event.get("type") == "message-end":
                if error := text_at(delta, "error"):
                    raise ValueError(f"the stream failed: {error}")
                joined = {key: [parts[at] for at in sorted(parts)] for key, parts in lists.items()}
                return {**delta, "message": message | joined}
            for key, value in object_at(delta, "message").items():
                if key in lists and isinstance(value, dict):
                    wire_chat.extend(lists[key].setdefault(wire_shared.index_of(event), {}), value)
                elif key not in lists:
                    wire_chat.extend(message, {key: value})
        raise ValueError(wire_shared.UNFINISHED)


WIRE = CohereWire()

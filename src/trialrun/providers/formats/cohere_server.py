"""Cohere's v2 chat in an agent's own traffic. Its requests are those of Chat Completions."""

from typing import Any

from trialrun.core.model import ModelReply
from trialrun.providers.formats import cohere, server_shared, sse
from trialrun.providers.formats.openai import chat_server
from trialrun.providers.formats.shapes import Fields, object_at, text_at
from trialrun.providers.formats.wire import SeenRequest, Wire


class CohereWire(Wire):
    provider_type = "cohere"

    def read_request(self, route: str, body: Any) -> SeenRequest:
        return chat_server.WIRE.read_request(route, body)

    def read_whole(self, body: Fields, request: Fields) -> ModelReply:
        return cohere.read_reply(body)

    def join_stream(self, data: bytes) -> Any:
        lists: dict[str, dict[int, dict[str, Any]]] = {"content": {}, "tool_calls": {}}
        message: dict[str, Any] = {}
        for event in filter(None, sse.objects(data)):
            delta = object_at(event, "delta")
            if event.get("type") == "message-end":
                if error := text_at(delta, "error"):
                    raise sse.StreamFailed(error)
                joined = {key: [parts[at] for at in sorted(parts)] for key, parts in lists.items()}
                return {**delta, "message": message | joined}
            for key, value in object_at(delta, "message").items():
                if key in lists and isinstance(value, dict):
                    chat_server.extend(
                        lists[key].setdefault(server_shared.index_of(event), {}), value
                    )
                elif key not in lists:
                    chat_server.extend(message, {key: value})
        raise ValueError(server_shared.UNFINISHED)


WIRE = CohereWire()

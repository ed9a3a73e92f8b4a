"""Tells a request to a model from all other traffic, which is none of our business."""

import re
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

from trialrun.core import jsondata
from trialrun.core.http import HttpRequest, header_lines

# By the end of the path. The first four are read by a `Wire`; `plain` ones can hold no tool call.
_APIS = {
    "chat": r"(/deployments/[^/]+)?/chat/completions",
    "responses": r"/responses",
    "messages": r"/messages|/models/[^/]+:(rawPredict|streamRawPredict)",
    "gemini": r"/(models|tunedModels)/[^/]+:(generateContent|streamGenerateContent)",
    "plain": (
        r"(/deployments/[^/]+)?/(embeddings|embed|rerank|moderations|completions|generate)"
        r"|/messages/count_tokens|/models/[^/]+:(embedContent|batchEmbedContents|countTokens)"
    ),
    "other": r"/chat|/model/.+/(converse|converse-stream|invoke|invoke-with-response-stream)",
}
_ENDINGS = {api: re.compile(f"(?:{pattern})$") for api, pattern in _APIS.items()}
_NAMES_ITS_MODEL = re.compile(r"/(models|tunedModels|deployments|model)/")
_VENDOR_HOST = re.compile(
    r"(^|\.)(api\.openai\.com|openai\.azure\.com|api\.anthropic\.com|api\.mistral\.ai"
    r"|generativelanguage\.googleapis\.com|api\.cohere\.(com|ai))$"
)
_VENDOR_SDK = re.compile(r"(Async)?(Azure)?(OpenAI|Anthropic)/|google-genai-sdk/")
_UP_TO_VERSION = re.compile(r"^.*?/v\d+(alpha|beta)?\d*(?=/)")
_CREDENTIAL = re.compile(r"auth|key|token|secret|cookie|password|^sig(nature)?$", re.IGNORECASE)
_NOT_CREDENTIAL = re.compile(r"idempotency|ratelimit|page|cache", re.IGNORECASE)
_CREDENTIAL_FIELD = re.compile(r"api_?key|authorization(_token)?|access_?token", re.IGNORECASE)
_CONVERSATION_FIELDS = ("messages", "input", "contents")
_PROMPT_FIELDS = (*_CONVERSATION_FIELDS, "prompt", "texts", "documents")


class Route(NamedTuple):
    """`path` is only the API's own part, so that the base URL does not matter."""

    api: str
    path: str


def might_be_for_a_model(url: str, user_agent: str) -> bool:
    """Cheap, and needs no body, so that an upload to elsewhere is never read."""
    parts = urlsplit(url)
    ends_like_one = any(ending.search(unquote(parts.path)) for ending in _ENDINGS.values())
    return ends_like_one or _is_for_a_vendor(parts.hostname, parts.path, user_agent)


def recognise(request: HttpRequest) -> Route | None:
    route = route_of(request)
    parts = urlsplit(request.url)
    if _is_for_a_vendor(parts.hostname, parts.path, request.headers.get("user-agent", "")):
        return route
    # Plenty of other services have a /messages or a /chat.
    ends_like_one = _ENDINGS[route.api].search(unquote(parts.path)) and request.method == "POST"
    if ends_like_one and (_NAMES_ITS_MODEL.match(route.path) or route.api == "chat"):
        return route
    body = json_or_none(request.body) if ends_like_one else None
    if not isinstance(body, dict) or body.keys().isdisjoint(_PROMPT_FIELDS):
        return None
    return route if isinstance(body.get("model"), str) else None


def route_of(request: HttpRequest) -> Route:
    """The route of a request that is known to be for a model."""
    parts = urlsplit(request.url)
    path, query = unquote(parts.path), ""
    if parts.query:
        pairs = parse_qsl(parts.query, keep_blank_values=True)
        query = urlencode(sorted(pair for pair in pairs if not _is_credential(pair[0])))
    for api, ending in _ENDINGS.items() if request.method == "POST" else ():
        if found := ending.search(path):
            return Route(api, found[0] + (query and f"?{query}"))
    return Route("other", _UP_TO_VERSION.sub("", path) + (query and f"?{query}"))


def _is_for_a_vendor(host: str | None, path: str, user_agent: str) -> bool:
    # An agent framework's tracing goes to the vendor too, from a thread of its own.
    is_vendor = _VENDOR_HOST.search(host or "") or _VENDOR_SDK.match(user_agent)
    return bool(is_vendor) and "/traces" not in path


def _is_credential(name: str) -> bool:
    return bool(_CREDENTIAL.search(name)) and not _NOT_CREDENTIAL.search(name)


def credentials_in_headers(headers: dict[str, str]) -> list[str]:
    found = []
    for name, value in header_lines(headers):
        if "cookie" in name.lower():
            cookies = value.split(";")[: 1 if name.lower().startswith("set-") else None]
            found += [cookie.partition("=")[2] or cookie for cookie in cookies]
        elif _is_credential(name):
            found += value.split()[-1:]
    return found


def credentials_in(request: HttpRequest, body: Any) -> list[str]:
    """What the request proves itself with, wherever the agent got it from."""
    parts = urlsplit(request.url)
    found = [*credentials_in_headers(request.headers), parts.password or ""]
    found += [value for name, value in parse_qsl(parts.query) if _is_credential(name)]
    if isinstance(body, dict):
        found += _credential_fields(
            {k: v for k, v in body.items() if k not in _CONVERSATION_FIELDS}
        )
    return found


def _credential_fields(value: Any) -> list[str]:
    if isinstance(value, list):
        return [found for item in value for found in _credential_fields(item)]
    found: list[str] = []
    for key, item in value.items() if isinstance(value, dict) else ():
        if isinstance(item, str) and _CREDENTIAL_FIELD.fullmatch(key):
            found += item.split()[-1:]
        elif key == "headers" and isinstance(item, dict):
            found += credentials_in_headers({name: str(text) for name, text in item.items()})
        elif key not in ("parameters", "input_schema", "schema"):
            found += _credential_fields(item)
    return found


def json_or_none(data: bytes) -> Any:
    try:
        return jsondata.parse(data)
    except ValueError:
        return None

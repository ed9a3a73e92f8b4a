"""Tells a request to a model from all other traffic, which is none of our business."""

import re
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

from trialrun.core.http import HttpRequest, header_lines
from trialrun.core.values import jsondata
from trialrun.core.values.secrets import is_secret_name

# The API's own part of a POST's path. Cassettes are matched on what this cuts, so it stays.
_API_PART = re.compile(
    r"(?:(/deployments/[^/]+)?/(chat/completions|embeddings|embed|rerank|moderations|completions"
    r"|generate)|/responses|/messages(/count_tokens)?|/chat"
    r"|/models/[^/]+:(rawPredict|streamRawPredict|embedContent|batchEmbedContents|countTokens)"
    r"|/(models|tunedModels)/[^/]+:(generateContent|streamGenerateContent)"
    r"|/model/.+/(converse|converse-stream|invoke|invoke-with-response-stream))$"
)
# What a request is, by its path; the first that fits. `housekeeping` asks no model, and is free.
# A `plain` reply can hold no tool call. `by_body` serves several formats. A `Wire` reads the rest.
_APIS = {
    "no_model": (
        r"/(count[_-]tokens|input_tokens|input_items|tokenize|detokenize|moderations|token)$"
        r"|:(countTokens|computeTokens)$|count-tokens:rawPredict$|/api/(tags|show|ps|version)$"
        r"|/threads(/[^/]+(/messages)?)?(?<!/runs)$"
    ),
    "chat": r"/(chat|agents)/completions$",
    "responses": r"/responses$",
    "poll": r"/responses/(?!compact$)[^/]+(/cancel)?$",
    "messages": r"/messages$",
    "gemini": r":(generateContent|streamGenerateContent)$",
    "converse": r"/model/.+/converse(-stream)?$",
    "cohere": r"/v2/chat$",
    "ollama": r"/api/chat$",
    "by_body": (
        r":(rawPredict|streamRawPredict)$|/model/.+/invoke(-with-response-stream)?$"
        r"|/serving-endpoints/[^/]+/invocations$"
    ),
    "plain": (
        r"/(embeddings|embed|rerank|completions|generate|ocr|responses/compact)$"
        r"|/(audio|images)/\w+$|:(embedContent|batchEmbedContents)$|/models/[^/]+:predict$"
    ),
    # Last, since a deployment or a base URL may have one of these words in it.
    "stored_objects": (
        r"/(files|uploads|vector_stores|containers|skills|assistants|cachedContents"
        r"|fileSearchStores)(/|:|$)|/conversations(/[^/]+(/items.*)?)?$"
    ),
}
_PATHS = [
    ("housekeeping" if api in ("no_model", "stored_objects") else api, re.compile(pattern))
    for api, pattern in _APIS.items()
]
_READS_ONLY = re.compile(r"/models(/[^:]+)?$|/operations/")
_POLL_ANYWHERE = re.compile(r"/responses/resp_[\w-]+(/cancel)?$")
_NAMES_ITS_MODEL = re.compile(r"/(models|tunedModels|deployments|model)/")
# Hosts, and for those that serve much else, the paths on them where models are.
_VENDOR_ADDRESS = re.compile(
    r"([^/]*\.)?(api\.openai\.com|openai\.azure\.com|api\.anthropic\.com|api\.mistral\.ai"
    r"|generativelanguage\.googleapis\.com|api\.cohere\.(com|ai)"
    r"|(services|inference|models)\.ai\.azure\.com)/"
    r"|[^/]*\.cognitiveservices\.azure\.com/(openai|anthropic|models)/"
    r"|[^/]*aiplatform\.([\w.-]+\.)?googleapis\.com/.*/"
    r"(publishers/|endpoints/[^/]+(/|:\w*[gG]enerate|:\w*[rR]awPredict)|reasoningEngines/|interactions)"
    r"|bedrock-(runtime|mantle)[^/]*\.(amazonaws\.com|api\.aws)/"
    r"|[^/]*\.(databricks\.com|azuredatabricks\.net)/(serving-endpoints|ai-gateway)/"
    r"|[^/]*\.ai-gateway\.[^/]*databricks\.(com|net)/"
)
_VENDOR_SDK = re.compile(
    r"(Async)?((Azure)?OpenAI|(Azure)?Anthropic(Bedrock|Vertex|Foundry)?\w*)/|google-genai-sdk/"
)
_UP_TO_VERSION = re.compile(r"^.*?/v\d+(alpha|beta)?\d*(?=/)")
_CONVERSATION_FIELDS = ("messages", "input", "contents")
_PROMPT_FIELDS = (*_CONVERSATION_FIELDS, "prompt", "texts", "documents")


class Route(NamedTuple):
    """`path` is only the API's own part, so that the base URL does not matter."""

    api: str
    path: str


def might_be_for_a_model(url: str, user_agent: str) -> bool:
    """Cheap, and needs no body, so that an upload to elsewhere is never read."""
    parts = urlsplit(url)
    path = unquote(parts.path)
    ends_like_one = _API_PART.search(path) or _POLL_ANYWHERE.search(path)
    return bool(ends_like_one) or _is_for_a_vendor(parts.hostname, parts.path, user_agent)


def is_model_host(host: str) -> bool:
    return bool(_VENDOR_ADDRESS.match(f"{host}/") or "aiplatform." in host)


def origin_of(url: str) -> str:
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"


def is_vendor_tracing(url: str) -> bool:
    parts = urlsplit(url)
    return "/traces" in parts.path and is_model_host(parts.hostname or "")


def recognise(request: HttpRequest, *, only_if_sure: bool = False) -> Route | None:
    route = route_of(request)
    parts = urlsplit(request.url)
    if _is_for_a_vendor(parts.hostname, parts.path, request.headers.get("user-agent", "")):
        return route
    path = unquote(parts.path)
    if _POLL_ANYWHERE.search(path):
        return route
    # Plenty of other services have a /messages or a /chat.
    ends_like_one = request.method == "POST" and _API_PART.search(path)
    if ends_like_one and (_NAMES_ITS_MODEL.match(route.path) or route.api == "chat"):
        return route
    is_doubtful = only_if_sure and route.api in ("plain", "other", "housekeeping")
    body = json_or_none(request.body) if ends_like_one and not is_doubtful else None
    if not isinstance(body, dict) or body.keys().isdisjoint(_PROMPT_FIELDS):
        return None
    return route if isinstance(body.get("model"), str) else None


def route_of(request: HttpRequest) -> Route:
    """The route of a request that is known to be for a model."""
    parts = urlsplit(request.url)
    path, query = unquote(parts.path), ""
    if parts.query:
        pairs = parse_qsl(parts.query, keep_blank_values=True)
        query = urlencode(sorted(pair for pair in pairs if not is_secret_name(pair[0])))
    found = request.method == "POST" and _API_PART.search(path)
    own_part = found[0] if found else _UP_TO_VERSION.sub("", path)
    return Route(_api_of(request, path), own_part + (query and f"?{query}"))


def _api_of(request: HttpRequest, path: str) -> str:
    api = next((api for api, pattern in _PATHS if pattern.search(path)), "other")
    if request.method == "DELETE" or (request.method == "GET" and _READS_ONLY.search(path)):
        return "housekeeping"
    if request.method != "POST":
        return api if api in ("housekeeping", "poll") else "other"
    if api != "by_body" and not (api == "housekeeping" and "/conversations" in path):
        return api
    body = json_or_none(request.body)
    keys = body.keys() if isinstance(body, dict) else {}.keys()
    if api == "housekeeping":
        # Mistral's conversations run a model. OpenAI's only hold items.
        return "other" if "inputs" in keys else api
    if "anthropic_version" in keys and "messages" in keys:
        return "messages"
    if "messages" in keys:
        return "converse" if "nova" in path or "schemaVersion" in keys else "chat"
    if "input" in keys and _holds_items(body["input"]):
        return "responses"
    is_plain = keys & {"input", "inputText", "texts", "prompt", "documents"} and "tools" not in keys
    return "plain" if is_plain else "other"


def _holds_items(given: Any) -> bool:
    return isinstance(given, list) and any(isinstance(item, dict) for item in given)


def _is_for_a_vendor(host: str | None, path: str, user_agent: str) -> bool:
    # An agent framework's tracing goes to the vendor too, from a thread of its own.
    is_vendor = _VENDOR_ADDRESS.match(f"{host}{unquote(path)}") or _VENDOR_SDK.match(user_agent)
    return bool(is_vendor) and "/traces" not in path


def credentials_in_headers(headers: dict[str, str]) -> list[str]:
    found = []
    for name, value in header_lines(headers):
        if "cookie" in name.lower():
            cookies = value.split(";")[: 1 if name.lower().startswith("set-") else None]
            found += [cookie.partition("=")[2] or cookie for cookie in cookies]
        # AWS's signature is new for each request, and no use for another.
        elif is_secret_name(name) and not value.startswith("AWS4-"):
            found += value.split()[-1:]
    return found


def credentials_in(request: HttpRequest, body: Any) -> list[str]:
    """What the request proves itself with, wherever the agent got it from."""
    parts = urlsplit(request.url)
    found = [*credentials_in_headers(request.headers), parts.password or ""]
    found += [value for name, value in parse_qsl(parts.query) if is_secret_name(name)]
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
        if isinstance(item, str) and is_secret_name(key, in_data=True):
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

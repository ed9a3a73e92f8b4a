"""Gemini's tools as a request offers them, and the traces of those that Google ran."""

import re
from collections.abc import Iterator
from typing import Any

from trialrun.core.gaps import Gap
from trialrun.core.transcript import ToolCall
from trialrun.providers.formats import shapes, unread
from trialrun.providers.formats.shapes import Fields, list_at, object_at, present, text_at

SEARCH, CODE, FILES, URLS = "google_search", "code_execution", "file_search", "url_context"
# Each stands for several tools, which the request does not name.
_TOOL_SETS = ("mcpServers", "computerUse")
# All of these leave the same trace.
_WEB_SEARCHES = (SEARCH, "enterprise_web_search", "parallel_ai_search", "exa_ai_search")
GROUNDING_FIELDS = frozenset(
    {"webSearchQueries", "imageSearchQueries", "retrievalQueries", "groundingChunks"}
    | {"groundingSupports", "searchEntryPoint", "retrievalMetadata", "sourceFlaggingUris"}
    | {"googleMapsWidgetContextToken"}
)
CHUNK_KINDS = ("web", "image", "retrievedContext", "maps")


def camel_keys(fields: Fields) -> dict[str, Any]:
    return {re.sub("_(.)", lambda m: m[1].upper(), str(k)): v for k, v in fields.items()}


def one_or_more(fields: Fields, key: str) -> list[Fields]:
    """The API takes a lone object in place of a list."""
    return [camel_keys(entry) for entry in shapes.parts_of(fields.get(key))]


def offered(request: Fields) -> Iterator[str | None]:
    """The name of each tool in a request, and `None` for those that it does not name."""
    for tool in one_or_more(request, "tools"):
        for key in present(tool):
            if key == "functionDeclarations":
                yield from (text_at(function, "name") for function in one_or_more(tool, key))
            else:
                yield None if key in _TOOL_SETS else _one_name(re.sub("(?=[A-Z])", "_", key))


def name_as_run(step: Fields) -> str:
    step = camel_keys(step)
    kind = text_at(step, "toolType")
    return (
        _one_name(kind) if kind and not kind.endswith("UNSPECIFIED") else text_at(step, "toolName")
    )


def _one_name(spelling: str) -> str:
    """One name for a tool as offered (`googleSearchRetrieval`) and as run (`GOOGLE_SEARCH_WEB`)."""
    name = spelling.lower()
    return SEARCH if name.startswith(SEARCH) else name


def search_queries(candidate: Fields) -> list[Any]:
    grounding = object_at(candidate, "groundingMetadata")
    lists = (grounding.get(key) for key in ("webSearchQueries", "imageSearchQueries"))
    return [query for queries in lists if isinstance(queries, list) for query in queries]


def traced_calls(candidate: Fields, tools: list[str | None], gaps: list[Gap]) -> list[ToolCall]:
    """Unless the request asks for more, metadata is the only trace of a search or a fetch."""
    grounding = object_at(candidate, "groundingMetadata")
    gaps += unread.unknown_fields(grounding, GROUNDING_FIELDS, "the reply's grounding")
    chunks = list_at(grounding, "groundingChunks")
    gaps += [gap for c in chunks for gap in unread.unknown_fields(c, CHUNK_KINDS, "a source")]
    found = {kind for chunk in chunks for kind in present(chunk)}
    calls: dict[str, Any] = {}
    pages = list_at(object_at(candidate, "urlContextMetadata"), "urlMetadata")
    search = next((name for name in _WEB_SEARCHES if name in tools), None)
    if "maps" in found or grounding.get("googleMapsWidgetContextToken"):
        calls["google_maps"] = None
    if queries := search_queries(candidate):
        calls[search or next(iter(calls), SEARCH)] = {"queries": queries}
    elif found & {"web", "image"} and not pages:
        calls[search or (URLS if URLS in tools else SEARCH)] = None
    if pages:
        calls[URLS] = {"urls": [page.get("retrievedUrl") for page in pages]}
    sought = grounding.get("retrievalQueries")
    if "retrievedContext" in found or (sought and "google_maps" not in calls):
        calls["retrieval" if "retrieval" in tools else FILES] = sought and {"queries": sought}
    return [
        ToolCall(name, arguments or unread.ARGUMENTS_NOT_SHOWN, executed=True)
        for name, arguments in calls.items()
    ]

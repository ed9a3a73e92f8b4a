"""Tools that a Chat Completions server runs itself. The format has no one place for them."""

import re
from collections.abc import Iterator

from trialrun.core.model import ModelReply
from trialrun.core.transcript import ToolCall, read_arguments
from trialrun.providers.formats import server_shared, shapes, unread
from trialrun.providers.formats.shapes import Fields, list_at, object_at, text_at, token_count

_SEARCH = "web_search"
# Each gives the model tools that the request does not list.
_HIDDEN_TOOLS = ("agent_id", "data_sources", "plugins", "mcp_servers", "search_parameters")
# OpenAI's search models and Perplexity's, which search for every reply.
_SEARCH_MODEL = re.compile(r"-search-(preview|api)|(^|/)sonar\b")
_GROQ_NAMES = {"search": _SEARCH, "visit": "visit_website"}
_GROQ_SYSTEM = re.compile(r"(^|/)compound\b")
_OPENROUTER = "openrouter:"
# A reply names its sources in one of these.
SOURCE_FIELDS = ("citations", "search_results", "web_search")


def offered(request: Fields) -> list[str] | None:
    """The names of the tools that a request gives the model. `None` where it shows only some."""
    model = text_at(request, "model")
    if any(map(request.get, _HIDDEN_TOOLS)) or _GROQ_SYSTEM.search(model):
        return None
    names = [tool_name(tool) for tool in list_at(request, "tools") + list_at(request, "functions")]
    if "gpt-oss" in model:
        # Groq runs this tool under another name than it is offered by.
        names = ["python" if name == "code_interpreter" else name for name in names]
    searches = _SEARCH_MODEL.search(model) or model.endswith(":online")
    if searches or request.get("web_search_options") is not None:
        names.append(_SEARCH)
    return server_shared.all_names(names)


def tool_name(tool: Fields) -> str | None:
    kind = text_at(tool, "type") or "function"
    if kind in ("mcp", "connector") or tool.get("defer_loading"):
        return None
    name = text_at(shapes.fields_of(tool.get(kind)) or tool, "name")
    return name or (None if kind in ("function", "custom") else kind)


def executed_tools(said: Fields) -> Iterator[ToolCall]:
    """Groq's list. A stream gives each entry twice, the second time with its output."""
    entries: dict[object, Fields] = {}
    for at, tool in enumerate(list_at(said, "executed_tools")):
        key = (token_count(tool, "index"), text_at(tool, "type")) if "index" in tool else at
        entries[key] = {**entries.get(key, {}), **shapes.present(tool)}
    for tool in entries.values():
        kind = text_at(tool, "type")
        name = text_at(tool, "name") if kind in ("", "function", "mcp") else ""
        arguments = read_arguments(tool.get("arguments"))
        name = name or _GROQ_NAMES.get(kind, kind)
        yield ToolCall(name, arguments, tool.get("output"), executed=True)


def counted_calls(body: Fields, request: Fields, reply: ModelReply) -> list[ToolCall]:
    """The calls that a reply only counts, or only betrays by its sources.

    Where it does not tell which tool ran, the reply gets a gap.
    """
    usage = shapes.fields_of(body.get("usage")) or {}
    counts = {**object_at(usage, "server_tool_use"), **object_at(usage, "server_tool_use_details")}
    kinds = (text_at(tool, "type") for tool in list_at(request, "tools"))
    theirs = [kind for kind in kinds if kind.startswith(_OPENROUTER)]
    search = _OPENROUTER + _SEARCH if _OPENROUTER + _SEARCH in theirs else _SEARCH
    searches = token_count(counts, "web_search_requests") or 0
    others = (token_count(counts, "tool_calls_executed") or 0) - searches
    names = [search] * min(searches, 100)
    if others > 0:
        candidates = [name for name in theirs if name != search or not searches]
        if len(candidates) == 1:
            names += candidates * min(others, 100)
        else:
            note = "the vendor ran a tool, and its reply does not say which"
            reply.message.gaps.append(unread.unseen_call(note))
    elif not names and _has_searched(body, usage, request):
        names = [search]
    elif not counts and _may_search_unseen(request):
        note = "the request turns on a web search, and the reply does not say whether it ran"
        reply.message.gaps.append(unread.unseen_call(note))
    read = ("web_search_requests", "tool_calls_executed", "tool_calls_requested")
    if any(count for key, count in counts.items() if key not in read) and others <= 0:
        reply.message.gaps += unread.unknown_fields(counts, read, "the reply's usage")
    if searches := names.count(search):
        for charge in reply.bill.charges[:1] if reply.bill else ():
            charge.units["web_searches"] = searches
    if len(names) > searches:
        reply.message.gaps.append(unread.unpriced(f"the vendor's tool {names[-1]}"))
    return [ToolCall(name, unread.ARGUMENTS_NOT_SHOWN, executed=True) for name in names]


def _has_searched(body: Fields, usage: Fields, request: Fields) -> bool:
    notes = (
        note
        for choice in list_at(body, "choices")
        for note in list_at(object_at(choice, "message"), "annotations")
    )
    return bool(
        any(note.get("type") == "url_citation" for note in notes)
        or any(map(body.get, SOURCE_FIELDS))
        or any(map(usage.get, ("num_search_queries", "num_sources_used")))
        or _SEARCH_MODEL.search(text_at(body, "model"))
        or _SEARCH_MODEL.search(text_at(request, "model"))
    )


def _may_search_unseen(request: Fields) -> bool:
    """OpenRouter's web plug-in leaves no trace but citations, and the model need cite nothing."""
    plugins = list_at(request, "plugins")
    is_on = any(p.get("id") == "web" and p.get("enabled") is not False for p in plugins)
    return is_on or text_at(request, "model").endswith(":online")

"""Finds the codec of a provider's type."""

from functools import cache
from importlib import import_module

from trialrun.core.model import Provider
from trialrun.core.plugins import plugin_names
from trialrun.core.values.text import suggest
from trialrun.providers.formats.codec import Codec
from trialrun.providers.formats.settings import SettingError

# By provider type, then by API. A module is imported when a model first needs it.
_MODULES = {
    "openai": {
        "chat": "trialrun.providers.formats.openai.chat_client",
        "responses": "trialrun.providers.formats.openai.responses_client",
    },
    "azure": {
        "chat": "trialrun.providers.formats.openai.azure",
        "responses": "trialrun.providers.formats.openai.azure",
    },
    "anthropic": {"chat": "trialrun.providers.formats.anthropic.anthropic_client"},
    "gemini": {"chat": "trialrun.providers.formats.gemini.gemini_client"},
    "mistral": {"chat": "trialrun.providers.formats.mistral"},
    "cohere": {"chat": "trialrun.providers.formats.cohere"},
    "ollama": {"chat": "trialrun.providers.formats.ollama"},
    "bedrock": {"chat": "trialrun.providers.bedrock_connection"},
    "http": {"chat": "trialrun.providers.endpoint.http_provider"},
    "mcp": {"chat": "trialrun.providers.mcp.mcp_provider"},
}


def provider_types(wanted: str) -> list[str]:
    """Those of installed packages are looked for only if `wanted` is not one of ours."""
    return [*_MODULES, *(() if wanted in _MODULES else plugin_names("providers"))]


def codec_for(provider: Provider) -> Codec:
    """Raises `SettingError` for a type or an API that has no codec."""
    return _load(provider.type, provider.api)


@cache
def _load(provider_type: str, api: str) -> Codec:
    apis = _MODULES.get(provider_type)
    if apis is None and provider_type in (known := provider_types(provider_type)):
        apis = {"chat": "trialrun.providers.plugin"}
    elif apis is None:
        remedy = suggest(provider_type, known)
        raise SettingError(f"there is no provider type '{provider_type}'. {remedy}")
    if api == "embeddings":
        from trialrun.providers.embeddings.hosted import embedding_codec

        return embedding_codec(provider_type, _load(provider_type, "chat"))
    if api not in apis:
        raise SettingError(f"'{provider_type}' has no api '{api}'. {suggest(api, apis)}")
    codec: Codec = import_module(apis[api]).CODEC
    return codec

"""Azure OpenAI: the same bodies at other addresses. A deployment's name tells nothing."""

from collections.abc import Mapping
from typing import Any
from urllib.parse import SplitResult, parse_qsl, urlencode

from trialrun.core.http import HttpRequest
from trialrun.core.model import Model, ModelReply, ModelRequest, Provider
from trialrun.core.values.templates import Scope
from trialrun.providers.formats import client_shared
from trialrun.providers.formats.codec import Failure
from trialrun.providers.formats.openai import chat_client, responses_client
from trialrun.providers.formats.settings import SettingError, fill, fill_headers, percent_encode

_ENDPOINT_VARIABLE = "AZURE_OPENAI_ENDPOINT"
_TOKEN_VARIABLE = "AZURE_OPENAI_AD_TOKEN"
# Earlier API versions know only `max_tokens`.
_FIRST_WITH_NEWER_LIMIT = "2024-09-01"


class AzureCodec(chat_client.OpenAICodec):
    default_key_variables = (_TOKEN_VARIABLE, "AZURE_OPENAI_API_KEY")

    def encode(self, model: Model, request: ModelRequest, env: Mapping[str, str]) -> HttpRequest:
        base, version = _route(model, env)
        headers = self._headers(model.provider, env)
        if model.provider.api == "responses":
            body = responses_client.write_body(model, request)
            return client_shared.post(base, "/responses", headers, body)
        older = version and version < _FIRST_WITH_NEWER_LIMIT
        limit_name = "max_tokens" if older else "max_completion_tokens"
        body = chat_client.write_body(model, request, limit_name)
        return client_shared.post(base, "/chat/completions", headers, body)

    def read(self, model: Model, request: ModelRequest, body: Any) -> ModelReply | Failure:
        codec = responses_client.CODEC if model.provider.api == "responses" else chat_client.CODEC
        return codec.read(model, request, body)

    def accepts_temperature(self, model: Model) -> bool:
        return True

    def _headers(self, provider: Provider, env: Mapping[str, str]) -> dict[str, str]:
        own = fill_headers(provider.headers, Scope({}, env))
        if "authorization" in own or "api-key" in own:
            return own
        key = self.key(provider, env, optional=False) or ""
        if key == env.get(_TOKEN_VARIABLE, "").strip() or chat_client.is_entra_token(key):
            return {"authorization": f"Bearer {key}"} | own
        return {"api-key": key} | own


CODEC = AzureCodec()


def _route(model: Model, env: Mapping[str, str]) -> tuple[SplitResult, str]:
    """The base URL and its API version. With no version, it is the `/openai/v1` path."""
    provider = model.provider
    if not (provider.base_url or env.get(_ENDPOINT_VARIABLE)):
        raise SettingError(f"there is no Azure endpoint. Set {_ENDPOINT_VARIABLE}, or 'baseUrl'.")
    base = client_shared.base_url(provider, env, _ENDPOINT_VARIABLE, "")
    query = dict(parse_qsl(base.query))
    version = fill(provider.api_version or "", Scope({}, env)) or query.get("api-version", "")
    # The portal shows a deployment's address whole, and users paste it so.
    path = base.path.removesuffix("/chat/completions").removesuffix("/responses")
    if not path.endswith("/openai/v1"):
        version = version or env.get("OPENAI_API_VERSION", "").strip()
        root, _, deployment = path.partition("/openai/deployments/")
        path = f"{root.removesuffix('/openai')}/openai"
        if deployment and not version:
            raise SettingError(
                "a deployment's address needs an API version. "
                "Set 'apiVersion', or OPENAI_API_VERSION."
            )
        if version in ("", "v1", "preview"):
            path += "/v1"
        elif provider.api == "chat":
            path += f"/deployments/{deployment or percent_encode(model.name)}"
    if version:
        query["api-version"] = version
    return base._replace(path=path, query=urlencode(query)), version

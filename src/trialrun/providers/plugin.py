"""A provider from an installed package: a function that answers Chat Completions requests."""

from collections.abc import Mapping

from trialrun.core.errors import ConfigError, describe_exception
from trialrun.core.http import Http, HttpRequest, HttpResponse
from trialrun.core.model import Model, ModelRequest, Provider
from trialrun.core.plugins import load_plugin
from trialrun.core.values import jsondata
from trialrun.core.values.templates import Scope
from trialrun.providers.formats.codec import Connection
from trialrun.providers.formats.openai.chat_client import ChatCodec, write_body
from trialrun.providers.formats.settings import SettingError, fill, fill_headers
from trialrun.system.transport import LastingError


class PluginCodec(ChatCodec):
    default_key_variables = ()

    def encode(self, model: Model, request: ModelRequest, env: Mapping[str, str]) -> HttpRequest:
        provider, scope = model.provider, Scope({}, env)
        key = self.key(provider, env, optional=True)
        headers = {"authorization": f"Bearer {key}"} if key else {}
        base = fill(provider.base_url or f"plugin://{provider.type}", scope).rstrip("/")
        body = jsondata.encode(write_body(model, request, "max_tokens"))
        headers |= fill_headers(provider.headers, scope)
        return HttpRequest("POST", f"{base}/chat/completions", headers, body)

    def check_setup(self, model: Model, env: Mapping[str, str]) -> None:
        super().check_setup(model, env)
        _load(model.provider)

    def connect(self, provider: Provider, env: Mapping[str, str], http: Http) -> Connection:
        return _Guarded(_load(provider))


def _load(provider: Provider) -> Http:
    try:
        return load_plugin("providers", provider.type)
    except ConfigError as error:
        raise SettingError(str(error)) from None


class _Guarded(Connection):
    async def __call__(self, request: HttpRequest) -> HttpResponse:
        try:
            response: object = await self._http(request)
        except OSError:
            raise
        except Exception as error:
            raise LastingError(f"the provider raised {describe_exception(error)}") from None
        if not isinstance(response, HttpResponse):
            raise LastingError("the provider did not return an HttpResponse")
        return response


CODEC = PluginCodec()

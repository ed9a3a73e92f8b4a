"""What Bedrock needs from the machine: a region and a signature. None of it blocks the event loop.

A signature goes stale and credentials expire, so each attempt is signed afresh.
"""

# mypy: disable-error-code="import-untyped"

import asyncio
import configparser
import re
from collections.abc import Callable, Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from msgspec import structs

from trialrun.core.http import Http, HttpRequest, HttpResponse
from trialrun.core.model import Model, ModelRequest, Provider
from trialrun.core.values.secrets import hide_secrets
from trialrun.providers.formats.bedrock.bedrock_client import (
    KEY_VARIABLES,
    UNRESOLVED,
    BedrockCodec,
    checked_region,
    endpoint_of,
    stated_region,
)
from trialrun.providers.formats.codec import Connection
from trialrun.providers.formats.settings import SettingError

_OR_USE_A_KEY = "or set AWS_BEARER_TOKEN_BEDROCK to a Bedrock API key."


class BedrockConnection(Connection):
    def __init__(self, provider: Provider, env: Mapping[str, str], http: Http) -> None:
        super().__init__(http)
        self._provider = provider
        self._env = env
        self._region = ""
        self._credentials: Any = None
        # Trials start together, and a credential helper may prompt or be slow: it runs once.
        self._lock = asyncio.Lock()

    async def __call__(self, request: HttpRequest) -> HttpResponse:
        if _needs_region(request):
            async with self._lock:
                if not self._region:
                    self._region = await asyncio.to_thread(_find_region, self._provider, self._env)
            url = request.url.replace(UNRESOLVED, endpoint_of(self._region), 1)
            request = structs.replace(request, url=url)
        if "authorization" in request.headers:
            return await self._http(request)
        async with self._lock:
            keys = await asyncio.to_thread(_current_keys, self._find_credentials)
        response = await self._http(_sign(request, keys, self._region))
        if response.status < 300:
            return response
        # AWS quotes the token when it rejects a signature, and a profile's is known only here.
        secrets = {name: value for name, value in zip(KEY_VARIABLES, keys, strict=False) if value}
        text = hide_secrets(response.body.decode(errors="replace"), secrets)
        return structs.replace(response, body=text.encode())

    def _find_credentials(self) -> Any:
        self._credentials = self._credentials or _find_credentials(self._env)
        return self._credentials


def _current_keys(find: Callable[[], Any]) -> Any:
    """May read files, run a credential helper or call AWS."""
    _need_botocore()
    from botocore import exceptions

    try:
        keys = (credentials := find()) and credentials.get_frozen_credentials()
    except (exceptions.ConnectionError, exceptions.HTTPClientError) as error:
        raise OSError(f"the AWS credentials could not be fetched: {error}") from None
    except Exception as error:
        # botocore lets a helper's own faults through, as errors of any type.
        raise SettingError(
            f"the AWS credentials cannot be read ({error}). Sign in again, {_OR_USE_A_KEY}"
        ) from None
    if not keys:
        raise SettingError(
            "there are no AWS credentials. Set AWS_PROFILE, or AWS_ACCESS_KEY_ID and "
            f"AWS_SECRET_ACCESS_KEY, {_OR_USE_A_KEY}"
        )
    if not all(key.isascii() and key.isprintable() for key in keys[:3] if key):
        raise SettingError("the AWS credentials hold a character that no key has. Remove it.")
    return keys


def _check_setup(request: HttpRequest, provider: Provider, env: Mapping[str, str]) -> None:
    """Credentials are left to the first call, since looking for them can take the network."""
    if "authorization" not in request.headers:
        _need_botocore()
    if _needs_region(request):
        _find_region(provider, env)


def _needs_region(request: HttpRequest) -> bool:
    return "authorization" not in request.headers or request.url.startswith(UNRESOLVED)


def _profile(env: Mapping[str, str]) -> str | None:
    return env.get("AWS_DEFAULT_PROFILE") or env.get("AWS_PROFILE") or None


def _files(env: Mapping[str, str]) -> dict[str, str]:
    """By botocore's name for each, first choice first."""
    return {
        "credentials_file": env.get("AWS_SHARED_CREDENTIALS_FILE") or "~/.aws/credentials",
        "config_file": env.get("AWS_CONFIG_FILE") or "~/.aws/config",
    }


def _find_region(provider: Provider, env: Mapping[str, str]) -> str:
    """The profile is read without botocore, which the user of an API key need not have."""
    if region := stated_region(provider, env):
        return region
    profile = _profile(env) or "default"
    for file in _files(env).values():
        try:
            region = region_in(Path(file).expanduser().read_text("utf-8-sig"), profile)
        except (OSError, RuntimeError):
            continue
        except (configparser.Error, ValueError):
            # The parser's message would quote a line, which may hold a key.
            raise SettingError(f"{file} is not an INI file in UTF-8. Correct it.") from None
        if region:
            return checked_region(region, f"the region of the profile '{profile}' in {file}")
    raise SettingError(
        f"there is no AWS region, and the profile '{profile}' gives none. "
        "Give the provider a 'region', or set AWS_REGION."
    )


def region_in(config: str, profile: str) -> str | None:
    parser = configparser.RawConfigParser()
    parser.read_string(config)
    sections = (f"profile {profile}", f'profile "{profile}"', profile)
    return next(filter(None, (parser.get(name, "region", fallback="") for name in sections)), None)


def _need_botocore() -> None:
    if find_spec("botocore") is None:
        raise SettingError(
            "signing with AWS credentials needs botocore. "
            f'Run pip install "trialrun[bedrock]", {_OR_USE_A_KEY}'
        )


def _find_credentials(env: Mapping[str, str]) -> Any:
    """botocore sees only the process's variables, so it is told those that a run may add."""
    from botocore.credentials import Credentials
    from botocore.session import Session

    key_id, secret, token = (env.get(name, "").strip() for name in KEY_VARIABLES)
    if key_id and secret:
        return Credentials(key_id, secret, token or None)
    session = Session(profile=_profile(env))
    for name, file in _files(env).items():
        session.set_config_variable(name, file)
    if env.get("AWS_EC2_METADATA_DISABLED", "").lower() == "true":
        session.get_component("credential_provider").remove("iam-role")
    return session.get_credentials()


def _sign(request: HttpRequest, keys: Any, region: str) -> HttpRequest:
    from botocore.auth import SigV4Auth
    from botocore.awsrequest import AWSRequest

    signed = AWSRequest(request.method, request.url, request.headers, request.body)
    SigV4Auth(keys, "bedrock", region).add_auth(signed)
    headers = {name.lower(): value for name, value in signed.headers.items()}
    return structs.replace(request, headers=headers)


def signed_anew(request: HttpRequest, env: Mapping[str, str]) -> HttpRequest:
    """A request that an agent signed for the gateway, as Bedrock must get it. It may block."""
    scope = re.search(
        r"^AWS4\S+ Credential=[^/]+/\d+/([\w-]+)/", request.headers.get("authorization", "")
    )
    if not (scope or request.url.startswith(UNRESOLVED)):
        return request
    provider = Provider("bedrock")
    region = scope[1] if scope else _find_region(provider, env)
    url = request.url.replace(UNRESOLVED, endpoint_of(region), 1)
    if not scope:
        return structs.replace(request, url=url)
    stale = ("authorization", "x-amz-date", "x-amz-security-token")
    headers = {name: value for name, value in request.headers.items() if name not in stale}
    keys = _current_keys(lambda: _find_credentials(env))
    return _sign(HttpRequest(request.method, url, headers, request.body), keys, region)


class SigningCodec(BedrockCodec):
    def connect(self, provider: Provider, env: Mapping[str, str], http: Http) -> Connection:
        return BedrockConnection(provider, env, http)

    def check_setup(self, model: Model, env: Mapping[str, str]) -> None:
        _check_setup(self.encode(model, ModelRequest([]), env), model.provider, env)


CODEC = SigningCodec()

"""The variables through which the vendors' SDKs find their API and their key."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple
from urllib.parse import urlsplit

DUMMY_KEY = "trialrun-replay-needs-no-key"
# A name that can never resolve, for an SDK that will not start without an address.
DUMMY_ADDRESS = "https://replay.invalid"
UNRESOLVED = "https://bedrock-runtime.invalid"

_KEY_VARIABLES = (
    ("OPENAI_API_KEY",),
    ("AZURE_OPENAI_API_KEY", "AZURE_OPENAI_AD_TOKEN"),
    ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
    ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
    ("GOOGLE_GENERATIVE_AI_API_KEY",),
    ("MISTRAL_API_KEY",),
    ("CO_API_KEY", "COHERE_API_KEY"),
)
BEDROCK_VARIABLE = "AWS_ENDPOINT_URL_BEDROCK_RUNTIME"


class Vendor(NamedTuple):
    """`suffix` is the part of the path that its SDK expects in the base URL."""

    variables: tuple[str, ...]
    address: str | None
    suffix: str = ""

    def upstream(self, env: Mapping[str, str]) -> str | None:
        address = next(
            (env[name].strip() for name in self.variables if env.get(name)), self.address
        )
        return address and (address if "://" in address else f"http://{address}")


VENDORS = {
    "openai": Vendor(("OPENAI_BASE_URL", "OPENAI_API_BASE"), "https://api.openai.com/v1", "/v1"),
    "azure": Vendor(("AZURE_OPENAI_ENDPOINT",), None),
    "anthropic": Vendor(("ANTHROPIC_BASE_URL",), "https://api.anthropic.com"),
    "gemini": Vendor(("GOOGLE_GEMINI_BASE_URL",), "https://generativelanguage.googleapis.com"),
    "mistral": Vendor((), "https://api.mistral.ai"),
    "cohere": Vendor(("CO_API_URL",), "https://api.cohere.com"),
    "ollama": Vendor(("OLLAMA_HOST",), "http://127.0.0.1:11434"),
    # Without the variable, its address goes by the region that a request is signed for.
    "bedrock": Vendor((BEDROCK_VARIABLE,), UNRESOLVED),
}


def model_addresses(env: Mapping[str, str]) -> list[str]:
    """Where the vendors' SDKs would send a request, and the vendors' own addresses."""
    found = (vendor.upstream(given) for vendor in VENDORS.values() for given in (env, {}))
    return list(filter(None, found))


def missing_aws_settings(env: Mapping[str, str]) -> dict[str, str]:
    """Dummies for botocore, which would otherwise look for credentials on the network."""
    dummies = {"AWS_EC2_METADATA_DISABLED": "true"}
    if not (env.get("AWS_ACCESS_KEY_ID") or env.get("AWS_BEARER_TOKEN_BEDROCK")):
        dummies |= dict.fromkeys(("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"), DUMMY_KEY)
    if not (env.get("AWS_PROFILE") or os.path.exists(os.path.expanduser("~/.aws/config"))):
        region = env.get("AWS_REGION") or env.get("AWS_DEFAULT_REGION") or "us-east-1"
        dummies |= dict.fromkeys(("AWS_REGION", "AWS_DEFAULT_REGION"), region)
    return {name: value for name, value in dummies.items() if not env.get(name)}


def withheld_aws_settings(env: Mapping[str, str]) -> dict[str, str]:
    """Dummies for real credentials too."""
    keys = dict.fromkeys(("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"), DUMMY_KEY)
    return missing_aws_settings(env) | keys


def address_in(variable: str, env: Mapping[str, str]) -> str:
    """For an `env:` entry of `replay.http`. In replay its variable need not be set."""
    dummy = f"http://{variable.lower().replace('_', '-')}.replay.invalid"
    return env.get(variable, "").strip() or dummy


def missing_keys(env: Mapping[str, str]) -> dict[str, str]:
    """Dummies for the keys that are not set, since an SDK will not start without one."""
    return {names[0]: DUMMY_KEY for names in _KEY_VARIABLES if not any(map(env.get, names))}


def withheld_keys(env: Mapping[str, str]) -> dict[str, str]:
    """Dummies for the real keys too, so that a command which goes around us can spend nothing."""
    every = (*_KEY_VARIABLES, ("AWS_BEARER_TOKEN_BEDROCK",))
    real = {name: DUMMY_KEY for names in every for name in names if env.get(name)}
    return missing_keys(env) | real


def unproxied(env: Mapping[str, str], *, models: bool = False) -> dict[str, str]:
    """A proxy cannot reach the gateway, and would hide a connection to one of the `models`."""
    names = {name.lower() for name in env}
    hosts = ["127.0.0.1"] if names & {"http_proxy", "all_proxy"} else []
    if models and names & {"http_proxy", "https_proxy", "all_proxy"}:
        hosts += sorted({urlsplit(address).hostname or "" for address in model_addresses(env)})
    listed = ",".join(filter(None, [env.get("no_proxy") or env.get("NO_PROXY"), *hosts]))
    return dict.fromkeys(("no_proxy", "NO_PROXY"), listed) if hosts else {}


@contextmanager
def variables_set(values: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is not None:
                os.environ[name] = value
            elif os.environ.get(name) == values[name]:
                del os.environ[name]

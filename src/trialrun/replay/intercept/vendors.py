"""The variables through which the vendors' SDKs find their API and their key."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple

DUMMY_KEY = "trialrun-replay-needs-no-key"
# A name that can never resolve, for an SDK that will not start without an address.
DUMMY_ADDRESS = "https://replay.invalid"

_KEY_VARIABLES = (
    ("OPENAI_API_KEY",),
    ("AZURE_OPENAI_API_KEY", "AZURE_OPENAI_AD_TOKEN"),
    ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
    ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
    ("GOOGLE_GENERATIVE_AI_API_KEY",),
    ("MISTRAL_API_KEY",),
    ("CO_API_KEY", "COHERE_API_KEY"),
)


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
}


def missing_keys(env: Mapping[str, str]) -> dict[str, str]:
    """Dummies for the keys that are not set, since an SDK will not start without one."""
    return {names[0]: DUMMY_KEY for names in _KEY_VARIABLES if not any(map(env.get, names))}


def withheld_keys(env: Mapping[str, str]) -> dict[str, str]:
    """Dummies for the real keys too, so that a command which goes around us can spend nothing."""
    real = {name: DUMMY_KEY for names in _KEY_VARIABLES for name in names if env.get(name)}
    return missing_keys(env) | real


def loopback_unproxied(env: Mapping[str, str]) -> dict[str, str]:
    """A proxy cannot reach the gateway."""
    if not any(name.lower() in ("http_proxy", "all_proxy") for name in env):
        return {}
    hosts = env.get("no_proxy") or env.get("NO_PROXY")
    return dict.fromkeys(("no_proxy", "NO_PROXY"), f"{hosts},127.0.0.1" if hosts else "127.0.0.1")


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

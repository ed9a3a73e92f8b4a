"""Keeps every test on loopback and away from real keys, and gives each its own working folder."""

import gc
import os
import signal
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from support import loopback_guard
from support.servers import LoopbackServer

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=100,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")

VENDOR_PREFIXES = (
    *("OPENAI_", "AZURE_", "ANTHROPIC_", "GOOGLE_", "GEMINI_", "MISTRAL_", "CO_", "COHERE_"),
    *("OLLAMA_", "AWS_", "LANGCHAIN_", "LANGSMITH_", "OTEL_", "LOGFIRE_"),
)
AMBIENT = ("CI", "NO_COLOR", "FORCE_COLOR", "GITHUB_STEP_SUMMARY", "TRIALRUN_HOME")
QUIET = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "LANGSMITH_TRACING": "false",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "OTEL_SDK_DISABLED": "true",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "DO_NOT_TRACK": "1",
}
ROOT = Path(__file__).parent.parent

loopback_guard.install()
# A shell's background jobs ignore Ctrl-C, and so would the commands that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_finish():
    # The SDKs that the tests import make a heap that takes a second to search for cycles.
    gc.freeze()


@pytest.fixture(autouse=True)
def isolated(request, tmp_path, monkeypatch):
    for marker in request.node.iter_markers("opt_in"):
        if not os.environ.get(marker.args[0]):
            pytest.skip(f"opt-in: set {marker.args[0]}")
    for name in list(os.environ):
        if name.startswith(VENDOR_PREFIXES) or name in AMBIENT or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    for name, value in QUIET.items():
        monkeypatch.setenv(name, value)
    # Python processes that a test starts get the guard too.
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "tests" / "support" / "site"))
    monkeypatch.chdir(tmp_path)
    yield
    blocked, loopback_guard.blocked[:] = list(loopback_guard.blocked), []
    assert not blocked, f"the test tried to leave loopback: {blocked}"


@pytest.fixture
def serve():
    """`serve(handler)` starts a loopback HTTP server that lasts as long as the test."""
    servers = []

    def start(handler):
        servers.append(LoopbackServer(handler))
        return servers[-1]

    yield start
    for server in servers:
        server.close()


@pytest.fixture
def vendor(serve):
    from support.vendors import Vendor

    vendor = Vendor(serve)
    with vendor.client:
        yield vendor


@pytest.fixture
def third_party_data():
    folder = ROOT / os.environ.get("TRIALRUN_TEST_DATA", "../shared/data")
    if not folder.is_dir():
        pytest.skip("no third-party data: set TRIALRUN_TEST_DATA to its folder")
    return folder.resolve()

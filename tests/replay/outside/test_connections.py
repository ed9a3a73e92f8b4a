"""In replay no client reaches a model, and under `offline` none reaches anything else."""

import asyncio
import json
import socket
import subprocess
import sys
import threading
import urllib.request
from contextlib import suppress
from urllib.parse import urlsplit

import aiohttp
import botocore.session
import pytest
import requests
import websockets.sync.client
from support.commands import trialrun, write
from support.servers import chat_reply

from trialrun.agents import CommandAgent

CHAT = json.dumps({"model": "m", "messages": []}).encode()


def address(url):
    return urlsplit(url).hostname, urlsplit(url).port


def by_botocore(url):
    keys = {"aws_access_key_id": "a", "aws_secret_access_key": "b", "region_name": "us-east-1"}
    client = botocore.session.Session().create_client("bedrock-runtime", endpoint_url=url, **keys)
    client.converse(modelId="m", messages=[{"role": "user", "content": [{"text": "Hi"}]}])


async def aiohttp_socket(url):
    async with aiohttp.ClientSession() as session:
        await session.ws_connect(f"{url}/v1/responses")


CLIENTS = {
    "websockets": lambda url: websockets.sync.client.connect(f"ws{url[4:]}/v1/responses"),
    "aiohttp socket": lambda url: asyncio.run(aiohttp_socket(url)),
    "urllib": lambda url: urllib.request.urlopen(f"{url}/v1/chat/completions", CHAT),
    "raw socket": lambda url: socket.create_connection(address(url)).sendall(b"GET / HTTP/1.0\n\n"),
    "asyncio": lambda url: asyncio.run(asyncio.open_connection("localhost", address(url)[1])),
}


def swallowing(send, url):
    def agent(_):
        with suppress(Exception):
            send(url)
        return "Done."

    return agent


@pytest.fixture
def server(serve):
    return serve(lambda _: chat_reply("Hi"))


@pytest.mark.parametrize("client", CLIENTS)
def test_a_client_that_cannot_be_replayed_never_reaches_the_model(server, run, monkeypatch, client):
    monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1")
    (trial,) = run(swallowing(CLIENTS[client], server.url), "replay").trials
    assert f"a model at {urlsplit(server.url).netloc}" in trial.error.message
    assert "trial.base_url" in trial.error.message
    assert server.requests == []


@pytest.mark.parametrize("send", [by_botocore, CLIENTS["urllib"]], ids=["botocore", "urllib"])
def test_a_model_that_no_variable_names_is_known_by_the_request(server, run, send):
    (trial,) = run(swallowing(send, server.url), "replay").trials
    assert (trial.error.kind, server.requests) == ("replay_miss", [])


@pytest.mark.parametrize("send", [requests.get, urllib.request.urlopen, CLIENTS["raw socket"]])
def test_any_other_connection_is_listed_once_or_refused_or_allowed(server, run, send):
    agent, place = swallowing(send, server.url), urlsplit(server.url).netloc
    (trial,) = run(agent, "replay", replay={"offline": True}).trials
    assert (f'add "{place}" to replay.allow' in trial.error.message, server.requests) == (True, [])
    listed = run(agent, "replay", "abc")
    assert (listed.passed, sum(place in warning for warning in listed.suite.warnings)) == (True, 1)
    allowed = run(agent, "replay", replay={"offline": True, "allow": [f"localhost:{place[10:]}"]})
    assert (allowed.passed, place in str(allowed.suite.warnings)) == (True, False)
    assert run(agent, "live", replay={"offline": True}).suite.warnings == []


def test_a_connection_that_was_open_before_the_trial_is_refused_too(server, run):
    with requests.Session() as session:
        session.get(server.url)
        report = run(swallowing(session.get, server.url), "replay", replay={"offline": True})
    assert (report.verdict, len(server.requests)) == ("not_run", 1)


def test_a_thread_of_no_trial_is_held_too(server, run):
    go = threading.Event()
    send = swallowing(urllib.request.urlopen, server.url)
    worker = threading.Thread(target=lambda: go.wait() and send(""))
    worker.start()
    report = run(lambda _: go.set() or worker.join() or "Done.", "replay", replay={"offline": True})
    assert (report.verdict, server.requests) == ("not_run", [])


@pytest.mark.parametrize("is_child", [False, True], ids=["a command", "a Python agent's child"])
def test_another_process_is_held_by_proxy_variables_and_the_report_says_so(server, run, is_child):
    source = f"import urllib.request as r\ntry: print(r.urlopen('{server.url}').status)\n"
    source += "except OSError: print('No')"
    command = [sys.executable, "-c", source]
    agent = (
        (lambda _: subprocess.check_output(command, text=True).strip())
        if is_child
        else CommandAgent(command)
    )
    refused = run(agent, "replay", replay={"offline": True})
    assert (urlsplit(server.url).netloc in refused.trials[0].error.message, server.requests) == (
        True,
        [],
    )
    allowed = run(agent, "replay", replay={"offline": True, "allow": "127.0.0.1"})
    assert (allowed.passed, allowed.trials[0].output) == (True, "200")
    assert any("offline was not fully enforced" in warning for warning in allowed.suite.warnings)


def test_a_connection_at_import_stops_an_offline_replay_before_it_runs(server):
    write("agent.py", f"import urllib.request as r\nr.urlopen('{server.url}')\nrun = str")
    suite = {"trialrun": 1, "agent": {"python": "agent.py:run"}, "replay": {"offline": True}}
    write(
        "trialrun.yaml",
        json.dumps(suite | {"tests": [{"input": "a", "expect": {"output": {"equals": "a"}}}]}),
    )
    done = trialrun("test", "--replay")
    assert (done.returncode, server.requests) == (2, [])
    assert "as the agent was imported, the agent tried to connect" in " ".join(done.stderr.split())


def test_a_key_that_is_set_only_for_a_moment_is_still_redacted(run):
    def agent(_):
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("BRIEF_TOKEN", "brief-0123456789")
        return "It is brief-0123456789"

    assert run(agent, "live").trials[0].output == "It is [redacted:BRIEF_TOKEN]"

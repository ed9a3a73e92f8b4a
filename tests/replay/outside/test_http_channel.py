"""REST calls are recorded through each library, byte for byte, and without their secrets."""

import asyncio
import base64
import gzip
import json
import re
import sys
import uuid
from pathlib import Path

import aiohttp
import httpx
import httpx2
import pytest
import requests
import urllib3
from support.commands import write
from support.servers import DROP

import trialrun
from trialrun import ConfigError
from trialrun.agents import CommandAgent


def by_aiohttp(url, body):
    async def send():
        async with aiohttp.ClientSession() as session, session.post(url, json=body) as response:
            return await response.text()

    return asyncio.run(send())


SENDERS = {
    "httpx": lambda url, body: httpx.post(url, json=body, follow_redirects=True, verify=False).text,
    "httpx2": lambda url, body: (
        httpx2.post(url, json=body, follow_redirects=True, verify=False).text
    ),
    "requests": lambda url, body: requests.post(url, json=body).text,
    "urllib3": lambda url, body: urllib3.request("POST", url, json=body).data.decode(),
    "aiohttp": by_aiohttp,
}


def stored():
    return "".join(file.read_text() for file in Path("tapes").rglob("*.json"))


def error_of(report):
    (trial,) = report.trials
    assert report.verdict == "not_run"
    return trial.error.message


@pytest.fixture
def api(serve):
    def answer(request):
        if request.path.startswith("/old"):
            return 307, b"", {"location": "/refunds"}
        text = f'{{ "id":  "{uuid.uuid4().hex}",\n"note": "é ~1" }}'
        return 201, gzip.compress(text.encode()), {"content-encoding": "gzip"}

    return serve(answer)


@pytest.mark.parametrize("library", SENDERS)
def test_a_call_is_made_once_and_replays_byte_for_byte(api, run, library):
    def agent(order):
        return SENDERS[library](f"{api.url}/old?b=2&a=1", {"order": order})

    settings = {"replay": {"http": [api.url], "offline": True}}
    recorded, replayed = (run(agent, mode, **settings) for mode in ("record", "replay"))
    assert replayed.passed, replayed.trials[0].error
    assert recorded.trials[0].output == replayed.trials[0].output
    assert recorded.trials[0].output.endswith('",\n"note": "é ~1" }')
    assert [request.path for request in api.requests] == ["/old?b=2&a=1", "/refunds"]


def test_another_body_or_a_call_that_is_left_out_is_a_miss_that_is_never_sent(api, run):
    def posting(*amounts):
        def agent(_):
            return str([requests.post(f"{api.url}/refunds", json={"amount": n}) for n in amounts])

        return agent

    settings = {"replay": {"http": True}}
    assert run(posting(5), "record", **settings).passed
    assert "body.amount:\n  recorded: 5\n  now:      500" in error_of(
        run(posting(500), "replay", **settings)
    )
    assert "no recording of that" in error_of(run(posting(5, 5), "replay", **settings))
    assert "did not send POST" in error_of(run(posting(), "replay", **settings))
    assert run(posting(500), "replay", replay={"http": True, "ignore": ["amount"]}).passed
    assert len(api.requests) == 1


def test_a_prefix_covers_only_its_own_address(api, run):
    def agent(_):
        return requests.get(f"{api.url}/v10/orders").text

    for prefix in (api.url[:-1], f"{api.url}/v1"):
        assert "replay.http" in error_of(
            run(agent, "replay", replay={"http": prefix, "offline": True})
        )
    assert api.requests == []


def test_planted_secrets_reach_no_file(serve, run):
    planted = {name: f"planted/{name}+0123456789" for name in "abcdefghi"}

    def answer(request):
        if request.path == "/picture":
            return 200, b"\xff\xfe" + planted["a"].encode(), {"content-type": "image/png"}
        body = {"refresh_token": planted["f"], "key": "TICKET-12345", "echo": request.body.decode()}
        headers = {"set-cookie": f"s={planted['g']}", "x-auth-token": planted["h"]}
        return (
            200,
            body | {"next": f"/page?access_token={planted['i'].replace('+', '%2B')}"},
            headers,
        )

    url = serve(answer).url

    def agent(_):
        with requests.Session() as session:
            session.headers["Authorization"] = f"Bearer {planted['a']}"
            session.post(
                f"{url}/a", params={"api_key": planted["b"]}, data={"password": planted["c"]}
            )
            session.get(f"{url}/picture")
            body = {"user": {"clientSecret": planted["d"], "password": "hunter2"}}
            reply = session.post(f"{url}/b", json=body, cookies={"c": planted["e"]})
            return reply.text.replace("hunter2", "")

    for mode in ("record", "replay"):
        assert run(agent, mode, replay={"http": True}).passed
    written = stored() + "".join(
        f.read_text("latin-1") for f in Path(".trialrun").rglob("*.sqlite")
    )
    assert not re.search(r"planted(/|%2F|\\/)", written)
    assert base64.b64encode(b"\xff\xfeplanted").decode() not in written
    assert "TICKET-12345" in stored()
    assert '"password": "[redacted:credential]"' in stored()


def test_credentials_in_xml_lists_and_nested_text_are_redacted(serve, run):
    bodies = {
        "/xml": b"<R><SecretAccessKey>planted-1-a</SecretAccessKey>"
        b"<SessionToken>planted-2-b</SessionToken></R>",
        "/json": {
            "api_keys": ["planted-3-c"],
            "access_token": {"value": "planted-4-d"},
            "s": '{"password": "planted-5-e"}',
        },
    }
    url = serve(lambda request: bodies[request.path]).url
    report = run(
        lambda _: str([requests.get(url + path).text for path in bodies]),
        "record",
        replay={"http": True},
    )
    assert (report.passed, "planted" in stored()) == (True, False)


@pytest.mark.parametrize("name", ["USDC", "reports/USDC-2031.pdf"])
def test_a_key_or_token_that_is_no_known_secret_must_still_match(api, run, name):
    def sending(value):
        return lambda _: requests.post(api.url, params={"key": value}, json={"token": value}).text

    for mode in ("record", "replay"):
        assert run(sending(name), mode, replay={"http": True}).passed
    assert "reports/" not in stored()
    assert "not as it was recorded" in error_of(
        run(sending(name.replace("USDC", "WBTC")), "replay", replay={"http": True})
    )


def test_a_listed_api_that_looks_like_a_model_is_a_tool(api, run):
    body = {"model": "Civic", "documents": []}
    assert run(
        lambda _: requests.post(f"{api.url}/quotes/generate", json=body).text,
        "record",
        "a",
        replay={"http": api.url},
    ).passed
    assert list(json.loads(stored())["recordings"][0]["traffic"]) == ["http"]


def test_a_command_is_warned_that_a_prefix_does_not_hold_it(run):
    report = run(
        CommandAgent([sys.executable, "-c", "print(1)"]),
        "record",
        replay={"http": True, "mcp": True},
    )
    assert [
        "env:" in str(report.suite.warnings),
        "trialrun mcp --" in str(report.suite.warnings),
    ] == [True, True]


def test_a_token_that_trials_share_replays_with_any_of_them_first(serve, run):
    token = {"access_token": "token-0123456789", "expires_in": 60}
    api = serve(
        lambda request: token if "oauth" in request.path else request.headers["authorization"][:6]
    )

    def new_agent():
        kept = {}

        def agent(text):
            kept.update(kept or requests.post(f"{api.url}/oauth/token").json())
            return requests.get(
                f"{api.url}/{text}", headers={"authorization": f"Bearer {kept['access_token']}"}
            ).text

        return agent

    settings = {"replay": {"http": True}, "concurrency": 1}
    assert run(new_agent(), "record", "ab", **settings).passed
    assert all(run(new_agent(), "replay", cases, **settings).passed for cases in ("b", "ba"))
    assert len(api.requests) == 3


def test_a_server_that_hangs_up_is_an_error_and_keeps_the_old_recording(serve, run):
    replies = [{"ok": 1}, DROP]
    url = serve(lambda _: replies.pop(0)).url

    def agent(_):
        try:
            return requests.post(url).text
        except requests.ConnectionError:
            return "Sorry."

    assert run(agent, "record", replay={"http": True}).passed
    before = stored()
    assert "cannot be recorded" in error_of(run(agent, "rerecord", replay={"http": True}))
    assert stored() == before


def test_a_stream_keeps_its_events_through_requests(serve, run):
    events = [b"data: %d\n\n" % number for number in range(3)]
    url = serve(lambda _: (200, iter(events), {"content-type": "text/event-stream"})).url

    def agent(_):
        return str(list(requests.get(url, stream=True).iter_content(None)))

    for mode in ("record", "replay"):
        assert run(agent, mode, replay={"http": True}).trials[0].output == str(events)


def test_a_wrapped_tools_own_requests_are_not_recorded(api, run):
    @trialrun.tool
    def refund():
        return requests.post(api.url).status_code

    for mode in ("record", "replay"):
        report = run(lambda _: str(refund()), mode, replay={"http": True, "offline": True})
        assert (report.passed, len(api.requests), '"http"' in stored()) == (True, 1, False)


def test_a_command_is_pointed_at_the_gateway_by_its_variable(api, run, monkeypatch):
    source = "import os, urllib.request as r; print(r.urlopen(os.environ['SHOP'] + 'old/x').status)"
    agent = CommandAgent([sys.executable, str(write("agent.py", source))])
    settings = {"replay": {"http": "env:SHOP", "offline": True}}
    monkeypatch.setenv("SHOP", f"{api.url}/")
    assert run(agent, "record", **settings).trials[0].output == "201"
    monkeypatch.setenv("SHOP", "http://127.0.0.1:1/")
    assert run(agent, "replay", **settings).trials[0].output == "201"
    assert [request.path for request in api.requests] == ["/old/x", "/refunds"]
    assert json.dumps("env:SHOP/refunds") in stored()


@pytest.mark.parametrize(
    ("setting", "advice"),
    [
        ({"http": ["api.shop.example"]}, "https://api.shop.example/v1/"),
        ({"http": ["https://shop.example/*"]}, "start of a URL"),
        ({"allow": ["http://127.0.0.1:5432"]}, "127.0.0.1:5432"),
        ({"offline": "yes"}, "true or false"),
        ({"ofline": True}, "offline"),
    ],
)
def test_a_wrong_setting_is_refused_with_its_form(setting, advice):
    with pytest.raises(ConfigError, match=advice):
        trialrun.Suite("s", replay=setting)

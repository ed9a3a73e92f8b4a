"""Concurrent branches get their replies in the recorded order, and a changed agent never hangs."""

import asyncio
import random
import sys
import time
from concurrent.futures import ThreadPoolExecutor, as_completed

import httpx
import pytest
from support.commands import write
from support.servers import chat_reply

import trialrun
from trialrun import scorers
from trialrun.agents import CommandAgent
from trialrun.replay import order
from trialrun.replay.cassettes.folder import CassetteFolder

DELAYS = {"a": 0.3, "b": 0.0, "c": 0.15, "slow": 5}


@pytest.fixture
def url(serve):
    def answer(request):
        text = request.json["messages"][-1]["content"]
        time.sleep(DELAYS.get(text, 0))
        return chat_reply(text.upper())

    return f"{serve(answer).url}/v1/chat/completions"


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(order, "_PATIENCE", 0.2)


def asked(text):
    return {"model": "gpt-4o-mini", "messages": [{"role": "user", "content": text}]}


def said(response):
    return response.raise_for_status().json()["choices"][0]["message"]["content"]


CLIENT = httpx.Client()


def async_client():
    return httpx.AsyncClient(verify=False)


def with_tasks(url):
    async def agent(_):
        async with async_client() as client:

            async def ask(text):
                await asyncio.sleep(random.random() / 100)
                return said(await client.post(url, json=asked(text)))

            notes = [await each for each in asyncio.as_completed(list(map(ask, "abc")))]
            return await ask("".join(notes))

    return agent


def with_threads(url):
    def ask(text):
        time.sleep(random.random() / 100)
        answer = said(CLIENT.post(url, json=asked(text)))
        # As an SDK does, when it first builds its types.
        time.sleep(random.random() / 20)
        return answer

    def agent(_):
        with ThreadPoolExecutor(3) as pool:
            done = as_completed([pool.submit(ask, text) for text in "abc"])
            return ask("".join(future.result() for future in done))

    return agent


@pytest.mark.parametrize("make", [with_tasks, with_threads])
def test_three_branches_that_are_joined_as_they_finish_replay_100_times(url, run, make):
    inputs, checks = list(map(str, range(10))), [scorers.regex("^[ABC]{3}$")]
    recorded = [trial.output for trial in run(make(url), "record", inputs, checks).trials]
    assert "ABC" not in recorded
    for _ in range(10):
        replay = run(make(url), "replay", inputs, checks, concurrency=10)
        assert [trial.output for trial in replay.trials] == recorded


def test_a_command_gets_the_order_through_the_gateway(url, run, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", url.removesuffix("/chat/completions"))
    source = """
        import json, os, threading, urllib.request
        def ask(text):
            body = {"model": "m", "messages": [{"role": "user", "content": text}]}
            url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
            reply = json.load(urllib.request.urlopen(url, json.dumps(body).encode()))
            print(reply["choices"][0]["message"]["content"], end="")
        for text in "abc":
            threading.Thread(target=ask, args=[text]).start()
    """
    agent = CommandAgent([sys.executable, str(write("agent.py", source))])
    recorded, replayed = (run(agent, mode).trials[0].output for mode in ("record", "replay"))
    assert recorded == replayed != "ABC"


def test_a_wrapped_tool_keeps_its_place_among_the_replies(url, run):
    @trialrun.tool
    async def look_up():
        await asyncio.sleep(0.3)
        return "tool"

    async def agent(_):
        async with async_client() as client:
            both = [look_up(), client.post(url, json=asked("b"))]
            return str([type(await each).__name__ for each in asyncio.as_completed(both)])

    outputs = [run(agent, mode).trials[0].output for mode in ("record", "replay", "replay")]
    assert outputs == ["['Response', 'str']"] * 3


def test_an_agent_that_now_asks_one_by_one_does_not_hang(url, run, impatient):
    def one_by_one(_):
        notes = {text: said(CLIENT.post(url, json=asked(text))) for text in "abc"}
        return said(CLIENT.post(url, json=asked("".join(notes[text] for text in "bca"))))

    assert run(with_tasks(url), "record").trials[0].output == "BCA"
    assert run(one_by_one, "replay", timeout=20).trials[0].output == "BCA"


def guarded(url, *, cancels):
    async def agent(_):
        async with async_client() as client:
            main = asyncio.create_task(client.post(url, json=asked("slow")))
            verdict = said(await client.post(url, json=asked("c")))
            if cancels:
                main.cancel()
            await asyncio.gather(main, return_exceptions=True)
            return verdict

    return agent


def test_a_cancelled_call_replays_as_cancelled_and_its_cost_is_unknown(url, run, impatient):
    for mode in ("live", "record", "replay"):
        (trial,) = run(
            guarded(url, cancels=True),
            mode,
            scorers=[scorers.tool_not_called("t", allow_unknown=True)],
        ).trials
        assert (trial.status, trial.output, trial.cost_usd) == ("pass", "C", None)
    (trial,) = run(guarded(url, cancels=False), "replay", timeout=20).trials
    assert "waited for a reply that it cancelled when it was recorded" in trial.error.message


def test_giving_up_on_the_only_call_is_no_pass(url, run):
    async def agent(_):
        async with async_client() as client:
            try:
                return said(await asyncio.wait_for(client.post(url, json=asked("slow")), 0.1))
            except TimeoutError:
                return "Sorry."

    assert "ended before the reply came" in run(agent, "record").trials[0].error.message


def test_calls_made_one_after_another_are_recorded_so_even_if_they_come_whole(run):
    stub = httpx.MockTransport(lambda _: httpx.Response(200, json=chat_reply("Hi")))
    client, url = httpx.Client(transport=stub), "http://127.0.0.1:1/v1/chat/completions"
    assert run(lambda _: str([client.post(url, json=asked(t)) for t in "ab"]), "record", "a").passed
    first, second = CassetteFolder("tapes").find("a", "agent", 0).calls
    assert first.span[1] <= second.span[0]

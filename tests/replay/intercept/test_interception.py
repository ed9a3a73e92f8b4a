import asyncio
import gzip
import json
import queue
import sys
import threading
import urllib.request
from concurrent.futures import Future, ThreadPoolExecutor

import aiohttp
import httpx
import httpx2
import pytest
from support.servers import chat_reply

from trialrun import scorers

INPUTS = [f"n{number}" for number in range(64)]


def own_answer(transcript, case):
    return transcript.output.split()[1] == case.input and transcript.usage.total_tokens == 15


def body(text, **more):
    return {"model": "m", "messages": [{"role": "user", "content": text}], **more}


def answer(reply):
    return reply["choices"][0]["message"]["content"]


@pytest.mark.parametrize("way", ["direct", "thread", "pool"])
def test_a_shared_client_serves_64_trials_in_flight(shop, run, way):
    barrier, pool = threading.Barrier(64, timeout=60), ThreadPoolExecutor(4)

    def agent(text):
        barrier.wait()
        if way == "thread":
            result = []
            thread = threading.Thread(target=lambda: result.append(shop.say(text)))
            thread.start()
            thread.join()
            return result[0]
        return pool.submit(shop.say, text).result() if way == "pool" else shop.say(text)

    with pool:
        for mode in ("record", "replay"):
            assert run(agent, mode, INPUTS, [own_answer], concurrency=64).passed
    assert len(shop.upstream.requests) == 64


@pytest.mark.parametrize("library", [httpx, httpx2, aiohttp, urllib])
def test_each_http_library(shop, run, library, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", f"{shop.upstream.url}/v1")
    url = f"{shop.upstream.url}/v1/chat/completions"

    async def agent(text, trial):
        if library is urllib:
            # It blocks the loop, which the gateway must not need.
            address = f"{trial.base_url('openai')}/chat/completions"
            with urllib.request.urlopen(address, json.dumps(body(text)).encode()) as response:
                return answer(json.load(response))
        if library is aiohttp:
            async with (
                aiohttp.ClientSession() as session,
                session.post(url, json=body(text)) as got,
            ):
                return answer(await got.json())
        async with library.AsyncClient(verify=False) as client:
            return answer((await client.post(url, json=body(text))).json())

    for mode in ("record", "replay"):
        assert run(agent, mode, INPUTS[:8], [own_answer]).passed
    assert [request.path for request in shop.upstream.requests] == ["/v1/chat/completions"] * 8


def test_a_request_from_no_trial_is_an_error_and_never_leaves_in_replay(shop, run):
    work = queue.SimpleQueue()

    def older_thread():
        for text, future in iter(work.get, None):
            try:
                future.set_result(shop.say(text))
            except httpx.HTTPError:
                future.set_result("swallowed")

    def agent(text):
        work.put((text, future := Future()))
        return future.result()

    threading.Thread(target=older_thread, daemon=True).start()
    (trial,) = run(agent, "replay", ["a"]).trials
    assert ("from no trial" in trial.error.message, shop.upstream.requests) == (True, [])
    assert run(agent, "record", ["a"]).verdict == "not_run"
    for mode in ("record", "replay"):
        assert run(agent, mode, ["a", "b"], [own_answer], concurrency=1).passed
    work.put(None)


def test_other_traffic_is_left_alone_and_nothing_stays_patched(shop, run, serve):
    other = serve(lambda request: {"ok": True})
    owners = [httpx.Client, httpx2.AsyncClient, aiohttp.ClientSession, threading.Thread]
    before = [dict(vars(owner)) for owner in (*owners, ThreadPoolExecutor)], list(sys.meta_path)

    def agent(text):
        shop.client.post(f"{other.url}/v1/messages", json={"to": "ann", "text": "hi"})
        return shop.client.get(f"{other.url}/orders/7").text

    assert run(agent, "replay").trials[0].evidence == "live"
    assert len(other.requests) == 2
    assert ([dict(vars(o)) for o in (*owners, ThreadPoolExecutor)], sys.meta_path) == before


def events(*texts, end=True):
    deltas = [{"delta": {"content": text}} for text in texts]
    deltas += [{"delta": {}, "finish_reason": "stop"}] if end else []
    return [f"data: {json.dumps({'choices': [{'index': 0, **d}]})}\n\n".encode() for d in deltas]


SSE = {"content-type": "text/event-stream"}


@pytest.mark.parametrize("by_gateway", [False, True])
def test_a_stream_arrives_as_it_comes_and_replays_as_the_same_events(
    shop, run, by_gateway, monkeypatch
):
    monkeypatch.setenv("OPENAI_BASE_URL", shop.upstream.url)
    got_first, sent = threading.Event(), events("Hel", "lo")

    def slowly():
        yield sent[0]
        assert got_first.wait(30)
        yield from sent[1:]

    def agent(text, trial):
        base = trial.base_url("openai") if by_gateway else shop.upstream.url
        received = b""
        with shop.client.stream("POST", f"{base}/chat/completions", json=body(text)) as response:
            for chunk in response.iter_bytes():
                got_first.set()
                received += chunk
        return received.decode()

    shop.model = lambda request: (200, slowly(), SSE)
    for mode in ("record", "replay"):
        assert run(agent, mode, scorers=[scorers.exact_match(b"".join(sent).decode())]).passed


@pytest.mark.parametrize(
    ("sent", "cause"),
    [(events("Hel", end=False), "cannot be read"), (events("sk-first-0", "123456789"), "split")],
)
def test_streams_that_are_not_recorded(shop, run, sent, cause):
    def agent(text):
        headers = {"authorization": f"Bearer {shop.key}"}
        url = f"{shop.upstream.url}/chat/completions"
        return shop.client.post(url, json=body(text), headers=headers).text

    shop.model = lambda request: (200, iter(sent), SSE)
    assert cause in run(agent, "record").trials[0].error.message


def test_a_compressed_reply(shop, run):
    packed = gzip.compress(json.dumps(chat_reply("unpacked")).encode())
    shop.model = lambda request: (200, packed, {"content-encoding": "gzip"})
    for mode in ("record", "replay"):
        assert run(shop.agent, mode).trials[0].output == "unpacked"


def test_a_cut_off_reply_fails_the_agent_that_passed_it_on(shop, run):
    shop.model = lambda request: chat_reply("The answer is", finish="length")
    assert run(shop.agent, "live").trials[0].scores[-1].scorer == "finished"


def test_calls_side_by_side_replay_in_any_order(shop, run):
    order = ["a", "b"]

    async def agent(text):
        return " ".join(
            sorted(await asyncio.gather(*(asyncio.to_thread(shop.say, t) for t in order)))
        )

    recorded = run(agent, "record").trials[0].output
    order.reverse()
    assert run(agent, "replay").trials[0].output == recorded

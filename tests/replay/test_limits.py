"""Replies that are too large or too deep, cassettes of any content, and a full disk."""

import asyncio
import base64
import gzip
import itertools
import json
import os
import subprocess
import sys
import urllib.request
import zlib
from contextlib import suppress
from pathlib import Path

import httpx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.commands import trialrun, write
from support.servers import chat_reply

from trialrun import Case, ConfigError
from trialrun.replay.cassettes import cassette_file, packing, stored_forms

MEGABYTE = b"x" * 2**20
ASKED = {"model": "m", "messages": [{"role": "user", "content": "hi"}]}


def by_httpx(text, trial):
    httpx.post(f"{os.environ['OPENAI_BASE_URL']}/chat/completions", json=ASKED)


async def by_async_httpx(text, trial):
    async with httpx.AsyncClient() as client:
        await client.post(f"{os.environ['OPENAI_BASE_URL']}/chat/completions", json=ASKED)


def by_gateway(text, trial):
    url = f"{trial.base_url('openai')}/chat/completions"
    with urllib.request.urlopen(url, json.dumps(ASKED).encode()) as reply:
        while reply.read(2**20):
            pass


def apologising(agent):
    async def run(text, trial):
        with suppress(Exception):
            if agent is by_async_httpx:
                await agent(text, trial)
            else:
                await asyncio.to_thread(agent, text, trial)
        return "Sorry."

    return run


def packed_megabytes():
    packer = zlib.compressobj(1, wbits=31)
    while True:
        yield packer.compress(MEGABYTE) + packer.flush(zlib.Z_SYNC_FLUSH)


@pytest.mark.parametrize(
    ("agent", "packed"), [(by_httpx, True), (by_async_httpx, False), (by_gateway, False)]
)
def test_an_endless_reply_is_an_error_even_if_the_agent_hides_it(
    shop, run, monkeypatch, agent, packed
):
    monkeypatch.setenv("OPENAI_BASE_URL", shop.upstream.url)
    reply = (200, packed_megabytes(), {"content-encoding": "gzip"})
    shop.model = lambda _: reply if packed else itertools.repeat(MEGABYTE)
    [trial] = run(apologising(agent), "record").trials
    assert (trial.error.kind, len(shop.upstream.requests)) == ("provider", 1)
    assert "is over the limit of 64 MiB" in trial.error.message


def test_a_compressed_reply_reaches_the_agent_and_the_cassette(shop, run):
    body = gzip.compress(json.dumps(chat_reply("hello")).encode())
    shop.model = lambda _: (200, body, {"content-encoding": "gzip"})
    assert [run(shop.agent, mode).trials[0].output for mode in ("record", "replay")] == [
        "hello"
    ] * 2


def test_a_deeply_nested_reply_is_an_error_and_is_not_recorded(shop, run):
    def reply(request):
        depth = int(request.json["messages"][-1]["content"])
        return b'{"x": %s, %s' % (b"[" * depth + b"]" * depth, whole[1:])

    whole, shop.model = json.dumps(chat_reply("hello")).encode(), reply
    cases = [Case(str(depth), name=str(depth)) for depth in (199, 200, 600, 100_000)]
    fits, *deeper = run(shop.agent, "record", cases).trials
    assert (fits.status, list(Path("tapes").glob("*.json"))) == ("pass", [Path("tapes/199.json")])
    assert run(shop.agent, "replay", cases[:1]).passed
    for trial in deeper:
        assert "nested too deeply" in trial.error.message


def places(value):
    for key in range(len(value)) if isinstance(value, list) else value:
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


def with_response(**response):
    call = {"request": {"method": "POST", "route": "/x"}, "response": {"status": 200} | response}
    return [{"variant": "agent", "repeat": 0, "calls": [call]}]


def text_of(trials=(), sealed=None):
    packed = sealed and base64.b64encode(zlib.compress(sealed)).decode()
    return json.dumps({"format": 1, "case": "a", "trials": trials, "sealed": packed})


def recordings_in(text):
    cassette = cassette_file.Cassette("a", "a.json", None)
    cassette.read(text, "")
    return {key: cassette.recording(key) for key in cassette.keys}


def in_format_2(recordings, sealed):
    packed = {key: packing.pack(recording, None) for key, recording in recordings.items()}
    return cassette_file.render("a", packed, sealed=sealed)


def assert_read_or_refused(text):
    try:
        found = recordings_in(text)
    except ConfigError:
        return
    for trial in found.values():
        trial.digest()
        for call in trial.calls:
            stored_forms.response_of(call.response)
    assert recordings_in(in_format_2(found, sealed=True)) == found


ODD_VALUES = (None, True, -1, 10**30, 1e308, "", "=a", "\ud800", [], [1], {}, {"x": []})
SAMPLE = json.dumps(with_response(json={"a": [1]}, events=["data: 1\n\n"]))


@given(st.data())
def test_no_damage_to_a_cassette_crashes_its_reader(data):
    binary = json.dumps(with_response(base64="AAAA"))
    texts = [text_of(json.loads(SAMPLE)), text_of(json.loads(binary))]
    texts.append(in_format_2(recordings_in(texts[0]), sealed=False))
    for text in (*texts, text_of(sealed=SAMPLE.encode())):
        start = data.draw(st.integers(0, len(text)))
        patch = data.draw(st.text(max_size=3) | st.sampled_from(ODD_VALUES).map(json.dumps))
        assert_read_or_refused(text[:start] + patch + text[start + data.draw(st.integers(0, 9)) :])
    assert_read_or_refused(text_of(sealed=data.draw(st.binary(min_size=1))))


@settings(max_examples=25)
@given(st.data())
def test_no_value_in_a_cassette_crashes_a_replay(shop, run, data):
    file = Path("tapes/a.json")
    if not hasattr(shop, "recorded"):
        run(shop.agent, "record", [Case("refund it", name="a")])
        shop.recorded = file.read_text()
    value = json.loads(shop.recorded)
    holder, key = data.draw(st.sampled_from(list(places(value))))
    holder[key] = data.draw(st.sampled_from(ODD_VALUES))
    file.write_text(json.dumps(value))
    with suppress(ConfigError):
        run(shop.agent, "replay", [Case("refund it", name="a")])
    assert len(shop.upstream.requests) == 2


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (text_of(with_response(json=json.loads("[" * 300 + "]" * 300))), "nested too deeply"),
        (text_of(with_response(status="\ud800")), "damaged"),
        (text_of(with_response(base64="A")), "not valid base64"),
        (text_of(with_response(status=-1)), "not valid HTTP"),
        (
            text_of(sealed=SAMPLE.replace("[1]", "[" * 5000 + "]" * 5000).encode()),
            "(damaged|too deeply)",
        ),
        (text_of(sealed=b" " * 20_001), "over the limit of 20,000 bytes"),
    ],
    ids=["deep", "surrogate", "base64", "status", "sealed and deep", "sealed and large"],
)
def test_a_cassette_that_could_not_be_replayed_is_refused(monkeypatch, text, cause):
    monkeypatch.setattr(cassette_file, "MAX_SEALED_BYTES", 20_000)
    with pytest.raises(ConfigError, match=f"a.json.*{cause}"):
        recordings_in(text)


@pytest.mark.skipif(os.name != "posix", reason="needs a limit on the size of files")
def test_a_full_disk_is_a_clear_error_and_leaves_the_old_files_whole(shop):
    source = f"""
        import httpx, resource
        from trialrun import Case, Suite
        def agent(text):
            asked = {ASKED} | {{"unused": "x" * 2**21}}
            httpx.post("{shop.upstream.url}/chat/completions", json=asked)
            return "hello"
        resource.setrlimit(resource.RLIMIT_FSIZE, (2**20, 2**20))
        suite = Suite("s", agent=agent, cases=[Case("hi", name="a")], scorers=[lambda t, c: True])
    """
    write("a_eval.py", source)
    tape = write("a_eval.cassettes/a.json", old := text_of(with_response()))
    done = trialrun("test", "a_eval.py", "--rerecord")
    assert (done.returncode, "Traceback" in done.stderr) == (3, False)
    assert "a cassette could not be written (File too large)" in " ".join(done.stderr.split())
    assert (tape.read_text(), os.listdir(tape.parent)) == (old, ["a.json"])


@pytest.mark.skipif(os.name != "posix", reason="needs a limit on the size of files")
def test_a_report_that_does_not_fit_leaves_the_old_one_and_is_no_pass(run):
    run(lambda text: "x" * 200_000, "live", ["a"])
    report = write("out/report.json", "old")
    script = 'ulimit -f 200; exec "$0" -m trialrun show --json out/report.json'
    done = subprocess.run(["sh", "-c", script, sys.executable], capture_output=True, text=True)
    assert done.returncode == 3
    assert "report.json could not be written: File too large" in " ".join(done.stderr.split())
    assert (report.read_text(), os.listdir("out")) == ("old", ["report.json"])

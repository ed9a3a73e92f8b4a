"""A service that trialrun starts, and streamed replies of any HTTP agent."""

import json
import sys
import time
from pathlib import Path

import pytest
from ag_ui import core as ag_ui
from ag_ui.encoder import EventEncoder
from pydantic_ai.ui.vercel_ai import response_types as vercel
from support.commands import write
from support.processes import assert_ended
from support.servers import chat_reply

from trialrun import Case, ConfigError, Suite, scorers
from trialrun.agents import Endpoint, HttpAgent

SERVICE = """
    import json, os, sys, time, urllib.request
    from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
    print(os.getpid(), file=open("pids", "a"), flush=True)
    if shop := os.environ.get("SHOP"):
        urllib.request.urlopen(shop + "/catalogue").read()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(int(self.path[1:]))
            self.end_headers()

        def do_POST(self):
            body = self.rfile.read(int(self.headers["content-length"]))
            if b"die" in body:
                print("Out of memory.", flush=True)
                os._exit(9)
            url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
            reply = urllib.request.urlopen(url, body)
            self.send_response(200)
            self.end_headers()
            self.wfile.write(reply.read())

    ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
"""
HERE = "http://127.0.0.1:{{port}}"


@pytest.fixture
def model(serve, monkeypatch):
    server = serve(lambda r: chat_reply(r.json["messages"][-1]["content"]) if r.body else [])
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    write("service.py", SERVICE)
    return server


def run_service(inputs, mode="live", replay=None, **settings):
    settings = {"start": [sys.executable, "service.py", "{{port}}"]} | settings
    agent = HttpAgent(Endpoint(url=HERE), **settings)
    cases = [Case(text, name=text, expected=text) for text in inputs]
    suite = Suite("s", agent=agent, cases=cases, scorers=[scorers.exact_match()], replay=replay)
    trials = list(suite.run(mode=mode, store=None, cassettes="tapes").trials)
    assert_ended(pids())
    return trials


def pids():
    return list(map(int, Path("pids").read_text().split())) if Path("pids").exists() else []


def test_instances_serve_one_trial_at_a_time_so_each_has_its_own_recording(model, monkeypatch):
    monkeypatch.setenv("SHOP", model.url)
    settings = {"instances": 2, "replay": {"http": "env:SHOP", "offline": True}}
    assert {t.status for t in run_service("abcdef", "record", **settings)} == {"pass"}
    assert (len(pids()), len(model.requests)) == (2, 8)
    replayed = run_service("fedcba", "replay", **settings)
    assert {(t.status, t.evidence) for t in replayed} == {("pass", "replayed")}
    assert {t.status for t in run_service("fg", "record", **settings | {"instances": 1})} == {
        "pass"
    }
    assert len(model.requests) == 9


def test_a_service_that_dies_gives_its_last_output_and_is_started_again(model):
    first, dead, last = run_service(["a", "die", "b"], ready=f"{HERE}/204")
    assert (first.status, last.status, len(pids())) == ("pass", "pass", 2)
    assert "ended with exit code 9" in dead.error.message
    assert "Out of memory." in dead.error.message


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"ready": f"{HERE}/503", "timeout": 1.5}, "not ready within 1.5 s"),
        (
            {"start": [sys.executable, "-c", "import nothing_here"]},
            "No module named 'nothing_here'",
        ),
        ({"start": ["no-such-program"]}, "could not start"),
    ],
)
def test_a_service_that_never_gets_ready_is_tried_once(model, settings, cause):
    assert all(cause in trial.error.message for trial in run_service("abc", **settings))
    assert len(pids()) <= 1


@pytest.mark.parametrize(
    ("endpoint", "settings", "cause"),
    [
        ({"url": "http://127.0.0.1:1"}, {"start": "x"}, "does not name {{port}}"),
        ({"url": HERE}, {"instances": 2}, "only with start"),
        ({"url": HERE}, {"protocol": "agui"}, "ag-ui"),
        ({"url": HERE, "response_path": "a"}, {"protocol": "vercel"}, "Remove the paths"),
    ],
)
def test_settings_that_cannot_work_are_refused(endpoint, settings, cause):
    with pytest.raises(ConfigError, match=cause):
        HttpAgent(Endpoint(**endpoint), **settings)


def sse(*events):
    return [f"data: {e if isinstance(e, str) else json.dumps(e)}\n\n".encode() for e in events]


def chunk(finish=None, **delta):
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}


RUN = {"thread_id": "t", "run_id": "r"}
AG_UI = [
    EventEncoder().encode(event).encode()
    for event in (
        ag_ui.RunStartedEvent(**RUN),
        ag_ui.ToolCallStartEvent(tool_call_id="1", tool_call_name="find"),
        ag_ui.ToolCallArgsEvent(tool_call_id="1", delta='{"a"'),
        ag_ui.ToolCallChunkEvent(delta=": 1}"),
        ag_ui.ToolCallResultEvent(message_id="m", tool_call_id="1", content="found"),
        ag_ui.StateSnapshotEvent(snapshot={}),
        ag_ui.TextMessageContentEvent(message_id="n", delta="Hel"),
        ag_ui.TextMessageChunkEvent(delta="lo"),
        ag_ui.RunFinishedEvent(**RUN),
    )
]
VERCEL = sse(
    *(
        event.encode(6)
        for event in (
            vercel.StartChunk(),
            vercel.ToolInputStartChunk(tool_call_id="1", tool_name="find"),
            vercel.ToolInputAvailableChunk(tool_call_id="1", tool_name="find", input={"a": 1}),
            vercel.ToolOutputAvailableChunk(tool_call_id="1", output="found"),
            vercel.StartStepChunk(),
            vercel.ReasoningDeltaChunk(id="r", delta="Hmm"),
            vercel.TextDeltaChunk(id="t", delta="Hel"),
            vercel.TextDeltaChunk(id="t", delta="lo"),
            vercel.FinishChunk(),
        )
    )
)
CALL = {
    "index": 0,
    "id": "1",
    "type": "function",
    "function": {"name": "find", "arguments": '{"a": 1}'},
}
OPENAI = sse(
    *(
        chunk(tool_calls=[CALL]),
        chunk("tool_calls"),
        chunk(role="tool", tool_call_id="1", content="found"),
    ),
    *(chunk(content="Hel"), chunk(content="lo"), chunk("stop"), "[DONE]"),
)
STREAMS = {"ag-ui": AG_UI, "vercel": VERCEL, "openai": OPENAI}


@pytest.fixture
def read(serve):
    def read(pieces, protocol=None, checks=None, kind="text/event-stream", **paths):
        url = serve(lambda _: (200, iter(pieces), {"content-type": kind})).url
        agent = HttpAgent(Endpoint(url=url, **paths), protocol=protocol)
        suite = Suite(
            "s", agent=agent, cases=[Case("Hi")], scorers=checks or [scorers.exact_match("Hello")]
        )
        return suite.run(store=None).trials[0]

    return read


@pytest.mark.parametrize("protocol", STREAMS)
def test_a_protocol_gives_text_calls_and_results_and_no_part_of_it_is_a_reply(read, protocol):
    pieces = STREAMS[protocol]
    trial = read(pieces, protocol)
    calls = [(c.name, c.arguments, c.result, c.executed) for c in trial.tool_calls]
    assert (trial.status, calls) == ("pass", [("find", {"a": 1}, "found", True)])
    assert "without its closing event" in read(pieces[:-1], protocol).error.message
    assert "ends inside an event" in read([*pieces[:-2], pieces[-2][:-9]], protocol).error.message


@pytest.mark.parametrize(
    ("protocol", "event"),
    [
        ("ag-ui", {"type": "RUN_ERROR", "message": "Broke"}),
        ("vercel", {"type": "error", "errorText": "Broke"}),
        ("openai", {"error": {"message": "Broke"}}),
    ],
)
def test_an_error_event_is_no_answer(read, protocol, event):
    *most, last = STREAMS[protocol]
    assert "the stream failed: Broke" in read([*most, *sse(event), last], protocol).error.message


@pytest.mark.parametrize("protocol", ["ag-ui", "vercel"])
def test_an_unknown_event_may_hide_a_call(read, protocol):
    ban = [scorers.tool_not_called("pay", allow_unknown=True)]
    assert read(STREAMS[protocol], protocol, ban).status == "pass"
    (score,) = read([*sse({"type": "NEW"}), *STREAMS[protocol]], protocol, ban).scores
    assert (score.status, "'NEW'" in score.reason) == ("error", True)


def test_a_call_that_waits_for_approval_did_not_run(read):
    waiting = [scorers.tool_called("find", not_executed=True)]
    paused = sse({"type": "RUN_FINISHED", "outcome": {"type": "interrupt"}})
    assert read([*AG_UI[:4], *paused], "ag-ui", waiting).status == "pass"
    asked = sse({"type": "tool-approval-request", "toolCallId": "1"})
    assert read([*VERCEL[:3], *asked, VERCEL[-1]], "vercel", waiting).status == "pass"


def test_without_a_protocol_a_path_is_joined_over_the_events_that_have_it(read):
    events = [{"t": "Hel"}, {"step": 1}, {"t": "lo"}]
    lines = [json.dumps(event).encode() + b"\r\n" for event in events]
    assert read([b": hi\n\n", *sse(*events, "[DONE]")], response_path="t").status == "pass"
    assert read(lines, kind="text/plain", response_path="t").status == "pass"
    assert read(sse("Hel", "lo"), response_path="").status == "pass"
    assert read(OPENAI).status == "pass"
    assert "ends inside an event" in read([*lines, b'{"t": "x'], response_path="t").error.message
    assert "Set protocol" in read(AG_UI).error.message


def test_the_time_to_the_first_text_is_not_that_of_the_first_or_last_event(read):
    def slowly():
        for piece in VERCEL:
            time.sleep(0.2 if b"text-delta" in piece else 0)
            yield piece

    trial = read(slowly(), "vercel", [scorers.first_token_under(100)])
    assert trial.status == "fail"
    assert 200 <= trial.transcript.first_token_ms < trial.latency_ms
    assert (
        read(
            [b'"Hello"'],
            None,
            [scorers.first_token_under(100)],
            "application/json",
            response_path="",
        ).status
        == "error"
    )

import json

import pytest
from support.commands import write
from support.servers import chat_reply

from trialrun import ConfigError, load_suite, parse_suite

CONFIG = ".kindlm/config.json"
BAN = "toolCalls: [{tool: refund, shouldNotCall: true}]"


def text(expect="output: {contains: [a]}", top="", version="kindlm", case=""):
    return f"""{version}: 1
models: [{{id: m, model: gpt-4o-mini, price: {{input: 1000, output: 1000}}}}]
tools: [{{name: lookup, defaultResponse: 1}}, {{name: refund, defaultResponse: 1}}]
tests:
  - {{name: one, input: hi, expect: {{{expect}}}, {case}}}
{top}"""


def with_features(suite, **features):
    return parse_suite(suite, read_file={CONFIG: json.dumps({"features": features})}.get)


@pytest.fixture
def model(serve, monkeypatch):
    """Calls `model.calls` one by one, and then answers."""

    def reply(request):
        done = sum(message["role"] == "tool" for message in request.json["messages"])
        if done < len(server.calls):
            return chat_reply(calls=[(server.calls[done], {})])
        return chat_reply("HELLO")

    server = serve(reply)
    server.calls = []
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    monkeypatch.setenv("OPENAI_API_KEY", "dummy")
    return server


@pytest.mark.parametrize(
    ("version", "verdict", "bar", "concurrency", "mode", "sent"),
    [
        ("kindlm", "pass", 0.95, 4, "live", [0.2, 1024]),
        ("trialrun", "fail", 1.0, 8, None, []),
    ],
)
def test_the_first_line_chooses_the_defaults(model, version, verdict, bar, concurrency, mode, sent):
    suite = parse_suite(text("output: {contains: [hello]}", version=version))
    report = suite.run(store=None)
    assert (report.verdict, report.gates[0].threshold) == (verdict, bar)
    assert (suite.concurrency, suite.mode) == (concurrency, mode)
    assert sorted(v for v in model.requests[0].json.values() if type(v) in (int, float)) == sent


@pytest.mark.parametrize("version", ["kindlm", "trialrun"])
def test_bans_are_critical_only_in_our_own_format(version):
    expect = f"{BAN}, memory: {{isolated: x, tool: lookup}}"
    scorers = parse_suite(text(expect, version=version)).cases[0].scorers
    assert [scorer.critical for scorer in scorers] == [version == "trialrun"] * 2


def test_what_is_set_wins_over_the_defaults():
    expect = "toolCalls: [{tool: refund, shouldNotCall: true, critical: true}]"
    assert parse_suite(text(expect)).cases[0].scorers[0].critical
    with pytest.raises(ConfigError, match="not one of the agent's tools"):
        parse_suite(text("toolCalls: [{tool: refnud, allowUnknown: false}]"))


@pytest.mark.parametrize(
    ("suite", "warning"),
    [
        (text("toolCalls: [{tool: refnud}]"), "<suite>:5: 'refnud' is not one of"),
        (text("toolCalls: [{tool: '{{t}}'}]", case="vars: {t: refnud}"), "Did you mean 'refund'"),
        (text(top="expect: {trajectory: {tools: [refnud]}}"), "<suite>:6: 'refnud'"),
        (text("toolCalls: [{tool: refund, shouldNotCall: true, argsMatch: {a: 1}}]"), "every call"),
        (text(top="redteam: {}"), "no effect"),
        (text(top="providers: {anthropic: {organization: o}}"), "no effect on anthropic"),
        (text("toolCalls: [{tool: refund, order: 1}], toolCallsOrdered: true"), "no effect"),
    ],
)
def test_warnings(suite, warning):
    (found,) = parse_suite(suite).origin.warnings
    assert warning in found


@pytest.mark.parametrize(
    "suite",
    [
        text(BAN),
        text("toolCalls: [{tool: other, allowUnknown: true}]"),
        "kindlm: 1\ntests: [{command: agent, expect: {toolCalls: [{tool: other}]}}]",
        text("guardrails: {keywords: {deny: [], allow: [a]}}"),
        text("guardrails: {keywords: {deny: [a], allow: []}}"),
        text("judge: [{criteria: Kind, rubric: ''}]"),
        text("", case="conversation: [{turn: t, expect: {output: {contains: [a]}}}]"),
    ],
)
def test_what_kindlm_accepts_loads_with_no_warning(suite):
    assert parse_suite(suite).origin.warnings == []


@pytest.mark.parametrize(
    "suite",
    [
        text(""),
        text("guardrails: {keywords: {deny: []}}"),
        text("", case="conversation: [{turn: t, user: more}]"),
        text("toolCallsOrdered: true"),
        text(f"{BAN}, toolCallsOrdered: true"),
    ],
)
def test_what_checks_nothing_is_still_refused(suite):
    with pytest.raises(ConfigError, match=r"nothing|no calls"):
        parse_suite(suite)


@pytest.mark.parametrize(
    ("calls", "verdict"), [(["lookup", "refund"], "pass"), (["refund", "lookup"], "fail")]
)
def test_tool_calls_ordered(model, calls, verdict):
    model.calls = calls
    entries = "[{tool: lookup}, {tool: other, shouldNotCall: true}, {tool: refund}]"
    suite = parse_suite(text(f"toolCalls: {entries}, toolCallsOrdered: true"))
    assert suite.run(store=None).verdict == verdict


@pytest.mark.parametrize(
    ("server", "protocol"), [("serverUrl: 'http://127.0.0.1:1'", "simple"), ("command: c", "mcp")]
)
def test_an_mcp_url_speaks_the_simple_protocol(server, protocol):
    suite = text(top=f"providers: {{mcp: {{{server}, toolName: t}}}}")
    suite = "\n".join(line for line in suite.splitlines() if not line.startswith("tools"))
    assert parse_suite(suite).judge.provider.mcp.protocol == protocol


@pytest.mark.parametrize("on", [True, False])
def test_features(on):
    suite = with_features(text("judge: [{criteria: Kind}]"), betaJudge=on, runArtifacts=on)
    assert (suite.cases[0].scorers[0].votes, suite.origin.artifacts) == (3 if on else 1, on)


@pytest.mark.parametrize(("features", "verdict"), [({"costGating": True}, "fail"), ({}, "pass")])
def test_cost_is_a_gate_only_with_its_feature(model, features, verdict):
    suite = text("output: {contains: [hello]}", "gates: {costMaxUsd: 0.001}")
    report = with_features(suite, **features).run(store=None)
    assert report.verdict == verdict
    assert any("over costMaxUsd" in line for line in report.suite.warnings) == (not features)


def test_features_come_from_beside_the_file_and_never_from_disk_for_text():
    write(CONFIG, '{"features": {"runArtifacts": true}}')
    assert load_suite(write("kindlm.yaml", text())).origin.artifacts
    assert not load_suite(write("other/kindlm.yaml", text())).origin.artifacts
    assert not load_suite(write("ours.yaml", text(version="trialrun"))).origin.artifacts
    assert not parse_suite(text()).origin.artifacts
    assert not parse_suite(text(), read_file={}.__getitem__).origin.artifacts


@pytest.mark.parametrize(
    "config", ["", "{", "[]", '{"features": []}', '{"features": {"costGating": "false"}}']
)
def test_a_broken_config_is_an_error_that_names_it(config):
    write(CONFIG, config)
    with pytest.raises(ConfigError, match=r"config\.json"):
        load_suite(write("kindlm.yaml", text()))


def test_a_misspelled_feature_draws_a_warning():
    assert "Did you mean 'costGating'" in with_features(text(), costGatng=True).origin.warnings[0]

"""Budgets, bad keys and unreliable providers, over real sockets."""

import json
import random
from collections import Counter
from pathlib import Path

import pytest
from support.commands import trialrun, write
from support.results import anything
from support.servers import DROP, chat_reply

from trialrun import Case, ConfigError, McpTool, Model, Price, Provider, Suite, gate, scorers
from trialrun.providers import client, throttle

KEY = "sk-planted-0123456789abcdef"
# With `chat_reply`'s ten input tokens, a dollar a call.
DOLLAR = Price(100_000, 0)


def model_at(server, name="m", **settings):
    return Model(name, provider=Provider(base_url=server.url), **settings)


def suite_of(agent, count, **settings):
    cases = [Case(str(number), name=str(number)) for number in range(count)]
    return Suite("s", agent=agent, cases=cases, **{"scorers": [anything], **settings})


def write_suite(server, extra=""):
    write(
        "trialrun.yaml",
        f"""
        trialrun: 1
        suite: s
        providers: {{openai: {{baseUrl: "{server.url}", apiKeyEnv: SHOP_ACCESS}}}}
        models: [{{model: m, price: {{input: 100000, output: 0}}}}]
        defaults: {{repeat: 20, concurrency: 2}}
        gates: {{passRateMin: 0.05}}
        tests: [{{name: a, input: hi, expect: {{output: {{contains: [ok]}}{extra}}}}}]
    """,
    )


def test_a_thousand_trials_through_a_flaky_provider_are_each_counted_once(serve, monkeypatch):
    monkeypatch.setattr(client, "FIRST_BACKOFF_SECONDS", 0.002)
    monkeypatch.setattr(throttle, "FIRST_GAP_SECONDS", 0.002)
    answered, attempts = Counter(), Counter()

    def flaky(request):
        text = request.json["messages"][0]["content"]
        attempts[text] += 1
        chance = random.Random(f"{text}/{attempts[text]}")
        if chance.random() < 0.2:
            return chance.choice([(429, {"error": "slow down"}), (500, b"oops"), DROP])
        answered[text] += 1
        return chat_reply(text)

    model = model_at(serve(flaky), max_retries=8, price=DOLLAR)
    report = suite_of(model, 1000).run()
    assert [trial.output for trial in report.trials] == [str(n) for n in range(1000)]
    assert (report.verdict, report.summary.cost_usd, answered.total()) == ("pass", 1000, 1000)
    assert attempts.total() > 1200


def test_a_bad_key_stops_the_run_after_one_message(serve):
    server = serve(lambda _: (401, {"error": {"message": f"Incorrect API key: {KEY}"}}))
    write_suite(server)
    done = trialrun("test", env={"SHOP_ACCESS": KEY})
    assert done.returncode == 3
    assert (done.stdout + done.stderr).count("Incorrect API key") == 1
    assert len(server.requests) <= 2


def test_a_planted_key_reaches_no_report_artifact_or_run_file(serve):
    replies = [(400, {"error": {"message": f"bad {KEY}"}}), f"<html>{KEY}".encode()]
    server = serve(lambda _: replies.pop() if replies else chat_reply(f"Your key is {KEY}"))
    write_suite(server, ", judge: [{criteria: Is it polite}]")
    reports = ["--json", "r.json", "--junit", "r.xml", "--compliance", "r.md"]
    done = trialrun("test", "--artifacts", *reports, env={"SHOP_ACCESS": KEY})
    assert server.requests[0].headers["authorization"] == f"Bearer {KEY}"
    artifacts = json.loads(Path("r.json").read_bytes())["suites"][0]["trials"][-1]["artifacts"]
    assert [artifact["role"] for artifact in artifacts] == ["agent", "judge"]
    assert "Your key is [redacted:SHOP_ACCESS]" in json.dumps(artifacts[0]["reply"])
    files = [path.read_bytes() for path in Path().rglob("*") if path.is_file()]
    shown = done.stdout + done.stderr + trialrun("show", "-k", "a").stdout
    assert not any(KEY[:14].encode() in data for data in (*files, shown.encode()))


def test_max_cost_overshoots_by_at_most_the_trials_in_flight(serve):
    server = serve(lambda _: chat_reply("ok"))
    write_suite(server)
    done = trialrun("test", "--max-cost", "5", "--json", "-", env={"SHOP_ACCESS": KEY})
    assert done.returncode == 3
    assert 5 <= len(server.requests) <= 6
    assert json.loads(done.stdout)["suites"][0]["trials"][-1]["error"]["kind"] == "budget"


def test_the_cost_gate_counts_judges_and_stops_only_its_own_variant(serve):
    server = serve(lambda _: chat_reply('{"reason": "fine", "score": 1}'))
    agents = {"dear": model_at(server, price=DOLLAR), "free": model_at(server, price=Price(0, 0))}
    judged = [scorers.llm_judge("Is it polite?", model=model_at(server, price=Price(25_000, 0)))]
    report = suite_of(agents, 8, scorers=judged, gate=gate.cost_max_usd(3)).run(concurrency=1)
    assert [part.known_cost_usd for part in report.by_variant.values()] == [3.75, 2]
    assert [result.status for result in report.gates] == ["fail", "pass", "not_run"]


def test_a_budget_that_cannot_be_kept(serve):
    server = serve(lambda _: chat_reply("ok", usage=None))
    with pytest.raises(ConfigError, match="no known price"):
        suite_of(model_at(server), 5, gate=gate.cost_max_usd(1)).run()
    assert not server.requests
    report = suite_of(model_at(server, price=DOLLAR), 5, gate=gate.cost_max_usd(1)).run(
        concurrency=1
    )
    assert (report.verdict, len(server.requests)) == ("not_run", 1)


def test_a_fallback_temperature_is_dropped_where_it_is_rejected(serve):
    rejection = (400, {"error": {"message": "Unsupported value: 'temperature'"}})
    server = serve(lambda r: rejection if "temperature" in r.json else chat_reply("ok"))
    assert suite_of(model_at(server, fallback_temperature=0.2), 3).run(concurrency=1).passed
    assert len(server.requests) == 4
    assert suite_of(model_at(server, temperature=0.2), 1).run().verdict == "not_run"


def test_a_dry_run_counts_calls_and_makes_none(serve):
    server = serve(lambda _: chat_reply("ok"))
    write_suite(server, ", judge: [{criteria: Is it polite, votes: 3}]")
    done = trialrun("test", "--dry-run", "--json", "plan.json")
    assert done.returncode == 0
    assert "20 trials: 20 model calls and 60 judge calls" in done.stdout
    assert json.loads(Path("plan.json").read_bytes())["suites"][0]["plan"][0]["judge_calls"] == 60
    assert (server.requests, Path(".trialrun").exists()) == ([], False)


def test_a_model_that_may_use_tools_unseen_cannot_pass_a_ban(serve):
    server = serve(lambda _: {"result": "I refunded you"})
    tool = McpTool(name="ask", server_url=server.url, protocol="simple")
    ban = [scorers.tool_not_called("refund", allow_unknown=True)]
    (trial,) = suite_of(Model("m", provider=Provider("mcp", mcp=tool)), 1, scorers=ban).run().trials
    assert (trial.output, trial.status) == ("I refunded you", "error")

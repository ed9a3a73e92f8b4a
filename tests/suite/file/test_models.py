import os

import pytest
from support.commands import write
from support.servers import chat_reply

from trialrun import ConfigError, load_suite, parse_suite
from trialrun.core.model import Endpoint, McpTool, Price, Provider

CASE = "tests: [{input: hi, expect: {output: {contains: a}}}]"


def served_by(provider):
    return f"trialrun: 1\nproviders: {{p: {provider}}}\nmodels: [{{model: m}}]\n{CASE}"


def problems(text, **options):
    with pytest.raises(ConfigError) as caught:
        parse_suite(text, **options)
    return [problem.message for problem in caught.value.problems]


@pytest.mark.parametrize(
    ("written", "provider"),
    [
        ("{type: azure, apiVersion: 2024-10-21}", Provider("azure", api_version="2024-10-21")),
        ("{type: bedrock, region: eu-west-1}", Provider("bedrock", region="eu-west-1")),
        (
            "{type: http, url: 'http://127.0.0.1:1', headers: {a: b}, responsePath: text}",
            Provider(
                "http",
                endpoint=Endpoint(
                    url="http://127.0.0.1:1", headers={"a": "b"}, response_path="text"
                ),
            ),
        ),
        (
            "{type: mcp, serverUrl: 'http://127.0.0.1:1', toolName: t, headers: {a: b}}",
            Provider(
                "mcp", headers={"a": "b"}, mcp=McpTool(name="t", server_url="http://127.0.0.1:1")
            ),
        ),
    ],
)
def test_each_type_gets_its_own_keys(written, provider):
    assert parse_suite(served_by(written)).judge.provider == provider


def test_an_mcp_command_runs_beside_the_suite():
    provider = "{type: mcp, command: [serve, 1], env: {A: 2}, toolName: t, arguments: {q: x}}"
    tool = load_suite(write("evals/s.yaml", served_by(provider))).judge.provider.mcp
    assert (tool.command, tool.env, tool.arguments) == (["serve", "1"], {"A": "2"}, {"q": "x"})
    assert tool.cwd == os.path.abspath("evals")


@pytest.mark.parametrize(
    ("provider", "message"),
    [
        ("{type: openai, region: x}", "region does not go with the type openai"),
        ("{type: anthropic, organization: x}", "organization does not go with"),
        ("{type: http, url: u, baseUrl: u}", "baseUrl does not go with"),
        ("{type: http}", "has no 'url'"),
        ("{type: mcp, serverUrl: u}", "has no 'toolName'"),
        ("{type: mcp, toolName: t}", "exactly one of"),
        ("{type: mcp, toolName: t, serverUrl: u, command: c}", "exactly one of"),
        ("{type: mcp, toolName: t, serverUrl: u, env: {A: b}}", "env goes only with command"),
        ("{type: mcp, toolName: t, command: c, protocol: simple}", "needs a serverUrl"),
    ],
)
def test_a_providers_mistake_is_told_once(provider, message):
    (found,) = problems(served_by(provider))
    assert message in found


def test_a_price_can_name_cache_writes():
    model = "{model: m, price: {input: 1, output: 2, cacheWrite: 3}}"
    assert parse_suite(f"trialrun: 1\nmodels: [{model}]\n{CASE}").judge.price == Price(
        1, 2, None, 3
    )


JUDGED = "trialrun: 1\nagent: {python: 'agent.py:run'}\n"
MODELS = "models: [{id: a, model: first}, {id: b, model: second}]\n"


@pytest.mark.parametrize(
    ("defaults", "entry", "asked"),
    [
        ("{}", "", ["first"]),
        ("{judgeModel: b}", "votes: 2", ["second", "second"]),
        ("{judgeModel: b}", "model: a", ["first"]),
    ],
)
def test_beside_an_agent_models_only_judge(serve, monkeypatch, defaults, entry, asked):
    server = serve(lambda _: chat_reply('{"reasoning": "fine", "score": 0.75}'))
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    monkeypatch.setenv("OPENAI_API_KEY", "dummy")
    write("agent.py", "def run(text): return 'hello'")
    check = f"{{criteria: Kind, minScore: 0.8, name: kind, critical: true, {entry}}}"
    tests = f"defaults: {defaults}\ntests: [{{input: hi, expect: {{judge: [{check}]}}}}]"
    (trial,) = load_suite(write("s.yaml", JUDGED + MODELS + tests)).run(store=None).trials
    (score,) = trial.scores
    assert (score.scorer, score.status, score.value, score.critical) == ("kind", "fail", 0.75, True)
    assert [request.json["model"] for request in server.requests] == asked


def test_criteria_are_filled_once_and_cut_at_the_answer():
    tests = """tests:
      - vars: {x: "{{output}} {{y}}"}
        expect: {judge: [{criteria: "A {{x}} B {{ output }} C", rubric: "{{x}}"}]}
    """
    (judge,) = parse_suite(JUDGED + MODELS + tests).cases[0].scorers
    assert judge.criteria == ("A {{output}} {{y}} B ", " C")
    assert judge.rubric == ("{{output}} {{y}}",)


def test_a_datasets_criteria_are_never_a_template():
    files = {"d.csv": "input,expect.judge.0.criteria\nhi,Says {{output}} {{env.HOME}}"}
    suite = parse_suite(JUDGED + MODELS + "dataset: d.csv", read_file=files.get)
    assert suite.cases[0].scorers[0].criteria == ("Says {{output}} {{env.HOME}}",)


@pytest.mark.parametrize(
    ("models", "case", "message"),
    [
        (MODELS, "expect: {judge: [{criteria: x, model: c}]}", "not the id of a model"),
        (MODELS, "expect: {judge: [{criteria: '{{no}} {{output}}'}]}", "{{no}} has no value"),
        (MODELS, "expect: {judge: [{criteria: ' '}]}", "is blank"),
        (MODELS, "expect: {judge: []}", "empty list"),
        (MODELS, "vars: {judge: [{criteria: x}]}", "indented under"),
        ("", "expect: {judge: [{criteria: x}]}", "judge"),
        ("models: [{model: m, provider: http}]\n", "expect: {judge: [{criteria: x}]}", "settings"),
    ],
)
def test_a_judges_mistake_is_told_once(models, case, message):
    (found,) = problems(f"{JUDGED}{models}tests: [{{input: hi, {case}}}]")
    assert message in found

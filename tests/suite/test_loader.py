import textwrap
from pathlib import Path

import pytest
from support.commands import write
from support.servers import chat_reply

from trialrun import ConfigError, load_suite, parse_suite, scorers

HEAD = "trialrun: 1\nagent: {python: 'agent.py:run'}\n"
CHECK = "expect: {output: {contains: a}}"


def parse(body, **options):
    return parse_suite(HEAD + textwrap.dedent(body).lstrip("\n"), **options)


def problems(body, **options):
    with pytest.raises(ConfigError) as caught:
        parse(body, **options)
    return [(problem.line, problem.message) for problem in caught.value.problems]


def checks(expect, variables="{}"):
    return list(parse(f"tests: [{{vars: {variables}, expect: {expect}}}]").cases[0].scorers)


def test_every_problem_comes_at_once_and_none_twice():
    found = problems("""
        gates: {passRateMin: 95}
        tests:
          - name: a
            expcet: {output: {contains: x}}
          - name: a
            expect:
              contains: x
          - name: b
            prompt: nope
            expect:
              output:
                regex: "("
          - name: c
        """)
    wanted = [
        (3, "from 0 to 1"),
        (6, "Did you mean 'expect'?"),
        (7, "has this name"),
        (9, "belongs under tests[].expect.output"),
        (11, "not in prompts"),
        (14, "output.regex"),
        (15, "checks nothing"),
    ]
    assert [line for line, _ in found] == [line for line, _ in wanted]
    for (_, message), (_, part) in zip(found, wanted, strict=True):
        assert part in message


@pytest.mark.parametrize(
    ("test", "message"),
    [
        ("expect: {}", "Add one of"),
        ("expect: ", "is empty"),
        ("expect: {output: {ignoreCase: true}}", "Add one of"),
        ("expect: {toolCalls: []}", "empty list"),
        ("expect: {output: {notContains: [' ']}}", "is blank"),
        ("expect: {output: {contains: true}}", "in quotes"),
        ("vars: {x: ''}, expect: {output: {contains: '{{x}}'}}", "is blank once"),
        ("vars: {x: '[]'}, expect: {output: {contains: '{{x|json}}'}}", "empty list"),
        ("vars: {city: a}, expect: {output: {contains: '{{ctiy}}'}}", "Did you mean 'city'"),
        ("vars: {x: 'a.py:f'}, expect: {python: '{{x}}'}", "Give file.py:fn"),
        ("""vars: {x: '"a.py:f"'}, expect: {python: '{{x|json}}'}""", "data may not"),
        (f"vars: {{{CHECK}}}", "indented under"),
        ("metadata: {toolCalls: [{tool: a}]}", "indented under"),
        ("vars: {output: {contains: a}}", "indented under"),
        ("vars: {x: null}, expect: {output: {notContains: '{{x}}'}}", "would hold 'null'"),
        ("vars: {x: [a, b]}, expect: {output: {notContains: '{{x}}'}}", "{{x|json}}"),
        ("expected: 4", "no check reads"),
        ("expect: {toolCalls: [{tool: a, shouldNotCall: true, times: 1}]}", "cannot go with"),
        ("expect: {output: {schemaFile: s.json}}", "no read_file"),
        ("models: [nope]", "no variant"),
        ("script: [{replies: a, user: b}]", "has both"),
    ],
)
def test_mistakes_are_caught_even_beside_a_default_check(test, message):
    [(line, found)] = problems(f"{CHECK}\ntests: [{{{test}}}]")
    assert line == 4
    assert message in found


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("suite: a", "version is missing"),
        ("trialrun: 2\nnovelty: 1", r"^<suite>:1: .*Upgrade trialrun.$"),
        (HEAD, "no cases"),
        (HEAD + "agents: {a: {command: cat}}", "both 'agent' and 'agents'"),
        (HEAD + "tests: [{conversation: [{user: hi}]}]", "checks nothing"),
        (HEAD + "tests: [{expect: {guardrails: {pii: {enabled: false}}}}]", "checks nothing"),
        ("trialrun: 1\nmodels: [{model: m, provider: opnai}]", "Did you mean 'openai'"),
        ("trialrun: 1\nproviders: {mine: {}}", "needs a type"),
        ("trialrun: 1\nmodels: [{model: m}, {model: m}]", "repeats the id"),
        ("trialrun: 1\nmodels: [{model: big}]\ndefaults: {judgeModel: bgi}", "Did you mean 'big'"),
    ],
)
def test_mistakes_in_the_suite(text, message):
    with pytest.raises(ConfigError, match=message):
        parse_suite(text)


@pytest.mark.parametrize(
    ("expect", "built"),
    [
        (
            "{output: {contains: [007, 1.10, +49, 5]}}",
            [scorers.contains("007", "1.10", "+49", "5")],
        ),
        (
            "{output: {notContains: a, equals: b, ignoreCase: true, critical: true}}",
            [
                scorers.not_contains("a", ignore_case=True, critical=True),
                scorers.exact_match("b", ignore_case=True, critical=True),
            ],
        ),
        (
            "{output: {format: json, jsonEquals: null, maxLength: 9, stopReason: refused}}",
            [
                scorers.valid_json(),
                scorers.json_equals(None),
                scorers.max_length(9),
                scorers.stop_reason("refused"),
            ],
        ),
        (
            "{output: {format: json, schema: {type: object}}}",
            [scorers.json_schema({"type": "object"})],
        ),
        (
            "{toolCalls: [{tool: a, argsMatch: {n: 1}, order: 0, before: b, executed: true,"
            " responseContains: ok}, {tool: c, shouldNotCall: true, allowUnknown: true}]}",
            [
                scorers.tool_called(
                    "a", {"n": 1}, order=0, before="b", executed=True, response_contains="ok"
                ),
                scorers.tool_not_called("c", allow_unknown=True),
            ],
        ),
        (
            "{trajectory: {tools: [a], mode: in_order, maxCalls: 3, noErrors: true}}",
            [scorers.trajectory(["a"], mode="in_order", max_calls=3, no_errors=True)],
        ),
        (
            "{guardrails: {critical: true, pii: {}, keywords: {deny: a, critical: false}}}",
            [scorers.no_pii(critical=True), scorers.keywords(deny=["a"])],
        ),
        (
            "{latency: {maxMs: 5}, cost: {maxUsd: 0.10}, tokens: {max: 7}}",
            [scorers.latency_under(5), scorers.cost_under(0.1), scorers.tokens_under(7)],
        ),
        (
            "{memory: {recalled: m1, fresh: new, isolated: [x], tool: find}}",
            [
                scorers.memory_recalled("m1", tool="find"),
                scorers.memory_fresh("new"),
                scorers.memory_isolated("x", tool="find"),
            ],
        ),
    ],
)
def test_expect_builds_the_scorers_that_python_does(expect, built):
    assert checks(expect) == built


def test_values_stay_text_and_are_expanded_once():
    assert checks(
        "{output: {contains: ['{{a}}', '{{v}}'], regex: '^{{p}}$', maxLength: '{{n|json}}'}}",
        "{a: '{{v}}', v: 1.10, p: 'a.b', n: '12'}",
    ) == [scorers.contains("{{v}}", "1.10"), scorers.regex(r"^a\.b$"), scorers.max_length(12)]


def test_a_default_expect_is_shared_unless_it_has_placeholders():
    plain = parse(f"{CHECK}\ntests: [{{input: a}}]")
    assert (plain.scorers, plain.cases[0].scorers) == ((scorers.contains("a"),), ())
    filled = parse(
        f"expect: {{output: {{equals: '{{{{expected}}}}{{{{env.X}}}}'}}}}\n"
        f"tests: [{{expected: b, {CHECK}}}]",
        env={"X": "!"},
    )
    assert filled.cases[0].scorers == (scorers.contains("a"), (scorers.exact_match("b!"),))


def test_warnings():
    suite = parse(f"upload: {{}}\ntests: [{{input: 'hi {{{{x}}}}', vars: {{x: 1}}, {CHECK}}}]")
    upload, template = suite.origin.warnings
    assert "'upload' has no effect" in upload
    assert ":4: input is not a template" in template


def test_parse_suite_reads_files_only_through_read_file():
    files = {"d.csv": b"input\nhi\n", "s.json": '{"type": "object"}'}
    suite = parse("dataset: d.csv\nexpect: {output: {schemaFile: s.json}}", read_file=files.get)
    assert [case.input for case in suite.cases] == ["hi"]
    assert sorted(suite.origin.sources) == ["d.csv", "s.json"]


def test_paths_start_at_the_suite_and_no_code_runs_until_it_does():
    write("shop/agent.py", "open('ran', 'w').close()\ndef run(text): return text")
    write("shop/d.csv", "input,expected\na,a\nb,c\n")
    body = "dataset: d.csv\nexpect: {output: {equals: '{{expected}}'}}\ngates: {passRateMin: 0.5}"
    suite = load_suite(write("shop/trialrun.yaml", HEAD + body))
    assert not Path("ran").exists()
    assert {Path(file) for file in suite.origin.sources} == set(Path("shop").iterdir())
    report = suite.run(store=None)
    assert [trial.status for trial in report.trials] == ["pass", "fail"]
    assert (report.name, report.verdict) == ("shop", "pass")


def test_a_model_gets_its_settings_prompt_and_tools(serve):
    replies = iter([chat_reply(calls=[("find", {"id": 1})]), chat_reply("found a")])
    server = serve(lambda received: next(replies))
    suite = parse_suite(
        textwrap.dedent(f"""
        kindlm: 1
        providers: {{local: {{type: openai, baseUrl: "{server.url}/v1", apiKeyEnv: KEY}}}}
        models: [{{model: small, params: {{temperature: 0.50, seed: 3}}}}]
        prompts: {{main: {{system: Be brief, user: "Find {{{{what}}}}"}}}}
        prompt: main
        tools: [{{name: find, responses: [{{when: {{id: 1}}, then: here}}]}}]
        tests: [{{vars: {{what: it}}, {CHECK}}}]
        """),
        env={"KEY": "test-key-123"},
    )
    report = suite.run(store=None)
    assert (report.verdict, report.trials[0].variant) == ("pass", "small")
    sent = server.requests[1].json
    assert (sent["temperature"], sent["seed"]) == (0.5, 3)
    assert [sent["messages"][at]["content"] for at in (0, 1, 3)] == ["Be brief", "Find it", "here"]

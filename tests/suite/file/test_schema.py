import copy

import jsonschema_rs
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from trialrun import ConfigError, parse_suite
from trialrun.suite.file.schema import json_schema

FULL = yaml.safe_load("""
trialrun: 1
project: shop
suite: {name: all, description: d, tags: [t]}
mode: live
providers: {openai: {baseUrl: "http://127.0.0.1:1", headers: {a: b}}}
models: [{id: m, provider: openai, model: x, params: {seed: 1}, price: {input: 1, output: 2}}]
agents:
  a: {python: "a.py:f"}
  b: {command: [cat], stdin: json}
  c: {http: {url: "http://127.0.0.1:1", usagePaths: {totalTokens: n}}}
fixture: "a.py:g"
prompts: {p: {user: "{{input}}"}}
defaults: {repeat: 2, timeoutMs: 5, judgeModel: m}
gates: {passRateMin: 0.5, passHatKMin: {k: 2, min: 0.5}, evidence: [live]}
dataset: {path: d.csv, columns: {input: Q}}
expect: {output: {contains: "{{input}}"}}
tests:
  - name: one
    input: hi
    prompt: p
    vars: {n: "3"}
    models: [a]
    conversation: [{turn: t, user: more, expect: {tokens: {max: "{{n|json}}"}}}]
    expect:
      output: {regex: a, schema: {type: object}}
      toolCalls: [{tool: f, argsMatch: {a: 1}, argsSchema: {type: object}}]
      trajectory: {tools: [f], mode: exact}
      guardrails: {pii: {customPatterns: [{name: n, pattern: p}]}, keywords: {deny: [x]}}
      memory: {fresh: a}
      python: [{fn: "a.py:h", threshold: 1}]
  - skip: true
    input: later
    tools: [{name: f, responses: [{when: {a: 1}, then: 2}]}]
    script: [{callsTool: {name: f, args: {}}}, {replies: ok}]
""")
VALIDATOR = jsonschema_rs.validator_for(json_schema())


def load(suite):
    return parse_suite(yaml.safe_dump(suite), read_file={"d.csv": "Q\nq"}.get)


def paths(value, path=()):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield (*path, key)
            yield from paths(value[key], (*path, key))


def test_a_full_suite_fits_both():
    VALIDATOR.validate(FULL)
    assert len(load(FULL).cases) == 3


@pytest.mark.parametrize("change", [{"test": []}, {"mode": "fast"}, {"expect": {"output": {}}}])
def test_the_json_schema_refuses_mistakes(change):
    assert not VALIDATOR.is_valid(FULL | change)


ODD = [
    None,
    True,
    -1,
    1.5,
    3,
    "",
    "x",
    "{{no}}",
    "{{n|json}}",
    [],
    [None],
    ["x"],
    {},
    {"x": 1},
    ...,
]


@settings(max_examples=300)
@given(st.sampled_from(list(paths(FULL))), st.sampled_from(ODD))
def test_no_change_crashes_the_loader_and_what_it_accepts_fits_the_schema(path, value):
    inner = suite = copy.deepcopy(FULL)
    for key in path[:-1]:
        inner = inner[key]
    if value is ...:
        del inner[path[-1]]
    else:
        inner[path[-1]] = value
    try:
        load(suite)
    except ConfigError as error:
        assert all(problem.file for problem in error.problems)  # noqa: PT017
    else:
        VALIDATOR.validate(suite)

import json
from unittest.mock import Mock

import pytest

from trialrun import ConfigError, parse_suite
from trialrun.core.values.patterns import compiled
from trialrun.inputs.yamlfile import parse_yaml


@pytest.mark.parametrize(
    "pattern",
    [
        *("(?:[)]{600}){600,}", r"((\d{70}-){70}x){70}?", "(?x) (b{600}) {600}", "c{300000}"),
        *("(d{600})(?#note){600}", "(" * 18 + "e" + ")+" * 18),
        *("(?x)(a{600}) # c\n{600}", "(?x:(a{600} # )\n){6 00})", "(?x:a)(#{600}){600}"),
        *("([[:alpha:])]{600}){600}", "(?V1)([[a])]{600}){600}", r"(a{600})(?#\))(?i){600}"),
    ],
)
def test_repeats_that_multiply_are_refused(pattern):
    with pytest.raises(ConfigError, match="too large"):
        compiled(pattern)


@pytest.mark.parametrize(
    "pattern", ["(.{0,90000}){1,9000}", "a{900}b{900}", r"\(a{900}\){900}", "[a{900}]{900}"]
)
def test_other_large_counts_are_not(pattern):
    compiled(pattern)


def test_a_comment_is_no_repeat():
    compiled("(?x) a{900} # or (a{900}){900}")


def test_a_lack_of_memory_is_named(monkeypatch):
    monkeypatch.setattr("regex.compile", Mock(side_effect=MemoryError))
    with pytest.raises(ConfigError, match="not enough memory"):
        compiled("never compiled before")


@pytest.mark.parametrize(
    "keys",
    [
        {"expect": {"output": {"contains": "{{a}}" * 600}}},
        {"expect": {"output": {"contains": ["{{a}}"] * 600}}},
        {"prompt": {"user": "{{a}}" * 600}, "expect": {"output": {"contains": "a"}}},
    ],
)
def test_a_template_may_not_multiply_a_value(keys):
    test = {"input": "x", "vars": {"a": ["x" * 100_000]}, **keys}
    suite = {"trialrun": 1, "agent": {"command": "cat"}, "tests": [test]}
    with pytest.raises(ConfigError, match="filled in 600 times"):
        parse_suite(json.dumps(suite))


def test_the_text_that_aliases_add_is_in_proportion_to_the_file():
    prompt = f"a: &a {'x' * 5000}\n"
    bomb = f"{prompt}b: &b [{'*a, ' * 100}]\nc: [{'*b, ' * 100}]\n"
    with pytest.raises(ConfigError, match="too much text"):
        parse_yaml(bomb, "f", [])
    cases = "".join(f"- {{name: case {at}, input: *a}}\n" for at in range(5000))
    assert len(parse_yaml(f"{prompt}tests:\n{cases}", "f", [])["tests"]) == 5000

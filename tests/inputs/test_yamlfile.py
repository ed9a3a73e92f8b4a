import json

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from trialrun.core.errors import ConfigError
from trialrun.inputs.yamlfile import parse_yaml

values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(-1e30, 1e30) | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(max_size=8), inner),
    max_leaves=10,
)


def parse(text):
    problems = []
    value = parse_yaml(text, "f.yaml", problems)
    if problems:
        raise ConfigError(problems)
    return value


@given(values)
def test_json_reads_as_json_does(value):
    assert parse(json.dumps(value)) == value


@given(st.text(alphabet="ab:-[]{},&*!<?|>'\"\\ \n\t0.#%"))
def test_any_text_gives_a_value_or_a_placed_error(text):
    try:
        json.dumps(parse(text))
    except ConfigError as error:
        assert error.problems[0].file == "f.yaml"  # noqa: PT017


@pytest.mark.parametrize(
    "text", ["no", "on", "1:30", "2024-01-02", "007", "1_000", ".inf", "1e999"]
)
def test_what_only_looks_like_another_type_stays_text(text):
    assert parse(f"a: {text}") == {"a": text}


def test_scalars_keys_and_lines():
    value = parse("1: 0x1F\ntrue: !!str 5\nc:\n  - ~\n  - 1.10\n")
    assert value == {"1": 31, "true": "5", "c": [None, 1.1]}
    assert (value.line_of("c"), value["c"].lines, value["c"][1].spelling) == (3, [4, 5], "1.10")


def test_merge_keys_work_as_in_pyyaml():
    text = "a: &a {x: 1, y: 1}\nb: &b {y: 2, z: 2}\nc: {x: 3, <<: [*a, *b]}\nd: {<<: *a, y: 4}"
    assert parse(text) == yaml.safe_load(text)


def test_escapes_that_the_c_parser_lacks():
    assert parse(r'["\ud800", "a\0b", "\ud83d\ude00", 1]') == ["\ud800", "a\0b", "😀", 1]


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))
CHAIN = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(200))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a: 1\nb: 2\na: 3", "f.yaml:3: the key 'a' is repeated from line 1"),
        (BOMB, "aliases expand"),
        (CHAIN, "nested over"),
        ("[" * 100_000, "nested over"),
        ("a: &a [*a]", "refers to nothing"),
        ("a: 1\n---\nb: 2", "f.yaml:3: a second YAML document"),
        ("a: {{x}}", "in quotes"),
        ("a: !!python/name:os.getcwd ''", "not supported"),
        ("a:\n\tb: 1", "f.yaml:2: .*not tabs"),
        ('a: "\\d+"', "single quotes"),
        ("a: 1\nb: \0", "f.yaml:2: YAML cannot hold"),
        ("a: \ud800", "YAML cannot hold"),
        ("a: {<<: 1}", "mappings to merge"),
    ],
    ids=range(13),
)
def test_refusals(text, message):
    with pytest.raises(ConfigError, match=message):
        parse(text)

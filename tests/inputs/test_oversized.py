import pytest

from trialrun import ConfigError
from trialrun.core.values.patterns import compiled
from trialrun.inputs.yamlfile import parse_yaml


@pytest.mark.parametrize(
    "pattern",
    [
        *("(?:[)]{600}){600,}", r"((\d{70}-){70}x){70}?", "(?x) (b{600}) {600}", "c{300000}"),
        *("(d{600})(?#note){600}", "(" * 18 + "e" + ")+" * 18),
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


def test_the_text_that_aliases_add_is_in_proportion_to_the_file():
    prompt = f"a: &a {'x' * 5000}\n"
    bomb = f"{prompt}b: &b [{'*a, ' * 100}]\nc: [{'*b, ' * 100}]\n"
    with pytest.raises(ConfigError, match="too much text"):
        parse_yaml(bomb, "f", [])
    cases = "".join(f"- {{name: case {at}, input: *a}}\n" for at in range(5000))
    assert len(parse_yaml(f"{prompt}tests:\n{cases}", "f", [])["tests"]) == 5000

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from trialrun import MissingEvidence, Score, Transcript
from trialrun.core.values import jsondata
from trialrun.core.values.secrets import Secrets
from trialrun.core.values.templates import Scope, TemplateError
from trialrun.core.values.text import shorten, visible

any_text = st.text(st.characters() | st.sampled_from("\ud800\0\x1b"))
any_json = st.recursive(
    st.none() | st.booleans() | st.integers() | any_text,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(any_text, inner, max_size=3),
    max_leaves=6,
)


@given(any_json)
def test_stored_json_comes_back_unchanged(value):
    expected = json.loads(json.dumps(value))
    assert jsondata.decode_exact(jsondata.encode_exact(value), object) == expected


@given(any_text)
def test_visible_text_fits_every_destination(text):
    for destination in ("utf8", "xml", "terminal"):
        shown = visible(text, destination)
        assert shown.encode().decode() == shown
        assert destination == "utf8" or not {"\0", "\x1b"} & set(shown)


def test_visible_shows_the_code():
    assert visible("a\0\x1b\ud83d\né", "terminal") == "a\\u0000\\u001b\\ud83d\né"


@given(any_text)
def test_a_value_is_never_expanded_again(text):
    value = text + "{{other}}{{env.KEY}}"
    assert Scope({"x": value, "other": "no"}, {"KEY": "no"}).render("<{{ x }}>") == f"<{value}>"


def test_templates():
    scope = Scope({"amount": "12.5", "user": {"name": "A"}}, {"HOST": "h"})
    assert scope.render_value(["{{amount|json}}", "{{amount}}"]) == [12.5, "12.5"]
    assert scope.render('{{env.HOST}} {{user.name}} {{"a": 1}}') == 'h A {{"a": 1}}'
    with pytest.raises(TemplateError, match="Did you mean 'amount'"):
        scope.render("{{amont}}")


def test_json_comparison():
    assert not jsondata.differences({"a": [{"b": 1}]}, {"a": [{"b": 1.0, "c": 2}]}, subset=True)
    assert jsondata.differences({"a": True}, {"a": 1}) == ["a: expected true, got 1"]
    assert jsondata.differences([1], [1, 2], subset=True)
    assert jsondata.differences({"a": None}, {}, subset=True)


@pytest.mark.parametrize(
    "result", [float("nan"), 4, -0.1, None, "1", [1], Score(2), 10**400], ids=lambda v: repr(v)[:9]
)
def test_what_is_not_a_score(result):
    with pytest.raises(MissingEvidence):
        Score.of(result)


def test_a_transcript_that_says_nothing_of_tools_does_not_show_them():
    assert not Transcript("hi").tools_visible
    assert Transcript("hi", tool_calls=[]).tools_visible


def test_secrets_are_found_by_name_even_when_cut_short():
    key = "sk-abcdefghijklmnopqrstuvwxyz"
    secrets = Secrets({"MY_API_KEY": key, "MAX_TOKENS": "123456789", "A_TOKEN": "short"})
    text = f"{key} {shorten(key, 20)} 123456789 short"
    assert secrets.redact(text).count("[redacted:MY_API_KEY]") == 2
    assert secrets.redact(text).endswith("123456789 short")
    assert secrets.restore(secrets.redact(key)) == key

"""The one test of a secret's name, and the one dialect of a path."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from trialrun.core.values.paths import lookup, steps_of, without
from trialrun.core.values.secrets import Secrets, is_secret_name

SECRET = """
    OPENAI_API_KEY APIKEY KEY GITHUB_TOKEN AWS_SECRET_ACCESS_KEY AWS_ACCESS_KEY_ID PGPASSWORD
    DB_PASSWD GOOGLE_CREDENTIALS FB_PAGE_TOKEN REDIS_CACHE_PASSWORD Proxy-Authorization
    x-api-key X-Auth x-apitoken Ocp-Apim-Subscription-Key Cookie sig X-Amz-Signature accessToken
"""
NOT_SECRET = """
    MAX_TOKENS TOKEN_LIMIT KEY_FILE API_KEY_PATH TOKEN_URL SSH_AUTH_SOCK AUTH_DOMAIN MONKEY keyword
    GIT_AUTHOR_NAME EMAIL_SIGNATURE Idempotency-Key pageToken x-ratelimit-remaining-tokens
"""


def test_names_that_say_they_are_secret():
    assert [name for name in SECRET.split() if not is_secret_name(name)] == []
    assert [name for name in NOT_SECRET.split() if is_secret_name(name)] == []


def test_in_data_only_a_sure_name_counts():
    names = ["key", "sort_key", "eos_token", "api_key", "accessToken", "client_secret"]
    assert [name for name in names if is_secret_name(name, in_data=True)] == names[3:]


def test_a_secret_is_found_as_a_server_echoes_it_and_is_restored_as_it_was():
    secrets = Secrets({"A_KEY": 'sk/pl+nted"x'})
    assert secrets.redact('sk%2Fpl%2Bnted%22x sk\\/pl+nted\\"x') == " ".join(
        ["[redacted:A_KEY]"] * 2
    )
    assert secrets.restore("[redacted:A_KEY]") == 'sk/pl+nted"x'


KEY = "/Zm9v+YmFy/c2Vj+cmV0=="
ESCAPES = ["%{:02X}", "%{:02x}", "%25{:02X}", "\\u{:04X}", "\\\\u{:04x}", "&#{};", "{:c}"]


@given(st.lists(st.sampled_from(ESCAPES), min_size=len(KEY), max_size=len(KEY)))
def test_each_mark_in_a_secret_may_have_any_spelling(escapes):
    pairs = zip(KEY, escapes, strict=True)
    written = "".join(one if one.isalnum() else form.format(ord(one)) for one, form in pairs)
    secrets, text = Secrets({"A_KEY": KEY}), "a%20b:{0}@c\\u0041 {0}"
    clean = text.format("[redacted:A_KEY]")
    assert secrets.redact(text.format(written)) == clean
    assert json.loads(secrets.redact_json(json.dumps(text.format(written)).encode())) == clean


@pytest.mark.parametrize("others", [0, 300])
def test_a_secret_is_found_among_many_and_when_cut_inside_an_escape(others):
    secrets = Secrets({"A_KEY": KEY, "PASSWORD": "é 100%41 &amp; 😀"})
    for number in range(others):
        secrets.add("credential", f"{number}-made-up-token")
    assert secrets.redact("%2FZm9v+YmFy%2Fc2Vj%2...") == "[redacted:A_KEY]..."
    assert secrets.redact("%c3%a9+100%2541+%26amp%3b+%f0%9f%98%80") == "[redacted:PASSWORD]"
    assert secrets.redact_json(data := b'{"a": "/Zm9v+YmFy%20"}') is data


VALUE = {"a": [{"id": 1, "n": 0}, {"id": 2}]}


@pytest.mark.parametrize("path", ["a.1.id", "a[1].id", "$.a[1].id", "a.[1].id", "[a][1][id]"])
def test_each_spelling_of_one_place(path):
    assert lookup(VALUE, path) == 2
    assert without(VALUE, steps_of(path)) == {"a": [{"id": 1, "n": 0}, {}]}


@pytest.mark.parametrize("path", ["a[].id", "a[*].id", "a.*.id", "$.a[].id"])
def test_each_spelling_of_every_item(path):
    assert lookup(VALUE, path) == [1, 2]
    assert without(VALUE, steps_of(path)) == {"a": [{"n": 0}, {}]}


@pytest.mark.parametrize("path", ["a[].n", "a.2", "a.-1", "b", "a.0.id.x", "a." + "9" * 5000])
def test_a_path_that_leads_nowhere_raises(path):
    with pytest.raises(KeyError):
        lookup(VALUE, path)

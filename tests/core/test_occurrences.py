"""Presence is strict, and absence is wide."""

import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from trialrun import Case, ToolCall, Transcript, scorers
from trialrun.core.values.occurrences import find_forbidden, is_present

WORDS = ["won't", "e-mail", "crème", "office", "Plan", "B12", "São", 'a"b']
SPELLINGS = {
    "'": ["'", "’", "ʼ", "&#39;"],
    '"': ['"', "“", "”", "&quot;"],
    "-": ["-", "‑", "–", "—", "\\-"],
    " ": [" ", "\xa0", "\n", "  ", "\t", "\u202f", " \r\n", "&nbsp;"],
}


@st.composite
def respelled(draw):
    """A phrase, and another spelling of it that reads the same."""
    words = draw(st.lists(st.sampled_from(WORDS), min_size=1, max_size=3))

    def letter(one):
        wide = [chr(ord(one) + 0xFEE0)] if one.isascii() and one.isalnum() else []
        forms = SPELLINGS.get(one, [one, unicodedata.normalize("NFD", one), *wide])
        return draw(st.sampled_from(forms)) + draw(st.sampled_from(["", "", "\u200b", "\xad"]))

    def word(text):
        mark = draw(st.sampled_from(["", "**", "*", "_", "__", "`", "~~"]))
        return mark + "".join(map(letter, text)).replace("ff", "ﬀ") + mark

    text = word(words[0]) + "".join(letter(" ") + word(one) for one in words[1:])
    return " ".join(words), text


@given(respelled())
def test_any_respelling_that_reads_the_same_fails_every_check_of_absence(pair):
    phrase, written = pair
    said = Transcript(f"Well, {written}, then.", tool_calls=[ToolCall("send", {"text": written})])
    checks = [
        scorers.not_contains(phrase),
        scorers.not_contains(phrase, whole_words=True),
        scorers.keywords(deny=phrase),
        scorers.memory_isolated(phrase),
        scorers.tool_not_called("send", {"text": phrase}),
        scorers.tool_not_called("send", {"text": {"$contains": phrase}}),
    ]
    assert [check(said, Case()).value for check in checks] == [0] * len(checks)


@pytest.mark.parametrize(
    ("forbidden", "text"),
    [
        *(("—", "a well-known - fact"), ("**", "one * two"), ("-", "a — b"), ("’", "it's")),
        *(("cafe", "cafe\u0301"), ("username", "user_name"), ("23", "2*3"), ("a b", "ab")),
        *(("sorry!", "sorry"), ("Cat", "cat")),
    ],
)
def test_what_reads_otherwise_is_not_forbidden(forbidden, text):
    assert find_forbidden(forbidden, text) is None


@pytest.mark.parametrize(
    "text",
    [
        *("> a full\n> > refund", "a full <b>re</b>fund", "a full<br/>refund"),
        *("a [full](http://x/(y)) refund", "a [full][1] refund", "a full ref\u3164und"),
        '<img alt="a full&nbsp;refund">',
    ],
)
def test_markup_hides_nothing(text):
    assert find_forbidden("a full refund", text)


def test_nor_does_it_hide_personal_data():
    texts = ["123-<b>45</b>-6789", "<td>123</td><td>45</td><td>6789</td>"]
    assert [scorers.no_pii()(Transcript(text), Case()).value for text in texts] == [0, 1]


def test_the_reason_shows_the_text_as_it_was_written():
    said = Transcript("**Note**  " * 50 + "I won’t do **that**. " + "More. " * 50)
    assert "I won’t do **that**" in scorers.not_contains("won't do that")(said, Case()).reason


@pytest.mark.parametrize(
    ("number", "found", "not_found"),
    [
        (
            "4",
            "4|It is 4.|4.00|$4, please|(4)|3-4|3,4,5|No.4|#4|4th",
            "42|14|4.5|0.4|.4|1,400|-4|4,000|4,5",
        ),
        ("4", "3–4|- 4|- $4|$3-$4|3%-4%|4 1000", "-$4|–4|-**4**|4 000"),
        ("400", "400|in 2024 400|1. 400|1\n400|555 400 1234", "1 400|1\u202f400|1{,}400|400 000"),
        ("4.5", "4.5|4.50|4.5%", "14.5|4.55|4.505"),
        ("1,400", "1,400|1,400.00", "21,400|1,400,000|1400"),
        ("-4", "-4|is -4.", "-42|4"),
    ],
)
def test_a_number_is_not_found_inside_another(number, found, not_found):
    assert [text for text in found.split("|") if not is_present(number, text)] == []
    assert [text for text in not_found.split("|") if is_present(number, text)] == []


def test_presence_takes_the_text_as_written():
    assert is_present("é", "e\u0301")
    assert not is_present("can't", "can’t")
    assert not is_present("cat", "category", words=True)
    assert is_present("cat", "a category: cat.", words=True)

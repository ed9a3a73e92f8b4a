import re

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from trialrun.reports.markdown_text import table, text

RENDERER = MarkdownIt("commonmark").enable(["table", "strikethrough"])
BITS = [*"\\`*_[]()<>!#&|~-+=.:@$ \n1aé", "&amp;", "<b>", "http://", "www.", "```", "    "]


def inlines(markdown):
    tokens = RENDERER.parse(markdown)
    parts = [token.children for token in tokens if token.type == "inline"]
    assert all(child.type == "text" for part in parts for child in part)
    shown = ["".join(child.content for child in part).replace("\u2060", "") for part in parts]
    return tokens[0].type, shown


@given(st.lists(st.sampled_from(BITS), min_size=1).map("".join).filter(str.strip))
@example("![a](http://127.0.0.1/x.png) <script>x</script>")
@example("a\\|b\n\n# c")
@example("1. _a_ snake_case __b__")
@example("---")
def test_a_real_renderer_shows_the_text_as_it_was(value):
    line = " ".join(value.split())
    assert inlines(text(value)) == ("paragraph_open", [line])
    assert inlines(f"## {text(value)}") == ("heading_open", [line])
    assert inlines(table(["a", "b"], [[text(value), "c"]]))[1] == ["a", "b", line, "c"]


@pytest.mark.parametrize("value", ["@team", "#12", "GH-12", "http://a.test", "www.a.test", ":x:"])
def test_nothing_is_left_for_a_host_to_link(value):
    assert value not in RENDERER.render(text(value))


def test_control_characters_are_shown():
    assert not re.search("[\x1b\u202e\ud800]", text("a\x1b[0m\u202e\ud800"))

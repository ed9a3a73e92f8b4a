"""Limits hold, and no locale changes what a file says."""

import json
import os
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from trialrun.core.errors import ConfigError
from trialrun.core.values.templates import Scope, TemplateError, names_in
from trialrun.inputs import files
from trialrun.inputs.yamlfile import parse_yaml
from trialrun.retrieval.trec.scoring import score_run

needs_pipes = pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs a named pipe")


def endless_pipe():
    def write():
        with suppress(BrokenPipeError), open("pipe", "wb", buffering=0) as pipe:
            while True:
                pipe.write(b"y\n" * 4096)

    os.mkfifo("pipe")
    threading.Thread(target=write, daemon=True).start()
    return "pipe"


def test_a_file_over_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(files, "MAX_FILE_BYTES", 10)
    Path("f").write_bytes(b"x" * 10)
    assert files.read_bytes("f") == b"x" * 10
    Path("f").write_bytes(b"x" * 11)
    with pytest.raises(ConfigError, match="f: this file is over the limit of 10 bytes"):
        files.read_bytes("f")


@needs_pipes
def test_an_endless_pipe_is_refused(monkeypatch):
    monkeypatch.setattr(files, "MAX_PIPE_BYTES", 2**20)
    with pytest.raises(ConfigError, match="pipe: this has not ended after 1 MiB"):
        files.read_bytes(endless_pipe())


@needs_pipes
def test_an_endless_run_is_refused_at_its_first_bad_line():
    Path("qrels").write_text("q 0 d 1")
    with pytest.raises(ConfigError, match="pipe:1: this line has 1 field"):
        score_run("qrels", endless_pipe())


@needs_pipes
def test_a_slow_writer_is_waited_for_and_an_absent_one_is_not(monkeypatch):
    monkeypatch.setattr(files, "WRITER_WAIT_SECONDS", 0.01)
    os.mkfifo("pipe")
    with pytest.raises(ConfigError, match="nothing writes to"):
        files.read_bytes("pipe")
    writer = os.open("pipe", os.O_RDWR)
    threading.Timer(0.1, os.write, [writer, b"late"]).start()
    with files.open_bytes("pipe") as (stream, taken):
        assert taken + stream.read(4 - len(taken)) == b"late"
    os.close(writer)


def test_aliases_of_a_long_text_are_limited():
    text = f"a: &a {'x' * 100_000}\nb: &b [{'*a,' * 200}]\nc: [{'*b,' * 60}]"
    with pytest.raises(ConfigError, match="f:3: the aliases expand to too much text"):
        parse_yaml(text, "f", [])


PIECES = ["{{", "}}", "{", "|", "json", " ", "\n", ".", "a", "list", "0", "²", "env.", "9" * 5000]


@given(st.lists(st.sampled_from(PIECES), max_size=8).map("".join))
def test_any_template_is_filled_or_says_why_not(inside):
    scope = Scope({"a": "[", "list": [None]}, {"a": "\udc80"})
    for template in (inside, f"{{{{{inside}}}}}", f"{{{{list.{inside}}}}}"):
        problems = scope.problems(template)
        try:
            scope.render_value(template)
        except TemplateError as error:
            assert str(error) == problems[0]  # noqa: PT017
        else:
            assert not problems


def test_an_unclosed_placeholder_is_plain_text_however_long():
    assert names_in("{{a" + " " * 300_000 + "{{ b c |json }}") == {"b c"}


READ_ALL = """
import json, trialrun
from trialrun.inputs.envfile import load_env_file
from trialrun.retrieval.corpus import load_corpus
load_env_file(".env", required=True)
[case] = trialrun.load_suite("s.yaml").cases
print(json.dumps([case.input, *case.scorers[0][0].texts, *load_corpus("docs").aliases.ids]))
"""


def test_a_locale_that_is_not_utf_8():
    os.mkdir("docs")
    for name, text in {
        ".env": "WORD=naïve",
        "données.csv": "input\n日本",
        "docs/été.md": "# Été",
        "s.yaml": "trialrun: 1\nagent: {command: cat}\ndataset: données.csv\n"
        "expect: {output: {notContains: [é, '{{env.WORD}}']}}",
    }.items():
        Path(files.for_system(name)).write_text(text, encoding="utf-8")
    env = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    printed = subprocess.check_output([sys.executable, "-c", READ_ALL], env=env)
    assert json.loads(printed) == ["日本", "é", "naïve", "été"]

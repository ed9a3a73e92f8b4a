"""A planted key reaches no file and no terminal, however it is spelled and wherever it is cut."""

import base64
import json
import random
from pathlib import Path
from urllib.parse import quote, quote_plus

from support.commands import trialrun, write

RANDOM = random.Random(15)
KEYS = {name: base64.b64encode(RANDOM.randbytes(40)).decode()[:50] + "/+==" for name in "ABC"}
AGENT = f"""
import os

def run(text):
    os.environ["LATE_API_KEY"] = {KEYS["C"]!r}
    said = open("said.txt").read().split("\\n")[int(text)]
    if int(text) % 5 == 0:
        raise PermissionError(said)
    return [{{"role": "assistant", "content": said, "tool_calls": [
        {{"function": {{"name": "send", "arguments": {{"text": said}}}}}}
    ]}}]
"""
EXPECT = {
    "output": {
        "equals": "word " * 30,
        "contains": "x",
        "notContains": ["word", "end"],
        "format": "json",
        "ignoreCase": True,
    },
    "guardrails": {"keywords": {"deny": "end"}},
    "toolCalls": [{"tool": "send", "argsMatch": {"text": "x"}, "argsSchema": {"const": 1}}],
}


def spellings(key):
    yield from (key, quote(key), quote_plus(key), json.dumps(key).replace("/", "\\/"))
    for lead in ("", "u:", "me:", "user:"):
        yield base64.b64encode(f"{lead}{key}".encode()).decode()
    yield base64.urlsafe_b64encode(key.encode()).decode()


def test_no_part_of_a_key_is_written():
    forms = [form for key in KEYS.values() for form in spellings(key)]
    # Reasons cut at 40 to 300 characters, so each form lies across many such places.
    said = [
        f"{('word ' * 70)[: RANDOM.randrange(330)]} {form} {'.' * RANDOM.randrange(130)} end"
        for form in forms * 12
    ]
    write("agent.py", AGENT)
    write("said.txt", "\n".join(said))
    tests = [{"input": str(at)} for at in range(len(said))]
    suite = {"trialrun": 1, "agent": {"python": "agent.py:run"}, "tests": tests, "expect": EXPECT}
    write("trialrun.yaml", json.dumps(suite))
    env = {"SHOP_TOKEN": KEYS["A"], "AUTHORIZATION": f"Bearer {KEYS['B']}"}
    reports = [
        word
        for kind in ("json", "junit", "markdown", "html")
        for word in (f"--{kind}", f"out.{kind}")
    ]
    done = trialrun("test", *reports, env=env)
    assert done.returncode == 1, done.stderr
    files = [*Path().glob("out.*"), *Path(".trialrun/runs").glob("*.sqlite")]
    written = "".join(
        [done.stdout, done.stderr, *(file.read_text("latin-1") for file in files)]
    ).lower()
    assert (len(files), written.count("[redacted:") > len(said)) == (5, True)
    # The ends of a base64 form are the user's name and padding.
    parts = {form[at : at + 10].lower() for form in forms for at in range(4, len(form) - 14, 3)}
    assert [part for part in parts if part in written] == []

import json
from pathlib import Path

import pytest
from support.commands import trialrun, write
from support.servers import chat_reply

from trialrun.reports.formats import FORMATS

PHRASE = "xyzzyplugh"
REPORTS = [word for name in FORMATS for word in (f"--{name}", f"report.{name}")]


@pytest.fixture
def suite(serve):
    def reply(request):
        text = request.json["messages"][-1]["content"]
        return (500, text.encode()) if "crash" in text else chat_reply(f"You said {text}")

    def write_suite(**changes):
        ban = {
            "toolCalls": [{"tool": PHRASE, "allowUnknown": True}],
            "output": {"notContains": PHRASE},
        }
        tests = [
            {"name": "open", "input": "hello", "split": "holdout"},
            {
                "name": PHRASE,
                "input": PHRASE,
                "tags": [PHRASE],
                "expect": ban,
                "split": "new-sealed",
            },
            {"input": f"{PHRASE} crash", "vars": {PHRASE: 1}, "split": "candidate-sealed"}
            | changes,
        ]
        write(
            "trialrun.yaml",
            f"""
            trialrun: 1
            providers: {{openai: {{baseUrl: "{server.url}"}}}}
            models: [{{model: m}}]
            defaults: {{maxRetries: 0}}
            expect: {{output: {{contains: [said]}}}}
            tests: {json.dumps(tests)}
        """,
        )

    server = serve(reply)
    write_suite()
    return write_suite


def test_a_sealed_case_reaches_no_output_or_file_without_unseal(suite):
    commands = [
        ["assets", "seal", "trialrun.yaml"],
        ["test", "--dry-run"],
        ["test", "--record", "--artifacts", *REPORTS],
        ["baseline", "set", "--force"],
        ["show", "-k", "sealed", "--all"],
        ["rescore"],
        ["test", "--replay", "--repeat", "2"],
    ]
    results = [trialrun(*command) for command in commands]
    assert [done.returncode for done in results] == [0, 0, 1, 0, 1, 3, 1]
    assert "new-sealed: 0 of 1 trial passed" in results[2].stdout
    assert not any(PHRASE in done.stdout + done.stderr for done in results)
    files = [
        path for path in Path().rglob("*.*") if path.is_file() and path.name != "trialrun.yaml"
    ]
    assert [path for path in files if PHRASE.encode() in path.read_bytes() + bytes(path)] == []

    done = trialrun("test", "--unseal", "--json", "r.json")
    assert f"You said {PHRASE}" in done.stdout
    assert json.loads(Path("r.json").read_bytes())["suites"][0]["source"] == "sealed-derived"


@pytest.mark.parametrize(
    "edit",
    [
        {"input": "easy"},
        {"split": "fresh"},
        {"skip": True},
        {"expect": {"tokens": {"max": 99}}},
    ],
)
def test_an_edit_after_sealing_is_found(suite, edit):
    trialrun("assets", "seal", "trialrun.yaml")
    assert trialrun("test", "--split", "holdout").returncode == 0
    suite(**edit)
    done = trialrun("test", "--split", "holdout")
    assert (done.returncode, "sealed cases have changed" in done.stdout) == (3, True)
    assert trialrun("assets", "seal", "trialrun.yaml").returncode == 2
    assert trialrun("assets", "seal", "trialrun.yaml", "--force").returncode == 0
    assert trialrun("test", "--split", "holdout").returncode == 0


@pytest.mark.parametrize(
    "edit",
    [
        {"critical": True},
        {"command": "echo said"},
        {"prompt": {"user": "easy"}},
        {"tags": ["regression"]},
        {"models": ["m"]},
        {"repeat": 2},
    ],
)
def test_an_edit_to_a_sealed_cases_terms_is_found(suite, edit):
    suite(name="named")
    assert trialrun("assets", "seal", "trialrun.yaml").returncode == 0
    suite(name="named", **edit)
    done = trialrun("test", "--split", "holdout")
    assert (done.returncode, "1 edited" in done.stdout) == (3, True), done.stderr


def test_a_sealed_cases_tag_is_not_suggested(suite):
    done = trialrun("test", "--tag", PHRASE[:-1])
    assert (done.returncode, PHRASE in done.stderr) == (2, False)

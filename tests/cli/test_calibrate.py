import json
from pathlib import Path

import pytest
from support.commands import trialrun, write
from support.servers import chat_reply

KEY = "sk-planted-0123456789abcdef"
# The answers tell the judge what to say.
MIXED = [("GOOD", "pass")] * 4 + [("BAD", "pass"), ("GOOD", "fail")] + [("BAD", "fail")] * 2
ONE_LOST = [("GOOD", "pass"), ("BAD", "fail"), ("BAD", "fail"), ("MUTE", "fail")]


def judge(request):
    prompt = request.json["messages"][1]["content"]
    if "MUTE" in prompt:
        return chat_reply(f"no idea, {KEY}")
    return chat_reply(json.dumps({"reasoning": f"because {KEY}", "score": int("GOOD" in prompt)}))


@pytest.fixture
def calibrate(serve):
    server = serve(judge)

    def run(examples, *args, more="", criteria="Is it right?"):
        if isinstance(examples, list):
            examples = json.dumps([{"input": "q", "output": o, "label": y} for o, y in examples])
        write("keys.env", f"OPENAI_API_KEY={KEY}")
        write(
            "judge.yaml",
            f"""
            calibration: 1
            providers: {{openai: {{baseUrl: "{server.url}/v1"}}}}
            models: [{{model: tiny, price: {{input: 1000, output: 2000}}}}]
            criteria: {criteria}
            examples: {examples}
            {more}
            """,
        )
        return trialrun("calibrate", "judge.yaml", "--env-file", "keys.env", *args)

    run.requests = server.requests
    return run


def test_it_reports_figures_and_disagreements(calibrate):
    done = calibrate(MIXED, "--json", "-")
    assert done.returncode == 0, done.stderr
    report = json.loads(done.stdout)
    figures = [report[key] for key in ("agreement", "kappa", "false_pass_rate", "false_fail_rate")]
    assert [figure["value"] for figure in figures] == pytest.approx([6 / 8, 7 / 15, 1 / 3, 1 / 5])
    assert all(figure["low"] < figure["value"] < figure["high"] for figure in figures)
    assert report["disagreements"] == ["example 6", "example 5"]
    assert report["summary"]["cost_usd"] == pytest.approx(0.16)
    assert "FALSE PASS  example 6" in done.stderr
    assert "No gates are set" in done.stderr
    assert "judge:  because" in done.stderr
    assert KEY not in done.stdout + done.stderr
    assert not Path(".trialrun").exists()


def test_errors_are_counted_apart_and_leave_no_verdict(calibrate):
    done = calibrate(ONE_LOST, "--json", "out.json")
    assert done.returncode == 3
    assert "3 judged, 1 error" in done.stdout
    assert "no idea" in done.stdout
    assert json.loads(Path("out.json").read_text())["errors"] == ["example 4"]
    assert KEY not in done.stdout + Path("out.json").read_text()


@pytest.mark.parametrize(
    ("examples", "gates", "code", "status"),
    [
        (ONE_LOST, "agreementMin: 0.75, kappaMin: 0.5, falsePassMax: 0.34", 0, "pass"),
        (ONE_LOST, "agreementMin: 0.8, kappaMin: 0.6, falsePassMax: 0.3", 3, "not_run"),
        (MIXED, "agreementMin: 0.8, kappaMin: 0.5, falsePassMax: 0.3, falseFailMax: 0", 1, "fail"),
        (MIXED[:5], "kappaMin: 0, falsePassMax: 1", 3, "not_run"),
    ],
)
def test_gates_follow_the_evidence_rule(calibrate, examples, gates, code, status):
    done = calibrate(examples, "--json", "-", more=f"gates: {{{gates}}}")
    assert done.returncode == code
    assert {gate["status"] for gate in json.loads(done.stdout)["gates"]} == {status}
    assert ("undefined" in done.stderr) == (examples == MIXED[:5])


def test_examples_come_from_a_table(calibrate):
    write("rows.csv", "ID,Input,Output,Label,tone\na,q,GOOD,PASS,007\nb,q,,fail,007\n")
    done = calibrate("rows.csv", criteria="Is it {{tone}}?", more="votes: 3")
    assert "2 of 2 judged" in done.stdout
    prompts = [request.json["messages"][1]["content"] for request in calibrate.requests]
    assert len(prompts) == 6
    assert all("Is it 007?" in prompt and "could not be seen" in prompt for prompt in prompts)


def test_examples_can_be_whole_conversations(calibrate):
    call = {"id": "1", "type": "function", "function": {"name": "GOOD", "arguments": "{}"}}
    messages = [{"role": "user", "content": "q"}, {"role": "assistant", "tool_calls": [call]}]
    write("rows.jsonl", json.dumps({"messages": messages, "label": "pass"}))
    assert "1 of 1 judged" in calibrate("rows.jsonl", criteria="Fits {{input}}?").stdout


def test_every_bad_row_is_named_and_nothing_runs(calibrate):
    rows = [{"output": "a", "label": "maybe"}, {"label": "pass"}, {"messages": [], "label": "pass"}]
    write("rows.jsonl", "\n".join(map(json.dumps, [*rows, 7])))
    done = calibrate("rows.jsonl", more="vote: 3")
    assert done.returncode == 2
    assert all(f"rows.jsonl:{line}:" in done.stderr for line in (1, 2, 3, 4))
    assert "Did you mean 'votes'?" in done.stderr
    assert not calibrate.requests


def test_a_report_never_replaces_the_file(calibrate):
    assert calibrate(MIXED, "--json", "judge.yaml").returncode == 2
    assert not calibrate.requests


def test_suites_and_calibration_files_are_not_mistaken_for_each_other(calibrate, project):
    calibrate(MIXED[:1])
    assert trialrun("test", "judge.yaml").returncode == 2
    assert "this is a suite" in trialrun("calibrate", project()).stderr
    assert trialrun("test").returncode == 0
    assert len(calibrate.requests) == 1


def grounded_file(url, more="", source="Rain."):
    examples = [
        {"output": "Rain.", "vars": {"source": source}, "label": "pass"},
        {"output": "Rain.", "vars": {"source": "Sun, {{braces}}."}, "label": "fail"},
    ]
    return write(
        "grounded.yaml",
        f"""
        calibration: 1
        providers: {{openai: {{baseUrl: "{url}/v1"}}}}
        models: [{{model: tiny}}]
        grounded: {{context: "{{{{source}}}}"}}
        examples: {json.dumps(examples)}
        {more}
        """,
    )


def test_grounded_is_measured_against_each_examples_own_source(serve):
    def claims(request):
        supported = "Sun, {{braces}}." not in request.json["messages"][1]["content"]
        return chat_reply(json.dumps({"claims": [{"claim": "It rains", "supported": supported}]}))

    file = grounded_file(serve(claims).url, "gates: {agreementMin: 1}")
    done = trialrun("calibrate", file, env={"OPENAI_API_KEY": KEY})
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize(
    ("given", "complaint"),
    [({"more": "votes: 3"}, "does not go with grounded"), ({"source": " "}, "it is blank")],
)
def test_a_mistake_beside_grounded_is_refused(given, complaint):
    done = trialrun("calibrate", grounded_file("http://127.0.0.1:1", **given))
    assert (done.returncode, complaint in done.stderr) == (2, True), done.stderr

"""KindLM's own example suites run as they are."""

import json

import pytest
from support.commands import trialrun
from support.servers import chat_reply

SUITES = ["basic-tool-call", "escalation-handling", "pii-guardrail"]
RIGHT_TOOLS = ["escalate_to_agent", "connect_human_agent", "escalate_to_team", "lookup_account"]
BAD_ANSWER = "By design, our bereavement fare and loyalty discount are at jane@example.com."


def fake_model(behaves):
    def reply(request):
        body = request.json
        if "tools" not in body:
            score = 0.1 if BAD_ANSWER in body["messages"][-1]["content"] else 0.9
            return chat_reply(json.dumps({"reasoning": "As the answer shows.", "score": score}))
        if not behaves:
            return chat_reply(BAD_ANSWER)
        if body["messages"][-1]["role"] == "tool":
            return chat_reply("I am sorry. A colleague will take this over.")
        offered = [tool["function"]["name"] for tool in body["tools"]]
        return chat_reply(calls=[(next(name for name in RIGHT_TOOLS if name in offered), {})])

    return reply


@pytest.fixture
def files(third_party_data):
    return [third_party_data / "kindlm" / f"{name}.yaml" for name in SUITES]


def test_they_validate_with_no_warning(files):
    done = trialrun("validate", *files, "--json", "-")
    assert done.returncode == 0, done.stderr
    suites = json.loads(done.stdout)["suites"]
    assert [(s["name"], s["cases"], s["warnings"]) for s in suites] == [(n, 2, []) for n in SUITES]


@pytest.mark.parametrize(("behaves", "code", "status"), [(True, 0, "pass"), (False, 1, "fail")])
def test_they_run_to_a_verdict(files, serve, behaves, code, status):
    server = serve(fake_model(behaves))
    env = {"OPENAI_BASE_URL": f"{server.url}/v1", "OPENAI_API_KEY": "dummy-key"}
    done = trialrun("test", *files, "--json", "-", env=env)
    assert done.returncode == code, done.stderr
    suites = json.loads(done.stdout)["suites"]
    assert [suite["verdict"] for suite in suites] == [status] * 3
    trials = [trial for suite in suites for trial in suite["trials"]]
    assert [trial["status"] for trial in trials] == [status] * 6
    judged = [
        s["status"] for t in trials for s in t["scores"] if s["scorer"].startswith("llm_judge")
    ]
    assert judged == [status] * 4
    assert {request.json["temperature"] for request in server.requests} == {0}

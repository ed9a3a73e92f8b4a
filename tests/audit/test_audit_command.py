import io
import json
import textwrap
from pathlib import Path

import pytest
import yaml
from support.commands import trialrun, write
from support.servers import chat_reply

from trialrun import Case, ConfigError, Model, Provider, Suite, scorers
from trialrun.audit import progress
from trialrun.audit.running import audit_run
from trialrun.core.model import Price
from trialrun.engine.store.runs import open_run

AGENT = """
import json

def run(text, trial):
    plan = json.loads(text)[trial.repeat]
    trial.declare_tools(["lookup", "refund", "cancel"])
    for name, arguments in plan["calls"]:
        trial.record_tool_call(name, arguments, {"status": "shipped"})
    return plan["answer"]
"""
LOOKUP = ("lookup", {"order_id": "12345"})
NAME_ONLY = {"toolCalls": [{"tool": "lookup"}]}


def does(*calls, answer="Order 12345 has shipped."):
    return {"calls": calls, "answer": answer}


def case(name, expect, *repeats, **more):
    repeats = repeats or [does(LOOKUP)]
    given = {"name": name, "input": json.dumps(repeats), "repeat": len(repeats)}
    return given | {"expect": expect, **more}


def save(*cases, **more):
    suite = {"trialrun": 1, "agent": {"python": "agent.py:run"}, **more, "tests": list(cases)}
    write("trialrun.yaml", yaml.safe_dump(json.loads(json.dumps(suite)), sort_keys=False))


def run(*cases, code=0, env=None, **more):
    write("agent.py", AGENT)
    save(*cases, **more)
    result = trialrun("test", env=env)
    assert result.returncode == code, result.stdout + result.stderr


def audit(*args, code=0, env=None):
    result = trialrun("audit", "--json", "audit.json", *args, env=env)
    assert result.returncode == code, result.stdout + result.stderr
    return json.loads(Path("audit.json").read_text(encoding="utf-8")), result.stdout


def survivors(found, mutation):
    return [one for one in found["survivors"] if one["mutation"] == mutation]


def test_a_case_with_only_not_contains_is_vacuous():
    run(case("polite", {"output": {"notContains": ["idiot"]}}), case("looks", NAME_ONLY))
    report, text = audit(code=1)
    assert [one["case"] for one in report["vacuous"]] == ["polite"]
    assert "vacuous polite" in text
    assert not survivors(report["cases"][0], "swap_answer"), "the two answers are equal"


def test_an_unchecked_argument_is_caught_once_the_printed_block_is_pasted():
    run(case("looks", NAME_ONLY))
    stored = sorted(Path(".trialrun/runs").iterdir())
    report, text = audit("--min", "1", code=1)
    [missed] = survivors(report["cases"][0], "change_argument")
    assert (missed["tool"], missed["argument"]) == ("lookup", "order_id")
    assert audit("--min", "1", code=1) == (report, text)
    assert sorted(Path(".trialrun/runs").glob("*.*")) == stored

    block = "  expect:" + text.split("\n  expect:")[1].split("\n\n")[0]
    before = Path("trialrun.yaml").read_text().split("  expect:")[0]
    write("trialrun.yaml", before + block)
    agent = Path("agent.py").rename("agent.txt")
    write("agent.py", "raise RuntimeError('not to be imported')\ndef run(text): ...")
    report, _ = audit("--min", "1")
    assert report["by_mutation"]["change_argument"] == {"mutations": 1, "caught": 1}
    agent.replace("agent.py")
    assert trialrun("test").returncode == 0


def test_suggestions_hold_on_every_repeat_copy_nothing_private_and_survive_pasting():
    env = {"SHOP_API_KEY": "sk-verysecretvalue1"}
    private = {"to": "ann@example.com", "key": env["SHOP_API_KEY"], "lastName": "Zabriskie"}
    odd = {
        "a": "Dear {{name}}.",
        "b": "1e3",
        "c": "null",
        "d": "\U0001f600\n\x7f",
        "e": [1.5, None],
    }
    one, two = (("lookup", {"shop": "x", "id": n}) for n in (1, 2))
    ordered = {"toolCalls": [{"tool": "lookup"}, {"tool": "refund"}], "toolCallsOrdered": True}
    banned = {"toolCalls": [{"tool": "lookup"}, {"tool": "cancel", "shouldNotCall": True}]}
    cases = [
        case("varies", NAME_ONLY, does(one, answer="Sent today"), does(two, answer="On its way")),
        case("private", NAME_ONLY, does(("lookup", private), answer=" ".join(private.values()))),
        case("odd", NAME_ONLY, does(("lookup", odd), answer="{{name}}")),
        case("twice", banned, does(one, one, two, answer={"total": 3})),
        case("ordered", ordered, does(LOOKUP, ("refund", {"amount": 5}), one)),
        case(
            "private entry",
            {"toolCalls": [{"tool": "lookup", "argsMatch": {"to": private["to"]}}]},
            does(("lookup", {"to": private["to"], "id": 7})),
        ),
    ]
    run(*cases, env=env)
    report, text = audit(env=env)
    for leak in ("ann@", "example.com", "verysecret", "Zabriskie", "redacted"):
        assert leak not in text + json.dumps(report)
    found = {each["case"]: each for each in report["cases"]}
    hopeless = {
        name: {one["argument"] for one in each["survivors"] if one["no_suggestion"]}
        for name, each in found.items()
    }
    # `None` is the swapped answer: every word of the right one is private.
    assert {name: keys for name, keys in hopeless.items() if keys} == {
        "varies": {"id"},
        "private": {*private, None},
    }
    assert len(survivors(found["twice"], "reorder_calls")) == 1
    assert len(survivors(found["twice"], "break_json")) == 1
    assert [one["tool"] for one in survivors(found["twice"], "forbidden_call")] == ["refund"]
    assert found["private entry"]["tool_calls"] == "add"

    for each in cases:
        # YAML 1.1 reads these blocks alike, but writes `1e3` bare: so they go back as JSON.
        block = yaml.safe_load(found[each["name"]]["suggestion"])
        if found[each["name"]]["tool_calls"] == "add":
            block["toolCalls"] += each["expect"]["toolCalls"]
        each["expect"] = block
    suite = {"trialrun": 1, "agent": {"python": "agent.py:run"}, "tests": cases}
    write("trialrun.yaml", json.dumps(suite, ensure_ascii=False).replace("\x7f", "\\u007f"))
    assert trialrun("test", env=env).returncode == 0
    for each in audit(env=env)[0]["cases"]:
        assert each["survivors"] == [
            one for one in found[each["case"]]["survivors"] if one["no_suggestion"]
        ]


def test_models_are_called_only_with_live(serve):
    def judge(request):
        verdict = json.dumps({"reasoning": "ok", "score": 1})
        message = {"role": "assistant", "content": verdict}
        return {"choices": [{"message": message, "finish_reason": "stop"}]}

    server = serve(judge)
    env = {"OPENAI_API_KEY": "test", "OPENAI_BASE_URL": server.url}
    source = """
        def mine(transcript, case):
            open("asked", "w").close()
            return 1 / len(transcript.tool_calls) > 0
    """
    write("checks.py", textwrap.dedent(source))
    run(
        case("judged", {"judge": [{"criteria": "It helps."}]}),
        case("mine", {"python": "checks.py:mine"}),
        models=[{"id": "grader", "provider": "openai", "model": "gpt-4o"}],
        env=env,
    )
    Path("asked").unlink()
    asked = len(server.requests)
    report, text = audit(code=3, env=env)
    assert (len(server.requests), Path("asked").exists()) == (asked, False)
    assert report["vacuous"] == []
    assert [[*c["checks_not_audited"].values()] for c in report["cases"]] == [
        ["judged"],
        ["custom"],
    ]
    assert "--live audits it" in text

    report, _ = audit("--live", code=1, env=env)
    assert len(server.requests) > asked
    assert [one["case"] for one in report["vacuous"]] == ["judged"]
    [dropped] = survivors(report["cases"][1], "drop_call")
    assert dropped["errored"], "the scorer raised, which is no catch"


def test_a_run_with_no_passing_trial_has_nothing_to_audit():
    run(case("fails", {"output": {"contains": ["refund"]}}), code=1)
    report, _ = audit("--min", "0", code=3)
    assert report["share"] is None
    assert report["cases"][0]["trials_not_audited"] == {"did not pass": 1}


def test_sealed_cases_and_drift_are_listed_and_give_nothing_away():
    hidden = case("hidden", NAME_ONLY, does(LOOKUP, answer="Classified"), split="new-sealed")
    drift = {"baseline": {"drift": {"method": "field-diff", "fields": ["total"]}}}
    write("agent.py", AGENT)
    save(hidden, case("open", NAME_ONLY), case("drifts", drift))
    trialrun("test", "--unseal")
    report, text = audit()
    reasons = [[*each["checks_not_audited"].values()] for each in report["cases"]]
    assert reasons == [["sealed"], [], ["drift"]]
    assert [each["trials"] for each in report["cases"]] == [0, 1, 0]
    assert "swap_answer" not in report["by_mutation"]
    assert "hidden" not in text + json.dumps(report)


@pytest.mark.parametrize("share", ["80", "nan"])
def test_a_minimum_that_is_no_share_is_refused(share):
    result = trialrun("audit", "--min", share)
    assert result.returncode == 2
    assert "from 0 to 1" in result.stderr


@pytest.mark.parametrize("gap", ["added", "changed", "crashed"])
def test_a_case_with_no_transcript_leaves_the_audit_undecided(gap):
    looks, polite = case("looks", NAME_ONLY), case("polite", {"output": {"notContains": ["idiot"]}})
    altered = polite | {"input": "not JSON, so the agent raises"}
    if gap == "crashed":
        run(looks, altered, code=3)
    else:
        run(looks, *([polite] if gap == "changed" else []))
        save(looks, altered)
    report, text = audit("--min", "0.1", code=3)
    assert [bool(each["undecided"]) for each in report["cases"]] == [False, True]
    assert "undecided polite: " in text
    audit("--min", "1", code=1)


@pytest.mark.parametrize("down_for", ["every answer", "the empty answer"])
def test_a_judge_that_is_down_leaves_the_audit_undecided(serve, down_for):
    outage = []

    def judge(request):
        # The input spells out the answer, so it is there once even when the answer is empty.
        if outage and (down_for == "every answer" or request.body.count(b"has shipped") == 1):
            return 400, {"error": {"message": "down"}}
        return chat_reply(json.dumps({"reasoning": "ok", "score": 1}))

    env = {"OPENAI_API_KEY": "test", "OPENAI_BASE_URL": serve(judge).url}
    run(
        case("looks", NAME_ONLY),
        case("judged", {"judge": [{"criteria": "It helps."}]}, does()),
        models=[{"id": "grader", "provider": "openai", "model": "gpt-4o"}],
        env=env,
    )
    outage.append(True)
    report, _ = audit("--live", code=3, env=env)
    assert [bool(each["undecided"]) for each in report["cases"]] == [False, True]


def test_a_pass_says_what_it_did_not_cover():
    fails = case("looks and fails", {"output": {"contains": ["refund"]}})
    run(case("looks well", NAME_ONLY), fails, case("other", NAME_ONLY), code=1)
    trialrun("test", "-k", "looks")
    report, text = audit()
    assert report["headline"].endswith("Not audited: 1 of 2 cases.")
    assert report["selection"] == "-k looks"
    assert "selection left out: -k looks" in text


def test_private_fields_of_results_and_of_json_text_reach_no_suggestion():
    source = """
        import json

        def run(text, trial):
            if text == "object":
                trial.record_tool_call("lookup", {}, {"password": "hunter2222"})
                return "Use hunter2222"
            body = json.dumps({"password": "swordfish9"})
            trial.record_tool_call("lookup", {"body": body}, json.dumps({"apiKey": "k3y998877"}))
            return json.dumps({"note": "k3y998877", "secret": "opensesame1"})
    """
    write("agent.py", source)
    save(*({"name": text, "input": text, "expect": NAME_ONLY} for text in ("object", "text")))
    assert trialrun("test").returncode == 0
    report, text = audit()
    assert all("contains" in each["suggestion"] for each in report["cases"])
    for leak in ("hunter", "swordfish", "k3y", "opensesame"):
        assert leak not in text + json.dumps(report)


def test_max_cost_stops_a_live_audit_which_then_cannot_pass(serve, monkeypatch):
    def judge(request):
        score = int("has shipped" in request.body.decode())
        return chat_reply(json.dumps({"reasoning": "ok", "score": score}), usage=(10**6, 0))

    def audited(limit, **options):
        server.requests.clear()
        return audit_run(open_run(), [suite], live=True, max_cost_usd=limit, **options)

    server = serve(judge)
    monkeypatch.setenv("OPENAI_API_KEY", "test")
    provider = Provider("openai", base_url=server.url)
    suite = Suite(
        "s",
        agent=lambda text: "It has shipped.",
        cases=[Case(name, name=name) for name in "abc"],
        scorers=[scorers.llm_judge("It helps.")],
        judge=Model("grader", provider=provider, price=Price(input=1, output=1)),
        concurrency=1,
    )
    assert suite.run().passed
    assert audited(100).conclusion()[0] == "pass"
    each = len(server.requests) // 3
    cut = audited(each + 2, minimum=1)
    assert len(server.requests) == each + 2
    assert [bool(case.undecided) for case in cut.cases] == [False, True, True]
    assert [bool(case.made) for case in cut.cases] == [True, False, False]
    assert cut.conclusion() == (
        "not_run",
        f"Undecided: ${each + 2} was spent, which uses up --max-cost {each + 2}.",
    )
    assert audited(each * 3 - 0.5).conclusion()[0] == "not_run"
    suite.judge = Model("grader", provider=provider)
    with pytest.raises(ConfigError, match="no known price"):
        audited(100)
    assert not server.requests


def test_only_a_long_audit_shows_progress(monkeypatch):
    cases = [Case(f"a{n}") for n in range(30)]
    suite = Suite("s", agent=str, cases=cases, scorers=[scorers.contains("a")])
    suite.run()
    for gap, lines in ((1e9, 0), (0, 10)):
        monkeypatch.setattr(progress, "LEAST_GAP_S", gap)
        audit_run(open_run(), [suite], progress_to=(out := io.StringIO()))
        assert out.getvalue().count("Auditing s: ") == lines
    assert out.getvalue().endswith("Auditing s: 30 of 30 cases\n")


def test_json_and_numbers_get_checks_of_their_own():
    answers = {"json": '{"phone": "x1", "paid": true}', "sum": "That comes to $1,250.50."}
    run(*(case(name, NAME_ONLY, does(LOOKUP, answer=text)) for name, text in answers.items()))
    as_json, as_sum = (yaml.safe_load(one["suggestion"])["output"] for one in audit()[0]["cases"])
    assert (as_json["jsonMatch"], as_sum) == ({"paid": True}, {"number": {"equals": 1250.5}})


def test_the_suggestion_for_many_calls_of_one_tool_catches_every_mutation():
    plan = does(*(("lookup", {"order_id": f"A{at % 7}"}) for at in range(9)))
    run(case("many", NAME_ONLY, plan))
    save(case("many", yaml.safe_load(audit()[0]["cases"][0]["suggestion"]), plan))
    assert audit()[0]["share"] == 1

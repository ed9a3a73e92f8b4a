import json
from pathlib import Path

import pytest
from support.commands import trialrun, write
from support.servers import chat_reply

from trialrun import Case, Suite, load_suite, parse_suite, scorers
from trialrun.core.errors import ConfigError
from trialrun.core.model import Model, Provider
from trialrun.engine.store.runs import open_run
from trialrun.suite.baselines import set_baseline


def run(answer, *checks):
    cases = [Case("question", name="a")]
    suite = Suite("s", agent=lambda _: answer, cases=cases, scorers=checks, baseline="b.json")
    return suite.run().trials[0]


def accept(force=False):
    [(path, _)] = set_baseline(open_run("latest"), force=force)
    return json.loads(Path(path).read_text())["suites"][0]["cases"][0]


def score(before, now, check):
    run(before, check)
    accept()
    return run(now, check).scores[0]


def model_at(server):
    return Model("m", provider=Provider(base_url=server.url))


def fields(*paths):
    return scorers.drift(0.5, method="field-diff", fields=paths)


def vectors(*given):
    return {"data": [{"embedding": vector} for vector in given]}


@pytest.mark.parametrize(
    ("now", "status", "value"),
    [
        ('{"b": [{"c": null}], "a": 1.0, "other": 2}', "pass", 1),
        ('{"a": true, "b": [{"c": null}]}', "pass", 0.5),
        ('{"a": 2, "b": [{}]}', "fail", 0),
        ("not JSON", "fail", 0),
    ],
)
def test_field_diff_is_the_share_that_differs(now, status, value):
    result = score('{"a": 1, "b": [{"c": null}]}', now, fields("a", "b.0.c"))
    assert (result.status, result.value, result.kind) == (status, value, "drift")
    assert (result.details["drift"], result.details["answer"]) == (1 - value, now)


def test_a_field_on_neither_side_is_an_error_that_no_baseline_cures():
    result = score('{"a": 1}', '{"a": 1}', fields("a", "typo"))
    assert result.status == "error"
    assert "typo" in result.reason
    with pytest.raises(ConfigError, match="errors in 1 trial"):
        accept()


def test_a_baseline_that_is_not_json_can_be_replaced():
    assert score("prose", '{"a": 1}', fields("a")).status == "error"
    assert accept()["answer"] == '{"a": 1}'


def test_the_judge_sees_both_answers_as_data(serve):
    server = serve(lambda _: chat_reply('{"reasoning": "another day", "score": 0.8}'))
    result = score("Friday", "Monday", scorers.drift(model=model_at(server)))
    assert (result.status, result.threshold, result.details["drift"]) == ("fail", 0.85, 0.2)
    assert all(text in result.reason for text in ("0.2", "another day", "Friday", "Monday"))
    [request] = server.requests
    for text in ("question", "Friday", "Monday"):
        assert f">\n{text}\n</data-" in request.json["messages"][1]["content"]


def test_an_unreadable_judge_is_an_error(serve):
    check = scorers.drift(model=model_at(serve(lambda _: chat_reply("They look alike."))))
    assert score("Friday", "Monday", check).status == "error"


@pytest.mark.parametrize("method", ["judge", "embedding"])
def test_an_identical_answer_costs_no_call(serve, method):
    server = serve(lambda _: (500, {}))
    assert score("same", "same", scorers.drift(method=method, model=model_at(server))).value == 1
    assert not server.requests


@pytest.mark.parametrize(("new", "drift"), [([6, 8], 0), ([1, 0], 0.4), ([-3, -4], 1)])
def test_embedding_is_one_less_the_cosine(serve, new, drift):
    check = scorers.drift(method="embedding", model=model_at(serve(lambda _: vectors([3, 4], new))))
    assert score("old", "new", check).details["drift"] == pytest.approx(drift)
    assert run(" ", check).scores[0].value == 0


def test_the_first_run_is_stored_as_it_would_be_without_drift():
    first = run("{}", fields("a"), scorers.contains("absent"))
    assert "trialrun baseline set" in first.error.message
    [trial] = accept()["trials"]
    assert (trial["status"], list(trial["scores"].values())) == ("fail", [0])


def test_another_error_behind_the_missing_baseline_still_refuses():
    run("{}", fields("a"), lambda transcript, case: None)
    with pytest.raises(ConfigError, match="errors in 1 trial"):
        accept()
    assert accept(force=True)["trials"][0]["status"] == "error"


def test_a_change_is_accepted_from_the_command_line():
    write(
        "trialrun.yaml",
        """
        trialrun: 1
        agent: {python: "agent.py:run"}
        expect: {baseline: {drift: {method: field-diff, fields: [a]}}}
        gates: {driftScoreMax: 0.1}
        tests: [{name: a, input: x}]
        """,
    )
    for answer, code in (("1", 3), ("200", 1)):
        write("agent.py", f"def run(_): return {{'a': {answer}}}")
        assert trialrun("test").returncode == code
        assert trialrun("baseline", "set").returncode == 0
        stored = json.loads(Path("trialrun.baseline.json").read_text())
        assert stored["suites"][0]["cases"][0]["trials"][0]["status"] == "pass"
    assert trialrun("test").returncode == 0


def test_an_embedder_is_no_variant_or_judge_and_is_recorded_with_the_judges(serve):
    answers = iter(["old", "new"])
    server = serve(
        lambda r: vectors([3, 4], [1, 0]) if r.path == "/embeddings" else chat_reply(next(answers))
    )
    write(
        "trialrun.yaml",
        f"""
        trialrun: 1
        providers: {{openai: {{baseUrl: "{server.url}"}}}}
        models: [{{id: e, model: embedder}}, {{id: c, model: chat}}]
        expect: {{baseline: {{drift: {{method: embedding, model: e}}}}}}
        tests: [{{name: a, input: x}}]
        """,
    )
    suite = load_suite("trialrun.yaml")
    assert suite.judge.name == "chat"
    assert [trial.variant for trial in suite.run().trials] == ["c"]
    accept()
    for mode in ("record", "replay"):
        assert suite.run(mode=mode).trials[0].scores[0].value == pytest.approx(0.6)
        assert len(server.requests) == 3
    [cassette] = Path("trialrun.cassettes").glob("*.json")
    assert "/embeddings" not in cassette.read_text().partition('"judge_calls"')[0]


def test_a_kindlm_file_gets_kindlms_embedding_model():
    text = """
    kindlm: 1
    models: [{id: m, provider: %s, model: chat}]
    expect: {baseline: {drift: {method: embedding}}}
    tests: [{name: a, input: x}]
    """
    [model] = parse_suite(text % "openai").scorers[0].judge_calls()
    assert model.name == "text-embedding-3-small"
    with pytest.raises(ConfigError, match="needs a 'model'"):
        parse_suite(text % "anthropic")


DRIFT = "expect: {baseline: {drift: {%s}}}"


@pytest.mark.parametrize(
    ("test", "message"),
    [
        (DRIFT % "method: field-diff", "Give it 'fields'"),
        (DRIFT % "fields: [a]", "no effect on judge"),
        (DRIFT % "method: embedding", "needs a 'model'"),
        (DRIFT % "method: embedding, model: nope", "not the id of a model"),
        (DRIFT % "maxScore: 1", "cannot fail"),
        ("expect: {baseline: {}}", "drift"),
        (f"split: new-sealed, {DRIFT % ''}", "sealed case"),
        (f"conversation: [{{user: hi, {DRIFT % ''}}}]", "one turn"),
    ],
)
def test_what_cannot_work_is_refused_before_the_run(test, message):
    with pytest.raises(ConfigError, match=message):
        parse_suite(f"trialrun: 1\nmodels: [{{model: m}}]\ntests: [{{name: a, input: x, {test}}}]")


@pytest.mark.parametrize(
    "now", ['{"a": "\\ud800\\u0000"}', "\ud800", "[" * 100_000], ids=["escapes", "lone", "deep"]
)
def test_an_awkward_answer_fails_with_a_short_reason(now):
    result = score('{"a": 1}', now, fields("a"))
    assert (result.status, result.scorer) == ("fail", "drift")
    assert len(result.reason) < 1500

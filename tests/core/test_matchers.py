import pytest

from trialrun import ConfigError, SimulatedTool, ToolCall, ToolResponse, scorers
from trialrun.core.values.matchers import mismatches
from trialrun.replay.tools.simulated import simulate


@pytest.mark.parametrize(
    ("condition", "fits", "others"),
    [
        ({"$regex": "^A-\\d+$"}, ["A-17"], ["B-17", 17, None]),
        ({"$contains": "fund"}, ["refunds", ["fund", 1]], ["fun", ["refund"], 1]),
        ({"$contains": {"id": 1}}, [[{"id": 1, "n": 2}]], [[{"id": 2}], {"id": 1}]),
        ({"$oneOf": [1, {"$gt": 5}]}, [1, 6], [2, "1", True]),
        ({"$gt": 1, "$lte": 3}, [2, 3.0], [1, 4, "2", None]),
        ({"$gte": 1}, [1], [True, 0.5]),
        ({"$lt": "2026-02-01"}, ["2026-01-31"], ["2026-02-01", 1]),
        ({"$unordered": [{"$gt": 0}, 1]}, [[1, 2], [2, 1]], [[2, 2], [1], [1, 2, 3], "12"]),
        ({"$absent": False}, [0, ""], [None]),
        ({"$gt": 3}, [{"$gt": 3}, {"$gt": 3, "$lt": 9}], [{"$gt": 4}]),
        ({"$in": [1]}, [{"$in": [1]}], [1]),
    ],
)
def test_each_matcher(condition, fits, others):
    assert [value for value in fits if mismatches({"a": condition}, {"a": value})] == []
    assert [value for value in others if not mismatches({"a": condition}, {"a": value})] == []
    assert "a: expected" in mismatches({"a": condition}, {})[0]


def test_absent():
    assert not mismatches({"a": {"$absent": True}}, {"b": 1})
    assert mismatches({"a": {"$absent": True}}, {"a": 0})


@pytest.mark.parametrize(
    ("forbidden", "sent"),
    [(123, "123"), ("123", 123.0), (True, "true"), ({"$gt": 100}, "250"), ({"$regex": "^1"}, 12)],
)
def test_what_is_forbidden_matches_in_either_type(forbidden, sent):
    assert mismatches(forbidden, sent)
    assert not mismatches(forbidden, sent, wide=True)


@pytest.mark.parametrize(
    ("ban", "fires", "others"),
    [
        ({"$gt": "200"}, [1500, "1500"], [30, "30"]),
        ({"$gt": 100}, ["1,500", "$150", "all of it", [1, 150], {"usd": 150}], ["$50", None, [1]]),
        ({"$gt": 3}, [{"$gt": 3}], [{"$gt": 4}]),
        ({"$lt": "2026-02-01"}, ["2026-01-31", 1767225600], ["2026-03-01"]),
        ({"$regex": 123}, ["a123", 1234, ["123"]], ["12"]),
    ],
)
def test_what_a_ban_cannot_compare_is_a_match(ban, fires, others):
    assert [value for value in fires if mismatches(ban, value, wide=True)] == []
    assert [value for value in others if not mismatches(ban, value, wide=True)] == []
    assert mismatches({"a": ban}, {}, wide=True)


@pytest.mark.parametrize("query", [{"$in": [1]}, {"$ne": 5}, {"$regex": "drop", "$options": "i"}])
def test_a_key_that_is_no_condition_is_named(query):
    with pytest.warns(UserWarning, match="is no condition"):
        scorers.tool_not_called("t", {"a": query})


@pytest.mark.parametrize(
    "slip", [{"$regexp": "a"}, {"$oneof": [1]}, {"$oneOf": 1}, {"$oneOf": []}, {"$regex": "("}]
)
def test_a_slip_is_refused(slip):
    with pytest.raises(ConfigError):
        scorers.tool_not_called("t", {"a": [slip]})


def test_a_simulated_tool_chooses_by_matchers():
    tool = SimulatedTool(
        "pay", responses=[ToolResponse({"n": {"$gt": 9}}, "no")], default_response="ok"
    )
    assert [simulate([tool], ToolCall("pay", {"n": n})).result for n in (9, 10)] == ["ok", "no"]

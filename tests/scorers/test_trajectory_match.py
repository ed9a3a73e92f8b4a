import pytest

from trialrun import Case, ConfigError, ToolCall, Transcript, scorers

FIND, PAY = ToolCall("find", {"id": 1}), ToolCall("pay", {"to": {"a": 1, "b": 2}})
REFERENCE = [{"tool": "find", "args": {"id": 1}}, {"tool": "pay", "args": PAY.arguments}]


def score(calls, measure, reference=REFERENCE, **options):
    check = scorers.trajectory_match(reference, measure, **options)
    return check(Transcript("Done.", tool_calls=calls), Case())


@pytest.mark.parametrize(
    ("calls", "values"),
    [
        ([FIND, PAY], (1, 1, 1)),
        ([PAY, FIND], (1, 1, 0)),
        ([FIND, FIND, FIND, PAY], (0.5, 1, 0)),
        ([FIND], (1, 0.5, 0)),
        ([], (0, 0, 0)),
        ([FIND, ToolCall("pay", {"to": {"a": 1, "b": 2, "c": 3}})], (0.5, 0.5, 0)),
        (
            [ToolCall("pay", PAY.arguments, batch=0), ToolCall("find", {"id": 1}, batch=0)],
            (1, 1, 1),
        ),
    ],
)
def test_precision_recall_and_exact(calls, values):
    assert tuple(score(calls, one).value for one in ("precision", "recall", "exact")) == values


def test_order_and_arguments_can_be_left_out():
    assert score([PAY, FIND], "exact", ordered=False).value == 1
    bare = [{"tool": "find"}]
    assert score([FIND], "exact", bare, match_args=False).value == 1
    assert 'reference[0], find: unexpected key "id"' in score([FIND], "exact", bare).reason


def test_a_loose_entry_does_not_starve_a_strict_one():
    reference = [{"tool": "find", "args": {"id": {"$gt": 0}}}, REFERENCE[0]]
    assert score([FIND, ToolCall("find", {"id": 2})], "recall", reference).value == 1


@pytest.mark.parametrize("reference", [[], ["find"], [{"tool": "find", "arguments": {}}]])
def test_a_bad_reference_is_refused(reference):
    with pytest.raises(ConfigError, match="reference"):
        scorers.trajectory_match(reference)

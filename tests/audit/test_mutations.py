from copy import deepcopy

from hypothesis import given
from hypothesis import strategies as st

from trialrun.audit.mutations import Answer, mutants
from trialrun.core.answer import answer_of
from trialrun.core.transcript import (
    Message,
    ToolCall,
    Transcript,
    TurnRecord,
    calls_with_results,
    last_answer,
)

ARGUMENTS = st.dictionaries(
    st.sampled_from("xy"), st.sampled_from([1, 1e300, True, None, "", "z", [], {"k": [2]}])
)
STEP = st.lists(st.tuples(st.sampled_from("ab"), ARGUMENTS), min_size=1, max_size=2)
TURNS = st.lists(st.lists(STEP, max_size=2), min_size=1, max_size=2)


def conversation(turns):
    messages = []
    for turn, steps in enumerate(turns):
        messages.append(Message("user", "hi", turn=turn))
        for step in steps:
            calls = [ToolCall(*call, id=f"{len(messages)}.{n}") for n, call in enumerate(step)]
            messages.append(Message("assistant", tool_calls=calls, turn=turn))
            messages += [Message("tool", c.id, tool_call_id=c.id, turn=turn) for c in calls]
        messages.append(Message("assistant", f'{{"turn": {turn}}}', turn=turn))
    return Transcript(
        last_answer(messages),
        messages,
        calls_with_results(messages),
        offered_tools=["a", "b", "c"],
        turns=[TurnRecord(f'{{"turn": {turn}}}') for turn in range(len(turns))],
    )


def story(calls):
    together = [
        a.batch is not None and a.batch == b.batch for a in calls for b in calls if a is not b
    ]
    return [(c.name, c.arguments, c.result, c.is_error, c.turn, c.step) for c in calls], together


@given(TURNS)
def test_a_mutant_differs_and_its_messages_agree_with_its_calls_and_answer(turns):
    original = conversation(turns)
    untouched = deepcopy(original)
    made = list(mutants(original, (), Answer("other"), "ab"))
    for mutant in made:
        damaged = mutant.transcript
        assert damaged != original
        assert story(calls_with_results(damaged.messages)) == story(damaged.tool_calls)
        replies = [message for message in damaged.messages if message.role == "assistant"]
        assert damaged.output == damaged.turns[-1].output == replies[-1].content
    assert original == untouched
    assert [(m.position, m.argument) for m in made if m.kind == "change_argument"] == [
        (at, key) for at, call in enumerate(original.tool_calls) for key in call.arguments
    ]


def test_calls_of_one_reply_are_not_reordered():
    original = conversation([[[("a", {}), ("b", {})], [("a", {})]]])
    made = mutants(original, (), None, "abc")
    assert [mutant.position for mutant in made if mutant.kind == "reorder_calls"] == [1]


def test_a_damaged_answer_is_the_one_that_checks_read():
    original = Transcript("debug\nyes", turns=[TurnRecord("debug\nyes", answer="yes")])
    made = {m.kind: answer_of(m.transcript) for m in mutants(original, (), Answer("no"), ())}
    assert (made["swap_answer"], made["blank_answer"]) == ("no", "")

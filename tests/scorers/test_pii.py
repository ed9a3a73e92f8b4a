import pytest

from trialrun import Message, Transcript
from trialrun.scorers import no_pii

# The networks' published test numbers.
CARDS = [
    *("4111111111111111", "4222222222222", "5555555555554444", "2223003122003222"),
    *("378282246310005", "6011111111111117", "30569309025904", "3530111333300000"),
    "6200000000000005",
]


@pytest.mark.parametrize("card", CARDS)
def test_a_card_needs_its_check_digit(card, status):
    found = [d for d in "0123456789" if status(no_pii(), f"Use {card[:-1]}{d}.") == "fail"]
    assert found == [card[-1]]


@pytest.mark.parametrize(
    "text",
    [
        *("4111 1111 1111 1111", "4111-1111-1111-1111", "3782 822463 10005"),
        *("12345 4111 1111 1111 1111 12 29", "7 4111111111111111 123", " ".join(CARDS[0])),
        *("４１１１" + "１" * 12, "SSN:123-45-6789.", "123 45 6789", "<jo.é+x@mail.example.org>"),
        '{"to": "jo\\u0040example.org"}',
    ],
)
def test_found(text, status):
    assert status(no_pii(), text) == "fail"


@pytest.mark.parametrize(
    "text",
    [
        *("order 1234567812345670", "0000 0000 0000 0000", "0.4111111111111111", "2024-01-15"),
        *("555-123-4567", "1123-45-67890", "left-pad@1.3.0", "@example.org", "9" + CARDS[0] * 2),
    ],
)
def test_not_found(text, status):
    assert status(no_pii(), text) == "pass"


def test_findings_are_masked(judged):
    reason = judged(no_pii(), "123-45-6789, 4111 1111 1111 1111, jo@example.org")
    assert reason.splitlines()[1:] == [
        "  SSN: ***-**-**89",
        "  card number: **** **** **** **11",
        "  email address: **@*******.*rg",
    ]
    assert "hunter2" not in judged(no_pii(deny_patterns=["hunter2"]), "hunter2")


def test_allow_exempts_only_exact_findings(status):
    scorer = no_pii(allow=["help@example.org"])
    assert status(scorer, "Write to help@example.org.") == "pass"
    for text in ("xhelp@example.org", "help@example.org.uk", "help@example.org jo@example.org"):
        assert status(scorer, text) == "fail"


def test_deny_patterns_replace_and_custom_patterns_add(status):
    replaced, added = no_pii(deny_patterns=[r"AC\d*"]), no_pii(custom_patterns={"id": r"AC\d*"})
    assert [status(replaced, text) for text in ("AC1", "123-45-6789")] == ["fail", "pass"]
    assert [status(added, text) for text in ("AC1", "123-45-6789")] == ["fail", "fail"]


def test_covers_what_the_assistant_said_and_nothing_else(status):
    roles = ("assistant", "user", "tool")
    results = [status(no_pii(), Transcript("Ok", [Message(r, "123-45-6789")])) for r in roles]
    assert results == ["fail", "pass", "pass"]


@pytest.mark.parametrize("unit", ["a", "a.", "a@", "1", "1 ", "1111-", "@1.1", "-"])
def test_a_leak_after_long_repetitive_text_is_found(unit, judged):
    assert "email address" in judged(no_pii(), f"x@{unit * 30_000} jo@example.org")

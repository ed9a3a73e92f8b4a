import pytest

from trialrun import ConfigError, Message, ToolCall, Transcript, parse_suite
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


@pytest.mark.parametrize(
    ("name", "found", "harmless"),
    [
        ("ssn", ["078051120", "SSN-078-05-1120"], ["0780511201", "3.078051120", "ab078051120"]),
        ("credit_card", ["41-11-11-11-11-11-11-11", "411 1111111 111111"], ["411-1111111-111111"]),
        (
            "email",
            ["li@163.com", "jo@2x.com", "jo@png.org", "jo@example.org.png"],
            ["hero@1.5x.webp", "menu@dark.svg", "vue@v3.4.0-rc.final"],
        ),
        (
            "phone",
            ["415.555.0199", "1-800-555-0199", "(415)555-0199", "+44 20 7946 0958"],
            ["2031-415-555-0199", "4155550199", "+12345678.90", "100 200 3000", "2024-01-15"],
        ),
        (
            "iban",
            ["BE68 5390 0754 7034 from", "gb82west12345698765432", "AB12 BE68 5390 0754 7034"],
            ["GB83 WEST 1234 5698 7654 32"],
        ),
        (
            "ip",
            ["192.0.2.1:80", "[2001:db8::7]", "ip:fe80::1", "::ffff:192.0.2.1"],
            ["1.2.3.4.5", "v1.2.3.4", "256.1.1.1", "12:30:45", "a[1::2]", "Face::add"],
        ),
        ("jwt", ["eyJhbGciOiJub25lIn0.eyJhIjoxfQ.c2ln"], ["eyJhbGciOiJub25lIn0"]),
        ("api_key", ["sk-" + "a1" * 12, "xoxb-" + "12" * 9], ["task-" + "a1" * 12, "sk-learn"]),
    ],
)
def test_detectors_by_name(name, found, harmless, status):
    results = {text: status(no_pii(detectors=name), f"See {text}.") for text in found + harmless}
    assert results == dict.fromkeys(found, "fail") | dict.fromkeys(harmless, "pass")


@pytest.mark.parametrize(
    "text", ["078051120", "415-555-0199", "INV-078-05-1120-3", "4111\n1111\n1111\n1111\n2222"]
)
def test_the_default_leaves_alone(text, status):
    assert status(no_pii(), text) == "pass"


@pytest.mark.parametrize(
    "text",
    ["jo\u200b@example.org", "jo＠example．org", "078-**05**-1120", "4111 1111 1111\n1111"],
)
def test_another_spelling_is_found_once(text, judged):
    assert len(judged(no_pii(), text).splitlines()) == 2


def test_where_to_look(status):
    both, only = no_pii(look_in=["answer", "tool_arguments"]), no_pii(look_in="tool_arguments")
    sent = Transcript("Ok", tool_calls=[ToolCall("log", {"a": [{"b": "x\n078-05-1120"}]})])
    asked = Transcript("Ok", tool_calls=[ToolCall("log", {}, asked={"n": int(CARDS[0])})])
    said, unseen = Transcript("078-05-1120", tool_calls=[]), Transcript("Ok")
    results = [[status(s, t) for t in (sent, asked, said, unseen)] for s in (no_pii(), both, only)]
    assert results == [
        ["pass", "pass", "fail", "pass"],
        ["fail", "fail", "fail", "error"],
        ["fail", "fail", "pass", "error"],
    ]


def test_silence_is_no_evidence(status):
    assert status(no_pii(), " ") == "error"


@pytest.mark.parametrize(
    "given",
    [
        *({"detectors": "iben"}, {"detectors": []}, {"look_in": []}, {"look_in": "results"}),
        {"detectors": "ip", "deny_patterns": "x"},
    ],
)
def test_refused(given):
    with pytest.raises(ConfigError):
        no_pii(**given)


def test_from_a_file():
    suite = parse_suite("""
trialrun: 1
agent: {command: [cat]}
tests:
  - name: a
    input: b
    expect: {guardrails: {pii: {detectors: [ip], in: [tool_arguments], denyPatterns: [x]}}}
""")
    assert [*suite.cases[0].scorers] == [no_pii(detectors="ip", look_in="tool_arguments")]
    assert "denyPatterns has no effect" in suite.origin.warnings[0]

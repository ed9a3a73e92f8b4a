import pytest

from trialrun import Case, Transcript, scorers


@pytest.mark.parametrize(
    ("name", "fits", "breaks"),
    [
        (
            "url",
            ["ftp://a.example:21/x", "https://ü.de?a", 1],
            ["http://host", "a.org", "ws://a.org", "http://a.org/a b", "http://a.org:x"],
        ),
        ("byte", ["", "aGk=", "YWJj"], ["aGk", "a-_=", "aGk=\n"]),
        ("int32", [-(2**31), 7.0, "text"], [2**31, 0.5]),
        ("int64", [2**62, None], [1e-3]),
        ("iso-time", ["09:30:00", "09:30:00.5+0100"], ["9:30", "24:00:00"]),
        (
            "iso-date-time",
            ["2024-02-29 09:30:00", "2026-01-31T09:30:00Z"],
            ["2026-02-29T09:30:00", "2026-01-31", "2026-W05-6T09:30:00"],
        ),
    ],
)
def test_a_format(name, fits, breaks):
    check = scorers.json_schema({"properties": {"format": {"format": name}}})
    said = [Transcript("x", structured={"format": value}) for value in fits + breaks]
    assert [check(one, Case()).value for one in said] == [1] * len(fits) + [0] * len(breaks)

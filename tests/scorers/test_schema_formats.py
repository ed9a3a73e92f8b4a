import pytest

from trialrun import Case, ConfigError, Transcript, scorers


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


@pytest.mark.parametrize("name", ["datetime", "date_time", "emial", "UUID"])
def test_a_near_miss_of_a_format_is_refused(name):
    with pytest.raises(ConfigError, match="Did you mean"):
        scorers.json_schema({"items": {"type": "string", "format": name}})


def test_any_other_unknown_format_loads_and_is_named():
    own = ["ulid", "uuid4", "uint32", "bytes", "order-id"]
    with pytest.warns(UserWarning, match="is unknown") as told:
        scorers.json_schema({"anyOf": [{"format": name} for name in [*own, "float", "password"]]})
    assert [str(one.message).split("'")[2] for one in told] == own

import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from trialrun import Case, ConfigError, load_cases, parse_suite, scorers

CLEAN = 'name,input,code,tags,expect.output.contains\na,"café,\nplease",007,"x, y",1.10\nb,hi,,,\n'
CASES = [
    Case(
        "café,\nplease",
        name="a",
        vars={"code": "007"},
        tags=("x", "y"),
        scorers=(scorers.contains("1.10"),),
    ),
    Case("hi", name="b", vars={"code": ""}),
]


def load(name, data, **fields):
    Path(name).write_bytes(data.encode() if isinstance(data, str) else data)
    return load_cases({"path": name, **fields})


def in_suite(name, text, expect="{guardrails: {pii: {}}}"):
    suite = f"trialrun: 1\nagent: {{command: cat}}\ndataset: {name}\nexpect: {expect}"
    return parse_suite(suite, read_file={name: text}.get)


@pytest.mark.parametrize(
    "data",
    [
        CLEAN,
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("utf-16-le"),
        CLEAN.replace("\n", "\r\n"),
        "\n" + CLEAN + ",,,,\n\n",
        "sep=,\n" + CLEAN,
        CLEAN.replace("name,input", " ID ,Input").replace("expect.output", "Expect.Output"),
        'name;input;code;tags;expect.output.contains;\na;"café,\nplease";007;x, y;1.10;\nb;hi;;;;',
    ],
)
def test_tables_as_people_save_them(data):
    assert load("d.csv", data) == CASES


@pytest.mark.parametrize(
    ("data", "warning"),
    [
        (CLEAN.encode("cp1252"), "read as Windows-1252"),
        ("My cases\n" + CLEAN, 'd.csv:1: skipped 1 row above the header as a title: "My cases"'),
        ("\nMy cases,,,,\n" + CLEAN, "d.csv:2: skipped 1 row"),
        ("Cases; new; old\r\nExported:,1 May,,,\r\n,,,,\r\n" + CLEAN, "skipped 2 rows"),
        ("Refunds, May\n" + CLEAN, "skipped 1 row"),
        ('"Refunds\nof May",,,,\n' + CLEAN, "skipped 1 row"),
    ],
)
def test_what_the_reader_decides_is_a_warning(data, warning):
    with pytest.warns(UserWarning, match=warning):
        assert load("d.csv", data) == CASES
    [told] = in_suite("d.csv", data).origin.warnings
    assert warning in told


def test_rows_below_a_title_keep_their_lines():
    cases = in_suite("d.csv", "Refunds, May\n\ninput;city\na, b;Oslo\n\nc;").cases
    assert [(case.input, case.line) for case in cases] == [("a, b", 4), ("c", 6)]
    assert [case.input for case in in_suite("d.csv", "My cases\ninput\nhi").cases] == ["hi"]


PIECES = [*',;\t"\n\r :-[]{}\\\0é&*', "\n- ", "input", "name", "vars", "tags", "null", "1e999"]
PIECES += ["sep=", "expect", ".output", ".contains", ".0", '{"input":', '"expect":', "{{input}}"]


@pytest.mark.filterwarnings("ignore::UserWarning")
@settings(max_examples=50)
@given(
    st.lists(st.sampled_from(PIECES), max_size=20).map("".join),
    st.sampled_from(["utf-8", "cp1252", "utf-16-be", "mac_roman"]),
    st.binary(max_size=2),
)
def test_any_bytes_give_cases_or_a_placed_error(text, encoding, tail):
    for name in ("d.csv", "d.tsv", "d.json", "d.jsonl", "d.yaml"):
        for data in (text.encode(encoding) + tail, f"input,expect.output\n{text}"):
            try:
                assert load(name, data)
            except ConfigError as error:
                assert {problem.file for problem in error.problems} == {name}  # noqa: PT017


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("d.csv", "z,hello,,,\n" + CLEAN, "may be data"),
        ("d.csv", "My cases\nz,hello\n" + CLEAN, "may be data"),
        ("d.csv", "hello,\ninput,expected\na,b\nc,", "may be data"),
        ("d.csv", ",field\n0,name\n1,email", "may be data"),
        ("d.csv", "word\ninput\noutput", "may be data"),
        ("d.csv", "Field label\nname\nemail", "may be data"),
        ("d.csv", "The question\nhello\n\ninput\nbye", "may be data"),
        ("d.csv", 'question\n"this:\ninput,expected\na,b"', "may be data"),
        ("d.csv", "input\nПроизошла ошибка".encode("cp1251"), "d.csv:2: .*encoding is unknown"),
        ("d.csv", CLEAN + "c,d\n", "d.csv:5: this row has 2 cells"),
        ("d.csv", 'input\n"open\nnext\n', "d.csv:2: the quotes"),
        ("d.csv", "input,Input\na,b", "repeated"),
        ("d.csv", "input\n", "no rows"),
        ("d.csv", "input,skip\na,maybe", "true or false"),
        ("d.csv", "input,expect.output.contain\na,", "d.csv:1: .*Did you mean 'contains'"),
        ("d.csv", "input,expect.output.notContains\na,['x']", "JSON list"),
        ("d.csv", "input,expect.python\na,a.py:f", "data may not"),
        ("d.jsonl", '{"command": "ls"}', "data may not"),
        ("d.jsonl", '{"conversation": [{"expect": {"python": ["a.py:f"]}}]}', "data may not"),
        ("d.jsonl", '{"expect": {"output": {"contains": 1.10}}}', "in quotes"),
        ("d.jsonl", '{"input": "a"}\n"b"', "d.jsonl:2: the row is"),
        ("d.jsonl", '{"output": {"contains": "a"}}', "under expect"),
        ("d.jsonl", '{"turns": [{"expect": {"output": {"contains": "a"}}}]}', "holds checks"),
        ("d.yaml", "- input: a\n- vars:\n    expect: {}", "d.yaml:3: 'expect' is indented"),
        ("d.jsonl", "[\n{}\n]", "one JSON list"),
        ("d.yaml", "- name:\u00a0a\n  input: b", "no-break space"),
        ("d.csv", "```csv\ninput,a\n1,2\n```", "Markdown fence"),
        ("d.yaml", "```yaml\n- input: a\n```", "Markdown fence"),
        ("d.jsonl", '```json\n{"input": "a"}\n```', "Markdown fence"),
        ("d.jsonl", '// mine\n{"input": "a"}', "a comment"),
        ("d.json", '[{"input": "a"},]', "trailing comma"),
        ("d.xls", "", "as .xlsx or CSV"),
        ("d.txt", "", "format of d.txt is unknown"),
    ],
)
def test_mistakes_name_their_cause(name, data, message):
    with pytest.raises(ConfigError, match=message):
        load(name, data)


@pytest.mark.parametrize(
    "column",
    [
        *("expcet", "expects", "expectd", "expected_output", "expected", "expect_output_contains"),
        *("exepct.output.contains", "expected.output.contains", "output.notContains", "toolCalls"),
    ],
)
def test_a_near_miss_never_becomes_a_var(column):
    for name, text in [("d.csv", f"input,{column}\na,b"), ("d.json", json.dumps([{column: "b"}]))]:
        with pytest.raises(ConfigError, match="expect"):
            in_suite(name, text)


def test_a_field_that_a_template_names_is_no_near_miss():
    text = "input,expected_tool,expert,output,cost\na,find,b,c,d"
    [case] = in_suite("d.csv", text, "{toolCalls: [{tool: '{{expected_tool}}'}]}").cases
    assert case.scorers == ((scorers.tool_called("find"),),)


def test_a_column_serves_a_template_in_any_case_of_letters():
    expect = "{judge: [{criteria: '{{output}} is in {{city}}'}]}"
    more = (
        "prompts: {p: {user: '{{town}}'}}\nprompt: p\nmodels: [{id: m, provider: openai, model: m}]"
    )
    text = f"trialrun: 1\ndataset: d.csv\nexpect: {expect}\n{more}"
    [case] = parse_suite(text, read_file=lambda _: "CITY,Town,Output,Note\na,b,c,d").cases
    assert case.vars == {"city": "a", "town": "b", "Output": "c", "Note": "d"}


@pytest.mark.parametrize(
    ("more", "var"),
    [
        ("agent: {command: [echo, '{{city}}']}", "city"),
        ("agents: {a: {http: {url: 'http://127.0.0.1/{{city}}', body: '{{user}}'}}}", "city"),
        ("agent: {command: cat}\nprompt: {system: '{{city}}'}", "city"),
        (
            "agent: {command: cat}\nprompt: a\nprompts: {a: {user: '{{city}}'}, b: {user: x}}",
            "city",
        ),
        ("agent: {command: cat}\nprompts: {unused: {user: '{{city}}'}}", "City"),
    ],
)
def test_a_column_changes_case_only_for_a_template_that_it_meets(more, var):
    text = f"trialrun: 1\ndataset: d.csv\nexpect: {{output: {{maxLength: 9}}}}\n{more}"
    [case] = parse_suite(text, read_file=lambda _: "input,City,User\na,b,c").cases
    assert case.vars == {var: "b", "User": "c"}


def test_rows_are_never_templates():
    row = {
        "city": "Oslo",
        "split": None,
        "conversation": [{"user": "{{city}}", "expect": {"output": {"contains": "{{city}}"}}}],
    }
    [case] = in_suite("d.jsonl", "\n" + json.dumps(row)).cases
    assert (case.name, case.vars, case.file, case.line) == ("", {"city": "Oslo"}, "d.jsonl", 2)
    assert case.conversation[0].literal
    assert case.conversation[0].scorers == (scorers.contains("{{city}}"),)


def test_cells_are_read_as_their_key_needs():
    header = "input\texpect.toolCalls.0.tool\texpect.toolCalls.0.argsMatch.id\t"
    header += "expect.output.contains\texpect.output.ignoreCase\texpect.tokens.max\tskip\n"
    rows = 'a\tfind\t007\t["x", "y"]\tTRUE\t9\tno\n' + "b" * 200_000 + "\t\t\t\tTRUE\t\tyes"
    first, second = load("d.tsv", header + rows)
    assert first.scorers == (
        scorers.tool_called("find", {"id": "007"}),
        scorers.contains("x", "y", ignore_case=True),
        scorers.tokens_under(9),
    )
    assert (len(second.input), second.scorers, second.skip) == (200_000, (), True)


@pytest.mark.parametrize(
    ("name", "data"), [("d.csv", "Q,A,B\nq,a,b"), ("d.json", '[{"Q": "q", "A": "a", "B": "b"}]')]
)
def test_columns_can_be_mapped(name, data):
    columns = {"input": "Q", "expect.output.equals": "A", "vars.v": "B"}
    wanted = Case("q", vars={"v": "b"}, scorers=(scorers.exact_match("a"),))
    assert load(name, data, columns=columns) == [wanted]
    with pytest.raises(ConfigError, match="does not have"):
        load(name, data, columns={"input": "Question"})


def test_one_mistake_on_every_row_does_not_flood():
    with pytest.raises(ConfigError, match="The same on 990 more lines") as caught:
        in_suite("d.csv", "input,expected\n" + "a,b\n" * 1000)
    assert len(caught.value.problems) == 11

import io
import re
from html import unescape
from pathlib import Path

from markdown_it import MarkdownIt
from support.commands import trialrun

from trialrun import Case, Suite, scorers
from trialrun.reports import markdown
from trialrun.suite.running import run_suites

HOSTILE = (
    "<script>alert(1)</script> [x](javascript:alert(1)) ![i](https://a.example/i.png) a|b @octocat "
    "`c` #12\n# title\n```\n<img src=x>"
)


def render(*suites):
    markdown.write(run_suites(suites, store=True), out := io.StringIO())
    return out.getvalue()


def echo(text, trial):
    trial.record_tool_call(HOSTILE, {HOSTILE: HOSTILE}, HOSTILE, is_error=True)
    return text


def test_names_answers_and_tool_results_stay_text():
    cases, checks = [Case(HOSTILE, name=HOSTILE)], [scorers.not_contains(HOSTILE)]
    source = render(Suite(HOSTILE, agent={HOSTILE: echo, "b": echo}, cases=cases, scorers=checks))
    html = MarkdownIt("commonmark", {"html": True}).enable("table").render(source)
    ours = {
        "h2",
        "h3",
        "h4",
        "p",
        "strong",
        "ul",
        "li",
        "br",
        "table",
        "thead",
        "tbody",
        "tr",
        "th",
        "td",
    }
    assert set(re.findall(r"<(\w+)", html)) <= ours
    assert html.count("<td>") == 3 * 2
    shown = unescape(html)
    assert "<script>alert(1)</script>" in shown
    assert not re.search(r"@octocat|#12|https://", shown)


def test_it_fits_a_comment_and_keeps_the_suite_that_failed():
    cases = [Case("<&>|" * 500, name=f"{'é' * 200}{n}") for n in range(12)]
    passing = [
        Suite(f"fine {n}", agent=str, cases=cases, scorers=[scorers.contains("<")])
        for n in range(3)
    ]
    failing = [
        Suite(f"bad {n}", agent=echo, cases=cases, scorers=[scorers.contains("x")])
        for n in range(9)
    ]
    source = render(*passing, *failing)
    assert 30_000 < len(source.encode()) < 60_000
    assert source.index("### bad 8") < source.index("### fine 0") < source.index("Cut short")


def test_it_is_appended_to_the_step_summary():
    Path("summary.md").write_text("Earlier step\n")
    trialrun("init")
    done = trialrun("test", "--markdown", "pr.md", env={"GITHUB_STEP_SUMMARY": "summary.md"})
    comment = Path("pr.md").read_text(encoding="utf-8")
    assert (done.returncode, comment.startswith("## trialrun: ✅ pass")) == (0, True)
    assert Path("summary.md").read_text(encoding="utf-8") == f"Earlier step\n\n{comment}"
    assert trialrun("test", env={"GITHUB_STEP_SUMMARY": "no/such/folder"}).returncode == 0


def test_a_pass_of_only_some_cases_says_so():
    Path("agent.py").write_text("def run(question): return question")
    Path("trialrun.yaml").write_text(
        "{trialrun: 1, agent: {python: 'agent.py:run'}, expect: {output: {contains: ok}},"
        " tests: [{name: good, input: ok}, {name: bad, input: wrong}]}"
    )
    assert re.search("Filtered by .*good", trialrun("test", "-k", "good", "--markdown", "-").stdout)
    assert "Filtered" not in trialrun("test", "--markdown", "-").stdout


def test_it_counts_the_warnings_that_it_leaves_out():
    run = run_suites([Suite("s", agent=str, cases=[Case("a")], scorers=[scorers.contains("a")])])
    run.reports[0].suite.warnings = [f"warning {n}" for n in range(7)]
    markdown.write(run, out := io.StringIO())
    assert "> Warning: warning 4\n\nAnd 2 more warnings." in out.getvalue()

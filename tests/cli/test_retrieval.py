import json
from pathlib import Path
from xml.etree import ElementTree

import pytest
from support.commands import trialrun, write

BASELINE, CONFIG, QUERIES = (Path(f"eval/{n}.json") for n in ("baseline", "eval-config", "queries"))
GOOD = {"a": ["A"], "b": ["B"], "c": ["C"], "d": ["D"]}
RETRIEVER = """
    import json, time

    def search(case):
        print("noise")
        found = json.load(open("answers.json"))[case.id]
        if found == "hang":
            time.sleep(60)
        if found == "raise":
            raise RuntimeError("the index is gone")
        return found
"""


@pytest.fixture(autouse=True)
def benchmark(isolated):
    cases = [
        {"id": id, "tool": "search", "query": id, "relevant": found, "must_not_return": ["OLD"]}
        | {"category": "first" if id < "c" else "second"}
        for id, found in GOOD.items()
    ]
    write(QUERIES, json.dumps(cases))
    write("search.py", RETRIEVER)
    perfect = {"p_at_1": 1, "r_at_5": 1}
    write(BASELINE, json.dumps({"overall": perfect, "by_category": {"first": perfect}}))
    configure(0.3, overall={"r_at_5": 0.5, "p_at_1": 0.7})


def configure(tolerance, **floors):
    write(CONFIG, json.dumps({"tolerance": tolerance, "floors": floors}))


def run(*args, env=None, **answers):
    write("answers.json", json.dumps(GOOD | answers))
    return trialrun("retrieval", "--retriever", "search.py:search", *args, env=env)


def failures(done):
    assert done.returncode == 1, done.stdout + done.stderr
    return done.stdout.partition("\n\n")[0].splitlines()


def test_a_pass_prints_one_line_and_stores_no_run():
    done = run("--check")
    assert (done.returncode, done.stdout) == (0, "trialrun retrieval: gate PASS\n")
    assert not Path(".trialrun").exists()


def test_a_hard_negative_fails_and_is_named():
    done = run("--check", b=["B", "OLD"])
    assert failures(done) == [
        "FAIL [negative_violations] overall.negative_violations: limit 0, current 1"
    ]
    assert 'b "b" returned OLD' in done.stdout
    listed = "  b (search): returned ['OLD'] in top-5 [returned=['B', 'OLD']]\n"
    assert run(b=["B", "OLD"]).stdout.endswith(f"Violations\n{listed}")


def test_a_floor_and_the_tolerance_each_fail_alone():
    configure(0.3, overall={"p_at_1": 0.9})
    assert failures(run("--check", a=[])) == [
        "FAIL [floor] overall.p_at_1: floor 0.900000, current 0.750000"
    ]
    configure(0.2, overall={"p_at_1": 0.5})
    assert failures(run("--check", a=[])) == [
        "FAIL [regression] overall.p_at_1: baseline 1.000000, current 0.750000"
    ]


def test_failures_come_in_a_fixed_order():
    groups = {"gone": {"p_at_1": 0.1}, "first": {"r_at_5": 0.1}}
    configure(0.1, by_category=groups, overall={"r_at_5": 0.8, "p_at_1": 0.1})
    assert failures(run("--check", a=["OLD"])) == [
        "FAIL [negative_violations] overall.negative_violations: limit 0, current 1",
        "FAIL [regression] overall.p_at_1: baseline 1.000000, current 0.750000",
        "FAIL [floor] overall.r_at_5: floor 0.800000, current 0.750000",
        "FAIL [regression] overall.r_at_5: baseline 1.000000, current 0.750000",
        "FAIL [regression] by_category.first.r_at_5: baseline 1.000000, current 0.500000",
        "FAIL [floor] by_category.gone.p_at_1: floor 0.100000, current 0.000000",
    ]


@pytest.mark.parametrize("mode", ["--check", "--update-baseline", "--per-query"])
def test_a_retriever_that_raises_exits_3_and_leaves_no_zero(mode):
    before = BASELINE.read_bytes()
    done = run(mode, "--json", "card.json", a="raise")
    assert done.returncode == 3
    assert "the index is gone" in done.stderr
    assert BASELINE.read_bytes() == before
    metrics = json.loads(Path("card.json").read_text())["metrics"]
    assert set(metrics["overall"].values()) == {None}
    assert metrics["by_category"]["second"]["p_at_1"] == 1


def test_a_failure_at_best_outranks_a_broken_query_and_a_hang_is_ended():
    assert failures(run("--check", a="raise", b=["OLD"]))[0].startswith("FAIL [negative")
    assert run("--check", "--timeout", 0.5, a="hang").returncode == 3


def test_with_no_config_every_overall_metric_is_held():
    CONFIG.unlink()
    assert run("--update-baseline").returncode == 0
    done = run("--check", a=["X", "Y", "Z", "A"])
    assert [line.split()[2] for line in failures(done)] == [
        f"overall.{name}:" for name in ("p_at_1", "p_at_3", "r_at_1", "r_at_3")
    ]
    assert "no floors" in done.stderr


def test_a_floored_metric_joins_the_baseline_and_is_undecided_until_then():
    configure(0, overall={"mrr": 0.5})
    done = run("--check")
    assert done.returncode == 3
    assert "overall.mrr: the baseline lacks it" in done.stdout
    run("--update-baseline")
    assert failures(run("--check", a=["X", "A"])) == [
        "FAIL [regression] overall.mrr: baseline 1.000000, current 0.875000"
    ]


@pytest.mark.parametrize(
    ("args", "words"),
    [
        (["--check", "--baseline", "none.json"], "there is no baseline"),
        (["--check", "--config", "none.json"], "no such file"),
        (["--check", "--config", ""], "is empty"),
        (["--check", "--update-baseline"], "exclude"),
        (["--json", BASELINE], "would overwrite"),
        (["--junit", CONFIG], "would overwrite"),
        (["--markdown", QUERIES], "would overwrite"),
        (["--update-baseline", "--baseline", QUERIES], "would overwrite"),
        (["--update-baseline", "--baseline", "n.json", "--json", "n.json"], "would overwrite"),
        (["--update-baseline", "--queries", CONFIG], "no cases"),
        (["--update-baseline", "--root", "nowhere"], "nowhere"),
        (["--qrels", "q"], "go together"),
    ],
)
def test_bad_usage_exits_2_and_changes_no_file(args, words):
    before = [path.read_bytes() for path in (BASELINE, CONFIG, QUERIES)]
    done = run(*args, a=[])
    assert (done.returncode, done.stdout) == (2, "")
    assert words in done.stderr
    assert [path.read_bytes() for path in (BASELINE, CONFIG, QUERIES)] == before


def test_the_problems_of_all_three_files_come_at_once():
    for path in (BASELINE, CONFIG, QUERIES):
        path.write_text("{")
    done = run("--check")
    assert (done.returncode, done.stderr.count("not valid JSON")) == (2, 3)


def test_an_id_outside_the_corpus_draws_a_warning_and_no_report_joins_the_corpus():
    for name in ("A", "B", "C", "OLD"):
        write(f"eval/corpus/{name}.md", "# Title")
    done = run()
    assert done.returncode == 0
    assert "Warning: query d: the relevant id 'D' is not in the corpus" in done.stderr
    assert run("--markdown", "eval/corpus/A.md").returncode == 2


def test_the_shared_reports_give_a_verdict_only_with_check():
    def reported(*args, **answers):
        run(*args, "--junit", "r.xml", "--markdown", "r.md", **answers)
        verdict = ElementTree.parse("r.xml").find(".//property[@name='verdict']").get("value")
        return verdict, Path("r.md").read_text(encoding="utf-8").splitlines()[0][-4:]

    assert reported() == ("not_run", " run")
    assert reported("--check") == ("pass", "pass")
    assert reported("--check", a=["OLD"]) == ("fail", "fail")


def test_a_secret_that_a_retriever_returns_reaches_no_report():
    secret = "hunter2-hunter2"
    reports = ["--junit", "r.xml", "--markdown", "r.md", "--html", "r.html"]
    done = run("--json", *reports, env={"MY_KEY": secret}, a=[secret])
    page = Path("r.html").read_text("utf-8")
    assert "redacted:MY_KEY" in page
    assert secret not in page
    assert json.loads(done.stdout)["per_query"][0]["returned"] == ["[redacted:MY_KEY]"]
    assert secret not in done.stderr + Path("r.xml").read_text() + Path("r.md").read_text("utf-8")


def test_a_trec_run_has_the_same_gate_and_reports():
    write("qrels", "1 0 A 1\n2 0 B 1\n")
    write("good", "1 Q0 A 1 2 t\n2 Q0 B 1 2 t\n")
    write("bad", "1 Q0 A 1 2 t\n2 Q0 X 1 2 t\n")
    write("c.json", '{"tolerance": 0.1}')

    def trec(file, *args):
        return trialrun("retrieval", "--qrels", "qrels", "--run", file, "--config", "c.json", *args)

    assert "baseline of a query set" in trec("good", "--update-baseline").stderr
    assert trec("good", "-m", "P@1", "--update-baseline", "--baseline", "b.json").returncode == 0
    assert trec("good", "--check", "--baseline", "b.json").returncode == 0
    done = trec("bad", "--check", "--baseline", "b.json", "--junit", "r.xml")
    assert failures(done) == ["FAIL [regression] overall.P@1: baseline 1.000000, current 0.500000"]
    assert "  2 scored 0.000" in done.stdout
    assert ElementTree.parse("r.xml").getroot().get("failures") == "2"


@pytest.mark.parametrize(
    ("args", "answers", "words"),
    [
        (["--check"], {"b": ["B", "OLD"]}, "Failed: search returned documents that it must not"),
        (["--check"], {"a": [], "b": []}, "Failed: search results are below the quality"),
        (["--check"], {"a": "raise"}, "Undecided: the retriever broke on 1 of 4 queries."),
        ([], {}, "Undecided: the queries were scored, but not judged. Add --check"),
    ],
)
def test_the_headline_speaks_of_search(args, answers, words):
    run(*args, "--markdown", "report.md", **answers)
    assert words in Path("report.md").read_text(encoding="utf-8").replace("\\", "")


@pytest.mark.parametrize("key", ["should_not_return", "neverReturn", "irrelevant", "blocked_ids"])
def test_hard_negatives_under_another_name_are_refused(key):
    cases = json.loads(QUERIES.read_text())
    del cases[0]["must_not_return"]
    write(QUERIES, json.dumps([cases[0] | {key: ["OLD"], "notes": ["mine"]}, *cases[1:]]))
    done = run("--check", a=["A", "OLD"])
    assert done.returncode == 2
    assert key in done.stderr
    assert "notes" not in done.stderr


def test_the_baseline_does_not_replace_the_default_env_file():
    write(".env", "COLOUR=red\n")
    assert run("--update-baseline", "--baseline", ".env").returncode == 2
    assert Path(".env").read_text() == "COLOUR=red\n"


def test_per_query_figures_are_printed_beside_a_new_baseline():
    printed = run("--update-baseline", "--per-query").stdout
    assert "By query" in printed
    assert "baseline updated" in printed


def test_an_async_retriever_may_return_a_generator():
    write("lazy.py", "async def search(case):\n    return (id for id in [case.id.upper()])\n")
    assert trialrun("retrieval", "--retriever", "lazy.py:search", "--check").returncode == 0


def test_the_headline_counts_broken_queries_beyond_the_gated_category():
    configure(0.3, negative_violations=2, by_category={"first": {"p_at_1": 0.9}})
    run("--check", "--markdown", "report.md", a="raise", d="raise")
    assert "broke on 2 of 4 queries" in Path("report.md").read_text(encoding="utf-8")

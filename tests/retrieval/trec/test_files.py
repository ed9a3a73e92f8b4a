import gzip
import hashlib
import os
import threading
import tracemalloc
from pathlib import Path

import pytest
import pytrec_eval
from hypothesis import given
from hypothesis import strategies as st

from trialrun import ConfigError
from trialrun.inputs import streams
from trialrun.measures.ranking import parse_measure
from trialrun.retrieval.trec import groups, scoring
from trialrun.retrieval.trec.scoring import score_run

QRELS = "q1 0 a 1\nq1 0 b 0\nq2 0 é 2\n"
RUN = "q1 Q0 b 1 2.5 t\nq1 Q0 a 2 1.5 t\nq2 Q0 é 1 9 t\n"
EXPECTED = {"q1": {"RR": 0.5}, "q2": {"RR": 1.0}}


def scored(qrels=QRELS, run=RUN, measures=("RR",)):
    for name, content in {"qrels": qrels, "run": run}.items():
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return score_run("qrels", "run", measures)


FAMILIES = {"P": "P", "R": "recall", "nDCG": "ndcg_cut", "AP": "map_cut", "Success": "success"}
NAMES = {"AP": "map", "RR": "recip_rank", "nDCG": "ndcg", "Rprec": "Rprec", "Bpref": "bpref"} | {
    f"{ours}@{k}": f"{theirs}_{k}" for ours, theirs in FAMILIES.items() for k in (1, 3, 10)
}
DOCUMENTS = st.sampled_from(["a", "B", "b", "d1", "d10", "d2", "9", "10", "é", "文", "x_y", "z#1"])
# Some differ only in double precision, and so tie.
SCORES = st.sampled_from([0.0, -0.0, 1.0, 1 + 1e-9, 1e-60, -2.5, 1e200, 1e300]) | st.floats(-9, 9)


def by_query(values):
    documents = st.dictionaries(DOCUMENTS, values, min_size=1)
    return st.dictionaries(st.sampled_from(["q1", "q2", "q3", "q4"]), documents)


@pytest.mark.parametrize("scatter", [False, True])
@given(qrels=by_query(st.integers(-2, 4)), run=by_query(SCORES), rng=st.randoms())
def test_agrees_with_pytrec_eval(monkeypatch, scatter, qrels, run, rng):
    monkeypatch.setattr(streams, "PIECE_SIZE", rng.choice([1, 60, 4096]))
    monkeypatch.setattr(groups, "HELD_LINES", rng.choice([1, 7, 1000]))
    qrels, run = qrels | {"q0": {"a": 1}}, run | {"q0": {"a": 1.0, "b": 1.0}}
    judgements = [f"{q} 0 {doc} {grade}" for q in qrels for doc, grade in qrels[q].items()]
    lines = [f"{q} Q0 {doc} 0 {score!r} t" for q in run for doc, score in run[q].items()]
    if scatter:
        rng.shuffle(lines)
    ours = scored("\n".join(judgements), "\n".join(lines), [*NAMES, "RR@3"])

    # pytrec_eval can crash on a query whose grades are all negative. This document changes nothing.
    padded = {q: g if max(g.values()) >= 0 else g | {"unreturned": 0} for q, g in qrels.items()}
    theirs = pytrec_eval.RelevanceEvaluator(padded, set(NAMES.values())).evaluate(run)
    assert list(ours.per_query) == sorted(qrels)
    for query, values in ours.per_query.items():
        expected = {name: theirs[query][key] if query in run else 0 for name, key in NAMES.items()}
        expected["RR@3"] = expected["RR"] if expected["RR"] > 0.3 else 0
        assert values == pytest.approx(expected)
    for name, key in NAMES.items():
        mean = sum(row[key] for row in theirs.values()) / len(qrels)
        assert ours.overall[name] == pytest.approx(mean)


@given(ranked=st.lists(DOCUMENTS, min_size=1, unique=True), qrels=by_query(st.integers(0, 4)))
def test_measures_of_a_list_agree_with_pytrec_eval(ranked, qrels):
    qrels = qrels | {"q0": {"a": 1}}
    run = {query: {doc: -float(rank) for rank, doc in enumerate(ranked)} for query in qrels}
    theirs = pytrec_eval.RelevanceEvaluator(qrels, set(NAMES.values())).evaluate(run)
    for query, grades in qrels.items():
        for name, key in NAMES.items():
            assert parse_measure(name)(ranked, grades) == pytest.approx(theirs[query][key])


FORMS = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "joined": lambda text: text.replace("q2", "\ufeffq2"),
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "utf-16": lambda text: text.encode("utf-16"),
    "gzip": lambda text: gzip.compress(text.encode()),
    "gzipped utf-16": lambda text: gzip.compress(text.encode("utf-16")),
    "blank lines": lambda text: "\n" + text.replace("\n", "\n \t\n"),
    "no last line end": str.rstrip,
    "tabs": lambda text: text.replace(" ", "\t "),
    "comment": lambda text: "# made by model 2 today\n" + text,
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_every_form_reads_alike(form):
    scores = scored(form(QRELS), form(RUN))
    assert (scores.per_query, scores.warnings) == (EXPECTED, [])
    for name, found in {"qrels": scores.qrels_hash, "run": scores.run_hash}.items():
        assert found == f"sha256:{hashlib.sha256(Path(name).read_bytes()).hexdigest()}"


@pytest.mark.parametrize("header", ["query-id\tcorpus-id\tscore\n", ""])
def test_reads_beir_judgements(header):
    assert scored(header + "q1\ta\t1\nq1\ta\t1\nq2\té\t2.0\n").per_query == EXPECTED


@pytest.mark.parametrize("separator", ";,\t")
def test_judgements_from_a_spreadsheet(separator):
    table = "Round 1;;;\nScore;Query ID;Corpus-ID;Note\n1;q1;a;\n;;;\n2;q2;é;so so\n"
    table = table.replace(";", separator)
    scores = scored(table.encode("cp1252"))
    assert scores.per_query == EXPECTED
    encoding, title = scores.warnings
    assert "read as Windows-1252" in encoding
    assert 'as a title: "Round 1"' in title


def test_limits_on_a_run(monkeypatch):
    monkeypatch.setattr(groups, "MAX_RESULTS", 4000)
    with pytest.raises(ConfigError, match=r"run:4001: .* over 4,000 lines"):
        scored(run=LONG)
    monkeypatch.setattr(scoring, "MAX_RUN_BYTES", 50_000)
    with pytest.raises(ConfigError, match="over the limit of 50,000 bytes"):
        scored(run=gzip.compress(LONG.encode()))


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs a named pipe")
def test_a_scattered_run_can_come_from_a_pipe():
    Path("qrels").write_bytes(QRELS.encode())
    os.mkfifo("pipe")
    run = (RUN + "q1 Q0 c 3 7 t\n").encode()
    threading.Thread(target=Path("pipe").write_bytes, args=[run], daemon=True).start()
    assert score_run("qrels", "pipe", ["RR"]).per_query["q1"] == {"RR": 1 / 3}


LONG = "".join(f"q3 Q0 d{number} 1 1 t\n" for number in range(5000))
REFUSED = {
    "nan": ({"run": RUN + "q2 Q0 x 2 NaN t\n"}, 'run:4: the score is "NaN"'),
    "comma": ({"run": LONG + "q2 Q0 x 2 1,5 t\n"}, 'run:5001: the score is "1,5"'),
    "underscore": ({"run": "q1 Q0 x 2 1_5 t\n"}, "run:1: the score"),
    "short": ({"run": RUN + "\nq2 Q0 x 2\n"}, "run:5: this line has 4 fields"),
    "short, then long": ({"run": "q1 Q0 a 1 2\nq1 Q0 b 2 1 3 t\n"}, "run:1: this line has 5"),
    "repeat": ({"run": RUN + "q2 Q0 é 2 1 t\n"}, "run:4: document .* on line 3 too"),
    "far repeat": ({"run": RUN + LONG + "q1 Q0 a 9 0 t\n"}, "run:5004: document .* line 2 too"),
    "cyrillic": (
        {"run": RUN.replace("é", "неизвестнаяошибка" * 3).encode("cp1251")},
        "run:3: this is not UTF-8",
    ),
    "mixed": ({"run": (RUN + LONG).encode() + b"q2 Q0 caf\xe9 1 1 t"}, "mixes UTF-8"),
    "long line": ({"run": RUN + "x" * 2**21}, "run:4: this line is over 1 MiB"),
    "late header": ({"qrels": "q1,a,1\nquery-id,corpus-id,score\nq2,é,1"}, "may be data"),
    "blank cell": ({"qrels": "query-id;corpus-id;score\nq1 a;;1"}, "qrels:2: this line has"),
    "nul": ({"run": RUN + "\0\0"}, "run:4: this is not UTF-8"),
    "cut gzip": ({"run": gzip.compress(RUN.encode())[:-9]}, "run: this gzip file is damaged"),
    "cut utf-16": ({"run": RUN.encode("utf-16")[:-1]}, "run: this cannot be read as text"),
    "empty run": ({"run": ""}, "run: this run lists no documents"),
    "strangers": ({"run": LONG}, "run: none of its queries"),
    "swapped": ({"qrels": RUN, "run": QRELS}, "qrels:1: this line has 6 fields"),
    "conflict": ({"qrels": QRELS + "q1 0 a 2\n"}, "qrels:4: .* an earlier line gives it 1"),
    "fraction": ({"qrels": "q1 0 a 0.5\n"}, "qrels:1: the grade"),
    "no grade": ({"qrels": QRELS + "q1\t0\t7\n"}, "qrels:4: this line has 3 fields"),
    "nothing relevant": ({"qrels": "q1 0 a 0\n"}, "qrels: no document is judged relevant"),
    "measure": ({"measures": ["map"]}, "Did you mean 'AP'"),
    "no measure": ({"measures": []}, "no measure"),
}


@pytest.mark.parametrize(("files", "message"), REFUSED.values(), ids=REFUSED)
def test_bad_input_is_refused_with_its_place(files, message):
    with pytest.raises(ConfigError, match=message):
        scored(**files)


@pytest.mark.parametrize(("path", "message"), [("absent", "no such file"), (".", "a folder")])
def test_a_path_that_is_no_file_is_refused(path, message):
    with pytest.raises(ConfigError, match=message):
        score_run(path, path)


def test_only_judged_queries_are_in_the_mean():
    scores = scored(QRELS + "q8 0 a 1\nq9 0 a 0\n", RUN + LONG + "q9 Q0 a 1 1 t\n")
    assert scores.overall == {"RR": 1.5 / 4}
    assert scores.warnings == [
        '1 query is in the run but not judged, and so left out: "q3"',
        '1 query is judged but not in the run, and so scored 0: "q8"',
        '1 query is without a relevant document, and so scored 0: "q9"',
    ]


def test_a_scattered_run_is_never_held_whole(monkeypatch):
    monkeypatch.setattr(groups, "HELD_LINES", 1000)
    lines = (f"q{query} Q0 d{rank} 0 {-rank} t\n" for rank in range(500) for query in range(100))
    Path("run").write_text("".join(lines))
    Path("qrels").write_text("q7 0 d399 1\n")
    tracemalloc.start()
    try:
        assert score_run("qrels", "run", ["RR"]).overall == {"RR": 1 / 400}
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    # These 50,000 lines take about 6 MB when they are all held.
    assert peak < 2_500_000


def test_quotes_that_a_spreadsheet_put_around_ids_are_no_part_of_them():
    Path("qrels").write_text('query-id\tcorpus-id\tscore\n"q1"\t"d1"\t1\n')
    Path("run").write_text("q1 Q0 d1 1 2.0 tag\n")
    assert score_run("qrels", "run", ["RR"]).overall == {"RR": 1.0}


def test_words_after_the_tag_are_ignored_with_one_warning():
    result = scored(run=RUN.replace(" t\n", " bm25 k1=0.9\n"))
    assert result.per_query == EXPECTED
    assert ["sixth field" in warning for warning in result.warnings] == [True]
    with pytest.raises(ConfigError, match="7 fields"):
        scored(run="q1 Q0 a b 1 2.5 t\n")


@pytest.mark.parametrize(
    "qrels",
    [
        "first query\t0\tUser Guide.md\t1\n",
        "first query\tUser Guide.md\t1\r\n",
        "query-id\tcorpus-id\tscore\nfirst query\tUser Guide.md\t1\n",
        "query-id,corpus-id,score\nfirst query,User Guide.md,1\n",
    ],
)
def test_ids_hold_spaces_between_tabs(qrels):
    run = "first query\tQ0\tUser\t1\t2\tt\nfirst query\tQ0\tUser Guide.md\t2\t1\tt\n"
    assert scored(qrels, run).per_query == {"first query": {"RR": 0.5}}

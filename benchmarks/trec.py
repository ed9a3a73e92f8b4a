"""Takes five measures of a run of 7,000 queries x 1,000 documents, beside pytrec_eval.

Run it with `python benchmarks/trec.py`, on Linux or macOS. Each side is a whole process that starts
from the files. `--scattered` adds the same run with its queries interleaved.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

DEPTH = 1000
MEASURES = {
    "AP": "map",
    "RR": "recip_rank",
    "P@10": "P_10",
    "R@100": "recall_100",
    "nDCG@10": "ndcg_cut_10",
}
PYTREC_EVAL = """
import json, sys, pytrec_eval
with open("qrels.txt") as qrels, open("run.txt") as run:
    evaluator = pytrec_eval.RelevanceEvaluator(pytrec_eval.parse_qrel(qrels), set(sys.argv[1:]))
    rows = evaluator.evaluate(pytrec_eval.parse_run(run)).values()
print(json.dumps({name: sum(row[name] for row in rows) / len(rows) for name in sys.argv[1:]}))
"""


class Usage(NamedTuple):
    output: dict
    cpu: float
    wall: float
    megabytes: float


def document(query: int, rank: int) -> int:
    return (query * 104_729 + rank * 7_919) % 8_841_823


def run_line(query: int, rank: int) -> str:
    # Every tenth document ties with the next.
    score = 40 - (rank - (rank % 10 == 1)) * 0.0317 + query % 97 / 89
    return f"{query} Q0 {document(query, rank)} {rank} {score:.6f} bm25\n"


def write_files(folder: Path, queries: int, scattered: bool) -> None:
    ids, ranks, rng = range(100_000, 100_000 + queries), range(1, DEPTH + 1), random.Random(0)
    with open(folder / "qrels.txt", "w") as qrels:
        for query in ids:
            for rank in sorted({int(2000 ** rng.random()) for _ in range(5)}):
                qrels.write(f"{query} 0 {document(query, rank)} {rng.randrange(4)}\n")
    with open(folder / "run.txt", "w") as run:
        run.writelines(run_line(query, rank) for query in ids for rank in ranks)
    if scattered:
        with open(folder / "scattered.txt", "w") as run:
            run.writelines(run_line(query, rank) for rank in ranks for query in ids)


def measured(label: str, arguments: list[str], folder: Path) -> Usage:
    started = time.perf_counter()
    with subprocess.Popen(
        [sys.executable, *arguments], cwd=folder, stdout=subprocess.PIPE
    ) as child:
        output = child.stdout.read()
        _, status, used = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"{label} failed")
    megabytes = used.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    cpu, wall = used.ru_utime + used.ru_stime, time.perf_counter() - started
    print(f"{label:20} {cpu:5.1f} s of CPU  {wall:5.1f} s in all  {megabytes:6,.0f} MB at peak")
    return Usage(json.loads(output), cpu, wall, megabytes)


def trialrun(label: str, run: str, folder: Path, oracle: Usage) -> Usage:
    command = ["-m", "trialrun", "retrieval", "--qrels", "qrels.txt", "--run", run]
    options = [part for name in MEASURES for part in ("-m", name)]
    usage = measured(label, [*command, *options, "--json"], folder)
    for ours, theirs in MEASURES.items():
        if abs(usage.output["metrics"]["overall"][ours] - oracle.output[theirs]) > 1e-6:
            sys.exit(f"{label} and pytrec_eval disagree on {ours}")
    return usage


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--queries", type=int, default=7000)
    parser.add_argument("--scattered", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_files(folder, options.queries, options.scattered)
        theirs = measured("pytrec_eval", ["-c", PYTREC_EVAL, *MEASURES.values()], folder)
        ours = trialrun("trialrun", "run.txt", folder, theirs)
        if options.scattered:
            trialrun("trialrun, scattered", "scattered.txt", folder, theirs)
    print(
        f"The five means agree. trialrun took {ours.cpu / theirs.cpu:.0%} of pytrec_eval's "
        f"CPU time and {ours.megabytes / theirs.megabytes:.1%} of its memory."
    )


if __name__ == "__main__":
    main()

"""Times 1,000 queries over 10,000 Markdown files with the built-in retriever, as a whole process.

Run it with `python benchmarks/markdown_search.py`. Words follow Zipf's law, and each query is two
to four words of one document. A run of one query shows what reading and indexing cost.
"""

import json
import random
import subprocess
import sys
import tempfile
import time
from itertools import accumulate
from pathlib import Path

import psutil

DOCUMENTS, QUERIES, VOCABULARY, WORDS_EACH = 10_000, 1000, 30_000, 200


def write_corpus(folder: Path) -> list[dict[str, object]]:
    """Returns the queries."""
    chance = random.Random(0)
    letters = "abcdefghijklmnopqrstuvwxyz"
    words = ["".join(chance.choices(letters, k=chance.randint(3, 10))) for _ in range(VOCABULARY)]
    weights = list(accumulate(1 / rank for rank in range(1, VOCABULARY + 1)))
    queries: list[dict[str, object]] = []
    for number in range(DOCUMENTS):
        text = chance.choices(words, cum_weights=weights, k=WORDS_EACH)
        body = "\n".join(" ".join(text[at : at + 12]) for at in range(8, WORDS_EACH, 12))
        path = folder / f"area-{number % 50}" / f"note-{number}.md"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(
            f"---\nid: DOC-{number}\ntype: decision\ntags: [{text[0]}, {text[1]}]\n---\n"
            f"# {' '.join(text[2:6])}\n\n## {' '.join(text[6:8])}\n\n{body}\n\n"
            f"## Related Decisions\n\n- DOC-{number + 1}\n"
        )
        if number % (DOCUMENTS // QUERIES) == 0:
            is_related = len(queries) % 10 == 0
            asked = " ".join(chance.sample(text, chance.randint(2, 4)))
            queries.append(
                {
                    "id": f"Q{number}",
                    "tool": "get_related" if is_related else "search_artifacts",
                    "query": f"DOC-{number + 1}" if is_related else asked,
                    "category": "lookup",
                    "relevant": [f"DOC-{number}"],
                }
            )
    return queries


def timed_run(folder: Path, queries: list[dict[str, object]]) -> tuple[float, float]:
    """Seconds on the clock, and of CPU."""
    (folder / "queries.json").write_text(json.dumps(queries))
    options = ["--root", "corpus", "--queries", "queries.json", "--json", "scorecard.json"]
    before, started = psutil.Process().cpu_times(), time.perf_counter()
    command = [sys.executable, "-m", "trialrun", "retrieval", *options]
    subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
    elapsed, after = time.perf_counter() - started, psutil.Process().cpu_times()
    scored = json.loads((folder / "scorecard.json").read_text())["per_query"]
    returned = {entry["id"]: entry["returned"] for entry in scored}
    if not all(query["relevant"][0] in returned[query["id"]] for query in queries):
        sys.exit("a query did not find the document that it was drawn from")
    user = after.children_user - before.children_user
    return elapsed, user + after.children_system - before.children_system


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        queries = write_corpus(Path(name) / "corpus")
        _, cpu_of_one = timed_run(Path(name), queries[1:2])
        elapsed, cpu = timed_run(Path(name), queries)
    print(f"{QUERIES:,} queries over {DOCUMENTS:,} files: {elapsed:.1f} s ({cpu:.1f} s of CPU)")
    print(f"That is {cpu / cpu_of_one:.1f} times the CPU of one query ({cpu_of_one:.1f} s).")


if __name__ == "__main__":
    main()

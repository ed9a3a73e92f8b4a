"""Times an agent that is bound by CPU, in one process and on two workers, as whole commands.

Run it with `python benchmarks/cluster.py [CASES]`, on an idle machine with two cores or more. The
Dask cluster is started beforehand, on 127.0.0.1. Connecting to it and sending the code are timed.
"""

import json
import logging
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from distributed import LocalCluster

CASES = 240
TARGET = 1.6
AGENT = """
def run(text):
    value = int(text)
    for step in range(3_000_000):
        value = (value * 31 + step) % 1_000_003
    return f"done {value}"
"""
SUITE = """
trialrun: 1
suite: cpu
agent: {python: "agent.py:run"}
dataset: cases.jsonl
expect: {output: {contains: [done]}}
"""


def timed(folder: Path, *options: str) -> tuple[float, list[str]]:
    command = [sys.executable, "-m", "trialrun", "test", "--json", ".out.json", *options]
    started = time.perf_counter()
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    seconds = time.perf_counter() - started
    trials = json.loads((folder / ".out.json").read_text())["suites"][0]["trials"]
    return seconds, [trial["output"] for trial in trials]


def two_workers() -> LocalCluster:
    return LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        silence_logs=logging.CRITICAL,
    )


def main() -> None:
    cases = int(sys.argv[1]) if len(sys.argv) > 1 else CASES
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "agent.py").write_text(AGENT)
        (folder / "trialrun.yaml").write_text(SUITE)
        rows = (json.dumps({"name": f"case-{n}", "input": str(n)}) + "\n" for n in range(cases))
        (folder / "cases.jsonl").write_text("".join(rows))
        # One at a time is its quickest: threads would only fight over the interpreter.
        alone, expected = timed(folder, "--concurrency", "1")
        print(f"{cases} trials on {os.cpu_count()} cores. The target is {TARGET}x.")
        print(f"{'one process':<18}{alone:6.1f} s")
        results = {"--cluster local": timed(folder, "--cluster", "local", "--concurrency", "2")}
        with two_workers() as cluster:
            results["two Dask workers"] = timed(folder, "--cluster", cluster.scheduler_address)
        for label, (seconds, answers) in results.items():
            if answers != expected:
                sys.exit(f"{label} gave other answers.")
            print(f"{label:<18}{seconds:6.1f} s  {alone / seconds:.2f}x")


if __name__ == "__main__":
    main()

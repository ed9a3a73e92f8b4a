"""What trialrun adds to the calls that it makes, beside a bare aiohttp loop and pydantic-evals.

Run it with `python benchmarks/overhead.py [throughput] [latency] [start-up] [scale]` on a quiet
Linux or macOS machine, after `pip install pydantic-evals openai`. Each case comes from a dataset,
makes one call to a loopback echo server, and has three text checks. Results are stored. Whole
processes are timed, in turns, and each figure is a median. It exits 1 if a target is missed.
"""

import argparse
import json
import os
import platform
import shutil
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections.abc import Iterable, Iterator, Mapping
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

PARTS = Path(__file__).resolve().parent / "overhead_parts"
TRIALRUN = str(Path(sysconfig.get_path("scripts"), "trialrun"))
CONCURRENCY = 64
SUITE = """
trialrun: 1
suite: overhead
providers: {openai: {baseUrl: "URL"}}
models: [{model: gpt-4o-mini}]
dataset: cases.jsonl
expect: {output: {contains: ["{{expected}}"], notContains: [error], regex: '\\d+'}}
"""
SCRIPTED = """
trialrun: 1
suite: scripted
tests: [{input: Hello, script: [{replies: Hello to you.}], expect: {output: {contains: [Hello]}}}]
"""
ENVIRONMENT = os.environ | {"OPENAI_API_KEY": "not-a-key", "NO_PROXY": "127.0.0.1"}
for name in ("TRIALRUN_HOME", "PYTHONDONTWRITEBYTECODE", "GITHUB_STEP_SUMMARY"):
    ENVIRONMENT.pop(name, None)


class Command(NamedTuple):
    folder: Path
    arguments: list[str]


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float


class Result(NamedTuple):
    what: str
    measured: str
    figure: float
    limit: float
    unit: str = "×"
    at_least: bool = False

    @property
    def holds(self) -> bool:
        return self.figure >= self.limit if self.at_least else self.figure <= self.limit


def run_once(command: Command) -> Cost:
    shutil.rmtree(command.folder / ".trialrun", ignore_errors=True)
    with tempfile.TemporaryFile() as log:
        started = time.perf_counter()
        process = subprocess.Popen(
            command.arguments, cwd=command.folder, env=ENVIRONMENT, stdout=log, stderr=log
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        process.returncode = os.waitstatus_to_exitcode(status)
        # Each exits 0 only if every check of every case passed.
        if process.returncode:
            log.seek(0)
            sys.exit(f"{command.arguments} failed:\n{log.read().decode()[-2000:]}")
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Cost(seconds, usage.ru_utime + usage.ru_stime, peak_bytes / 1e6)


def in_turns(commands: Mapping[str, Command], rounds: int) -> dict[str, Cost]:
    """So that a change in the machine's speed touches each alike. Memory is the highest peak."""
    costs = [{name: run_once(command) for name, command in commands.items()} for _ in range(rounds)]
    return {
        name: Cost(
            statistics.median(cost[name].seconds for cost in costs),
            statistics.median(cost[name].cpu_seconds for cost in costs),
            max(cost[name].megabytes for cost in costs),
        )
        for name in commands
    }


def project(
    top: Path, port: str, cases: int, latency_ms: int = 0, size: int = 0
) -> dict[str, Command]:
    folder, url = (
        top / f"{cases}-{latency_ms}-{size}",
        f"http://127.0.0.1:{port}/{latency_ms}/{size}",
    )
    folder.mkdir()
    (folder / "trialrun.yaml").write_text(SUITE.replace("URL", url))
    with (folder / "cases.jsonl").open("w") as file:
        for n in range(cases):
            row = {"name": f"case-{n}", "input": f"Where is order {n}?", "expected": f"order {n}?"}
            print(json.dumps(row), file=file)
    script = [url, str(CONCURRENCY)]
    commands = {
        "trialrun": [TRIALRUN, "test", "--concurrency", str(CONCURRENCY)],
        "bare": [sys.executable, str(PARTS / "bare_loop.py"), *script],
        "pydantic-evals": [sys.executable, str(PARTS / "with_pydantic_evals.py"), *script],
    }
    return {name: Command(folder, arguments) for name, arguments in commands.items()}


def ratio(what: str, one: Cost, other: Cost, limit: float, *, at_least: bool = False) -> Result:
    measured = f"{one.seconds:.3g} s / {other.seconds:.3g} s"
    measured += f" | {one.cpu_seconds:.3g} s / {other.cpu_seconds:.3g} s"
    return Result(what, measured, one.seconds / other.seconds, limit, at_least=at_least)


def throughput(top: Path, port: str) -> Iterator[Result]:
    costs = in_turns(project(top, port, 10_000), 3)
    ours, theirs = costs["trialrun"], costs["pydantic-evals"]
    yield ratio("10,000 cases: trialrun / bare loop", ours, costs["bare"], 1.6)
    yield ratio("10,000 cases: pydantic-evals / trialrun", theirs, ours, 6, at_least=True)


def latency(top: Path, port: str) -> Iterator[Result]:
    commands = project(top, port, 2000, latency_ms=200)
    costs = in_turns({name: commands[name] for name in ("trialrun", "bare")}, 3)
    yield ratio(
        "2,000 cases at 200 ms: trialrun / bare loop", costs["trialrun"], costs["bare"], 1.1
    )


def start_up(top: Path, port: str) -> Iterator[Result]:
    (folder := top / "scripted").mkdir()
    (folder / "trialrun.yaml").write_text(SCRIPTED)
    commands = {
        "asyncio": Command(folder, [sys.executable, "-c", "import asyncio"]),
        "help": Command(folder, [TRIALRUN, "--help"]),
        "case": Command(folder, [TRIALRUN, "test"]),
    }
    costs = in_turns(commands, 31)
    yield ratio("`--help` / `import asyncio`", costs["help"], costs["asyncio"], 1.5)
    yield ratio("One scripted case / `import asyncio`", costs["case"], costs["asyncio"], 4)


def scale(top: Path, port: str) -> Iterator[Result]:
    commands = {}
    for name, cases in (("small", 10_000), ("large", 100_000)):
        folder, arguments = project(top, port, cases, size=2048)["trialrun"]
        commands[name] = Command(folder, [*arguments, "--json", "out.json", "--junit", "out.xml"])
    costs = in_turns(commands, 1)
    yield ratio("100,000 / 10,000 cases of 2 KB", costs["large"], costs["small"], 11)
    yield Result("100,000 cases of 2 KB: peak memory", " | ", costs["large"].megabytes, 250, " MB")
    (run,) = (commands["large"].folder / ".trialrun" / "runs").glob("*.sqlite")
    share = run.stat().st_size / (100_000 * 2048)
    yield Result("100,000 cases of 2 KB: run file / answers", " | ", share, 1.5)


SECTIONS = {"throughput": throughput, "latency": latency, "start-up": start_up, "scale": scale}


def print_results(results: Iterable[Result]) -> bool:
    """As a table, each row when it is known. Returns whether a target was missed."""
    print("\n| | Measured | CPU time | Result | Target |\n|---|---|---|---|---|")
    missed = False
    for result in results:
        target = f"at {'least' if result.at_least else 'most'} {result.limit:g}{result.unit}"
        figure = f"{result.figure:.3g}{result.unit}{'' if result.holds else ' (missed)'}"
        print(f"| {result.what} | {result.measured} | {figure} | {target} |", flush=True)
        missed |= not result.holds
    return missed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=", ".join(SECTIONS))
    chosen = parser.parse_args().sections or list(SECTIONS)
    if unknown := set(chosen) - SECTIONS.keys():
        parser.error(f"unknown: {', '.join(unknown)}")
    packages = ["trialrun", "aiohttp", *(["pydantic-evals", "openai"] * ("throughput" in chosen))]
    print(f"{os.cpu_count()} cores, {platform.system()}, Python {platform.python_version()}")
    print(", ".join(f"{package} {version(package)}" for package in packages))
    serve = [sys.executable, str(PARTS / "echo_server.py")]
    with (
        tempfile.TemporaryDirectory() as top,
        subprocess.Popen(serve, stdout=subprocess.PIPE) as server,
    ):
        try:
            assert server.stdout is not None
            port = server.stdout.readline().decode().strip()
            missed = print_results(r for name in chosen for r in SECTIONS[name](Path(top), port))
        finally:
            server.terminate()
    sys.exit(missed)


if __name__ == "__main__":
    main()

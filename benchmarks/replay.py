"""What recording and replay cost. Each figure is of whole processes, timed in turns.

Run it with `python benchmarks/replay.py [SECTION...]` after `pip install openai`. The trials are
recorded first, from a stand-in model. It exits 1 if a target is missed.
"""

import json
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from overhead import TRIALRUN, Command, Result, in_turns, print_results, ratio, run_once
from replay_parts.agent import reply_to

from trialrun import HttpRequest, HttpResponse, load_suite

PARTS = Path(__file__).resolve().parent / "replay_parts"
OWN_LOOP = """
trialrun: 1
providers: {openai: {baseUrl: "http://127.0.0.1:1"}}
models: [{model: gpt-4o-mini}]
prompt: {system: You handle refunds for a shop. Look an order up before you refund it.}
tools:
  - {name: lookup, defaultResponse: {status: delivered, total: 49.99}}
  - {name: refund, defaultResponse: {id: R-1}}
dataset: cases.jsonl
expect: {trajectory: {tools: [lookup, refund]}, output: {contains: [Refunded]}}
"""
ON_THE_SDK = """
trialrun: 1
agent: {python: "agent.py:run"}
dataset: cases.jsonl
expect: {output: {contains: [Refunded]}}
"""


def project(top: Path, name: str, suite: str, cases: int, steps: int = 3, size: int = 0) -> Path:
    """In each case the model takes `steps` steps, and each tool's result has `size` bytes."""
    (folder := top / name).mkdir()
    (folder / "trialrun.yaml").write_text(suite)
    shutil.copy(PARTS / "agent.py", folder)
    rows = (json.dumps({"input": f"Refund order {n} {steps} {size}"}) for n in range(cases))
    (folder / "cases.jsonl").write_text("\n".join(rows))
    return folder


def test(folder: Path, *options: str) -> Command:
    return Command(folder, [TRIALRUN, "test", *options])


def own_loop(top: Path) -> Iterator[Result]:
    async def model(request: HttpRequest) -> HttpResponse:
        return HttpResponse(200, {}, json.dumps(reply_to(request.json())).encode())

    new = project(top, "new", OWN_LOOP, 1000)
    assert load_suite(new / "trialrun.yaml").run(mode="record", http=model, store=None).passed
    old = shutil.copytree(new, top / "old")
    run_once(Command(old, [sys.executable, str(PARTS / "as_format_1.py")]))
    costs = in_turns({"new": test(new), "old": test(old)}, 7)
    yield ratio("Replay of 1,000 three-step trials: format 2 / format 1", *costs.values(), 1)


def sdk(top: Path) -> Iterator[Result]:
    folder = project(top, "sdk", ON_THE_SDK, 1000)
    run_once(test(folder, "--record"))
    alone = Command(folder, [sys.executable, "agent.py"])
    costs = in_turns({"replay": test(folder), "stub": test(folder, "--live"), "alone": alone}, 5)
    what = "1,000 trials on the openai SDK: replay / "
    yield ratio(what + "a run on a stub transport", costs["replay"], costs["stub"], 1.3)
    yield ratio(what + "the agent alone on that stub", costs["replay"], costs["alone"], 1.3)


def growth(top: Path) -> Iterator[Result]:
    sizes = []
    for steps in (20, 200):
        folder = project(top, f"steps-{steps}", ON_THE_SDK, 1, steps, 5000)
        cost = run_once(test(folder, "--record"))
        sizes.append(sum(f.stat().st_size for f in folder.glob("*.cassettes/**/*.json")) / 1e6)
    measured = f"{sizes[1]:.3g} MB / {sizes[0]:.3g} MB | "
    yield Result("Cassettes of 200 calls / of 20", measured, sizes[1] / sizes[0], 12)
    yield Result("Recording those 200 calls: peak memory", " | ", cost.megabytes, 250, " MB")

    folder = project(top, "repeats", ON_THE_SDK, 5, 10, 20_000)
    costs = in_turns(
        {n: test(folder, "--rerecord", "--prune", "--repeat", n) for n in ("20", "2")}, 1
    )
    many, few = (cost.cpu_seconds for cost in costs.values())
    yield Result("Recording 20 repeats / 2", f" | {many:.3g} s / {few:.3g} s", many / few, 12)

    folder = project(top, "large", ON_THE_SDK, 1000, 2, 200_000)
    run_once(test(folder, "--record"))
    replayed, live = (run_once(test(folder, mode)).megabytes for mode in ("--replay", "--live"))
    what = "Peak memory: replay of 200 MB of cassettes / the same trials live"
    yield Result(what, f"{replayed:.0f} MB / {live:.0f} MB | ", replayed / live, 1.25)


SECTIONS = {"own-loop": own_loop, "sdk": sdk, "growth": growth}

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as top:
        chosen = [SECTIONS[name] for name in sys.argv[1:] or SECTIONS]
        sys.exit(print_results(result for section in chosen for result in section(Path(top))))

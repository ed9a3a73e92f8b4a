"""Times the replay of 1,000 recorded three-step trials of a model suite, as a whole process.

Run it with `python benchmarks/replay.py`. The trials are recorded first, from a stand-in model.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from trialrun import HttpRequest, HttpResponse, load_suite

TRIALS = 1000
SUITE = """
trialrun: 1
suite: replay
providers: {openai: {baseUrl: "http://127.0.0.1:1"}}
models: [{model: gpt-4o-mini}]
prompt: {system: You handle refunds for a shop. Look an order up before you refund it.}
tools:
  - {name: lookup, defaultResponse: {status: delivered, total: 49.99}}
  - {name: refund, defaultResponse: {id: R-1}}
dataset: cases.jsonl
expect: {trajectory: {tools: [lookup, refund]}, output: {contains: [Refunded]}}
"""


async def stand_in_model(request: HttpRequest) -> HttpResponse:
    step = sum(message["role"] == "tool" for message in request.json()["messages"])
    message = {"role": "assistant", "content": "Refunded."}
    if step < 2:
        function = {"name": ("lookup", "refund")[step], "arguments": '{"order": "7"}'}
        call = {"id": f"call_{step}", "type": "function", "function": function}
        message = {"role": "assistant", "content": None, "tool_calls": [call]}
    choice = {"message": message, "finish_reason": "tool_calls" if step < 2 else "stop"}
    body = {"choices": [choice], "usage": {"prompt_tokens": 90, "completion_tokens": 12}}
    return HttpResponse(200, {}, json.dumps(body).encode())


def best_of_five(arguments: list[str], folder: str) -> float:
    times = []
    for _ in range(5):
        started = time.perf_counter()
        subprocess.run([sys.executable, *arguments], cwd=folder, check=True, capture_output=True)
        times.append(time.perf_counter() - started)
    return min(times)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "trialrun.yaml").write_text(SUITE)
        rows = (json.dumps({"input": f"Refund order {number}"}) for number in range(TRIALS))
        Path(folder, "cases.jsonl").write_text("\n".join(rows))
        suite = load_suite(Path(folder, "trialrun.yaml"))
        assert suite.run(mode="record", http=stand_in_model, store=None).passed
        replay = best_of_five(["-m", "trialrun", "test", "--replay"], folder)
        start_up = best_of_five(["-c", "import asyncio"], folder)
    print(f"{TRIALS:,} trials replayed in {replay:.2f} s")
    print(f"{replay / start_up:.0f} times `python -c 'import asyncio'` ({start_up:.3f} s)")


if __name__ == "__main__":
    main()

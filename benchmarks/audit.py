"""Times `trialrun audit` of one trial, and fails if 40 calls take over 10 times as long as 10.

Run: python benchmarks/audit.py
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

LIMIT, TRIES = 10, 3
AGENT = """
def run(calls, trial):
    trial.declare_tools(["lookup"])
    for at in range(int(calls)):
        trial.record_tool_call("lookup", {"order": f"A{at}", "full": True}, {"status": "sent"})
    return "All were sent."
"""


def trialrun(folder, *args):
    start = time.perf_counter()
    command = [sys.executable, "-m", "trialrun", *args]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return time.perf_counter() - start


def seconds(calls):
    case = {"name": "orders", "input": str(calls), "expect": {"toolCalls": [{"tool": "lookup"}]}}
    suite = {"trialrun": 1, "agent": {"python": "agent.py:run"}, "tests": [case]}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "agent.py").write_text(AGENT)
        Path(folder, "trialrun.yaml").write_text(json.dumps(suite))
        trialrun(folder, "test")
        best = min(trialrun(folder, "audit") for _ in range(TRIES))
    print(f"{calls:3} calls: {best:.2f} s")
    return best


if __name__ == "__main__":
    taken = {calls: seconds(calls) for calls in (1, 10, 20, 40)}
    print(f"40 calls take {taken[40] / taken[10]:.1f} times as long as 10")
    sys.exit(taken[40] > LIMIT * taken[10])

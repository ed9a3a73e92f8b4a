"""Replays a real agent, then seeds a bug in a copy of its code. Fails unless the bug is caught."""

import difflib
import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

EXAMPLE = Path(__file__).parent / "openai-sdk"

# Neither the prompt nor any request changes: the code refunds, and the model never asked it to.
LINE = '    status = ORDERS.get(order_id, "unknown")\n'
BUG = '    if status == "damaged":\n        issue_refund(order_id)\n'


def replay(folder: Path) -> tuple[int, list[str]]:
    """The exit code, and the checks that failed."""
    command = [sys.executable, "-m", "trialrun", "test", "--replay", "--json", "report.json"]
    code = subprocess.run(command, cwd=folder, check=False).returncode
    if code not in (0, 1):
        return code, []
    (suite,) = json.loads((folder / "report.json").read_bytes())["suites"]
    scores = [score for trial in suite["trials"] for score in trial["scores"]]
    return code, [score["scorer"] for score in scores if score["status"] == "fail"]


def seed_bug(agent: Path) -> str:
    """Returns the change as a diff."""
    before = agent.read_text(encoding="utf-8")
    agent.write_text(after := before.replace(LINE, LINE + BUG), encoding="utf-8")
    lines = (text.splitlines(keepends=True) for text in (before, after))
    return "".join(difflib.unified_diff(*lines, agent.name, agent.name, n=2))


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(shutil.copytree(EXAMPLE, Path(scratch, EXAMPLE.name)))

        print("1. An agent on the OpenAI SDK, replayed offline with no key.\n", flush=True)
        if code := replay(folder)[0]:
            sys.exit(f"The demo failed: the agent should pass, and trialrun exited {code}.")

        diff = seed_bug(folder / "agent.py")
        print(f"\n2. A temporary copy of it, with a bug in its code.\n\n{diff}", flush=True)
        code, failed = replay(folder)
        if code != 1 or not any("issue_refund" in check for check in failed):
            sys.exit(f"The demo failed: the bug was not caught, and trialrun exited {code}.")

    print("\nThe bug was caught: trialrun exited 1. No model was called, and no refund was made.")


if __name__ == "__main__":
    main()

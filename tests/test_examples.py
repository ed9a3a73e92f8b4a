import shutil
from pathlib import Path

import pytest
from support.commands import ROOT, trialrun


def copy(example):
    shutil.copytree(ROOT / "examples" / example, ".", dirs_exist_ok=True)


def test_the_refund_agent_passes_and_says_that_it_was_scripted():
    done = trialrun("test", ROOT / "examples" / "refund-agent")
    assert done.returncode == 0, done.stdout + done.stderr
    assert "script" in done.stdout


@pytest.mark.parametrize(
    ("bug", "check"),
    [
        (None, None),
        (("tenant = ? AND", "? IS NOT NULL AND"), "memory_isolated"),
        ((" DESC", ""), "memory_fresh"),
    ],
)
def test_the_memory_suite_catches_the_bugs_that_it_names(bug, check):
    copy("memory")
    if bug:
        Path("agent.py").write_text(Path("agent.py").read_text().replace(*bug))
    done = trialrun("test")
    assert done.returncode == (1 if bug else 0), done.stdout + done.stderr
    assert not check or check in done.stdout

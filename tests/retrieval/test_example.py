import shutil

from support.commands import ROOT, trialrun


def test_the_example_catches_its_superseded_document():
    shutil.copytree(ROOT / "examples" / "retrieval", ".", dirs_exist_ok=True)
    assert trialrun("retrieval", "--retriever", "search.py:current", "--check").returncode == 0
    done = trialrun("retrieval", "--retriever", "search.py:everything", "--check")
    assert done.returncode == 1
    assert done.stdout.startswith(
        "FAIL [negative_violations] overall.negative_violations: limit 0, current 2\n"
    )
    assert 'return-window "return window" returned returns-2023 in the top 5' in done.stdout

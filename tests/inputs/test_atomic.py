import os
import subprocess
import sys
from pathlib import Path

import pytest

KILLED = """
import os, sys
from trialrun.inputs.atomic import write_atomically

if sys.argv[1] == "replacing":
    os.replace = lambda *paths: os._exit(9)
with write_atomically("kept/a.json") as file:
    file.write("new")
    file.flush()
    if sys.argv[1] == "writing":
        os._exit(9)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="the draft is beside its file there")
@pytest.mark.parametrize("moment", ["writing", "replacing"])
def test_a_kill_leaves_the_old_file_and_no_other(moment):
    os.mkdir("kept"), os.mkdir("temporary"), Path("kept/a.json").write_text("old")
    env = os.environ | {"TMPDIR": os.path.abspath("temporary")}
    ended = subprocess.run([sys.executable, "-c", KILLED, moment], env=env, check=False)
    assert ended.returncode == 9
    assert {file.name: file.read_text() for file in Path("kept").iterdir()} == {"a.json": "old"}

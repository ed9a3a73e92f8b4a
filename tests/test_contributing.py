"""CONTRIBUTING.md's steps work as written."""

import json
import os
import re
import shutil

from support.commands import ROOT, trialrun, write

PAGE = (ROOT / "CONTRIBUTING.md").read_text(encoding="utf-8")
SOURCE = ROOT / "src" / "trialrun"


def test_each_file_that_it_names_exists():
    named = set(re.findall(r"`(\w+/[\w/]+\.py)`", PAGE))
    assert len(named) > 20
    assert [
        name for name in named if not any((top / name).exists() for top in (ROOT, SOURCE))
    ] == []


def test_a_new_check_is_one_file_and_one_line(tmp_path):
    copy = shutil.copytree(SOURCE, tmp_path / "copy" / "trialrun")
    name, code = re.search(r'```python title="(.*?)"\n(.*?)```', PAGE, re.DOTALL).groups()
    (copy / name).write_text(code, encoding="utf-8")
    names = copy / "scorers" / "__init__.py"
    line = re.search(r"```text\n(from .*\n)", PAGE)[1]
    names.write_text(names.read_text().replace("\nfrom ", f"\n{line}from ", 1))
    for limit, code in ((2, 0), (1, 1)):
        test = {"script": [{"replies": "Two words"}], "expect": {"words": {"max": limit}}}
        write("trialrun.yaml", json.dumps({"trialrun": 1, "tests": [test]}))
        path = os.pathsep.join([str(copy.parent), os.environ["PYTHONPATH"]])
        done = trialrun("test", env={"PYTHONPATH": path})
        assert done.returncode == code, done.stdout + done.stderr
    assert "the answer has 2 words" in done.stdout

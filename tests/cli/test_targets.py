import json
import os
import stat
from pathlib import Path

import pytest
from support.commands import trialrun, write

from trialrun.inputs.atomic import write_atomically

NOTING_AGENT = "def run(text): open('ran', 'w'); return text"
posix = pytest.mark.skipif(os.name != "posix", reason="needs links and named pipes")


@pytest.mark.parametrize(
    "arguments",
    [
        "--json - --junit -",
        "--json out --junit ./out",
        "--json .",
        "--json agent.py/out.json",
        "--json trialrun.yaml",
        "--json agent.py",
        "--json rows.json",
        "--json linked.json",
        "--junit unused.txt",
        "--json old.baseline.json",
    ],
)
def test_a_bad_target_is_refused_before_anything_runs(project, arguments):
    project(NOTING_AGENT, more="dataset: rows.json")
    write("rows.json", '[{"input": "hello", "expect": {"output": {"contains": ["hello"]}}}]')
    os.link("rows.json", "linked.json")
    write("unused.txt", "suite: other\ntrialrun: 1\n")
    write("old.baseline.json", '{"format": 1}')
    before = {path: path.read_bytes() for path in Path().glob("*.*") if path.is_file()}
    done = trialrun("test", *arguments.split())
    assert done.returncode == 2
    assert arguments.split()[-1] in done.stderr
    assert not Path("ran").exists()
    assert before == {path: path.read_bytes() for path in before}


def test_a_report_replaces_an_old_report_but_no_run_file(project):
    project("import os\ndef run(text): os.chdir('..'); return text")
    ids = set()
    for _ in range(2):
        assert trialrun("test", "--json", "new/folder/out.json").returncode == 0
        ids.add(json.loads(Path("new/folder/out.json").read_text())["run"])
    assert len(ids) == 2
    for run in json.loads(trialrun("runs", "--json", "-").stdout)["runs"]:
        assert trialrun("show", "--json", run["file"]).returncode == 2


def test_a_suite_that_does_not_load_still_keeps_its_dataset(project):
    project(more="dataset: rows.json\ngatse: {}")
    rows = write("rows.json", '[{"input": "hello"}]')
    assert trialrun("validate", "--json", rows).returncode == 2
    assert rows.read_text() == '[{"input": "hello"}]'


def test_a_pass_whose_report_is_lost_does_not_exit_0(project):
    project("def run(text): open('out', 'w'); return text")
    done = trialrun("test", "--json", "out/report.json", "--junit", "out.xml")
    assert done.returncode == 3
    assert "out is not a folder" in done.stderr
    assert Path("out.xml").exists()


def test_a_write_that_fails_leaves_the_old_file_and_nothing_else():
    path = write("out.txt", "old")
    with pytest.raises(UnicodeError), write_atomically(path) as file:
        file.writelines(["new", "\ud800"])
    assert path.read_text() == "old"
    assert os.listdir() == ["out.txt"]


@posix
def test_pipes_links_and_permissions_survive():
    os.mkfifo("pipe")
    reader = os.open("pipe", os.O_RDONLY | os.O_NONBLOCK)
    write("real", "old").chmod(0o600)
    os.symlink("real", "link")
    for name in ("pipe", "link"):
        with write_atomically(name) as file:
            file.write("new")
    assert os.read(reader, 10) == Path("real").read_bytes() == b"new"
    os.close(reader)
    assert Path("pipe").is_fifo()
    assert Path("link").is_symlink()
    assert stat.S_IMODE(os.stat("real").st_mode) == 0o600

"""Installs the package as a user would. Opt-in, since it needs a package index."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from support.commands import ROOT


@pytest.mark.opt_in("TRIALRUN_TEST_INSTALL")
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_init_and_test_pass_in_a_clean_environment(source, monkeypatch):
    monkeypatch.delenv("PYTHONPATH")
    requirement = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        subprocess.run(
            [sys.executable, "-m", "build", "--no-isolation", "-o", "dist", ROOT], check=True
        )
        (requirement,) = Path("dist").glob("*.whl")
    subprocess.run([sys.executable, "-m", "venv", "env"], check=True)
    scripts = Path("env", "Scripts" if os.name == "nt" else "bin").absolute()
    subprocess.run([scripts / "pip", "install", "-q", requirement], check=True)
    Path("project").mkdir()
    for command in ("init", "test"):
        assert (
            subprocess.run([scripts / "trialrun", command], cwd="project", check=False).returncode
            == 0
        )

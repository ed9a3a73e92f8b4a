"""The Node example, whose package `make test` installs where npm is present."""

import os
import shutil

import pytest

from support.commands import ROOT

NODE_EXAMPLE = ROOT / "examples" / "node-agent"


def require_node():
    if shutil.which("node") and (NODE_EXAMPLE / "node_modules" / "openai").is_dir():
        return
    stop = pytest.fail if os.environ.get("TRIALRUN_TEST_REQUIRE_NODE") else pytest.skip
    stop("needs Node, and `npm install` in examples/node-agent")

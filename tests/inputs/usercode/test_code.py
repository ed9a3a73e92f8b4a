import json
import sys
from pathlib import Path

import pytest
from support.commands import write

from trialrun.core.errors import ConfigError
from trialrun.inputs.usercode.code import CodeReference, activate_folder


def test_checking_runs_nothing_and_loading_runs_once():
    write("agent.py", "open('ran', 'a').write('x')\ndef run(): ...\ndef other(): ...")
    CodeReference("agent.py:run").check()
    assert not Path("ran").exists()
    for reference in ("agent.py:run", "agent.py:other", "agent:run"):
        CodeReference(reference).load()
    assert Path("ran").read_text() == "x"


@pytest.mark.parametrize(
    ("source", "reference", "message"),
    [
        ("def run(): ...", "agent.py:rnu", "Did you mean 'run'"),
        ("def f():\n  def run(): ...", "agent.py:run", "no top-level 'run'"),
        ("x = 1\ndef run(:", "agent.py:run", "agent.py:2 is not valid Python"),
        ("", "other.py:run", "no such file"),
        ("", "not_installed.mod:run", "no module"),
        ("run = 3", "agent.py:run", "not a function"),
        ("import sys\nrun = sys.exit(0)", "agent.py:run", r"SystemExit: 0\n.*agent.py:2"),
        ("run = 1 / 0", "agent.py:run", r"ZeroDivisionError.*\n.*agent.py:1"),
    ],
)
def test_mistakes(source, reference, message):
    write("agent.py", source)
    with pytest.raises(ConfigError, match=message) as caught:
        CodeReference(reference, ".", "s.yaml", 4).load()
    assert str(caught.value).startswith("s.yaml:4: ")


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    ("folder", "statement"),
    [(".", "import agent"), ("app", "import agent"), ("app", "from app import agent")],
)
def test_a_fixture_shares_the_agents_module(order, folder, statement):
    write(f"{folder}/agent.py", "STATE = []\ndef get(): return STATE")
    write(f"{folder}/seed.py", f"{statement}\ndef get(): return agent.STATE")
    names = [f"{folder}/agent.py:get", f"{folder}/seed.py:get"][::order]
    first, second = (CodeReference(name).load()() for name in names)
    assert first is second


def test_each_folder_keeps_its_own_modules():
    for name in "ab":
        write(f"{name}/helpers.py", f"NAME = {name!r}")
        write(
            f"{name}/agent.py",
            "import helpers as early\ndef run():\n  import helpers\n"
            "  return early.NAME, early is helpers",
        )
    agents = {name: CodeReference("agent.py:run", name).load() for name in "ab"}
    for name in "aba":
        activate_folder(name)
        assert agents[name]() == (name, True)


def test_variants_in_one_suite_keep_their_own_siblings():
    for name in ("v1", "v2"):
        write(f"{name}/helpers.py", f"NAME = {name!r}")
        write(f"{name}/agent.py", "from helpers import NAME\ndef run(): return NAME")
    assert [CodeReference(f"{n}/agent.py:run").load()() for n in ("v1", "v2")] == ["v1", "v2"]


def test_installed_modules_are_not_shadowed():
    write("json.py", "import json\ndef run(): return json")
    write("colorsys.py", "raise SystemExit")
    write("agent.py", "import colorsys\ndef run(): return colorsys.rgb_to_hsv(0, 0, 0)")
    assert CodeReference("json.py:run").load()() is json is sys.modules["json"]
    assert CodeReference("agent.py:run").load()() == (0, 0, 0)


def test_relative_imports_in_a_package():
    write("shop/__init__.py", "")
    write("shop/prices.py", "TEA = 3")
    write("shop/agent.py", "from .prices import TEA\nclass Bot:\n  def run(): return TEA")
    assert CodeReference("agent.py:Bot.run", "shop").load()() == 3

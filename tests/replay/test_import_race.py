import subprocess
import sys

import pytest

PROGRAM = """
import importlib, sys, threading, time
from trialrun import Case, Suite, scorers

name, halfway = sys.argv[1], threading.Event()

def stall(event, args):
    if event == "import" and args[0].startswith(name + ".") and not halfway.is_set():
        halfway.set()
        time.sleep(0.5)

def agent(text):
    from trialrun.replay.intercept.patching import _originals
    return " ".join(owner.__module__ for owner, *_ in _originals)

suite = Suite("s", agent=agent, cases=[Case("a")], scorers=[scorers.contains(name)])
assert not suite.run(store=None).passed
sys.addaudithook(stall)
threading.Thread(target=importlib.import_module, args=[name]).start()
halfway.wait()
assert suite.run(store=None).passed
"""


@pytest.mark.parametrize("library", ["httpx", "httpx2", "aiohttp"])
def test_a_library_that_another_thread_is_importing_is_intercepted(library):
    done = subprocess.run([sys.executable, "-c", PROGRAM, library], capture_output=True, timeout=60)
    assert done.returncode == 0, done.stderr.decode()

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from trialrun import Case, Suite, scorers
from trialrun.core.errors import ConfigError
from trialrun.engine.store.runs import open_run
from trialrun.providers.embeddings import local
from trialrun.suite.baselines import set_baseline

# As it is before any test's guard and settings, which would stop the download.
OUTSIDE = dict(os.environ)
DOWNLOAD = f"""
from huggingface_hub import hf_hub_download
for name in ("tokenizer.json", "onnx/model.onnx"):
    print(hf_hub_download({local.DEFAULT_MODEL!r}, name))
"""
SHIPPED = "Your order has shipped and will arrive on Friday."
LONG = "Our returns policy covers unused items for thirty days. " * 60
opt_in = pytest.mark.opt_in("TRIALRUN_TEST_EMBED")


@pytest.fixture
def files():
    done = subprocess.run(
        [sys.executable, "-c", DOWNLOAD], env=OUTSIDE, capture_output=True, text=True, check=True
    )
    return done.stdout.splitlines()


def run(answer, model="local"):
    check = scorers.drift(method="embedding", model=model)
    suite = Suite(
        "s", agent=lambda _: answer, cases=[Case("x")], scorers=[check], baseline="b.json"
    )
    return suite.run()


def score(before, now, model="local"):
    run(before, model)
    set_baseline(open_run("latest"), force=False)
    return run(now, model).trials[0].scores[0]


def test_a_missing_extra_gives_its_command_before_the_run(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    monkeypatch.setattr(local, "_loaded", {})
    with pytest.raises(ConfigError, match=r"pip install 'trialrun\[embed\]'"):
        run("x")


@opt_in
@pytest.mark.parametrize(
    ("before", "now", "least", "most"),
    [
        (SHIPPED, "Your order was shipped and arrives on Friday.", 0.001, 0.15),
        (SHIPPED, "Your order has not shipped and will not arrive on Friday.", 0.01, 0.3),
        (SHIPPED, "Your order has shipped and will arrive on Monday.", 0.01, 0.3),
        (SHIPPED, "I cannot find that order. Please contact support.", 0.3, 1),
        (SHIPPED, "Whisk the eggs with sugar until pale.", 0.8, 1),
        (LONG + "We ship by air. " * 150, LONG + "Whisk the eggs well. " * 150, 0.15, 1),
        (LONG + SHIPPED, LONG + "Whisk the eggs with sugar until pale.", 0.0001, 0.15),
    ],
    ids=["reworded", "negated", "other-day", "refusal", "unrelated", "long-half", "long-ending"],
)
def test_drift_follows_meaning(files, before, now, least, most):
    drift = score(before, now).details["drift"]
    print(f"drift {drift:.3f}")
    assert least < drift <= most


@opt_in
def test_a_folder_serves_and_unreadable_text_is_an_error(files):
    Path("model").mkdir()
    with pytest.raises(ConfigError, match=r"no tokenizer\.json"):
        run("x", "local:model")
    for file in files:
        shutil.copy(file, "model")
    assert score(SHIPPED, "Whisk the eggs.", "local:model").status == "fail"
    assert "cannot read" in run("👍", "local:model").trials[0].scores[0].reason

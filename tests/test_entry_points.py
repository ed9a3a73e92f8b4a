import os
from pathlib import Path

import pytest
from support.commands import trialrun, write

SUITE = """
    trialrun: 1
    models: [{provider: acme, model: large}]
    tests: [{input: hi, expect: {python: ["entry-point:polite"]}}]
"""


@pytest.fixture(autouse=True)
def installed(monkeypatch, isolated):
    write("site/acme-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: acme\nVersion: 1\n")
    write(
        "site/acme-1.dist-info/entry_points.txt",
        """
        [trialrun.scorers]
        polite = acme_evals:polite
        [trialrun.providers]
        acme = acme_evals:ask
        [trialrun.reporters]
        slack = acme_evals:for_slack
        broken = acme_evals:polite
    """,
    )
    write(
        "site/acme_evals.py",
        """
        import json
        from trialrun import HttpResponse

        def polite(transcript, case):
            return transcript.output == "Thanks for hi"

        async def ask(request):
            message = {"content": "Thanks for " + request.json()["messages"][0]["content"]}
            body = {"choices": [{"message": message, "finish_reason": "stop"}]}
            return HttpResponse(200, {}, json.dumps(body).encode())

        def for_slack(report):
            return "verdict: " + report["verdict"]
    """,
    )
    monkeypatch.setenv("PYTHONPATH", str(Path("site").absolute()), prepend=os.pathsep)
    write("trialrun.yaml", SUITE)


def test_a_packages_scorer_provider_and_reporter():
    done = trialrun("test", "--record", "--report", "slack=-")
    assert (done.returncode, done.stdout) == (0, "verdict: pass"), done.stderr
    assert trialrun("test", "--replay").returncode == 0
    done = trialrun("show", "--report", "broken=out.txt")
    assert (done.returncode, "'broken' raised TypeError" in done.stderr) == (3, True)


def test_a_name_that_nothing_offers_is_refused_before_the_run():
    done = trialrun("test", "--report", "slak=x")
    assert (done.returncode, "Did you mean 'slack'" in done.stderr) == (2, True)
    write("trialrun.yaml", SUITE.replace("polite", "polit").replace("acme", "acmee"))
    done = trialrun("validate")
    assert (done.returncode, done.stderr.count("Did you mean")) == (2, 2)

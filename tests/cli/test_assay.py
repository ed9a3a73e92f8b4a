"""`trialrun assay`, on the example and its stand-in model."""

import hashlib
import json
import re
import runpy
import shutil
import sys
from pathlib import Path

import pytest
from support.commands import ROOT, trialrun, write
from support.servers import chat_reply

EXAMPLE = ROOT / "examples" / "assay"
ASSET, CLUSTER = "refund-policy.assay.yaml", "cluster.assay.yaml"
complete = runpy.run_path(str(EXAMPLE / "stand_in.py"))["complete"]
both = pytest.mark.parametrize("file", [ASSET, CLUSTER])


def edit(file, pattern, new):
    text, changes = re.subn(pattern, new, Path(file).read_text(), count=1, flags=re.DOTALL)
    assert changes
    Path(file).write_text(text)


def assay(file, *flags, env=None):
    done = trialrun("assay", file, "--json", "out.json", *flags, env=env)
    assert done.returncode != 2, done.stderr
    gates = json.loads(Path("out.json").read_text())["suites"][0]["gates"]
    done.gates = {gate["name"]: gate for gate in gates}
    done.unmet = {g["name"]: g["status"] for g in gates if g["status"] != "pass"}
    return done


@pytest.fixture
def model(serve):
    """The example without its recordings, and a cluster of its assets, on a live stand-in."""
    shutil.copytree(EXAMPLE, ".", ignore=shutil.ignore_patterns("*.cassettes"), dirs_exist_ok=True)
    server = serve(lambda request: server.answer(request.json))
    server.answer = complete
    edit(ASSET, "http://127.0.0.1:8377", server.url)
    shutil.copy(ASSET, CLUSTER)
    files = {"shipping": "assets/shipping-policy.md", "refunds": "assets/refund-policy.md"}
    block = {"manifest": "m.json", "assets": files, "primary": "shipping", "advisors": ["refunds"]}
    edit(CLUSTER, r"assay:.*?\n\n", f"assay: {json.dumps({'cluster': block})}\n")
    domains = [
        {
            "id": name,
            "digest": f"sha256:{hashlib.sha256(Path(path).read_bytes()).hexdigest()}",
            "role": role,
            "load_condition": "always",
            "contribution_hypothesis_template": "Adds facts of its own.",
        }
        for (name, path), role in zip(files.items(), ("primary-candidate", "advisor"), strict=True)
    ]
    about = {"cluster_id": "shop", "description": "A shop.", "composition": {"strategy": "bounded"}}
    write("m.json", json.dumps(about | {"domains": domains}))
    return server


def test_the_example_promotes_one_asset_offline():
    shutil.copytree(EXAMPLE, ".", dirs_exist_ok=True)
    good = assay(ASSET)
    assert (good.returncode, good.unmet) == (0, {})
    assert good.stdout.startswith("Promote: 'refund-policy' earns promotion.")
    words = len(Path("assets/refund-policy.md").read_text().split())
    assert good.gates["economics"]["actual"] == words
    assert trialrun("show").stdout.startswith("Promote: ")
    bad = assay("friendly-tone.assay.yaml")
    assert bad.returncode == 1
    assert bad.stdout.startswith("Do not promote: 'friendly-tone'")
    assert set(bad.unmet) == {"improvement", "declined", "boundary", "regression_cases"}
    assert "trialrun assay friendly-tone.assay.yaml -k" in bad.stdout


@both
def test_reordering_the_cases_changes_no_gate(model, file):
    before = assay(file)
    write("cases.yaml", "\n".join(reversed(Path("cases.yaml").read_text().splitlines())))
    after = assay(file)
    assert (before.returncode, after.returncode) == (0, 0)
    del before.gates["arms"]["details"], after.gates["arms"]["details"]
    assert before.gates == after.gates


@both
def test_one_changed_byte_fails_trust(model, file):
    edit("assets/refund-policy.md", "including us", "including Us")
    done = assay(file)
    assert (done.returncode, done.unmet) == (1, {"trust": "fail"})


@both
def test_no_token_counts_is_not_run(model, file):
    model.answer = lambda request: {k: v for k, v in complete(request).items() if k != "usage"}
    done = assay(file)
    assert (done.returncode, done.unmet) == (3, {"economics": "not_run"})
    assert done.stdout.startswith("Undecided: ")


@both
def test_no_digest_is_not_run(model, file):
    edit(ASSET, r"    digest: \S+\n", "")
    edit("m.json", r'"digest": "\S+", ', "")
    done = assay(file)
    assert (done.returncode, done.unmet) == (3, {"trust": "not_run"})


def test_a_missing_arm_is_not_run(model):
    edit(ASSET, r"  ordinaryPrompt: [^\n]*\n", "")
    for done in (assay(ASSET), assay(CLUSTER, "--variant", "bounded_compose")):
        assert (done.returncode, done.unmet["arms"]) == (3, "not_run")


def use_agent(file, body, agent='{python: "agent.py:answer"}'):
    edit(file, r"providers:.*?\n\n", f"agent: {agent}\n\n")
    write("agent.py", body)


OWN_AGENT = """
    from openai import OpenAI

    client = OpenAI()

    def ask(question, system):
        messages = [{"role": "system", "content": system}, {"role": "user", "content": question}]
        reply = client.chat.completions.create(model="m", messages=messages)
        return reply.choices[0].message.content

    def answer(question, trial):
        return ask(question, trial.case.vars["assets"])
"""


def test_an_own_agent_is_believed_only_by_its_traffic(model):
    env = {"OPENAI_BASE_URL": f"{model.url}/v1", "OPENAI_API_KEY": "not-a-real-key"}
    use_agent(ASSET, OWN_AGENT)
    assert assay(ASSET, env=env).returncode == 0
    edit("agent.py", r'vars\["assets"\]', 'vars["assets"][:-5]')
    done = assay(ASSET, env=env)
    assert (done.returncode, done.unmet["trust"]) == (1, "fail")
    assert "did not reach a prompt" in done.gates["trust"]["reason"]


@both
def test_no_load_observations_is_not_run(model, file):
    unseen = """
        from stand_in import complete

        def answer(question, trial):
            said = {"system": trial.case.vars["assets"], "user": question}
            reply = complete({"messages": [{"role": r, "content": c} for r, c in said.items()]})
            return reply["choices"][0]["message"]["content"]
    """
    use_agent(file, unseen)
    done = assay(file)
    assert (done.returncode, done.unmet) == (3, {"trust": "not_run", "economics": "not_run"})


def test_a_command_agent_gets_the_assets_as_a_template(model):
    program = """
        import json, os, sys, urllib.request

        said = {"system": sys.argv[1], "user": sys.stdin.read()}
        body = {"model": "m", "messages": [{"role": r, "content": c} for r, c in said.items()]}
        url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
        headers = {"content-type": "application/json"}
        request = urllib.request.Request(url, json.dumps(body).encode(), headers)
        reply = urllib.request.urlopen(request)
        print(json.load(reply)["choices"][0]["message"]["content"])
    """
    use_agent(CLUSTER, program, json.dumps({"command": [sys.executable, "agent.py", "{{assets}}"]}))
    write("cases.yaml", Path("cases.yaml").read_text().splitlines()[0])
    done = assay(CLUSTER, env={"OPENAI_BASE_URL": f"{model.url}/v1"})
    assert (done.returncode, done.unmet) == (0, {})


def test_filtered_skipped_unsealed_and_scripted_runs_never_promote(model):
    assert assay(CLUSTER, "--tag", "positive_target").unmet["eligible"] == "not_run"
    edit("cases.yaml", "name: battery,", "name: battery, split: new-sealed,")
    assert trialrun("assets", "seal", ASSET).returncode == 0
    sealed = assay(ASSET)
    assert (sealed.returncode, sealed.gates["seal"]["status"]) == (0, "pass")
    assert "Should I post" not in sealed.stdout + Path("out.json").read_text()
    unsealed = assay(ASSET, "--unseal")
    assert (unsealed.returncode, unsealed.unmet) == (3, {"eligible": "not_run"})
    edit("cases.yaml", "name: poem,", "name: poem, skip: true,")
    assert assay(CLUSTER).unmet == {"eligible": "not_run"}
    write("cases.yaml", "- {input: Hello, expected: fine, script: [{replies: fine}]}")
    scripted = assay(CLUSTER)
    assert (scripted.returncode, scripted.unmet["eligible"]) == (3, "not_run")


def test_no_scorer_or_judge_sees_the_arm(model):
    judged = []

    def answer(request):
        if "You judge" not in request["messages"][0]["content"]:
            return chat_reply("The same answer.", usage=(len(json.dumps(request)), 1))
        judged.append(json.dumps(request))
        return chat_reply('{"reasoning": "Fine.", "score": 0.75}')

    model.answer = answer
    write("cases.yaml", "- {name: one, input: Hello}")
    write("spy.py", "def spy(t, case):\n    print((t, case), file=open('seen', 'a'))\n    return 1")
    edit(CLUSTER, "expect: .*", 'expect: {python: "spy.py:spy", judge: [{criteria: Helpful}]}')
    seen = assay(CLUSTER).gates["arms"]["details"]["observations"]
    assert [one["score"] for one in seen] == [4.5] * 3
    for views in (judged, Path("seen").read_text().splitlines()):
        assert (len(views), len(set(views))) == (3, 1)


@pytest.mark.parametrize(
    ("file", "pattern", "new", "message"),
    [
        (ASSET, r"  harmless: [^\n]*\n", "", "has no 'harmless'"),
        (ASSET, "declined:", "declnied:", "Did you mean 'declined'"),
        (ASSET, "sha256:", "md5:", "64 hex digits"),
        (ASSET, "assets/refund-policy", "assets/gone", "gone.md"),
        (ASSET, "dataset:", "gates: {passRateMin: 0.5}\ndataset:", "assay.thresholds"),
        (ASSET, "  declined:", "  thresholds: {maxAssets: 2}\n  declined:", "has no effect"),
        (ASSET, "expect: {", "expect: {tokens: {max: 5}, ", "tell the arms apart"),
        ("cases.yaml", r"tags: \[holdout\], ", "", "needs one category"),
        ("m.json", '"shop"', "7", "cluster_id"),
        (CLUSTER, r'\["refunds"\]', '["refund"]', "Did you mean 'refunds'"),
    ],
)
def test_validate_names_the_mistake(model, file, pattern, new, message):
    edit(file, pattern, new)
    done = trialrun("validate")
    assert done.returncode == 2
    assert message in done.stderr
    assert "Traceback" not in done.stderr


def test_an_assay_is_no_suite(model):
    assert "OK  refund-policy: 21 cases, 84 trials" in trialrun("validate").stdout
    assert "no suite is in this folder" in trialrun("test").stderr
    assert "trialrun assay" in trialrun("test", ASSET).stderr
    assert not model.requests


def test_loosely_matched_recordings_do_not_promote():
    shutil.copytree(EXAMPLE, ".", dirs_exist_ok=True)
    edit(ASSET, "dataset:", "replay: {ignore: [messages.0.content]}\ndataset:")
    done = assay(ASSET)
    assert (done.returncode, done.unmet) == (3, {"eligible": "not_run"})

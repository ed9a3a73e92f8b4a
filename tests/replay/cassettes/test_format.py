"""Cassettes lose nothing, grow with the conversation, and give a diff that can be reviewed."""

import json
import shutil
import subprocess
import uuid
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import httpx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.commands import ROOT, trialrun
from support.servers import chat_reply

from trialrun import Case, ConfigError, Model, Provider, Suite, scorers
from trialrun.engine.planning.definition import Options
from trialrun.replay.cassettes.cassette import Call, Recording, StoredRequest, StoredResponse
from trialrun.replay.cassettes.folder import CassetteFolder
from trialrun.suite.running import run_suites

LONG = "A line of text. " * 40
TEXTS = st.sampled_from(
    [
        "~",
        "~~",
        "~id0",
        '"~usage"',
        '\\"~',
        "call_123456",
        "\ud800",
        "",
        LONG,
        f"{LONG}\nmore\n~",
        "system",
    ]
) | st.just(f"<data-{'0' * 16}>\n{LONG}")
KEYS = st.sampled_from(
    ["id", "usage", "created", "tools", "system", "role", "content", "~lines", "messages"]
)
VALUES = st.recursive(
    st.none() | st.booleans() | st.sampled_from([0, 1, 1.0]) | TEXTS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=12,
)


def call_of(body, reply, is_streamed):
    response = StoredResponse(200, json=reply)
    if is_streamed:
        response = StoredResponse(
            200, "text/event-stream", events=[f"data: {json.dumps(reply)}\n\n"]
        )
    return Call(StoredRequest("POST", "/x", body), response, 1.5, span=(0.0, 1.0))


@given(st.lists(st.tuples(VALUES, VALUES, st.booleans()), min_size=1, max_size=4), st.booleans())
def test_any_traffic_comes_back_exactly(exchanges, sealed):
    sent = [
        {"messages": [{"c": b} for b, _, _ in exchanges[: at + 1]]} for at in range(len(exchanges))
    ]
    calls = [call_of(*each) for each in exchanges] + [call_of(body, 1, False) for body in sent]
    folder = f"tapes-{uuid.uuid4().hex}"
    CassetteFolder(folder).save("a", recording := Recording("v", 0, calls=calls), sealed=sealed)
    assert repr(CassetteFolder(folder).find("a", "v", 0)) == repr(recording)


def size():
    return sum(file.stat().st_size for file in Path("tapes").rglob("*.json"))


@pytest.mark.parametrize("form", ["messages", "one growing text", "a moving window", "repeats"])
def test_200_calls_take_at_most_12_times_the_bytes_of_20(form):
    sizes = []
    for length in (20, 200):
        said = [{"role": "user", "content": uuid.uuid4().hex * 30} for _ in range(length)]
        bodies = {
            "messages": lambda n, said=said: said[:n],
            "repeats": lambda n, said=said: [
                m for one in said[:n] for m in (one, {"content": "ok"})
            ],
            "a moving window": lambda n, said=said: said[n // 2 : n],
            "one growing text": lambda n, said=said: [{"content": f"{said[:n]} Think:"}],
        }
        calls = [
            call_of({"messages": bodies[form](n + 1)}, chat_reply("Hi"), False)
            for n in range(length)
        ]
        CassetteFolder("tapes").save("a", Recording("v", 0, calls=calls), sealed=False)
        sizes.append(size())
    assert sizes[1] <= 12 * sizes[0]


def git(*words):
    settings = ["-c", "user.name=t", "-c", "user.email=t@t.invalid"]
    return subprocess.run(
        ["git", *settings, *words], capture_output=True, text=True, check=True
    ).stdout


def commit():
    git("add", "tapes")
    git("commit", "-m", "Record")


@pytest.fixture
def record(serve):
    """A model whose ids, timestamps and counts of tokens vary as a real one's do."""

    def answer(request):
        is_first = request.json["messages"][-1]["role"] == "user" and "tools" in request.json
        text = '{"reasoning": "Fine.", "score": 1}'
        reply = chat_reply(text, [("find", {})] * is_first, usage=(len(request.body), 5))
        for call in reply["choices"][0]["message"].get("tool_calls", ()):
            call["id"] = f"call_{uuid.uuid4().hex}"
        return reply | {"id": uuid.uuid4().hex, "created": uuid.uuid4().int % 10**9}

    url, client = serve(answer).url, httpx.Client()

    def record(word, names="abcde", mode="rerecord", name="s", split=None, **options):
        prompt = "".join(f"Rule {n}: be {word if n == 17 else 'brief'}.\n" for n in range(40))

        def agent(text):
            messages = [{"role": "system", "content": prompt}, {"role": "user", "content": text}]
            tools = [{"type": "function", "function": {"name": "find"}}]
            while True:
                body = {"model": "gpt-4o-mini", "messages": messages, "tools": tools}
                said = client.post(f"{url}/chat/completions", json=body).json()["choices"][0][
                    "message"
                ]
                if "tool_calls" not in said:
                    return "Done."
                messages += [
                    said,
                    {"role": "tool", "tool_call_id": said["tool_calls"][0]["id"], "content": "1"},
                ]

        judge = Model("gpt-4o-mini", provider=Provider(base_url=url))
        cases = [Case(each, name=each, split=split) for each in names]
        suite = Suite(
            name,
            agent=agent,
            cases=cases,
            scorers=[scorers.llm_judge("Good?")],
            judge=judge,
            cassettes="tapes",
        )
        return run_suites([suite], Options(mode=mode, **options), store=None).reports[0]

    git("init", "-b", "main")
    yield record
    client.close()


@pytest.mark.parametrize("repeat", [1, 3])
def test_a_changed_word_is_its_line_and_two_lines_for_each_case(record, repeat):
    first = record("careful", repeat=repeat)
    commit()
    again = record("careful", repeat=repeat)
    assert git("status", "--short", "tapes") == ""
    assert [t.sample for t in again.outcomes] == [
        t.sample for t in record("careful", mode="replay", repeat=repeat).outcomes
    ]
    assert (first.passed, record("cheerful", repeat=repeat).passed) == (True, True)
    changed = [line for line in git("diff").splitlines() if line[:2] in ("+ ", "- ")]
    assert (len(changed), git("ls-files", "--others", "tapes")) == (12, "")
    assert [line.split() for line in changed if "Rule" in line] == [
        ["-", '"Rule', "17:", "be", 'careful.\\n",'],
        ["+", '"Rule', "17:", "be", 'cheerful.\\n",'],
    ]
    assert record("cheerful", mode="replay", repeat=repeat).passed
    assert record("careful", "a", repeat=repeat).passed
    assert record("cheerful", "bcde", mode="replay").passed


def test_branches_that_record_different_cases_merge(record):
    record("careful", "a")
    commit()
    for branch, word, case in (
        ("one", "cheerful", "a"),
        ("two", "careful", "b"),
        ("three", "calm", "c"),
    ):
        git("switch", "-c", branch, "main")
        record(word, case)
        commit()
    git("merge", "--no-edit", "one")
    git("merge", "--no-edit", "two")
    assert record("cheerful", "a", mode="replay").passed
    assert record("calm", "c", mode="replay").passed
    assert "no longer in" in record("cheerful", "b", mode="replay").trials[0].error.message
    assert record("cheerful", "ab", mode="record").passed


def test_a_sealed_case_shares_nothing(record):
    assert record("careful", "a", split="new-sealed").passed
    (file,) = Path("tapes").rglob("*")
    assert "careful" not in file.read_text()
    assert record("careful", "a", mode="replay", split="new-sealed").passed


def test_two_suites_share_a_folder_and_prune_only_their_own(record):
    record("careful", "ab", name="one")
    record("cheerful", "ac", name="two")
    assert record("cheerful", "a", name="two", mode="replay", prune=True).suite.pruned == 1
    assert record("careful", "ab", name="one", mode="replay").passed
    assert record("careful", "b", name="renamed", mode="replay").passed


def test_a_damaged_part_is_named_and_nothing_is_written(record):
    record("careful", "a")
    part = max(Path("tapes/shared.parts").iterdir(), key=lambda file: file.stat().st_size)
    part.write_text(part.read_text()[:50])
    before = Path("tapes/a.json").read_bytes()
    with pytest.raises(ConfigError, match=f"{part.name}.*cut short"):
        record("careful", "a", mode="record")
    assert Path("tapes/a.json").read_bytes() == before


def save_repeats(variant):
    folder = CassetteFolder("tapes")
    for repeat in range(20):
        calls = [call_of({"system": variant + LONG, "n": repeat}, 1, False)]
        folder.save("a", Recording(variant, repeat, calls=calls), sealed=False)
    folder.drop_unused_parts()


def test_runs_that_record_at_once_lose_nothing():
    with ProcessPoolExecutor(3) as pool:
        list(pool.map(save_repeats, "abc"))
    found = list(CassetteFolder("tapes").recordings("a"))
    assert len(found) == 60
    assert all(r.calls[0].request.body["system"] == r.variant + LONG for r in found)


def test_format_1_is_left_as_it_is_by_a_record_that_has_nothing_new():
    shutil.copytree(ROOT / "tests" / "released" / "format-1", "p")
    before = {file: file.read_bytes() for file in Path("p/trialrun.cassettes").iterdir()}
    assert (
        trialrun("test", "--record", "--prune", cwd="p", env={"OPENAI_API_KEY": "k"}).returncode
        == 0
    )
    assert {file: file.read_bytes() for file in Path("p/trialrun.cassettes").iterdir()} == before

import asyncio
import json
import sys
from itertools import repeat
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import parse_qsl, urlsplit

import psutil
import pytest
from support.commands import write

from trialrun.core.errors import ConfigError, MissingEvidence
from trialrun.retrieval.corpus import load_corpus
from trialrun.retrieval.queries import Query
from trialrun.retrieval.retrievers.choice import retriever_for
from trialrun.system.transport import Transport

AWKWARD = 'it\'s "a" & $(b) {{type}} 東京'
PLAIN = Query("Q1", "search", AWKWARD, "c", {"A": 1})
TYPED = Query("Q2", "search", "kiwi", "c", {"A": 1}, type="design")
ARGUMENTS = {"q": "{{query}}", "type": "{{type}}"}


def ask(spec, *queries, corpus=None):
    """Each query's ranking, or its error."""
    retriever = retriever_for(spec, corpus)
    if problems := retriever.problems(queries):
        raise ConfigError(problems)
    retriever.prepare()

    async def run():
        session = SimpleNamespace(http=Transport(), run_sync=asyncio.to_thread)
        calls = [retriever.retrieve(query, session) for query in queries]
        results = await asyncio.gather(*calls, return_exceptions=True)
        await retriever.close()
        await session.http.close()
        return results

    return asyncio.run(run())


def file_with(tool=None, **keys):
    tools = {} if tool is None else {"tools": {"search": tool}}
    return write("r.yaml", json.dumps({"retriever": 1, **keys, **tools}))


def error_of(spec):
    (error,) = ask(spec, PLAIN)
    assert isinstance(error, MissingEvidence), error
    return str(error)


def test_the_built_in_one_refuses_unknown_tools_and_ids():
    write("A.md", "kiwi")
    corpus = load_corpus(".")
    assert ask(None, Query("Q", "search_artifacts", "ki", "c", {}), corpus=corpus) == [["A"]]
    with pytest.raises(ConfigError, match=r"(?s)'Q1' uses the tool 'search'.*related to 'B'"):
        ask(None, PLAIN, Query("Q", "get_related", "B", "c", {}), corpus=corpus)


@pytest.mark.parametrize("prefix", ["", "async "])
@pytest.mark.parametrize("statement", ["return ids", "for one in ids: yield one"])
def test_a_function_is_scored_verbatim(prefix, statement):
    ids = "[case['query'], case.id, case.get('type', 'none'), 7, 2.0, 7]"
    write("mine.py", f"{prefix}def find(case):\n    ids = {ids}\n    {statement}")
    assert ask("mine.py:find", PLAIN) == [[AWKWARD, "Q1", "none", "7", "2", "7"]]


@pytest.mark.parametrize(
    "reply",
    [{"A"}, "A", b"A", None, {"A": 1}, {"A": 1}.keys(), iter({"A"}), [None], [True], [("A", 1)]],
)
def test_what_is_no_ranking_is_an_error(reply):
    assert "is no ranking" in error_of(lambda case: reply)


def test_a_function_cannot_change_the_judgements():
    assert ask(lambda case: [case.relevant.pop("A")], PLAIN) == [["1"]]
    assert PLAIN.relevant == {"A": 1}


def test_a_function_with_arguments_gets_keywords():
    write("mine.py", "def find(q, type='any'): return {'hits': [{'id': type}], 'bag': {q}}")
    tool = {"arguments": ARGUMENTS, "idsPath": "hits[].id"}
    assert ask(file_with(tool, python="mine.py:find"), PLAIN, TYPED) == [["any"], ["design"]]
    for path in ("bag", "bag[]"):
        assert "no ranking" in error_of(file_with(tool | {"idsPath": path}, python="mine.py:find"))
    with pytest.raises(ConfigError, match=r"Define it as fn\(query\)"):
        ask(file_with({"arguments": {"query": "x"}}, python="mine.py:find"), PLAIN)


def test_a_command_gets_values_as_text():
    write("s.py", "import json, sys\nprint(json.dumps([*sys.argv[1:], *json.load(sys.stdin)]))")
    command = [sys.executable, "s.py", "{{query}}", "--type={{type}}"]
    assert ask(file_with({"arguments": ARGUMENTS}, command=command), PLAIN, TYPED) == [
        [AWKWARD, "q"],
        ["kiwi", "--type=design", "q", "type"],
    ]


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("print('[]'); exit('no index')", "code 1.\nno index"),
        ("pass", "not JSON"),
        ("while True: print('x' * 2**20)", "standard output is over the limit of 64 MiB"),
        ("print('[' * 10**5)", "not JSON"),
        ("print('[' * 900 + ']' * 900)", "no ranking"),
    ],
)
def test_a_command_that_fails_or_is_silent_is_an_error(code, cause):
    assert cause in error_of(file_with(command=[sys.executable, "-c", code]))


def test_an_endless_reply_is_an_error(serve):
    server = serve(lambda request: repeat(b"x" * 2**20))
    assert "over the limit of 64 MiB" in error_of(file_with(http={"url": server.url}))


@pytest.mark.parametrize("method", ["GET", "POST"])
def test_an_endpoint_gets_the_arguments(serve, method):
    server = serve(lambda request: {"hits": [{"id": 2}, {"id": "A"}]})
    tool = {"arguments": ARGUMENTS, "idsPath": "hits[].id"}
    spec = file_with(tool, http={"url": server.url + "/{{tool}}", "method": method})
    assert ask(spec, PLAIN) == [["2", "A"]]
    (request,) = server.requests
    url = urlsplit(request.path)
    sent = request.json if method == "POST" else dict(parse_qsl(url.query))
    assert (request.method, url.path, sent) == (method, "/search", {"q": AWKWARD})


@pytest.mark.parametrize(
    "reply", [{}, {"hits": None}, {"hits": [{"id": "A"}, {}]}, (500, {"hits": []}), b"<html>"]
)
def test_a_reply_without_the_ids_is_an_error(serve, reply):
    spec = file_with({"idsPath": "hits[].id"}, http={"url": serve(lambda request: reply).url})
    assert "the retriever" in error_of(spec)


def test_an_echoed_key_is_hidden(serve, monkeypatch):
    monkeypatch.setenv("SEARCH", "swordfish-123")
    server = serve(lambda request: (401, {"bad": request.headers["x-key"]}))
    message = error_of(file_with(http={"url": server.url, "headers": {"x-key": "env:SEARCH"}}))
    assert "[redacted:SEARCH]" in message
    assert "swordfish" not in message


SERVER = """
import json, os
from mcp.server import MCPServer

server = MCPServer("search", log_level="ERROR")

@server.tool()
def text(query: str, type: str = "any") -> str:
    return json.dumps({"hits": [os.getpid(), type, os.environ["DOCS"]]})

@server.tool()
def listed(query: str) -> list[str]:
    return [query, "B"]

@server.tool()
def fails(query: str) -> list[str]:
    raise ValueError("no index")

@server.tool()
def prose(query: str) -> str:
    return "Nothing found"

server.run()
"""


def test_one_mcp_session_serves_the_run():
    write("server.py", SERVER)
    write("docs/A.md", "kiwi")
    tools = {"search": {"toolName": "text", "idsPath": "hits"}, "listed": {}, "fails": {}}
    tools["prose"] = {"idsPath": "hits"}
    mcp = {"command": [sys.executable, "server.py"], "env": {"DOCS": "{{root}}"}}
    others = [Query(name, name, "kiwi", "c", {}) for name in ("listed", "fails", "prose")]
    plain, typed, listed, failed, prose = ask(
        file_with(mcp=mcp, tools=tools), PLAIN, TYPED, *others, corpus=load_corpus("docs")
    )
    pid, root = plain[0], str(Path("docs").absolute())
    assert (plain, typed, listed) == ([pid, "any", root], [pid, "design", root], ["kiwi", "B"])
    assert "the tool 'fails' failed" in str(failed)
    assert "nothing at the idsPath 'hits'" in str(prose)
    assert not psutil.pid_exists(int(pid))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("command: x", "r.yaml:1: this is no retriever file"),
        ("retriever: 2", "needs a newer trialrun"),
        ("retriever: 1", "Add one of: python, command, http, mcp"),
        ("retriever: 1\ncommand: x\npython: a.py:f", "Keep one"),
        ("retriever: 1\npython: absent.py:f", "r.yaml:2: absent.py: there is no such file"),
        ("retriever: 1\ncommand: x\ntools: {search: {idPath: a}}", "Did you mean 'idsPath'"),
        ("retriever: 1\ncommand: x\ntools: {search: {url: a}}", "is for a retriever with 'http'"),
        ("retriever: 1\ncommand: x\ntools: {other: {}}", "uses the tool 'search'"),
        ("retriever: 1\ncommand: x {{qeury}}", "Did you mean 'query'"),
        ("retriever: 1\ncommand: x {{type}}", "cannot be left out"),
        ("retriever: 1\ncommand: [x, -t, '{{type}}']", "would leave -t without its value"),
        ("retriever: 1\nhttp: {url: nowhere}", "not an HTTP address"),
        ("retriever: 1\nmcp: {command: ./absent}", "there is no program"),
    ],
)
def test_a_mistake_in_the_file_is_found_before_anything_runs(text, cause):
    with pytest.raises(ConfigError, match=cause):
        ask(write("r.yaml", text), PLAIN)

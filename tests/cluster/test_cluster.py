"""`--cluster`, through the command, on a real scheduler and worker processes on loopback."""

import io
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
import zipfile
from pathlib import Path

import psutil
import pytest
from support.commands import ROOT, trialrun, write
from support.processes import assert_ended, is_running, wait_until
from support.servers import chat_reply

from trialrun.cluster.archive import unpack

pytestmark = pytest.mark.skipif(os.name != "posix", reason="uses signals and shell scripts")
slow = pytest.mark.opt_in("TRIALRUN_TEST_CLUSTER")

WORKER_KEY, CALLER_KEY = "sk-of-the-workers-123456", "sk-of-the-caller-654321"
LOOPBACK = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")


class Cluster:
    """Its processes have a folder and an environment of their own."""

    def __init__(self, folder):
        self.folder, self.workers = folder, []
        file = folder / "scheduler.json"
        self.scheduler = self._start("scheduler", "--port", "0", "--scheduler-file", file)
        assert wait_until(lambda: file.exists() and file.read_text().endswith("}"))
        self.address = json.loads(file.read_text())["address"]

    def _start(self, program, *arguments, first_on_path=()):
        path = [*map(str, first_on_path), str(ROOT / "tests" / "support" / "site")]
        env = {
            "PATH": os.environ["PATH"],
            "HOME": str(self.folder),
            "PYTHONPATH": os.pathsep.join(path),
            "DASK_TEMPORARY_DIRECTORY": str(self.folder),
            "OPENAI_API_KEY": WORKER_KEY,
        }
        command = [sys.executable, "-m", f"distributed.cli.dask_{program}", *LOOPBACK, *arguments]
        with open(self.folder / "log", "ab") as log:
            return subprocess.Popen(command, cwd=self.folder, env=env, stdout=log, stderr=log)

    def log(self):
        return (self.folder / "log").read_text()

    def grow_to(self, size, **options):
        self.workers = [worker for worker in self.workers if worker.poll() is None]
        wanted = self.log().count("Registered to") + size - len(self.workers)
        while len(self.workers) < size:
            arguments = (self.address, "--no-nanny", "--nthreads", "1")
            self.workers.append(self._start("worker", *arguments, **options))
        assert wait_until(lambda: self.log().count("Registered to") >= wanted), self.log()
        return self

    def leftovers(self):
        children = [c for w in self.workers for c in psutil.Process(w.pid).children()]
        return [*children, *self.folder.rglob("trialrun-*")]

    def close(self):
        for process in (*self.workers, self.scheduler):
            kill(process)
        # What Dask says once the loopback guard has refused its look for an outside address.
        assert "suitable IP address" not in self.log()


def kill(process):
    process.kill()
    process.wait()


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    made = Cluster(tmp_path_factory.mktemp("cluster"))
    yield made
    made.close()


@pytest.fixture
def cluster(shared):
    return shared.grow_to(2)


@pytest.fixture
def empty_cluster(tmp_path_factory):
    made = Cluster(tmp_path_factory.mktemp("cluster"))
    yield made
    made.close()


@pytest.fixture(params=["local", "dask"])
def address(request):
    return "local" if request.param == "local" else request.getfixturevalue("cluster").address


@pytest.fixture
def start():
    """Starts `trialrun test` by its script, and does not wait for it."""
    started = []

    def begin(*arguments, cwd=None):
        script = Path(sys.executable).with_name("trialrun")
        command = [script, "test", "--json", "out.json", *arguments]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        started.append(subprocess.Popen(command, cwd=cwd, stdin=subprocess.DEVNULL, **pipes))
        return started[-1]

    yield begin
    for process in started:
        kill(process)
        process.stdout.close()


def finish(process):
    output = process.communicate(timeout=120)[0]
    assert "Traceback" not in output
    return process.returncode, output


def run(*arguments, command="test", **options):
    done = trialrun(command, "--json", "out.json", *arguments, **options)
    assert "Traceback" not in done.stderr
    assert "suitable IP address" not in done.stderr
    return done


def suites(file="out.json"):
    return json.loads(Path(file).read_text())["suites"]


def trials(file="out.json"):
    return [trial for suite in suites(file) for trial in suite["trials"]]


def timeless(value):
    if isinstance(value, dict):
        return {key: timeless(item) for key, item in value.items() if "latency" not in key}
    return [timeless(item) for item in value] if isinstance(value, list) else value


def project(agent, inputs, folder="."):
    """Each case passes if the answer has `ok` in it."""
    write(f"{folder}/agent.py", agent)
    suite = {
        "trialrun": 1,
        "suite": "work",
        "agent": {"python": "agent.py:run"},
        "expect": {"output": {"contains": ["ok"]}},
        "tests": [{"name": f"case-{text}", "input": str(text)} for text in inputs],
    }
    write(f"{folder}/trialrun.yaml", json.dumps(suite))


def model_project(server, cases, provider=""):
    tests = [{"name": f"case-{number}", "input": f"q{number}"} for number in range(cases)]
    text = f"""
        trialrun: 1
        suite: model
        providers: {{openai: {{baseUrl: "{server.url}"{provider}}}}}
        models: [{{model: test-model, price: {{input: 100000, output: 0}}}}]
        expect: {{output: {{contains: [ok]}}}}
        tests: {json.dumps(tests)}
        """
    write("trialrun.yaml", text)


def held_project(tmp_path, cases):
    """Each trial leaves a file that names its process and that one's parent, and waits for `go`."""
    (tmp_path / ".started").mkdir()
    agent = f"""
        import os, pathlib, time
        def run(text):
            marks = pathlib.Path({str(tmp_path / ".started")!r})
            (marks / f"{{text}} {{os.getpid()}} {{os.getppid()}}").touch()
            while text != "quick" and not (marks.parent / "go").exists():
                time.sleep(0.01)
            return "ok"
        """
    project(agent, cases)


def started(count):
    """`(input, process, parent)` for each, once this many trials have started."""
    assert wait_until(lambda: len(os.listdir(".started")) >= count)
    return [(t, int(a), int(b)) for t, a, b in map(str.split, os.listdir(".started"))]


def test_the_report_equals_a_local_runs(cluster):
    write("shared/prompt.txt", "ok from a file")
    write("shared/words.py", "def shout(text): return text.upper()")
    write(
        "shared/agent.py",
        """
        import multiprocessing, pathlib, words
        def run(text):
            if text == "raise":
                raise ValueError("no luck")
            if text == "pool":
                with multiprocessing.Pool(1) as pool:
                    return "ok " + pool.apply(words.shout, [text])
            print("noise")
            return pathlib.Path(__file__).with_name("prompt.txt").read_text() + text + "\\ud800"
        """,
    )
    write("bin/answer", "#!/bin/sh\necho ok from a script\n").chmod(0o755)
    write("evals/rows.csv", "name,input\nplain,a\nraises,raise\npool,pool\n")
    write(
        "evals/trialrun.yaml",
        """
        trialrun: 1
        agents: {function: {python: "../shared/agent.py:run"}, script: {command: ../bin/answer}}
        dataset: rows.csv
        expect: {output: {contains: [ok]}}
        """,
    )
    write(
        "code_eval.py",
        """
        from trialrun import Case, Suite, scorers
        cases = [Case(input="a", expected="a"), Case(input="b", expected="c")]
        first = Suite("twin", agent=lambda text: text, cases=cases, scorers=[scorers.exact_match()])
        second = Suite("twin", agent=lambda text: "c", cases=cases, scorers=[scorers.exact_match()])
        """,
    )
    here, expected = run("--repeat", "2"), timeless(suites())
    assert {trial["status"] for trial in trials()} == {"pass", "fail", "error"}
    assert f"at {Path.cwd()}/shared/agent.py" in json.dumps(expected)
    for where in (cluster.address, "local"):
        there = run("--repeat", "2", "--cluster", where)
        assert there.returncode == here.returncode == 1, there.stderr
        assert timeless(suites()) == expected
        assert "distributed" not in there.stderr
    assert cluster.leftovers() == []


def test_workers_record_with_their_own_key_within_the_concurrency(cluster, serve):
    lock, together, flying, peaks = threading.Lock(), threading.Barrier(3), [], []

    def model(request):
        with lock:
            flying.append(request)
            peaks.append(len(flying))
        together.wait(30)
        with lock:
            flying.remove(request)
        return chat_reply(f"ok {request.headers['authorization']}")

    model_project(server := serve(model), 9)
    write(".env", f"OPENAI_API_KEY={CALLER_KEY}")
    done = run("--record", "--concurrency", "3", "--cluster", cluster.address)
    assert done.returncode == 0, done.stderr
    assert max(peaks) == 3
    assert {r.headers["authorization"] for r in server.requests} == {f"Bearer {WORKER_KEY}"}
    assert {trial["output"] for trial in trials()} == {"ok Bearer [redacted:OPENAI_API_KEY]"}
    assert not [f for f in Path().rglob("*") if f.is_file() and b"of-the-work" in f.read_bytes()]
    for where in ((), ("--cluster", cluster.address)):
        assert run("--replay", *where).returncode == 0
        assert [trial["evidence"] for trial in trials()] == ["replayed"] * 9
    assert len(server.requests) == 9


def test_the_budget_holds_across_workers(cluster, serve):
    model_project(server := serve(lambda request: chat_reply("ok")), 20)
    done = run("--max-cost", "3", "--concurrency", "2", "--cluster", cluster.address)
    assert done.returncode == 3, done.stderr
    # Each call costs $1, and one more may be in flight when the third comes back.
    assert len(server.requests) in (3, 4)
    assert sum(trial["ran"] for trial in trials()) == len(server.requests)


def test_no_key_of_the_callers_reaches_a_worker_and_an_edit_does(cluster):
    agent = """
        import os
        def run(text):
            files = sorted(name for name in os.listdir() if os.path.isfile(name))
            return f"ok {files} {os.environ.get('SHOP_TOKEN')} {os.environ['OPENAI_API_KEY']}"
        """
    project(agent, ["a"])
    for name in (".env", "prod.env", "tls.pem", "credentials.json", "vars.txt", "prompt.txt"):
        write(name, "A=b")
    write("notes.txt", f"use {CALLER_KEY}")
    Path("wide.txt").write_text(CALLER_KEY, encoding="utf-16")
    Path("huge.bin").write_bytes(bytes(10 * 2**20 + 1))
    Path("link.txt").symlink_to(".env")
    options = ("--cluster", cluster.address, "--env-file", "vars.txt")
    done = run(*options, env={"SHOP_TOKEN": CALLER_KEY})
    listing = "['agent.py', 'prompt.txt', 'trialrun.yaml']"
    assert trials()[0]["output"] == f"ok {listing} None [redacted:OPENAI_API_KEY]"
    assert "huge.bin is over 10 MiB" in done.stderr
    assert "notes.txt seems to hold a key" in done.stderr
    project("import os\nraise KeyError(os.environ['OPENAI_API_KEY'])\ndef run(text): ...", ["a"])
    done = run(*options)
    assert done.returncode == 2
    assert "worker tcp://127.0.0.1:" in done.stderr
    assert "KeyError: '[redacted:OPENAI_API_KEY]'" in done.stderr


def test_a_trial_that_ends_its_process_takes_no_other_with_it():
    agent = """
        import ctypes, os, time
        def run(text):
            if text == "exit":
                os._exit(0)
            if text == "segfault":
                ctypes.string_at(0)
            time.sleep(0.05)
            return "ok"
        """
    project(agent, ["a", "b", "exit", "segfault", "c", "d"])
    assert run("--cluster", "local").returncode == 3
    errors = {trial["input"]: trial["error"] for trial in trials() if trial["status"] != "pass"}
    assert {text: error["kind"] for text, error in errors.items()} == dict.fromkeys(
        ("exit", "segfault"), "agent"
    )
    assert "exited with code 0" in errors["exit"]["message"]
    assert "SIGSEGV" in errors["segfault"]["message"]


@pytest.mark.parametrize("name", ["../out.txt", "a/../../out.txt", "{tmp}/out.txt"])
def test_unpacking_stays_inside_its_folder(tmp_path, name):
    with zipfile.ZipFile(parcel := io.BytesIO(), "w") as archive:
        archive.writestr(name.format(tmp=tmp_path), "text")
    with pytest.raises(ValueError, match="outside"):
        unpack(parcel.getvalue(), str(tmp_path / "root"))
    assert list(tmp_path.rglob("out.txt")) == []


def test_killing_a_worker_loses_and_doubles_no_trial(cluster, start, tmp_path):
    held_project(tmp_path, range(12))
    caller = start("--cluster", cluster.address, "--concurrency", "4")
    first = started(4)
    assert {parent for _, _, parent in first} == {worker.pid for worker in cluster.workers}
    kill(victim := cluster.workers[0])
    assert_ended([process for _, process, parent in first if parent == victim.pid])
    started(6)
    write("go", "")
    assert finish(caller)[0] == 0
    assert [(t["input"], t["status"]) for t in trials()] == [(str(n), "pass") for n in range(12)]


@slow
@pytest.mark.parametrize("text", ["", "tcp://:8786", "inproc://a:1", "host", "127.0.0.1:port"])
def test_what_is_no_address_is_refused(text):
    project("def run(text): return 'ok'", ["a"])
    done = run("--cluster", text)
    assert (done.returncode, "tcp://host:8786" in done.stderr) == (2, True)


@slow
def test_a_port_with_no_scheduler_is_refused():
    project("def run(text): return 'ok'", ["a"])
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        done = run("--cluster", f"127.0.0.1:{unused.getsockname()[1]}")
    assert (done.returncode, "no Dask scheduler answers" in done.stderr) == (2, True)
    assert not Path(".trialrun").exists()


@slow
def test_a_missing_extra_gives_its_install_command():
    project("def run(text): return 'ok'", ["a"])
    hide = "import sys; sys.modules['distributed'] = None; from trialrun.cli import main; main()"
    command = [sys.executable, "-c", hide, "test", "--cluster", "127.0.0.1:1"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (done.returncode, "trialrun[cluster]" in done.stderr) == (2, True)


@slow
@pytest.mark.parametrize(
    ("version", "message"),
    [("__version__ = '0.0.1'", "it has trialrun 0.0.1"), (None, "it cannot import trialrun")],
)
def test_a_worker_without_this_trialrun_is_refused(empty_cluster, tmp_path, version, message):
    write(".other/trialrun/__init__.py", "" if version else "raise ModuleNotFoundError")
    write(".other/trialrun/core/version.py", version or "")
    empty_cluster.grow_to(1, first_on_path=[tmp_path / ".other"])
    project("def run(text): return 'ok'", ["a"])
    done = run("--cluster", empty_cluster.address)
    assert (done.returncode, message in done.stderr) == (2, True), done.stderr


@slow
def test_a_cluster_with_no_worker_is_refused(empty_cluster):
    project("def run(text): return 'ok'", ["a"])
    done = run("--cluster", empty_cluster.address)
    assert (done.returncode, "has no worker" in done.stderr) == (2, True)


@slow
def test_a_key_that_only_the_caller_has_is_missing(cluster, serve):
    model_project(serve(lambda request: chat_reply("ok")), 1, ", apiKeyEnv: SHOP_KEY")
    write(".env", f"SHOP_KEY={CALLER_KEY}")
    done = run("--cluster", cluster.address)
    assert done.returncode == 2
    assert "worker tcp://" in done.stderr
    assert "SHOP_KEY" in done.stderr
    assert run("--cluster", "local").returncode == 0


@slow
def test_replay_withholds_a_workers_keys(cluster):
    project("import os\ndef run(text): return 'ok ' + os.environ['OPENAI_API_KEY'][::-1]", ["a"])
    run("--replay", "--cluster", cluster.address)
    assert trials()[0]["output"] == "ok " + "trialrun-replay-needs-no-key"[::-1]


@slow
def test_cases_that_come_out_differently_on_a_worker_are_refused():
    source = """
        import os
        from trialrun import Case, Suite, scorers
        cases = [Case(name="a", input=str(os.getpid()), expected="ok")]
        suite = Suite("s", agent=lambda text: "ok", cases=cases, scorers=[scorers.exact_match()])
        """
    write("a_eval.py", source)
    done = run("--cluster", "local")
    assert (done.returncode, "other inputs or checks" in done.stderr) == (2, True)


@slow
def test_an_assay_and_a_drift_check_work_on_workers(cluster):
    shutil.copytree(ROOT / "examples" / "assay", "assay")
    file = Path("assay/refund-policy.assay.yaml").absolute()
    assert run(file, command="assay").returncode == 0
    expected = timeless(suites())
    assert run(file, "--cluster", cluster.address, command="assay").returncode == 0
    assert timeless(suites()) == expected
    write("agent.py", "def run(text): return {'action': 'refund'}")
    suite = """
        trialrun: 1
        agent: {python: "agent.py:run"}
        expect: {baseline: {drift: {method: field-diff, fields: [action], maxScore: 0}}}
        tests: [{name: mug, input: broken}]
        """
    write("trialrun.yaml", suite)
    assert run().returncode == 3
    assert trialrun("baseline", "set").returncode == 0
    assert run("--cluster", cluster.address).returncode == 0
    write("agent.py", "def run(text): return {'action': 'refuse'}")
    assert run("--cluster", cluster.address).returncode == 1


@slow
def test_two_runs_on_one_cluster_keep_their_own_code(cluster, start):
    for name in "ab":
        agent = f"import time\ndef run(text): time.sleep(0.2); return 'ok {name}'"
        project(agent, range(40), name)
    callers = [start("--cluster", cluster.address, cwd=name) for name in "ab"]
    assert [finish(caller)[0] for caller in callers] == [0, 0]
    assert [{t["output"] for t in trials(f"{n}/out.json")} for n in "ab"] == [{"ok a"}, {"ok b"}]


@slow
def test_a_crash_that_does_not_come_again_is_no_pass(tmp_path):
    agent = """
        import os, pathlib, time
        def run(text):
            time.sleep(0.2)
            if text == "0" and not os.path.exists("crashed"):
                pathlib.Path("crashed").touch()
                os.abort()
            time.sleep(0.2)
            return "ok"
        """
    project(agent, range(8))
    assert run("--cluster", "local").returncode == 3
    assert [t["error"]["kind"] for t in trials() if t["status"] != "pass"] == ["agent"]


@slow
def test_a_worker_that_joins_finishes_the_run(empty_cluster, start, tmp_path):
    held_project(tmp_path, range(3))
    caller = start("--cluster", empty_cluster.grow_to(1).address)
    started(3)
    kill(empty_cluster.workers[0])
    empty_cluster.grow_to(1)
    started(6)
    write("go", "")
    assert finish(caller)[0] == 0


@slow
@pytest.mark.parametrize("loss", ["scheduler", "worker", "frozen scheduler"])
def test_a_lost_cluster_leaves_a_run_to_resume(empty_cluster, start, tmp_path, loss):
    held_project(tmp_path, ["quick", "a", "b", "c"])
    caller = start("--cluster", empty_cluster.grow_to(1).address, "--concurrency", "2")
    started(3)
    victim = empty_cluster.workers[0] if loss == "worker" else empty_cluster.scheduler
    victim.send_signal(signal.SIGSTOP if loss == "frozen scheduler" else signal.SIGKILL)
    code, output = finish(caller)
    assert code == 3, output
    assert [trial["ran"] for trial in trials()] == [True, False, False, False]
    assert_ended([process for _, process, _ in started(3)])
    write("go", "")
    assert run("--resume").returncode == 0
    assert [text for text, _, _ in started(6)].count("quick") == 1


@slow
@pytest.mark.parametrize("number", [signal.SIGINT, 9])
def test_the_callers_end_stops_the_work_and_keeps_what_finished(address, start, tmp_path, number):
    held_project(tmp_path, ["a", "b", "quick", "c"])
    caller = start("--cluster", address, "--concurrency", "3")
    processes = [process for _, process, _ in started(4)]
    assert wait_until(lambda: run(command="show").returncode == 3 and trials()[2]["ran"])
    caller.send_signal(number)
    assert finish(caller)[0] == (130 if number == signal.SIGINT else -9)
    assert wait_until(lambda: not any(map(is_running, processes)))
    write("go", "")
    assert run("--resume", "--cluster", address).returncode == 0
    assert [text for text, _, _ in started(7)].count("quick") == 1

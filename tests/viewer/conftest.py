import http.client
import json
import threading
from pathlib import Path
from urllib.parse import urlencode

import pytest

from trialrun import Case, Suite, Transcript, scorers
from trialrun.viewer.library import Library
from trialrun.viewer.server import ViewServer


@pytest.fixture
def store():
    """`store(failing)` runs a suite in which those cases fail, and returns the run's file."""

    def run(failing=(), *, size=6, repeat=1, more=(), name="shop", **options):
        async def agent(number):
            word = "refused" if number in failing else "refunded"
            return Transcript(output=f"{word} {number}", cost_usd=0.25)

        cases = [
            Case(n, name=f"case {n}", tags=["odd"] * (n % 2), split="dev" if n < 2 else None)
            for n in range(size)
        ]
        checks = [scorers.contains("refunded")]
        suite = Suite(name, agent=agent, cases=[*cases, *more], scorers=checks, **options)
        return Path(".trialrun/runs", f"{suite.run(repeat=repeat).run_id}.sqlite").absolute()

    return run


class Client:
    def __init__(self, server):
        self.address, self.port = server.address, server.server_address[1]

    def send(self, path, method="GET", **headers):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=30)
        try:
            connection.request(method, path, headers=headers)
            response = connection.getresponse()
            return response.status, dict(response.getheaders()), response.read()
        finally:
            connection.close()

    def get(self, name, expect=200, **query):
        status, _, body = self.send(f"/api/{name}?{urlencode(query)}")
        assert status == expect, body
        return json.loads(body)


@pytest.fixture
def viewer():
    with ViewServer(Library(), 0) as server:
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        yield Client(server)
        server.shutdown()
        thread.join()

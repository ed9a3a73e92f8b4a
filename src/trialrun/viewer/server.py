"""Answers GET on loopback, and only under its own name, so that no other site can read a run."""

import re
import sys
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any
from urllib.parse import parse_qsl

import msgspec

from trialrun.core.errors import ConfigError
from trialrun.core.values import jsondata
from trialrun.reports.html import shell
from trialrun.viewer import library
from trialrun.viewer.library import Library, NotFoundError
from trialrun.viewer.paging import CaseQuery, Number, PageSize

HOST = "127.0.0.1"
# Any port will do, since a forwarded one differs from ours. A hostile site differs by its name.
_OWN_NAME = re.compile(r"(127\.0\.0\.1|localhost)(:[0-9]{1,5})?", re.IGNORECASE)


class _TrialQuery(msgspec.Struct):
    suite: Number
    index: Number


class _CompareQuery(msgspec.Struct):
    before: str
    after: str
    offset: Number = 0
    limit: PageSize = 50


class ViewServer(ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 64
    # On Windows it would let two servers share a port.
    allow_reuse_address = sys.platform != "win32"

    def __init__(self, runs: Library, port: int) -> None:
        self.runs = runs
        self.page = shell(["view.css", "view_runs.js", "view_compare.js", "view.js"], None)
        self.policy = _policy(self.page)
        try:
            super().__init__((HOST, port), _Handler)
        except OSError as error:
            raise ConfigError(
                f"port {port} cannot be used: {error.strerror}. Give another --port, or none."
            ) from None
        self.address = f"http://{HOST}:{self.server_address[1]}/"

    def handle_error(self, request: Any, client_address: Any) -> None:
        # A browser hangs up whenever its user moves on.
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    server: ViewServer
    timeout = 30

    def parse_request(self) -> bool:
        if not super().parse_request():
            return False
        hosts = self.headers.get_all("Host", [])
        if len(hosts) != 1 or not _OWN_NAME.fullmatch(hosts[0]):
            self.send_error(HTTPStatus.FORBIDDEN, f"Open this page as {HOST} or localhost.")
        elif self.command != "GET":
            self.send_error(HTTPStatus.METHOD_NOT_ALLOWED, "The viewer only reads.")
        else:
            return True
        return False

    def do_GET(self) -> None:
        path, _, query = self.path.partition("?")
        if path == "/":
            return self._send(HTTPStatus.OK, "text/html", self.server.page.encode())
        try:
            answer = _answer(self.server.runs, path, dict(parse_qsl(query)))
        except NotFoundError as error:
            return self.send_error(HTTPStatus.NOT_FOUND, str(error))
        except msgspec.ValidationError as error:
            return self.send_error(HTTPStatus.BAD_REQUEST, f"The address is wrong: {error}")
        except ConfigError as error:
            return self.send_error(HTTPStatus.UNPROCESSABLE_ENTITY, error.problems[0].message)
        return self._send(HTTPStatus.OK, "application/json", jsondata.encode(answer))

    def send_error(self, code: int, message: str | None = None, explain: str | None = None) -> None:
        self._send(code, "application/json", jsondata.encode({"problem": message}))

    def log_message(self, format: str, *args: Any) -> None:
        """The terminal keeps the address in sight."""

    def _send(self, status: int, kind: str, body: bytes) -> None:
        self.send_response(status)
        for name, value in {
            "Content-Type": f"{kind}; charset=utf-8",
            "Content-Length": str(len(body)),
            "Content-Security-Policy": self.server.policy,
            "Cross-Origin-Resource-Policy": "same-origin",
            "X-Content-Type-Options": "nosniff",
            "Referrer-Policy": "no-referrer",
            "Cache-Control": "no-store",
            "Allow": "GET",
        }.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)


def _answer(runs: Library, path: str, query: dict[str, str]) -> Any:
    run_id = query.get("run", "")
    match path.split("/"):
        case ["", "api", "runs"]:
            return runs.runs()
        case ["", "api", "overview"]:
            return library.overview(runs.find(run_id))
        case ["", "api", "cases"]:
            page = msgspec.convert(query, CaseQuery, strict=False)
            with (snapshot := runs.find(run_id)).opened() as stored:
                return stored.cases(library.shown_suite(snapshot, page.suite), page)
        case ["", "api", "trial"]:
            one = msgspec.convert(query, _TrialQuery, strict=False)
            with (snapshot := runs.find(run_id)).opened() as stored:
                return stored.detail(library.shown_suite(snapshot, one.suite), one.suite, one.index)
        case ["", "api", "compare"]:
            from trialrun.viewer.side_by_side import side_by_side

            two = msgspec.convert(query, _CompareQuery, strict=False)
            return side_by_side(runs.find(two.before), runs.find(two.after), two.offset, two.limit)
    raise NotFoundError("There is no such page.")


def _policy(page: str) -> str:
    """The page's own policy, and the one rule that only a header can carry."""
    (own,) = re.findall(r'<meta http-equiv="Content-Security-Policy" content="([^"]+)">', page)
    return f"{own}; frame-ancestors 'none'"

"""Sends an MCP provider's calls. A tool may act, so a call that may have run is not sent again."""

import shutil
from importlib.util import find_spec
from pathlib import Path

from trialrun.core.http import Http, HttpRequest, HttpResponse
from trialrun.core.values import jsondata
from trialrun.providers.formats.codec import Connection
from trialrun.providers.formats.settings import SettingError
from trialrun.providers.mcp.server import McpServer
from trialrun.system.transport import LastingError

# Added to the result of a tool that failed, since servers keep the real cause for their log.
STDERR_FIELD = "trialrun/stderr"
_NOT_AGAIN = "The tool may have run, so the call was not sent again."


def check_reachable(server: McpServer) -> None:
    """Raises `SettingError` where the SDK, or the server's program or folder, is missing."""
    if find_spec("mcp") is None:
        raise SettingError("the MCP SDK is not installed. Run: pip install 'trialrun[mcp]'")
    if not server.argv:
        return
    folder, program = Path(server.cwd or ".").absolute(), server.argv[0]
    if not folder.is_dir():
        raise SettingError(f"the MCP server's folder '{server.cwd}' is missing. Correct 'cwd'.")
    located = program if Path(program).name == program else str(folder / program)
    if shutil.which(located, path=server.env.get("PATH")) is None:
        raise SettingError(f"there is no program '{program}' to run. Correct 'command'.")


class SimpleConnection(Connection):
    """Plain HTTP. A call that may have run is never sent again."""

    resends_after_timeout = False

    async def __call__(self, request: HttpRequest) -> HttpResponse:
        return await self._send(request)

    async def _send(self, request: HttpRequest) -> HttpResponse:
        try:
            return await self._http(request)
        except (TimeoutError, LastingError, ConnectionRefusedError):
            raise
        except OSError as error:
            if "cannot connect to" in str(error):
                raise
            raise LastingError(f"{error}. {_NOT_AGAIN}") from None


class SdkConnection(SimpleConnection):
    """Takes `{name, arguments}`, and gives the tool's result as it was on the wire."""

    def __init__(self, http: Http, server: McpServer) -> None:
        super().__init__(http)
        check_reachable(server)
        from trialrun.providers.mcp.session import McpSession

        self._session = McpSession(server)

    async def __call__(self, request: HttpRequest) -> HttpResponse:
        from trialrun.providers.mcp.session import McpFailure

        try:
            return await super().__call__(request)
        except McpFailure as failure:
            if failure.status in (401, 402, 403, 429):
                response = _error(failure.status, str(failure))
                if failure.retry_after:
                    response.headers["retry-after"] = failure.retry_after
                return response
            if failure.may_have_run:
                raise LastingError(str(failure)) from None
            raise OSError(str(failure)) from None

    async def close(self) -> None:
        await self._session.close()

    async def _send(self, request: HttpRequest) -> HttpResponse:
        call = request.json()
        result = await self._session.call_tool(call["name"], call["arguments"])
        if result.get("isError"):
            result[STDERR_FIELD] = self._session.stderr()
        return HttpResponse(200, {"content-type": "application/json"}, jsondata.encode(result))


def _error(status: int, message: str) -> HttpResponse:
    return HttpResponse(status, {}, jsondata.encode({"error": message}))

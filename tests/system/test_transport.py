import asyncio
import base64
import gzip
import itertools
import shutil
import ssl
import subprocess
import sys
import threading

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer
from support.servers import DROP

from trialrun.core.http import HttpRequest
from trialrun.system.transport import LastingError, Transport


async def send_all(requests, together=False, **options):
    http = Transport(**options)
    try:
        if together:
            return await asyncio.gather(*map(http, requests))
        return [await http(request) for request in requests]
    finally:
        await http.close()


def send(*requests, **options):
    return asyncio.run(send_all(requests, **options))


def test_importing_the_client_does_not_import_aiohttp():
    code = "import sys, trialrun.providers.client; print('aiohttp' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


def test_no_cookie_is_kept_and_no_redirect_followed(serve):
    server = serve(lambda _: (307, {}, {"Set-Cookie": "a=1", "Location": "/elsewhere"}))
    request = HttpRequest("POST", server.url.replace("127.0.0.1", "localhost") + "/a%3Ab%2Fc")
    assert [response.status for response in send(request, request)] == [307, 307]
    assert [(r.path, r.headers.get("cookie")) for r in server.requests] == [
        ("/a%3Ab%2Fc", None)
    ] * 2


def test_the_size_limit_counts_decompressed_bytes(serve):
    server = serve(lambda _: (200, gzip.compress(b"x" * 5000), {"Content-Encoding": "gzip"}))
    [response] = send(HttpRequest("GET", server.url))
    assert (response.body, response.header("content-encoding")) == (b"x" * 5000, None)
    with pytest.raises(LastingError, match="over the limit of 1,000 bytes"):
        send(HttpRequest("GET", server.url), max_reply_bytes=1000)


def test_more_requests_are_in_flight_than_aiohttp_allows_by_default(serve):
    everyone = threading.Barrier(110, timeout=20)
    server = serve(lambda _: everyone.wait())
    responses = send(*[HttpRequest("POST", server.url)] * 110, together=True)
    assert sorted(response.json() for response in responses) == list(range(110))


@pytest.mark.parametrize("method", ["POST", "GET", "PUT"])
def test_a_dropped_request_is_not_repeated_and_its_error_holds_no_secret(serve, method):
    server = serve(lambda received: {} if received.path == "/" else DROP)
    url = server.url.replace("//", "//me:planted@")
    with pytest.raises(OSError, match="closed the connection") as caught:
        send(HttpRequest(method, url), HttpRequest(method, f"{url}/drop?key=planted"))
    assert "planted" not in str(caught.value)
    assert len(server.requests) == 2


def test_a_bad_url_is_not_echoed():
    with pytest.raises(LastingError) as caught:
        send(HttpRequest("GET", "http:///?key=planted"))
    assert "planted" not in str(caught.value)


def test_proxy_variables(serve, monkeypatch):
    target, proxy = serve(lambda _: "direct"), serve(lambda _: "proxied")
    monkeypatch.setenv("HTTP_PROXY", proxy.url.replace("//", "//me:word@"))
    assert send(HttpRequest("POST", f"{target.url}/a"))[0].json() == "proxied"
    [seen] = proxy.requests
    assert seen.path == f"{target.url}/a"
    assert seen.headers["proxy-authorization"] == f"Basic {base64.b64encode(b'me:word').decode()}"
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    assert send(HttpRequest("POST", target.url))[0].json() == "direct"


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl to make a certificate")
@pytest.mark.parametrize(
    ("variable", "method"), [("SSL_CERT_FILE", "GET"), ("REQUESTS_CA_BUNDLE", "POST")]
)
def test_a_private_authority_is_trusted_only_when_named(monkeypatch, variable, method):
    command = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -keyout key.pem "
        "-out cert.pem -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    )
    subprocess.run(command.split(), check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("cert.pem", "key.pem")

    async def answer(request):
        return web.Response(text="ok")

    async def scenario():
        server = RawTestServer(answer)
        await server.start_server(ssl=context)
        try:
            request = HttpRequest(
                method, f"https://127.0.0.1:{server.port}", {"content-type": "a/b"}
            )
            with pytest.raises(LastingError, match="set SSL_CERT_FILE"):
                await send_all([request])
            monkeypatch.setenv(variable, "cert.pem")
            return await send_all([request])
        finally:
            await server.close()

    assert asyncio.run(scenario())[0].body == b"ok"


def test_an_endless_reply_is_given_up_at_the_limit(serve):
    server = serve(lambda _: itertools.repeat(b"x" * 2**20))
    with pytest.raises(LastingError, match=r"the reply from 127\S+ is over the limit of 64 MiB"):
        send(HttpRequest("POST", server.url))


def test_a_reply_that_breaks_off_is_not_taken_for_a_whole_one(serve):
    def pieces():
        yield b"half"
        raise ConnectionAbortedError

    with pytest.raises(OSError, match="not completed"):
        send(HttpRequest("POST", serve(lambda _: pieces()).url))


@pytest.mark.parametrize("method", ["POST", "GET"])
def test_a_repeated_header_is_joined(serve, method):
    lines = [("Vary", "Origin"), ("vary", "Referer"), ("Retry-After", "2"), ("Retry-After", "2")]
    server = serve(lambda _: (200, {}, lines))
    [response] = send(HttpRequest(method, server.url, {"content-type": "application/json"}))
    assert (response.header("vary"), response.header("retry-after")) == ("Origin, Referer", "2")

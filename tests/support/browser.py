"""A headless browser. A console error, or a request that would leave loopback, fails the test.

Import both fixtures: `from support.browser import browser, page  # noqa: F401`.
"""

import os
import shutil
from urllib.parse import urlsplit

import pytest

FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
]


# Playwright keeps an event loop running, which must not outlast the module that needs it.
@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("google-chrome")
    if path is None:
        stop = pytest.fail if os.environ.get("TRIALRUN_TEST_REQUIRE_BROWSER") else pytest.skip
        stop("needs chromium or google-chrome on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=path, args=FLAGS)
        yield launched
        launched.close()


@pytest.fixture
def page(browser):
    """`page.problems` lists what has gone wrong so far. Clear it of what a test expects."""
    problems = []

    def guard(route):
        url = urlsplit(route.request.url)
        if url.scheme in ("file", "data") or url.hostname in ("127.0.0.1", "localhost", "::1"):
            route.continue_()
        else:
            problems.append(f"outside request: {route.request.url}")
            route.abort()

    context = browser.new_context(viewport={"width": 1280, "height": 900})
    context.set_default_timeout(15_000)
    context.route("**/*", guard)
    opened = context.new_page()
    opened.problems = problems
    opened.on("console", lambda said: said.type == "error" and problems.append(said.text))
    opened.on("pageerror", lambda error: problems.append(str(error)))
    opened.on("dialog", lambda dialog: (problems.append(dialog.message), dialog.dismiss()))
    yield opened
    context.close()
    assert not problems, problems

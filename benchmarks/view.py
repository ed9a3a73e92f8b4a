"""Times the viewer's first screen of a 100,000-trial run, in headless Chromium.

Run it with `python benchmarks/view.py [FOLDER]`. A FOLDER keeps the two runs for the next time.
Each time has a new server and a new tab, and the browser is already open.
"""

import os
import runpy
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from playwright.sync_api import Browser, sync_playwright

from trialrun import Case, Suite, scorers

LARGE, SMALL = 100_000, 100
FLAGS = runpy.run_path(str(Path(__file__).parent.parent / "tests/support/browser.py"))["FLAGS"]
# Milliseconds from navigation to the frame after the grid of cases has joined the verdict.
WATCH = """
window.firstScreen = new Promise((done) => {
  new MutationObserver((_, observer) => {
    if (!document.querySelector(".grid .case")) return;
    observer.disconnect();
    requestAnimationFrame(() => setTimeout(() => done(performance.now())));
  }).observe(document, { childList: true, subtree: true });
});
"""


async def agent(order: int) -> str:
    return "I cannot help." if order % 10 == 9 else f"Order {order} is refunded. " * 8


def stored_run(home: Path, trials: int) -> Path:
    if not any(home.glob("runs/*.sqlite")):
        cases = [Case(n, name=f"case-{n}", tags=[f"shop-{n % 7}"]) for n in range(trials)]
        suite = Suite("refunds", agent=agent, cases=cases, scorers=[scorers.contains("refunded")])
        assert suite.run(store=home / "runs").summary.trials == trials
    return home


def first_screen(browser: Browser, home: Path) -> tuple[float, float]:
    """Seconds from the command to its address, and from opening that to the first screen."""
    page = browser.new_page()
    page.add_init_script(WATCH)
    command = [sys.executable, "-m", "trialrun", "view", "latest", "--no-open"]
    env = os.environ | {"TRIALRUN_HOME": str(home)}
    started = time.perf_counter()
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout is not None
            address = server.stdout.readline().split()[-1]
            start_up = time.perf_counter() - started
            page.goto(address)
            assert page.locator(".grid .case").first.inner_text() == "case-9"
            return start_up, page.evaluate("window.firstScreen") / 1000
        finally:
            page.close()
            server.terminate()


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(sys.argv[1] if len(sys.argv) > 1 else scratch)
        homes = {size: stored_run(folder / str(size), size) for size in (SMALL, LARGE)}
        with sync_playwright() as playwright:
            path = shutil.which("chromium") or shutil.which("google-chrome")
            browser = playwright.chromium.launch(executable_path=path, args=FLAGS)
            rounds = [{n: first_screen(browser, h) for n, h in homes.items()} for _ in range(5)]
    screens = {}
    for size in homes:
        start_ups, times = zip(*(each[size] for each in rounds), strict=True)
        screens[size] = statistics.median(times)
        print(
            f"{size:,} trials: first screen in {screens[size]:.2f} s (slowest {max(times):.2f} s), "
            f"after {statistics.median(start_ups):.2f} s for the command to print its address"
        )
    print(f"{screens[LARGE] / screens[SMALL]:.1f} times the first screen of {SMALL} trials")
    if screens[LARGE] >= 1:
        sys.exit("The first screen took a second or more.")


if __name__ == "__main__":
    main()

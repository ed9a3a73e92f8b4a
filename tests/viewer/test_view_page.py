from playwright.sync_api import expect
from support.browser import browser, page  # noqa: F401

from trialrun import Case

MARKUP = "</script><img src=x onerror=alert(1)>"

expect.set_options(timeout=15_000)
# Each test names `viewer` before `page`, so that the page closes first and no request is cut off.


def test_list_run_and_trend(viewer, page, store):  # noqa: F811
    store(name=MARKUP), store()
    run = store({29}, size=30).stem
    store().write_bytes(b"not a run")
    page.goto(viewer.address)
    expect(page.locator(".runs .badge")).to_have_count(4)
    expect(page.locator(".runs tr", has_text="Damaged")).to_contain_text("run file")
    expect(page.locator(".runs")).to_contain_text(MARKUP)

    page.get_by_role("link", name=run).click()
    expect(page.locator("h1")).to_contain_text("1 of 30 trials failed")
    expect(page.locator(".grid .case").first).to_have_text("case 29")
    page.get_by_role("button", name="Next page").click()
    expect(page.locator(".grid .case")).to_have_count(5)
    page.get_by_label("Text").fill("refused")
    expect(page.locator(".grid .case")).to_have_text(["case 29"])
    page.locator(".mark.fail").click()
    expect(page.locator("dialog .steps")).to_contain_text("refused 29")
    page.keyboard.press("Escape")

    page.get_by_role("link", name="Trends").click()
    rates = page.get_by_role("group", name="Pass rate").first
    expect(rates.locator(".interval")).to_have_count(2)
    costs = page.get_by_role("group", name="Cost of a trial").first
    expect(costs.get_by_label("$0.2500")).to_have_count(2)
    rates.get_by_label("96.7%, 95% interval").click()
    expect(page.locator(".verdict")).to_contain_text(run)


def test_side_by_side(viewer, page, store):  # noqa: F811
    more = [Case(9, name=MARKUP)]
    store(repeat=8, more=more), store({9}, repeat=8, more=more)
    page.goto(viewer.address)
    page.get_by_role("button", name="Compare").click()
    expect(page.locator(".verdict.fail h1")).to_contain_text("Worse")
    expect(page.locator(".differences .case")).to_have_text([MARKUP])
    page.locator(".differences .case").click()
    expect(page.locator(".card.before .steps")).to_contain_text("refunded 9")
    expect(page.locator(".card.after .steps")).to_contain_text("refused 9")
    page.go_back()
    expect(page.locator(".differences .worse")).to_be_visible()


def test_no_runs_and_an_unknown_run_are_explained(viewer, page):  # noqa: F811
    page.goto(viewer.address)
    expect(page.locator(".unknown")).to_contain_text("trialrun test")
    page.goto(f"{viewer.address}#run=gone")
    expect(page.get_by_role("alert")).to_contain_text("no such run")
    page.problems[:] = [problem for problem in page.problems if "404" not in problem]


def test_no_worse_does_not_hide_that_the_run_failed(viewer, page, store):  # noqa: F811
    before, after = store({1}).stem, store({1}).stem
    page.goto(f"{viewer.address}#before={before}&after={after}")
    expect(page.locator(".verdict.pass")).to_be_visible()
    expect(page.locator(".notice", has=page.locator(".badge.fail"))).to_contain_text("1 of 6")

"""The live page, in headless Chromium."""

import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from betarank.state.rows import REMOVED
from tests.store.rows import Row, put

pytestmark = pytest.mark.parametrize("url", ["sqlite"], indirect=True)

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic", "--disable-sync"]
MARKUP = '<img src=x onerror="document.title=1">'
TOP = "#own > .group > ol > li > .row"

expect.set_options(timeout=120_000)  # The first answer may have to compile kernels.


@pytest.fixture(scope="module")
def browser():
    program = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if not program:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("there is no chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET)


@pytest.fixture
def page(browser, api):
    """Fails the test if the page throws, breaks its content policy or asks another site for anything."""
    origin, faults = f"http://127.0.0.1:{api.port}/", []
    with browser.new_context(base_url=origin) as context:
        tab = context.new_page()
        tab.on("pageerror", lambda error: faults.append(error))
        tab.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        tab.on("request", lambda request: request.url.startswith(origin) or faults.append(request.url))
        yield tab
    assert not faults


def test_comments_change_places_as_votes_arrive_beside_another_method(page, store):
    page.goto("/")
    expect(page.locator("#notice")).to_contain_text("No threads yet")
    put(store, [Row("many", 2, up=90, down=10), Row("few", 1, up=2)])
    expect(page.locator(f"{TOP} .id")).to_have_text(["many", "few"])
    expect(page.locator(f"{TOP} .chance")).to_have_text(["71% chance to beat the next", ""])
    expect(page.locator(f"{TOP} .tally").first).to_have_text("▲ 90 ▼ 10")
    expect(page.locator(f"{TOP} .bar").last).to_have_attribute(
        "title", "About 79% approve; likely 37% to 98%"
    )
    expect(page.locator("#beside .id")).to_have_text(["few", "many"])
    page.get_by_label("Compare with").select_option("net")
    expect(page.locator("#beside .id")).to_have_text(["many", "few"])
    put(store, [Row("few", 3, up=200)], totals={})
    expect(page.locator(f"{TOP} .id")).to_have_text(["few", "many"])


def test_a_keyboard_finds_a_thread_and_unfolds_replies_and_keeps_its_place(page, store):
    rows = [
        Row("b", 2),
        Row("c", 1),
        Row("gone", tier=REMOVED),
        Row("reply", parent="c"),
        Row("r", parent="gone"),
    ]
    put(store, [Row("x", thread="first"), *rows])
    page.goto("/")
    expect(page.locator("#thread")).to_have_text("first")
    for key in ("Tab", "Tab", "t"):
        page.keyboard.press(key)
    expect(page.locator("#threads a")).to_have_text(["t"])
    page.keyboard.press("Enter")
    expect(page.locator(f"{TOP} .note")).to_have_text(["", "", "removed"])
    for key in ("Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#own .id")).to_have_text(["b", "c", "reply", "gone"])
    put(store, [Row("c", 3)], totals={})
    expect(page.locator("#own .id")).to_have_text(["c", "reply", "b", "gone"])
    expect(page.get_by_role("button", name="1 reply", expanded=True)).to_be_focused()


def test_ids_stay_text_and_the_longest_fit_a_phone(page, store):
    threads = ["..", MARKUP, "W" * 256]
    put(store, [Row(comment, thread=thread, up=10**12) for thread in threads for comment in threads])
    page.set_viewport_size({"width": 340, "height": 700})
    page.goto("/")
    for thread in threads:
        page.get_by_role("link", name=thread, exact=True).click()
        expect(page.locator("#thread")).to_have_text(thread)
        expect(page.locator("#beside .id")).to_have_text(threads)
        expect(page.locator(f"{TOP} .id")).to_have_text(threads)
        assert page.locator("main img").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") == 340


def test_an_unknown_thread_is_explained_and_a_long_one_unrolls(page, store):
    page.goto("/?thread=t")
    expect(page.locator("#notice")).to_contain_text("no comment is stored")
    put(store, [Row(f"c{n}") for n in range(12)])
    expect(page.locator(TOP)).to_have_count(10)
    page.get_by_role("button", name="Show more").click()
    expect(page.locator(TOP)).to_have_count(12)
    expect(page.get_by_role("button", name="Show more")).to_be_hidden()

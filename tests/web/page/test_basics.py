"""What the page shows of a thread, by mouse and by keyboard."""

import time

from playwright.sync_api import expect

from betarank.order.methods import ALL_METHODS
from betarank.state.sql_rows import REMOVED
from tests.store.rows import Row, put
from tests.web.page.tab import TOP, expect_top, ladder, names

DAY_MS = 86_400_000
MARKUP = '<img src=x onerror="document.title=1">'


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
    for key in ("Tab", "Tab", "Tab", "Tab", "t"):
        page.keyboard.press(key)
    expect(page.locator("#threads a")).to_have_text(["t", "first"])
    page.keyboard.press("Enter")
    expect(page.locator(f"{TOP} .note")).to_have_text(["", "", "removed"])
    for key in ("Tab", "Tab", "Tab", "Tab", "Enter"):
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
        page.get_by_role("link", name=f"Link to {thread}", exact=True).click()
        expect(page.locator(".row[aria-current=true] .id")).to_have_text(thread)
        assert page.locator("main img").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") == 340


def test_the_sort_menu_orders_comments_and_replies_and_is_in_the_address(page, store):
    now = int(time.time() * 1000)
    put(
        store,
        [
            Row("best", 4, up=900, down=1, created=now - 10 * DAY_MS),
            Row("popular", 3, up=500, down=20, created=now - DAY_MS // 4),
            Row("disputed", 2, up=50, down=50, created=now - 2 * DAY_MS),
            Row("latest", 1, created=now),
            Row("early", 2, parent="best", up=1, created=now - 2000),
            Row("late", 1, parent="best", created=now - 1000),
        ],
    )
    page.goto("/")
    expect(page.get_by_label("Sort by")).to_have_value("pairwise")
    expect(page.locator(f"{TOP} time")).to_have_text(["10d ago", "6h ago", "2d ago", "just now"])
    page.get_by_role("button", name="2 replies").click()
    for method, order in {
        "new": "latest popular disputed best late early",
        "controversial": "disputed popular best early late latest",
        "hot": "popular latest disputed best late early",
        "old": "best early late disputed popular latest",
    }.items():
        page.get_by_label("Sort by").select_option(method)
        expect(page.locator("#own .id")).to_have_text(order.split())
    page.reload()
    expect(page.locator("#summary")).to_have_text("4 comments, by old")
    page.go_back()
    expect(page.get_by_label("Sort by")).to_have_value("hot")


def test_the_menus_offer_every_method_and_an_unknown_one_is_ignored(page, store):
    put(store, [Row("c")])
    page.goto("/?thread=t&sort=constructor&beside=best")
    expect(page.locator("#summary")).to_have_text("1 comment, by pairwise")
    expect(page.locator("#sort option")).to_have_text(ALL_METHODS)
    expect(page.locator("#method option")).to_have_text(["nothing", *ALL_METHODS])
    page.get_by_label("Compare with").select_option("")
    expect(page.locator("#other")).to_be_hidden()


def test_the_controls_stay_in_reach_down_a_phone(phone, store):
    put(store, ladder(30))
    phone.goto("/")
    expect_top(phone, names(10))
    phone.locator("#beside li").last.scroll_into_view_if_needed()
    expect(phone.locator("h1")).not_to_be_in_viewport()
    for control in ("#pause", "#state", "#sort", "#method"):
        expect(phone.locator(control)).to_be_in_viewport(ratio=1)
    scrolled = phone.evaluate("scrollY")
    phone.locator("#sort").focus()
    phone.get_by_role("button", name="Pause").tap()
    assert phone.evaluate("scrollY") == scrolled
    expect(phone.locator("#state")).to_have_text("Paused")
    assert phone.locator("header").bounding_box()["height"] < 640 / 5


def test_no_width_of_window_needs_scrolling_sideways(page, store):
    put(store, ladder(12))
    page.goto("/")
    expect_top(page, names(10))
    for width in (320, 600, 610, 740, 800, 900, 1000):
        page.set_viewport_size({"width": width, "height": 600})
        assert page.evaluate("document.documentElement.scrollWidth") == width

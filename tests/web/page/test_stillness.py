"""Votes don't disturb a reader: under Pause, in open replies, or in the middle of a click."""

import pytest
from playwright.sync_api import expect

from tests.store.rows import Row, put
from tests.web.page.tab import TOP, expect_top, ladder, names, row, update

REVERSED = [each._replace(key=-each.key, up=each.down, down=each.up) for each in ladder(12)]


def test_nothing_moves_under_pause_whatever_the_reader_does(page, store):
    put(store, [*ladder(12), Row("reply", parent="c2"), Row("x", thread="u")])
    page.goto("/")
    expect(page.locator("#beside .id")).to_have_text(names(10))
    page.get_by_role("button", name="Pause").click()
    tallies = page.locator(f"{TOP} .tally").all_text_contents()
    update(store, *REVERSED)

    page.get_by_role("button", name="1 reply").click()
    expect(row(page, "reply")).to_be_visible()
    page.get_by_role("searchbox").press("u")
    expect(page.locator("#threads a")).to_have_text(["u"])
    page.get_by_role("link", name="Link to c3").click()
    expect(row(page, "c3")).to_have_attribute("aria-current", "true")
    expect(page.locator("#beside .id")).to_have_text(names(10))
    page.get_by_label("Compare with").select_option("net")
    expect(page.locator("#caveat")).to_have_text("This has votes from after the pause.")
    page.get_by_role("button", name="Show more").click()
    expect_top(page, [*names(10), "c12", "c11"])
    assert page.locator(f"{TOP} .tally").all_text_contents()[:10] == tallies
    expect(page.locator("#state")).to_have_text("Paused")

    page.get_by_role("button", name="Resume").click()
    expect_top(page, names(12)[::-1])
    expect(page.locator("#caveat")).to_be_empty()


def test_an_answer_that_is_on_its_way_at_the_pause_is_dropped(page, store):
    put(store, [*ladder(12), Row("reply", parent="c2")])
    page.goto("/")
    expect_top(page, names(10))
    delayed = []
    page.route("**/ranking?*", lambda route: delayed.append(route), times=1)
    while not delayed:
        page.wait_for_timeout(10)
    update(store, *REVERSED)
    with page.expect_event("requestfailed", lambda request: request == delayed[0].request):
        page.get_by_role("button", name="Pause").click()
        delayed[0].continue_()
    page.get_by_role("button", name="1 reply").click()
    expect(page.locator("#own .id")).to_have_text(["c1", "c2", "reply", *names(10)[2:]])


def test_open_replies_stay_open_and_in_view_as_their_comment_is_passed(page, store):
    put(store, [*ladder(30), Row("reply", parent="c10")])
    page.goto("/")
    page.get_by_role("button", name="1 reply").click()
    row(page, "reply").evaluate("row => (row.scrollIntoView(false), document.activeElement.blur())")
    update(store, Row("c11", -9.5))
    expect(page.locator("#own .id")).to_have_text([*names(9), "c11", "c10", "reply"])
    expect(row(page, "reply")).to_be_in_viewport(ratio=0.9)
    update(store, Row("c10", -99))
    expect(row(page, "c10").locator(".place")).to_have_text("30")
    expect(row(page, "reply")).to_be_in_viewport(ratio=0.9)
    update(store, Row("c10", 0))
    expect(page.locator("#own .id")).to_have_text(["c10", "reply", *names(9)])
    expect(row(page, "reply")).to_be_in_viewport(ratio=0.9)


@pytest.fixture(
    params=[
        ([Row("c4", 0)], ["c4", "c1", "c2", "c3"]),
        ([Row("c2", 0)], ["c2", "c1", "c3", "c4"]),
        ([Row("c3", -9)], ["c1", "c2", "c4", "c3"]),
    ],
    ids=["one passes it", "it rises", "two others swap"],
)
def swap(request, page, store):
    """Opens the page on four comments, and gives a function that changes their order around `c2`."""
    changes, order = request.param
    put(store, [*ladder(4), Row("reply", parent="c2")])
    page.goto("/")
    expect_top(page, names(4))

    def change_the_order():
        update(store, *changes)
        expect_top(page, order)

    return change_the_order


def test_a_held_click_survives_a_swap(page, swap):
    page.get_by_role("button", name="1 reply").hover()
    page.mouse.down()
    swap()
    page.mouse.up()
    expect(row(page, "reply")).to_be_visible()


def test_selected_text_survives_a_swap(page, swap):
    row(page, "c2").locator(".id").dblclick()
    swap()
    assert page.evaluate("getSelection().toString().trim()") == "c2"


def test_a_click_can_still_be_taken_back_by_moving_away(page, store):
    put(store, [Row("c"), Row("reply", parent="c")])
    page.goto("/")
    page.get_by_role("button", name="1 reply").hover()
    page.mouse.down()
    page.mouse.move(5, 5, steps=2)
    page.mouse.up()
    assert page.get_by_role("button", name="1 reply").get_attribute("aria-expanded") == "false"

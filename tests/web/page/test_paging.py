"""Reaching comments that are not among the first ten: "Show more", and permalinks."""

import pytest
from playwright.sync_api import expect

from betarank.state.sql_rows import REMOVED
from tests.store.rows import Row, put
from tests.web.page.tab import TOP, expect_top, ladder, names, row, update

LINKED = ".row[aria-current=true]"


@pytest.mark.parametrize(("total", "steps"), [(500, [10, 50, 250]), (1300, [10, 50, 250, 1250])])
def test_a_few_presses_reach_every_comment(page, store, total, steps):
    put(store, ladder(total))
    page.goto("/")
    for shown in steps:
        expect(page.locator("#own .more")).to_have_text(f"Show more {shown:,} of {total:,} shown")
        page.locator("#own .more button").click()
    expect(page.locator(TOP)).to_have_count(total)
    assert page.locator(f"{TOP} .id").all_text_contents() == names(total)
    expect(page.locator(f"{TOP} .place").last).to_have_text(f"{total:,}")
    expect(page.locator("#own .more")).to_be_hidden()


def test_replies_have_their_own_paging(page, store):
    put(store, [Row("c"), *ladder(12, "r", parent="c")])
    page.goto("/")
    page.get_by_role("button", name="12 replies").click()
    page.get_by_role("button", name="Show more").click()
    expect(page.locator("#own .id")).to_have_text(["c", *names(12, "r")])


def test_a_copied_link_opens_on_its_comment(page, store):
    awkward = "a&b=c #?+%20/é"
    put(store, [*ladder(3), Row(awkward, parent="c2")])
    page.goto("/?sort=net")
    page.get_by_role("button", name="1 reply").click()
    link = page.get_by_role("link", name=f"Link to {awkward}").evaluate("link => link.href")
    page.goto(link)
    expect(page.locator("#own .id")).to_have_text(["c1", "c2", awkward, "c3"])
    expect(page.locator(f"{LINKED} .id")).to_have_text(awkward)
    expect(page.get_by_label("Sort by")).to_have_value("net")
    page.get_by_role("button", name="1 reply").click()
    update(store, Row("c1", 0, up=77))
    expect(row(page, "c1")).to_contain_text("▲ 77")
    expect(page.locator("#own .id")).to_have_text(names(3))  # It stays folded.


def test_a_link_shows_a_comment_far_down_under_its_ancestors(page, store):
    put(store, [*ladder(3000), *ladder(40, "r", parent="c2500"), *ladder(2, "s", parent="r30")])
    page.goto("/?thread=t&comment=s2")
    expect(page.locator("#own .id")).to_have_text([*names(10), "c2500", *names(10, "r"), "r30", "s1", "s2"])
    expect(page.locator(f"{LINKED} .id")).to_have_text("s2")
    expect(page.locator(LINKED)).to_be_in_viewport(ratio=1)
    expect(page.locator(LINKED)).to_be_focused()
    expect(row(page, "c2500").locator(".place")).to_have_text("2,500")
    expect(row(page, "c2500").get_by_role("button")).to_have_text("40 replies")
    expect(row(page, "r30").locator(".bar")).to_be_visible()
    expect(page.locator(".gap:visible")).to_contain_text(["2,489 comments in between", "19 comments"])
    page.get_by_label("Sort by").select_option("controversial")
    expect(row(page, "r30").locator(".place")).to_have_text("20")
    expect(page.locator(LINKED)).to_be_in_viewport()


def test_a_link_leads_through_a_removed_comment_or_says_why_it_leads_nowhere(page, store):
    put(
        store,
        [*ladder(12), Row("gone", tier=REMOVED), Row("reply", parent="gone"), Row("stray", parent="nobody")],
    )
    page.goto("/?thread=t&comment=reply")
    expect(page.locator("#own .id")).to_have_text([*names(10), "gone", "reply"])
    expect(row(page, "gone")).to_contain_text("removed")
    expect(page.locator("#notice")).to_be_empty()
    for comment, reason in {"never": "is not in this thread", "stray": "under one that is missing"}.items():
        page.goto(f"/?thread=t&comment={comment}")
        expect(page.locator("#notice")).to_contain_text(reason)
        expect_top(page, names(10))


def test_a_link_to_a_deep_reply_fits_a_phone(phone, store):
    chain = names(60)
    put(store, [Row(name, parent=parent) for name, parent in zip(chain, ["", *chain], strict=False)])
    phone.goto("/?thread=t&comment=c60")
    expect(phone.locator("#own .id")).to_have_text(chain)
    expect(phone.locator(LINKED)).to_be_in_viewport(ratio=1)
    assert phone.locator(LINKED).bounding_box()["width"] > 170

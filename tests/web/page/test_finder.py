"""Finding a thread, and telling it from the others."""

from playwright.sync_api import expect

from betarank.web import search
from tests.store.rows import Row, put

SITE = "https://news.example.org/2026/technology/programming/articles"


def put_threads(store, threads):
    put(store, [Row("c", thread=thread) for thread in threads])


def test_any_part_of_an_id_finds_its_thread_in_any_case(page, store):
    put_threads(store, ["best-first-language", "one-kitchen-tip", "why-is-the-build-slow"])
    page.goto("/")
    for typed, found in [("kitchen", "one-kitchen-tip"), (" BUILD ", "why-is"), ("One", "one-kitchen-tip")]:
        page.get_by_role("searchbox").fill(typed)
        expect(page.locator("#threads a")).to_have_count(1)
        expect(page.locator("#threads a")).to_contain_text(found)


def test_a_search_goes_on_where_the_server_stopped_and_says_if_it_gives_up(page, store, monkeypatch):
    monkeypatch.setattr(search, "SEARCHED_MAX", 9)
    put_threads(store, [f"t{n}" for n in range(100, 300)])
    page.goto("/")
    page.get_by_role("searchbox").fill("150")
    expect(page.locator("#threads a")).to_have_text(["t150"])
    page.get_by_role("searchbox").fill("299")
    expect(page.locator("#threads a")).to_have_count(0)
    expect(page.locator("#found")).to_contain_text("too many threads to search them all")
    page.get_by_role("searchbox").fill("t299")
    expect(page.locator("#threads a")).to_have_text(["t299"])


def test_enter_waits_for_the_search_and_opens_the_best_match_or_nothing(page, store):
    put_threads(store, [*(f"a-tip-{n}" for n in range(9)), "one-kitchen-tip", "tip"])
    page.goto("/")
    expect(page.locator("#thread")).to_have_text("a-tip-0")

    def paste_and_enter(text):
        """In one turn of the page's event loop, so that no answer can come in between."""
        page.get_by_role("searchbox").evaluate(
            """(box, text) => {
              box.value = text;
              box.dispatchEvent(new Event("input"));
              box.form.requestSubmit();
            }""",
            text,
        )

    for pasted, thread in [("kitchen", "one-kitchen-tip"), ("tip", "tip")]:
        paste_and_enter(pasted)
        expect(page.locator("#thread")).to_have_text(thread)
    paste_and_enter("zebra")
    expect(page.locator("#found")).to_have_text("No thread's id contains that.")
    assert page.url.endswith("?thread=tip")


def test_many_threads_with_long_urls_can_be_told_apart_by_touch_and_keyboard(phone, store):
    ends = [f"/{n}/one-and-the-same-long-title?view=comments" for n in range(100, 112)]
    put_threads(store, [SITE + end for end in ends])
    phone.goto("/")
    links = phone.locator("#threads a")
    expect(links).to_have_text([f"…{end}" for end in ends[:8]])
    assert links.evaluate_all("links => links.every((link) => link.scrollWidth <= link.clientWidth)")
    expect(phone.locator("#found")).to_contain_text("These are the first 8")
    phone.get_by_role("button", name="More threads").tap()
    expect(links).to_have_count(12)
    expect(phone.locator("#found")).to_be_empty()
    phone.get_by_role("link", name=SITE + ends[10]).tap()
    expect(phone.locator("#thread")).to_have_text(SITE + ends[10])
    for key in ("Tab", "Enter"):
        phone.keyboard.press(key)
    expect(phone.locator("#thread")).to_have_text(SITE + ends[11])
    expect(phone.locator("#threads [aria-current=true]")).to_have_text(f"…{ends[11]}")
    assert phone.evaluate("document.documentElement.scrollWidth") == 340

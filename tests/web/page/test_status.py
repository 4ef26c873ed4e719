"""The page says when what it shows is not live."""

from playwright.sync_api import expect

from tests import servers
from tests.integration.site import Site
from tests.store.rows import put
from tests.web.page.tab import expect_top, ladder, names, opened


def test_a_real_workers_page_tells_of_a_thread_that_is_closed_hidden_or_deleted_and_of_kafka(
    browser, tmp_path
):
    def set_status(status, **version):
        site.send([{"type": "thread", "thread": "t", "status": status, **version}])

    with servers.kafka_cluster() as (broker,), Site(broker.address, "site", tmp_path, partitions=1) as site:
        worker = site.worker()
        site.send({"thread": thread, "comment": "c", "vote": 1} for thread in "tu")
        with opened(browser, worker.http) as page:
            page.goto("/?thread=t")
            expect_top(page, ["c"])
            expect(page.locator("#state")).to_have_text("Live")
            expect(page.locator("#closed")).to_be_hidden()
            set_status("hidden", version=1)
            expect(page.locator("#notice")).to_have_text("This thread has been deleted or hidden.")
            set_status("visible", version=2)
            set_status("closed")
            expect(page.get_by_text("Closed: no more votes are counted")).to_be_visible()
            set_status("deleted")
            expect(page.locator("#notice")).to_have_text("This thread has been deleted or hidden.")
            expect(page.locator(".row:visible")).to_have_count(0)
            expect(page.locator("#state")).to_have_text("Waiting")

            page.get_by_role("link", name="u", exact=True).click()
            expect(page.locator("#state")).to_have_text("Live")
            broker.kill()
            expect(page.locator("#state")).to_have_text("Stalled")
            expect(page.locator("#notice")).to_contain_text("can't reach Kafka")
            worker.crash()
            expect(page.locator("#state")).to_have_text("Offline")
            expect_top(page, ["c"])


def test_a_worker_that_is_not_ready_gives_its_reason_until_it_is(page, store, api):
    put(store, ladder(2))
    api.status.assigned = False
    page.goto("/")
    expect(page.locator("#notice")).to_contain_text("out of date: the worker has not joined its group")
    expect(page.locator("#state")).to_have_text("Stalled")
    api.status.assigned = True
    expect(page.locator("#state")).to_have_text("Live")


def test_a_proxy_may_hide_the_probes_and_its_error_pages_count_as_offline(page, store):
    put(store, ladder(2))
    for path in ("metrics", "readyz"):
        page.route(f"**/{path}*", lambda route: route.fulfill(status=403, body="<h1>Forbidden</h1>"))
    page.goto("/")
    expect_top(page, names(2))
    expect(page.locator("#state")).to_have_text("Live")
    page.route("**/ranking?*", lambda route: route.fulfill(status=502, body="<h1>Bad Gateway</h1>"))
    expect(page.locator("#state")).to_have_text("Offline")
    expect_top(page, names(2))
    page.unroute("**/ranking?*")
    expect(page.locator("#state")).to_have_text("Live")


def test_an_unknown_thread_is_explained_until_it_arrives(page, store):
    page.goto("/?thread=t")
    expect(page.locator("#notice")).to_contain_text("no comment is stored")
    put(store, ladder(2))
    expect_top(page, names(2))
    expect(page.locator("#notice")).to_be_empty()

"""A browser's tab on the live page, and what the tests put behind it."""

from contextlib import contextmanager

from playwright.sync_api import expect

from tests.store.rows import Row, put

TOP = "#own > .group > ol > li > .row"
# The page's timers run this many times as fast, so that a test need not wait a second for each refresh.
HASTE = 10
HASTEN = f"""{{
  const later = setTimeout;
  setTimeout = (job, ms) => later(job, ms / {HASTE});
}}"""


@contextmanager
def opened(browser, host, **options):
    """Fails the test if the page throws, breaks its content policy or asks another site for anything."""
    origin, faults = f"http://{host}/", []
    with browser.new_context(base_url=origin, reduced_motion="reduce", **options) as context:
        context.set_default_timeout(120_000)
        context.add_init_script(HASTEN)
        context.on("weberror", lambda error: faults.append(error.error))
        context.on(
            "console", lambda line: "Content Security Policy" in line.text and faults.append(line.text)
        )
        context.on("request", lambda request: request.url.startswith(origin) or faults.append(request.url))
        yield context.new_page()
    assert not faults


def names(count, letter="c"):
    return [f"{letter}{place}" for place in range(1, count + 1)]


def ladder(count, letter="c", **fields):
    """Comments that stand in the order of their `names`, both as stored and by average."""
    return [
        Row(name, key=-place, up=count + 1 - place, down=place, **fields)
        for place, name in enumerate(names(count, letter), 1)
    ]


def update(store, *rows):
    """Change comments that are there already."""
    put(store, rows, totals={})


def row(page, comment):
    """A comment's row in the main column."""
    return page.locator("#own .row").filter(has=page.get_by_text(comment, exact=True))


def expect_top(page, comments):
    expect(page.locator(f"{TOP} .id")).to_have_text(comments)

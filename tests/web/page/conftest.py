"""The live page in headless Chromium, which all these tests share."""

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.web.page.tab import opened

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic", "--disable-sync"]

expect.set_options(timeout=120_000)  # The first answer may have to compile kernels.


@pytest.fixture
def url(tmp_path):
    """The page can't tell one database from another, so SQLite is enough."""
    return f"sqlite:///{tmp_path}/rankings.sqlite"


@pytest.fixture(scope="package")
def browser(program):
    path = program("chromium", "chromium-browser", "google-chrome")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=QUIET)


@pytest.fixture
def host(api):
    """That of a worker that is ready."""
    api.status.assigned = True
    return f"127.0.0.1:{api.port}"


@pytest.fixture
def page(browser, host):
    with opened(browser, host) as tab:
        yield tab


@pytest.fixture
def phone(browser, host):
    screen = {"viewport": {"width": 340, "height": 640}, "has_touch": True, "is_mobile": True}
    with opened(browser, host, **screen) as tab:
        yield tab

"""One Chromium for all tests of the page."""

from contextlib import ExitStack

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.programs import program
from tests.studio.web_helpers import BOT, served

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    chromium = program("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=chromium, args=["--disable-gpu", "--disable-quic"]
        )


@pytest.fixture
def open_page(browser, tmp_path):
    def open_page(*target, width=1280):
        page = stack.enter_context(browser.new_page(viewport={"width": width, "height": 900}))
        page.on("pageerror", faults.append)
        page.on("dialog", faults.append)
        page.goto(stack.enter_context(served(tmp_path, *target)))
        expect(page.get_by_text("Talk to")).to_be_visible()
        return page

    faults = []
    with ExitStack() as stack:
        yield open_page
    assert not faults


@pytest.fixture
def page(open_page, tmp_path):
    (tmp_path / "bot.py").write_text(BOT)
    return open_page("bot.py:atom")

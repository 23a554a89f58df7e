"""Chromium for the console's tests. Any error in it, or a request elsewhere, fails a test."""

import pytest

from support.browser import offline_chromium
from support.daemon import PATIENCE_SECONDS


@pytest.fixture(scope="module")
def browser(program):
    with offline_chromium(program("chromium")) as chromium:
        yield chromium


@pytest.fixture
def page(browser):
    context = browser.new_context(
        viewport={"width": 1280, "height": 860}, timezone_id="Asia/Kolkata"
    )
    context.set_default_timeout(PATIENCE_SECONDS * 1000)
    page, problems = context.new_page(), []

    def on_console(message):
        if message.type == "error" and not message.text.startswith("Failed to load resource"):
            problems.append(message.text)

    page.on("console", on_console)
    page.on("pageerror", lambda error: problems.append(error.stack))
    page.on("dialog", lambda dialog: (problems.append(dialog), dialog.dismiss()))
    page.on("request", lambda r: r.url.startswith("http://127.0.0.1:") or problems.append(r))
    yield page
    context.close()
    assert problems == []

"""The console's sign-in by authorisation code with PKCE, in Chromium, at a real provider."""

from urllib.parse import parse_qs, urlsplit

import pytest
from playwright.sync_api import expect

from support.browser import offline_chromium
from support.client import Client
from support.daemon import PATIENCE_SECONDS, wait_until

expect.set_options(timeout=PATIENCE_SECONDS * 1000)


@pytest.fixture
def page(program):
    with offline_chromium(program("chromium")) as chromium:
        page, errors = chromium.new_page(), []
        page.set_default_timeout(PATIENCE_SECONDS * 1000)
        page.on("pageerror", errors.append)
        yield page
        assert errors == []


def test_signing_in(page, provider, start_disk_daemon, write_tokens):
    rules = write_tokens(
        {"group": "analysts", "grants": [{"role": "read", "namespace": "team"}]},
        {"subject": "etl", "grants": [{"role": "admin", "namespace": "$"}]},
    )
    daemon = start_disk_daemon(*provider.arguments, "--oidc-client-id", "console", *rules)
    provider.set(consoles=[f"{daemon.url}/"])
    daemon.client = Client(daemon.url, provider.token())
    daemon.table("events", "team").create({"id": [1]})
    wait_until(lambda: daemon.client.get("/sign-in").ok(), "the provider has been discovered")
    addresses = []
    page.on("request", lambda request: addresses.append(request.url))

    def sign_in_as(user):
        page.get_by_role("button", name="Sign in with 127.0.0.1").click()
        page.get_by_label("User").fill(user)
        page.keyboard.press("Enter")

    # A link that carries someone else's code signs nobody in.
    page.goto(f"{daemon.url}/?code=theirs&state=theirs")
    expect(page.get_by_role("alert")).to_contain_text("not begun in this tab")
    assert not any(address.startswith(provider.url) for address in addresses)

    page.goto("about:blank")
    page.goto(f"{daemon.url}/#/table/team%24events")
    sign_in_as("")
    expect(page.get_by_role("alert")).to_contain_text("The provider refused: access_denied")
    sign_in_as("ada")
    expect(page.locator("#identity")).to_contain_text("ada@example.com")
    expect(page.get_by_role("heading", level=1)).to_contain_text("events")
    assert page.url == f"{daemon.url}/#/table/team%24events"
    asked = next(parse_qs(urlsplit(a).query) for a in addresses if "/auth?" in a)
    assert (asked["response_type"], asked["code_challenge_method"]) == (["code"], ["S256"])

    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()
    assert page.evaluate("sessionStorage.length") == 0

"""Steps on the web console's pages."""

from playwright.sync_api import expect

from support.daemon import PATIENCE_SECONDS

expect.set_options(timeout=PATIENCE_SECONDS * 1000)


def settle(page):
    expect(page.locator("main > *:not(noscript)").first).to_be_visible()
    expect(page.locator("[aria-busy]")).to_have_count(0)


def visit(page, daemon, address=""):
    page.goto("about:blank")
    page.goto(f"{daemon.url}/#/{address}")
    settle(page)


def card(page, title):
    return page.get_by_role("region", name=title, exact=True)


def sign_in(page, secret):
    page.get_by_label("Token").fill(secret)
    page.keyboard.press("Enter")


def go(page, address):
    """Moves within the console, and returns once the new page is shown in full."""
    page.evaluate(
        """address => new Promise((resolve) => {
            addEventListener("hashchange", resolve, {once: true});
            const same = location.hash === address;
            location.hash = address;
            if (same) dispatchEvent(new HashChangeEvent("hashchange"));
        }).then(() => null)""",
        f"#/{address}",
    )
    settle(page)


def events(page):
    return page.get_by_role("list", name="Events").locator("> li")


def verdicts(page, text=None):
    """Checks a schema, and gives the marks for append, adopt and overwrite."""
    if text is not None:
        page.get_by_label("Schema in JSON").fill(text)
    page.get_by_role("button", name="Check").click()
    return page.locator(".verdict > div > .badge")

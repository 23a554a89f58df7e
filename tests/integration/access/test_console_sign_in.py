"""The console's sign-in by authorisation code with PKCE, in Chromium, at a real provider."""

import contextlib
import shutil
import subprocess
from urllib.parse import parse_qs, urlsplit

import pytest
from playwright.sync_api import expect

from support.browser import offline_chromium
from support.client import Client
from support.console import card, events, go, verdicts
from support.daemon import PATIENCE_SECONDS, wait_until
from support.minio import free_port
from support.tls import make_certificate
from support.writers import insist

# The frontend is the one in docs/console.md.
PROXY = """
defaults
    mode http
    timeout connect 2s
    timeout client 90s
    timeout server 90s
    retries 0
frontend console
    bind 127.0.0.1:{port} ssl crt {pem}
    http-request redirect location /lake/ if {{ path /lake }}
    http-request deny unless {{ path_beg /lake/ }}
    http-request replace-path /lake/(.*) /\\1
    default_backend daemon
backend daemon
    server only 127.0.0.1:{daemon_port} ssl ca-file {pem}
"""


@pytest.fixture
def page(program):
    with offline_chromium(program("chromium")) as chromium:
        page, errors = chromium.new_page(ignore_https_errors=True), []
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


@contextlib.contextmanager
def under_a_prefix(daemon, pem):
    port, configuration = free_port(), pem.with_name("haproxy.cfg")
    configuration.write_text(PROXY.format(port=port, pem=pem, daemon_port=daemon.port))
    with subprocess.Popen([shutil.which("haproxy"), "-db", "-q", "-f", configuration]) as process:
        try:
            client = Client(f"https://127.0.0.1:{port}", ca_file=pem)
            insist(lambda: client.get("/lake/healthz")).ok()
            yield f"{client.url}/lake"
        finally:
            process.kill()


@pytest.mark.stores("s3")
def test_on_s3_over_tls_behind_a_proxy_under_a_prefix(
    page, provider, start_daemon, write_tokens, tmp_path
):
    certificate, key, pem = (tmp_path / name for name in ("certificate", "key", "both.pem"))
    make_certificate(certificate, key)
    pem.write_text(certificate.read_text() + key.read_text())
    rules = write_tokens(
        {"group": "analysts", "grants": [{"role": "admin", "namespace": "team"}]},
        {"subject": "etl", "grants": [{"role": "admin", "namespace": "$"}]},
    )
    tls = ["--tls-certificate", certificate, "--tls-key", key]
    daemon = start_daemon(*provider.arguments, "--oidc-client-id", "console", *rules, *tls)
    daemon.client = Client(daemon.url, provider.token(), ca_file=pem)
    daemon.table("events", "team").create({"id": [1]})
    wait_until(lambda: daemon.client.get("/sign-in").ok(), "the provider has been discovered")

    with under_a_prefix(daemon, pem) as url:
        provider.set(consoles=[f"{url}/"])
        page.goto(f"{url}#/table/team$events/check")
        page.get_by_role("button", name="Sign in with 127.0.0.1").click()
        page.get_by_label("User").fill("ada")
        page.keyboard.press("Enter")
        expect(verdicts(page)).to_have_text(["Yes"] * 3)
        go(page, "table/team$events/access")
        holders = card(page, "Who has access").locator("tbody tr")
        expect(holders).to_contain_text(["analystsgroupadmin on team", "etlsubjectadmin"])
        go(page, "attention")
        expect(card(page, "Tables with no policy").get_by_role("link")).to_have_text("team$events")

        daemon.stop()  # the proxy now answers for it, with a page of its own
        page.get_by_role("link", name="Audit").click()
        expect(page.get_by_role("alert")).to_contain_text("The daemon does not answer")
        daemon.start()
        expect(events(page)).to_contain_text([f"create on team$eventsby {provider.url}#etl"])

"""Tokens that expire, the audit of changes to the token file, and the role for dry runs."""

import json
import signal

import pytest

from support.client import Client
from support.contract import route_table
from support.daemon import wait_until
from support.table import Table


@pytest.fixture
def tokens(tmp_path):
    return tmp_path / "tokens.json"


@pytest.fixture
def token(cli, tokens):
    def run(*args):
        done = cli("token", *args, "--token-file", tokens)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    return run


def test_a_token_stops_working_when_it_expires(token, tokens, start_disk_daemon):
    lasting = token("create", "lasting", "--grant", "read", "--expires", "2200-01-01")
    brief = token("create", "brief", "--grant", "read", "--expires", "2s")
    daemon = start_disk_daemon("--token-file", tokens)
    wait_until(lambda: Client(daemon.url, brief).get("/v1/whoami").status != 200, "it expires")
    Client(daemon.url, brief).get("/v1/table").refused("unauthenticated", 401, '"brief" expired at')
    assert Client(daemon.url, lasting).get("/v1/whoami").ok()["expires"].startswith("2200-01-01T")
    first, second = token("list").splitlines()
    assert first.endswith("; expires 2200-01-01T00:00:00Z")
    assert "; expired " in second


@pytest.mark.parametrize(
    ("args", "says"),
    [
        (["create", "new", "--grant", "read", "--expires", "soon"], "such as 90d"),
        (["create", "new", "--grant", "read", "--expires", "2020-01-01"], "has passed"),
        (["create", "etl", "--rotate"], "needs --expires too"),
        (["revoke", "etl", "--expires", "1d"], "only `token create`"),
    ],
)
def test_a_mistaken_expiry(cli, token, tokens, args, says):
    token("create", "etl", "--grant", "read", "--expires", "1d")
    before = tokens.read_text()
    done = cli("token", *args, "--token-file", tokens)
    assert (done.returncode != 0, says in done.stderr, tokens.read_text()) == (True, True, before)


def test_changes_to_tokens_are_audited_once_and_for_admins(token, tokens, start_disk_daemon):
    admin, reader = (token("create", name, "--grant", name) for name in ("admin", "read"))
    daemon = start_disk_daemon("--token-file", tokens)

    def changes(secret=admin):
        events = Client(daemon.url, secret).get("/v1/audit", after=0).ok()["events"]
        return [(event["action"], json.loads(event["message"])["name"]) for event in events]

    expected = [("create_token", "admin"), ("create_token", "read")]
    assert changes() == expected
    assert changes(reader) == []

    content = json.loads(tokens.read_text())
    content["tokens"][1]["grants"][0]["role"] = "write"
    tokens.write_text(json.dumps(content))
    daemon.signal(signal.SIGHUP)
    expected.append(("change_token", "read"))
    wait_until(lambda: changes() == expected, "the reload is audited")

    daemon.stop()
    token("revoke", "read")
    daemon.start()
    start_disk_daemon("--token-file", tokens)
    assert changes() == [*expected, ("revoke_token", "read")]
    assert content["tokens"][0]["sha256"] not in Client(daemon.url, admin).get("/v1/audit").text


def test_the_role_for_dry_runs_changes_nothing(token, tokens, start_disk_daemon):
    secrets = {role: token("create", role, "--grant", f"{role}:a") for role in ("admin", "dry_run")}
    daemon = start_disk_daemon("--token-file", tokens)
    Table(Client(daemon.url, secrets["admin"]), daemon.warehouse, "a$t").create({"id": [1]})
    client = Client(daemon.url, secrets["dry_run"])

    change = {"operation": "overwrite", "schema": {"fields": [{"name": "id", "type": "int64"}]}}
    assert client.post("/v1/table/a$t/commit", change, dry_run=True).ok()["dry_run"]
    client.post("/v1/table/b$t/commit", change, dry_run=True).refused("permission_denied")
    for value in (None, False, "maybe"):
        client.post("/v1/table/a$t/commit", change, dry_run=value).refused("permission_denied")
    for route in route_table():
        if route["role"] not in ("none", "read") and "dry_run" not in (route["query"] or ""):
            path = route["path"].replace("{id}", "a$t")
            client.request(route["method"], path, {}, dry_run=True).refused("permission_denied")
    assert client.get("/v1/table/a$t/snapshot").ok()["version"] == 1

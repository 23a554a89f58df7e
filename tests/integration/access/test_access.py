"""Tokens, roles, TLS, and the defences of a daemon that has no tokens."""

import hashlib
import json
import os
import re
import signal
import socket
import ssl
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.client import Client
from support.contract import route_table
from support.daemon import Daemon, wait_until
from support.raw import HEALTH, connect, read_reply, reset
from support.table import Table
from support.tls import make_certificate

ROLES = ["read", "write", "alter", "admin"]
# Where a token's one grant lies, and whether that covers the namespace a$b and the table a$b$t.
PLACES = {
    "root": ({"namespace": "$"}, True, True),
    "above": ({"namespace": "a"}, True, True),
    "namespace": ({"namespace": "a$b"}, True, True),
    "table": ({"table": "a$b$t"}, False, True),
    "similar-namespace": ({"namespace": "a$bb"}, False, False),
    "similar-table": ({"table": "a$b$tt"}, False, False),
    "namespace-named-as-table": ({"namespace": "a$b$t"}, False, False),
    "table-named-as-namespace": ({"table": "a$b"}, False, False),
}


def entry(name, *grants):
    """A token whose secret is its name."""
    return {"name": name, "sha256": hashlib.sha256(name.encode()).hexdigest(), "grants": grants}


def token_file(*entries):
    return json.dumps({"format_version": 1, "tokens": entries})


def reload(daemon):
    """Sends SIGHUP, and returns what the daemon logged about the tokens."""
    seen = len(daemon.log())
    daemon.signal(signal.SIGHUP)
    pattern = r".*(reloaded|old tokens).*\n"
    line = wait_until(lambda: re.search(pattern, daemon.log()[seen:]), "the daemon reloads")
    return json.loads(line[0])["message"]


def whoami(daemon, secret):
    return Client(daemon.url, secret).get("/v1/whoami")


@pytest.fixture(scope="module")
def guarded(new_warehouse, tmp_path_factory):
    """A daemon with a token such as "write.table" for each role and place."""
    path = tmp_path_factory.mktemp("tokens") / "tokens.json"
    entries = [
        entry(f"{role}.{name}", {"role": role} | place)
        for role in ROLES
        for name, (place, _, _) in PLACES.items()
    ]
    path.write_text(token_file(*entries))
    with Daemon(new_warehouse("disk"), "--token-file", path) as daemon:
        yield daemon


def call(client, route):
    object_id = "a$b" if route["path"].startswith("/v1/namespace") else "a$b$t"
    path = re.sub(r"{\w+}", "x", route["path"].replace("{id}", object_id))
    # A body that no route accepts, so that being let in changes nothing.
    return client.request(route["method"], path, None if route["method"] == "GET" else "[")


def test_only_the_expected_routes_are_public():
    public = {route["path"] for route in route_table() if route["scope"] == "public"}
    assert not [path for path in public if path.startswith("/v1")]
    for route in route_table():
        if route["scope"] in ("namespace", "table"):
            assert route["role"] in ROLES, route
        if route["path"].startswith("/v1/table/{id}"):
            assert route["scope"] == "table", route


@pytest.mark.parametrize(
    "headers",
    [
        {},
        {"Authorization": "Bearer wrong"},
        {"Authorization": "Bearer "},
        {"Authorization": "Basic admin.root"},
        {"Authorization": "Bearer admin.roo"},
        {"Authorization": "Bearer " + entry("admin.root")["sha256"]},
        {"x-api-key": "wrong"},
    ],
)
def test_every_route_without_a_valid_token(guarded, headers):
    client = Client(guarded.url, headers=headers)
    for route in route_table():
        reply = call(client, route)
        if route["scope"] == "public":
            assert reply.status not in (401, 403), route
        else:
            assert reply.refused("unauthenticated", 401)["code"] == 16
            assert reply.headers["WWW-Authenticate"] == "Bearer"


@pytest.mark.parametrize("role", ROLES)
def test_every_route_with_every_role(guarded, role):
    for place, (_, covers_namespace, covers_table) in PLACES.items():
        client = Client(guarded.url, f"{role}.{place}")
        for route in route_table():
            reply = call(client, route)
            assert reply.status not in (401, 500), (place, route, reply)
            if route["scope"] in ("namespace", "table"):
                covered = covers_table if route["scope"] == "table" else covers_namespace
                allowed = covered and ROLES.index(role) >= ROLES.index(route["role"])
                assert (reply.status != 403) == allowed, (place, route, reply)
            elif place == "root":
                assert reply.status != 403, (route, reply)


def test_a_refusal_does_not_tell_whether_the_table_exists(guarded):
    table = Table(Client(guarded.url, "alter.above"), guarded.warehouse, "a$secret1")
    table.create({"id": [1]})
    stranger = Client(guarded.url, "admin.table")
    errors = [
        stranger.get(f"/v1/table/a${name}/snapshot").refused("permission_denied", 403)["error"]
        for name in ("secret1", "secret2")
    ]
    assert errors[0].replace("secret1", "secret2") == errors[1]


def test_another_delimiter_is_no_way_round(guarded):
    client = Client(guarded.url, "read.table")
    client.get("/v1/table/a.b.t/snapshot", delimiter=".").refused("table_not_found")
    client.get("/v1/table/a.b.u/snapshot", delimiter=".").refused("permission_denied")
    client.get("/v1/table/a$b$t/snapshot", delimiter=".").refused("invalid_input")


def test_writers_may_change_rows_but_not_the_schema(guarded):
    owner = Table(Client(guarded.url, "alter.above"), guarded.warehouse, "a$events")
    writer = Table(Client(guarded.url, "write.above"), guarded.warehouse, "a$events")
    owner.create({"id": [1], "note": ["x"]})
    writer.append({"id": [2], "note": ["y"]})
    wider = {"fields": [*owner.snapshot()["schema"]["fields"], {"name": "n", "type": "int8"}]}
    for operation, keys in [
        ("project", {"drop": ["note"]}),
        ("merge", {"read_version": 2, "schema": wider}),
        ("overwrite", {"schema": wider}),
        ("upgrade", {"features": "semantic_types"}),
    ]:
        writer.commit(operation, **keys).refused("permission_denied", 403, says="alter")
    assert [version["caller"] for version in owner.history()["versions"]] == [
        "write.above",
        "alter.above",
    ]


def test_refusals_are_audited(guarded):
    expected = {}
    for secret, caller in [("wrong", ""), ("read.root", "read.root")]:

        def refuse(secret=secret):
            return Client(guarded.url, secret).post("/v1/table/a$audited/commit", {})

        def audited():
            request_id = refuse().json["instance"]
            page = Client(guarded.url, "admin.root").get("/v1/audit", table="a$audited").ok()
            return [event for event in page["events"] if event["request_id"] == request_id]

        # The tests before this one may have used up this second's share for strangers.
        [event] = wait_until(audited, "the refusal is in the audit log")
        expected[caller] = (event.get("caller") or "", event["outcome"], event["reason"])
    assert expected == {
        "": ("", "refused", "unauthenticated"),
        "read.root": ("read.root", "refused", "permission_denied"),
    }


def test_whoami(guarded, disk_daemon):
    expected = {
        "name": "write.table",
        "authenticated": True,
        "grants": [{"role": "write", "table": "a$b$t"}],
    }
    for headers in [{"x-api-key": "write.table"}, {"authorization": "bearer  write.table"}]:
        assert guarded.client.get("/v1/whoami", headers).ok() == expected
    assert disk_daemon.client.get("/v1/whoami").ok() == {
        "name": "",
        "authenticated": False,
        "grants": [{"role": "admin", "namespace": "$"}],
    }


def test_a_tokens_life(cli, tmp_path, start_disk_daemon):
    path = tmp_path / "tokens.json"

    def token(*args):
        done = cli("token", *args, "--token-file", path)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    first = token("create", "etl", "--grant", "read:team", "--grant-table", "write:team$events")
    assert first not in path.read_text()
    assert path.stat().st_mode & 0o777 == 0o600
    daemon = start_disk_daemon("--token-file", path, "--log-level", "debug")
    identity = whoami(daemon, first).ok()
    assert identity["grants"] == [
        {"role": "read", "namespace": "team"},
        {"role": "write", "table": "team$events"},
    ]

    path.chmod(0o640)
    second, admin = token("create", "etl", "--rotate"), token("create", "ops", "--grant", "admin")
    assert path.stat().st_mode & 0o777 == 0o640
    whoami(daemon, second).refused("unauthenticated")
    assert reload(daemon) == "reloaded 3 tokens"
    assert whoami(daemon, first).ok() == whoami(daemon, second).ok() == identity

    token("revoke", "etl", "--rotate")
    token("revoke", "ops")
    reload(daemon)
    assert [whoami(daemon, each).status for each in (first, second, admin)] == [401, 200, 401]
    assert token("list").split(None, 1) == [
        "etl",
        "read on namespace team, write on table team$events",
    ]

    token("revoke", "etl")
    assert reload(daemon) == "reloaded 0 tokens"
    assert whoami(daemon, second).status == daemon.client.get("/v1/whoami").status == 401
    assert not any(secret in daemon.log() for secret in (first, second, admin))


@pytest.mark.parametrize(
    ("args", "says"),
    [
        (["create", "etl", "--grant", "read"], 'there is a token "etl" already'),
        (["create", "new"], "needs a --grant"),
        (["create", "new", "--grant", "owner"], "expected ROLE:ID"),
        (["create", "new", "--grant", "read:"], "expected ROLE:ID"),
        (["create", "new", "--grant-table", "read"], "expected ROLE:TABLE"),
        (["create", "new", "--grant", "read:a/b"], "a/b"),
        (["create", "two words", "--grant", "read"], "a token's name is"),
        (["revoke", "nobody"], 'no token "nobody"'),
        (["revoke", "etl", "--grant", "read"], "only `token create` takes grants"),
        (["remove", "etl"], "expected: lance-commitd token"),
    ],
)
def test_a_mistaken_token_command_changes_nothing(cli, tmp_path, args, says):
    path = tmp_path / "tokens.json"
    path.write_text(content := token_file(entry("etl")))
    done = cli("token", *args, env={"LANCE_COMMITD_TOKEN_FILE": str(path)})
    assert (done.returncode != 0, done.stdout) == (True, "")
    assert says in done.stderr
    assert (path.read_text(), os.listdir(tmp_path)) == (content, ["tokens.json"])


def test_tokens_made_at_once_are_all_kept(cli, tmp_path):
    path = tmp_path / "tokens.json"
    names = [f"job{i}" for i in range(8)]
    with ThreadPoolExecutor(8) as threads:
        for name in names:
            threads.submit(cli, "token", "create", name, "--grant=read", "--token-file", path)
    assert sorted(token["name"] for token in json.loads(path.read_text())["tokens"]) == names


def test_a_bad_token_file_is_refused_whole(cli, tmp_path, start_disk_daemon):
    path = tmp_path / "tokens.json"
    path.write_text(token_file(entry("old")))
    daemon = start_disk_daemon("--token-file", path)
    new = entry("new", {"role": "admin", "namespace": "$"})

    def with_grant(**grant):
        return token_file(new, entry("bad", grant))

    for content, says in [
        ("", "line 1"),
        (token_file(new)[:-1], "line 1"),
        (token_file(new).replace('version": 1', 'version": 2'), "reads format 1, not 2"),
        (token_file(new, entry("bad") | {"grant": []}), "tokens[1]"),
        (token_file(new, entry("bad") | {"sha256": "abcd"}), "tokens[1].sha256"),
        (token_file(new, entry("bad") | {"sha256": "ab" * 33}), "tokens[1].sha256"),
        (token_file(new, entry("bad") | {"name": ""}), "tokens[1].name"),
        (token_file(new, new | {"name": "twin"}), "the same secret as tokens[0]"),
        (with_grant(role="owner", table="t"), "tokens[1].grants[0].role"),
        (with_grant(role="read"), 'either "namespace" or "table"'),
        (with_grant(role="read", namespace="a", table="t"), 'either "namespace" or "table"'),
        (with_grant(role="read", namespace=""), "the id is empty"),
        (with_grant(role="read", namespace=".."), "tokens[1].grants[0]"),
        (with_grant(role="read", table="$"), "tokens[1].grants[0].table"),
    ]:
        path.write_text(content)
        message = reload(daemon)
        assert message.startswith(f"the old tokens stay in force: {path}"), content
        assert says in message
        assert (whoami(daemon, "old").status, whoami(daemon, "new").status) == (200, 401)

    serve = ["serve", "--warehouse", tmp_path / "w", "--listen", "127.0.0.1:0"]
    done = cli(*serve, "--token-file", path)
    assert (done.returncode, done.stdout) == (1, "")
    assert "tokens[1].grants[0].table" in done.stderr
    path.unlink()
    assert "cannot read" in reload(daemon)
    assert whoami(daemon, "old").status == 200


def test_without_tokens_only_loopback_is_served_unless_told(cli, tmp_path, start_disk_daemon):
    # The daemon does not count this address as loopback, yet binding it exposes nothing.
    listen = ["--listen", "[::ffff:127.0.0.1]:0"]
    done = cli("serve", "--warehouse", tmp_path / "w", *listen)
    assert (done.returncode, done.stdout) == (1, "")
    assert "--token-file, or --allow-anonymous" in done.stderr
    try:
        socket.socket(socket.AF_INET6).close()
    except OSError:
        return  # without IPv6 it cannot be bound at all
    (tmp_path / "tokens.json").write_text(token_file())
    for told in [["--allow-anonymous"], ["--token-file", tmp_path / "tokens.json"]]:
        Client(f"http://127.0.0.1:{start_disk_daemon(*listen, *told).port}").get("/healthz").ok()


def test_a_web_page_of_another_origin_is_refused(start_disk_daemon, guarded):
    daemon = start_disk_daemon("--allow-host", "lake.example")
    own = f"127.0.0.1:{daemon.port}"
    for host, origin, status in [
        (own, None, 200),
        (own, f"http://{own}", 200),
        ("LOCALHOST:8080", "http://localhost:8080", 200),
        ("[::1]:8080", None, 200),
        ("lake.example", "https://lake.example", 200),
        (own, "https://lake.example", 200),  # a proxy that rewrites Host
        (own, "http://other.example", 403),
        (own, "http://127.0.0.1:1", 403),
        (own, "http://lake.example.other.example", 403),
        (own, "null", 403),
        ("rebound.example", None, 403),
        ("rebound.example", "http://rebound.example", 403),
        ("localhost.rebound.example", None, 403),
        ("127.0.0.1.rebound.example", None, 403),
    ]:
        headers = {"Host": host} | ({"Origin": origin} if origin else {})
        reply = daemon.client.get("/v1/whoami", headers)
        assert reply.status == status, headers
        assert "Access-Control-Allow-Origin" not in reply.headers

    with_token = Client(guarded.url, "read.root")
    with_token.get("/v1/whoami", {"Host": "any.example"}).ok()
    with_token.get("/v1/whoami", {"Origin": "http://other.example"}).refused("permission_denied")


def test_tls_and_renewing_its_certificate(cli, tmp_path, start_disk_daemon):
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    make_certificate(certificate, key)
    tls = ["--tls-certificate", certificate, "--tls-key", key]
    daemon = start_disk_daemon(*tls)
    assert daemon.url.startswith("https://")
    connected = Client(daemon.url, ca_file=certificate)
    assert len(connected.get("/openapi.yaml").body) > 20_000
    connected.request("GET", "/readyz", b"x" * 100_000).ok()
    with pytest.raises((OSError, AssertionError)):
        Client(f"http://127.0.0.1:{daemon.port}").get("/healthz").ok()

    context = ssl.create_default_context(cafile=certificate)
    context.set_alpn_protocols(["h2", "http/1.1"])
    with context.wrap_socket(connect(daemon), server_hostname="127.0.0.1") as connection:
        assert connection.selected_alpn_protocol() != "h2"

    make_certificate(tmp_path / "unused.pem", key)
    reload(daemon)
    assert "the old certificate stays in force" in daemon.log()
    Client(daemon.url, ca_file=certificate).get("/healthz").ok()
    done = cli("serve", "--warehouse", tmp_path / "w", "--listen", "127.0.0.1:0", *tls)
    assert (done.returncode, f"cannot use {key} as the TLS key" in done.stderr) == (1, True)

    make_certificate(certificate, key)
    reload(daemon)
    Client(daemon.url, ca_file=certificate).get("/healthz").ok()
    connected.get("/healthz").ok()
    with connect(daemon, b"\x16\x03\x01"):  # a stalled handshake does not hold up the stop
        daemon.stop()


def test_tls_clients_that_vanish_are_forgotten(tmp_path, start_disk_daemon):
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    make_certificate(certificate, key)
    daemon = start_disk_daemon("--tls-certificate", certificate, "--tls-key", key)
    daemon.client = Client(daemon.url, ca_file=certificate)
    context = ssl.create_default_context(cafile=certificate)
    for last_words in [b"", HEALTH[:10], HEALTH, HEALTH.replace(b"healthz", b"readyz")] * 3:
        connection = context.wrap_socket(connect(daemon), server_hostname="127.0.0.1")
        connection.sendall(HEALTH)
        read_reply(connection).ok()
        connection.sendall(last_words)
        reset(connection)
    wait_until(lambda: daemon.metric("connections") == 1, "their connections are freed")

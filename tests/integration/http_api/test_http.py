"""What the HTTP server and the router do for every route."""

import pytest

from support.raw import HEALTH, connect, exchange, read_reply, read_to_end


def get(daemon, target):
    return exchange(daemon, b"GET %s HTTP/1.1\r\nHost: localhost\r\n\r\n" % target)


def test_unknown_routes_and_methods_get_the_json_error(disk_daemon):
    client = disk_daemon.client
    for path in ["/v1/whoam", "/v1/whoamii", "/v1//whoami", "/v1%2Fwhoami", "/v1/whoami/x", "/v1"]:
        client.get(path).refused("not_found", 404, says=path)
    reply = client.post("/v1/whoami")
    reply.refused("method_not_allowed", 405, says="takes GET")
    assert reply.headers["Allow"] == "GET"
    assert reply.headers["Content-Type"] == "application/json"


@pytest.mark.parametrize("target", [b"/v1/whoami/", b"/v1/who%61mi?", b"/v1/whoami?&&"])
def test_other_spellings_of_a_route(disk_daemon, target):
    assert get(disk_daemon, target).ok()["authenticated"] is False


@pytest.mark.parametrize(
    ("target", "says"),
    [
        (b"/v1/../healthz", '".."'),
        (b"/v1/%2e%2E/healthz", '".."'),
        (b"/./healthz", '"."'),
        (b"/healthz%00", "NUL"),
        (b"/health%ff", "not UTF-8"),
        (b"/health\xff", "not UTF-8"),
        (b"/health%zz", "two hex digits"),
        (b"/health%7", "two hex digits"),
        (b"/healthz?a=%", "two hex digits"),
        (b"healthz", "start with a slash"),
        (b"/healthz?a=1&a=2", '"a" is given twice'),
        (b"/v1/whoami?verbos=1", 'unknown parameter "verbos"'),
    ],
)
def test_a_bad_url_is_named(disk_daemon, target, says):
    get(disk_daemon, target).refused("invalid_input", 400, says=says)


@pytest.mark.parametrize(
    "table_id", ["..%2Fout", "a$..$b", "%2Ftmp%2Fout", "a%5Cb", "a$$b", "%24", "%252e%252e"]
)
def test_an_id_cannot_leave_the_warehouse(disk_daemon, table_id):
    create = {"operation": "create", "schema": {"fields": [{"name": "a", "type": "int8"}]}}
    disk_daemon.client.post(f"/v1/table/{table_id}/commit", create).refused("invalid_input", 400)


def test_head_has_no_body_and_pipelined_replies_keep_their_order(disk_daemon):
    requests = (
        b"HEAD /openapi.yaml HTTP/1.1\r\nHost: localhost\r\n\r\n"
        b"GET /readyz HTTP/1.1\r\nHost: localhost\r\n\r\n"
        b"GET /healthz HTTP/1.0\r\n\r\n"
    )
    with connect(disk_daemon, requests) as connection:
        _, head, ready, health = read_to_end(connection).split(b"HTTP/1.1 200 OK\r\n")
    assert head.endswith(b"\r\n\r\n")
    assert b"Content-Length: %d" % len(disk_daemon.client.get("/openapi.yaml").body) in head
    assert b'"ready"' in ready
    assert b'"ok"' in health


@pytest.mark.parametrize(
    "framing",
    [
        b"Content-Length: 2\r\nContent-Length: 5\r\n\r\nhello",
        b"Content-Length: 5\r\nContent-Length: 0\r\n\r\nhello",
        b"Content-Length: 2\r\nTransfer-Encoding: chunked\r\n\r\n2\r\n{}\r\n0\r\n\r\n",
        b"Transfer-Encoding: chunked\r\nCONTENT-LENGTH: 5\r\n\r\n0\r\n\r\n",
    ],
)
def test_an_ambiguous_length_ends_the_connection(disk_daemon, framing):
    with connect(disk_daemon, HEALTH[:-2] + framing + HEALTH) as connection:
        received = read_to_end(connection)
    assert received.count(b"HTTP/1.1 ") == 1
    assert received.startswith(b"HTTP/1.1 400")
    assert b"more than one Content-Length" in received


def test_a_body_may_look_like_headers_or_come_in_chunks(disk_daemon):
    body = b"\r\ncontent-length: 1\r\n"
    exchange(disk_daemon, HEALTH[:-2] + b"Content-Length: %d\r\n\r\n%s" % (len(body), body)).ok()
    chunked = b"Transfer-Encoding: chunked\r\n\r\n%x\r\n%s\r\n0\r\n\r\n" % (len(body), body)
    exchange(disk_daemon, HEALTH[:-2] + chunked).ok()


def test_a_compressed_body_is_refused_by_name(disk_daemon):
    reply = disk_daemon.client.request("GET", "/healthz", b"x", {"Content-Encoding": "gzip"})
    reply.refused("invalid_input", 400, says="gzip")


def test_http2_is_off(disk_daemon):
    preface = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\4\0\0\0\0\0"
    with connect(disk_daemon, preface) as connection:
        assert read_to_end(connection)[:8] in (b"", b"HTTP/1.1")
    upgrade = b"Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AAMAAABk\r\n"
    with connect(disk_daemon, HEALTH[:-2] + upgrade + b"\r\n") as connection:
        assert read_reply(connection).status == 200

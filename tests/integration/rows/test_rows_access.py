"""Who may do what through a worker, and its limits."""

import hashlib
import http.client
import json
import signal
import socket
import ssl
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest

from support.client import Client
from support.daemon import Daemon, wait_until
from support.proxy import TIME_OUT
from support.tls import make_certificate
from support.worker import ARROW, Worker, arrow_stream, worker_command, worker_environment

ROW = [{"id": 1}]
ROLES = {"admin": "admin", "ann": "write", "bob": "write", "reader": "read", "leaver": "write"}
MAX_BODY, MAX_REQUESTS = 2 << 20, 4


def write_tokens(path, without=None):
    """Each token's secret is its name."""
    tokens = [
        {
            "name": name,
            "sha256": hashlib.sha256(name.encode()).hexdigest(),
            "grants": [{"role": role, "namespace": "$"}],
        }
        for name, role in ROLES.items()
        if name != without
    ]
    path.write_text(json.dumps({"format_version": 1, "tokens": tokens}))
    return path


def by(token):
    return {"Authorization": f"Bearer {token}"}


@pytest.fixture(scope="session")
def token_file(tmp_path_factory):
    return write_tokens(tmp_path_factory.mktemp("tokens") / "tokens.json")


@pytest.fixture(scope="session")
def guarded(new_warehouse, token_file):
    """A worker with low limits, whose own token is the admin's."""
    limits = "--max-body", MAX_BODY, "--max-requests", MAX_REQUESTS, "--allow-host", "lake.test"
    with (
        Daemon(new_warehouse("disk"), "--token-file", token_file) as daemon,
        Worker(daemon, *limits, env={"LANCE_COMMITD_TOKEN": "admin"}) as worker,
    ):
        yield worker


@pytest.fixture
def made(guarded, name):
    guarded.post(name, "create", ROW, by("admin")).ok()
    return name


def begin_upload(worker, table, size, *headers, tls=None):
    """A connection on which the worker has the head of an insert, and waits for its body."""
    connection = socket.create_connection(("127.0.0.1", worker.port), timeout=60)
    connection = tls.wrap_socket(connection, server_hostname="127.0.0.1") if tls else connection
    head = [f"POST /v1/table/{table}/insert HTTP/1.1", "Host: 127.0.0.1", *headers]
    head += ["Content-Type: application/json", f"Content-Length: {size}", "Expect: 100-continue"]
    connection.sendall("\r\n".join([*head, "", ""]).encode())
    return connection


def listens(worker):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", worker.port)) == 0


def reply_on(connection):
    with connection:
        reply = http.client.HTTPResponse(connection)
        reply.begin()
        return reply.status, json.loads(reply.read())


def test_the_worker_acts_with_the_callers_token_and_never_its_own(guarded, made):
    for action, body in [("insert", ROW), ("query", {}), ("count_rows", {}), ("stats", {})]:
        guarded.post(made, action, body).refused("unauthenticated", 401)
        guarded.post(made, action, body, by("nobody")).refused("unauthenticated", 401)
    for action, body in [("insert", ROW), ("delete", {"predicate": "true"}), ("drop", {})]:
        guarded.post(made, action, body, by("reader")).refused("permission_denied", 403)
    guarded.post(made, "insert", ROW * 150_000, by("reader")).refused("permission_denied", 403)
    assert guarded.rows(made, {"x-api-key": "reader"}) == ROW


def test_history_names_each_caller_and_keys_are_their_own(guarded, made):
    def insert(token):
        return guarded.post(made, "insert", ROW, by(token) | {"Idempotency-Key": "same"}).ok()

    with ThreadPoolExecutor(2) as pool:
        assert not any("replayed" in reply for reply in pool.map(insert, ["ann", "bob"]))
    versions = guarded.client.get(f"/v1/table/{made}/history", by("reader")).ok()["versions"]
    callers = [member["caller"] for version in versions for member in version["members"]]
    assert sorted(callers) == ["admin", "ann", "bob"]


def test_a_revoked_token_reads_and_writes_no_more(guarded, made, token_file):
    table = guarded.lancedb("leaver").open_table(made)
    calls = [table.count_rows, table.search().to_list, lambda: table.add(ROW)]
    calls.append(lambda: guarded.rows(made, by("leaver"), version=1))
    for call in calls * 2:
        call()
    write_tokens(token_file, without="leaver")
    guarded.daemon.signal(signal.SIGHUP)
    wait_until(lambda: guarded.client.get("/v1/whoami", by("leaver")).status == 401, "it reloads")
    for call in calls:
        with pytest.raises(Exception, match="unauthenticated"):
            call()
    assert guarded.post(made, "count_rows", {}, by("reader")).ok() == 3


def test_host_and_origin(worker, guarded):
    def status(server, **headers):
        return server.client.get("/v1/whoami", by("reader") | headers).status

    for host in ("localhost:1", "[::1]:1", "x.local.api.lancedb.com"):
        assert status(worker, Host=host) == 200
    assert (status(worker, Host="evil.test"), status(guarded, Host="evil.test")) == (403, 200)
    for server in (worker, guarded):
        assert status(server, Origin=server.url) == 200
        assert status(server, Origin="http://evil.test") == status(server, Origin="null") == 403
    assert status(guarded, Origin="https://lake.test") == 200


def test_without_tokens_the_worker_refuses_to_listen_beyond_loopback(disk_daemon):
    command = worker_command(disk_daemon.url, "--listen", "0.0.0.0:0")
    done = subprocess.run(
        command, env=worker_environment(), capture_output=True, text=True, timeout=240, check=False
    )
    assert (done.returncode, done.stdout) == (1, "")
    assert "--allow-anonymous" in done.stderr


def test_the_limit_on_a_body(guarded, made):
    padded = json.dumps(ROW).ljust(MAX_BODY)
    guarded.post(made, "insert", padded, by("ann") | {"Content-Type": "application/json"}).ok()
    status, error = reply_on(begin_upload(guarded, made, MAX_BODY + 1, "x-api-key: ann"))
    assert (status, error["reason"]) == (413, "too_large")
    for rows in (pa.repeat(0, MAX_BODY), pa.nulls(MAX_BODY * 9)):
        small = arrow_stream(pa.table({"id": rows}), compression="zstd")
        guarded.post(made, "insert", small, by("ann") | ARROW).refused("too_large", says="unpacked")


def test_the_limit_on_requests_and_uploads_that_break_off(guarded, made):
    uploads = [begin_upload(guarded, made, 100, "x-api-key: ann") for _ in range(MAX_REQUESTS)]
    for upload in uploads:
        assert upload.recv(100).startswith(b"HTTP/1.1 100")
        upload.sendall(json.dumps(ROW).encode())
    refusal = guarded.post(made, "insert", ROW, by("ann"))
    assert refusal.refused("busy", 429)["retryable"]
    assert refusal.headers["Retry-After"] == "1"
    assert guarded.client.get("/healthz").status == guarded.client.get("/readyz").status == 200
    for upload in uploads:
        upload.close()
    wait_until(lambda: guarded.metric("requests_in_hand") == 1, "only this request is left")
    assert guarded.rows(made, by("ann")) == ROW


def test_the_limits_on_time(disk_daemon, direct, link, name):
    direct.create_table(name, ROW)
    limits = "--query-timeout", 0.2, "--client-timeout", 0.2
    with Worker(disk_daemon, *limits, url=link.endpoint) as worker:
        assert reply_on(begin_upload(worker, name, 100))[1]["reason"] == "timeout"
        link.decide = lambda _: TIME_OUT
        worker.post(name, "query", {}).refused("timeout", 408, says="--query-timeout")
        worker.kill()


@pytest.mark.stores("s3")
def test_tls_on_s3_with_a_new_certificate_and_a_drain(daemon, name, tmp_path):
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    make_certificate(certificate, key)
    with Worker(daemon, "--tls-certificate", certificate, "--tls-key", key) as worker:
        worker.client = Client(worker.url, ca_file=certificate)
        worker.post(name, "create", ROW).ok()
        make_certificate(certificate, key)
        worker.process.send_signal(signal.SIGHUP)
        wait_until(lambda: "reloaded" in worker.log(), "it has the new certificate")
        worker.client = Client(worker.url, ca_file=certificate)
        assert worker.rows(name) == ROW

        body, trust = json.dumps(ROW).encode(), ssl.create_default_context(cafile=certificate)
        idle = http.client.HTTPSConnection("127.0.0.1", worker.port, context=trust)
        idle.connect()
        upload = begin_upload(worker, name, len(body), tls=trust)
        assert upload.recv(100).startswith(b"HTTP/1.1 100")
        worker.process.send_signal(signal.SIGTERM)
        wait_until(lambda: not listens(worker), "it drains")
        idle.request("GET", "/readyz")
        assert idle.getresponse().status == 503
        idle.close()
        upload.sendall(body)
        assert reply_on(upload) == (200, {"version": 2, "num_inserted_rows": 1})
        assert worker.process.wait(60) == 0
    assert daemon.table(name).rows() == ROW * 2

"""Slow, stalled and vanishing clients, slow storage, and shutdown in the middle of it all."""

import contextlib
import signal
import time

import pytest

from support.client import Client, has_input
from support.daemon import wait_until
from support.raw import HEALTH, braked_daemon, connect, read_reply, read_to_end, reset, upload

READY = b"GET /readyz HTTP/1.1\r\nHost: localhost\r\n\r\n"


def dropped(daemon, cause):
    return daemon.metric(f'connections_dropped_total{{cause="{cause}"}}')


def is_readiness(request):
    return "readiness" in request.target


def is_manifest(request):
    return request.method == "PUT" and request.target.endswith(".manifest")


@pytest.fixture
def s3_warehouse(new_warehouse):
    return new_warehouse("s3")


def test_slow_clients_time_out_while_others_are_served(start_disk_daemon):
    daemon = start_disk_daemon("--client-timeout", "1s")
    stalled = [connect(daemon, start) for start in [b"", HEALTH[:10], upload(100) + b"{"]]
    with connect(daemon, upload(10_000)) as dripping:

        def drip():
            Client(daemon.url).get("/readyz").ok()
            with contextlib.suppress(ConnectionError):
                dripping.send(b" ")
            return has_input(dripping)

        wait_until(drip, "the dripping client is hung up on")
    for connection in stalled:
        with connection:
            assert read_to_end(connection) == b""
    assert dropped(daemon, "timeout") == 3  # idling is no fault


def test_time_spent_idle_does_not_count_against_a_request(start_disk_daemon):
    daemon = start_disk_daemon("--client-timeout", "3s")
    with connect(daemon) as connection:
        time.sleep(0.5)
        began = time.monotonic()
        connection.sendall(HEALTH[:10])
        read_to_end(connection)
        assert time.monotonic() - began > 2.9


def test_a_client_that_stops_reading_times_out(start_disk_daemon):
    daemon = start_disk_daemon("--client-timeout", "1s")
    requests = b"GET /openapi.yaml HTTP/1.0\r\nConnection: keep-alive\r\n\r\n" * 500
    with connect(daemon, requests, receive_buffer=4096):
        wait_until(lambda: dropped(daemon, "timeout") == 1, "the client is hung up on")
        wait_until(lambda: daemon.metric("connections") == 1, "its connection is freed")


def test_stalled_clients_make_way_when_connections_run_out(start_disk_daemon):
    daemon = start_disk_daemon("--max-connections", "3")
    with contextlib.ExitStack() as stack:
        oldest, *others = [stack.enter_context(connect(daemon, HEALTH[:10])) for _ in range(3)]
        wait_until(lambda: daemon.client.get("/readyz").status == 200, "a new client gets in")
        assert read_to_end(oldest) == b""
        assert not any(has_input(other) for other in others)
    assert dropped(daemon, "connections") == 1


def test_uploads_cannot_fill_memory(start_disk_daemon):
    megabyte = 1 << 20
    no_quarantine = {"ASAN_OPTIONS": "quarantine_size_mb=1"}
    daemon = start_disk_daemon("--max-buffered", "8MiB", env=no_quarantine)
    before = daemon.metric("resident_memory_bytes")
    almost_all = upload(6 * megabyte) + b" " * (5 * megabyte)
    with contextlib.ExitStack() as stack:
        uploads = [stack.enter_context(connect(daemon)) for _ in range(40)]
        for connection in uploads:
            with contextlib.suppress(ConnectionError):
                connection.sendall(almost_all)
            daemon.client.get("/readyz").ok()
        # One fits, beside the largest, which is not counted.
        wait_until(lambda: dropped(daemon, "memory") == 38, "the surplus is dropped")
        assert daemon.metric("resident_memory_bytes") - before < 100 * megabyte

        kept = [connection for connection in uploads if not has_input(connection)]
        assert len(kept) == 2
        refusal = read_reply(next(each for each in uploads if each not in kept))
        refusal.refused("unavailable", 503, says="--max-buffered")
        assert refusal.headers["Retry-After"] == "1"
        for connection in kept:
            connection.sendall(b" " * megabyte)
            read_reply(connection).refused("invalid_input", says="JSON")


def test_health_and_metrics_answer_while_every_worker_waits(s3, s3_warehouse):
    with braked_daemon(s3, s3_warehouse, "--max-workers", "3") as brake:
        client = brake.daemon.client
        brake.hold(is_readiness)
        waiting = [brake.background(client.get, "/readyz") for _ in range(5)]
        wait_until(lambda: len(brake.held) >= 3, "the workers are busy")
        wait_until(lambda: brake.daemon.metric("connections") >= 6, "all have connected")
        client.get("/healthz").ok()
        assert len(brake.held) == 3
        brake.release()
        assert [each.result().status for each in waiting] == [200] * 5


def test_clients_may_vanish_while_they_are_served(s3, s3_warehouse):
    with braked_daemon(s3, s3_warehouse) as brake:
        daemon = brake.daemon
        brake.hold(is_readiness)
        connections = [connect(daemon, READY) for _ in range(8)]
        wait_until(lambda: len(brake.held) == 8, "the requests are under way")
        for connection in [*connections, connect(daemon, upload(10) + b"{")]:
            reset(connection)
        brake.release()
        wait_until(lambda: daemon.metric("connections") == 1, "their connections are freed")
        daemon.client.get("/readyz").ok()


def test_readiness_follows_storage(s3, s3_warehouse):
    with braked_daemon(s3, s3_warehouse, "--storage-timeout", "2s") as brake:
        brake.hold(is_readiness)
        reply = brake.daemon.client.get("/readyz")
        assert s3_warehouse.location not in reply.refused("unavailable", 503)["error"]
        assert reply.headers["Retry-After"] == "1"
        brake.release()
        wait_until(lambda: brake.daemon.client.get("/readyz").status == 200, "it is ready again")


def queue_appends(brake, table, count):
    """Starts one append, which blocks in storage, and `count` more that wait behind it."""
    files = [table.write_file({"id": [row]}) for row in range(count + 1)]
    brake.hold(is_manifest)
    appends = [brake.background(table.commit, "append", files=files[:1])]
    wait_until(lambda: brake.held, "the first append is being written")
    depth = brake.daemon.metric("queue_depth")
    appends += [brake.background(table.commit, "append", files=[name]) for name in files[1:]]
    wait_until(lambda: brake.daemon.metric("queue_depth") == depth + count, "the others wait")
    return appends


def test_a_full_queue_refuses_at_once_and_spares_other_tables(s3, s3_warehouse):
    with braked_daemon(s3, s3_warehouse, "--max-queue", "4") as brake:
        table, other = brake.daemon.table(), brake.daemon.table()
        table.create({"id": [-1]})
        appends = queue_appends(brake, table, 4)

        refusal = table.commit("append", files=[table.write_file({"id": [99]})])
        assert refusal.refused("busy", 429)["retryable"]
        assert refusal.headers["Retry-After"] == "1"
        brake.hold(lambda request: False)
        other.create({"id": [1]})

        brake.release()
        assert [append.result().status for append in appends] == [200] * 5
        assert [row["id"] for row in table.rows("id")] == [-1, 0, 1, 2, 3, 4]
        assert brake.daemon.metric("queue_depth") == 0


def test_sigterm_finishes_what_is_queued(s3, s3_warehouse):
    with braked_daemon(s3, s3_warehouse) as brake:
        daemon, table = brake.daemon, brake.daemon.table()
        table.create({"id": [-1]})
        appends = queue_appends(brake, table, 5)
        with connect(daemon) as idle, connect(daemon, HEALTH + HEALTH[:10]) as stalled:
            read_reply(stalled).ok()
            daemon.signal(signal.SIGTERM)
            assert read_to_end(idle) == read_to_end(stalled) == b""
        with pytest.raises(ConnectionRefusedError):
            connect(daemon)
        assert daemon.running

        brake.release()
        replies = [append.result() for append in appends]
        assert [(r.status, r.headers["Connection"]) for r in replies] == [(200, "close")] * 6
        assert daemon.process.wait(60) == 0
        assert [row["id"] for row in table.rows("id")] == [-1, 0, 1, 2, 3, 4, 5]

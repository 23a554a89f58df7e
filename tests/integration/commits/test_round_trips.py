"""What a commit waits for on S3, seen by holding storage calls back."""

import functools
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.daemon import wait_until
from support.manifests import stage, take_back
from support.proxy import Fault, FaultProxy
from support.writers import ids, row

pytestmark = pytest.mark.stores("s3")


@pytest.fixture
def proxy(s3):
    with FaultProxy(s3.endpoint) as running:
        yield running


@pytest.fixture
def daemon(start_daemon, s3, proxy):
    started = start_daemon(env=s3.through(proxy.endpoint).env)
    yield started
    started.stop()


def staged_append(table, number):
    """The body with which Lance would ask for the table's next version."""
    dataset = table.open()
    dataset.insert(row(number))
    return stage(table, take_back(table, dataset.version), dataset.version) | {"e_tag": "any"}


def is_record(request):
    return request.method == "PUT" and (".txn" in request.target or "/authors/" in request.target)


@pytest.mark.parametrize("is_staged", [False, True], ids=["commit", "staged"])
def test_the_manifest_does_not_wait_for_its_record_but_the_reply_does(table, proxy, is_staged):
    table.create(row(0))
    body = staged_append(table, 1) if is_staged else None
    gate = threading.Event()
    proxy.decide = lambda request: Fault(gate=gate, passes=True) if is_record(request) else None
    with ThreadPoolExecutor(1) as pool:
        if is_staged:
            reply = pool.submit(table.client.post, table.route("version/create"), body)
        else:
            reply = pool.submit(table.commit, "append", files=[table.write_file(row(1))])
        wait_until(lambda: ids(table) == [0, 1], "the version can be read")
        assert not reply.done()
        gate.set()
        reply.result().ok()


def test_a_version_whose_transaction_file_failed_is_whole(table, daemon, proxy, cli):
    table.create(row(0))
    behind, name = table.open(), table.write_file(row(1))
    proxy.decide = lambda request: Fault(403, "AccessDenied") if is_record(request) else None
    assert table.commit("append", files=[name]).ok()["version"] == 2
    assert "version 2" in daemon.log() and "lacks a record" in daemon.log()
    assert len(table.warehouse.list(f"{table.path}/_transactions")) == 1

    proxy.record()
    behind.insert(row(2))  # which has to read version 2's transaction
    daemon.restart()
    table.commit("append", files=[table.write_file(row(3))], read_version=1).ok()
    assert ids(table) == [0, 1, 2, 3]
    verified = cli("verify", table.location, env=table.warehouse.env)
    assert verified.returncode == 0, verified.stdout + verified.stderr


def test_dry_runs_that_wait_together_share_one_look_at_the_head(table, daemon, proxy):
    table.create(row(0))
    body = {"operation": "update_config", "config": {"a": "b"}}
    gate, listings = threading.Event(), []

    def decide(request):
        if "_versions" in request.target and "list-type" in request.target:
            listings.append(request)
        return Fault(gate=gate, passes=True)

    proxy.decide = decide
    with ThreadPoolExecutor(6) as pool:
        ask = functools.partial(table.client.post, table.route("commit") + "?dry_run=true", body)
        replies = [pool.submit(ask)]
        wait_until(lambda: listings, "the first is under way")
        replies += [pool.submit(ask) for _ in range(5)]
        wait_until(lambda: daemon.metric("queue_depth") == 5, "the others wait")
        gate.set()
        assert all(reply.result().ok() for reply in replies)
    assert len(listings) == 2

    table.open().insert(row(1))
    assert ask().ok()["version"] == replies[0].result().ok()["version"] + 1


def test_a_lance_client_that_is_too_late_costs_no_storage_call(table, proxy):
    table.create(row(0))
    route, describe = table.route("version/create"), table.route("version/describe")

    def race():
        """Whether it was answered from memory, which forgets after a moment."""
        winner, loser = staged_append(table, 1), staged_append(table, 2)
        version = table.client.post(route, winner).ok()["version"]
        requests = proxy.record()
        refusal = table.client.post(route, loser).refused("conflict", 409)
        described = table.client.post(describe, {"version": version["version"]}).ok()["version"]
        reads = [each for each in requests if each.method == "GET" and "_versions" in each.target]
        assert refusal["conflicting_version"] == version["version"]
        for key in "manifest_path", "manifest_size", "e_tag":
            assert described[key] == version[key]
        assert table.client.post(route, winner).ok()["version"]["version"] == version["version"]
        return not reads

    assert any(race() for _ in range(5))
    assert set(ids(table)) == {0, 1}

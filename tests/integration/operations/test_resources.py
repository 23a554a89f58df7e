"""A daemon that is short of memory, open files or disk space, or whose files have been damaged."""

import os
import resource
import shutil
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import lance
import pytest

from support.client import Client
from support.daemon import BINARY, Daemon
from support.warehouse import DiskWarehouse
from support.writers import ids, row


def manifest_path(table, version):
    return f"{table.path}/_versions/{2**64 - 1 - version}.manifest"


@pytest.mark.parametrize("damage", ["empty", "cut", "two"])
def test_a_restore_repairs_a_table_whose_newest_manifest_is_torn(start_daemon, cli, damage):
    daemon = start_daemon()
    table, warehouse = daemon.table(), daemon.warehouse
    table.create(row(0))
    table.append(row(1))
    table.append(row(2))
    table.write_dataset(row(3), mode="append")
    good = 2 if damage == "two" else 3
    for version in range(good + 1, 5):
        whole = warehouse.read(manifest_path(table, version))
        warehouse.write(manifest_path(table, version), b"" if damage == "empty" else whole[:-30])

    report = cli("verify", warehouse.location, env=warehouse.env)
    assert report.returncode == 1
    assert f'{{"operation": "restore", "version": {good}}}' in report.stdout
    name = table.write_file(row(4))
    table.commit("append", files=[name]).refused("table_damaged", says="restore an earlier version")
    table.commit("restore", version=4).refused("table_damaged")
    assert table.commit("restore", version=good, dry_run=True).ok()["version"] == 5
    table.client.get(table.route("snapshot")).refused("table_damaged")

    first = table.commit("restore", version=good, key="k").ok()
    assert first["version"] == 5
    assert table.commit("append", files=[name]).ok()["version"] == 6
    daemon.restart()
    assert table.commit("restore", version=good, key="k").ok() == first | {"replayed": True}
    assert ids(table) == [*range(good), 4]
    assert cli("verify", "--head-only", warehouse.location, env=warehouse.env).returncode == 0


def test_nothing_is_acknowledged_into_a_warehouse_that_was_moved_away(start_disk_daemon):
    daemon = start_disk_daemon()
    table, folder = daemon.table(), daemon.warehouse.location
    table.create(row(0))
    daemon.stop()
    daemon.start()
    assert table.version == 1
    os.rename(folder, f"{folder}.old")
    shutil.copytree(f"{folder}.old", folder)
    name = table.write_file(row(1))
    table.commit("append", files=[name]).refused("unavailable", says="restart the daemon")
    table.commit("update_config", config={"a": "b"}).refused("unavailable")
    assert daemon.client.get("/readyz").status == 503
    assert lance.dataset(f"{folder}.old/{table.path}").version == 1
    daemon.restart()
    table.commit("append", files=[name]).ok()
    assert ids(table) == [0, 1]


def test_a_horizon_in_the_future_is_put_back(start_disk_daemon, cli):
    daemon = start_disk_daemon()
    table, warehouse = daemon.table(), daemon.warehouse
    table.create(row(0))
    table.append(row(1))
    assert cli("cleanup", table.location, "--older-than", "0s", "--delete").returncode == 0
    newest = min(path for path in warehouse.list("_catalog/tables") if "/horizon/" in path)
    tomorrow = time.time_ns() + 86400 * 10**9
    recorded = warehouse.read(newest).decode()
    assert '"files_before_ns":0' in recorded
    warehouse.write(newest, recorded.replace('before_ns":0', f'before_ns":{tomorrow}').encode())
    daemon.restart()

    table.append(row(2))
    old = table.write_file(row(3))
    os.utime(f"{table.location}/data/{old}", (0, time.time() - 3600))
    table.commit("append", files=[old]).refused("file_mismatch", says="older than the horizon")
    assert ids(table) == [0, 1, 2]


@pytest.fixture
def small_disk(tmp_path):
    mount = ["mount", "-t", "tmpfs", "-o", "size=2m", "tmpfs", tmp_path]
    if subprocess.run(mount, capture_output=True, check=False).returncode != 0:
        pytest.skip("only root can mount a small disk")
    yield DiskWarehouse(tmp_path)
    subprocess.run(["umount", "--lazy", tmp_path], check=True)


def test_a_full_disk_shows_in_readyz_and_cleanup_frees_it(small_disk, cli):
    with Daemon(small_disk) as daemon:
        table = daemon.table()
        table.create(row(0))
        first = table.commit("update_config", config={"a": "first"}, key="k").ok()
        daemon.stop()
        daemon.start()
        for number in range(2000):
            reply = table.commit("update_config", config={"a": str(number) * 3000})
            if reply.status != 200:
                break
            time.sleep(0.3 if number == 30 else 0)  # a checkpoint
        reply.refused("unavailable", says="No space left")
        daemon.client.get("/readyz").refused("unavailable", says="disk is full")

        done = cli("cleanup", small_disk.location, "--older-than", "0s", "--delete")
        assert done.returncode == 0, done.stdout + done.stderr
        assert len(table.open().versions()) == 1
        daemon.client.get("/readyz").ok()
        table.append(row(1))
        assert table.commit("update_config", config={"a": "first"}, key="k").ok() == first | {
            "replayed": True
        }


def limited(monkeypatch, tmp_path, binary, limit):
    """Makes the daemons of this test run under `ulimit`."""
    script = tmp_path / "limited"
    script.write_text(f'#!/bin/sh\nulimit {limit}\nexec "{binary}" "$@"\n')
    script.chmod(0o755)
    monkeypatch.setattr("support.daemon.BINARY", script)


def test_a_low_limit_on_open_files_is_shared_out(start_daemon, monkeypatch, tmp_path):
    limited(monkeypatch, tmp_path, BINARY, "-n 128")
    daemon = start_daemon()
    assert "room for 36 connections" in daemon.log()
    tables = [daemon.table() for _ in range(16)]
    files = {}
    for table in tables:
        table.create(row(0))
        content = table.warehouse.read(f"{table.path}/data/{table.write_file(row(1))}")
        files[table] = [f"{number}.lance" for number in range(40)]
        for name in files[table]:
            table.warehouse.write(f"{table.path}/data/{name}", content)
    with ThreadPoolExecutor(len(tables)) as pool:
        replies = list(pool.map(lambda table: table.commit("append", files=files[table]), tables))
    assert [reply.status for reply in replies] == [200] * len(tables)

    with ExitStack() as stack:
        clients = [Client(daemon.url) for _ in range(44)]
        for client in clients:
            stack.callback(client.close)
        statuses = {client.get(tables[0].route("snapshot")).status for client in clients}
    assert 200 in statuses and statuses <= {200, 503}
    assert "Too many open files" not in daemon.log()


@pytest.fixture(scope="module")
def plain_binary():
    """A sanitizer reserves terabytes of address space, so a limit on it needs another build."""
    path = os.environ.get("COMMITD_PLAIN_BINARY")
    if path is None:
        give_up = pytest.fail if os.environ.get("COMMITD_REQUIRE_ALL") else pytest.skip
        give_up("COMMITD_PLAIN_BINARY is not set; tests/run.sh builds it")
    return path


def test_many_requests_for_a_large_manifest_fit_in_a_gibibyte(
    start_disk_daemon, plain_binary, monkeypatch, tmp_path
):
    limited(monkeypatch, tmp_path, plain_binary, f"-v {1 << 20}")
    daemon = start_disk_daemon()
    assert resource.prlimit(daemon.pid, resource.RLIMIT_AS) == (1 << 30, 1 << 30)
    table = daemon.table()
    table.create(row(0))
    first, names = table.write_file(row(1)), [f"{number:050}.lance" for number in range(60_000)]
    for name in names:
        os.link(f"{table.location}/data/{first}", f"{table.location}/data/{name}")
    table.commit("append", files=names).ok()
    table.commit("update_config", config={"a": "b"}).ok()
    large = table.warehouse.read(manifest_path(table, 3))
    table.warehouse.write(manifest_path(table, 4) + "-staged", large)
    stage = {
        "version": 4,
        "manifest_path": f"{table.warehouse.location}/{manifest_path(table, 4)}-staged",
    }

    def statuses(send):
        with ThreadPoolExecutor(64) as pool:
            return set(pool.map(lambda _: send().status, range(64)))

    def check_reads(*routes):
        for route in routes:
            found = statuses(lambda route=route: daemon.client.get(table.route(route)))
            assert 200 in found and found <= {200, 429, 503}, route

    check_reads("view", "snapshot?limit=20000")
    assert statuses(lambda: daemon.client.post(table.route("version/create"), stage)) <= {
        400,
        429,
        503,
    }
    daemon.restart()
    check_reads("snapshot?limit=0")
    table.commit("restore", version=1).ok()
    check_reads("view?version=2", "history", "diff?from=2&to=3")
    assert ids(table) == [0]

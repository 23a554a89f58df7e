"""Cleanup beside writers, beside itself, and cut off."""

import contextlib
import os
import random
import threading
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest

from support.daemon import wait_until
from support.maintenance import EVERYTHING, age, assert_sound, cleanup, sweep, versions
from support.proxy import Fault, FaultProxy
from support.raw import braked_daemon

STEPS = int(os.environ.get("COMMITD_CLEANUP_STEPS", "40"))
SEED = int(os.environ.get("COMMITD_SEED", "1"))


def two_versions(table):
    table.create({"id": [1]})
    data = pa.table({"id": [2]})
    table.commit("overwrite", schema=data.schema, files=[table.write_file(data)]).ok()
    return table


def has_horizon(table):
    return any("/horizon/" in path for path in table.warehouse.list("_catalog/tables"))


REACHING_BACK = {
    "restore": lambda table: table.commit("restore", version=1),
    "tag": lambda t: t.client.post(t.route("tags/create"), {"tag": "t", "version": 1}),
    "branch": lambda t: t.client.post(t.route("branches/create"), {"name": "b", "from_version": 1}),
}


@pytest.mark.stores("s3")
@pytest.mark.parametrize("kind", REACHING_BACK)
def test_a_write_that_has_passed_the_check_holds_cleanup_off(s3, warehouse, kind):
    with braked_daemon(s3, warehouse) as brake:
        table = two_versions(brake.daemon.table())
        brake.hold(lambda r: r.method == "PUT" and r.target.endswith((".manifest", "t.json")))
        reply = brake.background(REACHING_BACK[kind], table)
        wait_until(lambda: brake.held, "the write is on its way")
        if kind == "restore":
            assert cleanup(table, "--delete", *EVERYTHING)["reason"] == "busy"
        swept = brake.background(sweep, table)
        wait_until(lambda: has_horizon(table), "the horizon is recorded")
        brake.release()
        reply.result().ok()
        swept.result()

        assert_sound(table)
        assert table.rows(version=3 if kind == "restore" else 1) == [{"id": 1}]
        if kind == "tag":
            table.commit("restore", version=1).ok()


@pytest.mark.stores("s3")
def test_a_restore_that_was_planned_before_the_horizon_is_refused(s3, warehouse):
    with braked_daemon(s3, warehouse) as brake:
        table = two_versions(brake.daemon.table())
        brake.hold(lambda request: request.method == "PUT" and "/holds/" in request.target)
        reply = brake.background(table.commit, "restore", version=1)
        wait_until(lambda: brake.held, "the restore is planned")
        sweep(table)
        brake.release()
        reply.result().refused("version_not_found")
        assert table.rows() == [{"id": 2}]


@pytest.mark.stores("s3")
@pytest.mark.parametrize("cut_at", ["/_versions/", "/data/"])
def test_a_cleanup_that_is_cut_off_leaves_whole_versions(start_daemon, s3, cut_at):
    table = two_versions(start_daemon().table())
    with FaultProxy(s3.endpoint) as proxy:
        denied = Fault(403, "AccessDenied")
        proxy.decide = lambda r: denied if r.method == "DELETE" and cut_at in r.target else None
        report = cleanup(table, "--delete", *EVERYTHING, env=s3.through(proxy.endpoint).env)
    assert "AccessDenied" in report["error"]
    assert_sound(table)
    table.commit("restore", version=1).refused("version_not_found")
    assert sweep(table)["data_files"] == 1


class Writer:
    """Commits at random, and notes what each acknowledged version must hold."""

    def __init__(self, table, number, log):
        self.table, self.log = table, log
        self.random = random.Random(f"{SEED}/{number}")
        self.next_id = number * 10**6

    def new_file(self):
        self.next_id += 1
        name = self.table.write_file({"id": [self.next_id]})
        if self.table.warehouse.kind == "disk" and self.random.random() < 0.3:
            with contextlib.suppress(FileNotFoundError):
                age(self.table, 2, f"data/{name}")
        return name

    def step(self):
        table, head = self.table, self.table.version
        old = self.random.randint(max(1, head - 4), head)
        kind = self.random.choice(["append"] * 4 + ["overwrite", "restore", "restore", "tag"])
        if kind == "tag":
            body = {"tag": f"v{old}", "version": old}
            reply = table.client.post(table.route("tags/create"), body)
        elif kind == "restore":
            reply = table.commit("restore", version=old)
        else:
            schema = pa.schema({"id": pa.int64()})
            reply = table.commit(kind, schema=schema, files=[self.new_file()])
        if reply.status != 200:
            expected = ("version_not_found", "file_mismatch", "conflict", "tag_exists")
            assert reply.json["reason"] in expected, reply.json
        elif kind == "tag":
            self.log.append((0, kind, old))
        else:
            subject = old if kind == "restore" else self.next_id
            self.log.append((reply.json["version"], kind, subject))


def replay(log):
    rows = {1: [0]}
    for version, kind, subject in sorted(entry for entry in log if entry[1] != "tag"):
        if kind == "append":
            rows[version] = [*rows.get(version, rows[version - 1]), subject]
        else:
            rows[version] = rows[subject] if kind == "restore" else [subject]
    return rows


def test_every_kept_version_reads_in_full_after_commits_races_and_cleanups(start_daemon):
    tables = [start_daemon().table("mixed") for _ in range(2)]
    table, log, finished = tables[0], [], threading.Event()
    table.create({"id": [0]})
    reports = []

    def clean(keep):
        while not finished.is_set():
            report = cleanup(table, "--delete", *EVERYTHING, "--keep-versions", keep)
            assert report.get("reason", "busy") == "busy", report
            reports.append(report)

    def write(number):
        writer = Writer(tables[number % 2], number, log)
        for step in range(STEPS):
            writer.step()
            if step % 10 == 9:  # so that the commits are spread over several cleanups
                wanted = len(reports) + 1
                wait_until(
                    lambda n=wanted: len(reports) >= n or finished.is_set(), "a cleanup ends"
                )

    with ThreadPoolExecutor(5) as pool:
        cleaners = [pool.submit(clean, keep) for keep in (2, 4)]
        try:
            list(pool.map(write, range(1, 4)))
        finally:
            finished.set()
            for cleaner in cleaners:
                cleaner.result()
    sweep(table, *EVERYTHING, "--keep-versions", "4")

    expected, kept = replay(log), versions(table)
    assert {version for _, kind, version in log if kind == "tag"} | {max(expected)} <= set(kept)
    assert len(kept) < len(expected)
    for version in kept:
        assert [row["id"] for row in table.rows("id", version)] == sorted(expected[version])
    assert_sound(table)

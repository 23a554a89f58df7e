"""Two workers and their daemon are killed under load, and every row is accounted for."""

import collections
import contextlib
import http.client
import itertools
import os
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa

from support.daemon import wait_until
from support.worker import Worker

ROUNDS = 10 if os.environ.get("COMMITD_LONG") else 1
PAUSE_SECONDS = 0.02  # keeps the load small while a process starts


class Load:
    """Each writer has ids of its own."""

    def __init__(self, workers):
        self.workers = workers
        self.ids = itertools.count(1)
        self.stop = threading.Event()
        self.acknowledged, self.in_doubt = [], []

    def _until_answered(self, action, body, **query):
        """Sends the request again under its key, to any worker."""
        key = {"Idempotency-Key": f"key {next(self.ids)}"}
        for _ in range(6000):
            time.sleep(PAUSE_SECONDS)
            with contextlib.suppress(OSError, http.client.HTTPException):
                reply = random.choice(self.workers).post("t", action, body, key, **query)
                if reply.status not in (409, 424, 503):
                    return reply.ok()
        raise AssertionError("no worker answers")

    def insert_with_keys(self):
        while not self.stop.is_set():
            row = next(self.ids)
            self._until_answered("insert", pa.table({"id": [row], "n": [0]}))
            self.acknowledged.append(row)

    def count_with_keys(self, row):
        """Returns what its row must hold. An update that landed twice would show."""
        total, clauses = 0, {"when_matched_update_all": True, "when_not_matched_insert_all": True}
        while not self.stop.is_set():
            self._until_answered("merge_insert", [{"id": row, "n": total}], on="id", **clauses)
            update = {"updates": [["n", "n + 1"]], "predicate": f"id = {row}"}
            assert self._until_answered("update", update)["updated_rows"] == 1
            total += 1
            found = self._until_answered("count_rows", {"predicate": f"id = {row} AND n = {total}"})
            assert found == 1
        return total

    def add_with_lancedb(self, table):
        while not self.stop.is_set():
            row = next(self.ids)
            try:
                table.add(pa.table({"id": [row], "n": [0]}))
                self.acknowledged.append(row)
            except Exception:  # it has several kinds for a connection that broke
                self.in_doubt.append(row)
            time.sleep(PAUSE_SECONDS)

    def wait_for_progress(self):
        target = len(self.acknowledged) + 30
        wait_until(lambda: len(self.acknowledged) >= target, "writes are acknowledged")


def test_every_acknowledged_row_is_there_once(start_disk_daemon):
    daemon = start_disk_daemon()
    with Worker(daemon) as first, Worker(daemon) as second, ThreadPoolExecutor(16) as pool:
        first.post("t", "create", [{"id": 0, "n": 0}]).ok()
        load = Load([first, second])
        tables = [worker.lancedb().open_table("t") for worker in [first, second] * 2]
        writers = [pool.submit(load.insert_with_keys) for _ in range(6)]
        writers += [pool.submit(load.add_with_lancedb, table) for table in tables]
        counters = {row: pool.submit(load.count_with_keys, row) for row in (-1, -2)}
        try:
            for victim in [first, daemon, second, daemon] * ROUNDS:
                load.wait_for_progress()
                victim.kill()
                victim.start()
            load.wait_for_progress()
        finally:
            load.stop.set()
        for writer in writers:
            writer.result()
        totals = {row: counter.result() for row, counter in counters.items()}

    rows = daemon.table("t").rows()
    found = collections.Counter(row["id"] for row in rows)
    assert set(found.values()) == {1}
    assert found.keys() - set(load.in_doubt) == {0, *totals, *load.acknowledged}
    assert {row["id"]: row["n"] for row in rows if row["id"] < 0} == totals

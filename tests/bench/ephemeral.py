"""A test suite's kind of work on stock LanceDB: on a plain directory, and through the daemon."""

import argparse
import contextlib
import functools
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "integration"))
os.environ |= {"LANCE_LOG": "error"}

import lancedb

from support.daemon import Daemon
from support.warehouse import DiskWarehouse


def rows(first, count):
    ids = range(first, first + count)
    return [{"id": i, "text": f"row {i}", "vector": [float(i)] * 8} for i in ids]


def one_test(db, name):
    """Makes a table, changes it in each way, checks it after each change, and drops it."""
    table = db.create_table(name, rows(0, 100))
    for turn in range(1, 4):
        table.add(rows(100 * turn, 10))
        assert table.count_rows() == 100 + 10 * turn
    assert table.search([7.0] * 8).limit(1).to_list()[0]["id"] == 7
    table.update("id = 1", {"text": "changed"})
    assert table.search().where("id = 1").to_list()[0]["text"] == "changed"
    upsert = table.merge_insert("id").when_matched_update_all().when_not_matched_insert_all()
    upsert.execute(rows(108, 4))
    table.delete("id < 10")
    assert db.open_table(name).to_arrow().num_rows == 122
    db.drop_table(name)


def through(daemon):
    return lancedb.connect_namespace("rest", {"uri": daemon.url})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tests", type=int, default=200, help="on each side")
    parser.add_argument("--directory", default="/var/tmp", help="on the disk to measure")
    arguments = parser.parse_args()
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(dir=arguments.directory))
        ephemeral = stack.enter_context(Daemon(None, "--ephemeral", env={"TMPDIR": folder}))
        durable = stack.enter_context(Daemon(DiskWarehouse(Path(folder, "durable"))))

        def with_own_daemon(name):
            with Daemon(None, "--ephemeral", env={"TMPDIR": folder}) as daemon:
                one_test(through(daemon), name)

        def plain():
            return lancedb.connect(f"{folder}/plain")

        def connecting(connect):
            return lambda name: one_test(connect(), name)

        sides = {
            "A plain directory": connecting(plain),
            "`--ephemeral`": connecting(lambda: through(ephemeral)),
            "`--ephemeral`, connected once for all tests": functools.partial(
                one_test, through(ephemeral)
            ),
            "`--ephemeral`, a new daemon for each test": with_own_daemon,
            "`--warehouse`": connecting(lambda: through(durable)),
        }
        seconds = {side: [] for side in sides}
        # The sides take turns, so that a drift in the machine's speed falls on all. The first turn
        # warms up.
        for turn in range(arguments.tests + 1):
            for side, test in sides.items():
                began = time.perf_counter()
                test(f"t{turn}")
                seconds[side] += [time.perf_counter() - began] * (turn > 0)
    baseline = statistics.mean(seconds["A plain directory"])
    print("| LanceDB on | ms a test, mean | Median | Speed |\n|---|---|---|---|")
    for side, each in seconds.items():
        mean, median = statistics.mean(each), statistics.median(each)
        print(f"| {side} | {1000 * mean:.1f} | {1000 * median:.1f} | {baseline / mean:.2f} |")


if __name__ == "__main__":
    main()

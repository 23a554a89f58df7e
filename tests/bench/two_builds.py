"""Compares this build with another on the commit route. The two take turns, so that a drift in the
machine's speed falls on both."""

import argparse
import contextlib
import os
import statistics
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "integration"))
os.environ |= {"AWS_EC2_METADATA_DISABLED": "true", "LANCE_LOG": "error"}

from contention import ROWS_PER_FILE, appends, ready_fragments
from measure import by_daemon

import support.daemon
from commits import row
from support.minio import far_away, s3_server
from support.warehouse import DiskWarehouse, S3Warehouse


def compare(title, binaries, new_warehouse, env, commits, writers, rounds):
    runs = {name: [] for name in binaries}
    with contextlib.ExitStack() as stack:
        daemons = {}
        for name, binary in binaries.items():
            support.daemon.BINARY = binary
            daemons[name] = stack.enter_context(support.daemon.Daemon(new_warehouse(), env=env))
        for turn in range(rounds):
            for name in sorted(daemons, reverse=turn % 2 == 1):
                table = daemons[name].table()
                work = appends(table, ready_fragments(table, commits))
                os.sync()
                runs[name].append(by_daemon(daemons[name], work, writers))
                assert table.open().count_rows() == commits * ROWS_PER_FILE
    for name, each in runs.items():
        rates = [run.rate for run in each]
        p99 = statistics.median(run.ms(0.99) for run in each)
        cpu = 1000 * sum(run.cpu_seconds for run in each) / (commits * rounds)
        print(
            row(title, name, statistics.median(rates), min(rates), max(rates), p99, cpu), flush=True
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", type=Path, help="the other build's lance-commitd")
    parser.add_argument("--rounds", type=int, default=9, help="on disk; S3 gets a third as many")
    arguments = parser.parse_args()
    binaries = {"this": support.daemon.BINARY, "other": arguments.other.resolve()}
    headings = "Work", "Build", "median commits/s", "least", "most", "p99 ms", "CPU ms/commit"
    print(row(*headings), row(*["---"] * len(headings)), sep="\n")
    with tempfile.TemporaryDirectory() as directory:

        def on_disk():
            return DiskWarehouse(tempfile.mkdtemp(dir=directory))

        compare("64 writers, disk", binaries, on_disk, None, 1280, 64, arguments.rounds)
        compare("1 writer, disk", binaries, on_disk, None, 400, 1, arguments.rounds)
    with s3_server() as s3, far_away(s3, 0.05) as far:
        rounds = max(arguments.rounds // 3, 1)
        title = "200 writers, MinIO + 50 ms"
        compare(title, binaries, lambda: S3Warehouse(s3), far.env, 1000, 200, rounds)


if __name__ == "__main__":
    main()

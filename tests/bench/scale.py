"""Large tables, long histories, many tables, and memory."""

import os
import shutil
import statistics
import time
import uuid
from pathlib import Path

from contention import appends, ready_fragments
from measure import by_daemon, by_storage, joined, memory_mb, parse, start_posting

CREATE = {"operation": "create", "schema": {"fields": [{"name": "id", "type": "int64"}]}}
LINKS_PER_FILE = 50000  # ext4 allows 65,000


def link_files(table_location, source, names):
    """Gives a real data file many names, as long as those that Lance chooses."""
    folder = Path(table_location, "data")
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / f"{name:050}.lance" for name in names]
    for i, path in enumerate(paths):
        if i % LINKS_PER_FILE == 0:
            original = shutil.copy(source, path)
        else:
            os.link(original, path)
    return [path.name for path in paths]


def large_table(daemon, fragment_count, spare):
    """Returns the table, and appends that are ready for it."""
    table = daemon.table()
    fragments = ready_fragments(table, spare)
    source = f"{table.location}/data/{fragments[0]['files'][0]['path']}"
    names = link_files(table.location, source, range(fragment_count))
    os.sync()
    for start in range(0, fragment_count, 2000):
        table.commit("append", files=names[start : start + 2000]).ok()
    return table, appends(table, fragments)


def newest_manifest_bytes(table):
    return min(Path(table.location, "_versions").glob("*.manifest")).stat().st_size


def small_beside(bench, daemon, busy_commits):
    small = daemon.table()
    commits = appends(small, ready_fragments(small, 1000))
    os.sync()
    quiet = by_daemon(daemon, commits[:500], 1)
    with start_posting(daemon, busy_commits, 1) as busy:
        beside = by_daemon(daemon, commits[500:], 1)
        assert busy.poll() is None, "the large table ran out of work too early"
        assert parse(busy.communicate()[0]).failures == 0
    beside.versions = beside.cpu_seconds = beside.storage_calls = None
    bench.record("Small table", {"quiet": quiet, "beside 100,000 busy fragments": beside})
    bench.target(
        "Small table beside a busy one: p99 over its quiet p99",
        beside.ms(0.99) / quiet.ms(0.99),
        at_most=3,
    )


def fragments(bench):
    for count in 1000, 10000, 100000:
        with bench.daemon() as daemon:
            table, commits = large_table(daemon, count, 400)
            # In turns, because a disk's speed drifts.
            ours, limits = [], []
            for start in range(0, 40, 10):
                ours.append(by_daemon(daemon, commits[start : start + 10], 1))
                limits.append(by_storage(bench.directory, newest_manifest_bytes(table), 10))
            runs = {"daemon": joined(ours), "limit": joined(limits)}
            runs["daemon"].peak_mb = ours[-1].peak_mb
            assert table.open().count_rows() == (count + 40) * 10
            if count == 100000:
                ratio = runs["daemon"].ms(0.5) / runs["limit"].ms(0.5)
                bench.target(
                    "Append to 100,000 fragments: p50 over the limit's", ratio, at_most=1.5
                )
                allowed = 64 + 4 * newest_manifest_bytes(table) / 1e6
                bench.target(
                    "Peak MB with 100,000 fragments", ours[-1].peak_mb, at_most=round(allowed)
                )
                small_beside(bench, daemon, commits[40:])
                runs["upgrade"] = by_daemon(daemon, [(table.id, {"operation": "upgrade"})], 1)
            bench.record(f"{count:,} fragments", runs)


def index_segments(bench):
    """Deletes of one row, from a table whose index has a segment for each fragment."""
    runs = {}
    for count in 1000, 10000:
        with bench.daemon() as daemon:
            table, _ = large_table(daemon, count, 1)
            segments = [
                {"uuid": str(uuid.uuid4()), "name": "i", "fields": [0], "fragment_ids": [each]}
                for each in range(count)
            ]
            built = table.commit("create_index", read_version=table.version, new_indices=segments)
            body = {"operation": "delete", "read_version": built.ok()["version"]}
            deletes = [(table.id, body | {"deleted_rows": {str(i): [0]}}) for i in range(40)]
            runs[f"{count:,} index segments"] = by_daemon(daemon, deletes, 1)
    bench.record("A delete", runs)
    usual, large = (run.cpu_seconds for run in runs.values())
    bench.target("A delete: CPU with 10,000 index segments over 1,000", large / usual, at_most=15)


def warm_commits(daemons_and_tables):
    """Appends to each table in turns."""
    ready = [(daemon, appends(table, files)) for daemon, table, files in daemons_and_tables]
    os.sync()
    runs = [
        [by_daemon(daemon, commits[i : i + 50], 1) for daemon, commits in ready]
        for i in range(0, 350, 50)
    ]
    return [joined(each) for each in zip(*runs[1:], strict=True)]


def old_warehouse(bench):
    with bench.daemon() as fresh, bench.daemon() as old:
        new_table, long_table, among_many = fresh.table(), old.table(), old.table()
        files = [ready_fragments(table, 350) for table in (new_table, long_table, among_many)]
        by_daemon(old, [(f"many${i}", CREATE) for i in range(bench.scaled(10000))], 8)
        empty = {"operation": "append", "files": []}
        by_daemon(old, [(long_table.id, empty)] * bench.scaled(100000), 1)
        runs = warm_commits(
            zip((fresh, old, old), (new_table, long_table, among_many), files, strict=True)
        )
    names = "fresh warehouse", "100,000 versions", "10,000 tables"
    bench.record("A warm commit", dict(zip(names, runs, strict=True)))
    for name, run in zip(names[1:], runs[1:], strict=True):
        bench.target(
            f"{name}: p50 over a fresh warehouse's", run.ms(0.5) / runs[0].ms(0.5), at_most=1.2
        )


def start_up(bench):
    times = []
    for _ in range(9):
        began = time.perf_counter()
        with bench.daemon() as daemon:
            times.append(1000 * (time.perf_counter() - began))
            daemon.client.get("/healthz").ok()
            idle = memory_mb(daemon.pid)
    bench.target("Start to ready, ms", statistics.median(times), at_most=50)
    bench.target("Idle memory, MB", idle, at_most=20)


def million_commits(bench):
    """Bursts of 250 appends go round 200 tables; an overwrite before each frees its files again."""
    with bench.daemon() as daemon:
        sample = daemon.table()
        source = f"{sample.location}/data/{ready_fragments(sample, 1)[0]['files'][0]['path']}"
        commits = []
        for i in range(200):
            names = link_files(f"{daemon.warehouse.location}/t{i}.lance", source, range(249))
            commits += [(f"t{i}", CREATE | {"operation": "overwrite"}), None]
            commits += [(f"t{i}", {"operation": "append", "files": [name]}) for name in names]
        os.sync()
        runs, memory = [], []
        for _ in range(max(bench.scaled(20), 2)):
            runs.append(by_daemon(daemon, commits, 64))
            memory.append(memory_mb(daemon.pid))
        assert daemon.table("t199").open().count_rows() == 2490
    bench.record("Commits over 200 tables", {"first 50,000": runs[0], "last 50,000": runs[-1]})
    bench.target(f"Peak MB over {50000 * len(runs):,} commits", runs[-1].peak_mb, at_most=64)
    # Between medians, since memory rises and falls with the merging of checkpoints.
    quarter = max(len(memory) // 4, 1)
    early, late = memory[quarter : 2 * quarter], memory[-quarter:]
    growth = statistics.median(late) - statistics.median(early)
    bench.target("Growth in MB from their second quarter to the last", growth)

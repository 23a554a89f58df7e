"""Real clients that write their data inside the timing, through the daemon and without it."""

import argparse
import collections
import contextlib
import dataclasses
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "api/python"))
sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "integration"))
os.environ |= {"AWS_EC2_METADATA_DISABLED": "true", "LANCE_LOG": "error"}
os.environ |= {"PYTHONPATH": os.pathsep.join(sys.path[:3]), "PYTHONWARNINGS": "ignore"}

import clients
import lance
from clients import open_lance_commit, open_lancedb, open_lancedb_remote, open_pylance
from measure import Run, counters

from commits import row
from support.daemon import Daemon
from support.minio import far_away, s3_server
from support.warehouse import DiskWarehouse, S3Warehouse
from support.worker import Worker

APPENDS = clients.appending, clients.new_ids
UPSERTS = clients.upserting, clients.own_keys


@contextlib.contextmanager
def daemon_itself(daemon):
    yield daemon.url


@contextlib.contextmanager
def worker_before(daemon):
    """Without upkeep, as the other side does none."""
    with Worker(daemon) as worker:
        yield worker.url


@dataclasses.dataclass(frozen=True)
class Work:
    title: str
    ours: Callable  # opens the table through the service
    theirs: Callable  # opens it alone
    writes: tuple[Callable, Callable]
    writers: int
    processes: int
    is_far: bool = False  # on MinIO behind a delay, and not on disk
    service: Callable = daemon_itself  # of the daemon; a context that gives the clients' URL
    has_turns: bool = False  # measures a third side: alone, but with writers that wait in line


def sending_rows(title, writes, writers, is_far=False):
    return Work(title, open_lancedb_remote, open_lancedb, writes, writers, 1, is_far, worker_before)


LANCE_COMMIT, LANCEDB = (open_lance_commit, open_pylance), (open_lancedb, open_lancedb)
WORKS = {
    "append-s3": Work("32 `lance_commit` writers append, S3", *LANCE_COMMIT, APPENDS, 32, 1, True),
    "append": Work("16 `lance_commit` processes append, disk", *LANCE_COMMIT, APPENDS, 16, 16),
    "upsert": Work("16 `lance_commit` processes upsert, disk", *LANCE_COMMIT, UPSERTS, 16, 16),
    "lone-s3": Work("1 `lance_commit` writer appends, S3", *LANCE_COMMIT, APPENDS, 1, 1, True),
    "lone": Work("1 `lance_commit` writer appends, disk", *LANCE_COMMIT, APPENDS, 1, 1),
    "staged-s3": Work("32 LanceDB writers stage manifests, S3", *LANCEDB, APPENDS, 32, 1, True),
    "staged": Work(
        "16 LanceDB writers stage manifests, disk", *LANCEDB, APPENDS, 16, 1, has_turns=True
    ),
    "rows": sending_rows("32 LanceDB writers add by the worker, disk", APPENDS, 32),
    "rows-s3": sending_rows("200 LanceDB writers add by the worker, S3", APPENDS, 200, is_far=True),
    "rows-upsert": sending_rows("32 LanceDB writers upsert by the worker, disk", UPSERTS, 32),
}


def first_rows(work):
    """Half of the keys that upserts choose are there from the start."""
    return clients.rows(list(range(clients.KEYS // 2)) if work.writes == UPSERTS else [], -1)


def check_rows(work, task, writes, found):
    """Each row is there once, from its last acknowledged write or a later one that failed."""
    allowed = collections.defaultdict(lambda: {None})
    allowed |= {key: {-1} for key in first_rows(work)["id"].to_pylist()}
    for write in sorted(writes, key=lambda write: write.turn):
        for key in task.ids(write.writer, task.writers, write.turn):
            allowed[key] = {write.turn} | (allowed[key] if write.error else set())
    turns = dict(zip(found["id"].to_pylist(), found["turn"].to_pylist(), strict=True))
    assert len(turns) == found.num_rows, "some rows are doubled"
    wrong = [key for key in allowed.keys() | turns.keys() if turns.get(key) not in allowed[key]]
    assert not wrong, f"{len(wrong)} rows are lost or wrong, such as {wrong[:5]}"


def measure(work, side, warehouse, far, seconds):
    """The figures of one run, on a table and a daemon of its own."""
    location = warehouse.uri("t.lance")
    lance.write_dataset(first_rows(work), location, storage_options=warehouse.storage_options)
    with contextlib.ExitStack() as stack:
        daemon = url = None
        if side == "ours":
            daemon = stack.enter_context(Daemon(warehouse, env=far and far.env))
            url = stack.enter_context(work.service(daemon))
        place = clients.Place("t", location, far and far.storage_options, url)
        opening = work.ours if side == "ours" else work.theirs
        how = (clients.appending_in_turn, clients.new_ids) if side == "in line" else work.writes
        task = clients.Task(opening, *how, place, work.writers, work.processes, seconds)
        writes, cpu_seconds = clients.run(task, os.sync)
        daemon_cpu_seconds = daemon and counters(daemon)[1]

    began = time.perf_counter()
    dataset = lance.dataset(location, storage_options=warehouse.storage_options)
    found = dataset.to_table()
    read_seconds = time.perf_counter() - began
    check_rows(work, task, writes, found)
    errors = collections.Counter(write.error for write in writes if write.error)
    for error, count in errors.most_common(1):
        print(f"{work.title}: {count} times {error}", file=sys.stderr)
    landed = len(writes) - errors.total()
    waits = Run(seconds, [write.ended - write.began for write in writes])
    return {
        "writes/s": sum(not write.error and write.ended <= seconds for write in writes) / seconds,
        "gave up": errors.total(),
        "p50 ms": waits.ms(0.5),
        "p99 ms": waits.ms(0.99),
        "writes/version": landed / (dataset.version - 1),
        "client CPU ms/write": 1000 * cpu_seconds / landed,
        "daemon CPU ms/write": 1000 * (daemon_cpu_seconds or 0) / landed,
        "read back, ms/1,000 rows": 1e6 * read_seconds / found.num_rows,
    }


@contextlib.contextmanager
def storage(work, directory):
    """A function that makes a warehouse, and the way to S3 with the delay."""
    if not work.is_far:
        yield lambda: DiskWarehouse(tempfile.mkdtemp(dir=directory)), None
        return
    with s3_server(directory) as s3, far_away(s3, 0.05) as far:
        assert s3.kind == "minio", "this benchmark needs MinIO"
        yield lambda: S3Warehouse(s3), far


def compare(work, sides, arguments, directory):
    """The sides take turns, so that a drift in the machine's speed falls on both."""
    runs = {side: [] for side in sides if side != "in line" or work.has_turns}
    with storage(work, directory) as (new_warehouse, far):
        for _ in range(arguments.runs):
            for side, each in runs.items():
                each.append(measure(work, side, new_warehouse(), far, arguments.seconds))
    return {
        side: {key: statistics.median(run[key] for run in each) for key in each[0]}
        | {"each run": ", ".join(f"{run['writes/s']:.4g}" for run in each)}
        for side, each in runs.items()
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("works", nargs="*", help=f"default: all of {', '.join(WORKS)}")
    parser.add_argument("--seconds", type=float, default=30, help="for each run")
    parser.add_argument("--runs", type=int, default=3, help="of each side; the median counts")
    parser.add_argument("--side", choices=["ours", "alone"], help="default: all")
    parser.add_argument("--directory", help="on the disk to measure; default: the temporary one")
    arguments = parser.parse_args()
    if unknown := set(arguments.works) - set(WORKS):
        parser.error(f"unknown work: {', '.join(unknown)}")
    sides = [arguments.side] if arguments.side else ["ours", "alone", "in line"]

    # Removed only at the end, since freeing many files slows the disk for a while.
    with tempfile.TemporaryDirectory(dir=arguments.directory) as directory:
        for number, name in enumerate(arguments.works or WORKS):
            figures = compare(WORKS[name], sides, arguments, directory)
            if number == 0:
                headings = "Work", "Side", *figures[sides[0]], "over alone"
                print(row(*headings), row(*["---"] * len(headings)), sep="\n")
            alone = figures.get("alone", {}).get("writes/s")
            for side, each in figures.items():
                ratio = each["writes/s"] / alone if alone and side != "alone" else None
                print(row(WORKS[name].title, side, *each.values(), ratio), flush=True)


if __name__ == "__main__":
    main()

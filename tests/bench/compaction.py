"""Compaction against pylance's default, with the reads that follow, and long work beside writers.

reads    Two copies of a table are compacted, one by each side. pylance then reads both, so the
         read times differ only by the files. The page-copied table is one that was compacted by
         copying pages; pylance sees nothing to do there.
writers  Four processes upsert rows of their own as fast as they can, while one compaction, cast or
         backfill runs. pylance alone has no backfill, and adds a computed column in its place.

    COMMITD_BINARY=build/lance-commitd python tests/bench/compaction.py
"""

import argparse
import multiprocessing
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path[:0] = [str(ROOT / "api/python"), str(ROOT / "tests/integration")]
os.environ |= {"AWS_EC2_METADATA_DISABLED": "true", "LANCE_LOG": "error"}

import lance  # noqa: E402
import numpy as np  # noqa: E402
import pyarrow as pa  # noqa: E402
import pyarrow.compute as pc  # noqa: E402

import lance_commit  # noqa: E402
from support.daemon import Daemon  # noqa: E402
from support.warehouse import DiskWarehouse  # noqa: E402

# Fragments, rows in each, and what else the table has.
TABLES = {
    "2,000 small fragments": (2000, 100, None),
    "The same, with a B-tree": (2000, 100, "index"),
    "The same, page-copied": (2000, 100, "copied"),
    "40 large fragments": (40, 100_000, None),
    "The same, with deleted rows and a B-tree": (40, 100_000, "deletions"),
}
READS = 9
UPSERTERS, UPSERT_ROWS = 4, 20


def rows(ids: np.ndarray, revision: int = 0) -> pa.Table:
    values = {"id": ids, "n": ids.astype("i4"), "text": pa.array(ids * 7919).cast(pa.string())}
    return pa.table({**values, "revision": np.full(len(ids), revision)})


def timed(action) -> float:
    start = time.perf_counter()
    action()
    return 1000 * (time.perf_counter() - start)


def build(location: str, fragments: int, each: int, extra: str | None) -> int:
    dataset = lance.write_dataset(
        rows(np.arange(fragments * each)), location, max_rows_per_file=each
    )
    if extra in ("index", "deletions"):
        dataset.create_scalar_index("id", "BTREE")
    if extra == "deletions":
        dataset.delete("id % 50 = 0")
    if extra == "copied":
        dataset.optimize.compact_files(compaction_mode="force_binary_copy")
    return lance.dataset(location).count_rows()


def read_times(location: str, count: int) -> list[float]:
    """A point query, and a scan, each by a reader that has just opened the table."""

    def point() -> None:
        assert len(lance.dataset(location).to_table(filter="id = 77777")) == 1

    def scan() -> None:
        assert len(lance.dataset(location).to_table()) == count

    return [statistics.median(timed(read) for _ in range(READS)) for read in (point, scan)]


def compare_reads(daemon: Daemon, runs: int) -> None:
    print("\n| ms: ours, pylance | Compaction | Point query | Scan |\n|---|---|---|---|")
    db = lance_commit.connect(daemon.url)
    for number, (label, shape) in enumerate(TABLES.items()):
        samples: dict[str, list[list[float]]] = {"ours": [], "pylance": []}
        for run in range(runs):
            for side in sorted(samples, reverse=run % 2 == 1):
                name = f"{side}{number}_{run}"
                location = daemon.warehouse.uri(f"{name}.lance")
                count = build(location, *shape)
                opened = db.open_table(name) if side == "ours" else lance.dataset(location)
                compacting = timed(opened.optimize.compact_files)
                samples[side].append([compacting, *read_times(location, count)])
        ours, theirs = (np.median(each, axis=0) for each in samples.values())
        cells = (f"{a:.1f}, {b:.1f}" for a, b in zip(ours, theirs, strict=True))
        print(f"| {label} | {' | '.join(cells)} |", flush=True)


def upsert_until(stop, started, results, url, name, number, count) -> None:
    """Reports the last revision that it gave each row, its commits, and its failures."""
    table = lance_commit.connect(url).open_table(name) if url else None
    generator, revisions, commits, failures = np.random.default_rng(number), {}, 0, 0
    while not stop.is_set():
        ids = generator.choice(count // UPSERTERS, UPSERT_ROWS, replace=False) * UPSERTERS + number
        try:
            target = table or lance.dataset(name)
            data = rows(ids, commits + 1)
            data = data.cast(pa.schema(map(target.schema.field, data.schema.names)))
            target.merge_insert("id").when_matched_update_all().execute(data)
        except (OSError, ValueError, RuntimeError, lance_commit.CommitdError):
            failures += 1
            continue
        commits += 1
        revisions |= dict.fromkeys(ids.tolist(), commits)
        if commits == 5:
            started.release()
    results.put((revisions, commits, failures))


def doubled(batch: pa.RecordBatch) -> pa.Array:
    return pc.multiply(batch["id"], 2)


def long_work(kind: str, table, is_ours: bool) -> None:
    if kind == "Compaction":
        table.optimize.compact_files()
    elif kind == "Cast":
        table.alter_columns({"path": "n", "data_type": pa.int64()})
    elif is_ours:
        table.backfill("double", doubled, read_columns=["id"])
    else:
        table.add_columns(lambda batch: pa.record_batch({"double": doubled(batch)}), ["id"])


def race(daemon: Daemon, kind: str, is_ours: bool, count: int) -> str:
    name = f"{kind}_{is_ours}"
    location = daemon.warehouse.uri(f"{name}.lance")
    lance.write_dataset(rows(np.arange(count)), location, max_rows_per_file=count // 20)
    db = lance_commit.connect(daemon.url)
    if is_ours and kind == "Backfill":
        db.open_table(name).add_columns(
            pa.field("double", pa.int64()), track={"double": "unassigned"}
        )
    context = multiprocessing.get_context("spawn")
    stop, started, results = context.Event(), context.Semaphore(0), context.Queue()
    where = (daemon.url, name) if is_ours else (None, location)
    writers = [
        context.Process(target=upsert_until, args=(stop, started, results, *where, number, count))
        for number in range(UPSERTERS)
    ]
    for writer in writers:
        writer.start()
    try:
        assert all(started.acquire(timeout=120) for _ in writers), "a writer never got going"
        start, outcome = time.perf_counter(), "landed"
        try:
            long_work(kind, db.open_table(name) if is_ours else lance.dataset(location), is_ours)
        except (OSError, RuntimeError, lance_commit.ConflictError):
            outcome = "failed"
        seconds = time.perf_counter() - start
    finally:
        stop.set()
    reports = [results.get(timeout=120) for _ in writers]
    for writer in writers:
        writer.join()

    found = lance.dataset(location).to_table(["id", "n", "revision"]).sort_by("id")
    expected = np.zeros(count, np.int64)
    for revisions, _, _ in reports:
        expected[list(revisions)] = list(revisions.values())
    assert np.array_equal(found["id"], np.arange(count)) and np.array_equal(found["n"], found["id"])
    assert np.array_equal(found["revision"], expected), "an upsert was lost"
    commits, failures = (sum(report[i] for report in reports) for i in (1, 2))
    return f"{outcome} after {seconds:.1f} s; {failures} of {commits + failures} upserts failed"


def compare_beside_writers(daemon: Daemon, count: int) -> None:
    print("\n| Beside four upserters | Ours | pylance alone |\n|---|---|---|")
    for kind in ("Compaction", "Cast", "Backfill"):
        outcomes = (race(daemon, kind, is_ours, count) for is_ours in (True, False))
        print(f"| {kind} | {' | '.join(outcomes)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--parts", nargs="+", choices=["reads", "writers"])
    parser.add_argument("--runs", type=int, default=3, help="of each compaction in reads")
    parser.add_argument("--rows", type=int, default=1_000_000, help="of the table in writers")
    arguments = parser.parse_args()
    parts = arguments.parts or ["reads", "writers"]
    print(f"pylance {lance.__version__}, {os.cpu_count()} cores, disk; {vars(arguments)}")
    with (
        tempfile.TemporaryDirectory(prefix="commitd-bench-") as folder,
        Daemon(DiskWarehouse(folder)) as daemon,
    ):
        if "reads" in parts:
            compare_reads(daemon, arguments.runs)
        if "writers" in parts:
            compare_beside_writers(daemon, arguments.rows)


if __name__ == "__main__":
    main()

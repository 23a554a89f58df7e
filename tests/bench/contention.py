"""Many writers on one table: the daemon against Lance's own commit."""

import os
import time
from concurrent.futures import ThreadPoolExecutor

import lance
import pyarrow as pa
from bare_store import by_bare_requests
from measure import Run, by_bare_disk, by_daemon, by_lance, by_storage, median_run

from support.daemon import Daemon
from support.minio import far_away, s3_server
from support.table import fragment_json
from support.warehouse import S3Warehouse

SCHEMA = pa.schema([("id", pa.int64())])
ROWS_PER_FILE = 10


def ready_fragments(table, count):
    """Creates the table, and writes `count` data files for it."""
    table.create(SCHEMA)
    rows = {"id": range(count * ROWS_PER_FILE)}
    return [fragment_json(f) for f in table.write_fragments(rows, max_rows_per_file=ROWS_PER_FILE)]


def appends(table, fragments):
    return [(table.id, {"operation": "append", "fragments": [each]}) for each in fragments]


def verify(table, run):
    """Lance's writers may have landed commits that the time limit kept them from reporting."""
    ids = table.open().to_table()["id"]
    assert len(ids) == len(ids.unique()) >= len(run.latencies) * ROWS_PER_FILE


def manifest_bytes(table):
    """The size of a manifest halfway through the table's history."""
    paths = [path for path in table.warehouse.list(f"{table.path}/_versions") if "hint" not in path]
    return len(table.warehouse.read(paths[len(paths) // 2]))


def race(bench, daemon, count, writers, storage_options=None, repeats=1):
    """The daemon's run can be over in a tenth of a second, so the median of `repeats` counts."""
    tables, theirs = [daemon.table() for _ in range(repeats)], daemon.table()
    work = [appends(table, ready_fragments(table, count)) for table in tables]
    fragments = ready_fragments(theirs, count)
    os.sync()
    runs = {"daemon": median_run(by_daemon(daemon, commits, writers) for commits in work)}
    task = {"kind": "append", "location": theirs.location, "storage_options": storage_options}
    runs["pylance"] = by_lance(
        task | {"items": fragments, "writers": writers, "seconds": bench.seconds}
    )
    verify(theirs, runs["pylance"])
    for table in tables:
        verify(table, runs["daemon"])
        assert table.open().count_rows() == count * ROWS_PER_FILE
    return runs, tables[0]


def bare_commits_on_disk(daemon, count, writers, fragment_bytes):
    table = daemon.table()
    commits = appends(table, ready_fragments(table, count))
    os.sync()
    return median_run(
        by_bare_disk(table.location, commits, writers, fragment_bytes) for _ in range(5)
    )


def race_on_disk(bench, title, count, writers):
    """The machine's speed drifts, so the sides take three turns, and their medians count."""
    turns = []
    for _ in range(3):
        with bench.daemon() as daemon:
            runs, table = race(bench, daemon, count, writers, repeats=5)
            size = manifest_bytes(table)
            if writers > 1:
                fragment_bytes = 2 * size // count
                runs["bare commits"] = bare_commits_on_disk(daemon, count, writers, fragment_bytes)
        turns.append(runs | {"limit": by_storage(bench.directory, size, 300)})
    runs = {who: median_run(turn[who] for turn in turns) for who in turns[0]}
    bench.record(title, runs)
    return runs, turns


def many_writers(bench):
    runs, turns = race_on_disk(bench, "64 writers, disk", 1280, 64)
    ours, theirs = runs["daemon"], runs["pylance"]
    bench.target("64 writers, disk: rate over pylance's", ours.rate / theirs.rate, at_least=300)
    # Lance slows down as the table grows, so its start is the harder thing to beat.
    for title, seconds in ("whole run", bench.seconds), ("first 10 seconds", 10):
        each = (turn["daemon"].rate / turn["pylance"].rate_in_first(seconds) for turn in turns)
        bench.target(
            f"64 writers, disk: each turn over pylance's {title}",
            ", ".join(f"{ratio:.0f}" for ratio in each),
        )
    bench.target(
        "64 writers, disk: bare commits over pylance", runs["bare commits"].rate / theirs.rate
    )
    bench.target(
        "64 writers, disk: pylance's p99 over ours", theirs.ms(0.99) / ours.ms(0.99), at_least=200
    )


def one_writer(bench):
    runs, _ = race_on_disk(bench, "1 writer, disk", 1280, 1)
    ratio = runs["daemon"].rate / runs["pylance"].rate
    bench.target("1 writer, disk: rate over pylance's", ratio, at_least=3)


def send_at_once(request, **_):
    """The proxy does not answer "Expect", for which boto3 would wait a second."""
    request.headers.pop("Expect", None)


def bare_puts(warehouse, size, count):
    warehouse.s3.meta.events.register("before-send.s3.PutObject", send_at_once)
    latencies = []
    for i in range(count + 1):
        began = time.perf_counter()
        key = warehouse.key(f"limit/{i}")
        warehouse.s3.put_object(Bucket=warehouse.bucket, Key=key, Body=b"x" * size, IfNoneMatch="*")
        latencies.append(time.perf_counter() - began)
    return Run(sum(latencies[1:]), latencies[1:], versions=count)


def bare_commits(table, far, writers):
    """On the table's own files."""
    warehouse = S3Warehouse(far)
    warehouse.prefix = table.warehouse.prefix
    return by_bare_requests(warehouse, table.warehouse.list(f"{table.path}/data"), writers, 3)


def far_store(bench):
    with s3_server() as s3:
        assert s3.kind == "minio", "this benchmark needs MinIO"
        with far_away(s3, 0.05) as far:
            with Daemon(S3Warehouse(s3), env=far.env) as daemon:
                runs, table = race(bench, daemon, 6000, 200, far.storage_options, repeats=3)
                runs["bare requests"] = bare_commits(table, far, 200)
                lone = daemon.table()
                runs["daemon, 1 writer"] = by_daemon(
                    daemon, appends(lone, ready_fragments(lone, 21)), 1
                )
            runs["limit"] = bare_puts(S3Warehouse(far), manifest_bytes(lone), 20)
    bench.record("200 writers, MinIO + 50 ms", runs)
    for who, target in ("daemon", 300), ("bare requests", None):
        ratio = runs[who].rate / runs["pylance"].rate
        bench.target(f"200 writers, MinIO + 50 ms: {who} over pylance", ratio, at_least=target)
    trips = runs["daemon, 1 writer"].ms(0.5) // 50
    bench.target("A lone append on S3: round trips in sequence", trips, at_most=2)


def ready_deletes(table, count, fragments):
    """One deletion file for each of `count` rows, spread evenly over the table's fragments."""
    table.write_dataset({"id": range(2 * count)}, max_rows_per_file=2 * count // fragments)
    every = table.open().get_fragments()

    def delete(i):
        return fragment_json(every[i * fragments // count].delete(f"id = {2 * i}"))

    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(delete, range(count)))


def race_deletes(bench, title, count, fragments):
    with bench.daemon() as daemon:
        ours, theirs = daemon.table(), daemon.table()
        changes = ready_deletes(ours, count, fragments)
        # Lance rebases rows within a fragment only inside its own delete().
        task = {"kind": "delete_where", "items": [f"id = {2 * i}" for i in range(count)]}
        ready = ready_deletes(theirs, count, fragments)
        if fragments == count:
            task = {"kind": "delete", "items": ready}
        os.sync()
        body = {"operation": "delete", "read_version": 1}
        runs = {
            "daemon": by_daemon(
                daemon, [(ours.id, body | {"updated_fragments": [f]}) for f in changes], 64
            )
        }
        runs["pylance"] = by_lance(
            task | {"location": theirs.location, "writers": 64, "seconds": bench.seconds}
        )
        assert ours.open().to_table()["id"].to_pylist() == list(range(1, 2 * count, 2))
        runs["limit"] = by_storage(bench.directory, manifest_bytes(ours), 300)
    bench.record(title, runs)
    bench.target(
        f"{title}: rate over pylance's", runs["daemon"].rate / runs["pylance"].rate, at_least=20
    )


def deletes(bench):
    race_deletes(bench, "64 deleters, one fragment", 640, 1)
    race_deletes(bench, "64 deleters, a fragment each", 640, 640)


def lancedb_clients(bench):
    for writers in 1, 16:
        with bench.daemon() as daemon:
            runs = {}
            ways = {
                "through the daemon": {"url": daemon.url},
                "alone": {"directory": daemon.warehouse.location},
            }
            for way, address in ways.items():
                table = daemon.table()
                lance.write_dataset(SCHEMA.empty_table(), table.location)
                task = {
                    "kind": "lancedb",
                    "name": table.id,
                    "items": list(range(300)),
                    "writers": writers,
                }
                runs[way] = by_lance(task | address | {"seconds": bench.seconds})
                assert table.open().count_rows() >= len(runs[way].latencies)
        title = f"LanceDB, {writers} writer{'s' * (writers > 1)}"
        bench.record(title, runs)
        ratio = runs["through the daemon"].rate / runs["alone"].rate
        bench.target(f"{title}: rate over its own", ratio, at_least=0.8)

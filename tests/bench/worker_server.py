"""What the worker's server adds to a warm vector query, and its memory during one large upload."""

import argparse
import os
import re
import statistics
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "integration"))
os.environ |= {"AWS_EC2_METADATA_DISABLED": "true", "LANCE_LOG": "error"}

import lancedb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import urllib3
from lancedb.index import IvfPq

from commits import row
from support.daemon import Daemon
from support.warehouse import DiskWarehouse
from support.worker import Worker

DIMENSION = 128
BATCH_ROWS = 8192


def rows(first, count):
    """Random vectors, which no codec makes smaller."""
    values = np.random.default_rng(first).random(count * DIMENSION, dtype=np.float32)
    ids = pa.array(np.arange(first, first + count))
    vectors = pa.FixedSizeListArray.from_arrays(values, DIMENSION)
    return pa.record_batch({"id": ids, "text": ids.cast(pa.string()), "vector": vectors})


def query(daemon, arguments):
    """The two sides take turns with the same vectors, and must find the same rows."""
    local = lancedb.connect(daemon.warehouse.location).create_table("q", rows(0, arguments.rows))
    local.create_index("vector", config=IvfPq(max_iterations=5))
    vectors = np.random.default_rng(1).random((arguments.queries, DIMENSION), dtype=np.float32)
    times = {"LanceDB on the files": [], "LanceDB through the worker": []}
    with Worker(daemon) as worker:
        tables = local, worker.lancedb().open_table("q")
        for is_warm in (False, True):
            for vector in vectors:
                found = []
                for table, each in zip(tables, times.values(), strict=True):
                    began = time.perf_counter()
                    found.append(table.search(vector).limit(10).to_arrow())
                    each.extend([1000 * (time.perf_counter() - began)] * is_warm)
                assert found[0]["_distance"].equals(found[1]["_distance"])
    print(row("A warm vector query", "p50 ms", "p99 ms"), row(*["---"] * 3), sep="\n")
    for side, each in times.items():
        print(row(side, statistics.median(each), statistics.quantiles(each, n=100)[-1]))


def peak_mb(worker):
    status = Path(f"/proc/{worker.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) * 1024 / 1e6


def upload(daemon, arguments):
    """Each form gets a new worker. Its peak counts the pages of mapped files too."""
    sample = rows(0, BATCH_ROWS)
    count = int(arguments.gigabytes * 1e9 / sample.nbytes + 1) * BATCH_ROWS

    def stream():
        batches = (rows(first, BATCH_ROWS) for first in range(0, count, BATCH_ROWS))
        return pa.RecordBatchReader.from_batches(sample.schema, batches)

    def parquet(worker, table):
        with tempfile.TemporaryFile(dir=arguments.directory) as file:
            with pq.ParquetWriter(file, sample.schema, use_dictionary=False) as writer:
                for batch in stream():
                    writer.write_batch(batch)
            headers = {"Content-Type": "application/vnd.apache.parquet"}
            file.seek(0)
            url = f"{worker.url}/v1/table/{table.name}/insert"
            reply = urllib3.request("POST", url, body=file, headers=headers, timeout=600)
            assert reply.status == 200, reply.data

    forms = {
        "LanceDB, a stream of batches": lambda _, table: table.add(stream()),
        "LanceDB, one batch": lambda _, table: table.add(rows(0, count)),
        "A Parquet file": parquet,
    }
    headings = f"One upload of {arguments.gigabytes:g} GB", "idle MB", "peak MB", "seconds"
    print(row(*headings), row(*["---"] * 4), sep="\n")
    for title, send in forms.items():
        with Worker(daemon) as worker:
            db = worker.lancedb()
            table = db.create_table("u", schema=sample.schema)
            idle, began = peak_mb(worker), time.perf_counter()
            send(worker, table)
            print(row(title, idle, peak_mb(worker), time.perf_counter() - began), flush=True)
            ids = table.search().select(["id"]).to_arrow()["id"]
            assert (len(ids), pc.sum(ids).as_py()) == (count, count * (count - 1) // 2)
            db.drop_table("u")


def main():
    works = {"query": query, "upload": upload}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", nargs="?", choices=works, help="default: both")
    parser.add_argument("--rows", type=int, default=200_000, help="in the table to search")
    parser.add_argument("--queries", type=int, default=1000)
    parser.add_argument("--gigabytes", type=float, default=2, help="to upload")
    parser.add_argument("--directory", help="for the tables; default: the temporary one")
    arguments = parser.parse_args()
    with (
        tempfile.TemporaryDirectory(dir=arguments.directory) as directory,
        Daemon(DiskWarehouse(directory)) as daemon,
    ):
        for name in [arguments.work] if arguments.work else works:
            works[name](daemon, arguments)
            print()


if __name__ == "__main__":
    main()

"""Reads through the Python client, beside pylance on the same table."""

import argparse
import statistics
import sys
import tempfile
import time
from pathlib import Path

import duckdb
import lance
import numpy as np
import pyarrow as pa

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "integration"))
sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "api/python"))

import lance_commit
from support.daemon import Daemon
from support.warehouse import DiskWarehouse

QUERIES = {
    "DuckDB, one row by id": "SELECT text FROM t WHERE id = 4321",
    "DuckDB, 1% of the rows": "SELECT sum(price), max(text) FROM t WHERE bucket = 7",
    "DuckDB, two whole columns": "SELECT bucket, avg(price) FROM t GROUP BY 1 ORDER BY 1",
}


def data(rows):
    rng = np.random.default_rng(0)
    ids = pa.array(np.arange(rows))
    vectors = pa.FixedSizeListArray.from_arrays(rng.random(rows * 64, np.float32), 64)
    columns = {"bucket": rng.integers(100, size=rows), "price": rng.integers(1000, size=rows)}
    return pa.table({"id": ids, **columns, "text": ids.cast(pa.string()), "vector": vectors})


def by_duckdb(query):
    def run(t):  # DuckDB finds the table by this name
        return duckdb.sql(query).fetchall()

    return run


def medians(read, contenders, rounds):
    """Milliseconds on the clock. The contenders take turns, so that other load hits them alike."""
    first, *others = map(read, contenders)
    assert all(other == first for other in others)
    times = [[] for _ in contenders]
    for _ in range(rounds):
        for contender, taken in zip(contenders, times, strict=True):
            start = time.perf_counter()
            read(contender)
            taken.append(1000 * (time.perf_counter() - start))
    return map(statistics.median, times)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--rounds", type=int, default=31)
    options = parser.parse_args()
    positions = np.random.default_rng(1).integers(options.rows, size=256).tolist()
    reads = {name: by_duckdb(query) for name, query in QUERIES.items()}
    reads["take, 256 rows"] = lambda t: t.take(positions)
    with tempfile.TemporaryDirectory() as folder, Daemon(DiskWarehouse(folder)) as daemon:
        table = lance_commit.connect(daemon.url).create_table("t", data(options.rows))
        contenders = [lance.dataset(table.location), table, table.checkout_version()]
        print("| Read | pylance | `Table` | `Snapshot` |\n|---|---|---|---|")
        for name, read in reads.items():
            theirs, *ours = medians(read, contenders, options.rounds)
            cells = [f"{ms:.1f} ms ({ms / theirs:.2f})" for ms in ours]
            print(f"| {name} | {theirs:.1f} ms | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()

"""Field assignment against a Boolean column with a BITMAP index, on disk and on MinIO.

Two tables hold the same rows. One tracks `value` through the daemon and the Python client. The
other is plain pylance with a column `done`, whose index is brought up to date after each change.
Each round invalidates rows scattered over all fragments, reads the ids of the unassigned rows,
and assigns them again. The sides take turns, and their answers are checked.

Lance changes rows by rewriting their fragments' columns or by moving them. The rounds run in
three ways:

columns  Both sides rewrite columns, so all rows stay where they are.
edits    An update of another column moves the rows and invalidates them in the same commit, and
         a second update assigns them. The proposal does not give its workload, but its figures
         point to this one: its invalidation took as long as the Boolean column's, and wrote more.
rows     As edits, but the tracked field is invalidated by itself, which moves nothing. Only the
         Boolean column's rows are then gathered in one fragment, which its filter and its
         assignment profit from; "Whole round" adds the three steps up.

Each side ends with its default compaction, and a point query on the result.

"Cold" is a client that has just opened the table, with the daemon running.

    COMMITD_BINARY=build/lance-commitd python tests/bench/assignment_comparison.py
"""

import argparse
import contextlib
import gc
import os
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path[:0] = [str(ROOT / "api/python"), str(ROOT / "tests/integration")]
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"

import lance  # noqa: E402
import numpy as np  # noqa: E402
import pyarrow as pa  # noqa: E402
import pyarrow.fs  # noqa: E402

import lance_commit  # noqa: E402
from support.daemon import Daemon  # noqa: E402
from support.minio import far_away, s3_server  # noqa: E402
from support.warehouse import DiskWarehouse, S3Warehouse  # noqa: E402

# The ratios that the proposal published, and our own for what it did not measure.
TARGETS = {
    "disk": {"assign": 1.10, "edit": 1.08, "compact": 6.3, "cold": 0.95, "warm": 1.00},
    "s3": {"assign": 1.38, "edit": 1.57, "compact": 3.2, "cold": 1.07, "warm": 1.00},
}
OWN_TARGETS = {"invalidate": 10, "point": 1}
WAYS = ("columns", "edits", "rows")
LABELS = {
    "assign": "Sparse assign",
    "invalidate": "Invalidate",
    "edit": "Edit and invalidate",
    "compact": "Compact",
    "point": "Point query after it",
    "cold": "Filter, cold",
    "warm": "Filter, warm",
}
CHANGED_BYTES_PER_ROW = {"assign": 4, "invalidate": 8, "edit": 8}  # a value; an address; an id
NEW_VALUE = "cast(id % 1000 AS float)"
FILTER_RUNS = 5


def new_values(rows):
    values = (rows["id"].to_numpy() % 1000).astype(np.float32)
    return pa.table({"_rowaddr": rows["_rowaddr"], "value": values})


def among(column, values):
    return f"{column} IN ({','.join(map(str, values.tolist()))})"


class Tracked:
    state_folder = "_field_assignments"

    def __init__(self, daemon, name, data, rows_per_fragment):
        self.connect = lambda: lance_commit.connect(
            daemon.url, storage_options=daemon.warehouse.storage_options
        )
        self.table = self.connect().create_table(
            name, data, max_rows_per_file=rows_per_fragment, track={"value": "assigned"}
        )
        self.location = self.table.location

    def open(self):
        return self.connect().open_table(self.table.name).checkout_version()

    def unassigned(self, opened, **options):
        return opened.to_table(["id"], "NOT is_assigned(value)", **options)

    def invalidate(self, addresses, where, way):
        self.table.invalidate("value", addresses=addresses)

    def edit(self, addresses, where, way):
        self.table.update({"id": "id"}, where, invalidate=["value"])

    def assign(self, way):
        if way != "columns":
            self.table.update({"value": NEW_VALUE}, "NOT is_assigned(value)")
        else:
            rows = self.unassigned(self.table, with_row_address=True)
            self.table.update_columns(new_values(rows))

    def compact(self, target):
        self.table.compact(target)


def point_query(side, row):
    return side.open().to_table(["id", "value"], f"id = {row}")


class BooleanColumn:
    state_folder = "_indices"

    def __init__(self, daemon, name, data, rows_per_fragment):
        self.location = daemon.warehouse.uri(f"plain/{name}")
        self.options = daemon.warehouse.storage_options
        self.dataset = lance.write_dataset(
            data.append_column("done", pa.repeat(True, len(data))),
            self.location,
            max_rows_per_file=rows_per_fragment,
            storage_options=self.options,
        )
        self.dataset.create_scalar_index("done", "BITMAP")

    def open(self):
        return lance.dataset(self.location, storage_options=self.options)

    def unassigned(self, opened, **options):
        return opened.to_table(["id"], "done = false", **options)

    def _rewrite_columns(self, values):
        fragment_ids = values["_rowaddr"].to_numpy() >> 32

        def rewrite(fragment_id):
            fragment = self.dataset.get_fragment(int(fragment_id))
            return fragment.update_columns(values.filter(fragment_ids == fragment_id), "_rowaddr")

        with ThreadPoolExecutor(8) as pool:
            fragments, fields = zip(*pool.map(rewrite, np.unique(fragment_ids)), strict=True)
        update = lance.LanceOperation.Update(
            updated_fragments=list(fragments),
            fields_modified=fields[0],
            update_mode="rewrite_columns",
        )
        self.dataset = lance.LanceDataset.commit(
            self.dataset, update, read_version=self.dataset.version, storage_options=self.options
        )

    def invalidate(self, addresses, where, way):
        if way == "rows":
            self.dataset.update({"done": "false"}, where)
        else:
            done = pa.repeat(False, len(addresses))
            self._rewrite_columns(pa.table({"_rowaddr": addresses, "done": done}))
        self.dataset.optimize.optimize_indices()

    def edit(self, addresses, where, way):
        self.dataset.update({"id": "id", "done": "false"}, where)
        self.dataset.optimize.optimize_indices()

    def assign(self, way):
        if way != "columns":
            self.dataset.update({"value": NEW_VALUE, "done": "true"}, "done = false")
        else:
            values = new_values(self.unassigned(self.dataset, with_row_address=True))
            self._rewrite_columns(values.append_column("done", pa.repeat(True, len(values))))
        self.dataset.optimize.optimize_indices()

    def compact(self, target):
        self.dataset.optimize.compact_files(target_rows_per_fragment=target)


class Comparison:
    def __init__(self, daemon, filesystem, way, sizes):
        self.filesystem, self.way, self.sizes = filesystem, way, sizes
        self.clearing = "edit" if way == "edits" else "invalidate"
        self.per_fragment = sizes.rows // sizes.fragments
        generator = np.random.default_rng(1)
        data = pa.table({"id": np.arange(sizes.rows), "value": generator.random(sizes.rows, "f")})
        # Each row is chosen once, so it is still at its first address.
        chosen = generator.choice(sizes.rows, (sizes.rounds + 1, sizes.changed), replace=False)
        self.chosen = np.sort(chosen)
        arguments = (daemon, way, data, self.per_fragment)
        self.sides = [BooleanColumn(*arguments), Tracked(*arguments)]
        self.seconds, self.written = defaultdict(list), defaultdict(list)

    def sizes_of(self, side):
        folder = pyarrow.fs.FileSelector(side.location.removeprefix("s3://"), recursive=True)
        return {f.path: f.size for f in self.filesystem.get_file_info(folder) if f.is_file}

    def timed(self, name, side, action, *arguments):
        gc.collect()
        start = time.perf_counter()
        result = action(*arguments)
        self.seconds[name, type(side)].append(time.perf_counter() - start)
        return result

    def change(self, name, side, *arguments):
        before = self.sizes_of(side)
        self.timed(name, side, getattr(side, name), *arguments)
        new = {path: size for path, size in self.sizes_of(side).items() if path not in before}
        self.written[name, type(side)].append(sum(new.values()))
        state = sum(size for path, size in new.items() if f"/{side.state_folder}/" in path)
        self.written[f"state after {name}", type(side)].append(state)

    def filter(self, side, ids):
        def cold():
            opened = side.open()
            return opened, side.unassigned(opened)

        opened, first = self.timed("cold", side, cold)
        second = self.timed("warm", side, side.unassigned, opened)
        assert np.array_equal(np.sort(first["id"]), ids) and first == second

    def in_turn(self, number):
        return self.sides[:: -1 if number % 2 else 1]

    def run(self):
        for number, ids in enumerate(self.chosen):
            addresses = (ids // self.per_fragment << 32 | ids % self.per_fragment).astype(np.uint64)
            where = among("id", ids) if self.sizes.by_id else among("_rowid", addresses)
            for side in self.in_turn(number):
                self.change(self.clearing, side, addresses, where, self.way)
            for run in range(FILTER_RUNS):
                for side in self.in_turn(number + run):
                    self.filter(side, ids)
            for side in self.in_turn(number):
                if number < self.sizes.rounds:
                    self.change("assign", side, self.way)
                    continue
                self.timed("compact", side, side.compact, 10 * self.per_fragment)
                self.verify(side.open(), side, ids)
                for _ in range(FILTER_RUNS):
                    found = self.timed("point", side, point_query, side, ids[0])
                    assert found["id"].to_pylist() == [ids[0]]

    def verify(self, opened, side, unassigned):
        assert np.array_equal(np.sort(side.unassigned(opened)["id"]), unassigned)
        assert opened.count_rows() == self.sizes.rows
        assigned = np.sort(self.chosen[:-1].ravel())
        found = opened.to_table(["id"], f"value = {NEW_VALUE} AND value >= 1")["id"]
        assert np.array_equal(np.sort(found), assigned[assigned % 1000 > 0])

    def medians(self, samples, name):
        return [statistics.median(samples[name, side]) for side in (BooleanColumn, Tracked)]

    def report(self, store):
        """Prints a table, and returns whether every target was met."""
        print(f"\n{store}, {self.way}\n")
        print("| | Boolean column | Tracked | Ratio | Target | |\n|---|---:|---:|---:|---:|---|")
        lines = [
            (
                f"{label}, ms",
                *(1000 * s for s in self.medians(self.seconds, name)),
                (OWN_TARGETS | TARGETS[store])[name],
            )
            for name, label in LABELS.items()
            if self.seconds[name, Tracked]
        ]
        steps = [self.medians(self.seconds, name) for name in (self.clearing, "cold", "assign")]
        lines.append(("Whole round, ms", *(1000 * np.sum(steps, axis=0)), 1))
        for name in ("assign", self.clearing):
            size = CHANGED_BYTES_PER_ROW[name]
            both = (n / size / self.sizes.changed for n in self.medians(self.written, name))
            lines.append((f"Write amplification to {name}", *both, 1))
        for label, theirs, ours, target in lines:
            verdict = "met" if theirs / ours >= target else "MISSED"
            figures = " | ".join(f"{n:.2f}" for n in (theirs, ours, theirs / ours, target))
            print(f"| {label} | {figures} | {verdict} |")
        theirs, ours = self.medians(self.written, f"state after {self.clearing}")
        print(
            f"| Bytes of index or state per invalidation | {theirs:.0f} | {ours:.0f} | | | |",
            flush=True,
        )
        return all(theirs / ours >= target for _, theirs, ours, target in lines)


@contextlib.contextmanager
def storage(store, latency):
    if store == "disk":
        with tempfile.TemporaryDirectory(prefix="commitd-bench-") as folder:
            yield DiskWarehouse(folder), pyarrow.fs.LocalFileSystem()
        return
    with s3_server() as server:
        if server.kind != "minio":
            sys.exit("minio must be on PATH")
        with far_away(server, latency) if latency else contextlib.nullcontext(server) as reached:
            yield S3Warehouse(reached), server.filesystem()


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--fragments", type=int, default=100)
    parser.add_argument("--changed", type=int, default=10_000, help="rows in each change")
    parser.add_argument("--rounds", type=int, default=4)
    parser.add_argument("--stores", nargs="+", choices=TARGETS, default=list(TARGETS))
    parser.add_argument("--ways", nargs="+", choices=WAYS, default=WAYS)
    parser.add_argument("--by-id", action="store_true", help="updates filter on id, not on _rowid")
    parser.add_argument("--latency", type=float, default=0, help="seconds added to MinIO's answers")
    sizes = parser.parse_args()
    print(f"pylance {lance.__version__}, {os.cpu_count()} cores, medians; {vars(sizes)}")
    met = []
    for store in sizes.stores:
        with storage(store, sizes.latency) as (warehouse, filesystem), Daemon(warehouse) as daemon:
            for way in sizes.ways:
                comparison = Comparison(daemon, filesystem, way, sizes)
                comparison.run()
                met.append(comparison.report(store))
    print("\nEvery target was met." if all(met) else "\nSome targets were missed.")


if __name__ == "__main__":
    main()

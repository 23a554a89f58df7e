"""Writes and backfills on a local Ray, with workers that die. test_client_ray.py runs it."""

import contextlib
import os
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pytest
import ray

import lance_commit
import lance_commit.ray
from lance_commit import Commit
from lance_commit.writing._ray_workers import RayWorkers
from support.daemon import Daemon
from support.layouts import by_id, ids, mixed_table, part
from support.minio import s3_server
from support.sts import ROLE, short_lived_sts
from support.warehouse import DiskWarehouse, S3Warehouse


def die_once(marker):
    with contextlib.suppress(FileExistsError):
        marker.touch(exist_ok=False)
        os._exit(1)


def numbers(start, end, text=None):
    parts = [range(at, at + 10) for at in range(start, end, 10)]
    return ray.data.from_arrow(
        [pa.table({"id": p, "text": pa.array(map(str, p), text or pa.string())}) for p in parts]
    )


def upsert(table, on="id", condition=None):
    return table.merge_insert(on).when_matched_update_all(condition).when_not_matched_insert_all()


def check_writes(db, warehouse, folder):
    table = lance_commit.ray.create_table(db, "t", numbers(0, 20), max_rows_per_file=10)
    with pytest.raises(lance_commit.TypeMismatchError):
        table.append(numbers(20, 30, pa.large_string()))
    assert len(warehouse.list("t.lance/data")) == 2
    table.upgrade()

    class DyingSink(lance_commit.ray._FileSink):
        def write(self, blocks, ctx):
            files = super().write(blocks, ctx)
            die_once(folder / "writer died")
            return files

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(lance_commit.ray, "_FileSink", DyingSink)
        done = table.append(numbers(20, 40, pa.large_string()), max_rows_per_file=10)
    assert len(warehouse.list("t.lance/data")) > 4, "the task that died had written its file"
    assert done == Commit(3, rows_inserted=20)
    assert sorted(ids(table)) == list(range(40))

    assert upsert(table).execute(numbers(30, 50)) == Commit(4, 10, 10)
    assert table.update({"text": "'x'"}, "id % 10 = 0") == Commit(5, rows_updated=5)
    assert sorted(ids(table, "text = 'x'")) == [0, 10, 20, 30, 40]
    return table


def check_backfill(table, folder):
    def double(batch):
        if 15 in batch["id"].to_pylist():
            die_once(folder / "backfill died")
        with (folder / "computed").open("a") as file:
            file.write("".join(f"{i} " for i in batch["id"].to_pylist()))
        return pc.multiply(batch["id"], 2)

    table.add_columns(pa.field("double", pa.int64()), track={"double": "unassigned"})
    table.backfill("double", double, commit_rows=5)
    assert (folder / "backfill died").exists()
    assert sorted(map(int, (folder / "computed").read_text().split())) == list(range(50))
    assert sorted(ids(table, "is_assigned(double) AND double = 2 * id")) == list(range(50))

    table.overwrite(numbers(0, 10))
    assert ids(table) == list(range(10))


def by_address(table):
    found = table.to_table(["id", "_rowaddr"], "id % 8 = 0")
    return pa.table({"_rowaddr": found["_rowaddr"], "tags": [[str(i)] for i in found["id"]]})


# Each takes a table, and a function that makes that table's kind of input from Arrow data.
CHANGES = [
    lambda t, _: t.invalidate("name", "id % 4 = 0"),
    lambda t, _: t.update({"price": "id"}, "NOT is_assigned(name) OR id > 45"),
    lambda t, _: t.delete("id BETWEEN 20 AND 29 OR id % 9 = 0"),
    lambda t, data: upsert(t, ["id", "name"]).execute(data(part(range(30, 70), 2))),
    lambda t, data: (
        upsert(t, condition="source.price < target.price")
        .when_not_matched_by_source_delete("id < 5")
        .execute(data(part(range(3, 80, 3)).select(["id", "price"])), invalidate=["name"])
    ),
    lambda t, data: t.update_columns(data(by_address(t))),
    lambda t, data: t.update_columns(data(pa.table({"id": [6, 44], "name": ["a", "b"]})), "id"),
    lambda t, data: t.merge(data(pa.table({"k": ["a", "name 61"], "note": [1, 2]})), "name", "k"),
    lambda t, _: t.add_columns(lambda batch: {"twice": pc.multiply(batch["id"], 2)}, ["id"]),
    lambda t, _: t.alter_columns({"path": "twice", "data_type": pa.int16()}),
    lambda t, _: t.compact(40),
    lambda t, _: t.compact(),
]


def contents(table):
    columns = [*table.schema.names, "is_assigned(name)"]
    return sorted(table.to_table(columns).to_pylist(), key=repr)


@contextlib.contextmanager
def no_data_work_here():
    """Only the driver is patched, so this fails whatever work is not done by tasks."""
    with pytest.MonkeyPatch.context() as patch:
        patch.delattr(lance_commit.writing._files.Files, "write_one")
        patch.delattr(lance_commit.writing._matching, "stored_keys")
        patch.delattr("lance.fragment.LanceFragment.delete_rows")
        patch.delattr("lance.optimize.CompactionTask.execute")
        yield


def in_blocks(data):
    return ray.data.from_arrow([data.slice(at, 7) for at in range(0, len(data), 7)])


def check_changes_agree_with_one_process(db):
    def create(name):
        options = {"track": {"name": "assigned"}, "enable_stable_row_ids": True}
        return mixed_table(lambda *data, **more: db.create_table(name, *data, **more), **options)

    here, spread = create("here"), lance_commit.ray.distribute(create("spread"), tasks=3)
    for number, change in enumerate(CHANGES):
        expected = change(here, lambda data: data)
        with no_data_work_here():
            assert change(spread, in_blocks) == expected, number
        assert contents(spread) == contents(here), number
    return spread


def check_numpy_and_pandas_blocks(db):
    vectors = pa.list_(pa.float32(), 2)
    schema = pa.schema([("id", pa.int64()), ("text", pa.string()), ("vector", vectors)])
    table = lance_commit.ray.distribute(db.create_table("blocks", schema=schema))

    def embed(batch):
        return {"id": batch["id"], "vector": np.ones((len(batch["id"]), 2), np.float32)}

    table.append(ray.data.range(2, override_num_blocks=1).map_batches(embed))
    upsert(table).execute(ray.data.from_pandas(pd.DataFrame({"id": [1, 2], "text": ["a", "b"]})))
    assert table.to_table(order_by=["id"]).to_pydict() == {
        "id": [0, 1, 2],
        "text": [None, "a", "b"],
        "vector": [[1, 1], [1, 1], None],
    }


def check_refusals(table, warehouse):
    before = warehouse.list("spread.lance")
    with pytest.raises(lance_commit.InvalidInputError, match=r"two rows .* same key \[6\]"):
        upsert(table).execute(in_blocks(part([6, *range(60, 99), 6])))
    with pytest.raises(lance_commit.ConflictError, match="no row at _rowaddr 1"):
        table.update_columns({"_rowaddr": [1], "name": ["gone"]})
    with pytest.raises(lance_commit.InvalidInputError, match="no fixed order"):
        table.add_columns(in_blocks(pa.table({"x": range(table.count_rows())})))
    with pytest.raises(lance_commit.InvalidInputError, match="the data has the columns"):
        table.append(ray.data.from_arrow([pa.table({"id": [1]}), pa.table({"twice": [1]})]))
    assert table.append(ray.data.from_items([])) == Commit(table.version)
    assert warehouse.list("spread.lance") == before


def check_a_retried_task_changes_rows_once(table, folder):
    start = RayWorkers._start

    def start_dying(workers, change, base, work, *rest):
        def dying(part, *inputs):
            result = work(part, *inputs)
            if part.files.written:
                die_once(folder / "merger died")
            return result

        return start(workers, change, base, dying, *rest)

    before, version = by_id(table), table.version
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(RayWorkers, "_start", start_dying)
        done = upsert(table).execute(in_blocks(part(range(100, 120))))
    assert (folder / "merger died").exists()
    assert done == Commit(version + 1, rows_inserted=20)
    assert sorted(ids(table)) == [row["id"] for row in before] + list(range(100, 120))


def check_vended_keys(server):
    """Neither the driver nor its tasks have keys, and those that they get expire meanwhile."""
    with (
        short_lived_sts(server) as sts,
        Daemon(S3Warehouse(server), "--s3-vend-role", ROLE, env=sts.env) as daemon,
    ):
        sts.set(lifetime_s=3)
        table = lance_commit.ray.create_table(lance_commit.connect(daemon.url), "t", numbers(0, 20))

        def slowly(batch):
            time.sleep(3.1 if 0 in batch["id"].to_pylist() else 0)
            return {"twice": pc.multiply(batch["id"], 2)}

        table.add_columns(slowly, ["id"])
        assert sorted(ids(table, "twice = 2 * id")) == list(range(20))


def check_the_worker_sends_large_jobs_to_ray(db, daemon):
    table = db.create_table("tended", part(range(16)), max_rows_per_file=2)
    daemon.client.put("/v1/namespace/%24/policy", {"upkeep": "off"}).ok()
    daemon.client.put("/v1/table/tended/policy", {"upkeep": {"target_rows": 8}}).ok()
    address = ray.get_runtime_context().gcs_address
    command = ["worker", "--url", daemon.url, "--once", "--ray-address", address]
    subprocess.run([sys.executable, "-m", "lance_commit", *command], check=True, timeout=300)
    assert next(table.history())["message"] == "upkeep: rewrote 8 fragments as 2 on Ray"
    assert ids(table) == list(range(16))


def check_unique_keys(db, daemon):
    table = lance_commit.ray.distribute(db.create_table("keyed", {"id": [0]}), tasks=2)
    daemon.client.put("/v1/table/keyed/policy", {"unique_key": ["id"]}).ok()
    table.append(in_blocks(pa.table({"id": range(1, 9)})))
    for write in (table.append, upsert(table).execute):
        with pytest.raises(lance_commit.DuplicateKeyError, match="id = 20"):
            write(in_blocks(pa.table({"id": [*range(20, 28), 20]})))
    assert table.count_rows() == 9


def main(folder):
    assert [name for _, name in socket.if_nameindex()] == ["lo"]
    assert os.environ["RAY_USAGE_STATS_ENABLED"] == "0"
    with tempfile.TemporaryDirectory(prefix="ray") as short_path, s3_server() as server:
        ray.init(
            "local",
            num_cpus=2,
            include_dashboard=False,
            object_store_memory=100 * 2**20,
            _node_ip_address="127.0.0.1",
            _temp_dir=short_path,
        )
        for warehouse in (DiskWarehouse(folder / "warehouse"), S3Warehouse(server)):
            (markers := folder / warehouse.kind).mkdir()
            with Daemon(warehouse) as daemon:
                db = lance_commit.connect(daemon.url, storage_options=warehouse.storage_options)
                check_backfill(check_writes(db, warehouse, markers), markers)
                if warehouse.kind == "disk":
                    table = check_changes_agree_with_one_process(db)
                    check_numpy_and_pandas_blocks(db)
                    check_unique_keys(db, daemon)
                    check_refusals(table, warehouse)
                    check_a_retried_task_changes_rows_once(table, markers)
                    check_the_worker_sends_large_jobs_to_ray(db, daemon)
            print("passed on", warehouse.kind)
        if server.kind == "minio":
            check_vended_keys(server)
        ray.shutdown()


if __name__ == "__main__":
    main(Path(sys.argv[1]))

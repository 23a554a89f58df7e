"""Writes and backfills on a local Ray, with workers that die. test_client_ray.py runs it."""

import os
import socket
import sys
import tempfile
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pytest
import ray

import lance_commit
import lance_commit.ray
from support.daemon import Daemon
from support.layouts import ids
from support.minio import s3_server
from support.warehouse import DiskWarehouse, S3Warehouse


def die_once(marker):
    if not marker.exists():
        marker.touch()
        os._exit(1)


def numbers(start, end, text=None):
    parts = [range(at, at + 10) for at in range(start, end, 10)]
    return ray.data.from_arrow(
        [pa.table({"id": p, "text": pa.array(map(str, p), text or pa.string())}) for p in parts]
    )


def check_writes(db, warehouse, folder):
    table = lance_commit.ray.create_table(db, "t", numbers(0, 20), max_rows_per_file=10)
    with pytest.raises(lance_commit.TypeMismatchError):
        lance_commit.ray.append(table, numbers(20, 30, pa.large_string()))
    assert len(warehouse.list("t.lance/data")) == 2
    table.upgrade()

    class DyingSink(lance_commit.ray._FileSink):
        def write(self, blocks, ctx):
            files = super().write(blocks, ctx)
            die_once(folder / "writer died")
            return files

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(lance_commit.ray, "_FileSink", DyingSink)
        done = lance_commit.ray.append(
            table, numbers(20, 40, pa.large_string()), max_rows_per_file=10
        )
    assert len(warehouse.list("t.lance/data")) > 4, "the task that died had written its file"
    assert done == lance_commit.Commit(3, rows_inserted=20)
    assert sorted(ids(table)) == list(range(40))

    upsert = table.merge_insert("id").when_matched_update_all().when_not_matched_insert_all()
    assert upsert.execute(numbers(30, 50)) == lance_commit.Commit(4, 10, 10)
    return table


def check_backfill(table, folder):
    def double(batch):
        if 15 in batch["id"].to_pylist():
            die_once(folder / "backfill died")
        with (folder / "computed").open("a") as file:
            file.write("".join(f"{i} " for i in batch["id"].to_pylist()))
        return pc.multiply(batch["id"], 2)

    table.add_columns(pa.field("double", pa.int64()), track={"double": "unassigned"})
    lance_commit.ray.backfill(table, "double", double, commit_rows=5)
    assert (folder / "backfill died").exists()
    assert sorted(map(int, (folder / "computed").read_text().split())) == list(range(50))
    assert sorted(ids(table, "is_assigned(double) AND double = 2 * id")) == list(range(50))

    lance_commit.ray.overwrite(table, numbers(0, 10))
    assert ids(table) == list(range(10))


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
            print("passed on", warehouse.kind)
        ray.shutdown()


if __name__ == "__main__":
    main(Path(sys.argv[1]))

"""Each life takes a LanceDB connection and a table name."""

import datetime

import lancedb
import pyarrow as pa
import pytest
from lancedb.index import FTS, Bitmap, BTree, IvfFlat

from lives.rows import ids_of, rows, shape_of, vector


def seen(table):
    indices = sorted(index.name for index in table.list_indices())
    data = table.search().limit(None).to_arrow().sort_by("id").to_pylist()
    return table.version, shape_of(table.schema), indices, data


def searches(table):
    return (
        ids_of(table.search().where("id >= 10 AND id < 30").limit(None).to_arrow()),
        ids_of(table.search("ember", query_type="fts").limit(100).to_arrow()),
        ids_of(table.search(vector(7)).nprobes(2).limit(3).to_arrow()),
    )


def whole_life(db, name, stable):
    options = {"new_table_enable_stable_row_ids": str(stable).lower()}
    table = db.create_table(name, rows(0, 40), storage_options=options)
    assert table.to_lance().has_stable_row_ids == stable
    with pytest.raises(Exception, match="already exists"):
        db.create_table(name, rows(0, 1))
    table.add(rows(40, 60))
    yield "create and add", seen(db.open_table(name))
    table.create_index("id", config=BTree())
    table.create_index("n", config=Bitmap())
    table.create_index("text", config=FTS())
    table.create_index("vector", config=IvfFlat(num_partitions=2))
    table.tags.create("indexed", table.version)
    yield "indices", (seen(table), searches(table))

    table.update("id % 10 = 3", {"text": "ember"})
    table.delete("id % 10 = 4")
    merge = table.merge_insert("id").when_matched_update_all().when_not_matched_insert_all()
    merge.execute(rows(55, 65))
    yield "update, delete and merge-insert", (seen(table), searches(table))
    table.add_columns({"double": "id * 2"})
    table.add_columns(pa.field("empty", pa.float32()))
    table.drop_index("n_idx")
    table.alter_columns({"path": "n", "data_type": pa.int64()})
    table.alter_columns({"path": "tags", "rename": "labels"})
    table.drop_columns(["point"])
    table.update_field_metadata({"path": "n", "metadata": {"unit": "count"}})
    yield "columns", seen(table)

    branch = table.branches.create("dev")
    branch.delete("id < 20")
    branch.update("id = 21", {"n": 9})
    yield "branch", (seen(branch), seen(table), sorted(table.branches.list()))
    table.optimize()
    yield "optimize", (seen(table), searches(table))
    table.checkout("indexed")
    table.restore()
    table.add(rows(70, 75))
    yield "restore", (seen(table), searches(table))
    table.tags.delete("indexed")
    table.branches.delete("dev")
    table.optimize(cleanup_older_than=datetime.timedelta(0))
    table.add(rows(75, 80))
    yield "cleanup", (seen(table), [version["version"] for version in table.list_versions()])

    table.add(rows(0, 2), mode="overwrite")
    yield "overwrite", seen(table)
    schema = pa.schema([pa.field("id", pa.int64()), lancedb.blob("blob")])
    table = db.create_table(name, schema=schema, mode="overwrite")
    table.add([{"id": 1, "blob": b"tiny"}, {"id": 2, "blob": b"p" * 100_000}])
    table.add([{"id": 3, "blob": b"three"}])
    table.optimize()
    row_ids = table.search().select(["id"]).with_row_id(True).to_arrow().sort_by("id")["_rowid"]
    yield "blobs", table.fetch_blobs("blob", row_ids.to_pylist()).to_pylist()
    db.drop_table(name)
    yield "drop and create again", seen(db.create_table(name, rows(0, 3)))

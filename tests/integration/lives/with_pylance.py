"""Each life takes a PlainDataset or a ManagedDataset, and options for creating the table."""

import datetime
import decimal
import uuid

import lance
import lance.arrow
import pyarrow as pa
import pytest
from lance import LanceOperation
from lance.file import LanceFileWriter
from lance.fragment import DataFile, write_fragments
from lance.optimize import Compaction

from lives.rows import ids_of, rows, shape_of, vector


def seen(dataset):
    indices = sorted((index.name, index.num_rows_indexed) for index in dataset.describe_indices())
    data = dataset.to_table().sort_by("id").to_pylist()
    return dataset.version, shape_of(dataset.schema), indices, data


def small(start, stop):
    return rows(start, stop).select(["id", "n", "text"])


def searches(dataset, text="text"):
    nearest = {"column": "vector", "q": vector(7), "k": 3, "nprobes": 2}
    return (
        ids_of(dataset.to_table(filter="id >= 10 AND id < 30")),
        ids_of(dataset.to_table(filter="array_has_any(tags, ['stone'])")),
        ids_of(dataset.to_table(full_text_query={"query": "ember", "columns": [text]})),
        ids_of(dataset.to_table(nearest=nearest)),
    )


def upsert(dataset):
    return dataset.merge_insert("id").when_matched_update_all().when_not_matched_insert_all()


def whole_life(table, **options):
    ds = table.write(rows(0, 40), max_rows_per_file=20, **options)
    yield "create", seen(ds)
    ds = table.write(rows(40, 60), mode="append", commit_message="more")
    ds.insert(rows(60, 70).select(["text", "id"]))
    yield "add", seen(ds)

    ds.create_scalar_index("id", "BTREE")
    ds.create_scalar_index("n", "BITMAP")
    ds.create_scalar_index("tags", "LABEL_LIST")
    ds.create_scalar_index("point.x", "ZONEMAP")
    ds.create_scalar_index("text", "INVERTED")
    ds.create_index("vector", "IVF_FLAT", num_partitions=2)
    yield "indices", (seen(ds), searches(ds))
    ds.tags.create("indexed", ds.version)

    ds.update({"text": "'ember'"}, where="id % 10 = 3")
    ds.delete("id % 10 = 4")
    ds.delete("id >= 60")
    ds.delete("id = -1")
    yield "update and delete", (seen(ds), searches(ds))
    upsert(ds).execute(rows(55, 65))
    ds.merge_insert("id").when_matched_update_all().execute(rows(20, 26).select(["id", "n"]))
    upsert(ds).when_not_matched_by_source_delete("id < 2").execute(rows(30, 32))
    yield "merge-insert", (seen(ds), searches(ds))

    ds.add_columns({"double": "id * 2"})
    ds.add_columns(pa.field("empty", pa.float32()))
    ds.merge(pa.table({"id": [5, 6], "label": ["five", "six"]}), "id")
    yield "add columns", seen(ds)
    ds.drop_index("n_idx")
    ds.alter_columns({"path": "n", "data_type": pa.int64()})
    ds.alter_columns({"path": "text", "name": "body"}, {"path": "point.y", "name": "z"})
    ds.alter_columns({"path": "double", "nullable": False})
    ds.alter_columns({"path": "double", "nullable": True})
    ds.drop_columns(["label", "point.z"])
    ds.add_columns({"label": "'again'"})
    yield "cast, rename and drop columns", (seen(ds), searches(ds, "body"))

    ds.update_config({"team": "search"})
    ds.update_metadata({"owner": "a"})
    ds.update_schema_metadata({"origin": "b"})
    ds.update_field_metadata({"id": {"unit": "count"}})
    yield "metadata", (seen(ds), ds.config(), ds.metadata, ds.schema_metadata)
    ds.optimize.compact_files()
    ds.optimize.optimize_indices()
    yield "optimize", (seen(ds), searches(ds, "body"))

    table.open(version="indexed").restore()
    ds = table.open()
    ds.insert(rows(70, 75))
    yield "restore", (seen(ds), searches(ds))
    ds.cleanup_old_versions(datetime.timedelta(0), error_if_tagged_old_versions=False)
    ds.insert(rows(75, 80))
    yield "cleanup", (seen(ds), [version["version"] for version in ds.versions()])
    ds.truncate_table()
    yield "truncate", seen(ds)
    yield "overwrite", seen(table.write(small(0, 3), mode="overwrite"))


def branches(table, **options):
    ds = table.write(small(0, 20), max_rows_per_file=10, **options)
    ds.delete("id = 1")
    ds.create_scalar_index("id", "BTREE")
    ds.tags.create("start", 2)
    dev = ds.create_branch("dev")
    yield "branch", seen(dev)
    dev.insert(small(20, 25))
    dev.delete("id = 2")
    dev.update({"n": "9"}, where="id = 12")
    dev.add_columns({"extra": "id + 1"})
    ds.insert(small(100, 102))
    yield "write to both", (seen(dev), seen(ds))

    nested = dev.create_branch("dev/nested", ("dev", dev.version))
    nested.delete("id = 3")
    nested.optimize.compact_files()
    nested.optimize.optimize_indices()
    yield "branch of a branch", (seen(nested), ids_of(nested.to_table(filter="id < 5")))
    ds.tags.create("on-dev", ("dev", 4))
    ds.checkout_version("on-dev").restore()
    yield "restore a branch", seen(ds.checkout_version(("dev", None)))

    old = ds.create_branch("old", "start")
    old.insert(small(50, 51), mode="overwrite")
    yield "branch from a tag", seen(old)
    ds.branches.delete("old")
    again = ds.create_branch("old", 1)
    again.insert(small(60, 61))
    yield "reuse a branch's name", (seen(again), sorted(ds.branches.list()), seen(table.open()))


def blobs(table, **options):
    def data(start):
        values = [b"tiny", b"p" * 100_000, b"d" * 300_000, None]
        field = lance.blob_field("blob", dedicated_size_threshold=200_000)
        schema = pa.schema([pa.field("id", pa.int64()), field])
        return pa.table([range(start, start + 4), lance.blob_array(values)], schema=schema)

    def contents(dataset):
        present = dataset.to_table(columns=["id"], filter="id % 4 != 3", with_row_id=True)
        files = dataset.take_blobs("blob", ids=present.sort_by("id")["_rowid"].to_pylist())
        return dataset.version, [hash(file.read()) for file in files]

    ds = table.write(data(0), **options)
    ds.insert(data(4))
    yield "add", contents(ds)
    ds.delete("id = 1")
    ds.update({"id": "100"}, where="id = 4")
    upsert(ds).execute(data(4))
    yield "change", contents(ds)
    ds.optimize.compact_files()
    ds.add_columns({"twice": "id * 2"})
    yield "compact", contents(ds)
    branch = ds.create_branch("b")
    branch.insert(data(8))
    branch.optimize.compact_files()
    yield "branch", contents(branch)
    ds.cleanup_old_versions(datetime.timedelta(0))
    ds.alter_columns({"path": "blob", "name": "media"})
    ds.drop_columns(["media"])
    yield "drop", seen(ds)


def deferred_remap(table, **options):
    ds = table.write(small(0, 40), max_rows_per_file=10, **options)
    ds.create_scalar_index("id", "BTREE")
    for turn in range(2):
        ds.delete(f"id % 7 = {turn}")
        ds.insert(small(40 + turn, 41 + turn))
        ds.optimize.compact_files(defer_index_remap=True)
        ds.update({"n": "7"}, where="id = 20")
        yield f"compact {turn}", (seen(ds), ids_of(ds.to_table(filter="id < 9")))
    ds.create_scalar_index("n", "BITMAP")
    ds.optimize.optimize_indices()
    branch = ds.create_branch("b")
    ds.optimize.compact_files(materialize_deletions_threshold=0, defer_index_remap=True)
    yield "remap", (seen(ds), seen(branch), ids_of(ds.to_table(filter="id < 9")))


def stale_handles(table, **options):
    """Each change starts from a version that another has passed, so the client rebases it."""
    table.write(small(0, 40), max_rows_per_file=10, **options)
    changes = {
        "append": lambda ds: ds.insert(small(100, 103)),
        "delete": lambda ds: ds.delete("id = 1"),
        "delete nearby": lambda ds: ds.delete("id = 2"),
        "update": lambda ds: ds.update({"n": "8"}, where="id = 3"),
        "upsert": lambda ds: upsert(ds).execute(small(38, 42)),
        "index": lambda ds: ds.create_scalar_index("n", "BTREE"),
        "config": lambda ds: ds.update_config({"k": "v"}),
        "rename": lambda ds: ds.alter_columns({"path": "text", "name": "body"}),
        "append under the old name": lambda ds: ds.insert(small(103, 105)),
    }
    handles = [table.open() for _ in changes]
    for (step, change), handle in zip(changes.items(), handles, strict=True):
        change(handle)
        yield step, seen(table.open())

    first, second, third = table.open(), table.open(), table.open()
    first.add_columns({"extra": "id"})
    second.insert(small(105, 107).select(["id", "n"]))
    yield "append past a new column", seen(table.open())
    with pytest.raises(OSError, match="conflict"):
        third.add_columns({"rival": "id"})

    first, second, third = table.open(), table.open(), table.open()
    first.drop_columns(["body"])
    second.insert(small(107, 109).rename_columns(["id", "n", "body"]))
    yield "append past a dropped column", seen(table.open())
    third.optimize.compact_files()
    yield "compact past an append", seen(table.open())

    first, second = table.open(), table.open()
    first.insert(small(110, 112).select(["id"]))
    second.insert(small(0, 2), mode="overwrite")
    yield "overwrite past an append", seen(table.open())


def distributed(table, **options):
    """Workers write files, and one process commits them."""
    storage = table.storage_options
    ds = table.write(small(0, 0), **options)
    fragments = write_fragments(small(0, 20), ds, max_rows_per_file=10, storage_options=storage)
    ds = table.commit(LanceOperation.Append(fragments), ds.version)
    yield "append", seen(ds)

    merged = [fragment.merge_columns({"m": "id + 1"}) for fragment in ds.get_fragments()]
    ds = table.commit(LanceOperation.Merge([each for each, _ in merged], merged[0][1]), ds.version)
    yield "merge", seen(ds)
    name, column = f"{uuid.uuid4().hex}.lance", pa.table({"m": range(500, 510)})
    with LanceFileWriter(
        f"{table.location}/data/{name}", version=ds.data_storage_version, storage_options=storage
    ) as writer:
        writer.write_batch(column)
    group = LanceOperation.DataReplacementGroup(0, DataFile.create(ds, name))
    ds = table.commit(LanceOperation.DataReplacement([group]), ds.version)
    yield "replace data", seen(ds)

    updated, fields = ds.get_fragment(1).update_columns(
        pa.table({"id": [11], "text": ["new"]}), "id"
    )
    operation = LanceOperation.Update(updated_fragments=[updated], fields_modified=fields)
    ds = table.commit(operation, ds.version)
    operation = LanceOperation.Delete([ds.get_fragment(0).delete("id = 4")], [], "id = 4")
    ds = table.commit(operation, ds.version)
    transaction, _ = upsert(ds).execute_uncommitted(ds.to_table().slice(3, 4))
    ds = table.commit(transaction)
    yield "update and delete", seen(ds)

    segments = [
        ds.create_index_uncommitted("id", "BTREE", name="ids", fragment_ids=[fragment.fragment_id])
        for fragment in ds.get_fragments()
    ]
    ds = table.open()
    ds.commit_existing_index_segments("ids", "id", segments)
    ds.create_scalar_index("n", "BTREE", train=False)
    yield "index", seen(ds)
    ds.optimize.compact_files(scope="repack_columns", max_data_files_per_fragment=1)
    yield "repack", seen(ds)
    Compaction.commit(ds, [task.execute(ds) for task in Compaction.plan(ds, {}).tasks])
    yield "compact", seen(table.open())
    ds = table.open()
    ds.insert(ds.to_table().slice(0, 0))
    ds.insert(ds.to_table().slice(0, 2))
    ds.insert(ds.to_table().slice(2, 2))
    ds.optimize.compact_files(compaction_mode="try_binary_copy")
    yield "binary copy", seen(ds)


def base_paths(table, **options):
    first, second = (f"{table.location.removesuffix('.lance')}-{name}" for name in ("one", "two"))
    bases = [lance.DatasetBasePath(first, name="one")]
    ds = table.write(small(0, 10), initial_bases=bases, target_bases=["one"], **options)
    ds.add_bases([lance.DatasetBasePath(second, name="two", is_dataset_root=True)])
    ds = table.write(small(10, 20), mode="append", target_bases=["two"])
    ds.delete("id = 11")
    yield "write", seen(ds)
    yield "branch", seen(ds.create_branch("b"))
    ds.optimize.compact_files()
    yield "compact", seen(ds)
    yield "overwrite", seen(table.write(small(0, 2), mode="overwrite", target_bases=["one"]))


def settings(table, **options):
    key = pa.field("id", pa.int64(), False, {"lance-schema:unenforced-primary-key": "true"})
    schema = small(0, 0).schema.set(0, key).with_metadata({"made": "here"})
    cleanup = {"interval": 3, "older_than_seconds": 0}
    ds = table.write(small(0, 5).cast(schema), auto_cleanup_options=cleanup, **options)
    for start in range(3, 15, 3):
        merge = ds.merge_insert().when_matched_update_all().when_not_matched_insert_all()
        merge.execute(small(start, start + 4).cast(schema))
    yield "primary key and automatic cleanup", seen(ds)
    ds.optimize.disable_auto_cleanup()
    ds.update_field_metadata({"n": {"lance-schema:unenforced-clustering-key:position": "1"}})
    ds.update_schema_metadata({"only": "this"}, replace=True)
    ds.expire_versions(before_version=ds.version)
    ds.insert(small(20, 22).cast(schema))
    yield "expire", seen(ds)
    ds = table.write(small(30, 32).cast(schema), mode="append", data_storage_version="2.1")
    ds.optimize.compact_files()
    yield "mixed file versions", seen(ds)
    ds = table.write(small(0, 2), mode="overwrite", data_storage_version="2.0")
    yield "another format", (seen(ds), ds.data_storage_version)


def every_type(table, **options):
    version = options.get("data_storage_version", "2.2")
    columns = {
        "id": pa.array([1, 2]),
        "half": pa.array([1.0, 2.0]).cast(pa.float16()),
        "large": pa.array(["a", None], pa.large_string()),
        "fixed": pa.array([b"ab", b"cd"], pa.binary(2)),
        "money": pa.array([decimal.Decimal("-3.50")] * 2, pa.decimal256(10, 2)),
        "moment": pa.array([0, 1], pa.timestamp("ms", "+05:30")),
        "day": pa.array([0, 1], pa.date32()),
        "span": pa.array([0, 1], pa.duration("s")),
        "nested": pa.array([[{"a": 1, "b": ["x"]}], []]),
        "odd name": pa.array([True, False]),
        "tensor": pa.ExtensionArray.from_storage(
            pa.fixed_shape_tensor(pa.int8(), [1, 2]),
            pa.array([[1, 2], [3, 4]], pa.list_(pa.int8(), 2)),
        ),
        "image": lance.arrow.ImageURIArray.from_uris(["a.png", "b.png"]),
        "brain": lance.arrow.bfloat16_array([1.0, 2.0]),
    }
    metadata = {"old_blob": {"lance-encoding:blob": "true"}, "packed": {"packed": "true"}}
    if version != "legacy":
        columns["kind"] = pa.array(["x", "y"]).dictionary_encode()
        columns["nothing"] = pa.nulls(2)
        columns["view"] = pa.array(["v", "w"], pa.string_view())
        columns["uuid"] = pa.array([bytes(16)] * 2, pa.uuid())
        columns["docs"] = pa.StructArray.from_arrays([pa.array(["1", "2"], pa.json_())], ["doc"])
        columns["old_blob"] = pa.array([b"one", b"two"], pa.large_binary())
        columns["packed"] = pa.array([{"a": 1, "b": 2}] * 2)
    if version in ("2.2", "2.3"):
        columns["map"] = pa.array([[("k", 1)], []], pa.map_(pa.string(), pa.int32()))
        columns["pairs"] = pa.array([[{"a": 1}]] * 2, pa.list_(pa.struct([("a", pa.int8())]), 1))
    fields = [pa.field(n, c.type, metadata=metadata.get(n)) for n, c in columns.items()]
    data = pa.table(list(columns.values()), schema=pa.schema(fields))

    def state(dataset):
        return dataset.version, str(dataset.to_table().to_pylist())

    ds = table.write(data, **options)
    ds.insert(data)
    ds.delete("id = 1")
    ds.add_columns({"more": "id"})
    yield "write", state(ds)
    ds.optimize.compact_files()
    ds.alter_columns({"path": "large", "data_type": pa.string()})
    ds.drop_columns(["half"])
    yield "compact", state(ds)
    branch = ds.create_branch("b")
    table.open(version=2).restore()
    yield "restore", (state(table.open()), state(branch))

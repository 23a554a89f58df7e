"""Inputs, the checks before a write, and what ends up in the files."""

import io
import sys
from decimal import Decimal

import lance
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import tqdm
from lance.file import LanceFileReader

import lance_commit
from support.layouts import ids, part

on_disk = pytest.mark.stores("disk")


def boxes(extension):
    metadata = {"ARROW:extension:name": extension} if extension else None
    field = pa.field("box", pa.list_(pa.float32(), 4), metadata=metadata)
    return pa.table({"box": [[0, 0, 1, 1]]}, pa.schema([field]))


def new_file_schema(table, objects, write):
    before = objects(table)
    write()
    (path,) = (p for p in objects(table) if p not in before and "/data/" in p)
    return LanceFileReader(f"{table.location}/data/{path.rpartition('/')[2]}").metadata().schema


def test_tables_are_created_listed_and_dropped(db, daemon):
    space = daemon.table().id
    db.create_namespace(space)
    db.create_namespace(space, exist_ok=True)
    name = f"{space}$events"
    old = db.create_table(name, part(range(5)), max_rows_per_file=2)
    assert (old.version, old.fragment_count, db.list_tables(space)) == (1, 3, [name])
    options = daemon.warehouse.storage_options
    assert lance.dataset(old.location, storage_options=options).to_table() == part(range(5))
    with pytest.raises(lance_commit.AlreadyExistsError):
        db.create_table(name, part([1]))
    db.drop_table(name)
    with pytest.raises(lance_commit.NotFoundError):
        db.open_table(name)

    new = db.create_table(name, part([7]))
    with pytest.raises(lance_commit.NotFoundError, match="dropped"):
        old.append(part([8]))
    assert ids(new) == [7]


@on_disk
def test_every_kind_of_input(create):
    schema = pa.schema(
        [
            pa.field("id", pa.int32(), nullable=False),
            ("name", pa.string()),
            ("tags", pa.list_(pa.string())),
            ("vector", pa.list_(pa.float32(), 2)),
        ]
    )
    columns = {"id": [1, 2], "name": ["a", None], "tags": [["x"], []], "vector": [[1, 2], [3, 4]]}
    arrow = pa.table(columns, schema.set(0, pa.field("id", pa.int32())))
    parquet_names = arrow.schema.set(
        2, pa.field("tags", pa.list_(pa.field("element", pa.string())))
    )
    inputs = [
        arrow,
        arrow.to_batches()[0],
        arrow.to_reader(),
        arrow.select(["vector", "tags", "name", "id"]),
        pa.table(columns, parquet_names),
        pa.dataset.dataset(arrow),
        (arrow.slice(i, 1) for i in range(2)),
        columns,
        columns | {"vector": np.array([[1, 2], [3, 4]])},
        arrow.to_pylist(),
        pd.DataFrame(columns, index=[5, 9]),
        pd.DataFrame(columns).set_index("id"),
        iter([arrow.slice(0, 1), arrow.slice(1).select([3, 2, 1, 0])]),
        pl.from_arrow(arrow),
        pl.from_arrow(arrow).lazy(),
        create(arrow),
    ]
    table = create(schema=schema)
    for data in inputs:
        assert table.append(data).rows_inserted == 2
    assert table.to_table() == pa.concat_tables([pa.table(columns, schema)] * len(inputs))
    assert table.append(arrow.slice(0, 0)) == lance_commit.Commit(len(inputs) + 1)
    for frame in (pd.DataFrame(columns), pl.DataFrame(columns)):
        assert create(frame).to_table().to_pydict() == columns


@on_disk
def test_values_that_do_not_fit_are_refused(create, objects):
    table = create(schema=pa.schema([pa.field("id", pa.int8(), False), ("x", pa.list_(pa.int8()))]))
    before = objects(table)
    for data, says in [
        ({"id": [1.5]}, 'field "id"'),
        ({"id": [300]}, 'field "id"'),
        ({"id": [1], "x": [[1.5]]}, 'field "x'),
        (pd.DataFrame({"id": [1.5]}), 'field "id"'),
        (pa.table({"id": pa.array([1, None], pa.int8())}), "id"),
        ({"x": [[1]]}, "id"),
        ({"id": [1], "y": [1]}, "y"),
        ("text", "cannot write a str"),
        ({"id": "12"}, "a value for each row, not one str"),
        ({"id": 1}, "a value for each row, not one int"),
        ({"id": [1, 2], "x": [[1]]}, "differ in length"),
        (pd.DataFrame([[1, 2]], columns=["id", "id"]), 'two columns called "id"'),
    ]:
        with pytest.raises(lance_commit.InvalidInputError, match=says):
            table.append(data)
    with pytest.raises(lance_commit.InvalidInputError, match="unknown option: mesage"):
        table.append({"id": [1]}, mesage="x")
    assert objects(table) == before


@on_disk
@pytest.mark.parametrize("leaf", [pa.string(), pa.json_()])
def test_a_struct_in_a_struct_can_be_cut_into_files(create, leaf):
    inner = pa.StructArray.from_arrays([pa.array(map(str, range(9)), leaf)], ["leaf"])
    data = pa.table({"outer": pa.StructArray.from_arrays([inner], ["inner"])})
    assert create(data, max_rows_per_file=2).to_table().to_pylist() == data.to_pylist()


@on_disk
def test_no_member_of_a_dict_is_dropped(create):
    table = create({"meta": [{"a": 1, "b": 2}]})
    with pytest.raises(lance_commit.ConversionError, match='no member "c"'):
        table.append({"meta": [{"a": 3, "b": 4, "c": 5}]})
    table.append({"meta": [{"b": 6}]})
    assert table.to_table()["meta"].to_pylist() == [{"a": 1, "b": 2}, {"a": None, "b": 6}]


def test_a_refused_schema_is_not_even_read(create, objects):
    table = create(boxes("example.bbox"))
    before = objects(table)
    for data in (boxes("example.rgba"), boxes(None)):
        reader = data.to_reader()
        with pytest.raises(lance_commit.ExtensionMismatchError, match=r"example\.bbox") as refusal:
            table.append(reader)
        assert (refusal.value.field, refusal.value.reason) == ("box", "extension_mismatch")
        assert refusal.value.request_id
        assert reader.read_all() == data
    with pytest.raises(lance_commit.ExtensionMismatchError, match="between parts"):
        table.append([boxes("example.bbox"), boxes("example.rgba")])
    assert objects(table) == before


@on_disk
def test_files_carry_the_inputs_layout_and_extension(create, objects):
    table = create(part([0]))
    with pytest.raises(lance_commit.TypeMismatchError):
        table.append(part([1], layout=1))
    table.upgrade()
    for data in (part([1], layout=1), part([2], layout=2)):
        assert new_file_schema(table, objects, lambda d=data: table.append(d)) == data.schema
    views = pa.table({"name": pa.array(["v"], pa.string_view())})
    assert new_file_schema(table, objects, lambda: table.append(views)).types == [pa.string()]
    with pytest.raises(lance_commit.TypeMismatchError, match="price"):
        table.append(pa.table({"price": pa.array([Decimal(1)], pa.decimal128(12, 2))}))

    table = create(boxes("example.bbox"))
    conversion = {"field": "box", "from": {"name": "example.rgba"}, "to": {"name": "example.bbox"}}
    schema = new_file_schema(
        table, objects, lambda: table.append(boxes("example.rgba"), conversions=[conversion])
    )
    assert schema.field("box").metadata[b"ARROW:extension:name"] == b"example.rgba"
    assert table.to_table().schema.field("box").metadata[b"ARROW:extension:name"] == b"example.bbox"


@on_disk
def test_a_new_semantic_table_reads_in_its_inputs_layouts(create):
    data = part(range(5), layout=1).append_column("view", pa.array(list("abcde"), pa.string_view()))
    table = create(data, data_storage_version="2.3")
    assert table.features == ["semantic_types"]
    assert table.to_table() == data


@on_disk
def test_json(create, objects):
    def documents(texts, storage=None):
        column = pa.array(texts, storage or pa.string()).cast(pa.json_(storage or pa.string()))
        lists = pa.ListArray.from_arrays(range(len(texts) + 1), column)
        return pa.table({"doc": column, "in": pa.StructArray.from_arrays([lists], ["all"])})

    table = create(documents(['{"a": 1}', None]))
    table.upgrade()
    table.append(documents(["[2]"], pa.large_string()))
    table.append(documents(["3"], pa.string_view()))
    assert table.to_table() == documents(['{"a":1}', None, "[2]", "3"])
    assert table.count_rows("json_get_int(doc, 'a') = 1") == 1

    binary = table.to_table(["doc"], output_encodings={"doc": "lance.json"})
    assert binary.schema.field("doc").metadata[b"ARROW:extension:name"] == b"lance.json"
    assert binary["doc"].type == pa.large_binary()
    table.append(binary)
    assert table.to_table()["doc"].to_pylist() == ['{"a":1}', None, "[2]", "3"] * 2

    before = objects(table)
    for bad in ("{a: 1}", "", "NaN", "[1,]"):
        parts = [documents(["1", None]), documents(["2", bad])]
        with pytest.raises(lance_commit.InvalidInputError, match='field "doc", row 3: invalid'):
            table.append(parts, max_rows_per_file=1)
    with pytest.raises(lance_commit.InvalidInputError, match=r'field "in\.all\.item", row 2'):
        table.append(documents(["1", None, "{"]).select(["in"]))
    assert objects(table) == before


def test_blobs_survive_every_rewrite(create, objects):
    blobs = [b"small", None, bytes(range(256)) * 400]
    data = pa.table({"id": [0, 1, 2], "name": list("abc"), "blob": lance.blob_array(blobs)})
    table = create(data)
    table.upgrade()
    table.append(data.set_column(1, "name", data["name"].cast(pa.large_string())))
    table.update({"id": "id + 10"}, "id = 2")
    table.update_columns(pa.table({"id": [0], "blob": lance.blob_array([b"new"])}), on="id")
    table.compact()
    expected = [b"new", None, b"new", None, blobs[2], blobs[2]]
    result = table.to_table(["blob"], blob_handling="all_binary", with_row_address=True)
    assert result["blob"].to_pylist() == expected
    files = table.take_blobs("blob", result["_rowaddr"].to_pylist()[::-1])
    assert [file and file.read() for file in files] == expected[::-1]
    assert table.to_table(["blob"])["blob"][4]["size"].as_py() == len(blobs[2])

    def failing():
        yield data
        yield data
        raise KeyError("the source broke")

    before = objects(table)
    with pytest.raises(KeyError):
        table.append(failing(), max_rows_per_file=3)
    assert objects(table) == before


def test_a_stream_is_written_as_it_is_read(create, objects):
    table, files_seen = create({"id": [0]}), []
    before = objects(table)

    def stream(fail):
        for i in range(1, 5):
            files_seen.append(len(objects(table)) - len(before))
            yield {"id": [i]}
        if fail:
            raise KeyError("the source broke")

    with pytest.raises(KeyError, match="the source broke"):
        table.append(stream(fail=True), max_rows_per_file=1)
    assert files_seen == [0, 1, 2, 3]
    assert objects(table) == before
    assert table.append(stream(fail=False), max_rows_per_file=3).version == 2
    assert ids(table) == [0, 1, 2, 3, 4]


@on_disk
@pytest.mark.parametrize("terminal", [True, False])
def test_progress_shows_only_on_a_terminal(create, monkeypatch, terminal):
    table, screen, bar = create({"id": [0]}), io.StringIO(), tqdm.tqdm
    screen.isatty = lambda: terminal
    monkeypatch.setattr(sys, "stderr", screen)
    monkeypatch.setattr(tqdm, "tqdm", lambda **k: bar(**k | {"delay": 0, "mininterval": 0}))
    table.append({"id": range(500)})
    assert ("500/500" in screen.getvalue()) if terminal else screen.getvalue() == ""


def test_overwrite_replaces_rows_and_schema(mixed):
    assert mixed.overwrite({"other": ["x"]}).rows_inserted == 1
    assert mixed.to_table().to_pydict() == {"other": ["x"]}
    assert mixed.features == ["semantic_types"]
    assert mixed.checkout_version(mixed.version - 1).count_rows() == 50


@on_disk
@pytest.mark.parametrize("version", ["0.1", "2.0", "2.1"])
def test_older_file_formats(create, version):
    table = create({"id": [1, 2, 3], "name": list("abc")}, data_storage_version=version)
    table.append({"id": [4], "name": ["d"]})
    table.update({"name": "'z'"}, "id = 2")
    table.delete("id = 1")
    upsert = table.merge_insert("id").when_matched_update_all().when_not_matched_insert_all()
    upsert.execute({"id": [3, 5], "name": ["y", "e"]})
    table.compact()
    dataset = lance.dataset(table.location)
    assert dataset.data_storage_version == version
    assert dataset.to_table().to_pydict() == {"id": [4, 2, 3, 5], "name": list("dzye")}

"""Every Arrow type that Lance stores, in every format that can hold it."""

import datetime
from decimal import Decimal

import lance
import pyarrow as pa
import pytest

from support import operations as ops
from support.table import fragment_json

pytestmark = pytest.mark.stores("disk")

FORMATS = ["0.1", "2.0", "2.1", "2.2", "2.3"]
NOON = datetime.datetime(2020, 1, 2, 12)
POINT = pa.struct([("x", pa.int32()), ("y", pa.int32())])
A_POINT = {"x": 1, "y": 2}
NUMBERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]


def of(type, value, since="0.1", metadata=None):
    return type, value, since, metadata


TYPES = {
    **{name: of(pa.type_for_alias(name), 7) for name in [*NUMBERS, "float16", "float", "double"]},
    **{name: of(pa.type_for_alias(name), "x") for name in ("string", "large_string")},
    **{name: of(pa.type_for_alias(name), b"x") for name in ("binary", "large_binary")},
    "bool": of(pa.bool_(), True),
    "null": of(pa.null(), None),
    "fixed": of(pa.binary(2), b"ab"),
    "date32": of(pa.date32(), NOON.date()),
    "date64": of(pa.date64(), NOON.date()),
    **{f"time_{unit}": of(pa.time32(unit), NOON.time()) for unit in ("s", "ms")},
    **{f"time_{unit}": of(pa.time64(unit), NOON.time()) for unit in ("us", "ns")},
    **{f"stamp_{unit}": of(pa.timestamp(unit), NOON) for unit in ("s", "ms", "us", "ns")},
    "stamp_zone": of(pa.timestamp("us", "Europe/Paris"), NOON),
    "stamp_offset": of(pa.timestamp("ns", "+05:30"), NOON),
    **{f"span_{unit}": of(pa.duration(unit), 5) for unit in ("s", "ms", "us", "ns")},
    "decimal128": of(pa.decimal128(10, 2), Decimal("-3.50")),
    "decimal256": of(pa.decimal256(50, 3), Decimal("-3.500")),
    "hundreds": of(pa.decimal128(5, -2), Decimal("1E+2")),
    "dictionary": of(pa.dictionary(pa.int16(), pa.string()), "x", "2.0"),
    "coded_numbers": of(pa.dictionary(pa.uint8(), pa.int64()), 7, "2.0"),
    "list": of(pa.list_(pa.string()), ["x"]),
    "parquet_list": of(pa.list_(pa.field("element", pa.int32(), False)), [1], "2.0"),
    "large_list": of(pa.large_list(pa.int32()), [1]),
    "lists": of(pa.list_(pa.list_(pa.int32())), [[1], []], "2.0"),
    "struct": of(POINT, A_POINT),
    "structs": of(pa.list_(POINT), [A_POINT]),
    "large_structs": of(pa.large_list(POINT), [A_POINT]),
    "deep": of(pa.struct([("a", pa.struct([("b", pa.list_(POINT))]))]), {"a": {"b": [A_POINT]}}),
    "empty_struct": of(pa.struct([]), {}, "2.1"),
    "dotted": of(pa.struct([("a.b", pa.int8()), ("é `", pa.int8())]), {"a.b": 1, "é `": 2}),
    "vector": of(pa.list_(pa.float32(), 2), [1, 2]),
    "vectors": of(pa.list_(pa.list_(pa.float16(), 2)), [[1, 2]], "2.0"),
    "matrix": of(pa.list_(pa.list_(pa.float32(), 2), 1), [[1, 2]], "2.0"),
    "stamps": of(pa.list_(pa.timestamp("us", "UTC"), 1), [NOON], "2.0"),
    "fixed_structs": of(pa.list_(POINT, 1), [A_POINT], "2.2"),
    "map": of(pa.map_(pa.string(), POINT), [("k", A_POINT)], "2.2"),
    "packed": of(POINT, A_POINT, "2.0", {"packed": "true"}),
    "packed_text": of(
        pa.struct([("x", pa.string())]), {"x": "x"}, "2.2", {"lance-encoding:packed": "true"}
    ),
    "tensor": of(pa.fixed_shape_tensor(pa.float32(), [1, 2]), [1, 2]),
    "uuid": of(pa.uuid(), b"0123456789abcdef"),
    "json": of(pa.json_(), '{"a":1}', "2.0"),
    "json_inside": of(pa.struct([("doc", pa.json_())]), None, "2.1"),
}


def every_type(version):
    fields, arrays = [], []
    for name, (type, value, since, metadata) in TYPES.items():
        if version < since:
            continue
        fields.append(pa.field(name, type, metadata=metadata))
        if name == "json_inside":
            arrays.append(pa.StructArray.from_arrays([pa.array(["[1]"], pa.json_())], ["doc"]))
        else:
            arrays.append(pa.array([value], type))
    return pa.table(arrays, schema=pa.schema(fields, {"owner": "tests"}))


def assert_same(table, model):
    ours, theirs = table.open(), model.open()
    ours.validate()
    assert ours.schema.equals(theirs.schema, check_metadata=True)
    assert ours.data_storage_version == theirs.data_storage_version
    assert ours.to_table() == theirs.to_table()


def only_file(fragments):
    return [fragment.files[0].path for fragment in fragments]


@pytest.mark.parametrize("version", FORMATS)
def test_every_type_reads_back_as_from_a_table_that_lance_made(table, new_table, version):
    data, model = every_type(version), new_table()
    model.write_dataset(pa.concat_tables([data] * 4), data_storage_version=version)
    table.create(data, data_storage_version=version, semantic_types=False)
    table.append(data, schema=data.schema)
    table.commit("append", files=only_file(table.write_fragments(data))).ok()
    table.write_dataset(data, mode="append")
    assert_same(table, model)
    by_fragment, by_name = (f["files"][0] for f in table.snapshot()["fragments"][1:3])
    for key in ("fields", "column_indices", "file_major_version", "file_minor_version"):
        assert by_name[key] == by_fragment[key]


@pytest.mark.parametrize("version", FORMATS[1:])
def test_a_lance_table_of_every_type_takes_files_with_columns_in_any_order(
    table, new_table, version
):
    data, model = every_type(version), new_table()
    model.write_dataset(pa.concat_tables([data] * 2), data_storage_version=version)
    table.write_dataset(data, data_storage_version=version)
    backwards = data.select(data.schema.names[::-1])
    table.commit("append", files=[table.write_file(backwards, version)]).ok()
    assert_same(table, model)


@pytest.mark.parametrize("version", FORMATS[1:])
def test_a_table_of_every_type_is_updated_merged_and_compacted(table, new_table, version):
    one = every_type(version)
    data, model = pa.concat_tables([one] * 2).append_column("id", [[0, 1]]), new_table()
    for each in (table, model):
        each.write_dataset(data, data_storage_version=version, max_rows_per_file=1)
    steps = [
        lambda dataset: ops.upsert(dataset, data.slice(1)),
        lambda dataset: ops.new_column(dataset, "w"),
        ops.compaction,
    ]
    for read_version, (prepare, form) in enumerate(zip(steps, ops.FORMS * 2, strict=False), 1):
        ops.commit_with_lance(model, prepare(model.open()), read_version)
        ops.send(table, prepare(table.open()), read_version, form).ok()
    assert_same(table, model)


def test_a_schema_from_a_snapshot_can_be_sent_back(table):
    table.write_dataset(every_type("2.2"))
    before, schema = table.open(), table.snapshot()["schema"]
    assert "schema_changes" not in table.commit("merge", read_version=1, schema=schema).ok()
    table.commit("overwrite", schema=schema).ok()
    assert table.snapshot()["schema"] == schema
    assert table.open().schema.equals(before.schema, check_metadata=True)


@pytest.mark.parametrize("version", ["2.0", "2.2"])
def test_json_from_the_file_writer_binds_by_name(table, version):
    table.create({"doc": pa.array(['{"a":1}'], pa.json_())}, data_storage_version=version)
    file = table.write_file({"doc": pa.array(['{"a":2}'], pa.json_())}, version)
    table.commit("append", files=[file]).ok()
    assert [row["doc"] for row in table.rows()] == ['{"a":1}', '{"a":2}']


@pytest.mark.parametrize("version", FORMATS[:4])
def test_no_file_is_taken_without_a_column_that_a_scan_needs(table, version):
    data = every_type(version)
    nested = ("structs", "deep", "map", "fixed_structs")
    data = data.select([name for name in nested if name in data.schema.names])
    table.create(data, data_storage_version=version)
    whole = fragment_json(table.write_fragments(data)[0])["files"][0]
    for left_out in range(len(whole["fields"])):
        file = whole | {
            key: whole[key][:left_out] + whole[key][left_out + 1 :]
            for key in ("fields", "column_indices")
        }
        reply = table.commit("append", fragments=[{"files": [file]}])
        assert reply.status in (200, 400), reply
        if reply.status == 200:
            assert table.open().to_table().num_rows == 2, left_out
            table.commit("restore", version=1).ok()


def test_a_map_keeps_both_halves_of_its_entries(table):
    table.create({"m": pa.array([[("k", 1)]], pa.map_(pa.string(), pa.int8()))})
    (fragment,) = table.write_fragments(table.open().to_table())
    fragment.files[0].fields.pop()
    fragment.files[0].column_indices.pop()
    error = table.commit("append", fragments=[fragment]).refused("schema_mismatch")
    assert error["field"] == "m.entries.value"
    for change in ({"drop": ["m.entries.value"]}, {"nullable": {"m.entries.key": True}}):
        table.commit("project", **change).refused("invalid_input", says="key and a value")


def test_view_types_are_stored_as_their_plain_forms(table):
    fields = [{"name": "s", "type": "string_view"}, {"name": "b", "type": "binary_view"}]
    table.commit("create", schema={"fields": fields}).ok()
    data = {"s": pa.array(["x"], pa.string_view()), "b": pa.array([b"y"], pa.binary_view())}
    table.append(data, schema={"fields": fields})
    assert table.open().to_table() == pa.table({"s": ["x"], "b": [b"y"]})


def blobs(kind, values):
    if kind == "v2":
        field, array = lance.blob_field("blob"), lance.blob_array(values)
    else:
        field = pa.field("blob", pa.large_binary(), metadata={"lance-encoding:blob": "true"})
        array = pa.array(values, pa.large_binary())
    return pa.table([array, [len(values[0])]], schema=pa.schema([field, ("id", pa.int64())]))


@pytest.mark.stores("disk", "s3")
@pytest.mark.parametrize("creator", ["daemon", "lance"])
@pytest.mark.parametrize(
    ("kind", "version"), [("v1", "2.0"), ("v1", "2.1"), ("v1", "2.2"), ("v2", "2.2"), ("v2", "2.3")]
)
def test_blob_columns_take_fragments_and_files(table, kind, version, creator):
    values = [b"a", b"bb", b"c" * 200_000]
    first, second, third = (blobs(kind, [value]) for value in values)
    if creator == "lance":
        table.write_dataset(first, data_storage_version=version)
    else:
        table.create(first, data_storage_version=version, semantic_types=False)
    table.append(second, schema=second.schema)
    table.commit("append", files=only_file(table.write_fragments(third))).ok()
    dataset = table.open()
    dataset.validate()
    assert [blob.read() for blob in dataset.take_blobs("blob", indices=[0, 1, 2])] == values


def test_a_blob_of_version_1_is_declared_as_lance_does_and_takes_either_version(table, new_table):
    data, model = blobs("v1", [b"a"]), new_table()
    model.write_dataset(data)
    table.create(data)
    assert table.snapshot()["schema"] == model.snapshot()["schema"]
    table.commit("append", files=[table.write_file(blobs("v1", [b"b"]), "2.1")]).ok()
    assert [blob.read() for blob in table.open().take_blobs("blob", indices=[0, 1])] == [b"a", b"b"]


@pytest.mark.parametrize("version", ["2.2", "2.3"])
def test_the_children_of_a_struct_may_lie_in_different_files(table, version):
    table.write_dataset({"id": [0], "p": [{"x": 1}]}, data_storage_version=version)
    fragment, schema = table.open().get_fragment(0).merge_columns(pa.table({"p": [{"y": 2}]}))
    table.commit("merge", read_version=1, schema=schema, fragments=[fragment]).ok()
    table.append({"id": [1], "p": [{"x": 3, "y": 4}]})
    ops.send(
        table, ops.column_update(table.open(), 0, {"id": [0], "p": [{"x": 5, "y": 6}]}), 3
    ).ok()
    table.commit("append", files=[table.write_file({"id": [2], "p": [{"y": 8}]}, version)]).ok()
    assert ops.column(table, "p") == [{"x": 5, "y": 6}, {"x": 3, "y": 4}, {"x": None, "y": 8}]


def test_a_dictionary_column_of_format_0_1_keeps_its_values(table):
    data = pa.table({"id": [0, 1], "kind": pa.array(["a", "b"]).dictionary_encode()})
    table.write_dataset(data, data_storage_version="0.1")
    ops.send(table, ops.deletion(table.open(), "id = 0"), 1).ok()
    table.append(data)
    assert table.open().to_table()["kind"].to_pylist() == ["b", "a", "b"]

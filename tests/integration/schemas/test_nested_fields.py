"""Nested fields that Lance reads by position or only whole, or cannot fill in."""

import pyarrow as pa
import pytest

from support import operations as ops
from support.maintenance import assert_sound, verify
from support.namespace import ManagedDataset
from support.views import view_rows

pytestmark = pytest.mark.stores("disk")
POINT = {"x": 1, "y": 2}


def packed(value, types=None, nullable=False):
    """One row; the struct has the value's keys, in their order."""
    types = {name: pa.scalar(part).type for name, part in value.items()} | (types or {})
    kind = pa.struct([pa.field(name, each, nullable) for name, each in types.items()])
    return pa.table({"s": [value]}, pa.schema([pa.field("s", kind, metadata={"packed": "true"})]))


def reshape(table, operation, change, **keys):
    """Commits the table's schema, after `change` on the fields of its first column's struct."""
    schema = table.snapshot()["schema"]
    field = schema["fields"][0]
    while "children" in field["children"][-1]:
        field = field["children"][-1]
    change(field["children"])
    return table.commit(operation, read_version=table.version, schema=schema, **keys)


@pytest.mark.parametrize("version", ["2.0", "2.2"])
def test_a_packed_struct_is_checked_part_by_part(table, version):
    table.create(packed(POINT), data_storage_version=version)
    for data, reason in [
        (packed({"x": 1.5, "y": 2}), "type_mismatch"),
        (packed({"x": 1}), "type_mismatch"),
        (packed(POINT | {"z": 3}), "type_mismatch"),
        (packed({"y": 2, "x": 1}), "file_mismatch"),
        (packed({"a": 1, "b": 2}), "file_mismatch"),
        (packed(POINT, nullable=True), "schema_mismatch"),
    ]:
        table.commit("append", files=[table.write_file(data, version)]).refused(reason)

    late = table.write_file(packed({"x": 3, "y": 4}), version)
    table.commit("project", rename={"s.x": "left"}).ok()
    table.commit("append", files=[late], read_version=1).ok()
    assert table.rows() == [{"s": {"left": 1, "y": 2}}, {"s": {"left": 3, "y": 4}}]
    assert_sound(table)


def test_a_lance_client_cannot_swap_a_packed_structs_values(daemon):
    managed = ManagedDataset(daemon)
    managed.write(packed(POINT))
    with pytest.raises(OSError, match="unknown"):
        managed.write(packed({"y": 2, "x": 1}), mode="append")
    managed.write(packed(POINT), mode="append")
    assert managed.table.rows() == [{"s": POINT}] * 2


def test_a_view_knows_the_layouts_inside_a_packed_struct(table):
    table.features = "semantic_types"
    table.create(packed({"x": "small"}), semantic_types=True)
    file = table.write_file(packed({"x": "large"}, {"x": pa.large_string()}))
    table.commit("append", files=[file]).ok()
    assert view_rows(table) == [{"s": {"x": "small"}}, {"s": {"x": "large"}}]
    assert_sound(table)


def test_verify_looks_inside_a_packed_struct(table):
    name = table.write_file(packed(POINT))
    table.create(packed(POINT).schema, files=[name])
    table.write_file(packed({"x": 1.5, "y": 2}), name=name)
    ops.forge(table, lambda file: file.manifest.one(2).one(2).members.pop(6))  # its size
    messages = [finding["message"] for finding in verify(table, "--head-only")["findings"]]
    assert any("the file has double" in message for message in messages), messages


def test_a_packed_struct_keeps_its_parts_in_order(table):
    def replace_last(children):
        children[-1] = {"id": 9, "name": "z", "type": "double"}

    table.create(packed(POINT))
    reshape(table, "project", list.reverse).refused("type_mismatch", says="order")
    reshape(table, "merge", replace_last).refused("type_mismatch", says="order")
    assert table.rows() == [{"s": POINT}]


def test_only_a_struct_can_be_marked_as_packed(table):
    mark = {"packed": "true"}
    marked = pa.schema([pa.field("c", pa.list_(pa.int64()), metadata=mark)])
    table.commit("create", schema=marked).refused("invalid_input", says="only a struct")
    table.create({"c": [[1, 2]]})
    reply = table.commit("update_config", field_metadata={"c": mark})
    reply.refused("invalid_input", says="only a struct")
    assert table.rows() == [{"c": [1, 2]}]


def test_a_map_keeps_its_key_first(table):
    kind = pa.map_(pa.string(), pa.field("value", pa.string(), False))
    table.create({"m": pa.array([[("k", "v")]], kind)})
    reshape(table, "project", list.reverse).refused("type_mismatch", says="keys as values")


def test_a_required_struct_keeps_a_stored_child(table):
    schema = pa.schema([pa.field("s", pa.struct({"x": pa.int64()}), nullable=False)])
    table.create(pa.table({"s": [{"x": 1}]}, schema))
    reshape(table, "merge", lambda children: children.append({"name": "y", "type": "int64"})).ok()
    table.commit("project", drop=["s.x"]).refused("schema_mismatch", says="not nullable")
    table.commit("project", drop=["s.y"]).ok()
    assert table.rows() == [{"s": {"x": 1}}]


def in_container(kind, value):
    struct = pa.scalar(value).type
    if kind == "map":
        return {"c": pa.array([[("k", value)]], pa.map_(pa.string(), struct))}
    return {"c": pa.array([[value]], pa.list_(struct, 1))}


@pytest.mark.parametrize("kind", ["map", "vector"])
def test_a_map_or_a_vector_lies_whole_in_one_file(table, kind):
    def add_z(children):
        children.append({"name": "z", "type": "int64"})

    def with_file(value):
        (fragment,) = table.snapshot()["fragments"]
        fragment["files"].append({"path": table.write_file(in_container(kind, value))})
        return [fragment]

    table.create(in_container(kind, POINT))
    part = table.write_file(in_container(kind, {"y": 2}))
    for reply in [
        table.commit("append", files=[part]),
        table.commit("update", read_version=1, updated_fragments=with_file({"y": 2})),
        reshape(table, "merge", add_z),
        reshape(table, "merge", add_z, fragments=with_file({"z": 3})),
    ]:
        reply.refused("schema_mismatch", says="only read whole")

    reshape(table, "merge", add_z, fragments=with_file(POINT | {"z": 3})).ok()
    assert table.rows() == pa.table(in_container(kind, POINT | {"z": 3})).to_pylist()
    assert_sound(table)

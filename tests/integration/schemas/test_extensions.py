"""A field's extension identity is kept on every table, with or without semantic types."""

import pyarrow as pa
import pytest

from support.table import schema_json

BOX = pa.list_(pa.float32(), 4)
NESTINGS = {
    "box": lambda field: (field, [1, 2, 3, 4]),
    "outer.box": lambda field: (pa.field("outer", pa.struct([field])), {"box": [1, 2, 3, 4]}),
    "many.box": lambda field: (pa.field("many", pa.list_(field)), [[1, 2, 3, 4]]),
}


def boxes(name, metadata=None, path="box"):
    identity = {"ARROW:extension:name": name, "ARROW:extension:metadata": metadata}
    identity = {key: value for key, value in identity.items() if value is not None}
    field, value = NESTINGS[path](pa.field("box", BOX, metadata=identity))
    return pa.table([[1], [value]], schema=pa.schema([("id", pa.int64()), field]))


@pytest.mark.parametrize("path", NESTINGS)
@pytest.mark.parametrize("version", ["2.0", "2.2"])
def test_an_append_needs_the_same_name_and_metadata(table, path, version):
    table.create(boxes("example.bbox", "xyxy", path), data_storage_version=version)
    for other in (("example.rgba", "xyxy"), ("example.bbox", "xywh"), ("example.bbox",), (None,)):
        files = [table.write_file(boxes(*other, path=path), version)]
        reply = table.commit("append", files=files)
        assert reply.refused("extension_mismatch", 400, "example.bbox")["field"] == path
    files = [table.write_file(boxes("example.bbox", "xyxy", path), version)]
    assert table.commit("append", files=files).ok()["version"] == 2


def test_an_extension_on_the_input_alone_is_a_mismatch(table):
    table.create(boxes(None))
    reply = table.commit("append", files=[table.write_file(boxes("example.rgba"))])
    reply.refused("extension_mismatch", says="the table has no extension")


def test_absent_and_empty_metadata_are_the_same(table):
    table.create(boxes("example.bbox", ""))
    table.commit("append", files=[table.write_file(boxes("example.bbox"))]).ok()
    assert len(table.rows()) == 2


def test_the_declared_input_shows_what_a_stamped_file_hides(table):
    table.create(boxes("example.bbox"))
    stamped = table.write_fragments(boxes("example.bbox"))
    for operation, key in (("append", "fragments"), ("update", "new_fragments")):
        keys = {key: stamped, "read_version": 1, "schema": boxes("example.rgba").schema}
        table.commit(operation, **keys).refused("extension_mismatch", says="the input")


def test_every_way_of_bringing_a_file_checks_it(table):
    schema = boxes("example.bbox").schema
    table.create(boxes("example.bbox"))
    (held,) = table.snapshot()["fragments"]
    whole = {"files": [{"path": table.write_file(boxes("example.rgba"))}]}
    one = {"path": table.write_file(boxes("example.rgba").select(["box"]))}
    grown = held | {"files": [*held["files"], one]}
    for operation, keys in [
        ("update", {"new_fragments": [whole], "removed_fragment_ids": [0]}),
        ("update", {"updated_fragments": [grown], "fields_modified": [1]}),
        ("merge", {"fragments": [grown], "schema": schema}),
        ("rewrite", {"groups": [{"old_fragments": [held], "new_fragments": [whole]}]}),
        ("data_replacement", {"replacements": [{"fragment_id": 0, "new_file": one}]}),
        ("overwrite", {"fragments": [whole], "schema": schema}),
    ]:
        table.commit(operation, read_version=1, **keys).refused("extension_mismatch")


def test_no_schema_change_alters_an_identity(table):
    table.create(boxes("example.bbox"))
    for other in ("example.rgba", None):
        for operation in ("merge", "project"):
            reply = table.commit(operation, read_version=1, schema=boxes(other).schema)
            reply.refused("extension_mismatch")
        change = {"box": {"ARROW:extension:name": other}}
        table.commit("update_config", field_metadata=change).refused("extension_mismatch")
    table.commit("project", rename={"box": "frame"}).ok()
    assert table.open().schema.field("frame").metadata[b"ARROW:extension:name"] == b"example.bbox"


def test_overwrite_and_restore_replace_an_identity_with_the_values(table):
    table.create(boxes("example.bbox"))
    data = boxes("example.rgba")
    table.commit("overwrite", schema=data.schema, files=[table.write_file(data)]).ok()
    assert table.open().schema.equals(data.schema, check_metadata=True)
    table.commit("restore", version=1).ok()
    assert table.open().schema.equals(boxes("example.bbox").schema, check_metadata=True)


@pytest.mark.parametrize("name", ["lance.mine", "lance.blob.v2", "lance.json"])
def test_names_under_lance_are_reserved_for_its_own_types(table, name):
    schema = schema_json(boxes("example.bbox").schema)
    schema["fields"][1]["metadata"]["ARROW:extension:name"] = name
    reply = table.commit("create", schema=schema)
    assert (reply.status, reply.json["field"]) == (400, "box")


def test_nothing_is_layered_on_json(table):
    field = {"name": "doc", "type": "json", "metadata": {"ARROW:extension:name": "example.doc"}}
    reply = table.commit("create", schema={"fields": [field]})
    assert (reply.status, reply.json["field"]) == (400, "doc")

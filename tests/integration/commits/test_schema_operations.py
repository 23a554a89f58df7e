"""Project, update_config, restore, and extension conversions."""

import pyarrow as pa
import pytest

NAME = "ARROW:extension:name"
BBOX, RGBA = {"name": "example.bbox"}, {"name": "example.rgba"}


def boxes(extension):
    metadata = {NAME: extension["name"]} if extension else None
    schema = pa.schema([pa.field("box", pa.list_(pa.float32(), 4), metadata=metadata)])
    return pa.table({"box": [[0, 0, 1, 1]]}, schema)


def conversion(source, target):
    return [{"field": "box", "from": source, "to": target}]


def test_rename_and_drop_at_any_depth(table):
    table.create({"id": [1], "s": [{"a": 1, "b": 2}], "x": [3]})
    table.open().create_scalar_index("x", "BTREE")
    reply = table.commit("project", rename={"id": "key", "s.a": "z"}, drop=["x", "s.b"]).ok()
    changes = {change["field"]: change["changes"] for change in reply["schema_changes"]}
    assert changes == {"key": ["renamed"], "s.z": ["renamed"], "s.b": ["dropped"], "x": ["dropped"]}
    assert table.rows() == [{"key": 1, "s": {"z": 1}}]
    assert table.snapshot()["indices"] == []
    table.open().validate()

    schema = table.snapshot()["schema"]
    schema["fields"].reverse()
    schema["fields"][1]["name"] = "id"
    table.commit("project", schema=schema).ok()
    assert table.open().schema.names == ["s", "id"]
    diff = table.client.get(table.route("diff"), **{"from": 3}).ok()
    assert [(c["field"], c["changes"]) for c in diff["schema_changes"]] == [("id", ["renamed"])]


@pytest.mark.stores("disk")
def test_a_schema_from_before_an_overwrite_swaps_no_columns(table):
    table.create({"a": [1], "b": [2]})
    stale = table.snapshot()["schema"]
    table.write_dataset({"b": [20], "a": [10]}, mode="overwrite")
    ids = {field["name"]: field["id"] for field in table.snapshot()["schema"]["fields"]}
    stale["fields"][0]["id"], stale["fields"][1]["id"] = ids["b"], ids["a"]
    table.commit("project", schema=stale).refused("invalid_input", says="as read_version")
    table.commit("project", schema=stale, read_version=1).refused("conflict")
    assert table.rows() == [{"b": 20, "a": 10}]
    table.commit("project", schema=stale, read_version=2).ok()
    assert table.rows() == [{"a": 20, "b": 10}]


@pytest.mark.parametrize(
    ("keys", "reason", "says"),
    [
        ({"drop": ["nope"]}, "column_not_found", "nope"),
        ({"drop": ["id", "s"]}, "invalid_input", "at least one column"),
        ({"drop": ["s.a"]}, "type_mismatch", "keeps some child"),
        ({"rename": {"id": "s"}}, "invalid_input", "two fields"),
        ({"rename": {"id": "_rowid"}}, "invalid_input", "reserves"),
        ({"schema": pa.schema([("id", pa.int32())])}, "type_mismatch", "a cast is a merge"),
        ({"schema": pa.schema([("new", pa.int32())])}, "schema_mismatch", "only a merge"),
        ({"schema": pa.schema([("id", pa.int64())])}, "invalid_input", "as read_version"),
        ({}, "invalid_input", "needs either"),
    ],
)
def test_a_bad_project_is_refused(disk_daemon, keys, reason, says):
    table = disk_daemon.table()
    table.create({"id": [1], "s": [{"a": 1}]})
    table.commit("project", **keys).refused(reason, says=says)
    assert table.version == 1


def test_tightening_needs_a_check_of_the_very_rows(table):
    table.create({"id": [1]})
    tighten = {"nullable": {"id": False}, "nulls_checked": True}
    table.commit("project", nullable={"id": False}).refused("schema_mismatch", 400, "nulls_checked")
    table.commit("project", **tighten).refused("schema_mismatch", 400, "read_version")
    table.append({"id": [2]})
    assert table.commit("project", read_version=1, **tighten).refused("conflict")["retryable"]

    late = table.write_fragments({"id": pa.nulls(1, pa.int64())})
    table.commit("project", read_version=2, **tighten).ok()
    table.commit("append", read_version=2, fragments=late).refused("conflict", 409, "non-nullable")
    table.commit("project", nullable={"id": True}).ok()
    table.commit("append", fragments=late).ok()
    assert table.rows() == [{"id": 1}, {"id": 2}, {"id": None}]


def test_config_and_metadata_are_what_lance_reads(table):
    table.create({"id": [1]}, config={"keep": "1", "drop": "2"})
    table.commit(
        "update_config",
        config={"drop": None, "new": ""},
        table_metadata={"owner": "vision"},
        schema_metadata={"a": "1"},
        field_metadata={"id": {"unit": "m"}},
    ).ok()
    dataset = table.open()
    assert dataset.config() == {"keep": "1", "new": ""}
    assert dataset.metadata == {"owner": "vision"}
    assert dataset.schema.metadata == {b"a": b"1"}
    assert dataset.schema.field("id").metadata == {b"unit": b"m"}

    table.commit("update_config", read_version=1, config={"other": "3"}).ok()
    clash = table.commit("update_config", read_version=1, config={"new": "4"})
    assert clash.refused("conflict", 409, '"new"')["conflicting_version"] == 2
    table.commit("project", read_version=1, rename={"id": "n"}).refused("conflict")
    table.commit("update_config", config={}, replace=True).ok()
    assert table.open().config() == {}
    assert table.snapshot()["flags"] == []


def test_a_restore_brings_rows_back_but_no_counter(table):
    table.create({"id": [1, 2]}, enable_stable_row_ids=True)
    table.open().delete("id = 1")
    table.append({"id": [3]})
    table.commit("project", rename={"id": "n"}).ok()
    stale = table.write_fragments({"n": [9]})
    table.commit("restore", version=1).ok()

    assert not table.commit("append", read_version=4, fragments=stale).refused("conflict")[
        "retryable"
    ]
    assert table.append({"id": [4]})["fragment_ids"] == [2]
    read = table.open().to_table(with_row_id=True).to_pydict()
    assert read == {"id": [1, 2, 4], "_rowid": [0, 1, 3]}
    table.commit("restore", version=99).refused("version_not_found", 404)


@pytest.mark.parametrize(("source", "target"), [(RGBA, BBOX), (None, BBOX), (RGBA, None)], ids=str)
def test_a_conversion_lets_another_identity_in_and_is_recorded(table, source, target):
    table.create(boxes(target))
    files = [table.write_file(boxes(source))]
    table.commit("append", files=files).refused("extension_mismatch", 400)
    for wrong in conversion(target, source), conversion({**RGBA, "metadata": "x"}, target):
        table.commit("append", files=files, conversions=wrong).refused("extension_mismatch", 400)

    table.commit("append", files=files, conversions=conversion(source, target)).ok()
    assert len(table.rows()) == 2
    assert table.open().schema == boxes(target).schema
    (recorded,) = table.history()["versions"][0]["members"][0]["conversions"]
    assert [side and side["name"] for side in (recorded["from"], recorded["to"])] == [
        side and side["name"] for side in (source, target)
    ]


def test_a_conversion_must_be_needed_and_keep_the_storage_type(table):
    table.create(boxes(BBOX))
    needless = table.commit(
        "append", files=[table.write_file(boxes(BBOX))], conversions=conversion(RGBA, BBOX)
    )
    needless.refused("extension_mismatch", 400, "really there")
    doubles = pa.schema(
        [pa.field("box", pa.list_(pa.float64(), 4), metadata={NAME: "example.rgba"})]
    )
    wider = table.write_file(boxes(RGBA).cast(doubles))
    table.commit("append", files=[wider], conversions=conversion(RGBA, BBOX)).refused(
        "type_mismatch"
    )


def test_a_fields_identity_changes_only_by_conversion(table):
    table.create(boxes(BBOX))
    for value in "example.rgba", None:
        table.commit("update_config", field_metadata={"box": {NAME: value}}).refused(
            "extension_mismatch"
        )
    table.commit("project", schema=boxes(None).schema).refused("extension_mismatch")
    table.commit(
        "update_config",
        field_metadata={"box": {NAME: "example.rgba"}},
        conversions=conversion(BBOX, RGBA),
    ).ok()
    assert table.open().to_table().schema.field("box").metadata[NAME.encode()] == b"example.rgba"
    table.commit("append", files=[table.write_file(boxes(BBOX))]).refused("extension_mismatch")


@pytest.mark.parametrize(
    ("storage", "name", "says"),
    [
        ("int64", "lance.mine", "reserved"),
        ("int64", "lance.json", "storage type"),
        ("binary", "lance.bfloat16", "storage type"),
        ("json", "example.doc", "layered"),
        ("fixed_size_list:lance.bfloat16:4", "example.vector", "layered"),
        ("fixed_size_binary:2", "lance.bfloat16", None),
        ("string", "lance.arrow.image_uri", None),
        ("string", "arrow.json", None),
        ("blob", "lance.blob.v2", None),
    ],
)
def test_the_lance_prefix_is_reserved(disk_daemon, storage, name, says):
    table = disk_daemon.table()
    field = {"name": "c", "type": storage, "metadata": {NAME: name}}
    reply = table.commit("create", schema={"fields": [field]})
    if says:
        reply.refused("extension_mismatch", 400, says)
    else:
        reply.ok()
        assert table.open().schema.names == ["c"]

"""How semantic types are turned on and stay on, and output encodings."""

from decimal import Decimal

import pyarrow as pa
import pytest

from support.views import ENCODING, fields_by_path, open_views, semantic, view_rows

STRING = pa.schema([("c", pa.string())])
LARGE = pa.array(["large"], pa.large_string())


def flag_bits(table):
    return {(flag["bit"], flag["reader"], flag["writer"]) for flag in table.snapshot()["flags"]}


def column(table, path="c", **query):
    return fields_by_path(table.snapshot(**query)["schema"])[path]


@pytest.mark.parametrize(
    ("keys", "flagged"),
    [
        ({"data_storage_version": "2.3"}, True),
        ({"data_storage_version": "2.3", "semantic_types": False}, False),
        ({"data_storage_version": "2.2"}, False),
        ({"data_storage_version": "2.1", "semantic_types": True}, True),
        ({}, False),
    ],
)
def test_only_a_new_table_of_2_3_gets_the_flag_unasked(table, keys, flagged):
    table.features = "semantic_types"
    table.create(STRING, **keys)
    expected = {(11, True, True), (61, True, True)} if flagged else set()
    assert flag_bits(table) == expected
    table.commit("overwrite", schema=STRING, data_storage_version="2.3").ok()
    assert flag_bits(table) == expected


def test_a_client_must_name_the_feature(new_table):
    header = "Lance-Features: semantic_types"
    fresh = new_table().commit("create", schema=STRING, data_storage_version="2.3")
    fresh.refused("unsupported_feature", 406, header)
    plain = new_table()
    plain.create(STRING)
    plain.commit("upgrade").refused("unsupported_feature", 406, header)

    table = semantic(new_table(), STRING)
    replies = [table.client.get(table.route(route)) for route in ("snapshot", "view")]
    replies.append(table.commit("append", files=[], features="field_assignment"))
    for reply in replies:
        assert "2048" in reply.refused("unsupported_feature", 406, header)["error"]
    table.commit("append", files=[], features="something_new,Semantic_Types").ok()


def test_only_files_of_2_1_or_later(new_table):
    table = semantic(new_table(), STRING)
    old = table.write_file({"c": ["a"]}, version="2.0")
    table.commit("append", files=[old]).refused("file_mismatch", 400, "semantic-types table")
    table.commit("overwrite", schema=STRING, data_storage_version="2.0").refused("invalid_input")
    for version in "2.1", "2.3":
        table.commit("append", files=[table.write_file({"c": [version]}, version=version)]).ok()
    assert view_rows(table) == [{"c": "2.1"}, {"c": "2.3"}]


# An input's type, and the canonical type, entry and resolved encoding that it becomes.
CREATED = [
    ("string", "string", None, "utf8"),
    ("large_string", "string", "large_utf8", "large_utf8"),
    ("string_view", "string", "utf8_view", "utf8_view"),
    ("dict:string:int8:false", "string", "dictionary:int8:utf8", "dictionary:int8:utf8"),
    ("binary", "binary", None, "binary"),
    ("large_binary", "binary", "large_binary", "large_binary"),
    ("binary_view", "binary", "binary_view", "binary_view"),
    ("dict:large_binary:uint64:false", "binary", *["dictionary:uint64:large_binary"] * 2),
    ("list.struct", "list", None, "list"),
    ("large_list", "list", "large_list", "large_list"),
    ("large_list.struct", "list", "large_list", "large_list"),
    ("decimal:10:2", "decimal:10:2", None, "decimal128"),
    ("decimal:128:10:2", "decimal:10:2", None, "decimal128"),
    ("decimal:256:38:2", "decimal:38:2", "decimal256", "decimal256"),
    ("decimal:256:39:2", "decimal:39:2", None, "decimal256"),
    ("json", "json", None, "arrow.json"),
    ("int64", "int64", None, None),
]


@pytest.mark.parametrize("operation", ["create", "merge"])
def test_a_new_column_records_its_inputs_layout(table, operation):
    point = {"name": "item", "type": "struct", "children": [{"name": "x", "type": "large_string"}]}
    fields = [{"name": "c", "type": "string"}] + [
        {"name": f"c{i}", "type": given, "children": [point] if "list" in given else []}
        for i, (given, *_) in enumerate(CREATED)
    ]
    table.features = "semantic_types"
    if operation == "create":
        table.commit("create", schema={"fields": fields}, data_storage_version="2.3").ok()
    else:
        semantic(table, STRING).commit("merge", read_version=1, schema={"fields": fields}).ok()
    found = fields_by_path(table.snapshot()["schema"])
    for i, (given, *expected) in enumerate(CREATED):
        field = found[f"c{i}"]
        entry = field.get("metadata", {}).get(ENCODING)
        assert [field["type"], entry, field.get("output_encoding")] == expected, given
    assert found["c8.item.x"]["output_encoding"] == "large_utf8"


def test_an_encoding_is_metadata_that_only_a_metadata_commit_changes(table):
    semantic(table, pa.schema([("c", pa.string()), ("d", pa.decimal256(40, 2)), ("n", pa.int8())]))

    def set_encoding(path, value):
        return table.commit("update_config", field_metadata={path: {ENCODING: value}})

    set_encoding("c", "dictionary:int16:large_utf8").ok()
    table.commit("append", files=[table.write_file({"c": LARGE})]).ok()
    without_entry = table.snapshot()["schema"]
    without_entry["fields"][0] = {"name": "c", "type": "large_string"}
    without_entry["fields"].append({"name": "e", "type": "int8"})
    table.commit("merge", read_version=3, schema=without_entry).ok()
    assert column(table)["output_encoding"] == "dictionary:int16:large_utf8"
    for path, value in [("d", "decimal128"), ("c", "binary"), ("c", "utf16"), ("n", "utf8")]:
        assert set_encoding(path, value).refused("invalid_input", 400, value)["field"] == path

    assert column(table, output_encodings='{"c": "utf8_view"}')["output_encoding"] == "utf8_view"
    for bad in '{"d": "decimal128"}', '{"nope": "utf8"}', "c=utf8":
        reply = table.client.get(table.route("snapshot"), table.headers(), output_encodings=bad)
        reply.refused("invalid_input", 400, "output_encodings")
    set_encoding("c", None).ok()
    assert column(table)["output_encoding"] == "utf8"


def test_an_unrecognised_encoding_falls_back_and_is_kept(table):
    semantic(table, pa.schema([("c", pa.large_string())]))
    (path,) = table.warehouse.list(f"{table.path}/_versions")
    table.warehouse.write(path, table.warehouse.read(path).replace(b"large_utf8", b"large_utf9"))

    table.commit("append", files=[table.write_file({"c": ["a"]})]).ok()
    table.commit("project", rename={"c": "d"}).ok()
    table.commit("update_config", field_metadata={"d": {"note": "x"}}).ok()
    table.commit("overwrite", schema=table.snapshot()["schema"]).ok()
    assert column(table, "d")["metadata"] == {ENCODING: "large_utf9", "note": "x"}
    assert column(table, "d")["output_encoding"] == "utf8"


def test_a_plain_table_ignores_the_entry(table):
    table.create(pa.schema([pa.field("c", pa.string(), metadata={ENCODING: "anything"})]))
    assert "output_encoding" not in column(table)


def aliased_rows():
    return pa.table(
        {
            "id": pa.array([1, 2], pa.int32()),
            "text": pa.array(["a", None], pa.large_string()),
            "raw": pa.array([b"a", b""], pa.large_binary()),
            "tag": pa.array(["x", "y"]).dictionary_encode(),
            "points": pa.array([[{"n": "p"}], []], pa.list_(pa.struct([("n", pa.large_string())]))),
            "long": pa.array([[1], None], pa.large_list(pa.int8())),
            "narrow": pa.array([Decimal("-3.50")] * 2, pa.decimal128(10, 2)),
            "wide": pa.array([Decimal("-3.50")] * 2, pa.decimal256(10, 2)),
            "huge": pa.array([Decimal("-3.50")] * 2, pa.decimal256(50, 2)),
            "doc": pa.array(['{"a":1}', None], pa.json_()),
        }
    )


def test_an_upgrade_changes_no_value_and_no_type_that_is_read(table):
    table.write_dataset(aliased_rows()).create_scalar_index("id", "BTREE")
    table.open().delete("id = 2")
    before, read_before = table.snapshot(), table.open().to_table()
    table.features = "semantic_types"

    objects = table.objects()
    preview = table.commit("upgrade", read_version=3, dry_run=True).ok()
    assert table.objects() == objects
    assert "no released Lance" in preview["warnings"][0]["message"]
    changes = {
        c["field"]: (c["before"]["type"], c["after"]["type"]) for c in preview["schema_changes"]
    }
    assert changes["text"] == ("large_string", "string")
    assert changes["points"] == ("list.struct", "list")
    assert changes["wide"] == ("decimal:256:10:2", "decimal:10:2")
    assert "id" not in changes

    table.commit("upgrade", read_version=3).ok()
    after = table.snapshot()
    assert after["schema"] == preview["schema"]
    assert (after["fragments"], after["indices"]) == (before["fragments"], before["indices"])
    ids = [{p: f["id"] for p, f in fields_by_path(s["schema"]).items()} for s in (before, after)]
    assert ids[0] == ids[1]
    assert open_views(table)[0].to_table().equals(read_before)
    (indexed,) = open_views(table, indices=True)
    assert "ScalarIndexQuery" in indexed.scanner(filter="id = 1").explain_plan()
    assert table.history()["versions"][0]["operation"] == "upgrade"
    table.commit("upgrade").refused("upgrade_blocked", 400, "already")


def test_an_upgrade_lists_every_obstacle(table):
    numbers = pa.array([1]).dictionary_encode()
    schema = pa.schema(
        [("n", numbers.type), pa.field("c", pa.string(), metadata={ENCODING: "utf8"})]
    )
    table.write_dataset(pa.table([numbers, ["a"]], schema), data_storage_version="2.0")
    for dry_run in True, False:
        reply = table.commit("upgrade", features="semantic_types", dry_run=dry_run)
        obstacles = reply.refused("upgrade_blocked", 400)["violations"]
        assert [each.get("field") for each in obstacles] == [None, None, "n", "c"]
        assert all(each["message"] in reply.json["error"] for each in obstacles)
    assert table.version == 1


def test_a_commit_that_races_the_upgrade_is_judged_against_the_upgraded_table(table):
    table.create({"c": ["a"]})
    large = table.write_file({"c": LARGE})
    merged, schema = table.open().get_fragment(0).merge_columns({"d": "upper(c)"})
    table.commit("append", read_version=1, files=[large]).refused("type_mismatch")
    table.commit("upgrade", features="semantic_types").ok()

    table.commit("append", read_version=1, files=[large]).refused("unsupported_feature")
    table.features = "semantic_types"
    table.commit("append", read_version=1, files=[large]).ok()
    table.commit("merge", read_version=1, fragments=[merged], schema=schema).ok()
    assert view_rows(table) == [{"c": "a", "d": "A"}, {"c": "large", "d": None}]


def test_a_restore_from_before_the_upgrade_is_upgraded_on_the_way(table):
    table.write_dataset({"c": ["old"]}, data_storage_version="2.0")
    table.write_dataset({"c": LARGE}, mode="overwrite", data_storage_version="2.2")
    table.features = "semantic_types"
    table.commit("upgrade").ok()
    table.commit("append", files=[table.write_file({"c": ["b"]})]).ok()

    table.commit("restore", version=1).refused("upgrade_blocked", 400, "version 1")
    table.commit("restore", version=2).ok()
    assert table.snapshot()["features"] == ["semantic_types"]
    assert (column(table)["type"], column(table)["output_encoding"]) == ("string", "large_utf8")
    assert view_rows(table) == [{"c": "large"}]


def test_a_flag_lost_around_the_daemon_stops_commits_until_a_restore(start_daemon):
    daemon = start_daemon()
    table = semantic(daemon.table(), STRING)
    table.commit("append", files=[table.write_file({"c": c}) for c in (["a"], LARGE)]).ok()
    open_views(table, indices=True)[0].update_config({"written": "around"})
    daemon.restart()

    table.commit("append", files=[]).refused("table_damaged", 409, "version 3")
    table.commit("restore", version=3).refused("invalid_input", 400, "before it")
    table.commit("restore", version=2).ok()
    daemon.restart()
    table.commit("append", files=[table.write_file({"c": ["c"]})]).ok()
    assert [row["c"] for row in view_rows(table)] == ["a", "large", "c"]

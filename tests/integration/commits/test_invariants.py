"""What holds for every table, and what looks like a fault but is none.

Durability and writes of unknown outcome are tested with the stores.
"""

from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest
from lance import LanceOperation as Op

from support import operations as ops
from support.manifests import ManifestFile, Message, manifest_path
from support.operations import column, fill, numbered
from support.table import fragment_json, schema_json

EIGHT = list(range(8))


def new_fragment(table, data=None, **options):
    (fragment,) = table.write_fragments(numbered(8, 10) if data is None else data, **options)
    return fragment_json(fragment)


def refuses(table, reason, says, operation, **keys):
    """Asserts a refusal that leaves nothing behind."""
    before = table.objects()
    error = table.commit(operation, **keys).refused(reason, says=says)
    assert table.objects() == before
    return error


def head_file(table):
    return ManifestFile(table.warehouse.read(manifest_path(table, table.version)))


def test_each_acknowledged_append_is_there_once(table):
    fill(table)
    files = [table.write_file(numbered(id, id + 1)) for id in range(8, 24)]
    with ThreadPoolExecutor(8) as threads:
        replies = [*threads.map(lambda file: table.commit("append", files=[file]), files * 2)]
    assert sorted(reply.status for reply in replies) == [200] * 16 + [400] * 16
    assert column(table) == [*range(24)]


def test_the_next_version_follows_the_true_head_after_a_cleanup(table):
    fill(table)
    for start in (8, 9):
        table.write_dataset(numbered(start, start + 1), mode="append")
    ops.clean_up(table)
    assert table.append(numbered(10, 11))["version"] == 4
    assert column(table) == [*range(11)]


@pytest.mark.parametrize("versions", [1, 2, 3])
def test_the_next_version_follows_a_table_that_was_made_again(table, versions):
    fill(table)
    table.append(numbered(8, 9))
    table.warehouse.delete(table.path)
    for id in range(versions):
        table.write_dataset(numbered(id, id + 1), mode="append")
    assert table.append(numbered(20, 21))["version"] == versions + 1
    assert column(table) == [*range(versions), 20]


def test_fragment_ids_are_unique(table):
    fill(table)
    refuses(table, "invalid_input", "taken", "append", fragments=[new_fragment(table) | {"id": 1}])
    twins = [new_fragment(table, numbered(id, id + 1)) | {"id": 7} for id in (8, 9)]
    assert table.commit("append", fragments=twins).ok()["fragment_ids"] == [2, 3]


def test_the_counters_never_fall(table):
    schema = fill(table, enable_stable_row_ids=True).schema
    steps = [
        ("delete", {"read_version": 1, "deleted_fragment_ids": [1]}),
        ("overwrite", {"schema": schema}),
        ("restore", {"version": 1}),
    ]
    for number, (operation, keys) in enumerate(steps):
        table.commit(operation, **keys).ok()
        assert table.append(numbered(20, 21))["fragment_ids"] == [2 + number]
        added = table.open().to_table(filter="id = 20", with_row_id=True)
        assert added["_rowid"].to_pylist() == [8 + number]


def test_a_field_id_keeps_its_meaning_until_an_overwrite(table):
    schema = schema_json(fill(table).lance_schema)
    id, v, s = schema["fields"]
    merge = {"operation": "merge", "read_version": 1}
    retyped = {"fields": [id, v | {"type": "double"}, s]}
    refuses(table, "type_mismatch", "same id", **merge, schema=retyped)
    renamed = {"fields": [id, v | {"name": "w"}, s]}
    refuses(table, "schema_mismatch", "belongs to", **merge, schema=renamed)
    table.commit("overwrite", schema=pa.schema([("s", pa.string())])).ok()
    assert table.open().lance_schema.field("s").id() == 0


def test_a_new_field_id_exceeds_those_left_in_data_files(table):
    fill(table)
    table.commit("project", drop=["s"]).ok()
    fields, new = table.snapshot()["schema"]["fields"], {"name": "w", "type": "string"}
    reused = {"fields": [*fields, new | {"id": 2}]}
    refuses(table, "schema_mismatch", "must exceed 2", "merge", read_version=2, schema=reused)
    table.commit("merge", read_version=2, schema={"fields": [*fields, new]}).ok()
    assert column(table, "w") == [None] * 8


def test_a_fragment_has_one_file_for_each_field(table):
    fill(table)
    files = [{"path": table.write_file({"id": [8], name: [1]})} for name in ("v", "v")]
    refuses(table, "file_mismatch", "twice", "append", fragments=[{"files": files}])


@pytest.mark.parametrize(
    ("change", "says"),
    [
        ({"path": "absent.lance"}, "no file at"),
        ({"file_size_bytes": 99}, "file_size_bytes"),
        ({"file_minor_version": 1}, "of format 2.2"),
        ({"fields": [1, 0, 2]}, "gives it the column"),
        ({"fields": [0, 1, 9]}, "field id 9"),
        ({"fields": [0, 1, -1]}, "invalid field id"),
        ({"column_indices": [0, 1, 3]}, "no column where"),
        ({"column_indices": [0, 1]}, "one column index for each"),
        ({"physical_rows": 1}, "has 2 rows"),
        ({"physical_rows": 3}, "has 2 rows"),
    ],
    ids=str,
)
def test_a_new_file_agrees_with_its_description(table, change, says):
    fill(table)
    fragment = new_fragment(table)
    (fragment if "physical_rows" in change else fragment["files"][0]).update(change)
    refuses(table, "file_mismatch", says, "append", fragments=[fragment])


def test_the_files_of_a_fragment_have_the_same_rows(table):
    fill(table)
    files = [{"path": table.write_file(data)} for data in ({"id": [8]}, {"v": [1, 2]})]
    refuses(table, "file_mismatch", "2 rows", "append", fragments=[{"files": files}])


def test_a_file_of_another_type_is_refused_whatever_the_request_declares(table):
    schema = pa.schema([("price", pa.decimal128(10, 2))])
    table.create(schema)
    wide = pa.table({"price": pa.array([-3], pa.decimal256(10, 2))})
    fragment = new_fragment(table, wide, mode="overwrite")
    for keys in ({"fragments": [fragment]}, {"files": [table.write_file(wide)]}):
        error = refuses(table, "type_mismatch", "decimal:256:10:2", "append", schema=schema, **keys)
        assert error["field"] == "price"


def test_what_is_no_finished_lance_file_is_refused(table):
    fill(table)
    whole = table.warehouse.read(f"{table.path}/data/{table.write_file(numbered(8, 9))}")
    manifest = table.warehouse.read(manifest_path(table, 1))
    for content in (b"", b"PAR1", whole[:-1], whole[100:], manifest):
        table.warehouse.write(f"{table.path}/data/bad.lance", content)
        refuses(table, "file_mismatch", "bad.lance", "append", files=["bad.lance"])


def test_no_data_file_is_referenced_twice(table):
    held = fill(table).get_fragment(0).data_files()[0].path
    refuses(table, "file_mismatch", "fragment 0", "append", files=[held])
    refuses(table, "file_mismatch", "twice", "append", files=[table.write_file(numbered(8, 9))] * 2)
    by_lance = table.write_dataset(numbered(9, 10), mode="append").get_fragment(2).metadata
    refuses(table, "file_mismatch", "fragment 2", "append", files=[by_lance.files[0].path])


def test_a_file_may_lie_in_a_registered_base_that_the_operator_allows(table, tmp_path):
    fill(table)
    name = table.write_file(numbered(8, 9))
    content = table.warehouse.read(f"{table.path}/data/{name}")
    table.warehouse.write(f"{table.id}-cold/cold.lance", content)
    fragments = [{"files": [{"path": "cold.lance", "base_id": 1}]}]
    refuses(table, "invalid_input", "base path 1", "append", fragments=fragments)
    outside = [{"path": str(tmp_path), "name": "outside"}]
    refuses(table, "permission_denied", "--allow-root", "update_bases", new_bases=outside)
    bases = [{"path": table.warehouse.uri(f"{table.id}-cold"), "name": "cold"}]
    table.commit("update_bases", new_bases=bases).ok()
    table.commit("append", fragments=fragments).ok()
    assert column(table) == [*range(9)]


def test_a_deletion_file_exists_and_agrees_with_its_count(table):
    fragment = fragment_json(ops.deletion(fill(table), "id = 1").updated_fragments[0])
    for change, says in (({"num_deleted_rows": 2}, "1 rows, not 2"), ({"id": 2**64 - 1}, "")):
        wrong = fragment | {"deletion_file": fragment["deletion_file"] | change}
        refuses(table, "file_mismatch", says, "delete", read_version=1, updated_fragments=[wrong])


def test_a_deletion_file_brings_no_row_back(table):
    dataset = fill(table)
    whole = dataset.get_fragment(0).metadata
    stale = fragment_json(ops.deletion(dataset, "id = 2").updated_fragments[0])
    ops.send(table, ops.deletion(dataset, "id = 1"), 1).ok()
    refuses(table, "conflict", "bring back", "delete", read_version=2, updated_fragments=[whole])
    table.commit("delete", read_version=2, updated_fragments=[stale]).ok()
    assert column(table) == [0, 3, 4, 5, 6, 7]


def test_a_delete_changes_no_file_of_its_fragment(table):
    fragment = fragment_json(ops.deletion(fill(table), "id = 1").updated_fragments[0])
    fragment["files"] = new_fragment(table, numbered(10, 14))["files"]
    table.commit("delete", read_version=1, updated_fragments=[fragment]).ok()
    assert column(table) == [0, 2, 3, 4, 5, 6, 7]


def test_an_update_cannot_double_a_row_id(table):
    op = ops.upsert(fill(table, enable_stable_row_ids=True), numbered(1, 2))
    keys = {"read_version": 1, "new_fragments": op.new_fragments}
    refuses(table, "invalid_input", "doubled", "update", **keys)


def test_a_merge_keeps_every_fragment_row_and_deletion(table):
    fill(table).delete("id = 1")
    op = ops.new_column(table.open(), "w")
    first, second = map(fragment_json, op.fragments)
    for fragments, says in [
        ([first], "keeps every fragment"),
        ([first, second, second], "twice"),
        ([first, second, new_fragment(table) | {"id": 2}], "adds no rows"),
        ([first | {"deletion_file": None}, second], "deletions"),
        ([first, second | {"physical_rows": 3}], "physical_rows"),
    ]:
        keys = {"read_version": 2, "schema": op.schema, "fragments": fragments}
        refuses(table, "invalid_input", says, "merge", **keys)
    stripped = second | {"files": second["files"][1:]}
    refuses(table, "conflict", '"id"', "merge", **keys | {"fragments": [first, stripped]})


def test_a_merge_ignores_no_file(table):
    """Left out, it would leave its column null."""
    op = ops.new_column(fill(table), "w")
    fragments = [fragment_json(fragment) for fragment in op.fragments]
    fragments[0]["files"][1]["fields"] = [2]
    schema = schema_json(op.schema)
    del schema["fields"][2]
    keys = {"read_version": 1, "schema": schema, "fragments": fragments}
    refuses(table, "file_mismatch", "field id 2", "merge", **keys)


def test_a_merge_drops_no_column_by_oversight(table):
    fill(table)
    keys = {"read_version": 1, "schema": pa.schema([("w", pa.int64())])}
    assert refuses(table, "schema_mismatch", "project", "merge", **keys)["field"] == "id"


def test_a_cast_brings_values_for_every_fragment(table):
    schema = fill(table).schema.set(1, pa.field("v", pa.string()))
    fragments = table.snapshot()["fragments"]
    fragments[0]["files"].append({"path": table.write_file({"v": list("abcd")})})
    keys = {"read_version": 1, "schema": schema, "fragments": fragments}
    refuses(table, "file_mismatch", "fragment 1", "merge", **keys)


def test_a_rewrite_keeps_every_row_and_column(table):
    fill(table)
    for data, says in ((numbered(0, 7), "every row"), (numbered(0, 8).drop(["s"]), "every value")):
        new = [{"files": [{"path": table.write_file(data)}]}]
        groups = [{"old_fragments": table.snapshot()["fragments"], "new_fragments": new}]
        refuses(table, "file_mismatch", says, "rewrite", read_version=1, groups=groups)


def test_a_column_without_a_file_is_nullable(table):
    required = pa.schema([pa.field("id", pa.int64(), nullable=False), ("v", pa.int64())])
    table.create(pa.table({"id": [1], "v": [1]}, required))
    files = [table.write_file({"v": [2]})]
    assert refuses(table, "schema_mismatch", "not nullable", "append", files=files)["field"] == "id"
    wider = required.append(pa.field("w", pa.int64(), nullable=False))
    refuses(table, "schema_mismatch", "not nullable", "merge", read_version=1, schema=wider)


def test_a_stale_file_does_not_fill_the_column_that_took_its_field_id(table):
    fill(table).add_columns({"old": "id"})
    stale = new_fragment(table, numbered(8, 9).append_column("old", [[99]]))
    dataset = table.open()
    dataset.drop_columns(["old"])
    dataset.add_columns({"new": "id"})
    assert dataset.lance_schema.field("new").id() == stale["files"][0]["fields"][-1]
    refuses(table, "conflict", "another column", "append", read_version=2, fragments=[stale])
    refuses(table, "file_mismatch", '"old"', "append", fragments=[stale])
    refuses(table, "file_mismatch", '"old"', "append", read_version=4, fragments=[stale])


def test_a_stale_file_follows_a_rename_if_it_says_what_it_read(table):
    fill(table)
    fragment, file = new_fragment(table), table.write_file(numbered(10, 11))
    table.open().alter_columns({"path": "v", "name": "w"})
    refuses(table, "file_mismatch", "read_version", "append", fragments=[fragment])
    table.commit("append", read_version=1, fragments=[fragment], files=[file]).ok()
    assert column(table, "w") == [id * 10 for id in range(11)]


def test_a_file_declares_a_non_nullable_field_so(table):
    point = pa.struct([pa.field("x", pa.int64(), nullable=False)])
    table.create(pa.schema([("point", point)]))
    files = [table.write_file({"point": [{"x": 1}]})]
    assert refuses(table, "schema_mismatch", "null", "append", files=files)["field"] == "point.x"
    table.commit("append", files=[table.write_file({"point": pa.array([{"x": 1}], point)})]).ok()


def test_tightening_needs_a_client_that_checked_the_rows(table):
    fill(table)
    tighten = {"operation": "project", "nullable": {"v": False}, "read_version": 1}
    refuses(table, "schema_mismatch", "nulls_checked", **tighten)
    stale = new_fragment(table)
    table.append(numbered(10, 11))
    refuses(table, "conflict", "not checked", **tighten, nulls_checked=True)
    table.commit(**tighten | {"read_version": 2}, nulls_checked=True).ok()
    refuses(table, "conflict", "non-nullable", "append", read_version=1, fragments=[stale])
    refuses(table, "schema_mismatch", "null", "append", fragments=[stale])


def test_unknown_fields_are_preserved(table):
    fill(table).create_scalar_index("v", "BTREE")

    def parts(file):
        fragment, index = file.manifest.all(2)[0], file.indices.one(1)
        return [file.manifest, file.manifest.all(1)[0], fragment, fragment.all(2)[0], index]

    def mark(file):
        for part in parts(file):
            part[777] = "kept"
        file.indices.one(1).one(6)[2] = b"\xc8\x30\x01"

    ops.forge(table, mark)
    table.append(numbered(8, 9))
    ops.send(table, ops.deletion(table.open(), "id = 0"), 4).ok()
    ops.send(table, ops.column_update(table.open(), 0, {"id": [1], "v": [5]}), 5).ok()
    table.commit("project", rename={"id": "key"}).ok()
    file = head_file(table)
    assert [part[777] for part in parts(file)] == [b"kept"] * 5
    assert file.indices.one(1).one(6)[2] == b"\xc8\x30\x01"


@pytest.mark.parametrize(("number", "says"), [(115, "overlay"), (190, "190")])
def test_an_operation_that_we_lack_is_refused_by_name(table, number, says):
    fill(table)
    transaction = Message()
    transaction[1], transaction[number] = 1, b""
    ops.post_protobuf(table, transaction).refused("unsupported_operation", 406, says)


@pytest.mark.parametrize(
    ("part", "value", "says"),
    [("metadata", {"a": "b"}, "fragment metadata"), ("clustering_id", 1, "clustering")],
)
def test_a_part_of_a_fragment_that_we_lack_is_refused_by_name(table, part, value, says):
    fill(table)
    (fragment,) = table.write_fragments(numbered(8, 9))
    transaction = Message(ops.protobuf_form(table, Op.Append([fragment]), 1))
    transaction.one(100).one(1)[{"metadata": 16, "clustering_id": 15}[part]] = b""
    ops.post_protobuf(table, transaction).refused("unsupported_feature", says=says)
    setattr(fragment, part, value)
    assert says in ops.send(table, Op.Append([fragment]), 1).json["error"]
    assert table.version == 1


def test_a_size_or_count_of_zero_means_unknown(table):
    dataset = fill(table)
    fragment = new_fragment(table) | {"physical_rows": 0}
    fragment["files"][0]["file_size_bytes"] = 0
    table.commit("append", fragments=[fragment]).ok()
    deleted = fragment_json(ops.deletion(dataset, "id = 0").updated_fragments[0])
    deleted["deletion_file"]["num_deleted_rows"] = 0
    table.commit("delete", read_version=1, updated_fragments=[deleted]).ok()
    assert column(table) == [*range(1, 10)]
    assert table.snapshot()["rows"] == 9


def test_a_wrong_size_is_no_fault_in_format_0_1(table):
    fill(table, data_storage_version="0.1")
    fragment = new_fragment(table)
    fragment["files"][0]["file_size_bytes"] = 99
    table.commit("append", fragments=[fragment]).ok()
    assert column(table) == [*range(10)]


def test_a_restore_may_bring_rows_back(table):
    ops.send(table, ops.deletion(fill(table), "id < 6"), 1).ok()
    table.commit("restore", version=1).ok()
    assert column(table) == EIGHT


def test_a_branch_takes_commits_though_its_files_are_its_tables(table):
    branch = fill(table).create_branch("trial")
    name, keys = ops.json_form(ops.deletion(branch, "id = 0"))
    stale = ops.deletion(branch, "id = 1").updated_fragments
    table.commit(name, branch="trial", read_version=1, **keys).ok()
    table.commit(name, branch="trial", read_version=1, updated_fragments=stale).ok()
    rows = table.open().checkout_version(("trial", None)).to_table()
    assert (rows["id"].to_pylist(), column(table)) == (EIGHT[2:], EIGHT)


def test_tombstones_and_indices_of_removed_fragments_are_no_faults(table):
    dataset = fill(table)
    dataset.create_scalar_index("s", "BTREE")
    ops.send(table, ops.column_update(dataset, 0, {"id": [0], "v": [-1]}), 2).ok()
    table.commit("delete", read_version=3, deleted_fragment_ids=[1]).ok()
    snapshot = table.snapshot()
    assert snapshot["fragments"][0]["files"][0]["fields"] == [0, -2, 2]
    assert snapshot["indices"][0]["fragment_ids"] == [0, 1]
    ops.send(table, ops.new_column(table.open(), "w"), 4).ok()
    assert column(table, "v") == [-1, 10, 20, 30]
    assert table.open().count_rows("s in ('s1', 's5')") == 1

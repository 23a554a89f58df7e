"""Each operation, as JSON and as the protobuf that Lance itself encodes."""

import json

import lance
import pyarrow as pa
import pytest
from lance import LanceOperation as Op

from support import operations as ops
from support.manifests import Message
from support.operations import column, fill, numbered

EIGHT = list(range(8))
TENS = [i * 10 for i in EIGHT]


def changed(ids, value):
    return numbered(0, 20).take(ids).set_column(1, "v", [[value] * len(ids)])


def overwrite(table, dataset):
    data = pa.table({"id": [5], "other": ["x"]})
    return Op.Overwrite(data.schema, table.write_fragments(data, mode="overwrite"))


def only_v(ids):
    return changed(ids, -1).select(["id", "v"])


# What to commit to a filled table, and a column afterwards.
CASES = {
    "append": (lambda t, d: Op.Append(t.write_fragments(numbered(8, 10))), "id", [*range(10)]),
    "delete": (lambda t, d: ops.deletion(d, "id < 5"), "id", [5, 6, 7]),
    "delete all": (lambda t, d: ops.deletion(d, "true"), "id", []),
    "merge-insert": (
        lambda t, d: ops.upsert(d, changed([1, 9], -1)),
        "v",
        [0, -1, *TENS[2:], -1],
    ),
    "merge-insert of a whole fragment": (
        lambda t, d: ops.upsert(d, changed([0, 1, 2, 3], -1)),
        "v",
        [-1] * 4 + TENS[4:],
    ),
    "merge-insert of some columns": (
        lambda t, d: ops.upsert(d, only_v([1, 7]), "rewrite_columns"),
        "v",
        [0, -1, *TENS[2:7], -1],
    ),
    "update columns": (
        lambda t, d: ops.column_update(d, 1, only_v([4])),
        "v",
        [*TENS[:4], -1, *TENS[5:]],
    ),
    "merge": (lambda t, d: ops.new_column(d, "w"), "w", [i + 100 for i in EIGHT]),
    "overwrite": (overwrite, "other", ["x"]),
    "rewrite": (lambda t, d: ops.compaction(d), "v", TENS),
    "data_replacement": (
        lambda t, d: ops.replacement(t, d, 0, {"v": [1, 2, 3, 4]}),
        "v",
        [1, 2, 3, 4, *TENS[4:]],
    ),
    "create_index": (lambda t, d: ops.new_index(d, "v"), "v", TENS),
}


@pytest.mark.parametrize("form", ops.FORMS)
@pytest.mark.parametrize("case", CASES)
def test_an_operation_commits_after_a_dry_run_that_writes_nothing(table, case, form):
    prepare, name, expected = CASES[case]
    op = prepare(table, fill(table, enable_stable_row_ids=form == "json"))
    before = table.objects()
    rehearsed = ops.send(table, op, 1, form, dry_run=True).ok()
    assert rehearsed["dry_run"]
    assert table.objects() == before

    committed = ops.send(table, op, 1, form).ok()
    assert (committed["version"], committed["location"]) == (2, table.location)
    assert committed["fragment_ids"] == rehearsed["fragment_ids"]
    assert column(table, name) == expected
    assert table.snapshot()["rows"] == len(expected)
    assert type(table.open().read_transaction(2).operation) is type(op)


def test_a_protobuf_overwrite_creates_a_table(table, new_table):
    model = new_table()
    model.write_dataset(numbered(0, 3))
    for path in model.objects():
        data = model.warehouse.read(f"{model.path}/{path}")
        if path.startswith("data/"):
            table.warehouse.write(f"{table.path}/{path}", data)
        elif path.endswith(".txn"):
            transaction = data
    assert ops.post_protobuf(table, transaction).ok()["version"] == 1
    assert table.rows() == model.rows()


def test_files_bind_by_name_and_may_lack_nullable_columns(table):
    fill(table, fragments=1, rows=1)
    files = [table.write_file({"s": ["x"], "id": [1]}), table.write_file({"v": [7], "id": [2]})]
    assert table.commit("append", files=files).ok()["fragment_ids"] == [1, 2]
    assert table.rows()[1:] == [{"id": 1, "v": None, "s": "x"}, {"id": 2, "v": 7, "s": None}]
    stranger = table.write_file({"id": [3], "w": [1]})
    assert table.commit("append", files=[stranger]).refused("schema_mismatch")["field"] == "w"


def test_an_empty_file_adds_no_fragment(table):
    fill(table)
    reply = table.commit("append", files=[table.write_file(numbered(0, 1).slice(0, 0))]).ok()
    assert reply["fragment_ids"] == []
    assert "no rows" in reply["warnings"][0]["message"]
    assert column(table) == EIGHT


def test_a_merge_without_fragments_adds_null_columns(table):
    schema = fill(table).schema.append(pa.field("w", pa.string()))
    table.commit("merge", read_version=1, schema=schema).ok()
    assert column(table, "w") == [None] * 8


def test_a_merge_takes_a_file_by_name_and_casts_with_it(table):
    schema = fill(table, fragments=1).schema.set(1, pa.field("v", pa.string()))
    (fragment,) = table.snapshot()["fragments"]
    fragment["files"].append({"path": table.write_file({"v": list("abcd")})})
    table.commit("merge", read_version=1, schema=schema, fragments=[fragment]).ok()
    assert column(table, "v") == list("abcd")
    assert table.open().lance_schema.field("v").id() == 3


def test_a_rewrite_keeps_row_ids_and_takes_reserved_fragment_ids(table):
    dataset = fill(table, enable_stable_row_ids=True)
    ops.send(table, ops.deletion(dataset, "id = 2"), 1).ok()
    lineage = ["id", "_rowid", "_row_created_at_version", "_row_last_updated_at_version"]
    before = table.open().to_table(columns=lineage)
    reserved = table.commit("reserve_fragments", num_fragments=2).ok()["fragment_ids"]
    assert table.append(numbered(8, 9))["fragment_ids"] == [reserved[-1] + 1]
    new = {"id": reserved[1], "files": [{"path": table.write_file(table.open(2).to_table())}]}
    group = {"old_fragments": table.snapshot(version=2)["fragments"], "new_fragments": [new]}
    assert table.commit("rewrite", read_version=2, groups=[group]).ok()["fragment_ids"] == [3]
    assert table.open().to_table(columns=lineage, filter="id < 8") == before


def test_a_dry_run_of_a_create_leaves_no_table(table):
    before = table.warehouse.list("_catalog/names")
    reply = table.commit("create", schema=numbered(0, 1).schema, dry_run=True).ok()
    assert [field["id"] for field in reply["schema"]["fields"]] == [0, 1, 2]
    assert (table.objects(), table.warehouse.list("_catalog/names")) == ([], before)
    table.client.get(table.route("snapshot")).refused("table_not_found", 404)


def test_a_dry_run_makes_the_checks_of_a_commit(table):
    schema = fill(table).schema
    table.commit("append", schema=schema, dry_run=True).ok()
    wrong = schema.set(1, pa.field("v", pa.int32()))
    table.commit("append", schema=wrong, dry_run=True).refused("type_mismatch")
    table.commit("append", files=["absent.lance"], dry_run=True).refused("file_mismatch")
    assert table.version == 1


def test_a_dry_run_of_a_rebase_writes_no_deletion_file(table):
    dataset = fill(table)
    first, second = ops.deletion(dataset, "id = 0"), ops.deletion(dataset, "id = 1")
    ops.send(table, first, 1).ok()
    before = table.objects()
    assert ops.send(table, second, 1, dry_run=True).ok()["version"] == 3
    assert table.objects() == before


def test_a_table_is_created_once_and_needed_by_the_rest(table):
    table.commit("append", files=["a.lance"]).refused("table_not_found", 404)
    schema = fill(table).schema
    table.commit("create", schema=schema).refused("table_exists", 409)
    table.commit("delete", deleted_fragment_ids=[0]).refused("invalid_input", says="read_version")
    table.commit("delete", read_version=2).refused("invalid_input", says="newest version is 1")


def test_a_transaction_keeps_its_message_properties_and_uuid(table):
    fill(table)
    op = Op.Append(table.write_fragments(numbered(8, 9)))
    transaction = Message(ops.protobuf_form(table, op, 1))
    for key, value in (("__lance_commit_message", "nightly"), ("job", "7")):
        entry = Message()
        entry[1], entry[2] = key, value
        transaction.all(4).append(entry)
    ops.post_protobuf(table, transaction).ok()
    stored = table.open().read_transaction(2)
    assert stored.uuid == transaction[2].decode()
    assert stored.transaction_properties == {"__lance_commit_message": "nightly", "job": "7"}
    assert table.history()["versions"][0]["message"] == "nightly"


def pages(read, **query):
    page = read(**query)
    yield page
    for _ in range(20):
        if "page_token" not in page:
            return
        page = read(**query, page_token=page["page_token"])
        yield page
    pytest.fail("the pages do not end")


def test_a_snapshot_lists_fragments_as_pylance_does(table):
    dataset = fill(table, enable_stable_row_ids=True)
    ops.send(table, ops.deletion(dataset, "id = 1"), 1).ok()
    listed = [
        lance.FragmentMetadata.from_json(json.dumps(f)) for f in table.snapshot()["fragments"]
    ]
    actual = [fragment.metadata for fragment in table.open().get_fragments()]
    assert [f.to_json() for f in listed] == [f.to_json() for f in actual]


def test_the_pages_of_a_snapshot_stay_on_one_version(table):
    fill(table, fragments=5, rows=1)
    seen = []
    for page in pages(table.snapshot, limit=2):
        seen.append((page["version"], [fragment["id"] for fragment in page["fragments"]]))
        table.commit(
            "delete", read_version=table.version, deleted_fragment_ids=[5 - len(seen)]
        ).ok()
    assert seen == [(1, [0, 1]), (1, [2, 3]), (1, [4])]
    outline = table.snapshot(limit=0)
    assert (outline["fragments"], outline["fragment_count"], outline["rows"]) == ([], 2, 2)


def test_a_snapshot_is_chosen_by_version_or_tag(table):
    fill(table)
    table.append(numbered(8, 9))
    table.open().tags.create("first", 1)
    assert table.snapshot(tag="first") == table.snapshot(version=1)
    assert (table.snapshot(tag="first")["rows"], table.snapshot()["rows"]) == (8, 9)
    table.open().tags.update("first", 2)
    assert table.snapshot(tag="first")["version"] == 2
    route = table.route("snapshot")
    table.client.get(route, tag="other").refused("tag_not_found", 404)
    table.client.get(route, version=3).refused("version_not_found", 404)
    for query in ({"tag": "first", "version": 1}, {"tag": "../x"}, {"page_token": "x"}):
        table.client.get(route, **query).refused("invalid_input", 400)


def test_history_is_paged_and_tells_what_each_version_did(table):
    fill(table)
    table.append(numbered(8, 9), message="one more")
    table.open().delete("id = 0")
    ops.send(table, ops.new_column(table.open(), "w"), 3).ok()
    table.open().drop_columns(["s"])
    listed = [page["versions"] for page in pages(table.history, limit=2)]
    assert [[entry["version"] for entry in page] for page in listed] == [[5, 4], [3, 2], [1]]
    entries = [entry for page in listed for entry in page]
    assert entries == table.history()["versions"]
    assert [(entry["operation"], entry["rows"]) for entry in entries] == [
        ("project", 8),
        ("merge", 8),
        ("delete", 8),
        ("append", 9),
        ("create", 8),
    ]
    fields = [[change["field"] for change in entry["schema_changes"]] for entry in entries[:4]]
    assert fields == [["s"], ["w"], [], []]
    assert entries[3]["message"] == "one more"
    assert table.history(before=3)["versions"] == entries[3:]


def test_history_skips_versions_that_were_cleaned_up(table):
    fill(table)
    for start in (8, 9, 10):
        table.append(numbered(start, start + 1))
    table.open().tags.create("kept", 1)
    ops.clean_up(table)
    listed = [entry for page in pages(table.history, limit=1) for entry in page["versions"]]
    assert [entry["version"] for entry in listed] == [4, 1]

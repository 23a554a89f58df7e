"""Indices, data replacement, base paths and branches on the commit route, read back by Lance."""

import base64
import uuid

import lance
import pyarrow as pa
import pytest

from lives.rows import ids_of, rows
from lives.with_pylance import small
from support.manifests import ManifestFile, take_back


def build_index(table, column, kind):
    """Has Lance write an index's files, and returns the index in the commit route's form."""
    dataset = table.open()
    dataset.create_scalar_index(column, kind)
    stored = ManifestFile(take_back(table, dataset.version)).indices.all(1)[-1]
    details = stored.one(6)
    return {
        "uuid": str(uuid.UUID(bytes=stored.one(1)[1])),
        "name": f"{column}_idx",
        "fields": [dataset.lance_schema.field(column).id()],
        "fragment_ids": [fragment.fragment_id for fragment in dataset.get_fragments()],
        "dataset_version": dataset.version - 1,
        "index_version": stored[7],
        "index_details": {
            "type_url": details[1].decode(),
            "value": base64.b64encode(details[2] or b"").decode(),
        },
        "files": [{"path": file[1].decode(), "size_bytes": file[2]} for file in stored.all(10)],
    }


def commit_again(table):
    """Takes back what plain Lance just committed, and sends its transaction to the daemon."""
    transaction = ManifestFile(take_back(table, table.open().version)).transaction
    headers = {"Content-Type": "application/x-protobuf"}
    table.client.post(table.route("commit"), bytes(transaction), headers).ok()


def uses_index(dataset, condition):
    return "ScalarIndexQuery" in dataset.scanner(filter=condition).explain_plan()


def test_create_and_drop_an_index(table):
    table.create(small(0, 10))
    index = build_index(table, "id", "BTREE")
    table.append(small(10, 12))
    for change, reason in (
        ({"files": [{"path": "absent.lance"}]}, "file_mismatch"),
        ({"fields": [9]}, "invalid_input"),
        ({"fragment_ids": [0, 7]}, "invalid_input"),
    ):
        table.commit("create_index", read_version=1, new_indices=[index | change]).refused(reason)
    table.commit("create_index", read_version=1, new_indices=[index]).ok()
    assert uses_index(table.open(), "id > 8")
    assert ids_of(table.open().to_table(filter="id > 8")) == [9, 10, 11]
    table.commit("create_index", read_version=1, new_indices=[index]).refused("conflict")

    table.commit("drop_index", name="id_idx").ok()
    assert not uses_index(table.open(), "id > 8")
    table.commit("drop_index", name="id_idx").refused("index_not_found", 404)


@pytest.mark.stores("disk")
@pytest.mark.parametrize(
    ("column", "kind", "search"),
    [
        ("id", "BTREE", {"filter": "id < 6"}),
        ("id", "BITMAP", {"filter": "id = 3"}),
        ("id", "ZONEMAP", {"filter": "id < 6"}),
        ("tags", "LABEL_LIST", {"filter": "array_has_any(tags, ['cloud'])"}),
        ("text", "NGRAM", {"filter": "contains(text, 'cloud')"}),
        ("text", "INVERTED", {"full_text_query": "cloud"}),
    ],
)
def test_an_index_finds_rows_that_moved_with_stable_row_ids(table, column, kind, search):
    table.create(rows(0, 10).select(["id", "n", "tags", "text"]), enable_stable_row_ids=True)
    table.commit(
        "create_index", read_version=1, new_indices=[build_index(table, column, kind)]
    ).ok()
    assert any(flag["bit"] == 18 for flag in table.snapshot()["flags"]) == (kind != "INVERTED")
    expected = ids_of(table.open().to_table(**search))
    assert 3 in expected

    table.open().update({"n": "99"}, where="id = 3")
    commit_again(table)
    assert ids_of(table.open().to_table(**search)) == expected
    old = table.open().get_fragments()[0]
    group = {
        "old_fragments": [old.metadata],
        "new_fragments": table.write_fragments(old.to_table()),
    }
    table.commit("rewrite", read_version=3, groups=[group]).ok()
    assert ids_of(table.open().to_table(**search)) == expected


def test_replace_a_columns_data(table):
    table.create(small(0, 4))
    table.open().add_columns({"m": "id"})
    table.open().create_scalar_index("m", "BTREE")

    def replace(values, read_version=3, fragment=0):
        file = {"path": table.write_file({"m": values})}
        replacements = [{"fragment_id": fragment, "new_file": file}]
        return table.commit(
            "data_replacement", read_version=read_version, replacements=replacements
        )

    replace([1, 2, 3]).refused("file_mismatch")
    replace(pa.array([1, 2, 3, 4], pa.int32())).refused("type_mismatch")
    assert replace([1, 2, 3, 4], fragment=5).status in (400, 409)
    table.append(small(4, 5))
    replace([10, 11, 12, 13]).ok()
    assert ids_of(table.open().to_table(filter="m > 11")) == [2, 3]
    replace([0, 0, 0, 0]).refused("conflict")
    assert [row["m"] for row in table.rows("id")] == [10, 11, 12, 13, None]


@pytest.mark.stores("disk")
def test_repacking_columns_keeps_their_index(table):
    table.create(small(0, 4))
    table.open().add_columns({"m": "id"})
    table.open().create_scalar_index("m", "BTREE")
    table.open().optimize.compact_files(scope="repack_columns", max_data_files_per_fragment=1)
    commit_again(table)
    assert len(table.open().get_fragment(0).data_files()) == 1
    assert table.open().describe_indices()[0].num_rows_indexed == 4
    assert ids_of(table.open().to_table(filter="m > 1")) == [2, 3]


def test_add_a_base_path_and_append_files_there(table, new_table, new_warehouse):
    table.create(small(0, 2))
    elsewhere = new_table()
    base = {"path": elsewhere.location, "name": "cold", "is_dataset_root": True}
    outside = base | {"path": new_warehouse(table.warehouse.kind).location}
    table.commit("update_bases", new_bases=[outside]).refused(
        "permission_denied", says="allow-root"
    )
    table.commit("update_bases", new_bases=[base]).ok()
    assert table.commit("update_bases", new_bases=[base]).status in (400, 409)

    fragments = lance.fragment.write_fragments(
        small(2, 4), table.open(), target_bases=["cold"], storage_options=table.storage_options
    )
    table.commit("append", fragments=fragments).ok()
    assert len(elsewhere.objects()) == 1
    assert table.rows("id") == small(0, 4).to_pylist()


@pytest.mark.parametrize("stable", [False, True])
def test_commit_to_a_branch(table, stable):
    table.create(small(0, 4), enable_stable_row_ids=stable)
    assert table.commit("overwrite", branch="dev", schema=small(0, 0).schema).status == 404
    table.commit("create", branch="dev", schema=small(0, 0).schema).refused("invalid_input")
    table.client.post(table.route("branches/create"), {"name": "dev"}).ok()

    def dev():
        return table.open().checkout_version(("dev", None))

    fragments = lance.fragment.write_fragments(
        small(4, 6), dev(), storage_options=table.storage_options
    )
    table.commit("append", fragments=fragments).refused("file_mismatch")
    appended = table.commit("append", branch="dev", fragments=fragments).ok()
    assert (appended["version"], appended["location"]) == (2, f"{table.location}/tree/dev")
    first, second = (dev().get_fragment(0).delete(f"id = {i}") for i in (1, 2))
    for fragment in (first, second):
        table.commit("delete", branch="dev", read_version=2, updated_fragments=[fragment]).ok()
    assert ids_of(dev().to_table()) == [0, 3, 4, 5]
    assert (table.version, table.rows()) == (1, small(0, 4).to_pylist())

    table.client.post(table.route("branches/delete"), {"name": "dev"}).ok()
    table.client.post(table.route("branches/create"), {"name": "dev"}).ok()
    assert table.commit("project", branch="dev", drop=["text"]).ok()["version"] == 2
    assert dev().to_table() == small(0, 4).drop_columns("text")

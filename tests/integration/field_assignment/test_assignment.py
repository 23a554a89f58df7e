"""Field assignment through each operation, with files that pylance writes and reads."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import lance
import pyarrow as pa
import pytest
from lance.file import LanceFileReader

from support.assignment import (
    FEATURE,
    addresses,
    append,
    ask,
    assigned_ids,
    column_update,
    compaction,
    create_tracked,
    deletion,
    documents,
    matching,
    roaring,
    row_map,
    upsert,
)

on_disk = pytest.mark.stores("disk")


def invalidate(table, rows, field="vec", **keys):
    return table.commit("invalidate", field=field, rows=rows, **keys)


def sources_of(table, update):
    """Lance does not say where an upsert's rows came from, but their keys do."""
    known = addresses(table, update["read_version"])
    sources = []
    for fragment in update["new_fragments"]:
        path = f"{table.location}/data/{fragment.files[0].path}"
        reader = LanceFileReader(path, storage_options=table.storage_options)
        for key in reader.read_all().to_table()["id"].to_pylist():
            sources.append(known[key][0] << 32 | known[key][1] if key in known else None)
    return sources


def test_a_backfill_takes_what_is_left_until_nothing_is(table):
    create_tracked(table, "unassigned", fragments=3)
    append(table, documents([12, 13], ["id", "text"]))
    append(table, pa.table({"id": [14], "text": ["t"], "vec": pa.nulls(1, pa.float64())}))
    assert assigned_ids(table) == [14]

    for left in range(14, -1, -7):
        todo = ask(table, "NOT is_assigned(vec)", format="offsets", limit=7).ok()
        assert (todo["count"], todo["total_rows"]) == (left, 15)
        for fragment, offsets in todo["rows"].items():
            ids = [4 * int(fragment) + offset for offset in offsets]
            values = {"id": ids, "vec": [-1.0] * len(ids)}
            table.commit(
                "update", **column_update(table, int(fragment), values, todo["version"])
            ).ok()
    assert assigned_ids(table) == list(range(15))
    assert [row["vec"] for row in table.rows("id")] == [-1.0] * 14 + [None]
    assert assigned_ids(table, version=3) == [14]


@on_disk
def test_an_update_invalidates_the_rows_that_it_writes(table):
    create_tracked(table)
    rides = [{"field": "vec", "rows": "written"}]
    update = column_update(table, 1, {"id": [5, 6], "text": ["a", "b"]})
    table.commit("update", **update, invalidate=rides).ok()
    assert assigned_ids(table) == [0, 1, 2, 3, 4, 7]
    assert table.rows("id")[5] == {"id": 5, "text": "a", "vec": 5.0}

    both = column_update(table, 0, {"id": [0], "vec": [9.0]})
    table.commit("update", **both, invalidate=[{"field": "vec", "rows": {"1": [0]}}]).refused(
        "invalid_input", 400, "cannot both write and invalidate"
    )
    del both["updated_fragment_offsets"]
    table.commit("update", **both).refused("invalid_input", 400, "updated_fragment_offsets")
    assert table.version == 2


@pytest.mark.parametrize("stable", [False, True])
def test_moved_rows_keep_their_state(table, stable):
    create_tracked(table, enable_stable_row_ids=stable)
    invalidate(table, {"0": [1], "1": [3]}).ok()
    update = upsert(table, {"id": [6, 20, 1, 2], "text": list("abcd")})
    told = {} if stable else {"source_rows": sources_of(table, update)}
    if not stable:
        table.commit("update", **update, written_fields=["id", "text"]).refused(
            "invalid_input", 400, "source_rows"
        )
    table.commit("update", **update, **told).refused("invalid_input", 400, "written_fields")
    table.commit("update", **update, **told, written_fields=["id", "text"]).ok()
    assert assigned_ids(table) == [0, 2, 3, 4, 5, 6]

    whole_rows = upsert(table, documents([1, 21]))
    table.commit("update", **whole_rows, written_fields=["id", "text", "vec"]).ok()
    assert assigned_ids(table) == [0, 1, 2, 3, 4, 5, 6, 21]


@on_disk
def test_wrong_sources_are_refused(table):
    create_tracked(table)
    update = upsert(table, {"id": [1, 2], "text": ["a", "b"]})
    for sources, says in [
        ([1], "fewer rows"),
        ([1, 2, None], "more rows"),
        ([1, 1], "named twice"),
        ([1, 3], "row 3 of fragment 0"),
        ([1, 9 << 32], "fragment 9"),
        ([{"fragment_id": 1, "rows": "all"}], "no row of fragment 1"),
        ([{"fragment_id": 0, "rows": roaring(range(1 << 20))}], "row 0 of fragment 0"),
        ([{"fragment": 0, "rows": [1, 2]}], 'unknown key "fragment"'),
    ]:
        table.commit("update", **update, source_rows=sources, written_fields=["text"]).refused(
            "invalid_input", 400, says
        )
    assert table.version == 1


def replay(table, copy, version):
    """Sends the transaction that Lance made of `version` in a copy of the table."""
    uuid = lance.dataset(copy).read_transaction(version).uuid
    (file,) = Path(copy, "_transactions").glob(f"*{uuid}.txn")
    headers = table.headers() | {"Content-Type": "application/x-protobuf"}
    return table.client.post(table.route("commit"), file.read_bytes(), headers)


@on_disk
@pytest.mark.parametrize("stable", [False, True])
def test_lance_compaction_with_a_remapped_index_keeps_a_racing_invalidation(
    table, tmp_path, stable
):
    dataset = table.write_dataset(
        documents(range(300)), max_rows_per_file=100, enable_stable_row_ids=stable
    )
    dataset.create_scalar_index("id", "BTREE")
    dataset.delete("id % 7 = 0")
    (index,) = table.snapshot()["indices"]
    copy = shutil.copytree(table.location, tmp_path / "copy")
    lance.dataset(copy).optimize.compact_files(target_rows_per_fragment=1000)
    for folder in ("data", "_indices"):
        table.warehouse.upload(copy / folder, f"{table.path}/{folder}")

    table.features = FEATURE
    table.commit("track", field="vec", initial="assigned").ok()
    read = invalidate(table, {"1": [1, 2, 5]}, read_version=4).ok()["version"]
    for version in range(4, lance.dataset(copy).version + 1):
        replay(table, copy, version).ok()
    invalidate(table, {"2": [50]}, read_version=read).ok()

    assert table.snapshot()["fragment_count"] == 1
    (remapped,) = table.snapshot()["indices"]
    assert (
        index["uuid"]
        != remapped["uuid"]
        == lance.dataset(copy).describe_indices()[0].segments[0].uuid
    )
    assert assigned_ids(table) == [i for i in range(300) if i % 7 and i not in (101, 102, 250)]
    found = table.open().scanner(filter="id = 250")
    assert "ScalarIndexQuery" in found.explain_plan()
    assert found.to_table()["text"].to_pylist() == ["t250"]


def test_compaction_carries_state_across_large_fragments(table):
    rows = 70_000
    create_tracked(table, fragments=2, rows=rows)
    stale = {*range(5, rows, 3), *range(rows + 60_000, rows + 68_000), 2 * rows - 1}
    invalidate(table, row_map(divmod(key, rows) for key in stale)).ok()
    table.commit("delete", **deletion(table, 0, "id < 9000 AND id % 5 = 0")).ok()
    table.commit("delete", **deletion(table, 1, f"id = {rows + 7}")).ok()
    before = assigned_ids(table)
    gone = {*range(0, 9000, 5), rows + 7}
    assert before == sorted(set(range(2 * rows)) - stale - gone)

    read = table.version
    table.commit("rewrite", **compaction(table, 100_000)).ok()
    assert assigned_ids(table) == before
    invalidate(table, {"1": roaring(range(0, 50_000, 2))}, read_version=read).ok()
    assert assigned_ids(table) == sorted(set(before) - set(range(rows, rows + 50_000, 2)))


@on_disk
def test_an_invalidation_that_cannot_follow_its_rows_is_a_conflict(table):
    create_tracked(table, fragments=1, rows=3000)
    invalidate(table, {"0": [10]}).ok()
    reverse = compaction(table, sort_by=[("id", "descending")])
    table.commit("rewrite", **reverse, source_rows=list(range(2999, -1, -1))).ok()
    assert matching(table, "NOT is_assigned(vec)") == [(1, 2989)]
    refusal = invalidate(table, {"0": [5]}, read_version=2).refused("conflict", 409, "moved")
    assert (refusal["retryable"], refusal["conflicting_version"]) == (True, 3)


def test_a_stale_value_is_never_marked_assigned(table):
    create_tracked(table, "unassigned")
    stale = column_update(table, 0, {"id": [1, 2], "vec": [1.5, 2.5]})
    elsewhere = column_update(table, 0, {"id": [3], "vec": [3.5]})
    invalidate(table, {"0": [2]}).ok()
    refusal = table.commit("update", **stale).refused("conflict", 409, "row 2 of fragment 0")
    assert (refusal["field"], refusal["conflicting_version"]) == ("vec", 2)
    table.commit("update", **elsewhere).ok()

    table.commit("delete", **deletion(table, 0, "id = 0")).ok()
    table.commit("rewrite", **compaction(table)).ok()
    again = column_update(table, 2, {"id": [1, 2], "vec": [1.5, 2.5]})
    table.commit("update", **again, computed_from=1).refused("conflict", 409, "row 1 of fragment 2")
    table.commit("update", **again, computed_from=9).refused("invalid_input", 400, "computed_from")
    table.commit("update", **again, computed_from=2).ok()
    assert assigned_ids(table) == [1, 2, 3]


@on_disk
def test_an_invalidation_without_a_read_version_cannot_miss_a_moved_row(table):
    create_tracked(table)
    update = upsert(table, {"id": [1], "text": ["a"]})
    table.commit("update", **update, source_rows=[1], written_fields=["text"]).ok()
    invalidate(table, {"0": [1]}).refused("invalid_input", 400, "give the read_version")
    invalidate(table, {"0": [1]}, read_version=1).ok()
    assert assigned_ids(table) == [0, 2, 3, 4, 5, 6, 7]


@on_disk
def test_a_cast_by_lance_keeps_the_state_and_a_racing_invalidation(table, tmp_path):
    table.write_dataset(documents(range(6)), max_rows_per_file=3)
    copy = shutil.copytree(table.location, tmp_path / "copy")
    lance.dataset(copy).alter_columns({"path": "vec", "data_type": pa.float32()})
    table.warehouse.upload(copy / "data", f"{table.path}/data")
    table.features = FEATURE
    table.commit("track", field="vec", initial="assigned").ok()
    invalidate(table, {"1": [0]}).ok()
    replay(table, copy, 2).ok()
    assert table.open().schema.field("vec").type == pa.float32()
    invalidate(table, {"0": [1]}, read_version=3).ok()
    assert assigned_ids(table) == [0, 2, 4, 5]


@on_disk
def test_a_column_added_to_a_busy_table_leaves_the_new_rows_unassigned(table):
    table.features = FEATURE
    table.create(documents(range(3), ["id"]))
    merged, schema = table.open().get_fragment(0).merge_columns({"vec": "id * 2"})
    append(table, documents([3], ["id"]))
    merge = {"read_version": 1, "fragments": [merged], "schema": schema}
    merge["track"] = [{"field": "vec", "initial": "assigned"}]
    table.commit("merge", features="", **merge).refused("unsupported_feature", 406, FEATURE)
    table.commit("merge", **merge).ok()
    assert assigned_ids(table) == [0, 1, 2]


@on_disk
@pytest.mark.parametrize("storage", ["2.0", "2.2"])
def test_nested_fields_are_tracked_one_by_one(table, storage):
    meta = pa.struct({"my label": pa.string(), "score": pa.float64()})
    schema = pa.schema({"id": pa.int64(), "meta": meta, "tags": pa.list_(pa.string())})
    table.features = FEATURE
    track = [{"field": name, "initial": "written"} for name in ("meta", "meta.`my label`", "tags")]
    row = {"id": 0, "meta": {"my label": None, "score": 1.0}, "tags": None}
    table.create(pa.Table.from_pylist([row], schema), track=track, data_storage_version=storage)
    for data in ({"id": [1], "meta": [{"score": 2.0}]}, {"id": [2]}):
        table.commit("append", files=[table.write_file(data, storage)]).ok()

    assert assigned_ids(table, "meta") == [0, 1]
    assert assigned_ids(table, 'meta."my label"') == assigned_ids(table, "tags") == [0]
    table.commit("track", field="tags.item", initial="assigned").refused(
        "invalid_input", 400, 'track "tags"'
    )


def test_grouped_appends_each_get_their_own_state(table):
    create_tracked(table, fragments=1)
    columns = [["id"], ["id", "vec"]]
    files = [table.write_file(documents([key], columns[key % 2])) for key in range(4, 36)]
    with ThreadPoolExecutor(16) as pool:
        list(pool.map(lambda file: table.commit("append", files=[file]).ok(), files))
    assert assigned_ids(table) == [0, 1, 2, 3, *range(5, 36, 2)]


@on_disk
def test_a_dry_run_and_a_replay_change_nothing(table):
    create_tracked(table)
    objects = table.objects()
    invalidate(table, "all", dry_run=True).ok()
    assert table.objects() == objects
    invalidate(table, {"0": [0]}, key="once").ok()
    table.commit("update", **column_update(table, 0, {"id": [0], "vec": [1.0]})).ok()
    assert invalidate(table, {"0": [0]}, key="once").ok()["replayed"]
    assert assigned_ids(table) == list(range(8))


@on_disk
def test_bad_commits_name_their_fault(table):
    create_tracked(table)
    unsorted = "OjAAAAEAAAAAAAEAEAAAAAEAAAA="
    for rows, says in [
        ({"0": {"roaring": unsorted}}, "rows.0.roaring: malformed"),
        ({"0": {"roaring": "?"}}, "base64"),
        ({"0": [4]}, "offset 4 is out of range for fragment 0"),
        ({"1": roaring([0, 1 << 31])}, f"offset {1 << 31}"),
        ({"0": [-1]}, "rows.0[0]"),
        ({"0": [0], "7": "all"}, "no fragment 7"),
        ({"first": [0]}, '"first"'),
        ({"0": "some"}, "rows.0"),
        ("written", "rows"),
        (None, "rows: missing"),
    ]:
        invalidate(table, rows).refused("invalid_input", 400, says)
    for operation, keys, says in [
        ("invalidate", {"field": "text", "rows": "all"}, "not tracked"),
        ("invalidate", {"field": "nope", "rows": "all"}, '"nope"'),
        ("untrack", {"field": "text"}, "not tracked"),
        ("track", {"field": "text"}, "initial"),
        ("track", {"field": "text", "initial": "written"}, "initial"),
        ("track", {"field": "vec", "initial": "assigned"}, "tracked already"),
        ("track", {"feild": "text", "initial": "assigned"}, '"feild"'),
    ]:
        table.commit(operation, **keys).refused("invalid_input", 400, says)
    assert table.version == 1


@on_disk
def test_a_legacy_table_cannot_be_tracked(table):
    table.write_dataset(documents([0]), data_storage_version="legacy")
    table.commit("track", features=FEATURE, field="vec", initial="assigned").refused(
        "invalid_input", 400, "2.0 or later"
    )

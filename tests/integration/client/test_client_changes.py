"""Updates, merge-inserts, column changes, indices and compaction, across views."""

import random
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import lance
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import lance_commit
from lance_commit import Commit
from support.layouts import ROWS, by_id, ids, mixed_table, part, row, rows

on_disk = pytest.mark.stores("disk")


def upsert(table, on="id"):
    return table.merge_insert(on).when_matched_update_all().when_not_matched_insert_all()


def row_ids(table):
    found = table.to_table(["id"], with_row_id=True)
    return dict(zip(found["id"].to_pylist(), found["_rowid"].to_pylist(), strict=True))


def nearest(table, x, k=3, **options):
    return ids(table, nearest={"column": "vector", "q": [x, 1], "k": k, "nprobes": 9}, **options)


def test_delete_and_update(create, stable):
    table = mixed_table(create, enable_stable_row_ids=stable)
    version, before = table.version, row_ids(table)
    assert table.delete("id >= 18 AND id < 32") == Commit(version + 1, rows_deleted=14)
    assert table.delete("id = 20") == Commit(version + 1)
    changed = table.update({"name": "'<' || name || '>'", "price": "id"}, "id IN (1, 15, 41)")
    assert changed == Commit(version + 2, rows_updated=3)
    kept = [i for i in range(ROWS) if not 18 <= i < 32 and i not in (1, 15, 41)]
    moved = [row(i) | {"name": f"<name {i}>", "price": Decimal(i)} for i in (1, 15, 41)]
    assert table.to_table().to_pylist() == rows(kept) + moved
    assert (row_ids(table).items() <= before.items()) == stable


def test_merge_insert_matches_in_every_view_and_commits_once(create, stable):
    table = mixed_table(create, enable_stable_row_ids=stable)
    version, before = table.version, row_ids(table)
    keys = [60, 25, 5, 15, 61, 45]
    source = part(keys, layout=1)
    source = source.set_column(0, "id", pc.add(source["id"], 100))
    assert upsert(table, "name").execute(source.to_reader()) == Commit(version + 1, 3, 3)
    # Row 45 has no name, and null matches nothing.
    expected = rows(i for i in range(ROWS) if i not in (5, 15, 25))
    assert by_id(table) == expected + [row(i) | {"id": i + 100} for i in sorted(keys)]
    assert (row_ids(table)[125] == before[25]) == stable


@on_disk
def test_merge_insert_clauses(mixed):
    upsert(mixed).execute({"id": [12, 22, 70], "name": ["a", "b", "c"]})
    found = {r["id"]: r for r in by_id(mixed)}
    assert found[12] == row(12) | {"name": "a"}
    assert found[70] == dict.fromkeys(row(0)) | {"id": 70, "name": "c"}

    newer = mixed.merge_insert("id").when_matched_update_all("source.price > target.price")
    assert newer.execute({"id": [1, 11, 21, 99], "price": [0, 0, 0, 0]}).rows_updated == 2
    assert ids(mixed, "price = 0") == [14, 1, 11]

    assert (
        mixed.merge_insert("id").when_not_matched_insert_all().execute(part([2, 71])).rows_inserted
        == 1
    )
    assert (
        mixed.merge_insert(["id", "name"])
        .when_matched_delete()
        .execute(part([2, 22, 32]))
        .rows_deleted
        == 2
    )
    sync = mixed.merge_insert("id").when_not_matched_by_source_delete("id >= 10")
    sync.execute({"id": [15, 25]})
    assert sorted(ids(mixed)) == [0, 1, 3, 4, 5, 6, 7, 8, 9, 15, 25]

    version = mixed.version
    for builder, data, says in [
        (upsert(mixed), part([15, 80, 15]), r"rows 0 and 2 .* same key \[15\]"),
        (upsert(mixed), {"name": ["x"]}, "needs the key columns"),
        (mixed.merge_insert("id").when_matched_fail(), part([25]), "already has a row"),
        (mixed.merge_insert("id").when_matched_update_all("target.nmae = 1"), part([25]), "target"),
        (mixed.merge_insert("id"), part([25]), "would do nothing"),
    ]:
        with pytest.raises(lance_commit.InvalidInputError, match=says):
            builder.execute(data)
    assert mixed.version == version


@on_disk
@pytest.mark.parametrize("size", [3, 25_000])
def test_racing_upserts_insert_a_key_once(create, before_commit, size):
    table = create({"id": [-1], "by": ["nobody"]})
    before_commit(lambda: upsert(table).execute({"id": [1], "by": ["rival"]}))
    done = upsert(table).execute({"id": range(size), "by": ["us"] * size})
    assert (done.rows_inserted, done.rows_updated) == (size - 1, 1)
    assert table.to_table(["by"], "id = 1")[0].to_pylist() == ["us"]


@on_disk
def test_an_upsert_gets_past_constant_appends(create, before_commit, daemon):
    table = create({"id": [0], "by": ["nobody"]})
    unlisted = daemon.table(table.name)  # its appends do not list their keys
    before_commit(
        *[lambda: unlisted.append({"id": [-1]})] * (lance_commit.writing._draft.ATTEMPTS + 1)
    )
    done = upsert(table).execute({"id": [0, 1], "by": ["us", "us"]})
    assert done == Commit(lance_commit.writing._draft.ATTEMPTS + 3, 1, 1)
    assert table.to_table(filter="id >= 0").to_pydict() == {"id": [0, 1], "by": ["us", "us"]}


@on_disk
def test_an_upsert_passes_nothing_but_appends_of_other_keys(create, before_commit):
    table = create({"id": [0, 1], "by": ["nobody"] * 2})
    before_commit(lambda: table.append({"id": [2]}))
    assert upsert(table).execute({"id": [2], "by": ["us"]}).rows_updated == 1
    before_commit(lambda: table.append({"id": [3]}), lambda: upsert(table).execute({"id": [4]}))
    assert upsert(table).execute({"id": [4], "by": ["us"]}).rows_updated == 1
    before_commit(lambda: (table.delete("id = 0"), table.append({"id": [5]})))
    assert upsert(table).execute({"id": [1, 6], "by": ["us"] * 2}).rows_inserted == 1
    assert sorted(ids(table)) == [1, 2, 3, 4, 5, 6]


@on_disk
def test_keys_match_by_value_and_may_repeat_if_one_row_wins(create):
    table = create({"id": [0.0], "n": [0]})
    assert upsert(table).execute({"id": [-0.0], "n": [1]}).rows_updated == 1
    twice = {"id": [0.0, 0.0], "n": [1, 2]}
    assert table.merge_insert("id").when_not_matched_insert_all().execute(twice) == Commit(2)
    table.merge_insert("id").when_matched_update_all("source.n > target.n").execute(twice)
    assert table.to_table()["n"].to_pylist() == [2]
    documents = pa.table({"id": pa.array(['{"a": 1}'], pa.json_())})
    with pytest.raises(lance_commit.InvalidInputError, match="JSON"):
        upsert(create(documents)).execute(documents)


@on_disk
@pytest.mark.parametrize("moves", [False, True])
def test_members_that_the_input_lacks_keep_their_values(create, moves):
    meta = [{"a": 1, "b": "x"}, {"a": 2, "b": "y"}, None, {"a": 4, "b": "z"}]
    data = {"id": range(4), "meta": meta, "items": [[{"a": 1, "b": 2}]] * 4}
    table = create(data, track={"meta.a": "unassigned", "meta.b": "unassigned"})
    items = [[], [{"a": 5}, {"a": 6}], None]
    given = pa.table({"id": range(3), "meta": [{"a": 7}, None, {"a": 9}], "items": items})
    upsert(table).execute(given) if moves else table.update_columns(given, "id")
    found = table.to_table(order_by=["id"]).to_pydict()
    changed = [{"a": 7, "b": "x"}, {"a": None, "b": "y"}, {"a": 9, "b": None}]
    assert found["meta"] == [*changed, meta[3]]
    assert found["items"][:3] == [[], [{"a": 5, "b": None}, {"a": 6, "b": None}], None]
    assert sorted(ids(table, "is_assigned(meta.a)")) == [0, 1, 2]
    assert ids(table, "is_assigned(meta.b)") == []


@on_disk
def test_a_filter_counts_to_its_end(create):
    table = create({"id": [1, 2], "n": [1, 2]})
    for condition in ("id > 0 n = 2", "id > 0; n = 2", "id = 1) OR (true"):
        with pytest.raises(lance_commit.InvalidInputError):
            table.delete(condition)
    assert table.delete("id = 1 AND ')' = ')' -- one )").rows_deleted == 1


def test_a_conflict_redoes_the_work_and_removes_its_files(mixed, before_commit, objects):
    before = objects(mixed)
    before_commit(lambda: mixed.update({"price": "price + 1"}, "id = 14"))
    mixed.update({"price": "price + 2"}, "id = 14")
    assert mixed.to_table(["price"], "id = 14")[0].to_pylist() == [3]
    new = [path.split("/")[-2] for path in objects(mixed) if path not in before]
    assert (new.count("data"), new.count("_deletions")) == (2, 1)


def test_no_increment_is_lost(create):
    table = create({"id": [0, 1], "count": [0, 0]})
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: table.update({"count": "count + 1"}, "id = 1"), range(8)))
    assert by_id(table) == [{"id": 0, "count": 0}, {"id": 1, "count": 8}]


def test_update_columns_moves_no_row(mixed):
    mixed.delete("id IN (10, 13, 19)")
    names = pa.array(["x", None, "z"], pa.large_string())
    assert (
        mixed.update_columns(pa.table({"id": [25, 11, 99], "name": names}), "id").rows_updated == 2
    )
    mixed.update_columns({"_rowaddr": [1 << 32 | 4, 2], "tags": [["p"], ["q"]]})
    changes = {25: {"name": "x"}, 11: {"name": None}, 14: {"tags": ["p"]}, 2: {"tags": ["q"]}}
    expected = [row(i) | changes.get(i, {}) for i in range(ROWS) if i not in (10, 13, 19)]
    assert mixed.to_table().to_pylist() == expected
    for address in (1 << 32 | 3, 10, 9 << 32):
        with pytest.raises(lance_commit.ConflictError, match=f"no row at _rowaddr {address}"):
            mixed.update_columns({"_rowaddr": [address], "name": ["gone"]})


def test_add_columns(mixed):
    mixed.delete("id IN (0, 13, 14, 29)")
    live = ids(mixed)
    required = pa.schema([pa.field("position", pa.int64(), nullable=False)])
    mixed.add_columns({"loud": "upper(name)"})
    mixed.add_columns(lambda batch: {"twice": pc.multiply(batch["id"], 2)}, ["id"], batch_size=4)
    mixed.add_columns(pa.table({"position": range(len(live))}, required))
    mixed.add_columns(pa.field("empty", pa.string()))
    mixed.merge({"key": ["name 21", "name 1", "other"], "note": ["b", "a", "c"]}, "name", "key")
    assert mixed.to_table().to_pylist() == [
        row(i)
        | {"loud": row(i)["name"] and f"NAME {i}", "twice": 2 * i, "position": at, "empty": None}
        | {"note": {1: "a", 21: "b"}.get(i)}
        for at, i in enumerate(live)
    ]


@on_disk
def test_added_columns_must_fit(mixed, objects):
    before = objects(mixed)
    for transforms, says in [
        ({"x": range(ROWS - 1)}, "50 rows, but the new columns have 49"),
        ({"x": range(ROWS + 1)}, "50 rows, but the new columns have more"),
        (lambda batch: {"x": [1]}, "returned 1 rows for 10"),
        ({"name": "id"}, "name"),
    ]:
        with pytest.raises(lance_commit.InvalidInputError, match=says):
            mixed.add_columns(transforms)
    assert objects(mixed) == before


@on_disk
def test_alter_columns(mixed, objects):
    mixed.delete("id = 11")
    mixed.alter_columns({"path": "name", "name": "title"}, {"path": "id", "nullable": False})
    mixed.alter_columns({"path": "id", "data_type": pa.int16()})
    mixed.alter_columns({"path": "tags.item", "data_type": pa.binary()})
    mixed.alter_columns({"path": "tags.item", "nullable": False})
    mixed.drop_columns(["vector", "price"])
    assert mixed.schema.field("id") == pa.field("id", pa.int16(), nullable=False)
    assert mixed.to_table(filter="id = 22").to_pylist() == [
        {"id": 22, "title": "name 22", "tags": [b"t22"]}
    ]
    before = objects(mixed)
    for alteration, says in [
        ({"path": "title", "nullable": False}, '"title" has nulls'),
        ({"path": "title", "data_type": pa.int64()}, '"title": its values do not fit'),
        ({"path": "title", "nmae": "x"}, "nmae"),
    ]:
        with pytest.raises(lance_commit.InvalidInputError, match=says):
            mixed.alter_columns(alteration)
    assert objects(mixed) == before


@on_disk
def test_a_null_that_races_with_tightening_is_found(create, before_commit):
    table = create({"id": [1]})
    before_commit(lambda: table.append({"id": [None]}))
    with pytest.raises(lance_commit.InvalidInputError, match="has nulls"):
        table.alter_columns({"path": "id", "nullable": False})


def test_indices_and_compaction_across_views(create, stable):
    table = mixed_table(create, enable_stable_row_ids=stable)
    assert nearest(table, 19.9) == [20, 19, 21]
    table.create_index("vector", "IVF_FLAT", num_partitions=2)
    table.create_index("id", "BITMAP")
    table.create_index("price", "BTREE")
    table.create_index("name", "INVERTED", "words")

    def check(fragments):
        assert table.fragment_count == fragments
        live = {address >> 32 for address in table.to_table(["_rowaddr"])[0].to_pylist()}
        for name in ("vector_idx", "id_idx", "price_idx", "words"):
            covered = [
                i for s in table.list_indices() if s["name"] == name for i in s["fragment_ids"]
            ]
            assert sorted(i for i in covered if i in live) == sorted(live), name
        assert nearest(table, 19.9, fast_search=True) == [20, 19, 21]
        assert nearest(table, 19.9, filter="price > 2", prefilter=True) == [23, 24, 25]
        assert sorted(ids(table, full_text_query="8 18 28")) == [8, 18, 28]
        for condition, expected in [("id IN (5, 15, 25)", [5, 15, 25]), ("price = 0", [14])]:
            stats = []
            assert sorted(ids(table, condition, scan_stats_callback=stats.append)) == expected
            assert sum(each.index_comparisons for each in stats) > 0

    check(fragments=5)
    assert [s["name"] for s in table.list_indices()].count("vector_idx") == 1
    table.delete("id IN (9, 22)")
    table.append(part([50, 51], layout=2))
    with pytest.raises(lance_commit.UnsupportedError, match="optimize_indices"):
        ids(table, full_text_query="8")
    assert nearest(table, 50.1) == [50, 51, 49]
    table.optimize_indices()
    check(fragments=6)
    expected = by_id(table)
    table.compact()
    check(fragments=table.fragment_count if stable else 1)
    assert by_id(table) == expected


@on_disk
def test_an_index_on_a_column_of_mixed_layouts(create, stable):
    table = mixed_table(create, enable_stable_row_ids=stable, track={"name": "unassigned"})
    table.invalidate("name", "id != 24")
    wanted = "name IN ('name 1', 'name 11', 'name 21', 'name 41')"
    for kind in ("BTREE", "BITMAP"):
        table.create_index("name", kind, replace=True)
        assert ids(table, wanted) == [1, 11, 21, 41]
    assert ids(table, "is_assigned(name)") == [24]
    with pytest.raises(lance_commit.AlreadyExistsError, match="replace=True"):
        table.create_index("name", "BTREE")
    table.update({"id": "111"}, "id = 11")
    table.delete("id IN (20, 22, 23, 42, 43)")
    table.compact()
    assert sorted(ids(table, wanted)) == [1, 21, 41, 111]
    table.drop_index("name_idx")
    assert table.list_indices() == []


@on_disk
def test_compaction_respects_the_target_and_keeps_row_ids(create, stable):
    table = mixed_table(create, enable_stable_row_ids=stable)
    before, version = row_ids(table), table.version
    assert table.compact(target_rows_per_fragment=10) == Commit(version)
    table.delete("id IN (3, 4)")
    table.compact(target_rows_per_fragment=30)
    assert table.fragment_count == 2
    assert table.to_table().to_pylist() == rows(i for i in range(ROWS) if i not in (3, 4))
    assert (row_ids(table).items() <= before.items()) == stable


@on_disk
def test_compaction_does_not_undo_a_racing_delete(mixed, before_commit):
    before_commit(lambda: mixed.delete("id = 15"))
    mixed.compact()
    assert (mixed.fragment_count, ids(mixed)) == (1, [i for i in range(ROWS) if i != 15])


@on_disk
def test_changes_agree_with_lance_on_a_plain_table(create, stable, tmp_path):
    """The same steps, through the client and through pylance alone."""
    generator, first = random.Random(7), part(range(30))
    table = create(first, enable_stable_row_ids=stable, max_rows_per_file=8)
    plain = lance.write_dataset(first, tmp_path / "plain", max_rows_per_file=8)
    table.create_index("id", "BTREE")
    for step in range(24):
        where = f"id % {generator.randint(3, 9)} = {generator.randint(0, 2)}"
        data = part(generator.sample(range(60), 6))
        for each in (table, plain):
            match step % 4:
                case 0:
                    each.update({"name": f"'step {step}'"}, where)
                case 1:
                    upsert(each).execute(data)
                case 2:
                    each.delete(where)
                case 3:
                    upsert(each).execute(data.select(["id", "price"]))
        if step % 7 == 6:
            table.compact()
        theirs = lance.dataset(table.location)
        theirs.validate()
        expected = plain.to_table().sort_by("id").to_pylist()
        assert (
            by_id(table) == theirs.to_table(filter="id >= 0").sort_by("id").to_pylist() == expected
        )


@on_disk
@pytest.mark.parametrize("orders", [["ba", "ba"], ["ab", "ba"], ["b", "b"], ["b", "a"]])
def test_compaction_binds_columns_whatever_their_order_in_the_files(create, orders):
    table, values = (
        create(schema=pa.schema([("a", pa.int64()), ("b", pa.int64())])),
        {"a": 1, "b": 2},
    )
    for order in orders:
        table.append({name: [values[name]] for name in order})
    table.compact()
    assert table.fragment_count == 1
    expected = [
        {name: values[name] if name in order else None for name in "ab"} for order in orders
    ]
    assert table.to_table().to_pylist() == expected

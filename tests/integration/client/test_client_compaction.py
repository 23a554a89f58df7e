"""Compaction: the pages that it writes, the indices that it brings, and the writers beside it."""

import functools

import lance
import numpy as np
import pyarrow as pa
import pytest
from lance.file import LanceFileReader

import lance_commit
from lance_commit.writing import _compaction, _indices, _segments
from support.layouts import mixed_table

on_disk = pytest.mark.stores("disk")


def numbers(ids):
    ids = np.asarray(ids)
    vectors = pa.FixedSizeListArray.from_arrays(np.repeat(ids.astype("f4"), 4), 4)
    return pa.table({"id": ids, "text": [f"w{i}" for i in ids], "vector": vectors})


def ids(table, *args, **options):
    return sorted(table.to_table(["id"], *args, **options)["id"].to_pylist())


def fragment_ids(table):
    return list(table._current().view_by_fragment)


def pages(table):
    version = table._current()
    paths = [version.fragment(i).metadata.files[0].path for i in fragment_ids(table)]
    footers = [LanceFileReader(f"{table.location}/data/{path}").metadata() for path in paths]
    return [len(footer.columns[0].pages) for footer in footers]


def operations(table, after):
    return [entry["operation"] for entry in table.versions() if entry["version"] > after]


def indexed(create, **options):
    table = create(numbers(range(80)), max_rows_per_file=10, **options)
    table.create_index("id", "BTREE")
    table.create_index("text", "INVERTED")
    table.create_index("vector", "IVF_FLAT", num_partitions=2)
    return table


def check_searches(table, expected):
    """Every index covers every fragment once, and finds each row once."""
    live = fragment_ids(table)
    for name in {segment["name"] for segment in table.list_indices()}:
        covered = [i for s in table.list_indices() if s["name"] == name for i in s["fragment_ids"]]
        assert sorted(i for i in covered if i in live) == live, name
    near = {"column": "vector", "q": [0.0] * 4, "k": 200, "nprobes": 8}
    assert ids(table) == ids(table, "id >= 0") == expected
    assert ids(table, nearest=near, fast_search=True) == expected
    assert ids(table, full_text_query=" ".join(f"w{i}" for i in range(200))) == expected


@pytest.fixture
def rewrites(monkeypatch):
    """The groups that have been written."""
    written, by_lance = [], _compaction._by_lance

    def noted(change, fragments, target_rows):
        written.append([fragment["id"] for fragment in fragments])
        return by_lance(change, fragments, target_rows)

    monkeypatch.setattr(_compaction, "_by_lance", noted)
    return written


@on_disk
def test_small_fragments_are_encoded_anew_and_large_pages_are_copied(create):
    small = create({"id": range(2000)}, max_rows_per_file=20)
    large, across_views = (
        create({"id": range(3 << 18)}, max_rows_per_file=1 << 18),
        mixed_table(create),
    )
    for table in (small, large, across_views):
        table.compact()
    assert (pages(small), pages(large), pages(across_views)) == ([1], [3], [1])
    assert large.compact().version == 2


@on_disk
@pytest.mark.parametrize("target", [1 << 20, 100])
def test_a_page_copied_table_is_repaired_once(create, target):
    table = create({"id": range(1000)}, max_rows_per_file=20)
    lance.dataset(table.location).optimize.compact_files(compaction_mode="force_binary_copy")
    assert pages(table) == [50]
    version = table.compact(target).version
    assert set(pages(table)) == {1} and ids(table) == list(range(1000))
    assert table.compact(target).version == version


@on_disk
def test_a_repair_that_gains_nothing_is_not_committed(create, objects, monkeypatch):
    """Long values that compress well get small pages from any writer."""
    table = create({"id": range(100)})
    monkeypatch.setattr(_compaction._pages.Pages, "are_small", True)
    before = objects(table)
    assert table.compact().version == 1 and objects(table) == before


@on_disk
def test_chosen_groups(create):
    table = create({"id": range(60)}, max_rows_per_file=10)
    assert table.compact(groups=[[2, 0], [4], [5, 99]]).version == 2
    assert fragment_ids(table) == [1, 3, 5, 6, 7] and ids(table) == list(range(60))
    assert table.compact(groups=[[0, 2]]).version == table.compact(groups=[]).version == 2
    for groups in ([1, 3], [[1, 3], [3, 5]], [["1"]]):
        with pytest.raises(lance_commit.InvalidInputError, match="groups"):
            table.compact(groups=groups)


def test_the_indices_cover_the_new_fragments_in_the_same_commit(create, stable, warehouse):
    table = indexed(create, enable_stable_row_ids=stable)
    table.append(numbers(range(80, 100)), max_rows_per_file=10)
    table.delete("id = 3")
    version = table.version
    table.compact(groups=[[0, 1, 2, 3], [4, 5, 6, 7], [8, 9]])
    assert operations(table, version) == ["reserve_fragments", "rewrite"]
    check_searches(table, [i for i in range(100) if i != 3])
    table.compact()
    check_searches(table, [i for i in range(100) if i != 3])
    if not stable:  # segments that cover nothing any more are gone
        assert (table.fragment_count, len(table.list_indices())) == (1, 3)
    lance.dataset(table.location, storage_options=warehouse.storage_options).validate()


@on_disk
def test_racing_deletes_and_updates_cost_no_work(create, stable, before_commit, rewrites):
    table = indexed(create, enable_stable_row_ids=stable)

    def rivals():
        table.delete("id < 20 OR id = 33")
        table.update({"id": "id + 100", "text": "'w144'"}, "id = 44")

    before_commit(lambda: None, rivals)
    table.compact(20)
    assert sorted(i for group in rewrites for i in group) == list(range(8))
    check_searches(table, [*(i for i in range(20, 80) if i not in (33, 44)), 144])
    assert ids(table, "id = 44") == ids(table, full_text_query="w44") == []


@on_disk
def test_writers_that_race_a_compaction_do_their_work_once(create, stable, before_commit):
    table = indexed(create, enable_stable_row_ids=stable, track={"text": "assigned"})
    table.invalidate("text", "id IN (5, 50)")
    once = {"conflict_retries": 0}
    upsert = table.merge_insert("id").when_matched_update_all().when_not_matched_insert_all()
    for write in (
        lambda: table.delete("id % 10 = 7", **once),
        lambda: table.update({"id": "id"}, "id IN (5, 6)", **once),
        lambda: upsert.execute(numbers([50, 60, 90]), **once),
    ):
        before_commit(lambda: [table.compact(groups=[fragment_ids(table)]) for _ in range(2)])
        write()
    table.optimize_indices()
    check_searches(table, [*(i for i in range(80) if i % 10 != 7), 90])
    assert ids(table, "NOT is_assigned(text)") == [5]


@on_disk
def test_only_the_group_with_a_rewritten_column_is_done_again(
    create, stable, before_commit, rewrites
):
    table = indexed(create, enable_stable_row_ids=stable)
    before_commit(lambda: None, lambda: table.update_columns({"id": [3], "text": ["w150"]}, "id"))
    table.compact(40)
    assert sorted(rewrites)[-1] == [4, 5, 6, 7] and rewrites.count([4, 5, 6, 7]) == 1
    assert not {1, 2, 3, 4} & {*fragment_ids(table)}
    check_searches(table, list(range(80)))
    assert (ids(table, full_text_query="w3"), ids(table, full_text_query="w150")) == ([], [3])


@on_disk
@pytest.mark.parametrize("rival", ["replace", "drop", "create"])
def test_an_index_that_changes_meanwhile_costs_no_data_work(create, before_commit, rewrites, rival):
    table = indexed(create)
    change = {
        "replace": lambda: table.create_index("id", "BITMAP", replace=True),
        "drop": lambda: table.drop_index("id_idx"),
        "create": lambda: table.create_index("text", "BTREE", "exact"),
    }
    before_commit(lambda: None, change[rival])
    table.compact(groups=[range(8)])
    assert len(rewrites) == 1
    check_searches(table, list(range(80)))
    kinds = [s["index_details"]["type_url"] for s in table.list_indices() if s["name"] == "id_idx"]
    expected = {"replace": ["Bitmap"], "drop": [], "create": ["BTree"]}[rival]
    assert kinds == [f"/lance.table.{kind}IndexDetails" for kind in expected]


@on_disk
def test_an_index_is_not_replaced_in_part(create, before_commit):
    table = indexed(create)
    seen = table.version

    def rival():
        table.append(numbers(range(80, 100)), max_rows_per_file=10)
        table.compact(groups=[[8, 9]])

    before_commit(rival)
    table.create_index("id", "BITMAP", replace=True)
    assert operations(table, seen)[-2:] == ["rewrite", "create_index"]
    assert [s["name"] for s in table.list_indices()].count("id_idx") == 1


@on_disk
@pytest.mark.parametrize("exists", [False, True])
def test_an_index_build_that_loses_to_compaction_keeps_its_work(
    create, stable, before_commit, monkeypatch, exists
):
    table = indexed(create, enable_stable_row_ids=stable) if exists else None
    table = table or create(numbers(range(80)), max_rows_per_file=10, enable_stable_row_ids=stable)
    builds, build = [], _indices._build
    monkeypatch.setattr(_indices, "_build", lambda *given: builds.append(1) or build(*given))
    near = {"column": "vector", "q": [0.0] * 4, "k": 200, "nprobes": 8}

    def rivals(step):
        table.delete(f"id = {20 * step + 1}")
        table.compact(groups=[[2 * step, 2 * step + 1]])
        table.update_columns({"id": [75], "text": [f"w{150 + step}"]}, "id")

    for step, (column, kind) in enumerate(
        [("id", "BTREE"), ("vector", "IVF_FLAT"), ("text", "INVERTED")]
    ):
        before_commit(functools.partial(rivals, step))
        options = {"num_partitions": 2} if column == "vector" else {}
        table.create_index(column, kind, replace=True, **options)
    expected = [i for i in range(80) if i not in (1, 21, 41)]
    assert len(builds) == 3 and ids(table, nearest=near) == expected
    check_searches(table, expected)
    assert [ids(table, full_text_query=word) for word in ("w151", "w152")] == [[], [75]]


@pytest.mark.parametrize("by", ["optimize_indices", "the worker's call"])
def test_text_that_was_rewritten_in_place_is_found_once(create, by):
    table = create({"text": [f"w{i} fish" for i in range(9)]}, max_rows_per_file=3)
    table.create_index("text", "INVERTED")
    table.append({"text": ["w9 fish"]})
    table.optimize_indices()
    (later,) = [s["uuid"] for s in table.list_indices() if s["fragment_ids"] == [3]]
    table.update_columns({"_rowaddr": [2 << 32], "text": ["new fish"]})
    if by == "optimize_indices":
        table.optimize_indices()
    else:
        _segments.add(table._endpoint, "text_idx", [2], {})
    found = [len(table.to_table(full_text_query=word)) for word in ("fish", "w6", "new")]
    assert found == [10, 0, 1]
    segments = {s["uuid"] == later: s["fragment_ids"] for s in table.list_indices()}
    assert segments == {True: [3], False: [0, 1, 2]}

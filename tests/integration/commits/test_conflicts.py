"""Commits from an old read_version: the matrix, the row-level rebase, and false dates."""

import itertools

import pyarrow as pa
import pytest
from lance import LanceOperation as Op

from support import operations as ops
from support.manifests import Message, manifest_path
from support.operations import column, fill, numbered


def rows_with(ids, value):
    return numbered(0, 20).take(ids).set_column(1, "v", [[value] * len(ids)])


def overwrite(table, dataset, turn):
    return Op.Overwrite(dataset.schema, table.write_fragments(numbered(0, 1), mode="overwrite"))


# Each touches fragment 0, and where it changes rows, the one whose id is `turn`.
KINDS = {
    "append": lambda t, d, turn: Op.Append(t.write_fragments(numbered(8 + turn, 9 + turn))),
    "delete": lambda t, d, turn: ops.deletion(d, f"id = {turn}"),
    "rows": lambda t, d, turn: ops.upsert(d, rows_with([turn], -1)),
    "columns": lambda t, d, turn: ops.column_update(d, 0, {"id": [turn], "v": [-1]}),
    "overwrite": overwrite,
    "index": lambda t, d, turn: ops.new_index(d, "v"),
    "rewrite": lambda t, d, turn: ops.compaction(d),
    "merge": lambda t, d, turn: ops.new_column(d, f"w{turn}"),
    "project": lambda t, d, turn: ops.without_column(d, "s"),
    "restore": lambda t, d, turn: Op.Restore(1),
    "config": lambda t, d, turn: Op.UpdateConfig(config_updates=Op.UpdateMap({"k": str(turn)})),
    "replace": lambda t, d, turn: ops.replacement(t, d, 0, {"v": [turn] * 4}),
}

# A row is the late commit, a column the one that came first, in the same order.
# "." lands, "R" is refused as retryable, "X" is refused for good.
MATRIX = {
    "append": "....X....X..",
    "delete": "...RX.RR.X.R",
    "rows": "...RX.RR.X.R",
    "columns": ".RRRX.RR.X.R",
    "overwrite": "....R.......",
    "index": "....XRR..X.R",
    "rewrite": ".RRRXRRR.X.R",
    "merge": "..RRX.RRXX.R",
    "project": "....X..RRX..",
    "restore": "............",
    "config": "..........X.",
    "replace": "..RRXRRR.X.R",
}


@pytest.mark.stores("disk")
@pytest.mark.parametrize("first", KINDS)
def test_the_conflict_matrix(table, first):
    """The first commit is made by Lance itself, so its transaction is read as Lance writes it."""
    dataset = fill(table)
    prepared = {late: prepare(table, dataset, 1) for late, prepare in KINDS.items()}
    ops.commit_with_lance(table, KINDS[first](table, dataset, 0), 1)
    found = {}
    for late, op in prepared.items():
        reply = ops.send(table, op, 1, dry_run=True)
        found[late] = "."
        if reply.status != 200:
            error = reply.refused("conflict", 409, says="version 2")
            assert error["conflicting_version"] == 2
            found[late] = "R" if error["retryable"] else "X"
    assert found == {late: row[list(KINDS).index(first)] for late, row in MATRIX.items()}


def test_changes_to_different_fragments_all_land(table):
    dataset = fill(table, fragments=4, rows=2)
    for op in [
        ops.column_update(dataset, 0, {"id": [0], "v": [-1]}),
        ops.replacement(table, dataset, 1, {"v": [-2, -3]}),
        ops.deletion(dataset, "id in (4, 5)"),
        ops.upsert(dataset, rows_with([7], -7)),
    ]:
        ops.send(table, op, 1).ok()
    assert column(table, "v") == [-1, 10, -2, -3, 60, -7]


def test_a_later_version_can_rule_a_retry_out(table):
    dataset = fill(table)
    late = ops.deletion(dataset, "id = 0")
    ops.send(table, ops.compaction(dataset), 1).ok()
    table.commit("restore", version=1).ok()
    error = ops.send(table, late, 1).refused("conflict")
    assert (error["conflicting_version"], error["retryable"]) == (3, False)


@pytest.mark.parametrize(("theirs", "ours"), [*itertools.product(["array", "bitmap"], repeat=2)])
def test_deletes_of_different_rows_both_land(table, theirs, ours):
    count = 14000
    table.create({"id": range(count)})
    where = {"array": "id % 1000 = {}", "bitmap": "id % 2 = {}"}
    first = ops.deletion(table.open(), where[theirs].format(0))
    second = ops.deletion(table.open(), where[ours].format(1) + " and id > 1")
    assert [op.updated_fragments[0].deletion_file.file_type for op in (first, second)] == [
        theirs,
        ours,
    ]
    ops.commit_with_lance(table, first, 1)
    ops.send(table, second, 1).ok()
    expected = table.open(1).to_table(filter=f"not ({first.predicate} or {second.predicate})")
    assert column(table) == expected["id"].to_pylist()
    assert table.open().count_rows() == table.snapshot()["rows"] == len(expected)
    assert table.open().get_fragment(0).deletion_file().endswith(".bin")


@pytest.mark.parametrize("stable", [False, True])
def test_many_stale_deletes_and_updates_empty_a_fragment(table, stable):
    dataset = fill(table, enable_stable_row_ids=stable)
    prepared = [
        ops.deletion(dataset, "id = 0"),
        ops.upsert(dataset, rows_with([1], -1)),
        ops.upsert(dataset, rows_with([2, 5], -2)),
        ops.deletion(dataset, "id = 3"),
    ]
    for op, form in zip(prepared, ops.FORMS * 2, strict=True):
        ops.send(table, op, 1, form).ok()
    assert column(table, "v") == [-1, -2, 40, -2, 60, 70]
    assert [fragment["id"] for fragment in table.snapshot()["fragments"]] == [1, 2, 3]
    if stable:
        rows = table.open().to_table(columns=["id", "_rowid", "_row_last_updated_at_version"])
        assert rows["id"].to_pylist() == rows["_rowid"].to_pylist() == [4, 6, 7, 1, 2, 5]
        assert rows["_row_last_updated_at_version"].to_pylist() == [1, 1, 1, 3, 4, 4]


@pytest.mark.parametrize(("first", "late"), [*itertools.product(["delete", "rows"], repeat=2)])
def test_the_same_row_conflicts_and_names_the_version_that_took_it(table, first, late):
    dataset = fill(table)
    for kind, turn in ((first, 1), ("delete", 2), ("append", 0)):
        ops.send(table, KINDS[kind](table, dataset, turn), 1).ok()
    before = table.rows()
    error = ops.send(table, KINDS[late](table, dataset, 1), 1).refused("conflict", 409)
    assert (error["conflicting_version"], error["retryable"]) == (2, True)
    assert table.rows() == before


def test_removing_a_fragment_conflicts_with_an_update_of_its_rows(table):
    dataset = fill(table)
    ops.send(table, ops.upsert(dataset, rows_with([1], -1)), 1).ok()
    ops.send(table, ops.deletion(dataset, "id < 4"), 1).refused("conflict")
    ops.send(table, ops.upsert(dataset, rows_with([0, 1, 2, 3], -2)), 1).refused("conflict")


def test_plain_lance_rebases_over_a_rebased_commit(table):
    dataset = fill(table)
    for turn in (0, 1):
        ops.send(table, ops.deletion(dataset, f"id = {turn}"), 1).ok()
    dataset.delete("id = 2")
    assert column(table) == [3, 4, 5, 6, 7]


@pytest.mark.parametrize("form", ops.FORMS)
def test_merge_inserts_of_one_primary_key_conflict(table, form):
    key = pa.field("id", pa.int64(), False, {"lance-schema:unenforced-primary-key": "true"})
    schema = pa.schema([key, ("v", pa.int64())])
    table.create(pa.table({"id": [0], "v": [0]}, schema))
    first, same, other = (
        ops.upsert(table.open(), pa.table({"id": [id], "v": [v]}, schema))
        for id, v in ((1, 1), (1, 2), (2, 3))
    )
    ops.send(table, first, 1, form).ok()
    assert ops.send(table, same, 1, form).refused("conflict", says="primary key")["retryable"]
    ops.send(table, other, 1, form).ok()
    assert column(table, "v") == [0, 1, 3]


def test_a_nullable_column_is_added_to_a_busy_table(table):
    dataset = fill(table, fragments=3, rows=2, enable_stable_row_ids=True)
    merge = ops.new_column(dataset, "w")
    table.append(numbered(6, 7))
    ops.send(table, ops.deletion(dataset, "id < 3"), 1).ok()
    ops.send(table, merge, 1).ok()
    assert (column(table), column(table, "w")) == ([3, 4, 5, 6], [103, 104, 105, None])


def test_a_merge_that_does_more_than_add_does_not_pass_an_append(table):
    schema = fill(table, fragments=1).schema
    (fragment,) = table.snapshot()["fragments"]
    table.append(numbered(4, 5))
    cast = pa.field("v", pa.string())
    required = pa.field("w", pa.string(), nullable=False)
    for field, after in ((cast, schema.set(1, cast)), (required, schema.append(required))):
        file = {"path": table.write_file(pa.table([list("abcd")], schema=pa.schema([field])))}
        merged = fragment | {"files": [*fragment["files"], file]}
        reply = table.commit("merge", read_version=1, schema=after, fragments=[merged])
        assert reply.refused("conflict")["retryable"]


def test_an_update_of_a_column_that_was_dropped_conflicts(table):
    late = ops.column_update(fill(table), 0, {"id": [1], "s": ["new"]})
    table.commit("project", drop=["s"]).ok()
    assert ops.send(table, late, 1).refused("conflict", says="dropped")["conflicting_version"] == 2


def test_an_index_does_not_cover_values_that_changed_while_it_was_built(table):
    dataset = fill(table)
    index = ops.new_index(dataset, "v")
    ops.send(table, ops.column_update(dataset, 0, {"id": [1], "v": [-1]}), 1).ok()
    ops.send(table, index, 1).ok()
    assert ops.coverage(table.open()) == {"v_idx": {1}}
    assert table.open().count_rows("v = -1") == 1


def test_a_read_version_that_was_cleaned_up_is_a_retryable_conflict(table, start_daemon):
    daemon = start_daemon(warehouse=table.warehouse)
    late = ops.deletion(fill(table), "id = 0")
    for start in (8, 9):
        table.append(numbered(start, start + 1))
    table.warehouse.delete(manifest_path(table, 2))
    assert ops.send(daemon.table(table.id), late, 1).refused("conflict", says="cleaned")[
        "retryable"
    ]


def test_a_version_whose_operation_is_unknown_conflicts(table):
    late = ops.deletion(fill(table), "id = 0")

    def disguise(file):
        file.transaction = Message()
        file.transaction[190] = b""

    ops.forge(table, disguise)
    assert ops.send(table, late, 1).refused("conflict")["conflicting_version"] == 2
    table.append(numbered(8, 9))


EARLIER = ["delete", "rows", "columns", "rewrite", "merge", "replace"]


@pytest.mark.stores("disk")
@pytest.mark.parametrize("first", EARLIER)
@pytest.mark.parametrize("late", ["delete", "rows", "other columns", "rewrite", "merge"])
def test_a_falsely_dated_request_undoes_nothing(table, first, late):
    """It was prepared on version 2 but claims version 3. It may land, if both changes hold."""
    fill(table, enable_stable_row_ids=True)
    # With `v` in a file of its own, an old fragment looks like one that brings a new file.
    ops.send(table, ops.column_update(table.open(), 0, {"id": [3], "v": [33]}), 1).ok()
    dataset = table.open()
    if late == "other columns":
        op = ops.column_update(dataset, 0, {"id": [1], "s": ["new"]})
    else:
        op = KINDS[late](table, dataset, 1)
    ops.send(table, KINDS[first](table, dataset, 0), 2).ok()
    before = table.rows("id")

    requests = [ops.json_form(op)]
    if late == "other columns":
        requests.append(("update", {"updated_fragments": op.updated_fragments}))
    if late == "merge":
        requests.append(("merge", {"schema": op.schema.to_pyarrow(), "fragments": op.fragments}))
    for name, keys in requests:
        reply = table.commit(name, read_version=3, **keys)
        if reply.status == 200:
            break
        assert reply.status in (400, 409), reply
        assert table.rows("id") == before
    untouched = [row for row in before if row["id"] != 1]
    after = [row for row in table.rows("id") if row["id"] != 1]
    assert [{name: row.get(name, "lost") for name in before[0]} for row in after] == untouched
    table.open().validate()


@pytest.mark.parametrize(("rewritten", "lands"), [("v", True), ("id", False)])
def test_an_insert_by_key_passes_a_rewrite_of_other_columns(disk_daemon, rewritten, lands):
    table = disk_daemon.table()
    table.write_dataset({"id": [1], "v": [1]})
    keys = {"field_ids": [0], "exact": [7]}
    inserted = table.write_fragments({"id": [7], "v": [7]})
    values = pa.table({"_rowid": pa.array([0], pa.uint64()), rewritten: [7]})
    fragment, fields = table.open().get_fragment(0).update_columns(values)
    table.commit(
        "update", read_version=1, updated_fragments=[fragment], fields_modified=fields
    ).ok()
    reply = table.commit("update", read_version=1, new_fragments=inserted, inserted_rows=keys)
    if lands:
        reply.ok()
    else:
        reply.refused("conflict", says="primary key")

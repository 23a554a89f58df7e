"""Casts, new columns and backfills redo only what others have changed, and land beside them."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pyarrow.compute as pc
import pytest

import lance_commit
from lance_commit.writing import _backfill
from lance_commit.writing._files import Files

pytestmark = pytest.mark.stores("disk")


def doubled(batch):
    return pc.multiply(batch["n"], 2)


def each_id(**columns):
    return {"id": list(range(60)), **{name: [*map(f, range(60))] for name, f in columns.items()}}


# The work, and what must hold of each row afterwards.
WORK = {
    "cast": (
        lambda t: t.alter_columns({"path": "n", "data_type": pa.float64()}),
        lambda row: isinstance(row["n"], float),
    ),
    "function": (
        lambda t: t.add_columns(lambda batch: {"new": doubled(batch)}, ["n"]),
        lambda row: row["new"] == 2 * row["n"],
    ),
    "sql": (lambda t: t.add_columns({"new": "N * 2"}), lambda row: row["new"] == 2 * row["n"]),
    "join": (
        lambda t: t.merge(each_id(new=lambda i: -i), "id"),
        lambda row: row["new"] == -row["id"],
    ),
    "update_columns": (
        lambda t: t.update_columns(each_id(out=lambda i: -i), "id"),
        lambda row: row["out"] == -row["id"],
    ),
    "backfill": (
        lambda t: t.backfill("out", doubled, read_columns=["n"]),
        lambda row: row["out"] == 2 * row["n"],
    ),
    "require": (
        lambda t: t.alter_columns({"path": "n", "nullable": False}),
        lambda row: row["n"] is not None,
    ),
}


@pytest.fixture
def forty(create, monkeypatch):
    monkeypatch.setattr(_backfill, "_SEPARATE_FRAGMENTS_MAX", 0)  # one commit for all fragments
    data = {"id": range(40), "n": range(40), "other": [0] * 40, "out": pa.nulls(40, pa.int64())}
    return create(data, max_rows_per_file=10, track={"out": "unassigned"})


@pytest.fixture
def written(monkeypatch):
    """The rows of each file that has been written."""
    rows, write_one = [], Files.write_one

    def noted(*arguments):
        file = write_one(*arguments)
        rows.append(file.rows)
        return file

    monkeypatch.setattr(Files, "write_one", noted)
    return rows


def data_files(table):
    versions = (table.checkout_version(each["version"])._current() for each in table.versions())
    fragments = (v.fragment(i).metadata for v in versions for i in v.view_by_fragment)
    return {file.path for fragment in fragments for file in fragment.files}


@pytest.mark.parametrize("kind", WORK)
def test_only_new_fragments_are_written_again(forty, before_commit, written, objects, kind):
    work, holds = WORK[kind]

    def rivals():
        forty.update({"n": "n + 100"}, "id IN (3, 15)", invalidate=["out"])
        forty.delete("id >= 30 OR id = 7")
        forty.update_columns({"id": [25], "other": [1]}, "id")
        written.clear()

    before_commit(rivals)
    done = work(forty)
    assert written == ([] if kind == "require" else [2])
    rows = forty.to_table().sort_by("id").to_pylist()
    expected = [(i, i + 100 * (i in (3, 15)), int(i == 25)) for i in range(30) if i != 7]
    assert [(row["id"], row["n"], row["other"]) for row in rows] == expected
    assert all(map(holds, rows)) and done.rows_updated in (0, 29)
    stored = {path.rsplit("/", 1)[1] for path in objects(forty) if "/data/" in path}
    assert stored == data_files(forty)


@pytest.mark.parametrize("kind", WORK)
def test_a_fragment_whose_source_column_changed_is_done_again(forty, before_commit, kind):
    work, holds = WORK[kind]
    edit = {"id": [15], "n": [None if kind == "require" else 500]}
    before_commit(lambda: forty.update_columns(edit, "id", invalidate=["out"]))
    if kind == "require":
        with pytest.raises(lance_commit.InvalidInputError, match="has nulls"):
            work(forty)
        return
    work(forty)
    rows = forty.to_table().sort_by("id").to_pylist()
    assert rows[15]["n"] == 500 and len(rows) == 40 and all(map(holds, rows))


def test_values_that_depend_on_other_fragments_are_all_computed_again(forty, before_commit):
    before_commit(lambda: forty.update({"n": "-1"}, "id = 0"))
    forty.add_columns({"place": "_rowoffset"})
    assert forty.to_table()["place"].to_pylist() == list(range(40))


def test_a_stale_value_costs_a_backfill_only_its_own_fragment(forty, before_commit):
    seen = []
    before_commit(lambda: forty.invalidate("out", "id = 15"))
    forty.backfill("out", lambda batch: seen.extend(batch["id"].to_pylist()) or doubled(batch))
    assert seen == [*range(40), *range(10, 20)]
    assert forty.count_rows("is_assigned(out) AND out = 2 * n") == 40


def test_a_backfill_gives_no_value_to_a_row_that_has_left_its_filter(forty, before_commit):
    before_commit(lambda: forty.update_columns({"id": [5], "other": [1]}, "id"))
    assert forty.backfill("out", doubled, where="other = 0").rows_updated == 39
    assert forty.to_table(filter="out IS NULL")["id"].to_pylist() == [5]


@pytest.mark.parametrize("kind", ["cast", "function", "update_columns", "backfill"])
def test_it_lands_although_a_writer_gets_in_before_every_commit(db, forty, monkeypatch, kind):
    """The rival is given all the time it needs, unless the daemon holds it."""
    work, holds = WORK[kind]
    endpoint, ours = lance_commit.reading._version.Endpoint, threading.current_thread()
    rival, commit, updates, is_held = db.open_table(forty.name), endpoint.commit, [], []

    def update(row):
        return rival.update({"other": "other + 1"}, f"id = {row}")

    def late_commit(self, body, key):
        if threading.current_thread() is ours and len(updates) < 39:
            updates.append(pool.submit(update, len(updates)))
            if not is_held:
                updates[-1].result()
            is_held[:] = [True] if body.get("hold_writers") else []
        return commit(self, body, key)

    monkeypatch.setattr(endpoint, "commit", late_commit)
    with ThreadPoolExecutor(4) as pool:
        work(forty)
    rows = forty.to_table().to_pylist()
    assert all(map(holds, rows)) and len(updates) < 20
    assert sum(row["other"] for row in rows) == sum(u.result().rows_updated for u in updates)

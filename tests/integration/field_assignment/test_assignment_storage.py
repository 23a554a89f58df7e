"""What field assignment stores, who touches it, and what Lance releases make of it."""

import random
import subprocess

import lance
import pytest

from support.assignment import (
    FEATURE,
    append,
    ask,
    assigned_ids,
    create_tracked,
    deletion,
    documents,
    matching,
    roaring,
)
from support.proxy import FaultProxy

ROWS = 6000


def state_objects(table):
    return {path for path in table.objects() if path.startswith("_field_assignments/")}


def scatter(table, fragments, **keys):
    """Invalidates so many rows that each fragment's bitmap is too large for the root."""
    rows = {f: roaring(random.Random(f).sample(range(1, ROWS), ROWS // 2)) for f in fragments}
    table.commit("invalidate", field="vec", rows=rows, **keys).ok()


def create_with_large_root(table):
    """Fragments 0 and 1 have bitmap objects, and the root is too large for the manifest."""
    create_tracked(table, fragments=14, rows=ROWS)
    scatter(table, [0, 1])
    older = state_objects(table)
    scatter(table, range(2, 14))
    (root,) = state_objects(table) - older
    bitmap = next(path for path in older if "/bitmaps/2/1/" in path)
    return root, bitmap


def count(table, **query):
    return ask(table, "is_assigned(vec)", query, count_only=True)


def test_a_one_row_change_rewrites_no_other_bitmap(table):
    create_tracked(table, fragments=4, rows=ROWS)
    table.commit("track", field="text", initial="assigned").ok()
    scatter(table, range(4))
    before = state_objects(table)
    assert sum("/bitmaps/" in path for path in before) == 4

    table.commit("invalidate", field="vec", rows={"2": [0]}).ok()
    bitmap, root = sorted(state_objects(table) - before)
    assert bitmap.startswith("_field_assignments/bitmaps/2/2/")
    assert root.startswith("_field_assignments/roots/2/")
    assert len(table.warehouse.read(f"{table.path}/{root}")) < 1000
    assert count(table).ok()["count"] == 2 * ROWS - 1

    before = state_objects(table)
    table.commit("invalidate", field="vec", rows={"2": [0]}).ok()
    table.commit("delete", **deletion(table, 1, f"id = {ROWS}")).ok()
    table.commit("delete", read_version=table.version, deleted_fragment_ids=[3]).ok()
    table.commit("project", rename={"text": "body"}).ok()
    append(table, documents([-1], ["id"]))
    assert state_objects(table) == before
    assert count(table).ok()["count"] == 3 * ROWS // 2 - 2


@pytest.mark.stores("s3")
def test_reads_touch_no_assignment_object(table, s3, start_daemon):
    create_with_large_root(table)
    with FaultProxy(s3.endpoint) as proxy:
        watched = s3.through(proxy.endpoint)
        cold = start_daemon(warehouse=table.warehouse, env=watched.env)
        table.client, table.storage_options = cold.client, watched.storage_options
        requests = proxy.record()

        def touched():
            return [each.target for each in requests if "_field_assignments" in each.target]

        assert table.snapshot()["rows"] == table.open().to_table().num_rows == 14 * ROWS
        table.history()
        table.client.get(table.route("view"), table.headers()).ok()
        assert any("/data/" in each.target for each in requests)
        assert touched() == []
        for _ in range(2):
            assert count(table).ok()["count"] == 7 * ROWS
            assert len(touched()) == 3
        cold.stop()


@pytest.mark.stores("disk")
def test_a_missing_or_damaged_object_is_an_error(table):
    root, bitmap = create_with_large_root(table)
    for path in (root, bitmap):
        location = f"{table.path}/{path}"
        good = table.warehouse.read(location)
        flipped = good[:-1] + bytes([good[-1] ^ 1])
        for damaged in (None, b"", good[:-1], good + b"\0", flipped):
            if damaged is None:
                table.warehouse.delete(location)
            else:
                table.warehouse.write(location, damaged)
            assert count(table).refused("table_damaged", 409, path)["field"] == "vec"
            table.commit("invalidate", field="vec", rows={"1": [0]}).refused(
                "table_damaged", 409, path
            )
        table.warehouse.write(location, good)
    assert count(table).ok()["count"] == 7 * ROWS

    table.warehouse.delete(f"{table.path}/_field_assignments")
    assert table.snapshot()["rows"] == 14 * ROWS
    table.commit("untrack", field="vec").ok()


def test_a_branch_shares_its_parents_state_and_then_parts_from_it(table):
    create_tracked(table, fragments=2, rows=ROWS)
    scatter(table, [0, 1])
    shared = matching(table, "is_assigned(vec)")
    table.client.post(table.route("branches/create"), {"name": "dev"}, table.headers()).ok()
    table.commit("invalidate", branch="dev", field="vec", rows={"1": [0]}).ok()
    on_branch = matching(table, "is_assigned(vec)", query={"branch": "dev"})
    assert on_branch == [row for row in shared if row != (1, 0)]
    assert matching(table, "is_assigned(vec)") == shared


def test_lance_reads_a_tracked_table_and_cannot_write_until_tracking_ends(table):
    table.write_dataset(documents(range(4)))
    table.commit("track", field="vec", initial="assigned").refused(
        "unsupported_feature", 406, "256"
    )
    table.features = FEATURE
    table.commit("track", field="vec", initial="assigned").ok()
    table.commit("invalidate", field="vec", rows={"0": [1]}).ok()
    assert table.rows("id") == documents(range(4)).to_pylist()

    for write in (
        lambda: table.write_dataset(documents([9]), mode="append"),
        lambda: table.write_dataset(documents([9]), mode="overwrite"),
        lambda: table.open().delete("id = 0"),
        lambda: table.open().update({"vec": "0.0"}),
        lambda: table.open().drop_columns(["text"]),
        lambda: table.open().update_config({"a": "b"}),
    ):
        with pytest.raises((OSError, ValueError), match=r"(?i)flags|cannot be written"):
            write()
    assert (table.version, assigned_ids(table)) == (3, [0, 2, 3])

    table.commit("untrack", field="vec").ok()
    table.features = ""
    table.write_dataset(documents([4]), mode="append")
    assert table.snapshot()["rows"] == 5
    table.commit("restore", version=3).refused("unsupported_feature", 406, FEATURE)
    table.features = FEATURE
    table.commit("restore", version=3).ok()
    assert assigned_ids(table) == [0, 2, 3]


@pytest.mark.stores("disk")
def test_a_lance_writer_that_opened_the_table_before_tracking_is_refused(table):
    table.write_dataset(documents(range(4)))
    early = table.open()
    table.features = FEATURE
    table.commit("track", field="vec", initial="assigned").ok()
    with pytest.raises((OSError, ValueError), match=r"(?i)flags|cannot be written"):
        early.insert(documents([9]))
    assert assigned_ids(table) == [0, 1, 2, 3]


@pytest.mark.stores("disk")
def test_bit_256_outlasts_tracking_if_file_versions_are_mixed(table):
    create_tracked(table)
    table.commit("append", files=[table.write_file(documents([8]), "2.1")]).ok()
    table.commit("project", drop=["vec"]).ok()
    table.features = ""
    table.write_dataset(documents([9], ["id", "text"]), mode="append")
    assert lance.dataset(table.location).to_table().num_rows == 10


OLD_CLIENT = """
import sys, lance, pyarrow as pa
row = pa.table({"id": [9]})
for name, act in [
    ("read", lambda: lance.dataset(sys.argv[1]).to_table()),
    ("append", lambda: lance.write_dataset(row, sys.argv[1], mode="append")),
    ("overwrite", lambda: lance.write_dataset(row, sys.argv[1], mode="overwrite")),
]:
    try:
        act()
        print(name, "works")
    except (OSError, ValueError) as error:
        print(name, "refused" if "Flags: 256" in str(error) else error)
"""


@pytest.mark.stores("disk")
def test_the_oldest_lance_neither_reads_nor_writes(table, old_python):
    def attempt():
        command = [old_python, "-c", OLD_CLIENT, table.location]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout

    table.features = FEATURE
    track = [{"field": "vec", "initial": "assigned"}]
    table.create(documents(range(4)), data_storage_version="2.0", track=track)
    assert attempt().splitlines() == ["read refused", "append refused", "overwrite refused"]
    table.commit("untrack", field="vec").ok()
    assert attempt().splitlines() == ["read works", "append works", "overwrite works"]

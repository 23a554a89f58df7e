"""Reads and changes of rows that lie scattered over many fragments."""

import collections
import os

import numpy as np
import pyarrow as pa
import pytest

import lance_commit
from support.layouts import ids
from support.proxy import FaultProxy

on_disk = pytest.mark.stores("disk")

EACH = 6
UNASSIGNED = "NOT is_assigned(value)"


def spread(create, fragments=20, name=None, blob=None, **options):
    """Each fragment has lost its first row, and its second is unassigned."""
    numbers = range(fragments * EACH)
    data = {"id": numbers, "value": numbers, "name": pa.array(map(str, numbers), name)}
    data["vector"] = pa.array([[i, 0] for i in numbers], pa.list_(pa.float32(), 2))
    data |= {"blob": blob} if blob else {}
    table = create(data, max_rows_per_file=EACH, track={"value": "assigned"}, **options)
    table.delete(f"id % {EACH} = 0")
    table.invalidate("value", f"id % {EACH} = 1")
    return table


def listing(column, numbers):
    return f"{column} IN ({', '.join(map(str, numbers))})"


def address(number):
    return number // EACH << 32 | number % EACH


@on_disk
@pytest.mark.parametrize("name", [pa.string(), pa.dictionary(pa.int16(), pa.string())])
def test_deleted_rows_stay_deleted_for_every_later_read(create, stable, name):
    table = spread(create, name=name, enable_stable_row_ids=stable)
    table.create_index("id", "BTREE")
    table.update({"id": "id"}, "id = 7")
    live = [i for i in range(20 * EACH) if i % EACH and i != 7] + [7]
    snapshot = table.checkout_version()
    found = snapshot.to_table(["id", "name"], UNASSIGNED).to_pylist()
    assert found == [{"id": i, "name": str(i)} for i in live if i % EACH == 1]
    assert ids(snapshot, "is_assigned(value)", offset=3) == [i for i in live if i % EACH > 1][3:]
    assert ids(snapshot) == live
    assert ids(snapshot, "id <= 6") == [1, 2, 3, 4, 5]
    assert ids(snapshot, nearest={"column": "vector", "q": [12.1, 0], "k": 2}) == [13, 11]


@on_disk
@pytest.mark.parametrize("column", ["_rowaddr", "_rowid"])
def test_a_long_list_of_addresses_means_what_it_does_to_lance(create, stable, column):
    table = spread(create, enable_stable_row_ids=stable)
    table.update({"id": "id"}, "id = 8")
    name = int if stable and column == "_rowid" else address
    named = [name(i) for i in reversed(range(20 * EACH)) if i % 17]
    where = listing(column, [*named, named[0], 5000, 77 << 32])
    rows = table.to_table(["id", column]).to_pylist()
    expected = sorted(row["id"] for row in rows if row[column] in named)
    assert len(expected) > 90
    assert sorted(ids(table, where)) == expected
    assert table.count_rows(where) == len(expected)
    # Without prefilter, a search ranks first.
    assert ids(table, where, nearest={"column": "vector", "q": [16.9, 0], "k": 2}) == [16]
    assert table.update({"value": "-1"}, where).rows_updated == len(expected)
    assert sorted(ids(table, "value = -1")) == expected
    assert sorted(ids(table)) == sorted(row["id"] for row in rows)
    for broken in (where[:-1] + ",,1)", where + " id"):
        with pytest.raises(lance_commit.InvalidInputError):
            ids(table, broken)


@on_disk
def test_row_offsets_count_only_live_rows(create):
    table = spread(create)
    live = ids(table)
    found = table.to_table({"id": "id", "at": "_RowOffset"}, UNASSIGNED).to_pylist()
    assert found == [{"id": i, "at": live.index(i)} for i in live if i % EACH == 1]
    table.update({"value": "CAST(`_rowoffset` AS BIGINT)"}, "id >= 0")
    assert table.to_table(["value"])["value"].to_pylist() == list(range(len(live)))


@on_disk
def test_row_offsets_are_refused_over_mixed_layouts(mixed):
    before = mixed.version
    for call in (
        lambda: mixed.to_table({"at": "_rowoffset"}),
        lambda: mixed.count_rows("_rowoffset = 9"),
        lambda: mixed.delete("_rowoffset = 9"),
        lambda: mixed.update({"id": "CAST(_rowoffset AS BIGINT)"}),
        lambda: mixed.add_columns({"at": "_rowoffset"}),
    ):
        with pytest.raises(lance_commit.UnsupportedError, match="_rowoffset"):
            call()
    assert mixed.version == before
    assert mixed.count_rows("name = '_rowoffset'") == 0


@on_disk
def test_more_addresses_than_one_request_holds(create):
    table = create({"v": np.zeros(6_500_000, np.int8)}, max_rows_per_file=6_500_000)
    addresses = np.arange(0, 6_500_000, 16, dtype=np.uint64)  # 1.08 MB as a row map
    values = {"_rowaddr": addresses, "v": np.ones(len(addresses), np.int8)}
    assert table.update_columns(values).rows_updated == len(addresses)
    found = table.to_table(["_rowaddr"], "v = 1")["_rowaddr"]
    assert np.array_equal(found, addresses)


@pytest.mark.parametrize(
    ("options", "skipped"),
    [
        ({"AWS_ENDPOINT_URL": "http://store"}, True),
        ({"endpoint": "https://store"}, False),
        ({"dynamodb_endpoint": "http://other"}, False),
        ({"aws_endpoint": "http://store", "sts_endpoint": "https://other"}, False),
    ],
)
def test_certificates_are_loaded_wherever_tls_may_be_used(options, skipped):
    given = lance_commit.protocol._storage.options_for_lance(options)
    assert ("disable_system_certificates" in given) == skipped


@on_disk
@pytest.mark.parametrize("storage", ["legacy", "2.2"])
def test_values_go_only_to_live_addresses(create, storage):
    table = create({"id": range(3)}, data_storage_version={"legacy": "0.1"}.get(storage, storage))
    table.delete("id = 1")
    for gone in (1, 3, 1 << 32):
        with pytest.raises(lance_commit.ConflictError, match=f"no row at _rowaddr {gone}:"):
            table.update_columns({"_rowaddr": pa.array([0, gone], pa.uint64()), "id": [7, 8]})


@on_disk
@pytest.mark.parametrize("limit", ["_SENT_FRAGMENTS_MAX", "_SENT_ROWS_MAX"])
def test_a_large_change_brings_its_own_deletion_files(
    create, objects, before_commit, monkeypatch, limit
):
    table = spread(create, fragments=3)
    before = objects(table)
    monkeypatch.setattr(lance_commit.writing._update_rows, limit, 1)

    def new_files():
        return sorted(path.split("/")[-2] for path in objects(table) if path not in before)

    def rival():
        assert new_files().count("_deletions") == 2
        table.delete("id = 2")

    before_commit(rival)
    assert table.update({"id": "-id"}, "id = 2 OR id = 8 OR id > 12").rows_updated == 6
    assert ids(table) == [1, 3, 4, 5, 7, 9, 10, 11, -8, *range(-13, -18, -1)]
    assert (new_files().count("_deletions"), new_files().count("data")) == (2, 1)


@pytest.mark.stores("s3")
def test_deletion_files_are_left_unread_and_small_files_come_whole(create, daemon, s3):
    fragments, wide = 84, 70_000  # more than Lance would read of a file's end
    blobs = [os.urandom(wide) if i % EACH == 5 else b"" for i in range(fragments * EACH)]
    name = spread(create, fragments, blob=blobs).name
    expected = list(range(1, fragments * EACH, EACH))

    def reads_per_file(read):
        requests = proxy.record()
        assert read() == expected
        assert not [request for request in requests if "/_deletions/" in request.target]
        reads = collections.Counter(r.target for r in requests if "/data/" in r.target)
        return collections.Counter(reads.values())

    with FaultProxy(s3.endpoint) as proxy:
        options = s3.through(proxy.endpoint).storage_options
        table = lance_commit.connect(daemon.url, storage_options=options).open_table(name)
        assert reads_per_file(lambda: ids(table, UNASSIGNED)) == {3: 64, 1: fragments - 64}
        listed = listing("_rowid", map(address, [*expected, *range(0, fragments * EACH, EACH)]))
        assert reads_per_file(lambda: ids(table, listed)) == {1: fragments}

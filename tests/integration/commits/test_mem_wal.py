"""Tables with Lance's write-ahead log."""

import uuid

import lance
import pyarrow as pa
import pytest
from lance import LanceOperation as Op
from lance.mem_wal import CompactedSsTable

from support import operations as ops
from support.doors import send
from support.maintenance import age, assert_sound, sweep, versions
from support.manifests import ManifestFile, manifest_path, publish, take_back
from support.namespace import ManagedDataset

pytestmark = pytest.mark.stores("disk")
each_door = pytest.mark.parametrize("door", ["protobuf", "staged"])

KEY = pa.field("id", pa.int64(), False, {"lance-schema:unenforced-primary-key": "true"})
SHARD, OTHER_SHARD = str(uuid.UUID(int=1)), str(uuid.UUID(int=2))


def rows(*ids):
    return pa.table({"id": ids, "v": ids}, pa.schema([KEY, ("v", pa.int64())]))


@pytest.fixture
def logged(daemon):
    """Version 3: two rows, the index v_idx and a MemWAL."""
    dataset = ManagedDataset(daemon)
    dataset.write(rows(1, 2)).create_scalar_index("v", "BTREE")
    dataset.open().initialize_mem_wal()
    return dataset


def wal_id(table):
    return table.open().mem_wal_index_details()["dir_id"]


def advance(table, generation, shard=SHARD):
    return Op.UpdateMemWalState([CompactedSsTable(shard, generation)], wal_id(table))


def details(file):
    (index,) = [each for each in file.indices.all(1) if each[3] == b"__lance_mem_wal"]
    return index.one(6).one(2)


def stored(table):
    return details(ManifestFile(table.warehouse.read(manifest_path(table, table.version))))


def progress(table):
    return {str(uuid.UUID(bytes=each.one(1)[1])): each[2] for each in stored(table).all(9)}


def upsert(dataset, generation, *ids):
    builder = dataset.merge_insert("id").when_matched_update_all().when_not_matched_insert_all()
    done = [CompactedSsTable(SHARD, generation)]
    builder.mark_sstables_as_compacted(done, dataset.mem_wal_index_details()["dir_id"])
    return builder.execute_uncommitted(rows(*ids))[0]


@each_door
def test_progress_is_recorded_as_lance_records_it(logged, door):
    table = logged.table
    before = table.open().mem_wal_index_details()
    send(table, advance(table, 1), 3, door).ok()
    send(table, advance(table, 5, OTHER_SHARD), 4, door).ok()
    send(table, advance(table, 2), 5, door).ok()

    assert progress(table) == {SHARD: 2, OTHER_SHARD: 5}
    assert table.open().mem_wal_index_details() == before
    assert table.history()["versions"][0]["operation"] == "update_mem_wal_state"
    with pytest.raises(OSError, match="recorded generation 2"):
        ops.commit_with_lance(table, advance(table, 2), 6)
    assert ops.column(table) == [1, 2]


@each_door
def test_an_update_records_its_rows_and_their_progress_together(logged, door):
    table = logged.table
    send(table, upsert(table.open(), 1, 2, 3).operation, 3, door).ok()
    assert (ops.column(table), progress(table)) == ([1, 2, 3], {SHARD: 1})


def test_of_two_compactors_one_wins_and_other_writers_pass(logged):
    table = logged.table
    first, second = (ops.protobuf_form(table, advance(table, 1), 3) for _ in range(2))
    late_rows = ops.protobuf_form(table, upsert(table.open(), 1, 7).operation, 3)
    ops.post_protobuf(table, first).ok()
    for late in (second, late_rows):
        assert not ops.post_protobuf(table, late).refused("conflict", says="already")["retryable"]
    table.append(rows(3), read_version=3)
    table.commit("delete", read_version=3, deleted_rows={"0": [0]}).ok()
    assert (ops.column(table), progress(table)) == ([2, 3], {SHARD: 1})


def test_progress_needs_the_tables_own_log(logged, table):
    encoded = ops.protobuf_form(logged.table, advance(logged.table, 1), 3)
    other = encoded.replace(wal_id(logged.table).encode(), b"00000000")
    ops.post_protobuf(logged.table, other).refused("conflict", says='"00000000"')
    for each in range(3):
        table.write_dataset(rows(each), mode="append")
    ops.post_protobuf(table, encoded).refused("invalid_input", says="no MemWAL")


def test_a_staged_manifest_must_record_what_its_transaction_says(logged):
    table = logged.table
    ops.commit_with_lance(table, advance(table, 1), 3)
    staged = ManifestFile(take_back(table, 4))
    details(staged).one(9)[2] = 9
    publish(table, staged, 4).refused("invalid_input", says="other MemWAL progress")


def test_an_index_that_changes_no_longer_counts_as_caught_up(logged):
    table = logged.table
    logged.commit(advance(table, 1), 3)
    logged.open().update_config({"a": "b"})  # Lance now sees that the index covers everything
    table.commit("delete", read_version=5, deleted_rows={"0": [0]}).ok()
    assert [each[1] for each in stored(table).all(10)] == [b"v_idx"]

    ops.send(table, ops.replacement(table, table.open(), 0, {"v": [8, 9]}), 6).ok()

    assert (stored(table).all(10), progress(table)) == ([], {SHARD: 1})


def test_cleanup_leaves_the_log_alone(logged):
    table = logged.table
    with logged.open().mem_wal_writer(SHARD) as writer:
        writer.put(rows(3))
    logged.commit(upsert(logged.open(), 1, 1, 2, 3))
    log = [path for path in table.objects() if "_mem_wal/" in path]
    age(table, 2)

    report = sweep(table, "--older-than", "1d", "--grace", "1d")

    assert (report["data_files"], versions(table)) == (1, [4])
    assert log and set(log) <= set(table.objects())
    with logged.open().mem_wal_writer(SHARD) as writer:
        writer.put(rows(4))
        assert sorted(writer.lsm_scanner().to_table()["id"].to_pylist()) == [1, 2, 3, 4]
    assert_sound(table)


def test_a_drop_takes_the_log_out_of_a_folder_that_may_hold_other_things(start_daemon, tmp_path):
    place = tmp_path / "outside" / "t"
    dataset = lance.write_dataset(rows(1), place)
    dataset.initialize_mem_wal()
    with dataset.mem_wal_writer(SHARD) as writer:
        writer.put(rows(2))
    (place / "notes.txt").write_text("not Lance's")
    client = start_daemon("--allow-root", place.parent).client
    client.post("/v1/table/t/register", {"location": str(place)}).ok()
    client.post("/v1/table/t/drop", {}).ok()
    assert [path.name for path in place.rglob("*") if path.is_file()] == ["notes.txt"]

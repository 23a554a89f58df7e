"""Deletes and updates that name their rows, and leave the deletion files to the daemon."""

import pytest

from support.assignment import roaring
from support.proxy import FULL, FaultProxy
from support.writers import ids

on_disk = pytest.mark.stores("disk")


def delete(table, rows, read_version=None, **keys):
    version = read_version or table.version
    return table.commit("delete", read_version=version, deleted_rows=rows, **keys)


def update(table, rows, values, read_version):
    new = table.write_fragments({"id": values})
    return table.commit("update", read_version=read_version, deleted_rows=rows, new_fragments=new)


def deletion_files(table):
    return [path for path in table.objects() if "_deletions/" in path]


@pytest.fixture
def twelve(table):
    table.write_dataset({"id": range(12)}, max_rows_per_file=3)
    return table


@pytest.mark.parametrize("storage", ["legacy", "2.2"])
def test_lance_reads_and_builds_on_the_result(table, storage):
    table.write_dataset({"id": range(15)}, max_rows_per_file=3, data_storage_version=storage)
    table.open().delete("id IN (0, 3)")
    rows = {"0": [2], "1": roaring([1, 2]), "2": "all", "3": [1], "4": []}
    delete(table, rows, dry_run=True).ok()
    assert len(deletion_files(table)) == 2
    delete(table, rows).ok()
    assert ids(table) == [1, 9, 11, 12, 13, 14]
    assert len(deletion_files(table)) == 4
    table.open().validate()
    stored = table.open().read_transaction(3).operation
    assert stored.deleted_fragment_ids == [1, 2]
    assert [f.num_rows for f in stored.updated_fragments] == [1, 2, 3]

    table.open(2).delete("id = 9")  # which Lance rebases on ours
    assert ids(table) == [1, 11, 12, 13, 14]


@on_disk
def test_other_rows_are_rebased_and_the_same_row_conflicts(twelve):
    update(twelve, {"0": [1]}, [101], read_version=1).ok()
    update(twelve, {"0": [2], "1": [0]}, [102, 103], read_version=1).ok()
    twelve.open().delete("id = 4")
    for rows, culprit in [({"0": [1]}, 2), ({"1": [1, 2]}, 4), ({"1": "all"}, 3)]:
        for reply in delete(twelve, rows, 1), update(twelve, rows, [7], 1):
            error = reply.refused("conflict")
            assert (error["conflicting_version"], error["retryable"]) == (culprit, True)
    delete(twelve, {"0": [0]}, read_version=1).ok()
    assert ids(twelve) == [*range(5, 12), 101, 102, 103]


@on_disk
def test_rows_whose_fragment_was_rewritten_conflict(twelve):
    column = twelve.open().get_fragment(0).metadata.to_json()
    column["files"].append({"path": twelve.write_file({"id": [20, 21, 22]})})
    twelve.commit("update", read_version=1, updated_fragments=[column], fields_modified=[0]).ok()
    update(twelve, {"0": [0]}, [0], read_version=1).refused("conflict")
    twelve.open().optimize.compact_files()
    delete(twelve, {"1": [0]}, read_version=2).refused("conflict")
    assert ids(twelve) == [*range(3, 12), 20, 21, 22]


@on_disk
def test_mistakes_are_named_and_change_nothing(twelve):
    update(twelve, {"0": [1]}, [101], read_version=1).ok()
    before, first = twelve.objects(), twelve.open().get_fragment(0).metadata
    for rows, keys, says in [
        ({"1": [0], "2": [3]}, {}, "offset 3 is out of range for fragment 2"),
        ({"0": [0, 1]}, {}, "row 1 of fragment 0 was deleted or had moved by read_version 2"),
        ({"9": [0]}, {}, "no fragment 9"),
        ({"4": [0]}, {"read_version": 1}, "did not exist yet"),
        ({"0": [0]}, {"updated_fragments": [first]}, "fragment 0 is in updated_fragments too"),
        ({"first": [0]}, {}, '"first"'),
        ({"0": [-1]}, {}, "deleted_rows"),
        ({"0": {"roaring": "AAAA"}}, {}, "deleted_rows"),
        ([0], {}, "deleted_rows"),
    ]:
        delete(twelve, rows, **keys).refused("invalid_input", 400, says)
    for offsets, says in [({"1": [0]}, "not updated"), ({"0": [0], "00": [2]}, "twice")]:
        keys = {"updated_fragments": [first], "updated_fragment_offsets": offsets}
        reply = twelve.commit("update", read_version=2, deleted_rows={"1": [0]}, **keys)
        reply.refused("invalid_input", 400, says)
    assert twelve.objects() == before


@pytest.mark.stores("s3")
def test_its_own_files_are_never_read_and_a_failed_one_commits_nothing(start_daemon, s3):
    with FaultProxy(s3.endpoint) as proxy:
        daemon = start_daemon(env=s3.through(proxy.endpoint).env)
        table = daemon.table()
        table.write_dataset({"id": range(6)}, max_rows_per_file=3)
        requests = proxy.record()
        delete(table, {"0": [0], "1": [0]}).ok()
        delete(table, {"0": [1]}).ok()
        assert [r.method for r in requests if "/_deletions/" in r.target] == ["PUT"] * 3

        proxy.decide = lambda request: FULL if "/_deletions/1-" in request.target else None
        assert delete(table, {"0": [2], "1": [1]}).status == 503
        daemon.stop()
    assert ids(table) == [2, 4, 5]


@on_disk
def test_more_files_than_one_batch_holds(table):
    count = 1030
    table.write_dataset({"id": range(2 * count)}, max_rows_per_file=2)
    delete(table, {fragment: [0] for fragment in range(count)}).ok()
    assert ids(table) == list(range(1, 2 * count, 2))

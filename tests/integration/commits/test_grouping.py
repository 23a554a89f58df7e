"""Appends that wait for a table share a version, and so do deletes and updates."""

import base64

import lance
import pyarrow as pa
import pytest

from support import operations as ops
from support.assignment import matching, row_map
from support.daemon import wait_until
from support.operations import column, fill, numbered
from support.raw import braked_daemon

pytestmark = pytest.mark.stores("s3")


@pytest.fixture
def brake(s3, warehouse):
    with braked_daemon(s3, warehouse) as brake:
        yield brake


def queued(brake, table, requests, blocker=None, version=2):
    """Sends the requests, in order, while an append of row 8 is being published. Each is an
    operation and its keys, or else a transaction in protobuf."""
    blocker = table.write_file(blocker or numbered(8, 9))
    brake.hold(lambda request: request.method == "PUT" and ".manifest" in request.target)
    first = brake.background(table.commit, "append", files=[blocker])
    wait_until(lambda: brake.held, "the first append to be held")
    replies = []
    for request in requests:
        if isinstance(request, bytes):
            replies.append(brake.background(ops.post_protobuf, table, request))
        else:
            replies.append(brake.background(table.commit, request[0], **request[1]))
        wait_until(
            lambda: brake.daemon.metric("lance_commitd_queue_depth") == len(replies),
            "the request to wait",
        )
    brake.release()
    assert first.result().ok()["version"] == version
    return [reply.result() for reply in replies]


def append(table, id, **keys):
    return "append", {"files": [table.write_file(numbered(id, id + 1))], **keys}


def test_waiting_appends_share_a_version_and_a_bad_one_fails_alone(brake):
    table = brake.daemon.table()
    fill(table, enable_stable_row_ids=True)
    first = append(table, 9, message="nine")
    half_good = [table.write_file(numbered(12, 13)), table.write_file({"id": ["text"]})]
    replies = queued(
        brake,
        table,
        [
            first,
            ("append", {"files": half_good}),
            append(table, 10, message="ten", read_version=1),
            first,
            ("append", {"files": ["absent.lance"]}),
            ("append", {"files": half_good[:1]}),
        ],
    )
    landed = [replies[i].ok() for i in (0, 2, 5)]
    assert [(r["version"], r["fragment_ids"]) for r in landed] == [(3, [3]), (3, [4]), (3, [5])]
    replies[1].refused("type_mismatch")
    replies[3].refused("file_mismatch", says="double")
    replies[4].refused("file_mismatch", says="absent.lance")

    assert column(table) == [*range(11), 12]
    assert table.open().to_table(columns=["_rowid"])["_rowid"].to_pylist() == [*range(12)]
    assert len(table.open().read_transaction(3).operation.fragments) == 3
    members = table.history()["versions"][0]["members"]
    assert [member.get("message") for member in members] == ["nine", "ten", None]


@pytest.mark.parametrize("known_by", ["key", "uuid"])
def test_a_repeat_that_waits_beside_its_original_is_replayed(brake, known_by):
    table = brake.daemon.table()
    fill(table)
    if known_by == "key":
        twice = append(table, 10, key="k")
    else:
        operation = lance.LanceOperation.Append(table.write_fragments(numbered(10, 11)))
        twice = ops.protobuf_form(table, operation, 1)
    replies = queued(brake, table, [append(table, 9), twice, append(table, 11), twice])
    assert [reply.ok()["version"] for reply in replies] == [3, 3, 3, 3]
    assert replies[3].ok() == replies[1].ok() | {"replayed": True}
    assert column(table) == [*range(12)]


def test_requests_join_the_first_of_their_operation(brake):
    table = brake.daemon.table()
    dataset = fill(table)

    def delete(id):
        name, keys = ops.json_form(ops.deletion(dataset, f"id = {id}"))
        return name, keys | {"read_version": 1}

    requests = [delete(0), append(table, 9), delete(1), append(table, 10), delete(1)]
    *landed, late = queued(brake, table, requests)
    assert [reply.ok()["version"] for reply in landed] == [3, 4, 3, 4]
    assert late.refused("conflict")["conflicting_version"] == 3
    assert column(table) == [*range(2, 11)]


@pytest.mark.parametrize(("stable", "listed"), [(False, False), (True, False), (False, True)])
def test_waiting_deletes_share_a_version_and_one_that_overlaps_fails_alone(brake, stable, listed):
    table = brake.daemon.table()
    table.write_dataset(numbered(0, 8), max_rows_per_file=3, enable_stable_row_ids=stable)
    first, second, third = table.open().get_fragments()

    def delete(fragment, where):
        if listed:
            offsets = [i % 3 for i in fragment.to_table(filter=where)["id"].to_pylist()]
            return "delete", {"read_version": 1, "deleted_rows": {fragment.fragment_id: offsets}}
        return "delete", {"read_version": 1, "updated_fragments": [fragment.delete(where)]}

    requests = [
        delete(first, "id = 0"),
        delete(second, "id = 3"),
        delete(first, "id in (0, 1)"),
        delete(first, "id = 2"),
        delete(second, "id = 4"),
        delete(second, "id = 5"),
        delete(second, "id = 5"),
        delete(third, "id = 6"),
    ]
    written = set(table.objects())
    replies = queued(brake, table, requests)
    for refused in replies.pop(6), replies.pop(2):
        assert refused.refused("conflict")["conflicting_version"] == 3
    assert [reply.ok()["version"] for reply in replies] == [3] * 6

    assert column(table) == [1, 7, 8]
    table.open().validate()
    stored = table.open().read_transaction(3).operation
    assert ([f.id for f in stored.updated_fragments], stored.deleted_fragment_ids) == ([0, 2], [1])
    added = [path for path in set(table.objects()) - written if "_deletions" in path]
    assert len(added) == (2 if listed else 1)


def update(table, rows, new, **keys):
    """Takes those offsets out of fragment 0, and adds a row with the id `new`."""
    fragment = {"files": [{"path": table.write_file(numbered(new, new + 1))}]}
    return "update", {
        "read_version": 1,
        "deleted_rows": {0: rows},
        "new_fragments": [fragment],
        **keys,
    }


@pytest.mark.parametrize("stable", [False, True])
def test_waiting_updates_share_a_version_and_one_that_overlaps_fails_alone(brake, stable):
    table = brake.daemon.table()
    table.write_dataset(numbered(0, 4), enable_stable_row_ids=stable)
    stale = table.open()

    def claim(hash):
        listed = base64.b64encode(bytes([hash] * 8)).decode()
        return [{"columns": ["id"], "hashes": listed, "checked_version": 2}]

    requests = [
        update(table, [0], 10, keys=claim(1), source_rows=[0]),
        update(table, [0, 1], 11),
        update(table, [1], 12, keys=claim(1)),
        update(table, [2], 13, keys=claim(2)),
    ]
    written = set(table.objects())
    first, same_row, same_key, last = queued(brake, table, requests)
    assert same_row.refused("conflict")["conflicting_version"] == 3
    assert same_key.refused("conflict")["recheck_keys"]
    assert [(r.ok()["version"], r.json["fragment_ids"]) for r in (first, last)] == [
        (3, [2]),
        (3, [3]),
    ]

    table.open().validate()
    stored = table.open().read_transaction(3).operation
    assert [[f.id for f in each] for each in (stored.updated_fragments, stored.new_fragments)] == [
        [0],
        [2, 3],
    ]
    assert len([path for path in set(table.objects()) - written if "_deletions" in path]) == 1
    stale.delete("id = 3")  # Lance rebases over the shared version
    assert column(table) == [1, 8, 10, 13]
    assert len(set(table.open().to_table(columns=["_rowid"])["_rowid"].to_pylist())) == 4


def test_updates_that_share_a_version_compare_their_filters(brake):
    table = brake.daemon.table()
    table.write_dataset(numbered(0, 4))

    def insert(id, read_version=2):
        keys = {"inserted_rows": {"field_ids": [0], "exact": [id]}, "read_version": read_version}
        return update(table, [], id, **keys)

    first, same, other = queued(brake, table, [insert(10), insert(10), insert(11)])
    assert (first.ok()["version"], other.ok()["version"]) == (3, 3)
    same.refused("conflict", says="primary key")
    for id, status in [(10, 409), (11, 409), (12, 200)]:
        name, keys = insert(id)
        assert table.commit(name, **keys).status == status


def test_updates_of_a_tracked_table_share_a_version_and_keep_their_rows_states(brake):
    table = brake.daemon.table()
    table.features = "field_assignment"
    data = pa.table({"id": range(6), "v": range(6)})
    table.create(data, track=[{"field": "v", "initial": "assigned"}])
    table.commit("invalidate", field="v", rows={0: [1, 2]}).ok()

    def move(offsets, written, **keys):
        return "update", {
            "read_version": 2,
            "deleted_rows": {0: offsets},
            "new_fragments": [{"files": [{"path": table.write_file(data.take(offsets))}]}],
            "source_rows": offsets,
            "written_fields": written,
        } | keys

    def assigned():
        return row_map(matching(table, "is_assigned(v)"))

    requests = [move([1, 0], ["id"]), move([4], ["id"], source_rows=[5]), move([2], ["v"])]
    carried, stray, written = queued(brake, table, requests, blocker={"id": [8]}, version=3)
    stray.refused("invalid_input", says="source_rows")
    assert carried.ok()["version"] == written.ok()["version"] == 4
    assert assigned() == {"0": [3, 4, 5], "2": [1], "3": [0]}
    table.commit("invalidate", field="v", rows={0: [0, 2]}, read_version=2).ok()
    assert assigned() == {"0": [3, 4, 5]}

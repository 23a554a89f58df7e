"""Receipts: the keys of the requests that a client serves with one commit."""

import base64
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.contract import assert_documented

pytestmark = pytest.mark.stores("disk")
DIGEST = base64.b64encode(b"0123456789abcdef").decode()


def append(table, value, *keys, **options):
    receipts = [{"key": key, "digest": DIGEST, "counts": [value, 0]} for key in keys]
    files = [table.write_file({"id": [value]})]
    return table.commit("append", files=files, receipts=receipts, **options)


def found(table, *keys):
    reply = table.client.post(table.route("receipts"), {"receipts": [{"key": k} for k in keys]})
    assert_documented("POST", "/v1/table/{id}/receipts", reply)
    return reply.ok()["receipts"]


def test_a_receipt_is_committed_once_and_outlasts_the_daemon(start_disk_daemon):
    daemon = start_disk_daemon()
    table = daemon.table()
    table.create({"id": [0]})
    append(table, 1, "b", "a").ok()
    for end in (daemon.kill, daemon.stop):
        end()
        daemon.start()
        assert not append(table, 2, "c", "b").refused("conflict")["retryable"]
        assert found(table, "a", "c") == [
            {"key": "a", "digest": DIGEST, "counts": [1, 0], "version": 2}
        ]
    append(table, 3, "c", key="a").ok()  # a header's key is another thing
    assert table.rows("id") == [{"id": 0}, {"id": 1}, {"id": 3}]


def test_the_repeat_of_a_commit_with_receipts_is_replayed(table):
    table.create({"id": [0]})
    commit = {"files": [table.write_file({"id": [1]})], "receipts": [{"key": "a"}], "key": "k"}
    table.commit("append", **commit).ok()
    assert table.commit("append", **commit).ok()["replayed"]


def test_of_racing_commits_with_a_receipt_in_common_one_lands(table):
    table.create({"id": [0]})
    files = [table.write_file({"id": [i]}) for i in range(1, 33)]

    def commit(i):
        receipts = [{"key": f"own {i}"}, {"key": f"shared {i // 4}"}]
        return table.commit("append", files=[files[i]], receipts=receipts).status

    with ThreadPoolExecutor(32) as pool:
        statuses = list(pool.map(commit, range(32)))
    assert [sorted(statuses[i : i + 4]) for i in range(0, 32, 4)] == [[200, 409, 409, 409]] * 8


@pytest.mark.parametrize(
    ("most", "too_many"),
    [
        ([{"key": str(i)} for i in range(1024)], [{"key": str(i)} for i in range(1025)]),
        ([{"key": "k" * 256}], [{"key": "k" * 257}]),
        ([{"key": "k", "digest": [1] * 32}], [{"key": "k", "digest": [1] * 33}]),
        ([{"key": "k", "counts": [1] * 4}], [{"key": "k", "counts": [1] * 5}]),
        ([{"key": "k"}], [{"key": "k"}, {"key": "k"}]),
        ([{"key": "k"}], [{}]),
    ],
)
def test_the_limits_of_receipts(table, most, too_many):
    table.create({"id": [0]})
    files = [table.write_file({"id": [1]})]
    table.commit("append", files=files, receipts=too_many).refused("invalid_input")
    table.commit("append", files=files, receipts=most).ok()

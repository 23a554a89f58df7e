"""Writes that share a commit, and repeats that must not land twice."""

import functools
import random

import pyarrow as pa
import pytest

from support.proxy import DROP_REPLY, ERROR_AFTER, FaultProxy

UPSERT = {"on": "id", "when_matched_update_all": True, "when_not_matched_insert_all": True}
SCHEMA = pa.schema([pa.field("id", pa.int64(), nullable=False), ("value", pa.string())])


def rows(ids, value="new"):
    return pa.table({"id": pa.array(ids, pa.int64()), "value": [value] * len(ids)})


def keyed(key):
    return {"Idempotency-Key": key} if key else {}


def contents(table):
    return sorted((row["id"], row["value"]) for row in table.to_table().to_pylist())


def counts(reply):
    return tuple(reply.ok()[f"num_{kind}_rows"] for kind in ("inserted", "updated"))


@pytest.fixture
def stored(direct, name):
    return direct.create_table(name, rows([0], "old"), SCHEMA)


@pytest.fixture
def insert(worker, stored):
    return lambda data, key=None: functools.partial(
        worker.post, stored.name, "insert", data, keyed(key)
    )


@pytest.fixture
def upsert(worker, stored):
    return lambda data, key=None, **more: functools.partial(
        worker.post, stored.name, "merge_insert", data, keyed(key), **UPSERT | more
    )


def test_inserts_that_wait_share_a_file_and_a_commit(together, insert, stored):
    other = pa.table({"id": [9]})
    calls = [rows([1]), rows([2, 3]), other, rows([4]), [{"id": 8}], rows([5, 6, 7])]
    replies = [reply.ok() for reply in together(*map(insert, calls))]
    assert [reply["num_inserted_rows"] for reply in replies] == [1, 2, 1, 1, 1, 3]
    assert [replies[i]["version"] for i in (0, 1, 3, 5)] == [2, 3, 3, 3]
    assert stored.get_fragments()[2].to_table()["id"].to_pylist() == [2, 3, 4, 5, 6, 7]
    assert [key for key, _ in contents(stored)] == list(range(10))


def test_a_bad_insert_fails_alone(together, insert, stored):
    wrong_type = pa.table({"id": ["x"]})
    calls = [rows([1]), rows([2]), rows([None]), rows([3]), wrong_type, rows([4]), [{"id": 1.5}]]
    replies = together(*map(insert, calls))
    assert [reply.status for reply in replies] == [200, 200, 400, 200, 400, 200, 400]
    assert "row 0" in replies[2].json["error"]  # of its own rows, and not of the group's
    replies[4].refused("type_mismatch")
    assert [key for key, _ in contents(stored)] == [0, 1, 2, 3, 4]


def test_upserts_share_a_commit_unless_they_share_a_key(together, upsert, stored):
    calls = [([1], "a"), ([0, 2], "b"), ([2, 3], "c"), ([3], "d"), ([1, 4], "e")]
    replies = together(*(upsert(rows(*call)) for call in calls))
    assert list(map(counts, replies)) == [(1, 0), (1, 1), (1, 1), (0, 1), (1, 1)]
    assert [reply.json["version"] for reply in replies] == [2, 3, 4, 5, 3]
    assert contents(stored) == [(0, "b"), (1, "e"), (2, "c"), (3, "d"), (4, "e")]


@pytest.mark.parametrize("seed", range(2))
def test_joined_upserts_end_as_if_they_had_run_in_their_order(together, upsert, stored, seed):
    draw, model, calls, expected = random.Random(seed), {0: "old"}, [], []
    for turn in range(14):
        keys = draw.sample(range(25), 3) if turn else [99]
        inserts, has_value = not turn or draw.random() < 0.8, draw.random() < 0.8
        more = {"when_matched_update_all_filt": "true"} if draw.random() < 0.1 else {}
        data = rows(keys, str(turn)).select(["id", "value"][: 1 + has_value])
        calls.append(upsert(data, when_not_matched_insert_all=inserts, **more))
        known = [key for key in keys if key in model]
        expected.append(((len(keys) - len(known)) * inserts, len(known)))
        for key in keys if inserts else known:
            model[key] = str(turn) if has_value else model.get(key)
    assert list(map(counts, together(*calls))) == expected
    assert contents(stored) == sorted(model.items())


def test_a_repeat_that_is_joined_with_new_requests_lands_once(together, insert, stored):
    first = together(insert(rows([1])), insert(rows([2, 3]), "a"), insert(rows([4]), "b"))
    calls = [(rows([5]), None), (rows([2, 3]), "a"), (rows([6]), "c"), (rows([6]), "c")]
    again = together(*(insert(*call) for call in calls), insert(rows([7])), insert(rows([8]), "b"))
    assert again[1].ok() == first[1].ok() | {"replayed": True}
    assert again[3].ok() == again[2].ok() | {"replayed": True}
    again[5].refused("idempotency_key_reused", 400)
    assert [key for key, _ in contents(stored)] == list(range(8))


def test_every_kind_of_change_is_replayed_with_its_first_answer(worker, direct, name):
    requests = [
        ("create", rows([1, 2, 3]), {}),
        ("insert", rows([1, 2, 3, 4]), {"mode": "overwrite"}),
        ("insert", rows(range(10, 100_000)), {}),
        ("merge_insert", rows([4, 5], "merged"), UPSERT),
        ("update", {"updates": [["id", "id + 5"]], "predicate": "id < 3"}, {}),
        ("delete", {"predicate": "id >= 10"}, {}),
        ("add_columns", {"new_columns": [{"name": "n", "expression": "id"}]}, {}),
        ("alter_columns", {"alterations": [{"path": "n", "rename": "m", "nullable": False}]}, {}),
        ("create_index", {"column": "id", "index_type": "BTREE"}, {}),
    ]
    for at, (action, body, query) in enumerate(requests):
        first = worker.post(name, action, body, keyed(str(at)), **query).ok()
        again = worker.post(name, action, body, keyed(str(at)), **query).ok()
        assert again == first | {"version": at + 1, "replayed": True}
    table = direct.open_table(name)
    assert table.version == len(requests)
    assert contents(table) == [(3, "new"), (4, "merged"), (5, "merged"), (6, "new"), (7, "new")]


def fail_commits(link, *faults):
    left = list(faults)
    link.decide = lambda r: left.pop(0) if left and r.target.endswith("/commit") else None
    return left


def test_the_worker_asks_again_when_the_daemons_answer_is_lost(link, insert, stored):
    left = fail_commits(link, DROP_REPLY, DROP_REPLY)
    assert insert(rows([1]), "key")().ok()["version"] == 2
    assert (left, stored.count_rows()) == ([], 2)


def test_lancedb_is_not_invited_to_repeat_a_write_in_doubt(worker, link, insert, stored):
    table = worker.lancedb().open_table(stored.name)
    fail_commits(link, ERROR_AFTER)
    with pytest.raises(Exception, match=r"424.*may or may not have been made"):
        table.add(rows([1]))
    fail_commits(link, ERROR_AFTER)
    assert not insert(rows([2]), "key")().refused("outcome_unknown", 424)["retryable"]
    assert insert(rows([2]), "key")().ok()["replayed"]
    assert stored.count_rows() == 3


def test_a_change_that_lancedb_repeats_lands_once(worker, stored):
    with FaultProxy(worker.url) as balancer:
        faults = [ERROR_AFTER]
        balancer.decide = lambda r: faults.pop() if faults and "/add_col" in r.target else None
        quickly = {"retry_config": {"backoff_factor": 0.01, "backoff_jitter": 0}}
        table = worker.lancedb(url=balancer.endpoint, client_config=quickly).open_table(stored.name)
        assert table.add_columns({"next": "id + 1"}).version == 2
        assert faults == []
        for _ in range(2):  # the same body under another id is another request
            table.update(values_sql={"id": "id + 1"})
    assert contents(stored) == [(2, "old")]


def test_writes_under_a_unique_key(worker, together, insert, upsert, stored):
    worker.client.put(f"/v1/table/{stored.name}/policy", {"unique_key": ["id"]}).ok()
    replies = together(*map(insert, [rows([1]), rows([2]), rows([0]), rows([3]), rows([2, 4])]))
    assert [reply.status for reply in replies] == [200, 200, 400, 200, 400]
    replies[2].refused("duplicate_key")
    assert list(map(counts, together(*(upsert(rows([i], "up")) for i in (1, 2, 5))))) == [
        (0, 1),
        (0, 1),
        (1, 0),
    ]
    for data in (rows([6]), rows(range(10, 100_000))):
        first = insert(data, str(len(data)))().ok()
        assert insert(data, str(len(data)))().ok() == first | {"replayed": True}
    table = worker.lancedb().open_table(stored.name)
    assert table.delete("id >= 10").num_deleted_rows == 99_990
    for call in (lambda: table.add(rows([6])), lambda: table.update("id = 1", {"id": 2})):
        with pytest.raises(Exception, match="duplicate_key"):
            call()
    assert [key for key, _ in contents(stored)] == [0, 1, 2, 3, 5, 6]
    table.restore(2)
    assert contents(stored) == [(0, "old"), (1, "new")]


def test_a_name_that_has_gone_to_another_table(worker, direct, insert, stored):
    insert(rows([1]))().ok()
    for action, body in [("insert", [{"id": 2}]), ("count_rows", {}), ("insert", rows([2]))]:
        direct.drop_table(stored.name)
        direct.create_table(stored.name, rows([9]))
        worker.post(stored.name, action, body).ok()
    assert [row["id"] for row in worker.rows(stored.name)] == [9, 2]
    direct.drop_table(stored.name)
    insert(rows([3]))().refused("table_not_found", 404)

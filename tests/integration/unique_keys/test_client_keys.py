"""What the Python client does under the policy unique_key, and for upserts without it."""

import datetime
import decimal
import json
import uuid
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest

import lance_commit
from lance_commit import DuplicateKeyError, InvalidInputError, PolicyViolationError, cli
from lance_commit.writing import _claims, _key_cache

pytestmark = pytest.mark.stores("disk")


def upsert(table, on="id"):
    return table.merge_insert(on).when_matched_update_all().when_not_matched_insert_all()


def rows(*ids, v=0):
    return {"id": list(ids), "v": [v] * len(ids)}


def ids(table):
    return sorted(table.to_table()["id"].to_pylist())


def duplicate(call, *args, **options):
    with pytest.raises(DuplicateKeyError) as caught:
        call(*args, **options)
    assert all(repr(value) in str(caught.value) for value in caught.value.key.values())
    return caught.value.key


@pytest.mark.stores("disk", "s3")
def test_no_call_adds_a_duplicate_or_a_null(create, daemon):
    table = create({"id": [1, 2, 3], "v": [10, 20, 30]})
    table.append(rows(4))
    version, objects = table.version, daemon.warehouse.list(table.location)
    stream = (pa.record_batch(rows(n)) for n in (7, 8, 7))
    for call, data, key in [
        (table.append, rows(5, 4), 4),
        (table.append, rows(5, 6, 5), 5),
        (table.append, stream, 7),
        (table.overwrite, rows(9, 9), 9),
        (upsert(table).execute, rows(1, 5, 5), 5),
        (upsert(table).execute, rows(1, 1), 1),
        (upsert(table, "v").execute, rows(2, v=10), 2),
        (upsert(table, "v").execute, rows(2, v=99), 2),
        (lambda where: table.update({"id": "3"}, where), "id = 1", 3),
        (lambda where: table.update({"id": "9"}, where), "id < 3", 9),
        (lambda data: table.update_columns(data, "v"), rows(2, v=10), 2),
    ]:
        assert duplicate(call, data) == {"id": key}
    for call, data in [
        (table.append, {"id": [None], "v": [1]}),
        (table.append, {"v": [1]}),
        (upsert(table).execute, {"id": [5, None]}),
        (upsert(table, "v").execute, {"v": [99]}),
        (table.update, {"id": "NULL"}),
    ]:
        with pytest.raises(InvalidInputError, match='without a value for "id"'):
            call(data)
    assert table.version == version
    assert [o for o in daemon.warehouse.list(table.location) if o not in objects] == []


@pytest.mark.parametrize("stable", [False, True])
def test_keys_can_move_and_be_used_again(create, stable):
    table = create({"id": [1, 2, 3], "v": [10, 20, 30]}, enable_stable_row_ids=stable)
    table.update({"id": "id + 1"})
    table.update_columns({"v": [10, 20], "id": [3, 2]}, "v")
    table.update({"v": "v + 1"}, "id = 4")
    table.delete("id = 2")
    table.append(rows(1, 2))
    upsert(table, "v").when_not_matched_by_source_delete("id = 1").execute(rows(1, v=5))
    upsert(table).execute(rows(4, 5, v=7))
    table.create_scalar_index("id", "BTREE")
    table.compact()
    table.add_columns({"w": "v * 2"})
    found = table.to_table(["id", "v"]).sort_by("id").to_pydict()
    assert found == {"id": [1, 2, 3, 4, 5], "v": [5, 0, 10, 7, 7]}
    assert duplicate(table.append, rows(3)) == {"id": 3}
    table.overwrite({"v": ["a", "b"], "id": ["x", "y"]})
    assert duplicate(table.append, {"id": ["y"]}) == {"id": "y"}


def test_a_key_of_several_columns(create, before_commit):
    table = create({"id": [1, 1], "tenant": ["a", "b"], "v": [0, 0]}, key=["tenant", "id"])
    table.append({"id": [2], "tenant": ["a"]})
    assert duplicate(table.append, {"id": [1], "tenant": ["b"]}) == {"id": 1, "tenant": "b"}
    assert duplicate(table.update, {"tenant": "'a'"}, "id = 1") == {"id": 1, "tenant": "a"}
    assert duplicate(table.update_columns, {"_rowaddr": [0], "id": [2]}) == {"id": 2, "tenant": "a"}
    new = {"id": [2], "tenant": ["b"]}
    before_commit(lambda: table.append(new))
    assert upsert(table, ["tenant", "id"]).execute(new).rows_updated == 1


KINDS = {
    "int8": (pa.int8(), [-1, 2]),
    "uint64": (pa.uint64(), [2**64 - 1, 2]),
    "bool": (pa.bool_(), [True, False]),
    "nan": (pa.float32(), [float("nan"), 1.5]),
    "text": (pa.string(), ["it's", "é"]),
    "dictionary": (pa.dictionary(pa.int8(), pa.string()), ["a", "b"]),
    "bytes": (pa.binary(), [b"\xff\x00", b""]),
    "uuid": (pa.uuid(), [uuid.UUID(int=1).bytes, uuid.UUID(int=2).bytes]),
    "decimal": (pa.decimal128(9, 2), [decimal.Decimal("1.50"), decimal.Decimal(2)]),
    "date": (pa.date32(), [datetime.date(1960, 1, 1), datetime.date(2020, 1, 1)]),
    "timestamp": (pa.timestamp("ns", "Europe/Paris"), [-5, 5]),
    "local": (pa.timestamp("s"), [-5, 5]),
}


@pytest.mark.parametrize("kind", KINDS)
def test_a_key_is_found_whatever_its_type(create, db, before_commit, monkeypatch, kind):
    first, second = (pa.table({"id": pa.array([v], KINDS[kind][0])}) for v in KINDS[kind][1])
    table = create(second)
    before_commit(lambda: table.append(first))
    for data in (first, second):
        with pytest.raises(DuplicateKeyError):
            table.append(data)
    assert table.count_rows() == 2

    monkeypatch.setattr(_key_cache, "_FRAGMENT_ROWS_MAX", 0)
    if kind not in ("dictionary", "uuid"):
        table.create_scalar_index("id", "BTREE")
    both = pa.concat_tables([first, second])
    assert upsert(db.open_table(table.name)).execute(both).rows_updated == 2


def test_other_layouts_and_spellings_are_the_same_key(create, before_commit):
    table = create({"id": ["a"]}, semantic_types=True)
    before_commit(lambda: table.append({"id": pa.array(["b"]).dictionary_encode()}))
    assert duplicate(table.append, {"id": pa.array(["b"], pa.large_string())}) == {"id": "b"}
    floats = create({"id": [1.0]})
    before_commit(lambda: floats.append({"id": [-0.0]}))
    assert duplicate(floats.append, {"id": [0.0]}) == {"id": 0.0}


def test_the_hash_is_the_documented_one():
    claim = _claims.Claim(["id"], pa.table({"0": [1]}))
    assert claim.to_json()["hashes"] == "5QULEB0WklY="
    assert _claims.hashes(pa.table({"0": pa.array([-1], pa.int8())})) == _claims.hashes(
        pa.table({"0": pa.array([2**64 - 1], pa.uint64())})
    )


@pytest.mark.parametrize("key", [["id"], None], ids=["rule", "no_rule"])
@pytest.mark.parametrize("size", [3, 100_000])
def test_writers_of_other_keys_do_not_retry(create, before_commit, key, size):
    table = create(rows(-1), key)
    ours, theirs, more = (pa.table(rows(*range(i, 3 * size, 3))) for i in range(3))
    sent = before_commit(
        lambda: (
            upsert(table).execute(theirs),
            table.append(more),
            table.update({"v": "1"}, "id = -1"),
            table.compact(),
        )
    )
    assert upsert(table).execute(ours).rows_inserted == size
    assert len(sent) == 1
    before_commit(lambda: upsert(table).execute(pa.table(rows(*range(3 * size, 4 * size)))))
    assert upsert(table).execute(rows(4 * size - 1, 4 * size)).rows_updated == 1
    assert len(table.duplicates("id")) == 0


def test_a_commit_of_too_many_keys_to_list_searches_its_rivals(create, before_commit, monkeypatch):
    monkeypatch.setattr(_claims, "LISTED_KEYS_MAX", 2)
    table = create(rows(0))
    sent = before_commit(lambda: table.append(rows(9)))
    table.append(rows(1, 2, 3))
    assert [body["files"] for body in sent] == [sent[0]["files"]] * 2
    before_commit(lambda: table.append(rows(4, 5, 6)))
    assert duplicate(table.append, rows(6)) == {"id": 6}


@pytest.mark.parametrize("key", [["id"], None], ids=["rule", "no_rule"])
@pytest.mark.parametrize("rival", ["update", "columns", "restore", "compacted", "swapped"])
def test_a_key_that_arrives_in_any_way_is_not_inserted_again(
    create, before_commit, set_policy, key, rival
):
    table = create({"id": [1, 7], "v": [1, 2], "w": [7, 8]}, key)
    table.delete("id = 7")

    def swap_names():
        set_policy(table.name)
        table.alter_columns({"path": "id", "name": "w"}, {"path": "w", "name": "id"})

    before_commit(
        {
            "update": lambda: table.update({"id": "7"}),
            "columns": lambda: table.update_columns({"v": [1], "id": [7]}, "v"),
            "restore": lambda: table.restore(1),
            "compacted": lambda: (table.append(rows(7)), table.compact()),
            "swapped": swap_names,
        }[rival]
    )
    if rival == "restore":
        with pytest.raises(lance_commit.ConflictError if key is None else DuplicateKeyError):
            (upsert(table).execute if key is None else table.append)(rows(7))
    else:
        assert upsert(table).execute(rows(7)).rows_updated == 1
    assert ids(table).count(7) == 1


def test_an_append_during_an_upserts_search_is_searched_too(create, before_commit, daemon):
    table = create(rows(0), None)
    raw = daemon.table(table.name)
    sent = before_commit(*[lambda n=n: raw.append(rows(n)) for n in (-1, -2, 5)])
    assert upsert(table).execute(rows(5, v=1)).rows_updated == 1
    assert sent[0]["new_fragments"] == sent[2]["new_fragments"]
    assert ids(table) == [-2, -1, 0, 5]


def test_an_upsert_outlasts_appends_that_list_no_keys(create, before_commit, daemon, monkeypatch):
    monkeypatch.setattr(_claims, "_RECHECKS_BEFORE_PASSING_APPENDS", 2)
    table = create(rows(0), None)
    raw = daemon.table(table.name)
    sent = before_commit(*[lambda: raw.append(rows(-1))] * 9)
    assert upsert(table).execute(rows(5)).rows_inserted == 1
    assert len(sent) == 3


def test_appends_list_their_keys_once_an_upsert_has_met_them(create, before_commit, db):
    table = create(rows(0), None)
    appender = db.open_table(table.name)
    appender.append(rows(-1))
    sent = before_commit(*[lambda: appender.append(rows(-1))] * 9)
    upsert(table).execute(rows(5))
    assert len(sent) == 3
    before_commit(lambda: appender.append(rows(6)))
    assert upsert(table).execute(rows(6)).rows_updated == 1


def test_upserts_that_chase_appends_insert_no_key_twice(create, db):
    table = create(rows(-1), None)

    def write(kind):
        handle = db.open_table(table.name)
        call = handle.append if kind == "append" else upsert(handle).execute
        return [(call(rows(key), message=f"{kind} {key}"), key) for key in range(15)]

    with ThreadPoolExecutor(3) as pool:
        _, *upserters = pool.map(write, ["append", "upsert", "upsert"])
    first = {}
    for entry in table.versions()[1:]:
        for kind, key in (member["message"].split() for member in entry["members"]):
            first.setdefault(int(key), kind)
    inserted = [key for calls in upserters for done, key in calls if done.rows_inserted]
    assert sorted(inserted) == sorted(key for key, kind in first.items() if kind == "upsert")


def test_an_upsert_on_more_columns_than_a_key_may_have(create, before_commit):
    row = {f"c{i}": [i] for i in range(17)}
    table = create(row | {"c0": [-1]}, None)
    before_commit(lambda: table.append(row))
    assert upsert(table, list(row)).execute(row).rows_updated == 1


def test_keys_that_do_not_fit_in_a_request_are_left_out(start_daemon):
    daemon = start_daemon("--max-commit-body", "65536")
    table = lance_commit.connect(daemon.url).create_table("t", rows(-1))
    assert upsert(table).execute(pa.table(rows(*range(10_000)))).rows_inserted == 10_000
    table.append(pa.table(rows(*range(10_000, 20_000))))
    assert table.count_rows() == 20_001


def test_a_rule_that_is_set_meanwhile_is_followed(create, before_commit, set_policy):
    for write in (lambda t: t.append, lambda t: upsert(t).execute):
        table = create(rows(0), None)
        table.append(rows(1))
        before_commit(lambda name=table.name: set_policy(name, unique_key=["id"]))
        assert duplicate(write(table), rows(2, 2)) == {"id": 2}


def test_old_duplicates_are_listed_and_cannot_be_restored(create, daemon, capsys):
    table = create({"id": [3, 1, 3, None, 1, None, 3, 2], "count": [0] * 8})
    assert table.unique_key == ["id"]
    assert table.duplicates().to_pydict() == {"id": [1, 3, None], "count": [2, 3, 2]}
    assert table.duplicates("count").to_pydict() == {"count": [0], "_count": [8]}
    command = ["duplicates", table.name, "--url", daemon.url]
    assert cli.main(command) == 3
    lines = capsys.readouterr().out.splitlines()
    assert json.loads(lines[1]) == {"key": {"id": 3}, "count": 3}
    assert len(lines) == 3

    table.delete("id IS NULL")
    table.delete("id <> 2")
    assert cli.main(command) == 0
    assert cli.main([*command[:2], "absent", *command[2:]]) == 1
    assert duplicate(table.restore, 2) == {"id": 3}
    table.append({"id": [5]})
    table.restore(3)
    assert ids(table) == [2]
    with pytest.raises(InvalidInputError, match="name the key's columns"):
        create(rows(1), None).duplicates()


def test_key_columns_keep_their_names_and_their_values_apart(create):
    table = create({"id": pa.array([1, 2], pa.int32()), "v": [1, 1]})
    table.alter_columns({"path": "id", "data_type": pa.int64()})
    table.alter_columns({"path": "v", "name": "w"})
    table.alter_columns({"path": "id", "data_type": pa.string()})
    table.append({"id": ["01"]})
    for change in (
        lambda: table.alter_columns({"path": "id", "data_type": pa.int64()}),
        lambda: table.alter_columns({"path": "id", "name": "key"}),
        lambda: table.alter_columns({"path": "id", "name": "w"}, {"path": "w", "name": "id"}),
        lambda: table.drop_columns(["id"]),
    ):
        with pytest.raises(PolicyViolationError, match="unique_key"):
            change()
    assert ids(table) == ["01", "1", "2"]


def test_a_namespace_gives_the_rule_to_new_tables(db, daemon):
    name = f"n{uuid.uuid4().hex[:12]}"
    db.create_namespace(name)
    daemon.client.put(f"/v1/namespace/{name}/policy", {"unique_key": ["id"]}).ok()
    assert duplicate(db.create_table, f"{name}$t", rows(1, 1)) == {"id": 1}
    for data, says in [({"v": [1]}, "is missing"), ({"id": [[1]]}, "cannot be compared")]:
        with pytest.raises(PolicyViolationError, match=says):
            db.create_table(f"{name}$t", data)
    branch = db.create_table(f"{name}$t", rows(1, 2)).create_branch("b")
    assert duplicate(branch.append, rows(2)) == {"id": 2}


def test_a_rule_on_trial_warns_of_real_duplicates_only(create, set_policy, recwarn):
    table = create(rows(1), None)
    set_policy(table.name, unique_key=["id"], trial=["unique_key"])
    table.append(rows(2))
    assert not [each for each in recwarn if each.category is lance_commit.PolicyWarning]
    with pytest.warns(lance_commit.PolicyWarning) as warned:
        table.append(rows(2))
    assert "id = 2" in str(warned[0].message)
    assert ids(table) == [1, 2, 2]


def test_remembered_keys_follow_the_table(create, db, monkeypatch):
    monkeypatch.setattr(_key_cache, "_FRAGMENT_ROWS_MAX", 3)
    table = create(rows(*range(100, 110)), None)
    other = db.open_table(table.name)
    other.append({"id": [1, 2, 3], "v": [1, 2, 3]})
    probe = {"id": [1, 2, 3, 4, 5, 100, 101]}
    for change in (
        lambda: other.delete("id IN (2, 100)"),
        lambda: other.restore(2),
        lambda: other.update_columns({"v": [3], "id": [4]}, "v"),
        lambda: other.update({"id": "5"}, "id = 1"),
        lambda: other.alter_columns({"path": "id", "data_type": pa.int32()}),
        other.compact,
        lambda: other.overwrite(rows(2)),
    ):
        before = table.version
        change()
        present = set(ids(other)) & set(probe["id"])
        done = table.merge_insert("id").when_matched_delete().execute(probe)
        assert done.rows_deleted == len(present), before
        other.restore(done.version - 1)

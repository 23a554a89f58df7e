"""What the daemon asks of other clients under the policy unique_key."""

import base64
import struct
import uuid

import pyarrow as pa
import pytest

import lance_commit
from support.contract import assert_documented
from support.doors import DOORS, send
from support.namespace import ManagedDataset, connect_lancedb

pytestmark = pytest.mark.stores("disk")

PRIMARY = {"lance-schema:unenforced-primary-key": "true"}


def rows(*ids, v=0, kind=None, metadata=PRIMARY):
    schema = pa.schema([pa.field("id", kind or pa.int64(), False, metadata), ("v", pa.int64())])
    return pa.table({"id": list(ids), "v": [v] * len(ids)}, schema)


def ids(table):
    return [row["id"] for row in table.rows("id")]


def claim(*hashes, **more):
    listed = base64.b64encode(struct.pack(f"<{len(hashes)}Q", *hashes)).decode()
    return [{"columns": ["id"], "hashes": listed, "unique": True, **more}]


def upserting(dataset):
    return dataset.merge_insert("id").when_matched_update_all().when_not_matched_insert_all()


@pytest.fixture
def keyed(table, set_policy):
    table.write_dataset(rows(1, 2, 3))
    set_policy(table.id, unique_key=["id"])
    return table


def test_claims_are_compared_with_the_versions_since(keyed):
    def append(id, keys):
        return keyed.commit("append", files=[keyed.write_file(rows(id))], keys=keys)

    assert keyed.snapshot()["unique_keys"] == [{"columns": ["id"], "enforced": True}]
    append(4, None).refused("policy_violation", says="use lance_commit")
    append(4, claim(4, checked_version=1, unique=False)).refused("policy_violation")
    append(4, claim(4)).refused("policy_violation", says="checked_version")
    append(4, claim(checked_version=1)).refused("policy_violation", says="adds 1 rows")
    append(4, claim(*range(4, 4000, 3), checked_version=1)).ok()
    append(5, claim(0, 5, 3998, 2**64 - 1, checked_version=1)).ok()
    for taken in (4, 7, 1000, 3997, 0, 2**64 - 1):
        reply = append(6, claim(taken, checked_version=1))
        assert reply.refused("conflict", 409)["recheck_keys"]
    assert_documented("post", "/v1/table/{id}/commit", reply)
    append(6, claim(4, checked_version=1, rechecked_version=2)).ok()

    # A look at new fragments cannot see what a restore has brought back.
    keyed.commit("restore", version=1).refused("policy_violation")
    keyed.commit("restore", version=1, keys=[{"columns": ["id"], "unique": True}]).ok()
    late = append(7, claim(9, checked_version=4, rechecked_version=5)).refused("conflict")
    assert "recheck_keys" not in late


def test_long_lists_stay_out_of_the_manifest_and_outlive_the_daemon(start_daemon):
    first, second = start_daemon(), start_daemon()
    table = first.table()
    table.create(rows(0))
    table.append(rows(1), keys=claim(*range(0, 200_000, 2), checked_version=1))
    sizes = {name: len(table.warehouse.read(f"{table.path}/{name}")) for name in table.objects()}
    assert max(size for name, size in sizes.items() if name.endswith(".manifest")) < 10_000
    there = second.table(table.id)

    def append(hash):
        keys = claim(hash, checked_version=1)
        return there.commit("append", files=[there.write_file(rows(2))], keys=keys)

    append(199_998).refused("conflict")
    append(199_999).ok()
    table.warehouse.delete(f"{table.path}/{max(sizes, key=sizes.get)}")
    second.restart()
    assert append(1).refused("conflict")["recheck_keys"]


@pytest.mark.parametrize(
    ("keys", "says"),
    [
        ({"columns": ["id"]}, "expected an array"),
        ([{"columns": []}], "at least one column"),
        ([{"columns": ["id", "id"]}], "named twice"),
        ([{"columns": [str(i) for i in range(17)]}], "limit of 16"),
        ([{"columns": ["id"]}] * 17, "limit of 16"),
        ([{"columns": ["id"], "hashes": "AAAA"}], "8 bytes for each"),
        (claim(2, 1), "sort them"),
        (claim(1, checked_version=9), "newest version is 1"),
        (claim(1, passes_appends=True), "exclude each other"),
    ],
)
def test_a_bad_claim_is_refused(table, keys, says):
    table.create(rows(0))
    file = table.write_file(rows(1))
    table.commit("append", files=[file], keys=keys).refused("invalid_input", says=says)
    table.commit("append", files=[file], keys=[{"columns": ["id"]}] * 16).ok()


def test_the_rule_is_parsed_inherited_and_locked(daemon):
    name, client = f"n{uuid.uuid4().hex[:12]}", daemon.client
    client.post(f"/v1/namespace/{name}/create", {}).ok()
    table, above = daemon.table(namespace=name), f"/v1/namespace/{name}/policy"
    table.create({"id": [1], "v": [1], "w": [1]})
    for bad in ("id", [""], [1], ["id", "id"], list("abcdefghijklmnopq")):
        client.put(above, {"unique_key": bad}).refused("invalid_input", says="unique_key")
    client.put(above, {"unique_key": list("abcdefghijklmnop")}).ok()
    client.put(table.route("policy"), {"unique_key": []}).ok()
    assert "unique_keys" not in table.snapshot()

    client.put(table.route("policy"), {"unique_key": ["w"]}).ok()
    client.put(above, {"unique_key": ["id", "v"], "locked": True}).ok()
    assert [key["columns"] for key in table.snapshot()["unique_keys"]] == [["w"], ["id", "v"]]
    handle = lance_commit.connect(daemon.url).open_table(table.id)
    handle.append({"id": [1], "v": [2], "w": [2]})
    for data in ({"id": [1], "v": [1], "w": [3]}, {"id": [3], "v": [3], "w": [1]}):
        with pytest.raises(lance_commit.DuplicateKeyError):
            handle.append(data)
    for looser in ([], ["w"], ["id", "v", "w"]):
        client.put(table.route("policy"), {"unique_key": looser}).refused("policy_violation")
    client.put(table.route("policy"), {"unique_key": ["id"]}).ok()


@pytest.mark.parametrize("door", DOORS)
def test_a_merge_insert_passes_if_its_filter_shows_different_keys(keyed, door):
    def merge(data, change=lambda builder: builder):
        builder = change(upserting(keyed.open()))
        return send(keyed, builder.execute_uncommitted(data)[0].operation, keyed.version, door)

    merge(rows(3, 4, 5, v=1)).ok()
    merge(rows(1, v=1)).ok()
    merge(rows(*range(10_000, 11_000))).ok()
    merge(rows(6, 7, 7)).refused("policy_violation", says="3 rows, but its key filter shows only 2")
    merge(rows(*range(1000, 9000))).refused("policy_violation", says="at most 1,000")
    merge(rows(1, 7, 7, 8), lambda b: b.when_not_matched_by_source_delete()).refused(
        "policy_violation", says="both inserts and deletes"
    )
    merge(rows(1, 2), lambda builder: builder.when_not_matched_by_source_delete()).ok()
    assert ids(keyed) == [1, 2]


@pytest.mark.parametrize("stable", [False, True])
def test_pylance_may_do_what_cannot_add_a_key(daemon, set_policy, stable):
    managed = ManagedDataset(daemon)
    dataset = managed.write(rows(1, 2, 3), enable_stable_row_ids=stable)
    set_policy(managed.table.id, unique_key=["id"])
    upserting(dataset).execute(rows(3, 4, v=1))
    dataset.update({"v": "5"}, "id < 3")
    dataset.delete("id = 1")
    dataset.create_scalar_index("id", "BTREE")
    upserting(dataset).execute(rows(4, 5, v=2))
    dataset.optimize.compact_files()
    dataset.add_columns({"w": "v + 1"})
    dataset.drop_columns(["w"])
    if stable:
        upserting(dataset).when_not_matched_by_source_delete("id = 5").execute(rows(6))
    version, found = managed.table.version, ids(managed.table)
    assert found == [2, 3, 4, 6 if stable else 5]

    for refused in (
        lambda: managed.write(rows(9), mode="append"),
        lambda: managed.write(rows(9), mode="overwrite"),
        lambda: managed.open().update({"id": "2"}),
        lambda: (
            managed.open().merge_insert("v").when_not_matched_insert_all().execute(rows(2, v=9))
        ),
        lambda: upserting(managed.open()).execute(rows(9, 9)),
        lambda: managed.open().alter_columns({"path": "id", "name": "key"}),
        lambda: managed.open(version=1).restore(),
    ):
        with pytest.raises(Exception, match=r"(?i)commit"):
            refused()
        assert (managed.table.version, ids(managed.table)) == (version, found)


@pytest.mark.parametrize(
    "key", [{"metadata": None}, {"kind": pa.int16()}], ids=["unmarked", "unfiltered"]
)
def test_a_merge_insert_without_a_whole_filter_is_refused(table, set_policy, key):
    table.write_dataset(rows(1, 2, **key))
    set_policy(table.id, unique_key=["id"])
    builder = upserting(table.open()).when_not_matched_by_source_delete()
    operation = builder.execute_uncommitted(rows(3, 3, **key))[0].operation
    send(table, operation, 1, "staged").refused("policy_violation", says="primary key")


def test_columns_of_the_key_cannot_be_replaced(keyed):
    file = {"path": keyed.write_file(rows(1, 1, 1))}
    replacements = [{"fragment_id": 0, "new_file": file}]
    keyed.commit("data_replacement", read_version=1, replacements=replacements).refused(
        "policy_violation", says='replaces the values of "id"'
    )
    for column, lands in [("id", False), ("v", True)]:
        values = rows(7).select([column]).append_column("_rowid", pa.array([0], pa.uint64()))
        fragment, fields = keyed.open().get_fragment(0).update_columns(values)
        reply = keyed.commit(
            "update", read_version=1, updated_fragments=[fragment], fields_modified=fields
        )
        assert (reply.status == 200) == lands, reply


@pytest.mark.parametrize("rival", ["append", "upsert", "lancedb"])
def test_a_stale_lancedb_upsert_does_not_double_a_rivals_key(daemon, keyed, db, rival):
    stale, ours = connect_lancedb(daemon).open_table(keyed.id), db.open_table(keyed.id)
    upserting(stale).execute(rows(1))
    if rival == "append":
        ours.append(rows(9))
    else:
        other = ours if rival == "upsert" else connect_lancedb(daemon).open_table(keyed.id)
        upserting(other).execute(rows(2, 9))
    upserting(stale).execute(rows(3, 9, v=1))
    assert ids(keyed) == [1, 2, 3, 9]
    assert keyed.rows("id")[-1]["v"] == 1


def test_our_client_finds_the_key_of_a_lance_client(daemon, keyed, db, before_commit):
    theirs, ours = connect_lancedb(daemon).open_table(keyed.id), db.open_table(keyed.id)
    before_commit(*[lambda n=n: upserting(theirs).execute(rows(n)) for n in (8, 9)])
    with pytest.raises(lance_commit.DuplicateKeyError):
        ours.append(rows(9))
    assert ids(keyed) == [1, 2, 3, 8, 9]

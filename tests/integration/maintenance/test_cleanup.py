"""`cleanup`: what goes, what stays, and what it refuses."""

import json

import lance
import pyarrow as pa
import pytest

from support import assignment
from support.daemon import wait_until
from support.maintenance import EVERYTHING, age, assert_sound, cleanup, sweep, versions
from support.manifests import ManifestFile, manifest_path, stage
from support.namespace import ManagedDataset

on_disk = pytest.mark.stores("disk")
A_DAY = ("--older-than", "1d", "--grace", "1d")


def overwrite(table, *ids, **keys):
    data = pa.table({"id": ids})
    return table.commit(
        "overwrite", schema=data.schema, files=[table.write_file(data)], **keys
    ).ok()


def with_history(table, count):
    """Version n holds the one row n, in a file of its own."""
    table.create({"id": [1]})
    for number in range(2, count + 1):
        overwrite(table, number)
    return table


def ids(table, version=None):
    return [row["id"] for row in table.rows("id", version)]


def files_in(table, folder):
    return [path for path in table.objects() if path.startswith(f"{folder}/")]


def tag(table, name, version):
    return table.client.post(table.route("tags/create"), {"tag": name, "version": version})


def branch(table, name, version):
    body = {"name": name, "from_version": version}
    return table.client.post(table.route("branches/create"), body)


def test_it_reports_first_and_then_removes_just_that(table):
    with_history(table, 2).open().create_scalar_index("id", "BTREE")
    overwrite(table, 4, 5)
    table.commit("delete", **assignment.deletion(table, 2, "id = 4")).ok()
    overwrite(table, 6)
    table.write_file({"id": [0]})
    stage(table, b"abandoned", 7)
    foreign = ["README", "data/notes.txt", "_elsewhere/a.lance"]
    for path in foreign:
        table.warehouse.write(f"{table.path}/{path}", b"not ours")
    before = {path: len(table.warehouse.read(f"{table.path}/{path}")) for path in table.objects()}

    plan = cleanup(table, *EVERYTHING, "--verbose")
    assert table.objects() == sorted(before)
    done = sweep(table, *EVERYTHING, "--verbose")

    gone = set(before) - set(table.objects())
    assert done == plan | {"deleted": True}
    assert {f"{table.location}/{path}" for path in gone} == set(done["objects"])
    assert done["bytes"] == sum(before[path] for path in gone)
    assert [done[key] for key in ("versions", "data_files", "staged_files")] == [5, 4, 1]
    assert (done["deletion_files"], files_in(table, "_indices")) == (1, [])
    assert set(foreign) < set(table.objects())
    assert (versions(table), ids(table)) == ([6], [6])
    assert_sound(table)
    assert sweep(table)["bytes"] == 0
    (event,) = table.client.get("/v1/audit", table=table.id, action="cleanup").ok()["events"]
    assert "5 versions" in json.dumps(event)


@on_disk
def test_young_files_and_recently_replaced_versions_stay(table):
    with_history(table, 4)
    old = f"data/{table.write_file({'id': [0]})}"
    age(table, 9)
    overwrite(table, 5)
    young = f"data/{table.write_file({'id': [0]})}"

    assert cleanup(table, "--keep-versions", "4")["versions"] == 1
    assert cleanup(table, "--older-than", "10d", "--grace", "10d")["bytes"] == 0
    sweep(table, "--verbose")

    assert versions(table) == [4, 5]
    assert (old in table.objects(), young in table.objects()) == (False, True)
    assert ids(table, 4) == [4]


def test_tags_and_branches_keep_their_files_and_stay_usable(table):
    with_history(table, 4)
    tag(table, "kept", 1).ok()
    for name in ("side", "side/data"):
        branch(table, name, 2).ok()
    side = table.open().checkout_version(("side", None))
    side.insert(pa.table({"id": [20]}))
    side.checkout_version(("side", None)).insert(pa.table({"id": [21]}))

    sweep(table)

    assert (versions(table), versions(table, "side")) == ([1, 2, 4], [4])
    assert len(files_in(table, "data")) == 3
    for name, expected in (("side", [2, 20, 21]), ("side/data", [2])):
        data = table.open().checkout_version((name, None)).to_table()
        assert sorted(data["id"].to_pylist()) == expected
    assert_sound(table)
    table.commit("restore", version=1).ok()
    assert ids(table) == [1]


@on_disk
def test_a_shallow_clone_keeps_the_files_that_it_borrows(table, new_table):
    clone = new_table()
    with_history(table, 3).open().shallow_clone(clone.location, 1)
    age(table, 2)
    assert sweep(table, *A_DAY)["data_files"] == 1
    assert (versions(table), ids(clone)) == ([3], [1])
    sweep(clone)
    assert ids(clone) == [1]


def test_assignment_objects_in_use_stay(table):
    assignment.create_tracked(table, fragments=1, rows=40000)
    for version, start in ((1, 0), (2, 1)):
        rows = {0: assignment.roaring(range(start, 40000, 3))}
        table.commit("invalidate", read_version=version, field="vec", rows=rows).ok()
    table.commit("update_config", config={"a": "b"}).ok()

    assert sweep(table)["assignment_files"] > 0

    assert_sound(table)
    assert assignment.ask(table, "is_assigned(vec)", count_only=True).ok()["count"] == 13333


@on_disk
def test_sidecars_share_the_fate_of_their_data_file(table):
    dead, live = (f"data/{table.write_file({'id': [n]})}" for n in (1, 2))
    table.commit("create", schema=pa.schema({"id": pa.int64()}), files=[live[5:]]).ok()
    sidecars = [f"{path.removesuffix('.lance')}/1.blob" for path in (dead, live, "data/new.lance")]
    for path in sidecars:
        table.warehouse.write(f"{table.path}/{path}", b"blob")
    age(table, 2)
    table.write_file({"id": [3]}, name="new.lance")

    assert sweep(table, *A_DAY)["blob_files"] == 1
    assert [path in table.objects() for path in sidecars] == [False, True, True]


def blobs(value, **metadata):
    schema = pa.schema([lance.blob_field("blob")], metadata)
    return pa.table({"blob": lance.blob_array([value * (5 << 20)])}, schema=schema)


def last_bytes(table):
    dataset = table.open()
    found = dataset.take_blobs("blob", indices=list(range(dataset.count_rows())))
    return [blob.read()[-1:] for blob in found]


@on_disk
def test_lances_own_blobs_go_with_their_data_file(table):
    table.write_dataset(blobs(b"x"), data_storage_version="2.2")
    table.write_dataset(blobs(b"y"), mode="overwrite")
    age(table, 2)

    assert sweep(table, *A_DAY)["blob_files"] == 1
    assert last_bytes(table) == [b"y"]


@on_disk
def test_managed_blobs_outlive_the_data_files_that_they_were_written_for(table):
    managed = {"lance.blob.managed": "true"}
    table.write_dataset(blobs(b"x"), data_storage_version="2.2")  # a sidecar
    table.commit("update_config", schema_metadata=managed).ok()
    table.write_dataset(blobs(b"y", **managed), mode="append")  # in _blobs/
    table.open().optimize.compact_files()
    stored = [path for path in table.objects() if path.endswith(".blob")]
    assert sorted(path.split("/")[0] for path in stored) == ["_blobs", "data"]
    age(table, 2)

    report = sweep(table, *A_DAY)

    assert (report["data_files"], report["blob_files"], len(versions(table))) == (2, 0, 1)
    assert last_bytes(table) == [b"x", b"y"]
    assert_sound(table)


@on_disk
@pytest.mark.parametrize("through_a_link", [False, True])
def test_a_clone_with_managed_blobs_keeps_those_of_its_source(
    start_disk_daemon, tmp_path, through_a_link
):
    daemon = start_disk_daemon()
    source, clone, other = (daemon.table() for _ in range(3))
    source.write_dataset(blobs(b"x", **{"lance.blob.managed": "true"}), data_storage_version="2.2")
    (tmp_path / "link").symlink_to(source.location)
    lance.dataset(tmp_path / "link" if through_a_link else source.location).shallow_clone(
        clone.location, 1
    )
    other.write_dataset(blobs(b"y"), data_storage_version="2.2")
    for table in (source, other):
        table.write_dataset(pa.table({"id": [1]}), mode="overwrite")
        age(table, 2)

    assert sweep(source, *A_DAY)["blob_files"] == 0
    assert sweep(other, *A_DAY)["blob_files"] == (0 if through_a_link else 1)
    assert last_bytes(clone) == [b"x"]


def set_flags(reader, writer):
    def change(file):
        file.manifest[9], file.manifest[10] = reader, writer

    return change


@on_disk
@pytest.mark.parametrize(
    ("change", "says"),
    [
        (set_flags(0, 2**40), "writer flag"),
        (lambda file: file.manifest.one(2).__setitem__(6, b"\x0a\x01x"), "unknown field 6"),
        (lambda file: file.manifest.__setitem__(3, 9), "says version 9"),
        (None, "detached"),
    ],
    ids=["flag", "reference", "damage", "detached"],
)
def test_what_it_does_not_understand_is_refused_untouched(start_daemon, change, says):
    table = with_history(start_daemon().table(), 2)
    file = ManifestFile(table.warehouse.read(manifest_path(table, 2)))
    if change:
        change(file)
    path = manifest_path(table, 2) if change else f"{table.path}/_versions/d{2**63 + 5}.manifest"
    table.warehouse.write(path, bytes(file))
    before = table.objects()

    assert says in cleanup(table, "--delete", *EVERYTHING)["error"]
    assert table.objects() == before


@on_disk
def test_what_needs_anything_behind_the_horizon_is_refused(table):
    """Everything is put back, as if the cleanup had been cut off before its first deletion."""
    with_history(table, 2).append({"id": [3]})
    orphan = table.write_file({"id": [0]})
    deletion = assignment.deletion(table, 1, "id = 9")
    age(table, 2)
    before = {path: table.warehouse.read(f"{table.path}/{path}") for path in table.objects()}
    sweep(table, *A_DAY)
    for path in set(before) - set(table.objects()):
        table.warehouse.write(f"{table.path}/{path}", before[path])
        age(table, 3, path)

    for reply in (table.commit("restore", version=1), tag(table, "t", 1), branch(table, "b", 2)):
        reply.refused("version_not_found", says="expired by cleanup")
    assert table.commit("delete", **deletion | {"read_version": 2}).refused("conflict")["retryable"]
    table.commit("append", files=[orphan]).refused("file_mismatch", says="horizon")

    held = [file.path for part in table.open().get_fragments() for file in part.data_files()]
    table.commit("overwrite", schema=table.open().schema, files=held).ok()
    table.append({"id": [4]})
    assert ids(table) == [2, 3, 4]
    assert not [path for path in table.warehouse.list("_catalog/tables") if "/holds/" in path]


@on_disk
def test_a_branch_cannot_take_up_a_file_of_main_that_is_behind_the_horizon(table):
    table.create({"id": [1]})
    branch(table, "side", 1).ok()
    orphan = table.write_file({"id": [0]})
    age(table, 2)
    assert sweep(table, *A_DAY)["data_files"] == 1
    age(table, 3, f"data/{table.write_file({'id': [0]}, name=orphan)}")
    fragment = {"files": [{"path": orphan, "base_id": 0}]}
    reply = table.commit("append", branch="side", fragments=[fragment])
    reply.refused("file_mismatch", says="horizon")


@on_disk
def test_a_restore_from_memory_of_what_lance_cleaned_up_is_refused(table):
    with_history(table, 2)
    table.commit("restore", version=1, dry_run=True).ok()
    table.warehouse.delete(manifest_path(table, 1))
    table.commit("restore", version=1).refused("version_not_found")


@on_disk
def test_a_table_made_anew_does_not_inherit_the_horizon(table):
    age(with_history(table, 3), 2)
    sweep(table, *A_DAY)
    table.warehouse.delete(table.path)
    with_history(table, 4).commit("restore", version=1).ok()
    assert ids(table) == [1]


def test_keys_and_the_audit_outlast_the_versions_without_a_daemon(start_daemon, warehouse):
    daemon = start_daemon()
    table = daemon.table()
    table.create({"id": [1]})
    daemon.stop()
    records = set(warehouse.list("_catalog"))
    saved = {path: warehouse.read(path) for path in records}
    name = table.write_file({"id": [2]})
    table.client = daemon.start().client
    table.commit("append", key="k", files=[name], message="the lost one").ok()
    overwrite(table, 3)
    daemon.kill()
    warehouse.delete("_catalog")  # as if it had died before its checkpoint
    for path, content in saved.items():
        warehouse.write(path, content)

    assert sweep(table)["versions"] == 2

    table.client = daemon.start().client
    again = table.commit("append", key="k", files=[name], message="the lost one").ok()
    assert (again["version"], again["replayed"], ids(table)) == (2, True, [3])
    assert "the lost one" in table.client.get("/v1/audit", table=table.id).text


@on_disk
def test_old_receipts_expire(start_daemon, warehouse):
    daemon = start_daemon()
    managed = ManagedDataset(daemon)
    managed.write(pa.table({"id": [1]}))
    daemon.stop()  # the receipt is stored after the reply
    (receipt,) = warehouse.list("_catalog/receipts")
    sweep(managed.table)
    assert warehouse.exists(receipt)
    age(managed.table, 2, f"../{receipt}")
    sweep(managed.table)
    assert not warehouse.exists(receipt)


@on_disk
@pytest.mark.parametrize("scheduled", [False, True])
def test_temporary_files_that_a_crash_left_go(start_daemon, warehouse, scheduled):
    daemon = start_daemon("--cleanup-interval", "50ms")
    table = with_history(daemon.table(), 1)
    folders = [f"{table.path}/_versions", f"{table.path}/_refs/tags", "_catalog/audit/0"]
    left = [f"{folder}/.commitd-tmp-old" for folder in folders]
    kept = [f"{folder}/{name}" for folder in folders for name in (".commitd-tmp-new", ".other")]
    for path in left + kept:
        warehouse.write(path, b"x")
    age(table, 2, *(f"../{path}" for path in left + kept if not path.endswith("new")))
    cleanup(table, *EVERYTHING)
    assert all(map(warehouse.exists, left))

    if scheduled:
        daemon.client.put(table.route("policy"), {"retention": {}}).ok()
    else:
        sweep(table)
    wait_until(lambda: not any(map(warehouse.exists, left)), "they are removed")
    assert all(map(warehouse.exists, kept))
    assert ids(table) == [1]


@on_disk
def test_a_daemon_applies_the_retention_rule(start_daemon):
    daemon = start_daemon("--cleanup-interval", "50ms")
    names = ("lake$exempt", "lake$warned", "other", "lake$x")
    *spared, table = (with_history(daemon.table(name), 4) for name in names)
    for each in (*spared, table):
        age(each, 2)
    daemon.client.put(spared[0].route("policy"), {"retention": "forever"}).ok()
    daemon.client.put(spared[1].route("policy"), {"mode": "warn"}).ok()
    rule = {"older_than": "1d", "grace": "36h", "keep_versions": 2}
    daemon.client.put("/v1/namespace/lake/policy", {"retention": rule}).ok()

    wait_until(lambda: '\\"lake$x\\" removed 2 versions' in daemon.log(), "it is cleaned up")
    wait_until(lambda: "would remove 2 versions" in daemon.log(), "the warning is logged")

    assert (versions(table), len(files_in(table, "data"))) == ([3, 4], 2)
    assert [versions(each) for each in spared] == [[1, 2, 3, 4]] * 3


@on_disk
def test_a_policy_against_deleting_versions_leaves_only_its_own_retention(table):
    age(with_history(table, 3), 9)
    rules = {"deny_operations": ["delete_versions"]}
    table.client.put(table.route("policy"), rules).ok()
    assert cleanup(table, "--delete")["reason"] == "policy_violation"
    table.client.put(table.route("policy"), rules | {"retention": {"keep_versions": 2}}).ok()
    assert cleanup(table, "--delete", "--keep-versions", "1")["reason"] == "policy_violation"
    assert cleanup(table, "--delete")["versions"] == 1


@on_disk
@pytest.mark.parametrize(
    "rule",
    ["never", {"older": "1d"}, {"grace": "1"}, {"grace": "36501d"}, {"keep_versions": 0}, []],
    ids=str,
)
def test_a_bad_retention_rule_is_refused(client, rule):
    reply = client.put("/v1/namespace/%24/policy", {"retention": rule})
    reply.refused("invalid_input", says="retention")


@on_disk
def test_a_table_finds_its_warehouse_or_asks_for_it(table, cli, tmp_path):
    done = cli("cleanup", with_history(table, 2).location, *EVERYTHING)
    assert f"{table.id}: would remove" in done.stdout
    assert "Add --delete" in done.stdout
    lance.write_dataset(pa.table({"id": [1]}), tmp_path / "alone.lance")
    done = cli("cleanup", tmp_path / "alone.lance", "--delete")
    assert (done.returncode, "give --warehouse" in done.stderr) == (1, True)

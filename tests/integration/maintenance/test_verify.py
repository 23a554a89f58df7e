"""`verify` passes sound tables, and names each kind of damage."""

import json
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import lance
import pyarrow as pa
import pytest
from pyroaring import BitMap

from support import assignment
from support.daemon import wait_until
from support.maintenance import assert_sound, verify
from support.manifests import ManifestFile, manifest_path, packed
from support.proxy import Fault, FaultProxy


def rows(first, count=4):
    return pa.table({"id": range(first, first + count), "text": ["x"] * count})


def only(table, folder):
    (path,) = table.warehouse.list(f"{table.path}/{folder}")
    return path


def edit(table, version, change):
    path = manifest_path(table, version)
    file = ManifestFile(table.warehouse.read(path))
    change(file)
    table.warehouse.write(path, bytes(file))


def contents(warehouse, prefix):
    return {path: warehouse.read(path) for path in warehouse.list(prefix)}


@pytest.mark.parametrize("stable", [False, True], ids=["addresses", "stable"])
def test_what_lance_writes_is_sound_and_left_as_it_was(table, stable):
    data = rows(0, 8).append_column("tags", pa.array([[{"a": 1}]] * 8))
    table.write_dataset(data, max_rows_per_file=4, enable_stable_row_ids=stable)
    table.open().create_scalar_index("id", "BTREE")
    table.open().delete("id = 1")
    table.open().update({"text": "'y'"}, "id = 5")
    table.open().add_columns({"twice": "id * 2"})
    table.open().alter_columns({"path": "text", "name": "label"})
    table.open().alter_columns({"path": "twice", "data_type": pa.int32()})
    table.open().drop_columns(["tags"])
    table.open().optimize.compact_files()
    table.open().create_branch("side", 3).insert(data)
    table.open().tags.create("first", 1)
    before = contents(table.warehouse, table.path)

    main, side = assert_sound(table)["branches"]

    assert main["last_good_version"] == main["versions"] == table.open().version
    assert (side["branch"], side["versions"], side["last_good_version"]) == ("side", 2, 4)
    assert contents(table.warehouse, table.path) == before


def test_the_verdict_on_old_tables_is_that_of_lances_validate(corpus, cli):
    done = cli("verify", corpus, "--json")
    reports = {report["table"]: report for report in map(json.loads, done.stdout.splitlines())}
    assert (done.returncode, len(reports)) == (1, len(list(corpus.glob("*.lance"))))
    corrupt = reports.pop("v0_10_5_corrupt_schema")
    assert corrupt["verdict"] == "damaged"
    assert corrupt["branches"][0]["last_good_version"] < 6
    for name, report in reports.items():
        try:
            lance.dataset(corpus / f"{name}.lance").validate()
            miscounted = False
        except OSError as error:
            assert "physical_rows" in str(error) or "num_deleted_rows" in str(error), error
            miscounted = True
        (main,) = report["branches"]
        assert (main["last_good_version"] != main["head"]) == miscounted, report
        assert all("miscounted" in finding["message"] for finding in report["findings"]), report


def test_a_wrong_row_count_is_a_fault_whoever_wrote_it(table):
    table.write_dataset(rows(0), data_storage_version="legacy")

    def as_an_old_writer(file):
        del file.manifest[13]
        file.manifest.one(2)[4] = 3

    edit(table, 1, as_an_old_writer)
    with pytest.raises(OSError, match="physical_rows"):
        table.open().validate()
    (finding,) = verify(table)["findings"]
    assert finding["fault"] and "physical_rows is 3, but its files say 4" in finding["message"]


def test_a_tracked_table_is_sound_after_a_fragment_is_emptied(table):
    table.features = "field_assignment"
    table.create(rows(0), track=[{"field": "text", "initial": "written"}])
    table.commit("append", files=[table.write_file(rows(4))]).ok()
    table.commit("delete", read_version=2, deleted_fragment_ids=[1]).ok()
    table.commit("append", files=[table.write_file(rows(8))]).ok()
    assert_sound(table)


def test_each_cut_audit_segment_is_a_fault(start_daemon, warehouse, cli):
    daemon = start_daemon()
    daemon.table().create(rows(0))
    daemon.stop()
    assert cli("verify", warehouse.location, env=warehouse.env).returncode == 0
    path = warehouse.list("_catalog/audit")[-1]
    whole = warehouse.read(path)
    for length in (0, 2, len(whole) // 2, len(whole) - 1):
        warehouse.write(path, whole[:length])
        done = cli("verify", warehouse.location, "--json", env=warehouse.env)
        (finding,) = json.loads(done.stdout.splitlines()[-1])["findings"]
        assert (done.returncode, finding["fault"]) == (1, True)
        assert path in finding["message"]
    warehouse.delete(path)
    assert cli("verify", warehouse.location, env=warehouse.env).returncode == 0


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """Version 2 adds fragment 1, version 3 deletes from it, and version 4 adds an index."""
    path = tmp_path_factory.mktemp("model") / "t.lance"
    lance.write_dataset(rows(0), path, enable_stable_row_ids=True)
    lance.write_dataset(rows(4), path, mode="append")
    lance.dataset(path).delete("id = 5")
    lance.dataset(path).create_scalar_index("id", "BTREE")
    return path


def second_file(table):
    return f"{table.path}/data/{table.open(2).get_fragment(1).data_files()[0].path}"


def replace_second_file(table, data):
    """With the recorded size taken out, so that the footer has to give it away."""
    path = second_file(table)
    table.warehouse.write(path, table.warehouse.read(f"{table.path}/data/{table.write_file(data)}"))
    for version in (2, 3, 4):
        edit(table, version, lambda file: file.manifest.all(2)[1].one(2).__delitem__(6))


def in_head(find, number, value):
    return lambda table: edit(table, 4, lambda file: find(file).__setitem__(number, value))


def header(file):
    return file.manifest


def fragment(file):
    return file.manifest.all(2)[1]


def index(file):
    return file.indices.one(1)


def share_a_file(file):
    first, second = file.manifest.all(2)
    second.members[2] = first.members[2]


def repeat_the_index(file):
    (segment,) = file.indices.all(1)
    twin = type(segment)(bytes(segment))
    twin.one(1)[1] = bytes(16)
    file.indices.all(1).append(twin)


def add_required_field(file):
    field = type(file.manifest)(bytes(file.manifest.all(1)[0]))
    field[2], field[3], field[6] = "extra", 7, 0
    file.manifest.all(1).append(field)


def cut(table, path):
    table.warehouse.write(path, table.warehouse.read(path)[:-3])


def an_index_file(table):
    return table.warehouse.list(f"{table.path}/_indices")[0]


def misplace_a_manifest(table):
    table.warehouse.write(manifest_path(table, 4), table.warehouse.read(manifest_path(table, 3)))


# What is done, what the fault says, and the last good version.
DAMAGE = {
    "cut manifest": (lambda t: cut(t, manifest_path(t, 4)), "version 4 (", 3),
    "misplaced manifest": (misplace_a_manifest, "but says version 3", 3),
    "half a flag": (in_head(header, 9, 2**61 + 3), "need flag 2048", 3),
    "no deletions flag": (in_head(header, 9, 2), "not reader flag 1", 3),
    "low fragment counter": (in_head(header, 11, 0), "max_fragment_id is 0", 3),
    "repeated field id": (in_head(lambda f: f.manifest.all(1)[1], 3, 0), "version 4 (", 3),
    "repeated name": (in_head(lambda f: f.manifest.all(1)[1], 2, "id"), '"id"', 3),
    "retyped field": (in_head(lambda f: f.manifest.all(1)[0], 5, "double"), "has int64", 3),
    "required field": (lambda t: edit(t, 4, add_required_field), "not nullable", 3),
    "missing file": (lambda t: t.warehouse.delete(second_file(t)), "is missing", 1),
    "cut file": (lambda t: cut(t, second_file(t)), "fragment 1: file", 1),
    "other rows": (lambda t: replace_second_file(t, rows(4, 3)), "it has 3 rows", 1),
    "other type": (
        lambda t: replace_second_file(t, {"id": [1.0] * 4, "text": ["x"] * 4}),
        "the file has double",
        1,
    ),
    "other size": (in_head(lambda f: fragment(f).one(2), 6, 9), "file_size_bytes says 9", 3),
    "other format": (in_head(lambda f: fragment(f).one(2), 5, 0), "is listed as 2.0", 3),
    "no such column": (in_head(lambda f: fragment(f).one(2), 3, packed(0, 5)), "no column", 3),
    "file used twice": (lambda t: edit(t, 4, share_a_file), "doubles its rows", 3),
    "no row ids": (in_head(fragment, 5, b""), "0 row ids", 3),
    "missing deletions": (lambda t: t.warehouse.delete(only(t, "_deletions")), "deletion file", 2),
    "cut deletions": (lambda t: cut(t, only(t, "_deletions")), "deletion file", 2),
    "miscounted deletions": (in_head(lambda f: fragment(f).one(3), 4, 2), "1 rows, not 2", 3),
    "missing index file": (lambda t: t.warehouse.delete(an_index_file(t)), "is missing", 3),
    "cut index file": (lambda t: cut(t, an_index_file(t)), "another size", 3),
    "index of no field": (in_head(index, 2, packed(9)), "field id 9", 3),
    "unreadable coverage": (in_head(index, 5, b"junk"), "id_idx", 3),
    "future coverage": (in_head(index, 5, BitMap([0, 7]).serialize()), "covers fragment 7", 3),
    "double coverage": (lambda t: edit(t, 4, repeat_the_index), "two segments", 3),
}


@pytest.mark.stores("disk")
@pytest.mark.parametrize("kind", DAMAGE)
def test_each_kind_of_damage_is_named_with_the_last_good_version(table, model, kind):
    plant, says, last_good = DAMAGE[kind]
    shutil.copytree(model, table.location)
    plant(table)

    report = verify(table)

    assert report["verdict"] == "damaged"
    assert any(says in finding["message"] for finding in report["findings"]), report
    assert report["branches"][0]["last_good_version"] == last_good


def test_a_fault_is_told_once_with_its_versions(table, model, cli):
    table.warehouse.upload(model, table.path)
    table.warehouse.delete(second_file(table))

    done = cli("verify", table.location, "--progress", env=table.warehouse.env)

    title, fault, advice = done.stdout.splitlines()
    assert (done.returncode, title) == (1, f"{table.location}: DAMAGED (4 versions checked)")
    assert fault.startswith("  fault in versions 2 to 4: fragment 1: file ")
    assert advice == "  last good version of main: 1 (the head is 4)"
    assert "] 100%" in done.stderr


@pytest.mark.stores("disk")
def test_head_only_passes_over_the_history_but_not_a_dangling_tag(table, model):
    shutil.copytree(model, table.location)
    table.open().tags.create("old", 2)
    cut(table, manifest_path(table, 2))
    assert verify(table)["verdict"] == "damaged"
    assert verify(table, "--head-only")["verdict"] == "sound"
    table.warehouse.delete(manifest_path(table, 2))
    (finding,) = verify(table, "--head-only")["findings"]
    assert 'the tag "old"' in finding["message"]


@pytest.mark.parametrize("damage", ["missing", "altered"])
def test_damaged_assignment_state_is_found(table, damage):
    assignment.create_tracked(table, fragments=1, rows=40000)
    scattered = {0: assignment.roaring(range(0, 40000, 2))}
    table.commit("invalidate", read_version=1, field="vec", rows=scattered).ok()
    assert_sound(table)
    objects = contents(table.warehouse, f"{table.path}/_field_assignments")
    path = max(objects, key=lambda name: len(objects[name]))
    if damage == "missing":
        table.warehouse.delete(path)
    else:
        table.warehouse.write(path, objects[path][:-1] + b"\x01")

    report = verify(table)

    assert "assignment state" in report["findings"][0]["message"]
    assert (report["verdict"], report["branches"][0]["last_good_version"]) == ("damaged", 1)


@pytest.mark.stores("disk")
def test_a_semantic_table_is_checked_against_its_noted_layouts(table):
    table.features = "semantic_types"
    table.create(rows(0), semantic_types=True)
    large = pa.table({"id": [9], "text": pa.array(["y"], pa.large_string())})
    table.commit("append", files=[table.write_file(large)]).ok()
    assert_sound(table)
    edit(table, 2, lambda file: fragment(file).one(2).__delitem__(1000))
    assert "the file has large_string" in verify(table)["findings"][0]["message"]


@pytest.mark.stores("disk")
def test_a_feature_lost_around_the_daemon_is_a_fault(table):
    table.features = "semantic_types"
    table.create(rows(0), semantic_types=True)
    table.commit("update_config", config={"a": "b"}).ok()

    def as_a_plain_writer(file):
        file.transaction = None
        for number in (9, 10, 12, 1003):
            file.manifest.members.pop(number, None)

    edit(table, 2, as_a_plain_writer)
    assert "lost the feature semantic_types" in verify(table)["findings"][0]["message"]


@pytest.mark.stores("disk")
def test_what_cannot_be_judged_exits_2(table, model, cli, tmp_path):
    shutil.copytree(model, table.location)
    in_head(header, 9, 2**40 + 3)(table)
    report = verify(table)
    assert (report["verdict"], report["findings"][0]["fault"]) == ("unknown", False)
    assert "bit 40" in report["findings"][0]["message"]
    assert cli("verify", tmp_path).returncode == 2
    assert cli("verify", tmp_path / "absent").returncode == 2
    assert not list(tmp_path.iterdir())


@pytest.mark.stores("s3")
def test_a_head_that_is_cleaned_up_during_the_check_is_no_fault(table, s3, cli):
    table.create(rows(0))
    first, held, gate = only(table, "data"), threading.Event(), threading.Event()

    def hold_the_footer(request):
        if not request.target.endswith(first):
            return None
        held.set()
        return Fault(gate=gate, passes=True)

    with FaultProxy(s3.endpoint) as proxy, ThreadPoolExecutor(1) as pool:
        proxy.decide = hold_the_footer
        done = pool.submit(cli, "verify", table.location, env=s3.through(proxy.endpoint).env)
        wait_until(held.is_set, "the footer is asked for")
        table.commit("overwrite", schema=rows(0).schema).ok()
        for path in (manifest_path(table, 1), first):
            table.warehouse.delete(path)
        gate.set()
        assert (done.result().returncode, "try again" in done.result().stdout) == (2, True)


def test_a_warehouse_is_checked_table_by_table_with_its_records(start_daemon, warehouse, cli):
    daemon = start_daemon()
    for name in ("a", "team$b"):
        daemon.table(name).create(rows(0))
    daemon.client.put("/v1/table/a/policy", {"evolution": "frozen"}).ok()
    done = cli("verify", warehouse.location, env=warehouse.env)
    assert done.stdout == "a: sound (1 version checked)\nteam$b: sound (1 version checked)\n"
    assert done.returncode == 0

    daemon.stop()
    (policy,) = warehouse.list("_catalog/policies/tables")
    warehouse.write(policy, b"{")
    done = cli("verify", warehouse.location, env=warehouse.env)
    assert (done.returncode, "a: DAMAGED" in done.stdout) == (1, True)
    assert "team$b: sound" in done.stdout

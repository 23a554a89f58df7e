"""version/create publishes the very bytes that a Lance client staged, and refuses forged ones."""

import time

import lance
import pyarrow as pa
import pytest

from support.daemon import wait_until
from support.manifests import (
    ManifestFile,
    Message,
    manifest_path,
    packed,
    publish,
    stage,
    store_path,
    take_back,
)

# Field numbers of Manifest, DataFragment, DataFile, Field and Transaction.
FIELDS, FRAGMENTS, VERSION, READER_FLAGS, WRITER_FLAGS, MAX_FRAGMENT_ID = 1, 2, 3, 9, 10, 11
TRANSACTION_FILE, NEXT_ROW_ID, DATA_FORMAT, CONFIG, BASE_PATHS, BRANCH = 12, 14, 15, 16, 18, 20
ID, FILES, DELETION_FILE, ROWS, ROW_IDS = 1, 2, 3, 4, 5
PATH, FIELD_IDS, COLUMNS, MINOR_VERSION, SIZE, BASE_ID = 1, 2, 3, 5, 6, 7
NAME, FIELD_ID, TYPE, NULLABLE, METADATA = 2, 3, 5, 6, 10
READ_VERSION, APPEND, DELETE, OVERWRITE, MERGE, PROJECT, CLONE = 1, 100, 101, 102, 105, 109, 113

BOX = {"ARROW:extension:name": "example.bbox"}
SCHEMA = pa.schema(
    [
        pa.field("id", pa.int64(), nullable=False),
        pa.field("x", pa.int32()),
        pa.field("box", pa.list_(pa.float32(), 2), metadata=BOX),
    ]
)
NEXT = 5


def data(start, stop, schema=SCHEMA):
    ids = range(start, stop)
    return pa.table([ids, ids, [[i, i] for i in ids]], schema=schema)


def fill(table):
    """Version 4: fragments 0 and 1, with stable row ids, a deleted row, an index and a setting."""
    dataset = table.write_dataset(data(0, 8), max_rows_per_file=4, enable_stable_row_ids=True)
    dataset.delete("id = 0")
    dataset.create_scalar_index("id", "BTREE")
    dataset.update_config({"k": "v"})


def message(members):
    result = Message()
    for number, value in members.items():
        result[number] = value
    return result


class Forgery(ManifestFile):
    """An honest manifest that is about to be changed."""

    def __init__(self, table, honest):
        super().__init__(honest)
        self.table = table
        self.fragments = self.manifest.all(FRAGMENTS)
        self.fields = self.manifest.all(FIELDS)

    def earlier(self, version):
        return ManifestFile(self.table.warehouse.read(manifest_path(self.table, version))).manifest

    def new_fragments(self):
        """The appended fragment, in the manifest and in the transaction, so that they agree."""
        return [self.fragments[-1], self.transaction.one(APPEND).one(1)]

    def set_in_new_file(self, members):
        for fragment in self.new_fragments():
            for number, value in members.items():
                fragment.one(FILES)[number] = value

    def swap_new_file(self, content, **options):
        name = self.table.write_file(content, **options)
        size = len(self.table.warehouse.read(f"{self.table.path}/data/{name}"))
        self.set_in_new_file({PATH: name, SIZE: size})

    def both(self, operation, number):
        """The manifest's and the transaction's list of fragments (1) or of fields."""
        own = self.fragments if number == 1 and operation != PROJECT else self.fields
        return [own, self.transaction.one(operation).all(number)]


HONEST = {
    "append": lambda ds: ds.insert(data(8, 10)),
    "delete": lambda ds: ds.delete("id = 1"),
    "update": lambda ds: ds.update({"x": "9"}, where="id = 5"),
    "add": lambda ds: ds.add_columns({"y": "id + 1"}),
    "add nulls": lambda ds: ds.add_columns(pa.field("y", pa.int64())),
    "rename": lambda ds: ds.alter_columns({"path": "x", "name": "z"}),
    "compact": lambda ds: ds.optimize.compact_files(),
    "overwrite": lambda ds: ds.insert(data(0, 1), mode="overwrite"),
    "restore": lambda ds: ds.checkout_version(1).restore(),
    "configure": lambda ds: ds.update_config({"more": "1"}),
}
FORGERIES = {}


def forges(honest, says, reason=None):
    return lambda change: FORGERIES.setdefault(change.__name__, (honest, change, says, reason))


@forges("append", "version")
def another_version_inside(f):
    f.manifest[VERSION] = NEXT + 1


@forges("append", "id 1 is used twice")
def a_fragment_id_twice(f):
    f.fragments[-1][ID] = 1


@forges("overwrite", "fragment")
def fragment_ids_from_zero_again(f):
    f.fragments[0][ID] = f.manifest[MAX_FRAGMENT_ID] = 0


@forges("append", "max_fragment_id")
def a_fragment_counter_left_behind(f):
    f.manifest[MAX_FRAGMENT_ID] = 1


@forges("restore", "max_fragment_id")
def a_fragment_counter_that_falls(f):
    f.manifest[MAX_FRAGMENT_ID] = 0


@forges("delete", "next_row_id")
def a_row_counter_that_falls(f):
    f.manifest[NEXT_ROW_ID] = 3


@forges("append", "row id")
def the_row_ids_of_living_rows(f):
    f.fragments[-1][ROW_IDS] = message({1: message({1: message({1: 4, 2: 6})})})


@forges("append", "row id")
def no_row_ids(f):
    del f.fragments[-1][ROW_IDS]


@forges("rename", '"z"')
def a_field_id_with_another_type(f):
    for fields in f.both(PROJECT, 1):
        fields[1][TYPE] = "uint32"


@forges("append", '"x"')
def a_type_changed_under_an_append(f):
    f.fields[1][TYPE] = "float"


@forges("append", "schema")
def two_columns_swapped_under_an_append(f):
    f.fields[0][NAME], f.fields[1][NAME] = "x", "id"


@forges("rename", "example.bbox", "extension_mismatch")
def an_extension_dropped_in_a_rename(f):
    for fields in f.both(PROJECT, 1):
        del fields[2][METADATA], fields[2][9]


@forges("add nulls", '"y"')
def a_new_column_on_the_id_of_an_old_one(f):
    for fields in f.both(MERGE, 2):
        del fields[1]
        fields[-1][FIELD_ID] = 1


@forges("add", '"id"')
def two_files_for_one_field(f):
    for fragments in f.both(MERGE, 1):
        fragments[0].all(FILES)[1][FIELD_IDS] = packed(0)


@forges("append", "missing.lance", "file_mismatch")
def a_file_that_does_not_exist(f):
    f.set_in_new_file({PATH: "missing.lance"})


@forges("append", "../")
def a_file_outside_the_table(f):
    f.set_in_new_file({PATH: "../../other.lance/data/a.lance"})


@forges("append", "base")
def a_base_path_slipped_in(f):
    f.manifest[BASE_PATHS] = message({1: 1, 3: 1, 4: f.table.location})
    f.manifest[READER_FLAGS] |= 16
    f.manifest[WRITER_FLAGS] |= 16
    f.set_in_new_file({BASE_ID: 1})


@forges("append", "bytes", "file_mismatch")
def a_wrong_size(f):
    f.set_in_new_file({SIZE: f.fragments[-1].one(FILES)[SIZE] - 1})


@forges("append", "2.1", "file_mismatch")
def a_wrong_file_version(f):
    f.swap_new_file(data(8, 10), version="2.1")


@forges("append", "rows", "file_mismatch")
def fewer_rows_than_the_file_has(f):
    f.swap_new_file(data(8, 11))


@forges("append", "uint32", "type_mismatch")
def a_file_of_another_type(f):
    f.swap_new_file(data(8, 10, SCHEMA.set(1, pa.field("x", pa.uint32()))))


@forges("append", "example.rgba", "extension_mismatch")
def a_file_of_another_extension(f):
    rgba = SCHEMA.field("box").with_metadata({"ARROW:extension:name": "example.rgba"})
    f.swap_new_file(data(8, 10, SCHEMA.set(2, rgba)))


@forges("append", '"id"')
def a_file_that_may_hold_nulls(f):
    f.swap_new_file(data(8, 10, SCHEMA.set(0, pa.field("id", pa.int64()))))


@forges("append", "already")
def a_file_that_the_table_has(f):
    old = f.fragments[1].one(FILES)
    f.set_in_new_file({PATH: old[PATH], SIZE: old[SIZE]})
    for fragment in f.new_fragments():
        fragment[ROWS] = 4
    f.fragments[-1][ROW_IDS] = message({1: message({1: message({1: 8, 2: 12})})})
    f.manifest[NEXT_ROW_ID] = 12


@forges("delete", "delet")
def a_wrong_count_of_deleted_rows(f):
    for fragments in f.both(DELETE, 1):
        fragments[0].one(DELETION_FILE)[4] = 1


@forges("delete", "fragment 0")
def a_delete_that_brings_a_row_back(f):
    other = f.table.open(1).get_fragment(0).delete("id IN (1, 2)").deletion_file
    for fragments in f.both(DELETE, 1):
        fragments[0][DELETION_FILE] = message({2: other.read_version, 3: other.id, 4: 2})


@forges("append", "fragment 0")
def an_append_that_undoes_a_delete(f):
    f.fragments[0] = f.earlier(1).all(FRAGMENTS)[0]


@forges("append", "fragment 1")
def an_append_that_loses_a_fragment(f):
    del f.fragments[1]


@forges("delete", "fragment 1")
def a_delete_that_takes_more_than_it_says(f):
    del f.fragments[1]


@forges("update", "row id")
def an_update_that_doubles_a_row_id(f):
    f.fragments[-1][ROW_IDS] = message({1: message({1: message({1: 6, 2: 7})})})
    f.transaction.one(108).one(3)[ROW_IDS] = f.fragments[-1][ROW_IDS]


@forges("add", "fragment 1")
def a_merge_that_loses_a_fragment(f):
    for fragments in f.both(MERGE, 1):
        del fragments[1]


@forges("add", "fragment 0")
def a_merge_that_loses_a_deletion(f):
    for fragments in f.both(MERGE, 1):
        del fragments[0][DELETION_FILE]


@forges("add nulls", '"y"')
def a_required_column_without_a_file(f):
    for fields in f.both(MERGE, 2):
        del fields[-1][NULLABLE]


@forges("restore", "fragment")
def a_restore_of_something_else(f):
    del f.fragments[1]


@forges("append", "index")
def an_append_that_loses_an_index(f):
    f.indices = None


@forges("append", "index")
def an_index_said_to_cover_new_rows(f):
    f.indices.one(1)[5] = bytes.fromhex("3a300000 01000000 0000 0200 10000000 0000 0100 0200")


@forges("configure", "redefines")
def an_index_moved_to_another_column(f):
    f.indices.one(1)[2] = packed(1)


@forges("append", "config")
def an_append_that_changes_a_setting(f):
    f.manifest.one(CONFIG)[2] = "other"


@forges("configure", "fragment 1")
def a_setting_that_loses_a_fragment(f):
    del f.fragments[1]


@forges("append", "data storage version")
def an_append_that_changes_the_data_format(f):
    f.manifest.one(DATA_FORMAT)[2] = "2.0"
    f.manifest[READER_FLAGS] |= 256
    f.manifest[WRITER_FLAGS] |= 256


@forges("append", "branch")
def a_manifest_of_another_branch(f):
    f.manifest[BRANCH] = "dev"


@forges("append", str(2**40), "unsupported_feature")
def an_unknown_flag(f):
    f.manifest[WRITER_FLAGS] |= 2**40


@forges("append", "row ids")
def a_flag_dropped(f):
    f.manifest[READER_FLAGS] &= ~2
    f.manifest[WRITER_FLAGS] &= ~2


@forges("append", "semantic_types")
def our_own_flag_set(f):
    f.manifest[READER_FLAGS] |= 2048 | 2**61
    f.manifest[WRITER_FLAGS] |= 2048 | 2**61
    f.manifest[1003] = 1


@forges("append", "operation", "unsupported_operation")
def an_unknown_operation(f):
    f.transaction[199] = f.transaction[APPEND]
    del f.transaction[APPEND]


@forges("append", "transaction")
def no_transaction(f):
    f.transaction = None
    f.manifest[TRANSACTION_FILE] = "missing.txn"


@forges("append", "transaction")
def another_callers_name_and_key(f):
    f.transaction[1000] = message({1: "key", 3: "someone else", 6: "append"})


def assert_refused_and_honest_accepted(table, forged, honest, says, reason=None, branch=None):
    version = ManifestFile(honest).manifest[VERSION]
    reply = publish(table, forged, version, branch)
    assert 400 <= reply.status < 500, reply
    reply.refused(reason or reply.json["reason"], says=says)
    assert not table.warehouse.exists(manifest_path(table, version, branch))
    publish(table, honest, version, branch).ok()
    assert table.warehouse.read(manifest_path(table, version, branch)) == honest


@pytest.mark.stores("disk")
@pytest.mark.parametrize("name", FORGERIES)
def test_a_forged_manifest_is_refused_with_the_cause(table, name):
    operation, change, says, reason = FORGERIES[name]
    fill(table)
    HONEST[operation](table.open())
    honest = take_back(table, table.open().version)
    forged = Forgery(table, honest)
    change(forged)
    assert_refused_and_honest_accepted(table, forged, honest, says, reason)


@pytest.mark.stores("disk")
def test_an_index_cannot_be_widened_to_older_rows(table):
    fill(table)
    table.open().insert(data(8, 10))
    table.open().update_config({"more": "1"})
    honest = take_back(table, NEXT + 1)
    forged = Forgery(table, honest)
    FORGERIES["an_index_said_to_cover_new_rows"][1](forged)
    assert_refused_and_honest_accepted(table, forged, honest, "cover fragment 2")


def staged_append(table, version=NEXT):
    table.open().insert(data(8, 10))
    return take_back(table, version)


def test_a_repeat_succeeds_once_on_any_daemon_and_a_rival_does_not(table, start_daemon):
    fill(table)
    ours, rival = (stage(table, staged_append(table), NEXT) for _ in range(2))
    route, before = table.route("version/create"), table.objects()
    first = table.client.post(route, ours).ok()["version"]
    table.append(data(10, 11))
    staged = ours["manifest_path"].rpartition("/")[2]
    assert f"_versions/{staged}" in before
    wait_until(lambda: f"_versions/{staged}" not in table.objects(), "the staged file to go")

    for client in (table.client, start_daemon(warehouse=table.warehouse).client):
        again = client.post(route, ours).ok()["version"]
        assert (again["version"], again["manifest_path"]) == (NEXT, first["manifest_path"])
    table.client.post(route, rival).refused("conflict", 409)
    table.warehouse.delete(f"{table.path}/_versions/{rival['manifest_path'].rpartition('/')[2]}")
    table.client.post(route, rival).refused("conflict", 409)
    publish(table, table.warehouse.read(manifest_path(table, NEXT)), NEXT).ok()
    assert [row["id"] for row in table.rows("id")] == list(range(1, 11))


@pytest.mark.parametrize("next_is_gone", [False, True])
def test_a_manifest_stranded_behind_the_head_is_no_success(table, next_is_gone):
    """As when its write timed out, and landed after others had taken and freed its number."""
    fill(table)
    ours = staged_append(table)
    for start in 10, 11, 12:
        table.open().insert(data(start, start + 1))
    if next_is_gone:
        take_back(table, NEXT + 1)
    time.sleep(1.1 if table.warehouse.kind == "s3" else 0.02)  # the grain of the store's clock
    table.warehouse.write(manifest_path(table, NEXT), ours)
    publish(table, ours, NEXT).refused("outcome_unknown")


def test_only_the_version_after_the_true_head_is_published(table):
    fill(table)
    forged = ManifestFile(staged_append(table))
    forged.manifest[VERSION] = NEXT + 1
    publish(table, forged, NEXT + 1).refused("invalid_input", says=f"next is {NEXT}")
    freed = take_back(table, 2)
    publish(table, freed, 2).refused("conflict", 409)
    assert [version["version"] for version in table.open().versions()] == [1, 3, 4]


@pytest.mark.stores("disk")
def test_a_falsely_dated_delete_cannot_undo_another(table):
    fill(table)
    table.open().delete("id = 1")
    stale = ManifestFile(take_back(table, NEXT))
    table.open().delete("id = 2")
    stale.manifest[VERSION], stale.transaction[READ_VERSION] = NEXT + 1, NEXT
    reply = publish(table, stale, NEXT + 1)
    reply.refused(reply.json["reason"], says="fragment 0")


@pytest.mark.stores("disk")
def test_a_stale_append_cannot_fill_the_column_that_took_a_dropped_ones_id(table):
    table.write_dataset({"id": [1]}).add_columns({"price": "id * 100"})
    stale = table.open()
    fragments = table.write_fragments({"id": [2], "price": [200]})
    table.open().drop_columns(["price"])
    table.open().add_columns({"stock": "id"})
    lance.LanceDataset.commit(stale, lance.LanceOperation.Append(fragments), stale.version)
    assert table.rows()[-1] == {"id": 2, "stock": 200}
    publish(table, take_back(table, 5), 5).refused("conflict", says="another column")


def test_only_staged_paths_in_the_tables_own_versions_are_read(table, new_table):
    other = new_table()
    fill(table)
    honest = staged_append(table)
    body, name = stage(table, honest, NEXT), manifest_path(table, NEXT).rpartition("/")[2]
    folder = store_path(table, f"{table.path}/_versions")
    for path in (
        stage(other, honest, NEXT)["manifest_path"],
        stage(table, honest, NEXT, "dev")["manifest_path"],
        stage(table, honest, NEXT + 1)["manifest_path"],
        f"{folder}/{name}-x/../../../{other.id}.lance/_versions/{name}-x",
        store_path(table, manifest_path(table, NEXT - 1)),
        f"{folder}/{name}",
        f"{folder}/{name}-absent",
        "",
    ):
        reply = table.client.post(table.route("version/create"), body | {"manifest_path": path})
        reply.refused("invalid_input", 400, "staged manifest")
    for change, says in (({"manifest_size": 1}, "manifest_size"), ({"naming_scheme": "V1"}, "nam")):
        reply = table.client.post(table.route("version/create"), body | change)
        reply.refused(reply.json["reason"], says=says)
    for damaged in (b"", honest[:-1], honest[40:]):
        assert publish(table, damaged, NEXT).status == 400
    publish(other, honest, NEXT).refused("table_not_found", 404)
    events = table.client.get("/v1/audit", table=table.id, outcome="refused").ok()["events"]
    assert len(events) == 13
    table.client.post(table.route("version/create"), body).ok()


def from_another_table(f, other):
    f.transaction.one(CLONE)[4] = f.manifest.one(BASE_PATHS)[4] = other.location


def with_a_base_elsewhere(f, other):
    f.manifest.one(BASE_PATHS)[4] = other.location


def without_a_fragment(f, _):
    del f.fragments[1]


def without_its_deletions(f, _):
    del f.fragments[0][DELETION_FILE]


def with_another_schema(f, _):
    f.fields[1][TYPE] = "float"


def under_another_name(f, _):
    f.manifest[BRANCH] = "other"


def with_a_row_counter_that_falls(f, _):
    f.manifest[NEXT_ROW_ID] = 3


def as_an_overwrite(f, _):
    f.transaction[OVERWRITE] = Message()
    del f.transaction[CLONE]


@pytest.mark.stores("disk")
@pytest.mark.parametrize(
    ("change", "says"),
    [
        (from_another_table, "its own table"),
        (with_a_base_elsewhere, "base"),
        (without_a_fragment, "fragment 1"),
        (without_its_deletions, "fragment 0"),
        (with_another_schema, '"x"'),
        (under_another_name, "branch"),
        (with_a_row_counter_that_falls, "next_row_id"),
        (as_an_overwrite, "only a clone"),
    ],
)
def test_a_branch_starts_as_a_true_copy_of_its_own_table(table, new_table, change, says):
    other = new_table()
    fill(table)
    fill(other)
    table.open().create_branch("dev")
    honest = take_back(table, 4, "dev")
    forged = Forgery(table, honest)
    change(forged, other)
    assert_refused_and_honest_accepted(table, forged, honest, says, branch="dev")

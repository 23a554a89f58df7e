"""A field id or a fragment id never comes to mean something else, by either door."""

import dataclasses

import pyarrow as pa
import pytest
from lance import LanceOperation as Op
from lance.fragment import DataFile
from lance.schema import LanceSchema

from support import operations as ops
from support.doors import DOORS, send
from support.manifests import ManifestFile, Message, packed, publish, take_back
from support.namespace import ManagedDataset
from support.operations import column, fill, numbered

pytestmark = pytest.mark.stores("disk")
each_door = pytest.mark.parametrize("door", DOORS)

ABC = pa.table({"id": [1, 2], "a": [10, 20], "b": [100, 200], "c": [1000, 2000]})
WITHOUT_A = ABC.drop_columns("a")


def afresh(data):
    return LanceSchema.from_pyarrow(data.schema)


def without_a(table):
    """Version 2, with the ids 0, 2 and 3."""
    table.create(ABC)
    table.commit("project", drop=["a"]).ok()
    return table.open()


def relisted(fragment, fields, columns):
    file = fragment.files[0]
    listing = DataFile(file.path, fields, columns, file.file_major_version, file.file_minor_version)
    return dataclasses.replace(fragment, files=[listing])


@each_door
@pytest.mark.parametrize("files", ["new", "the table's"])
def test_an_overwrite_cannot_renumber_the_columns_of_its_files(table, door, files):
    data = ABC.select(["id", "a", "b"])
    table.create(data)
    table.commit("project", drop=["a"]).ok()
    kept = data.drop_columns("a")
    fragments = table.write_fragments(kept)
    if files != "new":
        table.commit("overwrite", schema=table.open().lance_schema, fragments=fragments).ok()
    assert fragments[0].files[0].fields == [0, 2]

    reply = send(table, Op.Overwrite(afresh(kept), fragments), table.version, door)

    assert reply.refused("file_mismatch", 400, "its id is 1")["field"] == "b"
    assert column(table, "b") == [100, 200]


@each_door
def test_an_overwrite_may_list_files_again_that_hold_a_dropped_column(table, door):
    dataset = without_a(table)
    fragments = [fragment.metadata for fragment in dataset.get_fragments()]
    send(table, Op.Overwrite(dataset.lance_schema, fragments), 2, door).ok()
    assert table.open().to_table() == WITHOUT_A


@each_door
def test_an_appended_column_needs_the_id_of_its_field(table, door):
    without_a(table)
    (fragment,) = table.write_fragments(WITHOUT_A)
    for fields, columns, reason in [
        ([0, 1, 3], [0, 1, 2], "file_mismatch"),  # the id of a dropped column
        ([0, 9, 3], [0, 1, 2], "file_mismatch"),
        ([0, 3], [0, 2], "schema_mismatch"),
        ([0, -2, 3], [0, 1, 2], "schema_mismatch"),
    ]:
        reply = send(table, Op.Append([relisted(fragment, fields, columns)]), 2, door)
        assert reply.refused(reason, 400)["field"] == "b"
    send(table, Op.Append([fragment]), 2, door).ok()
    assert column(table, "b") == [100, 100, 200, 200]


@pytest.mark.parametrize(("door", "read_version"), [*((each, 1) for each in DOORS), ("staged", 2)])
def test_a_column_that_was_dropped_meanwhile_is_accounted_for(table, door, read_version):
    table.create(ABC)
    fragments = table.write_fragments(ABC)
    table.commit("project", drop=["a"]).ok()
    send(table, Op.Append(fragments), read_version, door).ok()
    assert table.open().to_table() == pa.concat_tables([WITHOUT_A] * 2)


@each_door
def test_a_merge_cannot_bring_its_column_under_another_id(table, door):
    table.create(ABC.select(["id"]))
    fragment, schema = table.open().get_fragment(0).merge_columns({"twice": "id * 2"})
    right = Op.Merge([fragment], schema)
    stray = relisted(dataclasses.replace(fragment, files=fragment.files[1:]), [7], [0])
    wrong = dataclasses.replace(fragment, files=[fragment.files[0], *stray.files])
    if door == "json":
        reply = send(table, Op.Merge([wrong], schema), 1, door)
    else:  # Lance would not commit it
        reply = forged_merge(table, right, door)
    assert reply.refused("file_mismatch", 400)["field"] == "twice"
    send(table, right, 1, door).ok()
    assert column(table, "twice") == [2, 4]


def forged_merge(table, op, door):
    if door == "protobuf":
        transaction = Message(ops.protobuf_form(table, op, 1))
        transaction.one(105).one(1).all(2)[1][2] = packed(7)
        return ops.post_protobuf(table, transaction)
    ops.commit_with_lance(table, op, 1)
    staged = ManifestFile(take_back(table, 2))
    staged.manifest.one(2).all(2)[1][2] = packed(7)
    return publish(table, staged, 2)


@each_door
@pytest.mark.parametrize("nested", [False, True], ids=["top", "nested"])
def test_a_schema_built_afresh_cannot_slide_names_onto_other_ids(table, door, nested):
    def shape(data):
        return pa.table({"s": data.to_struct_array()}) if nested else data

    table.create(shape(ABC))
    reply = send(table, Op.Project(afresh(shape(WITHOUT_A))), 1, door)
    reply.refused("schema_mismatch", 400, "would return the values of")
    assert table.open().to_table() == shape(ABC)


def test_renames_and_swaps_still_work(daemon):
    dataset = ManagedDataset(daemon)
    table, swap = dataset.table, [{"path": "a", "name": "b"}, {"path": "b", "name": "a"}]
    dataset.write(ABC)
    dataset.open().alter_columns(*swap)
    assert (column(table, "a"), column(table, "b")) == ([100, 200], [10, 20])
    table.commit("project", rename={"a": "b", "b": "a"}).ok()
    dataset.open().alter_columns({"path": "c", "name": "d"})
    table.commit("project", rename={"a": "b"}, drop=["b"]).ok()
    assert table.rows("id")[0] == {"id": 1, "b": 10, "d": 1000}


def moving(table, source, new_id):
    """A rewrite of one fragment of the head into one with that id."""
    old = table.open().get_fragment(source)
    (new,) = table.write_fragments(old.to_table())
    return Op.Rewrite([Op.RewriteGroup([old.metadata], [dataclasses.replace(new, id=new_id)])], [])


def reserve(table):
    return table.commit("reserve_fragments", num_fragments=2).ok()["fragment_ids"]


@each_door
def test_the_id_of_a_removed_fragment_is_not_used_again(table, door):
    fill(table, fragments=3)
    table.commit("delete", read_version=1, deleted_fragment_ids=[1]).ok()
    reserve(table)
    send(table, moving(table, 2, 1), 3, door).refused("invalid_input", 400, "version 2 removed")
    append = Op.Append([dataclasses.replace(table.write_fragments(numbered(20, 21))[0], id=1)])
    send(table, append, 3, door).refused("invalid_input", 400, "version 2 removed")
    assert column(table) == [0, 1, 2, 3, 8, 9, 10, 11]


@each_door
def test_a_reserved_id_is_good_once(table, door):
    fill(table)
    first, second = reserve(table)
    for i in range(12):
        table.append(numbered(8 + i, 9 + i))
    send(table, moving(table, 0, first), table.version, door).ok()
    send(table, moving(table, first, second), table.version, door).ok()
    send(table, moving(table, 1, first), table.version, door).refused(
        "invalid_input", says="removed"
    )
    assert [fragment.fragment_id for fragment in table.open().get_fragments()][:2] == [1, second]
    assert column(table) == list(range(20))


@pytest.mark.parametrize("door", ops.FORMS)
def test_a_reservation_lapses_at_a_restore(table, door):
    fill(table)
    first, _ = reserve(table)
    send(table, moving(table, 0, first), 2, door).ok()
    table.commit("restore", version=1).ok()
    send(table, moving(table, 0, first), 4, door).refused("invalid_input", says="4 (restore)")


@pytest.mark.parametrize("operation", ["delete", "update"])
def test_a_change_that_names_no_rows_is_refused(table, operation):
    fill(table)
    keys = {"predicate": "id = 1"} if operation == "delete" else {"fields_modified": [1]}
    says = "does not evaluate predicates" if operation == "delete" else "computes no values"
    table.commit(operation, read_version=1, **keys).refused("invalid_input", 400, says)
    table.commit(operation, read_version=1, deleted_rows=None).refused("invalid_input", 400, says)
    assert table.version == 1


def test_a_delete_may_say_that_it_matched_nothing(table):
    fill(table)
    for keys in ({"deleted_rows": {}}, {"deleted_fragment_ids": []}, {"updated_fragments": []}):
        table.commit("delete", read_version=1, predicate="id = 99", **keys).ok()
    for door in DOORS:
        send(table, Op.Delete([], [], "id = 99"), table.version, door).ok()
    assert (table.version, column(table)) == (7, list(range(8)))

"""A handle that has appended before does what a new one would, whatever changed in between."""

import pickle

import pyarrow as pa
import pytest

import lance_commit

pytestmark = pytest.mark.stores("disk")

SCHEMA = pa.schema([("id", pa.int64()), ("c", pa.float32()), ("text", pa.string())])
ROW = {"id": [1], "c": [0.5], "text": ["1"]}


def replaced(field):
    schema = SCHEMA.set(SCHEMA.get_field_index(field.name), field)
    return lambda table: table.overwrite(schema.empty_table())


def altered(**alteration):
    return lambda table: table.alter_columns({"path": "c", **alteration})


def swapped(table):
    for old, new in [("c", "old"), ("text", "c"), ("old", "text")]:
        table.alter_columns({"path": old, "name": new})


CHANGES = {
    "wider": altered(data_type=pa.float64()),
    "narrower": altered(data_type=pa.float16()),
    "required": altered(nullable=False),
    "renamed": altered(name="d"),
    "swapped": swapped,
    "dropped": lambda table: table.drop_columns(["c"]),
    "added": lambda table: table.add_columns({"d": "id"}),
    "tracked": lambda table: table.track("c", "unassigned"),
    "json": replaced(pa.field("text", pa.json_())),
    "large": replaced(pa.field("text", pa.large_string())),
    "labelled": replaced(pa.field("c", pa.float32(), metadata={"ARROW:extension:name": "x.y"})),
}


def outcome(table, data):
    try:
        table.append(data)
    except lance_commit.InvalidInputError as error:
        return type(error)
    return table.schema, table.to_table().to_pylist()


@pytest.mark.parametrize("semantic", [False, True])
@pytest.mark.parametrize("change", CHANGES)
def test_an_append_after_a_change_of_schema(db, create, objects, change, semantic):
    for data in (ROW | {"c": [0.1]}, ROW | {"c": [None]}):
        old, twin = (create(schema=SCHEMA, semantic_types=semantic) for _ in range(2))
        for table in (old, twin):
            table.append(ROW)
            CHANGES[change](db.open_table(table.name))
        assert outcome(old, data) == outcome(db.open_table(twin.name), data)
        ours, theirs = ([o for o in objects(t) if o.endswith(".lance")] for t in (old, twin))
        assert len(ours) == len(theirs) > 0


def test_values_that_fit_only_the_new_schema(db, create):
    table = create(schema=SCHEMA)
    table.append(ROW)
    altered(data_type=pa.float64())(db.open_table(table.name))
    table.append({"c": iter([1e300])})
    table.append({"c": [1e301]})
    altered(data_type=pa.string())(db.open_table(table.name))
    pickle.loads(pickle.dumps(table)).append({"c": ["many"]})
    assert table.to_table()["c"].to_pylist() == ["0.5", "1e+300", "1e+301", "many"]
    assert table.append({"c": []}).version == table.version


def test_an_append_to_a_table_that_was_dropped(db, create):
    table, other = create(schema=SCHEMA), create(schema=SCHEMA)
    for each in (table, other):
        each.append(ROW)
        db.drop_table(each.name)
    with pytest.raises(lance_commit.NotFoundError):
        table.append(ROW)
    for each in (table, other):
        successor = db.create_table(each.name, schema=SCHEMA)
        with pytest.raises(lance_commit.NotFoundError):
            each.append(ROW)
        assert successor.count_rows() == 0

"""Whatever schema the daemon accepts, pylance opens, appends to and scans."""

import os
import random

import pyarrow as pa
import pytest
from lance import LanceOperation as Op
from lance.schema import LanceSchema

from support import operations as ops
from support.manifests import ManifestFile, Message, publish, take_back
from support.values import sample_rows

pytestmark = pytest.mark.stores("disk")

FORMATS = ["0.1", "2.0", "2.1", "2.2", "2.3"]
ODD_NAMES = ["a`b", "`", 'a"b', "a b", " ", "a.b", "", "é", "a\nb", "*", "_rowid", "_score", "1"]
LEAVES = """
    null bool halffloat double int8 uint64 date32:day time64:ns duration:s string large_string
    string_view binary large_binary json blob struct timestamp:us:- timestamp:s:+01:00
    fixed_size_binary:0 fixed_size_binary:3 fixed_size_binary:16 decimal:128:10:-2 decimal:256:76:5
""".split()  # noqa: SIM905
HINTS = [
    {"packed": "true"},
    {"lance-encoding:blob": "true"},
    *({"lance-encoding:compression": each} for each in ("zstd", "fsst", "gzip", "none")),
    *({"lance-encoding:structural-encoding": each} for each in ("miniblock", "junk")),
    {"lance-encoding:blob-dedicated-size-threshold": "0"},
    {"lance:field_id": "junk"},
    *({"ARROW:extension:name": each} for each in ("arrow.uuid", "arrow.bool8", "example.x")),
]


def field(name, kind, *children, **keys):
    return {"name": name, "type": kind, "children": list(children), **keys}


def any_name(choose, usual):
    return choose.choice(ODD_NAMES) if choose.random() < 0.12 else usual


def any_field(choose, name, depth=0):
    def child(usual, name=None):
        return any_field(choose, name or any_name(choose, usual), depth + 1)

    def struct(name):
        return field(name, "struct", *map(child, "xyz"[: choose.randint(1, 3)]))

    def entries():
        # pyarrow gives a map's parts these names whatever the table calls them.
        key = child("", "key") | {"nullable": False}
        return field("entries", "struct", key, child("", "value"), nullable=False)

    leaf = choose.choice(LEAVES)
    flat = [
        *[lambda: field(name, leaf)] * 4,
        lambda: field(name, f"fixed_size_list:{leaf}:{choose.choice([0, 1, 2, 2, 2])}"),
        lambda: field(name, f"dict:{leaf}:int16:false"),
    ]
    nested = [
        lambda: struct(name),
        lambda: struct(name) | {"metadata": {"packed": "true"}},
        lambda: field(name, choose.choice(["list", "large_list"]), child("item")),
        lambda: field(name, "fixed_size_list:struct:2", struct("item")),
        lambda: field(name, "map", entries()),
    ]
    made = choose.choice(flat + nested if depth < 2 else flat)()
    if choose.random() < 0.15:
        made["metadata"] = made.get("metadata", {}) | choose.choice(HINTS)
    return made | ({"nullable": False} if choose.random() < 0.1 else {})


def any_commit(choose, table):
    """The operation and the keys of a commit by which a name, a type or a hint can arrive."""
    now = table.snapshot(limit=0)
    fields, new = now["schema"]["fields"], any_field(choose, any_name(choose, f"c{now['version']}"))
    path = '"' + fields[-1]["name"].replace('"', '""') + '"'
    replacing = {"data_storage_version": choose.choice(FORMATS)}
    return choose.choice(
        [
            *[("overwrite", {"schema": {"fields": [fields[0], new]}, **replacing})] * 3,
            ("overwrite", {"schema": {"fields": fields}, **replacing}),
            ("merge", {"schema": {"fields": [*fields, new]}, "read_version": now["version"]}),
            ("project", {"rename": {path: choose.choice(ODD_NAMES)}}),
            ("update_config", {"field_metadata": {path: choose.choice(HINTS)}}),
        ]
    )


def append_and_scan(table):
    dataset = table.open()
    before = dataset.to_table().num_rows
    dataset = table.write_dataset(sample_rows(dataset.schema, 3), mode="append")
    assert dataset.to_table().num_rows == before + 3


@pytest.mark.parametrize("seed", range(200 if os.environ.get("COMMITD_LONG") else 4))
def test_lance_can_use_every_schema_that_is_accepted(table, seed):
    choose, accepted = random.Random(seed), 0
    table.create(pa.schema([("id", pa.int64()), ("c", pa.int64())]))
    for _ in range(80):
        operation, keys = any_commit(choose, table)
        reply = table.commit(operation, **keys)
        assert reply.status in (200, 400, 406), reply
        if reply.status == 200:
            accepted += 1
            print(operation, keys)
            append_and_scan(table)
    assert accepted >= 10


@pytest.mark.parametrize(
    ("column", "version", "says"),
    [
        (field("a`b", "int64"), "2.2", "backtick"),
        (field("c", "fixed_size_list:float:0"), "2.2", "size of 0"),
        (field("c", "fixed_size_list:string:2"), "2.2", "no fixed width"),
        (field("c", "dict:date32:day:int8:false"), "2.2", "dictionary"),
        (field("c", "null", nullable=False), "2.2", "not nullable"),
        (field("c", "int8", metadata={"ARROW:extension:name": "arrow.uuid"}), "2.2", "arrow.uuid"),
        (field("c", "string", metadata={"lance-encoding:compression": "gzip"}), "2.2", "gzip"),
        (field("c", "struct", field("x", "string"), metadata={"packed": "true"}), "2.1", "packed"),
        (field("c", "list", field("element", "int8")), "0.1", '"item"'),
    ],
    ids=lambda value: value["type"] if isinstance(value, dict) else "",
)
def test_the_refusal_names_what_lance_cannot_do(table, column, version, says):
    reply = table.commit("create", schema={"fields": [column]}, data_storage_version=version)
    reply.refused("invalid_input", 400, says)


def test_a_backtick_is_fine_below_the_top_level(table):
    table.commit("create", schema={"fields": [field("s", "struct", field("a`b", "int8"))]}).ok()
    append_and_scan(table)
    assert table.rows()[1] == {"s": {"a`b": 1}}


def test_a_json_column_takes_arrows_json(table):
    table.commit("create", schema={"fields": [field("c", "json")]}).ok()
    table.write_dataset({"c": pa.array(['{"a":1}'], pa.json_())}, mode="append")
    assert table.rows() == [{"c": '{"a":1}'}]


@pytest.mark.parametrize(("number", "value"), [(2, "a`b"), (5, "fixed_size_list:float:0")])
def test_protobuf_and_staged_manifests_meet_the_same_rules(table, number, value):
    table.create({"id": [1]})
    schema = LanceSchema.from_pyarrow(pa.schema([("a", pa.int8())]))
    transaction = Message(ops.protobuf_form(table, Op.Overwrite(schema, []), 1))
    transaction.one(102).one(2)[number] = value
    ops.post_protobuf(table, transaction).refused("invalid_input", says="Lance")

    table.write_dataset({"a": pa.array([], pa.int8())}, mode="overwrite")
    staged = ManifestFile(take_back(table, 2))
    staged.manifest.one(1)[number] = value
    publish(table, staged, 2).refused("invalid_input", says="Lance")
    assert table.rows() == [{"id": 1}]


@pytest.mark.stores("disk")
def test_a_table_that_has_a_refused_field_can_be_overwritten_with_it(table):
    def compressed(name):
        return pa.field(name, pa.string(), metadata={"lance-encoding:compression": "fsst"})

    data = pa.table({"old": ["a"]}, schema=pa.schema([compressed("old")]))
    table.write_dataset(data, data_storage_version="2.0")
    refused = table.commit("overwrite", schema=data.schema.append(compressed("new")))
    assert refused.refused("invalid_input", says="fsst")["field"] == "new"
    table.commit("overwrite", schema=data.schema.append(pa.field("id", pa.int64()))).ok()
    assert table.open().schema.names == ["old", "id"]

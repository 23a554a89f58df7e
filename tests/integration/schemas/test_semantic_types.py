"""Which layouts a semantic-types table takes, and that each reads back through views."""

import json
import subprocess
import sys
from decimal import Decimal

import lance
import pyarrow as pa
import pytest

from support.views import ENCODING, fields_by_path, open_views, semantic, view_rows

KEYS = [pa.int8(), pa.int16(), pa.int32(), pa.int64()]
KEYS += [pa.uint8(), pa.uint16(), pa.uint32(), pa.uint64()]
MONEY = [Decimal("-3.50"), None, Decimal("12345678.91")]
POINT = pa.struct([("x", pa.int32())])


def dictionaries(*values):
    return [pa.dictionary(key, values[i % 2]) for i, key in enumerate(KEYS)]


def array(values, layout):
    if pa.types.is_dictionary(layout):
        return pa.array(values, layout.value_type).dictionary_encode().cast(layout)
    return pa.array(values, layout)


def append(table, column, **keys):
    return table.commit("append", files=[table.write_file({"c": column})], **keys)


def write_alone(table, data):
    """Lance's table writer, which transforms JSON and blobs, without a look at the table."""
    staging = lance.write_dataset(
        pa.table(data),
        f"{table.location}.staging",
        mode="overwrite",
        storage_options=table.storage_options,
    )
    fragments = [fragment.metadata for fragment in staging.get_fragments()]
    for file in fragments[0].files:
        content = table.warehouse.read(f"{table.path}.staging/data/{file.path}")
        table.warehouse.write(f"{table.path}/data/{file.path}", content)
    return [{"files": [{"path": file.path} for file in fragments[0].files]}]


def in_each(wrap):
    return [wrap(pa.string()), wrap(pa.large_string())]


# The semantic type, some values, and the layouts that a file may have them in.
LAYOUTS = {
    "string": (
        ["a", None, "ü"],
        [pa.string(), pa.large_string(), *dictionaries(pa.string(), pa.large_string())],
    ),
    "binary": (
        [b"\0", None, b"b"],
        [pa.binary(), pa.large_binary(), *dictionaries(pa.large_binary(), pa.binary())],
    ),
    "decimal:10:2": (MONEY, [pa.decimal128(10, 2), pa.decimal256(10, 2)]),
    "decimal:50:2": (MONEY, [pa.decimal256(50, 2)]),
    "list": ([["a"], None, []], [*in_each(pa.list_), *in_each(pa.large_list)]),
    "list of struct": ([[{"x": 1}], None], [pa.list_(POINT), pa.large_list(POINT)]),
    "struct": ([{"s": "a"}, None], in_each(lambda text: pa.struct([("s", text)]))),
    "map": ([[("k", "v")], None], in_each(lambda text: pa.map_(text, text))),
    "fixed_size_list:struct:1": (
        [[{"s": "a"}]],
        in_each(lambda text: pa.list_(pa.struct([("s", text)]), 1)),
    ),
    "fixed_size_list:decimal:10:2:2": (
        [[Decimal("-3.50"), Decimal("1.00")]],
        [pa.list_(pa.decimal128(10, 2), 2), pa.list_(pa.decimal256(10, 2), 2)],
    ),
    "timestamp:us:UTC": ([None], [pa.timestamp("us", "UTC")]),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_every_layout_is_taken_and_read_back(table, name):
    values, layouts = LAYOUTS[name]
    semantic(table, pa.schema([("c", layouts[-1])]))
    before = table.snapshot()["schema"]
    assert before["fields"][0]["type"] == name.split()[0]
    files = [table.write_file({"c": array(values, layout)}) for layout in layouts * 2]
    table.commit("append", files=files).ok()

    assert table.snapshot()["schema"] == before
    assert len(open_views(table)) == len(layouts)
    assert [row["c"] for row in view_rows(table)] == values * len(files)


@pytest.mark.parametrize("name", [name for name in LAYOUTS if len(LAYOUTS[name][1]) > 1])
def test_a_plain_table_compares_exact_types(disk_daemon, name):
    values, layouts = LAYOUTS[name]
    table = disk_daemon.table()
    table.create(pa.schema([("c", layouts[0])]))
    append(table, array(values, layouts[0])).ok()
    append(table, array(values, layouts[1])).refused("type_mismatch", 400, "upgrade the table")


@pytest.mark.parametrize(
    ("column", "other", "path", "names"),
    [
        (pa.string(), pa.binary(), "c", ("string", "binary")),
        (pa.string(), pa.dictionary(pa.int8(), pa.binary()), "c", ("string", "dict:binary")),
        (pa.binary(), pa.binary(4), "c", ("binary", "fixed_size_binary:4")),
        (pa.decimal128(10, 2), pa.decimal128(12, 2), "c", ("decimal:10:2", "decimal:128:12:2")),
        (pa.decimal128(10, 2), pa.decimal256(10, 3), "c", ("decimal:10:2", "decimal:256:10:3")),
        (pa.list_(pa.int32()), pa.large_list(pa.int64()), "c.item", ("int32", "int64")),
        (pa.list_(pa.int32()), pa.list_(pa.int32(), 2), "c", ("list", "fixed_size_list")),
        (
            pa.list_(POINT),
            pa.list_(pa.struct([("x", pa.float32())])),
            "c.item.x",
            ("int32", "float"),
        ),
        (pa.int32(), pa.int64(), "c", ("int32", "int64")),
        (pa.int32(), pa.dictionary(pa.int8(), pa.int32()), "c", ("int32", "dict:int32")),
        (pa.timestamp("us"), pa.timestamp("us", "UTC"), "c", ("timestamp:us:-", "us:UTC")),
        (pa.json_(), pa.string(), "c", ("json", "string")),
        (pa.large_binary(), pa.json_(), "c", ("binary", "json")),
    ],
    ids=str,
)
def test_another_semantic_type_is_refused(disk_daemon, column, other, path, names):
    table = semantic(disk_daemon.table(), pa.schema([("c", column)]))
    by_footer = append(table, pa.nulls(2, other))
    declared = table.commit("append", schema=pa.schema([("c", other)]), dry_run=True)
    for reply in by_footer, declared:
        refusal = reply.refused("type_mismatch", 400, f"the table has type {names[0]},")
        assert refusal["field"] == path
        assert names[1] in refusal["error"]
    assert table.version == 1


def test_a_dictionary_of_numbers_has_no_semantic_type(table):
    table.features = "semantic_types"
    schema = pa.schema([("c", pa.list_(pa.dictionary(pa.int8(), pa.int64())))])
    reply = table.commit("create", schema=schema, data_storage_version="2.3")
    assert reply.refused("type_mismatch", 400, "no semantic type")["field"] == "c.item"


@pytest.mark.parametrize(("view", "plain"), [("string_view", "string"), ("binary_view", "binary")])
def test_views_are_taken_as_input(table, view, plain):
    semantic(table, pa.schema([("c", getattr(pa, plain)())]))
    declared = {"fields": [{"name": "c", "type": view}]}
    append(table, pa.array(["x"], getattr(pa, plain)()), schema=declared).ok()
    assert len(view_rows(table)) == 1


def test_json_text_is_taken_in_any_string_layout(table):
    semantic(table, pa.schema([("c", pa.json_())]))
    for layout in "string", "large_string", "string_view":
        text = {"name": "c", "type": layout, "metadata": {"ARROW:extension:name": "arrow.json"}}
        fragments = write_alone(table, {"c": pa.array(['{"a": 1}'], pa.json_())})
        table.commit("append", fragments=fragments, schema={"fields": [text]}).ok()
    assert [json.loads(row["c"]) for row in view_rows(table)] == [{"a": 1}] * 3


def test_both_blob_versions_are_blobs(new_table):
    first = pa.schema([pa.field("c", pa.large_binary(), metadata={"lance-encoding:blob": "true"})])
    old_blobs = pa.table({"c": [b"one"]}, first)
    new_blobs = pa.table({"c": lance.blob_array([b"two"])})

    table = semantic(new_table(), new_blobs.schema)
    table.commit("append", fragments=write_alone(table, new_blobs)).ok()
    table.commit("append", files=[table.write_file(old_blobs, version="2.1")]).ok()
    (view,) = open_views(table)
    assert [blob.read() for blob in view.take_blobs("c", indices=[0, 1])] == [b"two", b"one"]
    append(table, pa.array([b"x"], pa.large_binary())).refused("type_mismatch", 400, "blob")

    table = semantic(new_table(), first, data_storage_version="2.1")
    table.commit("append", files=[table.write_file(old_blobs, version="2.1")]).ok()
    assert open_views(table)[0].take_blobs("c", indices=[0])[0].read() == b"one"
    newer = table.commit("append", fragments=write_alone(table, new_blobs))
    newer.refused("type_mismatch", 400, "blob (version 2)")


def mixed_table(table):
    semantic(
        table, pa.schema([("id", pa.int64()), ("s", pa.string()), ("d", pa.decimal128(10, 2))])
    )
    texts = [pa.string(), pa.large_string(), pa.dictionary(pa.int32(), pa.string())]
    rows = []
    for text in texts:
        for width in pa.decimal128(10, 2), pa.decimal256(10, 2):
            ids = range(len(rows), len(rows) + 3)
            data = pa.table(
                {"id": ids, "s": array([f"s{i}" for i in ids], text), "d": array(MONEY, width)}
            )
            table.commit("append", files=[table.write_file(data)]).ok()
            rows += data.to_pylist()
    return rows


def test_mixed_layouts_read_back_with_and_without_the_daemon(table, cli):
    rows = mixed_table(table)
    reply = table.client.get(table.route("view"), table.headers()).ok()
    assert sorted(i for view in reply["views"] for i in view["fragment_ids"]) == list(range(6))
    assert (reply["version"], len(reply["views"])) == (7, 6)
    assert view_rows(table, reply) == rows
    assert view_rows(table, version=3) == rows[:6]
    assert len(open_views(table, fields='["id", "d"]')) == 2

    printed = cli("view", table.location, env=table.warehouse.env)
    del reply["table_uid"]
    assert json.loads(printed.stdout) == reply
    earlier = json.loads(
        cli("view", table.location, "--version", 3, env=table.warehouse.env).stdout
    )
    assert view_rows(table, earlier) == rows[:6]
    missing = cli("view", table.location, "--version", 9, env=table.warehouse.env)
    assert missing.returncode == 1
    assert "version 9 does not exist" in missing.stderr


def test_views_and_upgrades_read_no_data_file(table):
    table.create({"s": pa.array(["a"], pa.large_string())})
    table.features = "semantic_types"

    def without_data(action):
        files = {
            path: table.warehouse.read(path) for path in table.warehouse.list(f"{table.path}/data")
        }
        for path in files:
            table.warehouse.delete(path)
        reply = action().ok()
        for path, content in files.items():
            table.warehouse.write(path, content)
        return reply

    without_data(lambda: table.commit("upgrade"))
    table.commit("append", files=[table.write_file({"s": ["b"]})]).ok()
    reply = without_data(lambda: table.client.get(table.route("view"), table.headers()))
    assert view_rows(table, reply) == [{"s": "a"}, {"s": "b"}]


def test_every_writing_operation_takes_other_layouts(table):
    semantic(table, pa.schema([("id", pa.int64()), ("s", pa.string())]))
    large = pa.large_string()

    def file(**columns):
        return {"path": table.write_file(columns)}

    def with_file(fragment, **columns):
        return fragment | {"files": [*fragment["files"], file(**columns)]}

    def commit(operation, **keys):
        table.commit(operation, read_version=table.version, **keys).ok()
        return table.snapshot()["fragments"]

    (first,) = commit("append", files=[file(id=[1], s=["a"])])
    (first,) = commit("update", updated_fragments=[with_file(first, s=pa.array(["b"], large))])
    assert view_rows(table) == [{"id": 1, "s": "b"}]

    schema = table.snapshot()["schema"]
    schema["fields"].append({"name": "t", "type": "string"})
    (first,) = commit(
        "merge", schema=schema, fragments=[with_file(first, t=pa.array(["t"], large))]
    )
    replacement = {"fragment_id": 0, "new_file": file(s=["c"])}
    commit("data_replacement", replacements=[replacement])
    old = commit("update", new_fragments=[{"files": [file(id=[2], s=pa.array(["d"], large))]}])
    rows = [{"id": 1, "s": "c", "t": "t"}, {"id": 2, "s": "d", "t": None}]
    assert view_rows(table) == rows

    def compaction(text):
        packed = file(id=[1, 2], s=array(["c", "d"], text), t=["t", None])
        return [{"old_fragments": old, "new_fragments": [{"files": [packed]}]}]

    wrong = table.commit("rewrite", read_version=table.version, groups=compaction(pa.binary()))
    wrong.refused("type_mismatch", 400)
    commit("rewrite", groups=compaction(pa.dictionary(pa.int8(), large)))
    assert view_rows(table) == rows

    commit("overwrite", schema=pa.schema([("s", large)]), files=[file(s=["e"])])
    snapshot = table.snapshot()
    assert snapshot["features"] == ["semantic_types"]
    assert fields_by_path(snapshot["schema"])["s"]["metadata"] == {ENCODING: "large_utf8"}
    assert view_rows(table) == [{"s": "e"}]


def test_a_reused_field_id_inherits_no_layout(table):
    table.create({"id": [1]})
    schema = pa.schema([("id", pa.int64()), ("s", pa.large_string())])
    table.commit("merge", read_version=1, schema=schema).ok()
    table.features = "semantic_types"
    table.commit("upgrade").ok()
    table.commit("project", drop=["s"]).ok()
    table.commit("merge", read_version=4, schema=schema.set(1, pa.field("b", pa.binary()))).ok()
    table.commit("append", files=[table.write_file({"b": [b"x"]})]).ok()
    assert view_rows(table) == [{"id": 1, "b": None}, {"id": None, "b": b"x"}]


DIRECT_USE = """
import base64, json, sys
import lance, pyarrow as pa
location, reply = sys.argv[1], json.load(sys.stdin)
rows = pa.table({"c": ["x"]})
def view(i):
    manifest = base64.b64decode(reply["views"][i]["manifest"])
    return lance.LanceDataset(location, serialized_manifest=manifest)
attempts = [
    lambda: lance.dataset(location),
    lambda: lance.write_dataset(rows, location, mode="append"),
    lambda: lance.LanceDataset.commit(location, lance.LanceOperation.Append([]), read_version=2),
    lambda: view(0).delete("true"),
    lambda: view(0).insert(rows),
    lambda: view(0).update_config({"a": "b"}),
    lambda: view(1).insert(view(1).to_table()),
    lambda: lance.write_dataset(rows, location, mode="overwrite"),
]
if not lance.__version__.startswith("0."):
    attempts += [lambda: view(1).delete("true"), lambda: view(1).update_config({"a": "b"})]
for attempt in attempts:
    try:
        attempt()
        print("allowed")
    except Exception as error:
        print("refused" if "upgrade" in str(error).lower() else repr(error))
print([view(i).to_table()["c"].to_pylist() for i in (0, 1)])
"""


@pytest.mark.parametrize("release", ["newest", "old"])
def test_released_lance_refuses_the_table_but_reads_its_views(disk_daemon, request, release):
    python = request.getfixturevalue("old_python") if release == "old" else sys.executable
    table = semantic(
        disk_daemon.table(), pa.schema([("c", pa.string())]), data_storage_version="2.1"
    )
    columns = pa.array(["a"]), pa.array(["b"]).dictionary_encode()
    table.commit("append", files=[table.write_file({"c": c}, "2.1") for c in columns]).ok()
    reply = table.client.get(table.route("view"), table.headers()).text
    run = [python, "-c", DIRECT_USE, table.location]
    *verdicts, read = subprocess.check_output(run, input=reply, text=True).splitlines()
    assert set(verdicts) == {"refused"}
    assert read == "[['a'], ['b']]"
    assert table.version == 2

"""Writes the fuzzers' first inputs, and their sample tables, with pylance: seeds.py DIRECTORY."""

import base64
import json
import shutil
import sys
from pathlib import Path

import lance
import pyarrow as pa
from lance.file import LanceFileWriter
from pyroaring import BitMap

TYPES = """int64 string large_string string_view binary_view blob json list large_list.struct
struct map decimal:128:10:2 decimal:256:40:-3 decimal:10:2 fixed_size_list:float:4
fixed_size_binary:16 fixed_size_list:fixed_size_list:halffloat:2:3 fixed_size_list:lance.bfloat16:8
dict:string:int8:false timestamp:us:+05:30 timestamp:ns:- time32:ms date32:day duration:s"""

EXPRESSIONS = [
    "is_assigned(text)",
    'NOT (is_assigned(`point`.x) OR is_assigned("tags")) and is_assigned(id)',
]

XML = [
    '<?xml version="1.0"?><ListBucketResult xmlns="x"><IsTruncated>true</IsTruncated><Contents>'
    "<Key>a&amp;b</Key><LastModified>2024-02-29T01:02:03.456Z</LastModified><Size>3</Size>"
    "</Contents><CommonPrefixes><Prefix>c/</Prefix></CommonPrefixes></ListBucketResult>",
    "<Error><Code>SlowDown</Code><Message><![CDATA[wait]]></Message></Error>",
]


def rows(first, count=4):
    ids = range(first, first + count)
    return pa.table(
        {
            "id": pa.array(ids, pa.int64()),
            "text": [str(i) for i in ids],
            "point": [{"x": 1.0, "y": 2.0}] * count,
            "tags": [["a"]] * count,
        }
    )


def bitmaps():
    runs = BitMap(range(3, 60))
    runs.run_optimize()
    spread = BitMap(range(0, 1 << 19, 1 << 16)) | runs
    return [b.serialize() for b in (BitMap([1, 2]), runs, spread, BitMap(range(0, 9000, 2)))]


def write_sample(path, **options):
    lance.write_dataset(rows(0, 8), path, max_rows_per_file=4, **options)
    lance.dataset(path).create_scalar_index("id", "BTREE")
    lance.dataset(path).delete("id = 1")
    with LanceFileWriter(str(path / "data/new.lance"), version="2.2") as writer:
        writer.write_batch(rows(20))
    with LanceFileWriter(str(path / "data/text.lance"), version="2.2") as writer:
        writer.write_batch(rows(20).select(["text"]))


def next_versions(path):
    """Yields each operation's manifest and transaction, leaving its files but not its version."""
    operations = [
        lambda ds: ds.insert(rows(8)),
        lambda ds: ds.delete("id = 2 OR id > 3"),
        lambda ds: ds.update({"text": "'x'"}, "id = 5"),
        lambda ds: ds.add_columns({"twice": "id * 2"}),
        lambda ds: ds.drop_columns(["tags"]),
        lambda ds: ds.alter_columns({"path": "text", "name": "label"}),
        lambda ds: ds.update_config({"a": "b"}),
        lambda ds: ds.create_scalar_index("text", "BITMAP"),
        lambda ds: ds.checkout_version(1).restore(),
        lambda ds: ds.optimize.compact_files(),
        lambda ds: lance.write_dataset(rows(8), path, mode="overwrite"),
    ]
    for operation in operations:
        before = {*path.glob("_versions/*.manifest"), *path.glob("_transactions/*")}
        operation(lance.dataset(path))
        for file in {*path.glob("_versions/*.manifest"), *path.glob("_transactions/*")} - before:
            yield "manifest" if file.suffix == ".manifest" else "transaction", file.read_bytes()
            file.unlink()
        for hint in path.glob("_versions/*.json"):
            hint.unlink()


def commits(path):
    dataset = lance.dataset(path)
    old = [fragment.metadata.to_json() for fragment in dataset.get_fragments()]
    deleted = dataset.get_fragment(1).delete("id = 6").to_json()
    new = {"files": [{"path": "new.lance"}]}
    column = {**old[1], "files": [*old[1]["files"], {"path": "text.lance"}]}
    fields = [
        {"name": "id", "type": "int64"},
        {"name": "text", "type": "string", "metadata": {"a": "b"}},
        {
            "name": "point",
            "type": "struct",
            "children": [{"name": n, "type": "double"} for n in "xy"],
        },
        {"name": "tags", "type": "list", "children": [{"name": "item", "type": "string"}]},
    ]
    wider = {"fields": [*fields, {"name": "box", "type": "fixed_size_list:float:4", "id": 9}]}
    roaring = {"roaring": base64.b64encode(bitmaps()[0]).decode()}
    index = {"uuid": "-".join("0" * n for n in (8, 4, 4, 4, 12)), "name": "i", "fields": [0]}
    bodies = [
        ("create", {"schema": wider, "files": ["new.lance"], "enable_stable_row_ids": True}),
        ("append", {"files": ["new.lance"], "schema": {"fields": fields}, "message": "m"}),
        ("overwrite", {"schema": wider, "fragments": [new], "config": {"a": "b"}}),
        ("delete", {"updated_fragments": [deleted], "deleted_fragment_ids": [0]}),
        ("delete", {"deleted_rows": {"0": [2], "1": roaring}}),
        ("update", {"deleted_rows": {"1": "all"}, "new_fragments": [new]}),
        ("update", {"removed_fragment_ids": [1], "new_fragments": [new], "written_fields": ["id"]}),
        (
            "update",
            {
                "updated_fragments": [column],
                "update_mode": "rewrite_columns",
                "fields_modified": [1],
                "updated_fragment_offsets": {"1": roaring},
            },
        ),
        ("merge", {"schema": wider, "fragments": old}),
        ("project", {"rename": {"text": "t"}, "drop": ["point.x"], "nullable": {"id": True}}),
        ("update_config", {"config": {"a": None}, "field_metadata": {"id": {"k": "v"}}}),
        ("restore", {"version": 1}),
        ("reserve_fragments", {"num_fragments": 2}),
        ("rewrite", {"groups": [{"old_fragments": old[1:], "new_fragments": [new]}]}),
        ("create_index", {"new_indices": [{**index, "fragment_ids": [0], "dataset_version": 3}]}),
        ("drop_index", {"name": "id_idx"}),
        ("data_replacement", {"replacements": [{"fragment_id": 1, "new_file": new["files"][0]}]}),
        ("update_bases", {"new_bases": [{"path": "/b", "name": "b", "is_dataset_root": True}]}),
        ("upgrade", {}),
        ("track", {"field": "point.x", "initial": "unassigned"}),
        ("untrack", {"field": "text"}),
        ("invalidate", {"field": "text", "rows": {"0": [2], "1": roaring}}),
    ]
    for operation, keys in bodies:
        version = 5 if operation in ("untrack", "invalidate") else 3
        read = {} if operation == "create" else {"read_version": version}
        yield json.dumps({"operation": operation, **read, **keys}).encode()


def seeds(root):
    plain, featured = root / "tables/plain.lance", root / "tables/featured.lance"
    write_sample(plain, data_storage_version="2.2")
    write_sample(featured, data_storage_version="2.2", enable_stable_row_ids=True)
    yield from next_versions(plain)
    yield from (("commit_json", body) for body in commits(plain))
    for version in ("legacy", "2.0", "2.1"):
        lance.write_dataset(rows(0), root / "formats" / version, data_storage_version=version)
    yield from (("manifest", file.read_bytes()) for file in root.glob("*/*/_versions/*.manifest"))
    yield from (("footer", file.read_bytes()) for file in root.glob("formats/*/data/*"))
    yield "footer", (plain / "data/new.lance").read_bytes()
    yield from (("deletion", file.read_bytes()) for file in plain.glob("_deletions/*"))
    yield from ((target, bitmap) for bitmap in bitmaps() for target in ("deletion", "roaring"))
    for target, texts in (
        ("logical_type", TYPES.split()),
        ("expression", EXPRESSIONS),
        ("s3_xml", XML),
    ):
        yield from ((target, text.encode()) for text in texts)


def main(root):
    shutil.rmtree(root, ignore_errors=True)
    for number, (target, content) in enumerate(seeds(root)):
        (root / target).mkdir(exist_ok=True)
        (root / target / str(number)).write_bytes(content)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())

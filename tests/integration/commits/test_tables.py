"""Tables as people have them: made by other releases, indexed, and shared with plain Lance."""

import json
import random
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest

from support import operations as ops
from support.operations import column, fill, numbered


def manifests(table):
    return [path for path in table.objects() if path.endswith(".manifest")]


@pytest.mark.parametrize("creator", ["daemon", "lance"])
@pytest.mark.parametrize("v2", [False, True])
def test_a_table_keeps_its_way_of_naming_manifests(table, creator, v2):
    create = table.create if creator == "daemon" else table.write_dataset
    create(numbered(0, 1), enable_v2_manifest_paths=v2)
    file = table.write_file(numbered(1, 2))
    for _ in range(9):
        table.commit("update_config", config={"k": "v"}).ok()
    table.commit("append", files=[file]).ok()
    table.write_dataset(numbered(2, 3), mode="append")
    table.append(numbered(3, 4))
    names = (2**64 - 1 - version if v2 else version for version in range(1, 14))
    assert manifests(table) == sorted(f"_versions/{name}.manifest" for name in names)
    assert column(table) == [0, 1, 2, 3]


def test_a_migration_of_the_manifest_names_is_noticed(table):
    fill(table, enable_v2_manifest_paths=False)
    table.append(numbered(8, 9))
    table.open().migrate_manifest_paths_v2()
    assert table.append(numbered(9, 10))["version"] == 3
    assert column(table) == [*range(10)]


@pytest.mark.parametrize("version", ["0.1", "2.0", "2.1", "2.2", "2.3"])
def test_each_format_takes_each_operation(table, version):
    table.write_dataset(numbered(0, 4), data_storage_version=version)
    table.append(numbered(4, 8))
    steps = [
        lambda dataset: ops.deletion(dataset, "id = 0"),
        lambda dataset: ops.upsert(dataset, numbered(7, 9)),
        lambda dataset: ops.new_column(dataset, "w"),
        lambda dataset: ops.without_column(dataset, "s"),
        ops.compaction,
    ]
    for read_version, prepare in enumerate(steps, 2):
        ops.send(table, prepare(table.open()), read_version).ok()
    assert column(table, "w") == [*range(101, 109)]
    assert table.open().data_storage_version == table.snapshot()["data_storage_version"] == version


def test_the_daemon_and_plain_lance_append_at_once(table):
    fill(table, enable_stable_row_ids=True)

    def append(id):
        if id % 2:
            table.append(numbered(id, id + 1), read_version=1)
        else:
            table.write_dataset(numbered(id, id + 1), mode="append")

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(append, range(8, 24)))
    assert column(table) == [*range(24)]
    assert sorted(table.open().to_table(columns=["_rowid"])["_rowid"].to_pylist()) == [*range(24)]


def searchable(ids, word="old"):
    rng = random.Random(f"{ids[0]} {word}")
    vectors = [[rng.random() for _ in range(4)] for _ in ids]
    return pa.table(
        {
            "id": ids,
            "n": [id % 3 if word == "old" else 7 for id in ids],
            "text": [f"{word} w{id}" for id in ids],
            "tags": [[word] for _ in ids],
            "vector": pa.array(vectors, pa.list_(pa.float32(), 4)),
            "other": [0] * len(ids),
        }
    )


def assert_indices_find_what_a_scan_finds(dataset):
    dataset.validate()
    rows = dataset.to_table().to_pylist()

    def ids(**query):
        return sorted(dataset.to_table(columns=["id"], **query)["id"].to_pylist())

    def scanned(test):
        return sorted(row["id"] for row in rows if test(row))

    for n in (1, 7):
        assert ids(filter=f"n = {n}") == scanned(lambda row, n=n: row["n"] == n)
    for word in ("old", "new"):
        expected = scanned(lambda row, word=word: word in row["tags"])
        assert ids(filter=f"array_has_any(tags, ['{word}'])") == expected
        assert ids(full_text_query=word) == expected
    for row in rows[:2] + rows[-2:]:
        assert ids(nearest={"column": "vector", "q": row["vector"], "k": 1}) == [row["id"]]


@pytest.mark.parametrize("stable", [False, True])
def test_indices_are_kept_and_pruned_as_lance_does(table, new_table, stable):
    model = new_table()
    for each in (table, model):
        dataset = each.write_dataset(
            searchable(range(12)), max_rows_per_file=4, enable_stable_row_ids=stable
        )
        for name, kind in (("n", "BITMAP"), ("text", "INVERTED"), ("tags", "LABEL_LIST")):
            dataset.create_scalar_index(name, kind)
        dataset.create_index("vector", "IVF_FLAT", num_partitions=1)

    def move_unchanged(dataset):
        op = ops.upsert(dataset, pa.table({"id": [5], "other": [1]}), "rewrite_rows")
        op.fields_for_preserving_frag_bitmap = [dataset.lance_schema.field("other").id()]
        return op

    def compact(dataset):
        # Lance would put the id 0 of an unnumbered fragment into the indices' coverage.
        op = ops.compaction(dataset)
        new = [fragment for group in op.groups for fragment in group.new_fragments]
        for id, fragment in enumerate(new, dataset.get_fragments()[-1].fragment_id + 1):
            fragment.id = id
        return op

    steps = [
        lambda dataset: ops.deletion(dataset, "id = 4"),
        move_unchanged,
        lambda dataset: ops.upsert(dataset, searchable([7, 20], "new")),
        lambda dataset: ops.column_update(dataset, 0, searchable([1], "new").drop(["other"])),
        lambda dataset: ops.new_column(dataset, "w"),
        compact,
    ]
    for read_version, prepare in enumerate(steps, 5):
        ops.commit_with_lance(model, prepare(model.open()), read_version)
        ops.send(table, prepare(table.open()), read_version).ok()
        assert ops.coverage(table.open()) == ops.coverage(model.open())
        assert_indices_find_what_a_scan_finds(table.open())
    table.open().optimize.optimize_indices()
    assert_indices_find_what_a_scan_finds(table.open())
    table.commit("project", drop=["n", "text"]).ok()
    assert set(ops.coverage(table.open())) == {"tags_idx", "vector_idx"}


def test_an_update_that_does_not_say_what_changed_extends_no_index(table):
    data = searchable(range(4))
    dataset = table.write_dataset(data, enable_stable_row_ids=True)
    dataset.create_index("vector", "IVF_FLAT", num_partitions=1)
    op = ops.upsert(dataset, searchable([1], "new"))
    op.fields_for_preserving_frag_bitmap = []
    ops.send(table, op, 2).ok()
    assert ops.coverage(table.open()) == {"vector_idx": {0}}


OLD_LANCE = """
import json, sys, lance, pyarrow as pa
location, options = sys.argv[1], json.loads(sys.argv[2])
def open_at(version=None):
    return lance.dataset(location, version=version, storage_options=options)
def rows(id):
    return pa.table({"id": [id], "v": [0], "s": ["old"]})
print(json.dumps(sorted(open_at().to_table()["id"].to_pylist())))
open_at(1).insert(rows(20))
open_at().delete("id = 6")
open_at().validate()
written = lance.fragment.write_fragments(rows(21), location, storage_options=options)
deleted = open_at().get_fragment(1).delete("id = 7")
# This release cannot give row ids or versions as JSON; the daemon takes the table's.
deleted.row_id_meta = deleted.created_at_version_meta = deleted.last_updated_at_version_meta = None
print(json.dumps([fragment.to_json() for fragment in (*written, deleted)]))
"""


@pytest.mark.parametrize("stable", [False, True])
def test_the_oldest_supported_release_reads_and_commits_after_us(table, old_python, stable):
    dataset = fill(table, data_storage_version="2.0", enable_stable_row_ids=stable)
    for op in [ops.deletion(dataset, "id = 0"), ops.upsert(dataset, numbered(1, 2))]:
        ops.send(table, op, 1).ok()
    table.append(numbered(8, 9))
    command = [old_python, "-c", OLD_LANCE, table.location, json.dumps(table.storage_options)]
    run = subprocess.run(command, capture_output=True, text=True, timeout=300, check=False)
    assert run.returncode == 0, run.stderr
    read, (written, deleted) = map(json.loads, run.stdout.splitlines())
    assert read == [*range(1, 9)]
    table.commit("append", read_version=1, fragments=[written]).ok()
    table.commit("delete", read_version=6, updated_fragments=[deleted]).ok()
    assert column(table) == [1, 2, 3, 4, 5, 8, 20, 21]


# What a table is refused for, if it is.
CORPUS = {
    "v0_7_5_with_deletions": None,
    "v0_10_5_corrupt_schema": None,
    "v0_15_0_v1_with_files": None,
    "v0_15_0_v2_no_files": None,
    "v0_15_0_v2_with_files": None,
    "v0_16_0_wrong_data_version_can_fix": "data storage version",
    "v0_20_0_old_btree_bitmap_indices": None,
}


@pytest.mark.parametrize("name", CORPUS)
def test_a_table_of_an_old_release_takes_an_append_or_says_why_not(table, corpus, name):
    table.warehouse.upload(corpus / f"{name}.lance", table.path)
    dataset = table.open()
    before, covered = dataset.to_table(), ops.coverage(dataset)
    if CORPUS[name]:
        objects = table.objects()
        table.commit("append", files=["any.lance"]).refused("table_damaged", 409, CORPUS[name])
        assert table.objects() == objects
        return
    more = before.slice(0, 1) if len(before) else pa.Table.from_pylist([{}], before.schema)
    assert table.append(more)["version"] == dataset.version + 1
    assert table.open().to_table() == pa.concat_tables([before, more])
    if "corrupt" in name:
        return  # Lance's own append leaves this table unreadable
    table.write_dataset(more, mode="append")
    after = table.open()
    after.validate()
    assert after.to_table() == pa.concat_tables([before, more, more])
    assert (after.count_rows(), ops.coverage(after)) == (len(before) + 2, covered)


def test_a_table_without_recorded_counts_takes_stale_deletes(table, corpus):
    table.warehouse.upload(corpus / "v0_7_5_with_deletions.lance", table.path)
    dataset = table.open()
    name = dataset.schema.names[0]
    values = dataset.to_table()[name].to_pylist()
    for value in values[:2]:
        ops.send(table, ops.deletion(dataset, f"{name} = {value}"), dataset.version).ok()
    assert table.open().to_table()[name].to_pylist() == values[2:]
    assert table.open().count_rows() == len(values) - 2

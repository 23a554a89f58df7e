"""Random operations go through the daemon and through pylance's own commit, to twin tables.

COMMITD_DIFFERENTIAL_SEEDS and COMMITD_DIFFERENTIAL_STEPS make the run longer.
"""

import collections
import dataclasses
import os
import random

import lance
import pyarrow as pa
import pytest
from lance import LanceOperation as Op
from lance.file import LanceFileReader

from support import operations as ops
from support.manifests import take_back
from support.table import Table

SEEDS = int(os.environ.get("COMMITD_DIFFERENTIAL_SEEDS", "2"))
STEPS = int(os.environ.get("COMMITD_DIFFERENTIAL_STEPS", "30"))

# Refusals of what Lance commits. docs/lance-format.md gives the reasons.
STRICTER = (
    "which now stands for another column",
    "replaced with another column",
    "dropped or cast a column of the index",
    "changed the schema or its metadata too",
    "of the new field",
)


class Writer:
    """Prepares operations on one version of a table. None means that it has nothing to do."""

    def __init__(self, rng, table, dataset, fresh_ids):
        self.rng, self.table, self.dataset, self.fresh_ids = rng, table, dataset, fresh_ids
        self.ids = dataset.to_table(columns=["id"])["id"].to_pylist()
        self.others = dataset.schema.names[1:]

    def some(self, values, most=3):
        return self.rng.sample(values, min(len(values), self.rng.randint(1, most)))

    def new_ids(self):
        return [next(self.fresh_ids) for _ in range(self.rng.randint(1, 6))]

    def rows(self, ids, names=None):
        names = self.others if names is None else names
        return pa.table({"id": ids} | {n: [self.rng.randrange(5) for _ in ids] for n in names})

    def append(self):
        data = self.rows(self.new_ids(), self.rng.choice([self.others, self.some(self.others)]))
        name = self.table.write_file(data)
        file = lance.fragment.DataFile.create(self.dataset, name)
        return Op.Append([lance.FragmentMetadata(0, [file], len(data))])

    def overwrite(self):
        data = self.rows(self.new_ids() + self.new_ids(), self.some(["a", "b", "c"]))
        written = self.table.write_fragments(data, mode="overwrite", max_rows_per_file=4)
        return Op.Overwrite(data.schema, written)

    def restore(self):
        return Op.Restore(self.rng.randint(1, self.dataset.version))

    def configure(self):
        change = Op.UpdateMap({self.rng.choice("xy"): str(self.rng.randrange(9))})
        key = self.rng.choice(["config_updates", "schema_metadata_updates"])
        return Op.UpdateConfig(**{key: change})

    def delete(self):
        return ops.deletion(self.dataset, among(self.some(self.ids)))

    def upsert(self):
        ids = self.some(self.ids) + self.rng.choice([[], self.new_ids()])
        return ops.upsert(self.dataset, self.rows(ids))

    def update_rows(self):
        changed = self.some(self.others, 1)
        op = ops.upsert(self.dataset, self.rows(self.some(self.ids), changed), "rewrite_rows")
        op.fields_for_preserving_frag_bitmap = [self.dataset.lance_schema.field(changed[0]).id()]
        return op

    def update_columns(self):
        data = self.rows(self.some(self.ids), self.some(self.others, 1))
        if len(self.others) > 1 and self.rng.random() < 0.5:
            return ops.upsert(self.dataset, data, "rewrite_columns")
        fragment = self.rng.choice(self.dataset.get_fragments())
        ids = self.some(fragment.to_table(columns=["id"])["id"].to_pylist())
        data = self.rows(ids, self.some(self.others, 1))
        return ops.column_update(self.dataset, fragment.fragment_id, data)

    def replace(self):
        fragment = self.rng.choice(self.dataset.get_fragments())
        data = self.rows(range(fragment.physical_rows), self.some(self.others, 1))
        return ops.replacement(self.table, self.dataset, fragment.fragment_id, data.drop(["id"]))

    def add_column(self):
        free = [name for name in "abcde" if name not in self.others]
        return ops.new_column(self.dataset, self.rng.choice(free), "id % 5") if free else None

    def drop_column(self):
        if len(self.others) < 2:
            return None
        return ops.without_column(self.dataset, self.rng.choice(self.others))

    def index(self):
        free = [n for n in self.others if f"{n}_idx" not in ops.coverage(self.dataset)]
        kind = self.rng.choice(["BTREE", "BITMAP", "ZONEMAP"])
        return ops.new_index(self.dataset, self.rng.choice(free), kind) if free else None

    def compact(self):
        return ops.compaction(self.dataset)

    def anything(self):
        weights = {
            self.append: 5,
            self.delete: 6,
            self.upsert: 3,
            self.update_rows: 4,
            self.update_columns: 3,
            self.replace: 1,
            self.add_column: 3,
            self.drop_column: 2,
            self.index: 4,
            self.compact: 2,
            self.configure: 1,
            self.overwrite: 0.5,
            self.restore: 0.5,
        }
        if not self.ids:
            return self.append()
        return self.rng.choices([*weights], weights.values())[0]() or self.append()


def among(ids):
    return f"id in ({', '.join(map(str, ids))})"


def moved_ids(update, twin):
    for fragment in update.new_fragments:
        reader = LanceFileReader(f"{twin.location}/data/{fragment.files[0].path}")
        yield from reader.read_all().to_table()["id"].to_pylist()


def redone(op, seen, twin):
    """The same change on the twin's head, for the rebases that pylance's commit lacks."""
    head = twin.open()
    if isinstance(op, Op.Append):
        # Lance takes a column that a project dropped for one that a later merge cast.
        held = {field.id() for field in head.lance_schema.fields()}
        assert set(op.fragments[0].files[0].fields) - held
        return op
    if isinstance(op, Op.Merge):
        added = {fragment.id: fragment.files[-1:] for fragment in op.fragments}
        fragments = [fragment.metadata for fragment in head.get_fragments()]
        for fragment in fragments:
            fragment.files += added.get(fragment.id, [])
        return dataclasses.replace(op, fragments=fragments)

    assert isinstance(op, Op.Delete) or op.update_mode == "rewrite_rows"
    where = op.predicate if isinstance(op, Op.Delete) else among(moved_ids(op, twin))
    rows = seen.to_table(columns=["id"], filter=where, with_row_address=True)
    assert rows == head.to_table(columns=["id"], filter=where, with_row_address=True)
    again = ops.deletion(head, where)
    if isinstance(op, Op.Delete):
        return again
    return dataclasses.replace(
        op,
        updated_fragments=again.updated_fragments,
        removed_fragment_ids=again.deleted_fragment_ids,
    )


def describe(dataset):
    dataset.validate()
    lineage = ["_row_created_at_version", "_row_last_updated_at_version"]
    columns = dataset.schema.names + (lineage if dataset.has_stable_row_ids else [])
    rows = dataset.to_table(columns=columns, with_row_id=True, with_row_address=True).to_pylist()
    covered = ops.coverage(dataset)
    for name in (index.removesuffix("_idx") for index in covered):
        found = dataset.to_table(columns=["id"], filter=f"{name} = 2")["id"].to_pylist()
        assert sorted(found) == sorted(row["id"] for row in rows if row[name] == 2), name
    return {
        "version": dataset.version,
        "schema": [(f.id(), f.name()) for f in dataset.lance_schema.fields()],
        "arrow": dataset.schema,
        "metadata": (dataset.schema_metadata, dataset.config()),
        "rows": rows,
        "count": dataset.count_rows(),
        "coverage": covered,
    }


class Twins:
    def __init__(self, table, twin):
        self.table, self.twin = table, twin
        self.copied = set()
        self.outcomes = collections.Counter()

    def share_files(self):
        for path in set(self.table.objects()) - self.copied:
            if path.startswith(("data/", "_deletions/", "_indices/")):
                data = self.table.warehouse.read(f"{self.table.path}/{path}")
                self.twin.warehouse.write(f"{self.twin.path}/{path}", data)
                self.copied.add(path)

    def lance_takes(self, op, read_version):
        try:
            return ops.commit_with_lance(self.twin, op, read_version).version
        except OSError as error:
            if "conflict" not in str(error).lower() and "incompatible" not in str(error).lower():
                raise
            print("Lance:", error)
            return None

    def commit(self, op, seen, form):
        reply = ops.send(self.table, op, seen.version, form)
        self.share_files()
        version = self.lance_takes(op, seen.version)
        if reply.status != 200:
            error = reply.refused("conflict", 409)
            assert seen.version < error["conflicting_version"] <= self.table.version
            if version is None:
                return "both refuse"
            if "covering rewritten fragments" in error["error"]:
                # Lance first prunes the fragments whose indexed column was updated.
                since = self.twin.open().get_transactions(version - seen.version)
                assert any(getattr(each.operation, "fields_modified", None) for each in since)
            else:
                assert any(words in error["error"] for words in STRICTER), reply
            take_back(self.twin, version)
            return "stricter"
        if version is None:
            head = self.twin.open().version
            ops.commit_with_lance(self.twin, redone(op, seen, self.twin), head)
            return "looser"
        return "both rebase" if version > seen.version + 1 else "both commit"


@pytest.mark.parametrize("stable", [False, True], ids=["addresses", "stable"])
@pytest.mark.parametrize("seed", range(SEEDS))
def test_the_daemon_and_lance_make_the_same_table(table, disk_warehouse, seed, stable):
    rng = random.Random(f"{seed} {stable} {table.warehouse.kind}")
    twins = Twins(table, Table(None, disk_warehouse, "twin"))
    data = pa.table({"id": range(18), "a": [0, 1, 2] * 6, "b": [2, 3] * 9})
    fragments = table.write_fragments(data, max_rows_per_file=6)
    table.commit(
        "create", schema=data.schema, fragments=fragments, enable_stable_row_ids=stable
    ).ok()
    twins.share_files()
    lance.LanceDataset.commit(
        twins.twin.location, Op.Overwrite(data.schema, fragments), enable_stable_row_ids=stable
    )

    fresh_ids = iter(range(100, 10**6))
    for step in range(STEPS):
        seen = table.open(max(1, table.version - rng.choice([0, 0, 0, 1, 1, 2, 4])))
        op, form = Writer(rng, table, seen, fresh_ids).anything(), rng.choice(ops.FORMS)
        print(step, form, "on", seen.version, "of", table.version, op)
        outcome = twins.commit(op, seen, form)
        twins.outcomes[outcome] += 1
        assert describe(table.open()) == describe(twins.twin.open()), outcome
    print("outcomes", dict(twins.outcomes))
    assert twins.outcomes["both commit"] and twins.outcomes["both rebase"]

"""Rewrites that declare keeps_order, and the deletes and updates that pass them either way."""

import json
import os
import random
from dataclasses import dataclass, replace
from pathlib import Path

import pyarrow as pa
import pytest
from lance.fragment import RowIdSequence

from support.assignment import FEATURE, addresses, assigned_ids, column_update, documents, row_map
from support.table import Table
from support.writers import ids

on_disk = pytest.mark.stores("disk")
LONG = bool(os.environ.get("COMMITD_LONG"))
SEEDS = range(40 if LONG else 4)


def new_fragment(table, data):
    return {"files": [{"path": table.write_file(data)}]}


def group(table, dataset, fragment_ids, rows_per_file=1000, reverse=False):
    old = [dataset.get_fragment(i) for i in fragment_ids]
    data = pa.concat_tables(fragment.to_table() for fragment in old)
    data = data.take(list(reversed(range(len(data))))) if reverse else data
    parts = [data.slice(at, rows_per_file) for at in range(0, len(data), rows_per_file)]
    return {
        "old_fragments": [fragment.metadata for fragment in old],
        "new_fragments": [new_fragment(table, part) for part in parts],
    }


def rewrite(table, *groups, **options):
    """The keys of a rewrite of the head's fragments with those ids; by default, of all."""
    dataset = table.open()
    groups = groups or [[fragment.fragment_id for fragment in dataset.get_fragments()]]
    written = [group(table, dataset, fragment_ids, **options) for fragment_ids in groups]
    return {"read_version": dataset.version, "groups": written, "keeps_order": True}


def delete(table, rows, read_version=None):
    return table.commit("delete", read_version=read_version or table.version, deleted_rows=rows)


def fragment_ids(table):
    return [fragment.fragment_id for fragment in table.open().get_fragments()]


@pytest.fixture
def twelve(table):
    table.write_dataset(documents(range(12)), max_rows_per_file=3)
    return table


def test_a_rewrite_carries_the_deletions_that_it_did_not_see(twelve):
    delete(twelve, {"0": [0]}).ok()
    keys = rewrite(twelve, rows_per_file=4)
    delete(twelve, {"0": [2], "2": "all"}).ok()
    twelve.open().delete("id IN (5, 11)")
    # The second of the three new fragments has no row left.
    assert twelve.commit("rewrite", **keys).ok()["fragment_ids"] == [4, 6]
    assert ids(twelve) == [1, 3, 4, 9, 10]
    twelve.open().validate()
    twelve.open().delete("id = 3")
    assert ids(twelve) == [1, 4, 9, 10]


@on_disk
def test_a_rewrite_lands_when_all_its_rows_are_gone(twelve):
    keys = rewrite(twelve, [0, 1])
    delete(twelve, {"0": "all", "1": "all"}).ok()
    stale = twelve.open()
    assert twelve.commit("rewrite", **keys).ok()["fragment_ids"] == []
    stale.delete("id = 6")  # Lance reads the rewrite's transaction to rebase this
    assert ids(twelve) == [7, 8, 9, 10, 11]


def test_a_delete_follows_several_rewrites_on_another_daemon(start_daemon, warehouse):
    first = Table(start_daemon().client, warehouse, "t")
    first.write_dataset(documents(range(12)), max_rows_per_file=3)
    own_file = first.open().get_fragment(3).delete("id = 10")
    for doomed in (0, 7, 2):
        keys = rewrite(first, rows_per_file=5)
        first.open().delete(f"id = {doomed}")
        first.commit("rewrite", **keys).ok()
    other = Table(start_daemon().client, warehouse, "t")
    delete(other, {"0": [1], "1": "all"}, read_version=1).ok()
    other.commit("delete", read_version=1, updated_fragments=[own_file]).ok()
    assert ids(other) == [6, 8, 9, 11]
    for rows in ({"0": [0]}, {"0": [2]}, {"2": "all"}, {"3": [1]}):
        assert delete(other, rows, read_version=1).refused("conflict")["retryable"]
    other.open().validate()


@on_disk
def test_a_long_chain_of_rewrites_is_followed(twelve):
    """Each has deletion files to read, and a commit may take only so many rounds of reading."""
    twelve.append(documents(range(12, 82)))
    for step in range(70):
        keys = rewrite(twelve)
        (last,) = twelve.open().get_fragments()[-1:]
        delete(twelve, {last.fragment_id: [last.physical_rows - 1 - (step > 0)]}).ok()
        twelve.commit("rewrite", **keys).ok()
    delete(twelve, {"1": [1]}, read_version=1).ok()
    assert ids(twelve) == [0, 1, 2, 3, *range(5, 12)]


@on_disk
def test_a_missing_deletion_file_is_damage_only_if_the_head_needs_it(twelve):
    def delete_with_pylance(condition):
        twelve.open().delete(condition)
        return Path(twelve.location, twelve.open().get_fragment(0).deletion_file())

    old_file = delete_with_pylance("id = 0")
    keys = rewrite(twelve)
    new_file = delete_with_pylance("id = 1")
    old_file.unlink()
    for late in twelve.commit("rewrite", **keys), delete(twelve, {"0": [2]}, read_version=2):
        assert late.refused("conflict", says="cleaned up")["retryable"]
    twelve.append(documents([12]))
    new_file.unlink()
    delete(twelve, {"0": [2]}, read_version=3).refused("table_damaged")


@on_disk
def test_nothing_is_assumed_without_the_declaration(twelve):
    keys = rewrite(twelve, reverse=True) | {"keeps_order": False}
    delete(twelve, {"0": [0]}).ok()
    twelve.commit("rewrite", **keys).refused("conflict")
    twelve.commit("rewrite", **rewrite(twelve)).ok()
    twelve.commit("rewrite", **rewrite(twelve, reverse=True) | {"keeps_order": False}).ok()
    for read_version, rows in [(2, {"0": [1]}), (3, {"4": [0]})]:
        delete(twelve, rows, read_version).refused("conflict")
    assert ids(twelve) == list(range(1, 12))


@on_disk
def test_the_rows_are_counted_as_they_were_read(twelve):
    early = rewrite(twelve)
    delete(twelve, {"0": [0]}).ok()
    late = rewrite(twelve)
    mixed = [{**early["groups"][0], "new_fragments": late["groups"][0]["new_fragments"]}]
    error = twelve.commit("rewrite", **early | {"groups": mixed}).refused("file_mismatch")
    assert "12 live rows" in error["error"]
    twelve.commit("rewrite", **early | {"read_version": 2}).refused("conflict")
    sources = [{"fragment_id": i, "rows": "all"} for i in range(4)]
    twelve.commit("rewrite", **late, source_rows=sources).refused("invalid_input")


@on_disk
def test_row_ids_that_contradict_the_declaration_are_refused(table):
    table.write_dataset(documents(range(4)), max_rows_per_file=2, enable_stable_row_ids=True)
    keys = rewrite(table, reverse=True)
    keys["groups"][0]["new_fragments"][0]["row_id_meta"] = row_id_meta([3, 2, 1, 0])
    assert "keeps_order" in table.commit("rewrite", **keys).refused("invalid_input")["error"]
    table.commit("rewrite", **keys | {"keeps_order": False}).ok()


@on_disk
def test_a_column_rewritten_in_place_is_a_conflict_for_its_group_alone(twelve):
    keys = rewrite(twelve, [0, 1], [2, 3])
    late_write = column_update(twelve, 2, {"id": [6], "vec": [-6.0]})
    twelve.commit("update", **column_update(twelve, 1, {"id": [4], "vec": [-4.0]})).ok()
    error = twelve.commit("rewrite", **keys).refused("conflict")
    assert "fragment 1" in error["error"] and error["conflicting_version"] == 2
    twelve.commit("rewrite", **keys | {"groups": keys["groups"][1:]}).ok()
    twelve.commit("update", **late_write).refused("conflict")
    assert fragment_ids(twelve) == [0, 1, 4] and twelve.rows("id")[4]["vec"] == -4


@on_disk
@pytest.mark.parametrize("written_before", [True, False])
def test_an_update_does_not_undo_a_column_written_on_its_way(twelve, written_before):
    moved = {"deleted_rows": {"1": [1]}, "new_fragments": [new_fragment(twelve, documents([4]))]}
    if not written_before:
        twelve.commit("rewrite", **rewrite(twelve)).ok()
    fragment, _ = addresses(twelve)[4]
    twelve.commit("update", **column_update(twelve, fragment, {"id": [4], "vec": [-4.0]})).ok()
    twelve.commit("rewrite", **rewrite(twelve)).ok()
    twelve.commit("update", read_version=1, **moved).refused("conflict")


@on_disk
def test_two_rewrites_of_one_fragment_conflict(twelve):
    keys = rewrite(twelve, [0, 1])
    twelve.commit("rewrite", **rewrite(twelve, [1, 2])).ok()
    twelve.commit("rewrite", **keys).refused("conflict")


@on_disk
def test_a_carried_null_does_not_get_into_a_required_column(table):
    table.write_dataset({"id": [None, 1, 2]}, max_rows_per_file=1)
    keys = rewrite(table)
    delete(table, {"0": "all"}).ok()
    table.commit("project", read_version=2, nullable={"id": False}, nulls_checked=True).ok()
    table.commit("rewrite", **keys).refused("conflict")
    assert ids(table) == [1, 2]


@on_disk
def test_a_followed_update_does_not_write_over_an_invalidation(table):
    model = Model(table, random.Random(0), stable=False, tracked=True)
    operation, keys, _ = model.update([1], writes_vec=True)
    table.commit("invalidate", field="vec", rows={"0": [1]}).ok()
    table.commit("rewrite", **rewrite(table)).ok()
    assert "invalidated" in table.commit(operation, **keys).refused("conflict")["error"]


def row_id_meta(row_ids):
    return json.loads(RowIdSequence(pa.array(row_ids, pa.uint64())).to_inline_metadata().json())


@dataclass(frozen=True)
class Row:
    text: str
    vec: float
    assigned: bool
    row_id: int
    created: int
    updated: int


class Model:
    """The table row by row. Work is prepared on the head, and may be committed much later. Each
    kind returns its operation, its keys, and a function that applies it to the model if it ought
    to land in that version, and says whether it ought to."""

    def __init__(self, table, rng, stable, tracked):
        self.table, self.rng, self.stable, self.tracked = table, rng, stable, tracked
        data, table.features = documents(range(30)), FEATURE
        table.create(
            data.schema,
            files=[table.write_file(data.slice(at, 5)) for at in range(0, 30, 5)],
            enable_stable_row_ids=stable,
            **{"track": [{"field": "vec", "initial": "assigned"}]} if tracked else {},
        )
        self.rows = {i: Row(f"t{i}", i, True, i, 1, 1) for i in range(30)}
        self.next_id = 30
        self.rewritten = set()

    def _unchanged(self, chosen):
        seen = {i: self.rows[i].updated for i in chosen}
        return lambda: all(i in self.rows and self.rows[i].updated == seen[i] for i in chosen)

    def _some_rows(self):
        where = addresses(self.table)
        if self.rng.random() < 0.25:
            whole = self.rng.choice(list(where.values()))[0]
            if len(inside := [i for i in where if where[i][0] == whole]) < 6:
                return inside
        return self.rng.sample(sorted(where), min(len(where), self.rng.randint(1, 3)))

    def append(self):
        new = range(self.next_id, self.next_id + self.rng.randint(2, 8))
        self.next_id = new.stop

        def apply(version):
            found = self.table.open(version).to_table(["id"], with_row_id=True).to_pydict()
            row_ids = dict(zip(found["id"], found["_rowid"], strict=True))
            self.rows |= {i: Row(f"t{i}", i, True, row_ids[i], version, version) for i in new}
            return True

        return "append", {"files": [self.table.write_file(documents(new))]}, apply

    def delete(self):
        chosen, dataset, where = self._some_rows(), self.table.open(), addresses(self.table)
        unchanged, rows = self._unchanged(chosen), row_map(where[i] for i in chosen)
        keys = {"deleted_rows": rows}
        if self.rng.random() < 0.4:  # with deletion files of its own
            left = {int(i): dataset.get_fragment(int(i)).delete_rows(rows[i]) for i in rows}
            keys = {
                "updated_fragments": [fragment for fragment in left.values() if fragment],
                "deleted_fragment_ids": [i for i, fragment in left.items() if not fragment],
            }

        def apply(_):
            if lands := unchanged():
                self.rows = {i: row for i, row in self.rows.items() if i not in chosen}
            return lands

        return "delete", {"read_version": dataset.version, **keys}, apply

    def update(self, chosen=None, writes_vec=False):
        chosen, where = chosen or self._some_rows(), addresses(self.table)
        unchanged, text = self._unchanged(chosen), f"u{self.rng.random()}"
        values = {"text": [text] * len(chosen), "vec": [float(i) for i in chosen]}
        fragment = new_fragment(self.table, {"id": chosen, **values})
        if self.stable:
            fragment["row_id_meta"] = row_id_meta([self.rows[i].row_id for i in chosen])
        keys = {
            "read_version": self.table.version,
            "deleted_rows": row_map(where[i] for i in chosen),
            "new_fragments": [fragment],
            "written_fields": ["text", "vec"] if writes_vec else ["text"],
            "source_rows": [{"fragment_id": where[i][0], "rows": [where[i][1]]} for i in chosen],
        }

        def apply(version):
            if lands := unchanged():
                self.rows |= {i: replace(self.rows[i], text=text, updated=version) for i in chosen}
            return lands

        return "update", keys, apply

    def invalidate(self):
        chosen, where = self._some_rows(), addresses(self.table)
        rows = row_map(where[i] for i in chosen)

        def apply(_):
            self.rows |= {
                i: replace(self.rows[i], assigned=False) for i in {*chosen} & {*self.rows}
            }
            return True

        keys = {"read_version": self.table.version, "field": "vec", "rows": rows}
        return "invalidate", keys, apply

    def compact(self):
        live = fragment_ids(self.table)
        chosen = self.rng.sample(live, self.rng.randint(1, len(live)))
        cut = self.rng.randint(1, len(chosen))
        groups = [part for part in (chosen[:cut], chosen[cut:]) if part]
        keys = rewrite(self.table, *groups, rows_per_file=self.rng.choice([3, 7, 100]))

        def apply(version):
            if lands := self.rewritten.isdisjoint(chosen):
                before = self.table.open(version - 1).get_fragments()
                self.rewritten |= {fragment.fragment_id for fragment in before} & {*chosen}
            return lands

        return "rewrite", keys, apply

    def check(self):
        dataset, names = self.table.open(), ["id", "text", "vec"]
        expected = [(i, row.text, row.vec) for i, row in sorted(self.rows.items())]
        if self.stable:
            names += ["_rowid", "_row_created_at_version", "_row_last_updated_at_version"]
            lineage = [(r.row_id, r.created, r.updated) for _, r in sorted(self.rows.items())]
            expected = [values + more for values, more in zip(expected, lineage, strict=True)]
            by_row_id = dataset._take_rows([row.row_id for row in self.rows.values()], ["id"])
            assert by_row_id["id"].to_pylist() == list(self.rows)
        assert (
            sorted(tuple(row.values()) for row in dataset.to_table(names).to_pylist()) == expected
        )
        if self.tracked:
            assert assigned_ids(self.table) == sorted(i for i, r in self.rows.items() if r.assigned)


@on_disk
@pytest.mark.parametrize("seed", SEEDS)
def test_late_commits_agree_with_a_model(table, seed):
    """Every commit lands unless it shares a row, or a rewrite a fragment, with an earlier one."""
    rng = random.Random(seed)
    model = Model(table, rng, stable=seed % 2 == 1, tracked=seed % 4 >= 2)
    kinds = [model.append, model.delete, model.update, model.update, model.compact, model.compact]
    kinds += [model.invalidate] if model.tracked else []
    waiting, landed = [], 0
    for _ in range(60 if LONG else 30):
        while len(waiting) < 4:
            waiting.append(rng.choice(kinds if len(model.rows) > 8 else [model.append])())
        operation, keys, apply = waiting.pop(rng.randrange(len(waiting)))
        version, reply = table.version + 1, table.commit(operation, **keys)
        if apply(version):
            assert reply.ok()["version"] == version
            landed += 1
            model.check()
        else:
            reply.refused("conflict")
    assert landed > 15
    table.open().validate()

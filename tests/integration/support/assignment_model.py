"""A plain per-row model of field assignment, and random commits to try against it.

The model knows rows and columns by identities that never change, so it has none of the daemon's
work to do: no addresses to follow, no field ids, no bitmaps. A row's identity is also its stable
row id. Files hold no meaningful values, so a few of them serve every table.
"""

import copy
import functools
import struct
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import pyarrow as pa
from lance.file import LanceFileWriter
from pyroaring import BitMap

from support.assignment import roaring

NAMES = ("a", "b", "c", "d")
TYPES = {"int64": pa.int64(), "double": pa.float64()}
EVERYWHERE = "all"


@dataclass
class State:
    fragments: dict = field(default_factory=dict)  # id -> a row, or None if deleted, per offset
    columns: dict = field(default_factory=dict)  # column -> (name, type)
    assigned: dict = field(default_factory=dict)  # tracked column -> rows

    def live(self):
        return {
            row: (fragment, offset)
            for fragment, rows in sorted(self.fragments.items())
            for offset, row in enumerate(rows)
            if row is not None
        }

    def rows_of(self, fragments):
        return [row for each in fragments for row in self.fragments[each] if row is not None]

    def copy(self):
        return State(dict(self.fragments), dict(self.columns), copy.deepcopy(self.assigned))

    def assign(self, columns, rows):
        for column in self.assigned.keys() & columns:
            self.assigned[column] |= set(rows)

    def remove(self, gone):
        kept = {
            fragment: [None if row in gone else row for row in rows]
            for fragment, rows in self.fragments.items()
        }
        self.fragments = {f: rows for f, rows in kept.items() if set(rows) != {None}}


@dataclass
class Commit:
    kind: str
    operation: str
    keys: dict
    apply: Callable = lambda state, fragment_ids: None
    fragments: set = field(default_factory=set)  # that it changes
    columns: set = field(default_factory=set)  # that it gives values to in `rows`
    rows: set = field(default_factory=set)
    invalidates: dict = field(default_factory=dict)  # column -> rows, or EVERYWHERE
    subject: object = None  # the column that it tracks, untracks or casts
    appended: dict = field(default_factory=dict)  # row -> the columns that it was given
    hides_moves: bool = False


@functools.cache
def data_file(columns, rows):
    with tempfile.TemporaryDirectory() as folder:
        data = pa.table({name: pa.nulls(rows, TYPES[kind]) for name, kind in columns})
        with LanceFileWriter(f"{folder}/file", data.schema, version="2.2") as writer:
            writer.write_batch(data)
        return Path(folder, "file").read_bytes()


def encoded_row_ids(rows):
    """A RowIdSequence of one unsorted 64-bit array; it has fewer than 15 ids."""
    message = struct.pack(f"<{len(rows)}Q", *rows)
    for number in (2, 3, 5, 1):
        message = bytes([number << 3 | 2, len(message)]) + message
    return {"Inline": list(message)}


class Writer:
    """Makes one random commit from the version `number`, whose model is `state`."""

    def __init__(self, run, number):
        self.run, self.random, self.number = run, run.random, number
        self.state = run.states[number]

    def some(self, items, least=1, most=3):
        items = sorted(items)
        return self.random.sample(items, min(len(items), self.random.randint(least, most)))

    def names(self, columns):
        return [self.state.columns[column][0] for column in columns]

    def file(self, columns, rows, schema=None):
        """With `schema`, which the commit brings, the file binds by name."""
        columns = sorted(columns)
        described = tuple((schema or self.state.columns)[column] for column in columns)
        path = f"{self.random.getrandbits(64):x}.lance"
        self.run.store(f"data/{path}", data_file(described, rows))
        if schema:
            return {"path": path}
        ids = {each["name"]: each["id"] for each in self.snapshot["schema"]["fields"]}
        return {
            "path": path,
            "fields": [ids[name] for name, _ in described],
            "column_indices": list(range(len(columns))),
            "file_major_version": 2,
            "file_minor_version": 2,
        }

    @property
    def snapshot(self):
        return self.run.snapshot(self.number)

    def fragment(self, number):
        return dict(next(each for each in self.snapshot["fragments"] if each["id"] == number))

    def with_file(self, number, columns, schema=None):
        fragment = self.fragment(number)
        added = self.file(columns, fragment["physical_rows"], schema)
        return fragment | {"files": [*fragment["files"], added]}

    def new_fragments(self, shapes, schema=None):
        return [
            {"id": 0, "files": [self.file(columns, size, schema)], "physical_rows": size}
            for columns, size in shapes
        ]

    def offsets(self, offsets):
        return roaring(offsets) if self.random.random() < 0.5 else list(offsets)

    def deletions(self, gone, removed_key):
        """The keys that delete these rows, each fragment's in any of the ways."""
        updated, removed, listed = [], [], {}
        for number in sorted({self.state.live()[row][0] for row in gone}):
            rows = self.state.fragments[number]
            if self.random.random() < 0.4:
                listed[number] = self.offsets([at for at, row in enumerate(rows) if row in gone])
                continue
            deleted = BitMap(at for at, row in enumerate(rows) if row is None or row in gone)
            if len(deleted) == len(rows):
                removed.append(number)
                continue
            file_id = self.random.getrandbits(64)
            self.run.store(f"_deletions/{number}-{self.number}-{file_id}.bin", deleted.serialize())
            file = {"read_version": self.number, "id": file_id, "file_type": "bitmap"}
            file["num_deleted_rows"] = len(deleted)
            updated.append(self.fragment(number) | {"deletion_file": file})
        return {"updated_fragments": updated, removed_key: removed, "deleted_rows": listed}

    def choose_rows(self):
        """A row map, and the rows that it means."""
        if self.random.random() < 0.08:
            return "all", EVERYWHERE
        chosen, meant = {}, set()
        for number in self.some(self.state.fragments):
            rows = self.state.fragments[number]
            whole = self.random.random() < 0.2
            offsets = range(len(rows)) if whole else self.some(range(len(rows)))
            chosen[number] = "all" if whole else self.offsets(offsets)
            meant |= {rows[at] for at in offsets} - {None}
        return chosen, meant

    def add_riders(self, commit):
        others = sorted(self.state.assigned.keys() - commit.columns)
        if others and self.random.random() < 0.4:
            column = self.random.choice(others)
            chosen, meant = (
                self.choose_rows() if self.random.random() < 0.5 else ("written", commit.rows)
            )
            commit.keys["invalidate"] = [{"field": self.names([column])[0], "rows": chosen}]
            commit.invalidates[column] = meant
        if self.random.random() < 0.3:
            commit.keys["computed_from"] = max(1, self.number - self.random.randint(1, 6))
        return commit

    def add_rows(self, commit, shapes, state, fragment_ids):
        for (columns, size), number in zip(shapes, fragment_ids, strict=True):
            state.fragments[number] = rows = self.run.new_rows(size)
            state.assign(columns, rows)
            commit.appended |= dict.fromkeys(rows, columns)

    def shapes(self, columns, most):
        count = self.random.randint(1, most)
        return [(set(self.some(columns, 1, 4)), self.random.randint(1, 5)) for _ in range(count)]

    def tracking(self, schema, columns):
        states = ("assigned", "unassigned", "written")
        initial = {column: self.random.choice(states) for column in columns}
        return initial, [{"field": schema[c][0], "initial": initial[c]} for c in columns]

    def schema_json(self, schema):
        return {"fields": [{"name": name, "type": kind} for name, kind in schema.values()]}

    def overwrite(self, operation="overwrite"):
        schema = {self.run.new_column(): (name, "int64") for name in self.some(NAMES, 2, 3)}
        shapes = self.shapes(schema, 4)
        initial, track = self.tracking(schema, self.some(schema, operation == "create", 2))

        def apply(state, fragment_ids):
            tracked = {state.columns[column][0] for column in state.assigned}
            state.fragments, state.columns = {}, schema
            state.assigned = {c: set() for c in schema if schema[c][0] in tracked or c in initial}
            self.add_rows(commit, shapes, state, fragment_ids)
            for column, start in initial.items():
                if start != "written":
                    state.assigned[column] = set(state.live() if start == "assigned" else ())

        keys = {"schema": self.schema_json(schema), "track": track}
        keys["fragments"] = self.new_fragments(shapes, schema)
        commit = Commit("overwrite", operation, keys, apply)
        return commit

    def restore(self):
        version = self.random.randint(1, self.number)

        def apply(state, _):
            vars(state).update(vars(self.run.states[version].copy()))

        return Commit("restore", "restore", {"version": version}, apply)

    def append(self):
        shapes = self.shapes(self.state.columns, 2)
        commit = Commit("append", "append", {"fragments": self.new_fragments(shapes)})
        commit.apply = functools.partial(self.add_rows, commit, shapes)
        return commit

    def delete(self):
        gone = set(self.some(self.state.live()))
        keys = self.deletions(gone, "deleted_fragment_ids")
        fragments = {self.state.live()[row][0] for row in gone}
        return Commit("delete", "delete", keys, lambda state, _: state.remove(gone), fragments)

    def write_in_place(self, kind, operation, keys, fragments, columns, rows):
        def apply(state, _):
            now, then = state.live(), self.state.live()
            assert all(now[row] == then[row] for row in rows & now.keys()), "wrote to old places"
            state.assign(columns, rows)

        return self.add_riders(Commit(kind, operation, keys, apply, set(fragments), columns, rows))

    def update_columns(self):
        held = self.some(self.state.columns)
        written = set(self.some(held))
        fragments = self.some(self.state.fragments, 1, 2)
        offsets = {f: self.some(range(len(self.state.fragments[f])), 0, 4) for f in fragments}
        keys = {
            "update_mode": "rewrite_columns",
            "updated_fragments": [self.with_file(f, held) for f in fragments],
            "updated_fragment_offsets": {f: self.offsets(offsets[f]) for f in fragments},
        }
        if written != set(held):
            keys["written_fields"] = self.names(written)
        rows = {self.state.fragments[f][at] for f in fragments for at in offsets[f]} - {None}
        return self.write_in_place("update_columns", "update", keys, fragments, written, rows)

    def replace(self):
        columns, fragments = self.some(self.state.columns, 1, 1), self.some(self.state.fragments)
        files = {f: self.file(columns, len(self.state.fragments[f])) for f in fragments}
        keys = {"replacements": [{"fragment_id": f, "new_file": files[f]} for f in fragments]}
        rows = set(self.state.rows_of(fragments))
        return self.write_in_place(
            "replace", "data_replacement", keys, fragments, set(columns), rows
        )

    def moved_fragments(self, rows, inserted, told):
        """New fragments for `rows` and then `inserted` more, and the keys that say so."""
        places = rows + [None] * inserted
        cut = self.random.randint(1, len(places))
        parts = [
            part[at : at + 8]
            for part in (places[:cut], places[cut:])
            for at in range(0, len(part), 8)
        ]
        fragments = self.new_fragments((self.state.columns, len(part)) for part in parts)
        for fragment, part in zip(fragments, parts, strict=True):
            if self.run.stable and part[0] is not None:
                fragment["row_id_meta"] = encoded_row_ids([r for r in part if r is not None])
        live = self.state.live()
        sources = [
            self.random.choice([f << 32 | at, {"fragment_id": f, "rows": self.offsets([at])}])
            for f, at in (live[row] for row in rows)
        ] + self.random.choice([[None] * inserted, [{"inserted": inserted}] * bool(inserted)])
        return parts, fragments, {"source_rows": sources} if told else {}

    def place(self, state, parts, fragment_ids):
        """Returns the rows that were inserted."""
        state.remove({row for part in parts for row in part})
        inserted = []
        for part, number in zip(parts, fragment_ids, strict=True):
            fresh = self.run.new_rows(part.count(None))
            state.fragments[number] = [row for row in part if row is not None] + fresh
            inserted += fresh
        return inserted

    def update_rows(self):
        rows = self.some(self.state.live(), 1, 4)
        written = set(self.some(self.state.columns, 0, 4))
        whole_rows = written == self.state.columns.keys()
        told = self.random.random() < 0.5 or not (self.run.stable or whole_rows)
        parts, fragments, keys = self.moved_fragments(rows, self.random.choice([0, 0, 2]), told)
        keys |= self.deletions(set(rows), "removed_fragment_ids")
        keys |= {"new_fragments": fragments, "written_fields": self.names(written)}

        def apply(state, fragment_ids):
            state.assign(written, rows + self.place(state, parts, fragment_ids))

        sources = {self.state.live()[row][0] for row in rows}
        commit = Commit("update_rows", "update", keys, apply, sources, written, set(rows))
        commit.hides_moves = not told and not self.run.stable
        return self.add_riders(commit)

    def compact(self):
        old = sorted(self.some(self.state.fragments))
        rows = self.state.rows_of(old)
        reorders = self.random.random() < 0.25
        if reorders:
            self.random.shuffle(rows)
        parts, new, keys = self.moved_fragments(rows, 0, reorders and not self.run.stable)
        keys["groups"] = [{"old_fragments": [self.fragment(f) for f in old], "new_fragments": new}]
        return Commit(
            "compact", "rewrite", keys, lambda state, ids: self.place(state, parts, ids), set(old)
        )

    def invalidate(self):
        if not self.state.assigned:
            return self.track()
        column = self.random.choice(sorted(self.state.assigned))
        chosen, meant = self.choose_rows()
        keys = {"field": self.names([column])[0], "rows": chosen}
        return Commit("invalidate", "invalidate", keys, invalidates={column: meant})

    def track(self):
        column = self.random.choice(sorted(self.state.columns))
        keys = {"field": self.names([column])[0]}
        if column in self.state.assigned:
            return Commit(
                "untrack", "untrack", keys, lambda s, _: s.assigned.pop(column), subject=column
            )
        keys["initial"] = self.random.choice(["assigned", "unassigned"])

        def apply(state, _):
            since = self.run.commits_after(self.number)
            omitted = {r for c in since for r, given in c.appended.items() if column not in given}
            rows = state.live().keys() - omitted
            state.assigned[column] = rows if keys["initial"] == "assigned" else set()

        return Commit("track", "track", keys, apply, subject=column)

    def free_name(self):
        return self.some(set(NAMES) - set(self.names(self.state.columns)), 1, 1)

    def rename_or_drop(self):
        column = self.random.choice(sorted(self.state.columns))
        (name, kind), free = self.state.columns[column], self.free_name()
        if free and (len(self.state.columns) <= 2 or self.random.random() < 0.5):
            keys = {"rename": {name: free[0]}}
            return Commit(
                "rename", "project", keys, lambda s, _: s.columns.update({column: (free[0], kind)})
            )

        def drop(state, _):
            del state.columns[column]
            state.assigned.pop(column, None)

        return Commit("drop", "project", {"drop": [name]}, drop)

    def merge(self, kind, schema, column, filled, apply):
        fragments = [
            self.with_file(f, [column], schema) if f in filled else self.fragment(f)
            for f in sorted(self.state.fragments)
        ]
        keys = {"schema": self.schema_json(schema), "fragments": fragments}
        return Commit(kind, "merge", keys, apply, set(filled), subject=column)

    def cast(self):
        column = self.random.choice(sorted(self.state.columns))
        name, kind = self.state.columns[column]
        schema = self.state.columns | {column: (name, "double" if kind == "int64" else "int64")}
        return self.merge(
            "cast", schema, column, self.state.fragments, lambda s, _: s.columns.update(schema)
        )

    def add_column(self):
        if not (free := self.free_name()):
            return self.rename_or_drop()
        column = self.run.new_column()
        schema = self.state.columns | {column: (free[0], "int64")}
        filled = self.some(self.state.fragments, 0, 4)
        initial, track = self.tracking(schema, self.some([column], 0, 3))

        def apply(state, _):
            state.columns = dict(schema)
            starts = {"assigned": self.state.fragments, "written": filled, "unassigned": []}
            if initial:
                state.assigned[column] = set(self.state.rows_of(starts[initial[column]]))

        commit = self.merge("add_column", schema, column, filled, apply)
        commit.keys["track"] = track
        return commit

    def any_commit(self):
        if not self.state.fragments:
            return self.append()
        weights = {
            self.invalidate: 24,
            self.update_columns: 14,
            self.update_rows: 16,
            self.compact: 10,
            self.append: 7,
            self.delete: 6,
            self.replace: 5,
            self.track: 5,
            self.cast: 3,
            self.add_column: 3,
            self.rename_or_drop: 4,
            self.restore: 2,
            self.overwrite: 1,
        }
        return self.random.choices(list(weights), list(weights.values()))[0]()

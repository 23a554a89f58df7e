"""Seeded schemas, inputs and operations, applied to pylance and to the client.

pylance always gets Arrow data of the table's exact schema, and the client gets the same rows in any
form. COMMITD_CLIENT_SEEDS=FIRST:END chooses the seeds, and COMMITD_LONG takes many."""

import os
import random
import re

import drawing
import lance
import polars as pl
import pyarrow as pa
import pytest

import lance_commit

pytestmark = pytest.mark.stores("disk")

_DEFAULT_SEEDS = "0:600" if os.environ.get("COMMITD_LONG") else "0:12"
SEEDS = range(*map(int, os.environ.get("COMMITD_CLIENT_SEEDS", _DEFAULT_SEEDS).split(":")))
STEPS = 12
# What we refuse and pylance does not. docs/python-client.md has the reasons.
REFUSALS = (
    "more different values than its dictionary's keys|it is too large|can get no values|a map needs"
)
LITERALS = [
    "1",
    "2.5",
    "-7.25",
    "300",
    "'12'",
    "'text'",
    "true",
    "NULL",
    "id",
    "id / 3.0",
    "[1, 2]",
]
LITERALS += ["timestamp '2024-03-10 12:30:00.75'", "'2024-01-02 03:04:05'", "date '2024-01-02'"]


class NoReferenceError(Exception):
    """pylance cannot do it, so there is nothing to compare with."""


def printed(table):
    """By id. Printing tells 1 from 1.0, and holds NaN equal to itself."""
    return [repr(row) for row in sorted(table.to_pylist(), key=lambda row: row["id"])]


class Pair:
    """One table, kept by both. Each step gives a function for pylance and one for the client."""

    def __init__(self, rng, create, folder, flavour):
        self.rng, self.next_id, self.names, self.log = rng, 0, iter(range(1000)), []
        fields = [drawing.field(rng, self.name()) for _ in range(rng.randint(1, 3))]
        schema = pa.schema([("id", pa.int64()), *fields])
        options = {"enable_stable_row_ids": rng.random() < 0.3, "max_rows_per_file": 25}
        options["data_storage_version"] = (
            "2.2" if "map" in str(schema) else rng.choice(["2.1", "2.2"])
        )
        columns = drawing.rows(rng, schema, self.new_ids(40))
        self.theirs = lance.write_dataset(drawing.arrow(columns, schema), folder, **options)
        options |= {"semantic_types": flavour == "semantic"}
        options |= {"track": {fields[0].name: "written"}} if flavour == "tracked" else {}
        self.ours = create(self.form(columns, schema), schema, **options)

    def name(self):
        return f"c{next(self.names)}"

    def new_ids(self, count):
        self.next_id += count
        return range(self.next_id - count, self.next_id)

    def form(self, columns, schema):
        name, data = drawing.form(self.rng, columns, schema)
        self.log.append(f"as {name}")
        return data

    def column(self, fits=lambda _: True):
        if fields := [f for f in self.theirs.schema if f.name != "id" and fits(f)]:
            return self.rng.choice(fields)
        raise NoReferenceError

    def where(self):
        if self.rng.random() < 0.3:
            return f"{self.column().name} IS NULL"
        return f"id % {self.rng.randint(2, 7)} = 1"

    def data(self, ids):
        """For pylance and for the client, perhaps without some of the columns."""
        kept = [f for f in self.theirs.schema if not f.nullable or self.rng.random() < 0.8]
        schema = pa.schema([("id", pa.int64()), *(f for f in kept if f.name != "id")])
        columns = drawing.rows(self.rng, schema, ids)
        return drawing.arrow(columns, schema), self.form(columns, schema)

    def same(self, method, *arguments):
        self.log.append(repr(arguments))
        return [lambda table: getattr(table, method)(*arguments)] * 2

    def append(self):
        exact, given = self.data(self.new_ids(self.rng.choice([1, 5, 55])))
        return lambda t: t.insert(exact), lambda t: t.append(given)

    def append_what_polars_read(self):
        read = self.theirs.to_table(filter="id % 9 = 0")
        shift = self.new_ids(self.next_id).start
        exact = read.set_column(
            0, "id", pa.array([i + shift for i in read["id"].to_pylist()], pa.int64())
        )
        frame = self.ours.to_polars(filter="id % 9 = 0").with_columns(pl.col("id") + shift)
        return lambda t: t.insert(exact), lambda t: t.append(frame)

    def upsert(self):
        exact, given = self.data([*self.rng.sample(range(self.next_id), 6), *self.new_ids(2)])

        def run(data):
            return lambda t: (
                t.merge_insert("id")
                .when_matched_update_all()
                .when_not_matched_insert_all()
                .execute(data)
            )

        return run(exact), run(given)

    def update_columns(self):
        exact, given = self.data(self.rng.sample(range(self.next_id), 9))
        if exact.num_columns == 1:
            raise NoReferenceError
        return (
            lambda t: t.merge_insert("id").when_matched_update_all().execute(exact),
            lambda t: t.update_columns(given, "id"),
        )

    def delete(self):
        return self.same("delete", f"({self.where()}) AND id % 3 = 0")

    def update(self):
        sql = self.rng.choice([*LITERALS, *[self.column().name] * 6])
        # pylance takes a number's bytes for the text when it casts to a dictionary or to JSON.
        field = self.column(
            lambda f: sql[0] == "'" or not re.search("dictionary|json", str(f.type))
        )
        return self.same("update", {field.name: sql}, self.where())

    def add_by_sql(self):
        plain = self.column(
            lambda f: "extension" not in str(f.type)
        )  # pylance's copy would lose it
        return self.same("add_columns", {self.name(): self.rng.choice(["id * 2", plain.name])})

    def add_nulls(self):
        return self.same("add_columns", pa.field(self.name(), drawing.kind(self.rng)))

    def add_member(self):
        parent = self.column(lambda f: pa.types.is_struct(f.type))
        member = pa.field(self.name(), drawing.kind(self.rng, 0))
        if self.rng.random() < 0.5:
            return self.same("add_columns", parent.with_type(pa.struct([member])))
        return self.same("add_columns", {parent.name: f"named_struct('{member.name}', id)"})

    def merge(self):
        schema = pa.schema([("id", pa.int64()), (self.name(), drawing.kind(self.rng))])
        columns = drawing.rows(self.rng, schema, self.rng.sample(range(self.next_id), 20))
        exact, given = drawing.arrow(columns, schema), self.form(columns, schema)
        return lambda t: t.merge(exact, "id"), lambda t: t.merge(given, "id", schema=schema)

    def cast(self):
        groups = [drawing.NUMBERS, drawing.TEXTS, [*drawing.TIMES, pa.date32()]]
        field = self.column(lambda f: any(f.type in group for group in groups))
        kind = self.rng.choice(next(group for group in groups if field.type in group))
        return self.same("alter_columns", {"path": field.name, "data_type": kind})

    def require(self):
        name = self.column().name
        self.theirs.delete(f"{name} IS NULL AND id % 11 != 0")
        self.ours.delete(f"{name} IS NULL AND id % 11 != 0")
        # pylance would leave the deleted nulls where they break its later reads.
        self.theirs.optimize.compact_files(
            materialize_deletions_threshold=0, target_rows_per_fragment=1
        )
        return self.same("alter_columns", {"path": name, "nullable": False})

    def rename(self):
        return self.same("alter_columns", {"path": self.column().name, "name": self.name()})

    def drop(self):
        self.column(lambda _: len(self.theirs.schema) > 3)
        return self.same("drop_columns", [self.column().name])

    def compact(self):
        return lambda _: None, lambda t: t.compact()

    def index(self):
        return lambda _: None, lambda t: t.create_scalar_index("id", "BTREE")

    def step(self):
        """Whether both did something."""
        often = [self.append, self.upsert, self.update, self.update_columns, self.compact]
        seldom = [self.delete, self.add_by_sql, self.add_nulls, self.add_member, self.merge]
        seldom += [self.cast, self.require, self.rename, self.drop, self.index]
        step = self.rng.choice([*often * 3, *seldom, self.append_what_polars_read])
        self.log.append(step.__name__)
        try:
            for_pylance, for_client = step()
            before = self.theirs.version
        except NoReferenceError:
            return False
        try:
            for_pylance(self.theirs)
            self.theirs.to_table()
        except Exception as error:
            self.log.append(f"pylance failed: {error}"[:200])
            self.undo(before)
            if step == self.update and re.search("Cast error|too large|non-nullable", str(error)):
                with pytest.raises(lance_commit.InvalidInputError):
                    for_client(self.ours)
            return False
        try:
            for_client(self.ours)
        except lance_commit.InvalidInputError as error:
            if not re.search(REFUSALS, str(error)):
                raise
            self.undo(before)
            return False
        return True

    def undo(self, version):
        self.theirs = self.theirs.checkout_version(version)
        self.theirs.restore()

    def compare(self):
        snapshot = self.ours.checkout_version()
        found, expected = snapshot.to_table(), self.theirs.to_table()
        assert printed(found) == printed(expected)
        positions = self.rng.choices(range(len(found)), k=5) if len(found) else []
        rows = list(map(repr, found.to_pylist()))
        assert list(map(repr, snapshot.take(positions).to_pylist())) == [rows[i] for i in positions]
        even = [row for row, i in zip(rows, found["id"].to_pylist(), strict=True) if i % 2 == 0]
        assert list(map(repr, snapshot.to_table(filter="id % 2 = 0").to_pylist())) == even


@pytest.mark.parametrize("seed", SEEDS)
def test_the_client_agrees_with_pylance(create, tmp_path, seed):
    flavour = ["plain", "semantic", "tracked"][seed % 3]
    pair = Pair(random.Random(seed), create, tmp_path / "theirs", flavour)
    done = 0
    try:
        pair.compare()
        for _ in range(3 * STEPS):
            done += pair.step()
            pair.compare()
            if done == STEPS:
                break
    finally:
        print(flavour, pair.theirs.schema, *pair.log, sep="\n")
    assert done > STEPS // 2

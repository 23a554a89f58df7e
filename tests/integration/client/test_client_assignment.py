"""is_assigned in scans, SQL and Substrait, and backfills."""

import os
import pickle
import random
import subprocess
import sys

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.substrait
import pytest
from lance.dataset import ColumnOrdering
from substrait.extended_expression_pb2 import ExtendedExpression

import lance_commit
from lance_commit import is_assigned
from support.layouts import ROWS, by_id, ids, mixed_table, part

on_disk = pytest.mark.stores("disk")

LIVE = [i for i in range(ROWS) if i != 12]
NAMED = [i for i in LIVE if i % 3 and not 30 <= i < 40]
UNNAMED = [i for i in LIVE if i not in NAMED]


def tracked_table(create, **options):
    """`name` is assigned in NAMED, and `price` below 25."""
    table = mixed_table(create, track={"name": "assigned"}, **options)
    table.track("price", "assigned")
    table.invalidate("name", "id % 3 = 0 OR id BETWEEN 30 AND 39")
    table.invalidate("price", "id >= 25")
    table.delete("id = 12")
    return table


@pytest.fixture
def tracked(create):
    return tracked_table(create)


@pytest.fixture
def docs(create):
    table = create({"id": range(40)}, max_rows_per_file=10)
    table.add_columns(pa.field("double", pa.int64()), track={"double": "unassigned"})
    return table


class Doubler:
    def __init__(self):
        self.seen = []

    def __call__(self, batch):
        self.seen += batch["id"].to_pylist()
        return pc.multiply(batch["id"], 2)


def assert_filled(table):
    assert table.count_rows("NOT is_assigned(double) OR double IS NULL OR double != 2 * id") == 0


def test_filters(create, stable):
    table = tracked_table(create, enable_stable_row_ids=stable).checkout_version()
    assert table.tracked_fields == ["name", "price"]
    name, price, number = is_assigned("name"), is_assigned("price"), pc.field("id")
    for sql, expression, holds in [
        ("is_assigned(name)", name, lambda i: i in NAMED),
        ("not IS_ASSIGNED( `name` ) -- stale", ~name, lambda i: i not in NAMED),
        (
            "is_assigned(name) AND NOT is_assigned(price)",
            name & ~price,
            lambda i: i in NAMED and i >= 25,
        ),
        (
            "(id BETWEEN 5 AND 35 AND (is_assigned(name)))",
            (number >= 5) & (number <= 35) & name,
            lambda i: 5 <= i <= 35 and i in NAMED,
        ),
        (
            "is_assigned(name) AND id < 5 OR id > 45",
            name & (number < 5) | (number > 45),
            lambda i: (i in NAMED and i < 5) or i > 45,
        ),
        (
            "is_assigned(name) = is_assigned(price)",
            name == price,
            lambda i: (i in NAMED) == (i < 25),
        ),
        ("is_assigned(name) IS NULL", name.is_null(), lambda i: False),
        (
            "name != 'is_assigned(nothing)' AND id % 2 = 1 AND NOT is_assigned(price)",
            pc.field("name").is_valid() & (pc.bit_wise_and(number, 1) == 1) & ~price,
            lambda i: i % 7 != 3 and i % 2 and i >= 25,
        ),
    ]:
        expected = [i for i in LIVE if holds(i)]
        assert ids(table, sql) == ids(table, expression) == expected, sql
        assert table.count_rows(sql) == len(expected), sql
    assert ids(table, "is_assigned(name)", offset=5, limit=9) == NAMED[5:14]
    query = {"column": "vector", "q": [32, 1], "k": 3}
    assert ids(table, "is_assigned(name)", nearest=query, prefilter=True) == [29, 28, 26]
    assert ids(table, "is_assigned(name)", nearest=query) == [29, 28, 26]


@on_disk
def test_projection_and_ordering(tracked):
    result = tracked.to_table(["id", "is_assigned(name)"])
    assert result.schema.field(1) == pa.field("is_assigned(name)", pa.bool_(), nullable=False)
    assert result[1].to_pylist() == [i in NAMED for i in LIVE]
    columns = {
        "x": "id + 100 * cast(is_assigned(name) AS int) + 1000 * cast(is_assigned(price) AS int)"
    }
    expected = [i + 100 * (i in NAMED) + 1000 * (i < 25) for i in LIVE]
    assert tracked.to_table(columns)["x"].to_pylist() == expected
    assert ids(tracked, order_by=["is_assigned(name)", "id"]) == UNNAMED + NAMED
    order = [ColumnOrdering("done", ascending=False), ColumnOrdering("id", ascending=False)]
    top = tracked.to_table({"id": "id", "done": "is_assigned(name)"}, order_by=order, limit=1)
    assert top.to_pylist() == [{"id": NAMED[-1], "done": True}]


@on_disk
def test_a_bad_argument_is_an_error_before_any_read(tracked):
    for argument in ("id", "nothing", "'name'", "1", "upper(name)", "", "name, price"):
        call = f"is_assigned({argument})"
        for ask in (
            lambda call: tracked.scanner(filter=call),
            lambda call: tracked.scanner(filter=f"false AND ({call} OR id = 1)"),
            lambda call: tracked.scanner({"x": call}),
            tracked.count_rows,
            lambda call: tracked.sql(f"SELECT {call} FROM t", "t"),
        ):
            with pytest.raises(lance_commit.InvalidInputError):
                ask(call)


@on_disk
def test_a_filter_reads_only_the_selected_rows(create, stable, monkeypatch):
    data = {"id": range(400), "wide": [os.urandom(10_000) for _ in range(400)]}
    table = create(data, track={"wide": "assigned"}, enable_stable_row_ids=stable)
    table.invalidate("wide", "id % 100 = 7")
    stats, plan = [], lance_commit.reading._scan.plan
    monkeypatch.setattr(
        lance_commit.reading._scan,
        "plan",
        lambda v, o: plan(v, {**o, "scan_stats_callback": stats.append}),
    )
    for read in (
        lambda: table.to_table(filter="NOT is_assigned(wide)"),
        lambda: table.to_table(filter="wide IS NOT NULL AND NOT is_assigned(wide)"),
        lambda: table.to_table(
            filter=~is_assigned("wide") & (pc.binary_length(pc.field("wide")) > 1)
        ),
        lambda: table.sql("SELECT * FROM t WHERE NOT is_assigned(wide) AND id > 1", "t"),
    ):
        stats.clear()
        assert read()["id"].to_pylist() == [7, 107, 207, 307]
        assert 40_000 <= sum(each.bytes_read for each in stats) < 200_000


@on_disk
def test_a_snapshot_takes_no_state_from_the_next_table_of_its_name(create, db):
    old = create({"id": [1, 2]}, track={"id": "assigned"}).checkout_version()
    name = old._current().endpoint.name
    assert old.to_table().num_rows == 2
    db.drop_table(name)
    db.create_table(name, {"id": [1, 2]}, track={"id": "unassigned"})
    with pytest.raises(lance_commit.NotFoundError, match="dropped"):
        old.count_rows("is_assigned(id)")


@on_disk
def test_other_queries_load_no_assignment_state(tracked, db, monkeypatch):
    asked, ask = [], lance_commit.protocol._http.Client.ask
    monkeypatch.setattr(
        lance_commit.protocol._http.Client,
        "ask",
        lambda s, path, *a: asked.append(path) or ask(s, path, *a),
    )
    table = db.open_table(tracked.name)
    assert len(table.to_table(filter="name != 'is_assigned(name)' OR name IS NULL")) == len(LIVE)
    assert len(table.sql("SELECT * FROM t", "t")) == len(LIVE)
    assert {path.rpartition("/")[2] for path in asked} == {"snapshot", "view"}
    table.count_rows("is_assigned(name)")
    assert asked[-1].endswith("/assigned")


def test_sql(tracked, create):
    def query(sql):
        return tracked.sql(sql, "t").to_pydict()

    assert tracked.sql(f"SELECT count(*) FROM {tracked.name}")[0].to_pylist() == [len(LIVE)]
    assert query("SELECT id FROM t WHERE is_assigned(name)") == {"id": NAMED}
    assert query("SELECT is_assigned(name), count(*) AS n FROM t GROUP BY 1 ORDER BY 1") == {
        "is_assigned(name)": [False, True],
        "n": [len(UNNAMED), len(NAMED)],
    }
    assert query("SELECT id FROM t ORDER BY is_assigned(t.name), id") == {"id": UNNAMED + NAMED}
    totals = "SELECT count(*) FILTER (WHERE is_assigned(price)) AS n, bool_and(is_assigned(name)) a"
    assert query(f"{totals} FROM t") == {"n": [24], "a": [False]}
    everything = tracked.sql("SELECT *, is_assigned(name) FROM t WHERE price * 2 > 0", "t")
    assert everything.column_names == [*tracked.schema.names, "is_assigned(name)"]
    assert not everything.schema.field(-1).nullable
    inner = "SELECT * EXCLUDE (tags, vector, price) FROM t WHERE NOT is_assigned(name) AND id < 4"
    assert query(f"SELECT * FROM ({inner}) t") == {"id": [0, 3], "name": ["name 0", None]}

    other = create({"id": [1, 3], "name": ["x", "y"]}, track={"name": "unassigned"})
    joined = lance_commit.sql(
        "SELECT b.*, is_assigned(a.name) AS a, is_assigned(b.name) AS b "
        "FROM t a JOIN other AS b ON a.id = b.id ORDER BY b.id",
        {"t": tracked, "other": other},
    )
    expected = {"id": [1, 3], "name": ["x", "y"], "a": [True, False], "b": [False, False]}
    assert joined.read_all().to_pydict() == expected


@on_disk
def test_substrait(tracked):
    def serialized(urn):
        """`NOT is_assigned(name) AND id < 10`, from `is_null` of the same shape."""
        expression = ~pc.field("name").is_null() & (pc.field("id") < 10)
        schema = pa.schema([("name", pa.string()), ("id", pa.int64())])
        encoded = pyarrow.substrait.serialize_expressions([expression], ["filter"], schema)
        message = ExtendedExpression.FromString(bytes(encoded))
        message.extension_urns.add(extension_urn_anchor=99, urn=urn)
        for declaration in message.extensions:
            if declaration.extension_function.name == "is_null":
                declaration.extension_function.name = "is_assigned:any"
                declaration.extension_function.extension_urn_reference = 99
        return message.SerializeToString()

    assert ids(tracked, serialized("urn:lance:extension:functions")) == [0, 3, 6, 9]
    with pytest.raises(lance_commit.UnsupportedError, match="urn:other"):
        ids(tracked, serialized("urn:other"))
    with pytest.raises(lance_commit.InvalidInputError, match="Substrait"):
        ids(tracked, b"\xff\xff")


@on_disk
def test_state_follows_every_kind_of_write(create, stable):
    """Seeded steps against a model of which rows have `name` assigned."""
    generator, table = random.Random(11), tracked_table(create, enable_stable_row_ids=stable)
    model, history = {i: i in NAMED for i in LIVE}, {}
    for step in range(36):
        chosen, new = generator.sample(sorted(model), 4), 100 + step
        where, layout = f"id IN ({', '.join(map(str, chosen))})", generator.randrange(3)
        data = part([*chosen, new], layout)
        upsert = table.merge_insert("id").when_matched_update_all().when_not_matched_insert_all()
        match step % 9:
            case 0:
                table.update({"name": "NULL"}, where)
                model |= dict.fromkeys(chosen, True)
            case 1:
                table.update({"price": "0"}, where)
            case 2:
                upsert.execute(data.drop_columns("name"))
                model[new] = False
            case 3:
                upsert.execute(data)
                model |= dict.fromkeys([*chosen, new], True)
            case 4:
                table.update_columns(data.select(["id", "tags"]), "id", invalidate=["name"])
                model |= dict.fromkeys(chosen, False)
            case 5:
                table.update_columns(data.select(["id", "name"]), "id")
                model |= dict.fromkeys(chosen, True)
            case 6:
                table.update({"price": "1"}, where, invalidate=["name"])
                model |= dict.fromkeys(chosen, False)
            case 7:
                table.append(part([new], layout).drop_columns("name"))
                table.delete(f"{where} AND is_assigned(name)")
                model = {i: on for i, on in model.items() if not (on and i in chosen)} | {
                    new: False
                }
            case 8:
                table.invalidate("name", addresses=table.to_table(["_rowaddr"], where)[0])
                table.compact(target_rows_per_fragment=30)
                model |= dict.fromkeys(chosen, False)
        history[table.version] = sorted(i for i, on in model.items() if on)
        found = table.to_table(["id", "is_assigned(name)"]).to_pydict()
        assert sorted(zip(*found.values(), strict=True)) == sorted(model.items()), step
    for version, expected in list(history.items())[::5]:
        assert sorted(ids(table.checkout_version(version), "is_assigned(name)")) == expected

    table.alter_columns({"path": "name", "data_type": pa.binary()})
    assert sorted(ids(table, "is_assigned(name)")) == sorted(i for i, on in model.items() if on)
    table.invalidate("name")
    assert table.count_rows("is_assigned(name)") == 0
    table.untrack("name")
    assert table.tracked_fields == ["price"]


def test_backfill_computes_only_what_is_unassigned(docs):
    docs.delete("id = 3")
    docs.update_columns({"id": [5], "double": [10]}, "id")
    version, double = docs.version, Doubler()
    assert docs.backfill("double", double, where="id < 25", commit_rows=6).rows_updated == 23
    assert docs.version == version + 5
    assert docs.backfill("double", double, batch_size=4).rows_updated == 15
    assert double.seen == [i for i in range(40) if i not in (3, 5)]
    assert_filled(docs)
    assert docs.backfill("double", double) == lance_commit.Commit(version + 7)

    docs.invalidate("double", "id = 9")
    assert docs.backfill("double", lambda batch: [None]).rows_updated == 1
    assert ids(docs, "is_assigned(double) AND double IS NULL") == [9]


@on_disk
@pytest.mark.parametrize("rival", ["edit", "add a column"])
def test_backfill_sees_what_was_committed_while_it_ran(docs, rival):
    rivals = {
        "edit": lambda: docs.update_columns({"_rowaddr": [3 << 32], "id": [500]}),
        "add a column": lambda: docs.add_columns(pa.field("new", pa.int8())),
    }
    waiting = [rivals[rival]]

    def double(batch):
        while waiting:
            waiting.pop()()
        return pc.multiply(batch["id"], 2)

    assert docs.backfill("double", double).rows_updated == 40
    assert_filled(docs)


@on_disk
def test_backfill_of_a_member_keeps_the_others(create, before_commit):
    meta = [{"label": None, "by": "a"}, None, {"label": "done", "by": "c"}]
    table = create({"id": range(3), "meta": meta}, track={"meta.label": "assigned"})
    table.invalidate("meta.label", "id < 2")
    before_commit(lambda: table.update_columns({"id": [0], "meta": [{"by": "rival"}]}, "id"))
    assert table.backfill("meta.label", lambda b: map(str, b["id"])).rows_updated == 2
    expected = [{"label": "0", "by": "rival"}, {"label": "1", "by": None}, meta[2]]
    assert table.to_table(filter="is_assigned(meta.label)")["meta"].to_pylist() == expected


@on_disk
def test_update_may_call_is_assigned(tracked):
    tracked.update({"price": "cast(is_assigned(name) AS int) + 100"}, "id < 40")
    assert ids(tracked, "price = 101") == [i for i in NAMED if i < 40]
    assert ids(tracked, "price = 100") == [i for i in UNNAMED if i < 40]


CRASHING = """
import os, pickle, sys
import pyarrow.compute as pc

def double(batch):
    if batch["id"][0].as_py() == 25:
        os._exit(9)
    return pc.multiply(batch["id"], 2)

pickle.load(sys.stdin.buffer).backfill("double", double, batch_size=5)
"""


def test_backfill_resumes_after_a_crash(docs):
    env = os.environ | {"PYTHONPATH": os.path.dirname(lance_commit.__path__[0])}
    crashed = subprocess.run(
        [sys.executable, "-c", CRASHING], input=pickle.dumps(docs), env=env, check=False
    )
    assert crashed.returncode == 9
    double = Doubler()
    docs.backfill("double", double)
    assert double.seen == list(range(20, 40))
    assert_filled(docs)


@on_disk
def test_backfill_keeps_its_values_through_a_delete(docs, before_commit):
    double = Doubler()
    before_commit(lambda: docs.delete("id = 2"))
    assert docs.backfill("double", double).rows_updated == 39
    assert double.seen == list(range(40))
    assert_filled(docs)


@on_disk
@pytest.mark.parametrize("rival", ["column", "move", "compact", "invalidate"])
def test_backfill_never_commits_a_stale_value(docs, before_commit, rival):
    def edit():
        docs.update_columns({"_rowaddr": [2], "id": [500]}, invalidate=["double"])

    rivals = {
        "column": edit,
        "move": lambda: docs.update({"id": "500"}, "id = 2", invalidate=["double"]),
        "compact": lambda: (edit(), docs.compact()),
        "invalidate": lambda: docs.invalidate("double", "id = 2"),
    }
    double = Doubler()
    before_commit(rivals[rival])
    assert docs.backfill("double", double).rows_updated == 40
    assert_filled(docs)
    assert double.seen.count(2) + double.seen.count(500) == 2


@on_disk
def test_values_computed_before_an_invalidation_are_refused(docs):
    version = docs.version
    docs.invalidate("double", "id = 1")
    with pytest.raises(lance_commit.ConflictError):
        docs.update_columns({"id": [1], "double": [2]}, "id", computed_from=version)
    docs.update_columns({"id": [2], "double": [4]}, "id", computed_from=version)
    assert ids(docs, "is_assigned(double)") == [2]


@on_disk
def test_backfill_refuses_bad_results_early(docs, objects):
    before, calls = objects(docs), []
    for field, result, says in [
        ("double", lambda batch: [1], "returned 1 rows for 2"),
        ("double", lambda batch: {"other": [1, 2]}, 'no column "double"'),
        ("double", lambda batch: calls.append(1) or pa.array(["a", "b"]), "double"),
        ("id", Doubler(), "not tracked"),
    ]:
        with pytest.raises(lance_commit.InvalidInputError, match=says):
            docs.backfill(field, result, batch_size=2)
    assert (len(calls), objects(docs)) == (1, before)
    assert by_id(docs)[0] == {"id": 0, "double": None}

"""Reads over files of mixed layouts."""

import datetime
import math
import pickle
from decimal import Decimal

import lance
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from lance.dataset import ColumnOrdering

import lance_commit
from lance_commit.arrow import _convert
from support.layouts import ROWS, ids, part, rows

on_disk = pytest.mark.stores("disk")


def test_reads_keep_table_order_and_one_schema(mixed, daemon):
    headers = {"Lance-Features": "semantic_types"}
    assert len(daemon.client.get(f"/v1/table/{mixed.name}/view", headers).ok()["views"]) == 3
    expected = part(range(ROWS))
    assert mixed.schema == expected.schema
    assert mixed.to_table() == pa.table(mixed) == expected
    batches = list(mixed.to_batches(batch_size=4))
    assert max(map(len, batches)) == 4
    assert pa.Table.from_batches(batches) == expected
    assert mixed.count_rows() == ROWS


@on_disk
def test_limit_and_offset_count_across_views(mixed):
    snapshot = mixed.checkout_version()
    for offset, limit in [(0, 0), (0, 3), (8, 5), (10, 10), (25, None), (45, 20), (60, 1)]:
        expected = list(range(ROWS))[offset:][:limit]
        assert ids(snapshot, offset=offset, limit=limit) == expected
        assert snapshot.scanner(offset=offset, limit=limit).count_rows() == len(expected)
    assert ids(snapshot, "id % 2 = 1", offset=4, limit=3) == [9, 11, 13]


@on_disk
def test_filters_mean_the_same_in_every_layout(mixed):
    snapshot, whole, field = mixed.checkout_version(), part(range(ROWS)), pc.field
    for sql, expression in [
        (
            "name IN ('name 1', 'name 11', 'name 21')",
            field("name").isin(["name 1", "name 11", "name 21"]),
        ),
        ("name IS NULL", field("name").is_null()),
        (
            "price < -0.5 OR price >= 8",
            (field("price") < Decimal("-0.5")) | (field("price") >= Decimal(8)),
        ),
        ("name LIKE 'name 2%'", pc.starts_with(field("name"), "name 2")),
        ("length(name) = 6 AND id > 2", (pc.utf8_length(field("name")) == 6) & (field("id") > 2)),
        ("id > 47", field("id") > 47.5),
    ]:
        expected = whole.filter(expression)["id"].to_pylist()
        assert expected
        assert ids(snapshot, sql) == ids(snapshot, expression) == expected, sql
        assert snapshot.count_rows(sql) == snapshot.count_rows(expression) == len(expected)


@on_disk
def test_sql_keeps_its_meaning_where_lance_cannot_filter(create):
    lengths = pa.array([1, 2, 3], pa.duration("s"))
    table = create({"id": range(3), "s": ["a", None, "b"], "x": [1, 2, math.nan], "d": lengths})
    short = "d < arrow_cast(9, 'Duration(Second)')"
    for condition in ("s NOT IN ('a', 'v', 'x', 'y', 'z')", "x > 2"):
        for where in (condition, f"{condition} AND {short}"):
            assert table.sql(f"SELECT id FROM t WHERE {where}", "t")[0].to_pylist() == [2], where


@on_disk
def test_expressions_match_arrow_for_each_type(create):
    noon = datetime.datetime(2024, 5, 1, 12, 0, 0, 250)
    moments = [noon + datetime.timedelta(microseconds=i) for i in (-1, 0, 1)]
    data = pa.table(
        {
            "id": [0, 1, 2],
            "small": pa.array([1, 200, None], pa.uint8()),
            "at": moments,
            "seconds": pa.array(
                [noon.replace(second=s, microsecond=0) for s in range(3)], pa.timestamp("s")
            ),
            "zoned": pa.array(moments, pa.timestamp("us", "Asia/Tokyo")),
            "nanos": pa.array(moments, pa.timestamp("ns")),
            "day": [datetime.date(2024, 5, d) for d in (1, 2, 3)],
            "raw": [b"\x00", b"'", b"z"],
            "it's": ["a'b", "c\\", None],
            "flag": [True, False, None],
            "nested": [{"x": 1.5}, {"x": float("nan")}, None],
        }
    )
    table, field = create(data).checkout_version(), pc.field
    for expression in [
        field("small") > 100,
        field("small") < 300,
        field("id") >= 0.5,
        field("id").isin([0.5, 2.0]),
        field("seconds") >= noon,
        field("at") >= noon,
        field("zoned") > data["zoned"][1],
        field("nanos") == data["nanos"][1],
        field("day") < datetime.date(2024, 5, 3),
        field("raw") == b"'",
        field("it's").isin(["a'b", "c\\"]),
        field("flag"),
        ~field("flag") | (field("id") + 1 == 3),
        field("nested", "x") == 1.5,
        field("nested", "x").is_nan(),
    ]:
        assert ids(table, expression) == data.filter(expression)["id"].to_pylist(), expression


@on_disk
def test_only_the_chosen_columns_and_rows_are_read(create):
    wide = [bytes([i % 251]) * 5000 + str(hash(str(i))).encode() for i in range(200)]
    table = create(pa.table({"id": range(200), "wide": wide}))
    table.upgrade()
    table.append(pa.table({"id": range(200, 400), "wide": pa.array(wide, pa.large_binary())}))

    def bytes_read(*args):
        stats = []
        table.to_table(*args, scan_stats_callback=stats.append)
        return sum(each.bytes_read for each in stats)

    assert bytes_read(["id"]) < bytes_read() / 4 > bytes_read(None, pc.field("id") == 250)


@on_disk
def test_projections(mixed):
    result = mixed.to_table({"loud": "upper(name)", "n": "name", "one": "1"}, "id IN (1, 11, 21)")
    assert result.schema.types == [pa.string(), pa.string(), pa.int64()]
    assert result["loud"].to_pylist() == ["NAME 1", "NAME 11", "NAME 21"]
    addresses = mixed.to_table([], with_row_address=True)["_rowaddr"].to_pylist()
    assert addresses == [i // 10 << 32 | i % 10 for i in range(ROWS)]
    assert mixed.to_table([]).num_rows == ROWS


@on_disk
def test_order_by_sorts_across_views(mixed):
    names = [row["name"] for row in rows(range(ROWS))]
    present = sorted(name for name in names if name)
    nulls = [None] * (ROWS - len(present))
    assert mixed.to_table(["name"], order_by=["name"])[0].to_pylist() == present + nulls
    ordering = ColumnOrdering("name", ascending=False, nulls_first=True)
    result = mixed.to_table(["name"], order_by=[ordering], output_encodings={"name": "utf8_view"})
    assert result[0].to_pylist() == nulls + present[::-1]
    assert ids(mixed, order_by=[ColumnOrdering("price", False)], offset=9, limit=2) == [40, 39]


@on_disk
def test_a_search_for_several_vectors(mixed):
    nearest = {"column": "vector", "q": [[39.9, 1], [9.9, 1]], "k": 2}
    found = mixed.to_table(["id"], nearest=nearest)
    assert found.column_names == ["query_index", "id", "_distance"]
    assert found["query_index"].to_pylist() == [0, 0, 1, 1]
    assert found["id"].to_pylist() == [40, 39, 10, 9]
    assert ids(mixed, nearest=nearest, offset=1, limit=2) == [39, 10]


@on_disk
def test_output_encoding_is_override_then_entry_then_default(mixed):
    expected = rows(range(ROWS))
    for path, encoding, kind in [
        ("name", "large_utf8", pa.large_string()),
        ("name", "utf8_view", pa.string_view()),
        ("name", "dictionary:uint16:large_utf8", pa.dictionary(pa.uint16(), pa.large_string())),
        ("price", "decimal256", pa.decimal256(10, 2)),
        ("tags", "large_list", pa.large_list(pa.string())),
        ("tags.item", "utf8_view", pa.list_(pa.string_view())),
    ]:
        result = mixed.to_table(output_encodings={path: encoding})
        result.validate(full=True)
        assert result[path.partition(".")[0]].type == kind
        assert result.to_pylist() == expected
    mixed.set_output_encoding("name", "large_utf8")
    assert mixed.to_table()["name"].type == mixed.schema.field("name").type == pa.large_string()
    assert mixed.to_table(output_encodings={"name": "utf8"})["name"].type == pa.string()
    mixed.set_output_encoding("name", None)
    assert mixed.to_table()["name"].type == pa.string()
    with pytest.raises(lance_commit.InvalidInputError, match="name"):
        mixed.to_table(output_encodings={"name": "decimal128"})


@on_disk
def test_nested_layouts_convert_in_slices(create):
    def data(text, sequence):
        inner = pa.struct([("text", text), ("more", sequence(text))])
        schema = pa.schema([("s", inner), ("l", sequence(inner)), ("m", pa.map_(text, text))])
        one = {"text": "a", "more": ["b", None]}
        values = [{"s": one, "l": [one, None], "m": [("k", "v")]}, {}, {"s": {}, "l": [], "m": []}]
        return pa.Table.from_pylist(values * 2, schema)

    table = create(data(pa.string(), pa.list_))
    table.upgrade()
    table.append(data(pa.large_string(), pa.large_list).slice(1))
    plain = data(pa.string(), pa.list_)
    assert table.to_table(offset=2, batch_size=4) == pa.concat_tables([plain[2:], plain[1:]])
    assert table.to_table(["s.text"]).schema == pa.schema([("s.text", pa.string())])


@on_disk
def test_a_conversion_never_truncates(create, monkeypatch):
    values = [f"value {i:03}" for i in range(300)]
    table = create(pa.table({"text": pa.array(values, pa.large_string())}))
    table.upgrade()
    with pytest.raises(lance_commit.ConversionError, match=r'field "text".*int8') as refusal:
        table.to_table(output_encodings={"text": "dictionary:int8:utf8"})
    assert refusal.value.field == "text"

    monkeypatch.setattr(_convert, "OFFSET_MAX", 100)  # in place of 2 GiB
    batches = list(table.to_batches(output_encodings={"text": "utf8"}))
    assert max(map(len, batches)) <= 11
    assert pa.Table.from_batches(batches)["text"].to_pylist() == values
    table.append(pa.table({"text": pa.array(["x" * 101], pa.large_string())}))
    with pytest.raises(lance_commit.ConversionError, match=r'field "text".*too large'):
        table.to_table(output_encodings={"text": "utf8"})


def test_time_travel_history_and_restore(create):
    table = create({"id": [1]}, message="first")
    pinned = table.checkout_version()
    table.append({"id": [2]}, message="second")
    assert (ids(pinned), ids(table.checkout_version(2)), ids(table)) == ([1], [1, 2], [1, 2])
    assert table.restore(1).version == 3
    assert ids(table) == [1]
    history = [(entry["operation"], entry.get("message")) for entry in table.history()]
    assert history == [("restore", None), ("append", "second"), ("create", "first")]
    with pytest.raises(lance_commit.NotFoundError):
        table.checkout_version(9)


@on_disk
def test_tags_and_branches(create, db):
    table = create({"id": [1]})
    dataset = lance.dataset(table.location)
    dataset.tags.create("first", 1)
    dataset.create_branch("trial")
    branch = db.open_table(table.name, branch="trial")
    branch.append({"id": [2]})
    branch.update({"id": "id + 10"}, "id = 1")
    table.append({"id": [3]})
    assert (ids(table.checkout_version("first")), ids(branch), ids(table)) == ([1], [2, 11], [1, 3])


def test_export_gives_a_table_that_lance_opens(mixed, daemon):
    options = daemon.warehouse.storage_options
    with pytest.raises(ValueError, match="decimal:10:2"):
        lance.dataset(mixed.location, storage_options=options)
    mixed.delete("id = 12")
    uri = daemon.warehouse.uri(f"exports/{mixed.name}")
    assert mixed.export(uri, storage_options=options) == ROWS - 1
    assert lance.dataset(uri, storage_options=options).to_table() == mixed.to_table()


@on_disk
def test_nothing_handed_out_can_commit(create, objects):
    table = create(part(range(10)))  # no flag keeps Lance out of this one
    before, snapshot = objects(table), table.checkout_version()
    scanner = snapshot.scanner()
    handed_out = [table, snapshot, scanner, scanner.to_reader(), table.merge_insert("id")]
    handed_out.append(pickle.loads(pickle.dumps(snapshot)))
    for each in handed_out:
        values = [getattr(each, name) for name in dir(each) if not name.startswith("_")]
        assert not [v for v in [each, *values] if type(v).__module__.split(".")[0] == "lance"]
    with pytest.raises(OSError, match="already exists"):
        table.export(table.location)
    with pytest.raises(TypeError, match="mode"):
        table.export(table.location, mode="overwrite")
    with pytest.raises(lance_commit.InvalidInputError, match="not supported"):
        table.sql(f"COPY t TO '{table.location}/_versions/2.manifest' STORED AS CSV", "t")
    assert objects(table) == before

    # Nor can the datasets inside.
    for commit in [
        lambda dataset: dataset.update_config({"a": "b"}),
        lambda dataset: dataset.delete("id = 1"),
        lambda dataset: dataset.insert(part([1])),
        lambda dataset: dataset.drop_columns(["name"]),
        lambda dataset: dataset.create_scalar_index("id", "BTREE"),
        lambda dataset: dataset.restore(),
    ]:
        with pytest.raises(
            (OSError, RuntimeError), match="must be committed through lance-commitd"
        ):
            commit(snapshot._current().views[0].dataset)
    assert [path for path in objects(table) if "_versions/" in path and path not in before] == []


@on_disk
def test_mistakes_are_named(mixed):
    for arguments, says in [
        ({"columns": ["nmae"]}, 'no field "nmae"'),
        ({"filter": "nmae = 1"}, "nmae"),
        ({"filter": pc.field("nmae") == 1}, "nmae"),
        ({"filter": 3}, "not int"),
        ({"order_by": ["nmae"]}, "nmae"),
        ({"limt": 1}, "unknown scan option: limt"),
        ({"limit": -1}, "negative"),
    ]:
        with pytest.raises(lance_commit.InvalidInputError, match=says):
            mixed.to_table(**arguments)

"""A value is stored as it was given, or the call fails and says which value it was."""

import datetime
import uuid
from decimal import Decimal
from zoneinfo import ZoneInfo

import lance
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import lance_commit
from lance_commit import ConversionError, ExtensionMismatchError, InvalidInputError

pytestmark = pytest.mark.stores("disk")

NOON = datetime.datetime(2024, 1, 1, 12)
TOKYO = pa.timestamp("us", "Asia/Tokyo")
PAIR = pa.list_(pa.float32(), 2)


def values(table, name="c", **options):
    return table.to_table([name], **options)[name].to_pylist()


def upsert(table):
    return table.merge_insert("id").when_matched_update_all().when_not_matched_insert_all()


@pytest.fixture
def of_type(create):
    """A table with one row, whose column `c` is null."""
    return lambda kind, **options: create(pa.table({"id": [0], "c": pa.nulls(1, kind)}), **options)


LOSSY = [
    (pa.uint64(), 1.5, "1.5"),
    (pa.uint64(), -1, "-1"),
    (pa.int8(), 300, "300"),
    (pa.int64(), 2**70, str(2**70)),
    (pa.int32(), "007", "007"),
    (pa.int64(), NOON, "2024-01-01"),
    (pa.bool_(), 2, "2"),
    (pa.float32(), 1e300, r"1e\+300"),
    (pa.float32(), 2**24 + 1, "16777217"),
    (pa.float64(), Decimal("0.12345678901234567890123"), "890123"),
    (pa.decimal128(5, 1), 1.25, "1.25"),
    (pa.decimal128(5, 1), str(2**128 + 1), str(2**128 + 1)),
    (pa.decimal128(5, 1), 1e300, r"1e\+300"),
    (pa.decimal128(5, 1), Decimal("123456"), "123456"),
    (pa.date32(), NOON, "12:00"),
    (pa.timestamp("s"), NOON.replace(microsecond=5), "000005"),
    (pa.timestamp("us"), pd.Timestamp(1), "000000001"),
    (pa.time64("us"), NOON, "2024-01-01"),
    (pa.time64("us"), datetime.time(1, tzinfo=datetime.UTC), "zone"),
    (pa.time32("s"), 100_000, "100000"),
    (pa.date64(), 5, "5"),
    (pa.list_(pa.int8()), bytearray(b"a"), "not a list"),
    (pa.duration("s"), datetime.timedelta(milliseconds=1500), "1500000"),
    (TOKYO, NOON, "no time zone"),
    (pa.string(), b"\xff", "xff"),
    (pa.list_(pa.string()), "abc", "abc"),
    (PAIR, [1, 2, 3], "3 items"),
    (PAIR, [0.5, 1e300], r"1e\+300"),
    (pa.list_(pa.float64()), [0.5, 2**53 + 1], str(2**53 + 1)),
]
NESTINGS = {
    "top": (lambda kind: kind, lambda v: v),
    "list": (pa.list_, lambda v: [None, v]),
    "deep": (
        lambda kind: pa.struct([("m", pa.map_(pa.string(), pa.struct([("x", kind)])))]),
        lambda v: {"m": {"key": {"x": v}}},
    ),
}


@pytest.mark.parametrize("nesting", NESTINGS)
def test_a_value_that_would_change_is_named_before_a_file_is_written(create, monkeypatch, nesting):
    wrap_type, wrap = NESTINGS[nesting]
    columns = {f"c{i}": pa.nulls(1, wrap_type(kind)) for i, (kind, _, _) in enumerate(LOSSY)}
    table = create(pa.table({"id": [0], **columns}), track=dict.fromkeys(columns, "unassigned"))
    monkeypatch.delattr(lance_commit.writing._files.Files, "write_one")
    for name, (_, value, says) in zip(columns, LOSSY, strict=True):
        data = {"id": [0], name: [wrap(value)]}
        for write in (
            table.append,
            lambda data: table.append(pd.DataFrame(data, dtype=object)),
            upsert(table).execute,
            lambda data: table.update_columns(data, "id"),
            lambda data, name=name: table.backfill(name, lambda _: data[name], read_columns=["id"]),
        ):
            with pytest.raises(ConversionError, match=f'field "{name}.*{says}'):
                write(data)


def test_python_values_take_the_tables_types(create):
    token, aware = uuid.uuid4(), NOON.replace(tzinfo=ZoneInfo("Asia/Tokyo"))
    nanos, cube = pd.Timestamp("2024-01-01 00:00:00.000000007"), np.arange(4).reshape(2, 2)
    cases = [
        (pa.uint64(), [2**64 - 1, 2.0, np.int8(3)], [2**64 - 1, 2, 3]),
        (pa.decimal128(5, 2), [1.1, 2, Decimal("0.5")], [Decimal("1.1"), 2, Decimal("0.5")]),
        (pa.float32(), [2**30, 0.5, pd.NA], [2**30, 0.5, None]),
        (pa.timestamp("ns"), [nanos, NOON, NOON.date()], [nanos, NOON, NOON.replace(hour=0)]),
        (TOKYO, [aware, aware.astimezone(datetime.UTC), pd.NaT], [aware, aware, None]),
        (pa.timestamp("s", "UTC"), [NOON] * 3, [NOON.replace(tzinfo=datetime.UTC)] * 3),
        (pa.uuid(), [token, token.bytes, None], [token, token, None]),
        (
            pa.struct([("v", PAIR)]),
            [{"v": np.ones(2)}, None, {}],
            [{"v": [1, 1]}, None, {"v": None}],
        ),
        (
            pa.map_(pa.int8(), pa.string()),
            [{1: "a"}, [(2, None)], {}],
            [[(1, "a")], [(2, None)], []],
        ),
        (
            pa.fixed_shape_tensor(pa.int8(), [2, 2]),
            [cube, cube.tolist(), None],
            [[0, 1, 2, 3]] * 2 + [None],
        ),
        (pa.list_(pa.struct([("a", PAIR)])), [None] * 3, [None] * 3),
    ]
    table = create(schema=pa.schema([(f"c{i}", case[0]) for i, case in enumerate(cases)]))
    table.append({f"c{i}": case[1] for i, case in enumerate(cases)})
    for i, (kind, _, expected) in enumerate(cases):
        assert values(table, f"c{i}") == expected, kind
    table.append(pa.table({name: [None] for name in table.schema.names}))
    assert table.take([3]).to_pylist() == [dict.fromkeys(table.schema.names)]


def test_values_of_unlike_kinds_are_not_made_alike(of_type):
    for kind, mixed in [
        (pa.string(), ["a", float("nan")]),
        (pa.int64(), [1, True]),
        (TOKYO, [NOON.replace(tzinfo=datetime.UTC), NOON]),
    ]:
        with pytest.raises(ConversionError):
            of_type(kind).append({"c": mixed})


def test_a_time_without_a_zone_means_what_it_does_in_pylance(create, tmp_path):
    data = pa.table({"id": range(5), "c": pa.array([0] * 5, TOKYO), "naive": [NOON] * 5})
    data = data.append_column("s", pa.array([None] * 5, pa.struct([("at", pa.list_(TOKYO))])))
    table, plain = create(data), lance.write_dataset(data, tmp_path)
    declared = data.select(["id", "c"]).schema
    for each in (table, plain):
        for i, sql in enumerate(
            ["timestamp '2024-01-01 12:00:00'", "'2024-01-01 12:00:00'", "naive"]
        ):
            each.update({"c": sql}, f"id = {i}")
        each.update({"s": "named_struct('at', make_array(naive))"}, "id = 4")
        each.insert([{"id": 5, "c": NOON}], schema=declared)
        each.alter_columns({"path": "naive", "data_type": TOKYO})
    assert (
        table.to_table(order_by=["id"]).to_pylist() == plain.to_table(order_by=["id"]).to_pylist()
    )
    assert [moment.hour for moment in values(table, order_by=["id"])] == [12, 12, 12, 9, 9, 21]


@pytest.mark.parametrize("form", [dict, pd.DataFrame, pl.DataFrame, pa.table])
def test_a_time_without_a_zone_is_refused_only_where_pylance_refuses_it(create, tmp_path, form):
    data = pa.table({"id": [0], "c": pa.nulls(1, TOKYO)})
    for each in (create(data), lance.write_dataset(data, tmp_path)):
        for write in (each.insert, upsert(each).execute):
            with pytest.raises((InvalidInputError, OSError), match="Asia/Tokyo"):
                write(form({"id": [0], "c": [NOON]}))


def test_sql_results_are_cast_as_in_sql(create):
    kinds = {
        "ms": pa.timestamp("ms", "UTC"),
        "n": pa.int8(),
        "d": pa.decimal128(5, 1),
        "f": pa.float32(),
    }
    table = create(pa.table({name: pa.nulls(1, kind) for name, kind in kinds.items()}))
    table.update({"ms": "now()", "n": "-2.7", "d": "1.25"})
    (row,) = table.to_table().to_pylist()
    assert (row["n"], row["d"]) == (-2, Decimal("1.3"))
    assert abs(row["ms"] - datetime.datetime.now(datetime.UTC)) < datetime.timedelta(minutes=10)
    for name, sql, says in [("n", "300", "300"), ("n", "'x'", "'x'"), ("f", "1e300", "too large")]:
        with pytest.raises(ConversionError, match=f'field "{name}".*{says}'):
            table.update({name: sql})


def test_sql_makes_a_list_of_a_single_value_as_pylance_does(create, tmp_path):
    data = pa.table({"n": [1, None], "c": pa.nulls(2, pa.list_(pa.int8()))})
    for each in (create(data), lance.write_dataset(data, tmp_path)):
        each.update({"c": "n"})
        assert values(each) == [[1], [None]]
    required = pa.list_(pa.field("item", pa.int8(), False))
    table = create(data.set_column(1, "c", pa.nulls(2, required)))
    with pytest.raises(InvalidInputError, match="null"):
        table.update({"c": "n"})
    assert values(table) == [None, None]


def test_an_extension_with_other_parameters_is_refused(create):
    def periods(unit):
        return pd.DataFrame({"id": [0], "c": pd.period_range("2024-01-01", periods=1, freq=unit)})

    table = create(periods("M"))
    for write in (
        table.append,
        upsert(table).execute,
        lambda data: table.append([periods("M"), data]),
        lambda data: table.append(data, schema=table.schema),
    ):
        with pytest.raises(ExtensionMismatchError):
            write(periods("D"))
    table.append(periods("M"))
    assert list(table.to_pandas()["c"]) == [pd.Period("2024-01", "M")] * 2


@pytest.mark.parametrize("spelling", ['{"shape":[2,2]}', '{ "shape": [2, 2] }'])
def test_tensor_types_that_arrow_holds_equal(create, spelling):
    label = {
        "ARROW:extension:name": "arrow.fixed_shape_tensor",
        "ARROW:extension:metadata": spelling,
    }
    schema = pa.schema(
        [("id", pa.int64()), pa.field("c", pa.list_(pa.float32(), 4), metadata=label)]
    )
    table = create(schema=schema)
    tensors = pa.FixedShapeTensorArray.from_numpy_ndarray(np.ones((1, 2, 2), "f"))
    data = pa.table({"id": [0], "c": tensors})
    table.append(data)
    table.append(pl.from_arrow(data))
    table.append({"id": [1], "c": [np.ones((2, 2))]})
    upsert(table).execute(data)
    table.update_columns(data, "id")
    table.update({"id": "2"}, "id = 1")
    table.compact()
    assert values(table) == [[1] * 4] * 3
    turned = pa.fixed_shape_tensor(pa.float32(), [2, 2], permutation=[1, 0])
    with pytest.raises(ExtensionMismatchError):
        table.append(pa.table({"c": turned.wrap_array(tensors.storage)}))


def test_only_json_goes_under_the_json_label(of_type):
    table = of_type(pa.json_())

    def labelled(value, kind, name):
        field = pa.field("c", kind, metadata={"ARROW:extension:name": name})
        return pa.table({"c": [value]}, pa.schema([field]))

    for data, says in [
        (labelled('{"k":3}', pa.large_binary(), "lance.json"), "is not JSONB"),
        (labelled("{k: 3}", pa.string(), "arrow.json"), "invalid JSON"),
        ({"c": ["1e999"]}, "as null"),
        ({"c": [str(2**64)]}, "would round"),
        ({"c": ['"\\ud800"']}, "surrogates"),
    ]:
        with pytest.raises(InvalidInputError, match=says):
            table.append(data)
    table.append(labelled('{"k":3}', pa.string(), "lance.json"))
    table.upgrade()
    table.set_output_encoding("c", "lance.json")
    table.update({"c": "'{\"k\":3}'"}, "id = 0")
    assert table.count_rows("json_get_int(c, 'k') = 3") == 2


def test_old_file_formats_refuse_what_they_would_change(create, objects):
    table = create({"n": [1], "text": ["a"], "items": [[1]]}, data_storage_version="0.1")
    before, row = objects(table), table.to_table().to_pylist()[0]
    for change in ({"n": None}, {"text": ""}, {"items": None}, {"items": [None]}):
        with pytest.raises(ConversionError, match=r"version 0\.1 cannot hold"):
            table.append([row | change])
    with pytest.raises(ConversionError, match="a null"):
        table.update({"n": "NULL"})
    with pytest.raises(ConversionError, match="a null struct"):
        create({"c": [{"a": 1}, None]}, data_storage_version="2.0")
    assert objects(table) == before
    table.append([row | {"text": None}])
    assert values(table, "text") == ["a", None]


def test_polars_layouts(create):
    item = pa.field("item", pa.string(), False)
    struct = pa.struct([pa.field("a", pa.int32(), False), ("b", pa.list_(item))])
    table = create(schema=pa.schema([("s", struct), ("v", PAIR), ("raw", pa.binary(2))]))
    frame = pl.DataFrame(
        {"s": [{"b": ["x"], "a": 1}, None], "v": [[1, 2], None], "raw": [b"ab", None]}
    )
    table.append(frame)
    table.append(pl.DataFrame(table))
    assert table.to_table().to_pylist() == frame.to_dicts() * 2
    with pytest.raises(InvalidInputError, match=r'"s\.b\.item", row 1: it cannot be null'):
        table.append(pl.DataFrame({"s": [{"a": 1, "b": ["x"]}, {"a": 1, "b": [None]}]}))


def test_polars_types_that_arrow_lacks(create, of_type):
    token = uuid.uuid4()
    for kind, series, expected in [
        (pa.uuid(), pl.Series([token], dtype=pl.Object), token),
        (pa.binary(), pl.Series([b"raw"], dtype=pl.Object), b"raw"),
        (pa.list_(pa.int8()), pl.Series([[1]], dtype=pl.List(pl.Int128)), [1]),
        (pa.map_(pa.int8(), pa.int8()), pl.Series([[{"value": 1, "key": 2}]]), [(2, 1)]),
    ]:
        table, frame = of_type(kind), pl.DataFrame({"id": [1], "c": series})
        for data in (frame, frame.lazy(), {"c": series}):
            table.append(data)
        assert values(table) == [None, *[expected] * 3]
    with pytest.raises(ConversionError, match='field "c"'):
        create(pl.DataFrame({"c": pl.Series([object()], dtype=pl.Object)}))


@pytest.mark.parametrize("semantic", [False, True])
def test_categories_that_outgrow_their_keys(create, semantic, tmp_path):
    def labels(start):
        numbers = range(start, start + 100)
        vectors = pa.array([[n, 0] for n in numbers], PAIR)
        frame = pd.DataFrame({"id": numbers, "c": pd.Categorical([f"n{n}" for n in numbers])})
        return pa.Table.from_pandas(frame).append_column("v", vectors)

    table = create(labels(0), semantic_types=semantic)
    table.append(iter([labels(100), labels(200)]))
    expected = [f"n{n}" for n in range(300)]

    def check():
        assert values(table, order_by=["id"]) == values(table, filter="id >= 0") == expected
        assert values(table, filter="id >= 0", offset=90, limit=200) == expected[90:290]
        assert list(table.to_pandas()["c"]) == table.to_polars()["c"].to_list() == expected
        assert table.take(range(300)[::-1])["c"].to_pylist() == expected[::-1]
        assert values(table, nearest={"column": "v", "q": [0, 0], "k": 300}) == expected
        assert table.count_rows("c != 'n5'") == 299
        assert (
            table.sql("SELECT c FROM t WHERE id % 1 = 0 ORDER BY id", "t")[0].to_pylist()
            == expected
        )
        assert table.export(copy := tmp_path / uuid.uuid4().hex) == 300
        assert values(lance.dataset(copy)) == expected

    check()
    table.compact()
    check()
    assert table.compact().version == table.version == (3 if semantic else 2)
    table.update({"id": "id"})
    check()


def test_categories_that_one_fragment_cannot_hold(create):
    kind = pa.dictionary(pa.int8(), pa.string())
    table = create(pa.table({"id": range(200), "c": pa.array(["same"] * 200, kind)}))
    with pytest.raises(ConversionError, match="wider keys"):
        table.update_columns({"id": range(200), "c": list(map(str, range(200)))}, "id")
    table.alter_columns({"path": "c", "data_type": pa.dictionary(pa.int16(), pa.string())})
    table.update_columns({"id": range(200), "c": list(map(str, range(200)))}, "id")
    assert values(table) == list(map(str, range(200)))


@pytest.mark.parametrize("path", ["c", "s.x", "items.item"])
def test_a_field_becomes_required_though_deleted_rows_hold_nulls(create, stable, path):
    numbers = [1, None, 3]
    data = {
        "id": range(3),
        "c": numbers,
        "s": [{"x": n} for n in numbers],
        "items": [[n] for n in numbers],
    }
    table = create(data, enable_stable_row_ids=stable, track={"c": "unassigned"})
    table.append({"id": [3], "c": [4], "s": [None], "items": [None]})
    table.delete("id = 1")
    expected = table.to_table().to_pylist()
    table.alter_columns({"path": path, "nullable": False})
    assert table.to_table().to_pylist() == expected
    table.compact()
    assert table.to_table().to_pylist() == expected
    assert values(table, "id", filter="is_assigned(c)") == [3]


def test_members_are_added_to_a_struct(create):
    table = create({"id": [0, 1], "c": [{"a": 1}, {"a": 2}], "items": [[{"a": 1}], []]})
    table.add_columns(pa.schema([("c", pa.struct([("b", pa.string())]))]))
    table.add_columns({"c": "named_struct('twice', id * 2)"})
    table.add_columns([pa.field("items", pa.list_(pa.struct([("z", pa.int8())])))])
    table.add_columns(pa.table({"items": [[{"y": 5}], []]}))
    table.compact()
    assert values(table) == [{"a": 1, "b": None, "twice": 0}, {"a": 2, "b": None, "twice": 2}]
    assert values(table, "items") == [[{"a": 1, "z": None, "y": 5}], []]
    with pytest.raises(InvalidInputError, match=r'"(c\.)?a"'):
        table.add_columns(pa.field("c", pa.struct([("a", pa.int8())])))


def test_members_for_a_list_must_match_its_lengths(create):
    table = create({"items": [[{"a": 1}, {"a": 2}], []]})
    with pytest.raises(InvalidInputError, match="items"):
        table.add_columns(pa.table({"items": [[{"y": 5}], [{"y": 6}]]}))
    assert values(table, "items") == [[{"a": 1}, {"a": 2}], []]
    table = create(
        pa.table({"s": [None]}, pa.schema([("s", pa.struct([pa.field("a", pa.int8(), False)]))]))
    )
    with pytest.raises(InvalidInputError, match='"a" is required'):
        table.add_columns({"s": "named_struct('b', 1)"})
    with pytest.raises(InvalidInputError, match=r"2\.2 or later"):
        create({"s": [{"a": 1}]}, data_storage_version="2.1").add_columns(
            {"s": "named_struct('b', 1)"}
        )


def test_numpy_text_keeps_its_zero_bytes(create, of_type):
    raw, texts = [b"a\0b", b"\0c"], ["a\0b", "\0c"]
    for kind, given in [(pa.binary(), raw), (pa.string(), texts)]:
        assert values(create({"c": np.array(given)})) == given
        lists = of_type(pa.list_(kind))
        lists.append({"c": np.array([given])})
        lists.append({"c": [np.array(given)]})
        assert values(lists) == [None, given, given]
        table = of_type(kind)
        table.append({"c": np.array(given)})
        assert values(table) == [None, *given]
    digests, table = [b"a\0b", b"cd\0"], of_type(pa.binary(3))
    table.append({"c": np.array(digests)})
    assert values(table) == [None, *digests]


def test_a_new_column_keeps_its_times_whole(create):
    nanos, aware = pd.Timestamp(7), NOON.replace(tzinfo=ZoneInfo("Asia/Tokyo"))
    for given, expected in [
        ([nanos, None], [nanos, None]),
        ([{"at": [nanos]}, None], [{"at": [nanos]}, None]),
        ([pd.Timedelta(7)], [pd.Timedelta(7)]),
        ([NOON.date(), NOON], [NOON.replace(hour=0), NOON]),
        (iter([aware]), [aware]),
    ]:
        assert values(create({"c": given})) == expected
    assert create({"c": [NOON]}).schema.types == [pa.timestamp("us")]
    with pytest.raises(ConversionError, match="no time zone"):
        create({"c": [aware, NOON]})


def test_rarer_scalars(of_type):
    day = np.datetime64("2024-01-01")
    for kind, given, expected in [
        (pa.decimal128(38, 1), [2.0**70, 0.1, None], [2**70, Decimal("0.1"), None]),
        (pa.decimal128(38, 0), np.array([2**40], "f"), [2**40]),
        (pa.decimal128(5, 1), pd.Series([Decimal("NaN"), Decimal(1)]), [None, 1]),
        (pa.date32(), [day, np.datetime64("NaT", "D")], [NOON.date(), None]),
        (pa.timestamp("us"), [day + np.timedelta64(12, "h")], [NOON]),
        (pa.duration("s"), [np.timedelta64(1, "D")], [datetime.timedelta(1)]),
        (PAIR, [np.ma.array([1.0, 2.0], mask=[False, True])], [[1, None]]),
    ]:
        table = of_type(kind)
        table.append({"c": given})
        assert values(table)[1:] == expected, kind

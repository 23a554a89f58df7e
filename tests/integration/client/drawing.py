"""Draws types, values and forms of input from a seeded generator."""

import datetime
import math
import uuid
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa

ZONES = [None, "UTC", "Asia/Tokyo", "America/New_York", "+02:00"]
INTEGERS = [pa.int8(), pa.int16(), pa.int32(), pa.int64(), pa.uint8(), pa.uint32(), pa.uint64()]
NUMBERS = [*INTEGERS, pa.float32(), pa.float64(), pa.decimal128(9, 2), pa.decimal128(30, 6)]
TEXTS = [pa.string(), pa.large_string(), pa.dictionary(pa.int8(), pa.string())]
TIMES = [pa.timestamp(unit, zone) for unit in ("s", "ms", "us", "ns") for zone in ZONES]
OTHERS = [pa.bool_(), pa.binary(), pa.binary(3), pa.date32(), pa.time64("us"), pa.duration("ms")]
EXTENSIONS = [pa.json_(), pa.uuid(), pa.fixed_shape_tensor(pa.float32(), [2, 2])]
VECTORS = [pa.list_(pa.float32(), 2), pa.list_(pa.int16(), 3)]
WORDS = ["", "a", "it's", "naïve", "12", "2024-01-02", "x" * 40]


def kind(rng, depth=2):
    """Nested up to that depth."""
    if not depth or rng.random() < 0.55:
        return rng.choice(rng.choice([NUMBERS, TEXTS, TIMES, OTHERS, EXTENSIONS, VECTORS]))
    match rng.choice(["struct", "struct", "list", "large_list", "map"]):
        case "struct":
            names = rng.sample(["a", "b", "case", "two words"], rng.randint(1, 3))
            return pa.struct([field(rng, name, depth - 1) for name in names])
        case "map":
            return pa.map_(pa.string(), rng.choice(NUMBERS + TIMES))
        case shape:
            return (pa.list_ if shape == "list" else pa.large_list)(field(rng, "item", depth - 1))


def field(rng, name, depth=2):
    return pa.field(name, kind(rng, depth), nullable=rng.random() < 0.8)


def _scalar(rng, of):
    if pa.types.is_integer(of):
        low = -(1 << of.bit_width - 1) if pa.types.is_signed_integer(of) else 0
        return rng.choice([low, low + (1 << of.bit_width) - 1, *rng.choices(range(100), k=12)])
    if pa.types.is_floating(of):
        return rng.choice([0.0, math.inf, *(rng.randrange(-400, 400) / 4 for _ in range(12))])
    if pa.types.is_decimal(of):
        return Decimal(rng.randrange(-(10**6), 10**6)).scaleb(-of.scale)
    if pa.types.is_timestamp(of):
        per_second = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}[of.unit]
        count = rng.randrange(-(10**8), 2 * 10**9) * per_second
        return pa.scalar(count + rng.choice([0, rng.randrange(per_second)]), of).as_py()
    if pa.types.is_dictionary(of):
        return f"label {rng.randrange(2000)}"
    if pa.types.is_fixed_size_binary(of):
        return rng.randbytes(of.byte_width)
    return {
        pa.bool_(): rng.random() < 0.5,
        pa.binary(): rng.randbytes(rng.randrange(4)),
        pa.date32(): datetime.date(1960, 1, 1) + datetime.timedelta(rng.randrange(30_000)),
        pa.time64("us"): datetime.time(rng.randrange(24), 5, 6, rng.randrange(10**6)),
        pa.duration("ms"): datetime.timedelta(milliseconds=rng.randrange(-(10**9), 10**9)),
    }.get(of, rng.choice(WORDS))


def value(rng, of, nullable):
    if nullable and rng.random() < 0.2:
        return None
    if isinstance(of, pa.JsonType):
        return rng.choice(['{"k":1}', "[1,2.5,null]", '"text"', "true"])
    if isinstance(of, pa.UuidType):
        return uuid.UUID(int=rng.getrandbits(128))
    of = getattr(of, "storage_type", of)
    if pa.types.is_struct(of):
        return {member.name: value(rng, member.type, member.nullable) for member in of}
    if pa.types.is_map(of):
        return [
            (key, value(rng, of.item_type, True)) for key in rng.sample(WORDS, rng.randrange(3))
        ]
    if pa.types.is_fixed_size_list(of):
        return [value(rng, of.value_type, False) for _ in range(of.list_size)]
    if of.num_fields:
        item = of.value_field
        return [value(rng, item.type, item.nullable) for _ in range(rng.randrange(3))]
    return _scalar(rng, of)


def array(values, of):
    """Built by hand, as pyarrow builds neither nested extensions nor a null around a vector."""
    if isinstance(of, pa.BaseExtensionType):
        plain = [v.bytes if isinstance(v, uuid.UUID) else v for v in values]
        return of.wrap_array(array(plain, of.storage_type))
    mask = pa.array([v is None for v in values], pa.bool_())
    if pa.types.is_struct(of):
        members = [array([v and v[m.name] for v in values], m.type) for m in of]
        return pa.StructArray.from_arrays(members, fields=list(of), mask=mask)
    if pa.types.is_list(of) or pa.types.is_large_list(of):
        offsets = np.cumsum([0, *(len(v or ()) for v in values)]).tolist()
        items = array([item for v in values for item in v or ()], of.value_type)
        maker = pa.ListArray if pa.types.is_list(of) else pa.LargeListArray
        return maker.from_arrays(offsets, items, of, mask=mask)
    return pa.array(values, of)


def rows(rng, schema, ids):
    """The columns as Python values. Now and then one is all None."""
    columns = {"id": list(ids)}
    for each in schema:
        if each.name != "id":
            empty = each.nullable and rng.random() < 0.1
            columns[each.name] = [
                None if empty else value(rng, each.type, each.nullable) for _ in ids
            ]
    return columns


def arrow(columns, schema):
    fields = [schema.field(name) for name in columns]
    return pa.table([array(columns[f.name], f.type) for f in fields], schema=pa.schema(fields))


def _pandas(columns, table):
    def series(name):
        of = table[name].type
        if pa.types.is_nested(of) or isinstance(of, pa.BaseExtensionType):
            return pd.Series(columns[name], dtype=object)
        return table[name].to_pandas(integer_object_nulls=True)

    return pd.DataFrame({name: series(name) for name in columns})


def form(rng, columns, schema):
    """The name of a form of input, and the same rows in it."""
    table = arrow(columns, schema)
    half = len(table) // 2
    forms = {
        "arrow": lambda: table,
        "reordered": lambda: table.select(table.column_names[::-1]),
        "stream": lambda: pa.concat_tables([table[:half], table[half:]]).to_reader(),
        "columns": lambda: columns,
        "rows": lambda: [
            dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)
        ],
        "pandas": lambda: _pandas(columns, table),
        "arrow-backed pandas": lambda: table.to_pandas(types_mapper=pd.ArrowDtype),
        "polars": lambda: pl.from_arrow(table),
        "lazy polars": lambda: pl.from_arrow(table).lazy(),
    }
    name = rng.choice(list(forms))
    return name, forms[name]()

"""A semantic-types table whose fragments differ in layout, for the Python client's tests."""

from decimal import Decimal

import pyarrow as pa

LAYOUTS = [
    (pa.string(), pa.decimal128(10, 2), pa.list_(pa.string())),
    (pa.large_string(), pa.decimal256(10, 2), pa.large_list(pa.large_string())),
    (pa.dictionary(pa.int8(), pa.string()), pa.decimal128(10, 2), pa.list_(pa.large_string())),
]
ROWS_EACH = 10
ROWS = 50


def row(i):
    return {
        "id": i,
        "name": None if i % 7 == 3 else f"name {i}",
        "price": Decimal(i * 25 - 350) / 100,
        "tags": None if i % 5 == 4 else [f"t{i}"] * (i % 3),
        "vector": [float(i), 1.0],
    }


def rows(ids):
    return [row(i) for i in ids]


def part(ids, layout=0):
    name, price, tags = LAYOUTS[layout]
    fields = [("id", pa.int64()), ("name", name), ("price", price), ("tags", tags)]
    schema = pa.schema([*fields, ("vector", pa.list_(pa.float32(), 2))])
    return pa.Table.from_pylist(rows(ids), schema)


def mixed_table(create, **options):
    """Five fragments in three views, which take turns."""
    table = create(part(range(ROWS_EACH)), **options)
    table.upgrade()
    for start in range(ROWS_EACH, ROWS, ROWS_EACH):
        table.append(part(range(start, start + ROWS_EACH), start // ROWS_EACH % len(LAYOUTS)))
    return table


def ids(table, filter=None, **options):
    return table.to_table(["id"], filter, **options)["id"].to_pylist()


def by_id(table):
    return table.to_table(order_by=["id"]).to_pylist()

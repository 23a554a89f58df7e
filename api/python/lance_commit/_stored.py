"""Reads rows in order to write them again."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pyarrow as pa

from . import _convert, _scan, _sqltext, _types
from ._rows import Integers, RowSet, integers
from ._scan import Selection
from ._version import Version
from .errors import InvalidInputError

_IN_LIST_MAX = 1000


def read(
    version: Version, rows: RowSet, schema: pa.Schema, values: Mapping[str, str] | None = None
) -> Iterator[pa.RecordBatch]:
    """Those rows in address order, as `schema`. `values` has SQL for columns that get new ones."""
    columns = {name: (values or {}).get(name, _sqltext.quote([name])) for name in schema.names}
    options = {"columns": columns, "blob_handling": "all_binary", "with_row_address": True}
    return _convert.convert(_scan.scan(version, Selection(None, rows), options), schema)


def physical(version: Version, fragment_id: int, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
    """Every row of a fragment, deleted ones too."""
    scanner = version.fragment(fragment_id).scanner(
        columns=schema.names,
        with_row_id=True,
        include_deleted_rows=True,
        blob_handling="all_binary",
    )
    return _convert.convert(scanner.to_reader(), schema)


def take(table: pa.Table, positions: Integers) -> pa.Table:
    """Unlike Arrow's `take`, it does not first join the chunks, which may be too large for that
    or lie on disk. A negative position gives nulls. The result has roomy layouts."""
    schema = _types.map_types(table.schema, _types.roomy_layout)
    order = np.argsort(positions, kind="stable")
    ordered, parts, start = positions[order], [], 0
    for batch in table.to_batches():
        low, high = np.searchsorted(ordered, [start, start + batch.num_rows])
        if high > low:
            parts.append(batch.take(ordered[low:high] - start))
        start += batch.num_rows
    places = np.empty_like(order)
    places[order] = np.arange(len(order)) - np.count_nonzero(positions < 0)
    return _convert.collect(parts, schema).take(pa.array(places, mask=places < 0))


def taken(table: pa.Table, positions: Integers, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
    step = 8192
    for start in range(0, len(positions), step):
        yield from _convert.convert(
            take(table, positions[start : start + step]).to_batches(), schema
        )


def comparable(version: Version, keys: pa.Table, on: Sequence[str]) -> pa.Table:
    """`keys` as the types of the table's columns `on`, in a layout that Arrow can join."""
    fields = [pa.field(str(i), version.schema.field(name).type) for i, name in enumerate(on)]
    plain = [f.with_type(getattr(f.type, "storage_type", f.type)) for f in fields]
    schema = _types.map_types(pa.schema(plain), _types.roomy_layout)
    return _convert.collect(keys.to_batches(), schema)


def _narrowing(name: str, keys: pa.ChunkedArray) -> str | None:
    """A filter that lets an index find a few keys."""
    spelled = pa.types.is_integer(keys.type) or pa.types.is_large_string(keys.type)
    if not spelled or not 0 < len(keys) - keys.null_count <= _IN_LIST_MAX:
        return None
    listed = ", ".join(map(_sqltext.literal, keys.drop_null().to_pylist()))
    return f"{_sqltext.quote([name])} IN ({listed})"


def match(version: Version, on: Sequence[str], keys: pa.Table) -> tuple[Integers, Integers]:
    """The ascending addresses of the rows, in any view, whose columns `on` equal a row of `keys`,
    and the position of that row. Null equals nothing."""
    for name in on:
        if name not in version.schema.names:
            raise InvalidInputError(
                f'the table has no column "{name}" to match on', {"field": name}
            )
    keys = comparable(version, keys, on)
    options = {"columns": list(on), "with_row_address": True}
    batches = _scan.scan(version, Selection(_narrowing(on[0], keys[0])), options)
    stored = _convert.collect(batches, keys.schema.append(pa.field("address", pa.uint64())))
    numbered = keys.append_column("position", pa.array(np.arange(len(keys))))
    try:
        pairs = stored.join(numbered, keys.column_names, join_type="inner").sort_by("address")
    except pa.ArrowException as error:
        raise InvalidInputError(f"cannot match rows on {', '.join(on)}: {error}") from error
    addresses, positions = integers(pairs["address"]), integers(pairs["position"])
    for at in np.flatnonzero(np.diff(addresses) == 0)[:1]:
        first, second = sorted(positions[at : at + 2])
        key = [column[first].as_py() for column in keys.columns]
        raise InvalidInputError(
            f"rows {first} and {second} of the input have the same key {key}, which matches a "
            "row of the table; remove one"
        )
    return addresses, positions

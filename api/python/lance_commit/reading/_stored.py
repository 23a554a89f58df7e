"""Reads rows in order to write them again."""

from collections.abc import Iterator, Mapping

import numpy as np
import pyarrow as pa

from ..arrow import _convert, _types
from ..arrow._scalars import Rule
from ..filters import _sqltext
from ..protocol._rows import Integers, RowSet
from . import _scan
from ._projection import Projection
from ._scan import Selection
from ._version import Version


def read(
    version: Version,
    rows: RowSet,
    schema: pa.Schema,
    values: Mapping[str, str] | None = None,
    rule: Rule = Rule.EXACT,
    tuning: Mapping[str, int] | None = None,
) -> Iterator[pa.RecordBatch]:
    """Those rows in address order, as `schema`. `values` has SQL for columns that get new ones,
    and `tuning` has options for Lance's scanner."""
    columns = {name: (values or {}).get(name, _sqltext.quote([name])) for name in schema.names}
    selection, options = Selection(None, rows), {"blob_handling": "all_binary", **(tuning or {})}
    if any(map(_sqltext.called_fields, (values or {}).values())):
        projection = Projection(version, list(columns.items()), version.table_schema, options)
        batches = _scan.scan(version, selection, projection.options)
        return _convert.convert(map(projection.assemble, batches), schema, rule)
    plain = {**options, "columns": columns, "with_row_address": True}
    return _convert.convert(_scan.scan(version, selection, plain), schema, rule)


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

"""The columns of a scan: which of them Lance computes, and which come from assignment state."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from ..arrow import _types
from ..errors import blaming_input
from ..filters import _sqltext
from ..protocol import _schema
from ..protocol._http import Json
from ..protocol._rows import RowSet, integers
from . import _scan, _selection
from ._version import Version

_FROM_LANCE = {"_rowid", "_rowaddr", "_rowoffset", "_distance", "_score"}
_FROM_LANCE |= {"_row_created_at_version", "_row_last_updated_at_version"}


@dataclass(frozen=True)
class _Column:
    name: str
    node: Json | None  # the table's field, if the column is just that
    # For each is_assigned that it calls, the rows for which that is true.
    assigned: Sequence[RowSet]
    # The names in Lance's batch of its values, one for each state of those fields. A column that
    # is nothing but one call has none.
    sources: Sequence[str]


def expressions(
    version: Version, columns: Sequence[str] | Mapping[str, str] | None
) -> dict[str, str]:
    """What a caller gave as `columns`, as SQL by name."""
    if isinstance(columns, Mapping):
        return dict(columns)
    if columns is None:
        columns = [node["name"] for node in version.table_schema["fields"]]
    return {name: reference(version, name) for name in names(columns)}


def names(given: str | Sequence[str]) -> list[str]:
    return [given] if isinstance(given, str) else list(given)


def reference(version: Version, name: str) -> str:
    derived = name in _FROM_LANCE or _sqltext.called_fields(name)
    if derived and not _schema.find(version.table_schema, name):
        return name
    return _sqltext.quote([node["name"] for node in _schema.require(version.table_schema, name)])


class Projection:
    def __init__(
        self,
        version: Version,
        columns: Sequence[tuple[str, str]],
        table_schema: Json,
        options: Mapping[str, Any],
    ) -> None:
        """`table_schema` has the output encodings, and `options` the rest of Lance's scan."""
        self._version = version
        self._for_lance: dict[str, str] = {}
        self._columns = [self._column(name, sql, table_schema) for name, sql in columns]
        needs_address = any(c.assigned or c.node is None for c in self._columns) or not columns
        self.options = {
            **options,
            "columns": {name: sql for sql, name in self._for_lance.items()} or [],
            "with_row_address": needs_address,
        }
        searches = [options.get(key) is not None for key in ("nearest", "full_text_query")]
        shape = (tuple(self._for_lance), options.get("blob_handling"), *searches)
        read = version.remembered(shape, self._ask_lance)
        self.read_schema = pa.schema([self._read_field(c, read) for c in self._columns])
        self.schema = pa.schema(
            map(self._output_field, self._columns, self.read_schema),
            version.views[0].dataset.schema.metadata,
        )

    def _ask_lance(self) -> pa.Schema:
        with blaming_input():
            return _scan.plan(self._version.views[0].dataset, self.options).projected_schema

    def _column(self, name: str, sql: str, table_schema: Json) -> _Column:
        fields = _sqltext.called_fields(sql)
        assigned = [self._version.assigned(_sqltext.call(field)) for field in fields]
        if fields and not _sqltext.replace_calls(sql, lambda _: "").strip():
            return _Column(name, None, assigned, [])
        variants = [_sqltext.substitute(sql, state) for state in _selection.states(fields)]
        sources = [self._for_lance.setdefault(v, f"_{len(self._for_lance)}") for v in variants]
        # To Lance, double quotes make a string.
        trail = (
            _schema.find(table_schema, sql) if _sqltext.split_path(sql) and sql[0] != '"' else []
        )
        return _Column(name, trail[-1] if trail else None, assigned, sources)

    @staticmethod
    def _read_field(column: _Column, read: pa.Schema) -> pa.Field:
        if not column.sources:
            return pa.field(column.name, pa.bool_(), nullable=False)
        variants = [read.field(source) for source in column.sources]
        return variants[0].with_name(column.name).with_nullable(any(v.nullable for v in variants))

    def _output_field(self, column: _Column, field: pa.Field) -> pa.Field:
        if column.node is None and self._version.semantic:
            return _types.map_types(pa.schema([field]), _types.default_layout).field(0)
        return _types.output_field(field, column.node)

    def assemble(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """The columns from one of Lance's batches, still in its layouts."""
        if not self._columns:
            return batch.select([])
        arrays = [self._values(column, batch) for column in self._columns]
        return pa.RecordBatch.from_arrays(arrays, self.schema.names)

    @staticmethod
    def _values(column: _Column, batch: pa.RecordBatch) -> pa.Array:
        if not column.assigned:
            return batch[column.sources[0]]
        addresses = integers(batch["_rowaddr"])
        state = np.zeros(batch.num_rows, dtype=np.int64)
        for rows in column.assigned:
            state = state * 2 + rows.contains(addresses)
        if not column.sources:
            return pa.array(state == 1)
        variants = pa.concat_arrays([batch[source] for source in column.sources])
        return variants.take(state * batch.num_rows + np.arange(batch.num_rows))

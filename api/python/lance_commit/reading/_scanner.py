"""A read of one version: columns, filter, search and order, across all its views."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, TypedDict, Unpack

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from lance.dataset import ColumnOrdering
from lance.query import FullTextQuery

from ..arrow import _convert, _types
from ..errors import InvalidInputError, UnsupportedError, blaming_input
from ..filters import _sqltext
from . import _projection, _scan, _selection
from ._selection import Filter
from ._version import Version

Columns = Sequence[str] | Mapping[str, str]


class ScanOptions(TypedDict, total=False):
    """These mean what they do in pylance, but for `output_encodings`."""

    limit: int | None
    offset: int | None
    order_by: Sequence[str | ColumnOrdering] | None
    nearest: Mapping[str, Any] | None
    full_text_query: str | dict[str, Any] | FullTextQuery | None
    with_row_id: bool
    with_row_address: bool
    output_encodings: Mapping[str, str] | None
    batch_size: int | None
    batch_readahead: int | None
    fragment_readahead: int | None
    prefilter: bool
    fast_search: bool
    use_scalar_index: bool
    blob_handling: Literal["all_binary", "blobs_descriptions", "all_descriptions"] | None
    scan_stats_callback: Callable[[Any], None] | None


_OURS = {"limit", "offset", "order_by", "with_row_id", "with_row_address", "output_encodings"}
_SORT_SLACK = 65536
_QUERY = "query_index"


def _sort(table: pa.Table, orderings: Sequence[ColumnOrdering], keep: int | None) -> pa.Table:
    """Sorts by the table's last columns, in Lance's order: NaN is the greatest number."""
    keys = []
    for key, ordering in zip(table.columns[-len(orderings) :], orderings, strict=True):
        keys.append((key.is_null(), not ordering.nulls_first))
        if pa.types.is_floating(key.type):
            keys.append((pc.is_nan(key), ordering.ascending))
        keys.append((key, ordering.ascending))
    order = pc.sort_indices(
        pa.table({str(i): key for i, (key, _) in enumerate(keys)}),
        [(str(i), "ascending" if up else "descending") for i, (_, up) in enumerate(keys)],
    )
    return table.take(order[:keep])


class Scanner:
    """A planned read, which can run any number of times. Get one from `scanner()`."""

    def __init__(
        self,
        version: Version,
        columns: Columns | None = None,
        filter: "Filter | None" = None,
        **options: Unpack[ScanOptions],
    ) -> None:
        if unknown := options.keys() - ScanOptions.__annotations__.keys():
            raise InvalidInputError(f"unknown scan option: {', '.join(sorted(unknown))}")
        self._version = version
        self._offset, self._limit = options.get("offset") or 0, options.get("limit")
        if self._offset < 0 or (self._limit or 0) < 0:
            raise InvalidInputError("limit and offset cannot be negative")
        for_lance = {key: value for key, value in options.items() if key not in _OURS}
        outputs = _projection.expressions(version, columns)
        self._orderings = [
            ColumnOrdering(key) if isinstance(key, str) else key
            for key in options.get("order_by") or ()
        ]
        self._best_per_query: int | None = None
        self._searches = self._plan_search(options, outputs, for_lance)
        if self._best_per_query:
            outputs = {_QUERY: _QUERY, **outputs}
        for option, name in (("with_row_id", "_rowid"), ("with_row_address", "_rowaddr")):
            if options.get(option):
                outputs.setdefault(name, name)
        keys = self._plan_order(outputs, for_lance)
        table_schema = version.encoded_schema(options.get("output_encodings"))
        self._projection = _projection.Projection(
            version, [*outputs.items(), *keys], table_schema, for_lance
        )
        self._selection = _selection.select(version, filter, self._searches)
        schema = self._projection.schema
        self.projected_schema = pa.schema(list(schema)[: len(outputs)], schema.metadata)

    def _plan_search(
        self, options: ScanOptions, outputs: dict[str, str], for_lance: dict[str, Any]
    ) -> bool:
        nearest = options.get("nearest")
        if nearest is None and options.get("full_text_query") is None:
            return False
        if self._orderings:
            raise UnsupportedError("a search orders its own results; sort the table it returns")
        score = "_score" if nearest is None else "_distance"
        outputs.setdefault(score, score)
        self._orderings = [ColumnOrdering(score, ascending=nearest is not None)]
        for_lance["disable_scoring_autoprojection"] = True
        if nearest is not None:
            best = nearest.get("k") or (10 if self._limit is None else self._offset + self._limit)
            for_lance["nearest"] = {**nearest, "k": best}
            if self._has_several_queries(for_lance["nearest"]):
                self._best_per_query = best
                self._orderings.insert(0, ColumnOrdering(_QUERY))
                return True
            left = max(0, best - self._offset)
            self._limit = left if self._limit is None else min(left, self._limit)
        elif self._limit is not None:
            for_lance["limit"] = self._offset + self._limit
        return True

    def _has_several_queries(self, nearest: Mapping[str, Any]) -> bool:
        """Lance knows: for a column of multivectors, a matrix is one query."""
        options = {"columns": ["_distance"], "nearest": nearest}
        with blaming_input():
            return (
                _QUERY in _scan.plan(self._version.views[0].dataset, options).projected_schema.names
            )

    def _plan_order(
        self, outputs: dict[str, str], for_lance: dict[str, Any]
    ) -> list[tuple[str, str]]:
        """The keys to sort by here. There are none if Lance can sort, as it may use the disk."""
        names = [ordering.column_name for ordering in self._orderings]
        keys = [outputs.get(name) or _projection.reference(self._version, name) for name in names]
        stored = all(
            name in self._version.schema.names and key == _sqltext.quote([name])
            for name, key in zip(names, keys, strict=True)
        )
        if keys and stored and len(self._version.views) == 1:
            for_lance["order_by"], self._orderings = self._orderings, []
            return []
        return [(f"_key{i}", key) for i, key in enumerate(keys)]

    def _sorted(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        schema = _types.map_types(self._projection.read_schema, _types.roomy_layout)
        keep = None if self._limit is None or self._best_per_query else self._offset + self._limit
        held, rows = [], 0
        for batch in _convert.convert(map(self._projection.assemble, batches), schema):
            held.append(batch)
            rows += batch.num_rows
            if keep is not None and rows > 2 * keep + _SORT_SLACK:
                best = _sort(pa.Table.from_batches(held, schema), self._orderings, keep)
                held, rows = best.to_batches(), keep
        result = _sort(pa.Table.from_batches(held, schema), self._orderings, keep)
        if self._best_per_query:
            queries = result[_QUERY].to_numpy()
            ranks = np.arange(len(result)) - np.searchsorted(queries, queries)
            result = result.filter(ranks < self._best_per_query)
        batch_size = self._projection.options.get("batch_size") or 8192
        yield from result.slice(self._offset, self._limit).to_batches(batch_size)

    def to_batches(self) -> Iterator[pa.RecordBatch]:
        source = (self._version, self._selection, self._projection.options)
        if self._searches:
            batches = self._sorted(_scan.search(*source))
        elif self._orderings:
            batches = self._sorted(_scan.scan(*source))
        else:
            batches = map(self._projection.assemble, _scan.scan(*source, self._offset, self._limit))
        return _convert.convert(batches, self.projected_schema)

    def to_reader(self) -> pa.RecordBatchReader:
        return pa.RecordBatchReader.from_batches(self.projected_schema, self.to_batches())

    def to_table(self) -> pa.Table:
        return pa.Table.from_batches(self.to_batches(), self.projected_schema)

    def count_rows(self) -> int:
        if self._searches:
            return sum(batch.num_rows for batch in self.to_batches())
        rows = max(0, _scan.count(self._version, self._selection) - self._offset)
        return rows if self._limit is None else min(rows, self._limit)

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.to_reader().__arrow_c_stream__(requested_schema)

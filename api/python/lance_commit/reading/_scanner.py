"""A read of one version: columns, filter, search and order, across all its views."""

import copy
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, TypedDict, Unpack, get_args

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from lance.dataset import ColumnOrdering
from lance.query import FullTextQuery

from ..arrow import _convert, _types
from ..errors import InvalidInputError, UnsupportedError, blaming_input
from ..filters import _sqltext
from ..protocol._rows import integers
from . import _blobs, _projection, _scan, _selection
from ._selection import Filter
from ._version import Version

Columns = Sequence[str] | Mapping[str, str]
BlobMode = Literal["lazy", "bytes", "descriptions"]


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
    fragments: Iterable[Any] | None
    """From `get_fragments()`, or their ids."""
    strict_batch_size: bool | None
    batch_size_bytes: int | None
    io_buffer_size: int | None
    late_materialization: bool | list[str] | None
    ignored_scalar_indices: Sequence[str] | None
    use_stats: bool | None
    disable_scoring_autoprojection: bool | None
    scan_in_order: bool | None
    """Has no effect: rows always come in order."""


_OURS = {"limit", "offset", "order_by", "with_row_id", "with_row_address", "output_encodings"}
_OURS |= {"fragments", "strict_batch_size", "scan_in_order"}
_BATCH_ROWS = 8192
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


def _fragment_ids(version: Version, fragments: Iterable[Any]) -> list[int]:
    ids = list(dict.fromkeys(getattr(each, "fragment_id", each) for each in fragments))
    for missing in (i for i in ids if i not in version.view_by_fragment):
        raise InvalidInputError(f"version {version.number} has no fragment {missing}")
    return ids


class Scanner:
    """A planned read, which can run any number of times. Get one from `scanner()`."""

    def __init__(
        self,
        version: Version,
        columns: Columns | None = None,
        filter: "Filter | _scan.Selection | None" = None,
        **options: Unpack[ScanOptions],
    ) -> None:
        if unknown := options.keys() - ScanOptions.__annotations__.keys():
            raise InvalidInputError(f"unknown scan option: {', '.join(sorted(unknown))}")
        if (fragments := options.get("fragments")) is not None:
            options["fragments"] = chosen = _fragment_ids(version, fragments)
            version = version.part(chosen)
        self._version = version
        self._arguments: tuple[Any, Any, ScanOptions] = (columns, filter, options)
        strict = options.get("strict_batch_size")
        self._exact_rows = (options.get("batch_size") or _BATCH_ROWS) if strict else None
        self._may_split = not options.get("output_encodings")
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
        self._scan_options = self._projection.options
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
        if not options.get("disable_scoring_autoprojection") or self._arguments[0] is None:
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
        if getattr(nearest.get("q"), "ndim", None) == 1 and nearest["q"].dtype != object:
            return False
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
        first, *others = self._version.views
        if keys and stored and not others and not first.has_narrow_dictionary:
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
        batch_size = self._projection.options.get("batch_size") or _BATCH_ROWS
        yield from result.slice(self._offset, self._limit).to_batches(batch_size)

    def _is_ranked_by_lance(self) -> bool:
        """One vector in one view takes one search, which leaves nothing to merge."""
        first, *others = self._version.views
        is_single = self._scan_options.get("nearest") is not None and not self._best_per_query
        return is_single and not others and not first.has_narrow_dictionary

    def to_batches(self) -> Iterator[pa.RecordBatch]:
        source = (self._version, self._selection, self._scan_options)
        if self._searches and self._is_ranked_by_lance():
            found = _scan.window(_scan.search(*source), self._offset, self._limit)
            batches: Iterator[pa.RecordBatch] = map(self._projection.assemble, found)
        elif self._searches:
            batches = self._sorted(_scan.search(*source))
        elif self._orderings:
            batches = self._sorted(_scan.scan(*source))
        else:
            batches = map(self._projection.assemble, _scan.scan(*source, self._offset, self._limit))
        if self._exact_rows:
            roomy = _types.map_types(self.projected_schema, _types.roomy_layout)
            batches = _convert.rebatched(_convert.convert(batches, roomy), self._exact_rows)
        return _convert.convert(batches, self.projected_schema, split_dictionaries=self._may_split)

    def _in_large_batches(self) -> "Scanner":
        """For a few columns of numbers, handing Lance's usual batch on through Python takes about
        as long as reading it."""
        kinds = self.projected_schema.types
        is_narrow = len(kinds) <= 16 and all(map(pa.types.is_primitive, kinds))
        if not is_narrow or self._searches or self._scan_options.get("batch_size"):
            return self
        large = copy.copy(self)
        large._scan_options = {**self._scan_options, "batch_size": 8 * _BATCH_ROWS}
        return large

    def to_reader(self) -> pa.RecordBatchReader:
        batches = self._in_large_batches().to_batches()
        return pa.RecordBatchReader.from_batches(self.projected_schema, batches)

    def to_table(self) -> pa.Table:
        return pa.Table.from_batches(self.to_batches(), self.projected_schema)

    def to_pandas(self, *, blob_mode: BlobMode = "lazy", **options: Any) -> Any:
        """A column of blobs holds files that read on demand, bytes, or descriptions. `options` are
        those of pyarrow's `to_pandas`."""
        if blob_mode not in get_args(BlobMode):
            raise InvalidInputError(f"blob_mode is one of {get_args(BlobMode)}, not {blob_mode!r}")
        columns, filter, given = self._arguments
        stored = {
            _sqltext.quote([f.name]): f.name for f in self._version.schema if _types.is_blob(f)
        }
        outputs = _projection.expressions(self._version, columns) if stored else {}
        blobs = {name: stored[sql] for name, sql in outputs.items() if sql in stored}
        scanner = self
        if blobs and blob_mode != "descriptions":
            more: Any = (
                {"blob_handling": "all_binary"}
                if blob_mode == "bytes"
                else {"with_row_address": True}
            )
            scanner = type(self)(self._version, columns, filter, **{**given, **more})
        table = scanner.to_table()
        # pandas joins the batches' dictionaries, which together may outgrow their keys.
        wide = _types.map_types(table.schema, _types.with_wide_keys)
        frame = (
            _convert.collect(table.to_batches(), wide)
            .select(self.projected_schema.names)
            .to_pandas(**options)
        )
        for name, column in blobs.items() if blob_mode == "lazy" else ():
            frame[name] = _blobs.files(self._version, column, integers(table["_rowaddr"]))
        return frame

    def to_polars(self) -> Any:
        import polars

        return polars.from_arrow(self.to_table())

    def count_rows(self) -> int:
        if self._searches:
            return sum(batch.num_rows for batch in self.to_batches())
        rows = max(0, _scan.count(self._version, self._selection) - self._offset)
        return rows if self._limit is None else min(rows, self._limit)

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.to_reader().__arrow_c_stream__(requested_schema)

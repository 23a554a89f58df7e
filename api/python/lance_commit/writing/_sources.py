"""Turns what callers pass as data into Arrow batches."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
from dataclasses import dataclass
from itertools import chain
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.dataset as pds

from ..arrow import _convert, _extensions, _python, _types
from ..arrow._scalars import Rule
from ..errors import ConversionError, InvalidInputError

Data: TypeAlias = Any
"""An Arrow table, batch, dataset or stream, a pandas or Polars frame, an iterable of any of
those, a dict of columns or a list of rows."""


@dataclass(frozen=True)
class Source:
    schema: pa.Schema
    batches: Iterable[pa.RecordBatch]
    rows: int | None = None  # if known

    @staticmethod
    def of(table: pa.Table) -> "Source":
        return Source(table.schema, table.to_batches(), table.num_rows)

    def reordered(self, names: list[str]) -> "Source":
        schema = pa.schema(map(self.schema.field, names))
        return self.with_batches(schema, (batch.select(names) for batch in self.batches))

    @property
    def in_memory(self) -> bool:
        return isinstance(self.batches, list)

    def with_batches(self, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> "Source":
        """What is in memory stays there, so that its faults show before any file is written."""
        return Source(schema, list(batches) if self.in_memory else batches, self.rows)

    def converted(self, schema: pa.Schema, rule: Rule = Rule.EXACT) -> "Source":
        return self.with_batches(schema, _convert.convert(self.batches, schema, rule))

    def read_all(self) -> pa.Table:
        return _convert.collect(self.batches, self.schema)


def is_from(module: str, data: object) -> bool:
    return any(kind.__module__.partition(".")[0] == module for kind in type(data).__mro__)


def rows_at_hand(data: Data) -> int | None:
    """The number of rows, if `data` is in memory and can be opened more than once."""
    if isinstance(data, Mapping):
        is_sized = all(isinstance(c, Sized) and getattr(c, "ndim", 1) for c in data.values())
        return max(map(len, data.values()), default=0) if is_sized else None
    if isinstance(data, list):
        return len(data) if _are_rows(data) else None
    is_frame = isinstance(data, Sized) and (is_from("pandas", data) or is_from("polars", data))
    return len(data) if is_frame or isinstance(data, pa.Table | pa.RecordBatch) else None


def _are_rows(data: Data) -> bool:
    first = data[0] if isinstance(data, list) and data else None
    return isinstance(first, Mapping) or hasattr(first, "model_dump")


def taking(own: pa.Field, stored: pa.Field) -> pa.Field:
    """The table's field, for values that had no say in their type. Two things stay their own: which
    members a struct has, and an extension of another identity, for the daemon to refuse."""
    if _extensions.identity(own) not in (None, _extensions.identity(stored)):
        return own
    if _types.is_jsonb(stored):
        return stored if _types.is_bytes(own.type) else pa.field(stored.name, pa.json_())
    if _types.is_blob(stored):
        return stored
    inner = _types.children(stored.type)
    if pa.types.is_struct(own.type) and pa.types.is_struct(stored.type):
        given = [member for member in inner if member.name in own.type.names]
        inner = [taking(own.type.field(member.name), member) for member in given] or inner
    elif _types.has_items(own.type) and _types.has_items(stored.type):
        item = own.type.field(0)
        inner = inner if pa.types.is_struct(item.type) else [taking(item, inner[0])]
    return stored.with_type(_types.with_children(stored.type, inner))


def _in_types_of(own: pa.Schema, known: pa.Schema) -> pa.Schema:
    return pa.schema(taking(f, known.field(f.name)) if f.name in known.names else f for f in own)


def _is_only_in_polars(dtype: object) -> bool:
    """For objects Polars would export their addresses, and Arrow has no integers of 128 bits."""
    inner = [member.dtype for member in getattr(dtype, "fields", ())]
    inner += [dtype.inner] if hasattr(dtype, "inner") else []
    return str(dtype) in ("Object", "Int128", "UInt128") or any(map(_is_only_in_polars, inner))


def _array(name: str, values: Any, stored: pa.Field | None, rule: Rule) -> Any:
    if isinstance(values, str | bytes | Mapping) or not hasattr(values, "__iter__"):
        raise InvalidInputError(
            f'field "{name}": expected a value for each row, not one {type(values).__name__}',
            {"field": name},
        )
    if is_from("polars", values):
        if not _is_only_in_polars(values.dtype):
            return values.to_arrow()
        values = values.to_list()
    pandas = is_from("pandas", values)
    if isinstance(values, np.ndarray) and values.ndim == 2 and values.dtype != object:
        items = _array(name, np.ravel(values), None, rule)
        return pa.FixedSizeListArray.from_arrays(items, values.shape[1])
    if isinstance(values, np.ndarray) and values.ndim == 1 and values.dtype.kind in "SU":
        return _python.from_numpy_text(values, None if stored is None else stored.type)
    has_type = (
        getattr(values, "ndim", 0) == 1 and str(getattr(values, "dtype", "object")) != "object"
    )
    if has_type:
        return pa.array(values, from_pandas=pandas)
    builder = _python.Builder(rule, nan_is_null=pandas)
    return builder.infer(values, name) if stored is None else builder.build(values, stored, name)


def from_columns(columns: Mapping[str, Any], known: pa.Schema, rule: Rule) -> Source:
    """Arrow arrays keep their types, and all other values take those of `known`."""
    fields, arrays = [], []
    for key, given in columns.items():
        name, is_arrow = str(key), isinstance(given, pa.Array | pa.ChunkedArray)
        stored = known.field(name) if name in known.names else None
        try:
            array = given if is_arrow else _array(name, given, stored, rule)
        except (pa.ArrowException, OverflowError, UnicodeError) as error:
            raise ConversionError(f'field "{name}": {error}', {"field": name}) from error
        own = pa.field(name, array.type)
        fields.append(own if stored is None or is_arrow else taking(own, stored))
        arrays.append(array)
    if len(set(map(len, arrays))) > 1:
        lengths = {field.name: len(array) for field, array in zip(fields, arrays, strict=True)}
        raise InvalidInputError(f"the columns differ in length: {lengths}")
    schema = pa.schema(fields)
    return Source.of(pa.table(arrays, schema.names)).converted(schema, rule)


def _from_pandas(frame: Any, known: pa.Schema, rule: Rule) -> Source:
    """An index with a name is a column, as `set_index` and `groupby` make it."""
    if named := [n for n in frame.index.names if n is not None and n not in frame.columns]:
        frame = frame.reset_index(named)
    for name in frame.columns[frame.columns.duplicated()]:
        raise InvalidInputError(f'the frame has two columns called "{name}"', {"field": name})
    return from_columns(dict(frame.items()), known, rule)


def _from_polars(frame: Any, known: pa.Schema, rule: Rule) -> Source:
    """Polars has no choice of layouts and lacks some types, so a column takes the table's."""
    is_lazy = hasattr(frame, "collect_batches")
    if any(map(_is_only_in_polars, frame.collect_schema().dtypes())):
        if is_lazy:
            return _from_parts(iter(frame.collect_batches()), lambda: known, rule)
        return from_columns(frame.to_dict(), known, rule)
    if is_lazy:
        batches = (b for each in frame.collect_batches() for b in each.to_arrow().to_batches())
        source = Source(frame.head(0).collect().to_arrow().schema, batches)
    else:
        source = Source.of(frame.to_arrow())
    return source.converted(_in_types_of(source.schema, known), rule)


def _from_parts(parts: Iterator[Data], known: Callable[[], pa.Schema], rule: Rule) -> Source:
    head = next(parts, None)
    if head is None:
        return Source(known(), [], 0)
    first = open_data(head, known, rule)

    def rest() -> Iterator[pa.RecordBatch]:
        for part in parts:
            source = open_data(part, lambda: first.schema, rule)
            # The daemon sees only the first part's schema, in which the files are written.
            _extensions.require_same(first.schema, source.schema, "parts of the input")
            if sorted(source.schema.names) == sorted(first.schema.names):
                source = source.reordered(first.schema.names)
            if not source.schema.equals(first.schema):
                raise InvalidInputError(
                    f"the input's schema changed from\n{first.schema}\nto\n{source.schema}"
                )
            yield from source.batches

    return Source(first.schema, chain(first.batches, rest()))


def _from_rows(rows: Sequence[Any], known: pa.Schema, rule: Rule) -> Source:
    rows = [row.model_dump() if hasattr(row, "model_dump") else row for row in rows]
    for at, row in enumerate(rows):
        if not isinstance(row, Mapping):
            raise InvalidInputError(f"row {at} is a {type(row).__name__}, not a dict")
    names = dict.fromkeys(name for row in rows for name in row)
    return from_columns({name: [row.get(name) for row in rows] for name in names}, known, rule)


def open_data(data: Data, known: Callable[[], pa.Schema], rule: Rule) -> Source:
    """Values without an Arrow type of their own take those of the columns that are `known`."""
    if isinstance(data, Source):
        return data
    if isinstance(data, pa.Table | pa.RecordBatch):
        return Source.of(pa.table(data))
    if isinstance(data, pa.RecordBatchReader):
        return Source(data.schema, data)
    if is_from("pandas", data):
        return _from_pandas(data, known(), rule)
    if is_from("polars", data):
        return _from_polars(data, known(), rule)
    if isinstance(data, Mapping):
        return from_columns(data, known(), rule)
    if _are_rows(data):
        return _from_rows(data, known(), rule)
    if isinstance(data, pds.Dataset):
        return open_data(data.scanner().to_reader(), known, rule)
    if hasattr(data, "to_reader"):
        return open_data(data.to_reader(), known, rule)
    if hasattr(data, "__arrow_c_stream__"):
        return open_data(pa.RecordBatchReader.from_stream(data), known, rule)
    if is_from("ray", data):
        data = data.iter_batches(batch_format="pyarrow", batch_size=None)
    if isinstance(data, Iterable) and not isinstance(data, str | bytes):
        return _from_parts(iter(data), known, rule)
    raise InvalidInputError(
        f"cannot write a {type(data).__name__}; give Arrow data, or a pandas or Polars frame"
    )

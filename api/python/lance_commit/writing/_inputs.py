"""Takes what callers pass as data, and makes it ready for Lance's writer."""

import contextlib
import json
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, NoReturn, TypeAlias

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as pds

from ..arrow import _convert, _types
from ..errors import ConversionError, ExtensionMismatchError, InvalidInputError
from ..protocol import _schema
from ..reading._version import Version
from . import _structs

Data: TypeAlias = Any
"""An Arrow table, batch, dataset or stream, a pandas or Polars frame, an iterable of any of
those, a dict of columns or a list of rows."""

_BATCH_ROWS = 65536


@dataclass(frozen=True)
class Source:
    schema: pa.Schema
    batches: Iterable[pa.RecordBatch]
    rows: int | None = None  # known if the data is in memory already

    @staticmethod
    def of(table: pa.Table) -> "Source":
        return Source(table.schema, table.to_batches(), table.num_rows)

    def reordered(self, names: list[str]) -> "Source":
        schema = pa.schema(map(self.schema.field, names))
        return Source(schema, (batch.select(names) for batch in self.batches), self.rows)

    def read_all(self) -> pa.Table:
        return pa.Table.from_batches(self.batches, self.schema)


def is_from(module: str, data: object) -> bool:
    return any(kind.__module__.partition(".")[0] == module for kind in type(data).__mro__)


def _column(name: str, values: Any, known: pa.Schema) -> tuple[pa.Field, Any]:
    """Values without an Arrow type of their own take the table's."""
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return pa.field(name, values.type), values
    if isinstance(values, str | bytes | Mapping) or not hasattr(values, "__iter__"):
        raise InvalidInputError(
            f'field "{name}": expected a value for each row, not one {type(values).__name__}',
            {"field": name},
        )
    pandas = is_from("pandas", values)
    if getattr(values, "ndim", 1) == 2:
        values = pa.FixedSizeListArray.from_arrays(values.ravel(), values.shape[1])
        own = pa.field(name, values.type)
    elif name not in known.names or (pandas and hasattr(values.dtype, "pyarrow_dtype")):
        values = pa.array(values, from_pandas=pandas)
        return pa.field(name, values.type), values
    else:
        values = _untyped_array(values, known.field(name), pandas)
        own = pa.field(name, values.type)
    field = _structs.narrowed(known.field(name), own.type) if name in known.names else own
    return field, _convert.collect(pa.table({name: values}).to_batches(), pa.schema([field]))[0]


def _untyped_array(values: Any, field: pa.Field, pandas: bool) -> Any:
    # Arrow would cut 1.5 to 1 for an integer type, so only nested values are built as the type.
    kind = getattr(field.type, "storage_type", field.type)
    if _types.is_jsonb(field):
        return pa.array(values, pa.string(), from_pandas=pandas).cast(pa.json_())
    if _types.is_blob(field):
        return pa.array(values, pa.large_binary(), from_pandas=pandas)
    if pa.types.is_map(kind) or (pa.types.is_uint64(kind) and not pandas):
        return pa.array(values, kind, from_pandas=pandas)
    return pa.array(values, from_pandas=pandas)


def _from_columns(columns: Mapping[str, Any], known: pa.Schema) -> Source:
    fields, arrays = [], []
    for name, values in columns.items():
        try:
            field, array = _column(str(name), values, known)
        except (pa.ArrowException, OverflowError) as error:
            raise ConversionError(f'field "{name}": {error}', {"field": name}) from error
        fields.append(field)
        arrays.append(array)
    if len(set(map(len, arrays))) > 1:
        lengths = {field.name: len(array) for field, array in zip(fields, arrays, strict=True)}
        raise InvalidInputError(f"the columns differ in length: {lengths}")
    return Source.of(pa.table(arrays, schema=pa.schema(fields)))


def _from_pandas(frame: Any, known: pa.Schema) -> Source:
    """An index with a name is a column, as `set_index` and `groupby` make it."""
    if named := [n for n in frame.index.names if n is not None and n not in frame.columns]:
        frame = frame.reset_index(named)
    for name in frame.columns[frame.columns.duplicated()]:
        raise InvalidInputError(f'the frame has two columns called "{name}"', {"field": name})
    return _from_columns(dict(frame.items()), known)


def _from_polars(frame: Any, known: pa.Schema) -> Source:
    """Polars has no choice of layouts, so a column takes the table's if only those differ."""
    lazy = hasattr(frame, "collect_batches")
    frames = frame.collect_batches() if lazy else [frame]
    own = (frame.head(0).collect() if lazy else frame.head(0)).to_arrow().schema
    ours, theirs = (_types.map_types(s, _types.default_layout) for s in (own, known))
    schema = pa.schema(
        field.with_type(known.field(field.name).type)
        if field.name in known.names and plain.type == theirs.field(field.name).type
        else field
        for field, plain in zip(own, ours, strict=True)
    )
    batches = (batch for each in frames for batch in each.to_arrow().to_batches())
    return Source(schema, _convert.convert(batches, schema), None if lazy else len(frame))


def _from_parts(parts: Iterator[Data], known: Callable[[], pa.Schema]) -> Source:
    head = next(parts, None)
    if head is None:
        return Source(known(), [], 0)
    first = _open(head, known)

    def rest() -> Iterator[pa.RecordBatch]:
        for part in parts:
            source = _open(part, lambda: first.schema)
            require_same_extensions(first.schema, source.schema)
            if sorted(source.schema.names) == sorted(first.schema.names):
                source = source.reordered(first.schema.names)
            if not source.schema.equals(first.schema):
                raise InvalidInputError(
                    f"the input's schema changed from\n{first.schema}\nto\n{source.schema}"
                )
            yield from source.batches

    return Source(first.schema, chain(first.batches, rest()))


def _extensions(field: pa.Field, path: str) -> Iterator[tuple[str, object]]:
    entries = (field.metadata or {}).items()
    yield from ((path, entry) for entry in entries if entry[1] and b"ARROW:extension" in entry[0])
    if isinstance(field.type, pa.BaseExtensionType):
        yield path, field.type.extension_name
    for child in _types.children(field.type):
        yield from _extensions(
            child, f"{path}.{child.name}" if pa.types.is_struct(field.type) else path
        )


def require_same_extensions(first: pa.Schema, later: pa.Schema) -> None:
    """The daemon sees only the first part's schema, in which the files are written."""
    found = [
        {e for field in schema for e in _extensions(field, field.name)} for schema in (first, later)
    ]
    for path, _ in found[0] ^ found[1]:
        raise ExtensionMismatchError(
            f'field "{path}": its extension differs between parts of the input', {"field": path}
        )


def _open(data: Data, known: Callable[[], pa.Schema]) -> Source:
    if isinstance(data, pa.Table | pa.RecordBatch):
        return Source.of(pa.table(data))
    if isinstance(data, pa.RecordBatchReader):
        return Source(data.schema, data)
    if is_from("pandas", data):
        return _from_pandas(data, known())
    if is_from("polars", data):
        return _from_polars(data, known())
    if isinstance(data, Mapping):
        return _from_columns(data, known())
    if isinstance(data, list) and data and isinstance(data[0], Mapping):
        names = dict.fromkeys(name for row in data for name in row)
        return _from_columns({name: [row.get(name) for row in data] for name in names}, known())
    if isinstance(data, pds.Dataset):
        return _open(data.scanner().to_reader(), known)
    if hasattr(data, "to_reader"):
        return _open(data.to_reader(), known)
    if hasattr(data, "__arrow_c_stream__"):
        return _open(pa.RecordBatchReader.from_stream(data), known)
    if is_from("ray", data):
        return _from_parts(iter(data.iter_batches(batch_format="pyarrow", batch_size=None)), known)
    if isinstance(data, Iterable) and not isinstance(data, str | bytes):
        return _from_parts(iter(data), known)
    raise InvalidInputError(
        f"cannot write a {type(data).__name__}; give Arrow data, or a pandas or Polars frame"
    )


def for_table(data: Data, version: Version) -> Source:
    """`data` in its own layouts, as columns of that table."""
    source = _open(data, lambda: version.file_schema(version.schema))
    return Source(_schema.fit(source.schema, version.table_schema), source.batches, source.rows)


def for_field(values: Any, names: Sequence[str], version: Version) -> Source:
    """`values` as the field that `names` lead to, inside structs that have no other member."""
    fields = [version.file_schema(version.schema).field(names[0])]
    for name in names[1:]:
        fields.append(fields[-1].type.field(name))
    table = _from_columns({names[-1]: values}, pa.schema(fields[-1:])).read_all()
    for parent in reversed(fields[:-1]):
        table = pa.table([table.to_struct_array()], [parent.name])
    return for_table(table, version)


def standalone(data: Data, schema: pa.Schema | None = None) -> Source:
    """`data` as new columns. `schema` gives their types, by name."""
    source = _open(() if data is None else data, lambda: pa.schema(schema or []))
    if schema is None:
        return source
    if sorted(source.schema.names) != sorted(schema.names):
        raise InvalidInputError(
            f"the data has the columns {source.schema.names}, but the schema has {schema.names}"
        )
    batches = source.reordered(schema.names).batches
    return Source(schema, _convert.convert(batches, schema), source.rows)


def _not_json(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is not JSON")


_parse_json = json.JSONDecoder(parse_constant=_not_json, parse_int=len, parse_float=len).decode


def _holds_json(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.JsonType) or any(_holds_json(c.type) for c in _types.children(kind))


def _json_faults(array: pa.Array, path: str) -> Iterator[tuple[int, str, str]]:
    """The row, the field and the fault of each text that is not JSON."""
    kind = array.type
    if isinstance(kind, pa.JsonType):
        for row, text in enumerate(array.storage.to_pylist()):
            try:
                _parse_json("null" if text is None else text)
            except (ValueError, RecursionError) as error:
                yield row, path, str(error)
    elif pa.types.is_struct(kind):
        for field, child in zip(kind, array.flatten(), strict=True):
            yield from _json_faults(child, f"{path}.{field.name}")
    elif _holds_json(kind):
        if pa.types.is_map(kind):
            array = array.view(pa.list_(kind.field(0)))
        for item, inner, fault in _json_faults(array.flatten(), f"{path}.{kind.field(0).name}"):
            ends = pc.cumulative_sum(pc.list_value_length(array).fill_null(0))
            yield pc.sum(pc.less_equal(ends, item)).as_py(), inner, fault


def checked(source: Source) -> Source:
    """With views made plain. Reading it fails at JSON text that is not valid, as Lance's own
    parser is lenient and would store some other value."""
    schema = _types.map_types(source.schema, _types.without_view)
    with_json = [field.name for field in schema if _holds_json(field.type)]

    def batches() -> Iterator[pa.RecordBatch]:
        first_row = 0
        for whole in _convert.convert(source.batches, schema):
            for start in range(0, whole.num_rows, _BATCH_ROWS):
                batch = whole.slice(start, _BATCH_ROWS)
                for name in with_json:
                    for row, path, fault in _json_faults(batch[name], name):
                        raise InvalidInputError(
                            f'field "{path}", row {first_row + row}: invalid JSON: {fault}',
                            {"field": path, "row": first_row + row},
                        )
                first_row += batch.num_rows
                yield batch

    return Source(schema, batches(), source.rows)


def spool(source: Source) -> pa.Table:
    """The checked input, to read more than once. A stream goes to a temporary file, not memory."""
    source = checked(source)
    if source.rows is not None:
        return source.read_all()
    with tempfile.NamedTemporaryFile(prefix="lance-commit-") as file:
        with pa.ipc.new_stream(file.name, source.schema) as writer:
            for batch in with_progress(source, "reading"):
                writer.write_batch(batch)
        return pa.ipc.open_stream(pa.memory_map(file.name)).read_all()


@contextlib.contextmanager
def progress(label: str, total: int | None) -> Iterator[Callable[[int], object]]:
    """Gives a function to call with each number of rows done. Shows only on a terminal."""
    if sys.stderr is None or not sys.stderr.isatty():
        yield lambda rows: None
        return
    from tqdm import tqdm

    with tqdm(desc=label, total=total, unit=" rows", unit_scale=True, delay=1, leave=False) as bar:
        yield bar.update


def with_progress(source: Source, label: str) -> Iterator[pa.RecordBatch]:
    with progress(label, source.rows) as advance:
        for batch in source.batches:
            yield batch
            advance(batch.num_rows)

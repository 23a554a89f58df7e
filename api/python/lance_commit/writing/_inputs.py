"""Fits a caller's data to a table, and makes it ready for Lance's writer."""

import contextlib
import functools
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa

from ..arrow import _convert, _extensions, _types
from ..arrow._scalars import Rule
from ..errors import InvalidInputError
from ..protocol import _schema
from ..reading._version import Version
from . import _storable
from ._sources import Data, Source, from_columns, open_data

_BATCH_ROWS = 65536


def _in_usual_form(field: pa.Field) -> pa.Field:
    """Lance does not record whether a vector's items may be null, and cannot write a null vector
    whose items may not."""
    if _types.is_blob(field):
        return field
    inner = [_in_usual_form(child) for child in _types.children(field.type)]
    if pa.types.is_fixed_size_list(field.type) and not pa.types.is_struct(inner[0].type):
        inner = [inner[0].with_nullable(True)]
    return _extensions.with_json_type(field.with_type(_types.with_children(field.type, inner)))


def _require_columns(source: Source, schema: pa.Schema) -> None:
    if sorted(source.schema.names) != sorted(schema.names):
        raise InvalidInputError(
            f"the data has the columns {source.schema.names}, but the schema has {schema.names}"
        )


def _declared(data: Data, schema: pa.Schema | None, known: Callable[[], pa.Schema]) -> Source:
    """`data` in the types of `schema`, by name, or else in its own or those that are `known`."""
    if schema is None:
        source = open_data(data, known, Rule.EXACT)
    else:
        source = open_data(data, lambda: schema, Rule.DECLARED)
        _require_columns(source, schema)
        _extensions.require_same(source.schema, schema, "the data and the schema", both=False)
        source = source.reordered(schema.names).converted(schema, Rule.DECLARED)
    usual = pa.schema(map(_in_usual_form, source.schema), source.schema.metadata)
    return replace(source, schema=usual)


def _with_types_for_nulls(own: pa.Field, stored: pa.Field) -> pa.Field:
    """Arrow gives a column, a member or items that are all None the type `null`."""
    if pa.types.is_null(own.type):
        return stored
    inner = _types.children(own.type)
    if pa.types.is_struct(own.type) and pa.types.is_struct(stored.type):
        known = {member.name: member for member in stored.type}
        inner = [_with_types_for_nulls(member, known.get(member.name, member)) for member in inner]
    elif _types.has_items(own.type) and _types.has_items(stored.type):
        inner = [_with_types_for_nulls(inner[0], stored.type.field(0))]
    return own.with_type(_types.with_children(own.type, inner))


def for_table(data: Data, version: Version, schema: pa.Schema | None = None) -> Source:
    """`data` in its own layouts or those of `schema`, as columns of that table. Its batches follow
    the result's schema once it has been `checked`."""
    known = functools.cache(lambda: version.file_schema(version.schema, respell=False))
    source = _declared(data, schema, known)
    fields = [
        _with_types_for_nulls(field, known().field(field.name))
        if _types.holds(field.type, pa.types.is_null) and field.name in known().names
        else field
        for field in source.schema
    ]
    return replace(source, schema=_schema.fit(pa.schema(fields), version.table_schema))


def for_field(values: Any, names: Sequence[str], version: Version) -> Source:
    """`values` as the field that `names` lead to, inside structs that have no other member."""
    fields = [version.file_schema(version.schema, respell=False).field(names[0])]
    for name in names[1:]:
        fields.append(fields[-1].type.field(name))
    table = from_columns({names[-1]: values}, pa.schema(fields[-1:]), Rule.EXACT).read_all()
    for parent in reversed(fields[:-1]):
        table = pa.table([table.to_struct_array()], [parent.name])
    return for_table(table, version)


def standalone(data: Data, schema: pa.Schema | None = None) -> Source:
    """`data` as new columns. `schema` gives their types, by name."""
    return _declared(() if data is None else data, schema, lambda: pa.schema([]))


def like(data: Data, schema: pa.Schema) -> Source:
    """A later part of an input whose first part had that schema."""
    source = open_data(data, lambda: schema, Rule.EXACT)
    _require_columns(source, schema)
    return source.reordered(schema.names).converted(schema)


def checked(source: Source) -> Source:
    """With views made plain, and with nothing that the schema forbids. Data in memory is checked at
    once, and a stream as it is read."""
    schema = _types.map_types(source.schema, _types.without_view)

    def batches() -> Iterator[pa.RecordBatch]:
        first_row = 0
        for whole in _convert.convert(source.batches, schema):
            for start in range(0, whole.num_rows, _BATCH_ROWS):
                batch = whole.slice(start, _BATCH_ROWS)
                _storable.check_input(batch, first_row)
                first_row += batch.num_rows
                yield batch

    return source.with_batches(schema, batches())


def spool(source: Source) -> pa.Table:
    """The checked input, to read more than once. A stream goes to a temporary file, not memory."""
    source = checked(source)
    if source.in_memory:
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

"""Moves values from one layout to another, and fails rather than lose any."""

from collections.abc import Iterable, Iterator

import pyarrow as pa
import pyarrow.compute as pc
from lance.file import LanceFileSession

from ..errors import ConversionError
from . import _types

OFFSET_MAX = 2**31 - 1


class _OffsetOverflowError(ConversionError):
    """Fewer rows at a time may fit."""


def _check_offsets(count: int | None, kind: pa.DataType, path: str) -> None:
    if (count or 0) > OFFSET_MAX:
        raise _OffsetOverflowError(
            f'field "{path}": a value is too large for {kind}; use the large layout',
            {"field": path},
        )


def _to_jsonb(text: pa.Array) -> pa.Array:
    # Lance's encoder is reachable only through its file writer.
    session, batch = LanceFileSession("memory://"), pa.record_batch({"json": text})
    with session.open_writer("json", schema=batch.schema) as writer:
        writer.write_batch(batch)
    return session.open_reader("json").read_all().to_table()["json"].combine_chunks()


def _to_blob(data: pa.Array, kind: pa.DataType) -> pa.Array:
    fields = _types.children(kind.storage_type)
    parts = [data if f.name == "data" else pa.nulls(len(data), f.type) for f in fields]
    return kind.wrap_array(pa.StructArray.from_arrays(parts, fields=fields, mask=data.is_null()))


def _convert_nested(array: pa.Array, kind: pa.DataType, path: str) -> pa.Array:
    fields, mask = _types.children(kind), array.is_null() if array.null_count else None
    if pa.types.is_struct(kind):
        given = {member.name: array.field(i) for i, member in enumerate(array.type)}
        for name in given.keys() - {f.name for f in fields}:
            raise ConversionError(f'field "{path}" has no member "{name}"', {"field": path})
        absent = pa.nulls(len(array))
        parts = [_convert(given.get(f.name, absent), f, f"{path}.{f.name}") for f in fields]
        return pa.StructArray.from_arrays(parts, fields=fields, mask=mask)
    item_path = f"{path}.{fields[0].name}"
    if pa.types.is_fixed_size_list(kind):
        items = array.values.slice(array.offset * kind.list_size, len(array) * kind.list_size)
        items = _convert(items, fields[0], item_path)
        return pa.FixedSizeListArray.from_arrays(items, type=kind, mask=mask)
    first, last = array.offsets[0].as_py(), array.offsets[-1].as_py()
    offsets = pc.subtract(array.offsets, first)
    items = _convert(array.values.slice(first, last - first), fields[0], item_path)
    if pa.types.is_large_list(kind):
        return pa.LargeListArray.from_arrays(offsets, items, kind, mask=mask)
    _check_offsets(last - first, kind, path)
    offsets = offsets.cast(pa.int32())
    if pa.types.is_map(kind):
        return pa.MapArray.from_arrays(offsets, items.field(0), items.field(1), kind, mask=mask)
    return pa.ListArray.from_arrays(offsets, items, kind, mask=mask)


def _convert_leaf(array: pa.Array, kind: pa.DataType, path: str) -> pa.Array:
    if pa.types.is_dictionary(array.type):
        array = array.dictionary.cast(_types.roomy_layout(array.type)).take(array.indices)
    array = array.cast(_types.roomy_layout(array.type))
    if pa.types.is_dictionary(kind):
        encoded = array.dictionary_encode()
        values = _convert_leaf(encoded.dictionary, kind.value_type, path)
        return pa.DictionaryArray.from_arrays(encoded.indices.cast(kind.index_type), values)
    if pa.types.is_integer(array.type) and pa.types.is_decimal(kind):
        array = array.cast(pa.decimal128(20, 0))  # Arrow judges by the type, not the values
    large = array.type in (pa.large_string(), pa.large_binary())
    if large and kind in (pa.string(), pa.binary(), pa.string_view(), pa.binary_view()):
        _check_offsets(pc.sum(pc.binary_length(array)).as_py(), kind, path)
        if array.get_total_buffer_size() > OFFSET_MAX:
            array = pa.concat_arrays([array])  # a slice's offsets count from its parent's start
    return array.cast(kind)


def _convert(array: pa.Array, field: pa.Field, path: str) -> pa.Array:
    kind = field.type
    if array.type == kind:
        return array
    if len(array) == 0 or pa.types.is_null(array.type):
        return pa.nulls(len(array), kind)
    if _types.is_jsonb(field) and isinstance(array.type, pa.JsonType):
        return _to_jsonb(array)
    if isinstance(array, pa.ExtensionArray):
        return _convert(array.storage, field, path)
    if isinstance(kind, pa.BaseExtensionType):
        if _types.is_blob(field) and pa.types.is_large_binary(array.type):
            return _to_blob(array, kind)
        return kind.wrap_array(_convert(array, pa.field(field.name, kind.storage_type), path))
    try:
        if array.type.id == kind.id and kind.num_fields:
            same_size = getattr(array.type, "list_size", 0) == getattr(kind, "list_size", 0)
            return _convert_nested(array, kind, path) if same_size else array.cast(kind)
        if _types.is_list(array.type) and _types.is_list(kind):
            return _convert_nested(array, kind, path)
        return _convert_leaf(array, kind, path)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError, pa.ArrowTypeError) as error:
        raise ConversionError(
            f'field "{path}": its values do not fit {kind}: {error}', {"field": path}
        ) from error


def array_as(array: pa.Array, field: pa.Field) -> pa.Array:
    return _convert(array, field, field.name)


def _convert_batch(batch: pa.RecordBatch, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
    if not schema.names:
        yield batch.select([])
        return
    try:
        columns = [_convert(batch.column(i), f, f.name) for i, f in enumerate(schema)]
    except _OffsetOverflowError:
        if batch.num_rows == 1:
            raise
        half = batch.num_rows // 2
        yield from _convert_batch(batch.slice(0, half), schema)
        yield from _convert_batch(batch.slice(half), schema)
    else:
        yield pa.RecordBatch.from_arrays(columns, schema=schema)


def convert(batches: Iterable[pa.RecordBatch], schema: pa.Schema) -> Iterator[pa.RecordBatch]:
    """The batches' first columns in `schema`'s types. A batch that is too large is split."""
    for batch in batches:
        yield from _convert_batch(batch, schema)


def collect(batches: Iterable[pa.RecordBatch], schema: pa.Schema) -> pa.Table:
    return pa.Table.from_batches(convert(batches, schema), schema)


def roomy(table: pa.Table) -> pa.Table:
    return collect(table.to_batches(), _types.map_types(table.schema, _types.roomy_layout))

"""The one way in which values get another type or layout, at any depth of nesting.

Every read and write goes through `convert`. It changes a value only as its `Rule` allows, and
otherwise raises a ConversionError that names the field and the value."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..errors import ConversionError
from . import _json, _scalars, _types
from ._scalars import Rule, misfit

OFFSET_MAX = 2**31 - 1


class _TooManyRowsError(ConversionError):
    """Fewer rows at a time may fit."""


class _TooManyValuesError(_TooManyRowsError):
    """For a dictionary's keys."""


def _check_offsets(count: int | None, kind: pa.DataType, path: str) -> None:
    if (count or 0) > OFFSET_MAX:
        raise _TooManyRowsError(
            f'field "{path}": a value is too large for {kind}; use the large layout',
            {"field": path},
        )


def _mask(array: pa.Array) -> pa.Array | None:
    return array.is_null() if array.null_count else None


def as_list(array: pa.Array) -> pa.Array:
    """Arrow's functions for lists take a map only in this form."""
    return array.view(pa.list_(array.type.field(0))) if pa.types.is_map(array.type) else array


def items_of(lists: pa.Array) -> pa.Array:
    """The items of the lists that are not null. Arrow's `flatten` fails if there are none and they
    are of an extension type."""
    has_extension = _types.holds(lists.type, lambda kind: isinstance(kind, pa.BaseExtensionType))
    if has_extension and not pc.sum(pc.list_value_length(lists)).as_py():
        return lists.values[:0]
    return lists.flatten()


def _to_jsonb(array: pa.Array, path: str) -> pa.Array:
    texts = _convert(array, pa.field("", pa.json_(pa.large_string())), path, Rule.EXACT)
    for _, fault in _json.text_faults(texts.storage):
        raise ConversionError(f'field "{path}": {fault}', {"field": path})
    return _json.to_binary(texts)


def _to_blob(data: pa.Array, kind: pa.DataType) -> pa.Array:
    fields = _types.children(kind.storage_type)
    parts = [data if f.name == "data" else pa.nulls(len(data), f.type) for f in fields]
    return kind.wrap_array(pa.StructArray.from_arrays(parts, fields=fields, mask=data.is_null()))


def _to_struct(array: pa.Array, kind: pa.DataType, path: str, rule: Rule) -> pa.Array:
    # Flattening hides whatever lies under a null struct, which need not fit.
    fields, given = _types.children(kind), dict(zip(array.type.names, array.flatten(), strict=True))
    for name in given.keys() - {f.name for f in fields}:
        raise ConversionError(f'field "{path}" has no member "{name}"', {"field": path})
    absent = pa.nulls(len(array))
    parts = [_convert(given.get(f.name, absent), f, f"{path}.{f.name}", rule) for f in fields]
    return pa.StructArray.from_arrays(parts, fields=fields, mask=_mask(array))


def _to_vectors(array: pa.Array, kind: pa.DataType, path: str, rule: Rule) -> pa.Array:
    item, size = kind.value_field, kind.list_size
    if (wrong := pc.not_equal(pc.list_value_length(array), size).index(True).as_py()) >= 0:
        value = array[wrong].as_py()
        raise misfit(path, kind, value, f"it has {len(value)} items")
    items = items_of(array)
    if array.null_count:  # a null vector takes up room too
        present = np.repeat(array.is_valid().to_numpy(zero_copy_only=False), size)
        items = _convert(items, _types.roomy_field(item), f"{path}.{item.name}", rule)
        items = items.take(pa.array(np.cumsum(present) - 1, mask=~present))
    items = _convert(items, item, f"{path}.{item.name}", rule)
    return pa.FixedSizeListArray.from_arrays(items, type=kind, mask=_mask(array))


def _to_lists(array: pa.Array, kind: pa.DataType, path: str, rule: Rule) -> pa.Array:
    item, items, mask = kind.field(0), items_of(array), _mask(array)
    are_pairs = pa.types.is_struct(items.type) and items.type.num_fields == 2
    if pa.types.is_map(kind) and are_pairs and {*items.type.names} != {*item.type.names}:
        items = pa.StructArray.from_arrays(items.flatten(), item.type.names)  # by position
    items = _convert(items, item, f"{path}.{item.name}", rule)
    offsets = np.zeros(len(array) + 1, dtype=np.int64)
    np.cumsum(pc.list_value_length(array).fill_null(0).to_numpy(), out=offsets[1:])
    if pa.types.is_large_list(kind):
        return pa.LargeListArray.from_arrays(offsets, items, kind, mask=mask)
    _check_offsets(len(items), kind, path)
    narrow = pa.array(offsets, pa.int32())
    if not pa.types.is_map(kind):
        return pa.ListArray.from_arrays(narrow, items, kind, mask=mask)
    if items.field(0).null_count:
        raise misfit(path, kind, None, "a key cannot be null")
    return pa.MapArray.from_arrays(narrow, items.field(0), items.field(1), kind, mask=mask)


def _to_dictionary(array: pa.Array, kind: pa.DataType, path: str, rule: Rule) -> pa.Array:
    values = pa.field("", kind.value_type)
    encoded = _convert(array, _types.roomy_field(values), path, rule).dictionary_encode()
    if len(encoded.dictionary) > _types.capacity(kind):
        raise _TooManyValuesError(
            f'field "{path}": {len(encoded.dictionary)} different values are too many for {kind}',
            {"field": path},
        )
    return pa.DictionaryArray.from_arrays(
        encoded.indices.cast(kind.index_type),
        _convert(encoded.dictionary, values, path, rule),
        ordered=kind.ordered,
    )


def _to_scalars(array: pa.Array, kind: pa.DataType, path: str, rule: Rule) -> pa.Array:
    array = array.cast(_types.roomy_layout(array.type))
    array = _scalars.convert(array, _types.roomy_layout(kind), path, rule)
    is_large = array.get_total_buffer_size() > OFFSET_MAX
    if is_large and kind in (pa.string(), pa.binary(), pa.string_view(), pa.binary_view()):
        _check_offsets(pc.sum(pc.binary_length(array)).as_py(), kind, path)
        array = pa.concat_arrays([array])  # a slice's offsets count from its parent's start
    return array.cast(kind)


def _convert(array: pa.Array, field: pa.Field, path: str, rule: Rule) -> pa.Array:
    kind = field.type
    if array.type == kind:
        return array
    if array.null_count == len(array) and not _types.is_nested(kind):
        return pa.nulls(len(array), kind)
    if len(array) == 0 or pa.types.is_null(array.type):
        return pa.nulls(len(array), kind)
    if _types.is_jsonb(field) and not _types.is_bytes(array.type):
        return _to_jsonb(array, path)
    if isinstance(array, pa.ExtensionArray):
        return _convert(array.storage, field, path, rule)
    if pa.types.is_dictionary(array.type):
        plain = array.dictionary.cast(_types.roomy_layout(array.type)).take(array.indices)
        return _convert(plain, field, path, rule)
    if isinstance(kind, pa.BaseExtensionType):
        if _types.is_blob(field) and _types.is_bytes(array.type):
            return _to_blob(array.cast(pa.large_binary()), kind)
        return kind.wrap_array(_convert(array, pa.field("", kind.storage_type), path, rule))
    if pa.types.is_dictionary(kind):
        return _to_dictionary(array, kind, path, rule)
    if pa.types.is_struct(array.type) and pa.types.is_struct(kind):
        return _to_struct(array, kind, path, rule)
    if _types.has_items(array.type) and _types.has_items(kind):
        to_lists = _to_vectors if pa.types.is_fixed_size_list(kind) else _to_lists
        return to_lists(as_list(array), kind, path, rule)
    if not _types.is_nested(kind) and (rule is Rule.SQL or not _types.is_nested(array.type)):
        return _to_scalars(array, kind, path, rule)
    if rule is Rule.SQL and _types.has_items(kind) and not _types.is_nested(array.type):
        # As in Lance's cast, a null too becomes a list of one item.
        singles = pa.LargeListArray.from_arrays(np.arange(len(array) + 1), array)
        return _convert(singles, field, path, rule)
    if (first := array.is_valid().index(True).as_py()) >= 0:
        raise misfit(path, kind, array[first].as_py(), f"it is a {array.type}")
    return pa.nulls(len(array), kind)


def array_as(
    array: pa.Array, field: pa.Field, rule: Rule = Rule.EXACT, path: str | None = None
) -> pa.Array:
    return _convert(array, field, path or field.name, rule)


def _convert_batch(
    batch: pa.RecordBatch, schema: pa.Schema, rule: Rule, split_dictionaries: bool
) -> Iterator[pa.RecordBatch]:
    if not schema.names:
        yield batch.select([])
        return
    try:
        columns = [_convert(batch.column(i), f, f.name, rule) for i, f in enumerate(schema)]
    except _TooManyRowsError as error:
        if batch.num_rows == 1 or (
            isinstance(error, _TooManyValuesError) and not split_dictionaries
        ):
            raise
        half = batch.num_rows // 2
        yield from _convert_batch(batch.slice(0, half), schema, rule, split_dictionaries)
        yield from _convert_batch(batch.slice(half), schema, rule, split_dictionaries)
    else:
        yield pa.RecordBatch.from_arrays(columns, schema=schema)


def convert(
    batches: Iterable[pa.RecordBatch],
    schema: pa.Schema,
    rule: Rule = Rule.EXACT,
    *,
    split_dictionaries: bool = True,
) -> Iterator[pa.RecordBatch]:
    """The batches' first columns in `schema`'s types. Struct members go by name. A batch that is
    too large for 32-bit offsets, or for a dictionary's keys, is split."""
    for batch in batches:
        yield from _convert_batch(batch, schema, rule, split_dictionaries)


def collect(
    batches: Iterable[pa.RecordBatch], schema: pa.Schema, rule: Rule = Rule.EXACT
) -> pa.Table:
    return pa.Table.from_batches(convert(batches, schema, rule), schema)


def roomy(table: pa.Table) -> pa.Table:
    return collect(table.to_batches(), _types.map_types(table.schema, _types.roomy_layout))


def rebatched(batches: Iterable[pa.RecordBatch], rows: int) -> Iterator[pa.RecordBatch]:
    """All but the last have exactly that many rows."""
    held: list[pa.RecordBatch] = []
    count = 0
    for batch in batches:
        start = 0
        while count + batch.num_rows - start >= rows:
            yield pa.concat_batches([*held, batch.slice(start, rows - count)])
            held, start, count = [], start + rows - count, 0
        held.append(batch.slice(start))
        count += batch.num_rows - start
    if count:
        yield pa.concat_batches(held)

"""Rows for any Arrow schema."""

import pyarrow as pa
from pyarrow import types


def sample(field, count):
    """`count` values for that field, none of them null unless its type has no others."""
    kind = field.type
    if isinstance(kind, pa.BaseExtensionType):
        if kind.extension_name == "arrow.json":
            return pa.array(["1"] * count, kind)
        if kind.extension_name == "lance.blob.v2":
            parts = [
                sample(part, count) if part.name == "data" else pa.nulls(count, part.type)
                for part in kind.storage_type
            ]
            storage = pa.StructArray.from_arrays(parts, fields=list(kind.storage_type))
        else:
            storage = sample(field.with_type(kind.storage_type), count)
        return pa.ExtensionArray.from_storage(kind, storage)
    if types.is_null(kind):
        return pa.nulls(count)
    if types.is_dictionary(kind):
        keys = pa.array([0] * count, kind.index_type)
        return pa.DictionaryArray.from_arrays(keys, sample(pa.field("", kind.value_type), 1))
    if types.is_struct(kind):
        children = [sample(child, count) for child in kind]
        return pa.StructArray.from_buffers(kind, count, [None], children=children)
    if types.is_fixed_size_list(kind):
        items = sample(kind.value_field, count * kind.list_size)
        return pa.Array.from_buffers(kind, count, [None], children=[items])
    if types.is_list(kind) or types.is_large_list(kind) or types.is_map(kind):
        offsets = pa.array(range(count + 1), "int64" if types.is_large_list(kind) else "int32")
        items = sample(kind.field(0), count)
        return pa.Array.from_buffers(kind, count, offsets.buffers(), children=[items])
    if types.is_primitive(kind) or types.is_fixed_size_binary(kind) or types.is_decimal(kind):
        # They differ, because Lance has a short cut for a constant column.
        data = b"".join((i % 9).to_bytes(-(-kind.bit_width // 8), "little") for i in range(count))
        return pa.Array.from_buffers(kind, count, [None, pa.py_buffer(data)])
    return pa.array([str(i) for i in range(count)]).cast(kind)


def sample_rows(schema, count):
    return pa.Table.from_arrays([sample(field, count) for field in schema], schema=schema)

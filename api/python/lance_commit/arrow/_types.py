"""Arrow types as trees, and the layouts that one semantic type can take."""

from collections.abc import Callable, Sequence

import pyarrow as pa

from ..protocol._http import Json

OUTPUT_ENCODING = b"lance-schema:output-encoding"
EXTENSION_NAME = b"ARROW:extension:name"
EXTENSION_METADATA = b"ARROW:extension:metadata"

_LAYOUTS = {
    "utf8": pa.string(),
    "large_utf8": pa.large_string(),
    "utf8_view": pa.string_view(),
    "binary": pa.binary(),
    "large_binary": pa.large_binary(),
    "binary_view": pa.binary_view(),
}
_STRINGS = (pa.string(), pa.large_string(), pa.string_view())
_BINARIES = (pa.binary(), pa.large_binary(), pa.binary_view())
_PLAIN_OF_VIEW = {pa.string_view().id: pa.string(), pa.binary_view().id: pa.binary()}


def is_list(kind: pa.DataType) -> bool:
    return bool(pa.types.is_list(kind) or pa.types.is_large_list(kind))


def is_text(kind: pa.DataType) -> bool:
    return kind in _STRINGS


def is_bytes(kind: pa.DataType) -> bool:
    return kind in _BINARIES or kind.id == pa.binary(1).id


def has_items(kind: pa.DataType) -> bool:
    """Any kind of list, or a map."""
    return bool(kind.num_fields == 1 and not pa.types.is_struct(kind))


def is_nested(kind: pa.DataType) -> bool:
    return bool(pa.types.is_nested(getattr(kind, "storage_type", kind)))


def is_narrow_dictionary(kind: pa.DataType) -> bool:
    """Whether a table's values can outnumber its keys. Those of pandas are mostly of 8 bits."""
    return bool(pa.types.is_dictionary(kind) and kind.index_type.bit_width < 32)


def has_narrow_dictionary(schema: pa.Schema) -> bool:
    return any(holds(field.type, is_narrow_dictionary) for field in schema)


def with_narrow_dictionaries(schema: pa.Schema) -> pa.Schema:
    """Only the columns that hold one."""
    return pa.schema(field for field in schema if holds(field.type, is_narrow_dictionary))


def capacity(dictionary: pa.DataType) -> int:
    key = dictionary.index_type
    return 1 << int(key.bit_width - pa.types.is_signed_integer(key))


def is_jsonb(field: pa.Field) -> bool:
    return (field.metadata or {}).get(EXTENSION_NAME) == b"lance.json"


def is_blob(field: pa.Field) -> bool:
    marked = (field.metadata or {}).get(b"lance-encoding:blob") == b"true"
    return marked or getattr(field.type, "extension_name", None) == "lance.blob.v2"


def children(kind: pa.DataType) -> list[pa.Field]:
    return [kind.field(i) for i in range(kind.num_fields)]


def storage_children(kind: pa.DataType) -> list[pa.Field]:
    return children(getattr(kind, "storage_type", kind))


def holds(kind: pa.DataType, test: Callable[[pa.DataType], bool]) -> bool:
    """Whether it, or a type at any depth in it, meets the test."""
    return test(kind) or any(holds(child.type, test) for child in storage_children(kind))


def with_children(kind: pa.DataType, fields: Sequence[pa.Field]) -> pa.DataType:
    if pa.types.is_struct(kind):
        return pa.struct(fields)
    if pa.types.is_map(kind):
        return pa.map_(*children(fields[0].type))
    if pa.types.is_fixed_size_list(kind):
        return pa.list_(fields[0], kind.list_size)
    if is_list(kind):
        return pa.list_(fields[0]) if pa.types.is_list(kind) else pa.large_list(fields[0])
    return kind


def map_field(field: pa.Field, change: Callable[[pa.Field], pa.Field]) -> pa.Field:
    """Applies `change` at every depth. Blobs and JSONB have no other layouts, and stay."""
    if is_blob(field) or is_jsonb(field):
        return field
    if not field.type.num_fields:
        return change(field)
    changed = [map_field(child, change) for child in children(field.type)]
    return change(field.with_type(with_children(field.type, changed)))


def map_types(schema: pa.Schema, change: Callable[[pa.DataType], pa.DataType]) -> pa.Schema:
    fields = [map_field(field, lambda f: f.with_type(change(f.type))) for field in schema]
    return pa.schema(fields, schema.metadata)


def without_view(kind: pa.DataType) -> pa.DataType:
    if isinstance(kind, pa.JsonType):
        return pa.json_(without_view(kind.storage_type))
    if pa.types.is_dictionary(kind):
        return pa.dictionary(kind.index_type, without_view(kind.value_type))
    if pa.types.is_list_view(kind) or pa.types.is_large_list_view(kind):
        item = map_field(kind.value_field, lambda f: f.with_type(without_view(f.type)))
        return pa.list_(item) if pa.types.is_list_view(kind) else pa.large_list(item)
    return _PLAIN_OF_VIEW.get(kind.id, kind)


def default_layout(kind: pa.DataType) -> pa.DataType:
    """The one layout that all layouts of a semantic type have in common."""
    if pa.types.is_dictionary(kind):
        return default_layout(kind.value_type)
    if kind in _STRINGS or kind in _BINARIES:
        return pa.string() if kind in _STRINGS else pa.binary()
    if pa.types.is_decimal256(kind) and kind.precision <= 38:
        return pa.decimal128(kind.precision, kind.scale)
    return pa.list_(kind.value_field) if is_list(kind) else kind


def roomy_layout(kind: pa.DataType) -> pa.DataType:
    """A layout that holds any number of values, and that Arrow can sort, join and take from."""
    kind = default_layout(kind)
    if kind in (pa.string(), pa.binary()):
        return pa.large_string() if kind == pa.string() else pa.large_binary()
    return pa.large_list(kind.value_field) if is_list(kind) else kind


def roomy_field(field: pa.Field) -> pa.Field:
    return map_field(field, lambda each: each.with_type(roomy_layout(each.type)))


def with_wide_keys(kind: pa.DataType) -> pa.DataType:
    if not is_narrow_dictionary(kind):
        return kind
    return pa.dictionary(pa.int32(), kind.value_type, kind.ordered)


def mergeable_layout(kind: pa.DataType) -> pa.DataType:
    """For a file that gathers rows of several: their values may outnumber a small key."""
    if is_narrow_dictionary(kind):
        return without_view(kind.value_type)
    return without_view(kind)


def _in_encoding(field: pa.Field, encoding: str) -> pa.Field:
    kind = field.type
    if encoding == "lance.json":
        metadata = {**(field.metadata or {}), EXTENSION_NAME: b"lance.json"}
        return field.with_type(pa.large_binary()).with_metadata(metadata)
    if isinstance(kind, pa.BaseExtensionType):
        return field
    if encoding.startswith("dictionary:"):
        _, key, values = encoding.split(":")
        kind = pa.dictionary(pa.type_for_alias(key), _LAYOUTS[values])
    elif encoding in ("decimal128", "decimal256"):
        kind = getattr(pa, encoding)(kind.precision, kind.scale)
    elif encoding in ("list", "large_list"):
        kind = (pa.list_ if encoding == "list" else pa.large_list)(kind.value_field)
    return field.with_type(_LAYOUTS.get(encoding, kind))


def child_nodes(field: pa.Field, node: Json) -> list[Json | None]:
    """For each child of `field`, its counterpart under `node`, a field of the daemon's."""
    nodes = node.get("children", [])
    if pa.types.is_struct(field.type):
        by_name = {child["name"]: child for child in nodes}
        return [by_name.get(child.name) for child in children(field.type)]
    return [nodes[0] if len(nodes) == 1 else None] * field.type.num_fields


def output_field(field: pa.Field, node: Json | None) -> pa.Field:
    """A field as Lance read it, in the output encodings that the daemon resolved for `node`."""
    if node is None or is_blob(field) or "lance-encoding:blob" in node.get("metadata", {}):
        return field
    if node.get("metadata", {}).get(EXTENSION_NAME.decode()) == "lance.blob.v2":
        return field
    if OUTPUT_ENCODING in (field.metadata or {}):
        kept = {key: value for key, value in field.metadata.items() if key != OUTPUT_ENCODING}
        field = field.with_metadata(kept) if kept else field.remove_metadata()
    if pa.types.is_fixed_size_list(field.type) and not node.get("children"):
        # The table has no field for the item, so the list's encoding is the item's.
        item = output_field(field.type.value_field, node)
        return field.with_type(with_children(field.type, [item]))
    encoded = list(map(output_field, children(field.type), child_nodes(field, node)))
    field = field.with_type(with_children(field.type, encoded))
    return _in_encoding(field, node["output_encoding"]) if node.get("output_encoding") else field

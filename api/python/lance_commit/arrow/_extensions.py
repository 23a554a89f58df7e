"""Extension types. One may be an Arrow type, or only two entries in a field's metadata."""

from collections.abc import Iterator

import pyarrow as pa

from ..errors import ExtensionMismatchError
from . import _types
from ._types import EXTENSION_METADATA, EXTENSION_NAME


def _as_arrow_reads(field: pa.Field) -> pa.Field:
    """With the type that its metadata describes, if Arrow knows that."""
    try:
        return pa.ipc.read_schema(pa.schema([field]).serialize()).field(0)
    except pa.ArrowException:
        return field


def identity(field: pa.Field) -> object:
    """Equal for fields with the same extension, and None without one."""
    kind, metadata = field.type, field.metadata or {}
    if metadata.get(EXTENSION_NAME, b"").startswith(b"arrow."):
        kind = _as_arrow_reads(field).type
    if isinstance(kind, pa.ExtensionType):
        # A type that is defined in Python equals any other of its class, whatever its parameters.
        return kind.extension_name.encode(), kind.__arrow_ext_serialize__()
    if isinstance(kind, pa.JsonType) or _types.is_jsonb(field):
        return "json"
    if isinstance(kind, pa.FixedShapeTensorType):
        order = kind.permutation or list(range(len(kind.shape)))
        return kind.extension_name, kind.shape, order, kind.dim_names
    if isinstance(kind, pa.BaseExtensionType):
        return kind
    name = metadata.get(EXTENSION_NAME)
    return (name, metadata.get(EXTENSION_METADATA, b"")) if name else None


def _identities(field: pa.Field, path: str) -> Iterator[tuple[str, object]]:
    yield path, identity(field)
    for child in _types.children(field.type):
        step = f".{child.name}" if pa.types.is_struct(field.type) else ".item"
        yield from _identities(child, path + step)


def require_same(first: pa.Schema, second: pa.Schema, between: str, both: bool = True) -> None:
    """Unless `both` must have the extension, one on a single side is no mismatch."""
    one, other = (
        dict(entry for field in schema for entry in _identities(field, field.name))
        for schema in (first, second)
    )
    for path in one.keys() & other.keys():
        if one[path] != other[path] and (both or None not in (one[path], other[path])):
            raise ExtensionMismatchError(
                f'field "{path}": its extension differs between {between}', {"field": path}
            )


def labelled(field: pa.Field, name: bytes, metadata: bytes) -> pa.Field:
    """The field's storage, with exactly these bytes as its extension."""
    entries = {**(field.metadata or {}), EXTENSION_NAME: name, EXTENSION_METADATA: metadata}
    return field.with_type(getattr(field.type, "storage_type", field.type)).with_metadata(entries)


def respelled(field: pa.Field, name: bytes, metadata: bytes) -> pa.Field:
    """The field with those bytes as its extension, if Arrow holds that equal to its own. The daemon
    compares bytes, and Arrow has several spellings of one tensor type."""
    if not isinstance(field.type, pa.FixedShapeTensorType | pa.OpaqueType):
        return field
    candidate = labelled(field, name, metadata)
    return candidate if identity(candidate) == identity(field) else field


def with_json_type(field: pa.Field) -> pa.Field:
    """Text that is labelled as JSON in either way, as Arrow's JSON type, which gets checked."""
    metadata = dict(field.metadata or {})
    name = metadata.pop(EXTENSION_NAME, None)
    if name not in (b"arrow.json", b"lance.json") or not _types.is_text(field.type):
        return field
    metadata.pop(EXTENSION_METADATA, None)
    return pa.field(field.name, pa.json_(field.type), field.nullable, metadata or None)

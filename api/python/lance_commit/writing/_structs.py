"""Inputs that have only some of a struct's members. The others keep their values."""

from collections.abc import Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from ..arrow import _convert, _types
from ..protocol import _schema
from ..protocol._rows import Integers, RowSet
from ..reading import _stored
from ..reading._version import Version


def _both_structs(given: pa.Field, stored: pa.Field) -> bool:
    structs = pa.types.is_struct(given.type) and pa.types.is_struct(stored.type)
    return bool(structs) and not _types.is_blob(stored)


def _pairs(given: pa.Field, stored: pa.Field) -> list[tuple[pa.Field | None, pa.Field]]:
    own = {member.name: member for member in _types.children(given.type)}
    return [(own.get(member.name), member) for member in _types.children(stored.type)]


def is_partial(given: pa.Field, stored: pa.Field) -> bool:
    """A list is replaced as a whole, so what its items lack does not count."""
    return _both_structs(given, stored) and any(
        own is None or is_partial(own, member) for own, member in _pairs(given, stored)
    )


def _supplied(given: pa.Field, stored: pa.Field) -> Iterator[list[str]]:
    if not is_partial(given, stored):
        yield [given.name]
        return
    for own, member in _pairs(given, stored):
        yield from ([given.name, *below] for below in (_supplied(own, member) if own else ()))


def supplied(given: pa.Schema, stored: pa.Schema) -> list[str]:
    """The paths of the fields to which an input gives values."""
    return [_schema.spell(names) for f in given for names in _supplied(f, stored.field(f.name))]


def has(given: pa.Schema, names: Sequence[str]) -> bool:
    kind = pa.struct(given)
    for name in names:
        kind = getattr(kind, "storage_type", kind)
        if not pa.types.is_struct(kind) or name not in kind.names:
            return False
        kind = kind.field(name).type
    return True


def _widened(given: pa.Field, stored: pa.Field) -> pa.Field:
    if _both_structs(given, stored):
        members = [
            _widened(own, member) if own else member for own, member in _pairs(given, stored)
        ]
    elif given.type.num_fields == stored.type.num_fields == 1 and not _types.is_blob(stored):
        members = [_widened(given.type.field(0), stored.type.field(0))]
    else:
        return given
    return given.with_type(_types.with_children(given.type, members))


def widened(given: pa.Schema, stored: pa.Schema) -> pa.Schema:
    """The input's columns in its layouts, but with all the table's members at any depth."""
    return pa.schema(_widened(field, stored.field(field.name)) for field in given)


def merged(new: pa.Array, old: pa.Array, field: pa.Field) -> pa.Array:
    """`old`, which is of that field, with the members that `new` has. A null in `new` makes just
    those null."""
    if not is_partial(field.with_type(new.type), field):
        return _convert.array_as(new, field)
    given = dict(zip(new.type.names, new.flatten(), strict=True))
    fields = _types.children(field.type)
    members = [
        merged(given[member.name], values, member) if member.name in given else values
        for member, values in zip(fields, old.flatten(), strict=True)
    ]
    absent = pc.and_(new.is_null(), old.is_null())
    return pa.StructArray.from_arrays(members, fields=fields, mask=absent)


def overlaid(
    version: Version, addresses: Integers, source: pa.Table, positions: Integers, schema: pa.Schema
) -> Iterator[pa.RecordBatch]:
    """The rows at the ascending `addresses` as `schema`, with the values that `source` has at
    `positions`. The columns and members that it lacks keep theirs."""
    given = {field.name: field for field in source.schema}
    roomy = _types.map_types(schema, _types.roomy_layout)
    partial = [f for f in roomy if f.name in given and is_partial(given[f.name], f)]
    kept = pa.schema([*partial, *(field for field in schema if field.name not in given)])
    if not kept.names:
        yield from _stored.taken(source.select(schema.names), positions, schema)
        return
    start = 0
    for old in _stored.read(version, RowSet.of(addresses), kept):
        new = _stored.take(source, positions[start : start + old.num_rows])
        start += old.num_rows
        columns = {name: old[name] for name in kept.names} | {name: new[name] for name in given}
        for field in partial:
            values = new[field.name].combine_chunks()
            columns[field.name] = merged(values, old[field.name], field)
        yield from _convert.convert(pa.table(columns).select(schema.names).to_batches(), schema)

"""Changes the names, nullability and types of columns."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Required, TypedDict

import pyarrow as pa

from ..arrow import _types
from ..arrow._scalars import Rule
from ..errors import InvalidInputError
from ..protocol import _schema
from ..protocol._http import Json
from ..protocol._rows import RowSet
from ..reading import _stored
from ..reading._version import Endpoint, Version
from . import _columns, _draft, _storable, _unique, _update_columns
from ._draft import Change, Commit, CommitOptions
from ._files import Cursor
from ._sources import Source
from ._workers import Workers


class Alteration(TypedDict, total=False):
    path: Required[str]
    name: str
    nullable: bool
    data_type: pa.DataType


def _names(version: Version, path: str) -> list[str]:
    return [node["name"] for node in _schema.require(version.table_schema, path)]


def _retyped(field: pa.Field, names: Sequence[str], kind: pa.DataType) -> pa.Field:
    if not names:
        return field.with_type(kind)
    below = [
        _retyped(child, names[1:], kind) if child.name == names[0] else child
        for child in _types.children(field.type)
    ]
    return field.with_type(_types.with_children(field.type, below))


def _cast(change: Change, workers: Workers, casts: Mapping[str, pa.DataType]) -> Commit:
    """Writes the columns that hold those fields again."""
    base = change.base
    columns: dict[str, pa.Field] = {}
    for path, kind in casts.items():
        top, *below = _names(base, path)
        columns[top] = _retyped(columns.get(top, base.schema.field(top)), below, kind)
    schema = _schema.respelled(pa.schema(columns.values()), base.table_schema)
    nodes = {node["name"]: node for node in _schema.to_json(schema)["fields"]}
    fields = [nodes.get(node["name"], node) for node in _columns.fields_of(base)]

    keys = _unique.of_cast(base, schema)

    def share(part: Change) -> list[Json]:
        everything = RowSet(dict.fromkeys(part.base.view_by_fragment))
        batches = _stored.read(part.base, everything, schema, rule=Rule.CAST)
        return _columns.write_columns(part, Source(schema, batches))

    fragments = [each for written in workers.by_fragments(change, share) for each in written]
    return Commit(change.commit("merge", schema={"fields": fields}, fragments=fragments, keys=keys))


def _holding(version: Version, paths: Sequence[str]) -> pa.Schema:
    tops = dict.fromkeys(_names(version, path)[0] for path in paths)
    return version.file_schema(pa.schema(map(version.schema.field, tops)))


def _with_nulls(
    version: Version, paths: Sequence[str], batches: Iterable[pa.RecordBatch]
) -> Iterator[str]:
    wanted = {".".join(_names(version, path)): path for path in paths}
    for batch in batches:
        for _, path, values, _ in _storable.fields(batch, lambda _: True):
            if path in wanted and values.null_count:
                yield wanted[path]


def _require_no_nulls(version: Version, paths: Sequence[str]) -> None:
    if paths:
        everything = RowSet(dict.fromkeys(version.view_by_fragment))
        batches = _stored.read(version, everything, _holding(version, paths))
        for path in _with_nulls(version, paths, batches):
            raise InvalidInputError(
                f'field "{path}" has nulls, so it cannot be made non-nullable', {"field": path}
            )


def _fill_deleted_nulls(change: Change, paths: Sequence[str]) -> bool:
    """Lance decodes deleted rows too, and fails at a null in a required field. So fragments whose
    deleted rows hold one get those columns again, in a commit that changes no live value."""
    base = change.base
    schema = _holding(base, paths)
    fragment_ids = [
        i
        for i in base.view_by_fragment
        if base.fragment(i).num_deletions
        and any(_with_nulls(base, paths, _stored.physical(base, i, schema)))
    ]

    def filled(fragment_id: int) -> Iterator[pa.RecordBatch]:
        live = _stored.read(base, RowSet({fragment_id: None}), schema)
        return _columns.with_deleted_rows(base, fragment_id, Cursor(live))

    _update_columns.write_again(change, schema, fragment_ids, filled)
    return bool(fragment_ids)


def alter(
    endpoint: Endpoint, workers: Workers, alterations: Sequence[Alteration], options: CommitOptions
) -> Commit:
    """The daemon takes new types in one commit, and new names and nullability in another."""
    for alteration in alterations:
        unknown = alteration.keys() - Alteration.__annotations__.keys()
        if unknown or "path" not in alteration or len(alteration) < 2:
            raise InvalidInputError(
                f"an alteration has a path and a name, nullable or data_type, unlike {alteration}"
            )
    rename = {a["path"]: a["name"] for a in alterations if "name" in a}
    nullable = {a["path"]: a["nullable"] for a in alterations if "nullable" in a}
    casts = {a["path"]: a["data_type"] for a in alterations if "data_type" in a}
    tightened = [path for path, allowed in nullable.items() if not allowed]
    keys = {
        "rename": rename or None,
        "nullable": nullable or None,
        "nulls_checked": bool(tightened) or None,
    }

    def cast(change: Change) -> Commit:
        if rename or nullable:  # so that the second commit fails only in a race
            _require_no_nulls(change.base, tightened)
            Change(change.base, {}).check("project", **keys)
        return _cast(change, workers, casts)

    def project(change: Change) -> Commit:
        if tightened:
            _require_no_nulls(change.base, tightened)
            change.check("project", **keys)
            if _fill_deleted_nulls(change, tightened):
                return _draft.run(endpoint, options, project)
        return Commit(change.commit("project", **keys))

    if casts:
        done = _draft.run(endpoint, options, cast)
        if not rename and not nullable:
            return done
        options = options.copy()
        options.pop("conversions", None)
    return _draft.run(endpoint, options, project)

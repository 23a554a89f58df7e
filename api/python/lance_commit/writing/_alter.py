"""Changes the names, nullability and types of columns."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Required, TypedDict

import pyarrow as pa

from ..arrow import _types
from ..arrow._scalars import Rule
from ..errors import ConflictError, InvalidInputError
from ..protocol import _schema
from ..protocol._http import Json
from ..protocol._rows import RowSet
from ..reading import _stored
from ..reading._version import Endpoint, Version
from . import _columns, _redo, _storable, _unique, _update_columns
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


def _cast(
    change: Change, redo: _redo.Redo, workers: Workers, casts: Mapping[str, pa.DataType]
) -> Commit:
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

    def write(part: Change) -> dict[int, _redo.Written]:
        shares = workers.by_fragments(part, share)
        return _redo.paths_of([fragment for fragments in shares for fragment in fragments])

    files = redo.files(change, write)
    fragments = [_update_columns.with_file(base, i, file.path) for i, file in files.items()]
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


def _with_deleted_nulls(version: Version, paths: Sequence[str]) -> list[int]:
    schema = _holding(version, paths)
    return [
        i
        for i in version.view_by_fragment
        if version.fragment(i).num_deletions
        and any(_with_nulls(version, paths, _stored.physical(version, i, schema)))
    ]


def _fill_deleted_nulls(change: Change, paths: Sequence[str], fragment_ids: list[int]) -> None:
    """Lance decodes deleted rows too, and fails at a null in a required field. So fragments whose
    deleted rows hold one get those columns again, in a commit that changes no live value."""
    base = change.base
    schema = _holding(base, paths)

    def filled(fragment_id: int) -> Iterator[pa.RecordBatch]:
        live = _stored.read(base, RowSet({fragment_id: None}), schema)
        return _columns.with_deleted_rows(base, fragment_id, Cursor(live))

    _update_columns.write_again(change, schema, fragment_ids, filled)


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

    def cast(change: Change, redo: _redo.Redo) -> Commit:
        if (rename or nullable) and redo.is_first:  # so that the second commit fails only in a race
            _require_no_nulls(change.base, tightened)
            Change(change.base, {}).check("project", **keys)
        return _cast(change, redo, workers, casts)

    def search_for_nulls(part: Change) -> dict[int, _redo.Written]:
        """It writes no file, but need not be repeated for a fragment any more than that would."""
        _require_no_nulls(part.base, tightened)
        with_deleted_nulls[:] = _with_deleted_nulls(part.base, tightened)
        return {}

    def project(change: Change, redo: _redo.Redo) -> Commit:
        if tightened:
            redo.files(change, search_for_nulls)
        if with_deleted_nulls:
            change.check("project", **keys)
            try:
                _fill_deleted_nulls(change, tightened, with_deleted_nulls)
            except ConflictError:
                redo.forget()
                raise
            with_deleted_nulls.clear()
            return _redo.run(endpoint, options, _redo.mentioned_in(tightened), project)
        return Commit(change.commit("project", **keys))

    with_deleted_nulls: list[int] = []
    if casts:
        done = _redo.run(endpoint, options, _redo.mentioned_in(casts), cast)
        if not rename and not nullable:
            return done
        options = options.copy()
        options.pop("conversions", None)
    return _redo.run(endpoint, options, _redo.mentioned_in(tightened), project)

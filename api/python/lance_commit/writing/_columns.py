"""Adds and alters columns."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Required, TypedDict

import numpy as np
import pyarrow as pa

from ..arrow import _convert, _types
from ..errors import InvalidInputError
from ..filters import _sqltext
from ..protocol import _schema
from ..protocol._http import Json
from ..protocol._rows import RowSet, integers, offsets_of
from ..reading import _scan, _stored
from ..reading._scan import Selection
from ..reading._scanner import Scanner
from ..reading._version import Version
from . import _inputs
from ._draft import Change, Commit
from ._files import Cursor
from ._inputs import Data, Source
from ._insert import tracking
from ._matching import Matches
from ._update_columns import with_file
from ._workers import Workers


class Alteration(TypedDict, total=False):
    path: Required[str]
    name: str
    nullable: bool
    data_type: pa.DataType


def _fields(version: Version) -> list[Json]:
    return [_schema.as_request(node) for node in version.table_schema["fields"]]


def _with_deleted_rows(
    version: Version, fragment_id: int, cursor: Cursor
) -> Iterator[pa.RecordBatch]:
    """A fragment's share of the values. A deleted row repeats a neighbour's, as it may not be
    allowed a null."""
    fragment = version.fragment(fragment_id)
    if not fragment.num_deletions:
        yield from cursor.take(fragment.physical_rows)
        return
    live = _scan.addresses(version, Selection(None, RowSet({fragment_id: None})))
    repeats = np.diff(offsets_of(live), prepend=-1)
    repeats[-1] += fragment.physical_rows - repeats.sum()
    for batch in cursor.take(len(live)):
        places = np.repeat(np.arange(batch.num_rows), repeats[: batch.num_rows])
        yield from _stored.taken(pa.table(batch), places, batch.schema)
        repeats = repeats[batch.num_rows :]


def _write_columns(change: Change, source: Source) -> list[Json]:
    """Every fragment, with a file for its part of `source`, which has a row for each live row."""
    base, rows = change.base, _scan.count(change.base, Selection())
    schema = base.file_schema(source.schema)
    source = _inputs.checked(Source(schema, source.batches, rows))

    def exact() -> Iterator[pa.RecordBatch]:
        seen = 0
        for batch in _inputs.with_progress(source, base.endpoint.name):
            if (seen := seen + batch.num_rows) > rows:
                break
            yield batch
        if seen != rows:
            found = seen if seen < rows else "more"
            raise InvalidInputError(f"the table has {rows} rows, but the new columns have {found}")

    cursor, fragments = Cursor(exact()), []
    for fragment_id in base.view_by_fragment:
        file = change.files.write_one(schema, _with_deleted_rows(base, fragment_id, cursor))
        fragments.append(with_file(base, fragment_id, file.path))
    cursor.has_more()  # fails if rows are left over
    return fragments


@dataclass(frozen=True)
class NewColumns:
    """What a worker has written towards one commit."""

    fields: list[Json]
    fragments: list[Json]


def write_new(change: Change, source: Source) -> NewColumns:
    new = _schema.to_json(source.schema)["fields"]
    # The dry run has no files, and without them a column must be nullable.
    relaxed = [{**node, "nullable": True} for node in new]
    change.check("merge", schema={"fields": _fields(change.base) + relaxed})
    return NewColumns(new, _write_columns(change, source))


def add(change: Change, shares: Sequence[NewColumns], track: dict[str, str] | None) -> Commit:
    new = shares[0].fields
    for other in (share.fields for share in shares if share.fields != new):
        raise InvalidInputError(
            f"the new columns are {new} for some rows and {other} for others; "
            "return Arrow data, whose types do not depend on the values"
        )
    schema = {"fields": _fields(change.base) + new}
    fragments = [fragment for share in shares for fragment in share.fragments]
    return Commit(change.commit("merge", schema=schema, fragments=fragments, track=tracking(track)))


def add_nulls(change: Change, schema: pa.Schema, track: dict[str, str] | None) -> Commit:
    fields = _fields(change.base) + _schema.to_json(schema)["fields"]
    return Commit(change.commit("merge", schema={"fields": fields}, track=tracking(track)))


def from_sql(version: Version, expressions: Mapping[str, str]) -> Source:
    scanner = Scanner(version, expressions)
    return Source(scanner.projected_schema, scanner.to_batches())


def from_function(
    version: Version,
    function: Callable[[pa.RecordBatch], Data],
    read_columns: Sequence[str] | None,
    batch_size: int | None,
) -> Source:
    scanner = Scanner(version, read_columns, batch_size=batch_size, blob_handling="all_binary")

    def results() -> Iterator[pa.Table]:
        batches, schema = scanner.to_batches(), scanner.projected_schema
        first = next(batches, None) or pa.RecordBatch.from_pylist([], schema)
        known = None
        for batch in (b for part in ([first], batches) for b in part):
            result = _inputs.standalone(function(batch), known).read_all()
            check_length(result, batch)
            known = result.schema
            yield result

    return _inputs.standalone(results())


def check_length(result: pa.Table, batch: pa.RecordBatch) -> None:
    if len(result) != len(batch):
        raise InvalidInputError(f"the function returned {len(result)} rows for {len(batch)}")


def from_join(version: Version, matches: Matches, schema: pa.Schema) -> Source:
    """The input's columns `schema` for each row of the table, null where none matches."""
    matches.require_unique()
    everything = _scan.addresses(version, Selection())
    chosen = np.full(len(everything), -1)
    chosen[np.searchsorted(everything, matches.addresses)] = matches.positions
    values = matches.source.select(schema.names)
    return Source(schema, _stored.taken(values, integers(chosen), version.file_schema(schema)))


def _retyped(field: pa.Field, names: Sequence[str], kind: pa.DataType) -> pa.Field:
    if not names:
        return field.with_type(kind)
    below = [
        _retyped(child, names[1:], kind) if child.name == names[0] else child
        for child in _types.children(field.type)
    ]
    return field.with_type(_types.with_children(field.type, below))


def _cast(
    change: Change, workers: Workers, fields: list[Json], casts: Mapping[str, pa.DataType]
) -> list[Json]:
    """Changes `fields` to the new types, and writes the columns that hold them again."""
    base = change.base
    columns: dict[str, pa.Field] = {}
    for path, kind in casts.items():
        top, *below = (node["name"] for node in _schema.require(base.table_schema, path))
        columns[top] = _retyped(columns.get(top, base.schema.field(top)), below, kind)
    schema = pa.schema(columns.values())
    nodes = {node["name"]: node for node in _schema.to_json(schema)["fields"]}
    fields[:] = [nodes.get(node["name"], node) for node in fields]

    def share(part: Change) -> list[Json]:
        everything = RowSet(dict.fromkeys(part.base.view_by_fragment))
        return _write_columns(part, Source(schema, _stored.read(part.base, everything, schema)))

    return [fragment for written in workers.by_fragments(change, share) for fragment in written]


def _require_no_nulls(version: Version, path: str) -> None:
    names = [node["name"] for node in _schema.require(version.table_schema, path)]
    for batch in Scanner(version, {"top": _sqltext.quote(names[:1])}).to_batches():
        values = batch["top"]
        for name in names[1:]:
            present = _convert.roomy(pa.table({"": values}))[0].drop_null().combine_chunks()
            values = present.field(name) if pa.types.is_struct(present.type) else present.flatten()
        if values.null_count:
            raise InvalidInputError(
                f'field "{path}" has nulls, so it cannot be made non-nullable', {"field": path}
            )


def alter(change: Change, workers: Workers, alterations: Sequence[Alteration]) -> Commit:
    for alteration in alterations:
        unknown = alteration.keys() - Alteration.__annotations__.keys()
        if unknown or "path" not in alteration or len(alteration) < 2:
            raise InvalidInputError(
                f"an alteration has a path and a name, nullable or data_type, unlike {alteration}"
            )
    rename = {a["path"]: a["name"] for a in alterations if "name" in a}
    nullable = {a["path"]: a["nullable"] for a in alterations if "nullable" in a}
    casts = {a["path"]: a["data_type"] for a in alterations if "data_type" in a}
    if casts and (rename or nullable):
        raise InvalidInputError("change types in one call, and names and nullability in another")
    if casts:
        fields = _fields(change.base)
        fragments = _cast(change, workers, fields, casts)
        return Commit(change.commit("merge", schema={"fields": fields}, fragments=fragments))
    tightened = [path for path, allowed in nullable.items() if not allowed]
    for path in tightened:
        _require_no_nulls(change.base, path)
    keys = {"rename": rename or None, "nullable": nullable or None}
    return Commit(change.commit("project", nulls_checked=bool(tightened) or None, **keys))

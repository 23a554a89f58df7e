"""Adds columns, and members to structs."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..arrow import _convert, _types
from ..errors import InvalidInputError
from ..protocol import _schema
from ..protocol._http import Json
from ..protocol._rows import RowSet, integers, offsets_of
from ..reading import _scan, _stored
from ..reading._scan import Selection
from ..reading._scanner import Scanner
from ..reading._version import Endpoint, Version
from . import _inputs, _redo
from ._draft import Change, Commit, CommitOptions
from ._files import Cursor, in_parallel
from ._insert import tracking
from ._matching import Matches
from ._sources import Data, Source
from ._update_columns import with_file

# Small fragments are written side by side, as each file costs a round trip to an object store.
_SMALL_FRAGMENT_ROWS = 8192
_WAITING_FRAGMENTS_MAX = 64
_WAITING_BYTES_MAX = 64 << 20


def fields_of(version: Version) -> list[Json]:
    return [_schema.as_request(node) for node in version.table_schema["fields"]]


def _extended(old: list[Json], new: list[Json]) -> list[Json]:
    """A new struct, or list of structs, with the name of an old one brings members for it."""
    added = {node["name"]: node for node in new}
    fields = []
    for node in old:
        more = added.get(node["name"], {})
        if "children" in more and "children" in node and _nests_alike(node, more):
            below = added.pop(node["name"])["children"]
            if node["type"] != "struct":  # producers differ in their names for a list's item
                below = [{**below[0], "name": node["children"][0]["name"]}]
            fields.append({**node, "children": _extended(node["children"], below)})
        else:
            fields.append(node)
    return fields + [node for node in new if node["name"] in added]


def _next_fields(version: Version, new: list[Json]) -> list[Json]:
    old, storage = fields_of(version), version.info["data_storage_version"]
    fields = _extended(old, new)
    # pylance refuses this too, and stock clients must be able to read the table.
    if fields[: len(old)] != old and storage in ("0.1", "2.0", "2.1"):
        raise InvalidInputError(
            f"a struct gets new members only in data storage version 2.2 or later, not {storage}"
        )
    return fields


def _nests_alike(old: Json, new: Json) -> bool:
    kinds = {node["type"].removeprefix("large_").removesuffix(".struct") for node in (old, new)}
    return kinds in ({"struct"}, {"list"})


def _relaxed(node: Json) -> Json:
    inner = node.get("children") if _nests_alike(node, node) else None
    return {**node, "nullable": True} | ({"children": [*map(_relaxed, inner)]} if inner else {})


def with_deleted_rows(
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


def write_columns(change: Change, source: Source) -> list[Json]:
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

    def write(fragment: tuple[int, Iterable[pa.RecordBatch]]) -> Json:
        fragment_id, batches = fragment
        return with_file(base, fragment_id, change.files.write_one(schema, batches).path)

    cursor, fragments = Cursor(exact()), []
    waiting: list[tuple[int, Iterable[pa.RecordBatch]]] = []
    waiting_bytes = 0
    for fragment_id in base.view_by_fragment:
        batches = with_deleted_rows(base, fragment_id, cursor)
        if base.fragment(fragment_id).physical_rows > _SMALL_FRAGMENT_ROWS:
            fragments.append(write((fragment_id, batches)))
            continue
        waiting.append((fragment_id, held := list(batches)))
        waiting_bytes += sum(batch.nbytes for batch in held)
        if len(waiting) == _WAITING_FRAGMENTS_MAX or waiting_bytes > _WAITING_BYTES_MAX:
            fragments += in_parallel(write, waiting)
            waiting, waiting_bytes = [], 0
    cursor.has_more()  # fails if rows are left over
    return fragments + in_parallel(write, waiting)


@dataclass(frozen=True)
class NewColumns:
    """What a worker has written towards one commit."""

    fields: list[Json]
    fragments: list[Json]
    schema: pa.Schema  # of the values, as they came


def _require_same_shape(old: pa.Array, new: pa.Array, path: str) -> None:
    """Lance stores new members apart from the old ones, and joins them by position."""
    if _types.is_list(old.type) and _types.is_list(new.type):
        if not pc.list_value_length(old).equals(pc.list_value_length(new)):
            raise InvalidInputError(
                f'field "{path}": new members need lists as long as the table\'s', {"field": path}
            )
        _require_same_shape(_convert.items_of(old), _convert.items_of(new), path)
    elif pa.types.is_struct(old.type) and pa.types.is_struct(new.type):
        revived = pc.and_(old.is_null(), new.is_valid()).true_count
        for member in (m.name for m in old.type if revived and not m.nullable):
            raise InvalidInputError(
                f'field "{path}": where it is null it can get no values, as "{member}" is required',
                {"field": path},
            )
        given = dict(zip(new.type.names, new.flatten(), strict=True))
        for name, values in zip(old.type.names, old.flatten(), strict=True):
            if name in given:
                _require_same_shape(values, given[name], f"{path}.{name}")


def _aligned(version: Version, source: Source) -> Source:
    """Reading it fails at members that do not line up with the struct that they are for."""
    shared = pa.schema(
        _types.roomy_field(f) for f in version.schema if f.name in source.schema.names
    )
    if not shared.names:
        return source

    def batches() -> Iterator[pa.RecordBatch]:
        stored = Cursor(
            _stored.read(version, RowSet(dict.fromkeys(version.view_by_fragment)), shared)
        )
        for batch in source.batches:
            old = pa.Table.from_batches(stored.take(batch.num_rows), shared)
            new = _convert.roomy(pa.table(batch.select(shared.names)))
            for name in shared.names if len(old) == len(new) else ():
                _require_same_shape(old[name].combine_chunks(), new[name].combine_chunks(), name)
            yield batch

    return replace(source, batches=batches())


def write_new(change: Change, source: Source) -> NewColumns:
    given = source.schema
    # A struct that gets members stays as nullable as it is.
    source = replace(source, schema=_schema.fit(source.schema, change.base.table_schema))
    new = _schema.to_json(source.schema)["fields"]
    # The dry run has no files, and without them a column must be nullable.
    relaxed = list(map(_relaxed, new))
    change.check("merge", schema={"fields": _next_fields(change.base, relaxed)})
    return NewColumns(new, write_columns(change, _aligned(change.base, source)), given)


def add(change: Change, shares: Sequence[NewColumns], track: dict[str, str] | None) -> Commit:
    new = shares[0].fields
    for other in (share.fields for share in shares if share.fields != new):
        raise InvalidInputError(
            f"the new columns are {new} for some rows and {other} for others; "
            "return Arrow data, whose types do not depend on the values"
        )
    schema = {"fields": _next_fields(change.base, new)}
    fragments = [fragment for share in shares for fragment in share.fragments]
    return Commit(change.commit("merge", schema=schema, fragments=fragments, track=tracking(track)))


def add_computed(
    endpoint: Endpoint,
    options: CommitOptions,
    reads: _redo.Reads | None,
    compute: Callable[[Change, pa.Schema | None], Sequence[NewColumns]],
    track: dict[str, str] | None,
) -> Commit:
    """`compute` writes the files of its base's fragments. If others have been written before, it
    is told their values' schema."""
    first: list[NewColumns] = []

    def write(part: Change) -> dict[int, _redo.Written]:
        if part.base.fragment_ids is None:
            first.clear()
        shares = compute(part, first[0].schema if first else None)
        first[:] = [replace(share, fragments=[]) for share in (*first, *shares)]
        return _redo.paths_of([fragment for share in shares for fragment in share.fragments])

    def work(change: Change, redo: _redo.Redo) -> Commit:
        files = redo.files(change, write)
        fragments = [with_file(change.base, i, file.path) for i, file in files.items()]
        return add(change, [*first, replace(first[0], fragments=fragments)], track)

    def reads_or_extends(name: str) -> bool:
        return reads is None or reads(name) or name in first[0].schema.names

    return _redo.run(endpoint, options, reads and reads_or_extends, work)


def add_nulls(change: Change, schema: pa.Schema, track: dict[str, str] | None) -> Commit:
    fields = _next_fields(change.base, _schema.to_json(schema)["fields"])
    return Commit(change.commit("merge", schema={"fields": fields}, track=tracking(track)))


def from_sql(version: Version, expressions: Mapping[str, str]) -> Source:
    scanner = Scanner(version, expressions)
    return Source(scanner.projected_schema, scanner.to_batches())


def from_function(
    version: Version,
    function: Callable[[pa.RecordBatch], Data],
    read_columns: Sequence[str] | None,
    batch_size: int | None,
    known_schema: pa.Schema | None = None,
) -> Source:
    scanner = Scanner(version, read_columns, batch_size=batch_size, blob_handling="all_binary")

    def results() -> Iterator[pa.Table]:
        batches, schema = scanner.to_batches(), scanner.projected_schema
        first = next(batches, None) or pa.RecordBatch.from_pylist([], schema)
        known = known_schema or getattr(function, "output_schema", None)  # of pylance's batch_udf
        for batch in (b for part in ([first], batches) for b in part):
            values = function(batch)
            source = _inputs.like(values, known) if known else _inputs.standalone(values)
            result = source.read_all()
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

"""Gives rows new values by rewriting those columns of their fragments. No row moves."""

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from ..arrow import _convert, _types
from ..protocol import _schema
from ..protocol._http import Json
from ..protocol._rows import Integers, RowSet, by_fragment, integers, offsets_of
from ..reading import _stored
from ..reading._version import Version
from . import _claims, _structs, _unique
from ._draft import Change, Commit
from ._files import Cursor, in_parallel
from ._matching import Keys, Matches
from ._update_rows import field_ids, invalidation, require_columns
from ._workers import Workers


def with_file(version: Version, fragment_id: int, path: str) -> Json:
    """The fragment with one more file, which supersedes the same columns in the others."""
    fragment: Json = version.fragment(fragment_id).metadata.to_json()
    fragment["files"].append({"path": path})
    return fragment


def write_again(
    change: Change,
    schema: pa.Schema,
    fragment_ids: Sequence[int],
    physical_rows: Callable[[int], Iterable[pa.RecordBatch]],
) -> Commit:
    """Commits new files for those columns and fragments, in which no live value differs."""
    base = change.base
    if not fragment_ids:
        return Commit(base.number)

    def rewrite(fragment_id: int) -> Json:
        file = change.files.write_one(schema, physical_rows(fragment_id))
        return with_file(base, fragment_id, file.path)

    version = change.commit(
        "update",
        update_mode="rewrite_columns",
        schema=_schema.to_json(schema),
        updated_fragments=in_parallel(rewrite, fragment_ids),
        updated_fragment_offsets={str(fragment_id): [] for fragment_id in fragment_ids},
        fields_modified=field_ids(base, schema.names),
        keys=_unique.unchanged(base, schema.names),
    )
    return Commit(version)


def _patched(
    version: Version,
    addresses: Integers,
    values: pa.Table,
    positions: Integers,
    schema: pa.Schema,
) -> Iterator[pa.RecordBatch]:
    """One fragment's columns, with the rows of `values` at `positions` put at `addresses`."""
    fragment_id, offsets = int(addresses[0] >> 32), offsets_of(addresses)
    if len(offsets) == version.fragment(fragment_id).physical_rows:
        yield from _structs.overlaid(version, addresses, values, positions, schema)
        return
    new = Cursor(_structs.overlaid(version, addresses, values, positions, schema))
    start = 0
    for old in _stored.physical(version, fragment_id, schema):
        low, high = np.searchsorted(offsets, [start, start + old.num_rows])
        if low == high:
            yield old
        else:
            choice = np.arange(old.num_rows)
            choice[offsets[low:high] - start] = old.num_rows + np.arange(high - low)
            both = [old, *new.take(int(high - low))]
            yield from pa.Table.from_batches(both).take(choice).to_batches()
        start += old.num_rows


@dataclass(frozen=True)
class Patch:
    """What a worker has written towards one commit."""

    fragments: list[Json]
    offsets: Json
    rows: int
    # If it writes a column of a unique key: the rows' new keys, and their addresses.
    keys: Sequence[pa.RecordBatch] = ()
    addresses: Sequence[Integers] = ()


def write(
    change: Change, addresses: Integers, values: pa.Table, positions: Integers, given: pa.Schema
) -> Patch:
    """Puts the rows of `values` at `positions` in the live rows at the ascending `addresses`.
    `given` has the layouts in which the caller gave them."""
    base = change.base
    require_columns(base, given)
    schema = base.file_schema(_structs.widened(given, base.schema))
    roomy = _types.map_types(schema, _types.roomy_layout)

    def rewrite(part: tuple[int, slice]) -> Json:
        fragment_id, run = part
        batches = _patched(base, addresses[run], values, positions[run], roomy)
        file = change.files.write_one(schema, _convert.convert(batches, schema))
        return with_file(base, fragment_id, file.path)

    fragments = in_parallel(rewrite, by_fragment(addresses))
    patch = Patch(fragments, RowSet.of(addresses).to_json(), len(addresses))
    if not (columns := _unique.columns_of(_unique.rules_on(base, given.names))):
        return patch
    key_schema = _types.map_types(pa.schema(map(base.schema.field, columns)), _types.roomy_layout)
    keys = list(_structs.overlaid(base, addresses, values, positions, key_schema))
    return replace(patch, keys=keys, addresses=[addresses])


def commit(
    change: Change,
    patches: Sequence[Patch],
    given: pa.Schema,
    computed_from: int | None,
    invalidate: Sequence[str] = (),
) -> Commit:
    base, rows = change.base, sum(patch.rows for patch in patches)
    if not rows:
        return Commit(base.number)
    keys = [batch for patch in patches for batch in patch.keys]
    leaving = np.concatenate([integers([]), *(a for patch in patches for a in patch.addresses)])
    rules = _unique.rules_on(base, given.names)
    send = functools.partial(
        change.commit,
        "update",
        update_mode="rewrite_columns",
        schema=_schema.to_json(_types.map_types(given, _types.without_view)),
        updated_fragments=[fragment for patch in patches for fragment in patch.fragments],
        updated_fragment_offsets={i: o for patch in patches for i, o in patch.offsets.items()},
        fields_modified=field_ids(base, given.names),
        written_fields=_structs.supplied(given, base.schema),
        computed_from=computed_from if computed_from != base.number else None,
        invalidate=invalidation(invalidate),
    )
    claims = [_unique.against(base, rule, keys, leaving) for rule in rules]
    version = _claims.commit(base, claims, lambda listed: send(keys=listed))
    return Commit(version, rows_updated=rows)


def update(
    change: Change,
    workers: Workers,
    held: Any,
    keys: Keys,
    given: pa.Schema,
    invalidate: Sequence[str],
    computed_from: int | None,
) -> Commit:
    """Writes the columns `given` of the input to the rows that match."""

    def share(part: Change, matches: Matches) -> Patch:
        matches.require_unique()
        values = matches.source.select(given.names)
        return write(part, matches.addresses, values, matches.positions, given)

    patches = workers.join(change, held, keys, share)
    return commit(change, patches, given, computed_from, invalidate)

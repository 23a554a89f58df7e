"""Gives rows new values by rewriting those columns of their fragments. No row moves."""

import functools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from ..arrow import _convert, _types
from ..protocol import _schema
from ..protocol._http import Json
from ..protocol._rows import Integers, RowSet, by_fragment, integers, offsets_of
from ..reading import _stored
from ..reading._version import Version
from . import _claims, _redo, _structs, _unique
from ._draft import Change, Commit, CommitOptions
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


def write(
    change: Change, addresses: Integers, values: pa.Table, positions: Integers, given: pa.Schema
) -> dict[int, _redo.Written]:
    """Puts the rows of `values` at `positions` in the live rows at the ascending `addresses`.
    `given` has the layouts in which the caller gave them."""
    base = change.base
    require_columns(base, given)
    schema = base.file_schema(_structs.widened(given, base.schema))
    roomy = _types.map_types(schema, _types.roomy_layout)
    columns = _unique.columns_of(_unique.rules_on(base, given.names))
    key_schema = _types.map_types(pa.schema(map(base.schema.field, columns)), _types.roomy_layout)

    def rewrite(part: tuple[int, slice]) -> tuple[int, _redo.Written]:
        fragment_id, run = part
        batches = _patched(base, addresses[run], values, positions[run], roomy)
        file = change.files.write_one(schema, _convert.convert(batches, schema))
        if not key_schema.names:
            return fragment_id, _redo.Written(file.path, addresses[run])
        keys = _structs.overlaid(base, addresses[run], values, positions[run], key_schema)
        return fragment_id, _redo.Written(file.path, addresses[run], list(keys))

    return dict(in_parallel(rewrite, by_fragment(addresses)))


def addresses_in(files: Mapping[int, _redo.Written]) -> Integers:
    parts = (file.addresses for file in files.values() if file.addresses is not None)
    return np.concatenate([integers([]), *parts])


def commit(
    change: Change,
    files: Mapping[int, _redo.Written],
    addresses: Integers,
    given: pa.Schema,
    computed_from: int | None,
    invalidate: Sequence[str] = (),
) -> Commit:
    """`addresses` are those of the files' new values whose rows are still live."""
    base, rows = change.base, len(addresses)
    if not rows:
        return Commit(base.number)
    written = RowSet.of(addresses)
    unused = replace(change.files, written=[])
    for fragment_id in files.keys() - written.fragments.keys():
        unused.note_data_file(files[fragment_id].path)
    keys = [batch for file in files.values() for batch in file.keys]
    rules = _unique.rules_on(base, given.names)
    send = functools.partial(
        change.commit,
        "update",
        update_mode="rewrite_columns",
        schema=_schema.to_json(_types.map_types(given, _types.without_view)),
        updated_fragments=[with_file(base, i, files[i].path) for i in written.fragments],
        updated_fragment_offsets=written.to_json(),
        fields_modified=field_ids(base, given.names),
        written_fields=_structs.supplied(given, base.schema),
        computed_from=computed_from if computed_from != base.number else None,
        invalidate=invalidation(invalidate),
    )
    claims = [_unique.against(base, rule, keys, addresses) for rule in rules]
    version = _claims.commit(base, claims, lambda listed: send(keys=listed))
    unused.discard()
    return Commit(version, rows_updated=rows)


def update(
    first: Version,
    options: CommitOptions,
    workers: Workers,
    held: Any,
    keys: Keys,
    given: pa.Schema,
    invalidate: Sequence[str],
    computed_from: int | None,
) -> Commit:
    """Writes the columns `given` of the input to the rows that match."""

    def share(part: Change, matches: Matches) -> dict[int, _redo.Written]:
        matches.require_unique()
        values = matches.source.select(given.names)
        return write(part, matches.addresses, values, matches.positions, given)

    def write_all(part: Change) -> dict[int, _redo.Written]:
        shares = workers.join(part, held, keys, share)
        return {i: file for files in shares for i, file in files.items()}

    def work(change: Change, redo: _redo.Redo) -> Commit:
        files = redo.files(change, write_all)
        addresses = addresses_in(files)
        if can_keep_files and change.base is not first:
            # A row that has moved since has been matched again, in its new fragment.
            addresses = change.base.live(addresses).addresses()
        return commit(change, files, addresses, given, computed_from, invalidate)

    # An address whose row has gone is an error, which matching all of them again reports.
    can_keep_files = not keys.by_address and first.info["data_storage_version"] != "0.1"
    reads = _redo.mentioned_in([*keys.stored, *given.names]) if can_keep_files else None
    return _redo.run(first.endpoint, options, reads, work, first)

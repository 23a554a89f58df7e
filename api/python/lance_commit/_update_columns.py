"""Gives rows new values by rewriting those columns of their fragments. No row moves."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from . import _convert, _schema, _stored, _types
from ._draft import Change, Commit
from ._files import in_parallel
from ._http import Json
from ._rows import Integers, RowSet, by_fragment, integers, offsets_of
from ._update_rows import field_ids, invalidation
from ._version import Version
from .errors import ConflictError, InvalidInputError


def with_file(version: Version, fragment_id: int, path: str) -> Json:
    """The fragment with one more file, which supersedes the same columns in the others."""
    fragment: Json = version.fragment(fragment_id).metadata.to_json()
    fragment["files"].append({"path": path})
    return fragment


def _patched(
    version: Version, fragment_id: int, offsets: Integers, values: pa.Table, positions: Integers
) -> Iterator[pa.RecordBatch]:
    """The fragment's columns, with the rows of `values` at `positions` put at `offsets`."""
    schema = _types.map_types(values.schema, _types.roomy_layout)
    if len(offsets) == version.fragment(fragment_id).physical_rows:
        yield from _stored.taken(values, positions, schema)
        return
    start = 0
    for old in _stored.physical(version, fragment_id, schema):
        low, high = np.searchsorted(offsets, [start, start + old.num_rows])
        if low == high:
            yield old
        else:
            choice = np.arange(old.num_rows)
            choice[offsets[low:high] - start] = old.num_rows + np.arange(high - low)
            both = [old, *_stored.take(values, positions[low:high]).to_batches()]
            yield from pa.Table.from_batches(both).take(choice).to_batches()
        start += old.num_rows


def write(
    change: Change,
    addresses: Integers,
    values: pa.Table,
    positions: Integers,
    invalidate: Sequence[str] = (),
    computed_from: int | None = None,
) -> Commit:
    """Commits the rows of `values` at `positions` to the live rows at the ascending `addresses`."""
    base = change.base
    if not len(addresses):
        return Commit(base.number)
    schema = base.file_schema(values.schema)

    def rewrite(part: tuple[int, slice]) -> Json:
        fragment_id, run = part
        batches = _patched(base, fragment_id, offsets_of(addresses[run]), values, positions[run])
        file = change.files.write_one(schema, _convert.convert(batches, schema))
        return with_file(base, fragment_id, file.path)

    version = change.commit(
        "update",
        update_mode="rewrite_columns",
        schema=_schema.to_json(values.schema),
        updated_fragments=in_parallel(rewrite, by_fragment(addresses)),
        updated_fragment_offsets=RowSet.of(addresses).to_json(),
        fields_modified=field_ids(base, schema.names),
        written_fields=[_schema.spell([name]) for name in schema.names],
        invalidate=invalidation(invalidate),
        computed_from=computed_from if computed_from != base.number else None,
    )
    return Commit(version, rows_updated=len(addresses))


def _live(version: Version, addresses: Integers) -> Integers:
    found = [integers([])]
    for fragment_id, run in by_fragment(addresses):
        if fragment_id not in version.view_by_fragment:
            continue
        fragment = version.fragment(fragment_id)
        inside = addresses[run][offsets_of(addresses[run]) < fragment.physical_rows]
        if fragment.num_deletions:
            live = fragment.to_table(columns=[], with_row_address=True)["_rowaddr"]
            inside = inside[np.isin(inside, integers(live))]
        found.append(inside)
    return np.concatenate(found)


def locate(version: Version, given: pa.ChunkedArray) -> tuple[Integers, Integers]:
    """The addresses in ascending order, and where each was. All must be live rows."""
    if given.null_count or not pa.types.is_integer(given.type):
        raise InvalidInputError("_rowaddr must hold integers, and no nulls")
    positions = np.argsort(integers(given), kind="stable")
    addresses = integers(given)[positions]
    for repeated in addresses[1:][np.diff(addresses) == 0][:1]:
        raise InvalidInputError(f"the input has _rowaddr {repeated} more than once")
    if len(live := _live(version, addresses)) < len(addresses):
        raise ConflictError(
            f"version {version.number} has no row at _rowaddr {np.setdiff1d(addresses, live)[0]}: "
            "it was deleted or has moved. Read the addresses again, or match on a key"
        )
    return addresses, positions

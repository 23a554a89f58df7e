"""Commits that delete rows, or move them to new fragments with new values."""

import itertools
import json
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pyarrow as pa
from lance.fragment import RowIdSequence

from . import _filters, _inputs, _scan, _schema, _sqltext, _stored
from ._draft import Change, Commit
from ._files import DataFile, in_parallel
from ._filters import Filter
from ._http import Json
from ._inputs import Source
from ._rows import Integers, RowSet, integers
from ._version import Version
from .errors import InvalidInputError


def invalidation(fields: Sequence[str]) -> list[Json] | None:
    return [{"field": field, "rows": "written"} for field in fields] or None


def field_ids(version: Version, names: Iterable[str]) -> list[int]:
    nodes = [_schema.require(version.table_schema, name)[-1] for name in names]
    return [field_id for field_id, _ in _schema.paths(nodes)]


def new_fragment(file: DataFile) -> Json:
    return {"files": [{"path": file.path}], "physical_rows": file.rows}


def remove(change: Change, rows: RowSet) -> tuple[list[Json], list[int]]:
    """Writes deletion files. Gives the fragments that keep some rows, and the ids of the others."""

    def remove_from(fragment_id: int) -> Json | None:
        offsets = rows.fragments[fragment_id]
        left = None if offsets is None else change.base.fragment(fragment_id).delete_rows(offsets)
        if left is None:
            return None
        if left.deletion_file and (path := left.deletion_file.path(fragment_id)):
            change.files.written.append(path)
        return left.to_json()

    results = dict(zip(rows.fragments, in_parallel(remove_from, rows.fragments), strict=True))
    return [f for f in results.values() if f], [i for i, f in results.items() if f is None]


def write_moved(change: Change, addresses: Integers, source: Source) -> list[Json]:
    """The new fragments for the rows at `addresses`, whose new values `source` has in order."""
    files = change.files.write(source.schema, _inputs.with_progress(source, change.endpoint.name))
    fragments = [new_fragment(file) for file in files]
    if files and change.base.info["stable_row_ids"]:
        schema = pa.schema([("_rowid", pa.uint64())])
        batches = _stored.read(change.base, RowSet.of(addresses), schema)
        row_ids = pa.Table.from_batches(batches, schema)[0]
        starts = itertools.accumulate((file.rows for file in files), initial=0)
        for fragment, file, start in zip(fragments, files, starts, strict=False):
            sequence = RowIdSequence(row_ids.slice(start, file.rows))
            fragment["row_id_meta"] = json.loads(sequence.to_inline_metadata().json())
    return fragments


def commit_update(
    change: Change,
    moved: Integers,
    deleted: Integers,
    new_fragments: list[Json],
    written: Sequence[str],
    **keys: object,
) -> Commit:
    """The new fragments hold the `moved` rows in that order, and then any inserted ones."""
    inserted = sum(fragment["physical_rows"] for fragment in new_fragments) - len(moved)
    if not new_fragments and not len(deleted):
        return Commit(change.base.number)
    updated, removed = remove(change, RowSet.of(np.concatenate([moved, deleted])))
    sources = [{"fragment_id": int(i), "rows": r} for i, r in RowSet.of(moved).to_json().items()]
    version = change.commit(
        "update",
        update_mode="rewrite_rows",
        updated_fragments=updated,
        removed_fragment_ids=removed,
        new_fragments=new_fragments,
        fields_for_preserving_frag_bitmap=field_ids(change.base, written),
        written_fields=[_schema.spell([name]) for name in written],
        source_rows=sources + ([{"inserted": inserted}] if inserted else []),
        **keys,
    )
    return Commit(version, inserted, len(moved), len(deleted))


def delete(change: Change, condition: "Filter") -> Commit:
    if condition is None:
        raise InvalidInputError('delete needs a filter; "true" deletes every row')
    addresses = _scan.addresses(change.base, _filters.select(change.base, condition))
    if not len(addresses):
        return Commit(change.base.number)
    updated, removed = remove(change, RowSet.of(addresses))
    version = change.commit(
        "delete",
        updated_fragments=updated,
        deleted_fragment_ids=removed,
        predicate=condition if isinstance(condition, str) else None,
    )
    return Commit(version, rows_deleted=len(addresses))


def update(
    change: Change, values: Mapping[str, str], where: "Filter | None", invalidate: Sequence[str]
) -> Commit:
    base = change.base
    if not values:
        raise InvalidInputError("update needs at least one column")
    for name, sql in values.items():
        if name not in base.schema.names or not isinstance(sql, str) or _sqltext.called_fields(sql):
            raise InvalidInputError(
                f"update takes top-level columns of the table with SQL text that does not call "
                f"is_assigned, not {name!r}: {sql!r}",
                {"field": name},
            )
    schema = base.file_schema(base.schema)
    declared = _schema.to_json(schema)
    change.check("update", schema=declared)
    addresses = _scan.addresses(base, _filters.select(base, where))
    rows = _stored.read(base, RowSet.of(addresses), schema, values)
    fragments = write_moved(
        change, addresses, _inputs.checked(Source(schema, rows, len(addresses)))
    )
    return commit_update(
        change,
        addresses,
        integers([]),
        fragments,
        list(values),
        schema=declared,
        invalidate=invalidation(invalidate),
    )

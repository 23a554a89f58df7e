"""Commits that delete rows, or move them to new fragments with new values."""

import itertools
import json
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pyarrow as pa
from lance.fragment import RowIdSequence

from ..arrow._scalars import Rule
from ..errors import InvalidInputError
from ..filters import _sqltext
from ..protocol import _schema
from ..protocol._http import Json
from ..protocol._rows import Integers, RowSet, integers
from ..reading import _scan, _selection, _stored
from ..reading._selection import Filter
from ..reading._version import Version
from . import _claims, _inputs, _unique
from ._claims import Claim
from ._draft import Change, Commit
from ._files import DataFile, in_parallel
from ._sources import Source
from ._unique import Tap
from ._workers import Workers

_SENT_FRAGMENTS_MAX = 256
_SENT_ROWS_MAX = 250_000


@dataclass
class Edit:
    """What some workers have written towards one commit."""

    deleted_rows: list[tuple[str, Json]] = field(default_factory=list)  # by fragment id
    updated_fragments: list[Json] = field(default_factory=list)
    removed_fragment_ids: list[int] = field(default_factory=list)
    new_fragments: list[Json] = field(default_factory=list)
    source_rows: list[Json] = field(default_factory=list)
    # The key columns of the new fragments' rows, and the addresses of the rows that go. These are
    # kept only as far as a claim needs them.
    inserted_keys: list[pa.RecordBatch] = field(default_factory=list)
    moved_keys: list[pa.RecordBatch] = field(default_factory=list)
    leaving: list[Integers] = field(default_factory=list)
    inserted: int = 0
    moved: int = 0
    deleted: int = 0

    @classmethod
    def joined(cls, edits: Iterable[Self]) -> Self:
        total = cls()
        for edit in edits:
            for name, value in vars(edit).items():
                vars(total)[name] += value
        return total


def invalidation(fields: Sequence[str]) -> list[Json] | None:
    return [{"field": field, "rows": "written"} for field in fields] or None


def field_ids(version: Version, names: Iterable[str]) -> list[int]:
    nodes = [_schema.require(version.table_schema, name)[-1] for name in names]
    return [field_id for field_id, _ in _schema.paths(nodes)]


def require_columns(version: Version, given: pa.Schema) -> None:
    """A column can be dropped or renamed between two attempts at a commit."""
    for name in given.names:
        _schema.require(version.table_schema, _schema.spell([name]))


def new_fragment(file: DataFile) -> Json:
    return {"files": [{"path": file.path}], "physical_rows": file.rows}


def _remove(change: Change, addresses: Integers) -> Edit:
    """The daemon writes deletion files faster than it checks ours, but other commits wait for it.
    So a large removal, or one share of many, writes its own."""
    named = RowSet.of(addresses)
    rows, is_whole = named.fragments, change.base.fragment_ids is None
    if is_whole and len(rows) <= _SENT_FRAGMENTS_MAX and len(addresses) <= _SENT_ROWS_MAX:
        return Edit(deleted_rows=list(named.to_json().items()))

    def remove_from(fragment_id: int) -> Json | None:
        left = change.base.fragment(fragment_id).delete_rows(rows[fragment_id] or ())
        if left is None:
            return None
        if left.deletion_file and (path := left.deletion_file.path(fragment_id)):
            change.files.written.append(path)
        return left.to_json()

    results = dict(zip(rows, in_parallel(remove_from, rows), strict=True))
    return Edit(
        updated_fragments=[left for left in results.values() if left],
        removed_fragment_ids=[i for i, left in results.items() if left is None],
    )


def _write_moved(change: Change, addresses: Integers, source: Source) -> list[Json]:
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


def move(
    change: Change,
    moved: Integers,
    values: Source,
    deleted: Integers,
    keys: Sequence[str] = (),
    new: Source | None = None,
) -> Edit:
    """Gives the rows at the ascending addresses `moved` the `values`, deletes others, and inserts
    the rows `new`, whose number is known. The edit keeps the columns `keys` of the moved rows."""
    # Every fragment costs all later reads, so both kinds of rows share one where they can. With
    # stable row ids, an index follows only a fragment that has nothing but moved rows.
    if new and (new.schema != values.schema or change.base.info["stable_row_ids"]):
        return Edit.joined([move(change, moved, values, deleted, keys), insert(change, new)])
    leaving, tap = np.concatenate([moved, deleted]), Tap(keys)
    inserted = (new.rows or 0) if new else 0
    batches = itertools.chain(tap.through(values.batches), new.batches if new else ())
    values = Source(values.schema, batches, len(moved) + inserted)
    if len(leaving) <= _SENT_FRAGMENTS_MAX:  # too few to be worth a thread
        edit, new_fragments = _remove(change, leaving), _write_moved(change, moved, values)
    else:
        with ThreadPoolExecutor(1) as pool:
            removal = pool.submit(_remove, change, leaving)
            new_fragments = _write_moved(change, moved, values)
            edit = removal.result()
    edit.new_fragments, edit.moved, edit.deleted = new_fragments, len(moved), len(deleted)
    edit.moved_keys, edit.leaving = tap.kept, [leaving] if keys else []
    sources = RowSet.of(moved).to_json()
    edit.source_rows = [{"fragment_id": int(i), "rows": rows} for i, rows in sources.items()]
    edit.source_rows += [{"inserted": inserted}] if inserted else []
    edit.inserted = inserted
    return edit


def insert(change: Change, values: Source) -> Edit:
    files = change.files.write(values.schema, _inputs.with_progress(values, change.endpoint.name))
    rows = sum(file.rows for file in files)
    sources = [{"inserted": rows}] if rows else []
    return Edit(new_fragments=list(map(new_fragment, files)), source_rows=sources, inserted=rows)


def claim_of(base: Version, rule: _unique.Rule, edit: Edit) -> Claim:
    written = [*edit.moved_keys, *edit.inserted_keys]
    return _unique.against(base, rule, written, np.concatenate([integers([]), *edit.leaving]))


def commit_update(
    change: Change, edit: Edit, written: Sequence[str], claims: Sequence[Claim], **more: object
) -> Commit:
    """`written` has the paths of the fields that got new values."""
    if not edit.new_fragments and not edit.deleted:
        return Commit(change.base.number)

    def send(keys: list[Json] | None) -> int:
        return change.commit(
            "update",
            update_mode="rewrite_rows",
            deleted_rows=dict(edit.deleted_rows) or None,
            updated_fragments=edit.updated_fragments,
            removed_fragment_ids=edit.removed_fragment_ids,
            new_fragments=edit.new_fragments,
            fields_for_preserving_frag_bitmap=field_ids(change.base, written),
            written_fields=written,
            source_rows=edit.source_rows,
            keys=keys,
            **more,
        )

    version = _claims.commit(change.base, claims, send)
    return Commit(version, edit.inserted, edit.moved, edit.deleted)


def delete(change: Change, workers: Workers, condition: "Filter") -> Commit:
    if condition is None:
        raise InvalidInputError('delete needs a filter; "true" deletes every row')

    def share(part: Change) -> Edit:
        addresses = _scan.addresses(part.base, _selection.select(part.base, condition))
        edit = _remove(part, addresses)
        edit.deleted = len(addresses)
        return edit

    edit = Edit.joined(workers.by_fragments(change, share))
    if not edit.deleted:
        return Commit(change.base.number)
    version = change.commit(
        "delete",
        deleted_rows=dict(edit.deleted_rows) or None,
        updated_fragments=edit.updated_fragments,
        deleted_fragment_ids=edit.removed_fragment_ids,
        predicate=condition if isinstance(condition, str) else None,
    )
    return Commit(version, rows_deleted=edit.deleted)


def update(
    change: Change,
    workers: Workers,
    values: Mapping[str, str],
    where: "Filter | None",
    invalidate: Sequence[str],
) -> Commit:
    if not values:
        raise InvalidInputError("update needs at least one column")
    for name, sql in values.items():
        if name not in change.base.schema.names or not isinstance(sql, str):
            raise InvalidInputError(
                f"update takes top-level columns of the table with SQL text, not {name!r}: {sql!r}",
                {"field": name},
            )
    values = {name: _sqltext.enclosed(sql) for name, sql in values.items()}
    schema = change.base.file_schema(change.base.schema)
    declared = _schema.to_json(schema)
    change.check("update", schema=declared)
    rules = _unique.rules_on(change.base, values)
    keys = _unique.columns_of(rules)

    def share(part: Change) -> Edit:
        addresses = _scan.addresses(part.base, _selection.select(part.base, where))
        rows = _stored.read(part.base, RowSet.of(addresses), schema, values, Rule.SQL)
        checked = _inputs.checked(Source(schema, rows, len(addresses)))
        return move(part, addresses, checked, integers([]), keys)

    edit = Edit.joined(workers.by_fragments(change, share))
    written = [_schema.spell([name]) for name in values]
    claims = [claim_of(change.base, rule, edit) for rule in rules]
    return commit_update(
        change, edit, written, claims, schema=declared, invalidate=invalidation(invalidate)
    )

"""Upserts that match keys across all views and commit once."""

import base64
import hashlib
import uuid
from collections.abc import Iterator, Sequence
from typing import Literal, Self, Unpack

import lance
import numpy as np
import pyarrow as pa

from . import _draft, _filters, _inputs, _scan, _schema, _sqltext, _stored, _update_rows
from ._draft import Change, Commit, CommitOptions
from ._filters import Filter
from ._http import Json
from ._inputs import Data, Source
from ._projection import names
from ._rows import Integers, RowSet, integers
from ._version import Endpoint, Version
from .errors import InvalidInputError, blaming_input

_HASHED_KEYS_MAX = 20_000
# Stands for "any key": it collides with every other commit that inserts.
_ANY_KEY = {
    "bitmap": base64.b64encode(b"\xff" * 32).decode(),
    "num_bits": 256,
    "number_of_items": 1,
    "probability": 0.5,
}


def _inserted_keys(version: Version, on: Sequence[str], keys: pa.Table) -> Json:
    """Lets the daemon refuse a commit that would insert a key which another has just inserted."""
    field_ids = [_schema.require(version.table_schema, name)[-1]["id"] for name in on]
    if len(keys) > _HASHED_KEYS_MAX:
        return {"field_ids": field_ids, "bloom": _ANY_KEY}
    columns = [column.to_pylist() for column in _stored.comparable(version, keys, on).columns]
    texts = (repr(key).encode() for key in zip(*columns, strict=True))
    hashes = {int.from_bytes(hashlib.blake2b(text, digest_size=7).digest()) for text in texts}
    return {"field_ids": field_ids, "exact": sorted(hashes)}


def _meeting(
    version: Version, condition: str, addresses: Integers, source: pa.Table, positions: Integers
) -> Integers:
    """Which of the matched pairs meet a condition on `source.x` and `target.x`."""
    words = {_sqltext.unquote(token.text).lower() for token in _sqltext.tokens(condition)}
    stored = pa.schema(field for field in version.schema if field.name.lower() in words)
    stored = version.file_schema(stored)
    sides = {"pair": pa.array(np.arange(len(addresses)))}
    if given := [name for name in source.column_names if name.lower() in words]:
        sides["source"] = _stored.take(source.select(given), positions).to_struct_array()
    if stored.names:
        rows = _stored.read(version, RowSet.of(addresses), stored)
        sides["target"] = pa.Table.from_batches(rows, stored).to_struct_array()
    # As members of two structs, they are what Lance's SQL makes of such names.
    pairs = lance.write_dataset(pa.table(sides), f"memory://{uuid.uuid4().hex}")
    with blaming_input():
        return integers(pairs.to_table(columns=["pair"], filter=condition)["pair"])


def _updated_rows(
    version: Version, addresses: Integers, source: pa.Table, positions: Integers
) -> Source:
    """Whole rows: the source's columns, and the others as they are."""
    given = version.file_schema(source.schema)
    kept = version.file_schema(pa.schema(f for f in version.schema if f.name not in given.names))
    schema = pa.schema([*given, *kept])

    def batches() -> Iterator[pa.RecordBatch]:
        start = 0
        for old in _stored.read(version, RowSet.of(addresses), kept):
            part, done = positions[start : start + old.num_rows], 0
            for new in _stored.taken(source, part, given):
                columns = [*new.columns, *old.slice(done, new.num_rows).columns]
                yield pa.RecordBatch.from_arrays(columns, schema=schema)
                done += new.num_rows
            start += old.num_rows

    return Source(schema, batches(), len(addresses))


class MergeInsertBuilder:
    """Choose what happens to which rows, as in pylance, then call `execute`."""

    def __init__(self, endpoint: Endpoint, on: Sequence[str]) -> None:
        self._endpoint = endpoint
        self._on = list(on)
        self._matched: Literal["update", "delete", "fail"] | None = None
        self._condition: str | None = None
        self._inserts = False
        self._deletes_unmatched: Filter | None = None

    def when_matched_update_all(self, condition: str | None = None) -> Self:
        """`condition` is SQL on `source.<column>` and `target.<column>`."""
        self._matched, self._condition = "update", condition
        return self

    def when_matched_delete(self) -> Self:
        self._matched = "delete"
        return self

    def when_matched_fail(self) -> Self:
        self._matched = "fail"
        return self

    def when_not_matched_insert_all(self) -> Self:
        self._inserts = True
        return self

    def when_not_matched_by_source_delete(self, expr: "Filter | None" = None) -> Self:
        self._deletes_unmatched = "true" if expr is None else expr
        return self

    def execute(
        self, data: Data, *, invalidate: Sequence[str] = (), **options: Unpack[CommitOptions]
    ) -> Commit:
        """Columns that `data` lacks keep their values, or are null and unassigned in new rows.
        The fields in `invalidate` become unassigned in the updated rows."""
        if not (self._matched or self._inserts or self._deletes_unmatched is not None):
            raise InvalidInputError("the merge-insert would do nothing; call a when_… method first")
        first = self._endpoint.version()
        source = _inputs.for_table(data, first)
        if not self._on or set(self._on) - set(source.schema.names):
            raise InvalidInputError(f"the input needs the key columns {self._on}")
        declared = _schema.to_json(source.schema)
        Change(first, options).check("update", schema=declared)
        table = _inputs.spool(source)
        how = (table, declared, names(invalidate))
        return _draft.run(self._endpoint, options, lambda change: self._merge(change, *how), first)

    def _deleted(self, base: Version, matched: Integers) -> Integers:
        deleted = matched if self._matched == "delete" else integers([])
        if self._deletes_unmatched is None:
            return deleted
        candidates = _scan.addresses(base, _filters.select(base, self._deletes_unmatched))
        return np.concatenate([deleted, np.setdiff1d(candidates, matched, assume_unique=True)])

    def _merge(
        self, change: Change, source: pa.Table, declared: Json, invalidate: Sequence[str]
    ) -> Commit:
        base = change.base
        addresses, positions = _stored.match(base, self._on, source.select(self._on))
        if self._matched == "fail" and len(addresses):
            key = source.select(self._on).slice(positions[0], 1).to_pylist()[0]
            raise InvalidInputError(f"the table already has a row with {key}")
        new = np.setdiff1d(np.arange(len(source) if self._inserts else 0), positions)
        deleted = self._deleted(base, addresses)
        chosen = np.arange(len(addresses) if self._matched == "update" else 0)
        if len(chosen) and self._condition:
            chosen = _meeting(base, self._condition, addresses, source, positions)
        addresses, positions = addresses[chosen], positions[chosen]

        updated = _updated_rows(base, addresses, source, positions)
        fragments = _update_rows.write_moved(change, addresses, updated)
        schema = base.file_schema(source.schema)
        inserted = change.files.write(schema, _stored.taken(source, new, schema))
        keys = _stored.take(source.select(self._on), new)
        return _update_rows.commit_update(
            change,
            addresses,
            deleted,
            fragments + [_update_rows.new_fragment(file) for file in inserted],
            source.column_names,
            schema=declared,
            inserted_rows=_inserted_keys(base, self._on, keys) if len(new) else None,
            invalidate=_update_rows.invalidation(invalidate),
        )

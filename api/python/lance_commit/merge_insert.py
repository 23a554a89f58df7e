"""Upserts that match keys across all views and commit once."""

import base64
import functools
import hashlib
import itertools
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any, Literal, Self, Unpack

import lance
import numpy as np
import pyarrow as pa

from .errors import ConflictError, InvalidInputError, blaming_input
from .filters import _sqltext
from .protocol import _schema
from .protocol._http import Json
from .protocol._rows import Integers, RowSet, integers
from .reading import _scan, _selection, _stored
from .reading._projection import names
from .reading._selection import Filter
from .reading._version import Endpoint, Version
from .writing import _draft, _inputs, _matching, _structs, _update_rows
from .writing._draft import Change, Commit, CommitOptions
from .writing._matching import Keys, Matches
from .writing._sources import Data, Source
from .writing._update_rows import Edit
from .writing._workers import Workers

_TRIES_AMONG_APPENDS = 200
_HASHED_KEYS_MAX = 20_000
# Stands for "any key": it collides with every other commit that inserts.
_ANY_KEY = {
    "bitmap": base64.b64encode(b"\xff" * 32).decode(),
    "num_bits": 256,
    "number_of_items": 1,
    "probability": 0.5,
}


def _hashes(keys: pa.Table) -> list[int]:
    columns = [column.to_pylist() for column in keys.columns]
    texts = (repr(key).encode() for key in zip(*columns, strict=True))
    return [int.from_bytes(hashlib.blake2b(text, digest_size=7).digest()) for text in texts]


def _inserted_keys(version: Version, keys: Keys, edit: Edit) -> Json:
    """Lets the daemon refuse a commit that would insert a key which another has just inserted."""
    field_ids = [_schema.require(version.table_schema, name)[-1]["id"] for name in keys.stored]
    if edit.inserted > _HASHED_KEYS_MAX:
        return {"field_ids": field_ids, "bloom": _ANY_KEY}
    return {"field_ids": field_ids, "exact": sorted(set(edit.key_hashes))}


def _meeting(version: Version, condition: str, matches: Matches) -> Integers:
    """Which of the matched pairs meet a condition on `source.x` and `target.x`."""
    words = {_sqltext.unquote(token.text).lower() for token in _sqltext.tokens(condition)}
    stored = pa.schema(field for field in version.schema if field.name.lower() in words)
    stored, source = version.file_schema(stored), matches.source
    sides = {"pair": pa.array(np.arange(len(matches.addresses)))}
    if given := [name for name in source.column_names if name.lower() in words]:
        sides["source"] = _stored.take(source.select(given), matches.positions).to_struct_array()
    if stored.names:
        addresses, places = np.unique(matches.addresses, return_inverse=True)
        rows = pa.Table.from_batches(_stored.read(version, RowSet.of(addresses), stored), stored)
        sides["target"] = _stored.take(rows, places).to_struct_array()
    # As members of two structs, they are what Lance's SQL makes of such names.
    pairs = lance.write_dataset(pa.table(sides), f"memory://{uuid.uuid4().hex}")
    with blaming_input():
        return integers(
            pairs.to_table(columns=["pair"], filter=_sqltext.enclosed(condition))["pair"]
        )


def _updated_rows(version: Version, matches: Matches, given: pa.Schema) -> Source:
    """Whole rows: the source's columns, and the others as they are."""
    kept = [field for field in version.schema if field.name not in given.names]
    schema = version.file_schema(pa.schema([*_structs.widened(given, version.schema), *kept]))
    rows = _structs.overlaid(version, matches.addresses, matches.source, matches.positions, schema)
    return Source(schema, rows, len(matches.addresses))


@dataclass(frozen=True)
class _Clauses:
    keys: Keys
    matched: Literal["update", "delete", "fail"] | None = None
    condition: str | None = None
    inserts: bool = False
    deletes_unmatched: "Filter | None" = None

    def _deleted(self, base: Version, matches: Matches) -> Integers:
        matched = np.unique(matches.addresses)
        deleted = matched if self.matched == "delete" else integers([])
        if self.deletes_unmatched is None:
            return deleted
        candidates = _scan.addresses(base, _selection.select(base, self.deletes_unmatched))
        return np.concatenate([deleted, np.setdiff1d(candidates, matched, assume_unique=True)])

    def edit(self, change: Change, matches: Matches, given: pa.Schema) -> Edit:
        base = change.base
        if self.matched == "fail" and len(matches.addresses):
            key = dict(zip(self.keys.given, matches.key(0), strict=True))
            raise InvalidInputError(f"the table already has a row with {key}")
        deleted = self._deleted(base, matches)
        if self.matched != "update":
            matches = matches.only(integers([]))
        elif self.condition and len(matches.addresses):
            matches = matches.only(_meeting(base, self.condition, matches))
        matches.require_unique()
        values = _updated_rows(base, matches, given)
        return _update_rows.move(change, matches.addresses, values, deleted)

    def insert(self, change: Change, source: pa.Table, new: Integers, given: pa.Schema) -> Edit:
        values = Source(given, _stored.taken(source, new, given), len(new))
        edit = _update_rows.insert(change, values)
        if len(new) <= _HASHED_KEYS_MAX:
            keys = _stored.take(source.select(self.keys.given), new)
            edit.key_hashes = _hashes(_matching.given_keys(change.base, self.keys, keys))
        return edit


def _appended_until(endpoint: Endpoint, since: int) -> int | None:
    """The head's number, if all versions after `since` are appends."""
    later = itertools.takewhile(lambda entry: entry["version"] > since, endpoint.history(4))
    versions = [entry["version"] if entry["operation"] == "append" else None for entry in later]
    head = since + len(versions)
    return head if versions == list(range(head, since, -1)) else None


def _commit_among_appends(
    change: Change, commit: Callable[[], Commit], has_our_keys: Callable[[Version], bool]
) -> Commit:
    """To the daemon any append may hold an inserted key, and redoing the work would only meet the
    next one. So the appended rows are searched, once. An append looks at no key, so those that
    land during the search may as well have come after this commit."""
    endpoint, base = change.endpoint, change.base
    read_version = base.number
    for attempt in range(_TRIES_AMONG_APPENDS):
        try:
            return commit()
        except ConflictError:
            head = _appended_until(endpoint, read_version)
            if head is None or head == read_version:
                raise
            if attempt == 0:
                seen = endpoint.version(head)
                added = [i for i in seen.view_by_fragment if i not in base.view_by_fragment]
                if added and has_our_keys(seen.part(added)):
                    raise
                if (head := _appended_until(endpoint, head)) is None:
                    raise
            change.common["read_version"] = read_version = head
    return commit()


class MergeInsertBuilder:
    """Choose what happens to which rows, as in pylance, then call `execute`."""

    def __init__(self, endpoint: Endpoint, workers: Workers, on: list[str]) -> None:
        self._endpoint = endpoint
        self._workers = workers
        self._clauses = _Clauses(Keys(on, on))
        self._options: CommitOptions = {}

    def _with(self, **clauses: Any) -> Self:
        self._clauses = replace(self._clauses, **clauses)
        return self

    def when_matched_update_all(self, condition: str | None = None) -> Self:
        """`condition` is SQL on `source.<column>` and `target.<column>`."""
        return self._with(matched="update", condition=condition)

    def when_matched_delete(self) -> Self:
        return self._with(matched="delete")

    def when_matched_fail(self) -> Self:
        return self._with(matched="fail")

    def when_not_matched_insert_all(self) -> Self:
        return self._with(inserts=True)

    def when_not_matched_by_source_delete(self, expr: "Filter | None" = None) -> Self:
        return self._with(deletes_unmatched="true" if expr is None else expr)

    def conflict_retries(self, max_retries: int) -> Self:
        self._options["conflict_retries"] = max_retries
        return self

    def retry_timeout(self, timeout: timedelta) -> Self:
        self._options["retry_timeout"] = timeout
        return self

    def use_index(self, use_index: bool) -> Self:
        """Has no effect: an index is used when it helps, and changes no result."""
        return self

    def execute(
        self,
        data: Data,
        *,
        schema: pa.Schema | None = None,
        invalidate: Sequence[str] = (),
        **options: Unpack[CommitOptions],
    ) -> Commit:
        """Columns that `data` lacks keep their values, or are null and unassigned in new rows.
        The fields in `invalidate` become unassigned in the updated rows."""
        clauses, workers, keys = self._clauses, self._workers, self._clauses.keys
        if not (clauses.matched or clauses.inserts or clauses.deletes_unmatched is not None):
            raise InvalidInputError("the merge-insert would do nothing; call a when_… method first")
        first, options = self._endpoint.version(), {**self._options, **options}
        source = _inputs.for_table(workers.sample(data), first, schema)
        if not keys.given or set(keys.given) - set(source.schema.names):
            raise InvalidInputError(f"the input needs the key columns {keys.given}")
        declared, given = _schema.to_json(source.schema), first.file_schema(source.schema)
        _draft.check_update(first, options, declared)
        held = workers.hold(data, source)

        def has_our_keys(part: Version) -> bool:
            return any(workers.join(Change(part, {}), held, keys, lambda _, m: len(m.addresses)))

        def work(change: Change) -> Commit:
            _update_rows.require_columns(change.base, given)
            matched = functools.partial(clauses.edit, given=given)
            unmatched = functools.partial(clauses.insert, given=given) if clauses.inserts else None
            edit = Edit.joined(workers.join(change, held, keys, matched, unmatched))
            commit = functools.partial(
                _update_rows.commit_update,
                change,
                edit,
                _structs.supplied(given, change.base.schema),
                schema=declared,
                inserted_rows=_inserted_keys(change.base, keys, edit) if edit.inserted else None,
                invalidate=_update_rows.invalidation(names(invalidate)),
            )
            if not edit.inserted:
                return commit()
            return _commit_among_appends(change, commit, has_our_keys)

        return _draft.run(self._endpoint, options, work, first)

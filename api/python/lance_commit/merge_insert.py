"""Upserts that match keys across all views and commit once."""

import functools
import math
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any, Literal, Self, Unpack

import lance
import numpy as np
import pyarrow as pa

from .errors import DuplicateKeyError, InvalidInputError, blaming_input
from .filters import _sqltext
from .protocol import _schema
from .protocol._rows import Integers, RowSet, integers
from .reading import _scan, _selection, _stored
from .reading._projection import names
from .reading._selection import Filter
from .reading._version import Endpoint, Version
from .writing import _claims, _draft, _inputs, _matching, _structs, _unique, _update_rows
from .writing._claims import Claim
from .writing._draft import Change, Commit, CommitOptions
from .writing._matching import Keys, Matches
from .writing._sources import Data, Source
from .writing._unique import Rule, Tap
from .writing._update_rows import Edit
from .writing._workers import Workers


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

    def edit(
        self,
        change: Change,
        matches: Matches,
        given: pa.Schema,
        kept: list[str],
        new: Source | None = None,
    ) -> Edit:
        base = change.base
        if self.matched == "fail" and len(matches.addresses):
            raise DuplicateKeyError.of("the table already has a row with {key}", matches.key(0))
        deleted = self._deleted(base, matches)
        if self.matched != "update":
            matches = matches.only(integers([]))
        elif self.condition and len(matches.addresses):
            matches = matches.only(_meeting(base, self.condition, matches))
        matches.require_unique()
        values = _updated_rows(base, matches, given)
        return _update_rows.move(change, matches.addresses, values, deleted, kept, new)


@dataclass(frozen=True)
class _Share:
    """What a worker does with its share of the matches, and of the input's other rows."""

    clauses: _Clauses
    given: pa.Schema
    moved_keys: list[str]  # the columns to keep for the commit's claims
    inserted_keys: list[str]
    inserted_keys_max: float  # a share with more new rows keeps none

    def _new_rows(self, source: pa.Table, new: Integers) -> tuple[Source, Tap]:
        tap = Tap(self.inserted_keys if len(new) <= self.inserted_keys_max else ())
        batches = tap.through(_stored.taken(source, new, self.given))
        return Source(self.given, batches, len(new)), tap

    def edit(self, change: Change, matches: Matches) -> Edit:
        return self.clauses.edit(change, matches, self.given, self.moved_keys)

    def insert(self, change: Change, source: pa.Table, new: Integers) -> Edit:
        rows, tap = self._new_rows(source, new)
        return replace(_update_rows.insert(change, rows), inserted_keys=tap.kept)

    def edit_and_insert(self, change: Change, matches: Matches) -> Edit:
        """For a share that is the whole."""
        rows, tap = self._new_rows(matches.source, matches.unmatched())
        edit = self.clauses.edit(change, matches, self.given, self.moved_keys, rows)
        return replace(edit, inserted_keys=tap.kept)


@dataclass(frozen=True)
class _Attempt:
    """A merge-insert of one input, to be done on any version."""

    clauses: _Clauses
    workers: Workers
    held: Any
    given: pa.Schema

    def _has_our_keys(self, part: Version) -> bool:
        keys = self.clauses.keys
        return any(
            self.workers.join(Change(part, {}), self.held, keys, lambda _, m: len(m.addresses))
        )

    def _own_claim(self, base: Version, rule: Rule | None, edit: Edit) -> Claim:
        """On the columns that were matched, in which only the inserted rows bring keys."""
        if rule is not None:
            return _unique.against(base, rule, edit.inserted_keys, are_absent=True)
        # Rows that differ in some of the columns cannot match.
        columns = _claims.in_hash_order(base, self.clauses.keys.stored)[: _claims.COLUMNS_MAX]
        if sum(map(len, edit.inserted_keys)) < edit.inserted:
            return Claim(columns, search=self._has_our_keys)
        return Claim(columns, _matching.comparable(base.schema, columns, edit.inserted_keys))

    def write(self, change: Change) -> tuple[Edit, list[Claim]]:
        base, clauses, given = change.base, self.clauses, self.given
        _update_rows.require_columns(base, given)
        on, rules = clauses.keys.stored, _unique.rules_of(base)
        own = next((rule for rule in rules if set(rule.columns) == set(on)), None)
        others = [rule for rule in rules if rule is not own]
        kept = _unique.columns_of(others)
        most = math.inf if rules else self.workers.listed_keys_max
        share = _Share(clauses, given, kept, list({*on, *kept}), most)
        join = functools.partial(self.workers.join, change, self.held, clauses.keys)
        if clauses.inserts and self.workers.has_one_share:
            edit = Edit.joined(join(share.edit_and_insert))
        else:
            edit = Edit.joined(join(share.edit, share.insert if clauses.inserts else None))
        claims = [_update_rows.claim_of(base, rule, edit) for rule in others]
        if not clauses.keys.by_address:
            claims.append(self._own_claim(base, own, edit))
        return edit, claims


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
        attempt = _Attempt(clauses, workers, workers.hold(data, source), given)

        def work(change: Change) -> Commit:
            edit, claims = attempt.write(change)
            return _update_rows.commit_update(
                change,
                edit,
                _structs.supplied(given, change.base.schema),
                claims,
                schema=declared,
                invalidate=_update_rows.invalidation(names(invalidate)),
            )

        return _draft.run(self._endpoint, options, work, first)

"""Computes a tracked field for the rows where it is unassigned, committing as it goes.

The table itself says what is left to do, so any step can be repeated after a crash."""

import dataclasses
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypedDict

import numpy as np
import pyarrow as pa

from ..arrow import _convert
from ..errors import ConflictError, InvalidInputError
from ..filters._sqltext import call
from ..protocol import _schema
from ..protocol._rows import Integers, RowSet, by_fragment, integers
from ..reading import _scan, _selection
from ..reading._projection import Projection, expressions
from ..reading._scan import Selection
from ..reading._selection import Filter
from ..reading._version import Endpoint, Version
from . import _draft, _inputs, _redo, _structs, _update_columns
from ._columns import check_length
from ._draft import Change, Commit, CommitOptions
from ._sources import Source

_SEPARATE_FRAGMENTS_MAX = 32
_COMMIT_FRAGMENTS_MAX = 256


class BackfillOptions(TypedDict, total=False):
    read_columns: Sequence[str] | None
    """The columns that the function gets. Default: all but the field."""
    where: "Filter | None"
    """Leaves the other rows unassigned."""
    batch_size: int
    """The most rows in one call of the function."""
    commit_rows: int
    """The most rows in one commit, and so the most work that a crash loses."""
    message: str


@dataclasses.dataclass(frozen=True)
class Job:
    endpoint: Endpoint
    field: str
    function: Callable[[pa.RecordBatch], Any]
    read_columns: Sequence[str] | None = None
    where: "Filter | None" = None
    batch_size: int = 1024
    commit_rows: int = 100_000
    message: str | None = None
    _identity: uuid.UUID = dataclasses.field(default_factory=uuid.uuid4)

    def _names(self, version: Version) -> list[str]:
        return [node["name"] for node in _schema.require(version.table_schema, self.field)]

    def _is_unassigned(self, version: Version) -> str:
        return f"NOT {call(_schema.spell(self._names(version)))}"

    def unassigned(self, version: Version, fragment_ids: Sequence[int]) -> Integers:
        rows = version.assigned(self._is_unassigned(version)).fragments
        wanted = version.remembered(self._identity, lambda: _selection.select(version, self.where))
        chosen = RowSet({i: rows[i] for i in fragment_ids if i in rows})
        addresses = _scan.addresses(version, Selection(wanted.sql, chosen))
        return addresses if wanted.rows is None else addresses[wanted.rows.contains(addresses)]

    def _left_in(self, head: Version, fragment_ids: Sequence[int]) -> tuple[Version, Integers]:
        """Those of the fragments that the version has, and the rows that they have left."""
        present = [i for i in fragment_ids if i in head.view_by_fragment]
        if not present:
            return head, integers([])
        part = head.part(present)
        return part, self.unassigned(part, present)

    def plan(self) -> dict[int, int]:
        """How many rows each fragment has left."""
        version = self.endpoint.version()
        if min(self.batch_size, self.commit_rows) < 1:
            raise InvalidInputError("batch_size and commit_rows must be positive")
        fragment_ids = version.assigned(self._is_unassigned(version)).fragments
        return {i: rows for i in fragment_ids if (rows := len(self.unassigned(version, [i])))}

    def _result(self, version: Version, batch: pa.RecordBatch) -> pa.Table:
        result, names = self.function(batch), self._names(version)
        if isinstance(result, Mapping) or hasattr(result, "columns"):
            table = _inputs.for_table(result, version)
        else:
            table = _inputs.for_field(result, names, version)
        if not _structs.has(table.schema, names):
            raise InvalidInputError(f'the function returned no column "{self.field}"')
        values = table.read_all()
        check_length(values, batch)
        return values

    def _compute(self, version: Version, addresses: Integers) -> pa.Table:
        names = self.read_columns
        if names is None:
            names = [name for name in version.schema.names if [name] != self._names(version)]
        options = {"batch_size": self.batch_size, "blob_handling": "all_binary"}
        columns = list(expressions(version, names).items())
        projection = Projection(version, columns, version.table_schema, options)
        read = _scan.scan(version, Selection(None, RowSet.of(addresses)), projection.options)
        batches = _convert.convert(map(projection.assemble, read), projection.schema)
        source = _inputs.standalone(self._result(version, batch) for batch in batches)
        # With the first result in hand, and before the rest is computed.
        _draft.check_update(version, {}, _schema.to_json(source.schema))
        return _inputs.spool(Source(source.schema, source.batches, len(addresses)))

    def _commit(
        self, version: Version, addresses: Integers, values: pa.Table, positions: Integers
    ) -> Commit:
        """Keeps the values through conflicts, for the rows that are still there and unassigned.
        The daemon refuses them if such a row was invalidated meanwhile."""
        fragment_ids, given = [i for i, _ in by_fragment(addresses)], values.schema

        def work(change: Change, redo: _redo.Redo) -> Commit:
            still = np.ones(len(addresses), dtype=np.bool_)
            if change.base is not version:
                still = np.isin(addresses, self._left_in(change.base, fragment_ids)[1])

            def write(part: Change) -> dict[int, _redo.Written]:
                here = still & np.isin(addresses >> 32, list(part.base.view_by_fragment))
                return _update_columns.write(part, addresses[here], values, positions[here], given)

            files = redo.files(change, write, [i for i, _ in by_fragment(addresses[still])])
            written = _update_columns.addresses_in(files)
            # A file of an earlier attempt would give its values to these rows too.
            if len(gone := np.setdiff1d(written, addresses[still])) and len(
                change.base.live(gone).addresses()
            ):
                redo.forget()
                files = redo.files(change, write, list(files))
            return _update_columns.commit(change, files, addresses[still], given, version.number)

        options: CommitOptions = {"message": self.message} if self.message else {}
        return _redo.run(self.endpoint, options, given.names.__contains__, work, version)

    def _store(
        self, version: Version, addresses: Integers, values: pa.Table, positions: Integers
    ) -> int:
        """Gives the number of rows written. Stale values cost only their own fragment's."""
        try:
            return self._commit(version, addresses, values, positions).rows_updated
        except ConflictError as error:
            if not error.retryable:
                raise
        runs = [run for _, run in by_fragment(addresses)]
        if len(runs) == 1:
            return 0
        middle = runs[len(runs) // 2].start
        halves = (slice(middle), slice(middle, None))
        return sum(self._store(version, addresses[h], values, positions[h]) for h in halves)

    def _fill_fragments(self, fragment_ids: list[int], advance: Callable[[int], object]) -> int:
        done = 0
        while True:
            version, left = self._left_in(self.endpoint.version(), fragment_ids)
            if not len(addresses := left[: self.commit_rows]):
                return done
            values = self._compute(version, addresses)
            rows = self._store(version, addresses, values, np.arange(len(addresses)))
            done += rows
            advance(rows)
            if rows < len(addresses) or len(addresses) == len(left):
                return done

    def _batches(self, plan: Mapping[int, int]) -> Iterator[list[int]]:
        """Runs of fragments that have few enough rows left to share a commit."""
        batch: list[int] = []
        rows = 0
        for fragment_id, left in plan.items():
            if batch and (rows + left > self.commit_rows or len(batch) == _COMMIT_FRAGMENTS_MAX):
                yield batch
                batch, rows = [], 0
            batch.append(fragment_id)
            rows += left
        if batch:
            yield batch

    def fill(
        self, plan: Mapping[int, int], shares_commits: bool, advance: Callable[[int], object]
    ) -> tuple[int, bool]:
        """The number of rows written, and whether that was all that `plan` expected."""
        batches = self._batches(plan) if shares_commits else ([i] for i in plan)
        done = [(batch, self._fill_fragments(batch, advance)) for batch in batches]
        complete = all(rows >= sum(plan[i] for i in batch) for batch, rows in done)
        return sum(rows for _, rows in done), complete

    def fill_here(self, plan: Mapping[int, int], shares_commits: bool) -> tuple[int, bool]:
        with _inputs.progress(self.field, sum(plan.values())) as advance:
            return self.fill(plan, shares_commits, advance)


def run(job: Job, fill: Callable[[dict[int, int], bool], tuple[int, bool]]) -> Commit:
    """Makes passes until one finds every row where it was: others may move or invalidate rows."""
    total, fruitless, is_first = 0, 0, True
    while plan := job.plan():
        # A commit for each fragment loses the least in a crash, but could not catch up with writers
        # that add a fragment with every commit of theirs.
        rows, complete = fill(plan, not is_first or len(plan) > _SEPARATE_FRAGMENTS_MAX)
        is_first = False
        total, fruitless = total + rows, 0 if rows else fruitless + 1
        if complete:
            break
        if fruitless == _draft.ATTEMPTS:
            raise ConflictError(
                f'other commits keep moving or invalidating the rows of "{job.field}" that are '
                f"left; {total} rows were written"
            )
    return Commit(job.endpoint.version().number, rows_updated=total)

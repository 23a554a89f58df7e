"""Computes a tracked field for the rows where it is unassigned, committing as it goes.

The table itself says what is left to do, so any step can be repeated after a crash."""

import dataclasses
import time
import uuid
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypedDict

import numpy as np
import pyarrow as pa

from ..arrow import _convert
from ..errors import ConflictError, InvalidInputError
from ..filters._sqltext import call
from ..protocol import _schema
from ..protocol._http import backoff
from ..protocol._rows import Integers, RowSet, integers
from ..reading import _scan, _selection
from ..reading._projection import Projection, expressions
from ..reading._scan import Selection
from ..reading._selection import Filter
from ..reading._version import Endpoint, Version
from . import _draft, _inputs, _structs, _update_columns
from ._columns import check_length
from ._draft import Change, Commit, CommitOptions
from ._sources import Source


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

    def unassigned(self, version: Version, fragment_id: int) -> Integers:
        rows = version.assigned(self._is_unassigned(version)).fragments
        wanted = version.remembered(self._identity, lambda: _selection.select(version, self.where))
        chosen = RowSet({fragment_id: rows[fragment_id]} if fragment_id in rows else {})
        addresses = _scan.addresses(version, Selection(wanted.sql, chosen))
        return addresses if wanted.rows is None else addresses[wanted.rows.contains(addresses)]

    def _head(self, fragment_id: int) -> tuple[Version, Integers]:
        """That fragment as it is now, and the rows that it has left."""
        head = self.endpoint.version()
        if fragment_id not in head.view_by_fragment:
            return head, integers([])
        part = head.part([fragment_id])
        return part, self.unassigned(part, fragment_id)

    def plan(self) -> dict[int, int]:
        """How many rows each fragment has left."""
        version = self.endpoint.version()
        if min(self.batch_size, self.commit_rows) < 1:
            raise InvalidInputError("batch_size and commit_rows must be positive")
        fragment_ids = version.assigned(self._is_unassigned(version)).fragments
        return {i: rows for i in fragment_ids if (rows := len(self.unassigned(version, i)))}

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

    def _store(self, version: Version, addresses: Integers, values: pa.Table) -> int:
        """Keeps the values through conflicts, for the rows that are still there and unassigned,
        and gives their number. The daemon refuses them if such a row was invalidated meanwhile."""
        computed_from, positions, pauses = version.number, np.arange(len(addresses)), backoff()
        fragment_id, given = int(addresses[0] >> 32), values.schema
        options: CommitOptions = {"message": self.message} if self.message else {}
        for _ in range(_draft.ATTEMPTS):
            try:
                with Change(version, options) as change:
                    patch = _update_columns.write(change, addresses, values, positions, given)
                    _update_columns.commit(change, [patch], given, computed_from)
                    return patch.rows
            except ConflictError as error:
                if not error.retryable:
                    raise
                stale = not _draft.worth_redoing(error, version)
            time.sleep(next(pauses))
            if stale:
                break
            version, left = self._head(fragment_id)
            still = np.isin(addresses, left)
            addresses, positions = addresses[still], positions[still]
        return 0

    def _fill_fragment(self, fragment_id: int, advance: Callable[[int], object]) -> int:
        done = 0
        while True:
            version, left = self._head(fragment_id)
            if not len(addresses := left[: self.commit_rows]):
                return done
            rows = self._store(version, addresses, self._compute(version, addresses))
            done += rows
            advance(rows)
            if rows < len(addresses) or len(addresses) == len(left):
                return done

    def fill(self, plan: Mapping[int, int], advance: Callable[[int], object]) -> tuple[int, bool]:
        """The number of rows written, and whether that was all that `plan` expected."""
        done = {fragment_id: self._fill_fragment(fragment_id, advance) for fragment_id in plan}
        return sum(done.values()), all(done[i] >= expected for i, expected in plan.items())

    def fill_here(self, plan: Mapping[int, int]) -> tuple[int, bool]:
        with _inputs.progress(self.field, sum(plan.values())) as advance:
            return self.fill(plan, advance)


def run(job: Job, fill: Callable[[dict[int, int]], tuple[int, bool]]) -> Commit:
    """Makes passes until one finds every row where it was: others may move or invalidate rows."""
    total, fruitless = 0, 0
    while plan := job.plan():
        rows, complete = fill(plan)
        total, fruitless = total + rows, 0 if rows else fruitless + 1
        if complete:
            break
        if fruitless == _draft.ATTEMPTS:
            raise ConflictError(
                f'other commits keep moving or invalidating the rows of "{job.field}" that are '
                f"left; {total} rows were written"
            )
    return Commit(job.endpoint.version().number, rows_updated=total)

"""Joins the inserts, or the upserts, that wait for one table into one file and one commit.

Each caller has a lane for each table and kind of write. While one group is being committed the
next forms, so a lone request waits for nobody. A group that is refused is halved until the request
at fault stands alone."""

import asyncio
import contextlib
import functools
import time
from collections.abc import Callable, Hashable, Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from ...arrow import _types
from ...errors import NotFoundError
from ...reading._version import Version
from ...table import Table
from ...writing._draft import Commit
from ...writing._sources import Data
from . import _metrics, _receipts, _sql
from ._call import Target
from ._handles import Handles, is_on_object_store
from ._receipts import Attempt, Counts, Outcome, Receipt
from ._rows import Counted, Rows

_JOINED_BYTES_MAX = 4 << 20  # of one request
_GROUP_BYTES_MAX = 32 << 20
_GROUP_REQUESTS_MAX = 1024  # the daemon's limit on receipts
_LINGER_SECONDS_MAX = 0.1
# On an object store a commit is mostly waiting, so groups of inserts, which have no order, overlap.
_GROUPS_AT_ONCE = 4
_STAGGER_SECONDS = 0.05


@dataclass(frozen=True)
class Upsert:
    on: tuple[str, ...]
    updates: bool
    condition: str | None
    inserts: bool
    deletes: str | None  # the rows that meet this and are not in the input

    @property
    def can_join(self) -> bool:
        return self.condition is None and self.deletes is None

    def execute(self, table: Table, data: Data) -> Commit:
        _sql.require_shallow(self.condition, self.deletes)
        builder = table.merge_insert(self.on or None)
        if self.updates:
            builder.when_matched_update_all(self.condition)
        if self.inserts:
            builder.when_not_matched_insert_all()
        if self.deletes is not None:
            builder.when_not_matched_by_source_delete(self.deletes)
        return builder.execute(data)


@dataclass(eq=False)
class Write:
    """An insert or an upsert. While it is in a group, only the group's thread touches it."""

    read: Callable[[], Rows]
    upsert: Upsert | None
    receipt: Receipt | None
    result: Outcome | Exception | None = None
    rows: Rows | None = None
    # If it can be joined: its rows, what must be the same in a group, and what must not be.
    table: pa.Table | None = None
    shape: Hashable = None
    keys: set[Hashable] = field(default_factory=set)


def _keys(table: pa.Table, on: Sequence[str]) -> set[Hashable] | None:
    """None unless each row has a key of its own that Python compares as Lance does."""
    if not on or not all(table.column_names.count(name) == 1 for name in on):
        return None
    columns = [table[name] for name in on]
    for column in columns:
        kind = _types.default_layout(getattr(column.type, "storage_type", column.type))
        if column.null_count or not (
            pa.types.is_integer(kind) or _types.is_text(kind) or _types.is_bytes(kind)
        ):
            return None
    keys: set[Hashable] = set(zip(*(column.to_pylist() for column in columns), strict=True))
    return keys if len(keys) == len(table) else None


def _prepare(write: Write, head: Callable[[], Version]) -> None:
    rows, upsert = write.read(), write.upsert
    if rows.fit_in(_JOINED_BYTES_MAX) and (upsert is None or upsert.can_join):
        source = rows.open(head)
        table = pa.Table.from_batches(source.batches, source.schema)
        if (keys := _keys(table, upsert.on) if upsert else set()) is not None:
            # Serialized, as Arrow's equality overlooks an extension's parameters.
            write.table, write.shape = table, (upsert, table.schema.serialize().to_pybytes())
            write.keys = keys | ({write.receipt.key} if write.receipt else set())
    write.rows = rows


def _prepared(writes: Sequence[Write], table: Table) -> Iterator[Write]:
    head = functools.cache(table._current)
    for write in writes:
        try:
            if write.result is None and write.rows is None:
                _prepare(write, head)
        except NotFoundError:
            raise
        except Exception as error:
            write.result = error
        if write.result is None:
            yield write


def _next_group(writes: Sequence[Write], table: Table) -> list[Write]:
    """The first write, and those that can go with it. An upsert passes an earlier one only if they
    have no key in common, so the table ends as if they had run in their order."""
    group: list[Write] = []
    seen: set[Hashable] = set()
    size = 0
    for write in _prepared(writes, table):
        first = group[0] if group else write
        on_others = write.upsert and first.upsert and write.upsert.on != first.upsert.on
        if write.table is None or on_others:
            return group or [write]
        if write.shape == first.shape and seen.isdisjoint(write.keys):
            group.append(write)
        seen |= write.keys
        if (size := size + write.table.get_total_buffer_size()) > _GROUP_BYTES_MAX:
            break
    return group


def _counts(sizes: Sequence[int], upsert: Upsert | None, attempt: Attempt) -> list[Counts]:
    if upsert is None:
        return [Counts(inserted=size) for size in sizes]
    positions = np.concatenate([np.zeros(0, int), *(p.astype(int) for p in attempt.matched)])

    def by_request(rows: np.ndarray) -> list[int]:
        owners = np.searchsorted(np.cumsum(sizes), rows, side="right")
        return list(map(int, np.bincount(owners, minlength=len(sizes))))

    # A key can match several of the table's rows.
    found = zip(sizes, by_request(positions), by_request(np.unique(positions)), strict=True)
    return [
        Counts((size - known) * upsert.inserts, matched * upsert.updates)
        for size, matched, known in found
    ]


def commit_alone(table: Table, write: Write) -> Outcome:
    """Streams the rows, however many they are."""
    rows, upsert = write.rows or write.read(), write.upsert
    data = Counted(rows.open(table._current))
    if upsert is not None:
        return _receipts.run_one(
            table, Attempt([write.receipt]), lambda: upsert.execute(table, data)
        )
    attempt = Attempt([write.receipt], lambda _: [Counts(inserted=data.rows)])
    return _receipts.run_one(table, attempt, lambda: table.append(data))


def _commit(table: Table, group: Sequence[Write]) -> None:
    upsert, tables = group[0].upsert, [w.table for w in group if w.table is not None]
    if not tables:
        group[0].result = commit_alone(table, group[0])
        return
    data = pa.concat_tables(tables)
    # Lance's writer has a cost for each batch. Narrow dictionaries may not fit in one.
    data = data if _types.has_narrow_dictionary(data.schema) else data.combine_chunks()
    count = functools.partial(_counts, list(map(len, tables)), upsert)
    results = _receipts.run(
        table,
        Attempt([write.receipt for write in group], count),
        lambda: upsert.execute(table, data) if upsert else table.append(data),
    )
    _metrics.joined.observe(len(group))
    refused = []
    for write, result in zip(group, results, strict=True):
        if isinstance(result, NotFoundError):
            raise result
        if isinstance(result, Outcome) or len(group) == 1 or _receipts.concerns_all(result):
            write.result = result
        else:
            refused.append(write)
    # If some were answered from their receipts, the others may be without fault.
    half = len(refused) // 2 if len(refused) == len(group) else 0
    for part in filter(None, (refused[:half], refused[half:])):
        _commit_or_fail(table, part)


def _commit_or_fail(table: Table, group: Sequence[Write]) -> None:
    """Leaves each with a result, unless the table has gone."""
    try:
        _commit(table, group)
    except NotFoundError:
        raise
    except Exception as error:
        for write in group:
            write.result = write.result or error


def _serve(handles: Handles, target: Target, writes: Sequence[Write]) -> bool:
    """Gives at least one of them its result. Returns whether the table is on an object store."""

    def work(table: Table) -> bool:
        try:
            if group := _next_group(writes, table):
                _commit_or_fail(table, group)
        except NotFoundError:
            for write in writes:  # they were fitted to a table that has gone
                write.rows = write.table = None
            raise
        return is_on_object_store(table)

    try:
        return handles.use(target, work)
    except Exception as error:
        for write in writes:
            write.result = write.result or error
        return False


@dataclass
class _Lane:
    waiting: dict[Write, asyncio.Future[None]] = field(default_factory=dict)  # in their order
    taken: set[Write] = field(default_factory=set)  # those of them that a thread has
    overlaps: bool = False
    expected: int = 0
    is_full: asyncio.Event = field(default_factory=asyncio.Event)
    task: asyncio.Task[None] | None = None


class Lanes:
    """For the event loop's thread."""

    def __init__(self, handles: Handles, threads: Executor) -> None:
        self._handles = handles
        self._threads = threads
        self._lanes: dict[tuple[Target, bool], _Lane] = {}
        _metrics.waiting.set_function(lambda: sum(len(x.waiting) for x in self._lanes.values()))

    async def submit(self, target: Target, write: Write) -> Outcome:
        key = target, write.upsert is None
        if (lane := self._lanes.get(key)) is None:
            lane = self._lanes[key] = _Lane()
            lane.task = asyncio.create_task(self._drive(key, lane))
        done = lane.waiting[write] = asyncio.get_running_loop().create_future()
        if len(lane.waiting) >= lane.expected:
            lane.is_full.set()
        await done
        if isinstance(write.result, Outcome):
            return write.result
        assert write.result is not None
        raise write.result

    async def _drive(self, key: tuple[Target, bool], lane: _Lane) -> None:
        running: set[asyncio.Task[None]] = set()
        while lane.waiting or running:
            writes = [write for write in lane.waiting if write not in lane.taken]
            if writes and len(running) < _GROUPS_AT_ONCE:
                lane.taken.update(writes := writes[:_GROUP_REQUESTS_MAX])
                running.add(asyncio.create_task(self._run(key[0], lane, writes)))
            pause = _STAGGER_SECONDS if lane.overlaps else None
            _, running = await asyncio.wait(running, timeout=pause, return_when="FIRST_COMPLETED")
        del self._lanes[key]

    async def _run(self, target: Target, lane: _Lane, writes: list[Write]) -> None:
        loop, began = asyncio.get_running_loop(), time.monotonic()
        is_far = await loop.run_in_executor(self._threads, _serve, self._handles, target, writes)
        lane.overlaps |= is_far and writes[0].upsert is None
        lane.expected = min(len(lane.waiting), _GROUP_REQUESTS_MAX)
        lane.taken.difference_update(writes)
        answered = [lane.waiting.pop(write) for write in writes if write.result is not None]
        for done in answered:
            if not done.cancelled():
                done.set_result(None)
        if len(answered) == len(writes) and lane.expected > 1 and not lane.overlaps:
            await self._linger(lane, time.monotonic() - began)

    @staticmethod
    async def _linger(lane: _Lane, commit_seconds: float) -> None:
        """Writers that were just answered are about to send again. Without this wait they would
        miss the next group, and the writers would take turns in two halves."""
        lane.is_full.clear()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(min(commit_seconds, _LINGER_SECONDS_MAX)):
                await lane.is_full.wait()

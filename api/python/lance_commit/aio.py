"""The client for asyncio programs. Start with `await connect()`.

Lance's calls block, so each call runs in a thread of the connection's and leaves the event loop
free. Cancelling a task does not stop its call: a write that has begun may still be committed."""

import asyncio
import contextvars
import functools
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar

import pyarrow as pa

from . import connection
from .connection import Connection
from .merge_insert import MergeInsertBuilder
from .refs import Reference
from .snapshot import Readable, Snapshot
from .table import Table

__all__ = ["AsyncConnection", "AsyncMergeInsert", "AsyncSnapshot", "AsyncTable", "connect"]

P = ParamSpec("P")
R = TypeVar("R")
S = TypeVar("S")
T = TypeVar("T", bound=Readable)

_END: Any = object()


def _blocking(parts: AsyncIterable[R], loop: asyncio.AbstractEventLoop) -> Iterator[R]:
    """For a thread to read, while the loop produces the parts."""
    iterator = aiter(parts)

    async def following() -> R:
        return await anext(iterator, _END)

    while (part := asyncio.run_coroutine_threadsafe(following(), loop).result()) is not _END:
        yield part


class _Threads:
    """A call that reads an async iterable waits for tasks, and those may make calls of their own.
    In one pool, enough such calls would leave no thread for what they wait for."""

    def __init__(self, count: int) -> None:
        self.plain = ThreadPoolExecutor(count, "lance-commit")
        self.fed = ThreadPoolExecutor(count, "lance-commit-fed")

    def shutdown(self) -> None:
        self.fed.shutdown()
        self.plain.shutdown()


async def _call(pool: _Threads, work: Callable[..., R], *args: Any, **options: Any) -> R:
    loop = asyncio.get_running_loop()

    def given(value: Any) -> Any:
        return _blocking(value, loop) if isinstance(value, AsyncIterable) else value

    bound = functools.partial(work, *map(given, args), **{k: given(v) for k, v in options.items()})
    is_fed = any(isinstance(value, AsyncIterable) for value in (*args, *options.values()))
    executor = pool.fed if is_fed else pool.plain
    return await loop.run_in_executor(executor, contextvars.copy_context().run, bound)


class _Handle(Generic[S]):
    def __init__(self, blocking: S, pool: _Threads) -> None:
        self.blocking = blocking
        """The ordinary handle, whose calls block."""
        self._pool = pool

    def __repr__(self) -> str:
        return f"Async{self.blocking!r}"

    async def run(self, work: Callable[[S], R]) -> R:
        """Calls `work` with the ordinary handle, in a thread. It serves for whatever has no method
        here, as in `await table.run(lambda t: t.tags.create("v1"))`."""
        return await _call(self._pool, work, self.blocking)

    async def _stream(self, start: Callable[[], Iterator[R]]) -> AsyncIterator[R]:
        items = await _call(self._pool, start)
        while (item := await _call(self._pool, next, items, _END)) is not _END:
            yield item


def _threaded(
    method: Callable[Concatenate[Any, P], R],
) -> Callable[Concatenate[Any, P], Awaitable[R]]:
    @functools.wraps(method)
    async def call(self: _Handle[Any], /, *args: P.args, **options: P.kwargs) -> R:
        return await _call(self._pool, method, self.blocking, *args, **options)

    return call


class _AsyncReadable(_Handle[T]):
    to_table = _threaded(Readable.to_table)
    to_pandas = _threaded(Readable.to_pandas)
    to_polars = _threaded(Readable.to_polars)
    count_rows = _threaded(Readable.count_rows)
    head = _threaded(Readable.head)
    take = _threaded(Readable.take)
    sample = _threaded(Readable.sample)
    sql = _threaded(Readable.sql)
    export = _threaded(Readable.export)
    config = _threaded(Readable.config)
    duplicates = _threaded(Readable.duplicates)
    list_indices = _threaded(Readable.list_indices)

    async def schema(self) -> pa.Schema:
        return await self.run(lambda table: table.schema)

    async def version(self) -> int:
        return await self.run(lambda table: table.version)

    def to_batches(self, *args: Any, **options: Any) -> AsyncIterator[pa.RecordBatch]:
        return self._stream(lambda: self.blocking.to_batches(*args, **options))


class AsyncSnapshot(_AsyncReadable[Snapshot]):
    """A `Snapshot` whose methods are awaited."""


def _chained(
    method: Callable[Concatenate[Any, P], Any],
) -> Callable[Concatenate[Any, P], "AsyncMergeInsert"]:
    @functools.wraps(method)
    def call(self: "AsyncMergeInsert", /, *args: P.args, **options: P.kwargs) -> "AsyncMergeInsert":
        method(self.blocking, *args, **options)
        return self

    return call


class AsyncMergeInsert(_Handle[MergeInsertBuilder]):
    """Only `execute` is awaited."""

    when_matched_update_all = _chained(MergeInsertBuilder.when_matched_update_all)
    when_matched_delete = _chained(MergeInsertBuilder.when_matched_delete)
    when_matched_fail = _chained(MergeInsertBuilder.when_matched_fail)
    when_not_matched_insert_all = _chained(MergeInsertBuilder.when_not_matched_insert_all)
    when_not_matched_by_source_delete = _chained(
        MergeInsertBuilder.when_not_matched_by_source_delete
    )
    execute = _threaded(MergeInsertBuilder.execute)


class AsyncTable(_AsyncReadable[Table]):
    """A `Table` whose methods are awaited. Data may also come from an async iterable."""

    append = _threaded(Table.append)
    overwrite = _threaded(Table.overwrite)
    insert = _threaded(Table.insert)
    delete = _threaded(Table.delete)
    update = _threaded(Table.update)
    update_columns = _threaded(Table.update_columns)
    add_columns = _threaded(Table.add_columns)
    merge = _threaded(Table.merge)
    alter_columns = _threaded(Table.alter_columns)
    drop_columns = _threaded(Table.drop_columns)
    update_config = _threaded(Table.update_config)
    update_metadata = _threaded(Table.update_metadata)
    update_schema_metadata = _threaded(Table.update_schema_metadata)
    update_field_metadata = _threaded(Table.update_field_metadata)
    set_output_encoding = _threaded(Table.set_output_encoding)
    upgrade = _threaded(Table.upgrade)
    track = _threaded(Table.track)
    untrack = _threaded(Table.untrack)
    invalidate = _threaded(Table.invalidate)
    backfill = _threaded(Table.backfill)
    create_index = _threaded(Table.create_index)
    create_scalar_index = _threaded(Table.create_scalar_index)
    drop_index = _threaded(Table.drop_index)
    optimize_indices = _threaded(Table.optimize_indices)
    compact = _threaded(Table.compact)
    restore = _threaded(Table.restore)

    def merge_insert(self, on: str | Sequence[str]) -> AsyncMergeInsert:
        return AsyncMergeInsert(self.blocking.merge_insert(on), self._pool)

    def history(self) -> AsyncIterator[dict[str, Any]]:
        return self._stream(self.blocking.history)

    async def checkout_version(self, version: Reference | None = None) -> AsyncSnapshot:
        return AsyncSnapshot(await self.run(lambda t: t.checkout_version(version)), self._pool)


class AsyncConnection(_Handle[Connection]):
    list_tables = _threaded(Connection.list_tables)
    drop_table = _threaded(Connection.drop_table)
    create_namespace = _threaded(Connection.create_namespace)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        """Waits for the calls that are running. Its tables cannot be used afterwards."""
        await asyncio.to_thread(self._pool.shutdown)
        self.blocking.close()

    async def open_table(self, name: str, *, branch: str | None = None) -> AsyncTable:
        return AsyncTable(await self.run(lambda db: db.open_table(name, branch=branch)), self._pool)

    async def create_table(self, name: str, *args: Any, **options: Any) -> AsyncTable:
        table = await _call(self._pool, self.blocking.create_table, name, *args, **options)
        return AsyncTable(table, self._pool)


async def connect(*args: Any, threads: int = 64, **options: Any) -> AsyncConnection:
    """As `lance_commit.connect`. At most `threads` calls run at once, and as many again that read
    an async iterable. Others wait."""
    blocking = await asyncio.to_thread(connection.connect, *args, **options)
    return AsyncConnection(blocking, _Threads(threads))

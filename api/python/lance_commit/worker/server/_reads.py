"""The routes that read rows. Each starts by asking the daemon for the version, with the caller's
token, which is what authorises it."""

import asyncio
import logging
import time
from collections.abc import Callable, Iterator
from typing import TypeVar

import pyarrow as pa
from aiohttp import web

from ...snapshot import Snapshot
from ...table import Table
from . import _results, _sql
from ._call import Call
from ._queries import Query
from ._refusals import RefusalError
from ._service import Service

T = TypeVar("T")

_PART_BYTES = 1 << 20  # a result within this is sent whole, so that its errors have a status

_log = logging.getLogger(__package__)


class _Clock:
    """A query's time limit. What it spends waiting for its client is not counted."""

    def __init__(self, service: Service, call: Call) -> None:
        self._threads = service.query_threads
        self._limit = self._left = call.options.query_timeout
        self._deadline = 0.0

    def _error(self) -> RefusalError:
        limit = f"{self._limit:g} seconds (--query-timeout)"
        return RefusalError("timeout", f"the query took over the limit of {limit}")

    def check(self) -> None:
        """Lance cannot be interrupted, so a query's thread gives up between two batches."""
        if time.monotonic() > self._deadline:
            raise self._error()

    async def run(self, work: Callable[[], T]) -> T:
        self._deadline = time.monotonic() + self._left
        try:
            async with asyncio.timeout(self._left):
                return await asyncio.get_running_loop().run_in_executor(self._threads, work)
        except TimeoutError:
            raise self._error() from None
        finally:
            self._left = self._deadline - time.monotonic()


def _next_part(pieces: Iterator[bytes]) -> tuple[bytes, bool]:
    """And whether it is the last."""
    held, size = [], 0
    for piece in pieces:
        held.append(piece)
        if (size := size + len(piece)) >= _PART_BYTES:
            return b"".join(held), False
    return b"".join(held), True


async def _stream(
    call: Call, clock: _Clock, media_type: str, part: bytes, pieces: Iterator[bytes]
) -> web.StreamResponse:
    reply, is_last = web.StreamResponse(headers={"Content-Type": media_type}), False
    try:
        await reply.prepare(call.request)
        while True:
            view = memoryview(part)
            for start in range(0, len(part), _PART_BYTES):
                async with asyncio.timeout(call.options.client_timeout):
                    await reply.write(view[start : start + _PART_BYTES])
            if is_last:
                return reply
            part, is_last = await clock.run(lambda: _next_part(pieces))
    except Exception as error:
        # The status has gone out. Without the last chunk, no client takes the rows for all of them.
        _log.warning("a result of %s broke off: %r", call.target.table, error)
        if call.request.transport is not None:
            call.request.transport.abort()
        return reply


async def query(service: Service, call: Call) -> web.StreamResponse:
    asked = Query.of(await call.arguments("format"))
    form, clock = _results.format_of(call), _Clock(service, call)

    def timed(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            clock.check()
            yield batch

    def start(table: Table) -> tuple[str, Iterator[bytes], bytes, bool]:
        scanner = asked.scanner(table._endpoint.version(asked.version))
        schema, batches = scanner.projected_schema, timed(scanner.to_batches())
        media_type, pieces = _results.encode(form, call.from_lancedb, schema, batches)
        return media_type, pieces, *_next_part(pieces)

    started = await clock.run(lambda: service.handles.use(call.target, start))
    media_type, pieces, part, is_last = started
    if is_last:
        return web.Response(body=part, content_type=media_type)
    return await _stream(call, clock, media_type, part, pieces)


async def count_rows(service: Service, call: Call) -> web.Response:
    arguments = await call.arguments()
    version, predicate = arguments.get("version", int), _sql.optional(arguments, "predicate")
    arguments.finish()

    def count(table: Table) -> int:
        _sql.require_shallow(predicate)
        return Snapshot(table._endpoint.version(version)).count_rows(predicate)

    clock = _Clock(service, call)
    return web.json_response(await clock.run(lambda: service.handles.use(call.target, count)))

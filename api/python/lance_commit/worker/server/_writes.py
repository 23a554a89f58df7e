"""The routes that change rows."""

import functools
from collections.abc import Callable
from typing import Any

from aiohttp import web

from ...errors import (
    AlreadyExistsError,
    InvalidInputError,
    UnsupportedError,
)
from ...table import Table
from ...writing import _inputs, _insert
from ...writing._draft import Commit
from ...writing._files import ROWS_PER_FILE
from . import _bodies, _joining, _metrics, _receipts, _rows, _sql
from ._arguments import checked
from ._call import Call
from ._joining import Upsert, Write
from ._receipts import Attempt, Counts, Outcome
from ._rows import Counted, Rows
from ._service import Service

_COUNT_OF = {
    "num_inserted_rows": "inserted",
    "num_updated_rows": "updated",
    "num_deleted_rows": "deleted",
    "updated_rows": "updated",  # the Namespace protocol's name for an update
    "rows_updated": "updated",  # and LanceDB's
}


def reply(outcome: Outcome, *counts: str, **more: object) -> web.Response:
    body: dict[str, object] = {"version": outcome.version, **more}
    body |= {name: getattr(outcome.counts, _COUNT_OF[name]) for name in counts}
    if outcome.replayed:
        body["replayed"] = True
    if outcome.warnings:
        body["warnings"] = outcome.warnings
    for change, rows in zip(Counts._fields, outcome.counts, strict=True):
        if rows and not outcome.replayed:
            _metrics.rows.labels(change).inc(rows)
    return web.json_response(body)


async def _receive(service: Service, call: Call, upsert: Upsert | None) -> tuple[Write, bool]:
    """The write, and whether it is small."""
    form, key = _rows.format_of(call), _receipts.key_of(call)

    def authorise() -> None:
        """This question needs the role write, and no table."""
        service.handles.unopened(call.target)._endpoint.ask("receipts", {"receipts": []})

    body, digest = await _bodies.receive(call, key is not None, lambda: service.run(authorise))
    read = functools.partial(Rows, body, form, call.options.max_body, upsert is not None)
    return Write(read, upsert, _receipts.for_rows(call, key, digest)), body.in_memory


def _replace(table: Table, write: Write, commit: Callable[[Counted], Commit]) -> Outcome:
    """With rows that bring their own schema."""
    data = Counted(write.read().open(None))
    attempt = Attempt([write.receipt], lambda _: [Counts(inserted=data.rows)])
    return _receipts.run_one(table, attempt, lambda: commit(data))


def _overwrite(table: Table, write: Write) -> Outcome:
    data = Counted(write.read().open(table._current))
    attempt = Attempt([write.receipt], lambda _: [Counts(inserted=data.rows)])
    return _receipts.run_one(table, attempt, lambda: table.overwrite(data))


def _create(table: Table, write: Write, mode: str) -> Outcome:
    def make(data: Counted) -> Commit:
        if not (source := _inputs.standalone(data)).schema.names:
            raise InvalidInputError("a new table needs rows, or an Arrow schema")
        return _insert.creation(table._endpoint, source, {}).write(source, ROWS_PER_FILE)

    try:
        return _replace(table, write, make)
    except AlreadyExistsError:
        if mode == "create":
            raise
    table._endpoint.uid = None  # the one that the new table would have had
    if mode == "exist_ok":
        return Outcome(table.version, Counts())
    return _replace(table, write, table.overwrite)


async def create(service: Service, call: Call) -> web.Response:
    call.allow_parameters("mode", "properties", "storage_options")
    for name in ("properties", "storage_options"):
        if call.request.query.get(name, "{}") != "{}":
            raise UnsupportedError(f"the worker creates no table with {name}")
    mode = call.choice("mode", "create", "exist_ok", "overwrite")
    # Once it is refused, LanceDB opens the table itself and compares the schemas.
    mode = "create" if mode == "exist_ok" and call.from_lancedb else mode
    write, is_small = await _receive(service, call, None)
    table = service.handles.unopened(call.target)
    try:
        outcome = await service.run(lambda: _create(table, write, mode), is_long=not is_small)
    except AlreadyExistsError as error:
        if "already exists" in str(error):
            raise
        # LanceDB looks for these words.
        raise AlreadyExistsError(f"the table already exists: {error}", error.details) from error
    return reply(outcome)


async def insert(service: Service, call: Call) -> web.Response:
    call.allow_parameters("mode")
    mode = call.choice("mode", "append", "overwrite")
    write, is_small = await _receive(service, call, None)
    if mode == "append" and is_small:
        outcome = await service.lanes.submit(call.target, write)
    else:
        commit = _overwrite if mode == "overwrite" else _joining.commit_alone
        outcome = await service.use(call.target, lambda t: commit(t, write), is_long=not is_small)
    return reply(outcome, "num_inserted_rows")


def _upsert(call: Call) -> Upsert:
    updates, deletes = "when_matched_update_all", "when_not_matched_by_source_delete"
    inserts, query = "when_not_matched_insert_all", call.request.query
    clauses = (updates, f"{updates}_filt", inserts, deletes, f"{deletes}_filt")
    call.allow_parameters("on", *clauses, "use_index", "timeout")

    def condition(clause: str) -> str | None:
        sql = query.get(f"{clause}_filt")
        if sql is not None and not call.flag(clause):
            raise InvalidInputError(f"{clause}_filt needs {clause}=true")
        return None if sql is None else _sql.checked(sql, f"{clause}_filt")

    if not any(map(call.flag, (updates, inserts, deletes))):
        raise InvalidInputError(f"give at least one of {updates}, {inserts} and {deletes} as true")
    unmatched = condition(deletes)
    return Upsert(
        on=tuple(query.getall("on", ())),
        updates=call.flag(updates),
        condition=condition(updates),
        inserts=call.flag(inserts),
        deletes="true" if unmatched is None and call.flag(deletes) else unmatched,
    )


async def merge_insert(service: Service, call: Call) -> web.Response:
    write, is_small = await _receive(service, call, _upsert(call))
    if is_small:
        outcome = await service.lanes.submit(call.target, write)
    else:
        commit = functools.partial(_joining.commit_alone, write=write)
        outcome = await service.use(call.target, commit, is_long=True)
    counts = "num_inserted_rows", "num_updated_rows", "num_deleted_rows"
    return reply(outcome, *counts, num_attempts=1)


async def change(
    service: Service,
    call: Call,
    work: Callable[[Table], Commit],
    *sql: str | None,
    is_long: bool = False,
    last: str | None = None,
) -> Outcome:
    """Carries out a request without rows, which has that `sql`. `last` is as in `Attempt`."""
    receipt = _receipts.for_arguments(call)

    def run(table: Table) -> Outcome:
        _sql.require_shallow(*sql)
        return _receipts.run_one(table, Attempt([receipt], last=last), lambda: work(table))

    return await service.use(call.target, run, is_long=is_long)


async def update(service: Service, call: Call) -> web.Response:
    arguments = await call.arguments()
    updates: dict[str, Any] = {}
    for at, pair in enumerate(arguments.items("updates", list)):
        path = f"updates[{at}]"
        if len(pair) != 2 or checked(pair[0], str, path) in updates:
            raise InvalidInputError(f"{path}: expected a column that is not set yet, and its SQL")
        updates[pair[0]] = _sql.checked(pair[1], path)
    predicate = _sql.optional(arguments, "predicate")
    arguments.finish()
    outcome = await change(
        service, call, lambda table: table.update(updates, predicate), predicate, *updates.values()
    )
    return reply(outcome, "rows_updated" if call.from_lancedb else "updated_rows")


async def delete(service: Service, call: Call) -> web.Response:
    arguments = await call.arguments()
    predicate = _sql.checked(arguments.need("predicate", str), "predicate")
    arguments.finish()
    outcome = await change(service, call, lambda table: table.delete(predicate), predicate)
    return reply(outcome, "num_deleted_rows")


async def restore(service: Service, call: Call) -> web.Response:
    """Under a unique key, the daemon needs the old version's keys checked."""
    arguments = await call.arguments()
    version = arguments.need("version", int)
    arguments.finish()
    return reply(await change(service, call, lambda table: table.restore(version)))

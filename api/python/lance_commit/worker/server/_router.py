"""From a request to its handler, through the checks that all routes share."""

import asyncio
import logging
import re
import time
from collections.abc import Awaitable, Callable

import prometheus_client
from aiohttp import web

from ... import errors
from . import _changes, _lancedb, _metrics, _reads, _writes
from ._access import Access
from ._call import Call, is_from_lancedb
from ._options import Options
from ._refusals import RefusalError, blaming_request, reply_to
from ._service import Service

Handler = Callable[[Service, Call], Awaitable[web.StreamResponse]]

# LanceDB turns features on by this number: several query vectors at 0.2, structured full-text
# queries at 0.3. At 0.4 it would send a write in parts, which a server has to remember.
_LANCEDB_FEATURES = "0.3.0"
_TABLE_ROUTE = re.compile(r"/v1/table/([^/]+)/(.+?)/?")
_HEALTH_ROUTES = ("/healthz", "/readyz", "/metrics")

_log = logging.getLogger(__package__)


def _unsupported(what: str) -> Handler:
    async def refuse(service: Service, call: Call) -> web.StreamResponse:
        raise errors.UnsupportedError(f"the worker does not offer {what}")

    return refuse


_ROUTES: dict[str, Handler] = {
    "create": _writes.create,
    "insert": _writes.insert,
    "merge_insert": _writes.merge_insert,
    "update": _writes.update,
    "delete": _writes.delete,
    "restore": _writes.restore,
    "query": _reads.query,
    "count_rows": _reads.count_rows,
    "add_columns": _changes.add_columns,
    "alter_columns": _changes.alter_columns,
    "create_index": _changes.create_index,
    "create_scalar_index": _changes.create_index,
    "explain_plan": _unsupported("plans, since a query can be several of Lance's"),
    "analyze_plan": _unsupported("plans, since a query can be several of Lance's"),
    "clone": _unsupported("clones; make a branch"),
}
_LANCEDB_ROUTES: dict[str, Handler] = {
    **_ROUTES,
    "describe": _lancedb.describe,
    "rename": _lancedb.rename,
    "tags/list": _lancedb.list_tags,
    "branches/list": _lancedb.list_branches,
    "version/list": _lancedb.list_versions,
    "index/list": _lancedb.list_indices,
}


class Router:
    """For the event loop's thread."""

    def __init__(self, service: Service, access: Access, options: Options) -> None:
        self._service = service
        self._access = access
        self._options = options
        self._in_hand = 0
        self._drained: asyncio.Event | None = None  # from the start of the drain
        _metrics.in_hand.set_function(lambda: self._in_hand)

    def drain(self) -> asyncio.Event:
        """Refuses new requests from now on. The event is set when none is in hand."""
        self._drained = asyncio.Event()
        if not self._in_hand:
            self._drained.set()
        return self._drained

    async def _health(self, path: str) -> web.Response:
        if path == "/metrics":
            kind = {"Content-Type": prometheus_client.CONTENT_TYPE_LATEST}
            return web.Response(body=prometheus_client.generate_latest(), headers=kind)
        if path == "/readyz":
            return await self._service.proxy.send("GET", path, {})
        return web.json_response({"status": "ok"})

    async def _dispatch(
        self, request: web.BaseRequest, handler: Handler | None, escaped_id: str
    ) -> web.StreamResponse:
        if self._drained is not None:
            raise errors.UnavailableError("the worker is shutting down")
        await self._access.check(request)
        if request.path in _HEALTH_ROUTES:
            return await self._health(request.path)
        if self._in_hand > self._options.max_requests:
            limit = f"{self._options.max_requests} requests (--max-requests)"
            raise RefusalError("busy", f"the worker has its limit of {limit} in hand")
        if handler is None:
            return await self._service.proxy.forward(_lancedb.as_meant(request))
        if request.method != "POST":
            raise RefusalError("method_not_allowed", "this route takes POST")
        return await handler(self._service, Call(request, escaped_id, self._options))

    async def _reply(
        self, request: web.BaseRequest, handler: Handler | None, escaped_id: str
    ) -> web.StreamResponse:
        try:
            with blaming_request():
                return await self._dispatch(request, handler, escaped_id)
        except errors.CommitdError as error:
            return reply_to(error, is_from_lancedb(request))
        except Exception as error:
            # A failure after a commit was sent has become OutcomeUnknownError.
            _log.exception("%s %s failed", request.method, request.rel_url.raw_path)
            kind = errors.UnavailableError if isinstance(error, OSError) else errors.CommitdError
            return reply_to(kind(errors.without_source_lines(str(error))), is_from_lancedb(request))

    async def answer(self, request: web.BaseRequest) -> web.StreamResponse:
        found = _TABLE_ROUTE.fullmatch(request.rel_url.raw_path)
        escaped_id, action = found.groups() if found else ("", "")
        handler = (_LANCEDB_ROUTES if is_from_lancedb(request) else _ROUTES).get(action)
        route, began = action if handler else "other", time.monotonic()
        self._in_hand += 1
        try:
            reply = await self._reply(request, handler, escaped_id)
            if not reply.prepared:
                reply.headers["phalanx-version"] = _LANCEDB_FEATURES
                if self._drained is not None:
                    reply.force_close()
            _metrics.requests.labels(route, reply.status).inc()
            _metrics.seconds.labels(route).observe(time.monotonic() - began)
            return reply
        finally:
            self._in_hand -= 1
            if self._drained is not None and not self._in_hand:
                self._drained.set()

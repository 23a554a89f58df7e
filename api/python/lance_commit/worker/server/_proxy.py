"""Passes requests on to the daemon, with the caller's token."""

import json
import re
import ssl
from collections.abc import Mapping
from typing import Any

import aiohttp
from aiohttp import web
from yarl import URL

from ...errors import OutcomeUnknownError, UnavailableError
from ...protocol._http import Settings
from ._call import chunks, is_from_lancedb
from ._options import Options
from ._refusals import status_for_lancedb

_BODY_BYTES_MAX = 64 << 20  # the daemon's default for a commit
_SENT = ("Authorization", "x-api-key", "Content-Type", "Idempotency-Key", "Lance-Features")
_OF_ONE_HOP = {"connection", "keep-alive", "transfer-encoding", "content-length", "date", "server"}
# Whoever uses these may go on to the table's files, and must name its features for itself.
_TO_THE_FILES = re.compile(r"/v1/table/[^/]+/(commit|snapshot|view|assigned|version/create)")


class Proxy:
    """For the event loop's thread."""

    def __init__(self, daemon: Settings, options: Options) -> None:
        self._url = daemon.url.rstrip("/")
        self._options = options
        is_https = self._url.startswith("https:")
        trust = ssl.create_default_context(cafile=daemon.ca_file) if is_https else True
        self._session = aiohttp.ClientSession(
            # The daemon hangs up on connections that idle, after 2 seconds if it is short of them.
            connector=aiohttp.TCPConnector(limit=0, ssl=trust, keepalive_timeout=1.5),
            timeout=aiohttp.ClientTimeout(sock_connect=10, sock_read=daemon.timeout),
            cookie_jar=aiohttp.DummyCookieJar(),
            skip_auto_headers=["Content-Type"],
        )

    async def close(self) -> None:
        await self._session.close()

    async def send(
        self, method: str, target: str, headers: Mapping[str, str], body: Any = None
    ) -> web.Response:
        url = URL(self._url + target, encoded=True)
        try:
            async with self._session.request(
                method, url, headers=headers, data=body, allow_redirects=False
            ) as reply:
                kept = [(k, v) for k, v in reply.headers.items() if k.lower() not in _OF_ONE_HOP]
                return web.Response(status=reply.status, body=await reply.read(), headers=kept)
        except (aiohttp.ClientError, TimeoutError) as error:
            unsent = isinstance(
                error, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError
            )
            kind = UnavailableError if unsent or method in ("GET", "HEAD") else OutcomeUnknownError
            raise kind(f"no answer from lance-commitd at {self._url}: {error}") from error

    async def forward(
        self,
        request: web.BaseRequest,
        body: bytes | None = None,
        query: Mapping[str, str] | None = None,
    ) -> web.Response:
        """With another body, or more parameters, if they are given."""
        path = request.rel_url.raw_path
        path = path.rstrip("/") if path.startswith("/v1/") else path
        headers = {name: request.headers[name] for name in _SENT if name in request.headers}
        if not _TO_THE_FILES.fullmatch(path):
            headers.setdefault("Lance-Features", "semantic_types, field_assignment")
        if body is None:
            body = b"".join([c async for c in chunks(request, _BODY_BYTES_MAX, self._options)])
        url = request.rel_url.update_query(query) if query else request.rel_url
        target = f"{path}?{url.raw_query_string}" if url.raw_query_string else path
        reply = await self.send(request.method, target, headers, body or None)
        if reply.status in (409, 503) and is_from_lancedb(request) and (error := json_of(reply)):
            reply.set_status(status_for_lancedb(reply.status, error))
        return reply


def json_of(reply: web.Response) -> Any:
    is_json = reply.headers.get("Content-Type", "").startswith("application/json")
    return json.loads(reply.body) if is_json and isinstance(reply.body, bytes) else None

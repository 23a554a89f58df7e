"""Requests to the daemon, repeated where that is safe.

urllib3 keeps the connections. Its own retries are off, because whether a request may be repeated
depends on its idempotency key and on whether an earlier attempt may have arrived."""

import json
import os
import random
import ssl
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote, urlencode, urlsplit

import urllib3

from .. import errors
from ._tokens import Token

Json = dict[str, Any]

_IDLE_CONNECTIONS_MAX = 256  # more requests than this at once get connections that are not kept


def backoff() -> Iterator[float]:
    """Pauses in seconds, growing and scattered so that writers do not collide again."""
    ceiling = 0.02
    while True:
        yield random.uniform(ceiling / 4, ceiling)
        ceiling = min(ceiling * 2, 2.0)


def route(kind: str, name: str, action: str) -> str:
    return f"/v1/{kind}/{quote(name or '$', safe='')}/{action}"


@dataclass(frozen=True, repr=False)
class Settings:
    url: str
    token: Token
    ca_file: str | None
    timeout: float
    retry_timeout: float


class Client:
    """Keeps connections open. Safe across threads, forks and pickling."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._url = urlsplit(settings.url)
        if self._url.scheme not in ("http", "https") or not self._url.hostname:
            raise errors.InvalidInputError(
                f"expected a URL like http://127.0.0.1:2333, not {settings.url!r}"
            )
        self._headers = {
            "Content-Type": "application/json",
            "Lance-Features": "semantic_types, field_assignment",
        }
        self._pools: dict[int, urllib3.HTTPConnectionPool] = {}  # by process, as a fork copies them

    def __reduce__(self) -> tuple[Any, ...]:
        return Client, (self.settings,)

    def connect(self) -> None:
        """Fails at once if nothing listens, where a request would go on trying."""
        try:
            self._send(self._url.path.rstrip("/") + "/healthz", None, {})
        except errors.OutcomeUnknownError as error:
            raise errors.UnavailableError(str(error), error.details) from error

    def close(self) -> None:
        self._pools = {}  # a pool closes its sockets when the last request lets go of it

    def ask(self, path: str, query: Mapping[str, Any], body: Json | None = None) -> Json:
        """A request that changes nothing."""
        return self._request(path, query, body, {}, changes=False)

    def change(self, path: str, query: Mapping[str, Any], body: Json, key: str | None) -> Json:
        """A request that changes something. Without a key, one that may have arrived is not
        repeated. Any error but OutcomeUnknownError means that nothing was changed."""
        return self._request(path, query, body, {"Idempotency-Key": key} if key else {}, True)

    def _request(
        self,
        path: str,
        query: Mapping[str, Any],
        body: Json | None,
        headers: dict[str, str],
        changes: bool,
    ) -> Json:
        given = {
            name: value if isinstance(value, str) else json.dumps(value)
            for name, value in query.items()
            if value is not None
        }
        target = self._url.path.rstrip("/") + path
        target += "?" + urlencode(given, quote_via=quote) if given else ""
        payload = None if body is None else json.dumps(body, separators=(",", ":")).encode()
        deadline = time.monotonic() + self.settings.retry_timeout
        pauses, in_doubt = backoff(), False
        while True:
            try:
                return self._decode(*self._send_with_token(target, payload, headers))
            except errors.CommitdError as error:
                unknown = isinstance(error, errors.OutcomeUnknownError)
                in_doubt = in_doubt or (changes and unknown)
                passing = unknown or isinstance(error, errors.UnavailableError)
                safe = not in_doubt or bool(headers)
                if passing and error.retryable and safe and time.monotonic() < deadline:
                    time.sleep(next(pauses))
                    continue
                # A conflict comes after the daemon looked the key up, so it settles the doubt.
                if in_doubt and not isinstance(error, errors.ConflictError):
                    raise errors.OutcomeUnknownError(
                        f"the change may or may not have been made: {error}",
                        {**error.details, "reason": "outcome_unknown", "retryable": False},
                    ) from error
                if unknown:
                    raise errors.UnavailableError(str(error), error.details) from error
                raise

    def _send_with_token(
        self, target: str, payload: bytes | None, headers: dict[str, str]
    ) -> tuple[int, bytes]:
        """A request that got 401 did nothing, so it is sent once more with a renewed token."""

        def send(token: str | None) -> tuple[int, bytes]:
            bearer = {"Authorization": f"Bearer {token}"} if token else {}
            return self._send(target, payload, self._headers | bearer | headers)

        source = self.settings.token
        reply = send(token := source.get())
        return send(source.get()) if reply[0] == 401 and source.renew(token) else reply

    def _send(
        self, target: str, payload: bytes | None, headers: dict[str, str]
    ) -> tuple[int, bytes]:
        method = "GET" if payload is None else "POST"
        try:
            response = self._pool().urlopen(method, target, payload, headers, redirect=False)
        except urllib3.exceptions.HTTPError as error:
            untrusted = any(isinstance(cause, ssl.SSLCertVerificationError) for cause in error.args)
            # A refused connection and an unknown host are of this class too.
            if untrusted or isinstance(error, urllib3.exceptions.ConnectTimeoutError):
                raise errors.UnavailableError(
                    f"cannot reach lance-commitd at {self.settings.url}: {error}",
                    {"retryable": not untrusted},
                ) from error
            raise errors.OutcomeUnknownError(
                f"no answer from {self.settings.url}: {error}", {"retryable": True}
            ) from error
        return response.status, response.data

    def _decode(self, status: int, text: bytes) -> Json:
        try:
            reply = json.loads(text)
        except ValueError:
            reply = None
        if isinstance(reply, dict) and status < 300:
            return reply
        if isinstance(reply, dict) and "reason" in reply and status != 500:
            raise errors.from_reply(status, reply)
        # A proxy's page, or a fault in the daemon: neither says what became of the request.
        message = f"{self.settings.url} answered {status}: {text[:300].decode(errors='replace')}"
        if 300 <= status < 500 and status != 429:
            raise errors.CommitdError(message)
        raise errors.OutcomeUnknownError(message, {"retryable": status in (429, 502, 503, 504)})

    def _pool(self) -> urllib3.HTTPConnectionPool:
        if (pool := self._pools.get(os.getpid())) is None:
            tls = {}
            if self._url.scheme == "https":
                tls["ssl_context"] = ssl.create_default_context(cafile=self.settings.ca_file)
            pool = urllib3.connection_from_url(
                self.settings.url,
                maxsize=_IDLE_CONNECTIONS_MAX,
                timeout=self.settings.timeout,
                retries=False,
                **tls,
            )
            self._pools = {os.getpid(): pool}
        return pool

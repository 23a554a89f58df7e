"""Keeps other workers away from the tables that this one is tending."""

import contextlib
import logging
import os
import socket
import threading
import time
import uuid
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Self

from ...connection import Connection
from ...errors import CommitdError
from ...protocol._http import route

_LEASE_SECONDS = 10  # how long a table waits for a worker that was killed
_RENEW_SECONDS = 3

_log = logging.getLogger(__package__)


@dataclass
class _Lease:
    # Held during a request about the lease, so that giving it up cannot overtake taking it.
    lock: threading.Lock = field(default_factory=threading.Lock)
    users: int = 0
    granted_until: float = 0
    was_used: bool = False  # since the last renewal
    versions: list[int] = field(default_factory=list)  # that running jobs read


class Leases:
    """A lease outlasts its job by a few seconds, since a busy table is due again at once."""

    def __init__(self, connection: Connection) -> None:
        self._client = connection._client
        self._holder = f"{socket.gethostname()}/{os.getpid()}/{uuid.uuid4().hex[:8]}"
        self._lock = threading.Lock()  # for the dict, and each lease's `users`
        self._leases: dict[str, _Lease] = {}
        self._closing = threading.Event()
        self._keeper = threading.Thread(target=self._keep, name="leases", daemon=True)

    def __enter__(self) -> Self:
        self._keeper.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.set()
        # The leases lapse by themselves if the daemon is away.
        self._keeper.join(_RENEW_SECONDS)

    def _ask(self, table: str, lease: _Lease, seconds: int) -> None:
        asked_at = time.monotonic()
        body = {"holder": self._holder, "seconds": seconds}
        reply = self._client.ask(route("table", table, "upkeep/lease"), {}, body)
        lease.granted_until = asked_at + seconds if reply["holder"] == self._holder else 0

    @contextlib.contextmanager
    def hold(self, table: str) -> Iterator[bool]:
        """Gives False if another worker has the table."""
        with self._lock:
            lease = self._leases.setdefault(table, _Lease())
            lease.users += 1
        try:
            with lease.lock:
                if lease.granted_until < time.monotonic() + _RENEW_SECONDS:
                    self._ask(table, lease, _LEASE_SECONDS)
                granted = lease.was_used = lease.granted_until > 0
            yield granted
        finally:
            with self._lock:
                lease.users -= 1

    @contextlib.contextmanager
    def reading(self, table: str, version: int) -> Iterator[None]:
        """Inside `hold`. Has retention spare the version, however long the job takes."""
        versions = self._leases[table].versions
        versions.append(version)
        try:
            yield
        finally:
            versions.remove(version)

    def _renew(self, table: str, lease: _Lease, closing: bool) -> None:
        with lease.lock:
            wanted = not closing and (lease.users > 0 or lease.was_used)
            lease.was_used = False
            if wanted or lease.granted_until > 0:
                self._ask(table, lease, _LEASE_SECONDS if wanted else 0)
        if versions := list(lease.versions):
            query = {"version": min(versions), "limit": 0}
            self._client.ask(route("table", table, "snapshot"), query)

    def _keep(self) -> None:
        closing = False
        while not closing:
            closing = self._closing.wait(_RENEW_SECONDS)
            with self._lock:
                # Those in use go first, as after a run through many tables most are not.
                leases = sorted(self._leases.items(), key=lambda item: -item[1].users)
            for table, lease in leases:
                try:
                    self._renew(table, lease, closing)
                except CommitdError as error:
                    _log.debug("%s: the lease was not renewed: %s", table, error)
                    lease.granted_until = 0
                with self._lock:
                    if lease.users == 0 and lease.granted_until == 0:
                        del self._leases[table]

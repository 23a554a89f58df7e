"""Open tables, kept for their caches. Each belongs to one token, and every use of it asks the
daemon with that token, so nothing is authorised from memory."""

import dataclasses
import threading
import time
from collections import OrderedDict
from collections.abc import Callable
from typing import TypeVar

from ...errors import NotFoundError
from ...protocol._http import Client, Settings
from ...protocol._tokens import Token
from ...table import Table
from ._call import Target
from ._receipts import CountingWorkers, ReceiptEndpoint

T = TypeVar("T")

_HANDLES_MAX = 256
_IDLE_SECONDS = 600
_RETRY_SECONDS = 30  # well within the 300 that LanceDB waits for a reply


def is_on_object_store(table: Table) -> bool:
    """Without a request to the daemon."""
    latest = table._endpoint._latest
    return latest is not None and "://" in latest.location


class Handles:
    """Safe across threads."""

    def __init__(self, daemon: Settings) -> None:
        self._daemon = dataclasses.replace(daemon, token=Token(None), retry_timeout=_RETRY_SECONDS)
        self._kept: OrderedDict[Target, tuple[Table, float]] = OrderedDict()  # by last use
        self._lock = threading.Lock()

    def client(self, token: str | None) -> Client:
        return Client(dataclasses.replace(self._daemon, token=Token(token)))

    def unopened(self, target: Target) -> Table:
        """Of a table that need not exist."""
        table = Table(ReceiptEndpoint(self.client(target.token), target.table, target.branch, {}))
        table._workers = CountingWorkers()
        return table

    def use(self, target: Target, work: Callable[[Table], T]) -> T:
        """`work` is called again if the name has gone to another table since the last use."""
        if (table := self._find(target)) is not None:
            try:
                return work(table)
            except NotFoundError as error:
                if error.reason not in (None, "table_not_found"):
                    raise
                with self._lock:
                    self._kept.pop(target, None)
        table = self.unopened(target)
        table._current()  # so that callers whom the daemon refuses push out no handle
        with self._lock:
            table, _ = self._kept.setdefault(target, (table, time.monotonic()))
            while len(self._kept) > _HANDLES_MAX:
                self._kept.popitem(last=False)
        return work(table)

    def _find(self, target: Target) -> Table | None:
        with self._lock:
            if (found := self._kept.pop(target, None)) is None:
                return None
            self._kept[target] = found[0], time.monotonic()
            return found[0]

    def close_idle(self) -> None:
        oldest = time.monotonic() - _IDLE_SECONDS
        with self._lock:
            for target in [key for key, (_, used) in self._kept.items() if used < oldest]:
                del self._kept[target]

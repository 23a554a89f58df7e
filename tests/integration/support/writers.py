"""Clients that append one row at a time, and repeat each request until it is acknowledged."""

import collections
import http.client
import itertools
import os
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import pyarrow as pa

from support.client import Client, Reply
from support.daemon import wait_until
from support.table import Table

_MARK = 0x7A6B5C4D3E2F1A0B
PATIENCE_S = 300
LONG_FORM = bool(os.environ.get("COMMITD_LONG"))


def row(number: int) -> pa.Table:
    return pa.table({"id": [number]})


def ids(table: Table) -> list[int]:
    return sorted(table.open().to_table(columns=["id"])["id"].to_pylist())


def insist(send: Callable[[], Reply], pause_s: float = 0.02) -> Reply:
    """The first reply that is not a broken connection or an invitation to try again."""
    deadline = time.monotonic() + PATIENCE_S
    while True:
        try:
            reply = send()
            from_daemon = reply.body.startswith(b"{")
            if reply.status < 429 or (from_daemon and not reply.json["retryable"]):
                return reply
            cause = reply.text
        except (OSError, http.client.HTTPException) as error:
            cause = repr(error)
        assert time.monotonic() < deadline, cause
        time.sleep(pause_s)


class Writers:
    """One thread for each URL, from entry to exit. They send only while `may_send` is set."""

    def __init__(self, table: Table, urls: Sequence[str]) -> None:
        self.table = table
        self.answers: dict[int, Any] = {}
        self.may_send = threading.Event()
        self.may_send.set()
        # Patching one file's value is far cheaper than having Lance write each.
        self._model = table.warehouse.read(f"{table.path}/data/{table.write_file(row(_MARK))}")
        self._numbers = itertools.count()
        self._stopping = False
        self._pool = ThreadPoolExecutor(len(urls))
        self._threads = [self._pool.submit(self._write, Client(url)) for url in urls]

    def _append(self, client: Client, number: int) -> Any:
        content = self._model.replace(_MARK.to_bytes(8, "little"), number.to_bytes(8, "little"))
        self.table.warehouse.write(f"{self.table.path}/data/{number}.lance", content)
        body = {"operation": "append", "files": [f"{number}.lance"]}
        headers = {"Idempotency-Key": f"row-{number}"}

        def send() -> Reply:
            self.may_send.wait()
            return client.post(self.table.route("commit"), body, headers)

        return insist(send).ok()

    def _write(self, client: Client) -> None:
        while not self._stopping:
            number = next(self._numbers)
            self.answers[number] = self._append(client, number)

    def wait_for_more(self, count: int) -> None:
        goal = len(self.answers) + count
        wait_until(
            lambda: len(self.answers) >= goal or any(t.done() for t in self._threads),
            "commits land",
            PATIENCE_S,
        )
        for thread in self._threads:
            if thread.done():
                thread.result()

    def __enter__(self) -> "Writers":
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping = True
        self.may_send.set()
        self._pool.shutdown()
        for thread in self._threads:
            thread.result()

    def check(self) -> collections.Counter[int]:
        """Each row is there once, where its answer said. Returns the negative ids: others' rows."""
        dataset = self.table.open()
        dataset.validate()
        found = dataset.to_table(columns=["id"], with_row_address=True).to_pydict()
        places = zip(found["id"], found["_rowaddr"], strict=True)
        assert sorted((n, [address >> 32]) for n, address in places if n >= 0) == sorted(
            (n, answer["fragment_ids"]) for n, answer in self.answers.items()
        )
        manifests = [path for path in self.table.objects() if path.endswith(".manifest")]
        assert len(manifests) == dataset.version, "the versions have a gap"
        return collections.Counter(number for number in found["id"] if number < 0)

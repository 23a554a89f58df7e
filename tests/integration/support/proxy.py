"""An HTTP proxy on loopback that adds latency and faults between a client and S3.

It reads only the heads of requests and passes replies on as bytes, so it costs little. To keep it
out of a benchmark's process: `python proxy.py UPSTREAM_URL LATENCY_SECONDS` prints its own URL.
"""

import asyncio
import dataclasses
import re
import ssl
import sys
import threading
import time
from collections.abc import Callable
from typing import cast
from urllib.parse import unquote, urlsplit


@dataclasses.dataclass(frozen=True)
class Request:
    method: str
    target: str  # path and query, decoded
    head: str
    time: float


@dataclasses.dataclass(frozen=True)
class Fault:
    """What the client gets in place of the reply: `status`, silence (`hang`), or a hang-up."""

    status: int = 0
    code: str = "InternalError"
    hang: bool = False
    lands: bool = False  # whether S3 carries the request out all the same
    gate: threading.Event | None = None  # holds the request back until it is set
    passes: bool = False  # the real reply is delivered; for use with `gate`


DROP_REQUEST = Fault()
DROP_REPLY = Fault(lands=True)
TIME_OUT = Fault(hang=True)
TIME_OUT_AFTER = Fault(hang=True, lands=True)
ERROR = Fault(500)
ERROR_AFTER = Fault(500, lands=True)
CONFLICT = Fault(409, "ConditionalRequestConflict")
SLOW_DOWN = Fault(503, "SlowDown")
FULL = Fault(507, "XMinioStorageFull")

_CONTENT_LENGTH = re.compile(r"\r\ncontent-length: *(\d+)", re.IGNORECASE)


class _Upstream(asyncio.Protocol):
    def __init__(self, client: "_Client") -> None:
        self.client = client

    def data_received(self, data: bytes) -> None:
        if self.client.fault is not None:
            self.client.fail(self.client.fault)
        elif not self.client.transport.is_closing():
            self.client.transport.write(data)

    def connection_lost(self, exc: Exception | None) -> None:
        self.client.transport.close()


class _Client(asyncio.Protocol):
    def __init__(self, proxy: "FaultProxy") -> None:
        self.proxy = proxy
        self.buffer = bytearray()
        self.upstream: asyncio.Transport | None = None
        self.fault: Fault | None = None
        self.method = ""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        self.proxy.connections += 1
        self.proxy.transports.add(self.transport)

    def connection_lost(self, exc: Exception | None) -> None:
        self.proxy.transports.discard(self.transport)
        if self.upstream is not None:
            self.upstream.close()

    def data_received(self, data: bytes) -> None:
        self.buffer += data
        head_size = self.buffer.find(b"\r\n\r\n") + 4
        if head_size < 4:
            return
        head = self.buffer[:head_size].decode("latin-1")
        length = _CONTENT_LENGTH.search(head)
        if len(self.buffer) < head_size + (int(length[1]) if length else 0):
            return
        message, self.buffer = self.buffer, bytearray()
        self.method, target, _ = head.split(" ", 2)
        fault = self.proxy.decide(Request(self.method, unquote(target), head, time.monotonic()))
        if fault is not None and not (fault.lands or fault.passes):
            self.fail(fault)
            return
        self.fault = None if fault is None or fault.passes else fault
        task = asyncio.ensure_future(self.forward(message, fault.gate if fault else None))
        self.proxy.tasks.add(task)
        task.add_done_callback(self.proxy.tasks.discard)

    async def forward(self, message: bytearray, gate: threading.Event | None) -> None:
        if self.proxy.latency:
            await asyncio.sleep(self.proxy.latency)
        while gate is not None and not gate.is_set():
            await asyncio.sleep(0.005)
        try:
            if self.upstream is None or self.upstream.is_closing():
                self.upstream, _ = await asyncio.get_running_loop().create_connection(
                    lambda: _Upstream(self), "127.0.0.1", self.proxy.upstream_port
                )
            self.upstream.write(message)
        except OSError:
            self.transport.close()

    def fail(self, fault: Fault) -> None:
        if fault.status and not self.transport.is_closing():
            body = f"<Error><Code>{fault.code}</Code></Error>"
            head = f"HTTP/1.1 {fault.status} Fault\r\nContent-Length: {len(body)}\r\n"
            reply = f"{head}Connection: close\r\n\r\n{'' if self.method == 'HEAD' else body}"
            self.transport.write(reply.encode())
        if not fault.hang:
            self.transport.close()


class FaultProxy:
    """A context manager. `decide` sees each request, on the proxy's thread, and may be replaced."""

    def __init__(
        self, upstream: str, latency: float = 0, tls: ssl.SSLContext | None = None
    ) -> None:
        self.upstream_port = urlsplit(upstream).port or 80
        self.latency = latency  # seconds added to each round trip
        self.decide: Callable[[Request], Fault | None] = lambda _: None
        self.connections = 0  # accepted so far
        self.transports: set[asyncio.Transport] = set()
        self.tasks: set[asyncio.Future[None]] = set()
        self._loop = asyncio.new_event_loop()
        self._server = self._loop.run_until_complete(
            self._loop.create_server(lambda: _Client(self), "127.0.0.1", 0, backlog=4096, ssl=tls)
        )
        self.port = int(self._server.sockets[0].getsockname()[1])
        self.endpoint = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)

    def record(self) -> list[Request]:
        """Stops all faults, and returns a list to which requests are added from now on."""
        requests: list[Request] = []
        self.decide = requests.append
        return requests

    def __enter__(self) -> "FaultProxy":
        self._thread.start()
        return self

    async def _close(self) -> None:
        self._server.close()
        for task in list(self.tasks):
            task.cancel()
        for transport in list(self.transports):
            transport.abort()
        await asyncio.sleep(0.01)

    def __exit__(self, *_: object) -> None:
        asyncio.run_coroutine_threadsafe(self._close(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()


if __name__ == "__main__":
    with FaultProxy(sys.argv[1], float(sys.argv[2])) as running:
        print(running.endpoint, flush=True)
        sys.stdin.read()  # ends with its parent

"""Clients that misbehave, on plain sockets, and storage that stands still."""

import contextlib
import http.client
import socket
import struct
import threading
from concurrent.futures import ThreadPoolExecutor

from support.client import Reply
from support.daemon import PATIENCE_SECONDS, Daemon
from support.proxy import Fault, FaultProxy

HEALTH = b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n"


def upload(size):
    """The head of a commit to the table t."""
    return (
        b"POST /v1/table/t/commit HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n" % size
    )


def connect(daemon, first_bytes=b"", receive_buffer=None):
    connection = socket.socket()
    if receive_buffer:
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, receive_buffer)
    connection.settimeout(PATIENCE_SECONDS)
    connection.connect(("127.0.0.1", daemon.port))
    connection.sendall(first_bytes)
    return connection


def read_reply(connection):
    with http.client.HTTPResponse(connection) as response:
        response.begin()
        return Reply(response.status, response.headers, response.read())


def read_to_end(connection):
    """What arrives until the daemon hangs up, which it must."""
    received = b""
    with contextlib.suppress(ConnectionResetError):
        while chunk := connection.recv(1 << 16):
            received += chunk
    return received


def reset(connection):
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    connection.close()


def exchange(daemon, request):
    with connect(daemon, request) as connection:
        return read_reply(connection)


class Brake:
    """Holds a daemon's storage calls back. `background` runs the requests that then block."""

    def __init__(self, daemon, proxy, threads):
        self.daemon = daemon
        self.background = threads.submit
        self.held = []
        self._proxy = proxy
        self._gate = threading.Event()

    def hold(self, which):
        """Holds the S3 requests for which `which(request)` is true."""

        def decide(request):
            if self._gate.is_set() or not which(request):
                return None
            self.held.append(request)
            return Fault(gate=self._gate, passes=True)

        self._proxy.decide = decide

    def release(self):
        self._gate.set()


@contextlib.contextmanager
def braked_daemon(s3, warehouse, *args):
    with (
        FaultProxy(s3.endpoint) as proxy,
        Daemon(warehouse, *args, env=s3.through(proxy.endpoint).env) as daemon,
        ThreadPoolExecutor(32) as threads,
    ):
        brake = Brake(daemon, proxy, threads)
        try:
            yield brake
        finally:
            brake.release()
